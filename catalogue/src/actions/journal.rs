mod journald;
mod rotation;
mod space;

use jiff::Timestamp;
use serde_json::Value;

use super::prelude::*;

pub const ACTIONS: Registry = &[
    Action::read::<Search>,
    Action::read::<space::Usage>,
    Action::change::<space::Vacuum>,
    Action::change::<space::Limit>,
    Action::change::<rotation::Rotation>,
];

/// Search the system journal and return the newest matching entries.
///
/// A caller outside the groups `systemd-journal` and `adm` sees only their own entries. As a step of an approved plan
/// it searches everything.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// Only entries from or about this unit.
    unit: Option<UnitName>,
    /// A regular expression for the message; all lower case ignores case.
    pattern: Option<Line>,
    /// This level and worse.
    priority: Option<Priority>,
    /// Such as `1 hour ago`, `yesterday` or `2026-03-01 14:00`.
    since: Option<Line>,
    /// As `since`.
    until: Option<Line>,
    /// Default: 50.
    limit: Option<Within<1, 10_000>>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Priority {
    Emerg,
    Alert,
    Crit,
    Err,
    Warning,
    Notice,
    Info,
    Debug,
}

impl Read for Search {
    const NAME: &str = "journal.search";
    const REACH: Reach = Reach::Journal;
    const EXAMPLE: &str = r#"{"unit": "nginx", "since": "1 hour ago"}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let command = newest(self.limit.map_or(50, Within::get))
            .option("--unit", self.unit.as_ref())
            .option("--grep", self.pattern.as_ref())
            .option("--priority", self.priority.map(|level| level as u8))
            .option("--since", self.since.as_ref())
            .option("--until", self.until.as_ref());
        entries(host, &command)
    }

    fn plan(&self, plan: &mut Draft) -> Result<Rights> {
        plan.require(Program::Journalctl)?;
        plan.rate(Risk::Medium);
        plan.tag(Tag::ReadsPrivateData);
        plan.note(
            "The requester receives these entries, which can hold secrets and other users' data.",
        );
        Ok(Rights::Root)
    }
}

/// The command that lists the newest entries, for [`entries`].
pub(super) fn newest(limit: u32) -> Command {
    Program::Journalctl
        .with([
            "--output=json",
            "--output-fields=MESSAGE,PRIORITY,SYSLOG_IDENTIFIER",
            "--all",
            "--reverse",
        ])
        .option("--lines", Some(limit))
}

/// What `command` finds, oldest first, with a note if the caller may not see everything.
pub(super) fn entries(host: &dyn Host, command: &Command) -> Result<Value> {
    let output = host.query(command)?;
    let partial = ["not seeing messages", "insufficient permissions"]
        .iter()
        .any(|complaint| output.stderr.contains(complaint));
    // Finding nothing is also exit status 1, but without a complaint.
    let lines = if partial || output.stderr.is_empty() {
        output.stdout
    } else {
        output.text()?
    };
    let entries = lines
        .lines()
        .rev()
        .filter_map(|line| serde_json::from_str(line).ok())
        .map(|fields| entry(&fields));
    let mut answer = json!({"entries": entries.collect::<Vec<_>>()});
    if partial {
        answer["note"] = "Only your own entries were searched. To search them all, send this as a step of a plan, \
                or ask to join the group systemd-journal."
                .into();
    }
    Ok(answer)
}

fn entry(fields: &Value) -> Value {
    let number = |name| {
        fields[name]
            .as_str()
            .and_then(|text: &str| text.parse::<i64>().ok())
    };
    // A message that is not clean UTF-8 comes as a list of bytes.
    let bytes = || serde_json::from_value::<Vec<u8>>(fields["MESSAGE"].clone()).unwrap_or_default();
    json!({
        "time": number("__REALTIME_TIMESTAMP").and_then(|micros| Timestamp::from_microsecond(micros).ok()),
        "source": fields["SYSLOG_IDENTIFIER"],
        "priority": number("PRIORITY"),
        "message": fields["MESSAGE"].as_str().map_or_else(|| String::from_utf8_lossy(&bytes()).into(), str::to_owned),
    })
}
