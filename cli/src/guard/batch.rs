//! JSON Lines in, one answer a line out.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::process::ExitCode;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sysknife_base::{Refusal, Result};

use crate::terminal;

pub struct Batch {
    pub max_line_bytes: u64,
    /// A line, for the hint.
    pub example: &'static str,
    /// With an `error`, it answers a line that cannot be judged, so that the answers stay in step.
    pub refused: Value,
}

impl Batch {
    pub fn run<Q: DeserializeOwned>(
        &self,
        mut answer: impl FnMut(Q) -> Result<String>,
    ) -> Result<ExitCode> {
        let answer = |line: Option<&[u8]>| {
            self.question(line).and_then(&mut answer).unwrap_or_else(
                |Refusal { error, hint, .. }| {
                    let mut refused = self.refused.clone();
                    refused["error"] = json!(error);
                    refused["hint"] = json!(hint);
                    terminal::json_line(&refused)
                },
            )
        };
        match self.each_line(answer) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Refusal::unavailable(
                format!("the batch broke off: {error}"),
                "send the unanswered lines again",
            )),
            _ => Ok(ExitCode::SUCCESS),
        }
    }

    fn question<Q: DeserializeOwned>(&self, line: Option<&[u8]>) -> Result<Q> {
        let mib = self.max_line_bytes >> 20;
        let hint = || format!("send {} on one line of at most {mib} MiB", self.example);
        let line =
            line.ok_or_else(|| Refusal::limit(format!("the line is over {mib} MiB"), hint()))?;
        serde_json::from_slice(line)
            .map_err(|error| Refusal::invalid(format!("the line cannot be read: {error}"), hint()))
    }

    /// A line that is too long is given as None: its start might pass for the whole.
    fn each_line(&self, mut answer: impl FnMut(Option<&[u8]>) -> String) -> io::Result<()> {
        let mut input = BufReader::with_capacity(1 << 16, io::stdin());
        let mut output = BufWriter::new(io::stdout().lock());
        let mut line = Vec::new();
        while input
            .by_ref()
            .take(self.max_line_bytes + 1)
            .read_until(b'\n', &mut line)?
            > 0
        {
            let question = line
                .strip_prefix("\u{feff}".as_bytes())
                .unwrap_or(&line)
                .trim_ascii();
            if line.len() as u64 > self.max_line_bytes && !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
                writeln!(output, "{}", answer(None))?;
            } else if !question.is_empty() {
                writeln!(output, "{}", answer(Some(question)))?;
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
