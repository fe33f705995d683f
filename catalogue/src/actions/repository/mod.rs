//! Package repositories.

mod apt;
mod key;
mod sections;

use std::collections::HashSet;

use self::key::Key;
use super::prelude::*;
use super::spelling;
use crate::package_manager::{LISTS_STAY, Manager};
use crate::text;

pub const ACTIONS: Registry = &[
    Action::read::<List>,
    Action::change::<Add>,
    Action::change::<Remove>,
];

validated!(
    Name,
    "a repository's name: up to 128 letters, digits and `._:-`, starting with a letter or digit",
    |name| {
        // The last three are not repositories to dnf and pacman.
        is_token(name, "._:-", 128)
            && !name.starts_with(['.', '_', ':'])
            && !["main", "options", "local"].contains(&name)
    }
);

validated!(
    /// Whatever a file or a section may have been called by others.
    ListedName,
    "a repository's name as repository.list shows it, without a slash",
    |name| is_line(name, 240) && !name.is_empty() && !name.contains('/')
);

validated!(
    Address,
    "an https://, http:// or file:/// address without a password, a query or spaces",
    |address| {
        let rest = ["https://", "http://", "file:///"]
            .iter()
            .find_map(|scheme| address.strip_prefix(scheme));
        rest.is_some_and(|rest| is_token(rest, ":/._-~+$", 1024))
    }
);

validated!(
    Area,
    "a suite or component such as \"bookworm\" or \"main\"",
    |area| is_token(area, "/._-+", 128)
);

#[derive(Serialize)]
struct Repository {
    name: String,
    file: String,
    addresses: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    suites: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    components: Vec<String>,
    enabled: bool,
    checks_signatures: bool,
    /// apt's `Signed-By`.
    #[serde(skip)]
    key_file: Option<String>,
}

/// List the package repositories, and whether their signatures are checked.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Read for List {
    const NAME: &str = "repository.list";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let manager = Manager::of(host)?;
        let mut repositories = Vec::new();
        let mut unreadable = Vec::new();
        for file in files(host, manager) {
            match host.text(&file) {
                Ok(text) => repositories.extend(parse(host, manager, &file, &text)?),
                Err(refusal) if refusal.code == crate::Code::Forbidden => unreadable.push(file),
                Err(_) => {}
            }
        }
        for address in repositories
            .iter_mut()
            .flat_map(|repository| &mut repository.addresses)
        {
            *address = without_password(address);
        }
        Ok(
            json!({"manager": manager, "repositories": repositories, "unreadable_files": unreadable}),
        )
    }
}

/// Add a vendor's package repository with its signing key, and fetch its list.
///
/// The preview shows the key's fingerprint, and signatures are always checked. Later steps of the same plan can install
/// from it. A repository of the same name is replaced.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Add {
    /// Names its files, such as `docker`. With pacman, it must be the name that the vendor gives.
    name: Name,
    /// Where it is. dnf and pacman fill in variables such as `$basearch` and `$arch`.
    url: Address,
    /// The public key as text, from `-----BEGIN PGP PUBLIC KEY BLOCK-----` on.
    key: Body,
    /// For apt, which needs it: such as `bookworm`, or `./` for a flat repository.
    suite: Option<Area>,
    /// For apt; `main` by default.
    components: Option<Several<Area>>,
}

impl Change for Add {
    const NAME: &str = "repository.add";
    const EXAMPLE: &str = r#"{"name": "docker", "url": "https://download.docker.com/linux/debian", "suite": "bookworm",
        "components": ["stable"], "key": "-----BEGIN PGP PUBLIC KEY BLOCK-----\n…"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let manager = plan.package_manager()?;
        let key = Key::parse(&self.key)?;
        if let Some(path) = self.url.strip_prefix("file://") {
            plan.inspector().permit_reading(path)?;
        }
        let fetch = match manager {
            Manager::Apt => apt::add(plan, self, &key)?,
            _ if self.suite.is_some() || self.components.is_some() => {
                return Err(Refusal::invalid(
                    format!("this host uses {manager}, which has no suites or components"),
                    "leave them out, and give the address of the vendor's repository for this distribution",
                ));
            }
            _ => sections::add(plan, manager, self, &key)?,
        };
        if !self.needs_applying(plan)? {
            return Ok(());
        }
        for fingerprint in &key.fingerprints {
            plan.note(format!(
                "The key's fingerprint is {}. Compare it with the vendor's.",
                key::spaced(fingerprint)
            ));
        }
        plan.warn_of(
            Tag::RunsCode,
            "Whoever holds this key can offer any package, and so make new code run as root.",
        );
        plan.unsettle_packages();
        plan.run(Run::new(fetch).leaving(LISTS_STAY))
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let manager = Manager::of(host)?;
        let own = if manager == Manager::Apt {
            apt::own_file(&self.name)
        } else {
            self.name.to_string()
        };
        Ok(Goal::met_if(
            manager.missing_list(host, Some(&own))?.is_none(),
            format!("{manager} has no package list for {}", self.name),
            "see repository.list; a setting of the manager may keep it from reading the file or storing the list",
        ))
    }
}

/// Remove a package repository, and the key that repository.add gave it.
///
/// What was installed from it stays, and gets no more updates. Another file that lists the same address is named, and
/// is left as it is.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    /// As repository.list shows it.
    name: ListedName,
}

impl Change for Remove {
    const NAME: &str = "repository.remove";
    const EXAMPLE: &str = r#"{"name": "docker"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        // Allowed after an interruption, because the repair may be held up by a repository that is broken.
        let manager = Manager::of(plan.host())?;
        // This very repository may be what keeps pacman from reading its settings.
        let before = enabled(plan.host(), manager).unwrap_or_default();
        match manager {
            Manager::Apt => apt::remove(plan, &self.name)?,
            _ => sections::remove(plan, manager, &self.name)?,
        }
        if !plan.changes_anything() {
            // A refusal would say what is in a file that the requester may not be able to read.
            for other in before
                .iter()
                .filter(|other| other.answers_to(&self.name, manager))
            {
                plan.depends_on(&other.file);
            }
            return Ok(());
        }
        plan.unsettle_packages();
        let (removed, others): (Vec<_>, Vec<_>) = before
            .iter()
            .partition(|repository| repository.name == *self.name);
        let removed = Places::of(&removed);
        for other in others.into_iter().filter(|other| removed.overlaps(other)) {
            if manager == Manager::Pacman
                || !matches!(plan.file(&other.file)?, None | Some(Node::Absent))
            {
                plan.caveat(format!("{} still lists the same address", other.describe()));
                return Ok(());
            }
        }
        plan.note("What was installed from this repository gets no more updates.");
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        const HINT: &str = "see repository.list, and remove it by the name there, or edit its file with file.replace";
        let name = &*self.name;
        let manager = Manager::of(host)?;
        if manager != Manager::Apt && sections::is_defined(host, manager, name)? {
            let places = if manager == Manager::Dnf {
                "dnf.conf or its `reposdir`"
            } else {
                "an included file"
            };
            let cause = format!(
                "{manager} still has a repository {}, from {places}",
                text::word(name)
            );
            return Ok(Goal::still_granted(cause, HINT));
        }
        let remaining = enabled(host, manager)?;
        if let Some(other) = remaining
            .iter()
            .find(|other| other.answers_to(name, manager))
        {
            let cause = format!(
                "{} still lists a repository of {}",
                other.describe(),
                text::word(name)
            );
            return Ok(Goal::still_granted(cause, HINT));
        }
        Ok(
            match spelling::nearest(name, remaining.iter().map(|other| &*other.name)) {
                Some(similar) => Goal::MetBut(format!(
                    "the repository {}, of a similar name, stays",
                    text::word(similar)
                )),
                None => Goal::Met,
            },
        )
    }
}

impl Repository {
    fn describe(&self) -> String {
        format!("{} (as {})", text::word(&self.file), text::word(&self.name))
    }

    /// Whether someone who says `name` may well mean this one.
    fn answers_to(&self, name: &str, manager: Manager) -> bool {
        let is_file = |path: &str| {
            let file = path.rsplit('/').next().unwrap_or(path);
            file == name
                || file
                    .rsplit_once('.')
                    .is_some_and(|(stem, _)| stem.eq_ignore_ascii_case(name))
        };
        if self.name.eq_ignore_ascii_case(name) || manager != Manager::Pacman && is_file(&self.file)
        {
            return true;
        }
        // apt has no names of its own, so people go by the vendor's, which is in the address or names the key.
        let is_in_address = |address: &String| {
            let address = without_password(address);
            address
                .split(['/', '.', ':'])
                .skip(1)
                .any(|word| word.eq_ignore_ascii_case(name))
        };
        manager == Manager::Apt
            && (self.addresses.iter().any(is_in_address)
                || self.key_file.as_deref().is_some_and(is_file))
    }
}

/// Where some repositories are fetched from.
struct Places {
    addresses: HashSet<String>,
    suites: HashSet<String>,
}

impl Places {
    fn of(repositories: &[&Repository]) -> Self {
        let addresses = repositories
            .iter()
            .flat_map(|repository| &repository.addresses);
        let suites = repositories
            .iter()
            .flat_map(|repository| &repository.suites);
        Self {
            addresses: addresses.map(|address| place(address)).collect(),
            suites: suites.cloned().collect(),
        }
    }

    fn overlaps(&self, other: &Repository) -> bool {
        let shares_suite =
            other.suites.is_empty() || other.suites.iter().any(|suite| self.suites.contains(suite));
        shares_suite
            && other
                .addresses
                .iter()
                .any(|address| self.addresses.contains(&place(address)))
    }
}

/// An address without what may differ between two ways to the same repository.
fn place(address: &str) -> String {
    let address = without_password(address);
    address
        .split_once(':')
        .map_or(&*address, |(_, rest)| rest)
        .trim_matches('/')
        .to_owned()
}

/// As root sees them.
fn enabled(host: &dyn Host, manager: Manager) -> Result<Vec<Repository>> {
    let mut repositories = Vec::new();
    for file in files(host, manager) {
        let Ok(text) = host.text(&file) else { continue };
        repositories.extend(parse(host, manager, &file, &text)?);
    }
    repositories.retain(|repository| repository.enabled);
    Ok(repositories)
}

fn parse(host: &dyn Host, manager: Manager, file: &str, text: &str) -> Result<Vec<Repository>> {
    match manager {
        Manager::Apt => Ok(apt::parse(file, text)),
        Manager::Dnf => Ok(sections::parse_dnf(host, file, text)),
        Manager::Pacman => sections::ask_pacman(host),
    }
}

/// The files that may define repositories.
fn files(host: &dyn Host, manager: Manager) -> Vec<String> {
    match manager {
        Manager::Apt => [
            vec![apt::MAIN_LIST.into()],
            files_in(host, apt::FOLDER, &[".list", ".sources"]),
        ]
        .concat(),
        Manager::Dnf => files_in(host, sections::DNF_FOLDER, &[".repo"]),
        Manager::Pacman => vec![sections::PACMAN_FILE.into()],
    }
}

fn files_in(host: &dyn Host, folder: &str, endings: &[&str]) -> Vec<String> {
    let paths = host
        .list(folder)
        .unwrap_or_default()
        .into_iter()
        .map(|entry| format!("{folder}/{}", entry.name));
    paths
        .filter(|path| endings.iter().any(|ending| path.ends_with(ending)))
        .collect()
}

fn without_password(address: &str) -> String {
    let Some((scheme, rest)) = address.split_once("://") else {
        return address.into();
    };
    let start = rest
        .split('/')
        .next()
        .and_then(|authority| authority.rfind('@'))
        .map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[start..])
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

/// A setting as apt and dnf read it; None if it is neither yes nor no.
fn truth(value: &str) -> Option<bool> {
    match &*value.trim().to_ascii_lowercase() {
        "1" | "yes" | "true" | "on" => Some(true),
        "0" | "no" | "false" | "off" => Some(false),
        _ => None,
    }
}
