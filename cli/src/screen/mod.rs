//! What an approver reads: the whole preview, and then a last screen that stands alone.
//!
//! The last screen has the reason, a line for each step, and how the approval is given. It fits the terminal together
//! with the prompt, however long the plan is, since the preview above it may have scrolled away.

mod steps;

use anstyle::Style;
use sysknife_base::Risk;
use sysknife_base::text::{QUOTE, visible};
use sysknife_client::approvals::scores;
use sysknife_protocol::{Header, Method, Password, Purpose, Review};

use self::steps::Steps;
use crate::terminal::{self, BAD, BOLD, CAUTION, GOOD, Size};
use crate::{render, wrap};

/// The offer to page, the offer to deny, and the prompt.
const PROMPT_ROWS: usize = 3;
/// A row of offers, and the secret twice.
const ROWS_FOR_EACH_SECRET: usize = 3;
/// However small the terminal, the steps get so many rows.
const LEAST_STEP_ROWS: usize = 3;

/// One plan's reviews: one alone, or in a roll-out one for each different preview.
pub struct Screen<'a> {
    /// Each under a title that names its transactions. There is at least one.
    pub reviews: &'a [(String, &'a Review)],
    pub purpose: Purpose,
    /// For a roll-out, where it will run.
    pub order: Option<String>,
}

impl Screen<'_> {
    /// Every preview in full, with the guard's scores under the steps that have them.
    pub fn previews(&self, columns: usize) -> Vec<String> {
        let mut rows = Vec::new();
        if self.purpose == Purpose::Confirm {
            return rows;
        }
        for (title, review) in self.reviews {
            let header = &review.header;
            let heading = format!(
                "Transaction {}, requested by {}: {}",
                visible(title),
                render::requester(header),
                header.rating()
            );
            rows.push(String::new());
            rows.extend(terminal::wrapped(&heading, BOLD, ["", "  "], columns));
            let mut steps = review.steps.iter().zip(1..).peekable();
            for line in review.preview.split('\n') {
                rows.extend(terminal::preview_rows(line, columns));
                // Only the heading of a step starts at the margin with a number.
                let heading_of =
                    steps.next_if(|(_, number)| line.starts_with(&format!("{number}. ")));
                for score in heading_of.map_or(Vec::new(), |(step, _)| scores::of(step)) {
                    let style = terminal::style_of(score.level);
                    let text = steps::describe(&score);
                    rows.extend(terminal::wrapped(&text, style, ["   ", "     "], columns));
                }
            }
        }
        if let Some(order) = &self.order {
            rows.push(String::new());
            rows.extend(terminal::wrapped(order, Style::new(), ["", ""], columns));
        }
        rows
    }

    /// The rows that fill at most a terminal of `size`, with room left for the prompts.
    pub fn last(&self, size: Size) -> Vec<String> {
        let (_, review) = self.reviews[0];
        let columns = size.columns;
        let steps = Steps::of(self.reviews.iter().map(|(_, review)| *review), columns);
        let heading = self.heading(columns);
        let notes = self.notes(columns);
        let prompts = match review.word {
            Some(_) => PROMPT_ROWS + review.secrets.len() * ROWS_FOR_EACH_SECRET,
            // One more row says what the password is for.
            None => PROMPT_ROWS + 1,
        };
        // The line above the reason, and an empty row on each side of the steps.
        let frame = 3;
        let room = size
            .rows
            .saturating_sub(heading.len() + notes.len() + prompts + frame);

        // The requester's text gets what the steps leave, and at least two rows: it must not push a step out of view.
        let mut reason = quoted(&review.header.reason, columns);
        let mut call = held_call(review, columns);
        let spare = room.saturating_sub(steps.height());
        keep_rows(&mut reason, if call.is_empty() { spare.max(2) } else { 2 });
        keep_rows(&mut call, spare.saturating_sub(reason.len()).max(2));
        let step_rows = room.saturating_sub(reason.len() + call.len());

        let mut rows = heading;
        rows.extend(terminal::wrapped(
            "Reason, in the requester's own words and not checked:",
            Style::new(),
            ["", ""],
            columns,
        ));
        rows.extend(reason);
        rows.push(String::new());
        rows.extend(steps.within(step_rows.max(LEAST_STEP_ROWS)));
        rows.extend(call);
        rows.push(String::new());
        rows.extend(notes);
        rows
    }

    fn headers(&self) -> impl Iterator<Item = &Header> {
        self.reviews.iter().map(|(_, review)| &review.header)
    }

    fn heading(&self, columns: usize) -> Vec<String> {
        let titles: Vec<_> = self.reviews.iter().map(|(title, _)| &**title).collect();
        let mut requesters: Vec<_> = self.headers().map(render::requester).collect();
        requesters.sort();
        requesters.dedup();
        let worst = self
            .headers()
            .max_by_key(|header| (header.risk, !header.risk_is_assumed))
            .expect("there is a review");
        let rating = worst.rating();
        let style = style_of((!worst.risk_is_assumed).then_some(worst.risk));

        let by = wrap::shortened(&requesters.join(", "), columns / 3);
        let taken = wrap::width(&format!("Transaction , requested by {by}: {rating}"));
        let title = wrap::shortened(
            &visible(&titles.join(", ")),
            columns.saturating_sub(taken).max(8),
        );
        vec![
            "─".repeat(columns.min(Size::USUAL.columns)),
            format!(
                "{BOLD}Transaction {title}{BOLD:#}, requested by {by}: {style}{rating}{style:#}"
            ),
        ]
    }

    /// What stands between the steps and the prompt.
    fn notes(&self, columns: usize) -> Vec<String> {
        let (_, review) = self.reviews[0];
        let mut rows = Vec::new();
        let mut say = |text: &str, style: Style| {
            // Each is in the preview in full.
            let mut note = terminal::wrapped(&visible(text), style, ["", ""], columns);
            keep_rows(&mut note, 3);
            rows.extend(note);
        };
        if self.purpose == Purpose::Confirm {
            say(&format!("It is {}.", review.preview), CAUTION);
        }
        if let Some(warning) = self.headers().find_map(|header| header.warning.as_ref()) {
            say(&format!("warning: {warning}"), BAD);
        }
        // Root owns the system as well as its project, so the daemon cannot tell the two apart.
        let is_confined_root =
            |header: &Header| header.requester_confined && header.requester_uid == 0;
        if self.headers().any(is_confined_root) {
            say(
                "The requester is root, so nothing has checked whether it can still change a program that this runs.",
                CAUTION,
            );
        }
        if let count @ 2.. = self.reviews.len() {
            say(
                &format!(
                    "The hosts have {count} different previews. Each step is shown at its worst."
                ),
                CAUTION,
            );
        }
        if let Some(order) = &self.order {
            say(order, Style::new());
        }
        // While a step is sealed, the prompt says what comes next.
        if review.word.is_some() {
            say(&method(review), Style::new());
        }
        rows
    }
}

fn style_of(risk: Option<Risk>) -> Style {
    match risk {
        Some(Risk::High) => BAD.bold(),
        Some(Risk::Medium) | None => CAUTION,
        Some(Risk::Low) => GOOD,
    }
}

fn quoted(text: &str, columns: usize) -> Vec<String> {
    let lines = text.split('\n').filter(|line| !line.trim().is_empty());
    lines
        .flat_map(|line| terminal::preview_rows(&format!("{QUOTE}{line}"), columns))
        .collect()
}

/// A hold's one step says nothing of the call, which is quoted at the end of the preview.
fn held_call(review: &Review, columns: usize) -> Vec<String> {
    if !review.header.kind.is_hold() {
        return Vec::new();
    }
    let lines: Vec<_> = review.preview.split('\n').collect();
    let last_of_ours = lines.iter().rposition(|line| !line.starts_with(QUOTE));
    lines[last_of_ours.map_or(0, |index| index + 1)..]
        .iter()
        .flat_map(|line| terminal::preview_rows(line, columns))
        .collect()
}

/// Cuts `rows` down to `count`, of which the last then says how many are left out.
fn keep_rows(rows: &mut Vec<String>, count: usize) {
    if rows.len() > count {
        let left_out = rows.len() - count + 1;
        rows.truncate(count - 1);
        rows.push(format!("   … {left_out} more lines, in the preview"));
    }
}

fn method(review: &Review) -> String {
    let method = match review.method {
        Method::Polkit => "Approving takes an administrator's password (polkit).",
        Method::OtherUser => "You approve as a user other than the requester (other-user).",
        Method::Sudo => {
            "You reached this account from the requester's own login, and the log will say so (sudo)."
        }
        Method::SshKey => {
            "You approve by a signature of your enrolled key, which the log keeps (ssh-key)."
        }
        Method::Terminal if review.header.requester_confined => {
            "You have the daemon's rights, as does any process of yours outside confinement (terminal)."
        }
        Method::Terminal => {
            "The requester has the daemon's rights already: any process of that user could approve (terminal)."
        }
    };
    match review.password {
        Some(Password::Own) => format!("{method} That takes your own password."),
        Some(Password::Administrator) | None => method.into(),
    }
}

#[cfg(test)]
mod tests;
