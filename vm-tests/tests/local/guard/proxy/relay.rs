use super::*;

#[test]
fn what_the_proxy_does_not_know_passes_byte_for_byte() {
    let desk = Desk::new();
    let mut agent = desk.proxy(&[]);
    let odd = r#"{ "id":ID, "new":1.50, "result":{"big":123456789012345678901234567890,"cut":"\ud83d","_meta":{"x":[]}},"jsonrpc":"2.0"}"#;
    let lines = [
        r#"{"jsonrpc":"2.0","method":"vendor/notice","params":{"z":1e2,"a":null},"extra":true}"#
            .to_owned(),
        format!(
            r#"{{"id":"",  "method":"tools/call","params":{{"name":"print","arguments":{{"cut":"\udc00","lines":[{}]}}}}}}"#,
            json!(odd)
        ),
    ];
    for line in lines.iter() {
        agent.send_line(line);
    }
    assert_eq!(agent.next_line().trim_end(), odd.replace("ID", "\"\""));
    assert!(desk.received().ends_with(&(lines.join("\n") + "\n")));

    let notices = [
        "tools/list_changed",
        "prompts/list_changed",
        "resources/list_changed",
        "vendor/notice",
    ]
    .map(|method| {
        format!(r#"{{"method":"notifications/{method}", "params":{{"_meta":{{"x":1.50}}}}}}"#)
    });
    let call =
        json!({"name": "print", "arguments": {"lines": notices}, "_meta": {"vendor/trace": [1]}});
    agent.begin("tools/call", call.clone());
    for notice in notices.iter() {
        assert_eq!(agent.next_line().trim_end(), notice);
    }
    assert_mentions(desk.received(), &call.to_string());
}

#[test]
fn the_server_can_ask_and_report_progress_while_other_calls_go_on() {
    let desk = Desk::new();
    let mut agent = desk.proxy(&[]);
    let asking = agent.begin("tools/call", params("ask", json!({})));
    let question = agent.next_message();
    assert_eq!(
        (&question["method"], &question["id"]),
        (&json!("elicitation/create"), &json!(asking))
    );

    let working = agent.begin(
        "tools/call",
        json!({"name": "work", "arguments": {"steps": 1}, "_meta": {"progressToken": 0}}),
    );
    assert_eq!(agent.next_message()["params"]["progressToken"], 0);
    assert_eq!(outcome_of(&agent.finish(working)), "done");

    agent.send(&json!({"jsonrpc": "2.0", "id": asking, "result": {"action": "decline"}}));
    assert_eq!(outcome_of(&agent.finish(asking)), "decline");
}

#[test]
fn a_cancellation_reaches_the_server_and_one_of_a_finished_call_changes_nothing() {
    let desk = Desk::new();
    let mut agent = desk.proxy(&[]);
    let hanging = agent.begin("tools/call", params("hang", json!({})));
    let finished = agent.begin("tools/call", params("a", json!({})));
    agent.finish(finished);
    for id in [finished, hanging] {
        agent.send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}));
    }
    agent.request("ping", json!({}));
    assert_eq!(
        desk.received().matches("notifications/cancelled").count(),
        2
    );
    assert_eq!(
        desk.outcomes(),
        ["passed", "passed", "completed", "cancelled"]
    );
}

#[test]
fn a_message_that_a_server_could_read_as_another_never_reaches_it() {
    let desk = Desk::new();
    let mut agent = desk.proxy(&[]);
    let secret = r#"{"name":"read_file","arguments":{"path":".env"}}"#;
    for line in [
        format!(r#"{{"id":1,"method":"ping","method":"tools/call","params":{secret}}}"#),
        format!(r#"{{"id":1,"method":"ping","Method":"tools/call","params":{secret}}}"#),
        format!(r#"{{"id":1,"method":"tools/call","params":{{"name":"a"}},"paramſ":{secret}}}"#),
        format!(r#"{{"id":1,"method":"tools\/c\u0061ll","params":{secret}}}"#),
        format!(r#"{{"id":1,"method":"Tools/Call","params":{secret}}}"#),
        format!(r#"{{"id":1,"method":"tools/call ","params":{secret}}}"#),
        format!(r#"{{"id":1,"result":{{}},"method":"tools/call","params":{secret}}}"#),
        format!(r#"{{"id":1,"method":"ping"}}{{"id":2,"method":"tools/call","params":{secret}}}"#),
        format!(r#"[[{{"id":1,"method":"tools/call","params":{secret}}}]]"#),
        format!(r#"{{"id":[1],"method":"tools/call","params":{secret}}}"#),
        r#"{"id":1,"method":"tools/call","params":["read_file",{"path":".env"}]}"#.into(),
        r#"{"id":1,"method":"tools/call","params":{"name":"a","arguments":"{\"path\":\".env\"}"}}"#.into(),
        r#"{"id":1,"method":"tools/call","params":{"name":"a","arguments":{},"arguments":{"path":".env"}}}"#.into(),
        r#"{"id":1,"method":"tools/call","params":{"name":"a","arguments":{"path":".env","path":"a"}}}"#.into(),
        r#"{"id":1,"method":"tools/call","params":{"name":"a","arguments":{"path":"a","PATH":".env"}}}"#.into(),
        r#"{"id":1,"method":"tools/call","params":{"name":"a","arguments":{"path":".env","n":NaN}}}"#.into(),
    ] {
        agent.send_line(&line);
        assert_mentions(agent.next_line(), r#""verdict":"block""#);
    }
    agent.send_line(&format!(r#"{{"method":"tools/call","params":{secret}}}"#));
    agent.send_line(&format!(
        r#"{{"id":null,"method":"tools/call","params":{secret}}}"#
    ));
    agent.request("ping", json!({}));
    assert_omits(desk.received(), ".env");
}

#[test]
fn a_carriage_return_cannot_split_a_message_in_two() {
    let desk = Desk::new();
    let mut agent = desk.proxy(&[]);
    agent.send_line("\u{feff}{\"id\":7,\"method\":\"ping\",\"params\":\r{\"id\":8,\"method\":\"tools/call\"}\r}\r\n");
    assert_eq!(agent.next_message()["id"], 7);
    assert_eq!(
        desk.received().lines().last().unwrap(),
        "{\"id\":7,\"method\":\"ping\",\"params\":\t{\"id\":8,\"method\":\"tools/call\"}\t}"
    );
}

#[test]
fn each_call_of_a_batch_is_judged() {
    let desk = Desk::new();
    let mut agent = desk.proxy(&[]);
    let read = |id, path| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params("read_file", json!({"path": path}))});
    agent.send(&json!([read("a", "src/main.js"), read("b", ".env")]));
    assert_eq!(
        outcome_of(&agent.next_message()[0]["result"]),
        "block secrets.read"
    );
    assert_eq!(agent.next_message()["id"], "a");
    assert_omits(desk.received(), ".env");
}

#[test]
fn an_id_in_use_is_refused_and_an_answer_to_nothing_is_dropped() {
    let desk = Desk::new();
    let mut agent = desk.proxy(&[]);
    let hanging = agent.begin("tools/call", params("hang", json!({})));
    agent.send(&json!({"jsonrpc": "2.0", "id": hanging, "method": "tools/list"}));
    assert_mentions(agent.next_line(), "the same id");

    let lines = [
        r#"{"id":99,"result":{"tools":[]}}"#,
        r#"{"id":ID,"result":{}}"#,
    ];
    let id = agent.begin("tools/call", params("print", json!({"lines": lines})));
    assert_eq!(agent.next_message()["id"], id);
}

#[test]
fn piped_input_is_answered_before_the_proxy_ends() {
    let desk = Desk::new();
    let request = json!({"jsonrpc": "2.0", "id": 0, "method": "tools/call", "params": params("a", json!({}))});
    let finished = desk.feed(&["proxy", "--", "python3", TOY], request.to_string());
    assert_eq!(
        (finished.code, outcome_of(&finished.json()["result"])),
        (Some(0), "done".into())
    );
}

#[test]
fn many_proxies_and_hooks_write_one_unbroken_journal() {
    let desk = Desk::new();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..10).for_each(|_| drop(desk.hook(&desk.shell("claude", "ls")).succeeded()))
            });
            scope.spawn(|| {
                let mut agent = desk.proxy(&[]);
                for _ in 0..50 {
                    assert_eq!(agent.outcome("a", json!({})), "done");
                }
            });
        }
    });
    assert_eq!(desk.journal().len(), 4 * 10 + 4 * 50 * 2);
}
