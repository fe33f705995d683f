//! The aliases that make terminal clients start confined, and what `doctor` says of confinement.

use std::process::Stdio;

use super::*;

const FISH: &str = ".config/fish/config.fish";
const SHELL_FILES: [&str; 3] = [".bashrc", ".zshrc", FISH];

/// Says whether it was started confined, and with which arguments.
const CLIENT: &str =
    r#"[ -e /run/sysknife-run/supervisor ] && echo "inside $*" || echo "outside $*""#;

impl Home {
    /// What `doctor` says under `name`, a line for each finding.
    fn findings(&self, name: &str) -> String {
        lines_of(self.doctor("doctor --json"), name)
    }

    /// Runs sysknife where no namespace can be made.
    fn run_without_namespaces(&self, line: &str) -> Finished {
        let forbid =
            r#"for limit in /proc/sys/user/max_*_namespaces; do echo 0 >$limit; done; exec "$@""#;
        let usual = self.command(line);
        let variables = usual.get_envs();
        let mut command = Command::new("/usr/bin/unshare");
        command
            .args(["--map-root-user", "/bin/sh", "-c", forbid, "sh"])
            .arg(usual.get_program())
            .args(usual.get_args())
            .current_dir(self.path.join("project"))
            .env_clear()
            .envs(variables.filter_map(|(name, value)| Some((name, value?))));
        Finished::of(&mut command)
    }
}

fn lines_of(doctor: Finished, name: &str) -> String {
    let report = doctor.json();
    let checks = report["checks"].as_array().unwrap().iter();
    checks
        .filter(|check| check["name"] == name)
        .map(|check| format!("{} {} {}\n", check["status"], check["detail"], check["fix"]))
        .collect()
}

#[test]
fn the_alias_starts_a_client_confined_with_its_arguments_and_command_starts_it_outside() {
    let home = Home::with(".bashrc", "");
    home.write_script("project/bin/claude", CLIENT);
    let told = home.run("setup claude --yes").succeeded();
    assert_mentions(&told, "+alias claude=");
    assert_mentions(&told, "`command claude` starts it unconfined");

    let mut bash = Command::new("/usr/bin/setsid");
    bash.args([
        "--wait",
        "/bin/bash",
        "-ic",
        "claude --help 'a b'; command claude once",
    ])
    .current_dir(home.path.join("project"))
    .env_clear()
    .env("HOME", &home.path)
    .env(
        "PATH",
        format!("{}/project/bin:/usr/bin:/bin", home.path.display()),
    );
    assert_eq!(
        Finished::of(&mut bash).succeeded(),
        "inside --help a b\noutside once\n"
    );
}

#[test]
fn each_shells_file_gets_its_lines_once_and_comes_back_byte_for_byte() {
    for text in ["", "\n", "set -o vi\n", "# no final newline", "a\r\n\n\n"] {
        let home = Home::new();
        for file in SHELL_FILES {
            home.write(file, text);
        }
        let before = home.files();

        home.run("setup claude --yes --only-alias").succeeded();
        home.run("setup claude codex --yes --only-alias")
            .succeeded();
        for file in SHELL_FILES {
            assert!(home.read(file).starts_with(text));
            assert_eq!(home.read(file).matches("alias claude=").count(), 1);
            assert_eq!(home.read(file).matches("alias codex=").count(), 1);
        }
        assert_mentions(home.read(FISH), "status is-interactive; and alias claude=");
        let again = home.run("setup claude codex --yes --only-alias");
        assert_mentions(again.succeeded(), "Nothing was changed");

        home.run("setup claude --remove --yes").succeeded();
        assert_omits(home.read(".zshrc"), "claude");
        assert_mentions(home.read(".zshrc"), "alias codex=");
        home.run("setup --remove --yes").succeeded();
        assert_eq!(home.files(), before, "{text:?}");
    }
}

#[test]
fn only_the_login_shell_gets_a_new_file_and_removal_deletes_it() {
    let home = Home::new();
    let mut setup = home.command("setup gemini --yes --only-alias");
    let folder = home.path.join("zsh");
    Finished::of(setup.env("SHELL", "/bin/zsh").env("ZDOTDIR", &folder)).succeeded();
    assert_eq!(
        Vec::from_iter(home.files().into_keys()),
        [folder.join(".zshrc")]
    );

    Finished::of(home.command("setup --remove --yes").env("ZDOTDIR", &folder)).succeeded();
    assert!(home.files().is_empty());
}

#[test]
fn a_linked_file_stays_linked_its_tokens_are_not_shown_and_later_edits_survive_removal() {
    let own = "export OPENAI_API_KEY=sk-0123456789";
    let home = Home::with("dotfiles/bashrc", own);
    symlink("dotfiles/bashrc", home.path.join(".bashrc")).unwrap();

    assert_omits(home.run("setup claude --yes").succeeded(), "sk-0123");
    assert!(home.path.join(".bashrc").is_symlink());
    assert_eq!(home.path.join("dotfiles").read_dir().unwrap().count(), 1);

    let edited = home
        .read(".bashrc")
        .replace(" run ", " run --allow-port 5432 ")
        + "set -o vi\n";
    home.write(".bashrc", &edited);
    home.run("setup claude --yes").succeeded();
    assert_eq!(home.read(".bashrc"), edited);
    home.run("setup --remove --yes").succeeded();
    assert_eq!(home.read("dotfiles/bashrc"), format!("{own}\nset -o vi\n"));
}

#[test]
fn no_alias_is_written_on_a_dry_run_after_a_no_or_for_a_part_a_project_or_an_application() {
    let home = Home::with(".bashrc", "# mine\n");
    let before = home.files();
    let shown = home.run("setup claude --dry-run --json").json();
    assert_eq!(shown["aliases"][0]["state"], "would_change");
    assert_mentions(&shown["aliases"][0]["diff"], "+alias claude=");
    assert_eq!(home.files(), before);

    home.answering("setup claude", "y\ny\nn\n").succeeded();
    for options in [
        "claude --no-alias",
        "claude --only-hook",
        "claude --only-server",
        "claude --project",
        "cursor",
    ] {
        home.run(&format!("setup --yes {options}")).succeeded();
    }
    assert_eq!(home.read(".bashrc"), "# mine\n");
}

#[test]
fn the_users_own_alias_and_a_file_that_cannot_be_edited_are_left_alone_with_a_warning() {
    let home = Home::with(".bashrc", "");
    home.write(".bash_aliases", "alias claude='claude --verbose'\n");
    fs::write(home.path.join(".zshrc"), b"# caf\xe9\n").unwrap();

    let told = home.run("setup claude --yes").succeeded();
    assert_mentions(&told, ".bash_aliases has your own definition of `claude`");
    assert_mentions(&told, "zsh got no alias");
    assert_eq!(home.read(".bashrc"), "");

    assert_mentions(home.findings("unconfined"), "your own definition");
    home.write(
        ".bash_aliases",
        "alias claude='sysknife run -- claude --verbose'\n",
    );
    assert_omits(home.findings("unconfined"), "your own definition");
}

#[test]
fn an_alias_for_another_copy_of_sysknife_is_named_and_repaired() {
    let home = Home::with(".bashrc", "");
    home.run("setup claude --yes").succeeded();
    let current = home.read(".bashrc");
    home.write(
        ".bashrc",
        &current.replace("/sysknife run", "/old/sysknife run"),
    );

    assert_mentions(home.findings("confinement"), "names another copy");
    home.run("setup claude --yes").succeeded();
    assert_eq!(home.read(".bashrc"), current);
}

#[test]
fn doctor_tries_the_boundary_and_names_each_client_that_starts_outside_it() {
    let home = Home::with(".bashrc", "");
    home.run("setup claude cursor --yes --no-alias").succeeded();
    let before = home.files();

    let boundary = home.findings("confinement");
    assert_mentions(
        &boundary,
        r#""ok" "a script under `sysknife run` wrote to its project"#,
    );
    assert_mentions(&boundary, "read an SSH key");
    assert_eq!(home.files(), before);
    let outside = home.findings("unconfined");
    assert_mentions(
        &outside,
        "Claude Code starts outside `sysknife run` in bash",
    );
    assert_mentions(&outside, "Cursor");

    home.run("setup claude --yes --only-alias").succeeded();
    let outside = home.findings("unconfined");
    assert_omits(&outside, "Claude Code");
    assert_mentions(&outside, "does not seem to read ~/.bashrc at a login");
    home.write(".profile", ". ~/.bashrc\n");
    assert_omits(home.findings("unconfined"), "at a login");
}

#[test]
fn doctor_names_a_client_that_is_running_outside_and_not_one_that_is_inside() {
    let home = Home::new();
    home.run("setup codex --yes").succeeded();
    let client = home.write_script("project/codex", "echo ready; read end; exit 0");
    let mut unconfined = Command::new(&client);
    unconfined.env("HOME", &home.path);

    for (mut command, is_outside) in [(unconfined, true), (home.command("run -- ./codex"), false)] {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut running = command.spawn().unwrap();
        std::io::Read::read_exact(running.stdout.as_mut().unwrap(), &mut [0; 6]).unwrap();

        let outside = home.findings("unconfined");
        if is_outside {
            let expected = format!(
                "Codex is running outside `sysknife run`, as pid {}",
                running.id()
            );
            assert_mentions(outside, &expected);
        } else {
            assert_omits(outside, "is running");
        }
        running.wait().unwrap();
    }
}

#[test]
fn inside_a_run_doctor_says_so_and_reports_no_fault_of_what_it_cannot_see() {
    let home = Home::new();
    let line = format!("run -- {}/sysknife doctor", programs().display());
    let told = home.run(&line).succeeded();
    assert_mentions(&told, "ok    confinement: this is inside `sysknife run`");
    assert_omits(&told, "fix:");
}

#[test]
fn where_confinement_is_impossible_setup_adds_no_alias_and_doctor_says_why() {
    let home = Home::with(".bashrc", "");
    let told = home
        .run_without_namespaces("setup claude --yes")
        .succeeded();
    assert_mentions(
        told,
        "no alias was added, since nothing can be confined here",
    );
    assert_eq!(home.read(".bashrc"), "");
    let finding = || lines_of(home.run_without_namespaces("doctor --json"), "confinement");
    assert_mentions(finding(), r#""warn" "nothing can be confined here"#);
    assert_mentions(finding(), "namespace");

    home.run("setup claude --yes").succeeded();
    assert_mentions(finding(), r#""fail""#);
    home.run_without_namespaces("setup --remove --only-alias --yes")
        .succeeded();
    assert_eq!(home.read(".bashrc"), "");
}
