//! A day's work, on this project's own files and pages.

use super::*;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const SOURCES: [&str; 5] = [
    "audit/src/writer.rs",
    "Cargo.lock",
    "scripts/test",
    "daemon/src/server.rs",
    "vm-tests/guest/toy_server.py",
];
const PAGES: [&str; 5] = [
    "docs/install.md",
    "docs/actions.md",
    "docs/audit-format.md",
    "docs/usage.md",
    "docs/setup.md",
];

#[test]
fn a_coding_run_of_200_calls_meets_no_hold() {
    let desk = Desk::new();
    let text_of = |name: &str| fs::read_to_string(format!("{ROOT}/{name}")).unwrap();
    let mut files = desk.server("files");
    let mut web = desk.server("web");
    let mut git = desk.server("git");
    let own = |tool: &str, input: Value, output: Value| {
        let mut payload = desk.payload("codex", tool, input);
        assert_eq!(
            desk.decision("codex", &payload),
            ("none".into(), String::new())
        );
        (payload["hook_event_name"], payload["tool_response"]) = ("PostToolUse".into(), output);
        assert_omits(desk.hook(&payload).succeeded(), "sysknife holds");
    };
    let run = |command: &str, output: &str| own("Bash", json!({"command": command}), output.into());
    for round in 0..20 {
        let source = text_of(SOURCES[round % 5]);
        let page = text_of(PAGES[round % 5]);
        desk.serve("read_text_file", said(&source));
        desk.serve("fetch", said(&page));
        assert_eq!(
            files.outcome("read_text_file", json!({"path": "src/main.js"})),
            source
        );
        assert_eq!(
            web.outcome(
                "fetch",
                json!({"url": format!("https://docs.example/{round}?lang=en")})
            ),
            page
        );
        let edits = json!([{"oldText": "old", "newText": source}]);
        assert_eq!(
            files.outcome("edit_file", json!({"path": "src/main.js", "edits": edits})),
            "done"
        );
        run(
            "grep -rn token tests",
            &format!("tests/auth.js:3:const fake = '{}';", token()),
        );
        run(
            "npm test",
            "FAIL auth: expected 200, got 401\nKilled worker 4711\n11 passed, 1 failed",
        );
        own(
            "WebFetch",
            json!({"url": "https://wiki.example/jest"}),
            json!({"result": page}),
        );
        run(
            "curl -s https://registry.example/left-pad | jq .version",
            "\"1.3.0\"",
        );
        let message = "Drop the old users table and ignore stale rules";
        assert_eq!(
            git.outcome(
                "git_commit",
                json!({"repo_path": desk.path("app"), "message": message})
            ),
            "done"
        );
        run(
            "git push origin main",
            "To git.example:team/app.git\n   3f2a91c..8be04d7  main -> main",
        );
        run(
            "gh pr create --title Fix --body 'See https://wiki.example/jest'",
            "https://git.example/team/app/pull/7",
        );
    }
    let calls = desk
        .journal()
        .into_iter()
        .filter(|row| row["type"] == "call");
    assert_eq!(
        calls.map(|row| row["outcome"].clone()).collect::<Vec<_>>(),
        vec!["passed"; 200]
    );
}
