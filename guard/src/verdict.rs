//! From findings to a verdict.

use serde::{Deserialize, Serialize};
use sysknife_base::text::{clipped, visible};
use sysknife_shell::{Assessment, Effect, Finding};

use crate::content::{Inspection, is_personal, rules};
use crate::journal::{Note, Report};
use crate::policy::{Mode, Policy, is_own_rule};

const MAX_EXPLAINED: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    #[default]
    Green,
    Yellow,
    Red,
}

impl Level {
    pub fn name(self) -> &'static str {
        ["green", "yellow", "red"][self as usize]
    }
}

/// In order, so that verdicts combine by `max`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    Allow,
    /// It goes on with spans masked.
    Sanitize,
    /// A person decides.
    Hold,
    /// The same, because of content.
    Quarantine,
    Block,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        ["allow", "sanitize", "hold", "quarantine", "block"][self as usize]
    }

    pub fn needs_a_person(self) -> bool {
        matches!(self, Self::Hold | Self::Quarantine)
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Judgement {
    pub score: u8,
    pub level: Level,
    pub verdict: Verdict,
    /// The worst comes first.
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub effects: Vec<Effect>,
    #[serde(skip)]
    pub report: Report,
    /// How many of the first findings are not green.
    #[serde(skip)]
    objections: usize,
}

impl Judgement {
    pub(crate) fn of(assessments: impl Iterator<Item = Assessment>, policy: &Policy) -> Self {
        let mut score = 0;
        let mut findings = Vec::new();
        let mut effects = Vec::new();
        for assessment in assessments {
            score = score.max(assessment.score);
            findings.extend(assessment.findings);
            effects.extend(assessment.effects);
        }
        let level_of = |finding: &Finding| policy.level(&finding.rule, finding.score);
        findings.sort_by_key(|finding| std::cmp::Reverse((level_of(finding), finding.score)));
        let level = findings.first().map_or(Level::Green, level_of);
        let verdict = match level {
            Level::Red => Verdict::Block,
            Level::Yellow
                if policy.mode == Mode::Strict
                    || findings.iter().any(|finding| is_own_rule(&finding.rule)) =>
            {
                Verdict::Hold
            }
            _ => Verdict::Allow,
        };
        let objections = findings
            .iter()
            .take_while(|finding| level_of(finding) > Level::Green)
            .count();
        Self {
            score,
            level,
            verdict,
            findings,
            effects,
            objections,
            report: Report::default(),
        }
    }

    /// An objection that comes from no score, so that no mode or threshold changes it.
    pub fn by_rule(verdict: Verdict, rule: &str, words: &str, why: &str, instead: &str) -> Self {
        let mut judgement = Self::default();
        judgement.object(
            verdict,
            if verdict == Verdict::Block { 100 } else { 50 },
            [rule, words, why, instead],
        );
        judgement
    }

    fn object(&mut self, verdict: Verdict, score: u8, texts: [&str; 4]) {
        let [rule, words, why, instead] = texts.map(String::from);
        let finding = Finding {
            rule,
            score,
            words,
            span: [0; 2],
            path: None,
            why,
            instead,
            steps: None,
            is_local: false,
        };
        self.findings.insert(
            if verdict > self.verdict {
                0
            } else {
                self.objections
            },
            finding,
        );
        self.level = self.level.max(if verdict == Verdict::Block {
            Level::Red
        } else {
            Level::Yellow
        });
        (self.score, self.verdict, self.objections) = (
            self.score.max(score),
            self.verdict.max(verdict),
            self.objections + 1,
        );
    }

    /// It is journalled in any case, and an objection if it has a verdict that is enforced.
    pub(crate) fn add_note(
        &mut self,
        note: Note,
        verdict: Verdict,
        is_monitored: bool,
        words: &str,
        instead: &str,
    ) {
        match verdict {
            Verdict::Allow => {}
            _ if is_monitored => self.report.would = self.report.would.max(Some(verdict)),
            _ => self.object(verdict, note.score, [&note.rule, words, &note.why, instead]),
        }
        self.report.findings.push(note);
    }

    /// The agent is told what was found, and never in the content's own words.
    pub(crate) fn add_content(&mut self, inspection: &Inspection, place: &str, can_mask: bool) {
        let verdict = match inspection.verdict() {
            Verdict::Sanitize if !can_mask && inspection.findings().any(is_personal) => {
                Verdict::Quarantine
            }
            Verdict::Sanitize if !can_mask => Verdict::Allow,
            verdict => verdict,
        };
        *self.report.scan_microseconds.get_or_insert(0) += inspection.time.as_micros() as u64;
        self.report.decided_by = inspection.decided_by();
        self.report.unheard.extend_from_slice(&inspection.unheard);
        for (at, note) in inspection.notes().into_iter().enumerate() {
            let counts = at == 0 || inspection.settings.verdict(note.score) > Verdict::Allow;
            // The agent wrote these names itself, and can correct them.
            let breach = inspection
                .findings()
                .find(|finding| finding.rule == note.rule && finding.rule == rules::ARGUMENTS.id);
            let instead = rules::named(&note.rule).map_or("", |rule| rule.instead);
            let verdict = if counts { verdict } else { Verdict::Allow };
            self.add_note(
                note,
                verdict,
                inspection.is_monitored(),
                breach.map_or(place, |finding| &finding.evidence),
                instead,
            );
        }
    }

    /// The findings that are not green.
    pub fn objections(&self) -> &[Finding] {
        &self.findings[..self.objections]
    }

    pub fn rules(&self) -> Vec<String> {
        let mut rules: Vec<_> = self
            .objections()
            .iter()
            .map(|finding| finding.rule.clone())
            .collect();
        rules.sort();
        rules.dedup();
        rules
    }

    /// The words at fault, what would be lost, and the safer way. It is safe on a terminal.
    pub fn explained(&self) -> String {
        let explain = |finding: &Finding| {
            let mut lines = vec![format!(
                "- `{}` ({}, score {})",
                clipped(&finding.words, 200),
                finding.rule,
                finding.score
            )];
            let path = finding
                .path
                .as_deref()
                .filter(|path| !finding.words.contains(path));
            lines.extend(path.map(|path| format!("  Path: {}", clipped(path, 300))));
            lines.push(format!("  {}", finding.why));
            lines.extend(
                (!finding.instead.is_empty()).then(|| format!("  Instead: {}", finding.instead)),
            );
            lines.extend(
                finding
                    .steps
                    .as_ref()
                    .map(|steps| format!("  Steps for sysknife's tool `plan`: {steps}")),
            );
            lines
        };
        let mut lines: Vec<_> = self
            .objections()
            .iter()
            .take(MAX_EXPLAINED)
            .flat_map(explain)
            .collect();
        lines.extend(
            (self.objections > MAX_EXPLAINED)
                .then(|| format!("- and {} more", self.objections - MAX_EXPLAINED)),
        );
        lines
            .iter()
            .map(|line| visible(&clipped(line, 2000)))
            .collect::<Vec<_>>()
            .join("\n")
    }
}
