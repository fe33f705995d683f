//! sudo's files, read as sudo reads them.

use std::path::Path;

use crate::{Draft, EntryKind, Host, Program, Refusal, Result};

pub const MAIN: &str = "/etc/sudoers";
pub const FOLDER: &str = "/etc/sudoers.d";
/// Files may include each other without end.
const MAX_FILES: usize = 2000;

/// The users and groups that a rule or an alias lists.
pub fn subjects(statement: &str) -> Vec<&str> {
    match (
        Rule::parse(statement),
        statement.strip_prefix("User_Alias "),
    ) {
        (Some(rule), _) => rule.who,
        (None, Some(aliases)) => aliases.split([' ', ',', '=', ':']).map(unquoted).collect(),
        (None, None) => Vec::new(),
    }
}

/// Bare, a name that starts with a capital could be an alias, or a keyword such as `ALL` or `Defaults`.
pub fn quoted(name: &str) -> String {
    let is_plain = name
        .trim_start_matches('%')
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || "._-".contains(character));
    if is_plain && !name.starts_with(|first: char| first.is_ascii_uppercase()) {
        name.into()
    } else {
        format!("\"{name}\"")
    }
}

fn unquoted(name: &str) -> &str {
    name.trim().trim_matches('"')
}

/// Whether `subject`, as a rule spells it, is `name`. sudo ignores letter case, but takes a word in capitals for an alias.
pub fn is_spelling_of(subject: &str, name: &str) -> bool {
    if subject.starts_with(|first: char| first.is_ascii_uppercase())
        && subject == subject.to_ascii_uppercase()
    {
        return subject == name;
    }
    subject.eq_ignore_ascii_case(name)
        || subject
            .replace(r"\\", "\0")
            .replace('\\', "")
            .replace('\0', r"\")
            .eq_ignore_ascii_case(name)
}

pub enum Include {
    File(String),
    Folder(String),
}

/// What a line of the file at `path` includes.
pub fn include(line: &str, path: &str) -> Option<Include> {
    let (directive, name) = line.trim().split_once([' ', '\t'])?;
    let name = unquoted(name).replace("\\ ", " ");
    let included = Path::new(path)
        .with_file_name(name.trim_end_matches('/'))
        .to_string_lossy()
        .into_owned();
    match directive {
        "@include" | "#include" => Some(Include::File(included)),
        "@includedir" | "#includedir" => Some(Include::Folder(included)),
        _ => None,
    }
}

/// The main file, and all that it includes.
pub fn files(host: &dyn Host) -> Result<Vec<String>> {
    let host_name = host.text("/proc/sys/kernel/hostname").unwrap_or_default();
    let host_name = host_name.trim().split('.').next().unwrap_or_default();
    let mut files = vec![MAIN.to_owned()];
    let mut read = 0;
    while let Some(path) = files.get(read).cloned() {
        read += 1;
        // What root cannot read, sudo cannot either.
        for line in host.text(&path).unwrap_or_default().lines() {
            let included = match include(line, &path) {
                Some(Include::File(file)) => vec![file.replace("%h", host_name)],
                Some(Include::Folder(folder)) => files_in(host, &folder.replace("%h", host_name)),
                None => continue,
            };
            for file in included {
                if !files.contains(&file) {
                    files.push(file);
                }
                if files.len() > MAX_FILES {
                    return Err(Refusal::limit(
                        format!("{MAIN} includes more than {MAX_FILES} files"),
                        "see with `visudo --check` whether its files include each other",
                    ));
                }
            }
        }
    }
    Ok(files)
}

fn files_in(host: &dyn Host, folder: &str) -> Vec<String> {
    let entries = host.list(folder).unwrap_or_default().into_iter();
    let read = entries.filter(|entry| {
        entry.kind != EntryKind::Directory
            && !entry.name.contains('.')
            && !entry.name.ends_with('~')
    });
    read.map(|entry| format!("{folder}/{}", entry.name))
        .collect()
}

/// All of `text`, cut after each line that a backslash does not continue.
pub fn statements(text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    let mut start = 0;
    let mut end = 0;
    for line in text.split_inclusive('\n') {
        end += line.len();
        if !without_comment(line).trim_end().ends_with('\\') || end == text.len() {
            found.push(&text[start..end]);
            start = end;
        }
    }
    found
}

/// `#1000` is a uid, not a comment.
fn without_comment(line: &str) -> &str {
    let starts_comment = |at: &usize| {
        !line[..*at].ends_with('\\')
            && !line[at + 1..].starts_with(|next: char| next.is_ascii_digit())
    };
    &line[..line
        .match_indices('#')
        .map(|(at, _)| at)
        .find(starts_comment)
        .unwrap_or(line.len())]
}

/// A statement on one line, without comments and with single spaces.
pub fn meaning(statement: &str) -> String {
    let lines = statement
        .lines()
        .map(|line| without_comment(line).trim_end().trim_end_matches('\\'));
    lines
        .flat_map(str::split_whitespace)
        .collect::<Vec<_>>()
        .join(" ")
}

pub struct Rule<'a> {
    pub who: Vec<&'a str>,
    /// What follows `host =`.
    pub grants: &'a str,
}

impl<'a> Rule<'a> {
    pub fn parse(statement: &'a str) -> Option<Self> {
        const OTHERS: [&str; 6] = [
            "Defaults",
            "User_Alias",
            "Runas_Alias",
            "Host_Alias",
            "Cmnd_Alias",
            "Cmd_Alias",
        ];
        if OTHERS.contains(&statement.split([' ', ':', '@', '>', '!']).next()?)
            || statement.starts_with('@')
        {
            return None;
        }
        let (head, grants) = statement.split_once('=')?;
        // The list of users ends at the first blank that is neither next to a comma nor part of a name.
        let mut is_quoted = false;
        let (end, _) = head.char_indices().find(|&(at, character)| {
            is_quoted ^= character == '"';
            character == ' '
                && !is_quoted
                && !head[..at].ends_with([',', '\\'])
                && !head[at + 1..].starts_with(',')
        })?;
        Some(Self {
            who: head[..end].split(',').map(unquoted).collect(),
            grants,
        })
    }

    pub fn allows_all(&self) -> bool {
        // What stands in brackets is who the commands run as.
        let outside = self
            .grants
            .split('(')
            .map(|part| part.split_once(')').map_or(part, |(_, after)| after));
        outside
            .flat_map(|part| part.split([',', ':']))
            .any(|command| command.trim() == "ALL")
    }
}

/// Whether a rule or an alias lists the user `name`.
pub fn names_user(plan: &Draft, name: &str) -> Result<bool> {
    let uid = plan.inspector().user_id(name);
    names(plan.host(), "passwd", "", name, uid)
}

/// Whether a rule or an alias lists the group `name`.
pub fn names_group(plan: &Draft, name: &str) -> Result<bool> {
    let gid = plan.inspector().group_id(name);
    names(plan.host(), "group", "%", name, gid)
}

/// Looks for `name` and for its number. sudo.list tells anyone as much, so nothing is sealed.
fn names(host: &dyn Host, database: &str, sign: &str, name: &str, id: Option<u32>) -> Result<bool> {
    let stands_for_it = |subject: &str| -> Result<bool> {
        let Some(Ok(number)) = subject.strip_prefix('#').map(str::parse::<u32>) else {
            return Ok(is_spelling_of(subject, name));
        };
        if let Some(id) = id {
            return Ok(number == id);
        }
        // One that is yet to be created may get any number that is free.
        let holder = host.query(&Program::Getent.with([database]).arg(number))?;
        Ok(!holder.succeeded())
    };
    for file in files(host)? {
        // What root cannot read, sudo cannot either.
        let Ok(text) = host.text(&file) else {
            continue;
        };
        for statement in statements(&text).into_iter().map(meaning) {
            for subject in subjects(&statement) {
                if let Some(subject) = subject.strip_prefix(sign)
                    && stands_for_it(subject)?
                {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_are_found_however_they_are_laid_out() {
        let text = "# dave ALL=ALL \\\nDefaults:dave env_keep=X\r\n\n dave\tALL = (ALL:ALL) \\\r\n /bin/ls # ALL\r\n\
                    erin , \"%a b\",#7 ALL=(root) NOPASSWD:ALL\n@includedir /etc/sudoers.d";
        assert_eq!(statements(text).concat(), text);
        let meanings: Vec<_> = statements(text).into_iter().map(meaning).collect();
        let rules: Vec<_> = meanings
            .iter()
            .filter_map(|statement| Rule::parse(statement))
            .map(|rule| (rule.allows_all(), rule.who))
            .collect();
        assert_eq!(
            rules,
            [(false, vec!["dave"]), (true, vec!["erin", "%a b", "#7"])]
        );
    }
}
