//! A hook that takes a restore point against `git status`, started in turns. The argument is the folder of release
//! programs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;
use sysknife_vm_tests::timing::{median, timed};

const RUNS: usize = 21;
const FILES_IN_FOLDER: usize = 10;
const FOLDERS_IN_PACKAGE: usize = 50;

fn main() {
    let programs = PathBuf::from(std::env::args().nth(1).expect("a path"));
    for files in [20_000, 200_000] {
        // Not /tmp, which may be in memory.
        let home = tempfile::tempdir_in("/var/tmp").unwrap();
        let project = home.path().join("project");
        fill(&project, files);
        let run = |program: &Path, arguments: &[&str]| {
            let mut command = Command::new(program);
            command.args(arguments).current_dir(&project).env_clear();
            command
                .env("HOME", home.path())
                .env("PATH", "/usr/bin:/bin");
            command.stdin(File::open(home.path().join("payload")).unwrap());
            timed(|| assert!(command.stdout(Stdio::null()).status().unwrap().success()))
        };
        let call = json!({"hook_event_name": "PreToolUse", "cwd": project, "tool_name": "Bash", "tool_input": {"command": "make"}});
        fs::write(home.path().join("payload"), call.to_string()).unwrap();
        let git = |arguments: &[&str]| run("git".as_ref(), arguments);
        let hook = || run(&programs.join("sysknife"), &["hook"]);
        git(&["init", "-qb", "main"]);
        git(&["add", "."]);
        git(&[
            "-c",
            "user.name=a",
            "-c",
            "user.email=a@b",
            "-c",
            "gc.auto=0",
            "commit",
            "-qm",
            "start",
        ]);

        // A hook copies for a few seconds at most, and the next goes on from there.
        let first: Duration = (0..5).map(|_| hook()).sum();
        let mut times = [Vec::new(), Vec::new()];
        for round in 0..RUNS {
            fs::write(project.join("package0/folder0/file0.rs"), round.to_string()).unwrap();
            times[0].push(git(&["status"]));
            times[1].push(hook());
        }
        let [status, hook] = times.map(median);
        println!(
            "{files} files: a point takes {hook:.1?}, {:.2} times git status ({status:.1?}); the first five took {first:.1?}",
            hook.div_duration_f64(status)
        );
    }
}

fn fill(project: &Path, files: usize) {
    for number in 0..files {
        let folder = number / FILES_IN_FOLDER;
        let path = project.join(format!(
            "package{}/folder{folder}",
            folder / FOLDERS_IN_PACKAGE
        ));
        fs::create_dir_all(&path).unwrap();
        fs::write(
            path.join(format!("file{number}.rs")),
            format!("// {number}\n").repeat(200),
        )
        .unwrap();
    }
    fs::create_dir_all(project.join("target")).unwrap();
    fs::write(
        project.join(".gitignore"),
        "/target\n*.log\n.env\nnode_modules/\n",
    )
    .unwrap();
}
