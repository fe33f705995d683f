//! A call, from its scope and score to its row in the journal.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;
use sysknife_base::Result;
use sysknife_base::text::clipped;
use sysknife_protocol::TxnId;
use sysknife_shell::Effect;

use super::channel::{CallContext, Channel, Checked, Origin, RowDetails, Site, Standing};
use super::enforce::Decision;
use super::queue::JournalQueue;
use super::recover::Pass;
use super::scheduling::Turn;
use super::screen::ScreenedCall;
use super::stopped::{Rejection, Stopped};
use crate::call::{CallKind, ToolCall};
use crate::flow::CallTraits;
use crate::guard::Guard;
use crate::journal::{Disposition, Ending, Entry, Event, Kept};
use crate::judgement::Judgement;
use crate::restore_points::{Recorded, Subject};
use crate::verdict::Verdict;
use crate::{Folders, handoffs};

const MAX_PATHS: usize = 32;
const MAX_HOSTS: usize = 16;

/// A call that is recorded, and may go on. Only [`Guard::admit`] makes one, from the outcome of writing its row.
pub struct Admitted {
    record: Record,
    pub(super) context: Arc<CallContext>,
    decision: Decision,
    masked_arguments: Option<String>,
    notice: Option<String>,
    started: Instant,
    scan_nanoseconds: AtomicU64,
}

/// Where a call is recorded.
#[derive(Clone, Copy)]
enum Record {
    /// In the journal's row with this `seq`.
    Journal(u64),
    /// It is a request to the daemon, which logs it, and the guard has found nothing to add.
    DaemonLog,
}

/// A call on which the guard has decided. It has no row yet, and has paid nothing.
struct Decided {
    context: Arc<CallContext>,
    judgement: Judgement,
    decision: Decision,
    masked_arguments: Option<String>,
    recorded: Recorded,
}

impl Guard {
    /// Decides whether a call may run, and journals that. Nothing may run without the value that this returns.
    ///
    /// On a channel with a queue, calls are admitted in the order in which they come, but one that has to wait for
    /// long lets the others go ahead.
    pub async fn admit(
        &self,
        call: ToolCall,
        channel: &mut impl Channel,
    ) -> Result<Admitted, Stopped> {
        let scheduling = channel.scheduling();
        let turn = scheduling.turn().await;
        let (mut decided, turn) = turn.during(self.decide(call, channel)).await?;

        // Others may have passed while this call waited. From here to the payment none can, so quotas are exact.
        if decided.decision.goes_on()
            && let Err(objection) = channel.check_quota(&decided.context.call)
        {
            decided.judgement = *objection;
            decided.decision = self
                .settle(&decided.context, &decided.judgement, channel)
                .await;
        }
        let admitted = self.record(decided, &turn, channel).await?;
        channel.pay();
        drop(turn);
        Ok(admitted)
    }

    /// Puts a question of the channel's own to a person, such as whether to accept changed tools. Returns the hold
    /// whose approval it has spent.
    pub async fn ask_person(
        &self,
        question: ToolCall,
        judgement: Judgement,
        channel: &mut impl Channel,
    ) -> Result<Option<TxnId>, Stopped> {
        let context = Arc::new(CallContext {
            call: question,
            traits: CallTraits::default(),
            origin: channel.origin(),
        });
        let decision = self.settle(&context, &judgement, channel).await;
        let decided = Decided {
            context,
            judgement,
            decision,
            masked_arguments: None,
            recorded: Recorded::default(),
        };
        let scheduling = channel.scheduling();
        let turn = scheduling.turn().await;
        let admitted = self.record(decided, &turn, channel).await?;
        Ok(admitted.decision.txn)
    }

    /// Journals that a message is blocked before it could be judged. The answer does not wait for the row.
    pub fn reject(
        &self,
        call: &ToolCall,
        judgement: &Judgement,
        origin: &Origin,
        queue: &JournalQueue,
    ) -> Box<Rejection> {
        let decision = Decision::blocked(call, judgement);
        let details = RowDetails::default();
        let row = self.call_row(call, origin, judgement, &decision, details);
        queue.record_soon(Event::Call(row));
        rejection(decision, judgement)
    }

    /// The judgement that `admit` would enforce. It is for `fuzz/`, which must start no dry-run.
    #[doc(hidden)]
    pub fn foresee(&self, call: ToolCall, origin: Origin) -> Result<Judgement> {
        let (judgement, traits) = self.assess(&call, &Value::Null);
        let context = CallContext {
            call,
            traits,
            origin,
        };
        let screened = self.screen(&context, &Value::Null, judgement)?;
        Ok(screened.judgement)
    }

    /// Task, score, content, hold and restore point, in that order. The last three may wait.
    async fn decide(&self, call: ToolCall, channel: &mut impl Channel) -> Result<Decided, Stopped> {
        self.prune_journal(channel).await;
        let assessed = self.assess_within_scope(&call, channel);
        let is_in_scope = assessed.is_ok();
        let (mut judgement, traits) = assessed.unwrap_or_else(|objection| {
            let traits = CallTraits::of(&call, &objection, channel.definition(&call.tool));
            (*objection, traits)
        });
        let mut origin = channel.origin();
        if origin.run.is_some() {
            origin.handoff = handoffs::claim(&self.folders, &call);
        }
        let context = Arc::new(CallContext {
            call,
            traits,
            origin,
        });

        let mut masked_arguments = None;
        if is_in_scope {
            let screened = self.screen_call(&context, judgement, channel).await;
            let screened = screened.map_err(Stopped::FlowHistory)?;
            judgement = screened.judgement;
            masked_arguments = screened.masked_arguments;
        }
        match channel.standing(&context.call, context.traits.impact) {
            Ok(Standing::Continued) if judgement.verdict.needs_a_person() => {
                judgement.verdict = Verdict::Allow;
            }
            Ok(Standing::Replayed) => judgement.verdict = Verdict::Allow,
            Ok(Standing::New | Standing::Continued) => {}
            Err(objection) => judgement = *objection,
        }

        let pass = match channel.site(&context.call) {
            Site::Here => self.pass_if_recoverable(subject(&context, &judgement)),
            Site::Unknown => None,
        };
        if pass.is_some() {
            judgement.verdict = Verdict::Allow;
        }
        let (decision, saved) = match pass {
            Some(Pass::Saved(recorded)) => (
                Decision::without_question(Disposition::Saved),
                Some(recorded),
            ),
            Some(Pass::NothingAtStake) => (Decision::without_question(Disposition::Passed), None),
            None => (self.settle(&context, &judgement, channel).await, None),
        };
        let mut recorded = Recorded::default();
        if decision.goes_on() {
            let tracked = self.track(&context, channel).await;
            tracked.map_err(Stopped::FlowHistory)?;
            recorded = match saved {
                Some(saved) => saved,
                None => self.keep_copy(&context, &judgement, channel).await,
            };
        }
        Ok(Decided {
            context,
            judgement,
            decision,
            masked_arguments,
            recorded,
        })
    }

    /// Takes a restore point, if the call may write.
    async fn keep_copy(
        &self,
        context: &Arc<CallContext>,
        judgement: &Judgement,
        channel: &impl Channel,
    ) -> Recorded {
        if !self.wants_restore_point(&context.call, &context.traits, judgement) {
            return Recorded::default();
        }
        if channel.scheduling().is_blocking() {
            return self.take_restore_point(subject(context, judgement));
        }
        let context = Arc::clone(context);
        let judgement = judgement.clone();
        self.on_another_thread(move |guard| guard.take_restore_point(subject(&context, &judgement)))
            .await
    }

    fn assess_within_scope(
        &self,
        call: &ToolCall,
        channel: &mut impl Channel,
    ) -> Checked<(Judgement, CallTraits)> {
        channel.check_scope(call)?;
        let (mut judgement, traits) =
            self.assess_at(call, channel.definition(&call.tool), channel.site(call));
        // Under `sysknife run`, the kernel limits whatever is typed.
        if let Some(command) = &call.command
            && !channel.sees_input()
            && self.folders.confined_to.is_none()
        {
            judgement.object_to_prompt(command, self.policy.mode);
        }
        channel.check_effects(call, &judgement.effects)?;
        Ok((judgement, traits))
    }

    /// What the call does and what it is, apart from its content and the calls before it.
    pub(crate) fn assess(&self, call: &ToolCall, definition: &Value) -> (Judgement, CallTraits) {
        self.assess_at(call, definition, Site::Unknown)
    }

    pub(super) fn assess_at(
        &self,
        call: &ToolCall,
        definition: &Value,
        site: Site,
    ) -> (Judgement, CallTraits) {
        let mut judgement = self.judge_at(call, site);
        judgement.effects.extend_from_slice(&call.effects);
        let traits = CallTraits::of(call, &judgement, definition);
        if call.kind.is_for_the_daemon() {
            // The daemon decides what may be read or changed. The guard's rules only say what kind of file it is.
            judgement = judgement.without_objections();
        }
        (judgement, traits)
    }

    async fn screen_call(
        &self,
        context: &Arc<CallContext>,
        judgement: Judgement,
        channel: &impl Channel,
    ) -> Result<ScreenedCall> {
        if context.call.kind == CallKind::PlanStep {
            return Ok(self.screen_masks(&context.call, judgement));
        }
        let definition = channel.definition(&context.call.tool);
        let screen = || self.screen(context, definition, judgement.clone());
        if let Some(screened) = channel.scheduling().attempt(screen) {
            return screened;
        }
        let context = Arc::clone(context);
        let definition = definition.clone();
        self.on_another_thread(move |guard| guard.screen(&context, &definition, judgement))
            .await
    }

    /// Enforces the verdict, which may hold the call or spend its approval.
    async fn settle(
        &self,
        context: &Arc<CallContext>,
        judgement: &Judgement,
        channel: &impl Channel,
    ) -> Decision {
        let enforce = || self.enforce(&context.call, judgement, &context.origin);
        let decision = match channel.scheduling().attempt(enforce) {
            Some(decision) => decision,
            None => {
                let context = Arc::clone(context);
                let judgement = judgement.clone();
                self.on_another_thread(move |guard| {
                    guard.enforce(&context.call, &judgement, &context.origin)
                })
                .await
            }
        };
        if let Some(hold) = &decision.new_hold {
            channel.announce(hold);
        }
        decision
    }

    async fn track(&self, context: &Arc<CallContext>, channel: &impl Channel) -> Result<()> {
        if let Some(tracked) = channel.scheduling().attempt(|| self.track_call(context)) {
            return tracked;
        }
        let context = Arc::clone(context);
        self.on_another_thread(move |guard| guard.track_call(&context))
            .await
    }

    /// Writes the call's row, whatever was decided. This is the only place that makes an `Admitted`.
    async fn record(
        &self,
        decided: Decided,
        turn: &Turn<'_>,
        channel: &mut impl Channel,
    ) -> Result<Admitted, Stopped> {
        let Decided {
            context,
            judgement,
            decision,
            masked_arguments,
            recorded,
        } = decided;
        let CallContext { call, origin, .. } = &*context;
        let record = if call.kind.is_for_the_daemon() && judgement.report.findings.is_empty() {
            Record::DaemonLog
        } else {
            let mut details = RowDetails {
                subject: None,
                continues: call.subject.is_some(),
                paths: paths_of(&judgement),
                hosts: hosts_of(&judgement),
            };
            channel.describe(call, &mut details);
            let row = Entry {
                kept: recorded.kept,
                ..self.call_row(call, origin, &judgement, &decision, details)
            };
            let written = turn.record(&self.folders, Event::Call(row)).await;
            Record::Journal(written.map_err(Stopped::Journal)?)
        };
        if !decision.goes_on() {
            return Err(Stopped::Rejected(rejection(decision, &judgement)));
        }
        Ok(Admitted {
            record,
            context,
            decision,
            masked_arguments,
            notice: recorded.notice,
            started: Instant::now(),
            scan_nanoseconds: AtomicU64::new(0),
        })
    }

    fn call_row(
        &self,
        call: &ToolCall,
        origin: &Origin,
        judgement: &Judgement,
        decision: &Decision,
        details: RowDetails,
    ) -> Entry {
        Entry {
            client: origin.client.clone(),
            session: origin.session_for_rows(),
            server: call.server.clone(),
            run: origin.run.clone(),
            subject: details.subject,
            continues: details.continues,
            tool: clipped(&call.tool, 200),
            replaces: origin.handoff.as_ref().and_then(|handoff| handoff.replaces),
            cwd: clipped(&self.cwd, 500),
            project: Some(self.project_for_rows()).filter(|project| *project != self.cwd),
            sandbox: Folders::sandbox(),
            confined: self.folders.confined_to.is_some(),
            command: call.command.as_ref().map(|_| call.outline()),
            paths: details.paths,
            // A call may have been stopped for a secret in the host's name.
            hosts: if decision.goes_on() {
                details.hosts
            } else {
                Vec::new()
            },
            score: judgement.score,
            level: judgement.level,
            rules: judgement.rules(),
            verdict: judgement.verdict,
            outcome: decision.disposition,
            txn: decision.txn.clone(),
            kept: Kept::default(),
            report: judgement.report.clone(),
        }
    }

    pub(super) fn project_for_rows(&self) -> String {
        clipped(self.project.as_ref().unwrap_or(&self.cwd), 500)
    }
}

impl Admitted {
    pub fn call(&self) -> &ToolCall {
        &self.context.call
    }

    pub fn origin(&self) -> &Origin {
        &self.context.origin
    }

    /// `Passed`, `Saved`, `Released`, or `Asked` if the client must still ask its user.
    pub fn disposition(&self) -> Disposition {
        self.decision.disposition
    }

    /// A warning, or the reason for asking. Empty if there is nothing to say.
    pub fn message(&self) -> &str {
        &self.decision.message
    }

    /// For the user, if the call has no restore point or one that lacks more than it should.
    pub fn notice(&self) -> Option<&str> {
        self.notice.as_deref()
    }

    /// The JSON to send in place of the arguments, if something in them is masked.
    pub fn masked_arguments(&self) -> Option<&str> {
        self.masked_arguments.as_deref()
    }

    /// Journals what became of the call. Nothing waits for this row.
    pub fn end(&self, outcome: Ending, queue: &JournalQueue) {
        let Some(call) = self.seq() else {
            return;
        };
        let scan_nanoseconds = self.scan_nanoseconds.load(Ordering::Relaxed);
        queue.record_soon(Event::CallEnded {
            call,
            outcome,
            milliseconds: self.started.elapsed().as_millis() as u64,
            scan_microseconds: (scan_nanoseconds > 0).then_some(scan_nanoseconds / 1000),
        });
    }

    /// The `seq` of its row, unless that tells of an objection.
    pub fn plain_row(&self) -> Option<u64> {
        self.seq()
            .filter(|_| self.disposition() == Disposition::Passed && self.message().is_empty())
    }

    pub(super) fn seq(&self) -> Option<u64> {
        match self.record {
            Record::Journal(seq) => Some(seq),
            Record::DaemonLog => None,
        }
    }

    pub(super) fn add_scan_time(&self, time: Duration) {
        self.scan_nanoseconds
            .fetch_add(time.as_nanos() as u64, Ordering::Relaxed);
    }
}

fn subject<'a>(context: &'a CallContext, judgement: &'a Judgement) -> Subject<'a> {
    Subject {
        call: &context.call,
        session: context.origin.session.as_deref(),
        judgement,
    }
}

fn rejection(decision: Decision, judgement: &Judgement) -> Box<Rejection> {
    let verdict = match decision.disposition {
        Disposition::Denied => Verdict::Block,
        _ => judgement.verdict,
    };
    Box::new(Rejection {
        disposition: decision.disposition,
        verdict,
        rules: judgement.rules(),
        txn: decision.txn,
        message: decision.message,
    })
}

/// The paths that were objected to, and then the others that the call touches.
fn paths_of(judgement: &Judgement) -> Vec<String> {
    let objected = judgement
        .objections()
        .iter()
        .filter_map(|finding| finding.path.as_ref());
    let touched = judgement.effects.iter().filter_map(|effect| match effect {
        Effect::File { path, .. } => Some(path),
        Effect::Network { .. } => None,
    });
    let mut paths = Vec::new();
    for path in objected.chain(touched) {
        let path = clipped(path, 500);
        if paths.len() < MAX_PATHS && !paths.contains(&path) {
            paths.push(path);
        }
    }
    paths
}

fn hosts_of(judgement: &Judgement) -> Vec<String> {
    let mut found = BTreeSet::new();
    for effect in &judgement.effects {
        if let Effect::Network { hosts, .. } = effect {
            let is_plain = |host: &&String| {
                let is_allowed =
                    |character: char| character.is_alphanumeric() || ".-_:[]".contains(character);
                !host.is_empty() && host.chars().all(is_allowed)
            };
            // Others are known only once the command runs.
            found.extend(hosts.iter().filter(is_plain).map(|host| clipped(host, 253)));
        }
    }
    found.into_iter().take(MAX_HOSTS).collect()
}
