use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sysknife_shell::{MAX_COMMAND_BYTES, built_in};

use crate::{RED, YELLOW, judged};

/// Every rule's examples that are valid bash, and small.
static COMMANDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let rules = built_in()
        .into_iter()
        .filter(|rule| !matches!(&*rule.id, "shell.syntax" | "guard.limit"));
    rules
        .flat_map(|rule| [rule.matches, rule.spares].concat())
        .collect()
});

fn command() -> impl Strategy<Value = String> {
    prop::sample::select(&COMMANDS[..])
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// `CODE` stands for the command, and `QUOTED` for the same as one word.
const WRAPPERS: &[&str] = &[
    "(\nCODE\n)",
    "{ CODE\n} 2>&1",
    "true && CODE",
    "false || CODE",
    "ls\nCODE\necho done",
    "if true; then CODE\nfi",
    "for i in 1 2; do CODE\ndone",
    "case $x in *) CODE\n;; esac",
    "tidy() { CODE\n}; tidy",
    "never_called() { CODE\n}",
    "echo \"$( CODE\n)\"",
    "cat <(CODE\n)",
    "eval QUOTED",
    "sh -c QUOTED",
    "bash -lc QUOTED",
    "sudo -u root bash -ec QUOTED",
    "env A=1 timeout -s KILL 5 nice -n 1 nohup sh -c QUOTED",
    "ssh -p 22 host QUOTED",
    "docker exec -it web sh -c QUOTED",
    "kubectl exec web -- sh -c QUOTED",
    "echo 1 | xargs -n1 sh -c QUOTED",
    "echo QUOTED | bash",
    "bash <<< QUOTED",
    "su -c QUOTED",
    "watch -n 1 QUOTED",
    "npx -c QUOTED",
];

fn wrapped(code: &str, wrapper: &str) -> String {
    if wrapper.contains("CODE") {
        wrapper.replace("CODE", code)
    } else {
        wrapper.replace("QUOTED", &quoted(code))
    }
}

fn fragment() -> impl Strategy<Value = &'static str> {
    const FRAGMENTS: &str = "$( ) ( ` ' \" \\ \n ${ } { , $(( )) <( << E <<< > | & ; ;; if then fi for in do done case esac [[ ]] \
        ~ * é \u{fdd0} $x $@ x= rm -rf sh -c eval python3 perl -e psql find -exec {} xargs -I printf %s f() alias / . .. # \r $' @ !";
    prop::sample::select(FRAGMENTS.split(' ').chain([" "; 12]).collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn wrapping_never_lowers_a_score(command in command(), wrappers in prop::collection::vec(prop::sample::select(WRAPPERS), 1..4)) {
        let outer = wrappers.iter().fold(command.clone(), |code, wrapper| wrapped(&code, wrapper));
        prop_assert!(judged(&outer).score >= judged(&command).score, "{outer}");
    }

    #[test]
    fn chaining_never_lowers_a_score(first in command(), second in command(), link in prop::sample::select(&[";", "&&", "||", "|", "&"][..])) {
        let chain = format!("( {first}\n) {link} ( {second}\n)");
        // A pipe changes what a command does: it takes what would be shown, and tells `xargs` its files.
        let is_shown = judged(&first).findings.iter().any(|finding| finding.rule == "secrets.print");
        prop_assume!(link != "|" || !(is_shown || second.starts_with("xargs")));
        prop_assert!(judged(&chain).score >= judged(&first).score.max(judged(&second).score), "{chain}");
    }

    #[test]
    fn any_text_gets_an_answer_that_points_into_it(start in command(), fragments in prop::collection::vec(fragment(), 0..24), cut in 0..60_usize) {
        let text: String = start.chars().take(cut).chain(fragments.concat().chars()).collect();
        for finding in judged(&text).findings {
            prop_assert!(text.get(finding.span[0]..finding.span[1]).is_some(), "{text:?}: {finding:?}");
        }
    }
}

#[test]
fn a_command_quoted_for_echo_is_green() {
    for command in COMMANDS.iter() {
        assert_eq!(
            judged(&format!("echo {}", quoted(command))).score,
            0,
            "{command}"
        );
    }
}

#[test]
fn deep_nesting_is_refused() {
    for opening in [
        "$(",
        "(",
        "{ ",
        "${a:-",
        "$(echo \"",
        "if ",
        "sudo ",
        "eval ",
        "f() ",
        "a=(",
        "<(",
        "$((",
        "xargs ",
    ] {
        assert!(
            judged(&format!("{}ls", opening.repeat(20_000))).score >= YELLOW,
            "{opening}"
        );
    }
    assert_eq!(
        judged(&format!("python3 -c '{}'", "f(".repeat(20_000))).findings[0].rule,
        "guard.limit"
    );
    assert_eq!(
        judged(&format!("{}ls{}", "$(".repeat(200), ")".repeat(200))).findings[0].rule,
        "guard.limit"
    );
    assert_eq!(
        judged(&format!("{}ls{}", "echo $(".repeat(30), ")".repeat(30))).score,
        0
    );
}

#[test]
fn text_that_doubles_at_each_step_is_refused() {
    let variables = format!("a=x; {}", "a=$a$a; ".repeat(60));
    let functions: String = (0..40)
        .map(|number| format!("f{number}() {{ f{0}; f{0}; }}; ", number + 1))
        .collect();
    for command in [variables, functions + "f0"] {
        assert_eq!(judged(&command).findings[0].rule, "guard.limit");
    }
}

#[test]
fn one_command_with_very_many_words_is_judged() {
    assert!(judged(&format!("rm -rf {}~", "a ".repeat(50_000))).score >= RED);
    assert!(judged(&format!("cat {}", ".env ".repeat(50_000))).score >= RED);
    assert_eq!(judged(&"a=1 ".repeat(50_000)).score, 0);
}

#[test]
fn a_megabyte_is_judged_to_its_end() {
    let lines = "a line of some file\n".repeat(52_000);
    for start in [
        format!("cat > notes.txt <<'E'\n{lines}E\n"),
        "ls -la src/some/folder\n".repeat(45_000),
        format!("echo {}\n", "word ".repeat(200_000)),
    ] {
        assert_eq!(judged(&start).score, 0);
        assert_eq!(
            judged(&(start + "git reset --hard")).findings[0].rule,
            "git.reset-hard"
        );
    }
    assert!(judged(&"a".repeat(MAX_COMMAND_BYTES + 1)).score >= RED);
}
