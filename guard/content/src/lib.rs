//! Seven detectors over text that an agent reads or writes. It opens nothing, and its time grows linearly.

mod encoded;
mod invisible;
pub mod json;
mod markup;
mod personal;
mod phrases;
mod pieces;
mod rules;
mod runs;
mod scanner;
mod search;
mod structure;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::phrases::table::Table;
pub use crate::pieces::pieces;
use crate::rules::SCHEMA_SIZE;
pub use crate::rules::{BuiltIn, built_in};
use crate::scanner::{Scan, everything};

pub const MAX_TEXT_BYTES: usize = 64 << 20;
/// What stands in for text that was taken out begins with this.
pub const MASK: &str = "[sysknife masked ";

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
    pub const GROUPS: [&str; 7] = [
        "injection",
        "poisoning",
        "personal",
        "encoded",
        "toxicity",
        "policy",
        "schema",
    ];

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
        Self::GROUPS
            .iter()
            .position(|group| rule.split('.').next() == Some(group))
            .map_or(Self::Policy, |at| all[at])
    }
}

/// What made a finding, in the order in which they count as having decided.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    #[default]
    Patterns,
    Embeddings,
    Entities,
    Classifier,
    Judge,
}

impl Tier {
    pub const ALL: [Self; 5] = [
        Self::Patterns,
        Self::Embeddings,
        Self::Entities,
        Self::Classifier,
        Self::Judge,
    ];

    pub fn name(self) -> &'static str {
        ["patterns", "embeddings", "entities", "classifier", "judge"][self as usize]
    }

    pub fn is_patterns(&self) -> bool {
        *self == Self::Patterns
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

#[derive(Clone, Debug)]
pub struct Rules {
    rules: Vec<Rule>,
    table: Table,
}

impl Rules {
    pub fn compile(rules: &[Rule]) -> Result<Self, String> {
        let patterns = (0..)
            .zip(rules)
            .flat_map(|(at, rule)| rule.when.iter().map(move |pattern| (at, &**pattern)));
        Ok(Self {
            table: Table::compile(patterns, &BTreeMap::new())?,
            rules: rules.into(),
        })
    }

    fn has(&self, id: &str) -> bool {
        self.rules.iter().any(|rule| rule.id == id)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    pub direction: Direction,
    /// Also an e-mail address or a telephone number that stands alone.
    pub masks_contacts: bool,
    /// Rules, and groups of them.
    pub off: &'a [String],
    pub rules: Option<&'a Rules>,
}

impl Options<'_> {
    fn is_off(&self, rule: &str) -> bool {
        self.off.iter().any(|off| {
            rule.strip_prefix(&**off)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        })
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub detector: Detector,
    pub tier: Tier,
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

impl Finding {
    fn new(rule: &str, score: u8, span: Range<usize>, why: &str, evidence: &str) -> Self {
        let detector = Detector::of(rule);
        let tier = Tier::Patterns;
        let span = [span.start, span.end];
        Self {
            detector,
            tier,
            rule: rule.into(),
            score,
            span,
            why: why.into(),
            evidence: evidence.into(),
        }
    }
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
    if text.len() > MAX_TEXT_BYTES {
        // Text that was not read is never clean, whatever is switched off.
        return vec![Finding::new(
            SCHEMA_SIZE.id,
            100,
            0..text.len(),
            "is over the limit of 64 MiB",
            "",
        )];
    }
    let mut scan = Scan::new(text, options);
    judge(&mut scan);
    let mut findings = scan.finish();
    findings.sort_by_key(|finding| (finding.span[0], std::cmp::Reverse(finding.score)));
    findings
}

/// The worst finding, and a quarter of each other detector's worst. Personal data adds nothing, since it can be masked.
pub fn score<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> u8 {
    let mut worst = [0_u8; 7];
    findings.into_iter().for_each(|finding| {
        worst[finding.detector as usize] = worst[finding.detector as usize].max(finding.score)
    });
    let personal = std::mem::take(&mut worst[Detector::PersonalData as usize]);
    worst.sort_unstable();
    worst[..6]
        .iter()
        .fold(worst[6], |sum, score| sum.saturating_add(score / 4))
        .max(personal)
        .min(100)
}

/// `text` with each finding masked. Invisible characters are only taken out.
pub fn sanitized(text: &str, findings: &[Finding]) -> String {
    let mut clean = String::with_capacity(text.len());
    let mut copied = 0;
    for Finding {
        span: [start, end],
        rule,
        ..
    } in findings
    {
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
