//! What an approver sees and is asked at this terminal.

use std::cell::RefCell;

use sysknife_base::text::{visible, word};
use sysknife_base::{Refusal, Result};
use sysknife_client::approvals::{Approver, HeldRequest, Reply, Unsealing};
use sysknife_client::rollout::Operator;
use sysknife_guard::holds::Term;
use sysknife_protocol::{Kind, Purpose, Review, Transaction};

use crate::output::Output;
use crate::screen::Screen;
use crate::terminal::{self, BOLD, Size};
use crate::{pager, prompt, render};

/// Typed at any prompt, it pages the preview.
const VIEW: &str = "view";
const OFFER_TO_DENY: &str = "To turn it down, enter: deny [reason]\n";

pub struct TerminalApprover {
    pub output: Output,
    shown: RefCell<Shown>,
}

/// The request that is being asked about.
#[derive(Clone, Default)]
struct Shown {
    /// Its rows, for the pager.
    preview: Vec<String>,
    /// What is shown again after the pager.
    last_screen: String,
}

impl TerminalApprover {
    pub fn new(output: Output) -> Self {
        Self {
            output,
            shown: RefCell::default(),
        }
    }

    /// The whole preview is always printed, for the terminal's own scrollback and for a program that reads along.
    fn show(&self, preview: Vec<String>, last_screen: String) {
        self.output
            .prompt(&format!("{}\n{last_screen}", preview.join("\n")));
        self.shown.replace(Shown {
            preview,
            last_screen,
        });
    }

    fn show_screen(&self, screen: &Screen) {
        let size = Size::of_terminal();
        let preview = screen.previews(size.map_or(usize::MAX, |size| size.columns));
        let last = screen.last(size.unwrap_or(Size::USUAL));
        self.show(preview, format!("\n{}\n", last.join("\n")));
    }

    /// Asks until the answer is something else than a wish to page the preview.
    async fn ask(&self, ask: impl AsyncFn() -> Result<String>) -> Result<String> {
        loop {
            let typed = ask().await?;
            if !typed.trim().eq_ignore_ascii_case(VIEW) {
                return Ok(typed);
            }
            let shown = self.shown.borrow().clone();
            let size = Size::of_terminal().unwrap_or(Size::USUAL);
            pager::page(&shown.preview, size, self.output).await?;
            self.output.prompt(&shown.last_screen);
        }
    }

    /// It is made only if some of the preview has scrolled out of sight.
    fn offer_to_page(&self) -> String {
        let shown = self.shown.borrow();
        let rows = shown.preview.len() + shown.last_screen.lines().count();
        let size = Size::of_terminal().unwrap_or(Size::USUAL);
        if shown.preview.is_empty() || rows + 2 <= size.rows {
            return String::new();
        }
        let count = shown.preview.len();
        format!("To read all {count} lines of the preview page by page, enter: {VIEW}\n")
    }
}

impl Approver for TerminalApprover {
    fn require_terminal(&self) -> Result<()> {
        prompt::require_terminal()
    }

    fn show_review(&self, title: &str, review: &Review, purpose: Purpose) {
        self.show_screen(&Screen {
            reviews: &[(title.into(), review)],
            purpose,
            order: None,
        });
    }

    fn show_held(&self, request: &HeldRequest) {
        let (what, effect) = match request.kind {
            Kind::HeldContent => ("content", "The agent reads it, and may do what it says."),
            _ => ("call", "The agent runs it with your rights."),
        };
        let preview = format!(
            "\n{BOLD}Held {what} {}{BOLD:#}\n{}",
            request.txn,
            terminal::preview(&request.preview)
        );
        let mut notes =
            format!("\n{effect} Any process of yours could give this approval (terminal).\n");
        for term in &request.longer_terms {
            let (how_long, answer) = match term {
                Term::Once => continue,
                Term::Hour => ("for an hour", "hour"),
                Term::Always => ("for good", "always"),
            };
            notes += &format!(
                "To allow this {} in {} {how_long}, enter: {} {answer}\n",
                request.subject,
                word(request.project),
                request.word
            );
        }
        self.show(preview.split('\n').map(String::from).collect(), notes);
    }

    async fn ask_to_unseal(&self, unsealing: Unsealing) -> Result<String> {
        let proof = match unsealing {
            Unsealing::Password(password) => password.to_string(),
            Unsealing::Signature => "a signature".into(),
        };
        let question = format!(
            "The rest is shown after {proof}, which approves nothing yet.\n\
             {}{OFFER_TO_DENY}To go on, press Enter: ",
            self.offer_to_page()
        );
        self.ask(async || prompt::offer(&question, self.output).await)
            .await
    }

    async fn ask_secret(&self, mark: &str) -> Result<String> {
        let question = format!(
            "In place of the secret you can enter deny, or {VIEW} to page the preview.\nEnter {}: ",
            visible(mark)
        );
        let first = self
            .ask(async || prompt::hidden_answer(&question, self.output).await)
            .await?;
        let is_denial = matches!(Reply::of(&first), Reply::Deny { .. });
        if is_denial || first == prompt::hidden_answer("Enter it again: ", self.output).await? {
            return Ok(first);
        }
        Err(Refusal::invalid(
            "the two entries differ, so nothing was approved",
            "try again",
        ))
    }

    async fn ask_word(&self, word: &str, purpose: Purpose) -> Result<String> {
        let verb = if purpose == Purpose::Confirm {
            "confirm"
        } else {
            "approve"
        };
        let question = format!(
            "{}{OFFER_TO_DENY}Type {} to {verb}: ",
            self.offer_to_page(),
            visible(word)
        );
        self.ask(async || prompt::answer(&question, self.output).await)
            .await
    }
}

impl Operator for TerminalApprover {
    fn show_rollout(&self, reviews: &[(String, &Review)], hosts: &[&str]) {
        let order = format!(
            "It will be signed and run on {}, in that order, until one fails.",
            visible(&hosts.join(", "))
        );
        self.show_screen(&Screen {
            reviews,
            purpose: Purpose::Sign,
            order: Some(order),
        });
    }

    fn show_progress(&self, host: &str, message: &str) {
        terminal::progress(&format!("{host}: {message}"));
    }

    fn show_outcome(&self, host: &str, transaction: &Transaction) {
        let outcome = render::transaction(transaction);
        self.output
            .tell(&format!("{BOLD}{host}{BOLD:#} {outcome}\n"));
    }

    fn show_skipped(&self, hosts: &[&str]) {
        self.output.tell(&format!(
            "The roll-out stops here. Nothing was approved on {}.\n",
            hosts.join(", ")
        ));
    }
}
