//! Programs and their arguments. There is no shell, and no program outside this list.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Refusal, Result, text};

macro_rules! programs {
    ($($variant:ident $name:literal from $package:literal,)*) => {
        /// A program that an action may run.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Program {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Program {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The Debian package that holds the program.
            pub fn debian_package(self) -> &'static str {
                match self { $(Self::$variant => $package,)* }
            }
        }
    };
}

programs! {
    AptCache "apt-cache" from "apt",
    AptConfig "apt-config" from "apt",
    AptGet "apt-get" from "apt",
    AptMark "apt-mark" from "apt",
    Blkid "blkid" from "util-linux",
    Bzip2 "bzip2" from "bzip2",
    Certbot "certbot" from "certbot",
    Chage "chage" from "passwd",
    Chpasswd "chpasswd" from "passwd",
    Chronyc "chronyc" from "chrony",
    Crontab "crontab" from "cron",
    Curl "curl" from "curl",
    Dnf "dnf" from "dnf",
    Dnf5 "dnf5" from "dnf5",
    Dpkg "dpkg" from "dpkg",
    DpkgDeb "dpkg-deb" from "dpkg",
    DpkgQuery "dpkg-query" from "dpkg",
    Dumpe2fs "dumpe2fs" from "e2fsprogs",
    Fail2banClient "fail2ban-client" from "fail2ban",
    Fallocate "fallocate" from "util-linux",
    Find "find" from "findutils",
    Findmnt "findmnt" from "util-linux",
    FirewallCmd "firewall-cmd" from "firewalld",
    FirewallOfflineCmd "firewall-offline-cmd" from "firewalld",
    Getent "getent" from "libc-bin",
    Getsebool "getsebool" from "selinux-utils",
    Gpasswd "gpasswd" from "passwd",
    Gpg "gpg" from "gnupg",
    Grep "grep" from "grep",
    Groupadd "groupadd" from "passwd",
    Groupdel "groupdel" from "passwd",
    Growpart "growpart" from "cloud-guest-utils",
    Grubby "grubby" from "grubby",
    GrubMkconfig "grub-mkconfig" from "grub-common",
    Gzip "gzip" from "gzip",
    Hostname "hostname" from "hostname",
    Id "id" from "coreutils",
    Ip "ip" from "iproute2",
    Ip6tables "ip6tables" from "iptables",
    Iptables "iptables" from "iptables",
    Journalctl "journalctl" from "systemd",
    Locale "locale" from "libc-bin",
    Localedef "localedef" from "libc-bin",
    Loginctl "loginctl" from "systemd",
    Logrotate "logrotate" from "logrotate",
    Lsblk "lsblk" from "util-linux",
    Lvm "lvm" from "lvm2",
    Matchpathcon "matchpathcon" from "selinux-utils",
    Mkfs "mkfs" from "util-linux",
    Mkswap "mkswap" from "util-linux",
    Modinfo "modinfo" from "kmod",
    Modprobe "modprobe" from "kmod",
    Mount "mount" from "mount",
    MountNfs "mount.nfs" from "nfs-common",
    Netplan "netplan" from "netplan.io",
    Networkctl "networkctl" from "systemd",
    Nft "nft" from "nftables",
    Nginx "nginx" from "nginx",
    Nmcli "nmcli" from "network-manager",
    Openssl "openssl" from "openssl",
    Pacman "pacman" from "pacman-package-manager",
    PacmanConf "pacman-conf" from "pacman-package-manager",
    PacmanKey "pacman-key" from "pacman-package-manager",
    Partx "partx" from "util-linux",
    PgDump "pg_dump" from "postgresql-client",
    Pgrep "pgrep" from "procps",
    PgRestore "pg_restore" from "postgresql-client",
    Ping "ping" from "iputils-ping",
    Pkill "pkill" from "procps",
    Podman "podman" from "podman",
    Psql "psql" from "postgresql-client",
    Realpath "realpath" from "coreutils",
    Resize2fs "resize2fs" from "e2fsprogs",
    Resolvectl "resolvectl" from "systemd-resolved",
    Restorecon "restorecon" from "policycoreutils",
    Rm "rm" from "coreutils",
    Rpm "rpm" from "rpm",
    Rpmkeys "rpmkeys" from "rpm",
    Semanage "semanage" from "policycoreutils-python-utils",
    Setpriv "setpriv" from "util-linux",
    Setsebool "setsebool" from "policycoreutils",
    Sfdisk "sfdisk" from "fdisk",
    Ss "ss" from "iproute2",
    Sshd "sshd" from "openssh-server",
    Stat "stat" from "coreutils",
    Sudo "sudo" from "sudo",
    Swapoff "swapoff" from "mount",
    Swapon "swapon" from "mount",
    Sysctl "sysctl" from "procps",
    Systemctl "systemctl" from "systemd",
    SystemdAnalyze "systemd-analyze" from "systemd",
    SystemdRun "systemd-run" from "systemd",
    Tar "tar" from "tar",
    Test "test" from "coreutils",
    Timedatectl "timedatectl" from "systemd",
    Timeout "timeout" from "coreutils",
    Udevadm "udevadm" from "udev",
    Ufw "ufw" from "ufw",
    Umount "umount" from "mount",
    Uname "uname" from "coreutils",
    UnattendedUpgrade "unattended-upgrade" from "unattended-upgrades",
    UpdateAlternatives "update-alternatives" from "dpkg",
    UpdateCaCertificates "update-ca-certificates" from "ca-certificates",
    UpdateCaTrust "update-ca-trust" from "ca-certificates",
    Useradd "useradd" from "passwd",
    Userdel "userdel" from "passwd",
    Usermod "usermod" from "passwd",
    Vercmp "vercmp" from "pacman-package-manager",
    Visudo "visudo" from "sudo",
    Wipefs "wipefs" from "util-linux",
    XfsGrowfs "xfs_growfs" from "xfsprogs",
    XfsInfo "xfs_info" from "xfsprogs",
    Xz "xz" from "xz-utils",
    Zstd "zstd" from "zstd",
}

impl Program {
    pub fn with<A: ToString>(self, args: impl IntoIterator<Item = A>) -> Command {
        Command {
            program: self,
            args: Vec::new(),
        }
        .args(args)
    }

    /// The account that it runs as in root's stead. PostgreSQL knows its superuser by that account.
    pub fn account(self) -> Option<&'static str> {
        matches!(self, Self::Psql | Self::PgDump | Self::PgRestore).then_some("postgres")
    }

    /// The refusal for output that is not understood. It quotes none, since that could be private.
    pub(crate) fn unexpected_report(self, hint: impl Into<String>) -> Refusal {
        Refusal::unavailable(
            format!("the report of {} is not as expected", self.name()),
            hint,
        )
    }
}

/// A program with its arguments, which no shell ever reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Command {
    pub program: Program,
    pub args: Vec<String>,
}

impl Command {
    pub fn arg(self, arg: impl ToString) -> Self {
        self.args([arg])
    }

    pub fn args<A: ToString>(mut self, args: impl IntoIterator<Item = A>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.to_string()));
        self
    }

    /// Adds `--flag=value` if there is a value.
    pub fn option(self, flag: &str, value: Option<impl fmt::Display>) -> Self {
        self.args(value.map(|value| format!("{flag}={value}")))
    }
}

impl fmt::Display for Command {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.program.name())?;
        for arg in &self.args {
            write!(formatter, " {}", text::word(arg))?;
        }
        Ok(())
    }
}

/// How a program ended, and what it printed.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub program: Program,
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// The bytes of `stdout`, if they are not UTF-8.
    pub raw_stdout: Option<Vec<u8>>,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// Standard output as [`text::decode`] gives it, for what must be handed to a program again byte for byte.
    pub fn exact_stdout(&self) -> String {
        text::decode(self.raw_stdout.as_deref().unwrap_or(self.stdout.as_bytes()))
    }

    /// Standard output, or a refusal that carries the program's own last words.
    pub fn text(self) -> Result<String> {
        if self.succeeded() {
            return Ok(self.stdout);
        }
        let ending = match self.code {
            Some(code) => format!("failed with status {code}"),
            None => "was killed".into(),
        };
        let detail = [last_lines(&self.stdout, 20), last_lines(&self.stderr, 40)]
            .concat()
            .join("\n");
        Err(Refusal::invalid(
            format!("{} {ending}", self.program.name()),
            "its own output says why",
        )
        .with_detail(text::clipped(&detail, 16 << 10)))
    }
}

fn last_lines(text: &str, count: usize) -> Vec<&str> {
    let mut lines: Vec<_> = text
        .lines()
        .rev()
        .filter(|line| !line.trim().is_empty())
        .take(count)
        .collect();
    lines.reverse();
    lines
}
