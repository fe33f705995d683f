//! A call on its way out: what is in its arguments, and what it means after the calls before it.

mod chain;
mod disguises;
mod fingerprints;
mod masks;
mod nature;
mod noting;
mod tools;
mod trail;
mod values;

use jiff::Timestamp;
use serde_json::Value;
use sysknife_base::Result;
use sysknife_base::text::clipped;
use sysknife_shell::UNKNOWN_HOST;

use self::chain::Step;
pub use self::chain::{Chain, Reason, listed};
pub use self::nature::CallTraits;
pub use self::trail::{FlowHistory, Hop, Kind};
use crate::content::rules::{self, Rule};
use crate::content::{Direction, Inspection, Tier, is_personal};
use crate::journal::Note;
use crate::policy::content::{Mode, Settings};
use crate::words::Words;
use crate::{Door, Guard, Judgement, ToolCall, Verdict};

/// Arguments that are meant to hold a secret or an address.
const MEANT_FOR_IT: &str = "token password passphrase secret key apikey authorization to cc bcc recipient recipients email phone";

/// It goes to the host that it is for.
const LOGIN: &str = "personal.url-password";

impl Guard {
    /// Adds to `judgement`. `definition` is the tool as its server lists it, or null. `written` is the arguments' own
    /// JSON, where they can be changed on their way; those to send instead are returned.
    pub fn screen(
        &self,
        call: &ToolCall,
        nature: &CallTraits,
        definition: &Value,
        written: Option<&str>,
        door: &Door,
        judgement: &mut Judgement,
    ) -> Result<Option<String>> {
        let settings = self
            .policy
            .content
            .settings(call.server.as_deref(), &call.tool);
        let masked =
            self.inspect_arguments(call, definition, written, nature, &settings, judgement);
        let text = all_text(call);
        if nature.changes {
            refuse_masks(&text, &settings, judgement);
            let filler = text
                .lines()
                .find(|line| !nature.is_local && masks::is_filler(line));
            filler
                .into_iter()
                .for_each(|line| object(judgement, &settings, rules::MASK, line, false));
        }
        if self.holds_known_secret(&text)? {
            let stays = nature.way_out.is_none() && (nature.is_local || nature.keeps_secrets);
            object(
                judgement,
                &settings,
                if stays {
                    rules::SECRET_COPY
                } else {
                    rules::SECRET
                },
                &call.tool,
                false,
            );
        }
        self.correlate(call, nature, door, &settings, judgement)?;
        Ok(masked)
    }

    /// For a call that a person approves in any case, but might take a mask in for the file's own text.
    pub fn screen_masks(&self, call: &ToolCall, judgement: &mut Judgement) {
        refuse_masks(
            &all_text(call),
            &self
                .policy
                .content
                .settings(call.server.as_deref(), &call.tool),
            judgement,
        );
    }

    /// What a person should know before approving a plan.
    pub fn caution(&self) -> Result<Option<String>> {
        let (mut hops, _) = self.trail().summary(self.policy.content.window_seconds())?;
        hops.retain(|hop| {
            matches!(
                hop.kind,
                Kind::Suspect | Kind::CredentialRead | Kind::WayOut
            )
        });
        let start = hops.iter().position(|hop| hop.kind == Kind::Suspect);
        Ok(start.map(|at| listed(&hops[at..])))
    }

    /// What goes into this machine's own files is not read: masks would damage them, and tests quote attacks.
    fn inspect_arguments(
        &self,
        call: &ToolCall,
        definition: &Value,
        written: Option<&str>,
        nature: &CallTraits,
        settings: &Settings,
        judgement: &mut Judgement,
    ) -> Option<String> {
        let leaves = nature
            .way_out
            .as_ref()
            .is_some_and(|way| self.unknown_destination(call, way).is_some());
        if let Some(command) = call.command.as_ref().filter(|_| leaves) {
            let mut inspection = Inspection::of_text(command, Direction::Prompt, settings);
            inspection.retain(|finding| {
                is_personal(finding)
                    && !matches!(
                        &*finding.rule,
                        "personal.email" | "personal.telephone" | LOGIN
                    )
            });
            judgement.add_content(&inspection, "the command", false);
        }
        if call.server.is_none() && !call.is_web {
            return None;
        }
        let serialized = written.is_none().then(|| call.arguments.to_string());
        let is_read = |name: &str| {
            !nature.is_local && !nature.keeps_secrets && !Words::of(name).ends_with(MEANT_FOR_IT)
        };
        let mut inspection = Inspection::of_members(
            written.or(serialized.as_deref())?,
            Direction::Prompt,
            settings,
            is_read,
        );
        if !nature.way_out.as_ref().is_some_and(|way| way.has_data) {
            inspection.retain(|finding| finding.rule != LOGIN);
        }
        let schema = &definition["inputSchema"];
        if !call.arguments.is_null() {
            inspection.hold_to_schema(rules::ARGUMENTS, &call.arguments, schema);
        }
        // A mask in what is stored would be taken for the real text.
        let masked = written
            .filter(|_| !nature.changes)
            .and_then(|_| inspection.masked_within(schema, |whole| whole));
        judgement.add_content(&inspection, "the arguments", masked.is_some());
        masked.filter(|_| inspection.verdict() == Verdict::Sanitize && !inspection.is_monitored())
    }

    fn holds_known_secret(&self, text: &str) -> Result<bool> {
        let mut trail = self.trail();
        if text.len() < fingerprints::MIN_LENGTH || trail.current()?.fingerprints.is_empty() {
            return Ok(false);
        }
        let key = trail.key()?;
        Ok(key.finds(&trail.current()?.fingerprints, text.as_bytes()))
    }

    fn correlate(
        &self,
        call: &ToolCall,
        nature: &CallTraits,
        door: &Door,
        settings: &Settings,
        judgement: &mut Judgement,
    ) -> Result<()> {
        let unknown = nature
            .way_out
            .as_ref()
            .and_then(|way| self.unknown_destination(call, way));
        let (step, kind, rule) = match &nature.way_out {
            _ if nature.reads_secrets && unknown.is_none() => (
                Step::CredentialRead,
                Kind::CredentialRead,
                rules::CHAIN_READ,
            ),
            Some(way) => (
                Step::WayOut {
                    has_data: way.has_data,
                    is_known: unknown.is_none(),
                },
                Kind::WayOut,
                rules::CHAIN_WAY_OUT,
            ),
            None if nature.reads_private => (Step::PrivateRead, Kind::Private, rules::CHAIN_READ),
            None => return Ok(()),
        };
        let mut trail = self.trail();
        let window = self.policy.content.window_seconds();
        let all: Vec<_> = trail
            .current()?
            .hops
            .iter()
            .filter(|hop| hop.is_within(window))
            .collect();
        let enforced: Vec<_> = all
            .iter()
            .copied()
            .filter(|hop| !hop.is_monitored)
            .collect();

        let has_data = matches!(step, Step::WayOut { has_data: true, .. });
        let is_exposed = |hops: &[&Hop]| {
            hops.iter()
                .any(|hop| matches!(hop.kind, Kind::Untrusted | Kind::Suspect))
                && hops
                    .iter()
                    .any(|hop| hop.kind == Kind::Private || hop.kind == Kind::Masked && has_data)
        };
        if let Some(destination) = unknown.filter(|_| is_exposed(&all)) {
            object(
                judgement,
                settings,
                rules::DESTINATION,
                destination,
                !is_exposed(&enforced),
            );
        }

        let hop = hop(kind, call, door, settings);
        let chain = Chain::of(&enforced, step, hop.clone()).or_else(|| {
            Chain::of(
                &all,
                step,
                Hop {
                    is_monitored: true,
                    ..hop
                },
            )
        });
        let Some(chain) = chain.filter(|chain| settings.score(rule.id, chain.score) > 0) else {
            return Ok(());
        };
        let last = chain.hops.last().expect("the call itself").clone();
        let why = format!("{}: {}", rule.why, chain.explained());
        let note = Note {
            rule: rule.id.into(),
            score: settings.score(rule.id, chain.score),
            why,
            count: 1,
            tier: Tier::Patterns,
        };
        let verdict = verdict_of(settings, note.score);
        judgement.add_note(note, verdict, last.is_monitored, &call.tool, rule.instead);
        judgement.report.chain = Some(chain);
        match kind == Kind::CredentialRead || kind == Kind::WayOut && verdict > Verdict::Allow {
            true => trail.update(|state| state.add(last)),
            false => Ok(()),
        }
    }

    fn unknown_destination<'a>(&self, call: &ToolCall, way: &'a nature::WayOut) -> Option<&'a str> {
        let is_known = |destination: &str| {
            let fits = |pattern: &String| match pattern.strip_prefix('*') {
                Some(end) => destination.ends_with(end),
                None => pattern
                    .strip_suffix('*')
                    .map_or(destination == pattern, |start| {
                        start.ends_with('/') && destination.starts_with(start)
                    }),
            };
            destination != UNKNOWN_HOST && self.policy.content.destinations.iter().any(fits)
        };
        way.destinations
            .iter()
            .map(String::as_str)
            .find(|destination| !is_known(destination))
            .filter(|_| !is_known(&call.full_name().to_lowercase()))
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
    if score > 0 {
        let note = Note {
            rule: rule.id.into(),
            score,
            why: rule.why.into(),
            count: 1,
            tier: Tier::Patterns,
        };
        judgement.add_note(
            note,
            verdict_of(settings, score),
            is_monitored || settings.mode == Mode::Monitor,
            words,
            rule.instead,
        );
    }
}

fn refuse_masks(text: &str, settings: &Settings, judgement: &mut Judgement) {
    if let Some(mask) = masks::foreign(text, &judgement.effects) {
        object(judgement, settings, rules::MASK, mask, false);
    }
}

fn hop(kind: Kind, call: &ToolCall, door: &Door, settings: &Settings) -> Hop {
    Hop {
        kind,
        time: Timestamp::now(),
        client: door.client.into(),
        server: call.server.clone(),
        tool: clipped(&call.tool, 80),
        score: 0,
        is_monitored: settings.mode == Mode::Monitor,
        digest: None,
    }
}

/// The values come one after another, so that a secret in two arguments is whole again.
fn all_text(call: &ToolCall) -> String {
    fn gather(value: &Value, text: &mut String, names: &mut String) {
        match value {
            Value::String(it) => text.extend([it, "\n"]),
            Value::Number(it) => text.extend([&it.to_string(), "\n"]),
            Value::Array(items) => items.iter().for_each(|item| gather(item, text, names)),
            Value::Object(members) => members.iter().for_each(|(name, member)| {
                names.extend([name, "\n"]);
                gather(member, text, names);
            }),
            _ => {}
        }
    }
    let mut text = String::new();
    let mut names = String::new();
    gather(&call.arguments, &mut text, &mut names);
    text + &names
        + call
            .command
            .as_deref()
            .filter(|_| call.arguments.is_null())
            .unwrap_or_default()
}
