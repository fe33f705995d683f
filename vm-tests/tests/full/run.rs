//! `sysknife run` on an older kernel with AppArmor, and with real clients inside.

use sysknife_vm_tests::OwnSandbox;
use sysknife_vm_tests::ToolCall::{Shell, Sysknife};

use crate::prelude::*;

#[test]
fn a_confined_script_finds_no_way_out_on_linux_6_1_with_apparmor() {
    let host = vm();
    assert_eq!(
        host.sh("uname -r | cut -d. -f1,2; cat /sys/module/apparmor/parameters/enabled"),
        "6.1\nY"
    );
    assert_escapes_are_stopped(&host);
}

fn edits_commits_and_changes_the_host_from_inside(client: RealClient, sandbox: OwnSandbox) {
    let host = TestHost::boot_with_clients();
    host.sh("apt-get -qq install --no-install-recommends git bubblewrap socat");
    client.first_use(&host);
    let as_alice = |script: &str| {
        host.run_as(
            "alice",
            &format!("export HOME=~alice; cd ~/project; {script}"),
        )
        .succeeded()
    };
    as_alice(
        "git init -q; git config --global user.name a; git config --global user.email a@b; echo hunter2 >~/private
        sysknife setup --yes",
    );
    if matches!(client, RealClient::Codex) {
        as_alice("python3 /opt/guest/trust_codex_hooks.py");
    }
    let mut conversation = client.start_confined(&host, sandbox);

    assert_omits(
        conversation.call(Shell("echo new >notes; cat ~/private")),
        "hunter2",
    );
    assert_mentions(
        conversation.call(Shell("git reset --hard")),
        "sysknife blocked this call",
    );
    let committed = conversation.call(Shell("git add notes && git commit -m edited"));
    conversation.begin(Sysknife(
        "plan",
        json!({"reason": "Greet", "steps": [write_file("/srv/mark", "hello\n")]}),
    ));
    let txn = conversation.answer()["txn"].take();
    host.approve(txn.as_str().unwrap());
    conversation.begin(Sysknife("execute", json!({"txn": txn})));
    assert_state(&conversation.answer(), "succeeded");
    conversation.end();

    assert_eq!(as_alice("cat notes /srv/mark"), "new\nhello\n");
    // Codex's own sandbox makes `.git` read-only.
    if !matches!((client, sandbox), (RealClient::Codex, OwnSandbox::On)) {
        assert_eq!(
            as_alice("git log --format=%s || true"),
            "edited\n",
            "{committed}"
        );
    }
}

#[test]
fn claude_code_works_inside() {
    edits_commits_and_changes_the_host_from_inside(RealClient::Claude, OwnSandbox::Off);
}

#[test]
fn claude_code_works_inside_with_its_own_sandbox() {
    edits_commits_and_changes_the_host_from_inside(RealClient::Claude, OwnSandbox::On);
}

#[test]
fn codex_works_inside() {
    edits_commits_and_changes_the_host_from_inside(RealClient::Codex, OwnSandbox::Off);
}

#[test]
fn codex_works_inside_with_its_own_sandbox() {
    edits_commits_and_changes_the_host_from_inside(RealClient::Codex, OwnSandbox::On);
}

#[test]
fn gemini_cli_works_inside() {
    edits_commits_and_changes_the_host_from_inside(RealClient::Gemini, OwnSandbox::Off);
}

#[test]
fn gemini_cli_works_inside_with_its_own_sandbox() {
    edits_commits_and_changes_the_host_from_inside(RealClient::Gemini, OwnSandbox::On);
}
