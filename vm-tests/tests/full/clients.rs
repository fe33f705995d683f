//! Real clients, connected only by `sysknife setup`. These boot containers, not the virtual machine.

use sysknife_vm_tests::ToolCall::{Shell, Sysknife};

use crate::prelude::*;

fn plans_waits_and_executes(client: RealClient) {
    let host = TestHost::boot_with_clients();
    client.first_use(&host);
    host.run_as("alice", "sysknife setup --yes; sysknife doctor")
        .succeeded();
    let mut conversation = client.start(&host);

    conversation.begin(Sysknife(
        "plan",
        json!({"reason": "Greet", "steps": [write_file("/srv/mark", "hello\n")]}),
    ));
    let plan = conversation.answer();
    assert_state(&plan, "proposed");
    let txn = plan["txn"].as_str().unwrap();
    conversation.begin(Sysknife("execute", json!({"txn": txn, "wait_seconds": 1})));
    assert_state(&conversation.answer(), "proposed");
    assert!(!host.exists("/srv/mark"));

    let mut person = host.terminal("alice", &format!("sysknife approve {txn}"));
    let word = person.word();
    conversation.begin(Sysknife("execute", json!({"txn": txn})));
    // Time to read, so that the call is open when the approval comes.
    std::thread::sleep(std::time::Duration::from_secs(3));
    person.type_line(&word).type_password(PASSWORD).succeeds();

    assert_state(&conversation.answer(), "succeeded");
    conversation.end();
    assert_eq!(host.events("started").len(), 1);
    host.assert_log_verifies();

    let seen = client.play(
        &host,
        [Shell("find /srv/mark -printf 'owner=%u ' -exec cat {} +")],
    );
    assert_mentions(&seen[0], "owner=root hello");
}

#[test]
fn claude_code_plans_a_change_waits_for_a_person_and_executes_it() {
    plans_waits_and_executes(RealClient::Claude);
}

#[test]
fn codex_plans_a_change_waits_for_a_person_and_executes_it() {
    plans_waits_and_executes(RealClient::Codex);
}

#[test]
fn gemini_cli_plans_a_change_waits_for_a_person_and_executes_it() {
    plans_waits_and_executes(RealClient::Gemini);
}

#[test]
fn copilot_cli_plans_a_change_waits_for_a_person_and_executes_it() {
    plans_waits_and_executes(RealClient::Copilot);
}

#[test]
fn opencode_plans_a_change_waits_for_a_person_and_executes_it() {
    plans_waits_and_executes(RealClient::OpenCode);
}

#[test]
fn cline_plans_a_change_waits_for_a_person_and_executes_it() {
    plans_waits_and_executes(RealClient::Cline);
}

#[test]
fn each_client_reads_the_projects_file_too() {
    use RealClient::*;
    let host = TestHost::boot_with_clients();
    let clients = [Claude, Codex, Gemini, Copilot, OpenCode];
    for client in clients.iter() {
        client.first_use(&host);
    }

    host.run_as(
        "alice",
        "cd ~alice/project; sysknife setup --project --yes; sysknife doctor",
    )
    .succeeded();

    for client in clients {
        let results = client.play(&host, [Sysknife("read", json!({"action": "system.info"}))]);
        assert!(
            results[0].contains("testhost"),
            "{client:?}: {}",
            results[0]
        );
    }
}
