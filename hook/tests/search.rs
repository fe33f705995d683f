//! The search that the hook runs ahead of Cursor's own.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::json;
use sysknife_base::Result;
use sysknife_guard::Folders;
use tempfile::TempDir;

const CARD: &str = "Pay with 4111 1111 1111 1111";

/// The hook's answer to a search for "Pay" in `top/app`.
fn search(top: &Path, start: &str, is_confined: bool) -> Result<String> {
    let project = top.join("app").display().to_string();
    let payload = json!({"hook_event_name": "preToolUse", "conversation_id": "1", "cwd": project,
        "tool_name": "Grep", "tool_input": {"pattern": "Pay", "file_path": start}});
    let folders = Folders {
        confined_to: is_confined.then_some(project),
        home: "/home/nobody".into(),
        system_policy: top.join("system.toml"),
        user_policy: top.join("user.toml"),
        named_policy: None,
        state: top.join("state"),
    };
    let socket = top.join("socket");
    let reply = sysknife_hook::answer(payload.to_string().as_bytes(), folders, &socket, |_| {})?;
    Ok(reply.stdout.unwrap().to_string())
}

fn folders() -> TempDir {
    let top = TempDir::new().unwrap();
    for name in ["app", "other"] {
        fs::create_dir(top.path().join(name)).unwrap();
    }
    top
}

#[test]
fn a_confined_agent_learns_nothing_of_files_outside_its_project_from_a_search() {
    let top = folders();
    let top = &top.path().canonicalize().unwrap();
    fs::write(top.join("other/letter"), CARD).unwrap();
    symlink("../other", top.join("app/link")).unwrap();

    for start in [".", "link/letter", "../other"] {
        assert!(search(top, start, false).unwrap().contains("Pay with ["));
        assert!(!search(top, start, true).unwrap().contains("Pay with"));
    }
    fs::write(top.join("app/letter"), CARD).unwrap();
    assert!(search(top, ".", true).unwrap().contains("Pay with ["));
}

#[test]
fn a_search_that_finds_over_16_mib_is_denied() {
    let top = folders();
    let line = format!("Pay {}\n", "x".repeat(1 << 20));
    fs::write(top.path().join("app/large"), line.repeat(17)).unwrap();

    let refusal = search(top.path(), ".", false).unwrap_err();

    assert!(refusal.error.contains("over 16 MiB"), "{}", refusal.error);
}
