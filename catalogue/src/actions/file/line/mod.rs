//! One line of a configuration file.

mod outline;

use self::outline::{Form, Outline, Statement, code_of, indentation};
use crate::actions::prelude::*;
use crate::actions::sshd;
use crate::lines;

validated!(FileLine, logged: Digest, "one line of at most 1024 bytes", |line| is_line(line, 1024));

validated!(
    Key,
    "the name of a setting: up to 200 letters, digits and `._-/`",
    |key| is_token(key, "._-/", 200)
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
    /// The setting. Letter case matters only in YAML, and in lines of the form `KEY=value`.
    key: Option<Key>,
    /// Exactly as it is to be written, with any quotes. In a shell file, a value with blanks is quoted.
    value: Option<FileLine>,
    /// Between the key and the value of a new line. Default: as in the commented-out default or the file's other
    /// settings, or else `spaced_equals`.
    separator: Option<Separator>,
    /// Look only below this `[section]`, which is added if it is missing, or in the block or YAML key of this name.
    section: Option<Section>,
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
        let text = plan.text(&self.path)?;
        let edited = self
            .applied(&text)
            .map_err(|refusal| refusal.within(crate::text::word(&self.path)))?;
        plan.write(&self.path, &edited, Access::default())?;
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

/// A shell would take the second word of a bare value for a command.
fn quoted_as_needed(outline: &Outline, value: &str) -> String {
    let is_bare = code_of(value).contains([' ', '\t'])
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
    statement.opens.is_some() || is_unclosed || is_hanging || value.starts_with("\"\"\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn try_set(path: &str, text: &str, mut args: serde_json::Value) -> Result<String> {
        args["path"] = path.into();
        let action: SetLine = serde_json::from_value(args).unwrap();
        let once = action.applied(text)?;
        assert_eq!(action.applied(&once).unwrap(), once);
        Ok(once)
    }

    fn set(text: &str, args: serde_json::Value) -> String {
        try_set("/x", text, args).unwrap()
    }

    #[test]
    fn a_setting_follows_the_form_of_its_file() {
        const SSHD: &str = "/etc/ssh/sshd_config";
        for (path, before, after) in [
            ("/x", "export K=\"1\"\nA=1\n", "export K=2\nA=1\n"),
            ("/x", "export A=1\n", "export A=1\nexport K=2\n"),
            ("/x", "A=1\nB=1\n", "A=1\nB=1\nK=2\n"),
            ("/x", "a\t1\n", "a\t1\nK 2\n"),
            ("/etc/default/x", "", "K=2\n"),
            ("/x", "K = 1 ; why\n", "K = 2 ; why\n"),
            ("/x", "K=\"a \\\n  b\" # why\nL=1\n", "K=2 # why\nL=1\n"),
            ("/x", "K='a\nb'\nL=\"\nK=1\"\n", "K=2\nL=\"\nK=1\"\n"),
            ("/x", "A=1\n K=1\n", "A=1\n K=2\n"),
            ("/x.yaml", "K: 1\ndb:\n  K: 1\n", "K: 2\ndb:\n  K: 1\n"),
            (
                "/x.yaml",
                "---\nk: 1\nlist:\n- a\n",
                "---\nk: 1\nlist:\n- a\nK: 2\n",
            ),
            (
                "/x",
                "K 1;\nevents {\n  K 1;\n}\n",
                "K 2;\nevents {\n  K 1;\n}\n",
            ),
            (
                "/x",
                "K 1\n<Directory />\nK 1\n</Directory>\n",
                "K 2\n<Directory />\nK 1\n</Directory>\n",
            ),
            ("/x", "[a]\nK=1\n[b]\n", "[a]\nK=2\n[b]\n"),
            ("/x", "[a]\n;K=1\n[b]\n", "[a]\n;K=1\nK=2\n[b]\n"),
            (
                "/x",
                "x=1\n\n# Why a\n[a]\n[b]\n",
                "x=1\nK=2\n\n# Why a\n[a]\n[b]\n",
            ),
            (
                SSHD,
                "A 1\nMatch User b\nK 1\n",
                "A 1\nK 2\nMatch User b\nK 1\n",
            ),
            (SSHD, "k=1\nmatch all\n\t#K 1\n", "k=2\nmatch all\n\t#K 1\n"),
        ] {
            assert_eq!(
                try_set(path, before, json!({"key": "K", "value": "2"})).unwrap(),
                after
            );
        }
        assert_eq!(
            try_set("/a.env", "K=1\n", json!({"key": "K", "value": "a b"})).unwrap(),
            "K=\"a b\"\n"
        );
    }

    #[test]
    fn a_setting_that_could_mean_two_things_is_refused_with_the_reason() {
        for (path, text, reason) in [
            ("/x.yml", "db:\n  K: 1\n", "only within a block"),
            ("/x.yml", "K:\n- a\n", "several lines"),
            ("/x.yml", "K: |\n  a\n", "several lines"),
            ("/x.yml", "a: 1\n---\nK: 1\n", "several YAML documents"),
            ("/x.json", "{}", "JSON"),
            ("/x", "[a]\nK=1\n[b]\nK=1\n", "several sections"),
            ("/x", "[a]\n[b]\n", "2 sections"),
            ("/x", "[a]\nK = b\n  c\n", "several lines"),
            ("/x.toml", "K = [\n1]\n", "several lines"),
            (
                "/x.sh",
                "K=1\nif true; then\n  K=3\nfi\n",
                "under a condition",
            ),
            ("/x", "A=1 \\\n", "backslash"),
        ] {
            let refusal = try_set(path, text, json!({"key": "K", "value": "2"})).unwrap_err();
            assert!(refusal.error.contains(reason), "{text:?}: {refusal}");
        }
        let refusal = try_set(
            "/etc/ssh/sshd_config",
            "Match User b\nK 2\n",
            json!({"line": "K 2"}),
        )
        .unwrap_err();
        assert!(refusal.error.contains("Match"));
    }

    #[test]
    fn a_value_may_start_with_a_colon() {
        let args = |value: &str| json!({"key": "ListenAddress", "value": value});
        assert_eq!(
            set("ListenAddress ::\n", args("0.0.0.0")),
            "ListenAddress 0.0.0.0\n"
        );
        assert_eq!(
            set("Port 22\n", args("::1")),
            "Port 22\nListenAddress ::1\n"
        );
        assert_eq!(
            set("ListenAddress : a\n", args("::1")),
            "ListenAddress : ::1\n"
        );
    }

    #[test]
    fn an_edit_that_would_not_read_back_is_refused() {
        for (text, args) in [
            ("K 1\n", json!({"key": "K", "value": "=2"})),
            ("a \\\n", json!({"line": "b", "section": "swallowed"})),
        ] {
            assert!(
                try_set("/x", text, args)
                    .unwrap_err()
                    .error
                    .contains("as it is meant"),
                "{text:?}"
            );
        }
    }

    #[test]
    fn a_block_or_a_yaml_key_can_be_named_as_the_section() {
        let args = json!({"key": "K", "value": "2", "section": "db"});
        for (path, before, after) in [
            (
                "/x.yml",
                "K: 1\ndb:\n  K: 1\n  x:\n    K: 1\n",
                "K: 1\ndb:\n  K: 2\n  x:\n    K: 1\n",
            ),
            (
                "/x.yml",
                "db:\n  a: 1\nb: 1\n",
                "db:\n  a: 1\n  K: 2\nb: 1\n",
            ),
            ("/x", "db {\n\ta 1;\n}\n", "db {\n\ta 1;\n\tK 2;\n}\n"),
        ] {
            assert_eq!(try_set(path, before, args.clone()).unwrap(), after);
        }
    }

    #[test]
    fn a_setting_is_changed_where_it_is_and_as_it_is_written() {
        for (before, after) in [
            (
                "port = 1\t# why\nports = 3\n",
                "port = 2\t# why\nports = 3\n",
            ),
            ("\u{feff}  PORT 1\r\n\r\n", "\u{feff}  PORT 2\r\n\r\n"),
            ("port='a #b'\nPORT=1", "port=2\nPORT=1"),
            ("port: 1\nport: 3\n", "port: 2\nport: 2\n"),
            (
                "# port numbers\n#port 1\nx 1\n",
                "# port numbers\n#port 1\nport 2\nx 1\n",
            ),
            ("port = # none\n", "port = 2 # none\n"),
            ("a = 1", "a = 1\nport = 2\n"),
            ("", "port = 2\n"),
        ] {
            assert_eq!(set(before, json!({"key": "port", "value": "2"})), after);
        }
    }

    #[test]
    fn a_section_bounds_the_search_and_is_added_if_missing() {
        let args = json!({"key": "k", "value": "2", "section": "a", "separator": "equals"});
        assert_eq!(
            set("[A]\r\nx=1\r\n\r\n[b]\r\nk=1\r\n", args.clone()),
            "[A]\r\nx=1\r\nk=2\r\n\r\n[b]\r\nk=1\r\n"
        );
        assert_eq!(set("[b]\nk=1", args), "[b]\nk=1\n[a]\nk=2\n");
    }

    #[test]
    fn a_line_is_added_unless_it_is_there_but_for_spacing() {
        assert_eq!(set("a\t b\r\n", json!({"line": "a b"})), "a\t b\r\n");
        assert_eq!(set("#a b\n", json!({"line": "a b"})), "#a b\na b\n");
    }
}
