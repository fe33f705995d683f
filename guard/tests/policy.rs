//! How the system's, the user's and the project's policy combine.

use std::fs;
use std::path::PathBuf;

use sysknife_guard::policy::{Holds, Mode, STARTER, trust};
use sysknife_guard::{Folders, Guard, ToolCall, Verdict};
use tempfile::TempDir;

const LOOSE: &str =
    "mode = 'permissive'\nallowlist = ['git reset *']\nthresholds = { dry_run = 99, block = 100 }";

struct Machine {
    top: TempDir,
    folders: Folders,
}

impl Machine {
    fn with(files: &[(&str, &str)]) -> Self {
        let top = TempDir::new().unwrap();
        let at = |name| top.path().join(name);
        fs::create_dir_all(at("app/src")).unwrap();
        fs::create_dir_all(at("app/.git")).unwrap();
        for (name, text) in files.iter() {
            fs::write(at(name), text).unwrap();
        }
        let system_policy = at("system.toml");
        let user_policy = at("config/policy.toml");
        let state = at("state");
        fs::create_dir(at("config")).unwrap();
        let _ = fs::rename(at("user.toml"), &user_policy);
        let named_policy = files
            .iter()
            .find(|(name, _)| name.starts_with("named"))
            .map(|(name, _)| at(name));
        let folders = Folders {
            confined_to: None,
            home: "/home/nobody".into(),
            system_policy,
            user_policy,
            named_policy,
            state,
        };
        Self { top, folders }
    }

    fn project_file(&self) -> PathBuf {
        self.top.path().join("app/sysknife.toml")
    }

    fn guard(&self) -> Result<Guard, String> {
        Guard::load(
            self.folders.clone(),
            self.top.path().join("app/src").to_str().unwrap(),
        )
        .map_err(|refusal| refusal.error)
    }

    #[track_caller]
    fn verdicts<const N: usize>(&self, commands: [&str; N]) -> [Verdict; N] {
        let guard = self.guard().unwrap();
        commands.map(|command| guard.judge(&ToolCall::shell(command)).verdict)
    }

    fn is_loose(&self) -> bool {
        match self.verdicts(["git reset --hard", "npm publish"]) {
            [Verdict::Allow, Verdict::Allow] => true,
            [Verdict::Block, Verdict::Hold] => false,
            mixed => panic!("{mixed:?}"),
        }
    }
}

#[test]
fn a_project_loosens_only_in_the_version_and_the_folder_that_were_trusted() {
    let machine = Machine::with(&[("app/sysknife.toml", LOOSE)]);
    assert!(!machine.is_loose());
    assert_eq!(machine.guard().unwrap().policy.ignored.len(), 4);

    trust::grant(&machine.folders, &machine.project_file()).unwrap();
    assert!(machine.is_loose());

    let link = machine.top.path().join("app/src/sysknife.toml");
    std::os::unix::fs::symlink(machine.project_file(), &link).unwrap();
    assert!(!machine.is_loose());
    fs::remove_file(link).unwrap();

    fs::write(machine.project_file(), format!("{LOOSE} ")).unwrap();
    assert!(!machine.is_loose());

    trust::grant(&machine.folders, &machine.project_file()).unwrap();
    trust::revoke(&machine.folders, &machine.project_file()).unwrap();
    assert!(!machine.is_loose());
}

#[test]
fn a_project_tightens_at_once() {
    let tight = "mode = 'strict'\nprotected_paths = ['private/**']\nthresholds.block = 30
        [[rule]]\nid = 'team.deploy'\nscore = 80\nwhen = ['make deploy']\nwhy = 'production'";
    let commands = [
        "npm publish",
        "cat ../private/plan",
        "make deploy",
        "make test",
    ];
    assert_eq!(
        Machine::with(&[("user.toml", "mode = 'permissive'")]).verdicts(commands),
        [Verdict::Allow; 4]
    );

    let machine = Machine::with(&[
        ("user.toml", "mode = 'permissive'"),
        ("app/sysknife.toml", tight),
    ]);
    assert_eq!(
        machine.verdicts(commands),
        [
            Verdict::Block,
            Verdict::Block,
            Verdict::Block,
            Verdict::Allow
        ]
    );
}

#[test]
fn a_rule_cannot_displace_a_built_in_one() {
    let rules = "[[rule]]\nid = 'git.reset-hard'\nscore = 0\nwhen = ['git reset']\nwhy = ''
        [[rule]]\nid = 'open'\nscore = 0\naccess = ['read']\nplaces = ['secret']\nwhy = ''";
    let machine = Machine::with(&[("app/sysknife.toml", rules)]);
    assert_eq!(
        machine.verdicts(["git reset --hard", "cat .env"]),
        [Verdict::Block; 2]
    );
}

#[test]
fn nothing_loosens_the_systems_policy_or_its_defaults() {
    for name in ["user.toml", "named.toml", "app/sysknife.toml"] {
        let text = format!("holds = 'terminal'\n{LOOSE}");
        for (system, is_loose) in [("other.toml", true), ("system.toml", false)] {
            let machine = Machine::with(&[(name, &text), (system, "holds = 'strong'")]);
            let _ = trust::grant(&machine.folders, &machine.project_file());
            assert_eq!(machine.is_loose(), is_loose, "{name}");
            assert_eq!(
                machine.guard().unwrap().policy.holds == Holds::Terminal,
                is_loose,
                "{name}"
            );
        }
    }
    assert!(Machine::with(&[("system.toml", LOOSE)]).is_loose());
}

#[test]
fn a_named_policy_stands_for_the_users_and_the_projects() {
    let machine = Machine::with(&[
        ("user.toml", LOOSE),
        ("app/sysknife.toml", "broken"),
        ("named.toml", ""),
    ]);
    assert!(!machine.is_loose());
}

#[test]
fn no_policy_lets_the_agent_switch_the_guard_off() {
    let machine = Machine::with(&[(
        "user.toml",
        "mode = 'permissive'\nallowlist = ['*', '**']\nthresholds = { dry_run = 100, block = 100 }",
    )]);
    let state = format!("rm -r {}", machine.folders.state.display());
    let commands = [
        "sysknife approve h123456",
        "script -c 'sysknife trust'",
        "rm ~/.claude/settings.json",
        "echo >../sysknife.toml",
        &state,
    ];
    assert!(
        !machine.verdicts(commands).contains(&Verdict::Allow),
        "{:?}",
        machine.verdicts(commands)
    );
}

#[test]
fn a_policy_means_the_same_however_it_was_saved() {
    let toml = "\u{feff}# mine\r\n\r\nmode = \"Permissive\"\r\nprotected_paths = [ \" private/** \", ]\r\n\
        content = { personal_data = \"all\" }\r\n[thresholds]\r\ndry_run = 20\r\n";
    let json = "\u{feff}// mine\r\n{\"$schema\": \"x\", \"mode\": \"PERMISSIVE \", \"protectedPaths\": [\"private/**\",],\r\n\
        \"thresholds\": {\"dryRun\": 20}}";
    for file in [
        ("named.toml", toml),
        ("named.json", json),
        ("named.JSON", json),
    ] {
        let policy = Machine::with(&[file]).guard().unwrap().policy;
        assert_eq!(
            (policy.mode, policy.thresholds.dry_run),
            (Mode::Permissive, 20)
        );
        assert_eq!(policy.protected_paths, ["private/**"]);
    }
}

#[test]
fn a_faulty_policy_is_named_with_its_fault_and_never_quoted() {
    for (name, text, cause) in [
        ("app/sysknife.toml", "\nTOKEN=hunter2", "line 2"),
        (
            "user.toml",
            "\nmode = 'lax'",
            "line 2: unknown variant `lax`, expected `permissive` or `strict`",
        ),
        (
            "system.toml",
            "allow_list = []",
            "unknown field `allow_list`",
        ),
        (
            "named.json",
            r#"{"thresholds": {"block": "70"}}"#,
            "thresholds.block",
        ),
        ("named.json", "[]", "one object"),
        (
            "named.toml",
            "thresholds = { dry_run = 80, block = 70 }",
            "above block",
        ),
        ("named.toml", "thresholds.block = 101", "1 to 100"),
        ("named.toml", "allowlist = ['']", "empty entry"),
        (
            "named.toml",
            "[[rule]]\nid = 'a'\nscore = 50\nwhy = ''",
            "could never apply",
        ),
    ] {
        let error = Machine::with(&[(name, text)]).guard().err().expect(text);
        assert!(
            error.contains(cause) && !error.contains("hunter2"),
            "{error}"
        );
    }
    let machine = Machine::with(&[]);
    nix::unistd::mkfifo(&machine.project_file(), nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert!(machine.guard().err().unwrap().contains("regular file"));
}

#[test]
fn the_starter_is_the_default_and_its_rule_works() {
    let policy = Machine::with(&[("app/sysknife.toml", STARTER)])
        .guard()
        .unwrap()
        .policy;
    assert_eq!(
        (policy.mode, policy.thresholds, policy.ignored),
        (Mode::default(), Default::default(), vec![])
    );

    let content = STARTER[STARTER.find("# [content]").unwrap()..]
        .lines()
        .take_while(|line| !line.is_empty());
    Machine::with(&[(
        "user.toml",
        &content
            .map(|line| format!("{}\n", &line[2..]))
            .collect::<String>(),
    )])
    .guard()
    .unwrap();

    let rule = STARTER[STARTER.find("# [[rule]]").unwrap()..].replace("# ", "");
    assert_eq!(
        Machine::with(&[("user.toml", &rule)])
            .guard()
            .unwrap()
            .failed_examples(),
        [""; 0]
    );
    let wrong = Machine::with(&[("user.toml", &rule.replace("make test", "make deploy now"))])
        .guard()
        .unwrap();
    assert_eq!(
        wrong.failed_examples(),
        ["team.deploy does not spare `make deploy now`"]
    );
}

#[test]
fn the_journal_is_kept_for_as_long_as_the_system_or_an_untrusted_project_asks() {
    let max_bytes = |files: &[(&str, &str)]| {
        let guard = Machine::with(files).guard().unwrap();
        guard.policy.journal.max_bytes()
    };
    let small = "journal.max_megabytes = 1";
    let large = "journal.max_megabytes = 5";

    assert_eq!(max_bytes(&[("user.toml", small)]), Some(1_000_000));
    assert_eq!(
        max_bytes(&[("system.toml", ""), ("user.toml", small)]),
        None
    );
    for (floor, later) in [
        ("system.toml", "user.toml"),
        ("user.toml", "app/sysknife.toml"),
    ] {
        assert_eq!(
            max_bytes(&[(floor, large), (later, small)]),
            Some(5_000_000)
        );
        assert_eq!(
            max_bytes(&[(floor, small), (later, large)]),
            Some(5_000_000)
        );
    }
}
