//! Compares the parser with real bash. The only program that these lines can run is a function that prints a word.

use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use sysknife_shell::{Rule, Surroundings, assess};

use crate::{YELLOW, in_project};

/// Each `_` is filled by another of these, or by the probe.
const FORMS: &[&str] = &[
    "_; _",
    "_ && _",
    "_ || _",
    "_ | _",
    "_\n_",
    "(_)",
    "{ _; }",
    "! _",
    "time _",
    ": $(_)",
    ": `_`",
    ": \"$(_)\"",
    ": \"`_`\"",
    ": '_'",
    ": \"_\"",
    ": ${u:-$(_)}",
    ": \"${u:-\"$(_)\"}\"",
    ": \"${u:-'$(_)'}\"",
    ": ${u:-'_'}",
    ": $(( $(_) + 1 ))",
    ": $[ $(_) ]",
    "((_) )",
    ": $((_) )",
    "(( a[$(_)] ))",
    "a[$(_)]=1",
    "a=($(_))",
    "a=1 _",
    "[[ $(_) ]]",
    "[[ a =~ ($(_)) ]]",
    ": <<E\n_\nE\n:",
    ": <<E\n$(_)\nE\n:",
    ": <<'E'\n$(_)\nE\n_",
    ": <<-E\n\tE\n_",
    ": <<E\nE\\\n\n_\nE\n:",
    ": <<< $(_)",
    ": # _",
    ": a#_",
    ": \\\n_",
    ": #\\\n_",
    ": \\#; _",
    ": $'\\''; _",
    ": '\\'; _",
    ": \"\\\"\"; _",
    ": $# ; _",
    ": ${#u}; _",
    ": ${u#'}'}; _",
    ": ${u/a/$(_)}",
    "if _; then _; fi",
    "for i in 1; do _; done",
    "case a in a) _;; esac",
    "case a in (b) ;; *) _; esac",
    ": $(case a in a) _;; esac)",
    "f() { _; }; f",
    "function g { _; }; g",
    "eval '_'",
    "eval \"_\"",
    "trap '_' EXIT",
    "c='_'; $c",
    "c='_'; eval \"$c\"",
    ": @($(_))",
    "2>&1 _",
    "command _",
    "builtin eval '_'",
    "let 'a[$(_)]'",
    "c='a[$(_)]'; : $((c))",
    "[[ 'a[$(_)]' -eq 1 ]]",
    "printf -v 'a[$(_)]' x",
    "c='$(_)'; : ${c@P}",
    "mapfile -c1 -C '_' <<< a",
    "c='a[$(_)]'; : ${!c}",
    "c='a[$(_)]'; b[c]=1",
    "declare -i n='a[$(_)]'",
    "read 'a[$(_)]' <<< 1",
    "PS4='$(_)'; set -x; :",
    ": <<E\na\\\nE\n'\nE\n_",
];

fn line() -> impl Strategy<Value = String> {
    let probe = prop::sample::select(
        &[
            "probe",
            "pr''obe",
            "\\probe",
            "$'\\x70robe'",
            "{probe,a}",
            "pro${u}be",
            "\"probe\"",
        ][..],
    );
    probe
        .prop_map(String::from)
        .prop_recursive(3, 8, 2, |inner| {
            (prop::sample::select(FORMS), inner.clone(), inner).prop_map(|(form, first, last)| {
                let (before, after) = form.rsplit_once('_').unwrap();
                format!(
                    "{}{last}{after}",
                    before.replace('_', if first.len() % 2 == 0 { &first } else { ":" })
                )
            })
        })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn nothing_that_bash_runs_is_green(line in line()) {
        let script = format!("exec 9>&1; PATH=/nowhere; probe() {{ echo PROBED >&9; }}; shopt -s extglob\nFUNCNEST=4\n{line}");
        let output = Command::new("bash").args(["-c", &script]).stdin(Stdio::null()).output().unwrap();
        let rules: [Rule; 1] = [serde_json::from_value(json!({ "id": "probe", "score": 90, "when": ["probe"], "why": "" })).unwrap()];
        let score = assess(&line, &Surroundings { rules: &rules, ..in_project() }).score;
        prop_assert!(score >= YELLOW || !String::from_utf8_lossy(&output.stdout).contains("PROBED"), "{line}");
    }
}
