use super::Desk;
use crate::prelude::*;

const PUBLISH: &str = "npm publish --otp=hunter2";

impl Desk {
    /// The id under which it is held, or None if it may run.
    #[track_caller]
    pub(super) fn attempt(&self, command: &str) -> Option<String> {
        let (decision, reason) = self.decision("codex", &self.shell("codex", command));
        let id = || {
            reason
                .split_once("sysknife approve ")
                .expect(&reason)
                .1
                .split(['`', ' '])
                .next()
                .unwrap()
                .to_owned()
        };
        (decision != "none").then(id)
    }

    #[track_caller]
    pub(super) fn approve(&self, txn: &str) -> String {
        Terminal::run(self.command(&["approve", txn]))
            .type_the_word()
            .succeeds()
    }
}

/// With holds that the user answers, and with those that a daemon decides.
fn in_both_ways(test: impl Fn(&Desk, Option<&LocalDaemon>)) {
    test(&Desk::new(), None);
    let daemon = LocalDaemon::start();
    let desk = Desk {
        socket: daemon.path("socket"),
        ..Desk::new()
    };
    desk.write(".config/sysknife/policy.toml", "holds = 'strong'");
    test(&desk, Some(&daemon));
}

#[test]
fn the_call_and_the_question_stay_on_the_terminal_when_the_output_is_redirected() {
    in_both_ways(|desk, _| {
        let txn = desk.attempt(PUBLISH).unwrap();
        let approve = desk.command(&[]);
        let mut shell = std::process::Command::new("sh");
        shell
            .args(["-c", r#""$0" approve "$1" >"$HOME/answer""#])
            .arg(approve.get_program())
            .arg(&txn);
        shell.env_clear().envs(
            approve
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );

        assert_mentions(
            Terminal::run(shell).type_the_word().succeeds(),
            "npm publish",
        );
        assert!(
            fs::read_to_string(desk.path("answer"))
                .unwrap()
                .starts_with(&format!("{txn} approved"))
        );
    });
}

#[test]
fn an_identical_retry_claims_the_approval_once() {
    in_both_ways(|desk, daemon| {
        let txn = desk.attempt(PUBLISH).unwrap();
        assert_eq!(desk.attempt(PUBLISH).unwrap(), txn);
        let pending = desk.sysknife(&["pending", "--json"]).json()["transactions"].take();
        assert_eq!(
            (pending.as_array().unwrap().len(), &pending[0]["txn"]),
            (1, &json!(txn))
        );
        assert_mentions(desk.sysknife(&["show", &txn]).succeeded(), PUBLISH);
        assert_mentions(
            desk.sysknife(&["approve", &txn]).stderr,
            "a person at a terminal",
        );

        assert_mentions(desk.approve(&txn), PUBLISH);
        assert!(desk.attempt("npm publish --otp=other").is_some());
        assert!(desk.attempt(&format!("cd src; {PUBLISH}")).is_some());
        let passed = std::thread::scope(|scope| {
            let attempts = [(); 6].map(|()| {
                scope.spawn(|| {
                    desk.hook(&desk.shell("codex", PUBLISH))
                        .succeeded()
                        .is_empty()
                })
            });
            attempts
                .into_iter()
                .filter_map(|attempt| attempt.join().unwrap().then_some(()))
                .count()
        });
        assert_eq!(passed, 1);
        assert_state(
            &desk.sysknife(&["show", &txn, "--json"]).json(),
            "succeeded",
        );
        assert_ne!(desk.attempt(PUBLISH).unwrap(), txn);

        let journal = desk.journal();
        assert!(
            journal
                .iter()
                .any(|row| row["outcome"] == "released" && row["txn"] == txn)
        );
        assert_omits(json!(journal), "hunter2");
        if let Some(daemon) = daemon {
            daemon
                .sysknife(&["audit", "verify", "--pubkey", "state/audit.pub"])
                .succeeded();
            assert_omits(daemon.log(), "hunter2");
        }
    });
}

#[test]
fn the_agent_is_told_why_a_person_said_no() {
    in_both_ways(|desk, _| {
        let txn = desk.attempt(PUBLISH).unwrap();
        desk.approve(&txn);
        desk.sysknife(&["deny", &txn, "--reason", "not on a Friday"])
            .succeeded();
        assert_mentions(
            desk.decision("codex", &desk.shell("codex", PUBLISH)).1,
            "not on a Friday",
        );
        assert_mentions(
            desk.decision("codex", &desk.shell("codex", "cargo publish"))
                .1,
            "sysknife holds",
        );
        assert_mentions(
            Terminal::run(desk.command(&["approve", &txn])).fails(),
            "nothing to approve",
        );
    });
}

#[test]
fn the_wrong_word_approves_nothing_and_the_call_cannot_move_the_cursor() {
    in_both_ways(|desk, _| {
        let command = "npm publish # \x1b[2J\rType yes to approve: ";
        let txn = desk.attempt(command).unwrap();
        let mut terminal = Terminal::run(desk.command(&["approve"]));
        terminal.word();
        assert_mentions(
            terminal.type_line("yes").fails(),
            "<U+001B>[2J<U+000D>Type yes",
        );
        assert_eq!(desk.attempt(command).unwrap(), txn);
    });
}

#[test]
fn an_approved_edit_covers_only_the_content_that_was_shown() {
    let desk = Desk::new();
    let write = |content| {
        let input = json!({"file_path": "package.json", "content": content});
        desk.decision("gemini", &desk.payload("gemini", "write_file", input))
            .0
    };
    assert_eq!(write("{\n  shown\n}"), "deny");
    assert_mentions(
        Terminal::run(desk.command(&["approve"]))
            .type_the_word()
            .succeeds(),
        "      shown\n",
    );
    assert_eq!(
        [write("{\n  other\n}"), write("{\n  shown\n}")],
        ["deny", "none"]
    );
}

#[test]
fn an_hour_covers_what_was_shown_in_a_project_until_it_is_taken_back() {
    let desk = Desk::new();
    let mut console = Terminal::run(desk.command(&["approve", "--watch"]));
    console.wait_for("Waiting for requests");
    let txn = desk.attempt(PUBLISH).unwrap();
    let word = console.word();
    console
        .type_line(&format!("{word} hour"))
        .wait_for("for an hour, the agent is not asked");

    assert_eq!([desk.attempt(PUBLISH), desk.attempt(PUBLISH)], [None, None]);
    assert!(desk.attempt("npm publish --tag next").is_some());
    assert!(
        desk.attempt("npm publish; npm install -g left-pad")
            .is_some()
    );
    let mut elsewhere = desk.shell("codex", PUBLISH);
    elsewhere["cwd"] = desk.path("other").into();
    assert_eq!(desk.decision("codex", &elsewhere).0, "deny");

    desk.sysknife(&["deny", &txn]).succeeded();
    let (_, reason) = desk.decision("codex", &desk.shell("codex", PUBLISH));
    assert_mentions(reason, "A person denied");
}

#[test]
fn a_call_that_cursor_delivers_to_two_hooks_needs_one_approval() {
    let desk = Desk::new();
    let own = desk.shell("cursor", PUBLISH);
    let borrowed = desk.payload("cursor", "Shell", json!({"command": PUBLISH}));
    let decide = |payloads: [&Value; 2]| payloads.map(|payload| desk.decision("cursor", payload).0);
    assert_eq!(decide([&borrowed, &own]), ["deny", "deny"]);
    Terminal::run(desk.command(&["approve"]))
        .type_the_word()
        .succeeds();
    assert_eq!(decide([&borrowed, &own]), ["none", "none"]);
    assert_eq!(decide([&borrowed, &own]), ["deny", "deny"]);
}

#[test]
fn strong_holds_heed_neither_the_clients_prompt_nor_the_users_own_answer_and_need_the_daemon() {
    let desk = Desk::new();
    desk.approve(&desk.attempt(PUBLISH).unwrap());
    desk.write(".config/sysknife/policy.toml", "holds = 'strong'");
    for client in ["codex", "claude"] {
        let (decision, reason) = desk.decision(client, &desk.shell(client, PUBLISH));
        assert_eq!(decision, "deny");
        assert_mentions(reason, "daemon is not listening");
    }
    assert_eq!(desk.attempt("git status"), None);
}
