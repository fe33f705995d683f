//! What can be read of a payload that is too deep, too large or damaged. To withhold a result, the hook must still know
//! which client is asking.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufReader, Read};

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::MAX_PAYLOAD_BYTES;
use sysknife_guard::content::without_half_characters;

const NAMES: [&str; 5] = [
    "hook_event_name",
    "hookEventName",
    "agent_action_name",
    "tool_name",
    "toolName",
];

/// `start` is what has been read so far. An empty text stands for each part that is left out.
pub fn fields(start: &[u8], rest: impl Read) -> Option<Value> {
    let is_whole = start.len() <= MAX_PAYLOAD_BYTES;
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start);
    if is_whole {
        return Some(readable(
            &without_half_characters(&String::from_utf8_lossy(start)),
            3,
        ));
    }
    serde_json::Deserializer::from_reader(BufReader::new(start.chain(rest)))
        .deserialize_map(OnlyNames)
        .ok()
}

/// Keeps the shape, without which Claude Code passes a built-in tool's output on.
fn readable(text: &str, levels: u8) -> Value {
    let inner = |part: &RawValue| {
        if levels == 0 {
            "".into()
        } else {
            readable(part.get(), levels - 1)
        }
    };
    let members = |object: BTreeMap<String, &RawValue>| {
        object
            .into_iter()
            .map(|(name, member)| (name, inner(member)))
            .collect()
    };
    serde_json::from_str(text)
        .or_else(|_| serde_json::from_str(text).map(members))
        .or_else(|_| {
            serde_json::from_str(text)
                .map(|items: Vec<&RawValue>| items.into_iter().map(inner).collect())
        })
        .unwrap_or_else(|_| "".into())
}

/// Passes over every other value without keeping it in memory.
struct OnlyNames;

impl<'de> Visitor<'de> for OnlyNames {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(name) = members.next_key::<String>()? {
            let value = if NAMES.contains(&&*name) {
                members.next_value()?
            } else if members.next_value::<Option<IgnoredAny>>()?.is_some() {
                "".into()
            } else {
                Value::Null
            };
            fields.insert(name, value);
        }
        Ok(fields.into())
    }
}
