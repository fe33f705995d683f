//! Asking dnf 4 or dnf5, whichever the host has. They take nearly the same options, and word their answers differently.

use super::table;
use crate::package_manager::Manager;
use crate::package_manager::rpm::Naming;
use crate::step::Move;
use crate::{Command, Host, Output, Program, Refusal, Result};

pub const SETTINGS: &str = "/etc/dnf/dnf.conf";
pub const NO_REPOSITORIES: &str = "--disablerepo=*";

/// The host's dnf.
pub struct Tool {
    program: Program,
    pub is_dnf5: bool,
    /// What each question needs, so that any user may ask it at any time.
    asking: Vec<String>,
}

impl Tool {
    pub fn of(host: &dyn Host) -> Result<Self> {
        let mut tool = Self {
            program: Program::Dnf,
            is_dnf5: false,
            asking: vec!["--cacheonly".into()],
        };
        if !host.has(Program::Dnf5) {
            return Ok(tool);
        }
        if !host.has(Program::Dnf) {
            tool.program = Program::Dnf5;
        }
        let help = host.query(&tool.with(["--help"]))?.stdout;
        tool.is_dnf5 = help.contains("dnf5");
        if tool.is_dnf5 {
            // For anyone but root, dnf5 would use a cache and a log in their home, and so find no package.
            let cache = format!("--setopt=cachedir={}", tool.cache_folder(host));
            tool.asking
                .extend([cache, "--setopt=logdir=/var/log".into()]);
        }
        // Since it has that option, a question waits for whoever is changing packages.
        if help.contains("--skip-file-locks") {
            tool.asking.push("--skip-file-locks".into());
        }
        Ok(tool)
    }

    pub fn with<A: ToString>(&self, args: impl IntoIterator<Item = A>) -> Command {
        self.program.with(args)
    }

    /// `command`, such that it fetches nothing.
    pub fn question(&self, command: Command) -> Command {
        command.args(&self.asking)
    }

    /// For a command that is about installed packages alone. dnf5 loads no repository for those anyway.
    pub fn no_repositories(&self) -> Option<&'static str> {
        (!self.is_dnf5).then_some(NO_REPOSITORIES)
    }

    /// It may have variables in it.
    pub fn cache_folder(&self, host: &dyn Host) -> String {
        let (keys, default): (&[_], _) = if self.is_dnf5 {
            (&["system_cachedir"], "/var/cache/libdnf5")
        } else {
            (&["cachedir", "system_cachedir"], "/var/cache/dnf")
        };
        main_setting(host, keys).unwrap_or(default.into())
    }

    /// One line in `format` for each package that `options` select.
    pub fn repoquery(&self, host: &dyn Host, options: &[&str], format: &str) -> Result<String> {
        let format = format!("--queryformat={format}\\n");
        let command = self.with(["repoquery", "--quiet", &format]).args(options);
        let output = host.query(&self.question(command))?;
        if output.succeeded() {
            Ok(output.stdout)
        } else {
            Err(self.cannot(&output, &["Cache-only"]))
        }
    }

    /// What `request` would do.
    pub fn simulate(&self, host: &dyn Host, request: Command) -> Result<Vec<Move>> {
        let output = host.query(&self.question(request.arg("--assumeno")))?;
        if output.succeeded() {
            return Ok(Vec::new());
        }
        if output.stderr.contains("Operation aborted") {
            let naming = Naming::of(host)?;
            return table::parse(&output.stdout, &naming, &naming.installed(host)?)
                .ok_or_else(|| crate::package_manager::unreadable(self.program));
        }
        let problems: Vec<_> = output
            .stderr
            .lines()
            .filter(|line| line.trim_start().starts_with("Problem") || line.starts_with("  - "))
            .filter(|line| !line.contains("://"))
            .collect();
        Err(self
            .cannot(&output, &["Unable to find", "No match for argument"])
            .with_detail(problems.join("\n")))
    }

    pub fn cannot(&self, output: &Output, quotable: &[&str]) -> Refusal {
        let prefix = if self.is_dnf5 { "" } else { "Error: " };
        Manager::Dnf.cannot(output, prefix, quotable)
    }
}

/// The last value that dnf.conf gives one of `keys`, which mean the same, with its continued lines.
pub fn main_setting(host: &dyn Host, keys: &[&str]) -> Option<String> {
    let settings = host
        .text(SETTINGS)
        .ok()?
        .replace("\n ", " ")
        .replace("\n\t", " ");
    let main = settings
        .lines()
        .skip_while(|line| line.trim() != "[main]")
        .skip(1);
    let assignments = main
        .take_while(|line| !line.starts_with('['))
        .filter_map(|line| line.split_once('='));
    assignments
        .filter(|(key, _)| keys.contains(&key.trim()))
        .last()
        .map(|(_, value)| value.trim().to_owned())
}
