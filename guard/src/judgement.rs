//! From findings to a verdict.

use serde::Serialize;
use sysknife_base::text::{clipped, visible};
use sysknife_shell::{Assessment, Category, Effect, Finding, Loss, Stake};

use crate::content::{Inspection, is_personal};
use crate::journal::{Note, Report};
use crate::policy::{Mode, Policy, is_own_rule};
use crate::rules;
use crate::verdict::{Level, Verdict};

const MAX_EXPLAINED: usize = 5;

/// All that was found against a call or against content, and the verdict that follows.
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
    /// What the findings would lose.
    #[serde(skip)]
    pub(crate) stakes: Vec<Stake>,
    #[serde(skip)]
    pub(crate) may_write: bool,
    #[serde(skip)]
    opens_prompt: bool,
    /// How many of the first findings are not green.
    #[serde(skip)]
    objections: usize,
}

impl Judgement {
    pub(crate) fn of(assessments: impl Iterator<Item = Assessment>, policy: &Policy) -> Self {
        let mut score = 0;
        let mut findings = Vec::new();
        let mut effects = Vec::new();
        let mut stakes = Vec::new();
        let mut may_write = false;
        let mut opens_prompt = false;
        for assessment in assessments {
            stakes.extend(assessment.stakes);
            may_write |= assessment.may_write;
            opens_prompt |= assessment.opens_prompt;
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
            stakes,
            may_write,
            opens_prompt,
            objections,
            report: Report::default(),
        }
    }

    /// Only what the call does, with nothing held against it.
    pub(crate) fn without_objections(self) -> Self {
        Self {
            effects: self.effects,
            ..Self::default()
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

    /// For a client that types into a running program without asking the hook.
    pub(crate) fn object_to_prompt(&mut self, command: &str, mode: Mode) {
        let rule = rules::UNSEEN_INPUT;
        let verdict = match mode {
            Mode::Strict => Verdict::Hold,
            Mode::Permissive => Verdict::Allow,
        };
        if self.opens_prompt {
            self.object(
                verdict,
                rule.score,
                [rule.id, command, rule.why, rule.instead],
            );
        }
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
        let place = if verdict > self.verdict {
            0
        } else {
            self.objections
        };
        self.findings.insert(place, finding);
        self.objections += 1;
        self.stakes.push(Stake {
            score: u8::MAX,
            loss: Loss::Irreversible,
        });
        let level = if verdict == Verdict::Block {
            Level::Red
        } else {
            Level::Yellow
        };
        self.level = self.level.max(level);
        self.score = self.score.max(score);
        self.verdict = self.verdict.max(verdict);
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
        self.report.findings.extend(inspection.notes_set_aside());
    }

    /// Whether the call shows a secret, even if the policy lets it.
    pub(crate) fn reads_secrets(&self) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.category() == Category::SecretExposure)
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
        let mut lines = Vec::new();
        for finding in self.objections().iter().take(MAX_EXPLAINED) {
            let words = clipped(&finding.words, 200);
            lines.push(format!(
                "- `{words}` ({}, score {})",
                finding.rule, finding.score
            ));
            if let Some(path) = &finding.path
                && !finding.words.contains(path)
            {
                lines.push(format!("  Path: {}", clipped(path, 300)));
            }
            lines.push(format!("  {}", finding.why));
            if !finding.instead.is_empty() {
                lines.push(format!("  Instead: {}", finding.instead));
            }
            if let Some(steps) = &finding.steps {
                lines.push(format!("  Steps for sysknife's tool `plan`: {steps}"));
            }
        }
        if self.objections > MAX_EXPLAINED {
            lines.push(format!("- and {} more", self.objections - MAX_EXPLAINED));
        }
        let shown: Vec<_> = lines
            .iter()
            .map(|line| visible(&clipped(line, 2000)))
            .collect();
        shown.join("\n")
    }
}
