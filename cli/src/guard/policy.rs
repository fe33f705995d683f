//! `sysknife init` and `sysknife trust`.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use serde_json::json;
use sysknife_base::text::visible;
use sysknife_base::{Refusal, Result};
use sysknife_guard::absolute;
use sysknife_guard::policy::trust::{self, Trusted};
use sysknife_guard::policy::{PROJECT_FILE, STARTER, project_file};

use super::NamedPolicy;
use crate::output::Output;
use crate::prompt;

pub fn init(policy: &NamedPolicy, output: Output) -> Result<ExitCode> {
    let path = absolute(Some(PROJECT_FILE))?;
    File::create_new(PROJECT_FILE)
        .and_then(|mut file| file.write_all(STARTER.as_bytes()))
        .map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Refusal::invalid(
                format!("{path} is there already, and was left alone"),
                "edit it, or move it away",
            ),
            _ => Refusal::unavailable(
                format!("cannot write {path}: {error}"),
                "run this in a folder that you may write to",
            ),
        })?;
    let question = "Trust this version of the new sysknife.toml, so that it may loosen your own policy? [y/N] ";
    let is_trusted = io::stdin().is_terminal()
        && prompt::ask(question, output)?
            .trim()
            .to_lowercase()
            .starts_with('y');
    if is_trusted {
        trust::grant(&policy.folders()?, Path::new(&path))?;
    }
    output.report(&json!({"path": path, "trusted": is_trusted}), |_| {
        format!(
            "Wrote {}. After an edit that loosens it, run `sysknife trust`.",
            visible(&path)
        )
    });
    Ok(ExitCode::SUCCESS)
}

pub fn trust(revoke: bool, policy: &NamedPolicy, output: Output) -> Result<ExitCode> {
    let path = project_file(&absolute(None)?).ok_or_else(|| {
        Refusal::invalid(
            format!("there is no {PROJECT_FILE} in this folder or above it"),
            "`sysknife init` writes one",
        )
    })?;
    let shown = path.display().to_string();
    if revoke {
        trust::revoke(&policy.folders()?, &path)?;
        output.report(&json!({"path": shown, "trusted": false}), |_| {
            format!("{} can now only tighten your policy.", visible(&shown))
        });
    } else if io::stdin().is_terminal() {
        output.report(&trust::grant(&policy.folders()?, &path)?, describe);
    } else {
        return Err(Refusal::forbidden(
            "trusting a policy needs a person at a terminal",
            "run `sysknife trust` in one",
        ));
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(
    Trusted {
        path,
        loosens,
        ignored,
        ..
    }: &Trusted,
) -> String {
    let mut lines = vec![format!(
        "This version of {path} is trusted; `sysknife trust --revoke` takes that back."
    )];
    lines.push(
        if loosens.is_empty() {
            "It loosens nothing."
        } else {
            "It loosens your policy with:"
        }
        .into(),
    );
    lines.extend(loosens.iter().map(|setting| format!("  {setting}")));
    lines.extend(ignored.iter().map(|setting| format!("note: {setting}")));
    lines
        .iter()
        .map(|line| visible(line))
        .collect::<Vec<_>>()
        .join("\n")
}
