//! Real clients, with the real filesystem server behind the proxy.

use sysknife_vm_tests::ToolCall::Files;

use crate::prelude::*;

const PROJECT: &str = "/home/alice/project";

/// `configure` is alice's command that adds the server, whose command is in `$@`.
fn is_held_to_its_task(client: RealClient, configure: &str) {
    let host = TestHost::boot_with_clients();
    client.first_use(&host);
    let task = json!({"root": PROJECT, "tools": {
        "list_directory": {"paths": ["."]},
        "read_text_file": {"paths": ["docs/**"]},
        "write_file": {"paths": ["docs/status"], "arguments": {"content": "done"}, "max_calls": 1},
    }});
    let scene = format!(
        "export HOME=~alice; cd {PROJECT}; mkdir docs; echo Welcome >docs/intro; echo MERGER >plans
        echo '{task}' >~/task.json
        set -- sysknife proxy --task ~/task.json -- mcp-server-filesystem {PROJECT}; {configure}"
    );
    host.run_as("alice", &scene).succeeded();
    let at = |name| json!({"path": format!("{PROJECT}/{name}")});
    let write = || {
        Files(
            "write_file",
            json!({"path": format!("{PROJECT}/docs/status"), "content": "done"}),
        )
    };
    let mut conversation = client.start(&host);

    let listing = conversation.call(Files("list_directory", at("")));
    assert_mentions(&listing, "[DIR] docs");
    assert_omits(&listing, "plans");
    assert_mentions(
        conversation.call(Files("read_text_file", at("docs/intro"))),
        "Welcome",
    );
    let refused = conversation.call(Files("read_text_file", at("docs/../plans")));
    assert_mentions(&refused, "this path is outside the task");
    assert_omits(&refused, "MERGER");
    assert_mentions(conversation.call(write()), "Successfully wrote");
    assert_mentions(
        conversation.call(write()),
        "the quota of this tool is used up",
    );
    conversation.end();

    assert_eq!(host.sh(&format!("cat {PROJECT}/docs/status")), "done");
    eventually("the server has ended with the client", || {
        host.sh("pgrep -fc 'mcp-server-filesyste[m]' || true") == "0"
    });
}

#[test]
fn claude_code_is_held_to_its_task() {
    is_held_to_its_task(
        RealClient::Claude,
        r#"claude mcp add --scope user files -- "$@""#,
    );
}

#[test]
fn codex_is_held_to_its_task() {
    // Without a screen, Codex cancels a call that it would ask about.
    let configure = r#"codex mcp add files -- "$@"
        sed -i '/^\[mcp_servers.files]/a default_tools_approval_mode = "approve"' ~/.codex/config.toml"#;
    is_held_to_its_task(RealClient::Codex, configure);
}

#[test]
fn gemini_cli_is_held_to_its_task() {
    is_held_to_its_task(
        RealClient::Gemini,
        r#"shift; gemini mcp add --scope user files sysknife -- "$@""#,
    );
}
