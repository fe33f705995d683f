//! A tool that `tools.rs` does not list, whether a client's own or a server's. Clients add tools all the time, so such
//! a call is judged by the shape of its arguments, as the proxy judges one.

use std::path::Path;

use serde_json::Value;
use sysknife_guard::policy::{Described, Role};
use sysknife_guard::shape::{MAX_PATHS, Tool, names_folder};
use sysknife_guard::{CallKind, ToolCall};
use sysknife_shell::resolve;

use crate::payload::unreadable;
use crate::tools::expanded;
use sysknife_base::Result;

/// Adds the command and the files that the arguments hold. Returns the folder that the call works in.
pub fn complete(
    call: &mut ToolCall,
    described: &[Described],
    cwd: &str,
    home: &str,
) -> Result<String> {
    let server = call.server.as_deref().unwrap_or_default();
    let mut uses = Tool::new(server, &call.tool, &Value::Null, described).uses(&call.arguments);
    if uses.paths.len() > MAX_PATHS {
        return Err(unreadable("the call names more than 10,000 paths"));
    }
    call.command = uses.command();
    if call.server.is_none() && call.command.is_some() {
        for path in &mut uses.paths {
            if names_folder(&path.argument) {
                path.role = Role::Folder;
            }
        }
    }
    let absolute = |folder: &str, written: &str| resolve(folder, &expanded(written.into(), home));
    let named = uses.paths.iter().find(|path| path.role == Role::Folder);
    let folder = named.map_or(cwd.into(), |path| absolute(cwd, &path.written));
    let paths: Vec<_> = uses
        .paths
        .iter()
        .map(|path| absolute(&folder, &path.written))
        .collect();
    let wholes = uses.wholes(paths.iter().map(String::as_str));
    for ((used, path), is_whole) in uses.paths.iter().zip(paths).zip(wholes) {
        let accesses = used.accesses(is_whole, || Path::new(&path).is_file());
        call.files
            .extend(accesses.into_iter().map(|access| (access, path.clone())));
    }
    if call.server.is_none() && has_address(&call.arguments) {
        call.kind = CallKind::Web;
    }
    Ok(folder)
}

pub fn has_address(value: &Value) -> bool {
    match value {
        Value::String(text) => text.trim().split_once("://").is_some_and(|(scheme, _)| {
            ["http", "https", "ws", "wss", "ftp"]
                .iter()
                .any(|known| scheme.eq_ignore_ascii_case(known))
        }),
        Value::Array(items) => items.iter().any(has_address),
        Value::Object(members) => members.values().any(has_address),
        _ => false,
    }
}
