//! What a client's write, edit or patch tool would put into its file.

use std::collections::HashSet;
use std::fs;

use serde_json::Value;
use sysknife_guard::{Edit, ToolCall};
use sysknife_shell::{Access, resolve};

use crate::tools::{PATCH_START, PATCHES, named, texts};

const CONTENTS: [&str; 4] = ["content", "contents", "filetext", "codecontent"];
const OLD_PASSAGES: [&str; 4] = ["oldstring", "oldstr", "oldtext", "targetcontent"];
const NEW_PASSAGES: [&str; 4] = ["newstring", "newstr", "newtext", "replacementcontent"];

/// A larger file counts as replaced.
const MAX_COMPARED_BYTES: u64 = 4 << 20;

/// Cursor sends every edit as a write of the whole file. One that keeps half of the old lines is taken for an edit.
pub fn recognise_edit(call: &mut ToolCall, cwd: &str) {
    let ([(access @ Access::Replace, path)], Some(Edit::Write(new))) =
        (&mut call.files[..], &call.edit)
    else {
        return;
    };
    let path = resolve(cwd, path);
    let is_small_file =
        fs::metadata(&path).is_ok_and(|found| found.is_file() && found.len() <= MAX_COMPARED_BYTES);
    let Some(Ok(old)) = is_small_file.then(|| fs::read_to_string(&path)) else {
        return;
    };
    let old: HashSet<_> = old.lines().filter(|line| !line.trim().is_empty()).collect();
    let new: HashSet<_> = new.lines().collect();
    if old.intersection(&new).count() * 2 >= old.len() {
        *access = Access::Edit;
    }
}

/// For a call that changes one file. None if its arguments are of another form.
pub fn of(arguments: &Value) -> Option<Edit> {
    if let Some(patch) = texts(arguments, &PATCHES).find(|text| text.contains(PATCH_START)) {
        return of_patch(patch);
    }
    let mut passages = Vec::from_iter(passage(arguments));
    for edit in named(arguments, &["edits"])
        .filter_map(Value::as_array)
        .flatten()
    {
        passages.push(passage(edit)?);
    }
    // Arguments of both forms could mean either.
    match (only_text(arguments, &CONTENTS), passages.is_empty()) {
        (Some(content), true) => Some(Edit::Write(content)),
        (None, false) => Some(Edit::Replace(passages)),
        _ => None,
    }
}

fn passage(edit: &Value) -> Option<(String, String)> {
    only_text(edit, &OLD_PASSAGES).zip(only_text(edit, &NEW_PASSAGES))
}

fn only_text(arguments: &Value, names: &[&str]) -> Option<String> {
    match named(arguments, names).collect::<Vec<_>>()[..] {
        [Value::String(text)] => Some(text.clone()),
        _ => None,
    }
}

/// In the format of `apply_patch`.
fn of_patch(patch: &str) -> Option<Edit> {
    let mut is_new_file = false;
    let mut hunks = vec![(String::new(), String::new())];
    for line in patch.lines() {
        is_new_file |= line.starts_with("*** Add File");
        if line.starts_with("@@") || line.starts_with("***") {
            hunks.push(Default::default());
            continue;
        }
        let (old, new) = hunks.last_mut()?;
        let (mark, text) = line.split_at_checked(1).unwrap_or((" ", ""));
        if mark != "+" {
            old.extend([text, "\n"]);
        }
        if mark != "-" {
            new.extend([text, "\n"]);
        }
    }
    hunks.retain(|(old, new)| old != new);
    match &hunks[..] {
        [] => None,
        [(_, content)] if is_new_file => Some(Edit::Write(content.clone())),
        _ => Some(Edit::Replace(hunks)),
    }
}
