//! What the files in each part of the system are for.

use crate::checker;
use crate::own::is_within;

/// In all of these lists, an entry that ends in `*` covers every path that starts so.
const ACCESS: &str = "/etc/sudo* /etc/doas* /etc/passwd* /etc/shadow* /etc/pam.* /etc/security /etc/ssh /etc/nsswitch* /etc/login.defs \
    /etc/subuid /etc/subgid /etc/userdb /etc/dbus-1 /etc/sssd /etc/krb5* /etc/ldap* /etc/nslcd.conf /var/lib/extrausers /var/lib/sss";
const TRUST: &str = "/etc/exports* /etc/hosts.allow /etc/samba /etc/rsyncd* /etc/wireguard /etc/openvpn /etc/ssl/certs /etc/pki/ca-trust \
    /etc/ca-certificates* /usr/local/share/ca-certificates /etc/apparmor* /etc/selinux /etc/audit /etc/docker /etc/containers";
const TRUST_NAMES: [&str; 4] = ["pg_hba.conf", "pg_ident.conf", ".htpasswd", "htpasswd"];
const DATA: &str = "/etc/motd /etc/issue /etc/issue.net /var/www /srv /tmp /var/tmp /var/log /var/crash /var/lib/systemd/coredump \
    /usr/share/doc /usr/share/nginx/html";
const PLAIN: &str =
    "/etc/hosts /etc/hostname /etc/resolv.conf /etc/timezone /etc/localtime /home /mnt /dev/shm";
const CODE: &str = "/etc/cron* /etc/anacrontab /etc/incron* /var/spool/cron /var/spool/at* /etc/systemd/system* /etc/systemd/user* \
    /etc/containers/systemd /etc/unit-environment /etc/init* /etc/rc* /etc/default /etc/sysconfig /etc/profile* /etc/bash* /etc/zsh* \
    /etc/fish /etc/csh* /etc/skel /etc/environment* /etc/ld.so* /etc/udev /etc/modprobe* /etc/modules* /etc/sysctl* /etc/binfmt.d \
    /etc/tmpfiles.d /etc/sysusers.d /etc/fstab /etc/crypttab /etc/apt /etc/dpkg /etc/dnf /etc/yum* /etc/rpm /etc/pacman* /etc/kernel \
    /etc/grub* /etc/dracut* /etc/dkms /etc/logrotate* /etc/update-motd.d /etc/alternatives /etc/needrestart /etc/cloud /etc/acpi \
    /etc/network/if-* /etc/NetworkManager/dispatcher.d /etc/networkd-dispatcher /etc/dhcp/dhclient-* /etc/ppp /etc/letsencrypt/renewal* \
    /etc/fail2ban/action.d /etc/python* /etc/perl /etc/vim* /etc/gitconfig /etc/X11 /etc/xdg /root /usr/local /run/systemd /run/udev \
    /run/modprobe.d /run/tmpfiles.d /run/sysctl.d /var/lib/cloud /var/lib/dkms /var/lib/containers /var/lib/docker /var/lib/snapd \
    /var/lib/apt /var/cache/apt /var/cache/debconf /var/cache/dnf /var/cache/libdnf5 /var/cache/pacman";
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /boot /efi /dev /snap /nix /var/lib/dpkg /var/lib/rpm /var/lib/pacman";
const SETTINGS: &str = "/etc /opt /run /var/lib /var/spool /var/snap";
const DISPOSABLE: &str =
    "/var/log /tmp /var/tmp /var/cache /var/crash /var/lib/systemd/coredump /var/lib/apport";

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// Decides who can log in or become root.
    Access,
    /// Decides whom a service or the host trusts.
    Trust,
    /// A user's shell or programs run it.
    UsersCode,
    /// Root runs or loads it.
    Code,
    /// The same, and the host does not work without it.
    System,
    /// Most such files are plain settings or state, but some can name a program.
    Settings,
    /// Its format has no way to name a program.
    Plain,
    /// No program of the system's acts on it.
    Data,
}

impl Place {
    pub fn of(path: &str) -> Self {
        let name = path.rsplit('/').next().unwrap_or_default();
        let is_users_code = is_within(path, "/home")
            && (path.contains("/.") || path.split('/').nth(3) == Some("bin"));
        if is_in(ACCESS, path) || checker::holds_keys(path) {
            Self::Access
        } else if is_in(DATA, path) {
            Self::Data
        } else if is_users_code {
            Self::UsersCode
        } else if is_in(PLAIN, path) {
            Self::Plain
        } else if is_in(TRUST, path) && !is_within(path, "/etc/containers/systemd")
            || TRUST_NAMES.contains(&name)
        {
            Self::Trust
        } else if is_in(CODE, path) {
            Self::Code
        } else if is_in(SYSTEM, path) {
            Self::System
        } else if is_in(SETTINGS, path) {
            Self::Settings
        } else {
            Self::Plain
        }
    }
}

pub fn is_log(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_named_so = name
        .split(['.', '-', '_'])
        .skip(1)
        .any(|part| part == "log");
    let is_elsewhere =
        path.contains("/..") || !matches!(Place::of(path), Place::Data | Place::Settings);
    !is_elsewhere
        && (is_within(path, "/var/log")
            || is_named_so
            || path
                .split('/')
                .any(|folder| ["log", "logs"].contains(&folder)))
}

/// Whether it is a log, a cache, a temporary file or a core dump, which nobody expects to last.
pub fn is_disposable(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_core_dump = name.strip_prefix("core").is_some_and(|rest| {
        rest.trim_start_matches('.')
            .bytes()
            .all(|byte| byte.is_ascii_digit())
    });
    is_in(DISPOSABLE, path)
        || is_log(path)
        || name.ends_with(".core")
        || is_core_dump && Place::of(path) != Place::System
}

fn is_in(list: &str, path: &str) -> bool {
    list.split(' ').any(|entry| match entry.strip_suffix('*') {
        Some(start) => path.starts_with(start),
        None => path
            .strip_prefix(entry)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/')),
    })
}
