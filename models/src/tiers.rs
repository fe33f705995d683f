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

use crate::cache::AnswerCache;
use crate::judge::Judge;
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
    cache: AnswerCache<T>,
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
        let judge = match &models.judge {
            Some(settings) => Some((settings.clone(), Judge::new(settings)?)),
            None => None,
        };
        // A model that is missing is named before time is spent on the others.
        for name in models.local() {
            store.open(name)?;
        }
        let classifiers = load(
            store,
            models
                .classifiers
                .iter()
                .map(|classifier| &classifier.model),
            Classifier::load,
        )?;
        for policy::Classifier { model, label, .. } in &models.classifiers {
            let labels = &classifiers[model].model.labels;
            if label_of(labels, label).is_none() {
                return Err(Refusal::invalid(
                    format!("{model} has no label {}", word(label)),
                    format!("choose one of: {}", labels.join(", ")),
                ));
            }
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
        let sentences = texts.iter().enumerate().flat_map(|(at, text)| {
            sentences::of(text)
                .into_iter()
                .map(move |sentence| (at, sentence))
        });
        let mut job = Job {
            texts,
            sentences: sentences.collect(),
            direction,
            deadline,
            reply: Reply::default(),
        };
        if let Some(name) = &wanted.embeddings {
            let coverage = match self.embeddings.get(name) {
                Some(loaded) => job.compare(loaded),
                None => Coverage::NotLoaded,
            };
            job.record(Tier::Embeddings, coverage);
        }
        if let Some(name) = &wanted.entities {
            let coverage = match self.entities.get(name) {
                Some(loaded) => job.find_names(loaded),
                None => Coverage::NotLoaded,
            };
            job.record(Tier::Entities, coverage);
        }
        for classifier in &wanted.classifiers {
            let coverage = match self.classifiers.get(&classifier.model) {
                Some(loaded) => job.classify(loaded, classifier),
                None => Coverage::NotLoaded,
            };
            job.record(Tier::Classifier, coverage);
        }
        job.reply
    }
}

/// How much of a request one model has read.
enum Coverage {
    Complete,
    Partial,
    NotLoaded,
}

impl Coverage {
    fn of<T>(answers: &[Option<T>]) -> Self {
        if answers.iter().all(Option::is_some) {
            Self::Complete
        } else {
            Self::Partial
        }
    }
}

impl Job<'_> {
    fn compare(&mut self, loaded: &Loaded<(Embedder, Exemplars), Option<Likeness>>) -> Coverage {
        let (embedder, exemplars) = &loaded.model;
        let direction = self.direction;
        let answers =
            loaded
                .cache
                .answers(&self.words(), direction as u8, self.deadline, |round| {
                    exemplars.likenesses(round, direction, |suspects| embedder.embed(suspects))
                });
        self.mark_sentences(&answers, |answer| {
            answer.map(|likeness| {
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
    ) -> Coverage {
        let Some(label) = label_of(&loaded.model.labels, &wanted.label) else {
            return Coverage::NotLoaded;
        };
        let sign = if wanted.detects == Detects::Injection {
            Sign::Injection
        } else {
            Sign::Toxicity
        };
        let answers = loaded
            .cache
            .answers(&self.words(), 0, self.deadline, |round| {
                loaded.model.classify(round)
            });
        self.mark_sentences(&answers, |probabilities| {
            (probabilities[label] >= wanted.threshold).then_some(sign)
        })
    }

    fn find_names(&mut self, loaded: &Loaded<Tagger, Vec<Mention>>) -> Coverage {
        let passages: Vec<Vec<Range<usize>>> = self
            .texts
            .iter()
            .map(|text| names::passages(text))
            .collect();
        let words = self
            .texts
            .iter()
            .zip(&passages)
            .flat_map(|(text, spans)| spans.iter().map(|span| &text[span.clone()]));
        let words: Vec<_> = words.collect();
        let answers = loaded.cache.answers(&words, 0, self.deadline, |round| {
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
        Coverage::of(&answers)
    }

    fn words(&self) -> Vec<&str> {
        self.sentences
            .iter()
            .map(|(_, sentence)| &*sentence.words)
            .collect()
    }

    fn mark_sentences<T>(
        &mut self,
        answers: &[Option<T>],
        sign: impl Fn(&T) -> Option<Sign>,
    ) -> Coverage {
        for ((text, sentence), answer) in self.sentences.iter().zip(answers) {
            if let Some(sign) = answer.as_ref().and_then(&sign) {
                let span = [sentence.span.start, sentence.span.end];
                self.reply.found.push(Found {
                    text: *text,
                    span,
                    sign,
                });
            }
        }
        Coverage::of(answers)
    }

    /// Marks the tier as unheard, unless it has read everything.
    fn record(&mut self, tier: Tier, coverage: Coverage) {
        let cause = match coverage {
            Coverage::Complete => return,
            Coverage::Partial => LATE,
            Coverage::NotLoaded => NOT_LOADED,
        };
        self.reply.unheard.push(Unheard {
            tier,
            cause: cause.into(),
        });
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
                cache: AnswerCache::default(),
            },
        );
    }
    Ok(loaded)
}
