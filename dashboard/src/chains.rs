//! `GET /api/chains`: the alerts of the journal, gathered by the suspect content that they started from.

use axum::Json;
use axum::extract::State;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sysknife_base::text::clipped;
use sysknife_guard::flow::{self, Hop};

use crate::event::Event;
use crate::store::{Filter, Kind, Log, Order, Verdict};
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
    /// Its row, which has the reasons for its score.
    event: Option<Event>,
}

pub async fn list(State(dashboard): State<Shared>) -> Json<Chains> {
    Json(Chains {
        chains: blocking(&dashboard, gather).await,
    })
}

fn gather(dashboard: &Dashboard) -> Vec<Chain> {
    let filter = Filter {
        has_chain: true,
        flagged: true,
        ..Filter::default()
    };
    let end = dashboard.store().end();
    let mut chains: Vec<Chain> = Vec::new();
    let (alerts, _) = dashboard.search(&filter, end, Order::NewestFirst, MAX_ALERTS);
    for alert in alerts {
        let Ok(flow::Chain {
            score, mut hops, ..
        }) = flow::Chain::deserialize(&alert.row["chain"])
        else {
            continue;
        };
        let Some(last) = hops.pop() else {
            continue;
        };
        let Some(start) = hops.iter().find(|hop| hop.kind == flow::Kind::Suspect) else {
            continue;
        };
        let id = start.time.as_microsecond().to_string();
        let at = match chains.iter().position(|chain| chain.id == id) {
            Some(at) => at,
            None if chains.len() == MAX_CHAINS => break,
            None => {
                chains.push(Chain {
                    id,
                    score,
                    verdict: None,
                    hops: Vec::new(),
                });
                chains.len() - 1
            }
        };
        let chain = &mut chains[at];
        chain.score = chain.score.max(score);
        chain.verdict = chain.verdict.max(alert.verdict);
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
        }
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
        kind: Some(if is_content { Kind::Result } else { Kind::Call }),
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
