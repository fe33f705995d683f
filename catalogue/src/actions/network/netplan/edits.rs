//! Changing single values of a YAML text, in the form that their neighbours have.

use std::ops::Range;

use super::yaml::{Collection, Node};
use crate::lines;

/// Changes to one text. All of them refer to the nodes of that text as it was parsed.
pub struct Edits<'t> {
    text: &'t str,
    splices: Vec<(Range<usize>, String)>,
}

/// An item for a list.
pub enum Item {
    Scalar(String),
    Mapping(Vec<(&'static str, String)>),
}

impl Item {
    fn lines(&self) -> Vec<String> {
        match self {
            Self::Scalar(value) => vec![format!("\"{value}\"")],
            Self::Mapping(entries) => entries
                .iter()
                .map(|(key, value)| format!("{key}: \"{value}\""))
                .collect(),
        }
    }

    fn flow(&self) -> String {
        match self {
            Self::Scalar(_) => self.lines().concat(),
            Self::Mapping(_) => format!("{{{}}}", self.lines().join(", ")),
        }
    }

    /// `dash` is all that comes before the item on its first line.
    fn block(&self, dash: &str) -> Vec<String> {
        let mut lines = self.lines();
        for (index, line) in lines.iter_mut().enumerate() {
            line.insert_str(
                0,
                &if index == 0 {
                    dash.to_owned()
                } else {
                    " ".repeat(dash.len())
                },
            );
        }
        lines
    }
}

impl<'t> Edits<'t> {
    pub fn of(text: &'t str) -> Self {
        Self {
            text,
            splices: Vec::new(),
        }
    }

    pub fn applied(mut self) -> String {
        self.splices.sort_by_key(|(span, _)| (span.start, span.end));
        let mut new = String::with_capacity(self.text.len());
        let mut copied = 0;
        for (span, replacement) in self.splices {
            new.push_str(&self.text[copied..span.start.max(copied)]);
            new.push_str(&replacement);
            copied = span.end.max(copied);
        }
        new + &self.text[copied..]
    }

    /// The scalar keeps its quotes, and gets some if it would be misread without.
    pub fn replace(&mut self, scalar: &Node, value: &str) {
        let old = &self.text[scalar.span.clone()];
        let quote = match old.as_bytes().first() {
            Some(b'\'') => "'",
            Some(b'"') => "\"",
            _ if value.contains(':') && !old.contains(':')
                || value.starts_with(':')
                || value.ends_with(':') =>
            {
                "\""
            }
            _ => "",
        };
        let gap = if old.is_empty() { " " } else { "" };
        self.splices
            .push((scalar.span.clone(), format!("{gap}{quote}{value}{quote}")));
    }

    /// Removes the members at these `indices`, which are in order. Lines that hold only a comment stay.
    pub fn remove(&mut self, collection: &Collection, indices: &[usize]) {
        for index in indices {
            let span = collection.members[*index].span.clone();
            if collection.is_flow {
                self.remove_from_flow(span)
            } else {
                self.remove_lines(span)
            }
        }
        // Without its last members, a flow would end with the comma after the last one that stays.
        let count = collection.members.len();
        let last_kept = (0..count)
            .rev()
            .find(|index| indices.binary_search(index).is_err());
        if let Some(kept) = last_kept.filter(|kept| collection.is_flow && kept + 1 < count) {
            let gap = collection.members[kept].span.end..collection.members[kept + 1].span.start;
            if !self.text[gap.clone()].contains('\n') {
                self.splices.push((gap, String::new()));
            }
        }
    }

    fn remove_lines(&mut self, span: Range<usize>) {
        let mut start = self.line_start(span.start);
        for line in self.text[start..self.line_end(span.end)].split_inclusive('\n') {
            let content = line.trim_ascii();
            if !content.is_empty() && !content.starts_with('#') {
                self.splices
                    .push((start..start + line.len(), String::new()));
            }
            start += line.len();
        }
    }

    fn remove_from_flow(&mut self, mut span: Range<usize>) {
        const SPACES: [char; 2] = [' ', '\t'];
        let mut rest = &self.text[span.end..];
        if let Some(after_comma) = rest.trim_start_matches(SPACES).strip_prefix(',') {
            rest = after_comma.trim_start_matches(SPACES);
        }
        let before = self.text[..span.start].trim_end_matches(SPACES);
        let on_next_line = rest.strip_prefix('\n').or(rest.strip_prefix("\r\n"));
        if before.ends_with('\n')
            && let Some(next_line) = on_next_line
        {
            span.start = before.len();
            rest = next_line;
        }
        self.splices
            .push((span.start..self.text.len() - rest.len(), String::new()));
    }

    pub fn append_item(&mut self, list: &Node, item: &Item) {
        let last = match list.members().last() {
            Some(last) if !is_flow(list) => last,
            _ => return self.append_to_flow(list, &item.flow()),
        };
        let indent = last.span.start - self.line_start(last.span.start);
        let gap = self.text[last.span.start + 1..]
            .bytes()
            .take_while(|byte| *byte == b' ')
            .count()
            .max(1);
        self.append_lines(
            last.span.end,
            item.block(&format!("{}-{}", " ".repeat(indent), " ".repeat(gap))),
        );
    }

    pub fn add_scalar(&mut self, mapping: &Node, key: &str, value: &str) {
        if is_flow(mapping) {
            return self.append_to_flow(mapping, &format!("{key}: {value}"));
        }
        self.append_lines(
            mapping.span.end,
            vec![format!("{}{key}: {value}", self.indent(mapping))],
        );
    }

    pub fn add_list(&mut self, mapping: &Node, key: &str, item: &Item) {
        if is_flow(mapping) {
            return self.append_to_flow(mapping, &format!("{key}: [{}]", item.flow()));
        }
        let indent = self.indent(mapping);
        let lines = [
            vec![format!("{indent}{key}:")],
            item.block(&format!("{indent}  - ")),
        ]
        .concat();
        self.append_lines(mapping.span.end, lines);
    }

    fn append_to_flow(&mut self, flow: &Node, member: &str) {
        let (at, text) = match flow.members().last() {
            Some(last) => (last.span.end, format!(", {member}")),
            None => (flow.span.start + 1, member.to_owned()),
        };
        self.splices.push((at..at, text));
    }

    /// After the line that `position` is on.
    fn append_lines(&mut self, position: usize, lines: Vec<String>) {
        let at = self.line_end(position);
        let ending = lines::ending(self.text);
        let gap = if self.text[..at].ends_with('\n') {
            ""
        } else {
            ending
        };
        self.splices
            .push((at..at, format!("{gap}{}{ending}", lines.join(ending))));
    }

    fn indent(&self, mapping: &Node) -> String {
        " ".repeat(mapping.span.start - self.line_start(mapping.span.start))
    }

    fn line_start(&self, position: usize) -> usize {
        self.text[..position].rfind('\n').map_or(0, |at| at + 1)
    }

    fn line_end(&self, position: usize) -> usize {
        self.text[position..]
            .find('\n')
            .map_or(self.text.len(), |offset| position + offset + 1)
    }
}

fn is_flow(node: &Node) -> bool {
    node.collection()
        .is_some_and(|collection| collection.is_flow)
}
