//! One text on its way through the detectors.

use std::ops::Range;

use crate::markup::Markup;
use crate::personal::Personal;
use crate::rules::{BuiltIn, RULES, SCHEMA_FLOOD};
use crate::{Detector, Finding, MASK, Options, encoded, invisible, phrases, runs, structure};

const MAX_EVIDENCE_CHARACTERS: usize = 300;
/// A finding is many times the size of the words that cause it.
const MAX_FINDINGS: usize = 10_000;

pub struct Scan<'a> {
    pub text: &'a str,
    pub options: &'a Options<'a>,
    /// How many times it has been decoded.
    pub depth: u8,
    /// The decoded bytes that may still be judged.
    fuel: usize,
    findings: Vec<Finding>,
    /// Each detector's highest score, so that a flood cannot hide a worse finding.
    worst: [u8; Detector::ALL.len()],
    /// Covers the findings that were too many to list.
    flood: Option<Range<usize>>,
}

pub fn everything(scan: &mut Scan) {
    let markup = Markup::of(scan);
    phrases::judge(scan, &markup);
    invisible::judge(scan);
    structure::judge(scan);
    secrets_and_encodings(scan);
}

pub fn secrets_and_encodings(scan: &mut Scan) {
    let mut personal = Personal::default();
    let mut decoded_end = 0;
    for (run, kinds) in runs::of(scan.text) {
        personal.judge(scan, run.clone(), kinds);
        if run.end > decoded_end {
            decoded_end = encoded::judge(scan, run.start.max(decoded_end)..run.end, kinds);
        }
    }
    personal.finish(scan);
}

impl<'a> Scan<'a> {
    pub fn new(text: &'a str, options: &'a Options<'a>) -> Self {
        Self {
            text,
            options,
            depth: 0,
            fuel: 4096 + 8 * text.len(),
            findings: Vec::new(),
            worst: [0; Detector::ALL.len()],
            flood: None,
        }
    }

    pub fn finish(mut self) -> Vec<Finding> {
        let BuiltIn { id, score, why, .. } = SCHEMA_FLOOD;
        if let Some(span) = self.flood {
            self.findings.push(Finding::new(id, *score, span, why, ""));
        }
        self.findings
    }

    pub fn report(&mut self, rule: &BuiltIn, span: Range<usize>) {
        self.report_as(rule, span.clone(), rule.why, &self.text[span]);
    }

    pub fn report_as(&mut self, rule: &BuiltIn, span: Range<usize>, why: &str, evidence: &str) {
        if self.options.rules.is_none_or(|own| !own.has(rule.id)) {
            self.add(rule.id, rule.score, span, why, evidence);
        }
    }

    pub fn add(&mut self, rule: &str, score: u8, span: Range<usize>, why: &str, evidence: &str) {
        let is_repeated = self
            .findings
            .last()
            .is_some_and(|last| last.rule == rule && last.span == [span.start, span.end]);
        if score == 0 || is_repeated || self.options.is_off(rule) {
            return;
        }
        let detector = Detector::of(rule);
        let worst = &mut self.worst[detector as usize];
        if self.findings.len() >= MAX_FINDINGS
            && score <= *worst
            && !self.options.is_off(SCHEMA_FLOOD.id)
        {
            let flood = self.flood.get_or_insert(span.clone());
            *flood = flood.start.min(span.start)..flood.end.max(span.end);
            return;
        }
        *worst = score.max(*worst);
        let shown = match detector {
            Detector::PersonalData => 0,
            _ => evidence
                .char_indices()
                .nth(MAX_EVIDENCE_CHARACTERS)
                .map_or(evidence.len(), |(at, _)| at),
        };
        self.findings
            .push(Finding::new(rule, score, span, why, &evidence[..shown]));
    }

    pub fn spend(&mut self, bytes: usize) -> bool {
        self.fuel = self.fuel.saturating_sub(bytes);
        self.fuel > 0
    }

    /// The findings in something that this text decodes to.
    pub fn inside(&mut self, text: &str, judge: fn(&mut Scan)) -> Vec<Finding> {
        let mut inner = Scan {
            depth: self.depth + 1,
            fuel: self.fuel,
            ..Scan::new(text, self.options)
        };
        judge(&mut inner);
        self.fuel = inner.fuel;
        inner.finish()
    }
}

/// The rule named by the mask that `text` starts with. It must be a known one, or a forged mask could carry an order.
pub fn masked_rule<'a>(text: &'a str, options: &Options) -> Option<&'a str> {
    let rest = text.strip_prefix(MASK)?;
    let id = &rest[..rest.bytes().take(200).position(|byte| byte == b']')?];
    (RULES.iter().any(|rule| rule.id == id) || options.rules.is_some_and(|own| own.has(id)))
        .then_some(id)
}
