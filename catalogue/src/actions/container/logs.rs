//! What a container has printed.

use jiff::Timestamp;
use serde_json::Value;

use super::{existence, unit_of};
use crate::actions::journal;
use crate::actions::prelude::*;
use crate::actions::unit::files::environment_file;
use crate::privacy::Mask;

/// How far back `containing` looks.
const MAX_LINES: u32 = 10_000;

validated!(ContainerName, "a name as container.list shows it", |name| {
    is_token(name, "._-", 253)
});

/// Read the log of one of root's Podman containers, as `podman logs` does.
///
/// A read looks in the journal, where a caller outside the groups `systemd-journal` and `adm` sees none of it. As a step
/// of an approved plan it works for anyone and with any log driver. The journal also has a container's earlier runs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Logs {
    /// As container.list shows it.
    name: ContainerName,
    /// Only lines with this text, in either case, among the last 10,000.
    containing: Option<Line>,
    /// How many of the newest lines. Default: 50.
    limit: Option<Within<1, MAX_LINES>>,
}

impl Read for Logs {
    const NAME: &str = "container.logs";
    const EXAMPLE: &str = r#"{"name": "web", "limit": 100}"#;
    const REACH: Reach = Reach::Journal;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        Ok(self.narrowed(self.in_journal(host)?, &Mask::default()))
    }

    fn plan(&self, plan: &mut Draft) -> Result<Rights> {
        plan.require(Program::Podman)?;
        plan.rate(Risk::Medium);
        plan.tag(Tag::ReadsPrivateData);
        Ok(Rights::Root)
    }

    fn run_as_step(&self, host: &dyn Host) -> Result<impl Serialize> {
        let name = &*self.name;
        let driver = Program::Podman.with([
            "container",
            "inspect",
            "--format={{.HostConfig.LogConfig.Type}}",
            name,
        ]);
        let exists = existence(name).observe(host)? == "present";
        let log = if exists && host.query(&driver)?.stdout.trim() != "journald" {
            self.in_podman(host)?
        } else {
            self.in_journal(host)?
        };
        if !exists && log["entries"] == json!([]) {
            return Err(Refusal::invalid(
                format!("there is no container {name}, and the journal has nothing of one"),
                "see container.list",
            ));
        }

        // A program may print its environment, with the values that an approver typed.
        let variables = host
            .text(&environment_file(&unit_of(name)))
            .unwrap_or_default();
        let values = variables
            .lines()
            .filter_map(|line| Some(line.split_once('=')?.1));
        Ok(self.narrowed(log, &Mask::of_values(values)))
    }
}

impl Logs {
    fn limit(&self) -> u32 {
        self.limit.map_or(50, Within::get)
    }

    fn lines_to_fetch(&self) -> u32 {
        if self.containing.is_some() {
            MAX_LINES
        } else {
            self.limit()
        }
    }

    fn in_journal(&self, host: &dyn Host) -> Result<Value> {
        // Any user can write an entry with a container's name, but only the journal sets `_UID`.
        let matches = [format!("CONTAINER_NAME={}", self.name), "_UID=0".into()];
        journal::entries(host, &journal::newest(self.lines_to_fetch()).args(matches))
    }

    fn in_podman(&self, host: &dyn Host) -> Result<Value> {
        let logs = Program::Podman
            .with(["logs", "--timestamps"])
            .option("--tail", Some(self.lines_to_fetch()))
            .arg(&self.name);
        let output = host.query(&logs)?;
        let errors = output.stderr.clone();
        let both = output.text()? + "\n" + &errors;
        let mut lines: Vec<(Timestamp, &str)> = both
            .lines()
            .filter_map(|line| {
                let (time, message) = line.split_once(' ')?;
                Some((time.parse().ok()?, message))
            })
            .collect();
        lines.sort_by_key(|(time, _)| *time);
        let entries = lines
            .iter()
            .map(|(time, message)| json!({"time": time, "message": message}));
        Ok(json!({"entries": entries.collect::<Vec<_>>()}))
    }

    /// Masks before it searches, or guesses at a secret could be confirmed.
    fn narrowed(&self, mut log: Value, mask: &Mask) -> Value {
        let wanted = self
            .containing
            .as_deref()
            .unwrap_or_default()
            .to_lowercase();
        let mut entries = Vec::new();
        for entry in log["entries"].as_array().into_iter().flatten() {
            let message = entry["message"].as_str().unwrap_or_default();
            let message = mask.apply_to_output(message.trim_end_matches(['\r', '\n']));
            if message.to_lowercase().contains(&wanted) {
                entries.push(json!({"time": entry["time"], "message": message}));
            }
        }
        let start = entries.len().saturating_sub(self.limit() as usize);
        log["entries"] = json!(entries[start..]);
        log
    }
}
