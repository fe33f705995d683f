//! What a call is to an attacker: a source of outside text, a source of private data, or a way out.

use sysknife_base::text::clipped;
use sysknife_shell::UNKNOWN_HOST;

use super::sources::Sources;
use crate::content::Privacy;

const MAX_DESTINATIONS: usize = 32;

#[derive(Default)]
pub struct CallTraits {
    pub sensitivity: Sensitivity,
    pub trust: Trust,
    pub target: Target,
    pub impact: Impact,
    pub way_out: Option<WayOut>,
    pub sources: Sources,
}

/// What a call's result may give away.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Sensitivity {
    #[default]
    Ordinary,
    /// Data about people, or their correspondence.
    Private,
    Secret,
}

/// Who may have written a call's result.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Trust {
    #[default]
    Trusted,
    /// It holds text from outside this machine and project.
    Untrusted,
}

/// What a call works on.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Target {
    #[default]
    Remote,
    /// This machine's files, or a command.
    Local,
    /// A store of secrets, so they are given to it unmasked.
    SecretStore,
}

/// What a call does to what it works on, from the least to the most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Impact {
    /// Making it twice does no harm.
    OnlyLooks,
    #[default]
    Unknown,
    Changes,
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
        match self.sensitivity {
            Sensitivity::Secret => Privacy::Secret,
            Sensitivity::Ordinary | Sensitivity::Private => Privacy::Usual,
        }
    }

    /// Adds that the call reaches these places. Loopback is no way out.
    pub(super) fn reach(&mut self, destinations: impl IntoIterator<Item = String>, has_data: bool) {
        let (loopback, outside): (Vec<_>, Vec<_>) =
            destinations.into_iter().partition(|host| is_loopback(host));
        if outside.is_empty() && !loopback.is_empty() {
            return;
        }
        if !has_data || !outside.is_empty() {
            self.trust = Trust::Untrusted;
        }
        let way = self.way_out.get_or_insert_default();
        way.has_data |= has_data;
        for destination in outside {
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
