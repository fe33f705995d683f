//! Edits that are milder than their file's name suggests, as when only the version in `package.json` changes.

use std::path::Path;

use serde_json::{Map, Value};
use sysknife_shell::{Assessment, by_id};

use super::{is_missing, text_of};
use crate::call::{Edit, ToolCall};
use crate::words::is_in;

/// The members of `package.json` that make no package manager run or install anything.
const PLAIN_MEMBERS: &str = "name version description keywords homepage bugs license author contributors maintainers funding \
    repository private type main module browser types typings exports files sideEffects engines browserslist $schema";
/// By these members of its settings, a client finds its hooks or their surroundings, or switches them off.
const HOOK_MEMBERS: [&str; 3] = ["hook", "env", "plugin"];

/// Takes back or lowers the findings that the content of a file tool's edit does not bear out.
pub fn refine(assessment: &mut Assessment, call: &ToolCall, is_env_file: impl Fn(&str) -> bool) {
    let Some(edit) = &call.edit else {
        return;
    };
    assessment.findings.retain_mut(|finding| {
        let Some(path) = finding.path.as_deref() else {
            return true;
        };
        match &*finding.rule {
            "files.manifest" => {
                let is_plain = |member: &String| is_in(PLAIN_MEMBERS, member);
                !changed_members(path, edit).is_some_and(|changed| changed.iter().all(is_plain))
            }
            // The finding for the change stays, so a person decides, as for any other edit in place.
            "secrets.read" => !(matches!(edit, Edit::Replace(_)) && is_env_file(path)),
            "guard.files" if leaves_hooks_alone(path, edit) => {
                let milder = by_id("guard.client-settings");
                finding.rule = milder.id.clone();
                finding.score = milder.score;
                finding.why = milder.why.clone();
                true
            }
            _ => true,
        }
    });
    let scores = assessment.findings.iter().map(|finding| finding.score);
    assessment.score = scores.max().unwrap_or(0);
}

/// For a client's settings in which sysknife is not installed.
fn leaves_hooks_alone(path: &str, edit: &Edit) -> bool {
    let is_settings = path.ends_with("/settings.json") || path.ends_with("/settings.local.json");
    let is_about_hooks = |member: &String| {
        HOOK_MEMBERS
            .iter()
            .any(|word| member.to_lowercase().contains(word))
    };
    is_settings
        && !path.starts_with("/etc/")
        && !text_of(path.as_ref()).is_some_and(|text| text.contains("sysknife"))
        && changed_members(path, edit).is_some_and(|changed| !changed.iter().any(is_about_hooks))
}

/// The top-level members of a JSON file that the edit adds, changes or removes. None if that cannot be told.
fn changed_members(path: &str, edit: &Edit) -> Option<Vec<String>> {
    let path = Path::new(path);
    let old_text = if is_missing(path) {
        "{}".into()
    } else {
        text_of(path)?
    };
    let new_text = match edit {
        Edit::Write(content) => content.clone(),
        Edit::Replace(passages) => {
            let mut text = old_text.clone();
            for (old, new) in passages {
                // Clients differ in which of several places they would change.
                if text.matches(old).count() != 1 {
                    return None;
                }
                text = text.replace(old, new);
            }
            text
        }
    };
    let members = |text: &str| {
        serde_json::from_str::<Map<String, Value>>(text.trim_start_matches('\u{feff}')).ok()
    };
    let old = members(&old_text)?;
    let new = members(&new_text)?;
    let names = old.keys().chain(new.keys());
    Some(
        names
            .filter(|name| old.get(*name) != new.get(*name))
            .cloned()
            .collect(),
    )
}
