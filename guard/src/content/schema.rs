//! Where a value certainly breaks a JSON Schema. A keyword that is not known here objects to nothing.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use regex_lite::{Regex, RegexBuilder};
use serde_json::Value;
use sysknife_base::text::{clipped, word};
use sysknife_content::MASK;

/// A schema may refer to itself, and branch at each turn.
const MAX_LEVELS: usize = 96;
const MAX_STEPS: usize = 2_000_000;
const MAX_MATCHED_LENGTH: usize = 4096;
/// Gemini CLI adds this to every schema that it shows its model.
const ADDED_BY_CLIENTS: &str = "wait_for_previous";

/// Which of a tool's two schemas a value is checked against.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Arguments,
    Result,
}

#[derive(Debug, PartialEq)]
pub struct Breach {
    /// The place and the fault. It quotes no value.
    pub what: String,
    /// A mistake that models often make, and that the other side corrects or answers itself.
    pub is_slip: bool,
}

/// With `is_from_model`, a plain value of the wrong type, or outside a list or a range, is a slip as well.
pub fn breach(value: &Value, schema: &Value, is_from_model: bool) -> Option<Breach> {
    let checker = Checker {
        root: schema,
        is_from_model,
        steps: Cell::new(MAX_STEPS),
        patterns: RefCell::default(),
    };
    checker
        .check(value, schema, MAX_LEVELS)
        .map(|breach| Breach {
            what: clipped(breach.what.trim_start_matches(['.', ' ']), 300),
            ..breach
        })
}

/// The names of the members, at any depth, whose strings must have a certain form.
pub fn shaped_members(schema: &Value) -> Vec<String> {
    let is_shaped = |member: &Value| {
        ["pattern", "format", "maxLength", "$ref"]
            .iter()
            .any(|key| member.to_string().contains(&format!("\"{key}\":")))
    };
    let own = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, member)| is_shaped(member))
        .map(|(name, _)| name.clone());
    let inner = schema
        .as_object()
        .into_iter()
        .flat_map(|members| members.values())
        .chain(schema.as_array().into_iter().flatten());
    own.chain(inner.flat_map(shaped_members)).collect()
}

struct Checker<'a> {
    root: &'a Value,
    is_from_model: bool,
    steps: Cell<usize>,
    /// None for one that only another dialect reads.
    patterns: RefCell<HashMap<&'a str, Option<Regex>>>,
}

fn fault(what: &str, is_slip: bool) -> Option<Breach> {
    Some(Breach {
        what: format!(" {what}"),
        is_slip,
    })
}

/// The first that is no slip, or else a slip.
fn worst(breaches: impl Iterator<Item = Option<Breach>>) -> Option<Breach> {
    let mut slip = None;
    for breach in breaches.flatten() {
        if !breach.is_slip {
            return Some(breach);
        }
        slip.get_or_insert(breach);
    }
    slip
}

impl<'a> Checker<'a> {
    fn check(&self, value: &Value, schema: &'a Value, levels: usize) -> Option<Breach> {
        let levels = levels.checked_sub(1).filter(|_| schema.is_object())?;
        self.steps.set(self.steps.get().checked_sub(1)?);
        if let Some(breach) = wrong_type(value, &schema["type"]) {
            let is_plain = !value.is_object() && !value.is_array();
            return Some(Breach {
                is_slip: breach.is_slip || is_plain && self.is_from_model,
                ..breach
            });
        }
        let list = |name: &str| schema[name].as_array().map_or(&[][..], Vec::as_slice);
        let target = schema["$ref"]
            .as_str()
            .and_then(|reference| self.root.pointer(reference.strip_prefix('#')?));
        let all = target
            .into_iter()
            .chain(list("allOf"))
            .map(|part| self.check(value, part, levels));
        let any = ["anyOf", "oneOf"].into_iter().map(|name| {
            let breaches: Option<Vec<_>> = list(name)
                .iter()
                .map(|choice| self.check(value, choice, levels))
                .collect();
            breaches?.into_iter().min_by_key(|breach| !breach.is_slip)
        });
        let is_same = |allowed: &Value| {
            allowed == value
                || allowed
                    .as_f64()
                    .is_some_and(|number| Some(number) == value.as_f64())
        };
        let is_listed = schema.get("const").is_none_or(is_same)
            && (list("enum").is_empty() || list("enum").iter().any(is_same));
        let own = match value {
            _ if !is_listed => fault(
                "is none of the allowed values",
                value.is_null() || self.is_from_model,
            ),
            Value::Object(_) => self.members(value, schema, levels),
            Value::Array(items) => {
                let rest = items.iter().enumerate().skip(list("prefixItems").len());
                let each = rest.map(|(at, item)| {
                    within(&at.to_string(), self.check(item, &schema["items"], levels))
                });
                worst(each.chain([out_of_range(
                    items.len() as f64,
                    schema,
                    ["minItems", "maxItems"],
                )]))
            }
            Value::String(text) => self.text(text, schema),
            _ => {
                out_of_range(value.as_f64()?, schema, ["minimum", "maximum"]).map(|breach| Breach {
                    is_slip: self.is_from_model,
                    ..breach
                })
            }
        };
        worst([own].into_iter().chain(all).chain(any))
    }

    fn members(&self, object: &Value, schema: &'a Value, levels: usize) -> Option<Breach> {
        let others =
            Some(&schema["additionalProperties"]).filter(|_| schema["patternProperties"].is_null());
        let each = object.as_object()?.iter().map(|(name, value)| {
            let breach = match schema["properties"].get(name).or(others)? {
                Value::Bool(false) => fault("is not allowed", name == ADDED_BY_CLIENTS),
                schema => self.check(value, schema, levels),
            };
            within(name, breach)
        });
        let required = schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        worst(
            each.chain(
                required
                    .filter(|name| object.get(name).is_none())
                    .map(|name| within(name, fault("is missing", true))),
            ),
        )
    }

    fn text(&self, text: &str, schema: &'a Value) -> Option<Breach> {
        let is_unmatched = |pattern: &'a str| {
            let compile = || RegexBuilder::new(pattern).size_limit(1 << 16).build().ok();
            // Its classes know only ASCII.
            let is_judged = text.is_ascii()
                && text.len() <= MAX_MATCHED_LENGTH
                && self.steps.get() > text.len();
            self.steps.set(self.steps.get().saturating_sub(text.len()));
            is_judged
                && self
                    .patterns
                    .borrow_mut()
                    .entry(pattern)
                    .or_insert_with(compile)
                    .as_ref()
                    .is_some_and(|regex| !regex.is_match(text))
        };
        if schema["pattern"].as_str().is_some_and(is_unmatched)
            || schema["format"].is_string() && text.contains(MASK)
        {
            return fault("has not the required form", false);
        }
        out_of_range(
            text.chars().count() as f64,
            schema,
            ["minLength", "maxLength"],
        )
    }
}

fn within(name: &str, breach: Option<Breach>) -> Option<Breach> {
    breach.map(|breach| Breach {
        what: format!(".{}{}", word(&clipped(name, 40)), breach.what),
        ..breach
    })
}

fn wrong_type(value: &Value, types: &Value) -> Option<Breach> {
    let names = || {
        types
            .as_array()
            .map_or(std::slice::from_ref(types), Vec::as_slice)
            .iter()
            .filter_map(Value::as_str)
    };
    let fits = |value: &Value| {
        names().any(|name| match name {
            "object" => value.is_object(),
            "array" => value.is_array(),
            "string" => value.is_string(),
            "boolean" => value.is_boolean(),
            "null" => value.is_null(),
            "number" => value.is_number(),
            "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
            _ => true,
        })
    };
    if names().next().is_none() || fits(value) {
        return None;
    }
    let is_slip = match value {
        Value::String(text) => serde_json::from_str(text).is_ok_and(|parsed| fits(&parsed)),
        Value::Number(_) => names().any(|name| name == "string"),
        other => other.is_null(),
    };
    fault(
        &format!("is no {}", names().collect::<Vec<_>>().join(" or ")),
        is_slip,
    )
}

fn out_of_range(amount: f64, schema: &Value, [least, most]: [&str; 2]) -> Option<Breach> {
    let is_below = schema[least].as_f64().is_some_and(|bound| amount < bound);
    let name = if is_below {
        least
    } else {
        schema[most]
            .as_f64()
            .filter(|bound| amount > *bound)
            .and(Some(most))?
    };
    fault(
        &format!("breaks its {name} of {}", schema[name]),
        is_below && least != "minimum",
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_breach_is_placed_and_a_models_usual_slips_are_told_apart() {
        let schema = json!({"type": "object", "additionalProperties": false, "required": ["id"], "$defs": {"tag": {"enum": ["a", 1]}},
            "properties": {"id": {"type": "integer", "maximum": 9}, "tags": {"items": {"$ref": "#/$defs/tag"}},
                "code": {"anyOf": [{"type": "string", "pattern": "^[A-Z]+$"}, {"type": "null"}]}}});
        for (value, expected) in [
            (json!({"id": 1.0, "tags": ["a", 1.0], "code": null}), None),
            (json!({}), Some(("id is missing", true))),
            (json!({"id": "7"}), Some(("id is no integer", true))),
            (json!({"id": {"$gt": 0}}), Some(("id is no integer", false))),
            (
                json!({"id": 10}),
                Some(("id breaks its maximum of 9", false)),
            ),
            (
                json!({"admin": true}),
                Some(("admin is not allowed", false)),
            ),
            (
                json!({"id": 1, "tags": ["a", "b"]}),
                Some(("tags.1 is none of the allowed values", false)),
            ),
            (
                json!({"id": 1, "code": "a"}),
                Some(("code has not the required form", false)),
            ),
        ] {
            let found = breach(&value, &schema, false);
            assert_eq!(
                found.as_ref().map(|breach| (&*breach.what, breach.is_slip)),
                expected,
                "{value}"
            );
        }
    }

    #[test]
    fn a_schema_that_refers_to_itself_ends() {
        assert_eq!(
            breach(
                &json!(1),
                &json!({"allOf": [{"$ref": "#"}, {"$ref": "#"}]}),
                false
            ),
            None
        );
    }
}
