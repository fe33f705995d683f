//! sshd's settings, as sshd itself works them out from all its files.

use crate::actions::prelude::*;

pub struct Report(String);

impl Report {
    /// The settings outside `Match` blocks.
    pub fn global(host: &dyn Host) -> Result<Self> {
        Self::of(host, &[])
    }

    /// The settings for a login of `user`. A `Match` block that goes by the client's address does not apply.
    pub fn for_user(host: &dyn Host, user: &str) -> Result<Self> {
        Self::of(
            host,
            &[
                "-C",
                &format!("user={user},host=client.invalid,addr=192.0.2.1"),
            ],
        )
    }

    fn of(host: &dyn Host, login: &[&str]) -> Result<Self> {
        // -T needs the host's keys; -G does not, but is new in OpenSSH 9.3.
        for mode in ["-T", "-G"] {
            let output = host.query_as_root(&Program::Sshd.with([mode]).args(login))?;
            if output.succeeded() {
                return Ok(Self(output.stdout));
            }
        }
        // Its complaint may quote a file that only root can read.
        Err(Refusal::unavailable(
            "sshd rejects its own configuration, so its settings cannot be known",
            "root can see why with `sshd -t`; correct that file first",
        ))
    }

    pub fn all(&self, keyword: &str) -> Vec<&str> {
        let lines = self.0.lines().filter_map(|line| line.split_once(' '));
        lines
            .filter(|(key, _)| key.eq_ignore_ascii_case(keyword))
            .map(|(_, value)| value)
            .collect()
    }

    /// None if it is not set, or is `none`.
    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.all(keyword).pop().filter(|value| *value != "none")
    }
}
