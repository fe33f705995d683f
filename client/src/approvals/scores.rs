//! The guard's opinion of the commands in a plan. It is worked out here, so that the daemon links no shell parser.

use sysknife_guard::Level;
use sysknife_guard::policy::Thresholds;
use sysknife_protocol::StepBrief;
use sysknife_shell::Surroundings;

/// How one command scores.
#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    /// It is the step's `undo`, and not its own command.
    pub is_undo: bool,
    pub level: Level,
    pub score: u8,
    /// The worst finding's rule, and why that objects.
    pub finding: Option<(String, String)>,
}

/// Scores a step's commands by the built-in rules alone. No policy counts, since the requester may share the
/// approver's account, and the commands may run on another host.
pub fn of(step: &StepBrief) -> Vec<Score> {
    let folder = step.working_folder.as_deref().unwrap_or("/");
    let cwd = sysknife_shell::resolve("/", folder);
    let around = Surroundings {
        cwd: &cwd,
        home: "/root",
        ..Surroundings::default()
    };
    let quoter = shlex::Quoter::new().allow_nul(true);
    let score = |(index, command): (usize, &Vec<String>)| {
        let line = quoter
            .join(command.iter().map(String::as_str))
            .expect("only a zero byte could be refused");
        let assessment = sysknife_shell::assess(&line, &around);
        let worst = assessment.findings.into_iter().next();
        Score {
            is_undo: index > 0,
            level: Thresholds::default().level(assessment.score),
            score: assessment.score,
            finding: worst.map(|finding| (finding.rule, finding.why)),
        }
    };
    step.commands.iter().enumerate().map(score).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn levels(commands: &[&[&str]], working_folder: Option<&str>) -> Vec<(bool, Level)> {
        let owned = |command: &&[&str]| command.iter().map(|word| word.to_string()).collect();
        let step = StepBrief {
            commands: commands.iter().map(owned).collect(),
            working_folder: working_folder.map(String::from),
            ..StepBrief::default()
        };
        let scores = of(&step).into_iter();
        scores.map(|score| (score.is_undo, score.level)).collect()
    }

    #[test]
    fn a_command_and_its_undo_are_scored_apart() {
        assert_eq!(
            levels(&[&["/usr/bin/true"], &["/bin/rm", "-rf", "/etc"]], None),
            [(false, Level::Green), (true, Level::Red)]
        );
    }

    #[test]
    fn an_argument_is_never_read_as_shell_syntax() {
        assert_eq!(
            levels(&[&["echo", "a; rm -rf /etc", "$(rm -rf /etc)"]], None),
            [(false, Level::Green)]
        );
    }

    #[test]
    fn a_relative_path_starts_at_the_working_folder() {
        let command: &[&str] = &["cat", "shadow"];
        assert_eq!(levels(&[command], Some("/srv")), [(false, Level::Green)]);
        assert_ne!(levels(&[command], Some("/etc/")), [(false, Level::Green)]);
    }
}
