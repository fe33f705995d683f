//! What the models make of content after the patterns. They only ever add findings.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::time::{Duration, Instant};

use sysknife_base::text::{clipped, prefix, visible};
use sysknife_content::{Tier, pieces, sanitized};

use super::{Detector, Direction, Finding, Inspection, Part, is_personal};
use crate::Verdict;
use crate::models::{self, Found, Reply, Request, Unheard, Wanted};
use crate::policy::content::Settings;
use crate::policy::models::{Detects, Judge, Models};
use crate::rules;

/// More than the models could read within the longest deadline.
const MAX_BYTES: usize = 2 << 20;
const EXCERPT_BYTES: usize = 4000;
const MAX_EXCERPTS: usize = 8;
const MAX_EVIDENCE_BYTES: usize = 300;

/// It is kept by text, so that it can be made on another thread, and still fits a message that has been filtered since.
#[derive(Clone, Default)]
pub struct Reading {
    findings: HashMap<String, Vec<Finding>>,
    unheard: Vec<Unheard>,
    time: Duration,
}

/// Whether text may be sent to the judge.
#[derive(Clone, Copy, PartialEq)]
pub enum Privacy {
    Usual,
    /// It comes from a file or a store of secrets, which need not look like secrets.
    Secret,
}

/// A JSON message for the models, from a caller that has other calls to serve meanwhile.
pub struct Question {
    json: String,
    direction: Direction,
    settings: Settings,
    privacy: Privacy,
}

impl Question {
    /// None if the policy names no model.
    pub fn about(
        json: &str,
        direction: Direction,
        settings: &Settings,
        privacy: Privacy,
    ) -> Option<Self> {
        settings.models.as_ref().map(|_| Self {
            json: json.into(),
            direction,
            settings: settings.clone(),
            privacy,
        })
    }

    pub async fn answered(self) -> Reading {
        let consult = move || {
            Inspection::of_json(&self.json, self.direction, &self.settings).consult(self.privacy)
        };
        tokio::task::spawn_blocking(consult)
            .await
            .expect("a panic ends the process")
    }
}

impl Reading {
    fn take(&mut self, Reply { found, unheard }: Reply, sent: &[(&str, Range<usize>)]) {
        for Found { text, span, sign } in found {
            let ((rules::Rule { id, score, why, .. }, tier), Some((text, within))) =
                (models::rule_of(sign), sent.get(text))
            else {
                continue;
            };
            // What the judge saw had masks in it, so its offsets would be of no use.
            let span = if tier == Tier::Judge {
                [within.start, within.end]
            } else {
                span
            };
            let Some(words) = text.get(span[0]..span[1]) else {
                continue;
            };
            let detector = Detector::of(id);
            let evidence = if detector == Detector::PersonalData {
                ""
            } else {
                words
            };
            let evidence = prefix(
                evidence,
                if tier == Tier::Judge {
                    EXCERPT_BYTES
                } else {
                    MAX_EVIDENCE_BYTES
                },
            );
            let finding = Finding {
                detector,
                tier,
                rule: id.into(),
                score,
                span,
                why: why.into(),
                evidence: evidence.into(),
            };
            match self.findings.get_mut(*text) {
                Some(findings) => findings.push(finding),
                None => drop(self.findings.insert((*text).into(), vec![finding])),
            }
        }
        for missed in unheard {
            self.miss(missed.tier, &missed.cause);
        }
    }

    fn miss(&mut self, tier: Tier, cause: &str) {
        if self.unheard.iter().all(|missed| missed.tier != tier) {
            self.unheard.push(Unheard {
                tier,
                cause: visible(&clipped(cause, 300)),
            });
        }
    }
}

/// A model has nothing to say of one word, a hash or an address.
pub(super) fn is_prose(text: &str) -> bool {
    text.trim()
        .contains(|character: char| character.is_whitespace() || !character.is_ascii())
}

impl Inspection<'_> {
    /// Waits for the models that the policy names, if any, and adds what they find.
    pub fn consult(&mut self, privacy: Privacy) -> Reading {
        let started = Instant::now();
        let mut reading = Reading::default();
        let Some(models) = self.settings.models.as_deref() else {
            return reading;
        };
        if self.verdict() < Verdict::Block || self.direction == Direction::Description {
            self.ask_local(models, &mut reading);
            self.add_findings(&reading);
            if let Some(judge) = &models.judge
                && self.is_on(rules::JUDGED)
                && privacy == Privacy::Usual
            {
                self.ask_judge(judge, &mut reading);
            }
        }
        reading.time = started.elapsed();
        self.add_reading(&reading);
        reading
    }

    pub fn add_reading(&mut self, reading: &Reading) {
        let Some(models) = &self.settings.models else {
            return;
        };
        self.add_findings(reading);
        self.time += reading.time;
        self.unheard.clone_from(&reading.unheard);
        if let Some(Unheard { tier, cause }) = self.unheard.first()
            && models.holds_when_down()
        {
            let rules::Rule { id, score, why, .. } = rules::UNREAD;
            let why = format!("{why}: {cause}");
            let evidence = String::new();
            let detector = Detector::of(id);
            let tier = *tier;
            self.general.push(Finding {
                detector,
                tier,
                rule: id.into(),
                score,
                span: [0; 2],
                why,
                evidence,
            });
        }
    }

    fn add_findings(&mut self, reading: &Reading) {
        for Part { text, findings, .. } in &mut self.parts {
            findings.retain(|finding| finding.tier == Tier::Patterns);
            let found = reading.findings.get(text).cloned().unwrap_or_default();
            findings.extend(
                found
                    .into_iter()
                    .map(|finding| hiding_personal(finding, text, findings))
                    .collect::<Vec<_>>(),
            );
            for finding in findings.iter_mut() {
                if finding.tier != Tier::Patterns {
                    finding.score = self.settings.score(&finding.rule, finding.score);
                }
            }
            findings.retain(|finding| finding.score > 0);
            findings.sort_by_key(|finding| (finding.span[0], std::cmp::Reverse(finding.score)));
        }
    }

    fn is_on(&self, rule: rules::Rule) -> bool {
        self.settings.score(rule.id, rule.score) > 0
    }

    /// Each text once: a result often has its text twice.
    fn prose(&self) -> impl Iterator<Item = &Part> {
        let mut seen = BTreeSet::new();
        self.parts
            .iter()
            .filter(move |part| is_prose(&part.text) && seen.insert(&part.text))
    }

    fn ask_local(&self, models: &Models, reading: &mut Reading) {
        let mut wanted = Wanted::all(models);
        wanted
            .embeddings
            .take_if(|_| !self.is_on(rules::SIMILAR) && !self.is_on(rules::DOUBTFUL));
        wanted
            .entities
            .take_if(|_| !self.is_on(rules::NAME) || self.direction == Direction::Description);
        wanted
            .classifiers
            .retain(|classifier| match classifier.detects {
                Detects::Injection => self.is_on(rules::CLASSIFIED_INJECTION),
                Detects::Toxicity => self.is_on(rules::CLASSIFIED_TOXICITY),
            });
        let mut sent = Vec::new();
        let mut room = MAX_BYTES;
        let mut is_cut = false;
        for Part { text, .. } in self.prose() {
            let length = prefix(text, room).len();
            room -= length;
            is_cut |= length < text.len();
            if length > 0 {
                sent.push((&**text, 0..length));
            }
        }
        let tiers = wanted.tiers();
        if sent.is_empty() || tiers.is_empty() {
            return;
        }
        let texts = sent
            .iter()
            .map(|(text, part)| text[part.clone()].into())
            .collect();
        let milliseconds = models.deadline().as_millis() as u64;
        let request = Request::Read {
            wanted,
            texts,
            direction: self.direction,
            milliseconds,
        };
        reading.take(models::ask(&request, models.deadline()), &sent);
        if is_cut {
            for tier in tiers {
                reading.miss(tier, "only the first 2 MiB were read");
            }
        }
    }

    fn ask_judge(&self, judge: &Judge, reading: &mut Reading) {
        let band = judge.band[0]..=judge.band[1];
        let doubtful = self
            .prose()
            .filter(|part| band.contains(&sysknife_content::score(&part.findings)));
        let mut excerpts: Vec<_> = doubtful
            .flat_map(Part::excerpts)
            .take(MAX_EXCERPTS + 1)
            .collect();
        if excerpts.len() > MAX_EXCERPTS {
            reading.miss(
                Tier::Judge,
                &format!("only the first {MAX_EXCERPTS} doubtful passages were judged"),
            );
            excerpts.pop();
        }
        if !excerpts.is_empty() {
            let texts = excerpts
                .iter()
                .map(|(part, span)| part.masked_excerpt(span))
                .collect();
            let request = Request::Opinion {
                judge: judge.clone(),
                texts,
                direction: self.direction,
            };
            let sent: Vec<_> = excerpts
                .into_iter()
                .map(|(part, span)| (&*part.text, span))
                .collect();
            reading.take(models::ask(&request, judge.deadline()), &sent);
        }
    }
}

impl Part {
    /// The passages that have the doubts in them, or else personal data; all of them if there is neither.
    fn excerpts(&self) -> impl Iterator<Item = (&Self, Range<usize>)> {
        let has_doubts = !self.findings.iter().all(is_personal);
        let spans: Vec<_> = self
            .findings
            .iter()
            .filter(|finding| is_personal(finding) != has_doubts)
            .map(|finding| finding.span)
            .collect();
        let is_wanted = move |piece: &Range<usize>| {
            spans.is_empty()
                || spans
                    .iter()
                    .any(|[start, end]| *start < piece.end && *end > piece.start)
        };
        pieces(&self.text, EXCERPT_BYTES)
            .filter(is_wanted)
            .map(move |piece| (self, piece))
    }

    fn masked_excerpt(&self, span: &Range<usize>) -> String {
        prefix(
            &without_personal(&self.text, span, &self.findings),
            2 * EXCERPT_BYTES,
        )
        .into()
    }
}

/// Evidence is kept with a hold, and a sentence may have a secret in it.
fn hiding_personal(finding: Finding, text: &str, findings: &[Finding]) -> Finding {
    let shown = finding.span[0]..finding.span[0] + finding.evidence.len();
    Finding {
        evidence: without_personal(text, &shown, findings),
        ..finding
    }
}

/// The findings are those of the whole text, so a secret is masked even where `span` cuts it in two.
fn without_personal(text: &str, span: &Range<usize>, findings: &[Finding]) -> String {
    let within = |finding: &Finding| {
        finding
            .span
            .map(|at| at.clamp(span.start, span.end) - span.start)
    };
    let personal = findings
        .iter()
        .filter(|finding| within(finding)[0] < within(finding)[1] && is_personal(finding));
    sanitized(
        &text[span.clone()],
        &personal
            .map(|finding| Finding {
                span: within(finding),
                ..finding.clone()
            })
            .collect::<Vec<_>>(),
    )
}
