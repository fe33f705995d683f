//! Cutting any answer down to what a model can take in, with a call that fetches the rest.
//!
//! A cursor is `OFFSET@POINTER`: a place in one string or list of the answer. The server keeps nothing between pages.

use serde_json::{Map, Value, json};
use sysknife_base::{Refusal, Result};

/// Claude Code refuses results over 25,000 tokens, and some clients count the text and the structured copy.
const PAGE_BYTES: usize = 32 << 10;
/// Fields up to this size are never cut.
const SMALL_BYTES: usize = 1 << 10;

/// The call that gives the same answer again.
pub struct Pager<'a> {
    pub tool: &'a str,
    pub arguments: &'a Map<String, Value>,
    /// Where the answer at hand lies within that call's answer.
    pub prefix: &'a str,
}

/// Where a string or list was cut, in bytes or items.
struct Cut {
    pointer: String,
    shown: usize,
    total: usize,
}

impl Pager<'_> {
    pub fn page(&self, mut answer: Value, cursor: Option<String>) -> Result<Value> {
        let mut cuts = Vec::new();
        match cursor {
            None => fit(&mut answer, PAGE_BYTES, self.prefix, 0, &mut cuts),
            Some(cursor) => {
                let (offset, pointer, mut rest) =
                    resume(&mut answer, &cursor).ok_or_else(|| {
                        Refusal::invalid(
                            "the cursor does not fit this answer",
                            "call again without `cursor`: it may have changed",
                        )
                    })?;
                fit(&mut rest, PAGE_BYTES, pointer, offset, &mut cuts);
                answer = json!({pointer.rsplit('/').next().unwrap_or_default(): rest});
            }
        }
        if !cuts.is_empty() {
            answer["more"] = cuts.iter().map(|cut| self.continuation(cut)).collect();
        }
        Ok(answer)
    }

    fn continuation(
        &self,
        Cut {
            pointer,
            shown,
            total,
        }: &Cut,
    ) -> Value {
        let mut arguments = self.arguments.clone();
        arguments.insert("cursor".into(), format!("{shown}@{pointer}").into());
        json!({"cut": pointer, "shown": shown, "total": total, "tool": self.tool, "arguments": arguments})
    }
}

fn resume<'c>(answer: &mut Value, cursor: &'c str) -> Option<(usize, &'c str, Value)> {
    let (offset, pointer) = cursor.split_once('@')?;
    let offset = offset.parse().ok()?;
    let rest = match answer.pointer_mut(pointer)? {
        Value::String(text) => text.get(offset..)?.into(),
        Value::Array(items) => items.get(offset..)?.into(),
        _ => return None,
    };
    Some((offset, pointer, rest))
}

/// Shrinks `value` to about `budget` bytes of JSON. `skipped` is how much of it earlier pages have shown.
fn fit(value: &mut Value, budget: usize, pointer: &str, skipped: usize, cuts: &mut Vec<Cut>) {
    let mut cut = |kept: usize, all: usize| {
        if kept < all {
            cuts.push(Cut {
                pointer: pointer.into(),
                shown: skipped + kept,
                total: skipped + all,
            });
        }
    };
    let mut used = 0;
    let mut overflows = |bytes: usize| {
        used += bytes;
        used > budget
    };
    match value {
        Value::String(text) => {
            let escaped = |character: char| {
                if character < ' ' || character == '"' || character == '\\' {
                    size(&json!(character)) - 2
                } else {
                    character.len_utf8()
                }
            };
            let end = text
                .char_indices()
                .find(|(_, character)| overflows(escaped(*character)))
                .map_or(text.len(), |(at, _)| at);
            cut(end, text.len());
            text.truncate(end);
        }
        Value::Array(items) => {
            let whole = items
                .iter()
                .position(|item| overflows(size(item) + 1))
                .unwrap_or(items.len());
            cut(whole.max(1), items.len());
            items.truncate(whole.max(1));
            if let (0, Some(first)) = (whole, items.first_mut()) {
                fit(first, budget, &format!("{pointer}/{skipped}"), 0, cuts);
            }
        }
        Value::Object(fields) => {
            let mut large: Vec<_> = fields
                .iter_mut()
                .map(|(name, field)| (size(field), name, field))
                .collect();
            large.retain(|(bytes, ..)| *bytes > SMALL_BYTES);
            large.sort_by_key(|(bytes, ..)| *bytes);
            // Smallest first, so that what one field does not need goes to the next.
            let mut left = budget;
            let count = large.len();
            for (done, (bytes, name, field)) in large.into_iter().enumerate() {
                let share = (left / (count - done)).max(SMALL_BYTES);
                if bytes > share {
                    fit(field, share, &format!("{pointer}/{name}"), 0, cuts);
                }
                left = left.saturating_sub(bytes.min(share));
            }
        }
        _ => {}
    }
}

fn size(value: &Value) -> usize {
    value.to_string().len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(answer: &Value, cursor: Option<String>) -> Value {
        let page = Pager {
            tool: "read",
            arguments: &Map::new(),
            prefix: "",
        }
        .page(answer.clone(), cursor)
        .unwrap();
        assert!(size(&page) < PAGE_BYTES + 2 * SMALL_BYTES);
        page
    }

    /// Follows every cursor, as a patient agent would.
    fn reassemble(answer: &Value) -> Value {
        let mut whole = page(answer, None);
        let mut open = whole
            .as_object_mut()
            .unwrap()
            .shift_remove("more")
            .map_or(vec![], |more| more.as_array().unwrap().clone());
        while let Some(more) = open.pop() {
            let pointer = more["cut"].as_str().unwrap();
            let next = page(answer, more["arguments"]["cursor"].as_str().map(Into::into));
            match (
                whole.pointer_mut(pointer).unwrap(),
                &next[pointer.rsplit('/').next().unwrap()],
            ) {
                (Value::String(text), Value::String(rest)) => text.push_str(rest),
                (Value::Array(items), Value::Array(rest)) => items.extend(rest.clone()),
                other => panic!("{other:?}"),
            }
            open.extend(next["more"].as_array().into_iter().flatten().cloned());
        }
        whole
    }

    #[test]
    fn pages_add_up_to_the_whole_answer() {
        let text = "ü\x01\"\n".repeat(30_000);
        let rows = (0..9000).map(|n| json!({"n": n})).collect::<Vec<_>>();
        for answer in [
            json!({"state": "short"}),
            json!({"path": "/x", "content": text}),
            json!({"entries": rows}),
            json!({"transactions": [{"n": 0}, {"preview": text, "result": {"entries": rows}}, {"n": 2}]}),
        ] {
            assert!(reassemble(&answer) == answer);
        }
    }
}
