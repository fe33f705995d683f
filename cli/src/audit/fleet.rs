//! The commands that work on the database of many hosts.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use serde::Serialize;
use serde_json::json;
use sysknife_base::text::{clipped, visible};
use sysknife_base::{ActionCall, Refusal, Result};
use sysknife_client::HistoryQuery;
use sysknife_evidence::database::{Condition, Database, Fleet, HostReport, Inquiry};
use sysknife_evidence::summary::Change;
use sysknife_evidence::{Period, Source, Status, inputs};
use sysknife_protocol::history::{Candidate, Filter, Subjects};
use sysknife_protocol::{Client, Request, State, TxnId};

use super::{DATABASE_VARIABLE, Evidence, time};
use crate::exit;
use crate::output::Output;
use crate::render;

#[derive(Args)]
#[group(id = "fleet")]
pub struct Options {
    /// Work on every host in the database at this URL; without one, at that in SYSKNIFE_DATABASE
    #[arg(long, value_name = "URL", num_args = 0..=1, default_missing_value = "")]
    pub database: Option<String>,
    /// A folder with a HOST.pub for each host. Without it, the first key that a host sent is believed
    #[arg(long, value_name = "FOLDER", requires = "database")]
    keys: Option<PathBuf>,
    /// A host that has sent nothing for so long is silent
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 900,
        requires = "database"
    )]
    silent_after: u64,
}

#[derive(Serialize)]
struct Located<'a> {
    host: &'a str,
    #[serde(flatten)]
    change: &'a Change,
    #[serde(skip_serializing_if = "Option::is_none")]
    undone_by: Option<&'a TxnId>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    only_reads: bool,
}

impl Located<'_> {
    fn is_wanted(&self, filter: &Filter) -> bool {
        let candidate = Candidate {
            state: self.change.state,
            is_undone: self.undone_by.is_some(),
            only_reads: self.only_reads,
            requester: &self.change.requester,
        };
        filter.admits(&candidate, || {
            let mut subjects = Subjects::default();
            for call in &self.change.steps {
                subjects.add_call(call);
            }
            // An undo has no calls of its own.
            let lines = self.change.summary.iter();
            for summary in lines.filter(|line| line.starts_with("undo ")) {
                subjects.add_summary(summary);
            }
            subjects
        })
    }
}

fn undo_of<'a>(change: &Change, all: &'a [Change]) -> Option<&'a TxnId> {
    let undoes_it = |other: &&Change| {
        other.state == State::Succeeded && other.undoes.as_ref() == Some(&change.txn)
    };
    all.iter().find(undoes_it).map(|undo| &undo.txn)
}

fn only_reads(change: &Change) -> bool {
    let is_read = |call: &ActionCall| sysknife_catalogue::is_read(&call.action);
    !change.steps.is_empty() && change.steps.iter().all(is_read)
}

pub async fn ship(url: &str, client: &Client, output: Output) -> Result<ExitCode> {
    let checkpoint: String = client.call(&Request::Checkpoint).await?;
    let key = inputs::OwnLog::find(client).await?.key()?;
    let shipped = Database::connect(url)
        .await?
        .ship(&Source::Daemon(client), &key, &checkpoint)
        .await?;
    if let Some(seq) = shipped.differs_at {
        let error = format!(
            "the database has another row {seq} than this host's log, which was rewritten or restored from a backup"
        );
        return Err(Refusal::invalid(
            error,
            "keep both as evidence; `sysknife audit verify --database` reports it",
        ));
    }
    output.report(&shipped, |shipped| {
        format!("Shipped {} rows and a checkpoint.", shipped.rows)
    });
    Ok(ExitCode::SUCCESS)
}

pub async fn verify(options: &Options, evidence: &Evidence, output: Output) -> Result<Status> {
    if evidence.pubkey.is_some()
        || evidence.log.is_some()
        || evidence.partial
        || !evidence.checkpoint.is_empty()
    {
        return Err(Refusal::invalid(
            "with --database, the logs and checkpoints are the database's",
            "give the hosts' keys with --keys",
        ));
    }
    let fleet = options.fleet(evidence.inputs().approvers()?, None).await?;
    output.report(&fleet, |fleet| {
        let intact = fleet
            .hosts
            .iter()
            .filter(|report| report.status == Condition::Intact)
            .count();
        let keys = if fleet.is_pinned {
            ""
        } else {
            "\nEach host's key is the first that it sent; --keys checks them against your own."
        };
        format!(
            "{}\n{intact} of {} hosts are intact, and {} rows verify.{keys}",
            conditions(fleet.hosts.iter()),
            fleet.hosts.len(),
            fleet.rows
        )
    });
    Ok(fleet.status)
}

pub async fn history(
    options: &Options,
    txn: Option<TxnId>,
    query: &HistoryQuery,
    output: Output,
) -> Result<ExitCode> {
    let filter = query.filter()?;
    let period = Period {
        since: query.since.as_deref().map(time).transpose()?,
        until: None,
    };
    let fleet = options.fleet(None, Some(period)).await?;
    let all = fleet.hosts.iter().flat_map(|report| {
        report.changes.iter().map(|change| Located {
            host: &report.host,
            change,
            undone_by: undo_of(change, &report.changes),
            only_reads: only_reads(change),
        })
    });
    let mut all: Vec<_> = all
        .filter(|located| txn.as_ref().is_none_or(|txn| located.change.txn == *txn))
        .filter(|located| located.is_wanted(&filter))
        .collect();
    all.sort_by_key(|located| std::cmp::Reverse(located.change.proposed_at));
    let limit = query.limit.unwrap_or(20);
    let truncated = all.len() > limit;
    all.truncate(limit);
    let answer = json!({"transactions": all, "truncated": truncated, "hosts": fleet.hosts});
    output.report(&answer, |_| describe_history(&all, truncated, &fleet));
    Ok(exit::failure_if(fleet.status == Status::Broken))
}

fn describe_history(changes: &[Located], is_truncated: bool, fleet: &Fleet) -> String {
    let mut text = if changes.is_empty() {
        "No transactions.".to_owned()
    } else {
        let heading = [
            "HOST",
            "TXN",
            "REQUESTED",
            "STATE",
            "RISK",
            "BY",
            "APPROVER",
            "STEPS",
        ];
        let mut rows = vec![heading.map(String::from).to_vec()];
        rows.extend(changes.iter().map(row));
        let remarks = changes
            .iter()
            .map(|located| render::remarks(&located.change.reason, located.undone_by));
        render::table_with(rows, remarks)
    };
    if is_truncated {
        text += "\nThere are older ones: raise --limit.";
    }
    let troubled: Vec<_> = fleet
        .hosts
        .iter()
        .filter(|report| report.status != Condition::Intact)
        .collect();
    if !troubled.is_empty() {
        text += "\n\nThe history of these hosts may not be whole:\n";
        text += &conditions(troubled.into_iter());
    }
    text
}

impl Options {
    async fn fleet(&self, approvers: Option<String>, history: Option<Period>) -> Result<Fleet> {
        let url = self
            .database
            .clone()
            .filter(|url| !url.is_empty())
            .or_else(|| std::env::var(DATABASE_VARIABLE).ok());
        let url = url.ok_or_else(|| {
            Refusal::invalid(
                "no database is named",
                format!("give its URL, or set {DATABASE_VARIABLE}"),
            )
        })?;
        let keys = self.keys.as_deref().map(inputs::keys_by_host).transpose()?;
        let silent_after = Duration::from_secs(self.silent_after);
        Database::connect(&url)
            .await?
            .verify(&Inquiry {
                keys,
                approvers,
                silent_after,
                history,
            })
            .await
    }
}

fn conditions<'a>(hosts: impl Iterator<Item = &'a HostReport>) -> String {
    let row = |report: &HostReport| {
        let status = json!(report.status).as_str().unwrap_or_default().into();
        let seen = report.last_seen.map_or("never".into(), render::local);
        vec![
            visible(&report.host),
            status,
            report.rows.to_string(),
            seen,
            visible(report.cause.as_deref().unwrap_or_default()),
        ]
    };
    render::table(
        [["HOST", "STATUS", "ROWS", "LAST SEEN", "CAUSE"]
            .map(String::from)
            .into()]
        .into_iter()
        .chain(hosts.map(row))
        .collect(),
    )
}

fn row(Located { host, change, .. }: &Located) -> Vec<String> {
    let approver = change
        .decisions
        .iter()
        .find(|decision| decision.did == "approved")
        .map_or("-".into(), |decision| decision.by.clone());
    let cells = [
        host.to_string(),
        change.txn.to_string(),
        render::local(change.proposed_at),
        change.state.to_string(),
        change.risk.to_string(),
    ];
    cells
        .into_iter()
        .chain([
            change.requester.clone(),
            approver,
            clipped(change.summary.first().map_or("", |step| step), 70),
        ])
        .map(|cell| visible(&cell))
        .collect()
}
