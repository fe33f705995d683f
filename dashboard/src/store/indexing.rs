//! From a stored line to its entry.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use sysknife_audit::Row;
use sysknife_base::text::clipped;

use super::sessions::Source;
use super::{Entry, Kind, Log, Store, Tool, Verdict};

pub const DAEMON: &str = "sysknifed";
/// A client calls itself by a longer name over MCP than in its hooks.
const CLIENTS: [&str; 7] = [
    "claude",
    "codex",
    "gemini",
    "copilot",
    "cursor",
    "windsurf",
    "antigravity",
];
/// How far back a call's end is compared with the rows of results.
const RECENT_RESULTS: usize = 64;

/// Only what the index needs of an event of either log, so that one from a later release is listed too.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    client: String,
    by: Option<Named>,
    server: String,
    tool: String,
    request: String,
    direction: Option<Kind>,
    score: u8,
    #[serde(borrow)]
    verdict: Option<&'a RawValue>,
    #[serde(borrow)]
    outcome: Cow<'a, str>,
    rules: Vec<String>,
    findings: Vec<Named>,
    chain: Option<IgnoredAny>,
    would: Option<IgnoredAny>,
    scan_microseconds: Option<u64>,
    /// The number of a proxied call, or the daemon's read.
    #[serde(borrow)]
    call: Option<&'a RawValue>,
    session: Option<String>,
    run: Option<String>,
    sandbox: Option<String>,
    project: Option<String>,
    cwd: Option<String>,
    confined: bool,
    hosts: Vec<String>,
    txn: Option<String>,
    undoes: Option<String>,
    replaces: Option<u64>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(alias = "rule", alias = "action")]
    name: String,
}

/// Made without the store's lock.
pub struct Summary {
    pub seq: u64,
    entry: Entry,
    agent: String,
    tool: Tool,
    rules: Vec<String>,
    answers: Option<Answers>,
    source: Source,
    txn: Option<String>,
    effect: Option<Effect>,
}

/// What a row means for others.
enum Effect {
    /// It is the proxy's row for the call of the hook's row with this `seq`.
    Replaces(u64),
    /// A person has approved its hold, or has denied it, perhaps after approving it.
    Releases(bool),
    /// Its transaction undoes this one.
    Undoes(String),
    ClearsChains,
}

/// Which proxied call a row belongs to, by that call's `seq`.
enum Answers {
    /// The row is about the call's result.
    ResultOf(u64),
    /// The row says that the call has ended.
    EndOf(u64),
}

impl Summary {
    /// None for what is no row.
    pub fn of(line: &[u8], offset: u64) -> Option<Self> {
        let Row {
            seq,
            time,
            event: fields,
            ..
        } = Row::<Fields>::of(line)?;
        let said: Option<Verdict> = fields
            .verdict
            .and_then(|raw| serde_json::from_str(raw.get()).ok());
        let judged = match &*fields.outcome {
            "released" | "saved" => Verdict::Allow,
            "denied" => Verdict::Block,
            "held" | "asked" => Verdict::Quarantine,
            "warned" => Verdict::Warn,
            _ if said == Some(Verdict::Sanitize) => Verdict::Sanitize,
            _ if fields.would.is_some()
                || said == Some(Verdict::Allow) && !fields.rules.is_empty() =>
            {
                Verdict::Warn
            }
            _ => Verdict::Allow,
        };
        let (kind, verdict) = match &*fields.r#type {
            "call" => (Kind::Call, Some(judged)),
            "inspected" => (fields.direction.unwrap_or(Kind::Result), Some(judged)),
            "call_ended" => (
                Kind::Result,
                fields.scan_microseconds.map(|_| Verdict::Allow),
            ),
            "read" => (Kind::Read, Some(Verdict::Allow)),
            "refused" => (Kind::Call, Some(Verdict::Block)),
            "planned" | "proposed" | "started" | "applied" | "ended" => (Kind::Change, None),
            "hold_approved" | "hold_denied" | "trusted" | "distrusted" | "trail_cleared"
            | "rewound" => (Kind::Decision, None),
            "allowance_added" | "allowance_removed" => (Kind::Decision, None),
            "endorsed" | "approved" | "denied" | "confirmed" | "rejected" => (Kind::Decision, None),
            _ => (Kind::System, None),
        };
        let action = match fields.call {
            Some(raw) if kind == Kind::Read => serde_json::from_str::<Named>(raw.get()).ok(),
            _ => None,
        };
        let name = match action {
            Some(action) => action.name,
            None if fields.tool.is_empty() => fields.request,
            None => fields.tool,
        };
        let server = if fields.by.is_some() && !name.is_empty() {
            DAEMON
        } else {
            &fields.server
        };
        let mut rules = fields.rules;
        rules.extend(fields.findings.into_iter().map(|finding| finding.name));
        rules.sort();
        rules.dedup();
        let entry = Entry {
            second: time.as_second().try_into().unwrap_or(0),
            millisecond: time.subsec_millisecond().unsigned_abs() as u16,
            offset: offset.try_into().ok()?,
            length: line.len() as u32,
            number: 0,
            agent: 0,
            tool: 0,
            rules: 0,
            session: 0,
            scan_microseconds: fields.scan_microseconds.map_or(0, |time| {
                u16::try_from(time.saturating_add(1)).unwrap_or(u16::MAX)
            }),
            score: fields.score,
            has_chain: fields.chain.is_some(),
            kind,
            verdict,
        };
        let answers = fields
            .call
            .and_then(|raw| raw.get().parse().ok())
            .map(|call| {
                if fields.r#type == "call_ended" {
                    Answers::EndOf(call)
                } else {
                    Answers::ResultOf(call)
                }
            });
        let effect = match &*fields.r#type {
            "hold_approved" => Some(Effect::Releases(true)),
            "hold_denied" => Some(Effect::Releases(false)),
            "trail_cleared" => Some(Effect::ClearsChains),
            _ => fields
                .replaces
                .map(Effect::Replaces)
                .or(fields.undoes.map(Effect::Undoes)),
        };
        let source = Source {
            session: fields.session,
            run: fields.run,
            sandbox: fields.sandbox,
            // A person's own rows, such as that of a rewind, are no agent's.
            project: fields
                .project
                .or(fields.cwd)
                .filter(|_| !fields.client.is_empty()),
            is_confined: fields.confined,
            hosts: fields.hosts,
        };
        let agent = match fields.by {
            Some(caller) => caller.name,
            None => agent_of(&fields.client),
        };
        Some(Self {
            seq,
            entry,
            agent,
            tool: Tool {
                server: clipped(server, 80),
                name: clipped(&name, 80),
            },
            rules,
            answers,
            source,
            txn: fields.txn,
            effect,
        })
    }
}

pub fn agent_of(client: &str) -> String {
    let lower = client.to_lowercase();
    CLIENTS
        .into_iter()
        .find(|known| lower.contains(known))
        .map_or_else(|| clipped(client, 60), String::from)
}

impl Store {
    /// `summaries` follow the entries that the segment has.
    pub fn add(&mut self, log: Log, segment: usize, summaries: Vec<Summary>) {
        for Summary {
            seq,
            entry,
            agent,
            tool,
            rules,
            answers,
            source,
            txn,
            effect,
        } in summaries
        {
            let into = &self.segments[log as usize][segment];
            let number = seq
                .checked_sub(into.first_seq)
                .and_then(|number| u32::try_from(number).ok());
            // Only a damaged log is out of order, and its verification says so.
            let Some(number) = number
                .filter(|number| into.entries.last().is_none_or(|last| last.number < *number))
            else {
                continue;
            };
            let names = &mut self.names;
            let mut entry = Entry {
                number,
                session: self.sessions.note(source, &agent, entry.milliseconds()),
                agent: names.agents.number(agent),
                tool: names.tools.number(tool),
                rules: names.rules.number(rules),
                ..entry
            };
            match answers {
                Some(Answers::EndOf(call)) if self.inspected.contains(&call) => continue,
                Some(Answers::EndOf(call)) => {
                    if let Some(started) = self.entry(log, call) {
                        entry.agent = started.agent;
                        entry.tool = started.tool;
                        entry.session = started.session;
                    }
                }
                Some(Answers::ResultOf(call)) => {
                    self.inspected.truncate(RECENT_RESULTS);
                    self.inspected.push_front(call);
                }
                None => {}
            }
            self.segments[log as usize][segment].entries.push(entry);
            match effect {
                Some(Effect::Replaces(hooks)) => self.remove(log, hooks),
                Some(Effect::ClearsChains) => {
                    self.cleared_at = self.cleared_at.max(entry.milliseconds())
                }
                _ => {}
            }
            if let Some(txn) = txn {
                self.add_to_transaction(&txn, (log, seq), entry.session, effect);
            }
        }
    }

    /// The rows of a transaction come in any order, since they are in two logs and the latest are read first.
    fn add_to_transaction(
        &mut self,
        txn: &str,
        row: (Log, u64),
        mut session: u16,
        effect: Option<Effect>,
    ) {
        if let Some(Effect::Undoes(undone)) = &effect {
            session = self.sessions.transaction(undone).session;
        }
        let transaction = self.sessions.transaction(txn);
        let before = (transaction.session, transaction.is_released);
        if transaction.session == 0 {
            transaction.session = session;
        }
        if let Some(Effect::Releases(is_released)) = effect {
            transaction.is_released = is_released;
        }
        let (session, is_released) = (transaction.session, transaction.is_released);
        let changes_earlier_rows = before != (session, is_released) && !transaction.rows.is_empty();
        transaction.rows.push(row);
        let rows = if changes_earlier_rows {
            transaction.rows.clone()
        } else {
            vec![row]
        };
        self.revision += u32::from(changes_earlier_rows);
        for (log, seq) in rows {
            let Some(entry) = self.entry(log, seq) else {
                continue;
            };
            if entry.session == 0 {
                entry.session = session;
            }
            if matches!(entry.verdict, Some(Verdict::Quarantine | Verdict::Released)) {
                entry.verdict = Some(if is_released {
                    Verdict::Released
                } else {
                    Verdict::Quarantine
                });
            }
        }
    }

    fn remove(&mut self, log: Log, seq: u64) {
        if let Some((entries, at)) = self.place_of(log, seq) {
            entries.remove(at);
            self.revision += 1;
        }
    }

    fn entry(&mut self, log: Log, seq: u64) -> Option<&mut Entry> {
        self.place_of(log, seq)
            .map(|(entries, at)| &mut entries[at])
    }

    fn place_of(&mut self, log: Log, seq: u64) -> Option<(&mut Vec<Entry>, usize)> {
        let segment = self.segments[log as usize]
            .iter_mut()
            .rfind(|segment| segment.first_seq <= seq)?;
        let at = segment
            .entries
            .binary_search_by_key(&(seq - segment.first_seq), |entry| entry.number.into())
            .ok()?;
        Some((&mut segment.entries, at))
    }
}
