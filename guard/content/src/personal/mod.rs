//! Secrets and personal data. What has a checksum or a fixed form is found by that, and the rest by the words before it.

mod contacts;
mod label;
mod numbers;
mod published;
pub mod samples;
mod secrets;

use std::ops::Range;

use crate::rules::{BuiltIn, PERSONAL_ADDRESS, PERSONAL_EMAIL, PERSONAL_TELEPHONE};
use crate::runs::{AT, DIGIT};
use crate::{Scan, search};

/// How near other personal data must be for an address or a telephone number not to be alone.
const NEAR_BYTES: usize = 120;

#[derive(Default)]
pub struct Personal {
    /// Each with its rule.
    contacts: Vec<(Range<usize>, &'static BuiltIn)>,
    /// Where the data that is always masked ends, in order.
    sensitive: Vec<usize>,
    numbers_end: usize,
}

impl Personal {
    pub fn judge(&mut self, scan: &mut Scan, run: Range<usize>, kinds: u8) {
        secrets::judge(scan, run.clone(), kinds);
        if kinds & AT != 0 {
            self.contacts.extend(
                contacts::email_addresses(scan.text, run.clone())
                    .map(|span| (span, PERSONAL_EMAIL)),
            );
        }
        let mut at = run.start.max(self.numbers_end);
        while kinds & DIGIT != 0
            && let Some(start) =
                (at..run.end).find(|index| scan.text.as_bytes()[*index].is_ascii_digit())
        {
            at = if numbers::is_trivial(scan.text, start) {
                start
            } else {
                self.judge_number(scan, start)
            };
            // The rest of a hash or a name holds no number of its own.
            at = search::next(scan.text.as_bytes(), at, |byte| {
                !byte.is_ascii_alphanumeric()
            })
            .unwrap_or(scan.text.len());
            self.numbers_end = at;
        }
    }

    /// Returns where it ends.
    fn judge_number(&mut self, scan: &mut Scan, start: usize) -> usize {
        let number = numbers::Number::at(scan.text, start);
        let Some((span, rule)) = number.identified(scan.text) else {
            if let Some(span) = contacts::telephone(scan.text, &number) {
                self.contacts.push((span, PERSONAL_TELEPHONE));
            }
            if let Some(span) = contacts::street_address(scan.text, &number) {
                self.contacts.push((span, PERSONAL_ADDRESS));
            }
            return number.span.end;
        };
        self.sensitive.push(span.end);
        scan.report(rule, span.clone());
        number.span.end.max(span.end)
    }

    pub fn finish(mut self, scan: &mut Scan) {
        secrets::private_keys(scan);
        if scan.options.masks_contacts {
            self.contacts
                .extend(contacts::spelled_addresses(scan.text).map(|span| (span, PERSONAL_EMAIL)));
        }
        let mut published = published::Published::default();
        for (at, (span, rule)) in self.contacts.iter().enumerate() {
            let is_near = |end: &usize| end.abs_diff(span.end) < NEAR_BYTES;
            let next_sensitive = self.sensitive.get(
                self.sensitive
                    .partition_point(|end| end + NEAR_BYTES <= span.end),
            );
            let mut neighbours = self.contacts[at.saturating_sub(1)..].iter().take(3);
            if scan.options.masks_contacts && !published.has(scan.text, span)
                || next_sensitive.is_some_and(is_near)
                || neighbours
                    .any(|(other_span, other)| other.id != rule.id && is_near(&other_span.end))
            {
                scan.report(rule, span.clone());
            }
        }
    }
}
