//! `sysknife allow`.

use std::process::ExitCode;

use clap::Args;
use jiff::tz::TimeZone;
use serde_json::json;
use sysknife_base::Result;
use sysknife_base::text::{visible, word};
use sysknife_guard::holds::{Allowance, Allowances};

use super::NamedPolicy;
use crate::output::Output;
use crate::terminal::BOLD;

const NOTHING: &str =
    "Nothing is allowed for good. At `sysknife approve`, type the word followed by `always`.";

#[derive(Args)]
pub struct Options {
    /// List the answers of all your projects, which is the default
    #[arg(long)]
    list: bool,
    /// Take one answer back, so that you are asked again
    #[arg(long, value_name = "ID", conflicts_with = "list")]
    remove: Option<String>,
    #[command(flatten)]
    policy: NamedPolicy,
}

pub fn run(options: &Options, output: Output) -> Result<ExitCode> {
    let folders = options.policy.folders()?;
    let allowances = Allowances(&folders);
    if let Some(id) = &options.remove {
        let removed = allowances.remove(id)?;
        output.report(&json!({"removed": removed}), |_| {
            format!("You will be asked again about:\n{}", described(&removed))
        });
        return Ok(ExitCode::SUCCESS);
    }
    let all = allowances.all();
    output.report(&json!({"allowed": all}), |_| {
        if all.is_empty() {
            return NOTHING.into();
        }
        let entries: Vec<_> = all.iter().map(described).collect();
        format!(
            "{}\n\n`sysknife allow --remove ID` takes one back.",
            entries.join("\n")
        )
    });
    Ok(ExitCode::SUCCESS)
}

fn described(allowance: &Allowance) -> String {
    let time = allowance.time.to_zoned_datetime(TimeZone::system());
    let mut text = format!(
        "{BOLD}{}{BOLD:#}  {}  {} in {} [{}]",
        allowance.id,
        time.strftime("%F"),
        allowance.subject.kind.name(),
        word(&allowance.project),
        visible(&allowance.rules.join(", "))
    );
    for line in allowance.subject.summary.lines() {
        text += &format!("\n    {}", visible(line));
    }
    text
}
