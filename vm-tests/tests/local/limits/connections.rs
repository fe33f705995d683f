//! How much is under way at once, and how long the other end may stay silent.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use super::*;

limits! {
    quick {
        a_login_script_prints_at_most_64_kib: limit(64 * KIB, "over 64 KiB", login_noise),
    }
    quick_to_refuse {}
    slow {
        a_user_has_at_most_8_reads_at_work: limit(8, "only 8 are kept", reads_at_work),
        a_user_has_at_most_4_of_the_largest_requests_in_memory: limit(4, "it waits", largest_requests),
        a_proxy_has_at_most_400_connections: limit(400, "it waits", connections),
        a_proxy_has_at_most_32_sessions: limit(32, "404", sessions),
    }
}

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Those past the limit must get their turn.
fn reads_at_work(bench: &Bench, count: usize) -> Tried {
    let (listener, port) = listener();
    listener.set_nonblocking(true).unwrap();
    bench.daemon();
    let read = [
        "--json",
        "read",
        "check.http",
        &format!("url=http://127.0.0.1:{port}/"),
        "timeout_seconds=100",
    ];
    let readers: Vec<_> = (0..count)
        .map(|_| Agent::spawn(bench.command(&read)))
        .collect();
    let answer = |(mut caller, _): (TcpStream, _)| {
        BufReader::new(&caller)
            .lines()
            .map_while(Result::ok)
            .find(String::is_empty);
        write!(caller, "HTTP/1.0 200 OK\r\n\r\n").unwrap();
    };
    let at_once = callers(count, 8, || listener.accept())
        .into_iter()
        .map(answer)
        .count();
    callers(count - at_once, count, || listener.accept())
        .into_iter()
        .for_each(answer);
    for mut reader in readers {
        assert_eq!(reader.exit_code(), Some(0));
    }
    all_of(count, at_once)
}

fn largest_requests(bench: &Bench, count: usize) -> Tried {
    let all_but_a_byte = [&(8 * MIB as u32).to_be_bytes(), &*vec![b' '; 8 * MIB - 1]].concat();
    let send = |_| {
        let mut daemon = UnixStream::connect(bench.daemon().path("socket")).unwrap();
        daemon.set_write_timeout(Some(A_WHILE)).unwrap();
        daemon.write_all(&all_but_a_byte).map(|()| daemon)
    };
    let sent: Result<Vec<_>, _> = (0..count).map(send).collect();
    expect(sent.is_ok(), "it waits")
}

struct Listening {
    url: String,
    _process: Agent,
}

impl Listening {
    fn start(bench: &Bench) -> Self {
        let mut process =
            Agent::spawn(bench.command(&["proxy", "--listen", "0", "--", "python3", proxy::TOY]));
        Self {
            url: process.next_line().trim_end().into(),
            _process: process,
        }
    }

    fn connect(&self) -> TcpStream {
        TcpStream::connect(self.url.split('/').nth(2).unwrap()).unwrap()
    }

    fn post(&self, headers: &str, method: &str) -> TcpStream {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": {"protocolVersion": "2025-11-25"}});
        let mut connection = self.connect();
        let token = self.url.split_once('?').unwrap().1;
        let body = body.to_string();
        let headers = format!("Host: localhost\r\n{headers}Content-Length: {}", body.len());
        write!(
            connection,
            "POST /mcp?{token} HTTP/1.0\r\n{headers}\r\n\r\n{body}"
        )
        .unwrap();
        connection
    }
}

fn connections(bench: &Bench, count: usize) -> Tried {
    let proxy = Listening::start(bench);
    let idle: Vec<_> = (1..count).map(|_| proxy.connect()).collect();
    let last = proxy.post("Mcp-Session-Id: none\r\n", "ping");
    last.set_read_timeout(Some(A_WHILE)).unwrap();
    let is_answered = last.peek(&mut [0]).is_ok();
    drop(idle);
    last.set_read_timeout(None).unwrap();
    assert_mentions(std::io::read_to_string(last).unwrap(), "404");
    expect(is_answered, "it waits")
}

/// The one that has been idle longest gives way.
fn sessions(bench: &Bench, count: usize) -> Tried {
    let proxy = Listening::start(bench);
    let post =
        |headers: &str, method| std::io::read_to_string(proxy.post(headers, method)).unwrap();
    let begun: Vec<_> = (0..count).map(|_| post("", "initialize")).collect();
    let first = begun[0]
        .lines()
        .find(|line| line.starts_with("mcp-session-id"))
        .unwrap();
    let answer = post(&format!("{first}\r\n"), "ping");
    expect(answer.contains("\"result\""), answer)
}

/// Asks a host what is pending, with `script` for ssh.
fn through_ssh(bench: &Bench, script: &str) -> Finished {
    bench.write(".config/sysknife/hosts.toml", "hosts = ['localhost']");
    let ssh = bench.write("bin/ssh", &format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(ssh, PermissionsExt::from_mode(0o755)).unwrap();
    bench.daemon();
    let path = format!(
        "{}:{}:/usr/bin:/bin",
        bench.path("bin"),
        programs().display()
    );
    Finished::of(
        bench
            .command(&["pending", "--host", "localhost"])
            .env("PATH", path),
    )
}

fn login_noise(bench: &Bench, bytes: usize) -> Tried {
    let answer = through_ssh(
        bench,
        &format!("yes | head -c {bytes}; exec sysknife relay"),
    );
    expect(answer.code == Some(0), answer.stderr)
}

/// `attempt` gets the port of a server that says nothing.
fn gives_up_after(seconds: u64, message: &str, attempt: impl Fn(&Bench, u16) -> Finished) {
    let (_silent, port) = listener();
    let start = Instant::now();
    assert_mentions(
        attempt(
            &Bench::new(Cap {
                mib: 128,
                seconds: 5,
            }),
            port,
        )
        .failed(),
        message,
    );
    assert!(start.elapsed().as_secs() >= seconds);
}

#[test]
#[ignore = "it takes seconds; scripts/test --full runs it"]
fn a_silent_host_is_given_up_after_15_seconds() {
    gives_up_after(15, "timed out", |bench, port| {
        through_ssh(
            bench,
            &format!("exec /usr/bin/ssh -F none -4 -p {port} \"$@\""),
        )
    });
}

#[test]
#[ignore = "it takes seconds; scripts/test --full runs it"]
fn a_silent_database_is_given_up_after_20_seconds() {
    gives_up_after(20, "does not answer", |bench, port| {
        bench.feed(
            &[
                "history",
                "--database",
                &format!("postgresql://ann@127.0.0.1:{port}/audit?sslmode=disable"),
            ],
            "",
        )
    });
}
