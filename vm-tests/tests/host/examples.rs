//! The examples that need a host, as the README and docs/usage.md have them. Those for many hosts are in `fleet`.

use sysknife_vm_tests::installation::packages;
use sysknife_vm_tests::manual::block_with;

use crate::prelude::*;

/// A new login of alice's.
fn typing(host: &TestHost, line: &str) -> Terminal {
    host.terminal(
        "alice",
        &format!("cd; export SUDO_PROMPT='Password: '; sudo -k; {line}"),
    )
}

#[test]
fn a_new_user_follows_the_readme_to_a_change_its_undo_and_a_verified_log() {
    let packages = packages("deb", &["1"]);
    let host = TestHost::boot_fresh(packages.path());
    host.run_as(
        "alice",
        "cd ~alice; mkdir -p target .cursor; cp -r /mnt/files/1 target/packages",
    )
    .succeeded();
    let readme = block_with("sh", "scripts/package deb && ");
    let lines: Vec<_> = readme
        .split_once("scripts/package deb && ")
        .unwrap()
        .1
        .lines()
        .collect();
    let [install, join, setup, doctor, watch] = lines[..] else {
        panic!("{readme}")
    };

    for line in [install, join] {
        typing(&host, line).type_password(PASSWORD).succeeds();
    }
    let mut setup = typing(&host, setup);
    for file in ["mcp.json", "hooks.json"] {
        assert_mentions(setup.wait_for("[y/N]"), file);
        setup.type_line("y");
    }
    setup.succeeds();
    assert_omits(typing(&host, doctor).succeeds(), "fail");

    let usage = block_with("sh", "sysknife execute k7m2x9");
    let [search, read, plan, approve, execute, undo] = usage.lines().collect::<Vec<_>>()[..] else {
        panic!("{usage}")
    };
    assert_mentions(typing(&host, search).succeeds(), "package.install");
    assert_mentions(typing(&host, read).succeeds(), "nginx");
    let pending =
        || host.run_as("alice", "sysknife pending --json").json()["transactions"][0]["txn"].take();
    assert_mentions(typing(&host, plan).succeeds(), "Install nginx");
    let txn = pending();
    let of_it = |line: &str| typing(&host, &line.replace("k7m2x9", txn.as_str().unwrap()));
    of_it(approve)
        .type_the_word()
        .type_password(PASSWORD)
        .succeeds();
    of_it(execute).succeeds();
    assert!(host.exists("/usr/sbin/nginx"));

    let mut watching = typing(&host, watch);
    of_it(undo).succeeds();
    let reverse = pending();
    watching
        .type_the_word()
        .type_password(PASSWORD)
        .wait_for("approved");
    assert_state(
        &host.agent().execute(reverse.as_str().unwrap()),
        "succeeded",
    );
    assert!(!host.exists("/usr/sbin/nginx"));

    host.sh("cp -r /var/lib/sysknife/audit ~alice; chown -R alice ~alice/audit");
    let for_one_host = |block: String| {
        block
            .lines()
            .filter(|line| !line.contains("--host"))
            .collect::<Vec<_>>()
            .join("\n")
    };
    let audit = [
        block_with("sh", ">host.pem"),
        block_with("sh", "> report.html"),
    ]
    .map(for_one_host)
    .join("\n");
    assert_eq!(
        typing(&host, &audit)
            .type_password(PASSWORD)
            .succeeds()
            .matches("intact")
            .count(),
        2
    );
    assert_mentions(host.sh("cat ~alice/report.html"), "package.install");
}
