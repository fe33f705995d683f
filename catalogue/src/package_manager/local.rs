//! What a package file says of itself. Nobody has approved it, so none of that is trusted to be well formed.

use super::Manager;
use super::rpm::Naming;
use crate::value::{PackageName, is_token};
use crate::{Command, FileType, Host, Program, Refusal, Result};

/// The fields that a preview needs.
pub struct Header {
    /// As the package manager's records spell it.
    pub name: String,
    pub version: String,
    /// Size on disk.
    pub bytes: Option<u64>,
    /// Each need, as the names of the packages that can meet it. Versions, libraries and files are left out.
    pub needs: Vec<Vec<String>>,
}

impl Manager {
    /// What the name of one of its package files ends with.
    pub fn file_ending(self) -> &'static str {
        match self {
            Self::Apt => ".deb",
            Self::Dnf => ".rpm",
            Self::Pacman => ".pkg.tar",
        }
    }

    pub(crate) fn installs(self, file_type: FileType) -> bool {
        match self {
            Self::Apt => file_type == FileType::Deb,
            Self::Dnf => file_type == FileType::Rpm,
            Self::Pacman => matches!(file_type, FileType::Tar | FileType::Compressed),
        }
    }

    /// Prints the header of the package file that is its standard input.
    pub(crate) fn header_reader(self) -> Command {
        match self {
            Self::Apt => Program::DpkgDeb.with([
                "--show",
                concat!(r"--showformat=pkgname = ${Package}\npkgver = ${Version}\narch = ${Architecture}\n", r"size = ${Installed-Size}\ndepend = ${Pre-Depends}\ndepend = ${Depends}\n"),
                "-",
            ]),
            Self::Dnf => Program::Rpm.with([
                "--query",
                "--package",
                "--nosignature",
                "--nomanifest",
                concat!(r"--queryformat=pkgname = %{NAME}\npkgver = %{EVR}\narch = %{ARCH}\n", r"size = %{LONGSIZE}\n[depend = %{REQUIRENAME}\n]"),
                "-",
            ]),
            Self::Pacman => Program::Tar.with(["--extract", "--to-stdout", "--occurrence", ".PKGINFO"]),
        }
    }

    /// `report` is what [`Self::header_reader`] printed, which is in pacman's format for all three.
    pub(crate) fn header(self, host: &dyn Host, report: &str) -> Result<Header> {
        let values = |key: &'static str| {
            let pairs = report.lines().filter_map(|line| line.split_once(" = "));
            pairs
                .filter(move |(found, _)| *found == key)
                .map(|(_, value)| value.trim())
        };
        let first = |key| values(key).next().unwrap_or_default();
        let name = first("pkgname");
        let version = first("pkgver").trim_start_matches("0:");
        let architecture = first("arch");
        if !is_name(name) || !is_token(version, "+._-:~^", 200) || !is_token(architecture, "_-", 32)
        {
            return Err(Refusal::invalid(
                "it states no valid name, version and architecture",
                "download it again, or ask its vendor",
            ));
        }
        let name = match self {
            Self::Apt => self
                .plain_names(host, &[format!("{name}:{architecture}")])?
                .concat(),
            Self::Dnf => Naming::of(host)?.name(name, architecture, version),
            Self::Pacman => name.to_owned(),
        };
        let needs = values("depend")
            .flat_map(|list| list.split(','))
            .map(choices);
        let unit = if self == Self::Apt { 1024 } else { 1 };
        Ok(Header {
            bytes: first("size")
                .parse()
                .ok()
                .and_then(|size: u64| size.checked_mul(unit)),
            name,
            version: version.to_owned(),
            needs: needs
                .filter(|names| !names.is_empty())
                .take(MAX_NEEDS)
                .collect(),
        })
    }
}

/// Planning may run a program for each.
const MAX_NEEDS: usize = 200;

/// The names in a need such as `default-mta | postfix (>= 3)`.
fn choices(need: &str) -> Vec<String> {
    need.split('|')
        .filter_map(|choice| choice.trim().split([' ', '<', '>', '=', ':']).next())
        .filter(|name| is_name(name))
        .map(str::to_owned)
        .collect()
}

/// A package manager would take a name with one of these endings for a file.
fn is_name(name: &str) -> bool {
    PackageName::try_from(name.to_owned()).is_ok()
        && ![".deb", ".ddeb", ".rpm", ".changes"]
            .iter()
            .any(|ending| name.ends_with(ending))
}
