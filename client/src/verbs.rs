//! The verbs behind both the MCP tools and the commands of the same names.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sysknife_base::{ActionCall, Code, Result};
use sysknife_catalogue::{Action, Kind, find, search};
use sysknife_protocol::{Client, Listing, Request, State, Transaction, TxnId};

use crate::firewall::Firewall;
use crate::{HistoryQuery, notify, since};

// Its doc comments are shown to agents, as the schema of the `plan` tool.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanArgs {
    /// Why, in a sentence, for the person who approves.
    pub reason: String,
    /// In the order in which they run.
    pub steps: Vec<ActionCall>,
}

/// What a requester can ask of one host's daemon. None of it can approve anything.
pub struct Verbs {
    client: Client,
}

impl Verbs {
    pub fn new(client: Client) -> Self {
        Self { client }
    }

    /// The connection to the daemon that these verbs ask.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Searches the catalogue, which needs no daemon. An exact name also gives its schema and an example.
    pub fn actions(&self, query: &str) -> Value {
        let entry = |action: &Action| json!({"name": action.name, "summary": action.summary(), "kind": action.kind()});
        let query = query.trim();
        if let Ok(action) = find(query) {
            let mut entry = entry(action);
            entry["schema"] = action.schema().clone();
            entry["example"] = action.example();
            return json!({"actions": [entry]});
        }
        let found: Vec<_> = search(query).into_iter().map(entry).collect();
        if found.is_empty() {
            return json!({"actions": [], "hint": "no action fits these words; try others, or leave the query out to list all. For a command that no action covers, there is program.run"});
        }
        json!({"actions": found})
    }

    /// Runs an action that only reads. Where reads need approval, the answer is a proposed transaction.
    pub async fn read(&self, call: ActionCall) -> Result<Value> {
        let answer: Value = self
            .send(&Request::Read(call.clone()), &[call], Kind::Read)
            .await?;
        if answer.get("approve_with").is_some()
            && let Ok(proposed) = Transaction::deserialize(&answer)
        {
            announce(&proposed);
        }
        Ok(answer)
    }

    /// Proposes a change, and returns it with its preview. Nothing runs yet.
    pub async fn plan(&self, PlanArgs { reason, steps }: PlanArgs) -> Result<Transaction> {
        // A policy that cannot be read is in the warning.
        if let Ok(firewall) = Firewall::load(&self.client) {
            firewall.refuse_masks(&steps).await?;
        }
        let warning = Firewall::warning(&self.client);
        let request = Request::Plan {
            reason,
            steps: steps.clone(),
            warning,
        };
        let proposed = self.send(&request, &steps, Kind::Change).await?;
        announce(&proposed);
        Ok(proposed)
    }

    /// Waits for the approval, has the plan run once, and returns its state after at most `wait_seconds`.
    ///
    /// It waits in short stretches, so that `progress` hears of each new step.
    pub async fn execute(
        &self,
        txn: TxnId,
        wait_seconds: u32,
        progress: impl Fn(&str),
    ) -> Result<Transaction> {
        let deadline = Instant::now() + Duration::from_secs(wait_seconds.into());
        let mut last_said = String::new();
        let mut first_state = None;
        let mut wait_seconds = 0;
        loop {
            let current: Transaction = self
                .client
                .call(&Request::Execute {
                    txn: txn.clone(),
                    wait_seconds,
                })
                .await?;
            // The caller must hear at once that a person has to confirm.
            let is_news = *first_state.get_or_insert(current.state) != current.state
                && current.state == State::AwaitingConfirmation;
            if is_news {
                announce(&current);
            }
            if current.state.is_final()
                || is_news
                || Instant::now() + Duration::from_millis(500) > deadline
            {
                return Ok(current);
            }
            if current.message != last_said {
                progress(&current.message);
                last_said = current.message;
            }
            wait_seconds = 1;
        }
    }

    /// Proposes the reverse of a transaction, which needs an approval of its own.
    pub async fn undo(&self, txn: TxnId) -> Result<Transaction> {
        let warning = Firewall::warning(&self.client);
        let proposed = self.client.call(&Request::Undo { txn, warning }).await?;
        announce(&proposed);
        Ok(proposed)
    }

    /// Withdraws a request of this user's own.
    pub async fn cancel(&self, txn: TxnId) -> Result<Transaction> {
        self.client.call(&Request::Cancel { txn }).await
    }

    /// Lists transactions, latest first, or gives `txn` alone with its preview.
    pub async fn history(&self, txn: Option<TxnId>, query: &HistoryQuery) -> Result<Listing> {
        let filter = Box::new(query.filter()?);
        let since = query
            .since
            .as_deref()
            .map(|since| since::parse(since, &jiff::ZonedDateTime::now()))
            .transpose()?;
        match txn {
            Some(txn) => Ok(Listing {
                transactions: vec![self.client.call(&Request::Show { txn }).await?],
                truncated: false,
            }),
            None => {
                self.client
                    .call(&Request::History {
                        since,
                        limit: query.limit.unwrap_or(20),
                        filter,
                    })
                    .await
            }
        }
    }

    /// The daemon judges every call, so that refusals are logged. Without it, a mistake is still worth pointing out.
    async fn send<T: DeserializeOwned>(
        &self,
        request: &Request,
        calls: &[ActionCall],
        kind: Kind,
    ) -> Result<T> {
        self.client
            .call(request)
            .await
            .map_err(|refusal| match refusal.code {
                Code::Unavailable => sysknife_catalogue::check_offline(calls, kind)
                    .err()
                    .unwrap_or(refusal),
                _ => refusal,
            })
    }
}

/// Someone who typed the request themselves knows that it waits.
fn announce(transaction: &Transaction) {
    if !std::io::stdin().is_terminal() {
        notify(transaction);
    }
}
