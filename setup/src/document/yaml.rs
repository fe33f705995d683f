//! YAML in block style, edited line by line. The caller reads the result back with a real parser.

use std::ops::Range;

use serde_json::Value;

use super::{Fields, difference};

pub fn rewrite(text: &str, old: &Fields, new: &Fields) -> String {
    let mut lines: Vec<_> = text.lines().map(String::from).collect();
    update(&mut lines, 0, old, new);
    lines.into_iter().map(|line| line + "\n").collect()
}

/// `lines` are those of one mapping, whose keys are at `indent`.
fn update(lines: &mut Vec<String>, indent: usize, old: &Fields, new: &Fields) {
    for (key, value) in new
        .iter()
        .filter(|(key, value)| old.get(*key) != Some(value))
    {
        let Some((old_value, (block, after_colon))) = old.get(key).zip(find(lines, indent, key))
        else {
            lines.extend(written(indent, key, value));
            continue;
        };
        let header = lines[block.start].clone();
        let (inline, comment) = header[after_colon..]
            .split_once(" #")
            .unwrap_or((&header[after_colon..], ""));
        let comment = if comment.is_empty() {
            String::new()
        } else {
            format!(" #{comment}")
        };
        let is_anchor = inline.trim().starts_with('&') && !inline.trim().contains(' ');
        let replacement = match (old_value, value) {
            (_, Value::Object(new))
                if !new.is_empty() && (is_anchor || ["", "{}"].contains(&inline.trim())) =>
            {
                let mut body = lines[block.start + 1..block.end].to_vec();
                let inner = body
                    .iter()
                    .find_map(|line| indent_of(line))
                    .unwrap_or(indent + 2);
                update(
                    &mut body,
                    inner,
                    old_value.as_object().unwrap_or(&Fields::new()),
                    new,
                );
                let header = if inline.trim() == "{}" {
                    format!("{}{comment}", &header[..after_colon])
                } else {
                    header
                };
                Some([vec![header], body].concat())
            }
            (Value::Array(old), Value::Array(new)) => {
                updated_list(&lines[block.clone()], after_colon, old, new)
            }
            (Value::String(old), Value::String(new))
                if block.len() == 1 && inline.contains(old) && is_word(new) =>
            {
                Some(vec![format!(
                    "{}{}{comment}",
                    &header[..after_colon],
                    inline.replacen(old, new, 1)
                )])
            }
            _ => None,
        };
        let replacement = replacement.unwrap_or_else(|| {
            let mut written = written(indent, key, value);
            written[0] += &comment;
            written
        });
        lines.splice(block, replacement);
    }
    for key in old.keys().filter(|key| !new.contains_key(*key)) {
        if let Some((block, _)) = find(lines, indent, key) {
            lines.drain(block);
        }
    }
}

/// `block` starts with the key's line. None if it has to be written anew.
fn updated_list(
    block: &[String],
    after_colon: usize,
    old: &[Value],
    new: &[Value],
) -> Option<Vec<String>> {
    let (start, removed, added) = difference(old, new);
    let mut block = block.to_vec();
    if let Some(rest) = block[0][after_colon..].trim_start().strip_prefix('[') {
        let listed = |items: &[Value]| {
            items
                .iter()
                .map(|item| format!("{item}, "))
                .collect::<String>()
        };
        let kept = rest
            .strip_prefix(&listed(&old[..removed]))
            .filter(|_| start == 0 && removed < old.len())?;
        block[0] = format!(
            "{}{}{kept}",
            &block[0][..block[0].len() - rest.len()],
            listed(added)
        );
        return Some(block);
    }
    let indent = block[1..].iter().find_map(|line| indent_of(line))?;
    let mut items: Vec<_> = (1..block.len())
        .filter(|at| indent_of(&block[*at]) == Some(indent))
        .collect();
    if items.len() != old.len() || new.is_empty() {
        return None;
    }
    items.push(block.len());
    let replaced = items[start]..items[start + removed];
    let comments = block[replaced.clone()]
        .iter()
        .filter(|line| indent_of(line).is_none())
        .cloned();
    let lines: Vec<_> = added
        .iter()
        .map(|item| format!("{:indent$}- {item}", ""))
        .chain(comments)
        .collect();
    block.splice(replaced, lines);
    Some(block)
}

/// It means the same in either kind of quotes, and in none.
fn is_word(text: &str) -> bool {
    text.starts_with(|first: char| first == '/' || first.is_ascii_alphabetic())
        && text
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "/._-".contains(character))
        && serde_saphyr::from_str::<Value>(text).is_ok_and(|parsed| parsed == text)
}

/// None for a blank line or a comment.
fn indent_of(line: &str) -> Option<usize> {
    let content = line.trim_start();
    (!content.is_empty() && !content.starts_with('#')).then(|| line.len() - content.len())
}

/// The lines of `key` and its value, and where its colon ends.
fn find(lines: &[String], indent: usize, key: &str) -> Option<(Range<usize>, usize)> {
    let spellings = ["", "\"", "'"].map(|quote| format!("{:indent$}{quote}{key}{quote}:", ""));
    // A colon with no space after it is part of a longer key.
    let opens = |line: &str, header: &str| {
        line.strip_prefix(header)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t']))
    };
    let (start, header) = (lines.iter().enumerate()).find_map(|(at, line)| {
        Some((at, spellings.iter().find(|spelling| opens(line, spelling))?))
    })?;
    let content = lines
        .iter()
        .enumerate()
        .skip(start + 1)
        .filter_map(|(at, line)| Some((at, line, indent_of(line)?)));
    let inside =
        content.take_while(|(_, line, depth)| *depth > indent || line[*depth..].starts_with("- "));
    Some((
        start..inside.last().map_or(start, |(at, ..)| at) + 1,
        header.len(),
    ))
}

/// Anything but a mapping is written as JSON, which is YAML too.
fn written(indent: usize, key: &str, value: &Value) -> Vec<String> {
    let is_plain = key
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || "_-".contains(character));
    let header = format!(
        "{:indent$}{}:",
        "",
        if is_plain {
            key.into()
        } else {
            Value::from(key).to_string()
        }
    );
    match value.as_object().filter(|fields| !fields.is_empty()) {
        Some(fields) => [header]
            .into_iter()
            .chain(
                fields
                    .iter()
                    .flat_map(|(key, field)| written(indent + 2, key, field)),
            )
            .collect(),
        None => vec![format!("{header} {value}")],
    }
}
