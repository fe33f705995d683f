//! Descriptions of programs, as the `[[program]]` tables in `rules/` hold them.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::Access;
use crate::arguments::Style;
use crate::loss::Loses;
use crate::pattern::Pattern;

/// What a program does with its words.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Program {
    pub when: Vec<Pattern>,
    pub unless: String,
    /// The options that take a value.
    pub values: String,
    pub style: Style,
    /// A final `-h` means `--help`.
    pub short_help: bool,
    pub effects: BTreeMap<Access, String>,
    pub runs: Option<Runs>,
    pub language: Language,
    /// The words that are code in `language`; `stdin` is one too.
    pub code: String,
    pub chdir: String,
    pub reach: Option<Reach>,
    pub prints: Option<Prints>,
    pub saves: Option<Saves>,
    /// It changes no file, apart from its `effects` and what the commands do that it runs.
    pub only_reads: bool,
    /// By the id of a rule, what such a command loses. For other rules that is not known.
    pub loses: BTreeMap<String, Loses>,
}

/// How a program acts beyond this machine's files.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Reach {
    /// What it runs has a throwaway file system of its own.
    Container,
    /// What it runs acts on another machine or in a lasting container, where a dry-run cannot look.
    Remote,
    /// It connects to the hosts that its words name.
    Network,
    /// An operand such as `host:path` is on another machine.
    RemotePaths,
    /// It reads from the project's own remote or registry.
    Pulls,
    /// It writes to the project's own remote or registry.
    Pushes,
}

/// What a program puts into files.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Saves {
    /// It empties the files that it replaces.
    Nothing,
    /// What it prints goes to the files that it writes.
    Output,
    /// What it prints goes to a file named after the last part of its URL.
    UnderUrlName,
    /// All uncommitted changes go into git's stash.
    Stash,
}

/// What the words after a wrapper's own are.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Runs {
    /// A program and its arguments.
    Command,
    /// The same, from after `--`.
    AfterSeparator,
    /// Either the wrapper's own subcommand or a program, as in `yarn prisma`.
    MaybeCommand,
    /// Joined by spaces, shell code.
    Line,
    /// Shell code, then its `$0`, `$1` and so on.
    Shell,
    /// A file in `language`, and its arguments.
    Script,
    /// A command that gets more arguments from standard input.
    Xargs,
    /// Shell code that gets them from there or from after `:::`.
    Parallel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Language {
    #[default]
    Shell,
    Python,
    Javascript,
    Perl,
    Ruby,
    Php,
    Awk,
    Sql,
    /// A unified diff, which changes the files that it names.
    Patch,
    /// Each line is more arguments for the same program.
    Arguments,
    /// That of the script which makes the call.
    Same,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Prints {
    /// What it reads, unchanged.
    Input,
    SomeInput,
    Decoded,
    Secret,
    GithubToken,
    /// Of lines such as `NAME=value`, no value that could be a secret.
    Names,
    ProcessIds,
    /// The exports and completions that a tool asks a shell to `eval`.
    ShellSetup,
    /// The names in the folders that it is given.
    Listing,
    /// The paths in the folder that a script's method is called on.
    Children,
    Project,
    ProjectFiles,
    Home,
    Folder,
    Temporary,
    /// Its operands, as one path.
    Path,
    /// The value that a script's method is called on.
    Receiver,
    Parent,
    Name,
    Variable,
}
