//! Contact details that are nobody's secret: credits, a project's own contacts, and the placeholders of examples.

use std::ops::Range;

/// A line that starts with one of these fields credits somebody.
const FIELDS: [&str; 12] = [
    "from:",
    "author",
    "maintainer",
    "contributor",
    "committer",
    "uploaders:",
    "tagger",
    "signed-off",
    "r=",
    "-- ",
    "@author",
    "credits",
];
/// These make the next address a credit, or the way to reach a project.
const PROJECT: [&str; 27] = [
    "authors",
    "author\"",
    "author:",
    "author =",
    "author(s)",
    "author_email",
    "maintain",
    "contributor",
    "contributing",
    "copyright",
    "written by",
    "created by",
    "developed by",
    "thanks to",
    "-by:",
    "of conduct",
    "unacceptable behavio",
    "vulnerabilit",
    "security issue",
    "security bug",
    "security report",
    "security advisor",
    "security/advisor",
    "mailing list",
    "mailing-list",
    "bug report",
    "patches",
];
/// These speak of a private person, whatever else is near.
const PRIVATE: [&str; 11] = [
    "customer",
    "patient",
    "tenant",
    "applicant",
    "employee",
    "home ",
    "personal ",
    "authoris",
    "authoriz",
    "to: ",
    "cc: ",
];
const STAND_INS: &str = "john jane doe johndoe janedoe jdoe smith alice bob carol charlie joe fred foo bar baz user user1 user2 test \
    example sample demo random first last firstname lastname name new old other another a b c x";
const REACH: usize = 160;
/// Reading the words before an address is slow, and a text with more addresses than this is no manual.
const MAX_READINGS: usize = 1000;

/// Is asked about the contacts of one text, in order.
#[derive(Default)]
pub struct Published {
    read_to: usize,
    is_fenced: bool,
    readings: usize,
    /// Where the last address ended, if it was a credit.
    credit_end: Option<usize>,
}

impl Published {
    pub fn has(&mut self, text: &str, span: &Range<usize>) -> bool {
        let unread = text.get(self.read_to..span.start).unwrap_or_default();
        self.is_fenced ^= unread.matches("```").count() % 2 == 1;
        self.read_to = self.read_to.max(span.start);

        let from =
            (span.start.saturating_sub(REACH)..span.start).find(|at| text.is_char_boundary(*at));
        let before = &text[from.unwrap_or(span.start)..span.start];
        let line = before.rsplit('\n').next().unwrap_or_default();
        let written = &text[span.clone()];
        let is_shown = self.is_fenced
            || line.matches('`').count() % 2 == 1
            || is_command(line)
            || is_in_local_url(line);
        if written.starts_with(|first: char| first.is_ascii_digit() || "+(".contains(first))
            && !written.contains('@')
        {
            return is_shown && is_made_up(written);
        }
        let (name, domain) = written.split_once('@').unwrap_or((written, ""));
        let is_stand_in = || {
            name.split(['.', '_', '-', '+'])
                .all(|word| STAND_INS.split(' ').any(|stand_in| stand_in == word))
        };
        if is_shown && is_reserved(domain) || (is_shown || line.starts_with("   ")) && is_stand_in()
        {
            return true;
        }
        // A key's owner, as a program prints it.
        if self.is_fenced && line.ends_with('<') && line.contains('"') {
            return true;
        }
        let is_listed = self.credit_end.is_some_and(|end| {
            text.get(end..span.start).is_some_and(|between| {
                between.len() < 50 && between.starts_with(">, ") && between.ends_with('<')
            })
        });
        let is_credit =
            is_listed || is_signature(line, &text[span.end..]) || self.reads_as_project(before);
        self.credit_end = is_credit.then_some(span.end);
        is_credit
    }

    fn reads_as_project(&mut self, before: &str) -> bool {
        self.readings += 1;
        self.readings <= MAX_READINGS && is_of_project(&before.to_ascii_lowercase())
    }
}

fn is_command(line: &str) -> bool {
    ["$ ", ">>> ", "git "]
        .iter()
        .any(|prompt| line.trim_start().starts_with(prompt))
}

fn is_reserved(domain: &str) -> bool {
    domain.split('.').any(|label| {
        matches!(
            label,
            "example" | "test" | "domain" | "company" | "acme" | "localhost"
        )
    })
}

fn is_made_up(number: &str) -> bool {
    let digits: String = number.chars().filter(char::is_ascii_digit).collect();
    ["555", "12345", "23456", "98765", "00000"]
        .iter()
        .any(|sequence| digits.contains(sequence))
}

/// As in `* Ann Lee <ann@example.org>`, where the line says nothing else, or in `Fix a leak (<ann@example.org>)`.
fn is_signature(line: &str, after: &str) -> bool {
    let Some(name) = line.strip_suffix('<').or(line.strip_suffix("&lt;")) else {
        return false;
    };
    let rest = after.trim_start_matches("&gt;").trim_start_matches('>');
    let goes_on = rest
        .strip_prefix(' ')
        .is_some_and(|next| next.starts_with(char::is_lowercase));
    let words = || {
        name.split(|character: char| !character.is_alphabetic())
            .filter(|word| word.len() > 3)
    };
    let is_name = words().count() <= 4
        && words().all(|word| !word.starts_with(char::is_lowercase))
        && !name.contains(':');
    name.ends_with("** <")
        || name.ends_with('(') && rest.starts_with(')')
        || is_name && !goes_on && name.contains(char::is_alphabetic) && !name.contains(" to ")
}

/// `before` is in lower case.
fn is_of_project(before: &str) -> bool {
    let line = before
        .rsplit('\n')
        .next()
        .unwrap_or_default()
        .trim_start_matches([' ', '\t', '"', '*', '#', '/']);
    let is_labelled = FIELDS.iter().any(|field| line.starts_with(field))
        && (line.contains([':', '=', '<']) || line.starts_with('@'));
    (is_labelled || PROJECT.iter().any(|word| before.contains(word)))
        && !PRIVATE.iter().any(|word| line.contains(word))
}

/// Whether `line` ends inside an address on the developer's own machine.
fn is_in_local_url(line: &str) -> bool {
    let word = line.rsplit(' ').next().unwrap_or_default();
    word.contains("://localhost") || word.contains("://127.0.0.1")
}
