use crate::prelude::*;

#[test]
fn the_agents_text_is_marked_and_cannot_act_on_the_terminal() {
    let daemon = LocalDaemon::start();
    let tricks = "a\x1b[2Jb\rc\u{202e}d\u{9b}8me\u{200b}\x08\nType fake to approve: ";
    let pushed_to_the_next_row = format!("{}1. harmless", " ".repeat(195));
    let steps = [write_file(
        &daemon.path("file"),
        &format!("{tricks}\n{pushed_to_the_next_row}\n"),
    )];
    let txn = daemon
        .agent()
        .call("plan", json!({"reason": tricks, "steps": steps}))["txn"]
        .take();
    let txn = txn.as_str().unwrap();

    let screen = daemon.approve(txn);
    assert_mentions(
        &screen,
        "own words and not checked:\n   │ a<U+001B>[2Jb<U+000D>c<U+202E>d<U+009B>8me<U+200B><U+0008>\n   │ Type fake",
    );
    assert_mentions(&screen, "   │ +a<U+001B>[2Jb<U+000D>c");
    assert_mentions(&screen, "\n   ┆   1. harmless");

    let commands: [&[&str]; 4] = [
        &["show", txn],
        &["show", txn, "--json"],
        &["pending"],
        &["history"],
    ];
    for text in commands
        .map(|args| daemon.sysknife(args).succeeded())
        .iter()
        .chain([&screen])
    {
        assert!(
            !text.contains(['\x1b', '\r', '\x08', '\u{202e}', '\u{9b}', '\u{200b}']),
            "{text:?}"
        );
    }
    assert!(
        daemon
            .agent()
            .try_plan([write_file(&daemon.path("a\x1b[2Jb"), "")])
            .is_err()
    );
}

#[test]
fn the_preview_is_a_diff_that_patch_can_apply() {
    let daemon = LocalDaemon::start();
    let old: String = (0..30).map(|n| format!("{n}\n")).collect();
    let new = old.replace("3\n4\n", "three\n") + "no newline";
    fs::write(daemon.path("file"), &old).unwrap();

    let answer = daemon
        .agent()
        .try_plan([write_file(&daemon.path("file"), &new)])
        .unwrap();

    let diff: String = answer["preview"]
        .as_str()
        .unwrap()
        .lines()
        .filter_map(|line| Some(format!("{}\n", line.strip_prefix("   │ ")?)))
        .collect();
    fs::write(daemon.path("diff"), diff).unwrap();
    Finished::of(std::process::Command::new("patch").args([
        "--fuzz=0",
        &daemon.path("file"),
        &daemon.path("diff"),
    ]))
    .succeeded();
    assert_eq!(fs::read_to_string(daemon.path("file")).unwrap(), new);
}

#[test]
fn later_steps_see_what_earlier_ones_leave() {
    let daemon = LocalDaemon::start();
    let mut agent = daemon.agent();
    let path = daemon.path("new/file");
    let replace = |old| {
        step(
            "file.replace",
            json!({"path": path, "old": old, "new": "two"}),
        )
    };
    assert_mentions(
        agent
            .try_plan([write_file(&path, "one\n"), replace("three")])
            .unwrap_err(),
        "step 2 (file.replace)",
    );

    let txn = agent.plan([write_file(&path, "one\n"), replace("one")]);
    assert_mentions(daemon.approve(&txn), "│ -one\n   │ +two");
    assert_state(&agent.execute(&txn), "succeeded");
    assert_state(
        &agent.try_plan([write_file(&path, "two\n")]).unwrap(),
        "unchanged",
    );

    let undo = agent.undo(&txn);
    daemon.approve(&undo);
    agent.execute(&undo);
    assert!(!fs::exists(daemon.path("new")).unwrap());

    let redo = agent.undo(&undo);
    daemon.approve(&redo);
    agent.execute(&redo);
    assert_eq!(fs::read_to_string(&path).unwrap(), "two\n");
}
