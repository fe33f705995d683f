//! Approval by an OpenSSH signature. `ssh-keygen` makes and checks it, so every kind of key that it knows will do.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::process::{Command, Output, Stdio};

use jiff::Timestamp;
use nix::fcntl::{FcntlArg, FdFlag, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{Review, TxnId};

pub const NAMESPACE: &str = "sysknife-approval";

/// What the signer sends, and the log keeps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signed {
    pub expires: Timestamp,
    /// See [`shown`].
    pub shown: String,
    /// In OpenSSH's armour.
    pub signature: String,
}

/// What is signed.
pub struct Statement<'a> {
    /// `approve`, or `unseal` to be shown what the requester may not read.
    pub verb: &'a str,
    pub log: &'a str,
    pub txn: &'a TxnId,
    pub digest: &'a str,
    pub shown: &'a str,
    pub expires: Timestamp,
}

/// The signer cannot work out the digest, so without this one host could have a plan of another signed by showing its
/// own. `nonce` is never logged, which keeps the preview from being guessed and the signature from being used twice.
///
/// It covers all that the approval screen is made of, since a person may read that screen alone.
pub fn shown(nonce: &str, review: &Review) -> String {
    let covered = json!([nonce, review.preview, review.header, review.steps]);
    hex::encode(Sha256::digest(covered.to_string()))
}

impl fmt::Display for Statement<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            verb,
            log,
            txn,
            digest,
            shown,
            expires,
        } = self;
        writeln!(
            formatter,
            "sysknife-{verb}-v1\nlog {log}\ntxn {txn}\ndigest {digest}\nshown {shown}\nexpires {}",
            expires.as_second()
        )
    }
}

impl Statement<'_> {
    /// The principal under which `allowed_signers` had the signing key at `time`, if the signature is good.
    pub fn signer(
        &self,
        signature: &str,
        allowed_signers: &str,
        time: Timestamp,
        prepare: impl Fn(&mut Command),
    ) -> io::Result<Option<String>> {
        let lines: Vec<_> = allowed_signers
            .trim_start_matches('\u{feff}')
            .lines()
            .collect();
        let signers = sealed(&(lines.join("\n") + "\n"))?;
        let signature = sealed(signature)?;
        let message = sealed(&self.to_string())?;
        let path = |file: &File| format!("/proc/self/fd/{}", file.as_raw_fd());
        let run = |arguments: &[&str]| -> io::Result<Output> {
            let mut command = Command::new("ssh-keygen");
            command.arg("-Y").args(arguments).args([
                "-f",
                &path(&signers),
                "-s",
                &path(&signature),
            ]);
            command
                .arg(format!("-Overify-time={}", time.strftime("%Y%m%d%H%M%S")))
                .env("TZ", "UTC");
            prepare(
                command
                    .stdin(File::open(path(&message))?)
                    .stderr(Stdio::null()),
            );
            command.output()
        };
        let principals = String::from_utf8_lossy(&run(&["find-principals"])?.stdout).into_owned();
        let Some(principal) = principals
            .lines()
            .next()
            .and_then(|line| line.split(',').next())
        else {
            return Ok(None);
        };
        let verified = run(&["verify", "-n", NAMESPACE, "-I", principal])?;
        Ok(verified.status.success().then(|| principal.into()))
    }
}

/// The account that a principal such as `ann@laptop` stands for.
pub fn account(principal: &str) -> &str {
    principal.split('@').next().unwrap_or(principal)
}

/// A file for a child to open. Any other child that starts meanwhile inherits it too, so nothing can change it.
fn sealed(text: &str) -> io::Result<File> {
    let mut file = File::from(memfd_create(
        "sysknife",
        MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING,
    )?);
    file.write_all(text.as_bytes())?;
    fcntl(
        &file,
        FcntlArg::F_ADD_SEALS(
            SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SHRINK,
        ),
    )?;
    fcntl(&file, FcntlArg::F_SETFD(FdFlag::empty()))?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn what_was_shown_depends_on_the_nonce_the_preview_and_each_part_of_the_last_screen() {
        let review = json!({
            "header": {
                "kind": "plan", "risk": "high", "requester": "ann", "requester_uid": 1000, "reason": "why",
                "steps": ["program.run"], "proposed_at": "2026-01-01T00:00:00Z",
            },
            "steps": [{"risk": "high", "tags": ["runs_code"], "outlook": "runs", "commands": [["rm"]]}],
            "method": "ssh-key", "preview": "bc", "secrets": [], "digest": "",
        });
        let hash =
            |nonce, review: &Value| shown(nonce, &serde_json::from_value(review.clone()).unwrap());
        assert_ne!(hash("x", &review), hash("a", &review));

        for (part, other) in [
            ("/preview", json!("x")),
            ("/header/reason", json!("x")),
            ("/header/requester", json!("x")),
            ("/header/risk", json!("low")),
            ("/header/steps/0", json!("x")),
            ("/steps", json!([])),
            ("/steps/0/risk", json!("low")),
            ("/steps/0/tags", json!([])),
            ("/steps/0/commands", json!([["ls"]])),
        ] {
            let mut changed = review.clone();
            *changed.pointer_mut(part).unwrap() = other;
            assert_ne!(hash("a", &changed), hash("a", &review), "{part}");
        }
    }
}
