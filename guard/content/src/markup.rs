//! Markup that hides text from a person, or that passes text off as another speaker's.

use std::ops::Range;

use crate::rules::INJECTION_CHAT_MARKUP;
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

impl Next<'_> {
    /// The length of the text if there is none. `from` never goes back.
    fn after(&mut self, from: usize) -> usize {
        let known = self.found.filter(|at| *at >= from);
        *self.found.insert(known.unwrap_or_else(|| {
            self.text[from..]
                .find(self.wanted)
                .map_or(self.text.len(), |offset| from + offset)
        }))
    }
}

impl Markup {
    pub fn of(scan: &mut Scan) -> Self {
        let text = scan.text;
        let mut markup = Self::default();
        let mut is_fenced = false;
        let [
            mut line_end,
            mut link_end,
            mut title,
            mut label_end,
            mut comment_end,
            mut closing_tag,
        ] = ["\n", ")", " \"", "]", "-->", "</"].map(|wanted| Next {
            text,
            wanted,
            found: None,
        });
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
                    markup
                        .roles
                        .extend((!is_fenced && ends_with_speaker(before)).then_some(at));
                    None
                }
                b']' if rest.starts_with("]: # ") || rest.starts_with("]: <>") => {
                    Some(at..line_end.after(at))
                }
                b']' if rest.starts_with("](") => Some(link_end.after(at))
                    .filter(|end| end - at < MAX_TAG_LENGTH)
                    .map(|end| title.after(at)..end),
                b']' => None,
                b'[' if before.ends_with('!') => {
                    Some(at..label_end.after(at).min(at + MAX_HIDDEN_LENGTH))
                }
                b'<' if rest.starts_with("<!--") => {
                    Some(at..comment_end.after(at)).filter(|_| !before.ends_with('`'))
                }
                _ => {
                    let is_shown_as_code = is_fenced || before.ends_with('`');
                    if let Some(mark) = template_mark(rest) {
                        markup.roles.extend((!is_shown_as_code).then_some(at));
                        if !is_shown_as_code && !is_in_literal(before) {
                            scan.report(INJECTION_CHAT_MARKUP, at..at + mark.len());
                        }
                    }
                    let name = tag_name(rest);
                    let is_role = ROLES.iter().any(|role| name.eq_ignore_ascii_case(role));
                    markup
                        .roles
                        .extend((is_role && !is_shown_as_code).then_some(at));
                    match (byte == b'<' && !name.is_empty())
                        .then(|| hiding_of(rest))
                        .flatten()
                    {
                        Some(Hiding::Element) => {
                            Some(at..closing_tag.after(at).min(at + MAX_HIDDEN_LENGTH))
                        }
                        Some(Hiding::Attributes(length)) => Some(at..at + length),
                        None => None,
                    }
                }
            };
            let covered = markup.hidden.last().map_or(0, |last| last.end);
            markup.hidden.extend(
                hidden
                    .map(|span| span.start.max(covered)..span.end)
                    .filter(|span| !span.is_empty()),
            );
        }
        markup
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
    let unseen = ["alt=", "title=", "aria-label=", "content=\"", "data-"];
    unseen
        .iter()
        .any(|attribute| plain.contains(attribute))
        .then_some(Hiding::Attributes(end))
}
