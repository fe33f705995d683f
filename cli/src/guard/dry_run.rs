//! `sysknife dry-run`.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, value_parser};
use sysknife_base::text::visible_lines;
use sysknife_base::{Refusal, Result};
use sysknife_sandbox::{Job, Limits};

use super::NamedPolicy;
use crate::output::Output;

const MAX_ROWS: usize = 200;

#[derive(Args)]
pub struct Options {
    /// One string, such as 'make clean && rm -r build'
    command: String,
    /// For the whole dry-run; the command is stopped after three quarters of it
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=86_400))]
    #[arg(default_value_t = Limits::default().time.as_secs())]
    timeout: u64,
    /// Stop the command once it has printed this much
    #[arg(long, value_name = "MB", value_parser = value_parser!(u64).range(1..=1000))]
    #[arg(default_value_t = Limits::default().output_bytes / 1_000_000)]
    max_output: u64,
    /// Stop the command once its files take this much
    #[arg(long, value_name = "MB", value_parser = value_parser!(u64).range(1..=1_000_000))]
    #[arg(default_value_t = Limits::default().disk_bytes / 1_000_000)]
    max_disk: u64,
    #[command(flatten)]
    policy: NamedPolicy,
}

pub fn run(options: &Options, output: Output) -> Result<ExitCode> {
    let folder = std::env::current_dir().map_err(|error| {
        Refusal::invalid(
            format!("the current folder cannot be found: {error}"),
            "change to one that exists",
        )
    })?;
    let guard = options.policy.guard(None)?;
    let outcome = sysknife_sandbox::run(&Job {
        command: &options.command,
        folder: &folder,
        cwd: &folder,
        limits: Limits {
            time: Duration::from_secs(options.timeout),
            output_bytes: options.max_output * 1_000_000,
            disk_bytes: options.max_disk * 1_000_000,
        },
        show_output: true,
        is_protected: &|path| guard.is_secret(path),
    })?;
    output.tell(&printable(&outcome.stdout));
    let _ = write!(anstream::stderr(), "{}", printable(&outcome.stderr));
    output.report(&outcome, |report| report.table(MAX_ROWS));
    Ok(ExitCode::SUCCESS)
}

fn printable(output: &str) -> String {
    visible_lines(output)
        + if output.is_empty() || output.ends_with('\n') {
            ""
        } else {
            "\n"
        }
}
