//! What `setup` and `wrap-config` share when they edit a file.

use std::io;

use serde::Serialize;
use sysknife_base::{Refusal, Result};

use crate::output::Output;

/// How far an edit goes without the person's say.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Show,
    Ask,
    Write,
}

/// What became of a file.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Changed,
    Unchanged,
    WouldChange,
    Declined,
    Failed,
}

pub fn agrees(question: &str, output: Output) -> Result<bool> {
    output.prompt(&format!("{question} [y/N] "));
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer).unwrap_or(0) == 0 {
        output.tell("\n");
        return Err(Refusal::invalid(
            "nobody answered, so the file was left alone",
            "add --yes, or run this at a terminal",
        ));
    }
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
