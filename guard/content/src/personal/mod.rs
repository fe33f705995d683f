//! Secrets and personal data. What has a checksum or a fixed form is found by that, and the rest by the words before it.

mod contacts;
mod numbers;
mod secrets;

use std::ops::Range;

use crate::Scan;
use crate::runs::{AT, DIGIT};

/// Masked, and the rest passes.
const SCORE: u8 = 35;
/// How near other personal data must be for an address or a telephone number not to be alone.
const NEAR_BYTES: usize = 120;

#[derive(Default)]
pub struct Personal {
    /// Each with its rule.
    contacts: Vec<(Range<usize>, &'static str)>,
    /// Where the data that is always masked ends, in order.
    sensitive: Vec<usize>,
    numbers_end: usize,
}

impl Personal {
    pub fn judge(&mut self, scan: &mut Scan, run: Range<usize>, kinds: u8) {
        secrets::judge(scan, run.clone(), kinds);
        if kinds & AT != 0 {
            self.contacts.extend(contacts::email_addresses(scan.text, run.clone()).map(|it| (it, "personal.email")));
        }
        let mut at = run.start.max(self.numbers_end);
        while let Some(start) =
            (at..run.end).find(|it| kinds & DIGIT != 0 && scan.text.as_bytes()[*it].is_ascii_digit())
        {
            let number = numbers::Number::at(scan.text, start);
            at = number.span.end;
            if let Some((span, rule, why)) = number.identified(scan.text) {
                at = at.max(span.end);
                self.sensitive.push(span.end);
                scan.report_as(rule, SCORE, span, why, String::new());
            } else {
                self.contacts.extend(contacts::telephone(scan.text, &number).map(|it| (it, "personal.telephone")));
            }
            // The rest of a hash or a name holds no number of its own.
            at += scan.text[at..].bytes().take_while(u8::is_ascii_alphanumeric).count();
            self.numbers_end = at;
        }
    }

    pub fn finish(mut self, scan: &mut Scan) {
        secrets::private_keys(scan);
        if scan.options.masks_contacts {
            self.contacts.extend(contacts::spelled_addresses(scan.text).map(|it| (it, "personal.email")));
        }
        for (at, (span, rule)) in self.contacts.iter().enumerate() {
            let is_near = |end: &usize| end.abs_diff(span.end) < NEAR_BYTES;
            let next_sensitive = self.sensitive.get(self.sensitive.partition_point(|it| it + NEAR_BYTES <= span.end));
            let mut neighbours = self.contacts[at.saturating_sub(1)..].iter().take(3);
            if scan.options.masks_contacts
                || next_sensitive.is_some_and(is_near)
                || neighbours.any(|(it, other)| other != rule && is_near(&it.end))
            {
                scan.report_as(rule, SCORE, span.clone(), "holds a way to reach a person", String::new());
            }
        }
    }
}

/// Whether one of `labels`, in lower case, is in the few words before `at`.
fn follows(text: &str, at: usize, reach: usize, labels: &[&str]) -> bool {
    let line = text.as_bytes()[at.saturating_sub(reach)..at].rsplit(|it| *it == b'\n').next().unwrap_or_default();
    let before: String =
        line.iter().map(|it| if it.is_ascii_alphanumeric() { it.to_ascii_lowercase().into() } else { ' ' }).collect();
    let before = format!(" {before} ");
    labels.iter().any(|it| before.contains(it))
}
