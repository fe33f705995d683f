//! One line of a configuration file.

mod hazards;
mod outline;
#[cfg(test)]
mod tests;

use self::outline::{Dialect, Form, Outline, Statement, code_of, indentation};
use crate::actions::prelude::*;
use crate::actions::sshd;
use crate::lines;
use crate::text::word;

validated!(FileLine, logged: Digest, "one line of at most 1024 bytes", |line| is_line(line, 1024));

validated!(
    Key,
    "the name of a setting: up to 200 letters, digits, blanks and `._-/:`",
    |key| is_token(key, "._-/: ", 200) && key.trim() == key
);

validated!(
    Section,
    "the name of a section, without its brackets",
    |name| { !name.is_empty() && is_line(name, 200) && !name.contains(['[', ']']) }
);

/// Make sure that a text file has a line, or that a `key = value` setting has a value.
///
/// Give either `line`, or `key` and `value`. Every line that sets the key gets the value, and keeps its comment and its
/// `export`. A new setting is written like the file's others, after its commented-out default or at the end. Keys in
/// blocks, such as sshd's `Match`, or nested in YAML, are left alone; where it is unclear which is meant, it is refused. A
/// missing file is created.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetLine {
    /// An absolute path.
    path: AbsPath,
    /// A whole line, added at the end unless it is there but for spacing.
    line: Option<FileLine>,
    /// The setting. Letter case matters only in YAML and TOML, and in lines of the form `KEY=value`.
    key: Option<Key>,
    /// Exactly as it is to be written, with any quotes. In a shell file, a value with blanks or `;&|<>` is quoted.
    value: Option<FileLine>,
    /// Between the key and the value of a new line. Default: as in the commented-out default or the file's other
    /// settings, or else `spaced_equals`.
    separator: Option<Separator>,
    /// Look only below this `[section]`, which is added if it is missing, or in the block or YAML key of this name.
    section: Option<Section>,
    /// Names of values that the approver types. Each replaces its mark, such as `«DB_PASSWORD»`, in `line` or `value`,
    /// exactly as typed. The requester must not be able to read the file.
    #[serde(default)]
    secrets: Vec<super::SecretName>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Separator {
    SpacedEquals,
    Equals,
    Space,
    Colon,
}

impl Separator {
    fn text(self) -> &'static str {
        match self {
            Self::SpacedEquals => " = ",
            Self::Equals => "=",
            Self::Space => " ",
            Self::Colon => ": ",
        }
    }
}

impl Change for SetLine {
    const NAME: &str = "file.set_line";
    const EXAMPLE: &str = r#"{"path": "/etc/app/app.conf", "key": "workers", "value": "8"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let has_line = self.line.as_ref().map(|line| !line.trim().is_empty());
        if !matches!(
            (has_line, &self.key, &self.value),
            (Some(true), None, None) | (None, Some(_), Some(_))
        ) {
            return Err(Refusal::invalid(
                "the arguments do not say what to set",
                "give `line`, or `key` and `value`",
            ));
        }
        if let Some(Node::Link { target, .. }) = plan.file(&self.path)? {
            return Err(Refusal::invalid(
                format!("{} is a link to {}", word(&self.path), word(&target)),
                "name the file that it leads to",
            ));
        }
        let text = plan.text(&self.path)?;
        let edited = self
            .applied(&text)
            .map_err(|refusal| refusal.within(word(&self.path)))?;
        let secrets: Vec<_> = self.secrets.iter().map(|name| &**name).collect();
        if secrets
            .iter()
            .any(|name| text.contains(&format!("«{name}»")))
        {
            return Err(Refusal::invalid(
                format!(
                    "{} already holds the mark of one of these secrets",
                    word(&self.path)
                ),
                "give the secret another name, or take the mark out of the file",
            ));
        }
        let access = plan.type_into(&self.path, &edited, &secrets, Access::default())?;
        plan.write(&self.path, &edited, access)?;
        match self.global_sshd_setting() {
            Some((key, value)) => sshd::refuse_overridden(plan, &self.path, key, value),
            None => Ok(()),
        }
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        match self.global_sshd_setting() {
            Some((key, value)) => sshd::has_setting(host, key, value),
            None => Ok(Goal::ShownBySteps),
        }
    }
}

/// Where a line is added to a file.
struct Addition {
    before: usize,
    line: String,
}

fn unclear(cause: impl Into<String>) -> Refusal {
    Refusal::invalid(
        cause,
        "change it with file.replace; for sshd there is also sshd.configure",
    )
}

impl SetLine {
    /// The key and the value, if this sets something for all of sshd's logins.
    fn global_sshd_setting(&self) -> Option<(&Key, &FileLine)> {
        if self.section.is_some() || !crate::checker::is_sshd_config(&self.path) {
            return None;
        }
        self.key.as_ref().zip(self.value.as_ref())
    }

    /// Refuses an edit that does not read back as what was asked for, since each repetition would add to the damage.
    fn applied(&self, text: &str) -> Result<String> {
        let once = self.applied_once(text)?;
        if once != text && self.applied_once(&once).is_ok_and(|twice| twice != once) {
            return Err(unclear("the new line would not be read as it is meant"));
        }
        Ok(once)
    }

    fn applied_once(&self, text: &str) -> Result<String> {
        let (mark, text) = text
            .strip_prefix('\u{feff}')
            .map_or(("", text), |rest| ("\u{feff}", rest));
        let with_section = self.with_section(text)?;
        let outline = Outline::of(&self.path, with_section.as_deref().unwrap_or(text));
        let mut statements: Vec<_> = outline
            .statements
            .iter()
            .map(|statement| statement.text.to_owned())
            .collect();
        let addition = match (&self.key, &self.value, &self.line) {
            (Some(key), Some(value), _) => {
                self.set(&outline, &mut statements, key, value.trim())?
            }
            (_, _, line) => self.add(&outline, line.as_deref().unwrap_or_default())?,
        };
        if let Some(Addition { before, line }) = addition {
            let ending = lines::ending(text);
            if let Some(previous) = statements[..before].last_mut() {
                if code_of(previous).ends_with('\\') {
                    return Err(unclear(
                        "its last line ends with a backslash, and would swallow a new one",
                    ));
                }
                if !previous.ends_with('\n') {
                    previous.push_str(ending);
                }
            }
            statements.insert(before, line + ending);
        }
        Ok(mark.to_owned() + &statements.concat())
    }

    /// `text` with the heading of `section` added, if it lacks that.
    fn with_section(&self, text: &str) -> Result<Option<String>> {
        let Some(section) = &self.section else {
            return Ok(None);
        };
        let outline = Outline::of(&self.path, text);
        let count = outline
            .statements
            .iter()
            .filter(|statement| self.opens_section(statement))
            .count();
        match (outline.form, count) {
            (Form::Ini, 1..) | (_, 1) => Ok(None),
            (Form::Ini | Form::Plain, 0) => {
                hazards::refuse_second_table(&outline, section)?;
                Ok(Some(lines::appended(text, &format!("[{section}]"))))
            }
            (_, count) => Err(unclear(format!("it has {count} blocks named {section}"))),
        }
    }

    fn opens_section(&self, statement: &Statement) -> bool {
        statement
            .opens
            .zip(self.section.as_ref())
            .is_some_and(|(name, section)| name.eq_ignore_ascii_case(section))
    }

    /// The statements that are directly in `section`, or else outside all sections.
    fn scope(&self, outline: &Outline) -> Vec<usize> {
        let mut scope = Vec::new();
        let mut depth = self.section.is_none().then_some(0);
        for (index, statement) in outline.statements.iter().enumerate() {
            let is_code = !code_of(statement.text).is_empty();
            if self.opens_section(statement) {
                depth = Some(statement.depth + 1);
            } else if is_code && depth.is_some_and(|depth| statement.depth < depth) {
                depth = None;
            } else if depth == Some(statement.depth) {
                scope.push(index);
            }
        }
        scope
    }

    /// Gives `key` its value wherever it is set. If that is nowhere, returns the line to add.
    fn set(
        &self,
        outline: &Outline,
        statements: &mut [String],
        key: &str,
        value: &str,
    ) -> Result<Option<Addition>> {
        let has_documents = outline
            .statements
            .iter()
            .skip_while(|statement| code_of(statement.text).is_empty())
            .skip(1)
            .any(|statement| statement.text.starts_with("---"));
        if outline.form == Form::Document || outline.form == Form::Yaml && has_documents {
            return Err(unclear(
                "it is JSON, XML or several YAML documents, where a line is not a setting",
            ));
        }
        let value = quoted_as_needed(outline, value);
        let has_semicolons = outline.ends_settings_with_semicolons();
        let targets = self.targets(outline, key)?;
        hazards::refuse_list(outline, &targets, key)?;
        for &index in &targets {
            let statement = &outline.statements[index];
            let Some(setting) = outline.setting(statement.text) else {
                continue;
            };
            let old = &statement.text[setting.value.clone()];
            if spans_lines(outline, index, old)
                || has_semicolons && !code_of(statement.text).contains(';')
            {
                return Err(unclear(format!(
                    "the value of {key} goes on over several lines"
                )));
            }
            hazards::refuse_further_commands(outline, old, key)?;
            let rest = statement.text[setting.value.start..].trim_end();
            let value = if has_semicolons {
                value.trim_end_matches(';')
            } else {
                &value
            };
            // An empty value may be followed at once by its comment, or follow its colon at once.
            let after = if old.is_empty() && rest.starts_with(['#', ';']) {
                " "
            } else {
                ""
            };
            let before = if setting.separator == ":" && outline.form == Form::Yaml {
                " "
            } else {
                ""
            };
            if rest != value {
                statements[index].replace_range(setting.value, &format!("{before}{value}{after}"));
            }
        }
        if targets.is_empty() {
            self.new_setting(outline, key, &value).map(Some)
        } else {
            Ok(None)
        }
    }

    /// The statements that set `key` and are meant.
    fn targets(&self, outline: &Outline, key: &str) -> Result<Vec<usize>> {
        let sets_key = |index: &usize| {
            outline
                .setting(outline.statements[*index].text)
                .is_some_and(|setting| outline.is_named(&setting, key))
        };
        let in_scope: Vec<_> = self.scope(outline).into_iter().filter(sets_key).collect();
        let nested: Vec<_> = (0..outline.statements.len())
            .filter(|index| outline.statements[*index].depth > 0)
            .filter(sets_key)
            .collect();
        let parent = match nested.first() {
            Some(&first) if self.section.is_none() => outline.statements[first].parent,
            _ => return Ok(in_scope),
        };
        let is_in_one_section = outline
            .parents(nested.iter().copied())
            .iter()
            .all(|other| other.eq_ignore_ascii_case(parent));
        match outline.form {
            Form::Shell => Err(unclear(format!(
                "{key} is set under a condition or in a function"
            ))),
            // A Match block holds the exceptions to a setting, which may well be left to its default.
            Form::Ssh => Ok(in_scope),
            _ if !in_scope.is_empty() => Ok(in_scope),
            Form::Ini if is_in_one_section => Ok(nested),
            _ => Err(Refusal::invalid(
                format!(
                    "{key} is set only within {}",
                    if is_in_one_section {
                        "a block"
                    } else {
                        "several sections or blocks"
                    }
                ),
                "name the one that is meant with `section`, or use file.replace",
            )),
        }
    }

    fn new_setting(&self, outline: &Outline, key: &str, value: &str) -> Result<Addition> {
        hazards::refuse_path_as_key(outline, key)?;
        let scope = self.scope(outline);
        let anywhere: Vec<_> = (0..outline.statements.len()).collect();
        let is_open = outline.form == Form::Ini && self.section.is_none();
        let mut defaults = if is_open { &anywhere } else { &scope }
            .iter()
            .filter_map(|&index| {
                let text = outline.statements[index].text;
                if outline.form == Form::Yaml && !indentation(text).is_empty() {
                    return None;
                }
                let line = text.trim_start().strip_prefix(['#', ';'])?;
                let setting = outline
                    .setting(line)
                    .filter(|setting| outline.is_named(setting, key))?;
                // `# Port numbers are…` is prose.
                (setting.separator.contains('=') || !line.starts_with(' '))
                    .then_some((index, setting))
            });
        let default = defaults.next();
        let other_parents = outline.parents(defaults.map(|(index, _)| index));
        let default = default.filter(|(first, _)| {
            other_parents
                .iter()
                .all(|other| *other == outline.statements[*first].parent)
        });

        let chosen = self.separator.map(Separator::text);
        let separator = chosen
            .or(default.as_ref().map(|(_, setting)| setting.separator))
            .unwrap_or(outline.usual_separator());
        let is_exported = outline.exports_everything()
            || default
                .as_ref()
                .is_some_and(|(_, setting)| setting.is_exported);
        let export = if is_exported { "export " } else { "" };
        let end = if outline.ends_settings_with_semicolons() && !value.ends_with(';') {
            ";"
        } else {
            ""
        };
        let sibling = scope
            .iter()
            .map(|index| outline.statements[*index].text)
            .find(|text| !code_of(text).is_empty());
        let indent = sibling.map_or("", indentation);
        let before = match default {
            _ if outline.dialect == Dialect::CronTable => before_first_job(outline),
            Some((index, _)) => index + 1,
            None => self.end_of_scope(outline, is_open)?,
        };
        Ok(Addition {
            before,
            line: format!("{indent}{export}{key}{separator}{value}{end}"),
        })
    }

    /// Where a new line goes. With `needs_section`, it would be lost outside the file's sections, or in the wrong one.
    fn end_of_scope(&self, outline: &Outline, needs_section: bool) -> Result<usize> {
        let statements = &outline.statements;
        let after_last_of = |range: std::ops::Range<usize>| {
            range
                .clone()
                .rfind(|index| !statements[*index].text.trim().is_empty())
                .map_or(range.start, |index| index + 1)
        };
        let is_code = |index: usize| !code_of(statements[index].text).is_empty();
        if let Some(start) = statements
            .iter()
            .rposition(|statement| self.opens_section(statement))
        {
            let ends = |index: &usize| {
                is_code(*index) && statements[*index].depth <= statements[start].depth
            };
            return Ok(after_last_of(
                start + 1
                    ..(start + 1..statements.len())
                        .find(ends)
                        .unwrap_or(statements.len()),
            ));
        }
        let headings: Vec<_> = (0..statements.len())
            .filter(|index| statements[*index].opens.is_some())
            .collect();
        let first = match headings.first() {
            Some(&first) if needs_section || outline.form == Form::Ssh => first,
            _ => return Ok(after_last_of(0..statements.len())),
        };
        if outline.form == Form::Ssh || (0..first).any(is_code) {
            // A comment right above a heading belongs to it.
            let own_comments = (0..first)
                .rev()
                .take_while(|index| statements[*index].text.trim_start().starts_with(['#', ';']));
            return Ok(after_last_of(
                0..own_comments
                    .last()
                    .filter(|index| *index > 0)
                    .unwrap_or(first),
            ));
        }
        match headings.len() {
            1 => Ok(after_last_of(0..statements.len())),
            count => Err(Refusal::invalid(
                format!("it has {count} sections"),
                "say with `section` where the setting belongs",
            )),
        }
    }

    fn add(&self, outline: &Outline, line: &str) -> Result<Option<Addition>> {
        let is_it = |statement: &Statement| {
            let has_indentation =
                outline.form != Form::Yaml || indentation(statement.text) == indentation(line);
            has_indentation
                && statement
                    .text
                    .split_whitespace()
                    .eq(line.split_whitespace())
        };
        let is_for_a_block = !indentation(line).is_empty()
            || Outline::of(&self.path, line).statements[0].opens.is_some();
        let is_global = outline.form == Form::Ssh && self.section.is_none() && !is_for_a_block;
        let is_there = if self.section.is_some() || is_global {
            self.scope(outline)
                .into_iter()
                .any(|index| is_it(&outline.statements[index]))
        } else {
            outline.statements.iter().any(is_it)
        };
        if is_there {
            return Ok(None);
        }
        if outline.form == Form::Document && !outline.statements.is_empty() {
            return Err(unclear(
                "it is JSON or XML, which a line at its end would break",
            ));
        }
        if is_global
            && outline
                .statements
                .iter()
                .any(|statement| statement.opens.is_some())
        {
            return Err(Refusal::invalid(
                "it ends in a Match or Host block, where the line would apply to some logins only",
                "give `key` and `value` to set it for all, or use sshd.configure; indent the line if it is for that block",
            ));
        }
        let before = match self.section {
            Some(_) => self.end_of_scope(outline, false)?,
            None => outline
                .statements
                .iter()
                .rposition(|statement| !statement.text.trim().is_empty())
                .map_or(0, |index| index + 1),
        };
        Ok(Some(Addition {
            before,
            line: line.into(),
        }))
    }
}

/// The place after the variables that a cron table starts with.
fn before_first_job(outline: &Outline) -> usize {
    let mut place = 0;
    for (index, statement) in outline.statements.iter().enumerate() {
        if outline.setting(statement.text).is_some() {
            place = index + 1;
        } else if !code_of(statement.text).is_empty() {
            break;
        }
    }
    place
}

/// A shell would take what follows a blank or an operator in a bare value for a command.
fn quoted_as_needed(outline: &Outline, value: &str) -> String {
    let is_bare = code_of(value).contains([' ', '\t', ';', '&', '|', '<', '>'])
        && !value.contains(['"', '\'', '\\', '#'])
        && !value.starts_with('(');
    if outline.form == Form::Shell && is_bare {
        format!("\"{value}\"")
    } else {
        value.into()
    }
}

/// Whether `value`, of the statement at `index`, goes on in later statements: as a block, or as a list.
fn spans_lines(outline: &Outline, index: usize, value: &str) -> bool {
    let statement = &outline.statements[index];
    let is_unclosed = value.starts_with(['[', '(', '{'])
        && value.matches(['[', '(', '{']).count() > value.matches([']', ')', '}']).count();
    let next = outline
        .statements
        .get(index + 1)
        .map_or("", |next| next.text);
    let is_hanging = indentation(next).len() > indentation(statement.text).len()
        && !code_of(next).is_empty()
        && !next.contains('=');
    statement.opens.is_some()
        || is_unclosed
        || is_hanging
        || value.starts_with("\"\"\"")
        || value.starts_with("'''")
}
