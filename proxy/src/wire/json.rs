//! JSON that every parser reads alike, and edits that leave the rest of the text alone.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use sysknife_base::text::{clipped, word};
use sysknife_guard::content::without_half_characters;
use sysknife_guard::shape::pointer_step;
use sysknife_guard::words::folded;

/// The members of an object that have these names. One that is there twice, or in another letter case, is an error.
pub fn members<'a, const N: usize>(
    object: &'a str,
    names: [&str; N],
) -> Result<[Option<&'a RawValue>; N], String> {
    struct Picker<'n, const N: usize>([&'n str; N]);

    #[derive(serde::Deserialize)]
    struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

    impl<'a, const N: usize> Visitor<'a> for Picker<'_, N> {
        type Value = [Option<&'a RawValue>; N];

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut found = [None; N];
            while let Some((Key(key), value)) = map.next_entry()? {
                // C's parsers end a name at its first NUL.
                let plain = if key.is_ascii() && !key.contains('\0') {
                    key.clone()
                } else {
                    folded(key.split('\0').next().unwrap_or_default()).into()
                };
                let Some(at) = self
                    .0
                    .iter()
                    .position(|name| name.eq_ignore_ascii_case(&plain))
                else {
                    continue;
                };
                if found[at].replace(value).is_some() || key != self.0[at] {
                    return Err(A::Error::custom(format!(
                        "{} is there twice, or in another spelling",
                        self.0[at]
                    )));
                }
            }
            Ok(found)
        }
    }

    let mut reader = serde_json::Deserializer::from_str(object);
    reader
        .deserialize_map(Picker(names))
        .and_then(|found| reader.end().map(|()| found))
        .map_err(|error| error.to_string())
}

/// The value at a path of names, if it is there beyond doubt.
pub fn at<'a>(value: &'a RawValue, path: &[&str]) -> Option<&'a RawValue> {
    path.iter()
        .try_fold(value, |value, name| members(value.get(), [name]).ok()?[0])
}

pub fn items(array: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(array.get()).ok()
}

pub fn text(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).ok()
}

/// Moves each of `wanted` to `found`, with the part of `value` that its JSON pointer names. `value` is at `pointer`.
pub fn find_pointers<'a>(
    value: &'a RawValue,
    pointer: &mut String,
    wanted: &mut BTreeMap<String, String>,
    found: &mut Vec<(&'a RawValue, String)>,
) {
    found.extend(wanted.remove(pointer).map(|new| (value, new)));
    pointer.push('/');
    if wanted
        .range(pointer.clone()..)
        .next()
        .is_some_and(|(first, _)| first.starts_with(&*pointer))
    {
        let numbered = items(value)
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(at, item)| (at.to_string(), item));
        for (name, inner) in serde_json::from_str::<BTreeMap<String, &RawValue>>(value.get())
            .into_iter()
            .flatten()
            .chain(numbered)
        {
            let length = pointer.len();
            *pointer += &pointer_step(&name);
            find_pointers(inner, pointer, wanted, found);
            pointer.truncate(length);
        }
    }
    pointer.pop();
}

/// `whole` with parts of it, which are borrowed from it, replaced.
pub fn spliced(whole: &str, mut edits: Vec<(&RawValue, String)>) -> String {
    let offset = |part: &RawValue| part.get().as_ptr().addr() - whole.as_ptr().addr();
    edits.sort_by_key(|(part, _)| offset(part));
    let mut result = String::with_capacity(whole.len());
    let mut copied = 0;
    for (part, new) in edits {
        result.extend([&whole[copied..offset(part)], &new]);
        copied = offset(part) + part.get().len();
    }
    result + &whole[copied..]
}

/// A value in which no object has a name twice.
pub struct Strict(pub Value);

pub fn strict(text: &str) -> Result<Value, String> {
    let parse = |text: &str| {
        serde_json::from_str(text)
            .map(|Strict(value)| value)
            .map_err(|error| error.to_string())
    };
    parse(text)
        .or_else(|_| parse(&without_half_characters(text)))
        .map_err(|cause| {
            // serde_json's own limit, which its message does not state.
            if cause.starts_with("recursion limit") {
                "it is nested more than 127 levels deep".into()
            } else {
                cause
            }
        })
}

impl<'a> Deserialize<'a> for Strict {
    fn deserialize<D: Deserializer<'a>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_any(StrictVisitor).map(Self)
    }
}

struct StrictVisitor;

macro_rules! scalars {
    ($($method:ident: $kind:ty),*) => {
        $(fn $method<E>(self, value: $kind) -> Result<Value, E> {
            Ok(value.into())
        })*
    };
}

impl<'a> Visitor<'a> for StrictVisitor {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .map(|item| item.map(|Strict(value)| value))
            .collect()
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some((name, Strict(value))) = map.next_entry::<String, _>()? {
            if object.contains_key(&name) || name.contains('\0') {
                return Err(A::Error::custom(format!(
                    "{} is there twice, or holds a NUL",
                    word(&clipped(&name, 80))
                )));
            }
            object.insert(name, value);
        }
        Ok(object.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_that_parsers_could_read_differently_is_refused() {
        for object in [
            r#"{"params":1,"params":2}"#,
            r#"{"Params":1}"#,
            r#"{"paramſ":1}"#,
            r#"{"params":1,"\u0070arams":2}"#,
            r#"{"params\u0000x":1}"#,
            "[]",
            "{} {}",
        ] {
            assert!(members(object, ["params"]).is_err(), "{object}");
        }
        assert!(strict(r#"{"a":[{"path":1,"path":2}]}"#).is_err());
    }

    #[test]
    fn half_a_character_is_read_and_a_whole_one_kept() {
        assert_eq!(
            strict(r#"["\ud83d", "\ud83d\ude00\ude00", "\\ud83d\n"]"#),
            Ok(json!(["\u{fffd}", "😀\u{fffd}", "\\ud83d\n"]))
        );
    }

    #[test]
    fn an_edit_leaves_the_other_bytes() {
        let text = r#"{"a": 1.0e0, "b" : [2], "c":123456789012345678901234567890}"#;
        let [a, b] = members(text, ["a", "b"]).unwrap().map(Option::unwrap);
        assert_eq!(
            spliced(text, vec![(b, "null".into()), (a, "7".into())]),
            r#"{"a": 7, "b" : null, "c":123456789012345678901234567890}"#
        );
    }
}
