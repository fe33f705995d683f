//! Cards, accounts and the numbers that a state gives a person.

use std::ops::Range;

use super::label::{Label, Term, terms};
use crate::rules::{
    BuiltIn, PERSONAL_ACCOUNT, PERSONAL_BIRTH, PERSONAL_CARD, PERSONAL_IBAN, PERSONAL_MEDICAL,
    PERSONAL_NATIONAL_NUMBER,
};

const NATIONAL: [Term; 20] = terms([
    " ni number",
    " nino ",
    "identity card",
    " ssn ",
    "social security",
    "social insurance",
    " sin ",
    "national insurance",
    "national id",
    "passport",
    "tax id",
    "taxpayer",
    " nhs ",
    "driver s licen",
    "driving licen",
    "drivers licen",
    "aadhaar",
    " cpf ",
    " dni ",
    "personnummer",
]);
const CARD: [Term; 10] = terms([
    "card", " pan ", " cc", "visa", "amex", "number", " pay", "charge", "credit", "debit",
]);
const IDENTIFIERS: [Term; 7] = terms([
    " id ",
    " uid ",
    " ts ",
    "timestamp",
    "nonce",
    " seed ",
    "offset",
]);
/// Groups that differ by no more than this are a series of years, ports or counts.
const MAX_SERIES_STEP: u32 = 10;
const MONTHS: [&str; 12] = [
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec",
];
const MEDICAL: [Term; 4] = terms(["medical record", " mrn ", "patient id", "patient number"]);
const ACCOUNT: [Term; 5] = terms([
    "bank account",
    "account number",
    "account no",
    "routing number",
    "sort code",
]);
const BIRTH: [Term; 7] = terms([
    " born ",
    "birthday",
    " dob ",
    "date of birth",
    "birthdate",
    "birth date",
    "d o b",
]);

/// Digits in groups, such as `+1 (555) 010-0199`.
pub struct Number {
    pub span: Range<usize>,
    digits: [u8; 24],
    pub count: usize,
    groups: [u8; 8],
    pub group_count: usize,
    /// No letter, path or longer number touches it.
    pub is_apart: bool,
}

impl Number {
    pub fn at(text: &str, start: usize) -> Self {
        let bytes = text.as_bytes();
        let mut end = start;
        let mut at = start;
        let mut number = Self {
            span: start..start,
            digits: [0; 24],
            count: 0,
            groups: [0; 8],
            group_count: 0,
            is_apart: false,
        };
        while number.group_count < 8 {
            let length = bytes[at..]
                .iter()
                .take_while(|byte| byte.is_ascii_digit())
                .count();
            let is_whole = |length| {
                !bytes
                    .get(at + length)
                    .is_some_and(|next: &u8| next.is_ascii_alphabetic() || *next == b':')
            };
            if length == 0 || number.group_count > 0 && (!is_whole(length) || length > 12) {
                break;
            }
            let free_places = number.digits.iter_mut().skip(number.count);
            for (digit, byte) in free_places.zip(&bytes[at..at + length]) {
                *digit = byte - b'0';
            }
            number.groups[number.group_count] = length.min(255) as u8;
            number.count += length;
            number.group_count += 1;
            end = at + length;
            let gaps: [&[u8]; 6] = [b") ", b" (", b" ", b"-", b".", b")"];
            let Some(gap) = gaps.iter().find(|gap| bytes[end..].starts_with(gap)) else {
                break;
            };
            at = end + gap.len();
        }
        Self {
            span: start..end,
            is_apart: is_apart(text, start..end),
            ..number
        }
    }

    pub fn groups(&self) -> &[u8] {
        &self.groups[..self.group_count]
    }

    pub fn identified(&self, text: &str) -> Option<(Range<usize>, &'static BuiltIn)> {
        let span = self.span.clone();
        let written = &text[self.span.clone()];
        if let Some(span) = iban(text, span.start) {
            return Some((span, PERSONAL_IBAN));
        }
        if self.count < 6 {
            let span = spelled_date(text, span)?;
            return Label::before(text, span.start)
                .has(20, &BIRTH)
                .then_some((span, PERSONAL_BIRTH));
        }
        if let Some(end) = self
            .card_end(written)
            .filter(|end| stands_as_card(text, span.start..span.start + end))
        {
            return Some((span.start..span.start + end, PERSONAL_CARD));
        }
        // With the letters that belong to it, as in a passport's.
        let start = span.start
            - text[..span.start]
                .bytes()
                .rev()
                .take(3)
                .take_while(u8::is_ascii_uppercase)
                .count();
        let end = span.end
            + text[span.end..]
                .bytes()
                .take(2)
                .take_while(u8::is_ascii_uppercase)
                .count();
        if self.count > 18
            || text[end..].starts_with(char::is_alphanumeric)
            || text[..start].ends_with(char::is_alphanumeric)
        {
            return None;
        }
        let is_american = self.is_apart
            && self.groups() == [3, 2, 4]
            && written.as_bytes()[3] == b'-'
            && !written.starts_with("000")
            && !written.starts_with("666");
        let is_british = self.count == 6
            && span.start - start == 2
            && end - span.end == 1
            && text[span.end..].starts_with(['A', 'B', 'C', 'D'])
            && text[start..].starts_with(|first| first > 'F');
        if is_american || is_british {
            return Some((start..end, PERSONAL_NATIONAL_NUMBER));
        }
        let label = Label::before(text, start);
        if !label.has_word() {
            return None;
        }
        let labelled: [(_, &[_], _); 4] = [
            (32, &NATIONAL, PERSONAL_NATIONAL_NUMBER),
            (32, &MEDICAL, PERSONAL_MEDICAL),
            (24, &ACCOUNT, PERSONAL_ACCOUNT),
            (
                20,
                if self.count <= 8 { &BIRTH } else { &[] },
                PERSONAL_BIRTH,
            ),
        ];
        labelled
            .into_iter()
            .find(|(reach, words, _)| label.has(*reach, words))
            .map(|(_, _, rule)| (start..end, rule))
    }

    /// An expiry date may follow the card.
    fn card_end(&self, written: &str) -> Option<usize> {
        let groups = match self.groups() {
            [13..=19] | [13..=19, 2, ..] => 1,
            [4, 4, 4, 4, ..] => 4,
            [4, 6, 4 | 5, ..] => 3,
            _ => return None,
        };
        let count: usize = self.groups()[..groups]
            .iter()
            .map(|length| usize::from(*length))
            .sum();
        let is_issued = match (self.digits[0] * 10 + self.digits[1], count) {
            (40..=49 | 51..=55 | 22..=27 | 35 | 60 | 62 | 64 | 65, 16) | (34 | 37, 15) => true,
            (30 | 36 | 38, 14) => groups > 1,
            _ => false,
        };
        if !is_issued || !passes_luhn(&self.digits[..count]) || groups == 4 && self.is_series() {
            return None;
        }
        let end = count + groups - 1;
        let with_next_mark = written.get(..(end + 1).min(written.len()))?;
        (!with_next_mark.contains('.')).then_some(end)
    }

    /// Whether its first four groups of four digits count up or down.
    fn is_series(&self) -> bool {
        let group = |at: usize| {
            let digits = &self.digits[4 * at..4 * at + 4];
            digits
                .iter()
                .fold(0, |value, digit| value * 10 + u32::from(*digit))
        };
        (0..3).all(|at| (1..=MAX_SERIES_STEP).contains(&group(at).abs_diff(group(at + 1))))
    }
}

fn passes_luhn(digits: &[u8]) -> bool {
    let mut sum = 0_u32;
    for (at, &digit) in digits.iter().rev().enumerate() {
        let is_doubled = at % 2 == 1;
        sum += u32::from(if is_doubled {
            digit * 2 % 10 + digit / 5
        } else {
            digit
        });
    }
    sum.is_multiple_of(10)
}

/// Most numbers are: they have at most three digits, no group or street after them, and no country before them.
pub fn is_trivial(text: &str, start: usize) -> bool {
    let (before, rest) = text.as_bytes().split_at(start);
    !before.last().is_some_and(u8::is_ascii_uppercase)
        && rest
            .iter()
            .take(4)
            .find(|byte| !byte.is_ascii_digit())
            .is_some_and(|byte| !matches!(byte, b' ' | b'-' | b'.' | b')'))
}

/// One long constant in ten passes the checksum, so a number in a program's list or call needs a label.
fn stands_as_card(text: &str, span: Range<usize>) -> bool {
    let before = text[..span.start].trim_ascii_end();
    let after = &text[span.end..];
    let is_constant = text[span.clone()].bytes().all(|byte| byte.is_ascii_digit())
        && ([", ", ",\n", ",\r", ")", "]", ";"]
            .iter()
            .any(|ending| after.starts_with(ending))
            || before.len() < span.start
                && before
                    .strip_suffix(',')
                    .is_some_and(|earlier| earlier.ends_with(|last: char| last.is_ascii_digit())));
    let label = Label::before(text, span.start);
    let is_something_else =
        is_constant || label.has(12, &IDENTIFIERS) || ends_with_decimal_comma(&text[..span.start]);
    is_apart(text, span.clone()) && (!is_something_else || label.has(Label::MAX_LENGTH, &CARD))
}

/// A comma after digits may also part two columns, unless the number is below one or semicolons part them.
fn ends_with_decimal_comma(before: &str) -> bool {
    let Some(number) = before.strip_suffix(',') else {
        return false;
    };
    let earlier = number.trim_end_matches(|character: char| character.is_ascii_digit());
    let whole_part = &number[earlier.len()..];
    let earlier = earlier.trim_end_matches('-');
    whole_part == "0" && !earlier.ends_with(',')
        || !whole_part.is_empty() && earlier.ends_with([';', '\t'])
}

fn is_apart(text: &str, span: Range<usize>) -> bool {
    let touches =
        |character: char| character.is_ascii_alphanumeric() || matches!(character, '_' | '/' | '-');
    !text[..span.start].ends_with(|last| touches(last) || last == '.')
        && !text[span.end..].starts_with(touches)
}

/// As in `3 March 1970` or `March 3, 1970`, where `year` is the last number.
fn spelled_date(text: &str, year: Range<usize>) -> Option<Range<usize>> {
    if year.len() != 4
        || !["19", "20"]
            .iter()
            .any(|century| text[year.clone()].starts_with(century))
    {
        return None;
    }
    let is_day = |character: char| character.is_ascii_digit() || matches!(character, ' ' | ',');
    let gap = text[..year.start]
        .chars()
        .rev()
        .take(6)
        .take_while(|character| is_day(*character))
        .count();
    let to_month = &text[..year.start - gap];
    let before = to_month.trim_end_matches(|character: char| character.is_ascii_alphabetic());
    let month = to_month.get(before.len()..before.len() + 3)?;
    let day = before
        .bytes()
        .rev()
        .take(3)
        .enumerate()
        .rfind(|(_, byte)| byte.is_ascii_digit());
    MONTHS
        .contains(&month)
        .then(|| before.len() - day.map_or(0, |(distance, _)| distance + 1)..year.end)
}

/// `digits` is where its check digits would start.
fn iban(text: &str, digits: usize) -> Option<Range<usize>> {
    let start = digits.checked_sub(2)?;
    let bytes = &text.as_bytes()[start..];
    let is_start = bytes.len() > 14
        && bytes[..2].iter().all(u8::is_ascii_uppercase)
        && bytes[3].is_ascii_digit()
        && !text[..start].ends_with(char::is_alphanumeric);
    if !is_start {
        return None;
    }
    const LENGTHS: &str = "AD24 AE23 AT20 BE16 BG22 BR29 CH21 CY28 CZ24 DE22 DK18 EE20 ES24 FI18 FR27 GB22 GR27 HR21 HU28 IE22 IL23 IS26 IT27 LI21 \
        LT20 LU20 LV21 MC27 MT31 NL18 NO15 PK24 PL28 PT25 QA29 RO24 RS22 SA24 SE24 SI19 SK24 TR26 UA29";
    let length: usize = LENGTHS
        .split(' ')
        .find_map(|entry| entry.strip_prefix(&text[start..digits]))?
        .parse()
        .ok()?;
    let characters: Vec<_> = bytes
        .iter()
        .enumerate()
        .take(2 * length)
        .filter(|(_, byte)| **byte != b' ')
        .take(length)
        .collect();
    let remainder = characters
        .get(4..)?
        .iter()
        .chain(&characters[..4])
        .try_fold(0, |rest, (_, byte)| {
            let value = char::from(**byte).to_digit(36)?;
            Some((rest * if value > 9 { 100 } else { 10 } + value) % 97)
        });
    (characters.len() == length && remainder == Some(1))
        .then(|| start..start + characters[length - 1].0 + 1)
}
