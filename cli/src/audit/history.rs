//! `sysknife history` for one host: its filters, and the list that a person reads.

use clap::Args;
use sysknife_base::Result;
use sysknife_client::{HistoryQuery, Verbs};
use sysknife_protocol::Client;

use crate::render;
use crate::terminal::BOLD;

/// Reads are many and matter less, so without a limit only the latest few are listed.
const USUAL_READS: usize = 5;

#[derive(Args)]
#[group(id = "history")]
pub struct Options {
    /// Such as yesterday, "2 hours ago" or 2026-03-01
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Default: 20
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
    /// Only those in one of these states, such as failed,rolled_back; or undone
    #[arg(long, value_name = "STATE", conflicts_with = "txn")]
    state: Vec<String>,
    /// Only those about this file, or anything below this folder
    #[arg(long, value_name = "PATH", conflicts_with = "txn")]
    path: Option<String>,
    /// Only those about this systemd unit
    #[arg(long, value_name = "UNIT", conflicts_with = "txn")]
    unit: Option<String>,
    /// Only those that this user requested, or that name this account
    #[arg(long, value_name = "NAME", conflicts_with = "txn")]
    user: Option<String>,
    /// Only the plans that change something, or only those that read
    #[arg(long, value_parser = ["changes", "reads"], conflicts_with = "txn")]
    only: Option<String>,
}

impl Options {
    pub fn query(self) -> HistoryQuery {
        HistoryQuery {
            since: self.since,
            limit: self.limit,
            state: Some(self.state.join(",")),
            path: self.path,
            unit: self.unit,
            user: self.user,
            only: self.only,
        }
    }
}

/// The changes, and then the reads. Changes are asked for apart, so that a night of reads pushes none off the list.
pub async fn as_text(client: Client, query: &HistoryQuery) -> Result<String> {
    let verbs = Verbs::new(client);
    let mut all = verbs.history(None, query).await?;
    let has_reads = all.transactions.iter().any(|found| found.only_reads);
    if query.only.is_some() || !has_reads {
        return Ok(render::listing(&all));
    }
    let mut query = query.clone();
    query.only = Some("changes".into());
    let changes = verbs.history(None, &query).await?;
    let changes = if changes.transactions.is_empty() {
        "No changes.".into()
    } else {
        render::listing(&changes)
    };

    all.transactions.retain(|found| found.only_reads);
    let shown = query.limit.unwrap_or(USUAL_READS);
    let more = if all.truncated || all.transactions.len() > shown {
        "\nFor older reads, add --only reads."
    } else {
        ""
    };
    all.transactions.truncate(shown);
    all.truncated = false;
    let reads = render::listing(&all);
    Ok(format!(
        "{changes}\n\n{BOLD}Reads, which changed nothing:{BOLD:#}\n{reads}{more}"
    ))
}
