//! Every change action against the real programs: previewed, applied, applied again, and undone.
//!
//! The test `every_change_action_has_a_case` fails until a new action has a row in one of these tables.

pub mod accounts;
pub mod disks;
pub mod fedora;
pub mod files;
pub mod network;
pub mod packages;
pub mod plumbing;
pub mod selinux;
pub mod services;
pub mod software;
pub mod system;

use serde_json::{Value, json};

use crate::{TestHost, assert_mentions, assert_state, step};

pub fn all() -> Vec<Table> {
    [
        accounts::tables,
        disks::tables,
        files::tables,
        network::tables,
        packages::tables,
        selinux::tables,
        services::tables,
        system::tables,
        plumbing::tables,
        software::tables,
    ]
    .into_iter()
    .flat_map(|tables| tables())
    .collect()
}

/// Cases that share one host, in order.
pub struct Table {
    /// A shell script, run once.
    pub setup: &'static str,
    /// A shell script that prints what undo must restore. `files PATH…` prints bytes, owners, modes and attributes.
    pub snapshot: &'static str,
    pub cases: Vec<Case>,
}

/// It becomes a row of a table by saying what comes of asking [`Again`].
pub struct Case<A = Again> {
    pub step: Value,
    /// A shell script that prepares the host.
    given: &'static str,
    /// The preview says this.
    shows: &'static str,
    /// A shell condition that asks the real program about the goal. It holds after `succeeded` and whenever the answer
    /// is `unchanged`, and not before.
    then: &'static str,
    again: A,
    /// What the approver types when asked for a secret.
    secret: Option<&'static str>,
    undo: Undo,
}

/// What comes of asking for the same step a second time.
pub enum Again {
    /// It does its work each time, so it is never `unchanged`.
    Runs,
    /// It is `unchanged`, except while its goal has been broken behind sysknife's back.
    IsUnchanged {
        /// A shell script. Where it can, it leaves the files that the action wrote as they are.
        broken_by: &'static str,
        /// A shell script that takes `broken_by` back, so that the undo finds the host as the step left it.
        mended_by: &'static str,
    },
}

#[derive(PartialEq)]
enum Undo {
    Restores,
    Needless,
    Impossible,
}

fn case(
    given: &'static str,
    action: &str,
    args: Value,
    shows: &'static str,
    then: &'static str,
) -> Case<()> {
    Case {
        step: step(action, args),
        given,
        shows,
        then,
        again: (),
        secret: None,
        undo: Undo::Restores,
    }
}

impl Case<()> {
    fn broken_by(self, broken_by: &'static str, mended_by: &'static str) -> Case {
        self.asked(Again::IsUnchanged {
            broken_by,
            mended_by,
        })
    }

    fn always_runs(self) -> Case {
        self.asked(Again::Runs)
    }

    fn asked(self, again: Again) -> Case {
        let Self {
            step,
            given,
            shows,
            then,
            again: (),
            secret,
            undo,
        } = self;
        Case {
            step,
            given,
            shows,
            then,
            again,
            secret,
            undo,
        }
    }
}

impl<A> Case<A> {
    pub fn leaves_nothing_to_undo(self) -> Self {
        Self {
            undo: Undo::Needless,
            ..self
        }
    }

    /// The preview must then say so.
    pub fn cannot_be_undone(self) -> Self {
        Self {
            undo: Undo::Impossible,
            ..self
        }
    }

    pub fn typing(self, secret: &'static str) -> Self {
        Self {
            secret: Some(secret),
            ..self
        }
    }
}

impl Case {
    #[track_caller]
    fn assert_goal(&self, host: &TestHost) {
        host.sh(&format!("{{ {}; }} || exit 1", self.then));
    }

    fn check(self, host: &TestHost, snapshot: &str) {
        println!("{}", self.step);
        host.sh(self.given);
        let before = host.sh(snapshot);
        let mut agent = host.agent();
        let txn = agent.plan([self.step.clone()]);
        let screen = host.approve_typing(&txn, self.secret.as_slice());
        assert_mentions(&screen, self.shows);
        assert_eq!(
            screen.contains("Cannot be undone"),
            self.undo == Undo::Impossible,
            "{screen}"
        );
        assert!(!host.holds(self.then), "it holds before the plan has run");

        let done = host.see_through(&mut agent, &txn);
        assert_state(&done, "succeeded");
        self.assert_goal(host);

        // root, because alice is not told this much about a file that she cannot read.
        let mut root = host.agent_of("root");
        if let Again::IsUnchanged {
            broken_by,
            mended_by,
        } = self.again
        {
            assert_state(&root.try_plan([self.step.clone()]).unwrap(), "unchanged");
            host.sh(broken_by);
            assert!(!host.holds(self.then), "it holds after `{broken_by}`");
            if let Ok(answer) = root.try_plan([self.step.clone()]) {
                assert_state(&answer, "proposed");
                root.call("cancel", json!({"txn": answer["txn"]}));
            }
            host.sh(mended_by);
            assert_state(&root.try_plan([self.step.clone()]).unwrap(), "unchanged");
            self.assert_goal(host);
        }
        if self.undo == Undo::Restores {
            host.undo(&done);
            let after = host.sh(snapshot);
            assert!(
                before == after,
                "lost:\n{}\ngained:\n{}",
                only_in(&before, &after),
                only_in(&after, &before)
            );
        }
    }
}

const FILES: &str = r#"files() {
    find "$@" -printf '%p %y %m %u:%g %l\n' 2>/dev/null | sort
    find "$@" -type f -exec sha256sum {} + 2>/dev/null | sort
    getfattr -R -P -d -m - "$@" 2>/dev/null | paste -s | sed 's/# file/\n/g' | sed 's/\s*$//' | sort
}"#;

impl Table {
    pub fn check(self, host: &TestHost) {
        host.sh(self.setup);
        let snapshot = format!("{FILES}\n{}", self.snapshot);
        for case in self.cases {
            case.check(host, &snapshot);
        }
        host.assert_log_verifies();
    }
}

fn only_in(one: &str, other: &str) -> String {
    one.lines()
        .filter(|line| !other.lines().any(|other_line| other_line == *line))
        .collect::<Vec<_>>()
        .join("\n")
}
