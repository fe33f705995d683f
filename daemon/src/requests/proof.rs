//! What an approver has that an agent lacks. No approval or confirmation is recorded without a [`Proof`].

use sysknife_base::{Refusal, Result};
use sysknife_protocol::signature::Signed;
use sysknife_protocol::{Header, Method, Password, Person, ProofKind, TxnId};

use super::Handler;
use super::signed::Signature;
use crate::polkit::Authenticated;

/// What the daemon asks of one caller for one transaction.
#[derive(Clone, Copy)]
pub(super) enum Demand {
    Password(Password),
    Signature,
    Nothing(Exempt),
}

/// A demand that has been met. Each variant holds a value that only its check can make.
pub(super) enum Proof {
    Password(Authenticated),
    Signature(Signature),
    Exempt(Exempt),
}

/// Only [`Handler::exemption`] makes one.
#[derive(Clone, Copy)]
pub(super) struct Exempt(ProofKind);

impl Proof {
    pub fn kind(&self) -> ProofKind {
        match self {
            Self::Password(_authenticated) => ProofKind::Password,
            Self::Signature(_) => ProofKind::Signature,
            Self::Exempt(Exempt(kind)) => *kind,
        }
    }

    /// The account that the key is enrolled for, and what it signed.
    pub fn into_signature(self) -> Option<(Person, Signed)> {
        match self {
            Self::Signature(signature) => Some(signature.into_parts()),
            Self::Password(_) | Self::Exempt(_) => None,
        }
    }
}

impl Handler {
    /// How the caller stands to the requester, and what they must show, at a terminal of this host.
    pub(super) fn demand(&self, txn: &TxnId, header: &Header) -> Result<(Method, Demand)> {
        let method = self.method(txn, header)?;
        if let Some(exempt) = self.exemption(header) {
            return Ok((method, Demand::Nothing(exempt)));
        }
        let password = if method == Method::Polkit {
            Password::Administrator
        } else {
            Password::Own
        };
        if let Err(cause) = self.daemon.polkit.helper_user() {
            return Err(Refusal::forbidden(
                format!("approving takes a password, and polkit cannot ask for one: {cause}"),
                format!(
                    "root can run the same command for {txn}; so can an approver whom `accounts_without_agents` in \
                     daemon.toml lists, or anyone with an enrolled key and `--key`"
                ),
            ));
        }
        Ok((method, Demand::Password(password)))
    }

    /// Why the caller need show nothing, if that is so.
    pub(super) fn exemption(&self, header: &Header) -> Option<Exempt> {
        if self.caller.is_privileged() {
            return Some(Exempt(ProofKind::Root));
        }
        // An account that makes a request evidently has an agent, whatever the list says.
        let is_requester = self.caller.person.uid == header.requester_uid;
        if !is_requester && self.caller.approves_without_password(&self.daemon.config) {
            return Some(Exempt(ProofKind::AccountWithoutAgents));
        }
        None
    }

    fn method(&self, txn: &TxnId, header: &Header) -> Result<Method> {
        let caller = &self.caller;
        if caller.person.uid == header.requester_uid {
            return Ok(if caller.is_privileged() {
                Method::Terminal
            } else {
                Method::Polkit
            });
        }
        if !caller.is_approver(&self.daemon.config) {
            let group = &self.daemon.config.approval.approver_group;
            return Err(Refusal::forbidden(
                format!("{} is not an approver", caller.person.name),
                format!(
                    "root, or another user in the group {group}, can run the same command for {txn}"
                ),
            ));
        }
        Ok(if caller.descends_from(header.requester_uid) {
            Method::Sudo
        } else {
            Method::OtherUser
        })
    }
}
