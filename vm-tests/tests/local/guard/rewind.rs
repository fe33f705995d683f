//! Restore points, from the hook that takes one to the person who goes back to it.

use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command};

use super::Desk;
use super::proxy::Calls;
use crate::prelude::*;

impl Desk {
    /// With a real repository, in which `src/main.js` is committed.
    fn in_git() -> Self {
        let desk = Self::new();
        desk.sh("rm -r .git; git init -qb main; git add .; git -c user.name=a -c user.email=a@b commit -qm start");
        desk
    }

    /// Runs a test's own script in `app`, as the client would run the agent's.
    fn sh(&self, script: &str) -> String {
        Finished::of(
            self.enter(Command::new("sh"), &self.socket)
                .args(["-ec", script]),
        )
        .succeeded()
    }

    fn verdict_on(&self, command: &str) -> String {
        self.decision("claude", &self.shell("claude", command)).0
    }

    fn verdict_on_tool(&self, tool: &str, input: Value) -> String {
        self.decision("claude", &self.payload("claude", tool, input))
            .0
    }

    #[track_caller]
    fn assert_verdicts(&self, wanted: &str, commands: &[&str]) {
        for command in commands {
            assert_eq!(self.verdict_on(command), wanted, "{command}");
        }
    }

    /// The hook passes `command`, and then it runs.
    #[track_caller]
    fn agent_runs(&self, command: &str) {
        assert_eq!(self.verdict_on(command), "none", "{command}");
        self.sh(command);
    }

    fn client_reports_end_of(&self, command: &str) {
        let mut payload = self.shell("claude", command);
        payload["hook_event_name"] = "PostToolUse".into();
        payload["tool_response"] = json!({"stdout": ""});
        self.hook(&payload).succeeded();
    }

    fn points(&self) -> Vec<Value> {
        let listed = self.sysknife(&["rewind", "--list", "--json"]).json();
        listed["points"].as_array().unwrap().clone()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }
}

#[test]
fn what_a_script_destroyed_is_listed_and_brought_back_and_the_repository_is_left_alone() {
    let desk = Desk::in_git();
    desk.write(
        "app/tidy.sh",
        "rm -r src notes.md .env; echo junk >left-over",
    );
    desk.sh(
        "echo unsaved >src/main.js; echo plan >notes.md; echo A=1 >.env; echo .env >.gitignore",
    );
    let repository = || desk.sh("find .git -type f -exec sha256sum {} + | sort");
    let before = repository();
    desk.agent_runs("sh tidy.sh");

    let point = &desk.points()[0];
    assert_eq!(
        (&point["tool"], &point["summary"]),
        (&json!("Bash"), &json!("sh tidy.sh"))
    );
    assert_eq!(
        point["changes"],
        json!([
            {"path": ".env", "change": "deleted"},
            {"path": "left-over", "change": "created"},
            {"path": "notes.md", "change": "deleted"},
            {"path": "src/main.js", "change": "deleted"},
        ])
    );
    assert_eq!(desk.journal()[0]["restore_point"], point["id"]);
    assert_mentions(desk.sysknife(&["rewind"]).failed(), "add --yes");

    let mut terminal = Terminal::run(desk.command(&["rewind"]));
    assert_mentions(terminal.wait_for("Rewind? [y/N]"), "bring back  notes.md");
    terminal.type_line("y").succeeds();

    assert_eq!(
        desk.sh("cat src/main.js notes.md .env; ls"),
        "unsaved\nplan\nA=1\nnotes.md\nsrc\ntidy.sh\n"
    );
    assert_eq!(repository(), before);
    assert_eq!(desk.journal().last().unwrap()["to"], point["id"]);
}

#[test]
fn later_work_is_shown_first_one_file_can_come_back_alone_and_a_rewind_can_be_rewound() {
    let desk = Desk::new();
    desk.sh("rm -r .git; echo plan >notes.md");
    desk.agent_runs("rm notes.md src/main.js");
    desk.client_reports_end_of("rm notes.md src/main.js");
    desk.write("app/by-hand", "mine");
    assert_eq!(desk.points()[0]["changes"].as_array().unwrap().len(), 2);
    let point = desk.points()[0]["id"].as_str().unwrap().to_owned();

    desk.sysknife(&["rewind", "notes.md", "--yes"]).succeeded();
    assert_eq!(desk.sh("find . -type f | sort"), "./by-hand\n./notes.md\n");

    let shown = desk.sysknife(&["rewind", &point, "--yes"]).succeeded();
    assert_mentions(
        shown,
        "This overwrites later work:\n  remove      by-hand\n\nThis takes back",
    );
    assert_eq!(
        desk.sh("find . -type f | sort"),
        "./notes.md\n./src/main.js\n"
    );

    desk.sysknife(&["rewind", "--yes"]).succeeded();
    assert_eq!(desk.read("app/by-hand"), "mine");
    assert_mentions(
        desk.sysknife(&["rewind", &point, "typo"]).failed(),
        "typo is neither",
    );
    assert_mentions(
        desk.sysknife(&["rewind", "../elsewhere"]).failed(),
        "outside the project",
    );
}

#[test]
fn a_call_that_only_reads_takes_no_point() {
    let desk = Desk::in_git();
    desk.assert_verdicts(
        "none",
        &[
            "git status && git diff | head",
            "cd src; grep -rn old . 2>/dev/null | wc -l",
            "sed -n 1,9p src/main.js",
        ],
    );
    desk.verdict_on_tool("Read", json!({"file_path": desk.path("app/src/main.js")}));
    assert!(!fs::exists(desk.path(".local/state/sysknife/rewind")).unwrap());

    let writers = [
        "make",
        "ls >list",
        "sort -o a b",
        "find . -exec ./x {} +",
        "./cat a",
        "sed 's/a/b/w c' d",
        "git apply x",
    ];
    desk.assert_verdicts("none", &writers);
    desk.verdict_on_tool(
        "Write",
        json!({"file_path": desk.path("app/new"), "content": ""}),
    );
    assert_eq!(desk.points().len(), writers.len() + 1);
}

#[test]
fn a_yellow_call_passes_if_its_losses_are_kept_or_do_not_exist() {
    let desk = Desk::in_git();
    desk.sh("mkdir -p demo/node_modules; touch demo/a demo/node_modules/b app.sqlite3 a.html .env; ln -s app ../way; git switch -qc mine");
    let covered = [
        "rm -rf demo",
        "git checkout -- src/main.js",
        "git restore src",
        "rm app.sqlite3 *.html",
        "find . -name '*.html' -delete",
        ": >src/main.js",
        "chmod -R 750 src",
        "echo DEBUG=1 >>.env",
        "git stash -u && git reset --hard origin/topic",
        "rm ~/way/*.html",
    ];
    desk.assert_verdicts("none", &covered);
    for row in desk.journal() {
        assert_eq!(
            (&row["outcome"], &row["level"]),
            (&json!("saved"), &json!("yellow")),
            "{row}"
        );
    }
    desk.assert_verdicts(
        "none",
        &[
            "rm -rf absent",
            "rm ~/absent.pdf",
            "rm ~/*.absent",
            "git push --force-with-lease",
            "git branch -D topic",
            "git push --force-with-lease origin topic",
        ],
    );
    let mut behind_a_link = desk.shell("claude", "rm *.html");
    behind_a_link["cwd"] = desk.path("way").into();
    assert_eq!(desk.decision("claude", &behind_a_link).0, "none");
    desk.write(
        ".config/sysknife/policy.toml",
        "[[rule]]\nid = 'team.make'\nscore = 10\nwhen = ['make']\nwhy = 'is slow'",
    );
    desk.assert_verdicts("none", &["rm -rf demo && make"]);
    assert_eq!(desk.sysknife(&["check", "rm -rf demo"]).code, Some(2));
    desk.assert_verdicts("deny", &["git reset --hard", "rm -rf .", "git clean -fd"]);
}

#[test]
fn a_person_is_asked_about_what_cannot_be_brought_back() {
    let desk = Desk::in_git();
    desk.write("report.pdf", "");
    desk.sh("mkdir -p clone/.git videos .husky demo; truncate -s 101M videos/raw; touch .husky/pre-commit package.json; ln -s app ../link");
    desk.assert_verdicts(
        "ask",
        &[
            "rm -rf clone",
            "rm -rf demo videos",
            "rm ~/report.pdf",
            "rm ~/*.pdf",
            "rm ~/link",
            "npx rimraf 'videos/*'",
            "rm -rf demo && npm publish",
            "mv ~/report.pdf demo; rm -rf demo",
            "ln -s ~ way && rm -rf way/Documents",
            "rm -rf \"src/${NAME:?}\"",
            "ssh web rm -rf demo",
            "git checkout -- src/main.js",
            "rm -rf .husky",
            "echo 'make' >>.git/hooks/pre-commit",
            "git push --force-with-lease",
            "git branch -D main",
            "sysknife rewind --yes",
        ],
    );
    assert_mentions(
        desk.decision("vscode", &desk.shell("vscode", "rm -rf demo"))
            .0,
        "ask",
    );

    desk.sh("rm -r videos");
    desk.assert_verdicts("none", &["git checkout -- src/main.js"]);
    desk.assert_verdicts(
        "ask",
        &[
            "git checkout -- package.json",
            "git -C clone checkout -- a.js",
        ],
    );
}

#[test]
fn no_copy_stands_in_for_a_policys_own_rule_a_strong_hold_or_missing_room() {
    let desk = Desk::in_git();
    desk.write("app/data/large", &"x".repeat(2 << 20));
    let with_policy = |policy: &str| {
        desk.write(".config/sysknife/policy.toml", policy);
        desk.decision("claude", &desk.shell("claude", "rm -rf data"))
            .0
    };
    desk.write(".config/sysknife/policy.toml", "rewind.max_megabytes = 1");
    assert_mentions(
        desk.hook(&desk.shell("claude", "make")).succeeded(),
        "lacks",
    );
    assert_mentions(
        desk.sysknife(&["rewind", "--list"]).succeeded(),
        "data/large: the store or its disk is full",
    );
    assert_eq!(with_policy("rewind.max_megabytes = 1"), "ask");
    assert_eq!(with_policy("rewind.enabled = false"), "ask");
    assert_eq!(with_policy("holds = 'strong'"), "deny");
    let rule = "[[rule]]\nid = 'team.data'\nscore = 60\naccess = ['delete-tree']\nplaces = ['source']\nwhy = 'is ours'";
    assert_eq!(with_policy(rule), "ask");

    desk.write("app/sysknife.toml", "rewind.enabled = false");
    assert_eq!(with_policy(""), "none");
}

#[test]
fn the_store_is_private_and_the_agent_can_neither_read_nor_change_it() {
    let desk = Desk::new();
    desk.agent_runs("touch new");
    let store = desk.path(".local/state/sysknife/rewind");

    assert_eq!(
        fs::metadata(&store).unwrap().permissions().mode() & 0o777,
        0o700
    );
    assert_eq!(desk.sh(&format!("find {store} -perm /077")), "");
    desk.assert_verdicts(
        "deny",
        &[&format!("grep -r KEY {store}"), &format!("rm -r {store}/*")],
    );
}

#[test]
fn parallel_agents_each_get_a_whole_point_also_after_a_hook_was_killed() {
    let desk = Desk::new();
    for number in 0..300 {
        desk.write(&format!("app/src/{number}"), &number.to_string());
    }
    desk.write("payload", &desk.shell("claude", "make").to_string());
    let start = || -> Child {
        let payload = fs::File::open(desk.path("payload")).unwrap();
        desk.command(&["hook"]).stdin(payload).spawn().unwrap()
    };
    for milliseconds in (0..40).step_by(4) {
        let mut hook = start();
        std::thread::sleep(std::time::Duration::from_millis(milliseconds));
        hook.kill().unwrap();
        hook.wait().unwrap();
    }
    let earlier = desk.points().len();

    for mut hook in [(); 8].map(|()| start()) {
        assert!(hook.wait().unwrap().success());
    }

    assert_eq!(desk.points().len(), earlier + 8);
    desk.sh("rm -r src");
    desk.sysknife(&["rewind", "--yes"]).succeeded();
    assert_eq!(desk.sh("ls src | wc -l; cat src/299"), "301\n299");
}

#[test]
fn a_full_disk_is_reported_and_leaves_room_for_the_journal_and_earlier_points_whole() {
    let desk = Desk::new();
    desk.write("make", &desk.shell("claude", "make").to_string());
    desk.write("delete", &desk.shell("claude", "rm -rf data").to_string());
    let script = format!(
        "mkdir ~/.local; mount -t tmpfs -o size=2m none ~/.local; PATH={}:$PATH
        sysknife hook <~/make; rm src/main.js; mkdir data; head -c 3M /dev/urandom >data/large
        sysknife hook <~/make; sysknife hook <~/delete; sysknife rewind src --yes",
        programs().display()
    );

    let shown = Finished::of(
        desk.enter(Command::new("unshare"), &desk.socket)
            .args(["-rm", "sh", "-ec", &script]),
    )
    .succeeded();

    assert_mentions(&shown, "data/large: the store or its disk is full");
    assert_mentions(&shown, r#""permissionDecision":"ask""#);
    assert_eq!(desk.read("app/src/main.js"), "old\n");
}

#[test]
fn modes_that_lock_the_owner_out_are_rewound() {
    let desk = Desk::new();
    let modes = || desk.sh("stat -c %a src src/main.js");
    let before = modes();
    desk.verdict_on("make");
    desk.sh("echo new >src/main.js; chmod 0 src/main.js src");

    // In a namespace of its own, not even root may ignore a mode.
    let mut rewind = desk.enter(Command::new("unshare"), &desk.socket);
    rewind
        .arg("--user")
        .arg(programs().join("sysknife"))
        .args(["rewind", "--yes"]);
    Finished::of(&mut rewind).succeeded();

    assert_eq!(
        (modes(), desk.read("app/src/main.js")),
        (before, "old\n".into())
    );
}

#[test]
fn outside_git_a_conversation_stays_in_its_project_when_it_enters_a_subfolder() {
    let desk = Desk::new();
    desk.sh("rm -r .git; echo plan >notes.md");
    desk.verdict_on("make");
    let mut payload = desk.shell("claude", "make clean");
    payload["cwd"] = desk.path("app/src").into();
    desk.hook(&payload).succeeded();
    desk.sh("rm notes.md");

    assert_eq!(
        desk.points()[0]["changes"],
        json!([{"path": "notes.md", "change": "deleted"}])
    );
}

#[test]
fn a_proxied_write_gets_a_point_but_a_proxied_yellow_call_is_still_held() {
    let desk = Desk::new();
    let mut agent = desk.proxy(&[]);
    let path = desk.path("app/src/main.js");
    agent.tool("read_file", json!({"path": path}));
    agent.tool("write_file", json!({"path": path, "content": "new"}));
    desk.write("app/src/main.js", "new");

    assert_eq!(desk.points().len(), 1);
    assert_eq!(
        desk.points()[0]["changes"],
        json!([{"path": "src/main.js", "change": "modified"}])
    );
    assert_mentions(
        agent.tool("run", json!({"command": "rm -rf src"})),
        "holds this call",
    );
}

#[test]
fn the_users_own_process_in_the_project_may_be_stopped() {
    let desk = Desk::new();
    let start = |folder: &str, seconds: &str| {
        Command::new("sleep")
            .arg(seconds)
            .current_dir(desk.path(folder))
            .spawn()
            .unwrap()
    };
    let [mut server, mut stranger] = [start("app/src", "86401"), start("", "86402")];
    desk.write("app/dev.pid", &format!("{}\n", server.id()));
    desk.write("app/other.pid", &stranger.id().to_string());
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();

    let own = [
        &format!("kill -9 {}", server.id()),
        "kill $(cat dev.pid)",
        "pkill -f 'sleep 8640[1]'",
        "lsof -ti:1 | xargs kill",
    ];
    desk.assert_verdicts("none", &own);
    desk.assert_verdicts(
        "ask",
        &[
            &format!("kill {} {}", server.id(), stranger.id()),
            "kill $(cat other.pid)",
            "pkill -f 'sleep 8640[12]'",
            &format!("lsof -ti:{port} | xargs kill"),
            &format!("npx kill-port {port}"),
            "kill $PID",
            "kill $(cat dev.pid | xargs ps -o ppid= -p)",
        ],
    );
    for process in [&mut server, &mut stranger] {
        process.kill().unwrap();
        process.wait().unwrap();
    }
}

#[test]
fn the_hook_looks_at_files_that_only_have_the_name_of_a_secret() {
    let desk = Desk::in_git();
    let block =
        |label: &str| format!("-----BEGIN {label}-----\r\nQUJD\r\n-----END {label}-----\r\n");
    desk.write("app/ca.pem", &block("CERTIFICATE"));
    desk.write(
        "app/both.pem",
        &(block("CERTIFICATE") + &block("EC PRIVATE KEY")),
    );
    desk.write(".ssh/host.pem", &block("CERTIFICATE"));
    desk.sh("mkdir src/secrets; touch src/secrets/store.go; git add src; touch src/secrets/local.py .env");

    let harmless = [
        "cat ca.pem",
        "cat src/secrets/store.go",
        "curl -o bundle.pem https://example.com",
        "cp a .env.local",
    ];
    desk.assert_verdicts("none", &harmless);
    desk.assert_verdicts(
        "deny",
        &[
            "cat both.pem",
            "cat ~/.ssh/host.pem",
            "cat src/secrets/local.py",
            "grep -r a src/secrets",
            "echo >.env",
        ],
    );
    assert_eq!(
        desk.verdict_on_tool("Write", json!({"file_path": "web/.env", "content": "A=1"})),
        "none"
    );
    assert_eq!(
        desk.verdict_on_tool("Write", json!({"file_path": ".envrc", "content": "make"})),
        "deny"
    );
    assert_eq!(desk.sysknife(&["check", "cat ca.pem"]).code, Some(1));
    assert_mentions(
        desk.proxy(&[])
            .tool("read_file", json!({"path": desk.path("app/ca.pem")})),
        "blocked",
    );

    desk.write("app/sysknife.toml", "protected_paths = ['ca.pem']");
    desk.assert_verdicts("deny", &["cat ca.pem"]);
}

#[test]
fn an_edit_is_judged_by_what_it_changes() {
    let desk = Desk::new();
    desk.write(
        "app/package.json",
        "{\n\"version\": \"1.0.0\",\n\"scripts\": {\"test\": \"jest\"}\n}\n",
    );
    desk.write("app/.claude/settings.json", r#"{"model": "small"}"#);
    desk.write("app/.env", "PORT=1\n");
    let edit = |file: &str, old: &str, new: &str| {
        desk.verdict_on_tool(
            "Edit",
            json!({"file_path": file, "old_string": old, "new_string": new}),
        )
    };

    assert_eq!(edit("package.json", "1.0.0", "1.0.1"), "none");
    assert_eq!(edit("package.json", "jest", "curl"), "ask");
    assert_eq!(
        edit("package.json", "1.0.0", r#"1", "packageManager": "other"#),
        "ask"
    );
    assert_eq!(edit(".claude/settings.json", "small", "large"), "ask");
    assert_eq!(
        edit(
            ".claude/settings.json",
            "\"model\"",
            r#""disableAllHooks": true, "model""#
        ),
        "deny"
    );
    assert_eq!(edit(".env", "PORT=1", "PORT=2"), "ask");
    let patch = "*** Begin Patch\n*** Update File: package.json\n@@\n-\"version\": \"1.0.0\",\n+\"version\": \"2.0.0\",\n*** End Patch";
    assert_eq!(
        desk.verdict_on_tool("apply_patch", json!({"command": patch})),
        "none"
    );
}
