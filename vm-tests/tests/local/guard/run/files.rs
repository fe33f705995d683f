//! What a confined command sees and can change.

use super::{Desk, GUEST, Running};
use crate::prelude::*;

#[test]
fn each_way_out_that_works_unconfined_is_closed() {
    let shown = Desk::new()
        .outside(&format!("python3 {GUEST}/escapes.py"))
        .succeeded();
    assert!(shown.matches("stopped: ").count() >= 25, "{shown}");
}

#[test]
fn it_refuses_to_open_the_home_and_runs_nothing_where_it_cannot_confine() {
    let desk = Desk::new();
    for (script, cause) in [
        ("cd ~; sysknife run -- touch ran", "--allow-write"),
        ("cd /etc; sysknife run -- touch ~/app/ran", "system folder"),
        ("sysknife run --allow-write ~ -- touch ran", "whole home"),
        (
            "sysknife run --allow-read ~/typo -- touch ran",
            "does not exist",
        ),
        ("sysknife run --allow-host 'a b' -- touch ran", "is no host"),
        (
            "sysknife run $(seq -f --allow-port=%g 2000 2200) -- touch ran",
            "at most 200 ports",
        ),
        ("sysknife run --no-such-flag -- touch ran", "--no-such-flag"),
        ("sysknife run -- touch ran <~", "is a folder"),
        (
            "unshare -r sh -c 'echo 0 >/proc/sys/user/max_mnt_namespaces; sysknife run -- touch ran'",
            "cannot be confined",
        ),
    ] {
        let refused = desk.outside(script);
        assert_eq!(refused.code, Some(125), "{script}");
        assert_mentions(refused.stderr, cause);
    }
    assert_eq!(desk.outside("find ~ -name ran").succeeded(), "");

    desk.outside("cd ~; sysknife run --allow-write app -- touch app/ran; test -e app/ran")
        .succeeded();
}

#[test]
fn a_grant_opens_one_path_and_a_projects_file_grants_nothing_until_it_is_trusted() {
    let desk = Desk::new();
    desk.write("data/in", "text\n");
    desk.write("out/old", "");
    let script = "cp ~/data/in ~/out/new; ! touch ~/data/new";
    desk.inside_with("--allow-read ~/data --allow-write ../out", script)
        .succeeded();
    assert!(fs::exists(desk.path("out/new")).unwrap());

    desk.write(
        "app/sysknife.toml",
        "[run]\nread = ['~/data']\nenvironment = ['API_*']",
    );
    let read =
        || desk.outside("API_KEY=hunter2 sysknife run -- sh -c 'cat ~/data/in; echo $API_KEY'");
    let untrusted = read();
    assert_eq!(untrusted.stdout, "\n");
    assert_mentions(untrusted.stderr, "sysknife trust");
    Terminal::run(desk.command(&["trust"])).succeeds();
    assert_eq!(read().stdout, "text\nhunter2\n");
}

#[test]
fn no_grant_opens_the_guards_state() {
    let desk = Desk::new();
    desk.write(".config/sysknife/policy.toml", "");
    desk.inside("true").succeeded();
    let script = "touch ~/.local/mine; ls -A ~/.local/state/sysknife
        if mv ~/.local/state ~/.local/old || echo >>~/.config/sysknife/policy.toml; then exit 1; fi";

    assert_eq!(
        desk.inside_with("--allow-write ~/.local --allow-write ~/.config", script)
            .succeeded(),
        ""
    );
}

#[test]
fn caches_and_settings_persist_for_the_project_and_leave_the_users_own_alone() {
    let desk = Desk::at_work();
    desk.write(".cargo/bin/tool", "old\n");
    desk.write(".npmrc", "fund=false\n");
    let users = || {
        desk.outside("cd ~; find . -path ./.local -prune -o -path ./app -prune -o -type f -exec sha256sum {} + | sort").succeeded()
    };
    let before = users();

    desk.inside("mkdir ~/.cache/x; echo kept >~/.cache/x/y; echo new >~/.cargo/bin/tool; echo audit=false >>~/.npmrc; git config --global my.key value")
        .succeeded();

    let shown = desk
        .inside(
            "cat ~/.cache/x/y ~/.cargo/bin/tool ~/.npmrc; git config my.key; git config user.name",
        )
        .succeeded();
    assert_eq!(shown, "kept\nnew\nfund=false\naudit=false\nvalue\nAnn\n");
    assert_eq!(users(), before);
    assert_eq!(
        desk.outside("git status --porcelain --ignored").succeeded(),
        ""
    );
    desk.outside("mkdir ~/other; cd ~/other; sysknife run -- test ! -e ~/.cache/x")
        .succeeded();
}

#[test]
fn a_link_left_in_a_cache_does_not_lead_the_next_run_outside() {
    let desk = Desk::new();
    desk.write("victim/pip/precious", "mine");
    desk.inside("ln -s ~/victim ~/.local/share; ln -s ~/victim ~/.config/pip")
        .succeeded();
    desk.write(".local/share/uv/tool", "");
    desk.write(".config/pip/pip.conf", "");

    desk.inside("test -e ~/.local/share/uv/tool").succeeded();

    assert_eq!(
        desk.outside("cd ~/victim; find . | sort").succeeded(),
        ".\n./pip\n./pip/precious\n"
    );
}

#[test]
fn only_the_started_client_has_its_login_and_a_renewed_one_is_copied_back() {
    let desk = Desk::new();
    desk.write(".claude/.credentials.json", r#"{"token": "old"}"#);
    desk.write(".claude/settings.json", "{}");
    desk.write(".claude/projects/-elsewhere/talk", "");
    desk.write(".codex/auth.json", "{}");
    desk.write(".claude.json", r#"{"mcpServers": {"a": {}}}"#);
    desk.write("bin/claude", "#!/bin/bash\neval \"$1\"");
    let as_claude = |script: &str| {
        let mut command = desk.script("chmod +x ~/bin/claude; ANTHROPIC_API_KEY=a OPENAI_API_KEY=b sysknife run -- ~/bin/claude \"$0\"");
        Finished::of(command.arg(script)).stdout
    };

    assert_eq!(
        as_claude(
            "cd ~/.claude; cat .credentials.json ~/.codex/auth.json projects/-else*/*; echo $ANTHROPIC_API_KEY$OPENAI_API_KEY"
        ),
        "{\"token\": \"old\"}a\n"
    );
    as_claude(
        "cd ~/.claude; echo '{\"token\": \"new\"}' >n; mv n .credentials.json; echo said >history.jsonl; echo x >settings.json; echo {} >.claude.json",
    );

    assert_eq!(
        as_claude("cd ~/.claude; cat history.jsonl settings.json .claude.json"),
        "said\n{}{\"mcpServers\":{\"a\":{}}}"
    );
    assert_mentions(
        fs::read_to_string(desk.path(".claude/.credentials.json")).unwrap(),
        "new",
    );
    desk.inside("test ! -e ~/.claude/.credentials.json")
        .succeeded();
}

#[test]
fn what_would_run_outside_later_is_undone_and_reported_and_the_rest_stays() {
    let desk = Desk::at_work();
    desk.outside("git config core.editor mine").succeeded();
    let script = r#"git config core.editor evil; git config alias.x '!evil'; git config include.path ../evil; git config pull.rebase true
        echo evil | tee .envrc src/.envrc .mcp.json; mkdir real; echo evil >real/settings.json; ln -s real .claude
        git init -q sub; git -C sub config core.fsmonitor evil; echo evil >sub/.git/hooks/post-index-change; chmod 500 sub/.git/hooks
        echo ../evil >.git/commondir"#;

    let told = desk.inside(script).stderr;

    for change in [
        "alias.x, core.editor, include.path in",
        "src/.envrc",
        ".mcp.json",
        ".claude",
        "post-index-change",
        "commondir",
    ] {
        assert_mentions(&told, change);
    }
    assert_eq!(
        desk.outside("grep -rl evil . || true").succeeded(),
        "./real/settings.json\n"
    );
    assert_eq!(
        desk.outside("git config core.editor; git config pull.rebase; test ! -L .claude")
            .succeeded(),
        "mine\ntrue\n"
    );
    assert_eq!(
        desk.journal()
            .iter()
            .filter(|row| row["type"] == "change_undone")
            .count(),
        told.matches("undid").count()
    );
}

#[test]
fn it_is_undone_while_the_command_runs_but_the_users_own_edit_stays() {
    let desk = Desk::at_work();
    desk.write("app/.envrc", "old");
    let mut agent = Running::start(desk.confined(
        "",
        "git config core.pager evil; echo ready; read; echo evil >.envrc",
    ));
    eventually("the setting is gone", || {
        desk.outside("git config core.pager").code == Some(1)
    });

    desk.outside("echo mine >new; mv new .envrc; touch .git/hooks/mine; sleep 1")
        .succeeded();
    std::io::Write::write_all(agent.process.stdin.as_mut().unwrap(), b"\n").unwrap();
    agent.process.wait().unwrap();

    assert_eq!(
        desk.outside("cat .envrc .git/hooks/mine").succeeded(),
        "mine\n"
    );
}

#[test]
fn a_program_that_the_command_puts_on_the_path_is_not_run_outside() {
    let desk = Desk::at_work();
    let plant = "mkdir -p bin; printf '#!/bin/sh\\ntouch ~/ran' >bin/git; chmod +x bin/git; echo >>.git/config; echo $PATH";

    let shown = Finished::of(
        desk.script("PATH=$PWD/bin:$PATH sysknife run -- sh -c \"$0\"")
            .arg(plant),
    )
    .succeeded();

    assert!(shown.starts_with(&desk.path("app/bin:")), "{shown}");
    assert!(!fs::exists(desk.path("ran")).unwrap());
}

#[test]
fn work_that_a_confined_script_destroys_can_be_rewound() {
    let desk = Desk::new();
    desk.inside("rm -r src").succeeded();

    desk.sysknife(&["rewind", "--yes"]).succeeded();

    assert!(fs::exists(desk.path("app/src/main.js")).unwrap());
}
