//! Approving with an SSH key. The statement is put together here, of what was shown here.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use sysknife_base::{Refusal, Result};
use sysknife_protocol::signature::{self, NAMESPACE, Signed, Statement};
use sysknife_protocol::{
    Challenge, Client, Connection, Purpose, Request, Review, Transaction, TxnId,
};

use super::approver::{Approver, Decided, Reply, Unsealing, ask_secrets};

/// Long enough to find a token and touch it.
const SIGNATURE_LASTS: Duration = Duration::from_secs(300);

/// One transaction's whole preview, on the connection that can approve it.
pub struct OpenReview {
    pub txn: TxnId,
    pub review: Review,
    connection: Connection,
    opened: Instant,
}

pub async fn decide(
    client: &Client,
    txn: TxnId,
    key: &Path,
    approver: &impl Approver,
) -> Result<Decided> {
    approver.require_terminal()?;
    let title = txn.to_string();
    let mut open = OpenReview::of(client, txn).await?;
    approver.show_review(&title, &open.review, Purpose::Sign);
    if open.is_sealed() {
        let typed = approver.ask_to_unseal(Unsealing::Signature).await?;
        if let Reply::Deny { reason } = Reply::of(&typed) {
            return Ok(Decided::Denied(open.deny(reason).await?));
        }
        open.unseal(key).await?;
        approver.show_review(&title, &open.review, Purpose::Sign);
    }
    match ask_consent(approver, &open.review.secrets).await? {
        Reply::Other(secrets) => Ok(Decided::after_approval(open.approve(key, secrets).await?)),
        Reply::Deny { reason } => Ok(Decided::Denied(open.deny(reason).await?)),
    }
}

/// Asks whether the key may sign, and returns the secrets for `marks` if so. The word is made up and checked here,
/// since one answer may stand for many hosts.
pub async fn ask_consent(approver: &impl Approver, marks: &[String]) -> Result<Reply<Vec<String>>> {
    let secrets = ask_secrets(approver, marks).await?;
    if let Reply::Deny { .. } = secrets {
        return Ok(secrets);
    }
    let word = sysknife_guard::holds::word();
    match Reply::of(&approver.ask_word(&word, Purpose::Approve).await?) {
        Reply::Deny { reason } => Ok(Reply::Deny { reason }),
        Reply::Other(typed) if typed.eq_ignore_ascii_case(&word) => Ok(secrets),
        Reply::Other(_) => Err(Refusal::forbidden(
            "that was not the word, so nothing was signed",
            "run the command again",
        )),
    }
}

impl OpenReview {
    pub async fn of(client: &Client, txn: TxnId) -> Result<Self> {
        let mut connection = client.connect().await?;
        let review = connection
            .call(&Request::Review {
                txn: txn.clone(),
                purpose: Purpose::Sign,
            })
            .await?;
        Ok(Self {
            txn,
            review,
            connection,
            opened: Instant::now(),
        })
    }

    /// Whether part of the preview is shown only after a signature.
    pub fn is_sealed(&self) -> bool {
        self.review.word.is_none()
    }

    pub async fn unseal(&mut self, key: &Path) -> Result<()> {
        if self.is_sealed() {
            let request = Request::Unseal {
                txn: self.txn.clone(),
                signed: Some(self.sign("unseal", key)?),
            };
            self.review = self.connection.call(&request).await?;
            self.opened = Instant::now();
        }
        Ok(())
    }

    pub async fn approve(mut self, key: &Path, secrets: Vec<String>) -> Result<Transaction> {
        let signed = Some(self.sign("approve", key)?);
        let Review { digest, word, .. } = self.review;
        self.connection
            .call(&Request::Approve {
                txn: self.txn,
                digest,
                word: word.unwrap_or_default(),
                secrets,
                signed,
            })
            .await
    }

    pub async fn deny(mut self, reason: String) -> Result<Transaction> {
        self.connection
            .call(&Request::Deny {
                txn: self.txn,
                reason,
            })
            .await
    }

    fn sign(&self, verb: &str, key: &Path) -> Result<Signed> {
        let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let challenge = self
            .review
            .challenge
            .as_ref()
            .filter(|challenge| is_hex(&challenge.log) && is_hex(&self.review.digest));
        let unfit = || {
            Refusal::unavailable(
                "the daemon's answer cannot be signed",
                "upgrade sysknife on that host",
            )
        };
        let Challenge { log, nonce, now } = challenge.ok_or_else(unfit)?;
        let expires = now
            .checked_add(self.opened.elapsed() + SIGNATURE_LASTS)
            .map_err(|_| unfit())?;
        let shown = signature::shown(nonce, &self.review);
        let statement = Statement {
            verb,
            log,
            txn: &self.txn,
            digest: &self.review.digest,
            shown: &shown,
            expires,
        };
        let run = || {
            let mut command = Command::new("ssh-keygen");
            command
                .args(["-q", "-Y", "sign", "-n", NAMESPACE, "-f"])
                .arg(key)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped());
            // Its input is the statement, so it would look for a graphical prompt for a passphrase.
            let mut child = command.env("SSH_ASKPASS_REQUIRE", "never").spawn()?;
            let _ = write!(child.stdin.take().expect("it is piped"), "{statement}");
            child.wait_with_output()
        };
        let refusal = |cause: String| {
            Refusal::forbidden(
                format!("{} signed nothing: {cause}", key.display()),
                "name a private key, or the public one of a key in your agent",
            )
        };
        match run() {
            Ok(output) if output.status.success() => Ok(Signed {
                expires,
                shown,
                signature: String::from_utf8_lossy(&output.stdout).into(),
            }),
            Ok(_) => Err(refusal("ssh-keygen failed".into())),
            Err(error) => Err(refusal(format!("ssh-keygen cannot be run: {error}"))),
        }
    }
}
