//! `sysknife rules`.

use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;
use sysknife_base::text::{visible, word};
use sysknife_base::{Refusal, Result};
use sysknife_guard::Level;
use sysknife_shell::Rule;

use super::NamedPolicy;
use crate::output::Output;
use crate::render;
use crate::terminal::{self, BOLD};

#[derive(Serialize)]
struct Rated {
    #[serde(flatten)]
    rule: Rule,
    level: Level,
}

pub fn run(name: Option<&str>, policy: &NamedPolicy, output: Output) -> Result<ExitCode> {
    let guard = policy.guard(None)?;
    if let failed @ [_, ..] = &guard.failed_examples()[..] {
        return Err(Refusal::invalid(
            failed.join("\n"),
            "correct the rule or its example in the policy",
        ));
    }
    let all = sysknife_shell::built_in()
        .into_iter()
        .chain(guard.policy.rules.iter().cloned());
    let mut rules: Vec<_> = all
        .map(|rule| Rated {
            level: guard.policy.level(&rule.id, rule.score),
            rule,
        })
        .collect();
    rules.sort_by(|one, other| one.rule.id.cmp(&other.rule.id));
    let name = name.unwrap_or_default().trim().to_lowercase();
    if let Some(rule) = rules
        .iter()
        .find(|rated| rated.rule.id.eq_ignore_ascii_case(&name))
    {
        output.report(rule, explain);
        return Ok(ExitCode::SUCCESS);
    }
    let group = format!("{name}.");
    let has_group = rules.iter().any(|rated| rated.rule.id.starts_with(&group));
    if !has_group && super::content_rules::report(&guard, &name, output) {
        return Ok(ExitCode::SUCCESS);
    }
    rules.retain(|rated| {
        if has_group {
            rated.rule.id.starts_with(&group)
        } else {
            rated.rule.id.contains(&name)
        }
    });
    if rules.is_empty() {
        return Err(Refusal::invalid(
            format!("there is no rule {}", word(&name)),
            "`sysknife rules` lists them",
        ));
    }
    output.report(&json!({"rules": rules}), |_| matrix(&rules));
    Ok(ExitCode::SUCCESS)
}

fn matrix(rules: &[Rated]) -> String {
    let row = |Rated { rule, level }: &Rated| {
        vec![
            rule.id.clone(),
            rule.score.to_string(),
            level.name().into(),
            visible(&rule.why),
        ]
    };
    let heading = ["RULE", "SCORE", "LEVEL", "WHY"].map(String::from).into();
    render::table([heading].into_iter().chain(rules.iter().map(row)).collect())
}

fn explain(Rated { rule, level }: &Rated) -> String {
    fn names(values: &impl Serialize) -> Vec<String> {
        serde_json::from_value(json!(values)).unwrap_or_default()
    }
    let style = terminal::style_of(*level);
    let mut text = format!(
        "{BOLD}{}{BOLD:#}: {style}{}{style:#}, score {}\n{}",
        rule.id,
        level.name(),
        rule.score,
        visible(&rule.why)
    );
    for (title, lines) in [
        ("Instead", vec![rule.instead.clone()]),
        (
            "Typed action",
            rule.action
                .iter()
                .filter_map(|call| call.split(' ').next())
                .map(String::from)
                .collect(),
        ),
        ("Commands", names(&rule.when)),
        ("Unless", vec![rule.unless.clone()]),
        ("Access", vec![names(&rule.access).join(", ")]),
        ("Places", vec![names(&rule.places).join(", ")]),
        ("Matches", rule.matches.clone()),
        ("Spares", rule.spares.clone()),
    ] {
        let lines: String = lines
            .iter()
            .filter(|line| !line.is_empty())
            .map(|line| format!("\n  {}", visible(line)))
            .collect();
        if !lines.is_empty() {
            text += &format!("\n\n{title}:{lines}");
        }
    }
    text
}
