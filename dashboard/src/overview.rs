//! `GET /api/overview`: sums over the index. `GET /api/status`: whether the logs verify.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::events::Params;
use crate::store::{Entry, Health, Kind, Log, Store, Tool, Verdict};
use crate::{Shared, blocking};

const BUCKETS: i64 = 48;
const MIN_BUCKET_MS: i64 = 1000;
const MAX_RANKED: usize = 8;
const MAX_LINKS: usize = 200;
const MAX_CHOICES: usize = 500;

/// By [`Verdict`].
pub type Tally = [u64; 6];

#[derive(Deserialize)]
pub struct Period {
    /// Back from now. Without it, all that is indexed.
    seconds: Option<u32>,
}

#[derive(Serialize)]
pub struct Overview {
    counts: BTreeMap<&'static str, u64>,
    pressure: Pressure,
    rules: Vec<Ranked>,
    tools: Vec<Ranked>,
    latency: Option<Latency>,
    links: Vec<Link>,
    /// Of any time, the latest first.
    agents: Vec<String>,
    /// Of any time, for the page to choose from.
    all_tools: Vec<String>,
    projects: BTreeSet<String>,
    logs: BTreeMap<&'static str, Health>,
    is_loading: bool,
}

/// What the page needs on every view.
#[derive(Serialize)]
pub struct Status {
    logs: BTreeMap<&'static str, Health>,
}

#[derive(Serialize)]
struct Pressure {
    start: Timestamp,
    bucket_seconds: f64,
    /// For each stretch of time, the sum of the scores of what was flagged, by verdict.
    buckets: Vec<BTreeMap<&'static str, u64>>,
}

#[derive(Serialize)]
struct Ranked {
    name: String,
    count: u64,
}

/// In microseconds.
#[derive(Serialize)]
pub struct Latency {
    pub median: u64,
    pub p99: u64,
    pub count: u64,
    pub sum: u64,
}

/// The traffic between an agent and a server, or with no `server` the agent's own tools.
#[derive(Serialize)]
struct Link {
    agent: String,
    server: String,
    count: u64,
    flagged: u64,
}

pub async fn get(
    State(dashboard): State<Shared>,
    Params(period): Params<Period>,
) -> Json<Overview> {
    Json(
        blocking(&dashboard, move |dashboard| {
            Overview::of(&dashboard.store(), period.seconds)
        })
        .await,
    )
}

pub async fn status(State(dashboard): State<Shared>) -> Json<Status> {
    Json(Status {
        logs: logs(&dashboard.store()),
    })
}

fn logs(store: &Store) -> BTreeMap<&'static str, Health> {
    ["journal", "daemon"]
        .into_iter()
        .zip(store.health.clone())
        .collect()
}

impl Overview {
    fn of(store: &Store, seconds: Option<u32>) -> Self {
        let now = Timestamp::now().as_millisecond();
        let first = || {
            [Log::Journal, Log::Daemon]
                .iter()
                .filter_map(|log| store.entries(*log).next())
                .map(|entry| entry.milliseconds())
                .min()
        };
        let since = seconds
            .map(|seconds| now - 1000 * i64::from(seconds))
            .or_else(first)
            .unwrap_or(now);
        // Whole seconds from a fixed start, so that the bars stand still between two looks.
        let width = ((now - since) / (BUCKETS - 1) / 1000 + 1).max(1) * MIN_BUCKET_MS;
        let start = (now / width + 1 - BUCKETS) * width;
        let within = || {
            store
                .all_entries()
                .filter(|entry| entry.milliseconds() >= since || seconds.is_none())
        };

        let mut tally = Tally::default();
        let mut buckets = vec![Tally::default(); BUCKETS as usize];
        let mut tools = vec![0; store.names.tools.all().len()];
        for (entry, verdict) in within().filter_map(|entry| Some((entry, entry.verdict? as usize)))
        {
            tally[verdict] += 1;
            if entry.is_flagged() {
                buckets[((entry.milliseconds() - start) / width).clamp(0, BUCKETS - 1) as usize]
                    [verdict] += u64::from(entry.score);
                tools[usize::from(entry.tool)] += 1;
            }
        }
        let named = |tally: &Tally| Verdict::NAMES.into_iter().zip(*tally);
        let tools = store
            .names
            .tools
            .all()
            .iter()
            .zip(tools)
            .filter(|(tool, count)| *count > 0 && !tool.name.is_empty())
            .map(|(tool, count)| (tool.full_name(), count));
        Self {
            counts: named(&tally)
                .chain([("inspected", tally.iter().sum())])
                .collect(),
            pressure: Pressure {
                start: Timestamp::from_millisecond(start).unwrap_or_default(),
                bucket_seconds: width as f64 / 1000.0,
                buckets: buckets
                    .iter()
                    .map(|bucket| named(bucket).skip(1).collect())
                    .collect(),
            },
            rules: ranked(
                rule_counts(store, within().filter(|entry| entry.is_flagged()))
                    .into_iter()
                    .map(|(rule, count)| (rule.into(), count)),
            ),
            tools: ranked(tools),
            latency: Latency::of(within()),
            links: links(
                store,
                store
                    .entries(Log::Journal)
                    .filter(|entry| entry.milliseconds() >= since),
            ),
            agents: agents(store),
            all_tools: Vec::from_iter(
                store
                    .names
                    .tools
                    .all()
                    .iter()
                    .filter(|tool| !tool.name.is_empty())
                    .take(MAX_CHOICES)
                    .map(Tool::full_name),
            ),
            projects: store
                .sessions
                .all()
                .iter()
                .map(|session| session.project().to_owned())
                .filter(|project| !project.is_empty())
                .collect(),
            logs: logs(store),
            is_loading: store.is_loading,
        }
    }
}

impl Latency {
    pub fn of<'a>(entries: impl Iterator<Item = &'a Entry>) -> Option<Self> {
        let mut counts = vec![0_u64; 1 << 16];
        for time in entries.filter_map(Entry::scan_microseconds) {
            counts[usize::from(time)] += 1;
        }
        let count: u64 = counts.iter().sum();
        let percentile = |share: u64| {
            let mut seen = 0;
            for (time, &scans) in (0..).zip(&counts) {
                seen += scans;
                if scans > 0 && seen * 100 >= count * share {
                    return Some(time);
                }
            }
            None
        };
        Some(Self {
            median: percentile(50)?,
            p99: percentile(99)?,
            sum: (0..).zip(&counts).map(|(time, scans)| time * scans).sum(),
            count,
        })
    }
}

pub fn rule_counts<'a>(
    store: &'a Store,
    entries: impl Iterator<Item = &'a Entry>,
) -> BTreeMap<&'a str, u64> {
    let mut sets = vec![0; store.names.rules.all().len()];
    let mut rules = BTreeMap::new();
    for entry in entries {
        sets[usize::from(entry.rules)] += 1;
    }
    for (set, count) in store.names.rules.all().iter().zip(sets) {
        if count == 0 {
            continue;
        }
        for rule in set {
            *rules.entry(rule.as_str()).or_default() += count;
        }
    }
    rules
}

fn ranked(counts: impl Iterator<Item = (String, u64)>) -> Vec<Ranked> {
    let mut all: Vec<_> = counts.map(|(name, count)| Ranked { name, count }).collect();
    all.sort_by(|one, other| (other.count, &one.name).cmp(&(one.count, &other.name)));
    all.truncate(MAX_RANKED);
    all
}

fn links<'a>(store: &Store, entries: impl Iterator<Item = &'a Entry>) -> Vec<Link> {
    let mut by_tool = HashMap::<_, [u64; 2]>::new();
    let mut by_server = BTreeMap::<_, [u64; 2]>::new();
    for entry in entries {
        let is_traffic =
            entry.kind == Kind::Call || entry.is_flagged() && entry.kind != Kind::Prompt;
        if entry.agent == 0 || !is_traffic {
            continue;
        }
        let [count, flagged] = by_tool
            .entry(u32::from(entry.agent) << 16 | u32::from(entry.tool))
            .or_default();
        *count += u64::from(entry.kind == Kind::Call);
        *flagged += u64::from(entry.is_flagged());
    }
    for (key, [count, flagged]) in by_tool {
        let sums = by_server
            .entry((
                store.names.agents.get((key >> 16) as u16),
                &store.names.tools.get(key as u16).server,
            ))
            .or_default();
        *sums = [sums[0] + count, sums[1] + flagged];
    }
    let link = |((agent, server), [count, flagged]): ((&String, &String), [u64; 2])| Link {
        agent: agent.clone(),
        server: server.clone(),
        count,
        flagged,
    };
    let mut links: Vec<_> = by_server.into_iter().map(link).collect();
    links.sort_by_key(|link| std::cmp::Reverse((link.flagged > 0, link.count)));
    links.truncate(MAX_LINKS);
    links
}

fn agents(store: &Store) -> Vec<String> {
    let mut is_seen = vec![false; store.names.agents.all().len()];
    let mut agents = Vec::new();
    for entry in store.entries(Log::Journal).rev() {
        if entry.agent == 0 || is_seen[usize::from(entry.agent)] {
            continue;
        }
        is_seen[usize::from(entry.agent)] = true;
        agents.push(store.names.agents.get(entry.agent).clone());
        if agents.len() == MAX_LINKS {
            break;
        }
    }
    agents
}
