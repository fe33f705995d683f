//! The shells that can be given an alias, as data.

use std::path::Path;

pub struct Shell {
    /// The name of its program.
    pub name: &'static str,
    /// What it reads when it starts at a terminal. The usual file comes first.
    pub(super) files: &'static [&'static str],
    /// Where else people keep aliases and functions. `PROGRAM` stands for the client's program.
    pub(super) other_files: &'static [&'static str],
    /// What comes before `alias`, so that scripts are not affected.
    pub(super) condition: &'static str,
}

pub const SHELLS: [Shell; 3] = [
    Shell {
        name: "bash",
        files: &["~/.bashrc"],
        other_files: &["~/.bash_aliases", "~/.aliases"],
        condition: "",
    },
    Shell {
        name: "zsh",
        // ZDOTDIR is often set without being exported, and then usually to the second folder.
        files: &[
            "${ZDOTDIR:-~}/.zshrc",
            "${XDG_CONFIG_HOME:-~/.config}/zsh/.zshrc",
        ],
        other_files: &["~/.zsh_aliases", "~/.aliases"],
        condition: "",
    },
    Shell {
        name: "fish",
        files: &["${XDG_CONFIG_HOME:-~/.config}/fish/config.fish"],
        other_files: &["${XDG_CONFIG_HOME:-~/.config}/fish/functions/PROGRAM.fish"],
        // Fish reads its file for scripts too.
        condition: "status is-interactive; and ",
    },
];

impl Shell {
    pub(super) fn is_the_login_shell(&self) -> bool {
        std::env::var_os("SHELL").is_some_and(|shell| Path::new(&shell).ends_with(self.name))
    }
}
