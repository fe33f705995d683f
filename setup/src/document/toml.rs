//! TOML.

use serde_json::Value;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike};

use super::{Fields, difference};

pub fn rewrite(text: &str, old: &Fields, new: &Fields) -> Result<String, String> {
    let mut document: DocumentMut = text
        .parse()
        .map_err(|error: toml_edit::TomlError| error.to_string())?;
    let mut removed = Vec::new();
    update(document.as_table_mut(), old, new, &mut removed);
    // To the library, the comments above a header belong to its table. They go to whatever came next.
    for table in removed.iter().filter_map(Item::as_table) {
        let comments = above(table);
        if comments.contains('#') {
            match next_table(document.as_table_mut(), table.position()) {
                Some(next) => {
                    let both = comments + &above(next);
                    next.decor_mut().set_prefix(both);
                }
                None => document
                    .set_trailing(comments + document.trailing().as_str().unwrap_or_default()),
            }
        }
    }
    Ok(document.to_string())
}

fn update(table: &mut dyn TableLike, old: &Fields, new: &Fields, removed: &mut Vec<Item>) {
    for (key, value) in new
        .iter()
        .filter(|(key, value)| old.get(*key) != Some(value))
    {
        match (table.get_mut(key), old.get(key), value) {
            (Some(item), Some(Value::Object(old)), Value::Object(new)) => {
                // A table that only its children imply would vanish with the last of them.
                if new.is_empty()
                    && let Some(table) = item.as_table_mut()
                {
                    table.set_implicit(false);
                }
                if let Some(table) = item.as_table_like_mut() {
                    update(table, old, new, removed);
                }
            }
            (
                Some(Item::Value(toml_edit::Value::Array(array))),
                Some(Value::Array(old)),
                Value::Array(new),
            ) => update_array(array, old, new),
            (Some(Item::Value(current)), ..) => {
                let comments = current.decor().clone();
                let is_literal = matches!(current, toml_edit::Value::String(it) if it.display_repr().starts_with('\''));
                let literal = value
                    .as_str()
                    .filter(|_| is_literal)
                    .and_then(|text| format!("'{text}'").parse().ok());
                *current = literal.unwrap_or_else(|| inline(value));
                *current.decor_mut() = comments;
            }
            _ => drop(table.insert(key, item(value))),
        }
    }
    removed.extend(
        old.keys()
            .filter(|key| !new.contains_key(*key))
            .filter_map(|key| table.remove(key)),
    );
}

fn update_array(array: &mut Array, old: &[Value], new: &[Value]) {
    let (start, removed, added) = difference(old, new);
    let before = |value: &toml_edit::Value| {
        value
            .decor()
            .prefix()
            .and_then(|prefix| prefix.as_str())
            .unwrap_or_default()
            .to_owned()
    };
    let first = array.get(0).map(before).unwrap_or_default();
    let gap = first.rfind('\n').map_or(" ", |at| &first[at..]);
    for _ in 0..removed {
        array.remove(start);
    }
    for (offset, value) in added.iter().enumerate() {
        array.insert_formatted(start + offset, inline(value).decorated(gap, ""));
    }
    // On one line, only the first has no space before it.
    for (at, value) in array
        .iter_mut()
        .enumerate()
        .filter(|(_, item)| !before(item).contains('\n') && gap == " ")
    {
        if at == 0 || at == start + added.len() {
            value
                .decor_mut()
                .set_prefix(if at == 0 { &first } else { gap });
        }
    }
}

fn above(table: &Table) -> String {
    table
        .decor()
        .prefix()
        .and_then(|prefix| prefix.as_str())
        .unwrap_or_default()
        .into()
}

fn next_table(table: &mut Table, after: Option<isize>) -> Option<&mut Table> {
    let children = table.iter_mut().filter_map(|(_, item)| item.as_table_mut());
    let later = children.filter_map(|child| {
        if child.position() > after {
            Some(child)
        } else {
            next_table(child, after)
        }
    });
    later.min_by_key(|table| table.position())
}

fn item(value: &Value) -> Item {
    let Value::Object(fields) = value else {
        return Item::Value(inline(value));
    };
    let mut table: Table = fields
        .iter()
        .map(|(key, value)| (key, item(value)))
        .collect();
    table.set_implicit(!fields.is_empty());
    Item::Table(table)
}

fn inline(value: &Value) -> toml_edit::Value {
    match value {
        Value::Bool(it) => (*it).into(),
        Value::Number(it) => it
            .as_i64()
            .map_or(it.as_f64().unwrap_or_default().into(), Into::into),
        Value::Array(items) => items.iter().map(inline).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key, inline(field)))
            .collect::<InlineTable>()
            .into(),
        Value::String(_) | Value::Null => value.as_str().unwrap_or_default().into(),
    }
}
