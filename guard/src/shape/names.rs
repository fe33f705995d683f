//! What the names of a tool and of its arguments imply. The reference filesystem server's tools are among the tests.

use serde_json::Value;
use sysknife_shell::Access;

use crate::policy::Role;
pub use crate::words::is_in;
use crate::words::{Words, folded};

/// The first that a tool's name holds says what it does to its paths.
const VERBS: [(&str, Role); 11] = [
    (
        "delete remove rm rmdir unlink erase trash purge wipe destroy shred clear",
        Role::File(Access::Delete),
    ),
    ("move mv rename", Role::File(Access::Move)),
    (
        "copy cp duplicate upload link symlink attach",
        Role::File(Access::Copy),
    ),
    ("chmod chown permissions", Role::File(Access::Permit)),
    ("mkdir touch", Role::File(Access::Create)),
    (
        "edit append patch replace insert update modify apply",
        Role::File(Access::Edit),
    ),
    (
        "write overwrite save create put download export truncate store dump",
        Role::File(Access::Replace),
    ),
    (
        "grep rg ripgrep content contents code text",
        Role::File(Access::Read),
    ),
    ("info stat exists metadata", Role::Inspect),
    ("list ls tree find glob search", Role::List),
    ("read", Role::File(Access::Read)),
];
const ONLY_LOOKING: usize = 7;

pub struct Name(pub Words);

impl std::ops::Deref for Name {
    type Target = Words;

    fn deref(&self) -> &Words {
        &self.0
    }
}

impl Name {
    /// `definition` is the tool as its server lists it.
    pub fn verb(&self, definition: &Value) -> Role {
        let only_looks =
            self.starts_with("get list read show view search find") && !self.has("and or");
        let verbs = &VERBS[if only_looks { ONLY_LOOKING } else { 0 }..];
        let is_for_folders =
            self.has("dir directory directories folder folders tree rmdir recursive");
        match verbs
            .iter()
            .find(|(words, _)| self.has(words))
            .map(|(_, role)| *role)
        {
            Some(Role::File(Access::Delete)) if is_for_folders => Role::File(Access::DeleteTree),
            Some(Role::File(Access::Replace)) if is_for_folders && self.has("create") => {
                Role::File(Access::Create)
            }
            Some(role) => role,
            None if definition["annotations"]["destructiveHint"] == true && !only_looks => {
                Role::File(Access::Edit)
            }
            None => Role::File(Access::Read),
        }
    }

    /// What `argument` is to a tool of this name. `property` is its schema.
    pub fn role_of(&self, argument: &str, verb: Role, property: &Value) -> Option<Role> {
        let name = plain(argument);
        let takes_two = matches!(verb, Role::File(Access::Move | Access::Copy));
        let is_path = names_path(&name) || describes_path(property);
        Some(match &*name {
            "command" | "commands" | "cmd" | "commandline" | "cmdline" | "shellcommand"
            | "bashcommand" => Role::Shell,
            "sql" => Role::Sql,
            "query" | "statement" if self.has("sql query execute") => Role::Sql,
            "code" | "script" | "source" | "input" if self.has("python py ipython") => Role::Python,
            "code" | "script" | "source" | "input" if self.has("javascript js node") => {
                Role::Javascript
            }
            "code" | "script" | "input" if self.has("bash sh shell terminal") => Role::Shell,
            "script" if self.has("run exec execute") => Role::Shell,
            "cwd" | "workdir" | "workingdir" | "workingdirectory" | "repopath"
            | "repositorypath" => Role::Folder,
            "source" | "sources" | "src" | "from" | "oldname" if takes_two => verb,
            "destination" | "dest" | "dst" | "target" | "to" | "newname" if takes_two => {
                Role::File(Access::Put)
            }
            _ if !is_path => return describes_command(property).then_some(Role::Shell),
            _ if starts_with_any(&name, "out save download") => Role::File(Access::Put),
            _ if takes_two && starts_with_any(&name, "dest dst target to new") => {
                Role::File(Access::Put)
            }
            _ if !takes_two && starts_with_any(&name, "input source src template") => {
                Role::File(Access::Read)
            }
            _ => verb,
        })
    }
}

pub fn plain(argument: &str) -> String {
    folded(argument).replace(['_', '-'], "")
}

pub fn names_folder(argument: &str) -> bool {
    ends_with_any(&plain(argument), "dir directory folder dirpath root")
}

fn names_path(name: &str) -> bool {
    let one = name.strip_suffix('s').unwrap_or(name);
    ends_with_any(one, "path file filename dir directory directorie folder")
        && !ends_with_any(one, "profile xpath jsonpath urlpath fieldpath redir")
        && !starts_with_any(name, "exclude ignore")
}

fn describes_path(property: &Value) -> bool {
    let starts = [
        "path to",
        "path of",
        "file path",
        "absolute path",
        "relative path",
        "absolute file path",
        "local path",
    ];
    matches!(
        property["format"].as_str(),
        Some("path" | "file-path" | "directory-path")
    ) || is_described_as(property, &starts)
}

fn describes_command(property: &Value) -> bool {
    is_described_as(
        property,
        &[
            "shell command",
            "bash command",
            "command to run",
            "command to execute",
            "command line",
        ],
    )
}

fn is_described_as(property: &Value, starts: &[&str]) -> bool {
    let Some(description) = property["description"].as_str() else {
        return false;
    };
    let description = sysknife_base::text::prefix(description, 40).to_lowercase();
    let description = ["the ", "a ", "an "]
        .iter()
        .fold(&*description, |text, article| {
            text.trim_start_matches(article)
        });
    starts.iter().any(|start| description.starts_with(start))
}

fn starts_with_any(name: &str, starts: &str) -> bool {
    starts.split(' ').any(|start| name.starts_with(start))
}

fn ends_with_any(name: &str, ends: &str) -> bool {
    ends.split(' ').any(|end| name.ends_with(end))
}
