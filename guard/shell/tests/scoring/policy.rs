use serde_json::json;
use sysknife_shell::{Access, Links, Rule, Surroundings, assess, assess_files};

use crate::{RED, YELLOW, in_project, judged};

fn allowing(entry: &str, command: &str) -> u8 {
    assess(
        command,
        &Surroundings {
            allowlist: &[entry.into()],
            ..in_project()
        },
    )
    .score
}

#[test]
fn the_allowlist_covers_one_parsed_command() {
    assert_eq!(allowing("git reset --hard", "git  reset '--hard'"), 0);
    assert_eq!(
        allowing("sudo systemctl restart *", "sudo systemctl restart nginx"),
        0
    );
    assert_eq!(
        allowing(
            "psql -c 'DROP TABLE scratch'",
            "psql -c \"DROP TABLE scratch\""
        ),
        0
    );
    assert_eq!(allowing("rm -rf ~/old/*", "rm -rf ~/old/a"), 0);
    for (entry, command) in [
        ("echo *", "echo a; rm -rf ~"),
        ("echo *", "echo a > ~/.bashrc"),
        ("echo *", "echo $(cat .env)"),
        ("echo *", "echo 'rm -rf ~' | sh"),
        ("timeout *", "timeout 5 rm -rf ~"),
        ("sh -c *", "sh -c 'rm -rf ~'"),
        ("rm -rf build*", "rm -rf build ~"),
        ("rm -rf build/*", "rm -rf build/../.."),
        ("sysknife *", "sysknife approve k7m2x9"),
        ("*", "rm sysknife.toml"),
    ] {
        assert!(allowing(entry, command) >= RED, "{entry}: {command}");
    }
}

#[test]
fn the_allowlist_covers_a_file_for_commands_and_tools_alike() {
    let around = Surroundings {
        allowlist: &["tests/fixtures/**".into()],
        ..in_project()
    };
    assert_eq!(assess("cat tests/fixtures/test.key", &around).score, 0);
    assert_eq!(
        assess_files(&[(Access::Read, "tests/fixtures/test.key".into())], &around).score,
        0
    );
    assert!(assess("cat tests/fixtures/test.key server.key", &around).score >= RED);
}

#[test]
fn added_paths_are_protected_like_the_built_in_ones() {
    let around = Surroundings {
        protected: &["data/customers/**".into(), "*.sqlite".into()],
        ..in_project()
    };
    for command in [
        "cat data/customers/a.csv",
        "rm -rf data",
        "cd web && rm app.sqlite",
    ] {
        assert!(assess(command, &around).score >= RED, "{command}");
    }
    assert_eq!(assess("cat data/public.csv", &around).score, 0);
}

#[test]
fn a_file_tool_is_judged_as_the_command_would_be() {
    let score = |access, path: &str| assess_files(&[(access, path.into())], &in_project()).score;
    assert_eq!(score(Access::Edit, "src/main.rs"), 0);
    assert!((YELLOW..RED).contains(&score(Access::Edit, "package.json")));
    assert_eq!(
        score(Access::Read, "~/.aws/credentials"),
        judged("cat ~/.aws/credentials").score
    );
    assert_eq!(
        score(Access::Delete, "src/../.env"),
        judged("rm .env").score
    );
}

#[test]
fn a_link_is_judged_by_where_it_leads_unless_only_the_link_goes() {
    struct ToHome;
    impl Links for ToHome {
        fn real_path(&self, path: &str) -> Option<String> {
            Some(format!(
                "/home/dev{}",
                path.strip_prefix("/home/dev/project/build")?
            ))
        }
    }
    let score = |command| {
        assess(
            command,
            &Surroundings {
                links: Some(&ToHome),
                ..in_project()
            },
        )
        .score
    };
    assert!(
        score("rm -rf build/") >= RED
            && score("rm -rf build/*") >= RED
            && score("cat build/.npmrc") >= RED
    );
    assert_eq!(score("rm -rf build"), 0);
}

#[test]
fn a_users_rule_applies_inside_wrappers() {
    let rule = json!({ "id": "shop.wipe", "score": 90, "when": ["shopctl wipe !--staging"], "why": "empties the shop" });
    let rules: [Rule; 1] = [serde_json::from_value(rule).unwrap()];
    let score = |command| {
        assess(
            command,
            &Surroundings {
                rules: &rules,
                ..in_project()
            },
        )
        .score
    };
    assert_eq!(
        [
            score("timeout 9 ./bin/shopctl -v wipe"),
            score("shopctl wipe --staging")
        ],
        [90, 0]
    );
}

#[test]
fn a_finding_names_its_words_and_the_typed_action() {
    let command = "cd /tmp && sudo apt-get install -y nginx curl; ls";
    let finding = &judged(command).findings[0];
    assert_eq!(finding.words, "apt-get install -y nginx curl");
    assert_eq!(command[finding.span[0]..finding.span[1]], finding.words);
    assert_eq!(
        finding.steps,
        Some(json!([{ "action": "package.install", "args": { "names": ["nginx", "curl"] } }]))
    );
}

#[test]
fn line_endings_and_a_byte_order_mark_change_nothing() {
    assert_eq!(
        judged("\u{feff}git reset --hard\r\nls\r\n").score,
        judged("git reset --hard").score
    );
    assert_eq!(
        judged("if true; then\r\n  cat <<E\r\nrm -rf ~\r\nE\r\nfi\r\n").score,
        0
    );
}

#[test]
fn a_file_name_cannot_pass_for_an_unknown_word() {
    assert_eq!(
        sysknife_shell::resolve("/srv/app", "\u{fdd0}/../../a"),
        "/srv/a"
    );
}

#[test]
fn an_entry_that_ends_in_a_star_covers_further_arguments_unless_they_add_a_finding() {
    assert_eq!(allowing("npm publish*", "npm publish --tag next"), 0);
    assert_eq!(allowing("rm -rf docs*", "nice rm -rf docs --verbose"), 0);
    assert!(allowing("rm -rf docs*", "rm -rf docs src") > 0);
    assert!(allowing("git push*", "git push origin main --force") >= RED);
    assert!(allowing("npm publish*", "npm publish --tag $(cat .env)") >= RED);
    assert!(allowing("npm publish", "npm publish --tag next") > 0);
}
