//! The AppArmor profile that lets the installed program make user namespaces on Ubuntu.

use std::fs;
use std::path::{Path, PathBuf};

use nix::unistd::Uid;

use super::{PACKAGE_PREFIX, PREFIX};

/// Relative to the prefix. The packages run the same script.
pub(super) const SCRIPT: &str = "lib/sysknife/apparmor.sh";
pub(super) const PROFILE: &str = "lib/sysknife/apparmor.profile";

const RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

pub(super) fn script(prefix: &Path) -> PathBuf {
    prefix.join(SCRIPT)
}

/// What to do if `program` cannot confine anything. None unless AppArmor restricts this user's namespaces.
pub fn remedy(program: &str) -> Option<String> {
    let is_restricted = fs::read_to_string(RESTRICTION).is_ok_and(|value| value.trim() == "1");
    let label = fs::read_to_string("/proc/self/attr/current").unwrap_or_default();
    if !is_restricted || Uid::effective().is_root() || label.starts_with("sysknife") {
        return None;
    }
    Some(remedy_for(program))
}

fn remedy_for(program: &str) -> String {
    const CAUSE: &str = "AppArmor allows user namespaces only to programs with a profile";
    let prefix = [PACKAGE_PREFIX, PREFIX]
        .map(Path::new)
        .into_iter()
        .find(|prefix| prefix.join("bin/sysknife") == Path::new(program));
    match prefix {
        Some(prefix) => format!(
            "{CAUSE}; `sudo sh {} add` loads sysknife's",
            script(prefix).display()
        ),
        None => format!(
            "{CAUSE}, and sysknife's covers only the installed copy; install the package, or run: \
             sudo \"$(command -v sysknife)\" install"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remedy_is_the_profile_of_an_installed_copy_or_else_an_installation() {
        let installed = remedy_for("/usr/local/bin/sysknife");
        assert!(installed.contains("sudo sh /usr/local/lib/sysknife/apparmor.sh add"));
        assert!(remedy_for("/home/ann/.cargo/bin/sysknife").ends_with(" install"));
    }
}
