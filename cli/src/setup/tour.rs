//! `sysknife try`, on this terminal.

use sysknife_tour::Narrator;

use crate::terminal::{self, BOLD};

pub struct TerminalNarrator;

impl Narrator for TerminalNarrator {
    fn heading(&self, text: &str) {
        terminal::print(&format!("\n{BOLD}== {text}{BOLD:#}"));
    }

    fn say(&self, text: &str) {
        terminal::print(text);
    }

    fn quote(&self, text: &str) {
        terminal::print(&terminal::quoted(text));
    }

    fn remark(&self, text: &str) {
        terminal::progress(text);
    }
}
