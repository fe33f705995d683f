//! The detectors under a policy: a text or a JSON message in, a verdict and a masked copy out.

mod answer;
mod evidence;
pub(crate) mod files;
pub(crate) mod literals;
mod origin;
mod reading;
pub mod schema;

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;
pub use sysknife_content::{
    DataKind, Detector, Direction, Finding, MAX_TEXT_BYTES, Tier, built_in,
};
use sysknife_content::{Options, sanitized};

pub use self::answer::Answer;
pub use self::literals::without_half_characters;
use self::literals::{Kind, Literal};
use self::origin::{SetAside, Wording};
pub use self::reading::{Privacy, Question, Reading};
use self::schema::Side;
use crate::journal::Note;
use crate::models::Unheard;
use crate::policy::content::{Mode, PersonalData, Settings};
use crate::rules;
use crate::verdict::Verdict;

/// The name under which prompts have settings and are journalled.
pub const PROMPT: &str = "prompt";
/// Nothing shorter is an order, a secret or a number of a person.
const MIN_LENGTH: usize = 6;
const MIN_NAME_LENGTH: usize = 16;
/// A value up to this long is read with its name before it, as in `ssn: …`.
const MAX_LABELLED_LENGTH: usize = 200;
/// MCP's own, at the top of a message. They go back to the server as they came, and no model reads them.
const HANDLES: [&str; 4] = ["requestState", "nextCursor", "taskId", "progressToken"];
/// How PNG, JPEG, GIF, WebP and WAV, Ogg, MP3 and PDF start in base64. A chance likeness to a token would corrupt one.
const MEDIA: [&str; 7] = [
    "iVBORw0K", "/9j/", "R0lGOD", "UklGR", "T2dnUw", "SUQz", "JVBERi",
];
const MAX_NOTES: usize = 16;

/// What the detectors and the models have found in one text or JSON message. Making one changes nothing.
pub struct Inspection<'a> {
    pub settings: &'a Settings,
    pub(crate) source: &'a str,
    pub(crate) direction: Direction,
    /// The pieces of `source` that have findings or that a model may read, in order.
    parts: Vec<Part>,
    /// About the whole, so that there is nothing to mask.
    general: Vec<Finding>,
    /// The members whose masks keep the length and the kinds of character, since a schema demands them.
    shaped: Vec<String>,
    set_aside: SetAside,
    wording: Wording,
    pub unheard: Vec<Unheard>,
    pub time: Duration,
}

struct Part {
    span: Range<usize>,
    text: String,
    name: String,
    form: Form,
    findings: Vec<Finding>,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    String,
    Number,
    Base64,
}

impl<'a> Inspection<'a> {
    pub fn of_text(text: &'a str, direction: Direction, settings: &'a Settings) -> Self {
        let started = Instant::now();
        let mut inspection = Self::empty(text, direction, settings);
        inspection.scan(0..text.len(), "", text, Form::Plain);
        Self {
            time: started.elapsed(),
            ..inspection
        }
    }

    /// `json` is valid.
    pub fn of_json(json: &'a str, direction: Direction, settings: &'a Settings) -> Self {
        Self::of_members(json, direction, settings, |_| true)
    }

    /// Only the strings of the members that are `wanted` are read.
    pub fn of_members(
        json: &'a str,
        direction: Direction,
        settings: &'a Settings,
        wanted: impl Fn(&str) -> bool,
    ) -> Self {
        let started = Instant::now();
        let mut inspection = Self::empty(json, direction, settings);
        inspection.general = inspection.scored(sysknife_content::scan_structure(
            json,
            &inspection.options(),
        ));
        for Literal {
            span,
            text,
            kind,
            name,
            outer,
            depth,
        } in literals::of(json)
        {
            let is_handle = kind != Kind::Name
                && (depth == 1 || depth == 2 && matches!(outer, "task" | "_meta"))
                && HANDLES.contains(&name)
                && !text.contains(' ');
            let is_media = matches!(name, "data" | "blob" | "base64")
                && MEDIA.iter().any(|start| text.starts_with(start))
                && BASE64.decode(&*text).is_ok();
            let min_length = match kind {
                Kind::Name => MIN_NAME_LENGTH,
                Kind::String | Kind::Number => MIN_LENGTH,
            };
            if is_handle || is_media || !wanted(name) || text.len() < min_length {
                continue;
            }
            let bytes = (kind == Kind::String && name == "blob")
                .then(|| BASE64.decode(&*text).ok())
                .flatten();
            match (bytes.map(String::from_utf8), kind) {
                (Some(Ok(text)), _) => inspection.scan(span, "", &text, Form::Base64),
                (_, Kind::Name) => inspection.scan(span, "", &text, Form::String),
                (_, Kind::String) => inspection.scan(span, name, &text, Form::String),
                (_, Kind::Number) => inspection.scan(span, name, &text, Form::Number),
            }
        }
        Self {
            time: started.elapsed(),
            ..inspection
        }
    }

    fn empty(source: &'a str, direction: Direction, settings: &'a Settings) -> Self {
        Self {
            settings,
            source,
            direction,
            parts: Vec::new(),
            general: Vec::new(),
            shaped: Vec::new(),
            set_aside: SetAside::default(),
            wording: Wording::Withholds,
            unheard: Vec::new(),
            time: Duration::ZERO,
        }
    }

    fn options(&self) -> Options<'a> {
        let Settings {
            personal_data,
            off,
            rules,
            ..
        } = self.settings;
        let masks_contacts = *personal_data == PersonalData::All;
        Options {
            direction: self.direction,
            masks_contacts,
            off,
            rules: rules.as_deref(),
        }
    }

    fn scan(&mut self, span: Range<usize>, name: &str, text: &str, form: Form) {
        let is_labelled = !matches!(name, "" | "text")
            && name.len() + text.len() <= MAX_LABELLED_LENGTH
            && !text.starts_with(['{', '[']);
        let labelled = is_labelled.then(|| format!("{name}: {text}"));
        let mut findings = self.scored(sysknife_content::scan(
            labelled.as_deref().unwrap_or(text),
            &self.options(),
        ));
        if !findings.is_empty() || self.settings.models.is_some() && reading::is_prose(text) {
            let label = labelled.map_or(0, |whole| whole.len() - text.len());
            for finding in &mut findings {
                finding.span = finding.span.map(|at| at.saturating_sub(label));
            }
            self.parts.push(Part {
                span,
                text: text.into(),
                name: name.into(),
                form,
                findings,
            });
        }
    }

    fn scored(&self, mut findings: Vec<Finding>) -> Vec<Finding> {
        for finding in &mut findings {
            finding.score = self.settings.score(&finding.rule, finding.score);
        }
        findings.retain(|finding| finding.score > 0);
        findings
    }

    /// Adds how `value` breaks `schema`, if it does.
    pub(crate) fn check_schema(&mut self, side: Side, value: &Value, schema: &Value) {
        let Some(breach) = schema::breach(value, schema, side == Side::Arguments) else {
            return;
        };
        let rule = match side {
            _ if breach.is_slip => rules::SLIP,
            Side::Arguments => rules::ARGUMENTS,
            Side::Result => rules::RESULT,
        };
        self.add(rule, breach.what);
    }

    /// The masked JSON, if a schema that allowed the source allows it too. `part` picks what the schema is for.
    pub(crate) fn masked_within(
        &mut self,
        schema: &Value,
        part: impl Fn(&Value) -> &Value,
    ) -> Option<String> {
        let is_valid = |json: &String| {
            let breach = |whole| schema::breach(part(&whole), schema, false);
            !schema.is_object()
                || serde_json::from_str(json)
                    .ok()
                    .and_then(breach)
                    .is_none_or(|found| found.is_slip)
        };
        let masked = self.masked(false)?;
        if is_valid(&masked) {
            return Some(masked);
        }
        self.shaped = schema::shaped_members(schema);
        self.masked(false).filter(is_valid)
    }

    pub(crate) fn retain(&mut self, is_kept: impl Fn(&Finding) -> bool) {
        for part in &mut self.parts {
            part.findings.retain(&is_kept);
        }
        self.general.retain(is_kept);
    }

    fn add(&mut self, rules::Rule { id, score, why, .. }: rules::Rule, evidence: String) {
        let detector = Detector::of(id);
        let tier = Tier::Patterns;
        let finding = Finding {
            detector,
            tier,
            rule: id.into(),
            score,
            span: [0; 2],
            why: why.into(),
            evidence,
        };
        let scored = self.scored(vec![finding]);
        self.general.extend(scored);
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.spans().map(|(finding, _)| finding)
    }

    /// Each finding, with the text that it covers.
    pub(crate) fn spans(&self) -> impl Iterator<Item = (&Finding, &str)> {
        let covered = self.parts.iter().flat_map(|part| {
            part.findings
                .iter()
                .map(|finding| (finding, &part.text[finding.span[0]..finding.span[1]]))
        });
        covered.chain(self.general.iter().map(|finding| (finding, "")))
    }

    /// Each finding that has a place, with the whole text in which that place is.
    pub(crate) fn findings_in_texts(&self) -> impl Iterator<Item = (&Finding, &str)> {
        self.parts.iter().flat_map(|part| {
            let text = part.text.as_str();
            part.findings.iter().map(move |finding| (finding, text))
        })
    }

    pub fn score(&self) -> u8 {
        self.score_as_far_as(Tier::Judge)
    }

    fn score_as_far_as(&self, tier: Tier) -> u8 {
        sysknife_content::score(
            self.findings()
                .filter(|finding| finding.tier <= tier && !is_unread(finding)),
        )
    }

    /// What an enforcing policy would do.
    pub fn verdict(&self) -> Verdict {
        self.verdict_as_far_as(Tier::Judge)
    }

    fn verdict_as_far_as(&self, tier: Tier) -> Verdict {
        let is_held = self
            .general
            .iter()
            .any(|finding| finding.tier <= tier && is_unread(finding));
        let mut verdict = self.settings.verdict(self.score_as_far_as(tier));
        if self.wording == Wording::Masks {
            let withholding = self.findings().filter(|finding| {
                finding.tier <= tier && !is_unread(finding) && !self.only_masks(finding)
            });
            // A finding about the whole has no sentence that could be masked.
            let general = self.general.iter().filter(|finding| !is_unread(finding));
            let score = sysknife_content::score(withholding.chain(general));
            verdict = verdict
                .min(Verdict::Sanitize)
                .max(self.settings.verdict(score));
        }
        if is_held {
            verdict = verdict.max(Verdict::Quarantine);
        }
        verdict
    }

    /// The first tier with which the verdict is reached. None if the policy names no model.
    pub fn decided_by(&self) -> Option<Tier> {
        let verdict = self.settings.models.as_ref().map(|_| self.verdict())?;
        Tier::ALL
            .into_iter()
            .find(|tier| self.verdict_as_far_as(*tier) == verdict)
    }

    pub fn is_monitored(&self) -> bool {
        self.settings.mode == Mode::Monitor
    }

    /// The source with its findings masked, or only with its secrets and personal data. None if nothing changes.
    pub fn masked(&self, only_personal: bool) -> Option<String> {
        let counts = |finding: &Finding| self.settings.verdict(finding.score) > Verdict::Allow;
        // Findings that only count together are masked together, whatever a later tier adds to them.
        let is_joint = |tier: &Tier| {
            !self
                .findings()
                .any(|finding| finding.tier <= *tier && counts(finding))
                && self.settings.verdict(self.score_as_far_as(*tier)) > Verdict::Allow
        };
        let joint = if self.findings().any(counts) {
            Tier::ALL.into_iter().rfind(is_joint)
        } else {
            Some(Tier::Judge)
        };
        let is_masked = |finding: &&Finding| {
            (Some(finding.tier) <= joint || counts(finding))
                && (!only_personal || is_personal(finding))
        };
        let mut whole = String::new();
        let mut copied = 0;
        let mut keys = HashMap::new();
        for Part {
            span,
            text,
            name,
            form,
            findings,
        } in &self.parts
        {
            let findings: Vec<_> = findings.iter().filter(is_masked).cloned().collect();
            if findings.is_empty() {
                continue;
            }
            let keeps_shape = self.shaped.contains(name) || *form == Form::Number;
            let mut clean = if keeps_shape {
                filled(text, &findings)
            } else {
                sanitized(text, &findings)
            };
            // Of two keys that are masked alike, a reader would keep only one.
            if *form == Form::String && self.source[span.end..].trim_start().starts_with(':') {
                let alike: &mut HashMap<_, _> = keys.entry(clean.clone()).or_default();
                let next = alike.len() + 1;
                if let number @ 2.. = *alike.entry(text).or_insert(next) {
                    clean += &format!(" {number}");
                }
            }
            whole += &self.source[copied..span.start];
            whole += &match form {
                Form::Plain | Form::Number => clean,
                Form::String => Value::from(clean).to_string(),
                Form::Base64 => format!("\"{}\"", BASE64.encode(clean)),
            };
            copied = span.end;
        }
        (copied > 0).then(|| whole + &self.source[copied..])
    }

    /// One for each rule, the worst first, and with none of the text.
    pub fn notes(&self) -> Vec<Note> {
        notes_of(self.findings())
    }

    /// The same, for the findings that do not count because of where the content comes from.
    pub(crate) fn notes_set_aside(&self) -> Vec<Note> {
        let SetAside { excused, watched } = &self.set_aside;
        notes_of(watched.iter().chain(excused))
    }
}

fn notes_of<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<Note> {
    let mut notes: Vec<Note> = Vec::new();
    for Finding {
        rule,
        score,
        why,
        tier,
        ..
    } in findings
    {
        match notes.iter_mut().find(|note| note.rule == *rule) {
            Some(note) => {
                note.count += 1;
                note.score = note.score.max(*score);
            }
            None => notes.push(Note {
                rule: rule.clone(),
                score: *score,
                why: why.clone(),
                count: 1,
                tier: *tier,
            }),
        }
    }
    notes.sort_by_key(|note| std::cmp::Reverse(note.score));
    notes.truncate(MAX_NOTES);
    notes
}

pub(crate) fn is_personal(finding: &Finding) -> bool {
    finding.data_kind().is_some()
}

pub(crate) fn is_unread(finding: &Finding) -> bool {
    finding.rule == rules::UNREAD.id && finding.tier != Tier::Patterns
}

/// Letters become `x` and digits `1`, so that an address stays an address and a date a date.
fn filled(text: &str, findings: &[Finding]) -> String {
    let mut findings = findings.iter().peekable();
    let mut end = 0;
    let fill = |(at, character): (usize, char)| {
        while let Some(finding) = findings.next_if(|finding| finding.span[0] <= at) {
            end = end.max(finding.span[1]);
        }
        match character {
            _ if at >= end || character.is_ascii_punctuation() || character == ' ' => character,
            '0'..='9' => '1',
            'A'..='Z' => 'X',
            _ => 'x',
        }
    };
    text.char_indices().map(fill).collect()
}
