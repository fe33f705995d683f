//! `sysknife check`.

use std::collections::HashMap;
use std::process::ExitCode;

use clap::Args;
use serde::Deserialize;
use serde_json::json;
use sysknife_base::Result;
use sysknife_guard::{Guard, Judgement, Level, ToolCall, Verdict, absolute};

use super::NamedPolicy;
use super::batch::Batch;
use crate::exit::UNDECIDED;
use crate::output::Output;
use crate::terminal;

const MAX_FOLDERS: usize = 256;

#[derive(Args)]
pub struct Options {
    /// One string, such as 'git reset --hard'
    #[arg(required_unless_present = "batch")]
    command: Option<String>,
    /// Where it would run; the folder need not exist
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// Read {"command", "cwd"} as JSON Lines on standard input, and answer each on a line
    #[arg(long, conflicts_with = "command")]
    batch: bool,
    #[command(flatten)]
    policy: NamedPolicy,
}

#[derive(Deserialize)]
struct Question {
    command: String,
    cwd: Option<String>,
}

pub fn run(options: &Options, output: Output) -> Result<ExitCode> {
    let guard = options.policy.guard(options.cwd.as_deref())?;
    let Some(command) = &options.command else {
        let refused = json!({"score": 100, "level": "red", "verdict": "block", "findings": []});
        let batch = Batch {
            max_line_bytes: 32 << 20,
            example: r#"{"command": "…"}"#,
            refused,
        };
        let mut guards = HashMap::new();
        return batch
            .run(|question| Ok(terminal::json_line(&judge(question, &guard, &mut guards)?)));
    };
    let judgement = guard.judge(&ToolCall::shell(command));
    output.report(&judgement, describe);
    if (judgement.level, judgement.verdict) == (Level::Yellow, Verdict::Allow) {
        terminal::progress(
            "warning: it is yellow, and passes only because the policy is permissive",
        );
    }
    Ok(match judgement.verdict {
        Verdict::Allow | Verdict::Sanitize => ExitCode::SUCCESS,
        Verdict::Hold | Verdict::Quarantine => UNDECIDED.into(),
        Verdict::Block => ExitCode::FAILURE,
    })
}

fn describe(judgement: &Judgement) -> String {
    let style = terminal::style_of(judgement.level);
    let heading = format!(
        "{style}{}{style:#}, score {}",
        judgement.level.name(),
        judgement.score
    );
    format!("{heading}\n{}", judgement.explained())
        .trim_end()
        .into()
}

fn judge(
    Question { command, cwd }: Question,
    usual: &Guard,
    guards: &mut HashMap<String, Guard>,
) -> Result<Judgement> {
    let Some(cwd) = cwd else {
        return Ok(usual.judge(&ToolCall::shell(command)));
    };
    if !guards.contains_key(&cwd) {
        if guards.len() == MAX_FOLDERS {
            guards.clear();
        }
        guards.insert(
            cwd.clone(),
            Guard::load(usual.folders.clone(), &absolute(Some(&cwd))?)?,
        );
    }
    Ok(guards[&cwd].judge(&ToolCall::shell(command)))
}
