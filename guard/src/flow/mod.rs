//! Flow control: what each call is to an attacker, and the history of what a user's agents have lately read and tried.

pub(crate) mod disguises;
pub(crate) mod downloads;
mod fingerprints;
mod history;
mod logs;
pub(crate) mod masks;
mod scope;
mod sources;
mod tools;
mod traits;
pub(crate) mod values;

pub(crate) use self::fingerprints::MIN_LENGTH as MIN_SECRET_LENGTH;
pub use self::history::FlowHistory;
pub use self::scope::{Route, Scope};
pub(crate) use self::sources::{Extent, Sources};
pub use self::traits::Impact;
pub(crate) use self::traits::{CallTraits, Sensitivity, Target, Trust, WayOut};
pub use crate::chain::{Chain, Hop, Kind, Reason, listed};

use serde_json::Value;
use sysknife_shell::Effect;

use crate::call::{CallKind, ToolCall};
use crate::judgement::Judgement;

impl CallTraits {
    /// `definition` is the tool as its server lists it, or null.
    pub fn of(call: &ToolCall, judgement: &Judgement, definition: &Value) -> Self {
        let is_described =
            call.kind == CallKind::Web || call.kind == CallKind::Tool && call.server.is_some();
        let mut traits = if is_described {
            tools::traits_of(call, definition)
        } else {
            Self::local()
        };
        traits.sources = Sources::of(call, &judgement.effects);
        if judgement.reads_secrets() {
            traits.sensitivity = Sensitivity::Secret;
        }
        for effect in &judgement.effects {
            match effect {
                Effect::File { access, .. } if access.changes() => traits.impact = Impact::Changes,
                Effect::File { path, .. } if path.contains("/Downloads/") => {
                    traits.trust = Trust::Untrusted
                }
                Effect::File { .. } => {}
                Effect::Network { hosts, has_data } => {
                    traits.reach(hosts.iter().cloned(), *has_data)
                }
            }
        }
        if logs::are_read_by(call, &judgement.effects, traits.impact) {
            traits.trust = Trust::Untrusted;
        }
        if let Some(command) = &call.command {
            // Any program may write what it is given.
            let least = if is_search(command) {
                Impact::Unknown
            } else {
                Impact::Changes
            };
            traits.impact = traits.impact.max(least);
        }
        traits
    }

    /// For the source of a notice or a list, of which only the name is known.
    pub fn of_name_only(source: &ToolCall) -> Self {
        if source.kind.is_for_the_daemon() {
            Self::local()
        } else {
            Self::default()
        }
    }

    fn local() -> Self {
        Self {
            target: Target::Local,
            ..Self::default()
        }
    }
}

fn is_search(command: &str) -> bool {
    (command.starts_with("grep ") || command.starts_with("rg "))
        && !command.contains(['\n', ';', '&'])
}
