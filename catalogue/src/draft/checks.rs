//! Checks that wait until a plan has finished changing the files that they judge.

use crate::checker::{is_sshd_config, unit_of};
use crate::own::is_within;
use crate::step::Run;
use crate::{Command, Program};

/// A check of several files together, which may be inconsistent halfway through a plan. It is due before their program
/// next reads them, and a failure rolls them back.
#[derive(PartialEq)]
pub(crate) struct Due {
    pub command: Command,
    /// The start of the name of the unit that reads them; empty for systemd itself.
    reader: &'static str,
}

impl Due {
    /// The check that a change to `path` calls for, if any.
    pub fn after_changing(path: &str, is_file: bool) -> Option<Self> {
        let due = |command, reader| Some(Self { command, reader });
        if is_within(path, "/etc/nginx") {
            due(Program::Nginx.with(["-t"]), "nginx")
        } else if is_sshd_config(path) {
            due(Program::Sshd.with(["-t"]), "ssh")
        } else if is_within(path, "/etc/nftables.d") {
            due(
                Program::Nft.with(["--check", "--file", "/etc/nftables.conf"]),
                "nft",
            )
        } else if is_file && let Some(unit) = unit_of(path) {
            due(
                Program::SystemdAnalyze.with(["verify", "--man=no", "--", unit]),
                "",
            )
        } else {
            None
        }
    }

    pub fn precedes(&self, step: &Run) -> bool {
        let unit = step
            .unit
            .as_deref()
            .or(step.command.args.last().map(String::as_str))
            .unwrap_or_default();
        step.command.program == Program::Systemctl && unit.starts_with(self.reader)
    }

    /// systemd passes over a unit's faulty lines, but the others do not start with any.
    pub fn check_before(self, step: &Run) -> Run {
        let starts_reader = !self.reader.is_empty()
            && step
                .command
                .args
                .iter()
                .any(|verb| verb.ends_with("start") || verb == "reload");
        if starts_reader {
            Run::check(self.command)
        } else {
            Run::check_for_new_faults(self.command)
        }
    }
}
