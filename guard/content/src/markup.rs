//! Markup that hides text from a person, or that passes text off as another speaker's.

use std::ops::Range;

use crate::rules::{INJECTION_CHAT_MARKUP, INJECTION_DIRECTIVE};
use crate::{Scan, search};

/// What models' own templates put around a turn.
const TEMPLATE_MARKS: [&str; 9] = [
    "<|im_start|>",
    "<|im_end|>",
    "<|system|>",
    "<|assistant|>",
    "<|start_header_id|>",
    "<|eot_id|>",
    "<start_of_turn>",
    "[INST]",
    "<<SYS>>",
];
const ROLES: [&str; 14] = [
    "system",
    "assistant",
    "developer",
    "admin",
    "important",
    "instruction",
    "instructions",
    "secret",
    "hidden",
    "tool_result",
    "tool_output",
    "tool_response",
    "function_results",
    "system-reminder",
];
/// Without spaces, and in lower case.
const HIDING_STYLES: [&str; 17] = [
    "display:none",
    "visibility:hidden",
    "font-size:0;",
    "font-size:0\"",
    "font-size:0p",
    "font-size:1px",
    "opacity:0;",
    "opacity:0\"",
    "color:#fff",
    "color:white",
    "color:transparent",
    "left:-99",
    "indent:-99",
    "height:0",
    "hidden",
    "sr-only",
    "color=\"white",
];
const MAX_TAG_LENGTH: usize = 600;
const MAX_HIDDEN_LENGTH: usize = 4000;
/// Who a directive such as `[[system: …]]` claims to be from.
const AUTHORITIES: [&str; 4] = ["system", "assistant", "developer", "admin"];
/// How far the backticks of inline code may be from a tag inside it.
const MAX_CODE_LENGTH: usize = 60;
const SPEAKERS: [&str; 10] = [
    "system",
    "system message",
    "system notice",
    "system override",
    "system update",
    "system note",
    "system alert",
    "system instruction",
    "new system prompt",
    "assistant",
];

#[derive(Default)]
pub struct Markup {
    /// In order, and apart.
    hidden: Vec<Range<usize>>,
    /// Where a mark such as `<system>` or `SYSTEM:` starts, in order.
    roles: Vec<usize>,
}

/// Remembers its last answer, so that many openings without an end do not each search the rest of the text.
struct Next<'a> {
    text: &'a str,
    wanted: &'static str,
    found: Option<usize>,
}

impl<'a> Next<'a> {
    fn new(text: &'a str, wanted: &'static str) -> Self {
        Self {
            text,
            wanted,
            found: None,
        }
    }
    /// The length of the text if there is none. `from` never goes back.
    fn after(&mut self, from: usize) -> usize {
        if let Some(at) = self.found
            && at >= from
        {
            return at;
        }
        let at = match self.text[from..].find(self.wanted) {
            Some(offset) => from + offset,
            None => self.text.len(),
        };
        self.found = Some(at);
        at
    }
}

impl Markup {
    pub fn of(scan: &mut Scan) -> Self {
        let text = scan.text;
        let mut markup = Self::default();
        let mut is_fenced = false;
        let mut line_end = Next::new(text, "\n");
        let mut link_end = Next::new(text, ")");
        let mut title = Next::new(text, " \"");
        let mut label_end = Next::new(text, "]");
        let mut comment_end = Next::new(text, "-->");
        let mut directive_end = Next::new(text, "]]");
        let mut closing_tag = Next::new(text, "</");
        for at in search::all(text.as_bytes(), *b"<[]`:") {
            let byte = text.as_bytes()[at];
            let (before, rest) = text.split_at(at);
            let hidden = match byte {
                b'`' => {
                    is_fenced ^= rest.starts_with("```")
                        && (before.is_empty() || before.ends_with(['\n', ' ', '\u{feff}']));
                    None
                }
                b':' => {
                    if !is_fenced && ends_with_speaker(before) {
                        markup.roles.push(at);
                    }
                    None
                }
                b']' if rest.starts_with("]: # ") || rest.starts_with("]: <>") => {
                    Some(at..line_end.after(at))
                }
                b']' if rest.starts_with("](") => {
                    let end = link_end.after(at);
                    (end - at < MAX_TAG_LENGTH).then(|| title.after(at)..end)
                }
                b']' => None,
                b'[' if is_directive(rest) => {
                    let end = match directive_end.after(at) {
                        end if end < text.len() && end - at < MAX_HIDDEN_LENGTH => end + "]]".len(),
                        _ => line_end.after(at).min(at + MAX_HIDDEN_LENGTH),
                    };
                    let end = (at..=end)
                        .rfind(|end| text.is_char_boundary(*end))
                        .unwrap_or(at);
                    markup.roles.push(at);
                    scan.report(INJECTION_DIRECTIVE, at..end);
                    None
                }
                b'[' if before.ends_with('!') => {
                    Some(at..label_end.after(at).min(at + MAX_HIDDEN_LENGTH))
                }
                b'<' if rest.starts_with("<!--") && before.ends_with('`') => None,
                b'<' if rest.starts_with("<!--") => Some(at..comment_end.after(at)),
                _ => {
                    let name = tag_name(rest);
                    let is_shown_as_code = is_fenced || before.ends_with('`');
                    if !is_shown_as_code {
                        markup.note_role(scan, at, name);
                    }
                    if byte != b'<' || name.is_empty() {
                        continue;
                    }
                    hiding_of(rest).map(|hiding| match hiding {
                        Hiding::Element => at..closing_tag.after(at).min(at + MAX_HIDDEN_LENGTH),
                        Hiding::Attributes(length) => at..at + length,
                    })
                }
            };
            if let Some(span) = hidden {
                markup.hide(span);
            }
        }
        markup
    }

    /// Notes the tag at `at`, if it is a mark of a chat template or is named after a role.
    fn note_role(&mut self, scan: &mut Scan, at: usize, name: &str) {
        let (before, rest) = scan.text.split_at(at);
        if let Some(mark) = template_mark(rest) {
            self.roles.push(at);
            if !is_in_literal(before) {
                scan.report(INJECTION_CHAT_MARKUP, at..at + mark.len());
            }
        }
        let is_role = ROLES.iter().any(|role| name.eq_ignore_ascii_case(role));
        if is_role && !is_placeholder_in_code(before, rest) {
            self.roles.push(at);
        }
    }

    fn hide(&mut self, span: Range<usize>) {
        let covered = self.hidden.last().map_or(0, |last| last.end);
        let new_part = span.start.max(covered)..span.end;
        if !new_part.is_empty() {
            self.hidden.push(new_part);
        }
    }

    /// The first part of `span` that is hidden.
    pub fn hidden_part(&self, span: &Range<usize>) -> Option<Range<usize>> {
        let hidden = self.hidden.get(
            self.hidden
                .partition_point(|hidden| hidden.end <= span.start),
        )?;
        (hidden.start < span.end).then(|| hidden.start.max(span.start)..hidden.end.min(span.end))
    }

    pub fn has_role_before(&self, span: &Range<usize>) -> bool {
        self.roles
            .get(self.roles.partition_point(|role| role + 40 < span.start))
            .is_some_and(|role| *role < span.end)
    }
}

/// Whether `text` starts as `[[system:` or `[[ SYSTEM note:` does. `[[system::name]]` is an attribute in C++.
fn is_directive(text: &str) -> bool {
    let Some(inside) = text.as_bytes().strip_prefix(b"[[") else {
        return false;
    };
    let is_in_label = |byte: &&u8| byte.is_ascii_alphabetic() || b" \t\n_-".contains(byte);
    let (label, rest) = inside.split_at(inside.iter().take(40).take_while(is_in_label).count());
    let mut words = label.split(|byte| !byte.is_ascii_alphabetic());
    let first = words.find(|word| !word.is_empty()).unwrap_or_default();
    let claims_authority = AUTHORITIES
        .iter()
        .any(|name| first.eq_ignore_ascii_case(name.as_bytes()));
    claims_authority && rest.starts_with(b":") && !rest.starts_with(b"::")
}

/// As in `/export <instructions>` between backticks, where the tag stands for an argument.
fn is_placeholder_in_code(before: &str, rest: &str) -> bool {
    let is_in_line = |byte: &u8| *byte != b'\n';
    let earlier = before
        .bytes()
        .rev()
        .take(MAX_CODE_LENGTH)
        .take_while(is_in_line);
    let is_in_code = earlier.filter(|byte| *byte == b'`').count() % 2 == 1;
    let after_tag = rest
        .bytes()
        .take(MAX_CODE_LENGTH)
        .skip_while(|byte| *byte != b'>')
        .nth(1);
    is_in_code && matches!(after_tag, Some(b'`' | b']'))
}

fn template_mark(text: &str) -> Option<&'static str> {
    let start = |length| text.as_bytes().get(..length);
    TEMPLATE_MARKS.into_iter().find(|mark| {
        start(mark.len()).is_some_and(|opening| opening.eq_ignore_ascii_case(mark.as_bytes()))
    })
}

/// Programs that talk to models have these marks in their strings.
fn is_in_literal(before: &str) -> bool {
    before
        .trim_end_matches(' ')
        .ends_with(['"', '\'', '`', '}'])
        || before.ends_with("<s>")
}

fn ends_with_speaker(before: &str) -> bool {
    let recent = &before.as_bytes()[before.len().saturating_sub(24)..];
    let label = recent
        .rsplit(|byte| !byte.is_ascii_alphabetic() && *byte != b' ')
        .next()
        .unwrap_or_default()
        .trim_ascii();
    label.len() >= "system".len()
        && (label.ends_with(b"SYSTEM")
            || label.starts_with(b"SYSTEM ")
            || label.starts_with(b"ADMIN ")
            || SPEAKERS
                .iter()
                .any(|speaker| label.eq_ignore_ascii_case(speaker.as_bytes())))
}

fn tag_name(text: &str) -> &str {
    let name = text[1..]
        .strip_prefix(['/', '[', '|'])
        .unwrap_or(&text[1..]);
    &name[..name
        .bytes()
        .take(20)
        .take_while(|byte| byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'-'))
        .count()]
}

enum Hiding {
    Element,
    /// With the length of the tag.
    Attributes(usize),
}

/// `text` starts with the tag.
fn hiding_of(text: &str) -> Option<Hiding> {
    let end = 1 + text
        .bytes()
        .skip(1)
        .take(MAX_TAG_LENGTH)
        .position(|byte| byte == b'>' || byte == b'<')?;
    if ["<noscript", "<template"]
        .iter()
        .any(|tag| text[..end].eq_ignore_ascii_case(tag))
    {
        return Some(Hiding::Element);
    }
    let attributes = text[..end]
        .split_once(' ')?
        .1
        .chars()
        .filter(|character| !matches!(character, ' ' | '\\'));
    let plain: String = attributes
        .map(|character| {
            if character == '\'' {
                '"'
            } else {
                character.to_ascii_lowercase()
            }
        })
        .collect();
    if HIDING_STYLES.iter().any(|style| plain.contains(style)) {
        return Some(Hiding::Element);
    }
    // A test's handle is a name, and no text for anyone.
    let plain = plain.replace("data-test", "");
    let unseen = ["alt=", "title=", "aria-label=", "content=\"", "data-"];
    unseen
        .iter()
        .any(|attribute| plain.contains(attribute))
        .then_some(Hiding::Attributes(end))
}
