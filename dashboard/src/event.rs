//! A row of either log, as the API gives it.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use sysknife_audit::Row;
use sysknife_base::text::clipped;

use crate::Dashboard;
use crate::reasons::Reason;
use crate::store::{Found, Kind, Log, Verdict};

/// What [`summary`] and the page add to the row of a prompt, a result or a description.
pub const WORDS_OF_RESULTS: &str =
    "result description prompt it, nothing found after ms b kb mb gb";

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
    /// Why a call was flagged.
    pub reasons: Vec<Reason>,
    pub txn: Option<String>,
    pub session: String,
    pub project: String,
    /// The id of the attack chain that it is the latest step of.
    pub chain: Option<String>,
    /// As it is signed.
    pub row: Value,
}

impl Event {
    pub fn of(found: &Found, dashboard: &Dashboard) -> Option<Self> {
        let Row {
            seq,
            time,
            event: row,
            ..
        } = Row::<Value>::of(&found.line()).filter(|row| row.seq == found.seq)?;
        let Found { log, entry, .. } = *found;
        let store = dashboard.store();
        let agent = store.names.agents.get(entry.agent).clone();
        let tool = store.names.tools.get(entry.tool).clone();
        let rules = store.names.rules.get(entry.rules).clone();
        let session = &store.sessions.all()[usize::from(entry.session)];
        let project = session.project().to_owned();
        let session = session.id.clone();
        drop(store);
        // A result's findings say more than its rules do.
        let is_explained = entry.is_flagged() && entry.kind == Kind::Call;
        let explained = rules.iter().filter(|_| is_explained);
        let reasons = explained
            .filter_map(|rule| {
                dashboard
                    .reasons
                    .find(rule, row["cwd"].as_str(), &dashboard.guard)
            })
            .collect();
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
            chain: crate::chains::id_in(&row),
            reasons,
            session,
            project,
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
        let label = self
            .verdict
            .map_or("", |verdict| Verdict::LABELS[verdict as usize]);
        let mut shown = format!(
            "{label} {} {}/{} {}",
            self.agent, self.server, self.tool, self.summary
        );
        for reason in &self.reasons {
            shown += &format!(" Why: {} Instead: {}", reason.why, reason.instead);
        }
        has(&self.row, word)
            || has(&serde_json::json!(self.kind), word)
            || shown.to_lowercase().contains(word)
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
        "call" => [
            text("command"),
            text("subject"),
            list("paths"),
            list("hosts"),
        ]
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
        "planned" => format!("Asked for the change {}", text("txn")),
        "read" => arguments().collect::<Vec<_>>().join(" "),
        "refused" => text("cause"),
        "proposed" => {
            let steps = row["steps"].as_array().into_iter().flatten().take(8);
            let actions: Vec<_> = steps.map(|step| words(&step["action"])).collect();
            let proposed = format!("Proposed {} ({})", text("txn"), actions.join(", "));
            match text("reason") {
                reason if reason.is_empty() => proposed,
                reason => format!("{proposed}: {reason}"),
            }
        }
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
