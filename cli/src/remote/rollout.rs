//! One sitting for many hosts. A host's approval is signed only once the host before it has succeeded, so after a
//! failure nobody has anything to execute.

use std::path::Path;
use std::process::ExitCode;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use sysknife_base::text::visible;
use sysknife_base::{Refusal, Result};
use sysknife_client::Verbs;
use sysknife_protocol::{Client, Listing, MAX_WAIT_SECONDS, Request, State, Transaction};

use super::signing::{OpenReview, ask_word};
use super::{AT_ONCE, at_its_terminal};
use crate::terminal::{self, BOLD, Output};
use crate::{approve, render};

/// Each keeps an `ssh` running.
const MAX_HOSTS: usize = 256;

/// The hosts that have one plan waiting, in the order in which they were named.
type Plan<'a> = Vec<(&'a str, Transaction)>;

pub async fn sitting(hosts: &[&str], key: &Path, output: Output) -> Result<ExitCode> {
    approve::require_terminal()?;
    if hosts.len() > MAX_HOSTS {
        return Err(Refusal::limit(
            format!("a sitting covers at most {MAX_HOSTS} hosts"),
            "name them in groups",
        ));
    }
    let plans = waiting(hosts).await?;
    if plans.is_empty() {
        return Err(Refusal::invalid(
            "nothing is waiting for approval on these hosts",
            "propose a plan with `sysknife plan --host`",
        ));
    }
    let mut outcomes = Vec::new();
    let mut went_well = Ok(true);
    for plan in plans {
        went_well = decide(plan, key, &mut outcomes, output).await;
        if went_well != Ok(true) {
            break;
        }
    }
    if output.json && went_well.is_ok() {
        output.report(&json!({"transactions": outcomes}), |_| String::new());
    }
    went_well.map(|went_well| u8::from(!went_well).into())
}

async fn waiting<'a>(hosts: &[&'a str]) -> Result<Vec<Plan<'a>>> {
    let pending = stream::iter(hosts).map(async |host| {
        Client::remote(host)
            .call::<Listing>(&Request::Pending)
            .await
    });
    let mut plans: Vec<Plan> = Vec::new();
    for (host, listing) in hosts
        .iter()
        .zip(pending.buffered(AT_ONCE).try_collect::<Vec<_>>().await?)
    {
        for it in listing
            .transactions
            .into_iter()
            .filter(|transaction| transaction.state == State::Proposed)
        {
            let is_same = |plan: &&mut Plan| {
                (&plan[0].1.header.reason, &plan[0].1.header.steps)
                    == (&it.header.reason, &it.header.steps)
                    && plan.iter().all(|other| other.0 != *host)
            };
            match plans.iter_mut().find(is_same) {
                Some(plan) => plan.push((host, it)),
                None => plans.push(vec![(host, it)]),
            }
        }
    }
    plans.sort_by_key(|plan| plan[0].1.header.proposed_at);
    Ok(plans)
}

/// False if the person denied it, or a host failed.
async fn decide(
    plan: Plan<'_>,
    key: &Path,
    outcomes: &mut Vec<Transaction>,
    output: Output,
) -> Result<bool> {
    let opening = stream::iter(&plan).map(async |(host, transaction)| {
        Ok((
            *host,
            OpenReview::of(&Client::remote(host), transaction.txn.clone()).await?,
        ))
    });
    let mut reviews: Vec<_> = opening
        .buffered(AT_ONCE)
        .try_collect::<Vec<_>>()
        .await
        .map_err(|refusal: Refusal| refusal)?;
    for (_, open) in &mut reviews {
        open.unseal(key, output).await?;
    }
    show(&reviews, output);
    let mut secrets = std::collections::BTreeMap::new();
    for mark in reviews.iter().flat_map(|entry| &entry.1.review.secrets) {
        if !secrets.contains_key(mark) {
            secrets.insert(mark.clone(), approve::ask_secret(mark, output)?);
        }
    }
    let answer = ask_word("approve", output)?;
    for (at, (host, open)) in reviews.into_iter().enumerate() {
        let typed = open
            .review
            .secrets
            .iter()
            .map(|mark| secrets[mark].clone())
            .collect();
        let outcome = match &answer {
            Err(reason) => open.deny(reason.clone()).await,
            Ok(()) => async { carry_out(host, open.approve(key, typed).await?).await }.await,
        };
        let outcome = outcome.inspect(|it| {
            output.tell(&format!(
                "{BOLD}{host}{BOLD:#} {}\n",
                render::transaction(it)
            ))
        });
        let goes_on = outcome.as_ref().is_ok_and(|transaction| {
            matches!(
                transaction.state,
                State::Succeeded | State::Unchanged | State::Denied | State::Proposed
            )
        });
        if !goes_on && at + 1 < plan.len() {
            let left: Vec<_> = plan[at + 1..].iter().map(|entry| entry.0).collect();
            output.tell(&format!(
                "The roll-out stops here. Nothing was approved on {}.\n",
                left.join(", ")
            ));
        }
        outcomes.push(outcome?);
        if !goes_on {
            return Ok(false);
        }
    }
    Ok(answer.is_ok())
}

/// Each different preview once, under the hosts that have it.
fn show(reviews: &[(&str, OpenReview)], output: Output) {
    let look = |open: &OpenReview| {
        (
            open.review.preview.clone(),
            open.review.header.requester.clone(),
            open.review.header.risk,
        )
    };
    let mut kinds: Vec<(_, Vec<&(&str, OpenReview)>)> = Vec::new();
    for entry in reviews {
        match kinds.iter_mut().find(|kind| kind.0 == look(&entry.1)) {
            Some(kind) => kind.1.push(entry),
            None => kinds.push((look(&entry.1), vec![entry])),
        }
    }
    for (_, same) in &kinds {
        let names: Vec<_> = same
            .iter()
            .map(|(host, open)| format!("{} on {host}", open.txn))
            .collect();
        output.prompt(&approve::page(&names.join(", "), &same[0].1.review));
    }
    let hosts: Vec<_> = reviews.iter().map(|entry| entry.0).collect();
    let differing = if kinds.len() > 1 {
        format!(
            "The hosts have {} different previews, all above. ",
            kinds.len()
        )
    } else {
        String::new()
    };
    output.prompt(&format!(
        "\n{differing}It will be signed and run on {}, in that order, until one fails.\n",
        visible(&hosts.join(", "))
    ));
}

/// It runs when its requester executes it, which this does if it is the same account.
async fn carry_out(host: &str, mut current: Transaction) -> Result<Transaction> {
    let verbs = Verbs::new(Client::remote(host));
    while !current.state.is_final() && current.state != State::Proposed {
        if current.state == State::AwaitingConfirmation {
            at_its_terminal(host, "confirm", Some(&current.txn))?;
        }
        current = verbs
            .execute(current.txn, MAX_WAIT_SECONDS, |message| {
                terminal::progress(&format!("{host}: {message}"))
            })
            .await?;
    }
    Ok(Transaction {
        hint: None,
        preview: None,
        ..current
    })
}
