//! Approving the same plan on many hosts, and running it on one after another.
//!
//! A host's approval is signed only once the host before it has succeeded, so after a failure nobody has
//! anything to execute.

use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};
use sysknife_base::{Refusal, Result};
use sysknife_protocol::{
    Client, Listing, MAX_WAIT_SECONDS, Purpose, Request, Review, State, Transaction,
};

use crate::approvals::signing::{OpenReview, ask_consent};
use crate::approvals::{Approver, Reply, Unsealing};
use crate::remote::{MAX_AT_ONCE, at_its_terminal};
use crate::verbs::Verbs;

/// Each keeps an `ssh` running.
const MAX_HOSTS: usize = 256;

/// The person who approves a roll-out, and follows it.
pub trait Operator: Approver {
    /// Shows each different preview under its title, and then one screen that sums them all up and says in which
    /// order the `hosts` have their turns.
    fn show_rollout(&self, reviews: &[(String, &Review)], hosts: &[&str]);

    /// Passes on what a host is doing.
    fn show_progress(&self, host: &str, message: &str);

    /// Shows how a host's turn has ended.
    fn show_outcome(&self, host: &str, transaction: &Transaction);

    /// Says which hosts get no turn, after a failure.
    fn show_skipped(&self, hosts: &[&str]);
}

/// Goes through the plans that wait on several hosts, with one answer for each plan.
pub struct Rollout<'a, O> {
    /// In the order of their turns.
    pub hosts: &'a [&'a str],
    /// The enrolled SSH key that signs.
    pub key: &'a Path,
    pub operator: &'a O,
}

/// What a roll-out did.
pub struct Report {
    /// One for each turn that a host had.
    pub transactions: Vec<Transaction>,
    pub ending: Ending,
}

/// Why a roll-out ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Completed,
    Denied,
    HostFailed,
}

/// One host's copy of a plan.
struct Proposal<'a> {
    host: &'a str,
    transaction: Transaction,
}

/// One host's preview, ready to be signed.
struct Turn<'a> {
    host: &'a str,
    open: OpenReview,
}

impl<O: Operator> Rollout<'_, O> {
    /// Takes the oldest plan first, and stops at the first denial or failure.
    pub async fn run(&self) -> Result<Report> {
        self.operator.require_terminal()?;
        if self.hosts.len() > MAX_HOSTS {
            return Err(Refusal::limit(
                format!("a roll-out covers at most {MAX_HOSTS} hosts"),
                "name them in groups",
            ));
        }
        let plans = waiting_plans(self.hosts).await?;
        if plans.is_empty() {
            return Err(Refusal::invalid(
                "nothing is waiting for approval on these hosts",
                "propose a plan with `sysknife plan --host`",
            ));
        }
        let mut report = Report {
            transactions: Vec::new(),
            ending: Ending::Completed,
        };
        for plan in plans {
            report.ending = self.roll_out(&plan, &mut report.transactions).await?;
            if report.ending != Ending::Completed {
                break;
            }
        }
        Ok(report)
    }

    async fn roll_out(
        &self,
        plan: &[Proposal<'_>],
        outcomes: &mut Vec<Transaction>,
    ) -> Result<Ending> {
        let hosts: Vec<_> = plan.iter().map(|proposal| proposal.host).collect();
        let mut turns: Vec<_> = stream::iter(plan)
            .map(Turn::open)
            .buffered(MAX_AT_ONCE)
            .try_collect()
            .await?;
        let shown = self.show_whole(&mut turns, &hosts).await?;
        let marks = marks_of(&turns);
        let consent = match shown {
            Reply::Deny { reason } => Reply::Deny { reason },
            Reply::Other(()) => ask_consent(self.operator, &marks).await?,
        };

        for (index, turn) in turns.into_iter().enumerate() {
            let outcome = match &consent {
                Reply::Other(secrets) => self.sign_and_run(turn, &marks, secrets).await,
                Reply::Deny { reason } => turn.open.deny(reason.clone()).await,
            };
            if let Ok(transaction) = &outcome {
                self.operator.show_outcome(hosts[index], transaction);
            }
            let goes_on = outcome.as_ref().is_ok_and(lets_the_next_host_go_on);
            let later_hosts = &hosts[index + 1..];
            if !goes_on && !later_hosts.is_empty() {
                self.operator.show_skipped(later_hosts);
            }
            outcomes.push(outcome?);
            if !goes_on {
                return Ok(Ending::HostFailed);
            }
        }
        Ok(match consent {
            Reply::Other(_) => Ending::Completed,
            Reply::Deny { .. } => Ending::Denied,
        })
    }

    /// Shows the previews, and unseals those that need it, unless the operator denies the plan first.
    async fn show_whole(&self, turns: &mut [Turn<'_>], hosts: &[&str]) -> Result<Reply<()>> {
        self.show_previews(turns, hosts);
        if turns.iter().any(|turn| turn.open.is_sealed()) {
            let typed = self.operator.ask_to_unseal(Unsealing::Signature).await?;
            if let Reply::Deny { reason } = Reply::of(&typed) {
                return Ok(Reply::Deny { reason });
            }
            for turn in turns.iter_mut() {
                turn.open.unseal(self.key).await?;
            }
            self.show_previews(turns, hosts);
        }
        Ok(Reply::Other(()))
    }

    /// Shows each different preview once, under the hosts that have it.
    fn show_previews(&self, turns: &[Turn], hosts: &[&str]) {
        let mut groups: Vec<Vec<&Turn>> = Vec::new();
        for turn in turns {
            match groups.iter_mut().find(|group| group[0].looks_like(turn)) {
                Some(group) => group.push(turn),
                None => groups.push(vec![turn]),
            }
        }
        let mut reviews = Vec::new();
        for group in &groups {
            let names: Vec<_> = group
                .iter()
                .map(|turn| format!("{} on {}", turn.open.txn, turn.host))
                .collect();
            reviews.push((names.join(", "), &group[0].open.review));
        }
        self.operator.show_rollout(&reviews, hosts);
    }

    /// A plan runs when its requester executes it, which this does if it is the same account.
    async fn sign_and_run(
        &self,
        turn: Turn<'_>,
        marks: &[String],
        secrets: &[String],
    ) -> Result<Transaction> {
        let Turn { host, open } = turn;
        let secret_of = |mark: &String| {
            let index = marks.iter().position(|asked| asked == mark)?;
            secrets.get(index).cloned()
        };
        let typed = open.review.secrets.iter().filter_map(secret_of).collect();
        let mut current = open.approve(self.key, typed).await?;
        let verbs = Verbs::new(Client::remote(host));
        while !current.state.is_final() && current.state != State::Proposed {
            if current.state == State::AwaitingConfirmation {
                at_its_terminal(host, Purpose::Confirm, Some(&current.txn), self.operator)?;
            }
            let progress = |message: &str| self.operator.show_progress(host, message);
            current = verbs
                .execute(current.txn, MAX_WAIT_SECONDS, progress)
                .await?;
        }
        Ok(Transaction {
            hint: None,
            preview: None,
            ..current
        })
    }
}

impl<'a> Turn<'a> {
    async fn open(proposal: &Proposal<'a>) -> Result<Self> {
        let client = Client::remote(proposal.host);
        let open = OpenReview::of(&client, proposal.transaction.txn.clone()).await?;
        Ok(Self {
            host: proposal.host,
            open,
        })
    }

    fn looks_like(&self, other: &Turn) -> bool {
        let ours = &self.open.review;
        let theirs = &other.open.review;
        ours.preview == theirs.preview
            && ours.header.requester == theirs.header.requester
            && ours.header.requester_confined == theirs.header.requester_confined
            && ours.header.risk == theirs.header.risk
            && ours.header.steps == theirs.header.steps
            && ours.steps == theirs.steps
    }
}

/// Each secret's mark once, however many hosts have it.
fn marks_of(turns: &[Turn]) -> Vec<String> {
    let mut marks = Vec::new();
    for mark in turns.iter().flat_map(|turn| &turn.open.review.secrets) {
        if !marks.contains(mark) {
            marks.push(mark.clone());
        }
    }
    marks
}

fn lets_the_next_host_go_on(transaction: &Transaction) -> bool {
    matches!(
        transaction.state,
        State::Succeeded | State::Unchanged | State::Denied | State::Proposed
    )
}

/// The plans that wait for approval, oldest first. Each lists its hosts in the order in which they were named.
async fn waiting_plans<'a>(hosts: &[&'a str]) -> Result<Vec<Vec<Proposal<'a>>>> {
    let listings: Vec<Listing> = stream::iter(hosts)
        .map(async |host| {
            Client::remote(host)
                .call::<Listing>(&Request::Pending)
                .await
        })
        .buffered(MAX_AT_ONCE)
        .try_collect()
        .await?;
    let mut plans: Vec<Vec<Proposal>> = Vec::new();
    for (&host, listing) in hosts.iter().zip(listings) {
        for transaction in listing.transactions {
            if transaction.state != State::Proposed {
                continue;
            }
            let proposal = Proposal { host, transaction };
            match plans.iter_mut().find(|plan| proposal.belongs_to(plan)) {
                Some(plan) => plan.push(proposal),
                None => plans.push(vec![proposal]),
            }
        }
    }
    plans.sort_by_key(|plan| plan[0].transaction.header.proposed_at);
    Ok(plans)
}

impl Proposal<'_> {
    /// Whether `plan` has the same reason and steps, and lacks this host so far.
    fn belongs_to(&self, plan: &[Proposal]) -> bool {
        let ours = &self.transaction.header;
        let theirs = &plan[0].transaction.header;
        ours.reason == theirs.reason
            && ours.steps == theirs.steps
            && plan.iter().all(|other| other.host != self.host)
    }
}
