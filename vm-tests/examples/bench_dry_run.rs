//! What a dry-run adds to a command, in a project of 50,000 files. The argument is the folder of release programs.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use sysknife_vm_tests::Finished;
use sysknife_vm_tests::timing::{median, timed};

const RUNS: usize = 21;

fn main() {
    let programs = std::env::args().nth(1).expect("a folder of programs");
    // Not /tmp, which may be in memory.
    let project = tempfile::tempdir_in("/var/tmp").unwrap();
    for number in 0..50_000 {
        let folder = project
            .path()
            .join(format!("package{}/module{}", number / 500, number / 10));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("file{number}.js")), number.to_string()).unwrap();
    }
    fs::write(project.path().join(".env"), "TOKEN=example\n").unwrap();

    for script in [
        "date +%N >>package0/module0/file0.js",
        "date +%N >log; grep -rc 7 . >/dev/null",
    ] {
        let bare = usual_time(|| {
            Finished::of(
                Command::new("bash")
                    .args(["-c", script])
                    .current_dir(&project),
            )
            .succeeded();
        });
        let shadowed = usual_time(|| {
            let mut command = Command::new(Path::new(&programs).join("sysknife"));
            let outcome = Finished::of(
                command
                    .args(["dry-run", "--json", script])
                    .current_dir(&project),
            )
            .json();
            assert_eq!(outcome["changes"][0]["change"], "modified", "{outcome}");
        });
        let added = shadowed.saturating_sub(bare);
        println!(
            "`{script}` among 50,000 files: bare {bare:.0?}, dry-run {shadowed:.0?}, {added:.0?} more"
        );
    }
}

fn usual_time(work: impl Fn()) -> Duration {
    median((0..RUNS).map(|_| timed(&work)))
}
