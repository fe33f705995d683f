//! The form of a configuration file: its statements, what each is nested in, and how it writes a setting.

use std::collections::HashMap;
use std::ops::Range;

use crate::checker::cron;
use crate::lines;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// OpenSSH's, where all that follows `Match` or `Host` is in that block.
    Ssh,
    Yaml,
    /// With `[section]` headings.
    Ini,
    /// With blocks in `{ }` as for nginx, or in `<Tag>`s as for Apache.
    Blocks,
    /// Read by a shell, or as an environment file.
    Shell,
    /// JSON and XML, which have no lines to speak of.
    Document,
    Plain,
}

/// What some files do otherwise than the others of their form.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Usual,
    /// Letter case matters, and a dot in a key nests it.
    Toml,
    /// Java's, where a comment takes a whole line.
    Properties,
    /// A variable counts only for the jobs below it.
    CronTable,
}

pub struct Statement<'t> {
    /// With any continued lines, and its line end.
    pub text: &'t str,
    /// How many sections or blocks it is in.
    pub depth: usize,
    /// The name of the innermost one.
    pub parent: &'t str,
    /// The name of the section or block that it opens.
    pub opens: Option<&'t str>,
}

pub struct Setting<'t> {
    pub is_exported: bool,
    pub name: &'t str,
    pub separator: &'t str,
    /// Within the statement, and without a comment or a closing `;`.
    pub value: Range<usize>,
}

pub struct Outline<'t> {
    pub form: Form,
    pub dialect: Dialect,
    pub statements: Vec<Statement<'t>>,
}

impl<'t> Outline<'t> {
    pub fn of(path: &str, text: &'t str) -> Self {
        let texts = lines::statements(text);
        let code: Vec<_> = texts
            .iter()
            .map(|text| code_of(text))
            .filter(|code| !code.is_empty())
            .collect();
        let form = form_of(path, &code);
        let mut statements: Vec<_> = texts
            .into_iter()
            .map(|text| Statement {
                text,
                depth: 0,
                parent: "",
                opens: None,
            })
            .collect();
        match form {
            Form::Ssh | Form::Ini => nest_by_headings(&mut statements, form),
            Form::Blocks => nest_by_blocks(&mut statements),
            Form::Yaml | Form::Shell | Form::Plain | Form::Document => {
                nest_by_indentation(&mut statements, form)
            }
        }
        Self {
            form,
            dialect: dialect_of(path),
            statements,
        }
    }

    /// The setting that `text`, which is one statement, makes.
    pub fn setting<'s>(&self, text: &'s str) -> Option<Setting<'s>> {
        let whole = text.trim_end_matches(['\r', '\n']);
        let exported = whole
            .trim_start()
            .strip_prefix("export ")
            .filter(|rest| rest.contains('='));
        let line = exported.unwrap_or(whole).trim_start();
        let (name, rest) = self.split_name(line);
        let spaced = rest.trim_start();
        // In `ListenAddress ::1` the colons are the value's.
        let is_colon_in_value = spaced.len() < rest.len()
            && spaced
                .strip_prefix(':')
                .is_some_and(|after| after.starts_with(|next: char| !next.is_whitespace()));
        let signs: &[char] = if is_colon_in_value {
            &['=']
        } else {
            &['=', ':']
        };
        let value = spaced.strip_prefix(signs).unwrap_or(spaced).trim_start();
        let separator = &rest[..rest.len() - value.len()];
        let is_assignment = separator.contains('=') || self.form != Form::Shell;
        if name.is_empty() || name.starts_with("//") || separator.is_empty() || !is_assignment {
            return None;
        }
        let start = whole.len() - value.len();
        let length = self.end_of_value(value, separator.ends_with(char::is_whitespace));
        Some(Setting {
            is_exported: exported.is_some(),
            name,
            separator,
            value: start..start + value[..length].trim_end().len(),
        })
    }

    /// The name that `line` starts with, without any quotes, and what follows it.
    fn split_name<'s>(&self, line: &'s str) -> (&'s str, &'s str) {
        let is_in_name =
            |character: char| character.is_ascii_alphanumeric() || "._-/".contains(character);
        for quote in ['"', '\''] {
            if let Some((name, rest)) = line
                .strip_prefix(quote)
                .and_then(|inside| inside.split_once(quote))
                && rest.trim_start().starts_with([':', '='])
            {
                return (name, rest);
            }
        }
        // Samba's names have blanks, as in `read only = yes`.
        if self.form == Form::Ini
            && let Some((name, _)) = line.split_once('=')
            && name
                .chars()
                .all(|character| is_in_name(character) || character == ' ')
        {
            return line.split_at(name.trim_end().len());
        }
        // apt's have scopes, as in `APT::Periodic::Enable`.
        let mut rest = line.trim_start_matches(is_in_name);
        while let Some(scoped) = rest
            .strip_prefix("::")
            .filter(|scoped| scoped.starts_with(is_in_name))
        {
            rest = scoped.trim_start_matches(is_in_name);
        }
        line.split_at(line.len() - rest.len())
    }

    fn end_of_value(&self, value: &str, follows_space: bool) -> usize {
        if self.dialect == Dialect::Properties {
            return value.len();
        }
        let mut follows_space = follows_space;
        let mut skipped_to = 0;
        let mut unclosed = Vec::new();
        for (at, character) in value.char_indices() {
            if at < skipped_to {
                continue;
            }
            let ends = match character {
                '#' => follows_space,
                ';' => self.form == Form::Blocks || follows_space && self.form != Form::Yaml,
                _ => false,
            };
            if ends {
                return at;
            }
            if ['"', '\''].contains(&character) && !unclosed.contains(&character) {
                match lines::closing_quote(&value[at + 1..], character) {
                    Some(length) => skipped_to = at + length + 2,
                    None => unclosed.push(character),
                }
            }
            follows_space = character.is_whitespace();
        }
        value.len()
    }

    /// Shells, TOML and YAML tell `http_proxy` from `HTTP_PROXY`.
    pub fn is_named(&self, setting: &Setting, key: &str) -> bool {
        let is_variable = setting.separator == "=" && self.form != Form::Ssh;
        if is_variable || self.nests_by_name() {
            setting.name == key
        } else {
            setting.name.eq_ignore_ascii_case(key)
        }
    }

    /// Whether people write `db.port` for the key `port` within `db`.
    pub fn nests_by_name(&self) -> bool {
        self.form == Form::Yaml || self.dialect == Dialect::Toml
    }

    /// The names of the parents of the statements at `indices`. Neighbours with one parent give its name once, so that
    /// a long name is not compared again for each of them.
    pub fn parents(&self, indices: impl IntoIterator<Item = usize>) -> Vec<&'t str> {
        let mut parents: Vec<_> = indices
            .into_iter()
            .map(|index| self.statements[index].parent)
            .collect();
        parents.dedup_by(|one, other| std::ptr::eq(*one, *other));
        parents
    }

    pub fn settings(&self) -> impl Iterator<Item = Setting<'t>> {
        self.statements
            .iter()
            .filter(|statement| statement.opens.is_none())
            .filter_map(|statement| self.setting(statement.text))
    }

    /// What most of the file's settings have between name and value.
    pub fn usual_separator(&self) -> &'static str {
        let mut counts = HashMap::new();
        for setting in self.settings() {
            let separator = match setting.separator.trim() {
                "" => " ",
                "=" if setting.separator == "=" => "=",
                "=" => " = ",
                _ => ": ",
            };
            *counts.entry(separator).or_insert(0) += 1;
        }
        match self.form {
            Form::Ssh => " ",
            Form::Yaml => ": ",
            Form::Shell => "=",
            _ => counts
                .into_iter()
                .max_by_key(|(separator, count)| (*count, separator.len(), *separator))
                .map_or(" = ", |(usual, _)| usual),
        }
    }

    pub fn exports_everything(&self) -> bool {
        self.settings().next().is_some() && self.settings().all(|setting| setting.is_exported)
    }

    pub fn ends_settings_with_semicolons(&self) -> bool {
        self.form == Form::Blocks
            && self
                .statements
                .iter()
                .any(|statement| code_of(statement.text).ends_with(';'))
    }
}

/// A statement without its indentation and its comment.
pub fn code_of(text: &str) -> &str {
    let text = text.trim();
    if text.starts_with(['#', ';']) || text.starts_with("//") {
        return "";
    }
    text.split(" #")
        .next()
        .and_then(|code| code.split("\t#").next())
        .unwrap_or(text)
        .trim_end()
}

pub fn indentation(text: &str) -> &str {
    &text[..text.len() - text.trim_start_matches([' ', '\t']).len()]
}

fn dialect_of(path: &str) -> Dialect {
    if path.ends_with(".toml") {
        Dialect::Toml
    } else if path.ends_with(".properties") {
        Dialect::Properties
    } else if cron::is_table(path) {
        Dialect::CronTable
    } else {
        Dialect::Usual
    }
}

fn form_of(path: &str, code: &[&str]) -> Form {
    const SHELL_FOLDERS: [&str; 3] = ["/etc/default/", "/etc/sysconfig/", "/etc/profile.d/"];
    const SHELL_ENDINGS: [&str; 6] = [
        ".sh",
        ".env",
        ".bashrc",
        "profile",
        "/environment",
        "/os-release",
    ];
    let ends = |endings: &[&str]| endings.iter().any(|ending| path.ends_with(ending));
    if path.contains("/sshd_config")
        || path.contains("/ssh_config")
        || path.ends_with("/.ssh/config")
    {
        Form::Ssh
    } else if ends(&[".yaml", ".yml", "/cloud.cfg"])
        || path.contains("/cloud.cfg.d/")
        || code.first() == Some(&"---")
    {
        Form::Yaml
    } else if ends(&[".json", ".xml"])
        || code
            .first()
            .is_some_and(|first| first.starts_with("<?xml") || first.starts_with("{\""))
    {
        Form::Document
    } else if SHELL_FOLDERS.iter().any(|folder| path.starts_with(folder))
        || ends(&SHELL_ENDINGS)
        || cron::runs(path)
        || code
            .iter()
            .any(|line| line.starts_with("export ") && line.contains('='))
    {
        Form::Shell
    } else if code.iter().any(|line| heading(line).is_some()) {
        Form::Ini
    } else if code
        .iter()
        .any(|line| line.ends_with('{') || line.starts_with("</"))
        || path.starts_with("/etc/nginx/")
        || path.starts_with("/etc/apt/apt.conf")
    {
        Form::Blocks
    } else {
        Form::Plain
    }
}

fn heading(code: &str) -> Option<&str> {
    let (name, rest) = code.strip_prefix('[')?.split_once(']')?;
    let rest = rest.trim_start_matches([']', ' ', '\t']);
    (rest.is_empty() || rest.starts_with([';', '#'])).then(|| name.trim_start_matches('[').trim())
}

fn first_word(code: &str) -> &str {
    code.split([' ', '\t', ':', '=', '{', '>'])
        .next()
        .unwrap_or(code)
}

fn nest_by_headings(statements: &mut [Statement], form: Form) {
    let mut section = None;
    for statement in statements {
        let code = code_of(statement.text);
        statement.opens = match form {
            Form::Ssh => ["match", "host"]
                .contains(&&*first_word(code).to_lowercase())
                .then_some(code),
            _ => heading(code),
        };
        if statement.opens.is_some() {
            section = statement.opens;
        } else if let Some(name) = section {
            statement.depth = 1;
            statement.parent = name;
        }
    }
}

fn nest_by_blocks(statements: &mut [Statement]) {
    let mut open = Vec::new();
    let mut previous = "";
    for statement in statements {
        let code = code_of(statement.text);
        let opened = code.matches('{').count()
            + usize::from(code.starts_with('<') && !code.starts_with("</"));
        let closed = code.matches('}').count() + usize::from(code.starts_with("</"));
        open.truncate(open.len().saturating_sub(closed.saturating_sub(opened)));
        statement.depth = open.len();
        statement.parent = open.last().copied().unwrap_or_default();
        if opened > closed {
            // The brace may have a line of its own.
            let name = first_word(if code.starts_with('{') {
                previous
            } else {
                code.trim_start_matches('<')
            });
            statement.opens = Some(name);
            open.extend(std::iter::repeat_n(name, opened - closed));
        }
        previous = code;
    }
}

fn nest_by_indentation(statements: &mut [Statement], form: Form) {
    // The indentation and the index of each statement that the one at hand may be below.
    let mut above: Vec<(usize, usize)> = Vec::new();
    for index in 0..statements.len() {
        let code = code_of(statements[index].text);
        if code.is_empty() {
            continue;
        }
        // In YAML, a list need not be indented below its key.
        let width = indentation(statements[index].text).len()
            + usize::from(form == Form::Yaml && code.starts_with("- "));
        while above.last().is_some_and(|(outer, _)| *outer >= width) {
            above.pop();
        }
        if let Some(&(_, parent)) = above.last() {
            // Finding the name anew for each child would take quadratic time below a long line.
            let name = statements[parent]
                .opens
                .unwrap_or_else(|| first_word(code_of(statements[parent].text)));
            statements[parent].opens = Some(name);
            statements[index].depth = above.len();
            statements[index].parent = name;
        }
        // A stray blank before a setting does not nest it below the setting before.
        let is_assignment = form != Form::Yaml
            && code
                .split_once('=')
                .is_some_and(|(name, _)| !name.trim().contains(' '));
        if !is_assignment {
            above.push((width, index));
        }
    }
}
