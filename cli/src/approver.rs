//! What an approver sees and is asked at this terminal.

use sysknife_base::text::{visible, word};
use sysknife_base::{Result, Risk};
use sysknife_client::approvals::{Approver, HeldRequest, Unsealing};
use sysknife_client::rollout::Operator;
use sysknife_guard::holds::Term;
use sysknife_protocol::{Kind, Method, Password, Purpose, Review, Transaction};

use crate::output::Output;
use crate::terminal::{self, BAD, BOLD, CAUTION};
use crate::{prompt, render};

pub struct TerminalApprover {
    pub output: Output,
}

impl Approver for TerminalApprover {
    fn require_terminal(&self) -> Result<()> {
        prompt::require_terminal()
    }

    fn show_review(&self, title: &str, review: &Review) {
        self.output.prompt(&page(title, review));
    }

    fn show_held(&self, request: &HeldRequest) {
        let (what, effect) = match request.kind {
            Kind::HeldContent => ("content", "The agent reads it, and may do what it says."),
            _ => ("call", "The agent runs it with your rights."),
        };
        self.output.prompt(&format!(
            "\n{BOLD}Held {what} {}{BOLD:#}\n{}\n\n\
             {effect} Any process of yours could give this approval (terminal).\n",
            request.txn,
            terminal::preview(&request.preview)
        ));
        for term in &request.longer_terms {
            let (how_long, answer) = match term {
                Term::Once => continue,
                Term::Hour => ("for an hour", "hour"),
                Term::Always => ("for good", "always"),
            };
            self.output.prompt(&format!(
                "To allow this {} in {} {how_long}, enter: {} {answer}\n",
                request.subject,
                word(request.project),
                request.word
            ));
        }
    }

    fn explain_unsealing(&self, unsealing: Unsealing) {
        let start = match unsealing {
            Unsealing::Password(password) => format!("\nThe rest is shown after {password}"),
            Unsealing::Signature(txn) => format!("Part of {txn} is shown only after a signature"),
        };
        self.output
            .prompt(&format!("{start}, which does not yet approve anything.\n"));
    }

    fn ask_secret(&self, mark: &str) -> Result<String> {
        prompt::ask_secret(mark, self.output)
    }

    fn ask_word(&self, word: &str, purpose: Purpose) -> Result<String> {
        let verb = if purpose == Purpose::Confirm {
            "confirm"
        } else {
            "approve"
        };
        let word = visible(word);
        let question = format!("To turn it down, enter: deny [reason]\nType {word} to {verb}: ");
        prompt::ask(&question, self.output)
    }
}

impl Operator for TerminalApprover {
    fn show_order(&self, hosts: &[&str], preview_count: usize) {
        let differing = if preview_count > 1 {
            format!("The hosts have {preview_count} different previews, all above. ")
        } else {
            String::new()
        };
        self.output.prompt(&format!(
            "\n{differing}It will be signed and run on {}, in that order, until one fails.\n",
            visible(&hosts.join(", "))
        ));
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

/// The steps are listed again last, where no length of preview can scroll them out of sight.
fn page(txn: &str, review: &Review) -> String {
    let header = &review.header;
    let style = if header.risk == Risk::High {
        BAD
    } else {
        CAUTION
    };
    let heading = format!(
        "{BOLD}Transaction {txn}{BOLD:#}, requested by {}: {style}{} risk{style:#}",
        render::requester(header),
        header.risk
    );
    let steps: String = header
        .steps
        .iter()
        .zip(1..)
        .map(|(step, n)| format!("{n:>3}. {}\n", visible(step)))
        .collect();
    let method = match review.method {
        Method::Polkit => "Approving takes an administrator's password (polkit).",
        Method::OtherUser => "You approve as a user other than the requester (other-user).",
        Method::Sudo => {
            "You reached this account from the requester's own login, and the log will say so (sudo)."
        }
        Method::SshKey => {
            "You approve by a signature of your enrolled key, which the log keeps (ssh-key)."
        }
        Method::Terminal if header.requester_confined => {
            "You have the daemon's rights, as does any process of yours outside confinement (terminal)."
        }
        Method::Terminal => {
            "The requester has the daemon's rights already: any process of that user could approve (terminal)."
        }
    };
    let password = if review.password == Some(Password::Own) {
        " That takes your own password."
    } else {
        ""
    };
    // Root owns the system as well as its project, so the daemon cannot tell the two apart.
    let unchecked = if header.requester_confined && header.requester_uid == 0 {
        "The requester is root, so nothing has checked whether it can still change a program that this runs.\n"
    } else {
        ""
    };
    let warning: String = header
        .warning
        .iter()
        .map(|warning| format!("{BAD}warning:{BAD:#} {}\n", visible(warning)))
        .collect();
    format!(
        "\n{heading}\n{}\n\n{heading}\n{steps}{warning}{unchecked}{method}{password}\n",
        terminal::preview(&review.preview)
    )
}
