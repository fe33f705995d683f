//! JSON with comments and trailing commas.

use std::borrow::Cow;
use std::collections::HashSet;

use jsonc_parser::ast::Value as Node;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde_json::Value;

use super::{Extra, Fields, difference};

/// What no client accepts is an error here too.
const OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// A noncharacter, which no text is meant to hold.
const HIDDEN_BACKSLASH: &str = "\u{fdd0}";

/// JavaScript saves a string that was cut inside an emoji with a lone `\ud83d`, which the parser refuses. In such a file,
/// escapes of that range pass through as plain text.
fn parsable(text: &str) -> Cow<'_, str> {
    let hide = |piece: &str| {
        piece
            .replace(r"\ud", &format!("{HIDDEN_BACKSLASH}ud"))
            .replace(r"\uD", &format!("{HIDDEN_BACKSLASH}uD"))
    };
    let may_have_one =
        (text.contains(r"\ud") || text.contains(r"\uD")) && !text.contains(HIDDEN_BACKSLASH);
    if may_have_one && parse_to_ast(text, &CollectOptions::default(), &OPTIONS).is_err() {
        let pieces: Vec<_> = text.split(r"\\").map(hide).collect();
        return pieces.join(r"\\").into();
    }
    text.into()
}

pub fn line_with(text: &str, extra: Extra) -> Option<usize> {
    let allow_comments = extra != Extra::Comment;
    let allow_trailing_commas = extra != Extra::TrailingComma;
    let options = ParseOptions {
        allow_comments,
        allow_trailing_commas,
        ..OPTIONS
    };
    parse_to_ast(&parsable(text), &CollectOptions::default(), &options)
        .err()
        .map(|error| error.line_display())
}

pub fn read(text: &str) -> Result<Value, String> {
    let text = &*parsable(text);
    let parsed = parse_to_ast(text, &CollectOptions::default(), &OPTIONS)
        .map_err(|error| error.to_string())?;
    let Some(root) = parsed.value else {
        return Ok(Value::Null);
    };
    // An edit would go to the first of the two, and the client would read the second.
    repetition(text, &root, 2).map_or_else(|| Ok(root.into()), Err)
}

/// Deeper down, a repeated key matters only if it is the one to be edited.
pub fn any_repeated_key(text: &str) -> Option<String> {
    let text = &*parsable(text);
    repetition(
        text,
        &parse_to_ast(text, &CollectOptions::default(), &OPTIONS)
            .ok()?
            .value?,
        u8::MAX,
    )
}

fn repetition(text: &str, root: &Node, depth: u8) -> Option<String> {
    let (name, at) = repeated_key(root, depth)?;
    Some(format!(
        "line {}: `{name}` is there twice",
        text[..at].matches('\n').count() + 1
    ))
}

fn repeated_key<'a>(node: &'a Node, depth: u8) -> Option<(&'a str, usize)> {
    let mut seen = HashSet::new();
    node.as_object()
        .filter(|_| depth > 0)?
        .properties
        .iter()
        .find_map(|property| {
            // "//" is how strict JSON is given comments.
            let name = property.name.as_str();
            let is_repeated = !seen.insert(name) && !name.starts_with("//");
            if is_repeated {
                Some((name, property.range.start))
            } else {
                repeated_key(&property.value, depth - 1)
            }
        })
}

pub fn rewrite(text: &str, old: &Fields, new: &Fields) -> Result<String, String> {
    let parsable = parsable(text);
    let root = CstRootNode::parse(&parsable, &OPTIONS).map_err(|error| error.to_string())?;
    update_object(&root.object_value_or_set(), old, new);
    Ok(if parsable == text {
        root.to_string()
    } else {
        root.to_string().replace(HIDDEN_BACKSLASH, r"\")
    })
}

fn update_object(object: &CstObject, old: &Fields, new: &Fields) {
    for (key, value) in new
        .iter()
        .filter(|(key, value)| old.get(*key) != Some(value))
    {
        match (object.get(key), old.get(key), value) {
            (None, ..) => drop(object.append(key, input(value))),
            (Some(it), Some(Value::Object(old)), Value::Object(new)) => {
                update_object(&it.object_value_or_set(), old, new)
            }
            (Some(it), Some(Value::Array(old)), Value::Array(new)) => {
                update_array(&it.array_value_or_set(), old, new)
            }
            (Some(property), ..) => property.set_value(input(value)),
        }
    }
    for key in old.keys() {
        if !new.contains_key(key)
            && let Some(property) = object.get(key)
        {
            property.remove();
        }
    }
}

fn update_array(array: &CstArray, old: &[Value], new: &[Value]) {
    let (start, removed, added) = difference(old, new);
    let replaced: Vec<_> = array
        .elements()
        .into_iter()
        .skip(start)
        .take(removed)
        .collect();
    // An object that is only changed keeps its comments and its layout.
    if let ([element], [Value::Object(new)]) = (&replaced[..], added)
        && let Some((object, old)) = element.as_object().zip(old[start].as_object())
    {
        return update_object(&object, old, new);
    }
    for (offset, value) in added.iter().enumerate() {
        let comma = array.insert(start + offset, input(value)).trailing_comma();
        // Within a line, the parser adds a space beside the one that was there.
        let space = comma
            .and_then(|comma| comma.next_sibling())
            .filter(CstNode::is_whitespace);
        if let Some(space) = space.filter(|space| {
            space
                .next_sibling()
                .is_some_and(|next| next.is_whitespace())
        }) {
            space.remove();
        }
    }
    for element in replaced {
        element.remove();
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(it) => CstInputValue::Bool(*it),
        Value::Number(it) => CstInputValue::Number(it.to_string()),
        Value::String(it) => CstInputValue::String(it.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields
                .iter()
                .map(|(key, field)| (key.clone(), input(field)))
                .collect(),
        ),
    }
}
