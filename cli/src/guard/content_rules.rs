//! `sysknife rules`, for the content firewall's.

use serde::Serialize;
use serde_json::json;
use sysknife_base::text::visible;
use sysknife_guard::content::built_in;
use sysknife_guard::policy::content::covers;
use sysknife_guard::rules;
use sysknife_guard::{Guard, Verdict};

use crate::output::Output;
use crate::render;
use crate::terminal::BOLD;

#[derive(Serialize)]
struct Rated<'a> {
    id: &'a str,
    score: u8,
    verdict: Verdict,
    why: &'a str,
    matches: &'a [&'a str],
    spares: &'a [&'a str],
}

/// False if `name` is neither `content`, nor one of its groups or rules.
pub fn report(guard: &Guard, name: &str, output: Output) -> bool {
    let content = &guard.policy.content;
    let settings = guard.policy.content.settings(None, "");
    let usual = rules::all()
        .filter(|rule| content.rules.iter().all(|own| own.id != rule.id))
        .map(|rule| (rule.id, rule.score, rule.why));
    let rate = |(id, score, why)| {
        let score = settings.score(id, score);
        let examples = built_in()
            .iter()
            .find(|rule| rule.id == id && rule.why == why);
        let (matches, spares) = examples
            .map(|rule| (rule.matches, rule.spares))
            .unwrap_or_default();
        Rated {
            id,
            score,
            verdict: settings.verdict(score),
            why,
            matches,
            spares,
        }
    };
    let all = usual
        .chain(
            content
                .rules
                .iter()
                .map(|rule| (&*rule.id, rule.score, &*rule.why)),
        )
        .map(rate);
    let mut rules: Vec<_> = all
        .filter(|rule| name == "content" || covers(name, rule.id))
        .collect();
    rules.sort_by_key(|rule| rule.id);
    match &rules[..] {
        [] => return false,
        [only] if only.id == name => output.report(only, explain),
        _ => output.report(&json!({"rules": rules}), |_| matrix(&rules)),
    }
    true
}

fn matrix(rules: &[Rated]) -> String {
    let row = |rule: &Rated| {
        vec![
            rule.id.into(),
            rule.score.to_string(),
            rule.verdict.name().into(),
            visible(rule.why),
        ]
    };
    let heading = ["RULE", "SCORE", "VERDICT", "WHY"].map(String::from).into();
    render::table([heading].into_iter().chain(rules.iter().map(row)).collect())
}

fn explain(rule: &Rated) -> String {
    let examples = [("Matches", rule.matches), ("Spares", rule.spares)]
        .into_iter()
        .filter(|section| !section.1.is_empty());
    let list = |(title, lines): (&str, &[&str])| {
        format!(
            "\n\n{title}:\n  {}",
            lines
                .iter()
                .map(|line| visible(line))
                .collect::<Vec<_>>()
                .join("\n  ")
        )
    };
    let Rated {
        id,
        score,
        verdict,
        why,
        ..
    } = rule;
    format!(
        "{BOLD}{id}{BOLD:#}: {}, score {score}\n{}",
        verdict.name(),
        visible(why)
    ) + &examples.map(list).collect::<String>()
}
