//! Calls and plans, from arguments and files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_json::{Map, Value};
use sysknife_base::{ActionCall, Refusal, Result, text};
use sysknife_catalogue::{find, schema};
use sysknife_client::PlanArgs;
use sysknife_protocol::frame;

/// The action's schema says which values are numbers or lists, so `mode=0644` and `content=1` stay text.
pub fn call(action: String, pairs: &[String]) -> Result<ActionCall> {
    let mut args = Map::new();
    for pair in pairs {
        let (key, text) = pair.split_once('=').ok_or_else(|| {
            Refusal::invalid(
                format!("{} is not KEY=VALUE", text::word(pair)),
                format!("see `sysknife actions {action}`"),
            )
        })?;
        let property =
            find(&action).map_or(&Value::Null, |action| &action.schema()["properties"][key]);
        match (args.get_mut(key), typed(text, property)) {
            (None, value) => drop(args.insert(key.into(), value)),
            (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
            _ => {
                return Err(Refusal::invalid(
                    format!("{} is given twice", text::word(key)),
                    "give it once",
                ));
            }
        }
    }
    Ok(ActionCall { action, args })
}

/// What does not parse stays text, and the action then says what it expected.
fn typed(text: &str, property: &Value) -> Value {
    match property["type"].as_str() {
        Some("array") if !text.starts_with('[') => text
            .split(',')
            .map(|item| typed(item.trim(), &property["items"]))
            .collect(),
        Some("boolean") => text
            .to_lowercase()
            .parse::<bool>()
            .map_or(text.into(), Value::from),
        Some("integer" | "array" | "object") => serde_json::from_str(text).unwrap_or(text.into()),
        _ => text.into(),
    }
}

/// The plan in `file`, or else the one step that `action` and `pairs` make.
pub fn plan(
    file: Option<&Path>,
    reason: String,
    action: Option<String>,
    pairs: &[String],
) -> Result<PlanArgs> {
    if let Some(file) = file {
        return plan_file(file);
    }
    let steps = vec![call(action.unwrap_or_default(), pairs)?];
    Ok(PlanArgs { reason, steps })
}

fn plan_file(path: &Path) -> Result<PlanArgs> {
    let from_stdin = path == Path::new("-");
    let refusal = |cause: String| {
        let name = if from_stdin {
            "standard input".into()
        } else {
            path.display().to_string()
        };
        Refusal::invalid(
            format!("{name}: {}", cause.trim_end()),
            "a plan is {reason, steps: [{action, args}]}, in UTF-8",
        )
    };
    let read = || {
        let source: Box<dyn Read> = if from_stdin {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path)?)
        };
        let mut bytes = Vec::new();
        source
            .take(frame::MAX_REQUEST_BYTES as u64 + 1)
            .read_to_end(&mut bytes)
            .map(|_| bytes)
    };
    let bytes = read().map_err(|error| refusal(error.to_string()))?;
    if bytes.len() > frame::MAX_REQUEST_BYTES {
        return Err(refusal(format!(
            "it is over the limit of {} MiB",
            frame::MAX_REQUEST_BYTES >> 20
        )));
    }
    parse_plan(
        &String::from_utf8(bytes).map_err(|error| refusal(error.to_string()))?,
        from_stdin,
    )
    .map_err(refusal)
}

fn parse_plan(text: &str, must_be_json: bool) -> std::result::Result<PlanArgs, String> {
    let text = text.trim_start_matches('\u{feff}');
    // No TOML document starts like this, and a comment in JSON should be reported as one.
    let is_json = must_be_json || text.trim_start().starts_with(['{', '/']);
    let fields = if is_json {
        serde_json::from_str(text)
            .map_err(|error| format!("not JSON, which has no comments or trailing commas: {error}"))
    } else {
        // A multi-line string would otherwise take on the line ends of the editor that saved the plan.
        toml::from_str(&text.replace("\r\n", "\n")).map_err(|error| error.to_string())
    };
    schema::parse(&fields?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn args(action: &str, pairs: &[&str]) -> Value {
        call(
            action.into(),
            &pairs
                .iter()
                .map(|pair| pair.to_string())
                .collect::<Vec<_>>(),
        )
        .unwrap()
        .args
        .into()
    }

    #[test]
    fn values_take_the_type_that_the_action_declares() {
        assert_eq!(
            args("file.write", &["content=1=2", "mode=644"]),
            json!({"content": "1=2", "mode": "644"})
        );
        assert_eq!(
            args("check.tcp", &["port=80", "host=1"]),
            json!({"port": 80, "host": "1"})
        );
        assert_eq!(
            args(
                "package.remove",
                &["names=a, b", "names=c", r#"names=["d"]"#, "purge=True"]
            ),
            json!({"names": ["a", "b", "c", "d"], "purge": true})
        );
    }

    #[test]
    fn a_plan_reads_the_same_in_either_format_and_from_any_editor() {
        let json = "{\"reason\": \"r\",\n\"steps\": [{\"action\": \"file.write\", \"args\": {\"content\": \"a\\nb\\n\"}}]}\n";
        let toml = "# why\nreason = 'r'\n\n[[steps]]\naction = 'file.write'\nargs.content = '''\na\nb\n'''\n";
        for text in [json, toml] {
            for saved in [
                text.to_owned(),
                format!("\u{feff}\r\n{}", text.replace('\n', "\r\n")),
            ] {
                assert_eq!(
                    parse_plan(&saved, false).unwrap().steps[0].args["content"],
                    "a\nb\n"
                );
            }
        }
    }

    #[test]
    fn a_mistake_in_a_plan_is_named() {
        assert!(
            parse_plan("{\"reason\": \"r\",\n}", false)
                .err()
                .unwrap()
                .contains("line 2")
        );
        assert!(
            parse_plan("Reason = 'r'\nsteps = []", false)
                .err()
                .unwrap()
                .contains("the nearest is `reason`")
        );
    }
}
