//! Folders of settings whose program reads only files with certain names, and says nothing of the others.

use super::is_parked;
use crate::own::below_unit_folder;

/// Each folder, and the endings that count there.
const BY_ENDING: [(&str, &[&str]); 8] = [
    ("/etc/sysctl.d", &[".conf"]),
    ("/etc/modules-load.d", &[".conf"]),
    ("/etc/modprobe.d", &[".conf"]),
    ("/etc/tmpfiles.d", &[".conf"]),
    ("/etc/security/limits.d", &[".conf"]),
    ("/etc/udev/rules.d", &[".rules"]),
    ("/etc/apt/sources.list.d", &[".list", ".sources"]),
    ("/etc/yum.repos.d", &[".repo"]),
];

/// Why the program that reads the folder of `path` would pass over a file of this name. cron's rule is Debian's.
pub fn why_ignored(path: &str, is_debian: bool) -> Option<String> {
    let (folder, name) = path.rsplit_once('/')?;
    if is_parked(name) {
        return None;
    }
    let is_plain = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if folder.starts_with("/etc/cron.") && super::cron::runs(path) && is_debian && !is_plain {
        return Some("its name has something other than letters, digits, `_` and `-`".into());
    }
    if folder == "/etc/sudoers.d" && name.contains('.') {
        return Some("its name has a dot".into());
    }
    let is_drop_in = (below_unit_folder(path).is_some() || path.starts_with("/etc/systemd/"))
        && folder.ends_with(".d");
    let endings: &[&str] = match BY_ENDING.iter().find(|(known, _)| *known == folder) {
        Some((_, endings)) => endings,
        None if is_drop_in => &[".conf"],
        None => return None,
    };
    if endings.iter().any(|ending| name.ends_with(ending)) {
        return None;
    }
    Some(format!("its name does not end in {}", endings.join(" or ")))
}
