//! The clients' own tools, as commands and accesses to files. Names are compared without case and underscores.

use serde_json::{Value, json};
use sysknife_base::Result;
use sysknife_base::text::{clipped, word};
use sysknife_shell::Access;

use crate::payload::unreadable;
use crate::{edits, powershell, unlisted};
use sysknife_guard::{CallKind, ToolCall};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Shell,
    /// It types into a shell that is already running.
    Keys,
    File(Access),
    /// It shows lines of the files that it is pointed at, if it is pointed at any.
    Search,
    Web,
    /// It takes its list under this name, or as its whole input. Otherwise it is like an unlisted tool.
    Several(&'static str),
    /// It keeps the client's own notes, lists names, or starts an agent whose calls come to the hook themselves.
    Bookkeeping,
    Unlisted,
}

const KINDS: [(Kind, &str); 11] = [
    (Kind::Several("commands"), "runcommands"),
    (Kind::Several("files"), "readfiles"),
    (
        Kind::Bookkeeping,
        "todowrite todoread writetodos updatetodo managetodolist updateplan taskcreate taskupdate tasklist taskget \
         enterplanmode exitplanmode askuserquestion askuser question reportintent skill skills activateskill toolsearch \
         task agent spawnagent glob",
    ),
    (
        Kind::Shell,
        "bash shell localshell shellcommand execcommand runshellcommand runcommand runinterminal runterminalcommand \
         runterminalcmd exec powershell",
    ),
    (
        Kind::Keys,
        "monitor writebash sendtoterminal sendcommandinput writetoprocess",
    ),
    (
        Kind::File(Access::Read),
        "read readfile readcode view viewfile viewimage notebookread",
    ),
    (
        Kind::File(Access::Replace),
        "write writefile writetofile create createfile",
    ),
    (
        Kind::File(Access::Edit),
        "edit editfile editfiles multiedit notebookedit editnotebookfile writecode replace strreplace strreplaceeditor \
         replacestringinfile multireplacestringinfile inserteditintofile replacefilecontent multireplacefilecontent \
         applypatch editor",
    ),
    (Kind::File(Access::Delete), "delete deletefile"),
    (
        Kind::Search,
        "grep rg grepsearch searchfilecontent readmanyfiles",
    ),
    (
        Kind::Web,
        "webfetch websearch googlewebsearch searchweb readurlcontent fetchwebpage fetchwebcontent fetch",
    ),
];

fn kind(tool: &str) -> Kind {
    let tool = plain(tool);
    KINDS
        .iter()
        .find(|(_, names)| names.split(' ').any(|name| name == tool))
        .map_or(Kind::Unlisted, |(kind, _)| *kind)
}

pub fn is_bookkeeping(tool: &str) -> bool {
    kind(tool) == Kind::Bookkeeping
}

/// Whether [`call`] leaves its command and its files to be found by their shape.
pub fn is_unlisted(tool: &str) -> bool {
    matches!(kind(tool), Kind::Unlisted | Kind::Several(_))
}

/// The output of a write only repeats what the agent wrote, with a whole file that the model is not shown.
pub fn has_output(tool: &str) -> bool {
    match kind(tool) {
        Kind::File(access) => !access.changes() || plain(tool) == "strreplaceeditor",
        other => other != Kind::Bookkeeping,
    }
}

/// Its command goes to a shell that earlier commands may have taken to any folder, and the payload does not say which.
pub fn uses_open_terminal(tool: &str) -> bool {
    kind(tool) == Kind::Keys || plain(tool) == "runinterminal"
}

const COMMANDS: [&str; 3] = ["command", "cmd", "commandline"];
const FOLDERS: [&str; 5] = ["cwd", "workdir", "dirpath", "directory", "workingdirectory"];
const PATHS: [&str; 10] = [
    "filepath",
    "filepaths",
    "path",
    "paths",
    "file",
    "files",
    "absolutepath",
    "targetfile",
    "notebookpath",
    "searchpath",
];
const FILTERS: [&str; 4] = ["glob", "include", "includes", "includepattern"];
pub const PATCHES: [&str; 4] = ["command", "input", "patch", "patchtext"];
pub const PATCH_START: &str = "*** Begin Patch";

/// Also returns the folder that the arguments name for it to run in.
pub fn call(tool: &str, mut arguments: Value, home: &str) -> Result<(ToolCall, Option<String>)> {
    let lacks = |what| {
        unreadable(format!(
            "the call of {} has no {what}",
            word(&clipped(tool, 80))
        ))
    };
    let mut command = None;
    let mut files = Vec::new();
    let mut folder = None;
    match kind(tool) {
        Kind::Shell => {
            let line = named(&arguments, &COMMANDS)
                .find_map(command_line)
                .ok_or_else(|| lacks("command"))?;
            // Codex applies such a patch itself, without a shell.
            if line.contains("apply_patch") {
                files = patched(&line);
            }
            command = Some(match &*plain(tool) {
                "powershell" => powershell::as_bash(&line),
                _ => line,
            });
            folder = texts(&arguments, &FOLDERS).next().map(String::from);
        }
        Kind::Keys => {
            command = texts(&arguments, &["command", "input", "textinput"])
                .next()
                .map(String::from)
        }
        Kind::File(access) => {
            let access = if arguments["command"] == "view" {
                Access::Read
            } else {
                access
            };
            files.extend(paths(&arguments).into_iter().map(|path| (access, path)));
            files.extend(
                texts(&arguments, &PATCHES)
                    .chain(arguments.as_str())
                    .flat_map(patched),
            );
            if files.is_empty() {
                return Err(lacks("path"));
            }
        }
        Kind::Search => {
            let mut places = paths(&arguments);
            places.extend(texts(&arguments, &FOLDERS).map(String::from));
            let start = places
                .first()
                .map_or(String::new(), |place| format!("{place}/"));
            let filters = texts(&arguments, &FILTERS).filter(|filter| !filter.starts_with('!'));
            places.extend(filters.map(|filter| {
                if filter.starts_with('/') {
                    filter.into()
                } else {
                    format!("{start}{filter}")
                }
            }));
            files.extend(places.into_iter().map(|path| (Access::Read, path)));
        }
        Kind::Several(name) if !arguments.is_object() => arguments = json!({name: arguments}),
        Kind::Web | Kind::Several(_) | Kind::Bookkeeping | Kind::Unlisted => {}
    }
    let edit = match &files[..] {
        [(Access::Edit | Access::Replace, _)] if command.is_none() => edits::of(&arguments),
        _ => None,
    };
    // An edit answers with the lines around it, and whether it applies tells of the content.
    let edited: Vec<_> = files
        .iter()
        .filter(|file| matches!(file.0, Access::Edit | Access::Move))
        .map(|file| (Access::Read, file.1.clone()))
        .collect();
    let files = files
        .into_iter()
        .chain(edited)
        .map(|(access, path)| (access, expanded(path, home)))
        .collect();
    let kind = match kind(tool) {
        Kind::Web => CallKind::Web,
        // Claude Code's `Monitor` can watch a WebSocket in place of a command.
        Kind::Keys if unlisted::has_address(&arguments["ws"]) => CallKind::Web,
        _ => CallKind::Tool,
    };
    Ok((
        ToolCall {
            tool: tool.into(),
            command,
            files,
            edit,
            arguments,
            kind,
            ..ToolCall::default()
        },
        folder.map(|folder| expanded(folder, home)),
    ))
}

fn plain(name: &str) -> String {
    name.chars()
        .filter(|character| *character != '_')
        .map(|character| character.to_ascii_lowercase())
        .collect()
}

pub fn named<'a>(arguments: &'a Value, names: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    let all = arguments.as_object().into_iter().flatten();
    all.filter(|(name, _)| names.contains(&&*plain(name)))
        .map(|(_, value)| value)
}

/// Each may be one string or a list of them.
pub fn texts<'a>(arguments: &'a Value, names: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let items = named(arguments, names).flat_map(|value| {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
    });
    items
        .filter_map(Value::as_str)
        .filter(|text| !text.is_empty())
}

/// Also those in a list of edits.
fn paths(arguments: &Value) -> Vec<String> {
    let lists = arguments
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(_, value)| value.as_array());
    [arguments]
        .into_iter()
        .chain(lists.flatten())
        .flat_map(|object| texts(object, &PATHS))
        .map(String::from)
        .collect()
}

fn command_line(command: &Value) -> Option<String> {
    let Value::Array(words) = command else {
        return command.as_str().map(String::from);
    };
    let quoted = words
        .iter()
        .map(|word| Some(format!("'{}'", word.as_str()?.replace('\'', r"'\''"))));
    Some(quoted.collect::<Option<Vec<_>>>()?.join(" "))
}

/// The files in a patch of the `apply_patch` format. Its readers ignore spaces around a header.
fn patched(patch: &str) -> Vec<(Access, String)> {
    let mut files: Vec<(Access, String)> = Vec::new();
    for line in patch
        .find(PATCH_START)
        .map_or("", |at| &patch[at..])
        .lines()
    {
        let Some((verb, path)) = line
            .trim()
            .strip_prefix("*** ")
            .and_then(|header| header.split_once(':'))
        else {
            continue;
        };
        let access = match (verb, files.last_mut()) {
            ("Delete File", _) => Access::Delete,
            ("Move to", Some((source, _))) => {
                *source = Access::Move;
                Access::Replace
            }
            ("Add File", _) => Access::Replace,
            ("Update File", _) => Access::Edit,
            _ => continue,
        };
        files.push((access, path.trim().into()));
    }
    files
}

pub fn expanded(path: String, home: &str) -> String {
    match path
        .strip_prefix('~')
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))
    {
        Some(rest) => format!("{home}{rest}"),
        None => path
            .strip_prefix("file://")
            .map_or_else(|| path.clone(), String::from),
    }
}
