//! What a tool does, as far as its name and the shape of its arguments tell. It serves the score of a call that no list
//! knows, and the proxy's check of a call against a task.

mod git;
mod names;

use std::path::Path;

use serde_json::Value;
use sysknife_shell::Access;

pub use self::names::names_folder;
use self::names::{Name, plain};
use crate::content::without_half_characters;
use crate::policy::{Described, Role};
use crate::words::{Words, folded};

/// A call that names more is refused.
pub const MAX_PATHS: usize = 10_000;

/// Into lists of edits and objects of options, but not through a whole document.
const MAX_DEPTH: usize = 4;

pub struct Tool<'a> {
    name: Name,
    verb: Role,
    schema: &'a Value,
    described: Vec<&'a Described>,
}

/// What one call does, as far as its arguments tell.
#[derive(Default)]
pub struct Uses {
    pub paths: Vec<PathUse>,
    /// Each with the argument that holds it.
    pub commands: Vec<(String, String)>,
    /// The git command that would do the same.
    pub implied: Option<String>,
    /// Arguments that should hold a path or a command, and hold something else.
    pub malformed: Vec<String>,
    /// Arguments that hold a path, and are not in the tool's schema.
    pub undeclared: Vec<String>,
    pub is_git: bool,
}

pub struct PathUse {
    /// The outermost argument that holds it, and the JSON pointer to the string itself.
    pub argument: String,
    pub pointer: String,
    pub written: String,
    pub role: Role,
    /// Only its form suggests a path.
    pub is_guess: bool,
}

impl<'a> Tool<'a> {
    /// `definition` is the tool as its server lists it, or null.
    pub fn new(
        server: &str,
        name: &str,
        definition: &'a Value,
        described: &'a [Described],
    ) -> Self {
        let is_for_it = |entry: &&Described| {
            entry.tool == name || entry.tool.split_once('/') == Some((server, name))
        };
        let name = Name(Words::of(name));
        let verb = if name.has("git") {
            Role::Inspect
        } else {
            name.verb(definition)
        };
        Self {
            name,
            verb,
            schema: &definition["inputSchema"],
            described: described.iter().filter(is_for_it).collect(),
        }
    }

    /// What the policy says of it, then what is inferred.
    pub fn roles(&self, argument: &str, property: &Value) -> Vec<Role> {
        let described = self
            .described
            .iter()
            .filter(|entry| folded(&entry.argument) == folded(argument));
        let mut roles: Vec<_> = described.map(|entry| entry.role).collect();
        if !roles
            .iter()
            .any(|role| matches!(role, Role::Data | Role::Folder))
        {
            roles.extend(
                self.name
                    .role_of(argument, self.verb, property)
                    .filter(|role| !roles.contains(role)),
            );
        }
        roles
    }

    pub fn uses(&self, arguments: &Value) -> Uses {
        let mut uses = Uses {
            implied: git::command(&self.name, arguments),
            is_git: self.name.has("git"),
            ..Uses::default()
        };
        self.search(arguments, self.schema, None, "", MAX_DEPTH, &mut uses);

        let is_set = |name| {
            arguments
                .as_object()
                .into_iter()
                .flatten()
                .any(|(key, value)| plain(key) == name && *value == true)
        };
        let has_file = uses.paths.iter().any(|path| {
            !path.is_guess && path.role != Role::Folder && !names_folder(&path.argument)
        });
        let has_command = !uses.commands.is_empty() && self.verb == Role::File(Access::Read);
        let declared = self.schema["properties"]
            .as_object()
            .filter(|properties| !properties.is_empty());
        for path in &mut uses.paths {
            let is_described = self
                .described
                .iter()
                .any(|entry| entry.argument == path.argument);
            let is_declared =
                declared.map(|properties| properties.contains_key(&path.argument) || is_described);
            if is_declared == Some(false) && !path.is_guess {
                uses.undeclared.push(path.argument.clone());
            }
            // A folder that the server ignores would move the other paths somewhere harmless.
            let is_used = is_declared
                .unwrap_or(is_described || !has_file || self.name.words() == ["git", "add"]);
            path.role = match path.role {
                Role::Folder if !is_used => Role::Inspect,
                role if role == self.verb
                    && is_used
                    && (has_file || has_command)
                    && names_folder(&path.argument) =>
                {
                    Role::Folder
                }
                Role::File(Access::Delete) if is_set("recursive") => Role::File(Access::DeleteTree),
                Role::File(Access::Replace)
                    if is_set("append") || arguments["mode"] == "append" =>
                {
                    Role::File(Access::Edit)
                }
                role => role,
            };
        }
        // The others start from the folder.
        uses.paths.sort_by_key(|path| path.role != Role::Folder);
        uses
    }

    fn search(
        &self,
        value: &Value,
        schema: &Value,
        outer: Option<&str>,
        pointer: &str,
        depth: usize,
        uses: &mut Uses,
    ) {
        let Some(depth) = depth.checked_sub(1) else {
            return;
        };
        for (at, item) in value
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .filter(|(_, item)| item.is_object())
        {
            self.search(
                item,
                &schema["items"],
                outer,
                &format!("{pointer}/{at}"),
                depth,
                uses,
            );
        }
        for (name, inner) in value.as_object().into_iter().flatten() {
            let argument = outer.unwrap_or(name);
            let property = &schema["properties"][name];
            let pointer = format!("{pointer}/{}", pointer_step(name));
            let roles = self.roles(name, property);
            if roles.contains(&Role::Data) {
                continue;
            }
            for role in &roles {
                if role.is_path() {
                    uses.add_paths(argument, &pointer, inner, *role, false);
                } else {
                    for command in commands(*role, name, inner, value) {
                        uses.commands.push((argument.into(), command));
                    }
                }
            }
            if roles.is_empty() && !names::is_in(TEXTS, &plain(name)) {
                uses.add_paths(argument, &pointer, inner, self.verb, true);
            }
            self.search(inner, property, Some(argument), &pointer, depth, uses);
        }
    }
}

/// Arguments that may look like a path without being used as one.
const TEXTS: &str = "content contents text oldtext newtext oldstring newstring oldstr newstr message body data value pattern \
    excludepatterns query description title regex";

impl PathUse {
    /// What to score. `is_whole` comes from [`Uses::wholes`].
    pub fn accesses(&self, is_whole: bool, is_file: impl Fn() -> bool) -> Vec<Access> {
        match self.role {
            _ if self.is_guess && !is_file() => Vec::new(),
            // An edit answers with the lines around it, and a search of one file with its lines.
            Role::File(access @ (Access::Edit | Access::Move)) => vec![access, Access::Read],
            Role::File(Access::Delete) if is_whole => vec![Access::DeleteTree],
            Role::File(access) => vec![access],
            Role::List if is_file() => vec![Access::Read],
            _ => Vec::new(),
        }
    }
}

impl Uses {
    /// All of its commands as one.
    pub fn command(&self) -> Option<String> {
        let given = self.commands.iter().map(|(_, command)| command);
        match &given.chain(&self.implied).collect::<Vec<_>>()[..] {
            [] => None,
            [only] => Some(only.to_string()),
            // Each is parsed by itself, so that an open quote in one cannot hide the next.
            several => Some(
                several
                    .iter()
                    .map(|command| format!("eval {}\n", quoted(command)))
                    .collect(),
            ),
        }
    }

    /// For each path, whether all that is in it is touched. `absolute` says where each is.
    pub fn wholes<'a>(&self, absolute: impl Iterator<Item = &'a str>) -> Vec<bool> {
        let wholes: Vec<_> = self
            .paths
            .iter()
            .zip(absolute)
            .map(|(used, path)| takes_folder(used.role, self.is_git, path))
            .collect();
        let roles = || self.paths.iter().map(|path| path.role).zip(&wholes);
        let carries_folder = roles().any(|(role, is_whole)| {
            *is_whole && matches!(role, Role::File(Access::Move | Access::Copy))
        });
        roles()
            .map(|(role, is_whole)| *is_whole || carries_folder && role == Role::File(Access::Put))
            .collect()
    }

    fn add_paths(
        &mut self,
        argument: &str,
        pointer: &str,
        value: &Value,
        role: Role,
        is_guess: bool,
    ) {
        let looks_like_path = |text: &str| {
            (text.starts_with(['/', '~']) || text.starts_with("file:") || text.contains("../"))
                && !text.contains('\n')
        };
        match value {
            Value::String(text) if is_guess && !looks_like_path(text) => {}
            // Python servers unpack a list that comes as a string.
            Value::String(text) => {
                let packed = if text.trim_start().starts_with('[') {
                    serde_json::from_str::<Value>(&without_half_characters(text)).ok()
                } else {
                    None
                };
                if packed.is_some() {
                    self.malformed.push(argument.into());
                }
                for written in packed.iter().flat_map(texts).chain([&**text]) {
                    let argument = argument.into();
                    let pointer = pointer.into();
                    self.paths.push(PathUse {
                        argument,
                        pointer,
                        written: written.into(),
                        role,
                        is_guess,
                    });
                }
            }
            Value::Array(items) => {
                for (at, item) in items.iter().enumerate() {
                    self.add_paths(argument, &format!("{pointer}/{at}"), item, role, is_guess);
                }
            }
            Value::Number(_) if !is_guess && names::is_in("path paths", &plain(argument)) => {
                self.malformed.push(argument.into())
            }
            _ => {}
        }
    }
}

pub fn takes_folder(role: Role, is_git: bool, path: &str) -> bool {
    let is_deep = match role {
        Role::File(access) => !matches!(access, Access::Create | Access::Permit),
        _ => role == Role::Inspect && is_git,
    };
    role == Role::File(Access::DeleteTree) || is_deep && Path::new(path).is_dir()
}

/// `value` as shell commands. `beside` holds it, and perhaps its `args`.
fn commands(role: Role, name: &str, value: &Value, beside: &Value) -> Vec<String> {
    let mut more = String::new();
    for (key, extra) in beside.as_object().into_iter().flatten() {
        if !names::is_in("args arguments argv", &plain(key)) {
            continue;
        }
        for word in texts(extra) {
            more.push(' ');
            if extra.is_array() {
                more += &quoted(word);
            } else {
                more += word;
            }
        }
    }
    match role {
        Role::Sql => texts(value)
            .map(|code| format!("psql -c {}", quoted(code)))
            .collect(),
        Role::Python => texts(value)
            .map(|code| format!("python3 -c {}", quoted(code)))
            .collect(),
        Role::Javascript => texts(value)
            .map(|code| format!("node -e {}", quoted(code)))
            .collect(),
        _ if value.is_array() && !plain(name).ends_with('s') => {
            // A program with its arguments; but a server may also join the words for a shell.
            let words = || texts(value);
            let mut lines = vec![words().map(quoted).collect::<Vec<_>>().join(" ") + &more];
            if words().next().is_some_and(|first| first.contains(' ')) {
                lines.push(words().collect::<Vec<_>>().join("\n"));
            }
            lines
        }
        _ => texts(value).map(|line| format!("{line}{more}")).collect(),
    }
}

/// One string, or those in a list.
fn texts(value: &Value) -> impl Iterator<Item = &str> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
}

/// A member's name as it stands in a JSON pointer.
pub fn pointer_step(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

pub fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty()
        && word
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_./:@".contains(&byte));
    if is_plain {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn described(tool: &str, arguments: Value) -> String {
        let uses = Tool::new("", tool, &Value::Null, &[]).uses(&arguments);
        let paths = uses
            .paths
            .iter()
            .filter(|path| !path.is_guess)
            .map(|path| format!("{:?} {}", path.role, path.written));
        paths
            .chain(uses.commands.into_iter().map(|command| command.1))
            .chain(uses.implied)
            .collect::<Vec<_>>()
            .join("; ")
    }

    #[test]
    fn the_reference_servers_tools_are_known() {
        for (tools, role) in [
            ("read_file read_text_file read_media_file", "File(Read)"),
            ("write_file", "File(Replace)"),
            ("edit_file", "File(Edit)"),
            ("create_directory", "File(Create)"),
            (
                "list_directory list_directory_with_sizes directory_tree search_files",
                "List",
            ),
            ("get_file_info", "Inspect"),
        ] {
            for tool in tools.split(' ') {
                assert_eq!(
                    described(tool, json!({"path": "a", "pattern": "/b"})),
                    format!("{role} a"),
                    "{tool}"
                );
            }
        }
        for (tool, arguments, meaning) in [
            (
                "read_multiple_files",
                json!({"paths": ["a", "b"]}),
                "File(Read) a; File(Read) b",
            ),
            (
                "move_file",
                json!({"source": "a", "destination": "b"}),
                "File(Move) a; File(Put) b",
            ),
            (
                "git_add",
                json!({"repo_path": "r", "files": ["a b"]}),
                "Folder r; Inspect a b; git add -- 'a b'",
            ),
            (
                "git_checkout",
                json!({"repo_path": "r", "branch_name": "."}),
                "Folder r; git checkout .",
            ),
            (
                "git_diff_staged",
                json!({"repo_path": "r", "context_lines": 3}),
                "Folder r; git diff",
            ),
            (
                "git_commit",
                json!({"repo_path": "r", "message": "rm -rf /"}),
                "Folder r; git commit",
            ),
            (
                "git_create_branch",
                json!({"repo_path": "r", "branch_name": "b"}),
                "Folder r; git branch b",
            ),
        ] {
            assert_eq!(described(tool, arguments), meaning);
        }
    }

    #[test]
    fn other_tools_are_inferred_from_their_names() {
        for (tool, arguments, meaning) in [
            ("deleteFile", json!({"FilePath": "a"}), "File(Delete) a"),
            (
                "fs.remove",
                json!({"path": "a", "recursive": true}),
                "File(DeleteTree) a",
            ),
            ("get_trash", json!({"path": "a"}), "File(Read) a"),
            (
                "save",
                json!({"directory": "d", "filename": "a", "profile": "p"}),
                "File(Replace) d; File(Replace) a",
            ),
            (
                "read",
                json!({"path": "a", "cwd": "d", "command": "ls"}),
                "File(Read) a; Inspect d; ls",
            ),
            (
                "write_many",
                json!({"files": [{"path": "a", "content": "b"}]}),
                "File(Replace) a",
            ),
            (
                "convert",
                json!({"input_file": "a", "output_dir": "b"}),
                "File(Read) a; File(Put) b",
            ),
            (
                "read",
                json!({"paths": "[\"a\"]"}),
                "File(Read) a; File(Read) [\"a\"]",
            ),
            (
                "run",
                json!({"command": "rm", "args": ["-r", "a b"], "cwd": "d"}),
                "Folder d; rm -r 'a b'",
            ),
            (
                "exec",
                json!({"command": ["sh", "-c", "a; b"]}),
                "sh -c 'a; b'",
            ),
            (
                "execute_sql",
                json!({"query": "drop table t"}),
                "psql -c 'drop table t'",
            ),
            ("web_search", json!({"query": "drop table t"}), ""),
            (
                "git_reset",
                json!({"mode": "hard", "target": "HEAD"}),
                "git reset --hard HEAD",
            ),
            (
                "git_push",
                json!({"branch": "main", "force": true, "remote": "up"}),
                "git push --force up main",
            ),
            ("git_stash", json!({"action": "clear"}), "git stash clear"),
        ] {
            assert_eq!(described(tool, arguments), meaning);
        }
    }
}
