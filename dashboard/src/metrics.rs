//! `GET /metrics`, in Prometheus's text format.

use std::fmt::Write;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use crate::overview::{Latency, Tally, rule_counts};
use crate::store::{Status, Store, Verdict};
use crate::{Shared, blocking};

pub async fn get(State(dashboard): State<Shared>) -> impl IntoResponse {
    // Rows that are only being read would look like a burst of new ones.
    dashboard.loaded().await;
    (
        [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        blocking(&dashboard, |dashboard| text(&dashboard.store())).await,
    )
}

fn text(store: &Store) -> String {
    let mut text = String::new();
    let mut family = |name: &str, kind: &str, help: &str, samples: Vec<(String, f64)>| {
        writeln!(
            text,
            "# HELP sysknife_{name} {help}\n# TYPE sysknife_{name} {kind}"
        )
        .expect("writing to a string");
        for (rest, value) in samples {
            writeln!(text, "sysknife_{name}{rest} {value}").expect("writing to a string");
        }
    };
    let label = |name: &str, value: &str| {
        format!(
            "{{{name}=\"{}\"}}",
            value
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n")
        )
    };

    let mut tally = Tally::default();
    for verdict in store.all_entries().filter_map(|entry| entry.verdict) {
        // A counter must not go down when a person releases something.
        let first = if verdict == Verdict::Released {
            Verdict::Quarantine
        } else {
            verdict
        };
        tally[first as usize] += 1;
    }
    let verdicts = Verdict::NAMES[..Verdict::Released as usize]
        .iter()
        .zip(tally)
        .map(|(name, count)| (label("verdict", name), count as f64));
    family(
        "events_total",
        "counter",
        "Calls, results and prompts, by what became of them.",
        verdicts.collect(),
    );
    let rules = rule_counts(store, store.all_entries())
        .into_iter()
        .map(|(rule, count)| (label("rule", rule), count as f64));
    family(
        "rule_hits_total",
        "counter",
        "Events in which a rule applied.",
        rules.collect(),
    );
    let chained = store
        .all_entries()
        .filter(|entry| entry.has_chain && entry.is_flagged())
        .count();
    family(
        "chain_alerts_total",
        "counter",
        "Calls that were flagged during an attack chain.",
        vec![(String::new(), chained as f64)],
    );

    let samples = Latency::of(store.all_entries()).map(|latency| {
        let times = [
            (label("quantile", "0.5"), latency.median),
            (label("quantile", "0.99"), latency.p99),
            ("_sum".into(), latency.sum),
        ];
        times
            .map(|(rest, time)| (rest, time as f64 / 1e6))
            .into_iter()
            .chain([("_count".into(), latency.count as f64)])
            .collect()
    });
    family(
        "scan_seconds",
        "summary",
        "Time that the content detectors took.",
        samples.unwrap_or_default(),
    );
    let logs = ["journal", "daemon"]
        .iter()
        .zip(&store.health)
        .filter(|(_, health)| matches!(health.status, Status::Intact | Status::Broken));
    let logs = logs.map(|(name, health)| {
        (
            label("log", name),
            f64::from(health.status == Status::Intact),
        )
    });
    family(
        "log_intact",
        "gauge",
        "1 if the log verifies, and 0 if it is broken.",
        logs.collect(),
    );
    text
}
