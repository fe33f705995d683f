//! The store, with real folders.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sysknife_rewind::{
    Call, ChangeKind, Error, Limits, Project, Reason, Retention, Snapshot, Store,
};
use tempfile::TempDir;

const ROOMY: Limits = Limits {
    max_bytes: 1 << 30,
    max_age: Duration::from_secs(3600),
};

struct Bench {
    top: TempDir,
    store: Store,
    project: Project,
}

impl Bench {
    fn with(limits: Limits) -> Self {
        let top = TempDir::new().unwrap();
        fs::create_dir(top.path().join("app")).unwrap();
        let store = Store::within(&top.path().join("state"), limits);
        let project = store.project(&top.path().join("app"));
        Self {
            top,
            store,
            project,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.project.root().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn sh(&self, script: &str) {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.project.root());
        assert!(shell.status().unwrap().success(), "{script}");
    }

    fn snapshot(&self) -> Snapshot<'_> {
        self.project
            .record(Instant::now() + Duration::from_secs(60))
            .unwrap()
    }

    fn point(&self, retention: Retention) -> String {
        self.snapshot().save(Call::default(), retention).unwrap()
    }

    /// Returns the point that takes it back.
    fn rewind(&self, id: &str) -> String {
        let rewind = self.project.plan_rewind(Some(id), &[]).unwrap();
        let outcome = rewind.apply(Call::default()).unwrap();
        assert_eq!(outcome.failures, []);
        outcome.point
    }

    fn ids(&self) -> Vec<String> {
        let points = self.project.points().unwrap();
        points.into_iter().map(|point| point.id).collect()
    }

    /// Each path with its mode, and its content or its target.
    fn files(&self) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let mut files = BTreeMap::new();
        let mut ahead = vec![self.project.root().to_owned()];
        while let Some(path) = ahead.pop() {
            let found = path.symlink_metadata().unwrap();
            let content = if found.is_symlink() {
                fs::read_link(&path)
                    .unwrap()
                    .into_os_string()
                    .into_encoded_bytes()
            } else if found.is_dir() {
                ahead.extend(
                    fs::read_dir(&path)
                        .unwrap()
                        .map(|entry| entry.unwrap().path()),
                );
                Vec::new()
            } else {
                fs::read(&path).unwrap()
            };
            files.insert(path, (found.permissions().mode(), content));
        }
        files
    }

    fn objects(&self) -> Vec<PathBuf> {
        let mut find = Command::new("find");
        find.arg(self.top.path().join("state"))
            .args(["-path", "*/objects/*", "-type", "f"]);
        let listed = String::from_utf8(find.output().unwrap().stdout).unwrap();
        listed.lines().map(PathBuf::from).collect()
    }
}

#[derive(Clone, Debug)]
enum Harm {
    Write(PathBuf, Vec<u8>),
    Folder(PathBuf),
    Link(PathBuf, PathBuf),
    Delete(PathBuf),
    Move(PathBuf, PathBuf),
    Mode(PathBuf, u32),
}

fn any_path() -> impl Strategy<Value = PathBuf> {
    const NAMES: [&[u8]; 6] = [b"a", b"b", b"a b\n", b"\xff\xfe", b"-rf", b".hidden"];
    let names = prop::collection::vec(prop::sample::select(&NAMES[..]), 1..4);
    names.prop_map(|names| names.into_iter().map(OsStr::from_bytes).collect())
}

fn any_harms() -> impl Strategy<Value = Vec<Harm>> {
    let content = prop::collection::vec(0..2_u8, 0..3);
    let mode = prop::sample::select(&[0o700, 0o755, 0o555, 0o500, 0o2775, 0o4711][..]);
    let harm = prop_oneof![
        4 => (any_path(), content).prop_map(|(path, content)| Harm::Write(path, content)),
        1 => any_path().prop_map(Harm::Folder),
        1 => (any_path(), any_path()).prop_map(|(path, target)| Harm::Link(path, target)),
        2 => any_path().prop_map(Harm::Delete),
        2 => (any_path(), any_path()).prop_map(|(from, to)| Harm::Move(from, to)),
        2 => (any_path(), mode).prop_map(|(path, mode)| Harm::Mode(path, mode)),
    ];
    prop::collection::vec(harm, 0..25)
}

/// Many of them fail, as a write below a file does. That leaves the tree no less random.
fn inflict(root: &Path, harms: &[Harm]) {
    let with_parents = |path: &Path| {
        let _ = fs::create_dir_all(root.join(path).parent().unwrap());
        root.join(path)
    };
    for harm in harms {
        let _ = match harm {
            Harm::Write(path, content) => fs::write(with_parents(path), content),
            Harm::Folder(path) => fs::create_dir_all(root.join(path)),
            Harm::Link(path, target) => symlink(target, with_parents(path)),
            Harm::Delete(path) => {
                fs::remove_file(root.join(path)).or_else(|_| fs::remove_dir_all(root.join(path)))
            }
            Harm::Move(from, to) => fs::rename(root.join(from), with_parents(to)),
            Harm::Mode(path, mode) => {
                fs::set_permissions(root.join(path), Permissions::from_mode(*mode))
            }
        };
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_rewind_gives_the_identical_tree_and_so_does_rewinding_that(
        start in any_harms(),
        first in any_harms(),
        second in any_harms(),
    ) {
        let bench = Bench::with(ROOMY);
        inflict(bench.project.root(), &start);
        let original = bench.files();
        let point = bench.point(Retention::Usual);
        inflict(bench.project.root(), &first);
        bench.point(Retention::Usual);
        inflict(bench.project.root(), &second);
        let harmed = bench.files();

        let undo = bench.rewind(&point);
        prop_assert_eq!(bench.files(), original);
        bench.rewind(&undo);
        prop_assert_eq!(bench.files(), harmed);
        bench.sh("chmod -R u+w .");
    }
}

#[test]
fn a_change_that_keeps_size_and_modification_time_is_noticed() {
    let bench = Bench::with(ROOMY);
    bench.sh("echo old >notes; touch -d 2020-01-01 notes; sleep 0.05");
    let point = bench.point(Retention::Usual);
    bench.sh("echo new >notes; touch -d 2020-01-01 notes");

    bench.rewind(&point);

    assert_eq!(fs::read(bench.path("notes")).unwrap(), b"old\n");
}

#[test]
fn small_ignored_and_all_tracked_files_are_kept_but_no_build_output() {
    let bench = Bench::with(ROOMY);
    let kept = [
        ".env",
        "dev.db",
        "private/notes.md",
        "dist/committed.js",
        "output/report.txt",
        "src/build/mod.rs",
    ];
    let left_out = [
        "node_modules/a/index.js",
        "target/debug/app",
        "dist/bundle.js",
        "main.o",
        "venv/pyvenv.cfg",
    ];
    for name in kept.iter().chain(&left_out) {
        bench.write(name, "text");
    }
    bench.write(
        ".gitignore",
        "\u{feff}.env\r\n*.db\r\n# comment\r\n*.o\r\nprivate/\r\n/dist\r\n/target\r\n",
    );
    bench.sh("git init -q; git add -f dist/committed.js");
    let point = bench.point(Retention::Usual);
    bench.sh("rm -r .env dev.db private dist output src node_modules target main.o venv");

    bench.rewind(&point);

    for name in kept {
        assert!(bench.path(name).exists(), "{name}");
    }
    for name in left_out {
        assert!(!bench.path(name).exists(), "{name}");
    }
}

#[test]
fn what_is_not_kept_is_named_and_is_neither_covered_nor_touched() {
    let bench = Bench::with(ROOMY);
    bench.sh("mkdir -p data/raw docs lib/.git; echo a >docs/a.md; echo a >data/a.md; truncate -s 101M data/raw/huge; ln -s /etc docs/out");
    let snapshot = bench.snapshot();
    let covers =
        |folder: &str, pattern: &[&str]| snapshot.covers(folder.as_ref(), pattern).unwrap();
    assert!(
        covers("docs", &[])
            && covers("absent/folder", &[])
            && covers("data", &["*.md"])
            && covers("", &["**", "*.md"])
    );
    assert!(!covers("data", &[]) && !covers("data", &["r*"]) && !covers("", &["**", "h*e"]));
    assert!(!covers("lib", &[]) && !covers("", &["**", "*.pack"]));
    assert!(!covers("docs/out/passwd", &[]) && !covers("docs", &["*", "passwd"]));
    assert!(!snapshot.covers_worktree().unwrap());
    let point = snapshot.save(Call::default(), Retention::Usual).unwrap();
    drop(snapshot);

    bench.sh("rm -r data; mkdir new; truncate -s 101M new/huge");
    let rewind = bench.project.plan_rewind(Some(&point), &[]).unwrap();

    assert_eq!(
        (&*rewind.lost[0].path, rewind.lost[0].reason),
        ("data/raw/huge".as_ref(), Reason::TooLarge)
    );
    assert_eq!(rewind.left[0].path, Path::new("new/huge"));
    assert_eq!(rewind.apply(Call::default()).unwrap().failures, []);
    assert!(bench.path("new/huge").exists() && bench.path("data/a.md").exists());
}

#[test]
fn files_come_back_although_git_has_come_to_ignore_their_folder() {
    let bench = Bench::with(ROOMY);
    bench.write("build/script.sh", "mine");
    bench.write("build/notes", "mine");
    let point = bench.point(Retention::Usual);
    bench.sh("echo build >.gitignore; rm build/script.sh; echo lost >build/notes");

    bench.rewind(&point);

    assert_eq!(fs::read(bench.path("build/script.sh")).unwrap(), b"mine");
    assert_eq!(fs::read(bench.path("build/notes")).unwrap(), b"mine");
}

#[test]
fn nothing_is_written_through_a_link_that_has_replaced_a_folder() {
    let bench = Bench::with(ROOMY);
    bench.write("src/main.rs", "mine");
    let point = bench.point(Retention::Usual);
    bench.sh("rm -r src; mkdir ../outside; ln -s ../outside src");

    let rewind = bench
        .project
        .plan_rewind(Some(&point), &["src/main.rs".into()])
        .unwrap();
    rewind.apply(Call::default()).unwrap();

    assert!(!bench.path("src").is_symlink() && bench.path("src/main.rs").exists());
    assert_eq!(
        fs::read_dir(bench.top.path().join("outside"))
            .unwrap()
            .count(),
        0
    );
}

#[test]
fn a_plan_is_refused_if_the_project_has_changed_since_it_was_shown() {
    let bench = Bench::with(ROOMY);
    bench.write("notes", "old");
    let point = bench.point(Retention::Usual);
    bench.write("notes", "new");
    let rewind = bench.project.plan_rewind(Some(&point), &[]).unwrap();

    bench.write("unseen", "work");

    assert!(matches!(
        rewind.apply(Call::default()),
        Err(Error::ChangedMeanwhile)
    ));
    assert!(bench.path("unseen").exists());
}

#[test]
fn a_full_store_drops_its_oldest_points_but_none_that_is_relied_on() {
    let limits = Limits {
        max_bytes: 1 << 20,
        ..ROOMY
    };
    let bench = Bench::with(limits);
    let mut points = Vec::new();
    for version in 0..20 {
        bench.write("data", vec![version; 100 << 10]);
        points.push(bench.point(if version == 0 {
            Retention::Week
        } else {
            Retention::Usual
        }));
        assert!(bench.store.used_bytes() <= limits.max_bytes + (16 << 10));
    }

    let left = bench.ids();
    assert!(left.contains(&points[0]) && !left.contains(&points[1]) && left.contains(&points[19]));
    for (version, point) in points
        .iter()
        .enumerate()
        .filter(|(_, point)| left.contains(point))
    {
        bench.rewind(point);
        assert_eq!(
            fs::read(bench.path("data")).unwrap(),
            vec![version as u8; 100 << 10]
        );
    }
}

#[test]
fn old_points_go_with_their_copies_but_one_that_is_relied_on_stays() {
    let bench = Bench::with(Limits {
        max_age: Duration::ZERO,
        ..ROOMY
    });
    bench.write("notes", "relied on");
    let relied_on = bench.point(Retention::Week);
    bench.write("notes", "passing");
    bench.point(Retention::Usual);
    bench.write("notes", "present");
    bench.point(Retention::Usual);

    fs::remove_file(bench.top.path().join("state/rewind/pruned")).unwrap();
    drop(bench.snapshot());

    assert_eq!(bench.ids(), [relied_on]);
    let copies: Vec<_> = bench
        .objects()
        .iter()
        .map(|object| fs::read(object).unwrap())
        .collect();
    assert!(copies.contains(&b"relied on".to_vec()) && !copies.contains(&b"passing".to_vec()));
}

#[test]
fn a_scan_that_runs_out_of_time_says_so_and_the_next_one_is_whole() {
    let bench = Bench::with(ROOMY);
    bench.write("src/main.rs", "mine");

    let late = bench.project.record(Instant::now()).unwrap();
    assert_eq!(late.gaps().unwrap()[0].reason, Reason::OutOfTime);
    assert!(!late.covers("src".as_ref(), &[]).unwrap());
    drop(late);

    assert_eq!(bench.snapshot().gaps().unwrap(), []);
}

#[test]
fn what_a_kill_has_left_half_written_is_written_again() {
    let bench = Bench::with(ROOMY);
    bench.write("notes", "the whole text");
    bench.point(Retention::Usual);
    for object in bench.objects() {
        fs::File::options()
            .write(true)
            .open(object)
            .unwrap()
            .set_len(3)
            .unwrap();
    }
    bench.sh("cd ../state/rewind/*/; rm last-scan; truncate -s -9 points.jsonl");

    let point = bench.point(Retention::Usual);
    bench.sh("rm notes");

    assert_eq!(bench.ids(), std::slice::from_ref(&point));
    assert_eq!(
        bench.project.history().unwrap()[0].changes[0].kind,
        ChangeKind::Deleted
    );
    bench.rewind(&point);
    assert_eq!(fs::read(bench.path("notes")).unwrap(), b"the whole text");
}

#[test]
fn a_damaged_copy_is_reported_and_overwrites_nothing() {
    let bench = Bench::with(ROOMY);
    bench.write("notes", "old");
    let point = bench.point(Retention::Usual);
    let copy = bench
        .objects()
        .into_iter()
        .find(|object| fs::read(object).unwrap() == b"old");
    fs::write(copy.unwrap(), "bad").unwrap();
    bench.write("notes", "new");

    let rewind = bench.project.plan_rewind(Some(&point), &[]).unwrap();
    let failures = rewind.apply(Call::default()).unwrap().failures;

    assert!(failures[0].1.contains("is damaged"), "{failures:?}");
    assert_eq!(fs::read(bench.path("notes")).unwrap(), b"new");
}

#[test]
fn large_ignored_and_very_deep_paths_are_listed_as_not_kept() {
    let bench = Bench::with(ROOMY);
    bench.write(".gitignore", "*.db\nmany\nheavy\nfew\n");
    bench.sh("mkdir many heavy few; truncate -s 17M large.db; truncate -s 13M heavy/1 heavy/2 heavy/3 heavy/4 heavy/5
        (cd many; touch $(seq 2001)); (cd few; touch $(seq 2000))");
    bench.write(&format!("{}file", "d/".repeat(128)), "");
    bench.write(&format!("{}file", "e/".repeat(129)), "");

    let gaps = bench.snapshot().gaps().unwrap();

    let gaps: Vec<_> = gaps
        .iter()
        .map(|gap| {
            (
                gap.path.iter().next().unwrap().to_str().unwrap(),
                gap.reason,
            )
        })
        .collect();
    let ignored = Reason::LargeIgnored;
    assert_eq!(
        gaps,
        [
            ("e", Reason::TooDeep),
            ("heavy", ignored),
            ("large.db", ignored),
            ("many", ignored)
        ]
    );
}

#[test]
fn a_project_that_contains_the_store_does_not_record_it() {
    let bench = Bench::with(ROOMY);
    let project = Store::within(&bench.path("state"), ROOMY).project(bench.project.root());

    let snapshot = project
        .record(Instant::now() + Duration::from_secs(60))
        .unwrap();

    assert_eq!(snapshot.gaps().unwrap()[0].reason, Reason::OwnState);
}
