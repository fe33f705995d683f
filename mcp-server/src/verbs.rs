//! What each tool answers. The command line gives the same answers, unpaged.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sysknife_base::{ActionCall, Code, Result};
use sysknife_catalogue::{Action, Kind, find, search};
use sysknife_protocol::{Client, Listing, Request, State, Transaction, TxnId};

use sysknife_setup::Person;
use sysknife_setup::doctor::{self, Diagnosis};

use crate::firewall::Firewall;
use crate::{PlanArgs, notify, since};

pub struct Verbs(pub Client);

impl Verbs {
    pub fn actions(&self, query: &str) -> Value {
        let entry = |action: &Action| json!({"name": action.name, "summary": action.summary(), "kind": action.kind()});
        let query = query.trim();
        if let Ok(action) = find(query) {
            let mut entry = entry(action);
            (entry["schema"], entry["example"]) = (action.schema().clone(), action.example());
            return json!({"actions": [entry]});
        }
        match search(query).into_iter().map(entry).collect::<Vec<_>>() {
            found if found.is_empty() => {
                json!({"actions": [], "hint": "nothing matches; leave the query out to list all"})
            }
            found => json!({"actions": found}),
        }
    }

    pub async fn read(&self, call: ActionCall) -> Result<Value> {
        let answer: Value = self
            .send(&Request::Read(call.clone()), &[call], Kind::Read)
            .await?;
        if answer.get("approve_with").is_some() {
            Transaction::deserialize(&answer).iter().for_each(announce);
        }
        Ok(answer)
    }

    pub async fn plan(&self, PlanArgs { reason, steps }: PlanArgs) -> Result<Transaction> {
        // A policy that cannot be read is in the warning.
        if let Ok(firewall) = Firewall::load(&self.0) {
            firewall.refuse_masks(&steps).await?;
        }
        let warning = Firewall::warning(&self.0);
        self.send(
            &Request::Plan {
                reason,
                steps: steps.clone(),
                warning,
            },
            &steps,
            Kind::Change,
        )
        .await
        .inspect(announce)
    }

    /// Waits in short stretches, so that `progress` hears of each new step.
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
                .0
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

    pub async fn undo(&self, txn: TxnId) -> Result<Transaction> {
        self.0
            .call(&Request::Undo {
                txn,
                warning: Firewall::warning(&self.0),
            })
            .await
            .inspect(announce)
    }

    pub async fn cancel(&self, txn: TxnId) -> Result<Transaction> {
        self.0.call(&Request::Cancel { txn }).await
    }

    pub async fn history(
        &self,
        txn: Option<TxnId>,
        since: Option<&str>,
        limit: Option<usize>,
    ) -> Result<Listing> {
        let since = since
            .map(|since| since::parse(since, &jiff::ZonedDateTime::now()))
            .transpose()?;
        match txn {
            Some(txn) => Ok(Listing {
                transactions: vec![self.0.call(&Request::Show { txn }).await?],
                truncated: false,
            }),
            None => {
                self.0
                    .call(&Request::History {
                        since,
                        limit: limit.unwrap_or(20),
                    })
                    .await
            }
        }
    }

    pub async fn doctor(&self) -> Result<Diagnosis> {
        let person = Person::current()?;
        let status = doctor::status(&self.0).await;
        Ok(doctor::diagnose(&self.0, &person, status).await)
    }

    /// The daemon judges every call, so that refusals are logged. Without it, a mistake is still worth pointing out.
    async fn send<T: DeserializeOwned>(
        &self,
        request: &Request,
        calls: &[ActionCall],
        kind: Kind,
    ) -> Result<T> {
        self.0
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
