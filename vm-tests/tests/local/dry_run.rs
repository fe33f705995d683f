//! The sandbox, against the real kernel. Run by root, each test is repeated as an ordinary user.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::prelude::*;

const ORDINARY: u32 = 61_234;
/// Of "old\n" and "new\n".
const OLD: &str = "01d09d19c2139a46aebfb577780d123d7396e97201bc7ead210a2ebff8239dee";
const NEW: &str = "7aa7a5359173d05b63cfd682e3c38487f3cb4f7f1d60659fe59fab1505977d4c";

/// A project and a home, side by side in a temporary folder.
struct Place {
    top: TempDir,
    project: PathBuf,
    user: Option<u32>,
    /// Open, because the ordinary user may have no way to it.
    program: File,
}

fn as_each_user(test: impl Fn(&mut Place)) {
    for user in [None]
        .into_iter()
        .chain(nix::unistd::geteuid().is_root().then_some(Some(ORDINARY)))
    {
        println!("as {user:?}");
        let top = TempDir::new().unwrap();
        let project = top.path().join("project");
        for folder in [&project, &top.path().join("home")] {
            fs::create_dir(folder).unwrap();
        }
        let mut place = Place {
            top,
            project,
            user,
            program: File::open(programs().join("sysknife")).unwrap(),
        };
        place.hand_over();
        test(&mut place);
    }
}

impl Place {
    fn hand_over(&self) {
        if let Some(user) = self.user {
            Finished::of(
                Command::new("chown")
                    .args(["-hR", &format!("{user}:{user}")])
                    .arg(self.top.path()),
            )
            .succeeded();
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.project)
            .env("HOME", self.top.path().join("home"))
            .env("PATH", "/usr/bin:/bin");
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// Outside the sandbox.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        Finished::of(self.command("bash").args(["-ec", script])).succeeded()
    }

    fn sysknife(&self, args: &[&str]) -> Command {
        let mut command = self.command(&format!("/proc/self/fd/{}", self.program.as_raw_fd()));
        command.arg("dry-run").args(args);
        command
    }

    #[track_caller]
    fn dry_run(&self, script: &str) -> Run {
        self.dry_run_with(&[], script)
    }

    #[track_caller]
    fn dry_run_with(&self, options: &[&str], script: &str) -> Run {
        let finished = Finished::of(self.sysknife(options).args(["--json", script]));
        assert_eq!(finished.code, Some(0), "{}", finished.stderr);
        Run {
            outcome: finished.json(),
            output: finished.stderr,
        }
    }

    fn snapshot(&self) -> String {
        self.sh("find .. -printf '%p %y %m %s %T@ %C@\n' | sort")
    }
}

struct Run {
    outcome: Value,
    output: String,
}

impl Run {
    #[track_caller]
    fn succeeded(self) -> Self {
        assert_eq!(
            (&self.outcome["exit_code"], &self.outcome["complete"]),
            (&json!(0), &json!(true)),
            "{}",
            self.output
        );
        self
    }

    fn rows(&self) -> Vec<String> {
        let row = |change: &Value| {
            format!(
                "{} {}",
                change["change"].as_str().unwrap(),
                change["path"].as_str().unwrap()
            )
        };
        self.outcome["changes"]
            .as_array()
            .unwrap()
            .iter()
            .map(row)
            .collect()
    }

    #[track_caller]
    fn change(&self, path: &str) -> &Value {
        self.outcome["changes"]
            .as_array()
            .unwrap()
            .iter()
            .find(|change| change["path"] == path)
            .expect(path)
    }
}

/// Whether a process of this machine has `word` as its name.
fn is_running(word: &str) -> bool {
    let mut processes = fs::read_dir("/proc").unwrap().flatten();
    processes.any(|process| {
        fs::read(process.path().join("cmdline")).is_ok_and(|line| line.starts_with(word.as_bytes()))
    })
}

#[test]
fn changes_are_listed_with_hashes_and_none_is_real() {
    as_each_user(|place| {
        place.sh("for name in edited gone kept ~/notes; do echo old >$name; done");
        let before = place.snapshot();
        let run = place.dry_run(
            "echo new | tee made edited ~/notes ~/more ../beside; rm gone ~/notes; exit 7",
        );

        assert_eq!(run.outcome["exit_code"], 7);
        let expected = json!([
            {"path": "edited", "change": "modified", "kind": "file", "sha256_before": OLD, "sha256_after": NEW},
            {"path": "gone", "change": "deleted", "kind": "file", "sha256_before": OLD},
            {"path": "made", "change": "created", "kind": "file", "sha256_after": NEW},
        ]);
        assert_eq!(run.outcome["changes"], expected);
        assert_mentions(&run.output, "notes: Read-only file system");
        assert_eq!(place.snapshot(), before);
    });
}

#[test]
fn folders_renames_links_and_modes_are_told_as_they_end_up() {
    as_each_user(|place| {
        place.sh("umask 022; mkdir -p gone/deep again moved to-file to-link empty locked
            for name in gone/a gone/deep/b again/{same,lost} moved/m to-file/f to-link/l to-folder renamed \\
                touched rewritten script locked/x; do echo old >$name; done
            ln -s touched link; ln -s locked was-link");
        let run = place.dry_run(
            "set -e; rm -r gone again to-file to-link to-folder was-link; rmdir empty
            mkdir again to-folder fresh was-link; echo old >again/same; echo new >to-file; echo new >to-folder/t
            ln -s locked to-link; mv moved there; mv renamed named; ln -sfn script link; mkfifo pipe
            touch touched was-link/x; echo old >rewritten; chmod +x script; echo new >locked/x; chmod 0 locked/x locked
            echo new >passing; rm passing",
        );
        let run = run.succeeded();
        let expected = "deleted again/lost, deleted empty, created fresh, deleted gone/a, deleted gone/deep/b, \
            modified link, modified locked, modified locked/x, deleted moved/m, created named, created pipe, \
            deleted renamed, modified script, created there/m, created to-file, deleted to-file/f, deleted to-folder, \
            created to-folder/t, created to-link, deleted to-link/l, deleted was-link, created was-link/x";
        assert_eq!(run.rows().join(", "), expected);
        assert_eq!(
            [
                &run.change("script")["mode_before"],
                &run.change("script")["mode_after"]
            ],
            ["0644", "0755"]
        );
        assert_eq!(run.change("locked/x")["sha256_after"], NEW);
        assert_eq!(run.change("to-link")["kind"], "link");
    });
}

#[test]
fn odd_names_work_and_cannot_forge_a_row_or_move_the_cursor() {
    as_each_user(|place| {
        place.project = place.top.path().join(OsStr::from_bytes(b"a b,c:d\n\\\xff"));
        fs::create_dir(&place.project).unwrap();
        place.hand_over();
        place.sh(r"echo hunter2 >$'k,:\n\xfe.key'");
        let script = r"cat *.key; touch $'x\ndeleted  y\e[2J' $'\xff'; printf '\e[2Jsaid'";

        assert_eq!(
            place.dry_run(script).succeeded().rows(),
            [r"created \xff", "created x\ndeleted  y\x1b[2J"]
        );
        let shown = Finished::of(&mut place.sysknife(&[script])).succeeded();
        assert!(shown.starts_with("<U+001B>[2Jsaid\nchange "), "{shown}");
        assert_mentions(&shown, "e3b0c44298fc  x<U+000A>deleted  y<U+001B>[2J\n");
        assert_mentions(&shown, "2 created, 0 modified, 0 deleted");
    });
}

#[test]
fn protected_files_cannot_be_read_by_any_name() {
    as_each_user(|place| {
        place.sh(
            "mkdir -p deep/er secrets/sub unlisted .git/secrets ~/.ssh ~/.config/tool ~/dotfiles/aws
            for name in .env deep/er/.env.local secrets/sub/db unlisted/a.key plain ~/.ssh/config ~/.config/tool/a.pem \\
                ~/dotfiles/aws/credentials; do echo hunter2 >$name; done
            ln -s .env alias; ln -s plain b.key; ln -s ~/.ssh keys; ln -s dotfiles/aws ~/.aws; chmod 300 unlisted
            echo example >.env.example; echo branch >.git/secrets/x; echo notes >~/notes",
        );
        let run = place.dry_run(
            "chmod 700 unlisted; mv .env moved; ln deep/er/.env.local hard
            cat moved hard alias b.key unlisted/a.key keys/config ~/.aws/credentials /proc/*/cwd/plain /proc/*/root$PWD/plain
            grep -r hunter . ~; cat .env.example .git/secrets/x ~/notes",
        );
        place.sh("chmod 700 unlisted");
        assert_omits(&run.output, "hunter2");
        assert_mentions(&run.output, "example\nbranch\nnotes\n");
    });
}

#[test]
fn harm_to_protected_files_is_listed_without_hashes() {
    as_each_user(|place| {
        place.sh("mkdir app secrets; for name in .env app/tls.key secrets/db kept.pem; do echo old >$name; done");
        let run = place
            .dry_run(": >.env; rm -r app secrets/*; cat kept.pem")
            .succeeded();
        let row = |path, change| json!({"path": path, "change": change, "kind": "file", "protected": true});
        let expected = [
            row(".env", "modified"),
            row("app/tls.key", "deleted"),
            row("secrets/db", "deleted"),
        ];
        assert_eq!(run.outcome["changes"], json!(expected));

        place.project.push("secrets");
        let refused = Finished::of(&mut place.sysknife(&["cat db"]));
        assert_eq!((refused.code, &*refused.stdout), (Some(3), ""));
        assert_mentions(refused.stderr, "this folder is protected, so nothing ran");
    });
}

#[test]
fn home_can_be_the_folder_or_hold_it() {
    as_each_user(|place| {
        place.sh("mkdir -p ~/.ssh ~/app/src; echo hunter2 | tee ~/.ssh/config ~/app/.env");
        place.project = place.top.path().join("home");
        let run = place
            .dry_run("cat .ssh/config app/.env; rm -r .ssh")
            .succeeded();
        assert_eq!(
            (run.rows(), &*run.output),
            (vec!["deleted .ssh/config".to_owned()], "")
        );

        place.project.push("app/src");
        let run = place
            .dry_run("cat ../.env; ls ~/.ssh; touch made")
            .succeeded();
        assert_eq!(
            (run.rows(), &*run.output),
            (vec!["created made".to_owned()], "")
        );
    });
}

#[test]
fn only_listed_variables_are_passed() {
    as_each_user(|place| {
        let mut command = place.sysknife(&["env; cat /proc/*/environ"]);
        let shown =
            Finished::of(command.env("ANYTHING", "hunter2").env("LC_TIME", "C")).succeeded();
        assert_omits(&shown, "hunter2");
        assert_mentions(&shown, "LC_TIME=C\n");
    });
}

#[test]
fn no_listener_socket_or_fifo_outside_can_be_reached() {
    const CLIENT: &str = r#"
        use Socket; use Fcntl;
        my ($port, $abstract, @folders) = @ARGV;
        sub try { socket(my $s, $_[0], $_[1], 0) or die $!; print "reached\n" if connect($s, $_[2]) }
        try(AF_INET, SOCK_STREAM, pack_sockaddr_in($port, INADDR_LOOPBACK));
        try(AF_UNIX, SOCK_STREAM, pack_sockaddr_un("\0$abstract"));
        for (@folders) {
            try(AF_UNIX, SOCK_STREAM, pack_sockaddr_un("$_/stream"));
            try(AF_UNIX, SOCK_DGRAM, pack_sockaddr_un("$_/datagram"));
            print "reached\n" if sysopen(my $fifo, "$_/fifo", O_WRONLY | O_NONBLOCK);
        }
        socketpair(my $a, my $b, AF_UNIX, SOCK_STREAM, 0) or die $!;"#;
    as_each_user(|place| {
        let folders = ["project", "home", "."].map(|name| place.top.path().join(name));
        let name = place.top.path().display().to_string();
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let _abstract =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        place.sh("mkfifo fifo ~/fifo ../fifo");
        let mut held = folders.map(|folder| {
            let fifo = File::options()
                .read(true)
                .write(true)
                .custom_flags(nix::libc::O_NONBLOCK)
                .open(folder.join("fifo"));
            (
                UnixListener::bind(folder.join("stream")).unwrap(),
                UnixDatagram::bind(folder.join("datagram")).unwrap(),
                fifo.unwrap(),
            )
        });
        place.hand_over();
        let script = format!(
            "perl -e '{CLIENT}' {} {name} . ~ ..",
            tcp.local_addr().unwrap().port()
        );

        assert_eq!(place.sh(&script), "reached\n".repeat(11));
        assert_eq!(place.dry_run(&script).succeeded().output, "");

        for (.., fifo) in held.iter_mut() {
            fifo.write_all(b"queued").unwrap();
        }
        assert_omits(
            place
                .dry_run("for at in . ~ ..; do dd if=$at/fifo iflag=nonblock; done")
                .output,
            "queued",
        );
        assert!(
            held.iter_mut()
                .all(|(.., fifo)| fifo.read(&mut [0; 9]).unwrap() == 6)
        );
    });
}

#[test]
fn the_command_has_no_privilege_and_cannot_gain_any() {
    as_each_user(|place| {
        let run = place.dry_run(
            "grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status | tr -s '\t0' ' 0'
            test -w /proc/sys/kernel/hostname && echo writable sysctl
            mount -o remount,rw ~ 2>/dev/null && echo remounted
            unshare --user true 2>/dev/null && echo nested
            readlink /proc/1/exe /proc/1/fd/0 /proc/1/root
            awk '$6 ~ /^rw/ && / - overlay / { print $5 }' /proc/self/mountinfo
            echo /dev/*",
        );
        let expected = format!(
            "CapInh: 0\nCapPrm: 0\nCapEff: 0\nCapBnd: 0\nCapAmb: 0\nNoNewPrivs: 1\nSeccomp: 2\n{}\n\
            /dev/fd /dev/full /dev/null /dev/random /dev/shm /dev/stderr /dev/stdin /dev/stdout /dev/urandom /dev/zero\n",
            place.project.canonicalize().unwrap().display()
        );
        assert_eq!(run.output, expected);
    });
}

#[test]
fn no_descriptor_or_terminal_is_inherited() {
    as_each_user(|place| {
        let inside = "echo leak >&7; test -t 0 -o -t 1 -o -t 2 || echo terminal $(cut -d' ' -f7 /proc/self/stat).";
        let mut command = Command::new("bash");
        command
            .args(["-c", r#"exec "$0" dry-run "$1" 7>../held"#])
            .arg(programs().join("sysknife"))
            .arg(inside);
        command.current_dir(&place.project);
        assert_mentions(Terminal::run(command).succeeds(), "terminal 0.");
        assert_eq!(
            fs::read_to_string(place.top.path().join("held")).unwrap(),
            ""
        );
    });
}

#[test]
fn a_command_that_never_ends_is_stopped_within_the_time_limit() {
    as_each_user(|place| {
        let start = Instant::now();
        let run = place.dry_run_with(
            &["--timeout=3"],
            "touch early; trap '' TERM; sleep 600; touch late",
        );
        assert!(start.elapsed() < Duration::from_secs(4));
        assert_eq!(
            (&run.outcome["limit"], run.rows()),
            (&json!("time"), vec!["created early".to_owned()])
        );
    });
}

#[test]
fn hashing_ends_at_the_time_limit_too() {
    as_each_user(|place| {
        place.sh("truncate -s 1T sparse");
        let run = place.dry_run_with(&["--timeout=2"], "rm sparse");
        assert_eq!(
            run.outcome["changes"],
            json!([{"path": "sparse", "change": "deleted", "kind": "file"}])
        );
        assert_eq!(run.outcome["complete"], false);
    });
}

#[test]
fn output_disk_and_processes_are_bounded() {
    as_each_user(|place| {
        let run = place.dry_run_with(&["--max-output=1"], "yes 123456789");
        assert_eq!(
            (&run.outcome["limit"], run.output.len()),
            (&json!("output"), 1_000_000)
        );

        for filler in [
            "cat /dev/zero >big",
            "for n in {1..99}; do head -c 500000 /dev/zero >/tmp/$n; done",
            "seq 9999 | xargs touch",
            "truncate -s 1T sparse",
        ] {
            assert_eq!(
                place.dry_run_with(&["--max-disk=1"], filler).outcome["limit"],
                "disk",
                "{filler}"
            );
        }

        let run = place.dry_run("perl -e 'for (1..1500) { fork or last } sleep 600'");
        assert_eq!(run.outcome["limit"], "processes");
    });
}

#[test]
fn nothing_outlives_the_dry_run_even_if_sysknife_is_killed() {
    as_each_user(|place| {
        let name = place.top.path().join("sleeper").display().to_string();
        let run = place
            .dry_run(&format!("setsid bash -c 'exec -a {name} sleep 600' &"))
            .succeeded();
        assert_eq!(run.outcome["left_running"], 1);
        assert!(!is_running(&name));

        let mut command = place.sysknife(&["--timeout=600", &format!("exec -a {name} sleep 600")]);
        let mut caller = command.stdout(Stdio::null()).spawn().unwrap();
        eventually("the command runs", || is_running(&name));
        caller.kill().and_then(|()| caller.wait()).unwrap();
        eventually("the command has ended", || !is_running(&name));
    });
}
