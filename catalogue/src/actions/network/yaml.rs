//! Just enough YAML to change single keys of a netplan file and leave the rest, comments included, as it is.

use std::ops::Range;

/// The entries of one block mapping, within the lines of its document.
pub struct Mapping<'d> {
    lines: &'d mut Vec<String>,
    span: Range<usize>,
    indent: usize,
}

/// It is written in a way that cannot be edited line by line: in braces, or with anchors.
#[derive(Debug)]
pub struct Unsupported;

impl<'d> Mapping<'d> {
    pub fn document(lines: &'d mut Vec<String>) -> Self {
        let indent = lines.iter().find(|line| entry(line).is_some()).map_or(0, |line| indent(line));
        Self { span: 0..lines.len(), lines, indent }
    }

    /// The mapping at the end of `path`, if the document has it.
    pub fn descend(mut self, path: &[&str]) -> Result<Option<Self>, Unsupported> {
        for key in path {
            let Some(found) = self.find(key) else { return Ok(None) };
            match entry(&self.lines[found.start]).map(|(_, value)| value) {
                Some("") => {}
                Some("{}") => return Ok(None),
                _ => return Err(Unsupported),
            }
            self.span = found.start + 1..found.end;
            let first = self.lines[self.span.clone()].iter().find(|line| !code(line).is_empty());
            self.indent = first.map_or(self.indent + 2, |line| indent(line));
        }
        let is_shared = |line: &String| code(line).split(' ').any(|word| word.starts_with(['&', '*']));
        if self.lines[self.span.clone()].iter().any(is_shared) { Err(Unsupported) } else { Ok(Some(self)) }
    }

    /// The lines of `key` and its value.
    fn find(&self, key: &str) -> Option<Range<usize>> {
        let is_key = |line: &str| indent(line) == self.indent && entry(line).is_some_and(|(name, _)| name == key);
        let start = self.span.clone().find(|at| is_key(&self.lines[*at]))?;
        // A list may stand level with its key, and so may a closing bracket.
        let belongs = |line: &str| {
            indent(line) > self.indent || indent(line) == self.indent && (is_item(line) || code(line) == "]")
        };
        let rest = (start + 1..self.span.end).filter(|at| !code(&self.lines[*at]).is_empty());
        Some(start..rest.take_while(|at| belongs(&self.lines[*at])).last().unwrap_or(start) + 1)
    }

    pub fn scalar(&self, key: &str) -> Option<&str> {
        entry(&self.lines[self.find(key)?.start]).map(|(_, value)| unquoted(value))
    }

    /// Each item as its lines, without the dash and the indentation.
    pub fn list(&self, key: &str) -> Vec<Item> {
        let Some(found) = self.find(key) else { return Vec::new() };
        let inline = entry(&self.lines[found.start]).map_or("", |(_, value)| value);
        let below = self.lines[found.start + 1..found.end].iter();
        if !inline.is_empty() || below.clone().find(|it| !code(it).is_empty()).is_some_and(|it| !is_item(it)) {
            let flow = below.fold(inline.to_owned(), |flow, line| format!("{flow} {}", code(line)));
            return parts(&flow).into_iter().map(|part| Item(vec![part.to_owned()])).collect();
        }
        let (mut items, mut level) = (Vec::<Item>::new(), None);
        for line in below.filter(|line| !line.trim().is_empty()) {
            if is_item(line) && *level.get_or_insert(indent(line)) == indent(line) {
                items.push(Item(vec![line.trim_start().strip_prefix("- ").unwrap_or_default().to_owned()]));
            } else if let Some(Item(lines)) = items.last_mut() {
                lines.push(line[indent(line).min(level.unwrap_or(0) + 2)..].to_owned());
            }
        }
        items
    }

    pub fn set_scalar(&mut self, key: &str, value: Option<&str>) {
        self.replace(key, value.map(|value| format!("{key}: {value}")).into_iter().collect());
    }

    /// An empty list is left out.
    pub fn set_list(&mut self, key: &str, items: &[Item]) {
        let lines = items.iter().flat_map(|item| item.0.iter().enumerate());
        let lines = lines.map(|(index, line)| format!("  {} {line}", if index == 0 { '-' } else { ' ' }));
        self.replace(key, (!items.is_empty()).then(|| format!("{key}:")).into_iter().chain(lines).collect());
    }

    fn replace(&mut self, key: &str, new: Vec<String>) {
        let old = self.find(key).unwrap_or(self.span.end..self.span.end);
        self.span.end = self.span.end + new.len() - old.len();
        self.lines.splice(old, new.iter().map(|line| " ".repeat(self.indent) + line));
    }

    pub fn is_empty(&self) -> bool {
        self.lines[self.span.clone()].iter().all(|line| code(line).is_empty())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item(pub Vec<String>);

impl Item {
    /// The item itself, or its first key if it is a mapping.
    pub fn head(&self) -> &str {
        let first = self.0.iter().map(|line| code(line)).find(|it| !it.is_empty()).unwrap_or_default();
        entry(first).map_or(unquoted(first), |(key, _)| key)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let lines = self.0.iter().map(|line| code(line));
        let mut entries = lines.flat_map(|line| line.split([',', '{', '}'])).filter_map(entry);
        entries.find(|(name, _)| *name == key).map(|(_, value)| unquoted(value))
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// A line less its indentation and comment.
fn code(line: &str) -> &str {
    let comment = line.match_indices('#').find(|(at, _)| *at == 0 || line[..*at].ends_with([' ', '\t']));
    line[..comment.map_or(line.len(), |(at, _)| at)].trim()
}

fn is_item(line: &str) -> bool {
    code(line) == "-" || code(line).starts_with("- ")
}

fn entry(line: &str) -> Option<(&str, &str)> {
    let (key, value) = code(line).split_once(": ").or_else(|| Some((code(line).strip_suffix(':')?, "")))?;
    Some((unquoted(key), value.trim()))
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['"', '\''])
}

/// The items of `[a, {b: c, d: e}]`.
fn parts(flow: &str) -> Vec<&str> {
    let mut depth = 0;
    let inner = flow.trim().strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(flow);
    let is_separator = |character| {
        depth += i32::from("[{".contains(character)) - i32::from("]}".contains(character));
        character == ',' && depth == 0
    };
    inner.split(is_separator).map(str::trim).filter(|part| !part.is_empty()).collect()
}
