//! `wrap-config` and `snippet`, and their part in `setup` and `doctor`.

use super::*;

const TOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/guest/toy_server.py");
const BACKUP: &str = ".cursor/mcp.json.bak";
const PLAIN: &str = r#"{"mcpServers": {"a": {"command": "npx", "args": ["-y", "x"]}}}"#;

const JSONC: &str = r#"// mine
{
	"inputs": [],
	"servers": {
		"a": {
			"command": "npx", // why
			"args": [
				"-y", // no prompt
				"${workspaceFolder}",
			],
			"env": {"TOKEN": "${input:token}"},
			"cwd": "/srv"
		},
	}
}
"#;
const TOML: &str = r#"# mine
[mcp_servers.a]
command = 'npx' # why
args = [
  "-y", # no prompt
  '${workspaceFolder}',
]
enabled = false

[mcp_servers.a.env]
TOKEN = "x"
"#;
const YAML: &str = r#"# mine
version: 1.2.1
mcpServers:
  a: &usual
    command: npx # why
    args:
      - -y # no prompt
      - '${workspaceFolder}'
    timeout: 5
"#;

impl Home {
    /// With the default socket, which is written into no entry.
    fn wrap(&self, options: &str) -> Finished {
        Finished::of(
            self.command(format!("wrap-config {options}").trim())
                .env_remove("SYSKNIFE_SOCKET"),
        )
    }

    fn snippet(&self, options: &str) -> Finished {
        Finished::of(
            self.command(&format!("snippet {options}"))
                .env_remove("SYSKNIFE_SOCKET"),
        )
    }

    fn edit(&self, name: &str, change: impl Fn(&mut Value)) {
        let mut values = self.json(name);
        change(&mut values);
        self.write(name, &format!("{values:#}"));
    }

    /// As a client would, with a short `PATH`.
    fn start(&self, entry: &Value) -> Command {
        let mut command = Command::new(entry["command"].as_str().unwrap());
        command.args(
            entry["args"]
                .as_array()
                .unwrap()
                .iter()
                .map(|argument| argument.as_str().unwrap()),
        );
        command
            .env_clear()
            .env("HOME", &self.path)
            .env("PATH", "/usr/bin:/bin")
            .current_dir(self.path.join("project"));
        command.envs(
            entry["env"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| (name, value.as_str().unwrap())),
        );
        command
    }
}

fn servers(servers: Value) -> String {
    format!("{:#}\n", json!({"mcpServers": servers}))
}

fn proxied(name: &str, server: &[&str]) -> Value {
    json!({"command": program(), "args": ([&["proxy", "--name", name, "--"], server].concat())})
}

/// Each server's state, or the reason why it was left alone.
fn outcomes(run: Finished) -> Vec<String> {
    let files = run.json()["files"].as_array().unwrap().clone();
    let servers = files
        .iter()
        .flat_map(|file| file["servers"].as_array().unwrap());
    servers
        .map(|server| {
            server
                .get("reason")
                .unwrap_or(&server["state"])
                .as_str()
                .unwrap()
                .into()
        })
        .collect()
}

#[test]
fn a_wrapped_entry_starts_its_server_and_stops_a_red_call() {
    let home = Home::new();
    // It starts only with the entry's own `PATH`, and works only with its variable.
    home.write_script(
        "own/toy",
        &format!("test \"$TOKEN $1\" = 'mine a b' && exec python3 '{TOY}'"),
    );
    let env =
        json!({"PATH": format!("{}/own:/usr/bin:/bin", home.path.display()), "TOKEN": "mine"});
    home.write(
        CURSOR,
        &servers(json!({"-toy": {"command": "toy 'a b'", "env": env}})),
    );
    home.wrap("").succeeded();
    assert_eq!(
        home.json(CURSOR)["mcpServers"]["-toy"]["command"],
        program()
    );

    let mut agent = Agent::connect(home.start(&home.json(CURSOR)["mcpServers"]["-toy"]));
    let mut call = |name, path| {
        agent.request(
            "tools/call",
            json!({"name": name, "arguments": {"path": path}}),
        )
    };
    assert_eq!(call("read_file", "notes.txt")["_meta"], Value::Null);
    assert_eq!(
        call("delete_file", ".env")["_meta"]["sysknife"]["verdict"],
        "block"
    );
    assert_eq!(home.read("received").matches("tools/call").count(), 1);
    assert_mentions(home.run("log").stdout, "-toy");
}

#[test]
fn the_usual_files_are_wrapped_once_and_come_back_as_they_were() {
    let claude = json!({"mcpServers": {}, "projects": {"/srv/a~b": {"mcpServers": {"a": {"command": "x"}}}}});
    let cline = json!({"a": {"transport": {"type": "stdio", "command": "x"}, "disabled": true}});
    let home = Home::with(".claude.json", &claude.to_string());
    home.write(
        ".cline/data/settings/cline_mcp_settings.json",
        &servers(cline),
    );
    home.write(
        "project/opencode.jsonc",
        r#"{"mcp": {"a": {"type": "local", "command": ["x", "y"]}}}"#,
    );
    for (name, text) in [
        (".config/Code/User/mcp.json", JSONC),
        (CODEX, TOML),
        (LIBRECHAT, YAML),
        ("project/.mcp.json", PLAIN),
    ] {
        home.write(name, text);
    }
    let before = home.files();

    assert_eq!(outcomes(home.wrap("--json --dry-run")), ["wrapped"; 7]);
    assert_eq!(home.files(), before);
    assert_eq!(outcomes(home.wrap("--json")), ["wrapped"; 7]);
    assert_eq!(
        home.json(".claude.json")["projects"]["/srv/a~b"]["mcpServers"]["a"],
        proxied("a", &["x"])
    );
    assert_eq!(
        home.json("project/opencode.jsonc")["mcp"]["a"]["command"],
        json!([program(), "proxy", "--name", "a", "--", "x", "y"])
    );
    let wrapped = home.files();
    assert_eq!(outcomes(home.wrap("--json")), ["unchanged"; 7]);
    assert_eq!(home.files(), wrapped);
    assert_eq!(outcomes(home.wrap("--json --undo")), ["unwrapped"; 7]);
    assert_eq!(home.files(), before);
}

#[test]
fn a_file_of_any_name_keeps_its_comments_and_line_ends_even_without_its_backup() {
    let flow = "mcpServers:\n  a:\n    command: \"npx\" # why\n    args: [-y, x] # no prompt\n";
    let inline = "[mcp_servers]\na = { command = \"npx\", args = [\"-y\"] } # why, no prompt\n";
    for text in [JSONC, TOML, YAML, flow, inline] {
        for text in [
            text.to_owned(),
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
        ] {
            let home = Home::with("project/servers.conf", &text);
            assert_eq!(
                outcomes(home.wrap("servers.conf --json")),
                ["wrapped"],
                "{text}"
            );
            let wrapped = home.read("project/servers.conf");
            for kept in ["why", "no prompt", &program()] {
                assert_mentions(&wrapped, kept);
            }
            assert_eq!(home.read("project/servers.conf.bak"), text);

            fs::remove_file(home.path.join("project/servers.conf.bak")).unwrap();
            home.wrap("servers.conf --undo").succeeded();
            assert_eq!(home.read("project/servers.conf"), text);
        }
    }
}

#[test]
fn an_entry_on_one_line_keeps_its_spacing() {
    let home = Home::with(CURSOR, PLAIN);
    home.wrap("").succeeded();
    assert_mentions(
        home.read(CURSOR),
        r#""args": ["proxy", "--name", "a", "--", "npx", "-y", "x"]"#,
    );
}

#[test]
fn a_link_and_a_mode_survive_and_the_backup_has_that_mode() {
    let home = Home::with("dotfiles/mcp.json", PLAIN);
    home.chmod("dotfiles/mcp.json", 0o640);
    symlink("../dotfiles/mcp.json", home.path.join("project/.mcp.json")).unwrap();
    home.wrap("").succeeded();
    assert_eq!(
        home.json("dotfiles/mcp.json")["mcpServers"]["a"],
        proxied("a", &["npx", "-y", "x"])
    );
    assert_eq!(
        [
            home.mode("dotfiles/mcp.json"),
            home.mode("project/.mcp.json.bak")
        ],
        [0o640; 2]
    );
}

#[test]
fn later_servers_are_wrapped_and_later_edits_outlast_the_undo() {
    let original =
        servers(json!({"a": {"command": "npx -y x"}, "b": {"command": "b", "args": []}}));
    let home = Home::with(CURSOR, &original);
    home.wrap("").succeeded();
    home.edit(CURSOR, |config| {
        config["mcpServers"]["c"] = json!({"command": "c", "args": ["--port", 80]});
        config["mcpServers"]["a"]["env"] = json!({"A": "1"});
    });
    assert_eq!(
        outcomes(home.wrap("--json")),
        ["unchanged", "unchanged", "wrapped"]
    );
    assert_eq!(home.read(BACKUP), original);

    home.wrap("--undo").succeeded();
    let expected = json!({
        "a": {"command": "npx -y x", "env": {"A": "1"}},
        "b": {"command": "b", "args": []},
        "c": {"command": "c", "args": ["--port", 80]},
    });
    assert_eq!(home.json(CURSOR)["mcpServers"], expected);
}

#[test]
fn a_comment_added_later_outlasts_the_undo() {
    let home = Home::with(CURSOR, PLAIN);
    home.wrap("").succeeded();
    home.write(CURSOR, &format!("// later\n{}", home.read(CURSOR)));
    home.wrap("--undo").succeeded();
    assert_eq!(
        serde_json::from_str::<Value>(home.read(CURSOR).strip_prefix("// later\n").unwrap())
            .unwrap(),
        home.json(BACKUP)
    );
}

#[test]
fn somebody_elses_backup_steps_aside_and_comes_back() {
    for theirs in ["last week's", PLAIN] {
        let home = Home::with(CURSOR, PLAIN);
        home.write(BACKUP, theirs);
        let before = home.files();
        let moved = home.wrap("--json").json()["files"][0]["moved_aside"].clone();
        assert_eq!(
            [home.read(BACKUP), home.read(moved.as_str().unwrap())],
            [PLAIN, theirs]
        );
        home.wrap("--undo").succeeded();
        assert_eq!(home.files(), before);
    }
}

#[test]
fn a_command_is_split_only_where_it_is_no_path() {
    let home = Home::new();
    let spaced = home.write_script("my tools/a -b", "");
    for (command, expected) in [
        (&*spaced, Ok(vec![&*spaced])),
        ("/opt/My App/server", Ok(vec!["/opt/My App/server"])),
        (
            "npx -y 'a b' ${HOME}",
            Ok(vec!["npx", "-y", "a b", "${HOME}"]),
        ),
        (
            "${HOME}/bin/x --stdio",
            Ok(vec!["${HOME}/bin/x", "--stdio"]),
        ),
        ("/bin/sh run.sh", Ok(vec!["/bin/sh", "run.sh"])),
        ("${HOME}/my tools/x", Err("may be a path")),
        ("cd x && node y", Err("for a shell")),
        ("KEY=1 node y", Err("for a shell")),
        ("", Err("empty")),
    ] {
        let text = servers(json!({"a": {"command": command}}));
        home.write(CURSOR, &text);
        let outcome = outcomes(home.wrap("--json")).remove(0);
        match expected {
            Ok(words) => assert_eq!(home.json(CURSOR)["mcpServers"]["a"], proxied("a", &words)),
            Err(reason) => assert!(
                outcome.contains(reason) && home.read(CURSOR) == text,
                "{command}: {outcome}"
            ),
        }
    }
}

#[test]
fn a_stale_path_fails_the_doctor_until_it_is_repaired_and_no_server_is_started() {
    let home = Home::new();
    let spy = home.write_script("spy", &format!(": >{}/started", home.path.display()));
    let own = json!({"command": program(), "args": ["mcp"]});
    let mut tasked =
        json!({"command": "/gone/sysknife", "args": ["proxy", "--task", "t.json", "--", spy]});
    home.write(
        CURSOR,
        &servers(json!({"sysknife": own, "a": tasked, "b": {"command": spy}})),
    );
    assert_eq!(home.finding("proxy")["status"], "fail");
    assert_mentions(
        home.finding("proxy"),
        "/gone/sysknife is gone, so a cannot start",
    );

    assert_eq!(outcomes(home.wrap("--json --server a")), ["repaired"]);
    assert_eq!(home.finding("proxy")["status"], "ok");
    assert_mentions(
        home.finding("proxy"),
        "behind the proxy: a; not behind the proxy: b",
    );
    assert!(!home.path.join("started").exists());

    assert_eq!(
        outcomes(home.wrap("--json")),
        ["it is sysknife's own server", "unchanged", "wrapped"]
    );
    assert_mentions(&outcomes(home.wrap("--json --undo"))[1], "has a task");
    tasked["command"] = program().into();
    assert_eq!(
        home.json(CURSOR)["mcpServers"],
        json!({"sysknife": own, "a": tasked, "b": {"command": spy}})
    );
}

#[test]
fn a_broken_file_is_left_alone_and_the_others_are_wrapped() {
    for broken in [
        "{\n\"mcpServers\": {,}}",
        "{\"mcpServers\": {\"a\": {\"command\": \"x\",\n\"command\": \"y\"}}}",
    ] {
        let home = Home::with(CURSOR, broken);
        home.write(CODEX, TOML);
        assert_mentions(home.wrap("").failed(), "line 2");
        assert_eq!(home.read(CURSOR), broken);
        assert!(!home.path.join(BACKUP).exists());
        assert_mentions(home.read(CODEX), "proxy");
    }
    assert_mentions(
        Home::new().wrap("missing.json").failed(),
        "there is no file",
    );
    assert_mentions(
        Home::with(CURSOR, PLAIN).wrap("--server b").failed(),
        "no server is named b",
    );
}

#[test]
fn a_project_file_that_git_tracks_is_wrapped_only_by_name() {
    let home = Home::with("project/.mcp.json", PLAIN);
    for args in [&["init", "-q"][..], &["add", ".mcp.json"]] {
        Finished::of(
            Command::new("git")
                .args(args)
                .current_dir(home.path.join("project")),
        )
        .succeeded();
    }
    let wrap = |line| Finished::of(home.command(line).env("PATH", "/usr/bin:/bin")).succeeded();
    assert_mentions(wrap("wrap-config"), "git tracks this file");
    assert_eq!(home.read("project/.mcp.json"), PLAIN);
    let said = wrap("wrap-config .mcp.json");
    for words in ["a: wrapped", "do not commit"] {
        assert_mentions(&said, words);
    }
    wrap("wrap-config --undo");
    assert_eq!(home.read("project/.mcp.json"), PLAIN);
}

#[test]
fn a_remote_server_is_wrapped_on_request_and_gets_its_token_through_the_environment() {
    let home = Home::new();
    let mut server = Agent::spawn(home.start(
        &json!({"command": program(), "args": ["proxy", "--listen", "0", "--", "python3", TOY]}),
    ));
    let address = server.next_line();
    let (url, token) = address.trim().split_once("?token=").unwrap();
    let original = servers(json!({
        "header": {"type": "http", "url": url, "headers": {"Authorization": format!("Bearer {token}")}},
        "query": {"serverUrl": address.trim()},
        "login": {"url": url, "oauth": {"clientId": "x"}},
    }));
    home.write(CURSOR, &original);

    assert_mentions(home.wrap("").succeeded(), "`wrap-config --remote` wraps it");
    assert_eq!(home.read(CURSOR), original);
    assert_omits(home.wrap("--remote --dry-run").succeeded(), token);
    assert_mentions(&outcomes(home.wrap("--remote --json"))[2], "logs in");
    let answers = ["header", "query"].map(|name| {
        let entry = home.json(CURSOR)["mcpServers"][name].clone();
        assert!(!entry["args"].to_string().contains(token));
        Agent::connect(home.start(&entry))
            .request("tools/call", json!({"name": "echo", "arguments": {}}))
    });
    server.kill();
    assert_eq!(
        home.read("received").matches("tools/call").count(),
        2,
        "{answers:?}"
    );
    home.wrap("--undo").succeeded();
    assert_eq!(home.read(CURSOR), original);
}

#[test]
fn a_remote_server_comes_back_without_the_backup() {
    let url = "https://example.org/mcp";
    let codex = json!({"url": url, "bearer_token_env_var": "T", "http_headers": {"A": "1"}, "env_http_headers": {"B": "U"}});
    for (list, entry, expected) in [
        (
            "mcpServers",
            json!({"httpUrl": url, "headers": {"A": "$T"}, "timeout": 5}),
            r#""SYSKNIFE_HEADER_1":"$T""#,
        ),
        (
            "servers",
            json!({"type": "sse", "url": "${input:url}", "headers": {}, "env": {}}),
            r#""type":"stdio""#,
        ),
        (
            "mcp",
            json!({"type": "remote", "url": url, "oauth": false}),
            r#""type":"local","command":["#,
        ),
        (
            "mcp_servers",
            codex,
            r#""Authorization: Bearer ${T}","--header","B: ${U}"],"env_vars":["T","U"]"#,
        ),
    ] {
        let original = json!({list: {"a": entry}});
        let home = Home::with(CURSOR, &original.to_string());
        home.wrap("--remote").succeeded();
        assert_mentions(home.json(CURSOR), expected);
        fs::remove_file(home.path.join(BACKUP)).unwrap();
        home.wrap("--undo").succeeded();
        assert_eq!(home.json(CURSOR), original);
    }
}

#[test]
fn the_diff_hides_tokens_among_the_arguments() {
    let args = [
        "--api-key",
        "secret-one",
        "--token=secret-two",
        "postgres://me:secret-three@db/x",
        "/srv/shown",
    ];
    let home = Home::with(
        CURSOR,
        &json!({"mcpServers": {"a": {"command": "x", "args": args}}}).to_string(),
    );
    let shown = home.wrap("--dry-run").succeeded();
    assert!(
        shown.contains("/srv/shown") && !shown.contains("secret-"),
        "{shown}"
    );
}

#[test]
fn setup_wraps_only_if_asked_and_its_removal_unwraps() {
    let home = Home::with(CURSOR, PLAIN);
    let before = home.files();
    assert_mentions(home.run("setup --yes").succeeded(), "sysknife wrap-config");
    assert_mentions(
        home.answering("setup", "y\n").succeeded(),
        "sysknife wrap-config",
    );
    assert_eq!(home.json(CURSOR)["mcpServers"]["a"]["command"], "npx");

    assert_eq!(
        home.run("setup --yes --wrap --json").json()["wrapping"][0]["state"],
        "changed"
    );
    home.run("setup --yes --remove --only-hook").succeeded();
    assert_eq!(home.json(CURSOR)["mcpServers"]["a"]["command"], program());
    home.run("setup --yes --remove").succeeded();
    assert_eq!(home.files(), before);
}

#[test]
fn setup_offers_to_wrap_at_a_terminal() {
    let home = Home::with(CURSOR, PLAIN);
    home.run("setup --yes").succeeded();
    for (answer, command) in [("n", "npx".into()), ("y", program())] {
        let mut terminal = Terminal::run(home.command("setup"));
        terminal.wait_for("Put the proxy in front of these servers? [y/N]");
        terminal.type_line(answer).succeeds();
        assert_eq!(home.json(CURSOR)["mcpServers"]["a"]["command"], command);
    }
}

#[test]
fn a_snippet_is_a_wrapped_entry_with_absolute_paths() {
    let home = Home::new();
    let project = home.path.join("project").display().to_string();
    let script = home.write_script("project/run", "");
    for (options, name, server) in [
        (
            "--tool filesystem",
            "filesystem",
            &[
                "npx",
                "-y",
                "@modelcontextprotocol/server-filesystem",
                &project,
            ][..],
        ),
        (
            "--tool git --path ~/project/",
            "git",
            &["uvx", "mcp-server-git", "--repository", &project],
        ),
        (
            "--tool custom --name x --cmd ./run --args -y --json . --args b",
            "x",
            &[&script, "-y", "--json", &project, "b"],
        ),
    ] {
        assert_eq!(
            home.snippet(options).json(),
            json!({"mcpServers": {name: proxied(name, server)}})
        );
    }
    assert_mentions(home.snippet("--tool bash").stderr, "uvx is not installed");
    home.write_script("bin/uvx", "");
    let path = format!("{}/bin:/usr/local/bin:/usr/bin:/bin", home.path.display());
    assert_eq!(
        home.snippet("--tool bash").json()["mcpServers"]["bash"]["env"]["PATH"],
        path
    );
    assert_mentions(home.snippet("--tool custom").failed(), "needs its program");
    assert_mentions(
        home.snippet("--tool git --cmd x").failed(),
        "has a command of its own",
    );
}

#[test]
fn undoing_a_remote_server_of_codex_restores_its_bytes_and_removes_the_backup() {
    const CODEX: &str = ".codex/config.toml";
    let original = "model = \"m\"\n\n[mcp_servers.issues]\nurl = \"https://example.org/mcp\" # hosted\n\
                    bearer_token_env_var = \"T\"\nstartup_timeout_sec = 20\nhttp_headers = { Z = \"1\", A = \"2\" }\n\n\
                    [mcp_servers.docs]\nurl = \"https://example.org/docs\"\nenabled = true\n";
    let home = Home::with(CODEX, original);

    home.wrap("--remote").succeeded();
    assert_mentions(home.read(CODEX), "--url");
    home.wrap("--undo").succeeded();

    assert_eq!(home.read(CODEX), original);
    assert!(!home.path.join(".codex/config.toml.bak").exists());
}
