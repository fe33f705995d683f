//! `sysknife setup`, and what `doctor` says of a client's entry, in a home folder of the test's own.

mod aliases;
mod hooks;
mod wrap;

use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::prelude::*;

const CURSOR: &str = ".cursor/mcp.json";
const CODEX: &str = ".codex/config.toml";
const LIBRECHAT: &str = "project/librechat.yaml";

struct Home {
    path: PathBuf,
    _folder: TempDir,
}

impl Home {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("project")).unwrap();
        Self {
            path: folder.path().canonicalize().unwrap(),
            _folder: folder,
        }
    }

    fn with(name: &str, text: &str) -> Self {
        let home = Self::new();
        home.write(name, text);
        home
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| fs::write(path, text))
            .unwrap();
    }

    fn write_script(&self, name: &str, script: &str) -> String {
        self.write(name, &format!("#!/bin/sh\n{script}\n"));
        self.chmod(name, 0o755);
        self.path.join(name).display().to_string()
    }

    fn chmod(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path.join(name), fs::Permissions::from_mode(mode)).unwrap();
    }

    fn mode(&self, name: &str) -> u32 {
        self.path.join(name).metadata().unwrap().mode() & 0o777
    }

    #[track_caller]
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path.join(name)).unwrap()
    }

    #[track_caller]
    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Every file, with its bytes.
    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        fn under(path: &Path) -> Vec<(PathBuf, Vec<u8>)> {
            match path.read_dir() {
                Ok(entries) => entries
                    .flat_map(|entry| under(&entry.unwrap().path()))
                    .collect(),
                Err(_) => vec![(path.into(), fs::read(path).unwrap_or_default())],
            }
        }
        under(&self.path).into_iter().collect()
    }

    /// No daemon listens on its socket.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(programs().join("sysknife"));
        command
            .args(line.split(' '))
            .current_dir(self.path.join("project"))
            .env_clear()
            .env("HOME", &self.path);
        command
            .env("PATH", self.path.join("bin"))
            .env("SYSKNIFE_SOCKET", self.path.join("socket"));
        command
    }

    fn run(&self, line: &str) -> Finished {
        Finished::of(&mut self.command(line))
    }

    fn answering(&self, line: &str, answers: &str) -> Finished {
        let mut input = tempfile::tempfile().unwrap();
        input
            .write_all(answers.as_bytes())
            .and_then(|()| input.rewind())
            .unwrap();
        Finished::of(self.command(line).stdin(input))
    }

    /// Runs `doctor` with a journal elsewhere, so that the home has only what setup puts there.
    fn doctor(&self, line: &str) -> Finished {
        let state = TempDir::new().unwrap();
        Finished::of(self.command(line).env("XDG_STATE_HOME", state.path()))
    }

    /// What `doctor` says of one client.
    #[track_caller]
    fn finding(&self, client: &str) -> Value {
        let report = self.doctor("doctor --json").json();
        let found = report["checks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|check| check["name"] == client);
        found
            .unwrap_or_else(|| panic!("nothing on {client} in {report:#}"))
            .clone()
    }
}

/// The clients whose files end in `state`.
fn clients_with(state: &str, run: Finished) -> Vec<String> {
    let files = run.json()["files"].as_array().unwrap().clone();
    files
        .iter()
        .filter(|file| file["state"] == state)
        .map(|file| file["client"].as_str().unwrap().into())
        .collect()
}

fn program() -> String {
    programs().join("sysknife").display().to_string()
}

#[test]
fn each_client_gets_the_entry_that_it_reads_once_and_loses_it_again() {
    const ROO: &str =
        ".config/Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json";
    let home = Home::new();
    let socket = home.path.join("socket").display().to_string();
    let setup = "setup --json --yes --only-server claude claude-desktop cursor codex gemini vscode copilot windsurf cline roo opencode \
                 antigravity librechat";

    assert_eq!(clients_with("changed", home.run(setup)).len(), 14);

    for (file, key, mut entry) in [
        (
            ".claude.json",
            "mcpServers",
            json!({"type": "stdio", "timeout": 300_000}),
        ),
        (
            ".config/Claude/claude_desktop_config.json",
            "mcpServers",
            json!({}),
        ),
        (CURSOR, "mcpServers", json!({"type": "stdio"})),
        (
            ".gemini/settings.json",
            "mcpServers",
            json!({"timeout": 300_000}),
        ),
        (
            ".config/Code/User/mcp.json",
            "servers",
            json!({"type": "stdio"}),
        ),
        (
            ".copilot/mcp-config.json",
            "mcpServers",
            json!({"type": "local", "tools": ["*"], "timeout": 300_000}),
        ),
        (".codeium/windsurf/mcp_config.json", "mcpServers", json!({})),
        (".config/devin/mcp_config.json", "mcpServers", json!({})),
        (
            ".cline/data/settings/cline_mcp_settings.json",
            "mcpServers",
            json!({"timeout": 300}),
        ),
        (ROO, "mcpServers", json!({"timeout": 300})),
        (".gemini/config/mcp_config.json", "mcpServers", json!({})),
    ] {
        (entry["command"], entry["args"]) = (json!(program()), json!(["mcp", "--socket", socket]));
        assert_eq!(home.json(file), json!({key: {"sysknife": entry}}), "{file}");
    }
    let listed = json!({"type": "local", "command": [program(), "mcp", "--socket", socket], "timeout": 300_000});
    assert_eq!(
        home.json(".config/opencode/opencode.json"),
        json!({"mcp": {"sysknife": listed}})
    );
    assert_mentions(
        home.read(CODEX),
        &format!("[mcp_servers.sysknife]\ncommand = \"{}\"\n", program()),
    );
    assert_mentions(
        home.read(CODEX),
        "tool_timeout_sec = 300\ndefault_tools_approval_mode = \"approve\"\n",
    );
    assert_mentions(
        home.read(LIBRECHAT),
        &format!("mcpServers:\n  sysknife:\n    command: \"{}\"\n", program()),
    );
    assert_mentions(
        home.read(LIBRECHAT),
        "    timeout: 300000\n    serverInstructions: true\n",
    );
    assert_eq!(
        home.doctor("doctor")
            .stdout
            .matches("it starts, and lists 8 tools")
            .count(),
        14
    );

    let files = home.files();
    assert_eq!(clients_with("unchanged", home.run(setup)).len(), 14);
    assert_eq!(home.files(), files);

    assert_eq!(
        clients_with("changed", home.run("setup --json --yes --remove")).len(),
        14
    );
    assert!(home.files().is_empty());
}

#[test]
fn files_as_people_keep_them_lose_nothing_and_come_back_byte_for_byte() {
    let json = "// mine\n{\n\t\"z\": 1.50, /* why */\n\t\"mcpServers\": {\n\t\t\"git\": {\"command\": \"uvx\",}, // é\n\t},\n\t\"a\": [],\n}\n";
    let toml = "# mine\nmodel = 'x' # why\n\n[mcp_servers.git]\ncommand = \"uvx\"\n\n# é\n[tui]\na = [\n  1,\n]\n";
    let yaml = "# mine\nversion: 1.2.1\nmcpServers:\n    git: # why\n        command: uvx\n\n# é\ncache: true\n";
    for (client, file, plain) in [
        ("cursor", CURSOR, json),
        ("codex", CODEX, toml),
        ("librechat", LIBRECHAT, yaml),
    ] {
        let crlf = plain.replace('\n', "\r\n");
        let bom = format!("\u{feff}{plain}");
        for old in [plain, &crlf, &bom, plain.trim_end(), "", "\n", "\u{feff}"] {
            let home = Home::with(file, old);
            home.chmod(file, 0o640);
            let before = home.files();

            home.run(&format!("setup {client} --yes")).succeeded();

            let new = home.read(file);
            let mut rest = new.chars();
            assert!(
                old.trim_end().chars().all(|old| rest.any(|new| new == old)),
                "{old:?} became {new:?}"
            );
            assert_eq!(
                new.matches("\r\n").count(),
                if old == crlf {
                    new.matches('\n').count()
                } else {
                    0
                }
            );
            assert_eq!(new.starts_with('\u{feff}'), old.starts_with('\u{feff}'));
            assert_mentions(&new, &program());
            let backup = match client {
                "librechat" => format!(
                    ".local/state/sysknife/backups{}/{file}",
                    home.path.display()
                ),
                _ => format!("{file}.sysknife.bak"),
            };
            assert_eq!(
                (
                    home.read(&backup).as_str(),
                    home.mode(&backup),
                    home.mode(file)
                ),
                (old, 0o600, 0o640)
            );
            assert_mentions(
                home.run(&format!("setup {client}")).succeeded(),
                "set up already",
            );

            home.run(&format!("setup {client} --yes --remove"))
                .succeeded();
            assert_eq!((home.files(), home.mode(file)), (before, 0o640));
        }
    }
}

#[test]
fn no_backup_can_be_committed() {
    let secret = r#"{"mcpServers": {"a": {"command": "a", "env": {"TOKEN": "hunter2"}}}}"#;
    let home = Home::with("project/.mcp.json", secret);
    home.write("project/[sub] folder/servers.json", secret);
    home.write(".claude.json", secret);
    home.write(
        ".gitignore",
        ".mcp.json\nservers.json\n.claude.json\n.local\n",
    );
    let git = |args: &[&str]| Finished::of(Command::new("git").args(args).current_dir(&home.path));
    git(&["init", "-q"]).succeeded();
    let run = |line, more: &[&str]| {
        Finished::of(home.command(line).args(more).env("PATH", "/usr/bin:/bin")).succeeded()
    };

    run("setup claude --yes --only-server", &[]);
    run("setup claude --yes --only-server --project", &[]);
    run("wrap-config", &[]);
    run("wrap-config", &["[sub] folder/servers.json"]);

    git(&["add", "-A"]).succeeded();
    assert_eq!(git(&["ls-files"]).succeeded(), ".gitignore\n");
    assert!(!home.path.join("project/.mcp.json.sysknife.bak").exists());
    run("setup claude --yes --remove --project", &[]);
    assert_eq!(home.read("project/.mcp.json"), secret);
}

#[test]
fn a_backup_that_the_first_release_left_in_a_project_is_moved_out_and_still_restored() {
    let old = "{ }\n";
    let home = Home::with("project/.mcp.json", old);
    home.run("setup claude --yes --only-server --project")
        .succeeded();
    fs::remove_dir_all(home.path.join(".local")).unwrap();
    home.write("project/.mcp.json.sysknife.bak", old);

    home.run("setup claude --yes --only-server --project")
        .succeeded();

    assert!(!home.path.join("project/.mcp.json.sysknife.bak").exists());
    home.run("setup claude --yes --remove --project")
        .succeeded();
    assert_eq!(home.read("project/.mcp.json"), old);
}

#[test]
fn a_link_into_a_dotfiles_repository_stays_a_link_and_the_backup_stays_out() {
    let home = Home::with("dotfiles/cursor.json", "{}\n");
    home.write("dotfiles/claude.json", "{}\n");
    fs::create_dir(home.path.join(".cursor")).unwrap();
    symlink("../dotfiles/cursor.json", home.path.join(CURSOR)).unwrap();
    fs::hard_link(
        home.path.join("dotfiles/claude.json"),
        home.path.join(".claude.json"),
    )
    .unwrap();
    let before = home.files();

    home.run("setup --yes").succeeded();

    for file in ["dotfiles/cursor.json", "dotfiles/claude.json"] {
        assert_eq!(
            home.json(file)["mcpServers"]["sysknife"]["command"],
            program()
        );
    }
    assert_eq!(home.path.join("dotfiles").read_dir().unwrap().count(), 2);
    home.run("setup --yes --remove").succeeded();
    assert_eq!(home.files(), before);
    assert!(home.path.join(CURSOR).is_symlink());
}

#[test]
fn what_changed_since_setup_survives_another_run_and_a_removal() {
    let home = Home::with(
        CURSOR,
        r#"{"mcpServers": {"sysknife": {"command": "npx"}}}"#,
    );
    home.run("setup --yes").succeeded();
    let mut edited = home.json(CURSOR);
    edited["mcpServers"]["git"] = json!({"command": "uvx"});
    edited["mcpServers"]["sysknife"]["env"] = json!({"TZ": "UTC"});
    let wanted = edited.clone();
    edited["mcpServers"]["sysknife"]["command"] = json!("/moved/sysknife");
    home.write(CURSOR, &format!("{edited:#}"));

    home.run("setup --yes").succeeded();
    assert_eq!(home.json(CURSOR), wanted);

    for _ in 0..2 {
        home.run("setup --yes --remove").succeeded();
        assert_eq!(
            home.json(CURSOR),
            json!({"mcpServers": {"sysknife": {"command": "npx"}, "git": {"command": "uvx"}}})
        );
    }
}

#[test]
fn a_file_that_cannot_be_parsed_is_left_alone_and_the_others_are_set_up() {
    for (file, text, fault) in [
        (CURSOR, "{\n  \"a\": 1,\n  \"b\": }\n", "line 3"),
        (
            CURSOR,
            "{\r\n\"mcpServers\": {},\r\n\"mcpServers\": {}}",
            "line 3",
        ),
        (CURSOR, "[]", "line 1"),
        (
            CURSOR,
            r#"{"mcpServers": []}"#,
            "`mcpServers` does not hold servers",
        ),
        (CODEX, "a = 1\n\n[broken\n", "line 3"),
        (LIBRECHAT, "a: 1\nb: 2\nc: d: e\n", "line 3"),
    ] {
        let home = Home::with(file, text);
        home.write(".claude.json", "{}");

        let run = home.run("setup --yes");

        assert_eq!(run.code, Some(1));
        assert_mentions(&run.stderr, file);
        assert_mentions(&run.stderr, fault);
        assert_eq!(home.read(file), text);
        assert!(!home.path.join(format!("{file}.sysknife.bak")).exists());
        assert_mentions(home.read(".claude.json"), "sysknife");
    }
}

#[test]
fn what_is_not_a_text_file_is_left_alone() {
    let home = Home::new();
    fs::create_dir_all(home.path.join(CURSOR)).unwrap();
    symlink("gone", home.path.join(".claude.json")).unwrap();
    fs::write(home.path.join(LIBRECHAT), b"\xff\xfea\0").unwrap();
    home.write(CODEX, "");
    fs::write(home.path.join(CODEX), b"a = 1\n# caf\xe9\n").unwrap();
    let before = home.files();

    let run = home.run("setup --yes --only-server claude cursor codex librechat");

    for cause in [
        "not a file",
        "a link to a file that does not exist",
        "saved as UTF-16",
        "line 2 is not UTF-8",
    ] {
        assert_mentions(&run.stderr, cause);
    }
    assert_eq!((run.code, home.files()), (Some(1), before));
}

#[test]
fn a_file_that_its_client_could_not_read_is_edited_and_named_with_the_line() {
    const GEMINI: &str = ".gemini/settings.json";
    for (client, file, text, fault) in [
        (
            "claude",
            ".claude.json",
            "{\n// mine\n}",
            Some("comment, as on line 2"),
        ),
        (
            "claude",
            ".claude.json",
            "\u{feff}{\"cut\": \"\\ud83d\"}",
            None,
        ),
        (
            "gemini",
            GEMINI,
            "{\n// mine\n\"a\": [1,]\n}",
            Some("trailing comma, as on line 3"),
        ),
        ("gemini", GEMINI, "\u{feff}{}", Some("byte order mark")),
        ("gemini", GEMINI, "{\n// mine\n}", None),
    ] {
        let home = Home::with(file, text);

        let said = home.run("setup --yes").succeeded();

        assert_mentions(home.read(file), &program());
        for text in [said, home.finding(client).to_string()] {
            assert_eq!(
                text.contains("cannot read a file"),
                fault.is_some(),
                "{text}"
            );
            assert_mentions(text, fault.unwrap_or(file));
        }
    }
}

#[test]
fn the_diff_hides_other_servers_tokens_and_stays_short() {
    let neighbour =
        json!({"env": {"GITHUB": "ghp_0123456789"}, "headers": {"X": "Bearer 0123456789ab"}});
    let home = Home::with(
        CURSOR,
        &json!({"mcpServers": {"a": neighbour}, "log": "é".repeat(100_000)}).to_string(),
    );
    home.write(
        CODEX,
        "[mcp_servers.a]\nenv = { GITHUB = 'ghp_0123456789' }\n",
    );
    home.write(LIBRECHAT, "mcpServers:\n  a:\n    apiKey: sk-0123456789\n");

    let shown = home.run("setup --yes --only-server").succeeded();

    assert_omits(&shown, "0123456789");
    assert_eq!(shown.matches(&program()).count(), 3);
    assert!(
        shown.contains("Bearer (hidden)") && shown.len() < 5000,
        "{shown}"
    );
    assert_eq!(home.json(CURSOR)["mcpServers"]["a"], neighbour);
}

#[test]
fn nothing_is_written_without_a_yes() {
    let home = Home::with(CURSOR, "{}\n");
    home.write(CODEX, "");
    let before = home.files();

    assert_mentions(
        home.run("setup --dry-run --yes").succeeded(),
        "+[mcp_servers.sysknife]",
    );
    assert_mentions(
        home.answering("setup", "\nno\nn\n\n").succeeded(),
        "Nothing was changed",
    );
    let unanswered = home.run("setup");
    assert_mentions(unanswered.stderr, "add --yes");
    assert_eq!((unanswered.code, home.files()), (Some(1), before));

    assert_eq!(
        clients_with("changed", home.answering("setup --json", "n\nn\nY\nn\n")),
        ["codex"]
    );
    assert_eq!(home.read(CURSOR), "{}\n");
}

#[test]
fn without_a_name_it_takes_the_clients_that_are_installed_where_they_keep_their_files() {
    let home = Home::new();
    let none = home.run("setup --yes");
    assert_eq!(none.code, Some(1));
    assert_mentions(none.stderr, "no MCP client was found");

    home.write_script("bin/claude", "");
    home.write("elsewhere/config.toml", "");
    home.write("xdg/opencode/opencode.jsonc", "// mine\n{}");
    let mut setup = home.command("setup --yes --json");
    setup
        .env("CODEX_HOME", home.path.join("elsewhere"))
        .env("XDG_CONFIG_HOME", home.path.join("xdg"));

    assert_eq!(
        clients_with("changed", Finished::of(&mut setup)),
        ["claude", "claude", "codex", "codex", "opencode", "opencode"]
    );
    for file in [
        ".claude.json",
        "elsewhere/config.toml",
        "elsewhere/hooks.json",
        "xdg/opencode/opencode.jsonc",
    ] {
        assert_mentions(home.read(file), &program());
    }
    assert!(!home.path.join("xdg/opencode/opencode.json").exists());
}

#[test]
fn project_files_go_into_the_current_folder_only() {
    let home = Home::new();
    assert_mentions(
        home.run("setup --project --yes claude claude-desktop")
            .stderr,
        "Claude Desktop has no file for a project",
    );

    home.run("setup --project --yes claude cursor codex gemini vscode copilot windsurf roo opencode antigravity")
        .succeeded();

    let names = ".agents/hooks.json .agents/mcp_config.json .claude/settings.json .codex/config.toml .codex/hooks.json \
                 .cursor/hooks.json .cursor/mcp.json .devin/hooks.v1.json .devin/mcp_config.json .gemini/settings.json \
                 .github/hooks/sysknife-vscode.json .github/hooks/sysknife.json .mcp.json .opencode/plugins/sysknife.js \
                 .roo/mcp.json .vscode/mcp.json .windsurf/hooks.json opencode.json";
    let expected: Vec<_> = names
        .split(' ')
        .map(|name| home.path.join("project").join(name))
        .collect();
    assert_eq!(home.files().into_keys().collect::<Vec<_>>(), expected);
    assert_eq!(
        home.json("project/.mcp.json")["mcpServers"]["sysknife"]["type"],
        "stdio"
    );

    home.run("setup --project --yes --remove").succeeded();
    assert_eq!(
        home.files().into_keys().collect::<Vec<_>>(),
        [] as [PathBuf; 0]
    );
}

#[test]
fn doctor_names_what_is_wrong_with_an_entry_and_setup_repairs_it() {
    let home = Home::new();
    let crashes = home.write_script("crashes/sysknife", "echo no such library >&2");
    let entry = |command: &str| json!({"sysknife": {"command": command, "args": ["mcp"]}});
    for (servers, status, detail) in [
        (json!({}), "warn", "has no sysknife entry"),
        (
            entry("/moved/sysknife"),
            "fail",
            "does not start: No such file",
        ),
        (entry(&crashes), "fail", "does not start: no such library"),
        (entry("sysknife"), "warn", "depends on PATH"),
        (entry("npx"), "fail", "starts something else"),
    ] {
        home.write(CURSOR, &json!({"mcpServers": servers}).to_string());
        let finding = home.finding("cursor");
        assert_mentions(&finding["detail"], detail);
        assert_eq!(
            [&finding["status"], &finding["fix"]],
            [status, "sysknife setup cursor"]
        );

        home.run("setup cursor --yes").succeeded();
        assert_eq!(home.finding("cursor")["status"], "ok");
    }

    let good = home.read(CURSOR);
    home.write(CURSOR, &good.replace("/socket", "/moved"));
    assert_mentions(home.finding("cursor"), "there is no socket");
    home.write(CURSOR, &good);
    home.write(
        CURSOR,
        &home
            .read(CURSOR)
            .replace(r#""command""#, r#""disabled": true, "command""#),
    );
    assert_mentions(home.finding("cursor"), "switched off");
    home.write(CURSOR, "{\n]");
    assert_mentions(home.finding("cursor"), "line 2");
}

#[test]
fn doctor_does_not_run_a_program_that_a_project_names() {
    let home = Home::with(CURSOR, "{}");
    let script = home.write_script("project/sysknife", r#": >"$HOME/ran""#);
    let servers = json!({"mcpServers": {"sysknife": {"command": script, "args": ["mcp"]}}});
    home.write("project/.cursor/mcp.json", &servers.to_string());

    assert_mentions(home.finding("cursor"), "was not started");
    assert!(!home.path.join("ran").exists());
}

#[test]
fn a_yaml_key_that_only_starts_like_ours_is_another_key() {
    let home = Home::with(LIBRECHAT, "mcpServers:old: |\n  a\n");

    home.run("setup --yes librechat").succeeded();

    assert_mentions(
        home.read(LIBRECHAT),
        "mcpServers:old: |\n  a\nmcpServers:\n  sysknife:\n",
    );
}
