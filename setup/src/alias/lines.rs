//! Setup's lines in the text of a shell's file. Nothing here reads or writes a file.

use super::Shell;
use crate::Launch;

/// Ends each line that setup has written.
const MARK: &str = " # added by sysknife setup";

/// The line that makes `program` start confined. None if a path has a byte that no shell can quote.
pub fn line(shell: &Shell, program: &str, launch: &Launch) -> Option<String> {
    let mut words = vec![launch.program.as_str(), "run"];
    if let Some(socket) = &launch.socket {
        words.extend(["--socket", socket]);
    }
    words.extend(["--", program]);
    let command = shlex::try_join(words).ok()?;
    let quoted = shlex::try_quote(&command).ok()?;
    Some(format!("{}alias {program}={quoted}{MARK}", shell.condition))
}

/// Setup's line for `program`, as it is now.
pub fn ours<'t>(text: &'t str, program: &str) -> Option<&'t str> {
    text.lines().find(|line| is_ours(line, program))
}

/// The line on which the user has defined `program` as an alias or a function of their own.
pub fn theirs<'t>(text: &'t str, program: &str) -> Option<&'t str> {
    text.lines()
        .find(|line| defines(line, program) && !is_marked(line))
}

pub fn has_any(text: &str) -> bool {
    text.lines().any(is_marked)
}

pub fn appended(text: &str, line: &str) -> String {
    format!("{}{line}\n", with_final_newline(text))
}

pub fn without(text: &str, program: &str) -> String {
    text.split_inclusive('\n')
        .filter(|line| !is_ours(line, program))
        .collect()
}

pub fn with_final_newline(text: &str) -> String {
    if text.is_empty() || text.ends_with('\n') {
        text.into()
    } else {
        format!("{text}\n")
    }
}

fn is_ours(line: &str, program: &str) -> bool {
    is_marked(line) && defines(line, program)
}

fn is_marked(line: &str) -> bool {
    line.trim_end().ends_with(MARK)
}

/// It goes by words, and so also finds a definition behind a condition.
fn defines(line: &str, program: &str) -> bool {
    let code = line.split('#').next().unwrap_or_default();
    let words: Vec<_> = code
        .split_whitespace()
        .filter(|word| !word.starts_with('-'))
        .collect();
    let is_named = |word: &str| word.split(['=', '(', ';']).next() == Some(program);
    let follows_a_keyword = words
        .windows(2)
        .any(|pair| ["alias", "abbr", "function"].contains(&pair[0]) && is_named(pair[1]));
    let is_a_function = code
        .trim_start()
        .strip_prefix(program)
        .is_some_and(|rest| rest.trim_start().starts_with("()"));
    follows_a_keyword || is_a_function
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_definition_is_found_in_each_shells_form_and_a_mention_is_not() {
        for line in [
            r#"alias claude="/home/ann/.claude/local/claude""#,
            "  alias -g claude='claude --verbose'",
            "[ -x /opt/claude ] && alias claude=/opt/claude",
            "alias claude 'claude --verbose'",
            "abbr --add claude claude --verbose",
            "claude () {",
            "function claude() {",
            "function claude; command claude $argv; end",
        ] {
            assert_eq!(theirs(line, "claude"), Some(line));
        }
        for line in [
            "# alias claude=old",
            "alias c=claude",
            "alias claude-work='claude --settings work.json'",
            "claude_path() {",
            "alias claude='sysknife run -- claude' # added by sysknife setup",
        ] {
            assert_eq!(theirs(line, "claude"), None, "{line}");
        }
    }
}
