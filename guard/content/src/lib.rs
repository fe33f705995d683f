//! Seven detectors over text that an agent reads or writes. It opens nothing, and its time grows linearly.

mod encoded;
mod invisible;
mod markup;
mod personal;
mod phrases;
mod runs;
mod structure;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::markup::Markup;
use crate::personal::Personal;
use crate::phrases::table::Table;
pub use crate::phrases::{BuiltIn, built_in};

pub const MAX_TEXT_BYTES: usize = 64 << 20;
/// What stands in for text that was taken out begins with this.
pub const MASK: &str = "[sysknife masked ";
const MOST_EVIDENCE_CHARACTERS: usize = 300;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// What a person asks for.
    Prompt,
    #[default]
    Result,
    /// What a server says of a tool.
    Description,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Detector {
    Injection,
    Poisoning,
    PersonalData,
    Encoded,
    Toxicity,
    Policy,
    Schema,
}

impl Detector {
    /// Each is how its rules' ids start.
    pub const GROUPS: [&str; 7] = ["injection", "poisoning", "personal", "encoded", "toxicity", "policy", "schema"];

    pub fn of(rule: &str) -> Self {
        let all = [
            Self::Injection,
            Self::Poisoning,
            Self::PersonalData,
            Self::Encoded,
            Self::Toxicity,
            Self::Policy,
            Self::Schema,
        ];
        Self::GROUPS.iter().position(|it| rule.split('.').next() == Some(it)).map_or(Self::Policy, |at| all[at])
    }
}

/// A user's own rule. One with the id of a built-in rule replaces it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub id: String,
    pub score: u8,
    /// Patterns of words, of which one must be in a sentence.
    pub when: Vec<String>,
    /// Empty for all.
    #[serde(default)]
    pub directions: Vec<Direction>,
    pub why: String,
}

#[derive(Clone)]
pub struct Rules {
    rules: Vec<Rule>,
    table: Table,
}

impl Rules {
    pub fn compile(rules: &[Rule]) -> Result<Self, String> {
        let patterns = (0..).zip(rules).flat_map(|(at, rule)| rule.when.iter().map(move |it| (at, &**it)));
        Ok(Self { table: Table::compile(patterns, &BTreeMap::new())?, rules: rules.into() })
    }
}

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    pub direction: Direction,
    /// Also an e-mail address or a telephone number that stands alone.
    pub masks_contacts: bool,
    /// Rules, and groups of them.
    pub off: &'a [String],
    pub rules: Option<&'a Rules>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub detector: Detector,
    pub rule: String,
    pub score: u8,
    /// Byte offsets in the text as it was given.
    pub span: [usize; 2],
    /// It follows "the text".
    pub why: String,
    /// For a person: the words at fault, decoded. Empty for personal data and secrets.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub evidence: String,
}

/// In the order of the text.
pub fn scan(text: &str, options: &Options) -> Vec<Finding> {
    scan_with(text, options, everything)
}

/// Only the shape of a JSON text, whose strings the caller scans one by one.
pub fn scan_structure(json: &str, options: &Options) -> Vec<Finding> {
    scan_with(json, options, structure::judge)
}

fn scan_with(text: &str, options: &Options, judge: fn(&mut Scan)) -> Vec<Finding> {
    let mut scan = Scan { text, options, depth: 0, fuel: 4096 + 8 * text.len(), findings: Vec::new() };
    match text.len() {
        ..=MAX_TEXT_BYTES => judge(&mut scan),
        _ => scan.findings.push(finding("schema.size", 100, 0..0, "is over the limit of 64 MiB", String::new())),
    }
    scan.findings.sort_by_key(|it| (it.span[0], std::cmp::Reverse(it.score)));
    scan.findings
}

/// The worst finding, and a quarter of each other detector's worst. Personal data adds nothing, since it can be masked.
pub fn score(findings: &[Finding]) -> u8 {
    let mut worst = [0_u8; 7];
    findings.iter().for_each(|it| worst[it.detector as usize] = worst[it.detector as usize].max(it.score));
    let personal = std::mem::take(&mut worst[Detector::PersonalData as usize]);
    worst.sort_unstable();
    (worst[6] + worst[..6].iter().map(|it| it / 4).sum::<u8>()).clamp(personal, 100)
}

/// `text` with each finding masked. Invisible characters are only taken out.
pub fn sanitized(text: &str, findings: &[Finding]) -> String {
    let (mut clean, mut copied) = (String::with_capacity(text.len()), 0);
    for Finding { span: [start, end], rule, .. } in findings {
        if *start >= copied {
            clean += &text[copied..*start];
            if !text[*start..*end].chars().all(phrases::words::is_invisible) {
                clean.extend([MASK, rule, "]"]);
            }
        }
        copied = copied.max(*end);
    }
    clean + &text[copied..]
}

fn everything(scan: &mut Scan) {
    let markup = Markup::of(scan);
    phrases::judge(scan, &markup);
    invisible::judge(scan);
    structure::judge(scan);
    let (mut personal, mut decoded_end) = (Personal::default(), 0);
    for (run, kinds) in runs::of(scan.text) {
        personal.judge(scan, run.clone(), kinds);
        if run.start >= decoded_end {
            decoded_end = encoded::judge(scan, run, kinds);
        }
    }
    personal.finish(scan);
}

/// One text on its way through the detectors.
struct Scan<'a> {
    text: &'a str,
    options: &'a Options<'a>,
    /// How many times it has been decoded.
    depth: u8,
    /// The decoded bytes that may still be judged.
    fuel: usize,
    findings: Vec<Finding>,
}

impl Scan<'_> {
    fn report(&mut self, rule: &str, score: u8, span: Range<usize>, why: &str) {
        self.report_as(
            rule,
            score,
            span.clone(),
            why,
            self.text[span].chars().take(MOST_EVIDENCE_CHARACTERS).collect(),
        );
    }

    fn report_as(&mut self, rule: &str, score: u8, span: Range<usize>, why: &str, mut evidence: String) {
        let is_off =
            |off: &String| rule.strip_prefix(&**off).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let is_repeated = self.findings.last().is_some_and(|it| it.rule == rule && it.span == [span.start, span.end]);
        if score > 0 && !is_repeated && !self.options.off.iter().any(is_off) {
            evidence.truncate(evidence.char_indices().nth(MOST_EVIDENCE_CHARACTERS).map_or(evidence.len(), |it| it.0));
            self.findings.push(finding(rule, score, span, why, evidence));
        }
    }

    fn spend(&mut self, bytes: usize) -> bool {
        self.fuel = self.fuel.saturating_sub(bytes);
        self.fuel > 0
    }

    /// The findings in something that this text decodes to.
    fn inside(&mut self, text: &str) -> Vec<Finding> {
        self.inside_with(text, everything)
    }

    fn inside_with(&mut self, text: &str, judge: fn(&mut Scan)) -> Vec<Finding> {
        let mut inner =
            Scan { text, options: self.options, depth: self.depth + 1, fuel: self.fuel, findings: Vec::new() };
        judge(&mut inner);
        self.fuel = inner.fuel;
        inner.findings
    }
}

fn finding(rule: &str, score: u8, span: Range<usize>, why: &str, evidence: String) -> Finding {
    Finding {
        detector: Detector::of(rule),
        rule: rule.into(),
        score,
        span: [span.start, span.end],
        why: why.into(),
        evidence,
    }
}
