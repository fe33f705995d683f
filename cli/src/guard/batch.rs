//! JSON Lines in, one answer a line out.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::process::ExitCode;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sysknife_catalogue::{Refusal, Result};

use crate::terminal;

pub struct Batch {
    pub longest_line: u64,
    /// A line, for the hint.
    pub example: &'static str,
    /// With an `error`, it answers a line that cannot be judged, so that the answers stay in step.
    pub refused: Value,
}

impl Batch {
    pub fn run<Q: DeserializeOwned>(&self, mut answer: impl FnMut(Q) -> Result<String>) -> Result<ExitCode> {
        let answer = |line: &[u8]| {
            self.question(line).and_then(&mut answer).unwrap_or_else(|Refusal { error, hint, .. }| {
                let mut refused = self.refused.clone();
                (refused["error"], refused["hint"]) = (json!(error), json!(hint));
                terminal::json_line(&refused)
            })
        };
        match self.each_line(answer) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Refusal::unavailable(format!("the batch broke off: {error}"), "send the unanswered lines again"))
            }
            _ => Ok(ExitCode::SUCCESS),
        }
    }

    fn question<Q: DeserializeOwned>(&self, line: &[u8]) -> Result<Q> {
        serde_json::from_slice(line).map_err(|error| {
            let hint = format!("send {} on one line of at most {} MiB", self.example, self.longest_line >> 20);
            Refusal::invalid(format!("the line cannot be read: {error}"), hint)
        })
    }

    fn each_line(&self, mut answer: impl FnMut(&[u8]) -> String) -> io::Result<()> {
        let (mut input, mut output) =
            (BufReader::with_capacity(1 << 16, io::stdin()), BufWriter::new(io::stdout().lock()));
        let mut line = Vec::new();
        while input.by_ref().take(self.longest_line).read_until(b'\n', &mut line)? > 0 {
            if line.len() as u64 == self.longest_line && !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
            }
            let question = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if !question.is_empty() {
                writeln!(output, "{}", answer(question))?;
            }
            // The other side may be waiting for this answer before it asks again.
            if !input.buffer().contains(&b'\n') {
                output.flush()?;
            }
            line.clear();
        }
        output.flush()
    }
}
