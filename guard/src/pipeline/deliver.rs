//! Content on its way to the agent: it passes, is masked, waits for a person, or is refused.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use sysknife_base::Result;
use sysknife_base::text::clipped;

use super::admit::Admitted;
use super::channel::{CallContext, Channel, Masking, Origin};
use super::enforce::Decision;
use super::lasting;
use super::provenance::Provenance;
use super::stopped::{Rejection, Stopped};
use crate::Folders;
use crate::call::ToolCall;
use crate::content::schema::Side;
use crate::content::{Direction, Inspection, Question, Reading, without_half_characters};
use crate::flow::CallTraits;
use crate::guard::Guard;
use crate::journal::{Disposition, Event, Inspected};
use crate::judgement::Judgement;
use crate::policy::content::{LocalText, Settings, TypedPrompts};
use crate::verdict::Verdict;

/// Scanning more than this takes long enough to hold other calls up.
const LARGE_CONTENT_BYTES: usize = 256 << 10;

/// A result, a prompt or a description that the agent is about to read.
#[derive(Clone, Copy)]
pub struct Content<'a> {
    /// Plain text for a prompt, and valid JSON otherwise.
    pub text: &'a str,
    pub direction: Direction,
    /// What the models have made of it. With None, the guard asks them.
    pub reading: Option<&'a Reading>,
}

impl<'a> Content<'a> {
    /// A tool's result, which the models have not read yet.
    pub fn result(json: &'a str) -> Self {
        Self {
            text: json,
            direction: Direction::Result,
            reading: None,
        }
    }
}

/// The form in which content reaches the agent.
pub enum Delivered {
    Unchanged,
    /// This goes on in its place.
    Masked(String),
    /// The client cannot withhold it, so the agent is to be given this warning.
    Warned(String),
    /// The same, and it holds one of the project's secrets, so the person is to be given the `notice`.
    Exposed {
        warning: String,
        notice: String,
    },
}

/// What [`Guard::mask`] has made of content.
pub struct Masked {
    /// The JSON to send instead, if it changes.
    pub json: Option<String>,
    /// An error if the flow history or the journal could not take what was found.
    pub recorded: Result<()>,
}

/// Content on which the guard has decided. It has no row yet.
pub(super) struct ScreenedResult {
    pub decision: Decision,
    /// What goes on in place of the content, if it goes on changed.
    pub masked: Option<String>,
    /// For the person, if the agent is shown a secret.
    pub notice: Option<String>,
    pub row: Inspected,
    scan_time: Duration,
}

impl Guard {
    /// Screens the result of an admitted call. Whatever is found is journalled before this returns.
    pub async fn deliver(
        &self,
        call: &Admitted,
        content: Content<'_>,
        channel: &impl Channel,
    ) -> Result<Delivered, Stopped> {
        let mut screened = self.screen_content(&call.context, content, channel).await?;
        call.add_scan_time(screened.scan_time);
        if screened.row.report.is_notable() {
            screened.row.call = call.seq();
            self.record_content(&screened.row, channel).await?;
        }
        screened.outcome()
    }

    /// Like [`Self::deliver`], for a prompt, or for a result whose call this process did not admit: a client starts
    /// its hook anew for the result. There is a row even without findings, since no other may tell of the call,
    /// unless a proxy has had it too.
    pub async fn deliver_reported(
        &self,
        call: ToolCall,
        content: Content<'_>,
        channel: &impl Channel,
    ) -> Result<Delivered, Stopped> {
        let (_, traits) =
            self.assess_at(&call, channel.definition(&call.tool), channel.site(&call));
        let context = Arc::new(CallContext {
            call,
            traits,
            origin: channel.origin(),
        });
        let mut screened = self.screen_content(&context, content, channel).await?;
        if content.direction == Direction::Prompt {
            screened.row.project = Some(self.project_for_rows());
        }
        if screened.row.report.is_notable() || !channel.was_also_proxied() {
            self.record_content(&screened.row, channel).await?;
        }
        screened.outcome()
    }

    /// Masks whatever is found in content that can be neither held nor asked for again, such as a notice or a list.
    /// `source` only names where it comes from. No model is asked.
    pub async fn mask(
        &self,
        source: ToolCall,
        content: Content<'_>,
        channel: &impl Channel,
    ) -> Masked {
        let context = CallContext {
            traits: CallTraits::of_name_only(&source),
            call: source,
            origin: channel.origin(),
        };
        let scheduling = channel.scheduling();
        let (json, row) = match scheduling.attempt(|| self.mask_with_secrets(&context, content)) {
            Some(found) => found,
            None => {
                self.with_content_on_another_thread(content, move |guard, content| {
                    guard.mask_with_secrets(&context, content)
                })
                .await
            }
        };
        let recorded = match row {
            Ok(Some(row)) => {
                let event = Event::Inspected(row);
                scheduling.record_soon(&self.folders, event).await
            }
            Ok(None) => Ok(()),
            Err(refusal) => Err(refusal),
        };
        Masked { json, recorded }
    }

    /// What to ask the models about a call's result, for a channel that asks ahead of [`Self::deliver`]. None if the
    /// policy names no model.
    pub fn question(&self, call: &Admitted, json: &str) -> Option<Question> {
        self.question_in(&call.context, Content::result(json))
    }

    fn question_in(&self, context: &CallContext, content: Content) -> Option<Question> {
        let settings = self.settings_for_result(context);
        let privacy = context.traits.privacy();
        Question::about(content.text, content.direction, &settings, privacy)
    }

    async fn screen_content(
        &self,
        context: &Arc<CallContext>,
        content: Content<'_>,
        channel: &impl Channel,
    ) -> Result<ScreenedResult, Stopped> {
        let scheduling = channel.scheduling();
        let mut answered = None;
        if content.reading.is_none()
            && !scheduling.is_blocking()
            && let Some(question) = self.question_in(context, content)
        {
            answered = Some(question.answered().await);
        }
        let content = Content {
            reading: content.reading.or(answered.as_ref()),
            ..content
        };

        let schema = &channel.definition(&context.call.tool)["outputSchema"];
        let masking = channel.masking();
        let mut attempted = None;
        if content.text.len() < LARGE_CONTENT_BYTES || scheduling.is_blocking() {
            attempted = scheduling.attempt(|| self.inspect(context, content, schema, masking));
        }
        let screened = match attempted {
            Some(screened) => screened,
            None => {
                let context = Arc::clone(context);
                let schema = schema.clone();
                self.with_content_on_another_thread(content, move |guard, content| {
                    guard.inspect(&context, content, &schema, masking)
                })
                .await
            }
        };
        let screened = screened.map_err(Stopped::FlowHistory)?;
        if let Some(hold) = &screened.decision.new_hold {
            channel.announce(hold);
        }
        Ok(screened)
    }

    async fn record_content(&self, row: &Inspected, channel: &impl Channel) -> Result<(), Stopped> {
        let scheduling = channel.scheduling();
        let turn = scheduling.turn().await;
        let event = Event::Inspected(row.clone());
        let written = turn.record(&self.folders, event).await;
        written.map_err(Stopped::Journal)?;
        Ok(())
    }

    async fn with_content_on_another_thread<T: Send + 'static>(
        &self,
        content: Content<'_>,
        step: impl FnOnce(&Self, Content<'_>) -> T + Send + 'static,
    ) -> T {
        let text = content.text.to_owned();
        let direction = content.direction;
        let reading = content.reading.cloned();
        self.on_another_thread(move |guard| {
            let content = Content {
                text: &text,
                direction,
                reading: reading.as_ref(),
            };
            step(guard, content)
        })
        .await
    }

    /// Runs the detectors, the models and the tool's own `schema` over the content, and decides.
    fn inspect(
        &self,
        context: &CallContext,
        content: Content,
        schema: &Value,
        mut masking: Masking,
    ) -> Result<ScreenedResult> {
        let settings = self.settings_for_result(context);
        let mut inspection = scan(content, &settings);
        // This comes before the models, which are not asked about content that is blocked already.
        if content.direction == Direction::Result
            && settings.local_text == LocalText::Mask
            && inspection.may_have_findings()
        {
            let files = self.shown_files(context);
            match self.provenance(context)? {
                Provenance::Project => inspection.trust_the_project(files),
                Provenance::Machine => inspection.excuse_harmless(files),
                Provenance::Outside => {}
            }
        }
        if content.reading.is_none() {
            inspection.consult(context.traits.privacy());
        }
        if content.direction == Direction::Prompt && settings.typed_prompts == TypedPrompts::Journal
        {
            inspection.trust_the_user();
        }
        if schema.is_object()
            && let Some(whole) = parsed(content.text)
            && !structured(&whole).is_null()
            && whole["isError"] != true
        {
            inspection.check_schema(Side::Result, structured(&whole), schema);
            if inspection.masked_within(schema, structured).is_none()
                && inspection.verdict() == Verdict::Sanitize
            {
                masking = Masking::Impossible;
            }
        }
        let mut screened = self.decide_on_content(context, &inspection, masking)?;
        self.screen_secrets(context, content, masking, &mut screened)?;
        Ok(screened)
    }

    fn decide_on_content(
        &self,
        context: &CallContext,
        inspection: &Inspection,
        masking: Masking,
    ) -> Result<ScreenedResult> {
        let place = match inspection.direction {
            Direction::Prompt => "the prompt",
            _ => "the result",
        };
        let mut judgement = Judgement::default();
        judgement.add_content(inspection, place, masking != Masking::Impossible);

        let unenforced = judgement.report.would.unwrap_or(Verdict::Allow);
        let is_suspect = judgement.verdict.max(unenforced) > Verdict::Sanitize;
        let has_digest = is_suspect || inspection.alarm().is_some();
        let digest = has_digest.then(|| inspection.digest(&context.call));
        let was_released = match &digest {
            Some(digest) => self.is_released(digest)? && judgement.verdict != Verdict::Block,
            None => false,
        };
        let unreleased = if was_released {
            None
        } else {
            digest.as_deref()
        };
        if inspection.direction == Direction::Result {
            self.track_result(context, inspection, unreleased)?;
        }

        let decision = if was_released {
            Decision::released(None)
        } else if masking == Masking::TooLate && judgement.verdict > Verdict::Allow {
            Decision::warned(&judgement)
        } else {
            let mut question = release_request(&context.call, inspection, digest.as_deref());
            question.content_digest = is_suspect.then(|| lasting::digest(context, inspection));
            // A client's own prompt, and its second hook, are only for calls.
            let origin = Origin {
                can_ask: false,
                delivery: None,
                ..context.origin.clone()
            };
            self.enforce(&question, &judgement, &origin)
        };
        if decision.disposition == Disposition::Released
            && let Some(digest) = unreleased
        {
            self.track_release(digest)?;
            if decision.is_allowed_always {
                self.forget_release(digest)?;
            }
        }

        let masked = match decision.disposition {
            _ if masking != Masking::Possible || inspection.is_monitored() => None,
            Disposition::Passed if judgement.verdict == Verdict::Sanitize => {
                inspection.masked(false)
            }
            Disposition::Released => inspection.masked(true),
            _ => None,
        };
        let row = Inspected {
            outcome: decision.disposition,
            txn: decision.txn.clone(),
            ..content_row(context, inspection, judgement)
        };
        Ok(ScreenedResult {
            decision,
            masked,
            notice: None,
            row,
            scan_time: inspection.time,
        })
    }

    /// The masked text, and its row if there is anything to report.
    pub(super) fn mask_findings(
        &self,
        context: &CallContext,
        content: Content,
    ) -> (Option<String>, Result<Option<Inspected>>) {
        let settings = self.settings_for(&context.call);
        let inspection = scan(content, &settings);
        if inspection.findings().next().is_none() && inspection.unheard.is_empty() {
            return (None, Ok(None));
        }
        let mut judgement = Judgement::default();
        judgement.add_content(&inspection, "the text", true);
        judgement.verdict = judgement.verdict.min(Verdict::Sanitize);
        let masked = match judgement.verdict {
            Verdict::Sanitize => inspection.masked(false),
            _ => None,
        };
        // Only for a result: a list is fetched at each start, and would open a chain each time.
        if content.direction == Direction::Result {
            let is_suspect = inspection.verdict() > Verdict::Sanitize;
            let digest = is_suspect.then(|| inspection.digest(&context.call));
            if let Err(refusal) = self.track_result(context, &inspection, digest.as_deref()) {
                return (masked, Err(refusal));
            }
        }
        let row = content_row(context, &inspection, judgement);
        (masked, Ok(Some(row)))
    }
}

impl ScreenedResult {
    fn outcome(self) -> Result<Delivered, Stopped> {
        let verdict = match self.decision.disposition {
            Disposition::Passed | Disposition::Saved | Disposition::Released => {
                return Ok(self.masked.map_or(Delivered::Unchanged, Delivered::Masked));
            }
            Disposition::Warned => {
                let warning = self.decision.message;
                return Ok(match self.notice {
                    Some(notice) => Delivered::Exposed { warning, notice },
                    None => Delivered::Warned(warning),
                });
            }
            Disposition::Held => Verdict::Quarantine,
            Disposition::Denied | Disposition::Asked => Verdict::Block,
        };
        let notes = self.row.report.findings;
        Err(Stopped::Rejected(Box::new(Rejection {
            disposition: self.decision.disposition,
            verdict,
            rules: notes.into_iter().map(|note| note.rule).collect(),
            txn: self.decision.txn,
            message: self.decision.message,
        })))
    }
}

fn scan<'a>(content: Content<'a>, settings: &'a Settings) -> Inspection<'a> {
    let mut inspection = match content.direction {
        Direction::Prompt => Inspection::of_text(content.text, content.direction, settings),
        _ => Inspection::of_json(content.text, content.direction, settings),
    };
    if let Some(reading) = content.reading {
        inspection.add_reading(reading);
    }
    inspection
}

/// What a person would be asked. `digest` is None for content that no verdict stops.
fn release_request(call: &ToolCall, inspection: &Inspection, digest: Option<&str>) -> ToolCall {
    let subject = digest.map(|digest| {
        let from = match inspection.direction {
            Direction::Prompt => "a prompt".into(),
            _ => format!("the result of {}", call.described()),
        };
        let evidence = inspection.evidence();
        format!("Let the agent read {from}, which holds:\n{evidence}\nDigest: {digest}")
    });
    ToolCall {
        tool: call.tool.clone(),
        server: call.server.clone(),
        subject,
        content: Some(inspection.direction),
        ..ToolCall::default()
    }
}

fn content_row(context: &CallContext, inspection: &Inspection, judgement: Judgement) -> Inspected {
    let CallContext { call, origin, .. } = context;
    Inspected {
        client: origin.client.clone(),
        session: origin.session_for_rows(),
        server: call.server.clone(),
        run: origin.run.clone(),
        project: None,
        sandbox: Folders::sandbox(),
        call: None,
        tool: clipped(&call.tool, 200),
        direction: inspection.direction,
        bytes: inspection.source.len(),
        score: inspection.score(),
        verdict: judgement.verdict,
        outcome: Disposition::Passed,
        txn: None,
        report: judgement.report,
    }
}

fn parsed(json: &str) -> Option<Value> {
    serde_json::from_str(json)
        .or_else(|_| serde_json::from_str(&without_half_characters(json)))
        .ok()
}

/// The part of a result that its schema is for. An MCP task holds its call's result one level down.
fn structured(whole: &Value) -> &Value {
    whole
        .get("structuredContent")
        .unwrap_or(&whole["result"]["structuredContent"])
}
