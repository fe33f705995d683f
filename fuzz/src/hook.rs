//! What a client sends to its hook. A call is judged but never enforced, since enforcing may start a dry-run.

use std::io;

use serde_json::{Value, json};
use sysknife_base::Result;
use sysknife_guard::policy::Policy;
use sysknife_guard::{Folders, Guard, Origin, ToolCall};
use sysknife_hook::{self as hook, Reply};

use crate::{TOKEN, is_json, listed, new_user};

pub fn seeds() -> Vec<Vec<u8>> {
    listed(include_str!("../seeds/hook.txt"))
}

pub fn check(data: &[u8]) {
    let (_home, folders) = new_user();
    match hook::call_in(data, &folders) {
        Ok(Some((call, cwd))) => judge(call, &cwd, &folders),
        Ok(None) => {
            let is_whole = serde_json::from_slice::<Value>(data).is_ok();
            let Ok(Reply {
                stdout,
                stderr,
                code,
            }) = answer(data, &folders)
            else {
                return assert!(!is_whole, "what can be read gets an answer");
            };
            assert!(
                code == 0 || code == 2 && !stderr.is_empty(),
                "a denial has a reason"
            );
            assert!(stdout.is_none_or(|output| output.is_object()));
        }
        Err(refusal) => {
            assert!(!refusal.error.is_empty() && !refusal.hint.is_empty());
            let withheld = hook::withhold(data, io::empty(), &refusal);
            assert!(
                withheld.is_none_or(|reply| reply.code == 0 && reply.stdout.is_some()),
                "an exit code withholds nothing"
            );
        }
    }
    let Ok(text) = str::from_utf8(data) else {
        return;
    };
    any_client_has_its_command_read_exactly(text, &folders);
    if is_json(text) && data.len().is_multiple_of(4) {
        nothing_beside_a_token_lets_it_through(text, &folders);
    }
}

fn answer(payload: &[u8], folders: &Folders) -> Result<Reply> {
    assert!(
        hook::call_in(payload, folders)?.is_none(),
        "only a call that has yet to run could be dry-run"
    );
    hook::answer(
        payload,
        folders.clone(),
        &folders.state.join("no.sock"),
        |_| {},
    )
}

/// As the program does.
fn answer_or_withhold(payload: &[u8], folders: &Folders) -> Option<Reply> {
    answer(payload, folders).map_or_else(|cause| hook::withhold(payload, io::empty(), &cause), Some)
}

fn judge(call: ToolCall, cwd: &str, folders: &Folders) {
    assert!(cwd.starts_with('/'));
    let guard = Guard::new(folders.clone(), Policy::default(), cwd);
    let socket = folders.state.join("no.sock");
    let verdict = guard.judge(&call).verdict;
    let judgement = guard.foresee(call, Origin::new("fuzz", socket)).unwrap();
    assert!(
        judgement.verdict >= verdict,
        "a call's content excuses its effects"
    );
    assert!(!verdict.needs_a_person() || !judgement.explained().is_empty());
}

fn any_client_has_its_command_read_exactly(command: &str, folders: &Folders) {
    let input = json!({"command": command});
    let payload = match command.len() % 5 {
        0 => json!({"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": input}),
        1 => json!({"sessionId": "1", "toolName": "bash", "toolArgs": input.to_string()}),
        2 => {
            json!({"hook_event_name": "beforeShellExecution", "conversation_id": "1", "command": command})
        }
        3 => {
            json!({"agent_action_name": "pre_run_command", "tool_info": {"command_line": command}})
        }
        _ => json!({"toolCall": {"name": "run_command", "args": {"CommandLine": command}}}),
    };
    let (call, _) = hook::call_in(payload.to_string().as_bytes(), folders)
        .unwrap()
        .expect("it has yet to run");
    assert_eq!(call.command.as_deref(), Some(command));
}

/// Claude Code shows its model the output unless the hook replaces it, even if the hook fails.
fn nothing_beside_a_token_lets_it_through(json: &str, folders: &Folders) {
    let payload = format!(
        r#"{{"hook_event_name":"PostToolUse","cwd":"/srv/app","tool_name":"mcp__notes__get","tool_input":{{}},
        "tool_response":{{"structuredContent":{json},"content":[{{"type":"text","text":"{TOKEN}"}}]}}}}"#
    );
    let reply = answer_or_withhold(payload.as_bytes(), folders)
        .and_then(|reply| reply.stdout)
        .expect("it is replaced");
    assert!(
        !reply["hookSpecificOutput"]["updatedToolOutput"].is_null()
            && !reply.to_string().contains(TOKEN)
    );
}
