//! Package repositories.

mod apt;
mod key;
mod sections;

use self::key::Key;
use super::prelude::*;
use crate::package_manager::Manager;

pub const ACTIONS: Registry = &[Action::read::<List>, Action::change::<Add>, Action::change::<Remove>];

validated!(Name, "a repository's name: up to 64 letters, digits and `._-`, starting with a letter or digit", |name| {
    // The last three are not repositories to dnf and pacman.
    is_token(name, "._-", 64) && !name.starts_with(['.', '_']) && !["main", "options", "local"].contains(&name)
});

validated!(Address, "an https://, http:// or file:/// address without a password, a query or spaces", |address| {
    let rest = ["https://", "http://", "file:///"].iter().find_map(|scheme| address.strip_prefix(scheme));
    rest.is_some_and(|rest| is_token(rest, ":/._-~+$", 1024))
});

validated!(Area, "a suite or component such as \"bookworm\" or \"main\"", |area| is_token(area, "/._-+", 128));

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
}

/// List the package repositories, and whether their signatures are checked.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Read for List {
    const NAME: &str = "repository.list";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let manager = Manager::of(host)?;
        let (mut repositories, mut unreadable) = (Vec::new(), Vec::new());
        for file in files(host, manager) {
            match (host.text(&file), manager) {
                (Ok(text), Manager::Apt) => repositories.extend(apt::parse(&file, &text)),
                (Ok(text), Manager::Dnf) => repositories.extend(sections::parse_dnf(host, &file, &text)),
                (Ok(_), Manager::Pacman) => repositories.extend(sections::ask_pacman(host)?),
                (Err(refusal), _) if refusal.code == crate::Code::Forbidden => unreadable.push(file),
                (Err(_), _) => {}
            }
        }
        repositories.iter_mut().flat_map(|it| &mut it.addresses).for_each(|it| *it = without_password(it));
        Ok(json!({"manager": manager, "repositories": repositories, "unreadable_files": unreadable}))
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
        let (manager, key) = (plan.package_manager()?, Key::parse(&self.key)?);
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
        if !plan.changes_anything() {
            return Ok(());
        }
        for fingerprint in &key.fingerprints {
            plan.note(format!("The key's fingerprint is {}. Compare it with the vendor's.", key::spaced(fingerprint)));
        }
        plan.warn("Whoever holds this key can offer any package, and so make new code run as root.");
        plan.unsettle_packages();
        plan.run(Run::new(fetch))
    }
}

/// Remove a package repository, and the key that repository.add gave it.
///
/// What was installed from it stays, and gets no more updates.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    /// As repository.list shows it.
    name: Name,
}

impl Change for Remove {
    const NAME: &str = "repository.remove";
    const EXAMPLE: &str = r#"{"name": "docker"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        // Allowed after an interruption, because the repair may be held up by a repository that is broken.
        match Manager::of(plan.host())? {
            Manager::Apt => apt::remove(plan, &self.name)?,
            manager => sections::remove(plan, manager, &self.name)?,
        }
        if plan.changes_anything() {
            plan.note("What was installed from this repository gets no more updates.");
            plan.unsettle_packages();
        }
        Ok(())
    }
}

/// The files that may define repositories.
fn files(host: &dyn Host, manager: Manager) -> Vec<String> {
    match manager {
        Manager::Apt => [vec![apt::MAIN_LIST.into()], files_in(host, apt::FOLDER, &[".list", ".sources"])].concat(),
        Manager::Dnf => files_in(host, sections::DNF_FOLDER, &[".repo"]),
        Manager::Pacman => vec![sections::PACMAN_FILE.into()],
    }
}

fn files_in(host: &dyn Host, folder: &str, endings: &[&str]) -> Vec<String> {
    let paths = host.list(folder).unwrap_or_default().into_iter().map(|entry| format!("{folder}/{}", entry.name));
    paths.filter(|path| endings.iter().any(|ending| path.ends_with(ending))).collect()
}

fn without_password(address: &str) -> String {
    let Some((scheme, rest)) = address.split_once("://") else { return address.into() };
    let start = rest.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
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
