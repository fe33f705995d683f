//! The list of commands in `sysknife --help`, under headings. clap itself has one heading for all.

use std::fmt::Write;

use clap::Command;

/// The commands under one heading.
pub struct Group {
    pub heading: &'static str,
    /// Adds them to a command.
    pub add_to: fn(Command) -> Command,
}

/// Changes only how `root` shows its own help.
pub fn with_headings(root: Command, groups: &[Group]) -> Command {
    let header = *root.get_styles().get_header();
    let literal = *root.get_styles().get_literal();
    let name_lengths = listed(&root).map(|command| command.get_name().len());
    let width = name_lengths.max().unwrap_or_default();

    let mut sections = Vec::new();
    for group in groups {
        let members = (group.add_to)(Command::new("group"));
        let mut lines = String::new();
        for command in listed(&members) {
            let name = command.get_name();
            let about = command
                .get_about()
                .map(ToString::to_string)
                .unwrap_or_default();
            let _ = write!(lines, "\n  {literal}{name:width$}{literal:#}  {about}");
        }
        if !lines.is_empty() {
            sections.push(format!("{header}{}:{header:#}{lines}", group.heading));
        }
    }
    root.before_help(sections.join("\n\n"))
        .help_template(format!(
            "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n\
         {{before-help}}{header}Options:{header:#}\n{{options}}{{after-help}}"
        ))
}

fn listed(parent: &Command) -> impl Iterator<Item = &Command> {
    parent
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
}
