//! apt, dnf and pacman behind one interface: how to ask each, and how to read its answers.

pub(crate) mod apt_get;
mod apt_pins;
pub(crate) mod dnf;
mod dpkg;
mod inventory;
pub(crate) mod local;
mod names;
pub(crate) mod pacman;
pub(crate) mod rpm;

use std::collections::{BTreeMap, HashSet};
use std::ops::Deref;

pub(crate) use apt_get::only_source;
pub use inventory::Inventory;
pub use names::{missing_program, package_name};
use serde::Serialize;

pub use crate::step::{Manager, Upgrade};
use crate::step::{Move, Packages, Run};
use crate::{Command, Fact, Host, Output, Program, Refusal, Result, own};

/// Without this, apt tries a name that matches no package as a regular expression.
const EXACT_NAMES: &str = "-oAPT::Cmd::Pattern-Only=true";

/// What a refresh leaves.
pub(crate) const LISTS_STAY: &str = "the package lists that were fetched stay";

const HELD: &str = "held";
const NOT_HELD: &str = "not held";

/// What differs between package managers. Nothing here changes the host or fetches package lists.
pub trait Backend {
    fn locks(&self) -> &'static [Lock];

    /// What a run that was cut short has left unfinished.
    fn interruption(&self, host: &dyn Host) -> Result<Option<String>>;

    fn inventory(&self, host: &dyn Host) -> Result<Inventory>;

    /// `names` as the inventory spells them: without an architecture, unless that is foreign.
    fn plain_names(&self, host: &dyn Host, names: &[String]) -> Result<Vec<String>>;

    /// The installed packages that answer to each of `names` without having that name, as mawk does to `awk`.
    fn providers(&self, host: &dyn Host, names: &[String]) -> Result<Providers>;

    fn held(&self, host: &dyn Host) -> Result<HashSet<String>>;

    /// As `held`, but from the program itself, which may need root and may ignore its list.
    fn holds_in_force(&self, host: &dyn Host) -> Result<HashSet<String>> {
        self.held(host)
    }

    /// Says what keeps one of `names` from being upgraded, other than the mark that `hold` sets.
    fn restraint(&self, host: &dyn Host, names: &[String]) -> Result<Option<String>>;

    /// The versions that installing would bring, by name.
    fn available(&self, host: &dyn Host, names: &[String]) -> Result<BTreeMap<String, String>>;

    fn updates(&self, host: &dyn Host) -> Result<Vec<Update>>;

    /// As `updates`, with those that a hold hides.
    fn updates_despite_holds(&self, host: &dyn Host) -> Result<Vec<Update>>;

    /// Names a repository whose package list the manager does not have. With `only`, no other is looked at.
    fn missing_list(&self, host: &dyn Host, only: Option<&str>) -> Result<Option<String>>;

    /// Summaries, by name, of the packages whose name or description has `word`.
    fn search(&self, host: &dyn Host, word: &str) -> Result<BTreeMap<String, String>>;

    fn owners(&self, host: &dyn Host, path: &str) -> Result<Vec<String>>;

    /// What was installed only for the sake of others, and is no longer needed. Only apt can look past `earlier`.
    fn unneeded(&self, host: &dyn Host, earlier: &Packages) -> Result<Vec<String>>;

    /// `step` as the requests that one run each can carry out, in order.
    fn stages(&self, step: &Packages) -> Vec<Packages> {
        step.one_verb_each()
    }

    /// What one stage would do now, without sizes.
    fn simulate_stage(&self, host: &dyn Host, stage: &Packages) -> Result<Vec<Move>>;

    /// Sizes on disk, by name, of what `moves` install or remove.
    fn sizes(&self, host: &dyn Host, moves: &[Move]) -> Result<BTreeMap<String, u64>>;

    /// What the worker runs before it simulates, if the real run would otherwise know more than the simulation.
    fn preparation(&self, _: &dyn Host) -> Result<Option<Command>> {
        Ok(None)
    }

    fn command(&self, host: &dyn Host, stage: &Packages) -> Result<Command>;

    fn mark_automatic(&self, host: &dyn Host, names: &[String]) -> Result<Command>;

    fn refresh(&self, host: &dyn Host) -> Result<Command>;

    fn cache(&self, host: &dyn Host) -> Result<Cache>;

    /// The steps that finish an interrupted run, giving up on the packages in `remove`.
    fn repair(&self, host: &dyn Host, remove: &[String]) -> Result<Vec<Run>>;
}

/// Installed packages, by a name that they answer to.
pub type Providers = BTreeMap<String, Vec<String>>;

/// How a package manager says that it is at work.
#[derive(Clone, Copy)]
pub enum Lock {
    /// By a POSIX lock on this file.
    Record(&'static str),
    /// By its process id in this file.
    PidFile(&'static str),
    /// By creating this file and keeping it open.
    Open(&'static str),
}

/// A newer version of an installed package.
#[derive(Serialize)]
pub struct Update {
    pub name: String,
    pub installed: String,
    pub available: String,
    /// None where the repositories do not say.
    pub security: Option<bool>,
}

/// Where downloaded packages are kept.
pub struct Cache {
    pub folders: Vec<String>,
    pub pattern: &'static str,
    /// None if the manager has no command for it.
    pub clean: Option<Command>,
    pub loses: &'static str,
}

impl Manager {
    /// The package manager of the host's distribution.
    pub fn of(host: &dyn Host) -> Result<Self> {
        let release = host
            .text("/etc/os-release")
            .or_else(|_| host.text("/usr/lib/os-release"))?;
        Self::of_release(&release).ok_or_else(|| {
            Refusal::unavailable(
                "neither ID nor ID_LIKE in /etc/os-release names a distribution that uses apt, dnf or pacman",
                "see system.info; an administrator must manage this host's packages by hand",
            )
        })
    }

    /// By the text of os-release.
    pub fn of_release(release: &str) -> Option<Self> {
        let value = |key| {
            release
                .lines()
                .rev()
                .find_map(|line| line.trim().strip_prefix(key))
        };
        let mut names = ["ID=", "ID_LIKE="]
            .into_iter()
            .filter_map(value)
            .flat_map(|list| list.split(['"', '\'', ' ']));
        names.find_map(|name| match &*name.to_ascii_lowercase() {
            "debian" | "ubuntu" => Some(Self::Apt),
            "fedora" | "rhel" | "centos" => Some(Self::Dnf),
            "arch" | "archlinux" => Some(Self::Pacman),
            _ => None,
        })
    }

    /// The manager whose lock `program` needs.
    pub fn behind(program: Program) -> Option<Self> {
        match program {
            Program::AptGet | Program::AptMark | Program::Dpkg => Some(Self::Apt),
            Program::Dnf | Program::Dnf5 | Program::Rpm | Program::Rpmkeys => Some(Self::Dnf),
            Program::Pacman => Some(Self::Pacman),
            _ => None,
        }
    }

    pub fn require_intact(self, host: &dyn Host) -> Result<()> {
        let Some(interruption) = self.interruption(host)? else {
            return Ok(());
        };
        Err(Refusal::unavailable(
            format!("{interruption}, so packages cannot be changed until package.repair has run"),
            "plan package.repair, by itself or as the first step",
        ))
    }

    /// What `step` would do now, by name and without sizes.
    pub fn simulate(self, host: &dyn Host, step: &Packages) -> Result<Vec<Move>> {
        let removed: HashSet<_> = step.remove.iter().collect();
        let mut moves = BTreeMap::new();
        for stage in self.stages(step) {
            let mut found = self.simulate_stage(host, &stage)?;
            // The older versions that a way back puts in first no longer need what it then removes.
            if !stage.adds() && step.pins_versions() {
                found.retain(|change| removed.contains(&change.name));
            }
            moves.extend(
                found
                    .into_iter()
                    .map(|change| (change.name.clone(), change)),
            );
        }
        for name in moves.keys() {
            refuse_own(name)?;
        }
        Ok(moves.into_values().collect())
    }

    /// `output` as a refusal. Only complaints that start in a `quotable` way are passed on, because any other could
    /// quote a root-only list of sources.
    fn cannot(self, output: &Output, prefix: &str, quotable: &[&str]) -> Refusal {
        let mut complaints = output
            .stderr
            .lines()
            .filter_map(|line| line.strip_prefix(prefix));
        let complaint =
            complaints.find(|complaint| quotable.iter().any(|start| complaint.starts_with(start)));
        Refusal::invalid(
            format!(
                "{self} cannot do this: {}",
                complaint.unwrap_or("it finds no way, or cannot read its lists")
            ),
            "check the names with package.status; if the lists may be old, start the plan with package.refresh",
        )
    }
}

impl Deref for Manager {
    type Target = dyn Backend;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Apt => &apt_get::Apt,
            Self::Dnf => &dnf::Dnf,
            Self::Pacman => &pacman::Pacman,
        }
    }
}

pub(crate) fn refuse_own(name: &str) -> Result<()> {
    if is_own(name) {
        Err(Refusal::protected(format!("the package {}", own::PACKAGE)))
    } else {
        Ok(())
    }
}

/// Without polkit, nobody can prove to be an administrator.
pub(crate) fn refuse_removing(name: &str) -> Result<()> {
    if ["polkit", "polkitd"].contains(&stem(name)) {
        return Err(Refusal::protected(format!("the package {name}")));
    }
    Ok(())
}

/// Whether a remote administrator's way in may pass through this package, under any distribution's name for it.
pub(crate) fn carries_access(name: &str) -> bool {
    const LOGIN: [&str; 7] = [
        "openssh-server",
        "openssh",
        "dropbear",
        "dropbear-bin",
        "tinysshd",
        "sudo",
        "sudo-rs",
    ];
    const NETWORK: [&str; 19] = [
        "network-manager",
        "NetworkManager",
        "networkmanager",
        "systemd-networkd",
        "netplan",
        "ifupdown",
        "ifupdown2",
        "ifupdown-ng",
        "network-scripts",
        "isc-dhcp-client",
        "dhcp-client",
        "dhcpcd",
        "dhcpcd-base",
        "wpasupplicant",
        "wpa_supplicant",
        "iwd",
        "wireguard-tools",
        "openvpn",
        "tailscale",
    ];
    LOGIN.contains(&stem(name)) || NETWORK.contains(&stem(name))
}

fn is_own(name: &str) -> bool {
    stem(name) == own::PACKAGE
}

/// An architecture may follow the name.
fn stem(name: &str) -> &str {
    name.split([':', '.']).next().unwrap_or(name)
}

/// A process that has a file open whose path matches `pattern`.
pub fn opener(host: &dyn Host, pattern: &str) -> Result<Option<i32>> {
    Ok(host
        .query(&find_opener(pattern))?
        .stdout
        .split('/')
        .nth(2)
        .and_then(|pid| pid.parse().ok()))
}

fn find_opener(pattern: &str) -> Command {
    let descriptors = [
        "/proc",
        "-ignore_readdir_race",
        "-maxdepth",
        "3",
        "-path",
        "/proc/*/fd/*",
    ];
    Program::Find
        .with(descriptors)
        .args(["-lname", pattern, "-print", "-quit"])
}

/// The step that makes `fact` say whether a package is `held`. Each command undoes the other.
fn hold_or_release(held: bool, fact: Fact, hold: Command, release: Command) -> Run {
    if held {
        Run::new(hold).sets(fact, HELD).undone_by(release)
    } else {
        Run::new(release).sets(fact, NOT_HELD).undone_by(hold)
    }
}

/// For output that is not understood. It is not quoted, since it could be private.
fn unreadable(program: Program) -> Refusal {
    program.unexpected_report("an administrator must run it by hand, and see what it complains of")
}

/// The value of `name: value` in a record.
fn field<'a>(record: &'a str, name: &str) -> Option<&'a str> {
    record.lines().find_map(|line| {
        line.trim_start()
            .strip_prefix(name)?
            .trim_start()
            .strip_prefix(": ")
    })
}

/// The lines of `text` that have exactly `N` words.
fn rows<const N: usize>(text: &str) -> impl Iterator<Item = [&str; N]> {
    text.lines()
        .filter_map(|line| line.split_whitespace().collect::<Vec<_>>().try_into().ok())
}

fn lines(text: &str) -> Vec<String> {
    rows(text).map(|[line]| line.to_owned()).collect()
}

/// A regular expression for a package name, in which only these two characters are special.
fn literal(name: &str) -> String {
    name.replace('.', "[.]").replace('+', "[+]")
}

#[cfg(test)]
mod tests {
    use super::Manager;

    #[test]
    fn the_manager_follows_from_id_and_then_from_id_like() {
        for (release, manager) in [
            ("VERSION_ID=\"12\"\nID=debian\n", Some(Manager::Apt)),
            ("ID=pop\r\nID_LIKE='ubuntu debian'\r\n", Some(Manager::Apt)),
            ("ID_LIKE=debian\nID=\"fedora\"\n", Some(Manager::Dnf)),
            (
                "# ID=debian\nID=manjaro\nID_LIKE=arch",
                Some(Manager::Pacman),
            ),
            ("ID=opensuse-leap\nID_LIKE=\"suse opensuse\"\n", None),
        ] {
            assert_eq!(Manager::of_release(release), manager, "{release}");
        }
    }
}
