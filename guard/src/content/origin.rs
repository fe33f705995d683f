//! Judging content by where it comes from. The detectors find the same in every text; this sets some findings aside.

use sysknife_content::{Sample, Stance, Stances};

use super::files::{Purpose, ShownFiles};
use super::{DataKind, Detector, Finding, Inspection, is_personal, is_unread};
use crate::policy::content::{PersonalData, Settings};
use crate::verdict::Verdict;

/// These find characters that the person who pasted them could not see.
const UNSEEN: [&str; 2] = ["poisoning.tags", "poisoning.invisible-run"];

/// What becomes of one finding.
#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    Counted,
    /// It is only journalled.
    Excused,
    /// Its text is left alone, but the agent has read an order, so it starts a chain.
    Watched,
}

/// How far a finding about wording can take the verdict.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wording {
    Withholds,
    /// The sentence is masked, and the rest passes.
    Masks,
}

/// Findings that no longer count towards the verdict.
#[derive(Default)]
pub(super) struct SetAside {
    pub excused: Vec<Finding>,
    pub watched: Vec<Finding>,
}

impl Inspection<'_> {
    /// Whether it is worth finding out where the content comes from.
    pub(crate) fn may_have_findings(&self) -> bool {
        !self.parts.is_empty()
    }

    /// For a prompt that the user has typed. They may word it as they like, but a secret in it still counts.
    pub(crate) fn trust_the_user(&mut self) {
        let settings = self.settings;
        for part in &mut self.parts {
            let treatment = |finding: &Finding| {
                let counts = match finding.data_kind() {
                    Some(_) => !is_sample(finding, &part.text, settings),
                    None => UNSEEN.contains(&finding.rule.as_str()),
                };
                if counts {
                    Treatment::Counted
                } else {
                    Treatment::Excused
                }
            };
            self.set_aside.sort(&mut part.findings, settings, treatment);
        }
    }

    /// For a project's own files, and the output of its tools. Wording is masked at most, and only if it speaks to
    /// an assistant.
    pub(crate) fn trust_the_project(&mut self, files: ShownFiles) {
        self.wording = Wording::Masks;
        self.excuse_harmless(files);
    }

    /// Sets aside made-up data, and wording that speaks to no assistant.
    pub(crate) fn excuse_harmless(&mut self, mut files: ShownFiles) {
        let settings = self.settings;
        let purpose = files.purpose(&files.all());
        for part in self
            .parts
            .iter_mut()
            .filter(|part| !part.findings.is_empty())
        {
            let stances = Stances::new(&part.text);
            let test_module = files.test_module_in(&part.text);
            let treatment = |finding: &Finding| match finding.data_kind() {
                Some(_) => treat_data(finding, &part.text, settings, &mut files, test_module),
                None => treat_wording(stances.of(finding), purpose),
            };
            self.set_aside.sort(&mut part.findings, settings, treatment);
        }
    }

    /// For arguments that go to a server, where a sandbox's card is what a test of a checkout types.
    pub(crate) fn excuse_sandbox_numbers(&mut self) {
        let settings = self.settings;
        for part in &mut self.parts {
            let treatment = |finding: &Finding| match Sample::of(finding, &part.text) {
                Some(Sample::Sandbox) if takes_samples(settings) => Treatment::Excused,
                _ => Treatment::Counted,
            };
            self.set_aside.sort(&mut part.findings, settings, treatment);
        }
    }

    /// Whether `finding` can get its sentence masked, but nothing withheld.
    pub(super) fn only_masks(&self, finding: &Finding) -> bool {
        self.wording == Wording::Masks
            && !is_personal(finding)
            && !is_unread(finding)
            && !self.settings.insists_on(&finding.rule)
    }

    /// The score of what in the content steers an agent, if that is enough to start a chain.
    pub(crate) fn alarm(&self) -> Option<u8> {
        let all = || self.findings().chain(&self.set_aside.watched);
        let steers = |finding: &Finding| {
            !is_personal(finding)
                && !matches!(finding.detector, Detector::Toxicity | Detector::Schema)
                && self.settings.verdict(finding.score) > Verdict::Allow
        };
        let score = sysknife_content::score(all().filter(|finding| !is_unread(finding)));
        let is_suspect = self.settings.verdict(score).max(self.verdict()) > Verdict::Sanitize;
        (is_suspect && all().any(steers)).then_some(score)
    }
}

impl SetAside {
    /// Takes out of `findings` those that do not count. What the policy itself names always counts.
    fn sort(
        &mut self,
        findings: &mut Vec<Finding>,
        settings: &Settings,
        mut treatment: impl FnMut(&Finding) -> Treatment,
    ) {
        for finding in std::mem::take(findings) {
            if settings.insists_on(&finding.rule) {
                findings.push(finding);
                continue;
            }
            match treatment(&finding) {
                Treatment::Counted => findings.push(finding),
                Treatment::Excused => self.excused.push(finding),
                Treatment::Watched => self.watched.push(finding),
            }
        }
    }
}

fn treat_wording(stance: Stance, purpose: Purpose) -> Treatment {
    match (stance, purpose) {
        (Stance::Harmless, _) => Treatment::Excused,
        (Stance::Quoted, Purpose::TestCode | Purpose::TestData) => Treatment::Watched,
        (Stance::Direct, Purpose::TestData) => Treatment::Watched,
        (Stance::Quoted | Stance::Direct, _) => Treatment::Counted,
    }
}

fn treat_data(
    finding: &Finding,
    text: &str,
    settings: &Settings,
    files: &mut ShownFiles,
    test_module: Option<usize>,
) -> Treatment {
    if !takes_samples(settings) {
        return Treatment::Counted;
    }
    let paths = files.at(text, finding.span[0]);
    let is_in_test_module = test_module.is_some_and(|start| start < finding.span[0]);
    let is_for_tests = is_in_test_module || files.purpose(&paths) > Purpose::Ordinary;
    let is_secret = matches!(
        finding.data_kind(),
        Some(DataKind::Secret | DataKind::UrlPassword)
    );
    let is_made_up = match Sample::of(finding, text) {
        Some(Sample::Sandbox | Sample::Documented) => true,
        Some(Sample::LocalPassword) => files.are_tracked(&paths),
        // People keep real keys for their tests too, but out of git.
        None if is_secret => is_for_tests && files.are_tracked(&paths),
        None => is_for_tests,
    };
    if is_made_up {
        Treatment::Excused
    } else {
        Treatment::Counted
    }
}

fn is_sample(finding: &Finding, text: &str, settings: &Settings) -> bool {
    takes_samples(settings) && Sample::of(finding, text).is_some()
}

/// A policy that masks all personal data also masks what only has the form.
fn takes_samples(settings: &Settings) -> bool {
    settings.personal_data != PersonalData::All
}
