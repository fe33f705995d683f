//! `sysknife snippet`.

use std::path::{Path, PathBuf};

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};
use sysknife_base::{Refusal, Result};
use sysknife_setup::Launch;
use sysknife_setup::wrap::{Snippet, Tool};

use crate::output::Output;
use crate::terminal;

#[derive(Args)]
pub struct Options {
    #[arg(long, ignore_case = true)]
    tool: Kind,
    /// The folder that it works in. Default: the current one
    #[arg(long, value_name = "DIR")]
    path: Option<PathBuf>,
    /// The entry's name. Default: the tool's
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// For custom: the server's program
    #[arg(long, value_name = "PROGRAM")]
    cmd: Option<String>,
    /// For custom: its arguments. Put this last, since all that follows is one of them
    #[arg(long, value_name = "ARG", num_args = 0.., allow_hyphen_values = true)]
    args: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// The reference server for files
    Filesystem,
    /// The reference server for git
    Git,
    /// mcp-shell-server, a third party's
    Bash,
    /// The program in --cmd
    Custom,
}

pub fn run(options: &Options, socket: &Path) -> Result<()> {
    let kind = options.tool.to_possible_value().expect("none is skipped");
    // `--args a --args b` gives the second `--args` as a value.
    let args: Vec<_> = options
        .args
        .iter()
        .map(String::as_str)
        .filter(|argument| *argument != "--args")
        .collect();
    if options.name.is_none() && args.contains(&"--name") {
        terminal::progress(
            "note: the --name after --args is the server's argument; the entry's goes before it",
        );
    }
    let tool = match (options.tool, options.cmd.as_deref()) {
        (Kind::Custom, Some(command)) => Tool::Custom { command, args },
        (Kind::Custom, None) => {
            let hint = "name it before --args, as in `--tool custom --name time --cmd uvx --args mcp-server-time`";
            return Err(Refusal::invalid(
                "a custom server needs its program in --cmd",
                hint,
            ));
        }
        (_, command) if command.is_some() || !args.is_empty() => {
            let error = format!("{} has a command of its own", kind.get_name());
            return Err(Refusal::invalid(
                error,
                "leave out --cmd and --args, or use --tool custom",
            ));
        }
        (Kind::Filesystem, _) => Tool::Filesystem,
        (Kind::Git, _) => Tool::Git,
        (Kind::Bash, _) => Tool::Bash,
    };
    let name = options.name.as_deref().unwrap_or(kind.get_name());
    let snippet = Snippet::new(
        &Launch::of_this_program(socket)?,
        name,
        &tool,
        options.path.as_deref(),
    )?;
    for note in &snippet.notes {
        terminal::progress(&format!("note: {note}"));
    }
    Output { json: true }.report(&snippet.json, |_| String::new());
    Ok(())
}
