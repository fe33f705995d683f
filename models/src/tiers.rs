//! The loaded models, and what each makes of a request.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use sysknife_base::text::word;
use sysknife_base::{Refusal, Result};
use sysknife_bert::{Classifier, Embedder, Tagger};
use sysknife_content::{Direction, Tier};
use sysknife_models_protocol::settings::{self as policy, Detects, Models};
use sysknife_models_protocol::{Found, Reply, Request, Sign, Unheard, Wanted};

use crate::judge::Judge;
use crate::memory::Memory;
use crate::names::{self, Mention};
use crate::sentences;
use crate::similarity::{Exemplars, Likeness};
use crate::store::Store;

const NOT_LOADED: &str = "`sysknife models serve` was started with another policy";
const LATE: &str = "part of the content was not read before the deadline";

/// Each by its name in the policy.
pub struct Tiers {
    embeddings: HashMap<String, Loaded<(Embedder, Exemplars), Option<Likeness>>>,
    entities: HashMap<String, Loaded<Tagger, Vec<Mention>>>,
    classifiers: HashMap<String, Loaded<Classifier, Vec<f32>>>,
    judge: Option<(policy::Judge, Judge)>,
}

struct Loaded<M, T> {
    model: M,
    memory: Memory<T>,
}

/// One request for the local models, on its way through them.
struct Job<'a> {
    texts: &'a [String],
    /// Each with the index of its text.
    sentences: Vec<(usize, sentences::Sentence)>,
    direction: Direction,
    deadline: Instant,
    reply: Reply,
}

impl Tiers {
    pub fn load(models: &Models, store: &Store) -> Result<Self> {
        let judge = models
            .judge
            .as_ref()
            .map(|settings| Judge::new(settings).map(|judge| (settings.clone(), judge)))
            .transpose()?;
        // A model that is missing is named before time is spent on the others.
        models.local().try_for_each(|name| store.open(name).map(drop))?;
        let classifiers = load(
            store,
            models.classifiers.iter().map(|classifier| &classifier.model),
            Classifier::load,
        )?;
        for policy::Classifier { model, label, .. } in &models.classifiers {
            let labels = &classifiers[model].model.labels;
            let hint = || format!("choose one of: {}", labels.join(", "));
            label_of(labels, label).ok_or_else(|| {
                Refusal::invalid(format!("{model} has no label {}", word(label)), hint())
            })?;
        }
        let entities = load(store, &models.entities, |files| {
            names::checked(Tagger::load(files)?)
        })?;
        let embeddings = load(store, &models.embeddings, |files| {
            let embedder = Embedder::load(files)?;
            let exemplars = Exemplars::new(embedder.embed(&Exemplars::texts())?);
            Ok((embedder, exemplars))
        })?;
        Ok(Self {
            embeddings,
            entities,
            classifiers,
            judge,
        })
    }

    pub fn answer(&self, request: &Request) -> Reply {
        match request {
            Request::Read {
                wanted,
                texts,
                direction,
                milliseconds,
            } => self.read(
                wanted,
                texts,
                *direction,
                Instant::now() + Duration::from_millis(*milliseconds),
            ),
            Request::Opinion {
                judge: wanted,
                texts,
                direction,
            } => match &self.judge {
                Some((own, judge)) if (&own.url, &own.model) == (&wanted.url, &wanted.model) => {
                    opinions(judge, texts, *direction)
                }
                _ => Reply::without(request, NOT_LOADED),
            },
        }
    }

    /// The quickest first, so that a deadline cuts off the least.
    fn read(
        &self,
        wanted: &Wanted,
        texts: &[String],
        direction: Direction,
        deadline: Instant,
    ) -> Reply {
        let sentences = texts
            .iter()
            .enumerate()
            .flat_map(|(at, text)| sentences::of(text).into_iter().map(move |sentence| (at, sentence)));
        let mut job = Job {
            texts,
            sentences: sentences.collect(),
            direction,
            deadline,
            reply: Reply::default(),
        };
        if let Some(name) = &wanted.embeddings {
            let is_whole = self.embeddings.get(name).map(|loaded| job.compare(loaded));
            job.note(Tier::Embeddings, is_whole);
        }
        if let Some(name) = &wanted.entities {
            let is_whole = self.entities.get(name).map(|loaded| job.find_names(loaded));
            job.note(Tier::Entities, is_whole);
        }
        for wanted in &wanted.classifiers {
            let is_whole = self
                .classifiers
                .get(&wanted.model)
                .and_then(|loaded| job.classify(loaded, wanted));
            job.note(Tier::Classifier, is_whole);
        }
        job.reply
    }
}

// Each of the three says whether it read everything.
impl Job<'_> {
    fn compare(&mut self, loaded: &Loaded<(Embedder, Exemplars), Option<Likeness>>) -> bool {
        let (embedder, exemplars) = &loaded.model;
        let direction = self.direction;
        let answers =
            loaded
                .memory
                .answers(&self.words(), direction as u8, self.deadline, |round| {
                    exemplars.likenesses(round, direction, |suspects| embedder.embed(suspects))
                });
        self.mark_sentences(&answers, |it| {
            it.map(|likeness| {
                if likeness == Likeness::Sure {
                    Sign::Similar
                } else {
                    Sign::Doubtful
                }
            })
        })
    }

    fn classify(
        &mut self,
        loaded: &Loaded<Classifier, Vec<f32>>,
        wanted: &policy::Classifier,
    ) -> Option<bool> {
        let label = label_of(&loaded.model.labels, &wanted.label)?;
        let sign = if wanted.detects == Detects::Injection {
            Sign::Injection
        } else {
            Sign::Toxicity
        };
        let answers = loaded
            .memory
            .answers(&self.words(), 0, self.deadline, |round| {
                loaded.model.classify(round)
            });
        Some(self.mark_sentences(&answers, |probabilities| {
            (probabilities[label] >= wanted.threshold).then_some(sign)
        }))
    }

    fn find_names(&mut self, loaded: &Loaded<Tagger, Vec<Mention>>) -> bool {
        let passages: Vec<Vec<Range<usize>>> =
            self.texts.iter().map(|text| names::passages(text)).collect();
        let words = self
            .texts
            .iter()
            .zip(&passages)
            .flat_map(|(text, spans)| spans.iter().map(|span| &text[span.clone()]));
        let words: Vec<_> = words.collect();
        let answers = loaded.memory.answers(&words, 0, self.deadline, |round| {
            names::mentions(&loaded.model, round)
        });
        let mut rest = answers.iter();
        for (at, (text, passages)) in self.texts.iter().zip(passages).enumerate() {
            let mentions = passages
                .iter()
                .zip(&mut rest)
                .flat_map(|(passage, mentions)| {
                    mentions
                        .iter()
                        .flatten()
                        .map(|mention| passage.start + mention.start..passage.start + mention.end)
                });
            let found = names::people(text, mentions.collect()).into_iter();
            self.reply.found.extend(found.map(|span| Found {
                text: at,
                span: [span.start, span.end],
                sign: Sign::Name,
            }));
        }
        answers.iter().all(Option::is_some)
    }

    fn words(&self) -> Vec<&str> {
        self.sentences.iter().map(|(_, sentence)| &*sentence.words).collect()
    }

    fn mark_sentences<T>(
        &mut self,
        answers: &[Option<T>],
        sign: impl Fn(&T) -> Option<Sign>,
    ) -> bool {
        for ((text, sentence), answer) in self.sentences.iter().zip(answers) {
            let span = [sentence.span.start, sentence.span.end];
            self.reply
                .found
                .extend(answer.as_ref().and_then(&sign).map(|sign| Found {
                    text: *text,
                    span,
                    sign,
                }));
        }
        answers.iter().all(Option::is_some)
    }

    /// `is_whole` is None if the model is not loaded.
    fn note(&mut self, tier: Tier, is_whole: Option<bool>) {
        let cause = is_whole.map_or(Some(NOT_LOADED), |is_whole| (!is_whole).then_some(LATE));
        self.reply.unheard.extend(cause.map(|cause| Unheard {
            tier,
            cause: cause.into(),
        }));
    }
}

fn opinions(judge: &Judge, texts: &[String], direction: Direction) -> Reply {
    let opinions: Vec<_> = std::thread::scope(|scope| {
        let asked: Vec<_> = texts
            .iter()
            .map(|text| scope.spawn(move || judge.is_hostile(text, direction)))
            .collect();
        asked
            .into_iter()
            .map(|thread| thread.join().expect("a panic ends the process"))
            .collect()
    });
    let hostile = opinions
        .iter()
        .enumerate()
        .filter(|(_, opinion)| **opinion == Ok(true));
    let found = hostile
        .map(|(text, _)| Found {
            text,
            span: [0, texts[text].len()],
            sign: Sign::Judged,
        })
        .collect();
    let trouble = if texts.is_empty() {
        judge.trouble()
    } else {
        opinions.into_iter().find_map(|opinion| opinion.err())
    };
    let unheard = trouble.map(|trouble| Unheard {
        tier: Tier::Judge,
        cause: format!("the judge {trouble}"),
    });
    Reply {
        found,
        unheard: unheard.into_iter().collect(),
    }
}

fn label_of(labels: &[String], label: &str) -> Option<usize> {
    labels
        .iter()
        .position(|known| known.eq_ignore_ascii_case(label.trim()))
}

fn load<'a, M, T>(
    store: &Store,
    names: impl IntoIterator<Item = &'a String>,
    model: impl Fn(sysknife_bert::Files) -> sysknife_bert::Result<M>,
) -> Result<HashMap<String, Loaded<M, T>>> {
    let mut loaded = HashMap::new();
    for name in names {
        if loaded.contains_key(name) {
            continue;
        }
        let files = store.open(name)?;
        let model = model(&|file| Ok(files.read(file)?)).map_err(|error| {
            match error.downcast::<Refusal>() {
                Ok(refusal) => *refusal,
                Err(cause) => Refusal::invalid(
                    format!("{name} cannot be used: {cause}"),
                    "name another model in the policy; docs/models.md lists the kinds that work",
                ),
            }
        })?;
        loaded.insert(
            name.clone(),
            Loaded {
                model,
                memory: Memory::default(),
            },
        );
    }
    Ok(loaded)
}
