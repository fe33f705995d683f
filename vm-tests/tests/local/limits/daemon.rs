//! Requests, and the arguments of actions.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;

use super::*;

limits! {
    quick {
        a_request_has_at_most_8_mib: limit(8 * MIB, "the limit is 8 MiB", request),
        a_reason_has_at_most_4000_bytes: limit(4000, "the limit is 4000", reason),
        history_gives_at_most_10000_transactions: limit(10_000, "and 10000", history),
        a_signal_reaches_at_most_100_processes: limit(100, "more than 100 processes", processes),
        a_searched_body_has_at_most_8_mib: limit(8 * MIB, "over 8 MiB", |bench, size| body(bench, size, true)),
        a_searched_body_of_no_declared_length_has_at_most_8_mib:
            limit(8 * MIB, "over 8 MiB", |bench, size| body(bench, size, false)),
        a_repositorys_key_has_at_most_256_kib: limit(256 * KIB, "at most 256 KiB", key).refusal_only(),
        sshd_has_at_most_8_ports:
            limit(8, "at most 8", |bench, size| ports(bench, "sshd.configure", size)).refusal_only(),
        a_firewall_is_enabled_with_at_most_50_ports:
            limit(50, "over 50 ports", |bench, size| ports(bench, "firewall.enable", size)).refusal_only(),
        a_host_has_at_most_3_dns_servers: limit(3, "at most three", dns_servers).refusal_only(),
        a_rollout_has_at_most_256_hosts: limit(256, "at most 256 hosts", rollout).refusal_only(),
    }
    quick_to_refuse {}
    slow {
        a_list_has_at_most_500_items: limit(500, "more than 500 items", list).within(256, 20),
        a_user_has_at_most_128_pending_transactions: limit(128, "128 transactions pending", pending).within(128, 20),
        a_plan_has_at_most_200_steps: limit(200, "1 to 200 steps", steps).within(128, 20),
    }
}

/// Not through `sysknife`, which would refuse it before the daemon could.
fn request(bench: &Bench, bytes: usize) -> Tried {
    let mut daemon = UnixStream::connect(bench.daemon().path("socket")).unwrap();
    daemon.write_all(&(bytes as u32).to_be_bytes()).unwrap();
    // A refusal comes without the body being read.
    let _ = daemon.write_all(padded(bytes, "", "\"status\"").as_bytes());
    let answer = bench::next_frame(&mut daemon);
    expect(answer["Ok"]["public_key"].is_string(), answer)
}

fn steps(bench: &Bench, count: usize) -> Tried {
    bench.carry_out((0..count).map(|at| write_file(&bench.path(&format!("out/{at}")), "x")))?;
    all_of(count, fs::read_dir(bench.path("out")).unwrap().count())
}

fn reason(bench: &Bench, bytes: usize) -> Tried {
    let plan = json!({"reason": "x".repeat(bytes), "steps": [write_file(&bench.path("file"), "")]});
    let answer = bench
        .agent()
        .attempt("plan", plan)
        .map_err(|refusal| refusal.to_string())?;
    expect(answer["state"] == "proposed", answer)
}

fn list(bench: &Bench, count: usize) -> Tried {
    let names: Vec<_> = (0..count).map(|at| format!("no-such-{at}")).collect();
    let answer = bench.read("package.status", &[&format!("names={}", json!(names))])?;
    all_of(count, answer["packages"].as_array().unwrap().len())
}

fn pending(bench: &Bench, count: usize) -> Tried {
    let mut agent = bench.agent();
    let step = write_file(&bench.path("file"), "");
    (0..count).try_for_each(|_| {
        agent
            .try_plan([step.clone()])
            .map(drop)
            .map_err(|refusal| refusal.to_string())
    })
}

fn history(bench: &Bench, count: usize) -> Tried {
    let txn = bench.plan([write_file(&bench.path("file"), "")])?;
    let answer = bench
        .agent()
        .attempt("history", json!({"limit": count}))
        .map_err(|refusal| refusal.to_string())?;
    expect(answer["transactions"][0]["txn"] == txn, answer)
}

fn processes(bench: &Bench, count: usize) -> Tried {
    let name = format!("cat-{}-{count}", std::process::id());
    std::os::unix::fs::symlink("/bin/cat", bench.path(&name)).unwrap();
    let _running: Vec<_> = (0..count)
        .map(|_| Agent::spawn(std::process::Command::new(bench.path(&name))))
        .collect();
    bench
        .plan([step("process.signal", json!({"name": name}))])
        .map(drop)
}

fn body(bench: &Bench, bytes: usize, declares_length: bool) -> Tried {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("url=http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut client = listener.accept().unwrap().0;
        BufReader::new(&client)
            .lines()
            .map_while(Result::ok)
            .find(String::is_empty);
        let length = if declares_length {
            format!("Content-Length: {bytes}\r\n")
        } else {
            String::new()
        };
        let _ = write!(
            client,
            "HTTP/1.0 200 OK\r\n{length}\r\n{}",
            padded(bytes, "", "Welcome")
        );
    });
    let answer = bench.read(
        "check.http",
        &[&url, "contains=Welcome", "timeout_seconds=50"],
    )?;
    expect(answer["ok"] == true, answer)
}

fn key(bench: &Bench, bytes: usize) -> Tried {
    // One that can be decoded, so that only its size gives this refusal.
    let block = padded(bytes, "\nAAAA", "\n");
    let key =
        format!("-----BEGIN PGP PUBLIC KEY BLOCK-----{block}-----END PGP PUBLIC KEY BLOCK-----\n");
    let args =
        json!({"name": "vendor", "url": "https://vendor.invalid/", "suite": "stable", "key": key});
    bench.plan([step("repository.add", args)]).map(drop)
}

fn ports(bench: &Bench, action: &str, count: usize) -> Tried {
    bench
        .plan([step(action, json!({"ports": Vec::from_iter(1..=count)}))])
        .map(drop)
}

fn dns_servers(bench: &Bench, count: usize) -> Tried {
    let servers: Vec<_> = (1..=count).map(|at| format!("192.0.2.{at}")).collect();
    bench
        .plan([step("dns.set_servers", json!({"servers": servers}))])
        .map(drop)
}

fn rollout(bench: &Bench, count: usize) -> Tried {
    let hosts: Vec<_> = (0..count).map(|at| format!("web{at}.invalid")).collect();
    bench.write(
        ".config/sysknife/hosts.toml",
        &format!("hosts = {}", json!(hosts)),
    );
    // With no `ssh` to be found, no host can be called.
    fs::create_dir(bench.path("bin")).unwrap();
    std::os::unix::fs::symlink("/usr/bin/prlimit", bench.path("bin/prlimit")).unwrap();
    let mut command =
        bench.command(&["approve", "--host", "all", "--key", &bench.write("key", "")]);
    command.env("PATH", bench.path("bin"));
    let mut terminal = Terminal::run(command);
    expect(terminal.finish(), terminal.screen())
}
