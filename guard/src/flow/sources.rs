//! Where the text in a call's result comes from, as far as the call shows it.

use sysknife_shell::{Access, Effect};

use crate::call::ToolCall;

/// Programs that print nothing but parts of the files that they are given.
const VIEWERS: [&str; 14] = [
    "cat", "head", "tail", "sed", "nl", "grep", "rg", "less", "bat", "jq", "cut", "sort", "wc",
    "cd",
];

#[derive(Default)]
pub struct Sources {
    /// The files that the call shows.
    pub shown: Vec<String>,
    /// The files that it gives to a program, or copies.
    pub used: Vec<String>,
    /// The files that it writes.
    pub written: Vec<String>,
    pub extent: Extent,
}

/// How much of a result the shown files account for.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Extent {
    /// Nothing else is in the result.
    Whole,
    /// A program's own output may be in it too.
    #[default]
    Part,
    /// The call reaches the network, or names an address that a program may fetch.
    Network,
}

impl Sources {
    /// `effects` have absolute paths.
    pub fn of(call: &ToolCall, effects: &[Effect]) -> Self {
        let mut sources = Self::default();
        let mut reaches_network = false;
        for effect in effects {
            match effect {
                Effect::File { path, .. } if path.starts_with("/dev/") => {}
                Effect::File {
                    access: Access::Read,
                    path,
                } => sources.shown.push(path.clone()),
                Effect::File {
                    access: Access::Copy,
                    path,
                } => sources.used.push(path.clone()),
                Effect::File {
                    access: Access::Replace | Access::Put | Access::Mirror | Access::Edit,
                    path,
                } => sources.written.push(path.clone()),
                Effect::File { .. } => {}
                Effect::Network { .. } => reaches_network = true,
            }
        }
        sources.extent = match call.command.as_deref() {
            _ if reaches_network => Extent::Network,
            Some(command) if only_views(command) => Extent::Whole,
            Some(command) if has_address(command) => Extent::Network,
            Some(_) => Extent::Part,
            None => Extent::Whole,
        };
        sources
    }

    /// The files that make up the whole result. Empty if anything else may be in it.
    pub fn whole(&self) -> &[String] {
        match self.extent {
            Extent::Whole => &self.shown,
            Extent::Part | Extent::Network => &[],
        }
    }
}

/// A separator inside quotes only makes this answer no, which is the careful answer.
fn only_views(command: &str) -> bool {
    let command = command.replace("2>&1", "").replace("\\|", "");
    let mut programs = command
        .split(['|', ';', '&', '\n'])
        .filter_map(|part| part.split_whitespace().next());
    !command.contains(['`', '$'])
        && !command.contains("<(")
        && programs.all(|program| VIEWERS.contains(&program))
}

fn has_address(command: &str) -> bool {
    command.contains("http://") || command.contains("https://")
}
