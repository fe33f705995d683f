//! Collects findings and effects.

use serde_json::json;

use super::files::RED;
use super::{Machine, Walk};
use crate::hazard::Hazard;
use crate::loss::Loss;
use crate::value::{Taint, Value, has_unknown, shown};
use crate::{Assessment, Category, Effect, Finding, Rule};

const MAX_FINDINGS: usize = 32;
const MAX_EFFECTS: usize = 256;
const OUTER_WORDS: usize = 16;
const MAX_QUOTED_CHARACTERS: usize = 200;
/// For what would be red if it were certain, or were outside a throwaway container.
const DOUBTFUL: u8 = 50;

impl Walk<'_> {
    pub(super) fn raise_hazard(&mut self, hazard: Hazard, words: &[Value]) {
        self.raise(hazard.rule(), words, None);
    }

    pub(super) fn raise(
        &mut self,
        rule: &Rule,
        words: &[Value],
        path: Option<&str>,
    ) -> Option<&mut Finding> {
        self.raise_losing(rule, words, path, &[Loss::Irreversible])
    }

    /// Returns the finding, unless it repeats one or does not count.
    pub(super) fn raise_losing(
        &mut self,
        rule: &Rule,
        words: &[Value],
        path: Option<&str>,
        losses: &[Loss],
    ) -> Option<&mut Finding> {
        let scope = self.scope;
        let is_allowed = (scope.allowed.is_some() || self.excuses.cover(&rule.id, path))
            && rule.category() != Category::SelfProtection;
        let is_doubtful = scope.is_guess || (scope.machine == Machine::Container && path.is_some());
        let score = match rule.score {
            _ if is_allowed => 0,
            _ if scope.has_scratch_database
                && rule.category() == Category::Database
                && self.is_built_in(rule) =>
            {
                0
            }
            RED.. if is_doubtful => DOUBTFUL,
            _ if is_doubtful => 0,
            score => score,
        };
        if self.can_be_looked_at(rule) {
            for loss in losses {
                self.stakes.add(score, loss.clone());
            }
        } else {
            self.stakes.add(score, Loss::Irreversible);
        }
        let start = words.first()?.span.start;
        // Not every word: a command with many files is raised for each.
        let outer_words = words
            .iter()
            .take(OUTER_WORDS)
            .chain(words.iter().rev().take(OUTER_WORDS));
        let span = [
            start,
            outer_words.map(|word| word.span.end).max()?.max(start),
        ];
        let is_repeated = |finding: &Finding| {
            finding.rule == rule.id && finding.span == span && finding.score >= score
        };
        if score == 0 || self.findings.iter().any(is_repeated) {
            return None;
        }
        if self.findings.len() == MAX_FINDINGS {
            let rank = |id: &str, score| (Category::of(id) == Category::SelfProtection, score);
            let (at, least) = self
                .findings
                .iter()
                .enumerate()
                .min_by_key(|(_, finding)| rank(&finding.rule, finding.score))?;
            if rank(&least.rule, least.score) >= rank(&rule.id, score) {
                return None;
            }
            self.findings.remove(at);
        }
        let quotes_source = scope.site.is_none() || words[0].text.starts_with('.');
        let words = match self.source.get(span[0]..span[1]) {
            Some(written) if quotes_source && !written.is_empty() => shortened(written),
            _ => shortened(&shown(
                &Value::joined(words.iter().take(MAX_QUOTED_CHARACTERS), ' ').text,
            )),
        };
        self.findings.push(Finding {
            rule: rule.id.clone(),
            score,
            words,
            span,
            path: path.map(shown),
            why: rule.why.clone(),
            instead: rule.instead.clone(),
            steps: None,
            is_local: rule.local && scope.machine == Machine::Local,
        });
        self.findings.last_mut()
    }

    /// Data of this origin leaves the machine for these `hosts`.
    pub(super) fn send(&mut self, taint: Taint, words: &[Value], hosts: &[String]) {
        self.check_loaded_values_stay(words, hosts);
        let is_github = |host: &String| host == "github.com" || host.ends_with(".github.com");
        if taint.has(Taint::SECRET)
            || taint.has(Taint::GITHUB_TOKEN) && !hosts.iter().all(is_github)
        {
            self.raise_hazard(Hazard::SecretSent, words);
        }
        if taint.has(Taint::SHELL) {
            self.raise_hazard(Hazard::ShellConnected, words);
        }
    }

    pub(super) fn note(&mut self, effect: Effect) {
        if self.scope.is_guess || self.effects.last() == Some(&effect) {
            return;
        }
        match self.effects.len() {
            ..MAX_EFFECTS => self.effects.push(effect),
            // No number of files may crowd out a way off the machine.
            MAX_EFFECTS if matches!(effect, Effect::Network { .. }) => {
                self.effects.push(super::network::unknown())
            }
            _ => {}
        }
    }

    pub(super) fn finish(mut self) -> Assessment {
        self.findings
            .sort_by_key(|finding| std::cmp::Reverse(finding.score));
        Assessment {
            score: self.findings.first().map_or(0, |finding| finding.score),
            findings: self.findings,
            effects: self.effects,
            stakes: self.stakes.finish(),
            may_write: self.may_write,
            opens_prompt: self.opens_prompt,
        }
    }
}

fn shortened(text: &str) -> String {
    text.char_indices()
        .nth(MAX_QUOTED_CHARACTERS)
        .map_or_else(|| text.into(), |(at, _)| format!("{}…", &text[..at]))
}

/// The plan that a rule's `action` makes of a command's operands.
pub(super) fn steps(action: &str, operands: &[&str]) -> Option<serde_json::Value> {
    let Some((action, argument)) = action.split_once(' ') else {
        return Some(json!([{ "action": action, "args": {} }]));
    };
    if operands.is_empty() || operands.iter().any(|operand| has_unknown(operand)) {
        return None;
    }
    let arguments = |operand: &&str| match argument.split_once('=') {
        Some((left, right)) => operand
            .split_once('=')
            .map(|(key, value)| json!({ left: key, right: value })),
        None => Some(json!({ argument: operand })),
    };
    match argument {
        "names" => Some(json!([{ "action": action, "args": { "names": operands } }])),
        _ => operands
            .iter()
            .map(|operand| Some(json!({ "action": action, "args": arguments(operand)? })))
            .collect(),
    }
}
