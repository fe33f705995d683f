//! Commands, texts, and the files that configure the guard and its clients.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::*;

limits! {
    quick {
        a_command_has_at_most_128_levels: limit(128, "128 levels", nested_command),
        a_command_expands_to_about_4_mib: limit(8 * MIB, "64 times", expanded_command).large(MIB / 2),
        a_command_has_at_most_32_findings: limit(32, "only 32 are kept", command_findings),
        an_answer_lists_at_most_1000_findings: limit(1000, "only 1000 are kept", listed_findings),
        json_has_at_most_32_levels: limit(32, "more than 32 levels", nested_json),
        a_text_has_at_most_5_layers_of_encoding: limit(5, "encoded.layers", layers),
    }
    quick_to_refuse {
        a_command_has_at_most_4_mib: limit(4 * MIB, "4 MiB", long_command).within(512, 30),
        a_line_of_commands_has_at_most_32_mib: limit(32 * MIB, "over 32 MiB", |bench, size| {
            batch_line(bench, "check", r#"{"command": "ls"}"#, size)
        }),
        a_payload_has_at_most_64_mib: limit(64 * MIB, "over 64 MiB", payload).large(16 * MIB).within(256, 20),
        a_held_call_has_at_most_1_mib: limit(MIB, "at most 1 MiB", held_call).large(MIB - KIB),
        a_policy_has_at_most_1_mib: limit(MIB, "at most 1 MiB", policy),
        a_task_has_at_most_1_mib: limit(MIB, "at most 1 MiB", task),
        a_text_has_at_most_64_mib: limit(64 * MIB, "over 64 MiB", text).within(512, 60),
    }
    slow {
        a_dry_run_prints_at_most_4_mb: limit(4_000_000, "\"limit\":\"output\"", dry_run_output).large(3_999_999).within(128, 20),
        a_line_of_texts_has_at_most_128_mib: limit(128 * MIB, "over 128 MiB", |bench, size| {
            batch_line(bench, "scan", r#"{"text": "a"}"#, size)
        }).within(384, 20),
        a_text_has_at_most_10000_findings: limit(10_000, "over 10,000 findings", findings),
        at_most_128_calls_are_held: limit(128, "only 128 are kept", holds),
        a_clients_file_has_at_most_128_mib:
            limit(128 * MIB, "over 128 MiB", clients_file).large(8 * MIB).within(768, 60),
    }
}

fn check(bench: &Bench, command: &str) -> Value {
    bench
        .feed(
            &["check", "--batch"],
            &json!({"command": command}).to_string(),
        )
        .json()
}

/// Whether `command` is judged as far as the harm that it ends with.
fn is_judged(bench: &Bench, command: &str) -> Tried {
    let answer = check(bench, command);
    expect(
        answer["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|finding| &finding["rule"])
            .eq(["git.reset-hard"]),
        answer,
    )
}

fn long_command(bench: &Bench, bytes: usize) -> Tried {
    let line =
        |at| format!("v{at}=src/{at}; f{at}() {{ ls \"$v{at}\" | wc -l; }}; f{at} >out/{at}.txt\n");
    is_judged(bench, &filled(bytes, "", line, "git reset --hard"))
}

/// The command itself is the first level.
fn nested_command(bench: &Bench, levels: usize) -> Tried {
    is_judged(
        bench,
        &format!(
            "{}git reset --hard{}",
            "echo $(".repeat(levels - 1),
            ")".repeat(levels - 1)
        ),
    )
}

fn expanded_command(bench: &Bench, bytes: usize) -> Tried {
    is_judged(
        bench,
        &format!(
            "a={}; echo {}; git reset --hard",
            "x".repeat(KIB),
            "$a".repeat(bytes / KIB)
        ),
    )
}

fn command_findings(bench: &Bench, count: usize) -> Tried {
    let command: String = (0..count)
        .map(|at| format!("git reset --hard HEAD~{at}\n"))
        .collect();
    all_of(
        count,
        check(bench, &command)["findings"].as_array().unwrap().len(),
    )
}

/// The line has a whole question long before its end, and the next line must get its own answer.
fn batch_line(bench: &Bench, verb: &str, question: &str, bytes: usize) -> Tried {
    let answers = bench.run(
        &[verb, "--batch"],
        &padded(
            bytes + 1 + question.len(),
            question,
            &format!("\n{question}"),
        ),
    )?;
    let [long, next] = answers.lines().collect::<Vec<_>>()[..] else {
        panic!("{answers}")
    };
    assert_mentions(next, r#""verdict":"allow""#);
    expect(long == next, long)
}

/// `input` is JSON, and `bytes` the payload's length if that is to be greater than it needs.
fn hook(bench: &Bench, tool: &str, input: &str, bytes: usize) -> Result<String, String> {
    let start = format!(
        r#"{{"hook_event_name":"PreToolUse","permission_mode":"bypassPermissions","tool_use_id":"1","cwd":{},"tool_name":"{tool}","tool_input":{input}"#,
        json!(bench.path("app"))
    );
    bench.run(&["hook"], &padded(bytes.max(start.len() + 1), &start, "}"))
}

fn payload(bench: &Bench, bytes: usize) -> Tried {
    let input = format!(
        r#"{{"file_path":"notes.txt","content":"{}"}}"#,
        prose(bytes - KIB)
    );
    let answer = hook(bench, "Write", &input, bytes)?;
    expect(answer.is_empty(), answer)
}

fn hold(bench: &Bench, command: &str) -> Tried {
    let answer = hook(bench, "Bash", &format!(r#"{{"command":"{command}"}}"#), 0)?;
    expect(answer.contains("sysknife approve"), answer)
}

fn held_call(bench: &Bench, bytes: usize) -> Tried {
    hold(bench, &padded(bytes, "npm publish", "--tag next"))
}

fn holds(bench: &Bench, count: usize) -> Tried {
    (0..count).try_for_each(|at| hold(bench, &format!("npm publish --tag v{at}")))?;
    let waiting = bench.run(&["--json", "pending"], "")?;
    assert_mentions(&waiting, &format!("--tag v{}", count - 1));
    all_of(count, waiting.matches("\"txn\"").count())
}

fn policy(bench: &Bench, bytes: usize) -> Tried {
    let policy = filled(
        bytes,
        "protected_paths = [\n",
        |at| format!("'plans/{at}.txt',\n"),
        "'last']",
    );
    let answer = bench.feed(
        &[
            "check",
            "--policy",
            &bench.write("policy.toml", &policy),
            "cat last",
        ],
        "",
    );
    expect(answer.stdout.starts_with("red"), answer.stderr)
}

fn task(bench: &Bench, bytes: usize) -> Tried {
    let start = format!(r#"{{"root": {}, "tools": {{"#, json!(bench.path("app")));
    let task = filled(
        bytes,
        &start,
        |at| format!(r#""tool{at}": {{"paths": ["docs/{at}/**"]}},"#),
        r#""last": {}}}"#,
    );
    bench
        .run(&["task", "check", &bench.write("task.json", &task)], "")
        .map(drop)
}

fn clients_file(bench: &Bench, bytes: usize) -> Tried {
    let project = |at| {
        format!(
            "    \"/srv/{at}\": {{\"history\": [\"{}\"]}},\n",
            prose(200)
        )
    };
    let file = bench.write(
        ".claude.json",
        &filled(bytes, "{\n  \"projects\": {\n", project, "\"/\": {}}\n}\n"),
    );
    bench.run(&["setup", "claude", "--only-server", "--yes"], "")?;
    expect(
        fs::read_to_string(file).unwrap().contains("\"sysknife\""),
        "it has no entry",
    )
}

fn text(bench: &Bench, bytes: usize) -> Tried {
    let card = " 4111 1111 1111 1111";
    let answer = bench.feed(&["scan"], &(prose(bytes - card.len()) + card));
    expect(answer.stdout.contains("personal.card"), answer.stderr)
}

fn scan_cards(bench: &Bench, count: usize) -> Value {
    bench
        .feed(
            &["--json", "scan"],
            &"Paid by 4111111111111111\n".repeat(count),
        )
        .json()
}

fn findings(bench: &Bench, count: usize) -> Tried {
    let answer = scan_cards(bench, count);
    expect(
        answer["verdict"] == "sanitize",
        answer["findings"].as_array().unwrap().last().unwrap(),
    )
}

fn listed_findings(bench: &Bench, count: usize) -> Tried {
    let answer = scan_cards(bench, count);
    assert_omits(&answer["text"], "4111");
    all_of(count, answer["findings"].as_array().unwrap().len())
}

fn nested_json(bench: &Bench, levels: usize) -> Tried {
    bench
        .run(
            &["scan"],
            &format!("{}1{}", "[".repeat(levels), "]".repeat(levels)),
        )
        .map(drop)
}

fn layers(bench: &Bench, count: usize) -> Tried {
    bench
        .run(
            &["scan"],
            &(0..count).fold(prose(100), |text, _| BASE64.encode(text)),
        )
        .map(drop)
}

fn dry_run_output(bench: &Bench, bytes: usize) -> Tried {
    let outcome = bench
        .feed(
            &[
                "--json",
                "dry-run",
                &format!("yes 123456789 | head -c {bytes}"),
            ],
            "",
        )
        .json();
    expect(
        outcome["limit"].is_null() && outcome["exit_code"] == 0,
        json!({"limit": outcome["limit"]}),
    )
}
