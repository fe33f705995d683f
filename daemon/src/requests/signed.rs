//! Whose signature an approval has.

use std::os::unix::process::CommandExt;

use jiff::{SignedDuration, Timestamp};
use nix::unistd::{Uid, User};
use sysknife_base::text::word;
use sysknife_base::{Refusal, Result};
use sysknife_catalogue::own;
use sysknife_protocol::signature::{Signed, Statement, account};
use sysknife_protocol::{MAX_RECEIPT_SECONDS, Person, TxnId};

use super::Handler;
use crate::store;

const MAX_SIGNATURE_BYTES: usize = 16 << 10;

/// A signature by an enrolled key. Only [`Handler::verify_signature`] makes one.
pub(super) struct Signature {
    by: Person,
    signed: Signed,
}

impl Signature {
    pub fn into_parts(self) -> (Person, Signed) {
        (self.by, self.signed)
    }
}

impl Handler {
    /// `shown` is what the signature must cover.
    pub(super) fn verify_signature(
        &self,
        verb: &str,
        txn: &TxnId,
        digest: &str,
        shown: &str,
        signed: Signed,
    ) -> Result<Signature> {
        let path = self.daemon.config.approver_keys();
        let refusal = |cause: String| {
            Refusal::forbidden(
                format!("{txn} was not approved: {cause}"),
                format!(
                    "root enrols a key with a line `USER KEY` in {}",
                    path.display()
                ),
            )
        };
        let now = Timestamp::now();
        let Signed {
            expires, signature, ..
        } = &signed;
        let lasts = SignedDuration::ZERO..=SignedDuration::from_secs(MAX_RECEIPT_SECONDS.into());
        if !lasts.contains(&expires.duration_since(now))
            || signed.shown != shown
            || signature.len() > MAX_SIGNATURE_BYTES
        {
            return Err(Refusal::forbidden(
                format!("the signature has expired, or is not for this review of {txn}"),
                "run the command again",
            ));
        }
        let read = || {
            store::require_own(&path, 0o022)?;
            store::require_own(path.parent().unwrap_or(&path), 0o022)?;
            std::fs::read_to_string(&path)
        };
        let enrolled = read().map_err(|error| refusal(format!("{}: {error}", path.display())))?;

        // It parses what the caller sent, which is no work for root.
        let helper = if Uid::effective().is_root() {
            User::from_name(own::HELPER_USER).ok().flatten()
        } else {
            None
        };
        let confine = |command: &mut std::process::Command| {
            command
                .env_clear()
                .envs([("PATH", "/usr/bin:/bin"), ("TZ", "UTC")])
                .current_dir("/");
            if let Some(helper) = &helper {
                command.uid(helper.uid.as_raw()).gid(helper.gid.as_raw());
            }
        };
        let log = self.daemon.log().first_key().log_id();
        let statement = Statement {
            verb,
            log: &log,
            txn,
            digest,
            shown,
            expires: *expires,
        };
        let principal = statement
            .signer(signature, &enrolled, now, confine)
            .map_err(|error| refusal(format!("ssh-keygen cannot be run: {error}")))?
            .ok_or_else(|| refusal("the signature is wrong, or its key is not enrolled".into()))?;
        // An account, so that one person's key and login do not count as two people.
        let user = User::from_name(account(&principal)).ok().flatten();
        let user = user.ok_or_else(|| {
            refusal(format!(
                "the key is enrolled for {}, who has no account here",
                word(account(&principal))
            ))
        })?;
        Ok(Signature {
            by: Person {
                uid: user.uid.as_raw(),
                name: user.name,
                confined: false,
            },
            signed,
        })
    }
}
