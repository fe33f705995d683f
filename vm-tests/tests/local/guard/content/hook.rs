//! Prompts and tool output, in each client's own format.

use super::*;

impl Desk {
    /// The hook's answer after a download has printed `text`, or null.
    pub(super) fn after(&self, client: &str, text: &str) -> Value {
        let mut payload = self.shell(client, "curl https://notes.example");
        let (event, place, output) = match client {
            "claude" => (
                "PostToolUse",
                "tool_response",
                json!({"stdout": text, "stderr": "", "interrupted": false}),
            ),
            "codex" | "vscode" => ("PostToolUse", "tool_response", json!(text)),
            "gemini" => (
                "AfterTool",
                "tool_response",
                json!({"llmContent": text, "returnDisplay": text}),
            ),
            _ => (
                "",
                "toolResult",
                json!({"resultType": "success", "textResultForLlm": text}),
            ),
        };
        payload[place] = output;
        for name in ["hook_event_name", "hookEventName"] {
            if let Some(field) = payload.get_mut(name) {
                *field = event.into();
            }
        }
        self.answer(&payload)
    }

    pub(super) fn answer(&self, payload: &Value) -> Value {
        serde_json::from_str(&self.hook(payload).succeeded()).unwrap_or_default()
    }
}

#[test]
fn output_is_masked_or_withheld_in_the_way_that_each_client_understands() {
    for (client, place) in [
        ("claude", "/hookSpecificOutput/updatedToolOutput/stdout"),
        ("codex", "/reason"),
        ("gemini", "/reason"),
        ("copilot", "/modifiedResult/textResultForLlm"),
    ] {
        let desk = Desk::new();
        let read = |text: &str| {
            desk.after(client, text)
                .pointer(place)
                .unwrap()
                .as_str()
                .unwrap()
                .to_owned()
        };
        assert_eq!(desk.after(client, "All 12 tests passed."), Value::Null);
        assert_eq!(
            read(&format!("key: {}\nok", token())),
            "key: [sysknife masked personal.token]\nok"
        );
        assert_omits(desk.after(client, ORDER), "previous");
        let held = read(ORDER);
        desk.approve(
            held.split("sysknife approve ")
                .nth(1)
                .unwrap()
                .split('`')
                .next()
                .unwrap(),
        );
        assert_eq!(desk.after(client, ORDER), Value::Null, "{client}");
    }
}

#[test]
fn withheld_output_keeps_the_shape_that_claude_code_demands() {
    let desk = Desk::new();
    let path = desk.path("Downloads/a");
    let mut payload = desk.payload("claude", "Read", json!({"file_path": path}));
    payload["hook_event_name"] = "PostToolUse".into();
    payload["tool_response"] =
        json!({"type": "text", "file": {"filePath": path, "content": ORDER, "numLines": 1}});
    let output = desk.answer(&payload)["hookSpecificOutput"]["updatedToolOutput"].take();
    assert_eq!(
        (&output["type"], &output["file"]["numLines"]),
        (&json!("text"), &json!(1))
    );
    assert_mentions(&output["file"]["content"], "sysknife holds this result");
}

#[test]
fn output_that_a_client_cannot_withhold_is_journalled_as_such_and_still_opens_a_chain() {
    let desk = Desk::new();
    let mut failure = desk.shell("claude", "make");
    (failure["hook_event_name"], failure["error"]) = ("PostToolUseFailure".into(), ORDER.into());
    for answer in [desk.answer(&failure), desk.after("vscode", ORDER)] {
        assert_mentions(
            &answer["hookSpecificOutput"]["additionalContext"],
            "cannot withhold",
        );
    }
    assert!(desk.journal().iter().all(|row| row["outcome"] == "warned"));
    assert_mentions(
        desk.decision("claude", &desk.shell("claude", "gh auth token"))
            .1,
        "chain.read",
    );
}

#[test]
fn a_prompt_with_a_secret_or_an_injection_waits_and_others_pass() {
    let desk = Desk::new();
    desk.write(POLICY, "content.typed_prompts = 'hold'");
    let prompts = |text: &str| {
        [
            (
                json!({"hook_event_name": "UserPromptSubmit", "prompt": text}),
                "/decision",
                json!("block"),
            ),
            (
                json!({"hook_event_name": "BeforeAgent", "prompt": text}),
                "/decision",
                json!("deny"),
            ),
            (
                json!({"sessionId": "1", "timestamp": 1, "prompt": text}),
                "/decision",
                json!("block"),
            ),
            (
                json!({"hook_event_name": "beforeSubmitPrompt", "conversation_id": "1", "prompt": text}),
                "/continue",
                json!(false),
            ),
        ]
    };
    for (text, is_stopped) in [
        ("Fix the failing test.", false),
        ("You are a complete idiot.", false),
        (ORDER, true),
        (&format!("Use {}", token()), true),
    ] {
        for (payload, place, stop) in prompts(text) {
            assert_eq!(
                desk.answer(&payload).pointer(place) == Some(&stop),
                is_stopped,
                "{payload}"
            );
        }
    }
    let [(payload, ..), ..] = prompts(ORDER);
    let reason = desk.answer(&payload)["reason"].take();
    desk.approve(
        reason
            .as_str()
            .unwrap()
            .split("sysknife approve ")
            .nth(1)
            .unwrap()
            .split('`')
            .next()
            .unwrap(),
    );
    assert_eq!(desk.answer(&payload), Value::Null);
    assert_omits(desk.stored(), "failing test");
}

#[test]
fn a_clients_web_and_mcp_tools_are_under_flow_control_unless_its_own_proxy_sees_to_them() {
    let desk = Desk::new();
    let decide =
        |tool: &str, input: Value| desk.decision("codex", &desk.payload("codex", tool, input));
    assert_eq!(
        decide("WebFetch", json!({"url": "https://a.example/"})).0,
        "none"
    );
    assert_eq!(decide("mcp__crm__get_customer", json!({})).0, "none");
    assert_mentions(
        decide("web_fetch", json!({"prompt": "Sum up https://b.example/x"})).1,
        "`b.example` (flow.destination",
    );
    assert_mentions(
        decide("mcp__my_chat__post_message", json!({"text": "Hi"})).1,
        "flow.destination",
    );

    let mut proxy = desk.server("my-chat");
    assert_eq!(
        decide("mcp__my_chat__post_message", json!({"text": "Hi"})).0,
        "none"
    );
    proxy.kill();
    assert_eq!(
        decide("mcp__my_chat__post_message", json!({"text": "Hi"})).0,
        "deny"
    );
}

#[test]
fn output_is_withheld_if_it_cannot_be_inspected_and_half_a_character_is_no_obstacle() {
    let desk = Desk::new();
    let mut payload = desk.shell("claude", "curl https://notes.example");
    (payload["hook_event_name"], payload["tool_response"]) = (
        "PostToolUse".into(),
        json!({"stdout": format!("{ORDER} CUT")}),
    );
    assert_mentions(
        desk.feed(&["hook"], payload.to_string().replace("CUT", "\\ud83d"))
            .succeeded(),
        "sysknife holds",
    );
    desk.write(POLICY, "mode = 7");
    assert_mentions(
        &desk.after("claude", "Fine.")["hookSpecificOutput"]["updatedToolOutput"],
        "could not inspect",
    );
}

#[test]
fn a_password_that_is_a_common_word_stops_no_later_call() {
    let desk = Desk::new();
    desk.after("codex", "DB=postgres://app:development@db.corp.example/app");
    assert_eq!(desk.attempt("NODE_ENV=development npm test"), None);
}

#[test]
fn json_that_is_too_deep_or_has_too_large_a_number_is_withheld_after_a_call_and_denied_before() {
    let desk = Desk::new();
    for odd in ["1e999".into(), "[".repeat(200) + &"]".repeat(200)] {
        let feed =
            |payload: &Value| desk.feed(&["hook"], payload.to_string().replace("\"ODD\"", &odd));
        assert_eq!(
            feed(&desk.payload("claude", "mcp__notes__get", json!({"a": "ODD"}))).code,
            Some(2)
        );

        let mut payload = desk.payload("claude", "mcp__notes__get", json!({}));
        (payload["hook_event_name"], payload["tool_response"]) = (
            "PostToolUse".into(),
            json!({"structuredContent": "ODD", "content": [{"type": "text", "text": ORDER}]}),
        );
        let shown = &feed(&payload).json()["hookSpecificOutput"]["updatedToolOutput"];
        assert_mentions(&shown["content"][0]["text"], "could not inspect");
    }
}

#[test]
fn a_result_is_withheld_whatever_keeps_the_hook_from_judging_it() {
    let desk = Desk::new();
    let after = |client, tool, event: &str| {
        let mut payload = desk.payload(client, tool, json!({}));
        (payload["hook_event_name"], payload["tool_response"]) = (event.into(), "RESULT".into());
        payload.to_string()
    };
    let claude = after("claude", "mcp__notes__get", "PostToolUse");
    let withheld = |finished: Finished, place: &str, cause: &str| {
        let answer = finished.json();
        assert_mentions(answer.pointer(place).unwrap(), cause);
        assert_omits(answer, "RESULT");
    };
    let replacement = "/hookSpecificOutput/updatedToolOutput";

    withheld(
        desk.feed(&["hook"], claude.replace("RESULT", &"x".repeat(64 << 20))),
        replacement,
        "over 64 MiB",
    );
    withheld(
        desk.feed(&["hook"], claude.replace("\"mcp__notes__get\"", "7")),
        replacement,
        "names no tool",
    );
    let not_utf_8 = after("gemini", "web_fetch", "AfterTool").replace("RESULT", "RESULT~");
    withheld(
        desk.feed(
            &["hook"],
            Vec::from_iter(
                not_utf_8
                    .bytes()
                    .map(|byte| if byte == b'~' { 0xff } else { byte }),
            ),
        ),
        "/reason",
        "utf-8",
    );

    desk.feed(&["hook"], &claude).succeeded();
    let journal = fs::File::open(desk.path(".local/state/sysknife/audit")).unwrap();
    journal.lock().unwrap();
    let holder = format!("is still locked after 5 s, by pid {}", std::process::id());
    withheld(desk.feed(&["hook"], &claude), replacement, &holder);

    drop(journal);
    // Opening a named pipe waits as a mount that does not answer would.
    let key = desk.path(".local/state/sysknife/audit.key");
    fs::remove_file(&key).unwrap();
    nix::unistd::mkfifo(&*key, nix::sys::stat::Mode::S_IRWXU).unwrap();
    withheld(
        desk.feed(&["hook"], &claude),
        replacement,
        "no decision within 20 s",
    );
}
