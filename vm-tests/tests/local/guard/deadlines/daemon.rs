//! A daemon that is stuck, and one that only takes long.

use std::io::Read;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;
use std::time::Duration;

use super::*;

impl Desk {
    /// Runs `line` with `script` for ssh.
    fn through_ssh(&self, script: &str, line: &str) -> Finished {
        self.write(".config/sysknife/hosts.toml", "hosts = ['web1']");
        // Written by another process: one of this one's children might inherit the open file, which keeps it from running.
        let ssh = self.path("ssh");
        Finished::fed(
            Command::new("cp").args(["/dev/stdin", &ssh]),
            format!("#!/bin/sh\n{script}\n"),
        )
        .succeeded();
        fs::set_permissions(ssh, PermissionsExt::from_mode(0o755)).unwrap();
        let path = format!("{}:{}:/usr/bin:/bin", self.path(""), programs().display());
        let words: Vec<_> = line.split(' ').chain(["--host", "web1"]).collect();
        Finished::of(self.command(&words).env("PATH", path))
    }
}

#[test]
fn every_client_of_a_stopped_daemon_gives_up_and_names_it() {
    let daemon = LocalDaemon::start();
    let desk = Desk::with_daemon(&daemon);
    let txn = desk.attempt("npm publish").unwrap();
    let mut agent = Agent::connect(desk.command(&["mcp"]));
    agent.read("system.info", json!({}));
    let mut proxy = desk.proxy(&[]);
    let dashboard = Dashboard::start(&desk);
    let mut forwarder = Terminal::run(desk.command(&["audit", "forward"]));
    forwarder.wait_for("checkpoint");
    let mut approver = Terminal::run(desk.command(&["approve", &txn]));
    let word = approver.word();
    // More than a socket takes at once, so that it is the writing which is stuck.
    let large =
        json!({"reason": "", "steps": [write_file(&desk.path("large"), &"x".repeat(1 << 20))]});
    desk.write("app/large.json", &large.to_string());

    stop(daemon.pid());

    let cause = format!(
        "has not answered for 10 s: it is pid {} (sysknifed, stopped)",
        daemon.pid()
    );
    approver.type_line(&word);
    let read = begin_call(&mut agent, "read", json!({"action": "system.info"}));
    assert_ping_comes_first(&mut agent);
    let held = begin_call(&mut proxy, "run", json!({"command": "npm publish"}));
    thread::scope(|scope| {
        // One is held already, and the other would be dry-run.
        for command in &["npm publish", "rm -r src"] {
            scope.spawn(|| {
                let (decision, reason) = desk.decision("codex", &desk.shell("codex", command));
                assert_eq!(decision, "deny");
                assert_mentions(reason, &cause);
            });
        }
        scope.spawn(|| assert_mentions(dashboard.get("/api/changes"), &cause));
        let lines = [
            "read system.info",
            "plan --file large.json",
            "execute abcdef",
            "undo abcdef",
            "cancel abcdef",
            "deny abcdef",
            "show abcdef",
            "history",
            "pending",
            "doctor",
            "audit report",
            "audit export",
            "audit checkpoint",
            "audit ship --database postgresql://ann@localhost/audit",
        ];
        desk.assert_all_fail(&lines, &cause);
    });
    let refusal = agent.finish(read);
    assert_mentions(&refusal, &cause);
    assert_mentions(&refusal, &format!("kill -CONT {}", daemon.pid()));
    assert_mentions(proxy.finish(held), &cause);
    assert_eq!(desk.calls_received(), 0);
    assert_mentions(approver.fails(), &cause);
    assert_mentions(forwarder.fails(), &cause);
    let log_status = || dashboard.get("/api/overview")["logs"]["daemon"]["status"].take();
    eventually(
        "the dashboard says so, and not that the log is broken",
        || log_status() == "absent",
    );

    resume(daemon.pid());

    // The late answer to the read must not be taken for this one's.
    assert!(agent.call("history", json!({}))["transactions"].is_array());
    eventually("the dashboard follows the log again", || {
        log_status() != "absent"
    });
}

#[test]
fn an_answer_in_another_form_is_put_down_to_another_release() {
    let relay = r#"printf '\0sysknife-relay-v1\n\0\0\0\10{"Ok":1}'; exec sleep 60"#;

    let error = Desk::new().through_ssh(relay, "pending").failed();

    assert_mentions(error, "may be of another release");
}

#[test]
fn a_silent_socket_a_full_queue_and_a_silent_relay_are_given_up() {
    thread::scope(|scope| {
        scope.spawn(|| {
            let desk = Desk::new();
            let _never_answers = UnixListener::bind(&desk.socket).unwrap();
            let cause = format!(
                "has not answered for 10 s: it is pid {}",
                std::process::id()
            );
            desk.assert_all_fail(&["history", "doctor"], &cause);
        });
        scope.spawn(|| {
            let desk = Desk::new();
            let script = "import socket, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind(sys.argv[1])
listener.listen(0)
socket.socket(socket.AF_UNIX).connect(sys.argv[1])
print('full', flush=True)
input()";
            let mut command = Command::new("python3");
            command.args(["-c", script, &desk.socket]);
            let mut listener = Agent::spawn(command);
            listener.next_line();
            let config = format!(
                "socket = '{}'\nstate_dir = '{}'",
                desk.socket,
                desk.path("state")
            );
            let mut second = Command::new(programs().join("sysknifed"));
            second.args(["--config", &desk.write("daemon.toml", &config)]);
            assert_mentions(Finished::of(&mut second).failed(), "Address already in use");

            let cause = format!("its queue is full: it is pid {} (python3", listener.pid());
            desk.assert_all_fail(&["history", "doctor"], &cause);
        });
        scope.spawn(|| {
            let silent_relay = r"printf '\0sysknife-relay-v1\n'; exec sleep 60";
            let error = Desk::new().through_ssh(silent_relay, "pending").failed();
            assert_mentions(error, "web1 has not answered for 10 s");
        });
    });
}

#[test]
#[ignore = "it takes seconds; scripts/test --full runs it"]
fn a_login_that_never_starts_the_relay_is_given_up_after_20_seconds() {
    let error = Desk::new().through_ssh("exec sleep 60", "pending").failed();
    assert_mentions(error, "did not start there within 20 s");
}

#[test]
fn a_request_that_outlasts_the_limit_on_silence_is_answered() {
    let daemon = LocalDaemon::start();
    let desk = Desk::with_daemon(&daemon);
    let slow_site = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", slow_site.local_addr().unwrap());
    let line = format!("read check.http url={url} timeout_seconds=100");
    let words: Vec<_> = line.split(' ').collect();

    // A client of an earlier release asks for no heartbeats, and would take one for the answer.
    let mut earlier_client = UnixStream::connect(&desk.socket).unwrap();
    let request = json!({"read": step("check.http", json!({"url": url, "timeout_seconds": 100}))})
        .to_string();
    earlier_client
        .write_all(&(request.len() as u32).to_be_bytes())
        .unwrap();
    earlier_client.write_all(request.as_bytes()).unwrap();
    let mut suspended_client = Agent::spawn(desk.command(&words));
    thread::scope(|scope| {
        scope.spawn(|| desk.sysknife(&words).succeeded());
        scope.spawn(|| desk.through_ssh("exec sysknife relay", &line).succeeded());
        let visitors: Vec<_> = slow_site.incoming().take(4).map(Result::unwrap).collect();
        stop(suspended_client.pid());
        thread::sleep(Duration::from_secs(12));
        resume(suspended_client.pid());
        for mut visitor in visitors {
            BufReader::new(&visitor)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            write!(visitor, "HTTP/1.0 200 OK\r\n\r\n").unwrap();
        }
    });

    assert_eq!(suspended_client.exit_code(), Some(0));
    let mut length = [0; 4];
    earlier_client.read_exact(&mut length).unwrap();
    assert_ne!(length, [0; 4]);
}

#[test]
#[ignore = "it takes a minute; scripts/test --full runs it"]
fn a_database_that_stops_answering_the_shipper_is_given_up_after_60_seconds() {
    const LOGGED_IN_AND_READY: &[u8] = b"R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I";
    let daemon = LocalDaemon::start();
    let database = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!(
        "postgresql://ann@{}/audit?sslmode=disable",
        database.local_addr().unwrap()
    );
    let mut shipper = daemon.command(&["audit", "ship", "--database", &url]);
    let shipper = shipper.stderr(Stdio::piped()).spawn().unwrap();

    let (mut connection, _) = database.accept().unwrap();
    connection.write_all(LOGGED_IN_AND_READY).unwrap();

    let output = shipper.wait_with_output().unwrap();
    assert_mentions(
        String::from_utf8_lossy(&output.stderr),
        "has not answered a statement within 60 s",
    );
}
