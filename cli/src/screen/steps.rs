//! The steps on the last screen: a line for each, or for the weightiest if there is no room for all.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use sysknife_base::text::visible;
use sysknife_base::{Risk, Tag};
use sysknife_client::approvals::scores::{self, Score};
use sysknife_protocol::{Outlook, Review, StepBrief};

use super::style_of;
use crate::terminal::{self, BAD, CAUTION};
use crate::wrap;

/// Under the summary, past the number and the rating.
const INDENT: &str = "            ";
/// Tags move to a row of their own rather than leave a summary fewer columns than this.
const LEAST_SUMMARY_COLUMNS: usize = 36;

pub struct Steps {
    steps: Vec<Step>,
    columns: usize,
}

struct Step {
    number: usize,
    summary: String,
    /// None while it is sealed.
    risk: Option<Risk>,
    tags: BTreeSet<Tag>,
    outlook: Outlook,
    scores: Vec<Score>,
}

impl Steps {
    /// Where hosts differ, each step has the worst rating and all the tags that it has on any of them.
    pub fn of<'a>(reviews: impl Iterator<Item = &'a Review>, columns: usize) -> Self {
        let mut steps: Vec<Step> = Vec::new();
        for review in reviews {
            for (index, summary) in review.header.steps.iter().enumerate() {
                let step = Step::new(index + 1, summary, review.steps.get(index));
                match steps.get_mut(index) {
                    Some(known) => known.merge(step),
                    None => steps.push(step),
                }
            }
        }
        Self { steps, columns }
    }

    /// The rows that all of them take.
    pub fn height(&self) -> usize {
        self.steps.iter().map(|step| self.rows(step).len()).sum()
    }

    /// As many steps as fit in `height` rows, in their order, and then what the others come to.
    pub fn within(&self, height: usize) -> Vec<String> {
        let mut ranked = self.weightiest_first();
        let mut left_out = Vec::new();
        let mut taken = self.height();
        while ranked.len() > 1 && taken + self.account_of(&left_out).len() > height {
            let lightest = ranked.remove(ranked.len() - 1);
            taken -= self.rows(lightest).len();
            left_out.push(lightest);
        }
        ranked.sort_by_key(|step| step.number);
        let mut rows: Vec<_> = ranked.iter().flat_map(|step| self.rows(step)).collect();
        rows.extend(self.account_of(&left_out));
        rows
    }

    /// The first step with each tag comes before the rest of its rating. So a crowd of alike steps cannot hide one
    /// that does another kind of harm.
    fn weightiest_first(&self) -> Vec<&Step> {
        let mut ranked: Vec<_> = self.steps.iter().collect();
        ranked.sort_by_key(|step| Reverse(step.weight()));
        let mut seen = BTreeSet::new();
        let mut keyed = Vec::new();
        for step in ranked {
            let has_a_new_tag = !step.tags.is_subset(&seen);
            seen.extend(&step.tags);
            let (outlook, risk, ..) = step.weight();
            keyed.push((Reverse((outlook, risk, has_a_new_tag)), step));
        }
        keyed.sort_by_key(|(key, _)| *key);
        keyed.into_iter().map(|(_, step)| step).collect()
    }

    fn rows(&self, step: &Step) -> Vec<String> {
        let style = style_of(step.risk);
        let start = format!("{:>3}. {style}{:<6}{style:#} ", step.number, step.rating());
        let room = self.columns.saturating_sub(INDENT.len());
        let labels = step.labels();
        let label_style = if step.outlook == Outlook::Fails {
            BAD
        } else {
            CAUTION
        };
        let beside = room.saturating_sub(wrap::width(&labels) + 2);
        let mut rows = Vec::new();
        if labels.is_empty() {
            rows.push(start + &wrap::shortened(&step.summary, room));
        } else if beside >= LEAST_SUMMARY_COLUMNS.min(wrap::width(&step.summary)) {
            let summary = wrap::shortened(&step.summary, beside);
            // The tags end in one column, where the eye can run down them.
            let gap = " "
                .repeat(self.tag_edge().min(room) - wrap::width(&summary) - wrap::width(&labels));
            rows.push(format!(
                "{start}{summary}{gap}{label_style}{labels}{label_style:#}"
            ));
        } else {
            rows.push(start + &wrap::shortened(&step.summary, room));
            rows.extend(terminal::wrapped(
                &labels,
                label_style,
                [INDENT; 2],
                self.columns,
            ));
        }
        for score in &step.scores {
            let style = terminal::style_of(score.level);
            let text = describe(score);
            let mut pieces = wrap::rows(&text, 0, 0, room.saturating_sub(1)).into_iter();
            let first = pieces.next().unwrap_or_default();
            let more = if pieces.next().is_some() { "…" } else { "" };
            rows.push(format!("{INDENT}{style}{first}{more}{style:#}"));
        }
        rows
    }

    /// How wide the widest step is with its tags.
    fn tag_edge(&self) -> usize {
        let width = |step: &Step| wrap::width(&step.summary) + 2 + wrap::width(&step.labels());
        self.steps.iter().map(width).max().unwrap_or_default()
    }

    /// Such as `… and 9 more in the preview: 2 high, 7 low; runs code`.
    fn account_of(&self, left_out: &[&Step]) -> Vec<String> {
        if left_out.is_empty() {
            return Vec::new();
        }
        let mut counts = Vec::new();
        for rating in ["high", "sealed", "medium", "low"] {
            let count = left_out
                .iter()
                .filter(|step| step.rating() == rating)
                .count();
            if count > 0 {
                counts.push(format!("{count} {rating}"));
            }
        }
        let tags = left_out.iter().flat_map(|step| step.tags.clone()).collect();
        let text = format!(
            "and {} more in the preview: {} {}",
            left_out.len(),
            counts.join(", "),
            bracketed(names(&tags))
        );
        terminal::wrapped(
            text.trim_end(),
            terminal::BOLD,
            ["   … ", "     "],
            self.columns,
        )
    }
}

impl Step {
    fn new(number: usize, summary: &str, brief: Option<&StepBrief>) -> Self {
        let brief = brief.cloned().unwrap_or_default();
        Self {
            number,
            summary: visible(summary).replace('\t', " "),
            risk: brief.risk,
            scores: scores::of(&brief),
            tags: brief.tags,
            outlook: brief.outlook,
        }
    }

    /// Takes in the same step on another host.
    fn merge(&mut self, other: Self) {
        if other.weight() > self.weight() {
            self.summary = other.summary;
        }
        self.risk = self.risk.zip(other.risk).map(|(one, other)| one.max(other));
        self.outlook = self.outlook.max(other.outlook);
        self.tags.extend(other.tags);
        for score in other.scores {
            if !self.scores.contains(&score) {
                self.scores.push(score);
            }
        }
    }

    /// A step that is not rated yet may be anything.
    fn weight(&self) -> (Outlook, Risk, u8, usize) {
        let worst_score = self.scores.iter().map(|score| score.score).max();
        (
            self.outlook,
            self.risk.unwrap_or(Risk::High),
            worst_score.unwrap_or_default(),
            self.tags.len(),
        )
    }

    fn rating(&self) -> String {
        match self.risk {
            Some(risk) => risk.to_string(),
            None => "sealed".into(),
        }
    }

    fn labels(&self) -> String {
        let mut labels = names(&self.tags);
        match self.outlook {
            Outlook::NothingToDo => labels.push("nothing to do".into()),
            Outlook::Runs => {}
            Outlook::Fails => labels.push("will fail".into()),
        }
        bracketed(labels)
    }
}

fn names(tags: &BTreeSet<Tag>) -> Vec<String> {
    tags.iter().map(Tag::to_string).collect()
}

fn bracketed(labels: Vec<String>) -> String {
    if labels.is_empty() {
        return String::new();
    }
    format!("[{}]", labels.join(", "))
}

/// Such as `guard: red, score 85: throws away every uncommitted change (git.reset-hard)`.
pub fn describe(score: &Score) -> String {
    let subject = if score.is_undo {
        "guard, on its undo"
    } else {
        "guard"
    };
    let verdict = format!("{subject}: {}, score {}", score.level.name(), score.score);
    match &score.finding {
        Some((rule, why)) => visible(&format!("{verdict}: {why} ({rule})")),
        None => format!("{verdict}: no rule objects"),
    }
}
