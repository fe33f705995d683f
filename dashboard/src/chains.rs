//! `GET /api/chains`: the alerts of the journal, gathered by the suspect content that they started from.

use axum::Json;
use axum::extract::State;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sysknife_base::text::clipped;
use sysknife_guard::flow::{self, Hop};

use crate::event::Event;
use crate::events::Params;
use crate::store::{Filter, Kind, Log, Order, Several, Verdict};
use crate::{Dashboard, Shared, blocking};

const MAX_ALERTS: usize = 500;
const MAX_CHAINS: usize = 30;
const MAX_HOPS: usize = 24;
/// A hop is noted before its row is written.
const UNTIL_JOURNALLED: SignedDuration = SignedDuration::from_secs(30);

#[derive(Serialize)]
pub struct Chains {
    /// The latest first.
    chains: Vec<Chain>,
}

#[derive(Serialize)]
struct Chain {
    id: String,
    score: u8,
    verdict: Option<Verdict>,
    /// A person has run `chain --clear` since its last hop.
    is_cleared: bool,
    hops: Vec<Step>,
}

#[derive(Serialize)]
struct Step {
    kind: flow::Kind,
    time: Timestamp,
    score: u8,
    agent: String,
    server: String,
    tool: String,
    /// Its command or its files.
    subject: String,
    /// Its row, which has the reasons for its score.
    event: Option<Event>,
}

#[derive(Deserialize)]
pub struct Wanted {
    /// A chain to list even if it is not among the latest.
    id: Option<i64>,
}

pub async fn list(State(dashboard): State<Shared>, Params(wanted): Params<Wanted>) -> Json<Chains> {
    let find = move |dashboard: &Dashboard| {
        let mut chains = gather(dashboard, None);
        let is_wanted = |chain: &Chain| chain.id.parse().ok() == wanted.id;
        if let Some(Ok(start)) = wanted.id.map(Timestamp::from_microsecond)
            && !chains.iter().any(is_wanted)
        {
            chains.extend(gather(dashboard, Some(start)).into_iter().filter(is_wanted));
        }
        chains
    };
    Json(Chains {
        chains: blocking(&dashboard, find).await,
    })
}

/// The chain whose latest step `row` is. A chain is named by the time of the suspect content that it started from.
pub fn id_in(row: &Value) -> Option<String> {
    let chain = flow::Chain::deserialize(row.get("chain")?).ok()?;
    let (_, earlier) = chain.hops.split_last()?;
    let start = earlier.iter().find(|hop| hop.kind == flow::Kind::Suspect)?;
    Some(start.time.as_microsecond().to_string())
}

/// The latest chains, or else the first ones `since` a time.
fn gather(dashboard: &Dashboard, since: Option<Timestamp>) -> Vec<Chain> {
    let filter = Filter {
        has_chain: true,
        flagged: true,
        since,
        ..Filter::default()
    };
    let (from, order) = match since {
        Some(time) => (dashboard.store().before(time), Order::OldestFirst),
        None => (dashboard.store().end(), Order::NewestFirst),
    };
    let mut chains: Vec<Chain> = Vec::new();
    let (alerts, _) = dashboard.search(&filter, from, order, MAX_ALERTS);
    for alert in alerts {
        let Ok(flow::Chain {
            score, mut hops, ..
        }) = flow::Chain::deserialize(&alert.row["chain"])
        else {
            continue;
        };
        let (Some(last), Some(id)) = (hops.pop(), alert.chain.clone()) else {
            continue;
        };
        let at = match chains.iter().position(|chain| chain.id == id) {
            Some(at) => at,
            None if chains.len() == MAX_CHAINS => break,
            None => {
                chains.push(Chain {
                    id,
                    score,
                    verdict: None,
                    is_cleared: false,
                    hops: Vec::new(),
                });
                chains.len() - 1
            }
        };
        let chain = &mut chains[at];
        chain.score = chain.score.max(score);
        // What still stands stopped says more than what a person has released.
        let weight =
            |verdict: &Option<Verdict>| (verdict.is_some_and(Verdict::is_stopped), *verdict);
        chain.verdict = std::cmp::max_by_key(chain.verdict, alert.verdict, weight);
        for hop in hops {
            chain.add(hop, None);
        }
        chain.add(last, Some(alert));
    }
    for chain in &mut chains {
        chain.hops.sort_by_key(|step| step.time);
        for step in &mut chain.hops {
            if step.event.is_none() {
                step.event = row_of(dashboard, step);
            }
            if let Some(event) = step.event.as_ref().filter(|event| event.kind == Kind::Call) {
                step.subject.clone_from(&event.summary);
            }
        }
        let last = chain
            .hops
            .last()
            .map_or(0, |step| step.time.as_millisecond());
        chain.is_cleared = dashboard.store().cleared_at >= last;
    }
    chains
}

impl Chain {
    fn add(&mut self, hop: Hop, event: Option<Event>) {
        let server = hop.server.unwrap_or_default();
        let agent = crate::store::agent_of(&hop.client);
        match self
            .hops
            .iter()
            .position(|step| step.time == hop.time && step.kind == hop.kind)
        {
            Some(at) => self.hops[at].event = self.hops[at].event.take().or(event),
            None if self.hops.len() == MAX_HOPS => {}
            None => self.hops.push(Step {
                kind: hop.kind,
                time: hop.time,
                score: hop.score,
                tool: hop.tool,
                subject: hop.source.unwrap_or_default(),
                agent,
                server,
                event,
            }),
        }
    }
}

fn row_of(dashboard: &Dashboard, step: &Step) -> Option<Event> {
    let is_content = step.kind == flow::Kind::Suspect;
    let filter = Filter {
        log: Some(Log::Journal),
        kind: Some(Several(vec![if is_content {
            Kind::Result
        } else {
            Kind::Call
        }])),
        flagged: is_content,
        has_chain: matches!(step.kind, flow::Kind::CredentialRead | flow::Kind::WayOut),
        tool: Some(clipped(&step.tool, 80)),
        since: Some(step.time),
        until: step.time.checked_add(UNTIL_JOURNALLED).ok(),
        ..Filter::default()
    };
    let start = dashboard.store().before(step.time);
    dashboard
        .search(&filter, start, Order::OldestFirst, 1)
        .0
        .pop()
}
