//! Enforcing a verdict, and what the agent is told.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use sysknife_base::text::{clipped, visible};
use sysknife_base::{Refusal, Result};
use sysknife_protocol::{State, Transaction, TxnId};
use sysknife_sandbox::{Job, Limits};
use sysknife_shell::Effect;

use crate::content::{Direction, Source};
use crate::flow::CallTraits;
use crate::holds::strong::Daemon;
use crate::holds::{self, Claim, Delivery, Hold, Holds};
use crate::journal::{Disposition, Entry, Event, Journal};
use crate::{Guard, Judgement, Level, ToolCall, Verdict, policy, waiting};

/// Half of the hook's deadline.
const DRY_RUN_TIME: Duration = Duration::from_secs(10);
const MAX_ROWS: usize = 20;
const MAX_PATHS: usize = 32;
/// A person is shown all of a held call.
const MAX_HELD_BYTES: usize = 1 << 20;

/// Where a call came from, and what can be done there.
pub struct Door<'a> {
    pub client: &'a str,
    pub session: Option<&'a str>,
    /// The client reliably asks its user when it is told to.
    pub can_ask: bool,
    pub socket: &'a Path,
    pub(crate) delivery: Option<Delivery>,
}

impl<'a> Door<'a> {
    pub fn new(client: &'a str, socket: &'a Path) -> Self {
        Self {
            client,
            session: None,
            can_ask: false,
            socket,
            delivery: None,
        }
    }
}

pub struct Decision {
    pub outcome: Disposition,
    /// For the agent. Empty if there is nothing to say.
    pub message: String,
    pub txn: Option<TxnId>,
    /// A hold that nobody has heard of yet.
    pub news: Option<Box<Transaction>>,
}

/// How what is stopped is spoken of.
struct Wording {
    this: &'static str,
    and: &'static str,
    again: &'static str,
    otherwise: &'static str,
}

impl Wording {
    fn of(call: &ToolCall) -> Self {
        let again = "Ask the user to run `COMMAND` in a terminal of their own, then make exactly the same call again.";
        match call.content {
            None => Self {
                this: "this call",
                and: "and nothing ran",
                again,
                otherwise: " Do not look for another way to the same effect.",
            },
            Some(Direction::Prompt) => Self {
                this: "this prompt",
                and: "and the model has not seen it",
                again: "To send it as it is, run `COMMAND` in another terminal, then send it again.",
                otherwise: "",
            },
            Some(_) => Self {
                this: "this result",
                and: "though the call itself ran",
                again,
                otherwise: " Do not look for another way to read it.",
            },
        }
    }
}

impl Decision {
    pub(crate) fn new(outcome: Disposition, message: String, txn: Option<&TxnId>) -> Self {
        Self {
            outcome,
            message,
            txn: txn.cloned(),
            news: None,
        }
    }

    fn held(call: &ToolCall, waiting: Transaction, notes: &str, is_new: bool) -> Self {
        let Wording {
            this,
            and,
            again,
            otherwise,
        } = Wording::of(call);
        let txn = &waiting.txn;
        let command = waiting
            .approve_with
            .as_deref()
            .unwrap_or("sysknife approve");
        let message = format!(
            "sysknife holds {this} as {txn}, {and}.\n{notes}\n{}{otherwise}",
            again.replace("COMMAND", command)
        );
        Self {
            txn: Some(txn.clone()),
            news: is_new.then(|| Box::new(waiting)),
            outcome: Disposition::Held,
            message,
        }
    }

    fn denied(call: &ToolCall, txn: &TxnId, reason: &str) -> Self {
        let Wording {
            this,
            and,
            otherwise,
            ..
        } = Wording::of(call);
        let reason = if reason.is_empty() {
            String::new()
        } else {
            format!(" Their reason: {}", visible(reason))
        };
        let message = format!(
            "A person denied {this} ({txn}), {and}.{reason}\n{}",
            otherwise.trim_start()
        );
        Self::new(Disposition::Denied, message, Some(txn))
    }
}

impl Guard {
    /// The decision is in the journal before it is returned. An error means that the call must not go on.
    pub fn decide(&self, call: &ToolCall, door: &Door) -> Result<Decision> {
        let mut judgement = self.judge(call);
        let nature = CallTraits::of(call, &judgement, &Value::Null);
        self.screen(call, &nature, &Value::Null, None, door, &mut judgement)?;
        let decision = self.enforce(call, &judgement, door);
        Journal::open(&self.folders)?
            .record(&Event::Call(self.entry(call, &judgement, door, &decision)))?;
        if matches!(
            decision.outcome,
            Disposition::Passed | Disposition::Released | Disposition::Asked
        ) {
            self.note_call(
                &Source {
                    call,
                    nature: &nature,
                    direction: Direction::Result,
                },
                door,
            )?;
        }
        Ok(decision)
    }

    /// Holds the call, or spends its approval. The caller journals the [`Self::entry`] before the call goes on.
    pub fn enforce(&self, call: &ToolCall, judgement: &Judgement, door: &Door) -> Decision {
        let said =
            |start: &str, end: &str| format!("sysknife {start}\n{}{end}", judgement.explained());
        let Wording {
            this,
            and,
            otherwise,
            ..
        } = Wording::of(call);
        match judgement.verdict {
            Verdict::Sanitize => Decision::new(Disposition::Passed, String::new(), None),
            Verdict::Allow if judgement.level == Level::Green => {
                Decision::new(Disposition::Passed, String::new(), None)
            }
            Verdict::Allow => Decision::new(
                Disposition::Passed,
                said("is permissive, and only warns:", ""),
                None,
            ),
            Verdict::Hold | Verdict::Quarantine => self
                .leave_to_a_person(call, judgement, door)
                .unwrap_or_else(|Refusal { error, hint, .. }| {
                    let end = format!(
                        "\nIt cannot be held: {}\nhint: {}",
                        visible(&error),
                        visible(&hint)
                    );
                    Decision::new(
                        Disposition::Denied,
                        said(
                            &format!("needs a person's approval for {this}, {and}."),
                            &end,
                        ),
                        None,
                    )
                }),
            Verdict::Block => {
                let end = match otherwise.trim_start() {
                    "" => "\nReword it, or make an exception in the policy.".into(),
                    otherwise => {
                        format!("\n{otherwise} If it is really needed, ask the user to do it.")
                    }
                };
                Decision::new(
                    Disposition::Denied,
                    said(&format!("blocked {this}, {and}."), &end),
                    None,
                )
            }
        }
    }

    fn leave_to_a_person(
        &self,
        call: &ToolCall,
        judgement: &Judgement,
        door: &Door,
    ) -> Result<Decision> {
        waiting::require_leave()?;
        let mut hold = Hold {
            txn: holds::new_id(),
            may_cover_rules: !judgement
                .objections()
                .iter()
                .any(|finding| policy::is_own_rule(&finding.rule)),
            rules: judgement.rules(),
            project: self.project.clone().unwrap_or_else(|| self.cwd.clone()),
            client: door.client.into(),
            call: call.in_full(&self.cwd),
            outline: call.outline(),
            notes: judgement.explained(),
            held_at: Timestamp::now(),
            is_strong: self.policy.holds == policy::Holds::Strong,
            is_content: call.content.is_some(),
            answer: None,
            claim: None,
        };
        if hold.call.len() > MAX_HELD_BYTES {
            return Err(Refusal::limit(
                "a person is shown at most 1 MiB",
                "split it into smaller calls",
            ));
        }
        if hold.is_strong {
            return self.leave_to_the_daemon(call, hold, || self.dry_run(call, judgement), door);
        }
        if let Some(decision) =
            self.earlier_answer(call, &hold, door, &Journal::open(&self.folders)?)?
        {
            return Ok(decision);
        }
        hold.notes += &self.dry_run(call, judgement);
        if door.can_ask {
            return Ok(Decision::new(
                Disposition::Asked,
                format!("sysknife asks a person about this call.\n{}", hold.notes),
                None,
            ));
        }
        // The journal was not locked during the dry-run.
        let lock = Journal::open(&self.folders)?;
        if let Some(decision) = self.earlier_answer(call, &hold, door, &lock)? {
            return Ok(decision);
        }
        Holds(&self.folders).add(&hold, &lock)?;
        Ok(Decision::held(
            call,
            hold.as_transaction(),
            &hold.notes,
            true,
        ))
    }

    /// Spends the approval, if that is the answer.
    fn earlier_answer(
        &self,
        call: &ToolCall,
        new: &Hold,
        door: &Door,
        lock: &Journal,
    ) -> Result<Option<Decision>> {
        let holds = Holds(&self.folders);
        let mut all = holds.all();
        all.retain(|hold| !hold.is_strong);
        let released = |hold: &Hold| {
            Ok(Some(Decision::new(
                Disposition::Released,
                String::new(),
                Some(&hold.txn),
            )))
        };

        let same = all.iter().rfind(|hold| hold.call == new.call);
        if let Some((hold, reason)) = same.and_then(|hold| Some((hold, hold.standing_denial()?))) {
            return Ok(Some(Decision::denied(call, &hold.txn, reason)));
        }
        let cover = |rule| {
            all.iter().find(|hold| {
                hold.is_covering() && hold.project == new.project && hold.rules.contains(rule)
            })
        };
        if let Some([first, ..]) = new
            .rules
            .iter()
            .map(cover)
            .collect::<Option<Vec<_>>>()
            .as_deref()
        {
            return released(first);
        }
        // A link may have changed since, so that the same words now break another rule.
        let Some(hold) = same.filter(|hold| hold.rules == new.rules) else {
            return Ok(None);
        };
        let delivery = match hold.state() {
            State::Proposed => {
                return Ok(Some(Decision::held(
                    call,
                    hold.as_transaction(),
                    &hold.notes,
                    false,
                )));
            }
            State::Approved => door.delivery.clone(),
            State::Succeeded if hold.was_claimed_by_twin_of(door.delivery.as_ref()) => None,
            _ => return Ok(None),
        };
        holds.save(
            &Hold {
                claim: Some(Claim {
                    at: Timestamp::now(),
                    delivery,
                }),
                ..hold.clone()
            },
            lock,
        )?;
        released(hold)
    }

    /// Nothing in the user's own files can release the call.
    fn leave_to_the_daemon(
        &self,
        call: &ToolCall,
        mut hold: Hold,
        dry_run: impl Fn() -> String,
        door: &Door,
    ) -> Result<Decision> {
        let daemon = Daemon::at(door.socket, self.policy.needs_root_daemon)?;
        let holds = Holds(&self.folders);
        let earlier = holds
            .all()
            .into_iter()
            .rfind(|other| other.is_strong && other.call == hold.call);
        let earlier = match earlier {
            Some(earlier) => daemon
                .standing(&earlier.txn)?
                .map(|standing| (standing, earlier.notes)),
            None => {
                // After a dry-run, the hook would have no time left to find out that the daemon is stuck.
                daemon.require_answer()?;
                None
            }
        };
        let table = match &earlier {
            Some((
                Transaction {
                    txn,
                    denial: Some(denial),
                    ..
                },
                _,
            )) => {
                return Ok(Decision::denied(call, txn, &denial.reason));
            }
            Some(_) => String::new(),
            None => dry_run(),
        };
        let answer = daemon.claim(&hold, table.trim_start())?;
        if answer.state == State::Succeeded {
            holds.remove(&answer.txn);
            return Ok(Decision::new(
                Disposition::Released,
                String::new(),
                Some(&answer.txn),
            ));
        }
        let is_new = earlier.is_none();
        hold.notes = earlier.map_or(hold.notes + &table, |(_, notes)| notes);
        hold.txn = answer.txn.clone();
        holds.add(&hold, &Journal::open(&self.folders)?)?;
        Ok(Decision::held(call, answer, &hold.notes, is_new))
    }

    /// On lines of its own, or empty where a dry-run could tell nothing.
    fn dry_run(&self, call: &ToolCall, judgement: &Judgement) -> String {
        // A proxied server may run its commands anywhere.
        let is_telling = judgement
            .objections()
            .iter()
            .all(|finding| finding.is_local)
            && call.files.is_empty()
            && call.server.is_none();
        let (Some(command), Some(project), true) = (&call.command, &self.project, is_telling)
        else {
            return String::new();
        };
        let job = Job {
            command,
            folder: project.as_ref(),
            cwd: self.cwd.as_ref(),
            limits: Limits {
                time: DRY_RUN_TIME,
                ..Limits::default()
            },
            show_output: false,
            is_protected: &|path| self.is_secret(path),
        };
        match sysknife_sandbox::run(&job) {
            Ok(outcome) => format!("\n{}", outcome.table(MAX_ROWS)),
            Err(refusal) => format!("\nThere is no dry-run: {}", visible(&refusal.error)),
        }
    }

    pub fn entry(
        &self,
        call: &ToolCall,
        judgement: &Judgement,
        door: &Door,
        decision: &Decision,
    ) -> Entry {
        let touched = judgement.effects.iter().filter_map(|effect| match effect {
            Effect::File { path, .. } => Some(path),
            Effect::Network { .. } => None,
        });
        let mut paths = Vec::new();
        for path in judgement
            .objections()
            .iter()
            .filter_map(|finding| finding.path.as_ref())
            .chain(touched)
            .map(|path| clipped(path, 500))
        {
            if paths.len() < MAX_PATHS && !paths.contains(&path) {
                paths.push(path);
            }
        }
        Entry {
            client: door.client.into(),
            session: door.session.map(|session| clipped(session, 80)),
            server: call.server.clone(),
            run: None,
            subject: None,
            continues: false,
            tool: clipped(&call.tool, 200),
            cwd: clipped(&self.cwd, 500),
            command: call.command.is_some().then(|| call.outline()),
            paths,
            score: judgement.score,
            level: judgement.level,
            rules: judgement.rules(),
            verdict: judgement.verdict,
            outcome: decision.outcome,
            txn: decision.txn.clone(),
            report: judgement.report.clone(),
        }
    }
}
