//! What users type, checked before it becomes part of a path or a URL.

use sysknife_base::text::{clipped, word};
use sysknife_base::{Refusal, Result};
use sysknife_models_protocol::settings::is_model_name;

/// `OWNER/NAME`, and the revision if it was typed as the address of a page that has one.
pub fn model(typed: &str) -> Result<(String, Option<String>)> {
    let typed = typed.trim();
    let (name, revision) = in_address(typed).unwrap_or((typed.into(), None));
    if is_model_name(&name) {
        return Ok((name, revision));
    }
    let (fault, hint) = if is_model_name(&format!("owner/{name}")) {
        (
            "has no owner",
            "write OWNER/NAME, as the model's page or `sysknife models list` shows it",
        )
    } else {
        (
            "is not a model's name",
            "write OWNER/NAME, such as dslim/bert-base-NER; a folder goes after --from",
        )
    };
    Err(Refusal::invalid(
        format!("{} {fault}", word(&clipped(typed, 80))),
        hint,
    ))
}

fn in_address(typed: &str) -> Option<(String, Option<String>)> {
    let address = ["https://", "http://", "www."]
        .iter()
        .fold(typed, |rest, prefix| rest.trim_start_matches(prefix));
    let parts: Vec<_> = address.split(['?', '#']).next()?.split('/').collect();
    let ["huggingface.co" | "hf.co", owner, name, ref rest @ ..] = parts[..] else {
        return None;
    };
    let revision = match rest {
        ["tree" | "blob" | "resolve" | "commit", revision, ..] => {
            Some(revision.replace("%2F", "/"))
        }
        _ => None,
    };
    if ["datasets", "spaces"].contains(&owner) {
        return None;
    }
    Some((format!("{owner}/{name}"), revision))
}

pub fn revision(typed: &str) -> Result<&str> {
    let is_part = |part: &str| {
        !part.is_empty()
            && !part.starts_with('.')
            && part
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte))
    };
    if typed.len() > 200 || !typed.split('/').all(is_part) {
        let error = format!("{} is not a revision", word(&clipped(typed, 80)));
        return Err(Refusal::invalid(
            error,
            "give a branch, a tag or a commit, such as main",
        ));
    }
    Ok(typed)
}

pub fn folder(name: &str) -> String {
    format!("models--{}", name.replace('/', "--"))
}

pub fn of_folder(folder: &str) -> Option<String> {
    Some(folder.strip_prefix("models--")?.replace("--", "/")).filter(|name| is_model_name(name))
}
