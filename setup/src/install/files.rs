//! What an installation consists of. Packages are built from the same list.

use std::path::{Path, PathBuf};

use super::apparmor;

/// A file that is made from the command line's definition: a manual page or a shell's completions.
pub struct Generated {
    /// Relative to the prefix.
    pub path: String,
    pub bytes: Vec<u8>,
}

pub const PROGRAMS: [&str; 3] = ["sysknife", "sysknifed", "sysknife-authorize"];
pub const CONFIG: (&str, &str) = (
    "/etc/sysknife/daemon.toml",
    include_str!("../../../packaging/daemon.toml"),
);

/// Every file but the programs and the configuration.
pub fn under(prefix: &Path, generated: &[Generated]) -> Vec<(PathBuf, Vec<u8>)> {
    let texts = [
        (
            "lib/systemd/system/sysknifed.service",
            include_str!("../../../systemd/sysknifed.service"),
        ),
        (
            "lib/systemd/system/sysknife-ship.service",
            include_str!("../../../systemd/sysknife-ship.service"),
        ),
        (
            "lib/systemd/system/sysknife-ship.timer",
            include_str!("../../../systemd/sysknife-ship.timer"),
        ),
        (
            "lib/systemd/system/sysknife-forward.service",
            include_str!("../../../systemd/sysknife-forward.service"),
        ),
        (
            "lib/systemd/system/sysknifed.socket",
            include_str!("../../../systemd/sysknifed.socket"),
        ),
        (
            "lib/sysusers.d/sysknife.conf",
            include_str!("../../../systemd/sysknife.sysusers"),
        ),
        (
            "lib/tmpfiles.d/sysknife.conf",
            include_str!("../../../systemd/sysknife.tmpfiles"),
        ),
        // polkit reads no other folder.
        (
            "/usr/share/polkit-1/actions/org.sysknife.policy",
            include_str!("../../../packaging/org.sysknife.policy"),
        ),
        (
            apparmor::PROFILE,
            include_str!("../../../packaging/apparmor.profile"),
        ),
        (
            apparmor::SCRIPT,
            include_str!("../../../packaging/apparmor.sh"),
        ),
        (
            "share/man/man8/sysknifed.8",
            include_str!("../../../packaging/sysknifed.8"),
        ),
        (
            "share/man/man8/sysknife-authorize.8",
            ".so man8/sysknifed.8\n",
        ),
    ];
    let start = format!("ExecStart={}/", prefix.join("bin").display());
    let profile = format!("profile sysknife {}/", prefix.join("bin").display());
    let mut files = Vec::new();
    for (path, text) in texts {
        let text = text.replace("ExecStart=/usr/bin/", &start);
        let text = text.replace("profile sysknife /usr/bin/", &profile);
        files.push((prefix.join(path), text.into_bytes()));
    }
    for file in generated {
        files.push((prefix.join(&file.path), file.bytes.clone()));
    }
    files
}
