//! `sysknife scan`.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use serde::Deserialize;
use serde_json::json;
use sysknife_base::text::{visible, visible_lines};
use sysknife_base::{Refusal, Result};
use sysknife_guard::Verdict;
use sysknife_guard::content::{Answer, Direction, MAX_TEXT_BYTES};

use super::NamedPolicy;
use super::batch::Batch;
use crate::exit::UNDECIDED;
use crate::output::Output;
use crate::terminal::{self, BAD, CAUTION, GOOD};

const MAX_LISTED: usize = 50;

#[derive(Args)]
pub struct Options {
    /// Default: standard input
    #[arg(value_name = "FILE")]
    input: Option<PathBuf>,
    /// What the text is: a person's prompt, a tool's result, or a tool's description
    #[arg(long, default_value = "result", value_parser = ["prompt", "result", "description"], ignore_case = true)]
    direction: String,
    /// Use the policy's settings for this TOOL, SERVER or SERVER/TOOL
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Print only the text as an agent would get it, or nothing if it would be withheld
    #[arg(long, conflicts_with = "batch")]
    print: bool,
    /// Read {"text", "direction"} as JSON Lines on standard input, and answer each on a line
    #[arg(long, conflicts_with = "input")]
    batch: bool,
    #[command(flatten)]
    policy: NamedPolicy,
}

#[derive(Deserialize)]
struct Question {
    text: String,
    direction: Option<Direction>,
}

pub fn run(options: &Options, output: Output) -> Result<ExitCode> {
    let guard = options.policy.guard(None)?;
    let tool = options.tool.as_deref();
    let usual = serde_json::from_value(options.direction.to_lowercase().into())
        .expect("the parser allows no other");
    if options.batch {
        let refused = json!({"verdict": "block", "score": 100, "findings": []});
        return Batch {
            max_line_bytes: 2 * MAX_TEXT_BYTES as u64,
            example: r#"{"text": "…"}"#,
            refused,
        }
        .run(|Question { text, direction }| {
            Ok(terminal::json_line(&guard.scan(
                &text,
                direction.unwrap_or(usual),
                tool,
            )?))
        });
    }
    let text = read(options.input.as_deref())?;
    let answer = guard.scan(&text, usual, tool)?;
    if options.print {
        let passed = if answer.verdict > Verdict::Sanitize {
            ""
        } else {
            answer.text.as_deref().unwrap_or(&text)
        };
        let _ = io::stdout().write_all(
            if io::stdout().is_terminal() {
                visible_lines(passed)
            } else {
                passed.into()
            }
            .as_bytes(),
        );
    } else {
        output.report(&answer, |answer| describe(answer, &text));
    }
    Ok(match answer.verdict {
        Verdict::Allow => ExitCode::SUCCESS,
        Verdict::Sanitize => UNDECIDED.into(),
        _ => ExitCode::FAILURE,
    })
}

fn read(file: Option<&Path>) -> Result<String> {
    let file = file.filter(|path| *path != Path::new("-"));
    let limit = MAX_TEXT_BYTES as u64 + 1;
    let mut bytes = Vec::new();
    let name = file.map_or("standard input".into(), |path| path.display().to_string());
    let read = match file {
        Some(path) => File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
        None => io::stdin().take(limit).read_to_end(&mut bytes),
    };
    read.map_err(|error| {
        Refusal::invalid(
            format!("cannot read {name}: {error}"),
            "name one text file, or pipe the text in",
        )
    })?;
    if bytes.len() > MAX_TEXT_BYTES {
        return Err(Refusal::limit(
            format!("{name} is over 64 MiB"),
            "scan it in parts",
        ));
    }
    let not_text = |cause: &str| {
        Refusal::invalid(
            format!("{name} is not UTF-8 text: {cause}"),
            "convert it, for example with iconv",
        )
    };
    String::from_utf8(bytes).map_err(|error| not_text(&error.utf8_error().to_string()))
}

fn describe(answer: &Answer, text: &str) -> String {
    let style = match answer.verdict {
        Verdict::Allow => GOOD,
        Verdict::Sanitize | Verdict::Hold => CAUTION,
        Verdict::Quarantine | Verdict::Block => BAD,
    };
    let mut heading = format!(
        "{style}{}{style:#}, score {}",
        answer.verdict.name(),
        answer.score
    );
    let has_objection = answer.verdict > Verdict::Allow || answer.would.is_some();
    if has_objection && let Some(tier) = answer.decided_by {
        heading += &format!(", decided by the {}", tier.name());
    }
    if let Some(verdict) = answer.would {
        heading += &format!("; the policy only monitors, and would {}", verdict.name());
    }
    let mut lines = vec![heading];
    let mut line = 1;
    let mut counted = 0;
    for finding in answer.findings.iter().take(MAX_LISTED) {
        line += text[counted..finding.span[0]].matches('\n').count();
        counted = finding.span[0];
        lines.push(format!(
            "- line {line} {} ({}, score {})",
            visible(&finding.why),
            finding.rule,
            finding.score
        ));
        if !finding.evidence.is_empty() {
            lines.push(format!(
                "  {}",
                visible(&finding.evidence.replace('\n', " "))
            ));
        }
    }
    if answer.findings.len() > MAX_LISTED {
        lines.push("- and more; --json lists them".into());
    }
    lines.extend(answer.unheard.iter().map(|missing| {
        format!(
            "note: without the {}: {}",
            missing.tier.name(),
            missing.cause
        )
    }));
    lines.join("\n")
}
