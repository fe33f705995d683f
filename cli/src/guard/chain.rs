//! `sysknife chain`.

use std::process::ExitCode;

use clap::Args;
use jiff::tz::TimeZone;
use serde_json::json;
use sysknife_base::text::word;
use sysknife_base::{Refusal, Result};
use sysknife_guard::flow::{FlowHistory, Hop};

use super::NamedPolicy;
use crate::output::Output;
use crate::{prompt, render};

#[derive(Args)]
pub struct Options {
    /// Forget it all, after a false alarm; needs a terminal
    #[arg(long)]
    clear: bool,
    #[command(flatten)]
    policy: NamedPolicy,
}

pub fn run(options: &Options, output: Output) -> Result<ExitCode> {
    let guard = options.policy.guard(None)?;
    if options.clear {
        prompt::require_terminal().map_err(|_| {
            Refusal::forbidden("clearing needs a person at a terminal", "run it in one")
        })?;
        FlowHistory::clear(&guard.folders)?;
    }
    let window = guard.policy.content.window_seconds();
    let (hops, fingerprints) = FlowHistory::of(&guard.folders).summary(window)?;
    output.report(
        &json!({"window_seconds": window, "hops": hops, "fingerprints": fingerprints}),
        |_| {
            let heading = [
                "TIME", "WHAT", "SCORE", "CLIENT", "TOOL", "SOURCE", "PROJECT",
            ]
            .map(String::from)
            .into();
            let table = if hops.is_empty() {
                format!("Nothing from the last {window} s weighs on the next call.")
            } else {
                render::table([heading].into_iter().chain(hops.iter().map(row)).collect())
            };
            format!("{table}\nFingerprints of secrets: {fingerprints}")
        },
    );
    Ok(ExitCode::SUCCESS)
}

fn row(hop: &Hop) -> Vec<String> {
    let project = hop
        .scope
        .as_ref()
        .and_then(|scope| scope.project.as_deref());
    vec![
        hop.time
            .to_zoned_datetime(TimeZone::system())
            .strftime("%T")
            .to_string(),
        format!(
            "{}{}",
            hop.kind.name(),
            if hop.is_monitored { " (monitored)" } else { "" }
        ),
        if hop.score > 0 {
            hop.score.to_string()
        } else {
            "-".into()
        },
        word(&hop.client),
        word(&hop.full_name()),
        hop.source.as_deref().map_or("-".into(), word),
        project.map_or("-".into(), word),
    ]
}
