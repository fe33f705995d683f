use serde_json::{Value, json};

use super::*;

fn step(summary: &str, risk: &str, tags: &[&str]) -> Value {
    json!({"summary": summary, "risk": risk, "tags": tags, "outlook": "runs", "commands": []})
}

fn review(reason: &str, steps: &[Value]) -> Review {
    let summaries: Vec<_> = steps.iter().map(|step| &step["summary"]).collect();
    let header = json!({
        "kind": "plan", "risk": "high", "requester": "ann", "requester_uid": 1000, "reason": reason,
        "steps": summaries, "proposed_at": "2026-01-01T00:00:00Z",
    });
    serde_json::from_value(json!({
        "header": header, "steps": steps, "method": "polkit", "word": "baba", "secrets": [], "digest": "",
        "preview": "Reason:\n   │ 1. x\n\n1. program.run  [high risk]\n   Run: it",
    }))
    .unwrap()
}

fn plain(rows: Vec<String>) -> String {
    anstream::adapter::strip_str(&rows.join("\n")).to_string()
}

/// Also checks that it fits, with the prompts.
fn last_screen(reviews: &[&Review], columns: usize, rows: usize) -> String {
    let reviews: Vec<_> = reviews
        .iter()
        .map(|review| ("k7m2x9".into(), *review))
        .collect();
    let screen = Screen {
        reviews: &reviews,
        purpose: Purpose::Approve,
        order: None,
    };
    let text = plain(screen.last(Size::of(columns, rows)));
    assert!(text.lines().count() + PROMPT_ROWS <= rows, "{text}");
    assert!(text.lines().all(|row| wrap::width(row) < columns), "{text}");
    text
}

#[test]
fn twelve_steps_get_a_line_each_however_long_the_reason() {
    let long = format!("file.write path=/etc/{}/site.conf", "x".repeat(200));
    let steps = vec![step(&long, "high", &["runs_code", "not_reversible"]); 12];
    for (columns, rows) in [(80, 24), (100, 30)] {
        let text = last_screen(&[&review(&"why ".repeat(900), &steps)], columns, rows);
        let whole = "/site.conf  [runs code, not reversible]";
        assert_eq!(text.matches(whole).count(), 12, "{text}");
        assert!(
            text.contains("│ why why") && text.contains("more lines"),
            "{text}"
        );
    }
}

#[test]
fn a_crowd_of_steps_hides_neither_a_higher_rating_nor_another_tag() {
    let mut steps = vec![step("file.write path=/srv/a", "low", &[]); 20];
    steps.extend(vec![
        step(
            "package.install names=a",
            "high",
            &["runs_code", "not_reversible"]
        );
        29
    ]);
    steps.push(step("sudo.grant user=eve", "high", &["grants_access"]));

    let text = last_screen(&[&review("tidy", &steps)], 80, 24);

    assert!(text.contains(" 50. high   sudo.grant user=eve"), "{text}");
    assert!(!text.contains("/srv/a"), "{text}");
    assert!(
        text.contains("high, 20 low [runs code, not reversible]"),
        "{text}"
    );
}

#[test]
fn all_five_tags_are_shown_in_a_narrow_terminal() {
    let tags = [
        "runs_code",
        "grants_access",
        "locks_out",
        "not_reversible",
        "reads_private_data",
    ];
    let text = last_screen(
        &[&review("", &[step("program.run command=a", "high", &tags)])],
        80,
        24,
    );
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let all = "command=a [runs code, grants access, can lock you out, not reversible, reads private data]";
    assert!(text.contains(all), "{text}");
}

#[test]
fn a_roll_out_shows_each_step_at_its_worst() {
    let mild = review("", &[step("file.write path=/a", "low", &[])]);
    let grave = review("", &[step("file.write path=/a", "high", &["runs_code"])]);
    for reviews in [[&mild, &grave], [&grave, &mild]] {
        let text = last_screen(&reviews, 100, 30);
        assert!(
            text.contains("1. high   file.write path=/a  [runs code]"),
            "{text}"
        );
        assert!(text.contains("2 different previews"), "{text}");
    }
}

#[test]
fn the_guards_scores_stand_under_their_step_on_both_screens() {
    let mut run = step("program.run", "high", &[]);
    run["commands"] = json!([["/bin/true"], ["git", "reset", "--hard"]]);
    let review = review("", &[run]);
    let screen = Screen {
        reviews: &[(String::new(), &review)],
        purpose: Purpose::Approve,
        order: None,
    };
    for text in [last_screen(&[&review], 100, 30), plain(screen.previews(99))] {
        let rows: Vec<_> = text
            .lines()
            .skip_while(|row| !row.contains("program.run"))
            .collect();
        assert_eq!(rows[1].trim(), "guard: green, score 0: no rule objects");
        let undo = "guard, on its undo: red, score 85: throws away every uncommitted change";
        assert!(rows[2].contains(undo), "{text}");
    }
}
