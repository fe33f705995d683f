//! A git tool's call as the command that would do the same, so that git's rules are written once.

use serde_json::Value;

use super::names::{Name, is_in, plain};
use super::{quoted, texts};
use crate::words::Words;

const SUBCOMMANDS: &str = "add am apply blame branch checkout clean clone commit config diff fetch gc grep init log merge \
    mv prune pull push rebase reflog remote reset restore revert rm show stash status switch tag worktree";
const OPERANDS: &str =
    "remote branch branchname ref refspec revision target commit name tagname object";

pub fn command(name: &Name, arguments: &Value) -> Option<String> {
    if !name.has("git") {
        return None;
    }
    let subcommand = name.words().iter().find(|word| is_in(SUBCOMMANDS, word))?;
    let mut options = Vec::new();
    let mut operands = Vec::new();
    let mut files = Vec::new();
    let action = |word: &str, options: &mut Vec<String>| match (&**subcommand, word) {
        ("stash" | "remote" | "worktree" | "reflog", _) => options.insert(0, word.into()),
        (_, "delete" | "force" | "hard") => options.push(format!("--{word}")),
        _ => {}
    };
    for word in name.words() {
        if is_in("delete drop clear force hard", word) {
            action(word, &mut options);
        }
    }
    for (argument, value) in arguments.as_object()? {
        match &*plain(argument) {
            _ if *value == true => {
                options.push(format!("--{}", Words::of(argument).words().join("-")))
            }
            "mode" | "action" | "operation" | "type" => {
                for word in texts(value) {
                    action(word, &mut options);
                }
            }
            "files" | "paths" | "file" | "filepath" => files.extend(texts(value)),
            "remote" => operands = texts(value).chain(operands).collect(),
            other if is_in(OPERANDS, other) => operands.extend(texts(value)),
            _ => {}
        }
    }
    let separator = (!files.is_empty()).then_some("--");
    let words = options
        .iter()
        .map(String::as_str)
        .chain(operands)
        .chain(separator)
        .chain(files);
    Some(words.fold(format!("git {subcommand}"), |line, word| {
        line + " " + &quoted(word)
    }))
}
