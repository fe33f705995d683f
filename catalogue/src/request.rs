//! What can be said of a request from the catalogue alone, without a host.

use crate::privacy::Mask;
use crate::{Action, ActionCall, Kind, Refusal, Result, find};

/// The most actions that one plan may have.
pub const MAX_CALLS: usize = 200;

/// Refuses what no host could run; `kind` is the tool that the call came through.
pub fn check_offline(calls: &[ActionCall], kind: Kind) -> Result<()> {
    match (kind, calls) {
        (Kind::Read, [call]) => find(&call.action)?.expect_read(&call.args),
        _ => validate(calls).map(drop),
    }
}

/// Checks names and arguments, which needs no host.
pub(crate) fn validate(calls: &[ActionCall]) -> Result<Vec<&'static Action>> {
    if !(1..=MAX_CALLS).contains(&calls.len()) {
        return Err(Refusal::limit(
            format!(
                "a plan has 1 to {MAX_CALLS} steps, and this one has {}",
                calls.len()
            ),
            "give `steps` as a list of {action, args}, and split very long work into several plans",
        ));
    }
    let mut actions = Vec::new();
    for (call, number) in calls.iter().zip(1..) {
        let in_step = |refusal: Refusal| refusal.within(format!("step {number}"));
        let action = find(&call.action).map_err(in_step)?;
        action.validate(&call.args).map_err(in_step)?;
        actions.push(action);
    }
    Ok(actions)
}

impl Mask {
    /// For text that may repeat the arguments of `calls`, such as the agent's reason.
    pub fn of_calls(calls: &[ActionCall]) -> Self {
        let mut values = Vec::new();
        for call in calls {
            let Ok(action) = find(&call.action) else {
                continue;
            };
            for (name, value) in &call.args {
                values.extend(action.logged(name).private_passages(value));
            }
        }
        Self::of_values(values)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::privacy::Logged;
    use crate::{actions, schema};

    #[test]
    fn no_action_logs_free_text() {
        // These are read by people, and say nothing that the host does not show to everyone.
        const LABELS: [&str; 8] = [
            "description",
            "full_name",
            "section",
            "schedule",
            "name",
            "user",
            "owner",
            "group",
        ];
        const NAMES: [&str; 10] = [
            "key",
            "run_as",
            "allow_users",
            "allow_groups",
            "text",
            "jail",
            "database",
            "role",
            "schema",
            "tables",
        ];
        for action in actions() {
            for (name, property) in schema::properties(action.schema()) {
                for probe in ["my hunter2", "A=my hunter2", "/bin/ls hunter2"] {
                    let mut args = action.example().as_object().unwrap().clone();
                    let is_list = property["type"] == "array";
                    args.insert(
                        name.clone(),
                        if is_list {
                            json!([probe, probe])
                        } else {
                            json!(probe)
                        },
                    );
                    if action.validate(&args).is_err()
                        || LABELS.contains(&&**name)
                        || NAMES.contains(&&**name)
                    {
                        continue;
                    }
                    let may_be_path = !is_list || ["files", "paths"].contains(&&**name);
                    let is_path = probe.starts_with('/')
                        && action.logged(name) == Logged::Whole
                        && may_be_path;
                    let logged = format!(
                        "{:?} {}",
                        action.redact(&args, &|_| String::new()),
                        action.summarize_for_log(&args)
                    );
                    assert!(
                        is_path || name == "pattern" || !logged.contains("hunter2"),
                        "{} {name}: {logged}",
                        action.name
                    );
                }
            }
        }
    }

    #[test]
    fn a_reason_does_not_repeat_what_the_steps_hide() {
        let calls: Vec<ActionCall> = serde_json::from_value(json!([
            {"action": "unit.set_environment", "args": {"unit": "shop", "variables": ["DB=tulip-9", "N=1"]}},
            {"action": "file.write", "args": {"path": "/srv/a", "content": "password: rose-77\n"}},
        ]))
        .unwrap();
        assert_eq!(
            Mask::of_calls(&calls).apply(
                "Set DB to tulip-9, then 1 shop gets rose-77; see https://u:p@wiki.test/a?b"
            ),
            "Set DB to ***, then 1 shop gets ***; see https://***@wiki.test/***"
        );
    }
}
