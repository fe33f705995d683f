//! What `sysknife run` costs. The arguments are the folder of release programs, and Codex's program.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use sysknife_vm_tests::Finished;
use sysknife_vm_tests::timing::{median, megabytes, timed};

const STARTS: usize = 101;
const RUNS: usize = 7;
const DOWNLOAD_MEGABYTES: usize = 2000;
/// A fast network, for which loopback stands in.
const BYTES_A_SECOND: &str = "125M";

struct Bench {
    sysknife: PathBuf,
    home: PathBuf,
}

impl Bench {
    fn command(&self, program: impl AsRef<Path>, arguments: &[&str]) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(arguments).current_dir(self.home.join("app"));
        command.env_clear().env("HOME", &self.home);
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command
    }

    fn confined(&self, arguments: &[&str]) -> Command {
        self.command(&self.sysknife, &[&["run"], arguments].concat())
    }

    fn shell(&self, script: &str) -> String {
        Finished::of(&mut self.command("bash", &["-ec", script])).succeeded()
    }

    fn start_up(&self, what: &str, codex: &str) {
        let bubblewrap = "--unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp true";
        let mut commands = [
            self.confined(&["--", "true"]),
            self.command("bwrap", &Vec::from_iter(bubblewrap.split(' '))),
            self.command(codex, &["sandbox", "--", "true"]),
        ];
        let mut times = [const { Vec::new() }; 3];
        for _ in 0..STARTS {
            for (command, times) in commands.iter_mut().zip(&mut times) {
                times.push(timed(|| drop(Finished::of(command).succeeded())));
            }
        }
        let [ours, bubblewrap, codex] = times.map(median);
        println!(
            "start-up {what}: {ours:.1?}; bubblewrap {bubblewrap:.1?}; codex sandbox {codex:.1?}"
        );
    }

    /// The script times itself, so that the start-up does not count twice.
    fn work(&self, what: &str, options: &[&str], script: &str) {
        let script = format!("start=$(date +%s%N); {script}; echo $(($(date +%s%N) - start))");
        let time = |shown: String| Duration::from_nanos(shown.trim().parse().unwrap());
        let mut confined = self.confined(&[options, &["--", "bash", "-ec", &script]].concat());
        let mut outside = Vec::new();
        let mut inside = Vec::new();
        for _ in 0..RUNS {
            outside.push(time(self.shell(&script)));
            inside.push(time(Finished::of(&mut confined).succeeded()));
        }
        let outside = median(outside);
        let inside = median(inside);
        let more = (inside.as_secs_f64() / outside.as_secs_f64() - 1.0) * 100.0;
        println!("{what}: outside {outside:.0?}, inside {inside:.0?}, {more:+.1}%");
    }

    fn memory(&self, port: &str) {
        let script = format!("curl -so /dev/null localhost:{port}/100; echo ready; cat");
        let mut command = self.confined(&["--allow-port", port, "--", "sh", "-c", &script]);
        let mut running = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        running
            .stdout
            .as_mut()
            .unwrap()
            .read_exact(&mut [0])
            .unwrap();
        println!(
            "the supervisor: {:.1} MB resident, {:.1} MB at its peak",
            megabytes(running.id(), "VmRSS"),
            megabytes(running.id(), "VmHWM")
        );
        running.wait().unwrap();
    }
}

/// Answers `GET /N` with N megabytes. Returns its port.
fn start_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let megabyte = vec![b'x'; 1_000_000];
        for mut connection in listener.incoming().flatten() {
            let lines = BufReader::new(&connection).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let size: usize = head[0].split([' ', '/']).nth(2).unwrap().parse().unwrap();
            write!(connection, "HTTP/1.0 200 OK\r\n\r\n").unwrap();
            for _ in 0..size {
                connection.write_all(&megabyte).unwrap();
            }
        }
    });
    port.to_string()
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [programs, codex] = &arguments[..] else {
        panic!("name a folder of programs, and codex");
    };
    // Not /tmp, which may be in memory.
    let home = tempfile::tempdir_in("/var/tmp").unwrap();
    let project = home.path().join("app");
    fs::create_dir(&project).unwrap();
    let bench = Bench {
        sysknife: Path::new(programs).join("sysknife"),
        home: home.path().into(),
    };
    let commit = "git add -A; git -c user.name=a -c user.email=a@b -c gc.auto=0 commit -qm files";

    for number in 0..100 {
        let source = format!(
            "#include <stdio.h>\n#include <stdlib.h>\nint f{number}(void) {{ return puts(getenv(\"A\")); }}\n"
        );
        fs::write(project.join(format!("unit{number}.c")), source).unwrap();
    }
    bench.shell(&format!("git init -q; {commit}"));
    bench.start_up("with 100 files", codex);
    bench.work(
        "compiling 100 C files",
        &[],
        "for unit in *.c; do gcc -O2 -c $unit; done; rm *.o",
    );

    let port = start_server();
    let download = |options: &str, size: usize| {
        format!("curl -so /dev/null {options} localhost:{port}/{size}")
    };
    let grant = ["--allow-port", &port];
    bench.work(
        "a download at 1 Gbit/s",
        &grant,
        &download(&format!("--limit-rate {BYTES_A_SECOND}"), 250),
    );
    bench.work(
        "a download at loopback's speed",
        &grant,
        &download("", DOWNLOAD_MEGABYTES),
    );

    for number in 0..20_000 {
        let folder = project.join(format!("package{}/module{}", number / 500, number / 10));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("file{number}.js")), number.to_string()).unwrap();
    }
    // Git reads a file again if it is as new as the index.
    bench.shell(&format!("sleep 2; {commit}"));
    bench.work(
        "`git status` 20 times, with 20,000 files",
        &[],
        "for _ in {1..20}; do git status -s; done",
    );
    bench.start_up("with 20,000 files", codex);
    bench.memory(&port);
}
