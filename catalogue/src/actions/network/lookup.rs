//! Asking the C library what a name leads to.

use std::net::IpAddr;

use crate::actions::prelude::*;

pub const NSSWITCH: &str = "/etc/nsswitch.conf";

pub enum Answer {
    /// Empty if the name is unknown.
    Addresses(Vec<IpAddr>),
    TimedOut,
}

/// Where names are looked up, in order: such as `files` and `dns`.
pub fn sources(host: &dyn Host) -> Vec<String> {
    const MAX_SOURCES: usize = 12;
    let text = host.text(NSSWITCH).unwrap_or_default();
    let line = text.lines().rev().find_map(|line| {
        line.trim_start()
            .strip_prefix("hosts")?
            .trim_start()
            .strip_prefix(':')
    });
    let line = line
        .unwrap_or("files dns")
        .split('#')
        .next()
        .unwrap_or_default();
    // What stands in brackets says when to stop.
    let outside_brackets = line
        .split('[')
        .map(|part| part.rsplit(']').next().unwrap_or_default());
    let sources = outside_brackets
        .flat_map(str::split_whitespace)
        .filter(|source| is_token(source, "_", 32));
    sources.take(MAX_SOURCES).map(str::to_owned).collect()
}

/// Asks one `source`, or all as any program would.
pub fn ask(host: &dyn Host, name: &str, source: Option<&str>) -> Result<Answer> {
    const UNKNOWN_NAME: i32 = 2;
    const UNKNOWN_OPTION: i32 = 64;
    const TIMED_OUT: i32 = 124;
    let getent = Program::Timeout
        .with(["2", Program::Getent.name()])
        .option("--service", source);
    // Without this option, which glibc has had since 2.36, a host without IPv6 is not told of such addresses.
    let mut answer = host.query(&getent.clone().args(["--no-addrconfig", "ahosts", name]))?;
    if answer.code == Some(UNKNOWN_OPTION) {
        answer = host.query(&getent.clone().args(["ahosts", name]))?;
        answer.stdout += &host.query(&getent.args(["hosts", name]))?.stdout;
    }
    let listing = match answer.code {
        Some(TIMED_OUT) => return Ok(Answer::TimedOut),
        Some(UNKNOWN_NAME) => answer.stdout,
        _ => answer.text()?,
    };
    Ok(Answer::Addresses(
        listing
            .lines()
            .filter_map(|line| line.split([' ', '%']).next()?.parse().ok())
            .collect(),
    ))
}
