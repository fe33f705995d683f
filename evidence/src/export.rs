//! A log's rows for other tools. Nothing is verified here.

use std::io::{self, Write};

use serde_json::Value;
use sysknife_audit::{Handover, Row};
use sysknife_base::text::{cell, clipped, visible};
use sysknife_base::{Refusal, Result};

use crate::{Period, Source};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Jsonl,
    Csv,
    Cef,
}

const COLUMNS: [&str; 14] = [
    "seq", "time", "type", "txn", "user", "uid", "method", "risk", "outcome", "actions", "paths",
    "reason", "detail", "confined",
];
/// What CEF allows its `msg`.
const MAX_CEF_TEXT_LENGTH: usize = 1000;

struct Export<W> {
    out: W,
    format: Format,
    period: Period,
    has_begun: bool,
    /// As of the last row before the period.
    keys: Vec<Handover>,
    host: String,
}

/// The rows are consecutive, from the first in the period to the first after it, even if the clock was set meanwhile.
pub async fn write(
    source: &Source<'_>,
    format: Format,
    period: Period,
    out: impl Write,
) -> Result<()> {
    let mut export = Export {
        out: io::BufWriter::new(out),
        format,
        period,
        has_begun: false,
        keys: Vec::new(),
        host: String::new(),
    };
    let mut written = if format == Format::Csv {
        export.csv(COLUMNS.map(String::from)).map(|()| true)
    } else {
        Ok(true)
    };
    let add = |line: &[u8]| {
        written = std::mem::replace(&mut written, Ok(true)).and_then(|_| export.add(line));
        matches!(written, Ok(true))
    };
    source.each_line(add).await?;
    match written.and_then(|_| export.out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Refusal::unavailable(
            format!("the export is not whole: {error}"),
            "see that its disk has room, and that the log verifies",
        )),
        _ => Ok(()),
    }
}

impl<W: Write> Export<W> {
    /// False after the period.
    fn add(&mut self, line: &[u8]) -> io::Result<bool> {
        // Damage is evidence too, and is copied as it is.
        if self.format == Format::Jsonl && self.period.since.or(self.period.until).is_none() {
            return self
                .out
                .write_all(line)
                .and_then(|()| self.out.write_all(b"\n"))
                .map(|()| true);
        }
        let Some(row) = Row::<Value>::of(line) else {
            let keys = sysknife_audit::keys_in_preamble(line)
                .ok_or_else(|| io::Error::other("a line is no signed row"))?;
            self.keys = keys;
            return Ok(true);
        };
        if let Some(host) = row.event["host"].as_str() {
            self.host = host.into();
        }
        if self.period.has_ended(row.time) {
            return Ok(false);
        }
        if !self.has_begun && !self.period.has_begun(row.time) {
            if !row.keys.is_empty() {
                self.keys = row.keys;
            }
            return Ok(true);
        }
        let keys = std::mem::take(&mut self.keys);
        self.has_begun = true;
        match self.format {
            Format::Jsonl => {
                if !keys.is_empty() && row.keys.is_empty() {
                    writeln!(self.out, "{}", sysknife_audit::preamble(keys))?;
                }
                self.out.write_all(&[line, b"\n"].concat())?;
            }
            Format::Csv => self.csv(fields(&row).map(|field| cell(&field)))?,
            Format::Cef => writeln!(self.out, "{}", cef(&row, &self.host))?,
        }
        Ok(true)
    }

    fn csv(&mut self, record: [String; 14]) -> io::Result<()> {
        let mut writer = csv::WriterBuilder::new()
            .terminator(csv::Terminator::CRLF)
            .buffer_capacity(512)
            .from_writer(Vec::new());
        writer.write_record(record)?;
        self.out
            .write_all(&writer.into_inner().map_err(|error| error.into_error())?)
    }
}

/// By [`COLUMNS`]. A journal's events have some of the same fields under other names.
fn fields(
    Row {
        seq, time, event, ..
    }: &Row<Value>,
) -> [String; 14] {
    fn text(value: &Value) -> String {
        match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(" | "),
            other => other.to_string(),
        }
    }
    let first = |pointers: &[&str]| {
        pointers
            .iter()
            .find_map(|pointer| event.pointer(pointer))
            .map(text)
            .unwrap_or_default()
    };
    let actions = event["steps"]
        .as_array()
        .map(|steps| text(&steps.iter().map(|step| step["action"].clone()).collect()));
    let mut detail = first(&["/summary", "/message", "/cause", "/call/args", "/command"]);
    if let Some(left) = event.get("left") {
        detail = format!("{detail} | left: {}", text(left));
    }
    [
        seq.to_string(),
        time.to_string(),
        first(&["/type"]),
        first(&["/txn"]),
        first(&["/by/name", "/client"]),
        first(&["/by/uid"]),
        first(&["/method"]),
        first(&["/risk", "/level"]),
        first(&["/state", "/outcome"]),
        actions.unwrap_or_else(|| first(&["/call/action", "/request", "/tool"])),
        first(&["/paths", "/call/args/path"]),
        first(&["/reason", "/rules"]),
        detail,
        first(&["/by/confined"]),
    ]
}

fn cef(row: &Row<Value>, host: &str) -> String {
    let [
        seq,
        _,
        kind,
        txn,
        user,
        uid,
        method,
        risk,
        outcome,
        actions,
        paths,
        reason,
        detail,
        confined,
    ] = fields(row);
    let severity = match (&*kind, &*outcome, &*risk) {
        (_, "failed" | "unknown" | "rolled_back" | "denied", _) | ("throttled", ..) => 7,
        ("refused" | "denied" | "rejected" | "key_rotated" | "archived", ..) | (.., "high") => 6,
        ("read" | "opened" | "daemon_started" | "log_checked" | "journal_checked", ..) => 1,
        _ => 3,
    };
    let escaped = |text: &str, special: char| {
        clipped(&visible(text), MAX_CEF_TEXT_LENGTH)
            .replace('\\', r"\\")
            .replace(special, &format!("\\{special}"))
    };
    let usual = [
        ("rt", row.time.as_millisecond().to_string()),
        ("externalId", seq),
        ("dvchost", host.into()),
        ("deviceExternalId", row.log.into()),
    ];
    let usual = usual.into_iter().chain([
        ("suser", user),
        ("suid", uid),
        ("act", actions),
        ("filePath", paths),
        ("outcome", outcome),
        ("reason", reason),
        ("msg", detail),
    ]);
    let mut pairs: Vec<_> = usual
        .filter(|pair| !pair.1.is_empty())
        .map(|(key, value)| format!("{key}={}", escaped(&value, '=')))
        .collect();
    let custom = (1..)
        .zip([
            ("txn", txn),
            ("method", method),
            ("risk", risk),
            ("confined", confined),
        ])
        .filter(|(_, pair)| !pair.1.is_empty());
    pairs.extend(
        custom.map(|(n, (label, value))| {
            format!("cs{n}Label={label} cs{n}={}", escaped(&value, '='))
        }),
    );
    let kind = escaped(&kind, '|');
    format!(
        "CEF:0|sysknife|sysknife|{}|{kind}|{}|{severity}|{}",
        env!("CARGO_PKG_VERSION"),
        kind.replace('_', " "),
        pairs.join(" ")
    )
}
