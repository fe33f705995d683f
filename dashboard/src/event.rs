//! A row of either log, as the API gives it.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use sysknife_audit::Row;
use sysknife_base::text::clipped;

use crate::store::{Found, Kind, Log, Verdict};

#[derive(Serialize)]
pub struct Event {
    pub id: String,
    pub log: Log,
    pub seq: u64,
    pub time: Timestamp,
    pub kind: Kind,
    pub verdict: Option<Verdict>,
    pub outcome: String,
    pub score: u8,
    pub agent: String,
    pub server: String,
    pub tool: String,
    pub summary: String,
    pub rules: Vec<String>,
    pub txn: Option<String>,
    /// As it is signed.
    pub row: Value,
}

impl Event {
    pub fn of(found: Found, line: &[u8]) -> Option<Self> {
        let Row {
            seq,
            time,
            event: row,
            ..
        } = Row::<Value>::of(line).filter(|row| row.seq == found.seq)?;
        let Found {
            log,
            entry,
            agent,
            tool,
            rules,
            ..
        } = found;
        let outcome = ["outcome", "state", "type"]
            .iter()
            .find_map(|key| row[key].as_str())
            .unwrap_or_default();
        Some(Self {
            id: format!("{}{seq}", if log == Log::Journal { 'j' } else { 'd' }),
            kind: entry.kind,
            verdict: entry.verdict,
            outcome: outcome.replace('_', " "),
            score: entry.score,
            server: tool.server,
            tool: tool.name,
            summary: clipped(&summary(&row), 400),
            txn: row["txn"].as_str().map(String::from),
            log,
            seq,
            time,
            agent,
            rules,
            row,
        })
    }

    /// `word` is in lower case. Names of fields do not count.
    pub fn mentions(&self, word: &str) -> bool {
        fn has(value: &Value, word: &str) -> bool {
            match value {
                Value::String(text) => text.to_lowercase().contains(word),
                Value::Array(items) => items.iter().any(|item| has(item, word)),
                Value::Object(members) => members.values().any(|member| has(member, word)),
                _ => false,
            }
        }
        has(&self.row, word)
            || format!("{} {}/{}", self.agent, self.server, self.tool)
                .to_lowercase()
                .contains(word)
    }
}

fn summary(row: &Value) -> String {
    let text = |name: &str| row[name].as_str().unwrap_or_default().to_owned();
    let words = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), String::from)
    };
    let list = |name: &str| {
        row[name]
            .as_array()
            .into_iter()
            .flatten()
            .take(8)
            .map(words)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let arguments = || {
        row["call"]["args"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| format!("{name}={}", words(value)))
    };
    let size = sysknife_base::text::size(row["bytes"].as_u64().unwrap_or(0));
    match &*text("type") {
        "call" => [text("command"), text("subject"), list("paths")]
            .into_iter()
            .find(|subject| !subject.is_empty())
            .unwrap_or_default(),
        "inspected" => row["findings"][0]["why"].as_str().map_or_else(
            || format!("{size}, nothing found"),
            |why| format!("It {why}"),
        ),
        "call_ended" => format!(
            "{} after {} ms",
            text("outcome").replace('_', " "),
            row["milliseconds"]
        ),
        "tools_pinned" => format!(
            "Pinned {} tools",
            row["sha256"].as_object().map_or(0, |tools| tools.len())
        ),
        "hold_approved" => {
            format!(
                "Approved {}{}",
                text("txn"),
                if row["covers_rules"] == true {
                    ", for an hour"
                } else {
                    ""
                }
            )
        }
        "hold_denied" | "denied" | "rejected" => {
            format!("Denied {} {}", text("txn"), text("reason"))
        }
        "rewound" => format!("Rewound {} to {}", text("project"), text("to")),
        "allowance_added" => format!("Always allowed in {}: {}", text("project"), text("outline")),
        "allowance_removed" => format!("No longer always allows {}", text("txn")),
        "journal_pruned" => format!("Deleted the rows before {}", row["first_kept"]),
        "confined" => format!("Confined {} to {}", text("program"), text("project")),
        "change_undone" if row["failure"].is_null() => {
            format!("Undid a change to {}", text("path"))
        }
        "change_undone" => format!("Could not undo a change to {}", text("path")),
        "trusted" => format!("Trusted {}", text("path")),
        "distrusted" => format!("No longer trusts {}", text("path")),
        "trail_cleared" => "Cleared chains and fingerprints".into(),
        "grant_ended" => "a grant to read was ended early".into(),
        "log_checked" | "journal_checked" => "doctor checked that a row can be written".into(),
        "read" => arguments().collect::<Vec<_>>().join(" "),
        "refused" => text("cause"),
        "proposed" => format!("Proposed {}: {}", text("txn"), text("reason")),
        "approved" | "endorsed" => format!("Approved {} ({})", text("txn"), text("method")),
        "confirmed" => format!("Confirmed {} ({})", text("txn"), text("method")),
        "started" => format!("Started {}", text("txn")),
        "applied" => format!("Applied {}, which awaits confirmation", text("txn")),
        "ended" => format!(
            "{} {}: {}",
            text("txn"),
            text("state").replace('_', " "),
            text("message")
        ),
        "daemon_started" => format!("The daemon started, version {}", text("version")),
        "opened" => format!("A new segment on {}", text("host")),
        other => other.replace('_', " "),
    }
}
