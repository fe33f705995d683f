//! What the daemon keeps from a caller in another PID namespace, even from its own user.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::prelude::*;

const UNSHARE: &str = "unshare --map-current-user --pid --fork";
const GUEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/guest");

/// A shell script with the environment of `daemon`'s clients, and with the programs on its `PATH`.
fn shell(daemon: &LocalDaemon, script: &str) -> Command {
    let client = daemon.command(&[]);
    let variables = client
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    let path = std::env::var("PATH").unwrap();
    let mut command = Command::new("sh");
    command
        .args(["-ec", script])
        .envs(variables)
        .env("PATH", format!("{}:{path}", programs().display()))
        .env("PYTHONPATH", GUEST)
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .current_dir(daemon.path(""));
    command
}

fn confined(daemon: &LocalDaemon, line: &str) -> Command {
    shell(daemon, &format!("exec {UNSHARE} {line}"))
}

fn run_confined(daemon: &LocalDaemon, line: &str) -> Finished {
    Finished::of(&mut confined(daemon, line))
}

fn confined_agent(daemon: &LocalDaemon) -> Agent {
    Agent::connect(confined(daemon, "sysknife mcp"))
}

/// The daemon's answer to `request`, from a client that `launcher` starts.
fn ask(daemon: &LocalDaemon, launcher: &str, request: &Value) -> Value {
    let client = "import json, sys; from raw_client import *; print(json.dumps(call(connect(), json.load(sys.stdin))))";
    let mut command = shell(daemon, &format!("{launcher} python3 -c '{client}'"));
    Finished::fed(&mut command, request.to_string()).json()
}

#[test]
fn a_caller_is_confined_in_any_other_pid_namespace_and_only_there() {
    let daemon = LocalDaemon::start();
    for (launcher, is_confined) in [
        (String::new(), false),
        ("setsid --wait".into(), false),
        ("unshare --map-current-user --net".into(), false),
        (UNSHARE.into(), true),
        (format!("{UNSHARE} setsid --wait"), true),
        (format!("{UNSHARE} {UNSHARE}"), true),
    ] {
        let status = &ask(&daemon, &launcher, &json!("status"))["Ok"];
        assert_eq!(status["confined"], is_confined, "{launcher}");
        assert_eq!(status["privileged"], !is_confined, "{launcher}");
        assert_eq!(status["approver"], !is_confined, "{launcher}");
    }
}

#[test]
fn a_connection_whose_opener_ended_before_the_daemon_could_look_counts_as_confined() {
    let daemon = LocalDaemon::start();
    let signal = |name: &str| {
        let script = format!("kill -{name} {}", daemon.pid());
        Finished::of(&mut shell(&daemon, &script)).succeeded();
    };
    for launcher in ["", UNSHARE] {
        signal("STOP");
        let script = format!("{launcher} sh -c 'python3 {GUEST}/handed_on.py | cat'");
        let mut client = shell(&daemon, &script)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(client.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), "alone");
        signal("CONT");
        writeln!(client.stdin.take().unwrap()).unwrap();

        let status: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        assert_eq!(status["confined"], true, "{launcher}");
        client.wait().unwrap();
    }
}

#[test]
fn a_confined_caller_cannot_approve_confirm_sign_or_change_the_log() {
    let daemon = LocalDaemon::start();
    let mut agent = confined_agent(&daemon);
    let txn = agent.plan([write_file(&daemon.path("motd"), "hello\n")]);

    let screen = Terminal::run(confined(&daemon, &format!("sysknife approve {txn}"))).fails();
    assert_mentions(&screen, "a confined process cannot approve");
    assert_mentions(&screen, "outside `sysknife run`");
    for request in [
        json!({"review": {"txn": txn, "purpose": "confirm"}}),
        json!({"review": {"txn": txn, "purpose": "sign"}}),
        json!({"unseal": {"txn": txn}}),
        json!({"approve": {"txn": txn, "digest": "", "word": ""}}),
        json!("rotate_key"),
        json!({"archive": {"first_kept": 1}}),
    ] {
        let answer = ask(&daemon, UNSHARE, &request);
        assert_mentions(&answer["Err"]["error"], "a confined process cannot");
    }

    assert_state(&agent.poke(&txn), "proposed");
    let refusals = events(&daemon.log());
    let refusals = refusals.iter().filter(|event| event["type"] == "refused");
    let confined = refusals.filter(|event| event["by"]["confined"] == true);
    assert_eq!(confined.count(), 7);
}

#[test]
fn a_strong_hold_is_released_only_from_outside() {
    let daemon = LocalDaemon::start();
    let hold = json!({"hold": {"reason": "held", "call": "rm -r build"}});
    let held = ask(&daemon, UNSHARE, &hold);
    let txn = held["Ok"]["txn"].as_str().unwrap();

    Terminal::run(confined(&daemon, &format!("sysknife approve {txn}"))).fails();
    assert_state(&ask(&daemon, UNSHARE, &hold)["Ok"], "proposed");
    daemon.approve(txn);
    assert_state(&ask(&daemon, UNSHARE, &hold)["Ok"], "succeeded");
}

#[test]
fn a_confined_request_is_approved_outside_and_every_record_says_that_it_was_confined() {
    let daemon = LocalDaemon::start();
    let path = daemon.path("motd");
    let mut agent = confined_agent(&daemon);
    let txn = agent.plan([write_file(&path, "hello\n")]);
    let plain = daemon.agent().plan([write_file(&daemon.path("other"), "")]);

    assert_mentions(daemon.approve(&txn), "(confined): ");
    assert_state(&agent.execute(&txn), "succeeded");
    assert_eq!(fs::read_to_string(&path).unwrap(), "hello\n");

    assert_mentions(daemon.sysknife(&["show", &txn]).succeeded(), "(confined)");
    assert_omits(daemon.sysknife(&["show", &plain]).succeeded(), "confined");
    let events = events(&daemon.log());
    let marks: Vec<_> = events
        .iter()
        .filter(|event| event["txn"].is_string() && event["by"].is_object())
        .map(|event| json!([event["type"], event["by"]["confined"]]))
        .collect();
    let expected = json!([
        ["proposed", true],
        ["proposed", null],
        ["approved", null],
        ["started", true]
    ]);
    assert_eq!(json!(marks), expected);

    let export = |format| daemon.sysknife(&["audit", "export", "--format", format]);
    assert_mentions(export("csv").succeeded(), ",true\r\n");
    assert_mentions(export("cef").succeeded(), "cs4Label=confined cs4=true");
    let report = daemon.sysknife(&["audit", "report"]).succeeded();
    assert_eq!(report.matches("(confined)").count(), 1, "{report}");
    assert_mentions(report, "The log verifies");
}

#[test]
fn a_confined_caller_learns_nothing_from_its_users_files_even_if_everyone_may_read_them() {
    let daemon = LocalDaemon::start();
    let secret = daemon.path("notes");
    fs::write(&secret, "the plum is ripe\n").unwrap();
    let read = |path: &str| format!("sysknife read file.read path={path}");
    assert_mentions(
        Finished::of(&mut shell(&daemon, &read(&secret))).succeeded(),
        "plum",
    );

    let refused = run_confined(&daemon, &read(&secret)).failed();
    assert_mentions(&refused, "a confined caller reads as nobody");
    let missing = run_confined(&daemon, &read(&daemon.path("absent"))).failed();
    assert_eq!(missing.replace("absent", "notes"), refused);

    let mut agent = confined_agent(&daemon);
    for step in [
        write_file(&secret, "new\n"),
        write_file(&secret, "the plum is ripe\n"),
        step("file.delete", json!({"path": secret})),
        step(
            "file.copy",
            json!({"from": secret, "to": daemon.path("copy")}),
        ),
        step(
            "file.replace",
            json!({"path": secret, "old": "absent", "new": ""}),
        ),
    ] {
        let proposal = agent.try_plan([step]).unwrap();
        assert_state(&proposal, "proposed");
        assert_omits(&proposal, "plum");
        assert_omits(agent.show(proposal["txn"].as_str().unwrap()), "plum");
    }

    let disclosure = agent.try_plan([step("file.read", json!({"path": secret}))]);
    assert_mentions(&disclosure.unwrap()["preview"], "cannot read it otherwise");
}

#[test]
fn the_approver_sees_what_was_sealed_and_it_is_planned_alike_whoever_executes_it() {
    let daemon = LocalDaemon::start();
    let path = daemon.path("notes");
    fs::write(&path, "the plum is ripe\n").unwrap();
    let txn = confined_agent(&daemon).plan([write_file(&path, "new\n")]);

    assert_mentions(daemon.approve(&txn), "-the plum is ripe");
    assert_state(&daemon.agent().execute(&txn), "succeeded");

    let mut agent = confined_agent(&daemon);
    let undo = agent.call("undo", json!({"txn": txn}));
    assert_omits(&undo, "plum");
    let undo = undo["txn"].as_str().unwrap();
    daemon.approve(undo);
    assert_state(&agent.execute(undo), "succeeded");
    assert_eq!(fs::read_to_string(&path).unwrap(), "the plum is ripe\n");
}

#[test]
fn what_the_same_user_asked_for_outside_is_out_of_sight_and_out_of_reach() {
    let daemon = LocalDaemon::start();
    let outer = daemon.agent().plan([write_file(&daemon.path("a"), "")]);
    daemon.approve(&outer);
    let inner = confined_agent(&daemon).plan([write_file(&daemon.path("b"), "")]);

    for verb in ["show", "execute", "cancel", "deny", "undo"] {
        let refused = run_confined(&daemon, &format!("sysknife {verb} {outer}")).failed();
        assert_mentions(refused, "run this outside `sysknife run`");
    }
    assert_state(&daemon.agent().show(&outer), "approved");
    for verb in ["pending", "history"] {
        let listed = run_confined(&daemon, &format!("sysknife {verb}")).succeeded();
        assert_mentions(&listed, &inner);
        assert_omits(&listed, &outer);
    }
    let rows = &ask(&daemon, UNSHARE, &json!({"rows": {"from": 0}}))["Ok"];
    assert_eq!(rows["is_whole"], false);
    assert_mentions(rows, &inner);
    assert_omits(rows, &daemon.path("a"));
}

#[test]
fn a_confined_caller_reaches_neither_the_network_nor_the_journal_without_an_approval() {
    let daemon = LocalDaemon::start();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();

    for read in [
        format!("check.tcp host=127.0.0.1 port={port}"),
        format!("check.http url=http://127.0.0.1:{port}/"),
        "check.dns name=localhost".into(),
        "check.ping host=127.0.0.1".into(),
        "journal.search".into(),
    ] {
        let refused = run_confined(&daemon, &format!("sysknife read {read}")).failed();
        assert_mentions(&refused, "closed to a confined caller");
        assert_mentions(&refused, "a step of a plan");
    }
    assert!(listener.accept().is_err());

    // To say `unchanged`, planning would have to ask DNS about the name.
    let removal = step("dns.remove_host", json!({"name": "absent.invalid"}));
    assert_state(
        &confined_agent(&daemon).try_plan([removal]).unwrap(),
        "proposed",
    );
}
