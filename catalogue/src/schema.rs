//! JSON schemas that every MCP client accepts, and argument errors that say what was meant.

use std::collections::HashMap;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::privacy::Logged;
use crate::text;

/// The schema of `T` with no `$ref`, type array, `null` or integer format: clients drop tools that have them.
pub fn flat<T: JsonSchema>() -> Value {
    with_logging::<T>().published
}

/// The flat schema of an action's arguments, and how each of them is logged.
pub(crate) struct ArgumentSchema {
    pub published: Value,
    pub logging: HashMap<String, Logged>,
}

pub(crate) fn with_logging<T: JsonSchema>() -> ArgumentSchema {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value();
    simplify(&mut schema);
    if let Some(root) = schema.as_object_mut() {
        root.shift_remove("title");
        root.entry("properties").or_insert(Map::new().into());
    }
    let mut logging = HashMap::new();
    for (name, property) in schema["properties"].as_object_mut().into_iter().flatten() {
        let value = if property["items"].is_object() {
            &mut property["items"]
        } else {
            property
        };
        if let Some(logged) = value
            .as_object_mut()
            .and_then(|keywords| keywords.shift_remove(Logged::KEYWORD))
        {
            logging.insert(
                name.clone(),
                serde_json::from_value(logged).expect("it was written as one"),
            );
        }
    }
    ArgumentSchema {
        published: schema,
        logging,
    }
}

fn simplify(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    schema.shift_remove("format");
    for keyword in ["type", "enum"] {
        if let Some(Value::Array(options)) = schema.get_mut(keyword) {
            options.retain(|option| !option.is_null() && option != "null");
        }
    }
    if let Some(only) = schema.get("type").and_then(|types| types.get(0)).cloned() {
        schema["type"] = only;
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description
            .split("\n\n")
            .map(|paragraph| paragraph.replace('\n', " "))
            .collect::<Vec<_>>()
            .join("\n\n");
    }
    if let Some(items) = schema.get_mut("items") {
        simplify(items);
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for property in properties.values_mut() {
            simplify(property);
        }
    }
}

/// The name and the schema of each property of an object.
pub fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// Parses `args`. A `null` argument counts as left out, because models send it for that.
pub fn parse<T: DeserializeOwned + JsonSchema>(args: &Map<String, Value>) -> Result<T, String> {
    let given = args.iter().filter(|(_, value)| !value.is_null());
    let given = serde::de::value::MapDeserializer::<_, serde_json::Error>::new(
        given.map(|(key, value)| (key.as_str(), value)),
    );
    serde_path_to_error::deserialize(given).map_err(|error| {
        unknown_argument(&flat::<T>(), args)
            .unwrap_or_else(|| text::clipped(&error.to_string(), 200))
    })
}

/// Names the first of `args` that `schema` lacks, and the unused one that is most like it.
fn unknown_argument(schema: &Value, args: &Map<String, Value>) -> Option<String> {
    let known: Vec<_> = properties(schema).map(|(name, _)| name.as_str()).collect();
    let unknown = args.keys().find(|key| !known.contains(&key.as_str()))?;
    let unused = known.iter().filter(|name| !args.contains_key(**name));
    let likeness = |name: &str| strsim::jaro_winkler(unknown, name);
    let nearest = unused.max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
    let unknown = text::clipped(unknown, 60);
    Some(match nearest {
        Some(nearest) => format!("there is no argument `{unknown}`; the nearest is `{nearest}`"),
        None => format!("there is no argument `{unknown}`"),
    })
}
