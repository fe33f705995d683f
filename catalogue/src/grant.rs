//! What a grant to read never covers.

use std::path::Path;

use crate::own::is_within;
use crate::text::word;
use crate::{Refusal, Result};

/// The action that gives one.
pub const ACTION: &str = "access.grant_read";
pub const MAX_MINUTES: u32 = 15;

const SYSTEM: [&str; 7] = [
    "/etc",
    "/usr/local/etc",
    "/proc",
    "/sys",
    "/dev",
    "/run",
    "/boot",
];
const PERSONAL: [&str; 7] = [
    "/home",
    "/root",
    "/tmp",
    "/var/tmp",
    "/var/home",
    "/var/mail",
    "/var/spool",
];
/// These hold keys, passwords' hashes, or images of memory and of other systems.
const CREDENTIALS: [&str; 24] = [
    "/var/backups",
    "/var/crash",
    "/var/kerberos",
    "/var/cache/debconf",
    "/var/lib/acme",
    "/var/lib/caddy",
    "/var/lib/cloud",
    "/var/lib/containerd",
    "/var/lib/containers",
    "/var/lib/dkms",
    "/var/lib/docker",
    "/var/lib/etcd",
    "/var/lib/extrausers",
    "/var/lib/krb5kdc",
    "/var/lib/kubelet",
    "/var/lib/ldap",
    "/var/lib/mysql",
    "/var/lib/NetworkManager",
    "/var/lib/private",
    "/var/lib/rancher",
    "/var/lib/samba",
    "/var/lib/sss",
    "/var/lib/systemd",
    "/var/lib/tailscale",
];
const SECRET_ENDINGS: [&str; 9] = [
    ".key", ".pem", ".p12", ".pfx", ".jks", ".keytab", ".kdbx", ".gpg", ".env",
];
const SECRET_STARTS: [&str; 8] = [
    "id_",
    "shadow",
    "gshadow",
    "secret",
    "credential",
    "password",
    "token",
    "htpasswd",
];

/// Refuses a `folder` that is closed, is in one that is, or holds one. `accounts` is the text of `getent passwd`.
pub(crate) fn refuse_closed(folder: &str, accounts: &str) -> Result<()> {
    let refusal = |cause: String| {
        Err(Refusal::forbidden(
            format!("no grant covers {}: {cause}", word(folder)),
            "name a folder of logs or data, such as /var/log; for anything else, send file.read as a step of a plan",
        ))
    };
    if Path::new(folder).iter().any(|name| name == "..") {
        return refusal("it has `..`".into());
    }
    if has_secret_name(folder) {
        return refusal("its name is that of credentials, or a hidden one".into());
    }
    let homes = Vec::from_iter(accounts.lines().filter_map(home_of_a_login));
    let kinds = [
        (&SYSTEM[..], "the system's own"),
        (&PERSONAL, "personal"),
        (&homes, "a home"),
        (&CREDENTIALS, "a place of credentials"),
    ];
    for (folders, kind) in kinds {
        if let Some(closed) = folders
            .iter()
            .find(|closed| is_within(folder, closed) || is_within(closed, folder))
        {
            return refusal(format!("{} is {kind}", word(closed)));
        }
    }
    Ok(())
}

/// Whether a name in `path` suggests credentials. So does any hidden one, such as `.ssh`, `.env` or `.pgpass`.
pub fn has_secret_name(path: &str) -> bool {
    path.to_ascii_lowercase().split('/').any(|name| {
        name.starts_with('.') && name != "."
            || SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending))
            || SECRET_STARTS.iter().any(|start| name.starts_with(start))
    })
}

/// A service's account has a home too, such as `/var/www` or `/`, but keeps nothing personal there.
fn home_of_a_login(account: &str) -> Option<&str> {
    let [_, _, _, _, _, home, shell] = Vec::from_iter(account.split(':'))[..] else {
        return None;
    };
    let can_log_in = !["nologin", "false", "sync", "halt", "shutdown"]
        .iter()
        .any(|name| shell.ends_with(name));
    (can_log_in && home.len() > 1).then_some(home)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ACCOUNTS: &str =
        "www-data:x:33:33::/var/www:/usr/sbin/nologin\ngit:x:900:900::/srv/git:/bin/bash\n";

    #[test]
    fn a_closed_folder_is_refused_from_above_and_from_within() {
        for folder in [
            "/",
            "//",
            "/etc/",
            "/etc/nginx",
            "/var",
            "/var/lib",
            "/proc/1",
            "/home/bob/logs",
            "/srv",
            "/srv/git/a",
            "/var/log/../../etc",
            "/opt/a/.ssh",
        ] {
            assert!(refuse_closed(folder, ACCOUNTS).is_err(), "{folder}");
        }
        for folder in [
            "/var/log",
            "/var/log/nginx/",
            "/var/www",
            "/srv/shop/logs",
            "/opt/etc",
        ] {
            assert!(refuse_closed(folder, ACCOUNTS).is_ok(), "{folder}");
        }
    }
}
