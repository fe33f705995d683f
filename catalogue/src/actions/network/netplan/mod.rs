//! Editing an interface's definition in netplan's files. A later file can add to a list but never shorten it, so the
//! files that are there are edited.

mod definition;
mod edits;
mod yaml;

use std::collections::BTreeMap;

use self::definition::Role;
use super::setting::Setting;
use super::values::require_plain_name;
use crate::actions::prelude::*;
use crate::text::word;

const FOLDER: &str = "/etc/netplan";

/// In the order in which they apply. A file hides those of the same name in the folders before its own.
pub fn files(host: &dyn Host) -> Vec<String> {
    if !host.has(Program::Netplan) {
        return Vec::new();
    }
    let mut by_name = BTreeMap::new();
    for folder in ["/lib/netplan", FOLDER, "/run/netplan"] {
        for entry in host
            .list(folder)
            .unwrap_or_default()
            .into_iter()
            .filter(|entry| entry.name.ends_with(".yaml"))
        {
            by_name.insert(entry.name.clone(), format!("{folder}/{}", entry.name));
        }
    }
    by_name.into_values().collect()
}

/// `id` is the name of the interface's definition, if it has one.
pub fn edit(
    plan: &mut Draft,
    interface: &str,
    id: Option<&str>,
    settings: &[Setting],
) -> Result<()> {
    let Some(id) = id else {
        return define(plan, interface, settings);
    };
    let mut defining = Vec::new();
    for path in files(plan.host()) {
        let text = plan.text(&path)?;
        if !text.contains(id)
            || !definition::is_in(&text, id).map_err(|_| unsupported(&path, id))?
        {
            continue;
        }
        if path.starts_with(FOLDER) {
            defining.push((path, text));
        } else if edited(&path, &text, id, settings, |_| Role::Yield)? != text {
            return Err(Refusal::invalid(
                format!(
                    "{} has other settings for {}, which netplan would keep",
                    word(&path),
                    word(id)
                ),
                "change or delete that file first; a program or a package has put it there",
            ));
        }
    }
    if defining.is_empty() {
        return Err(by_hand(format!(
            "no file in {FOLDER} has settings for {}",
            word(id)
        )));
    }

    // A setting stays in the first file that has it, and otherwise goes into the last one.
    let last = defining.len() - 1;
    let holder = |setting| {
        defining
            .iter()
            .position(|(_, text)| definition::has(text, id, setting))
            .unwrap_or(last)
    };
    let holders: Vec<_> = settings.iter().copied().map(holder).collect();
    for (index, (path, text)) in defining.iter().enumerate() {
        let role = |setting: usize| {
            if holders[setting] == index {
                Role::Hold
            } else {
                Role::Yield
            }
        };
        let new = edited(path, text, id, settings, role)?;
        if new != *text {
            plan.write_setting(path, &new)?;
            if path.contains("cloud-init") {
                plan.note("cloud-init may write this file again at boot, unless its network configuration is off.");
            }
        }
    }
    Ok(())
}

fn define(plan: &mut Draft, interface: &str, settings: &[Setting]) -> Result<()> {
    require_plain_name(interface)?;
    let path = format!("{FOLDER}/90-sysknife-{interface}.yaml");
    let mut text = plan.text(&path)?;
    if text.is_empty() {
        text = format!(
            "network:\n  version: 2\n  ethernets:\n    \"{interface}\":\n      dhcp4: false\n"
        );
    }
    if !definition::is_in(&text, interface).unwrap_or(false) {
        return Err(Refusal::invalid(
            format!("{path} does not define {interface}"),
            "delete it with file.delete",
        ));
    }
    let new = edited(&path, &text, interface, settings, |_| Role::Hold)?;
    if new == text {
        return Ok(());
    }
    // netplan complains of a file that others can read.
    plan.write(
        &path,
        &new,
        Access {
            mode: Some(0o600),
            ..Access::default()
        },
    )
}

/// `role` is given the index of a setting.
fn edited(
    path: &str,
    text: &str,
    id: &str,
    settings: &[Setting],
    role: impl Fn(usize) -> Role,
) -> Result<String> {
    let mut text = text.to_owned();
    for (index, setting) in settings.iter().enumerate() {
        text = definition::edited(&text, id, *setting, role(index))
            .map_err(|_| unsupported(path, id))?;
    }
    Ok(text)
}

fn unsupported(path: &str, id: &str) -> Refusal {
    by_hand(format!(
        "{} uses YAML anchors, a pattern of names or an unusual form for {}",
        word(path),
        word(id)
    ))
}

fn by_hand(cause: String) -> Refusal {
    Refusal::invalid(cause, "edit netplan's files with file.replace")
}
