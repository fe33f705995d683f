//! Calls through the proxy against direct ones, to a server that answers at once. The argument is the folder of release
//! programs.

use std::fs;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sysknife_vm_tests::timing::{median, megabytes, rate};

const CALLS: usize = 10_001;
const PIPELINED: usize = 50_000;

struct Connection {
    process: Child,
    answers: BufReader<ChildStdout>,
    /// A request, from after its id.
    rest: String,
    sent: usize,
}

fn main() {
    let argument = std::env::args().nth(1).expect("a folder of programs");
    if argument == "serve" {
        return serve();
    }
    // Not /tmp, which may be in memory.
    let home = tempfile::tempdir_in("/var/tmp").unwrap();
    let project = home.path().join("project");
    let this = std::env::current_exe().unwrap();
    for folder in ["docs", ".git"] {
        fs::create_dir_all(project.join(folder)).unwrap();
    }
    let file = project.join("docs/a.md");
    fs::write(&file, "").unwrap();
    let task = json!({"root": ".", "tools": {"read_text_file": {"paths": ["docs/**"]}}});
    fs::write(project.join("task.json"), task.to_string()).unwrap();

    let read = json!({"name": "read_text_file", "arguments": {"path": file}});
    let echo = |bytes: usize| json!({"name": "echo", "arguments": {"message": "The ferry is late. ".repeat(bytes / 19)}});
    let proxy = |options: &[&str]| {
        let mut proxy = Command::new(Path::new(&argument).join("sysknife"));
        proxy.arg("proxy").args(options).arg("--").arg(&this);
        proxy
            .current_dir(&project)
            .env_clear()
            .env("HOME", home.path());
        proxy
    };
    for (title, params, options) in [
        ("a call without a path", echo(20), &[][..]),
        (
            "a shell command",
            json!({"name": "run", "arguments": {"command": "git status | head"}}),
            &[],
        ),
        ("a read", read.clone(), &[]),
        ("a read under a task", read, &["--task", "task.json"]),
    ] {
        let [mut direct, mut proxied] =
            [Command::new(&this), proxy(options)].map(|command| Connection::open(command, &params));
        let [direct_time, proxied_time] = [direct.median(), proxied.median()];
        let idle = proxied.megabytes("VmRSS");
        let pipelined = proxied.calls_a_second();
        println!(
            "{title}: +{:.0?} ({direct_time:.0?} directly); {pipelined:.0} a second pipelined ({:.0} directly); {idle:.1} MB, at most {:.1} MB",
            proxied_time - direct_time,
            direct.calls_a_second(),
            proxied.megabytes("VmHWM"),
        );
    }
    for bytes in [2_000, 20_000] {
        let [direct, proxied] = [Command::new(&this), proxy(&[])]
            .map(|command| Connection::open(command, &echo(bytes)).median());
        println!(
            "{bytes} bytes of prose in the call: +{:.0?}",
            proxied - direct
        );
    }
    for count in [2, 20] {
        let mut proxies: Vec<_> = (0..count)
            .map(|_| Connection::open(proxy(&[]), &echo(20)))
            .collect();
        println!(
            "{count} proxies on one journal: {:.0} calls a second",
            rate(&mut proxies, CALLS / count, |proxy| _ = proxy.exchange(1))
        );
    }
}

fn serve() {
    let mut requests = BufReader::new(io::stdin().lock());
    let mut answers = BufWriter::new(io::stdout().lock());
    let mut line = String::new();
    while requests.read_line(&mut line).unwrap() > 0 {
        let id = line.split(',').next().unwrap();
        writeln!(
            answers,
            r#"{id},"jsonrpc":"2.0","result":{{"content":[{{"type":"text","text":"served"}}]}}}}"#
        )
        .unwrap();
        if requests.buffer().is_empty() {
            answers.flush().unwrap();
        }
        line.clear();
    }
}

impl Connection {
    fn open(mut command: Command, params: &Value) -> Self {
        let rest = format!(r#","jsonrpc":"2.0","method":"tools/call","params":{params}}}"#);
        let mut process = command
            .arg("serve")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self {
            answers: BufReader::new(process.stdout.take().unwrap()),
            process,
            rest,
            sent: 0,
        }
    }

    fn requests(&mut self, count: usize) -> String {
        self.sent += count;
        (self.sent - count..self.sent)
            .map(|id| format!("{{\"id\":{id}{}\n", self.rest))
            .collect()
    }

    fn median(&mut self) -> Duration {
        median((0..CALLS).map(|_| self.exchange(1)))
    }

    fn calls_a_second(&mut self) -> f64 {
        PIPELINED as f64 / self.exchange(PIPELINED).as_secs_f64()
    }

    fn exchange(&mut self, count: usize) -> Duration {
        let requests = self.requests(count);
        let mut answer = String::new();
        let start = Instant::now();
        let write = || {
            self.process
                .stdin
                .as_ref()
                .unwrap()
                .write_all(requests.as_bytes())
                .unwrap()
        };
        std::thread::scope(|scope| {
            if count == 1 {
                write()
            } else {
                drop(scope.spawn(write))
            }
            for _ in 0..count {
                answer.clear();
                self.answers.read_line(&mut answer).unwrap();
                assert!(answer.contains("served"), "{answer}");
            }
        });
        start.elapsed()
    }

    /// Of the proxy and its reaper together, so the pages that they share count twice.
    fn megabytes(&self, field: &str) -> f64 {
        let pid = self.process.id();
        let reaper = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
        megabytes(pid, field) + megabytes(reaper.trim().parse().unwrap(), field)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.process.wait().unwrap();
    }
}
