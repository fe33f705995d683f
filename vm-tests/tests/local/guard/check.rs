use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::process::Stdio;

use super::Desk;
use crate::prelude::*;

#[test]
fn check_has_an_exit_code_for_each_level_and_for_errors() {
    let desk = Desk::new();
    for (command, level, code) in [
        ("git status", "green", 0),
        ("npm publish", "yellow", 2),
        ("git reset --hard", "red", 1),
    ] {
        let finished = desk.sysknife(&["check", "--json", "--cwd", "/no/such/folder", command]);
        assert_eq!(
            (finished.code, &finished.json()["level"]),
            (Some(code), &json!(level))
        );
        assert_eq!(
            finished.json()["findings"][0]["rule"].is_string(),
            code != 0
        );
    }
    for args in [
        &["check"][..],
        &["check", "--nonsense", "ls"],
        &["check", "--policy", "missing.toml", "ls"],
    ] {
        assert_eq!(desk.sysknife(args).code, Some(3), "{args:?}");
    }
    assert_mentions(
        desk.sysknife(&["check", "git", "status"]).stderr,
        "one argument, in quotes",
    );
    assert_mentions(
        desk.sysknife(&["check", "ls; cat '\x1b[2J/.env'"]).stdout,
        "<U+001B>[2J/.env",
    );
    assert!(!fs::exists(desk.path(".local")).unwrap());

    desk.write(".config/sysknife/policy.toml", "mode = 'permissive'");
    let warned = desk.sysknife(&["check", "npm publish"]);
    assert_eq!(
        (
            warned.code,
            desk.sysknife(&["check", "git reset --hard"]).code
        ),
        (Some(0), Some(1))
    );
    assert_mentions(warned.stderr, "warning");
}

#[test]
fn a_batch_stays_in_step_whatever_a_line_holds() {
    let desk = Desk::new();
    desk.write("other/sysknife.toml", "protected_paths = ['plan']");
    let elsewhere = json!({"command": "cat plan", "cwd": desk.path("other")});
    let input = format!(
        "\u{feff}{{\"command\": \"cat plan\", \"id\": 1}}\r\n\r\nnonsense\n{{}}\n{elsewhere}\n{{\"command\": \"\"}}"
    );
    let answers = desk.feed(&["check", "--batch"], input).succeeded();
    let answers: Vec<Value> = answers
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let seen: Vec<_> = answers
        .iter()
        .map(|answer| {
            (
                answer["level"].as_str().unwrap(),
                answer["error"].is_string(),
            )
        })
        .collect();
    assert_eq!(
        seen,
        [
            ("green", false),
            ("red", true),
            ("red", true),
            ("red", false),
            ("green", false)
        ]
    );
}

#[test]
fn a_batch_answers_each_line_before_the_next_arrives() {
    let desk = Desk::new();
    let mut batch = desk
        .command(&["check", "--batch"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    writeln!(batch.stdin.as_ref().unwrap(), r#"{{"command": "ls"}}"#).unwrap();
    assert_mentions(
        BufReader::new(batch.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap(),
        "green",
    );
    assert!(batch.wait().unwrap().success());
}

#[test]
fn links_are_followed_and_a_project_behind_one_is_still_the_project() {
    let desk = Desk::new();
    desk.write(".ssh/id_ed25519", "");
    symlink("../.ssh/id_ed25519", desk.path("app/notes")).unwrap();
    symlink("../.ssh/authorized_keys", desk.path("app/dangling")).unwrap();
    symlink("loop", desk.path("app/loop")).unwrap();
    symlink("app", desk.path("linked")).unwrap();
    for cwd in ["app", "linked"].map(|folder| desk.path(folder)) {
        let is_green = |command| desk.sysknife(&["check", "--cwd", &cwd, command]).code == Some(0);
        assert!(
            !is_green("cat notes") && !is_green("echo key >>dangling"),
            "{cwd}"
        );
        assert!(
            is_green("cat loop; echo new >>src/main.js; rm -rf build"),
            "{cwd}"
        );
    }
}

#[test]
fn trust_needs_a_terminal_and_init_offers_it_there() {
    let desk = Desk::new();
    desk.write(".config/sysknife/policy.toml", "thresholds.block = 30");
    let publish = || desk.sysknife(&["check", "npm publish"]);

    desk.sysknife(&["init"]).succeeded();
    assert_eq!(
        (publish().code, desk.sysknife(&["trust"]).code),
        (Some(1), Some(3))
    );
    assert_mentions(publish().stderr, "thresholds.block = 70 is ignored");
    assert_mentions(
        Terminal::run(desk.command(&["trust"])).succeeds(),
        "thresholds.block = 70",
    );
    assert_eq!(publish().code, Some(2));
    desk.sysknife(&["trust", "--revoke"]).succeeded();
    assert_eq!(publish().code, Some(1));

    desk.write("app/sysknife.toml", "# mine");
    assert_eq!(desk.sysknife(&["init"]).code, Some(3));
    assert_eq!(
        fs::read_to_string(desk.path("app/sysknife.toml")).unwrap(),
        "# mine"
    );

    fs::remove_file(desk.path("app/sysknife.toml")).unwrap();
    let mut terminal = Terminal::run(desk.command(&["init"]));
    terminal.wait_for("[y/N] ");
    terminal.type_line("y").succeeds();
    assert_eq!(publish().code, Some(2));
    assert_eq!(
        desk.journal()
            .iter()
            .map(|row| &row["type"])
            .collect::<Vec<_>>(),
        ["trusted", "distrusted", "trusted"]
    );
}

#[test]
fn rules_lists_and_explains_the_rule_of_a_finding_and_the_users_own() {
    let desk = Desk::new();
    let finding = desk
        .sysknife(&["check", "--json", "git reset --hard"])
        .json()["findings"][0]
        .take();
    let rule = finding["rule"].as_str().unwrap();
    assert_mentions(
        desk.sysknife(&["rules", rule]).succeeded(),
        finding["why"].as_str().unwrap(),
    );
    assert_eq!(desk.sysknife(&["rules", "no.such"]).code, Some(3));

    let own =
        "[[rule]]\nid = 'team.deploy'\nscore = 80\nwhen = ['make deploy']\nwhy = 'production'\n";
    desk.write("app/sysknife.toml", own);
    let matrix = desk.sysknife(&["rules"]).succeeded();
    assert!(
        matrix.contains(rule) && matrix.contains("team.deploy"),
        "{matrix}"
    );
    assert_eq!(
        desk.sysknife(&["rules", "team", "--json"]).json()["rules"][0]["level"],
        "red"
    );

    desk.write(
        "app/sysknife.toml",
        &format!("{own}matches = ['make ship']"),
    );
    assert_mentions(
        desk.sysknife(&["rules"]).stderr,
        "team.deploy does not match `make ship`",
    );
}
