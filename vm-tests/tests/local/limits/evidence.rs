//! Logs, what is made from them, and the dashboard.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::*;

const LOG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../audit/tests/logs/plain");

limits! {
    quick {
        an_auditors_file_has_at_most_4_mib: limit(4 * MIB, "over 4 MiB", approvers),
        a_log_line_has_at_most_64_mib: limit(64 * MIB, "64 MiB", log_line).refusal_only().within(384, 10),
        a_value_in_cef_has_at_most_1000_bytes: limit(1000, "are kept", cef_value),
    }
    quick_to_refuse {
        a_body_for_the_dashboard_has_at_most_16_mib: limit(16 * MIB, "over 16 MiB", scan_body).within(256, 20),
    }
    slow {
        the_dashboard_gives_at_most_10000_events: limit(10_000, "only 10000 are kept", events).within(256, 30),
    }
}

fn approvers(bench: &Bench, bytes: usize) -> Tried {
    let (key, approvers) = (format!("{LOG}/audit.pub"), bench.write("approvers", &padded(bytes, "#", "\n")));
    bench.run(&["audit", "verify", "--pubkey", &key, "--approvers", &approvers, &format!("{LOG}/audit")], "").map(drop)
}

fn log_line(bench: &Bench, bytes: usize) -> Tried {
    let log = bench.grow("log.jsonl", bytes);
    bench.run(&["audit", "verify", "--pubkey", &format!("{LOG}/audit.pub"), &log], "").map(drop)
}

fn cef_value(bench: &Bench, bytes: usize) -> Tried {
    bench.agent().call("plan", json!({"reason": "x".repeat(bytes), "steps": [write_file(&bench.path("file"), "")]}));
    let cef = bench.run(&["audit", "export", "--format", "cef"], "")?;
    all_of(bytes, cef.split_once(" reason=").unwrap().1.bytes().take_while(|it| *it == b'x').count())
}

struct Dashboard {
    url: String,
    _process: Agent,
}

impl Dashboard {
    fn start(bench: &Bench) -> Self {
        let mut process = Agent::spawn(bench.command(&["dashboard", "--listen", "0"]));
        Self { url: process.next_line().trim_end().into(), _process: process }
    }

    fn ask(&self, request: &str, body: &str) -> String {
        let (address, token) = self.url.trim_start_matches("http://").split_once("/?token=").unwrap();
        let (mut connection, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
        let headers = format!("Host: {address}\r\nAuthorization: Bearer {token}\r\nContent-Length: {}", body.len());
        // A refusal may come, and the connection end, before all is sent.
        let _ = write!(connection, "{request} HTTP/1.0\r\n{headers}\r\n\r\n{body}");
        let _ = connection.read_to_string(&mut answer);
        answer
    }
}

fn scan_body(bench: &Bench, bytes: usize) -> Tried {
    let answer = Dashboard::start(bench).ask("POST /api/scan", &format!(r#"{{"text":"{}"}}"#, prose(bytes - 11)));
    expect(answer.contains(r#""verdict":"allow""#), answer)
}

/// Each line that the proxy cannot read is a row of the journal.
fn events(bench: &Bench, count: usize) -> Tried {
    bench.run(&["proxy", "--", "cat"], &"nonsense\n".repeat(count))?;
    let (dashboard, mut given) = (Dashboard::start(bench), 0);
    eventually("the journal is indexed", || {
        given = dashboard.ask(&format!("GET /api/events?limit={count}"), "").matches("\"summary\"").count();
        given >= count.min(10_000)
    });
    all_of(count, given)
}
