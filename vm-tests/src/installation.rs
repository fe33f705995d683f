//! What must hold for every way of installing, on a host from `TestHost::boot_fresh`.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::{
    Agent, Finished, PASSWORD, TestHost, assert_mentions, assert_state, eventually, step,
    write_file,
};

const KEPT: &str = "cd /var/lib/sysknife; sha256sum audit.key audit.pub";

/// Builds packages of the tests' programs, each revision in a folder of that name.
pub fn packages(format: &str, revisions: &[&str]) -> TempDir {
    let folder = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o755))
        .tempdir()
        .unwrap();
    for revision in revisions {
        let mut package =
            Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts/package"));
        package
            .args([format, "--revision", revision])
            .arg("--output")
            .arg(folder.path().join(revision));
        package.arg("--programs").arg(crate::programs());
        // With xz, packing unoptimised programs would take longer than the rest of the test.
        package
            .env("DPKG_DEB_COMPRESSOR_TYPE", "gzip")
            .env("DPKG_DEB_COMPRESSOR_LEVEL", "1");
        Finished::of(&mut package).succeeded();
    }
    folder
}

/// alice connects a client, and the agent that it starts serves a site, for one password.
pub fn does_the_main_job(host: &TestHost, prefix: &str) {
    host.admit_people();
    assert_mentions(
        host.run_as("alice", "sysknife setup --yes cursor")
            .succeeded(),
        &format!("{prefix}/bin/sysknife"),
    );
    let doctor = host.run_as("alice", "sysknife doctor").succeeded();
    for check in [
        "daemon", "socket", "group", "approval", "key", "log", "cursor",
    ] {
        assert_mentions(&doctor, &format!("ok    {check}: "));
    }
    let mut agent =
        Agent::connect(host.command("alice", &format!("exec env -i {prefix}/bin/sysknife mcp")));

    let txn = agent.plan([
        step("package.install", json!({"names": ["nginx"]})),
        write_file(
            "/etc/nginx/conf.d/shop.conf",
            "server { listen 8080; return 200 open; }\n",
        ),
        step("service.restart", json!({"unit": "nginx"})),
        step("check.tcp", json!({"host": "localhost", "port": 8080})),
    ]);
    host.terminal("alice", "sysknife approve")
        .type_the_word()
        .type_password(PASSWORD)
        .succeeds();

    assert_state(&agent.execute(&txn), "succeeded");
    assert_eq!(host.sh("curl -sS localhost:8080"), "open");
    assert_eq!(daemon_program(host), format!("{prefix}/bin/sysknifed"));
    host.sh("systemctl is-enabled sysknifed.socket; systemctl is-enabled sysknifed.service");
    host.assert_log_verifies();
}

/// `upgrade` runs while one request waits, one is approved and one runs. The agent stays connected.
pub fn upgrade_keeps_everything(host: &TestHost, upgrade: impl FnOnce()) {
    host.configure("approval.receipt_seconds = 800");
    let mut agent = host.agent();
    let finished = host.job([write_file("/srv/finished", "")]);
    let waiting = agent.plan([write_file("/srv/waiting", "")]);
    let approved = agent.plan([write_file("/srv/approved", "")]);
    let held = step(
        "check.tcp",
        json!({"host": "127.0.0.1", "port": 7001, "timeout_seconds": 120}),
    );
    let running = agent.plan([held, write_file("/srv/running", "")]);
    host.approve(&approved);
    host.approve(&running);
    assert_state(&agent.poke(&running), "running");
    eventually("the worker runs", || {
        host.holds(&format!(
            "systemctl show -P MainPID sysknife-worker-{running} | grep -qvx 0"
        ))
    });
    let key = host.sh(KEPT);
    let log = host.log();
    let program = daemon_program(host);

    upgrade();

    assert_state(&agent.show(&running), "running");
    // A daemon that had not been restarted would be running a deleted file.
    assert_eq!(daemon_program(host), program);
    host.sh("systemd-run --quiet python3 -m http.server --bind 127.0.0.1 7001");
    host.approve(&waiting);
    for txn in [running, approved, waiting] {
        assert_state(&agent.execute(&txn), "succeeded");
    }
    host.undo(&finished);
    assert_eq!(host.sh("echo $(ls /srv)"), "approved repo running waiting");
    assert_eq!(host.sh(KEPT), key);
    assert_eq!(
        host.sh("tail -n 1 /etc/sysknife/daemon.toml"),
        "approval.receipt_seconds = 800"
    );
    assert!(host.log().starts_with(&log));
    host.assert_log_verifies();
}

/// After `remove`, nothing of sysknife runs or could be started, and its records are as they were.
pub fn removal_keeps_the_log_and_the_key(host: &TestHost, remove: impl FnOnce()) {
    let key = host.sh(KEPT);
    let log = host.log();

    remove();

    assert_eq!(
        host.sh("find /usr /run/sysknife -name '*sysknife*' ! -type d"),
        ""
    );
    assert_eq!(host.sh("pgrep -lx sysknifed || true"), "");
    assert_eq!(
        host.sh("systemctl list-units --quiet --state=active,failed 'sysknife*'"),
        ""
    );
    assert_eq!(host.sh(KEPT), key);
    assert!(host.log().starts_with(&log));
}

/// After `install`, the log that a removal left goes on.
pub fn reinstalling_continues_the_log(host: &TestHost, install: impl FnOnce()) {
    let key = host.sh(KEPT);
    let log = host.log();

    install();

    host.job([write_file("/srv/reinstalled", "")]);
    assert_eq!(host.sh(KEPT), key);
    assert!(host.log().starts_with(&log));
    host.assert_log_verifies();
}

fn daemon_program(host: &TestHost) -> String {
    host.sh("readlink /proc/$(systemctl show -P MainPID sysknifed)/exe")
}
