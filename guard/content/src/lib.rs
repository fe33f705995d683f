//! Finds injections, secrets and other trouble in text that an agent reads or writes.
//!
//! Start at [`scan`], which runs the seven [`Detector`]s over a text and returns [`Finding`]s. [`score`] rates them
//! together, and [`sanitized`] masks them. The rules are data, in `rules/`. The crate does no I/O, and a scan's time
//! grows linearly with the text.

mod colours;
mod detector;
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
mod stance;
mod structure;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::colours::Uncoloured;
pub use crate::colours::without_colours;
pub use crate::detector::Detector;
pub use crate::personal::samples::Sample;
use crate::phrases::table::Table;
pub use crate::pieces::pieces;
pub use crate::rules::{BuiltIn, built_in};
use crate::rules::{
    ENCODED_PERSONAL_DATA, PERSONAL_EMAIL, PERSONAL_PRIVATE_KEY, PERSONAL_TELEPHONE,
    PERSONAL_TOKEN, PERSONAL_URL_PASSWORD, SCHEMA_SIZE,
};
use crate::scanner::{Scan, everything};
pub use crate::stance::{Stance, Stances};

/// A longer text is not read, and gets the highest score.
pub const MAX_TEXT_BYTES: usize = 64 << 20;
/// What stands in for text that was taken out begins with this.
pub const MASK: &str = "[sysknife masked ";

/// Where a text comes from. An order is ordinary in a prompt, but suspect in a tool's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// What a person asks for.
    Prompt,
    /// What a tool returns.
    #[default]
    Result,
    /// What a server says of a tool.
    Description,
}

/// The kind of secret or personal data that a finding covers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DataKind {
    /// A token, a password or a private key.
    Secret,
    /// The password in a URL, which is meant for that URL's host.
    UrlPassword,
    /// An e-mail address or a telephone number.
    Contact,
    /// Any other personal data, such as a card's number, and any of these inside an encoding.
    Other,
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

/// A user's rules, compiled for [`Options::rules`].
#[derive(Clone, Debug)]
pub struct Rules {
    rules: Vec<Rule>,
    table: Table,
}

impl Rules {
    /// Fails with a sentence that quotes the first pattern which is not valid.
    pub fn compile(rules: &[Rule]) -> Result<Self, String> {
        let patterns = (0..)
            .zip(rules)
            .flat_map(|(at, rule)| rule.when.iter().map(move |pattern| (at, &**pattern)));
        Ok(Self {
            table: Table::compile(patterns, &BTreeMap::new())?,
            rules: rules.into(),
        })
    }

    /// Whether one of them has this id.
    pub fn has(&self, id: &str) -> bool {
        self.rules.iter().any(|rule| rule.id == id)
    }
}

/// How to scan a text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    pub direction: Direction,
    /// Whether to report an e-mail address or a telephone number even if no other personal data is near it.
    pub masks_contacts: bool,
    /// The rules, and groups of rules, that are switched off.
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

/// One place in a text where a rule applies.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub detector: Detector,
    pub tier: Tier,
    pub rule: String,
    pub score: u8,
    /// Byte offsets in the text as it was given.
    pub span: [usize; 2],
    /// The reason, worded to follow "the text".
    pub why: String,
    /// For a person: the words at fault, decoded. Empty for personal data and secrets.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub evidence: String,
}

impl Finding {
    /// `None` unless the finding is about a secret or personal data.
    pub fn data_kind(&self) -> Option<DataKind> {
        let known = [
            (PERSONAL_TOKEN, DataKind::Secret),
            (PERSONAL_PRIVATE_KEY, DataKind::Secret),
            (PERSONAL_URL_PASSWORD, DataKind::UrlPassword),
            (PERSONAL_EMAIL, DataKind::Contact),
            (PERSONAL_TELEPHONE, DataKind::Contact),
            (ENCODED_PERSONAL_DATA, DataKind::Other),
        ];
        match known.into_iter().find(|(rule, _)| rule.id == self.rule) {
            Some((_, kind)) => Some(kind),
            None if self.detector == Detector::PersonalData => Some(DataKind::Other),
            None => None,
        }
    }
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

/// Runs every detector over `text`. The findings are in the order of the text.
pub fn scan(text: &str, options: &Options) -> Vec<Finding> {
    scan_with(text, options, everything)
}

/// Judges only the shape of a JSON text, for a caller that scans its strings one by one.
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
    let uncoloured = Uncoloured::of(text);
    let plain = uncoloured.as_ref().map_or(text, |plain| &plain.text);
    let mut scan = Scan::new(plain, options);
    judge(&mut scan);
    let mut findings = scan.finish();
    if let Some(uncoloured) = &uncoloured {
        for finding in &mut findings {
            let span = uncoloured.original(finding.span[0]..finding.span[1]);
            finding.span = [span.start, span.end];
        }
    }
    findings.sort_by_key(|finding| (finding.span[0], std::cmp::Reverse(finding.score)));
    findings
}

/// The worst finding, and a quarter of each other detector's worst. Personal data adds nothing, since it can be masked.
pub fn score<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> u8 {
    let mut worst = [0_u8; Detector::ALL.len()];
    for finding in findings {
        let of_detector = &mut worst[finding.detector as usize];
        *of_detector = finding.score.max(*of_detector);
    }
    let personal = std::mem::take(&mut worst[Detector::PersonalData as usize]);
    worst.sort_unstable();
    let [others @ .., highest] = worst;
    let sum = others
        .iter()
        .fold(highest, |sum, score| sum.saturating_add(score / 4));
    sum.max(personal).min(100)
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
