//! Mount and swap units that do not come from fstab, and so can overrule it or do its work.

use std::fmt::Write;

use super::fstab;
use crate::actions::prelude::*;
use crate::systemd::Unit;
use crate::text;

/// A longer name is no unit's.
const MAX_NAME_LENGTH: usize = 255;

/// The unit of this `kind`, such as `mount`, that stands for `path`.
pub fn name(path: &str, kind: &str) -> String {
    let mut name = String::new();
    for byte in path.trim_start_matches('/').bytes() {
        match byte {
            b'/' => name.push('-'),
            b'.' if !name.is_empty() => name.push('.'),
            b':' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => name.push(byte.into()),
            _ => write!(name, r"\x{byte:02x}").expect("writing to a string"),
        }
    }
    format!("{name}.{kind}")
}

/// The units that systemd makes of the fstab `text`.
pub fn of_fstab(text: &str) -> Vec<String> {
    let mut units = Vec::new();
    for entry in text.lines().filter_map(fstab::Entry::parse) {
        if entry.is_swap() {
            units.push(name(&entry.device_path(), "swap"));
            continue;
        }
        let path = entry.target.trim_end_matches('/');
        units.push(name(path, "mount"));
        if entry.has_option("x-systemd.automount") {
            units.push(name(path, "automount"));
        }
    }
    units
}

/// Says which unit systemd would follow at boot, instead of a line in fstab for one of `paths`.
pub fn overruling(host: &dyn Host, paths: &[String], kind: &str) -> Result<Option<Refusal>> {
    for (name, unit) in own_units(host, paths, kind)? {
        let cause = match (unit.get("LoadState"), unit.get("FragmentPath")) {
            ("masked", _) => {
                format!("{name} is masked, so its line in /etc/fstab would be ignored at boot")
            }
            (_, file) if file.starts_with("/etc/") => {
                format!("{} overrules /etc/fstab at boot", text::word(file))
            }
            _ => continue,
        };
        return Ok(Some(Refusal::invalid(
            cause,
            "use that unit instead, or unmask or delete it in a plan before this",
        )));
    }
    Ok(None)
}

/// The unit that brings one of `paths` into use at boot, with no line in fstab.
pub fn starting(host: &dyn Host, paths: &[String], kind: &str) -> Result<Option<String>> {
    for (name, unit) in own_units(host, paths, kind)? {
        let is_wanted = ["WantedBy", "RequiredBy", "TriggeredBy"]
            .iter()
            .any(|key| !unit.get(key).is_empty());
        let is_transient = unit.get("Transient") == "yes";
        if unit.get("LoadState") == "loaded"
            && !is_transient
            && (is_wanted || unit.get("UnitFileState") == "enabled")
        {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

pub fn still_started(unit: &str, path: &str) -> Goal {
    Goal::still_granted(
        format!("{unit} brings {} back at boot", text::word(path)),
        "use service.stop and service.disable or service.mask on that unit",
    )
}

/// `paths` may also hold tags such as `UUID=…`, which are passed over.
fn own_units(host: &dyn Host, paths: &[String], kind: &str) -> Result<Vec<(String, Unit)>> {
    let names = paths
        .iter()
        .filter(|path| path.starts_with('/'))
        .map(|path| name(path, kind));
    let mut units = Vec::new();
    for name in names.filter(|name| name.len() <= MAX_NAME_LENGTH) {
        let unit = Unit::show(host, &name)?;
        if !unit.get("FragmentPath").is_empty() && unit.get("SourcePath") != fstab::PATH {
            units.push((name, unit));
        }
    }
    Ok(units)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_is_escaped_as_systemd_does() {
        assert_eq!(
            super::name("/.srv/a-b c/ü.d", "mount"),
            r"\x2esrv-a\x2db\x20c-\xc3\xbc.d.mount"
        );
    }
}
