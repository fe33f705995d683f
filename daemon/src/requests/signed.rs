//! Whose signature an approval has.

use std::os::unix::process::CommandExt;

use jiff::{SignedDuration, Timestamp};
use nix::unistd::{Uid, User};
use sysknife_base::text::word;
use sysknife_base::{Refusal, Result};
use sysknife_catalogue::own;
use sysknife_protocol::signature::{Signed, Statement, account};
use sysknife_protocol::{MAX_RECEIPT_SECONDS, Person, TxnId};

use super::Context;
use crate::store;

const MAX_SIGNATURE_BYTES: usize = 16 << 10;

/// A signature by an enrolled key. Only [`Context::verify_signature`] makes one.
pub(super) struct Signature {
    by: Person,
    signed: Signed,
}

impl Signature {
    pub fn into_parts(self) -> (Person, Signed) {
        (self.by, self.signed)
    }
}

impl Context {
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
            [&*path, path.parent().unwrap_or(&path)]
                .into_iter()
                .try_for_each(|path| store::require_own(path, 0o022))
                .and_then(|()| std::fs::read_to_string(&path))
        };
        let enrolled = read().map_err(|error| refusal(format!("{}: {error}", path.display())))?;

        // It parses what the caller sent, which is no work for root.
        let helper = User::from_name(own::HELPER_USER)
            .ok()
            .flatten()
            .filter(|_| Uid::effective().is_root());
        let confine = |command: &mut std::process::Command| {
            command
                .env_clear()
                .envs([("PATH", "/usr/bin:/bin"), ("TZ", "UTC")])
                .current_dir("/");
            helper
                .iter()
                .for_each(|user| _ = command.uid(user.uid.as_raw()).gid(user.gid.as_raw()));
        };
        let log = self.daemon.books().first_key().log_id();
        let principal = Statement {
            verb,
            log: &log,
            txn,
            digest,
            shown,
            expires: *expires,
        }
        .signer(signature, &enrolled, now, confine);
        let principal =
            principal.map_err(|error| refusal(format!("ssh-keygen cannot be run: {error}")))?;
        let principal = principal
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
            },
            signed,
        })
    }
}
