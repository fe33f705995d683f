//! Approving with an SSH key. The statement is put together here, of what was shown here.

use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use sysknife_base::{Refusal, Result};
use sysknife_protocol::signature::{self, NAMESPACE, Signed, Statement};
use sysknife_protocol::{
    Challenge, Client, Connection, Purpose, Request, Review, State, Transaction, TxnId,
};

use crate::terminal::Output;
use crate::{UNDECIDED, approve, render};

/// Long enough to find a token and touch it.
const SIGNATURE_LASTS: Duration = Duration::from_secs(300);

/// One transaction's whole preview, on the connection that can approve it.
pub struct OpenReview {
    pub txn: TxnId,
    pub review: Review,
    connection: Connection,
    opened: Instant,
}

pub async fn approve_one(
    client: &Client,
    txn: TxnId,
    key: &Path,
    output: Output,
) -> Result<ExitCode> {
    approve::require_terminal()?;
    let mut open = OpenReview::of(client, txn).await?;
    open.unseal(key, output).await?;
    output.prompt(&approve::page(&open.txn.to_string(), &open.review));
    let secrets = open
        .review
        .secrets
        .iter()
        .map(|mark| approve::ask_secret(mark, output))
        .collect::<Result<_>>()?;
    let (decided, code) = match ask_word("approve", output)? {
        Err(reason) => (open.deny(reason).await?, ExitCode::FAILURE),
        Ok(()) => (open.approve(key, secrets).await?, ExitCode::SUCCESS),
    };
    let code = if decided.state == State::Proposed {
        UNDECIDED.into()
    } else {
        code
    };
    output.report(
        &Transaction {
            hint: None,
            ..decided
        },
        render::transaction,
    );
    Ok(code)
}

/// The inner error is a denial, with its reason.
pub fn ask_word(verb: &str, output: Output) -> Result<std::result::Result<(), String>> {
    let word = sysknife_guard::holds::word();
    let typed = approve::ask(
        &format!("To turn it down, enter: deny [reason]\nType {word} to {verb}: "),
        output,
    )?;
    match typed.trim().split_once(' ').unwrap_or((typed.trim(), "")) {
        (first, reason) if first.eq_ignore_ascii_case("deny") => Ok(Err(reason.trim().into())),
        (first, "") if first.eq_ignore_ascii_case(&word) => Ok(Ok(())),
        _ => Err(Refusal::forbidden(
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

    pub async fn unseal(&mut self, key: &Path, output: Output) -> Result<()> {
        if self.review.word.is_none() {
            output.prompt(&format!(
                "Part of {} is shown only after a signature, which does not yet approve anything.\n",
                self.txn
            ));
            let request = Request::Unseal {
                txn: self.txn.clone(),
                signed: Some(self.sign("unseal", key)?),
            };
            (self.review, self.opened) = (self.connection.call(&request).await?, Instant::now());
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
        let shown = signature::shown(nonce, &self.review.preview);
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
            Ok(it) if it.status.success() => Ok(Signed {
                expires,
                shown,
                signature: String::from_utf8_lossy(&it.stdout).into(),
            }),
            Ok(_) => Err(refusal("ssh-keygen failed".into())),
            Err(error) => Err(refusal(format!("ssh-keygen cannot be run: {error}"))),
        }
    }
}
