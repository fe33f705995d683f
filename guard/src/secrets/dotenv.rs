//! Lines of the form `NAME=value`, as `.env` files have them, and as INI, TOML and YAML files nearly do.
//!
//! Loaders disagree on the details and stop at the first line that they dislike. This reader never fails, and expands
//! no variable.

/// One name with its value, without quotes or a comment.
#[derive(Debug, PartialEq)]
pub struct Assignment<'a> {
    pub name: &'a str,
    pub value: String,
    pub is_commented_out: bool,
}

#[derive(Debug, PartialEq)]
pub enum Line<'a> {
    Assignment(Assignment<'a>),
    Other(&'a str),
}

/// A quoted value may span several lines of `text`.
pub fn lines(text: &str) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
        let Some((name, written)) = split(line) else {
            lines.push(Line::Other(line.trim()));
            rest = after;
            continue;
        };
        let is_commented_out = line.trim_start().starts_with('#');
        let from_value = &rest[line.len() - written.len()..];
        let reach = if is_commented_out {
            written
        } else {
            from_value
        };
        let (value, length) = quoted(reach).unwrap_or_else(|| (bare(written), written.len()));
        lines.push(Line::Assignment(Assignment {
            name,
            value,
            is_commented_out,
        }));
        let next = from_value[length..].split_once('\n');
        rest = next.map_or("", |(_, after)| after);
    }
    lines
}

/// The name, and the end of the line from the value on.
fn split(line: &str) -> Option<(&str, &str)> {
    let mut start = line.trim_start_matches(['#', '-', ' ', '\t']);
    for keyword in ["export ", "export\t", "set ", "declare -x "] {
        start = start.strip_prefix(keyword).unwrap_or(start).trim_start();
    }
    let (name, value) = start.split_at(start.find(['=', ':'])?);
    let name = name.trim_end().trim_matches('"');
    let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    // Neither `https://…` nor base64 that ends in `==` is an assignment.
    let is_assignment = match value.split_at(1) {
        (":", after) => after.starts_with([' ', '\t']),
        (_, after) => after.trim_end() != "=",
    };
    let is_name = !name.is_empty() && name.bytes().all(is_in_name);
    (is_name && is_assignment).then(|| (name, value[1..].trim_start_matches([' ', '\t'])))
}

/// The value in the quotes that `text` starts with, and how much of `text` that takes.
fn quoted(text: &str) -> Option<(String, usize)> {
    let mut characters = text.char_indices();
    let (_, quote) = characters
        .next()
        .filter(|(_, first)| "\"'`".contains(*first))?;
    let mut value = String::new();
    while let Some((at, character)) = characters.next() {
        match character {
            '\r' => {}
            '\\' if quote == '"' => match characters.next()?.1 {
                'n' => value.push('\n'),
                escaped @ ('"' | '\\' | '$') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            _ if character == quote => {
                let after = text[at + 1..].lines().next().unwrap_or_default().trim();
                // Otherwise the quote was never closed, and this one opens a later value.
                let is_end = after.is_empty() || after.starts_with(['#', ',', ';']);
                return is_end.then_some((value, at + 1));
            }
            _ => value.push(character),
        }
    }
    None
}

fn bare(written: &str) -> String {
    let end = [" #", "\t#"]
        .iter()
        .filter_map(|comment| written.find(comment))
        .min();
    let value = written[..end.unwrap_or(written.len())].trim();
    if value.starts_with("# ") {
        return String::new();
    }
    value.trim_matches(['"', '\'']).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(text: &str) -> Vec<String> {
        let mut pairs = Vec::new();
        for line in lines(text) {
            if let Line::Assignment(Assignment { name, value, .. }) = line {
                pairs.push(format!("{name}={value}"));
            }
        }
        pairs
    }

    #[test]
    fn values_lose_their_quotes_comments_and_carriage_returns() {
        let text = "# Settings\r\nexport A=one # first\r\nB = 'two # 2'\r\nC=\"th\\\"ree\"\r\nD=f#ur\r\nE=\r\nf: six";
        assert_eq!(
            pairs(text),
            ["A=one", "B=two # 2", "C=th\"ree", "D=f#ur", "E=", "f=six"]
        );
    }

    #[test]
    fn a_quoted_value_may_span_lines_but_an_open_quote_swallows_none() {
        assert_eq!(pairs("A=\"x\r\nB=y\"\nC=z"), ["A=x\nB=y", "C=z"]);
        assert_eq!(pairs("A=\"x\nB=\"y\"\nC=z"), ["A=x", "B=y", "C=z"]);
    }
}
