//! Which calls read a log. Anyone who can reach a service can write to its log, so a log is untrusted content.

use sysknife_shell::{Effect, Pattern, Rule, Surroundings};

use super::traits::Impact;
use crate::call::{CallKind, ToolCall};

const ACTIONS: [&str; 2] = ["journal.search", "service.status"];
/// In the notation of the rules.
const COMMANDS: [&str; 5] = [
    "journalctl|dmesg",
    "systemctl status",
    "service * status",
    "docker|podman|nerdctl|kubectl|oc|docker-compose logs",
    "docker|podman|nerdctl compose|container|service logs",
];
/// Each of those has one of these in it. Other commands are not parsed a second time.
const HINTS: [&str; 5] = ["journalctl", "dmesg", "systemctl", "service", "logs"];

pub fn are_read_by(call: &ToolCall, effects: &[Effect], impact: Impact) -> bool {
    let is_log_read = |effect: &Effect| match effect {
        Effect::File { access, path } => !access.changes() && is_log(path),
        Effect::Network { .. } => false,
    };
    // A hook is not told what an MCP tool does with a path.
    let names_a_log =
        impact != Impact::Changes && call.arguments["path"].as_str().is_some_and(is_log);
    names_a_log
        || effects.iter().any(is_log_read)
        || call.kind == CallKind::HostRead && ACTIONS.contains(&&*call.tool)
        || call.command.as_deref().is_some_and(prints_a_log)
}

fn is_log(path: &str) -> bool {
    path == "/var/log" || path.starts_with("/var/log/")
}

/// The scorer finds the program also behind `sudo`, `ssh` or `bash -c`, and in a pipe.
fn prints_a_log(command: &str) -> bool {
    if !HINTS.iter().any(|hint| command.contains(hint)) {
        return false;
    }
    let pattern =
        |written: &str| Pattern::try_from(written.to_owned()).expect("it is a valid pattern");
    let rules = [Rule {
        id: "flow.log".into(),
        score: 100,
        when: COMMANDS.map(pattern).into(),
        ..Rule::default()
    }];
    let around = Surroundings {
        cwd: "/",
        home: "/nonexistent",
        rules: &rules,
        ..Surroundings::default()
    };
    let findings = sysknife_shell::assess(command, &around).findings;
    findings.iter().any(|finding| finding.rule == rules[0].id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_prints_a_log_is_told_from_one_that_only_names_it() {
        for command in [
            "journalctl",
            "sudo journalctl -u nginx -n 50 | tail",
            "dmesg -T",
            "systemctl --no-pager status nginx",
            "service nginx status",
            "bash -c 'docker logs web'",
            "docker compose logs web",
            "kubectl logs -n shop web",
        ] {
            assert!(prints_a_log(command), "{command}");
        }
        for command in [
            "echo journalctl",
            "systemctl is-active nginx",
            "git status",
            "ls logs",
        ] {
            assert!(!prints_a_log(command), "{command}");
        }
    }
}
