//! `docs/actions.md`, generated.

use std::fmt::Write;

use serde_json::Value;

use crate::{Action, Kind, Rights, actions, schema};

/// The reference page of all actions, as Markdown.
pub fn reference() -> String {
    let mut page = String::from(
        "# Actions\n\n\
         Generated from the catalogue by `sysknife actions --markdown`.\n\n\
         A **change** is a step of a plan and needs approval. A **read** needs none, and uses the caller's own rights \
         unless it is marked *as root*: those are fixed summaries that no argument can steer. A read can also be a step \
         of a plan.\n\n\
         | Action | Kind | Does |\n|---|---|---|\n",
    );
    for action in actions() {
        let name = action.name;
        let anchor = action.name.replace('.', "");
        writeln!(
            page,
            "| [`{name}`](#{anchor}) | {} | {} |",
            kind(action),
            action.summary()
        )
        .expect("writing to a string cannot fail");
    }
    for action in actions() {
        section(&mut page, action).expect("writing to a string cannot fail");
    }
    page
}

fn kind(action: &Action) -> &'static str {
    match (action.kind(), action.rights) {
        (Kind::Change, _) => "change",
        (Kind::Read, Rights::Caller) => "read",
        (Kind::Read, Rights::Root) => "read, as root",
    }
}

fn section(page: &mut String, action: &Action) -> std::fmt::Result {
    writeln!(page, "\n## {}\n\n{}", action.name, action.description())?;
    let arguments = action.arguments();
    if arguments.is_empty() {
        return Ok(());
    }
    writeln!(page, "\n| Argument | Type | |\n|---|---|---|")?;
    for [name, kind, description] in arguments {
        writeln!(page, "| `{name}` | {kind} | {description} |")?;
    }
    writeln!(page, "\nExample: `{}`", action.example())
}

impl Action {
    /// Name, type and description of each argument, for people.
    pub fn arguments(&self) -> Vec<[String; 3]> {
        let required = |name: &str| {
            self.schema()["required"]
                .as_array()
                .is_some_and(|all| all.contains(&name.into()))
        };
        let describe = |(name, property): (&String, &Value)| {
            let kind = format!(
                "{}{}",
                type_name(property),
                if required(name) { "" } else { ", optional" }
            );
            [
                name.clone(),
                kind,
                property["description"]
                    .as_str()
                    .unwrap_or_default()
                    .replace('\n', " "),
            ]
        };
        schema::properties(self.schema()).map(describe).collect()
    }
}

fn type_name(property: &Value) -> String {
    match (property["enum"].as_array(), property["type"].as_str()) {
        (Some(options), _) => options
            .iter()
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
            .join(" or "),
        (_, Some("array")) => format!("list of {}", type_name(&property["items"])),
        (_, Some("integer")) if property["maximum"].is_number() => {
            format!("{} to {}", property["minimum"], property["maximum"])
        }
        (_, name) => name.unwrap_or_default().into(),
    }
}
