//! A whole `hook` process against `/bin/true`, started in turns. The arguments are the folder of release programs, and
//! the program of cc-safety-net.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;
use sysknife_vm_tests::Finished;
use sysknife_vm_tests::timing::{median, rate, timed};
use tempfile::TempDir;

const RUNS: usize = 1001;
const GREEN: &str = "git status";
const RED: &str = "git reset --hard";

struct Desk {
    home: TempDir,
    program: PathBuf,
}

fn main() {
    let [programs, peer] =
        [1, 2].map(|position| PathBuf::from(std::env::args().nth(position).expect("two paths")));
    let desk = || Desk::new(programs.join("sysknife"));

    let plain = desk();
    plain.compare("a green command", GREEN);
    plain.compare("a red command", RED);
    plain.compare("ten commands in one", &[GREEN; 10].join(" && "));
    plain.send(RED);
    assert!(
        Finished::of(&mut plain.hook(&peer, &["--coding-cli"]))
            .stdout
            .contains("deny")
    );
    plain.send(GREEN);
    println!(
        "cc-safety-net: {:.1?}",
        median((0..21).map(|_| plain.time(&peer, &["--coding-cli"])))
    );
    for clients in [1, 10] {
        let rate = rate(&mut vec![(); clients], RUNS / clients, |()| {
            _ = plain.time(&plain.program, &[])
        });
        println!("{clients} at once: {rate:.0} a second");
    }

    let with_file = desk();
    assert!(
        with_file
            .command(&with_file.program)
            .arg("init")
            .status()
            .unwrap()
            .success()
    );
    with_file.compare("with a sysknife.toml", GREEN);

    for count in [10, 100] {
        let rule = |at| {
            format!(
                "[[rule]]\nid = 'team.r{at}'\nscore = 80\nwhen = ['make deploy{at}']\nwhy = 'deploys'\n"
            )
        };
        let with_rules = desk();
        with_rules.write(
            ".config/sysknife/policy.toml",
            &String::from_iter((0..count).map(rule)),
        );
        with_rules.compare(&format!("with {count} rules of the user's"), GREEN);
    }

    // Each line that a proxy cannot read is a row.
    let long_used = desk();
    let lines = File::open(long_used.write("lines", &"nonsense\n".repeat(50_000))).unwrap();
    long_used
        .command(&long_used.program)
        .args(["proxy", "--", "cat"])
        .stdin(lines)
        .output()
        .unwrap();
    long_used.compare("after 50,000 rows", GREEN);
}

impl Desk {
    fn new(program: PathBuf) -> Self {
        // Not /tmp, which may be in memory.
        let desk = Self {
            home: tempfile::tempdir_in("/var/tmp").unwrap(),
            program,
        };
        desk.write("project/.git/HEAD", "");
        desk
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.home.path().join(name);
        fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| fs::write(&path, text))
            .unwrap();
        path
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.home.path().join("project"))
            .stdin(Stdio::null())
            .env_clear();
        command
            .env("HOME", self.home.path())
            .env("PATH", std::env::var_os("PATH").unwrap());
        command
    }

    /// Makes `line` the call that each hook gets.
    fn send(&self, line: &str) {
        let cwd = self.home.path().join("project");
        let input = json!({"command": line});
        let call = json!({"hook_event_name": "PreToolUse", "cwd": cwd, "tool_name": "Bash", "tool_input": input});
        self.write("payload.json", &call.to_string());
    }

    fn hook(&self, program: &Path, options: &[&str]) -> Command {
        let mut command = self.command(program);
        command
            .arg("hook")
            .args(options)
            .stdin(File::open(self.home.path().join("payload.json")).unwrap());
        command
    }

    fn time(&self, program: &Path, options: &[&str]) -> Duration {
        let mut command = self.hook(program, options);
        timed(|| assert!(command.stdout(Stdio::null()).status().unwrap().success()))
    }

    fn compare(&self, title: &str, line: &str) {
        self.send(line);
        let pairs = (0..RUNS).map(|_| {
            (
                self.time("/bin/true".as_ref(), &[]),
                self.time(&self.program, &[]),
            )
        });
        let (bare, hook): (Vec<_>, Vec<_>) = pairs.unzip();
        let [bare, hook] = [bare, hook].map(median);
        println!(
            "hook, {title}: {hook:.2?}, {:.2} times /bin/true ({bare:.0?})",
            hook.div_duration_f64(bare)
        );
    }
}
