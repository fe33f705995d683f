//! What a call is to an attacker: a source of outside text, a source of private data, or a way out.

use serde_json::Value;
use sysknife_base::text::clipped;
use sysknife_shell::{Effect, UNKNOWN_HOST};

use crate::content::Privacy;
use crate::{Judgement, ToolCall};

const SECRET_RULES: [&str; 3] = ["secrets.read", "secrets.print", "secrets.from-history"];
const MAX_DESTINATIONS: usize = 32;

#[derive(Default)]
pub struct CallTraits {
    pub reads_secrets: bool,
    pub reads_private: bool,
    /// Its result holds text from outside this machine and project.
    pub is_untrusted: bool,
    /// It works on this machine's files, or runs a command.
    pub is_local: bool,
    /// It is a store of secrets, so they are given to it unmasked.
    pub keeps_secrets: bool,
    pub changes: bool,
    /// Making it twice does no harm.
    pub only_looks: bool,
    pub way_out: Option<WayOut>,
}

#[derive(Default)]
pub struct WayOut {
    /// Hosts, addresses, or the tool itself. None for the project's own remotes.
    pub destinations: Vec<String>,
    /// It does more than ask for a page.
    pub has_data: bool,
}

impl CallTraits {
    pub fn privacy(&self) -> Privacy {
        if self.reads_secrets {
            Privacy::Secret
        } else {
            Privacy::Usual
        }
    }

    /// `definition` is the tool as its server lists it, or null.
    pub fn of(call: &ToolCall, judgement: &Judgement, definition: &Value) -> Self {
        let mut nature = match call.server.is_some() || call.is_web {
            true => super::tools::nature(call, definition).with(judgement),
            false => Self::of_effects(judgement),
        };
        // Any program may write what it is given.
        let is_search = |command: &String| {
            (command.starts_with("grep ") || command.starts_with("rg "))
                && !command.contains(['\n', ';', '&'])
        };
        nature.changes |= call
            .command
            .as_ref()
            .is_some_and(|command| !is_search(command));
        nature.only_looks &= call.command.is_none();
        nature
    }

    pub fn of_effects(judgement: &Judgement) -> Self {
        Self {
            is_local: true,
            ..Self::default()
        }
        .with(judgement)
    }

    fn with(self, judgement: &Judgement) -> Self {
        let mut nature = self;
        nature.reads_secrets |= judgement
            .findings
            .iter()
            .any(|finding| SECRET_RULES.contains(&&*finding.rule));
        for effect in &judgement.effects {
            match effect {
                Effect::File { access, .. } if access.changes() => {
                    (nature.changes, nature.only_looks) = (true, false)
                }
                Effect::File { path, .. } => nature.is_untrusted |= path.contains("/Downloads/"),
                Effect::Network { hosts, has_data } => {
                    nature.reach(hosts.iter().cloned(), *has_data)
                }
            }
        }
        nature
    }

    pub(super) fn reach(&mut self, destinations: impl IntoIterator<Item = String>, has_data: bool) {
        let mut destinations = destinations.into_iter().peekable();
        let mut is_named = false;
        while destinations.next_if(|host| is_loopback(host)).is_some() {
            is_named = true;
        }
        if is_named && destinations.peek().is_none() {
            return;
        }
        let way = self.way_out.get_or_insert_default();
        way.has_data |= has_data;
        self.is_untrusted |= !has_data || destinations.peek().is_some();
        for destination in destinations.filter(|host| !is_loopback(host)) {
            let destination = if way.destinations.len() < MAX_DESTINATIONS {
                clipped(&destination, 255)
            } else {
                UNKNOWN_HOST.into()
            };
            if !way.destinations.contains(&destination) {
                way.destinations.push(destination);
            }
        }
    }
}

pub(super) fn is_loopback(host: &str) -> bool {
    crate::token::is_loopback(host) || host == "0.0.0.0"
}
