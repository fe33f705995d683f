//! One HTML page for a period. It has no script, and loads nothing.

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sysknife_base::text::{visible, visible_lines};
use sysknife_protocol::{Method, State};

use crate::summary::{Change, Note, Summary};
use crate::{Period, Status, Verdict};

/// What the page says of the verification's own inputs.
pub struct Basis {
    pub log: String,
    pub period: Period,
    /// The key came from the auditor, and not from the host.
    pub is_key_pinned: bool,
}

pub fn page(mut summary: Summary, verdict: &Verdict, basis: &Basis) -> String {
    let is_verified = |note: &Note| verdict.first_bad_seq.is_none_or(|bad| note.seq < bad);
    summary.refusals.retain(is_verified);
    summary.upkeep.retain(is_verified);
    let changes = summary.take_changes(verdict.first_bad_seq);
    let count = |states: &[State]| {
        changes
            .iter()
            .filter(|change| states.contains(&change.state))
            .count()
    };
    let title = format!(
        "Audit report for {}",
        visible(summary.host.as_deref().unwrap_or("one host"))
    );
    let bound = |time: Option<Timestamp>, otherwise: &str| time.map_or(otherwise.into(), when);
    let totals = [
        (changes.len(), "requested"),
        (count(&[State::Succeeded]), "carried out"),
        (
            count(&[State::Failed, State::RolledBack, State::Unknown]),
            "failed or rolled back",
        ),
        (count(&[State::Denied]), "denied"),
        (summary.refusal_count as usize, "refused"),
    ];
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body { main {
                h1 { (title) }
                p.muted { "From " (bound(basis.period.since, "the log's start")) " to " (bound(basis.period.until, "its end")) ". Log " code { (basis.log) } ". Made " (when(Timestamp::now())) "." }
                (verification(verdict, basis))
                ul.totals { @for (number, what) in totals { li { strong { (number) } (what) } } }
                h2 { "Changes" }
                @if changes.is_empty() { p.muted { "None." } }
                @for entry in &changes { (change(entry)) }
                h2 { "Refused requests" }
                (notes(&summary.refusals))
                @if summary.refusal_count > summary.refusals.len() as u64 { p { "These are the first of " (summary.refusal_count) "; an export has all." } }
                h2 { "Reads" }
                (table(["User", "Action", "Times"], summary.reads.iter().map(|((by, action), count)| [by.clone(), action.clone(), count.to_string()])))
                h2 { "The log itself" }
                (notes(&summary.upkeep))
            } }
        }
    };
    page.into_string()
}

fn verification(verdict: &Verdict, basis: &Basis) -> Markup {
    html! {
        section.verdict.broken[verdict.status != Status::Intact] {
            @if let Some(cause) = &verdict.cause {
                h2 { @if verdict.status == Status::Broken { "✗ The log is broken" } @else { "? The log could not be fully verified" } }
                p { "Cause: " (visible(cause)) "." }
                p { @if verdict.chain == Status::Broken { "Nothing from that row on is listed below." } @else { "What is listed below is signed by the host, and may not be all that happened." } }
            } @else {
                h2 { "✓ The log verifies" }
                p { (verdict.rows) " rows are signed by the log's key, in order and without a gap. Each change that ran had an approval for exactly that plan, not older than 15 minutes and used once." }
            }
            h3 { "What this does not prove" }
            ul {
                @if !basis.is_key_pinned { li { "The key came from the host itself, so a log that was replaced together with its key would verify too." } }
                @for sentence in verdict.reservations() { li { (sentence) } }
                li { "The log has what was done through sysknife. Whatever root did in another way is not in it." }
                li { "Names and times are the host's own. An approval shows that someone could authenticate, not that they read the preview." }
                li { "This page is not signed. The log, the first public key and a checkpoint are the evidence." }
            }
        }
    }
}

fn change(change: &Change) -> Markup {
    html! {
        article {
            h3 { code { (change.txn) } " " span.state.good[change.state == State::Succeeded] { (change.state.to_string().replace('_', " ")) } " " span.muted { (change.risk) " risk" } }
            dl {
                dt { "Asked" } dd { (visible(&change.requester)) @if change.requester_confined { " (confined)" } ", " (when(change.proposed_at)) }
                dt { "Their reason" } dd { bdi { (visible(&change.reason)) } }
                @if let Some(warning) = &change.warning { dt { "Warning" } dd { (visible(warning)) } }
                @if let Some(undone) = &change.undoes { dt { "Undoes" } dd { code { (undone) } } }
                @for decision in &change.decisions {
                    dt.word { (decision.did) }
                    dd { (visible(&decision.by)) ", " (when(decision.time)) (decision.method.map_or("", how)) @if !decision.reason.is_empty() { ": " bdi { (visible(&decision.reason)) } } }
                }
                @if let Some(time) = change.ended_at.filter(|_| !change.message.is_empty()) { dt { "Outcome" } dd { (visible(&change.message)) ", " (when(time)) } }
                @for sentence in &change.left { dt { "Left" } dd { (visible(sentence)) } }
            }
            pre { (visible_lines(&change.summary.join("\n"))) }
        }
    }
}

fn how(method: Method) -> &'static str {
    match method {
        Method::Polkit => ", with an administrator's password (polkit)",
        Method::OtherUser => ", as another user than the requester (other-user)",
        Method::Sudo => ", from the requester's own login (sudo)",
        Method::Terminal => {
            ", at a terminal only, since the approver had root's rights already (terminal)"
        }
        Method::SshKey => ", by a signature of their enrolled key (ssh-key)",
    }
}

fn notes(notes: &[Note]) -> Markup {
    table(
        ["Time", "User", "What"],
        notes
            .iter()
            .map(|note| [when(note.time), note.by.clone(), note.what.clone()]),
    )
}

fn table(heading: [&str; 3], rows: impl ExactSizeIterator<Item = [String; 3]>) -> Markup {
    html! {
        @if rows.len() == 0 { p.muted { "None." } } @else {
            table {
                thead { tr { @for title in heading { th scope="col" { (title) } } } }
                tbody { @for row in rows { tr { @for cell in row { td { (visible(&cell)) } } } } }
            }
        }
    }
}

fn when(time: Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}
