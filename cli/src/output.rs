//! Where a command's answers, questions and errors go, with and without `--json`.

use std::io::{IsTerminal, Write};

use serde::Serialize;
use sysknife_base::Refusal;
use sysknife_base::text::{visible, visible_lines};

use crate::render;
use crate::terminal::{BAD, BOLD, json, print, quoted};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints the command's answer: as JSON, or as `for_people` words it.
    pub fn report<T: Serialize>(self, answer: &T, for_people: impl FnOnce(&T) -> String) {
        if self.json {
            print(&json(answer));
        } else {
            print(&for_people(answer));
        }
    }

    /// Text for a person, which stays off standard output when that is for JSON.
    pub fn tell(self, text: &str) {
        if self.json {
            let _ = write!(anstream::stderr(), "{text}");
        } else {
            let _ = write!(anstream::stdout(), "{text}");
            let _ = std::io::stdout().flush();
        }
    }

    /// A question, or what it is about. In a pipe or a file, nobody would see it before answering.
    pub fn prompt(self, text: &str) {
        if std::io::stdout().is_terminal() {
            self.tell(text);
        } else {
            let _ = write!(anstream::stderr(), "{text}");
        }
    }

    /// A control sequence, for the terminal that gets the prompts. Unlike a colour, it is never left out.
    pub fn control(self, sequence: &str) {
        let mut stdout = std::io::stdout();
        if stdout.is_terminal() {
            let _ = write!(stdout, "{sequence}");
            let _ = stdout.flush();
        } else if std::io::stderr().is_terminal() {
            let _ = write!(std::io::stderr(), "{sequence}");
        }
    }

    /// Prints an error and its hint on standard error, and with `--json` also as the answer.
    pub fn refusal(self, refusal: &Refusal) {
        if self.json {
            print(&json(refusal));
        }
        let mut lines = vec![format!(
            "{BAD}error:{BAD:#} {}",
            visible_lines(&refusal.error)
        )];
        if let Some(detail) = &refusal.extra.detail {
            lines.push(quoted(detail));
        }
        lines.push(format!("{BOLD}hint:{BOLD:#} {}", visible(&refusal.hint)));
        if let Some(name) = &refusal.extra.nearest {
            lines.push(format!("\n{}", render::action(name)));
        }
        let _ = writeln!(anstream::stderr(), "{}", lines.join("\n"));
    }
}
