//! Editing the `.network` file of an interface.

mod file;

use self::file::File;
use super::setting::Setting;
use super::values::require_plain_name;
use super::{drop_ins, file_name};
use crate::actions::prelude::*;
use crate::text::word;

const FOLDER: &str = "/etc/systemd/network";

/// A file that is for this interface alone is edited. Any other is copied, with its drop-ins, to one that is.
pub fn edit(
    plan: &mut Draft,
    interface: &str,
    in_force: Option<&str>,
    settings: &[Setting],
) -> Result<()> {
    let own = format!("{FOLDER}/00-sysknife-{interface}.network");
    let mut path = own.clone();
    let mut text = plan.text(&own)?;
    if let Some(in_force) = in_force {
        let drop_ins = drop_ins_of(plan.host(), in_force);
        if in_force == own && !drop_ins.is_empty() {
            return Err(Refusal::invalid(
                format!("{own} has drop-ins"),
                "merge them into it with file.write",
            ));
        }
        if text.is_empty() {
            text = plan.text(in_force)?;
            if in_force.starts_with(FOLDER)
                && drop_ins.is_empty()
                && File::of(&text).is_only_for(interface)
            {
                path = in_force.to_owned();
            } else {
                let parts = [in_force]
                    .into_iter()
                    .chain(drop_ins.iter().map(String::as_str));
                text = parts
                    .map(|part| copyable(plan, part))
                    .collect::<Result<Vec<_>>>()?
                    .join("\n");
            }
        }
    }
    let mut file = File::of(&text);
    for setting in settings {
        file.apply(*setting);
    }
    if file.text() == text {
        return Ok(());
    }
    if path == own && plan.text(&own)?.is_empty() {
        require_plain_name(interface)?;
        if let Some(in_force) = in_force {
            if file_name(in_force) < file_name(&own) {
                return Err(Refusal::invalid(
                    format!(
                        "{in_force} may be for several interfaces, and would come before {own}"
                    ),
                    "give it a name that sorts later, or edit it with file.replace",
                ));
            }
            plan.note(format!(
                "{in_force} no longer applies to {interface}: this copy of it does."
            ));
        }
        file.match_only(interface);
    }
    plan.write_setting(&path, &file.text())
}

/// For a file that netplan generates: its drop-ins outlast any change to netplan's own files.
pub fn refuse_contrary_drop_ins(
    plan: &mut Draft,
    in_force: &str,
    settings: &[Setting],
) -> Result<()> {
    for path in drop_ins_of(plan.host(), in_force) {
        let file = File::of(&plan.text(&path)?);
        if settings.iter().any(|setting| file.contradicts(*setting)) {
            return Err(Refusal::invalid(
                format!(
                    "{} has other settings for the interface, which would stay",
                    word(&path)
                ),
                "edit it with file.replace or delete it, which may be an earlier step",
            ));
        }
    }
    Ok(())
}

/// Whether networkd waits for a carrier before it sets the interface up.
pub fn needs_carrier(host: &dyn Host, in_force: Option<&str>) -> bool {
    let Some(in_force) = in_force else {
        return true;
    };
    let paths = [in_force.to_owned()]
        .into_iter()
        .chain(drop_ins_of(host, in_force));
    let texts: Vec<_> = paths.filter_map(|path| host.text(&path).ok()).collect();
    File::of(&texts.join("\n")).needs_carrier()
}

fn copyable(plan: &mut Draft, path: &str) -> Result<String> {
    match plan.file(path)? {
        Some(node @ Node::File { .. }) if !node.is_private() => plan.text(path),
        _ => Err(Refusal::invalid(
            format!(
                "{path} would have to be copied, and is not a plain file that everyone may read"
            ),
            "edit it with file.replace",
        )),
    }
}

fn drop_ins_of(host: &dyn Host, file: &str) -> Vec<String> {
    drop_ins(host, &format!("network/{}", file_name(file)))
}
