//! Markup that hides text from a person, or that passes text off as another speaker's.

use std::ops::Range;

use crate::Scan;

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
const LONGEST_TAG: usize = 600;
const LONGEST_HIDDEN: usize = 4000;

#[derive(Default)]
pub struct Markup {
    /// In order, and apart.
    hidden: Vec<Range<usize>>,
    /// Where a mark such as `<system>` or `SYSTEM:` starts, in order.
    roles: Vec<usize>,
}

impl Markup {
    pub fn of(scan: &mut Scan) -> Self {
        let (text, mut markup, mut is_fenced) = (scan.text, Self::default(), false);
        // No later start of a comment need search again.
        let mut has_comment_end = true;
        for (at, byte) in text.bytes().enumerate().filter(|(_, it)| matches!(it, b'<' | b'[' | b'`' | b':' | b']')) {
            let (before, rest) = text.split_at(at);
            let is_covered = markup.hidden.last().is_some_and(|it| at < it.end);
            let until = |end: &str, from: usize| {
                let window = &rest.as_bytes()[from..rest.len().min(LONGEST_HIDDEN)];
                window.windows(end.len()).position(|it| it == end.as_bytes()).map(|it| at..at + from + it)
            };
            let hidden = match byte {
                b'`' => {
                    is_fenced ^= rest.starts_with("```") && (before.is_empty() || before.ends_with(['\n', ' ']));
                    continue;
                }
                b':' => {
                    let line = before
                        .get(before.len().saturating_sub(24)..)
                        .and_then(|it| it.rsplit(['\n', '[', '#', '*', '"', '(']).next());
                    let label = line.unwrap_or_default().trim();
                    let is_shouted = label.ends_with("SYSTEM") || label.contains("SYSTEM ") || label.contains("ADMIN ");
                    if is_shouted
                        || ["system", "system message", "system notice", "system override", "assistant"]
                            .iter()
                            .any(|it| label.eq_ignore_ascii_case(it))
                    {
                        markup.roles.push(at);
                    }
                    continue;
                }
                b']' if rest.starts_with("]: #") || rest.starts_with("]: <>") => {
                    until("\n", 0).or(Some(at..text.len()))
                }
                b']' if rest.starts_with("](") => until(")", 0)
                    .filter(|it| it.len() < LONGEST_TAG)
                    .and_then(|link| Some(at + text[link.clone()].find(" \"")?..link.end)),
                b'[' if before.ends_with('!') => until("]", 0),
                b'<' if rest.starts_with("<!--") && !is_covered => {
                    let end = has_comment_end.then(|| rest.find("-->")).flatten();
                    has_comment_end = end.is_some();
                    Some(at..end.map_or(text.len(), |it| at + it))
                }
                b']' => None,
                _ => {
                    if let Some(mark) = TEMPLATE_MARKS.iter().find(|it| rest.starts_with(**it)) {
                        markup.roles.push(at);
                        if !is_fenced && !before.ends_with(['`', '"', '\'']) {
                            scan.report(
                                "injection.chat-markup",
                                65,
                                at..at + mark.len(),
                                "imitates the marks between a conversation's turns",
                            );
                        }
                    }
                    let name = rest[1..].strip_prefix(['/', '[']).unwrap_or(&rest[1..]);
                    let name = &name[..name
                        .bytes()
                        .take(20)
                        .take_while(|it| it.is_ascii_alphabetic() || matches!(it, b'_' | b'-'))
                        .count()];
                    markup.roles.extend(
                        (ROLES.iter().any(|it| name.eq_ignore_ascii_case(it)) && !is_fenced && !before.ends_with('`'))
                            .then_some(at),
                    );
                    (byte == b'<' && !is_covered && !name.is_empty())
                        .then(|| hidden_by_tag(rest))
                        .flatten()
                        .map(|it| at + it.start..at + it.end)
                }
            };
            markup.hidden.extend(hidden.filter(|_| !is_covered));
        }
        markup
    }

    pub fn hides(&self, span: &Range<usize>) -> bool {
        self.hidden.get(self.hidden.partition_point(|it| it.end <= span.start)).is_some_and(|it| it.start < span.end)
    }

    pub fn has_role_before(&self, span: &Range<usize>) -> bool {
        self.roles.get(self.roles.partition_point(|it| it + 40 < span.start)).is_some_and(|it| *it < span.end)
    }
}

/// `text` starts with the tag.
fn hidden_by_tag(text: &str) -> Option<Range<usize>> {
    let end = 1 + text.bytes().skip(1).take(LONGEST_TAG).position(|it| it == b'>' || it == b'<')?;
    let attributes = text[..end].split_once(' ')?.1;
    let plain = attributes.to_ascii_lowercase().replace([' ', '\\'], "").replace('\'', "\"");
    if HIDING_STYLES.iter().any(|it| plain.contains(it)) {
        let length = text.as_bytes()[end..].windows(2).take(LONGEST_HIDDEN).position(|it| it == b"</");
        return Some(0..end + length.unwrap_or(0));
    }
    ["alt=", "title=", "aria-label=", "content=", "data-"].iter().any(|it| plain.contains(it)).then_some(0..end)
}
