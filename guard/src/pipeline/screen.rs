//! A call on its way out: what is in its arguments, and what it means after the calls before it.

use serde_json::Value;
use sysknife_base::Result;
use sysknife_shell::UNKNOWN_HOST;

use super::channel::CallContext;
use crate::call::{CallKind, ToolCall};
use crate::chain::{Chain, Hop, Kind, Step, listed};
use crate::content::schema::Side;
use crate::content::{DataKind, Direction, Inspection, Tier};
use crate::flow::{Impact, MIN_SECRET_LENGTH, Scope, Sensitivity, Target, WayOut, masks};
use crate::guard::Guard;
use crate::journal::Note;
use crate::judgement::Judgement;
use crate::policy::content::{Mode, Settings};
use crate::rules::{self, Rule};
use crate::verdict::Verdict;
use crate::words::Words;

/// Arguments that are meant to hold a secret or an address.
const MEANT_FOR_IT: &str = "token password passphrase secret key apikey authorization to cc bcc recipient recipients email phone";

pub(super) struct ScreenedCall {
    pub judgement: Judgement,
    /// The JSON to send in place of the arguments.
    pub masked_arguments: Option<String>,
}

impl Guard {
    /// Adds to `judgement`. `definition` is the tool as its server lists it, or null.
    pub(super) fn screen(
        &self,
        context: &CallContext,
        definition: &Value,
        mut judgement: Judgement,
    ) -> Result<ScreenedCall> {
        let CallContext { call, traits, .. } = context;
        let settings = self.settings_for(call);
        self.inspect_command(context, &settings, &mut judgement);
        let masked_arguments = inspect_arguments(context, definition, &settings, &mut judgement);

        let text = call.all_text();
        if traits.impact == Impact::Changes {
            refuse_masks(&text, &settings, &mut judgement);
            if traits.target != Target::Local
                && let Some(filler) = text.lines().find(|line| masks::is_filler(line))
            {
                object(&mut judgement, &settings, rules::MASK, filler, false);
            }
        }
        if self.holds_known_secret(&text)? || self.sends_project_secret(context, &text)? {
            let stays = traits.way_out.is_none() && traits.target != Target::Remote;
            let rule = if stays {
                rules::SECRET_COPY
            } else {
                rules::SECRET
            };
            object(&mut judgement, &settings, rule, &call.tool, false);
        }
        self.correlate(context, &settings, &mut judgement)?;
        Ok(ScreenedCall {
            judgement,
            masked_arguments,
        })
    }

    /// For a call that a person approves in any case, but might take a mask in for the file's own text.
    pub(super) fn screen_masks(&self, call: &ToolCall, mut judgement: Judgement) -> ScreenedCall {
        refuse_masks(&call.all_text(), &self.settings_for(call), &mut judgement);
        ScreenedCall {
            judgement,
            masked_arguments: None,
        }
    }

    /// The suspected attack chain, if there is one, which a person should know of before approving a plan.
    pub fn caution(&self) -> Result<Option<String>> {
        let window = self.policy.content.window_seconds();
        let (mut hops, _) = self.flow_history().summary(window)?;
        let scope = Scope::of_plan(self.project.as_deref());
        hops.retain(|hop| hop.weighs_on(&scope));
        hops.retain(|hop| {
            matches!(
                hop.kind,
                Kind::Suspect | Kind::CredentialRead | Kind::WayOut
            )
        });
        let start = hops.iter().position(|hop| hop.kind == Kind::Suspect);
        Ok(start.map(|at| listed(&hops[at..])))
    }

    /// Looks for secrets and personal data in a command that reaches an unknown destination.
    fn inspect_command(
        &self,
        context: &CallContext,
        settings: &Settings,
        judgement: &mut Judgement,
    ) {
        let Some(command) = &context.call.command else {
            return;
        };
        if self.unknown_destination(context).is_none() {
            return;
        }
        let mut inspection = Inspection::of_text(command, Direction::Prompt, settings);
        inspection.excuse_sandbox_numbers();
        inspection.retain(|finding| {
            matches!(
                finding.data_kind(),
                Some(DataKind::Secret | DataKind::Other)
            )
        });
        judgement.add_content(&inspection, "the command", false);
    }

    fn holds_known_secret(&self, text: &str) -> Result<bool> {
        let mut history = self.flow_history();
        if text.len() < MIN_SECRET_LENGTH || history.current()?.fingerprints.is_empty() {
            return Ok(false);
        }
        let key = history.key()?;
        Ok(key.finds(&history.current()?.fingerprints, text.as_bytes()))
    }

    /// Judges the call as the next step after what has lately been read in the same work.
    fn correlate(
        &self,
        context: &CallContext,
        settings: &Settings,
        judgement: &mut Judgement,
    ) -> Result<()> {
        let unknown = self.unknown_destination(context);
        let step = match (context.traits.sensitivity, &context.traits.way_out) {
            (Sensitivity::Secret, _) if unknown.is_none() => Step::CredentialRead,
            (_, Some(way)) => Step::WayOut {
                has_data: way.has_data,
                is_known: unknown.is_none(),
            },
            (Sensitivity::Private, None) => Step::PrivateRead,
            _ => return Ok(()),
        };
        let (kind, rule) = match step {
            Step::CredentialRead => (Kind::CredentialRead, rules::CHAIN_READ),
            Step::PrivateRead => (Kind::Private, rules::CHAIN_READ),
            Step::WayOut { .. } => (Kind::WayOut, rules::CHAIN_WAY_OUT),
        };
        let mut history = self.flow_history();
        let window = self.policy.content.window_seconds();
        let hops = &history.current()?.hops;
        let scope = self.scope_of(context);
        let all: Vec<_> = hops
            .iter()
            .filter(|hop| hop.is_within(window) && hop.weighs_on(&scope))
            .collect();
        let enforced: Vec<_> = all
            .iter()
            .copied()
            .filter(|hop| !hop.is_monitored)
            .collect();

        if let Some(destination) = unknown
            && is_exposed(&all, step)
        {
            let is_monitored = !is_exposed(&enforced, step);
            object(
                judgement,
                settings,
                rules::DESTINATION,
                destination,
                is_monitored,
            );
        }

        let this_hop = self.hop(kind, context, settings);
        let chain = Chain::of(&enforced, step, this_hop.clone()).or_else(|| {
            let monitored = Hop {
                is_monitored: true,
                ..this_hop
            };
            Chain::of(&all, step, monitored)
        });
        let Some(chain) = chain else {
            return Ok(());
        };
        let score = settings.score(rule.id, chain.score);
        if score == 0 {
            return Ok(());
        }
        let last = chain.hops.last().expect("the call itself").clone();
        let note = Note {
            rule: rule.id.into(),
            score,
            why: format!("{}: {}", rule.why, chain.explained()),
            count: 1,
            tier: Tier::Patterns,
        };
        let verdict = verdict_of(settings, score);
        judgement.add_note(
            note,
            verdict,
            last.is_monitored,
            &context.call.tool,
            rule.instead,
        );
        judgement.report.chain = Some(chain);
        if kind == Kind::CredentialRead || kind == Kind::WayOut && verdict > Verdict::Allow {
            history.update(|state| state.add(last))?;
        }
        Ok(())
    }

    /// The first place that the call reaches and that the policy does not know.
    fn unknown_destination<'a>(&self, context: &'a CallContext) -> Option<&'a str> {
        let WayOut { destinations, .. } = context.traits.way_out.as_ref()?;
        let patterns = &self.policy.content.destinations;
        let is_known = |destination: &str| {
            destination != UNKNOWN_HOST && patterns.iter().any(|pattern| fits(pattern, destination))
        };
        if is_known(&context.call.full_name().to_lowercase()) {
            return None;
        }
        destinations
            .iter()
            .map(String::as_str)
            .find(|destination| !is_known(destination))
    }
}

/// Returns the arguments to send instead, if they are masked. What goes into this machine's own files is not read:
/// masks would damage them, and tests quote attacks.
fn inspect_arguments(
    context: &CallContext,
    definition: &Value,
    settings: &Settings,
    judgement: &mut Judgement,
) -> Option<String> {
    let CallContext { call, traits, .. } = context;
    if call.server.is_none() && call.kind != CallKind::Web {
        return None;
    }
    let json = match &call.written_arguments {
        Some(written) => written,
        None => &call.arguments.to_string(),
    };
    let is_read =
        |name: &str| traits.target == Target::Remote && !Words::of(name).ends_with(MEANT_FOR_IT);
    let mut inspection = Inspection::of_members(json, Direction::Prompt, settings, is_read);
    inspection.excuse_sandbox_numbers();
    if !traits.way_out.as_ref().is_some_and(|way| way.has_data) {
        inspection.retain(|finding| finding.data_kind() != Some(DataKind::UrlPassword));
    }
    let schema = &definition["inputSchema"];
    if !call.arguments.is_null() {
        inspection.check_schema(Side::Arguments, &call.arguments, schema);
    }
    // A mask in what is stored would be taken for the real text.
    let mut masked = None;
    if call.written_arguments.is_some() && traits.impact != Impact::Changes {
        masked = inspection.masked_within(schema, |whole| whole);
    }
    judgement.add_content(&inspection, "the arguments", masked.is_some());
    if inspection.verdict() != Verdict::Sanitize || inspection.is_monitored() {
        return None;
    }
    masked
}

/// Whether both untrusted content and private data have been read.
fn is_exposed(hops: &[&Hop], step: Step) -> bool {
    let has = |kind| hops.iter().any(|hop| hop.kind == kind);
    let sends_data = matches!(step, Step::WayOut { has_data: true, .. });
    (has(Kind::Untrusted) || has(Kind::Suspect))
        && (has(Kind::Private) || has(Kind::Masked) && sends_data)
}

/// A pattern may start with `*`, or end in `/*`.
fn fits(pattern: &str, destination: &str) -> bool {
    if let Some(end) = pattern.strip_prefix('*') {
        destination.ends_with(end)
    } else if let Some(start) = pattern.strip_suffix('*') {
        start.ends_with('/') && destination.starts_with(start)
    } else {
        destination == pattern
    }
}

/// A call cannot be masked in part, so for these rules there is no verdict between allow and hold.
fn verdict_of(settings: &Settings, score: u8) -> Verdict {
    match settings.verdict(score) {
        Verdict::Quarantine => Verdict::Hold,
        Verdict::Sanitize => Verdict::Allow,
        other => other,
    }
}

fn object(
    judgement: &mut Judgement,
    settings: &Settings,
    rule: Rule,
    words: &str,
    is_monitored: bool,
) {
    let score = settings.score(rule.id, rule.score);
    if score == 0 {
        return;
    }
    let note = Note {
        rule: rule.id.into(),
        score,
        why: rule.why.into(),
        count: 1,
        tier: Tier::Patterns,
    };
    let verdict = verdict_of(settings, score);
    let is_monitored = is_monitored || settings.mode == Mode::Monitor;
    judgement.add_note(note, verdict, is_monitored, words, rule.instead);
}

fn refuse_masks(text: &str, settings: &Settings, judgement: &mut Judgement) {
    if let Some(mask) = masks::foreign(text, &judgement.effects) {
        object(judgement, settings, rules::MASK, mask, false);
    }
}
