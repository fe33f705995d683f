//! Logs, and what is made from them.

use super::*;

const LOG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../audit/tests/logs/plain");

limits! {
    quick {
        an_auditors_file_has_at_most_4_mib: limit(4 * MIB, "over 4 MiB", approvers),
        a_log_line_has_at_most_64_mib: limit(64 * MIB, "64 MiB", log_line).refusal_only().within(384, 10),
        a_value_in_cef_has_at_most_1000_bytes: limit(1000, "are kept", cef_value),
    }
    quick_to_refuse {}
    slow {
        a_report_lists_at_most_5000_refusals: limit(5000, "only 5000 are kept", refusals).within(128, 30),
    }
}

fn approvers(bench: &Bench, bytes: usize) -> Tried {
    let key = format!("{LOG}/audit.pub");
    let approvers = bench.write("approvers", &padded(bytes, "#", "\n"));
    bench
        .run(
            &[
                "audit",
                "verify",
                "--pubkey",
                &key,
                "--approvers",
                &approvers,
                &format!("{LOG}/audit"),
            ],
            "",
        )
        .map(drop)
}

fn log_line(bench: &Bench, bytes: usize) -> Tried {
    let log = bench.grow("log.jsonl", bytes);
    bench
        .run(
            &[
                "audit",
                "verify",
                "--pubkey",
                &format!("{LOG}/audit.pub"),
                &log,
            ],
            "",
        )
        .map(drop)
}

fn cef_value(bench: &Bench, bytes: usize) -> Tried {
    bench.agent().call(
        "plan",
        json!({"reason": "x".repeat(bytes), "steps": [write_file(&bench.path("file"), "")]}),
    );
    let cef = bench.run(&["audit", "export", "--format", "cef"], "")?;
    all_of(
        bytes,
        cef.split_once(" reason=")
            .unwrap()
            .1
            .bytes()
            .take_while(|byte| *byte == b'x')
            .count(),
    )
}

fn refusals(bench: &Bench, count: usize) -> Tried {
    bench.be_refused(count);
    let key = bench.daemon().path("state/audit.pub");
    let log = bench.daemon().path("state/audit");
    let report = bench.run(&["audit", "report", "--pubkey", &key, &log], "")?;
    let listed = report.matches("<td>show: ").count();
    assert_eq!(
        report.contains(&format!("the first of {count}")),
        listed < count
    );
    all_of(count, listed)
}

#[test]
#[ignore = "it takes seconds; scripts/test --full runs it"]
fn a_segment_has_16_mib_and_an_answer_1_mib_of_rows() {
    let bench = Bench::new(Cap {
        mib: 128,
        seconds: 60,
    });
    let read = json!({"read": step("file.read", json!({"path": format!("/{}", "x".repeat(200)).repeat(20)}))});
    bench.ask(vec![read; 4200]);
    let is_about = |size, bytes: usize| (size..size + 8 * KIB).contains(&bytes);

    assert!(is_about(16 * MIB, bench.daemon().log().len()));
    let mut pages = vec![json!({"next": 0})];
    while let Some(from) = pages
        .last()
        .map(|page| page["next"].clone())
        .filter(|next| next.as_u64() < Some(4200))
    {
        pages.push(bench.ask([json!({"rows": {"from": from}})])[0]["Ok"].take());
    }
    let lines = |page: &Value| {
        Vec::<String>::from_iter(
            page["lines"]
                .as_array()
                .unwrap()
                .iter()
                .map(|line| line.as_str().unwrap().into()),
        )
    };
    assert!(is_about(MIB, lines(&pages[1]).concat().len()));
    assert_eq!(
        pages[1..].iter().flat_map(lines).count(),
        pages.last().unwrap()["next"]
    );
}
