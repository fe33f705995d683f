mod goals;

use super::prelude::*;
use crate::package_manager::{self, Manager};
use crate::step::Packages;
use crate::text;

pub const ACTIONS: Registry = &[
    Action::read::<Status>,
    Action::read::<List>,
    Action::read::<Search>,
    Action::read::<Owner>,
    Action::read::<Updates>,
    Action::change::<Refresh>,
    Action::change::<Install>,
    Action::change::<Upgrade>,
    Action::change::<Remove>,
    Action::change::<Autoremove>,
    Action::change::<Hold>,
    Action::change::<Unhold>,
    Action::change::<Clean>,
    Action::change::<Repair>,
];

const MAX_FOUND: usize = 200;

validated!(
    Word,
    "one word of at most 64 letters, digits and `+._-`",
    |word| is_token(word, "+._-", 64)
);

/// Show the installed and the available version of packages.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// Exact package names.
    names: Several<PackageName>,
}

impl Read for Status {
    const NAME: &str = "package.status";
    const EXAMPLE: &str = r#"{"names": ["nginx"]}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let manager = Manager::of(host)?;
        let asked: Vec<_> = self.names.iter().map(PackageName::to_string).collect();
        let names = manager.plain_names(host, &asked)?;
        let installed = manager.inventory(host)?.installed;
        let available = manager.available(host, &names)?;
        let status = |(asked, name)| json!({"name": asked, "installed": installed.get(name), "available": available.get(name)});
        Ok(json!({"packages": asked.iter().zip(&names).map(status).collect::<Vec<_>>()}))
    }
}

/// List the installed packages, and whether each is held or was installed only for the sake of others.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// Only those whose name contains this.
    containing: Option<Word>,
    /// Only those that are held.
    #[serde(default)]
    held: bool,
}

impl Read for List {
    const NAME: &str = "package.list";
    const EXAMPLE: &str = r#"{"containing": "python"}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let manager = Manager::of(host)?;
        let inventory = manager.inventory(host)?;
        let held = manager.held(host)?;
        let part = self
            .containing
            .as_deref()
            .unwrap_or_default()
            .to_lowercase();
        let packages = inventory.installed.iter().filter_map(|(name, version)| {
            let automatic = inventory.automatic.contains(name);
            let held = held.contains(name);
            (name.to_lowercase().contains(&part) && (held || !self.held)).then(
                || json!({"name": name, "version": version, "automatic": automatic, "held": held}),
            )
        });
        Ok(json!({"manager": manager, "packages": packages.collect::<Vec<_>>()}))
    }
}

/// Find packages by a word in their name or description.
///
/// It goes by the lists of the last package.refresh, and gives the 200 best matches.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// Letter case does not matter.
    word: Word,
}

impl Read for Search {
    const NAME: &str = "package.search";
    const EXAMPLE: &str = r#"{"word": "postgresql"}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let mut found: Vec<_> = Manager::of(host)?
            .search(host, &self.word)?
            .into_iter()
            .collect();
        let word = self.word.to_lowercase();
        found.sort_by_cached_key(|(name, _)| (!name.to_lowercase().contains(&word), name.len()));
        let best = found
            .iter()
            .take(MAX_FOUND)
            .map(|(name, summary)| json!({"name": name, "summary": summary}));
        Ok(json!({"matches": found.len(), "packages": best.collect::<Vec<_>>()}))
    }
}

/// Show which installed package a file belongs to.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Owner {
    /// A file or folder.
    path: AbsPath,
}

impl Read for Owner {
    const NAME: &str = "package.owner";
    const EXAMPLE: &str = r#"{"path": "/usr/bin/ssh"}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let mut packages = Manager::of(host)?.owners(host, &self.path)?;
        packages.sort();
        packages.dedup();
        Ok(json!({"path": self.path, "packages": packages}))
    }
}

/// List the available updates, as of the last package.refresh.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Updates {}

impl Read for Updates {
    const NAME: &str = "package.updates";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        Ok(json!({"updates": Manager::of(host)?.updates(host)?}))
    }
}

/// Fetch the current package lists.
///
/// Packages installed later in the same plan can be previewed only by estimate.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Refresh {}

impl Change for Refresh {
    const NAME: &str = "package.refresh";
    const EXAMPLE: &str = "{}";

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let manager = plan.package_manager()?;
        plan.unsettle_packages();
        plan.run(Run::new(manager.refresh(plan.host())?).leaving(package_manager::LISTS_STAY))
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        goals::lists_fetched(host)
    }
}

/// Install packages by name or from downloaded files, with what they need, or bring them to the newest version.
///
/// It uses apt, dnf or pacman, as /etc/os-release says. If another program holds their lock, it waits for up to ten
/// minutes and names the holder. Undo removes exactly what was added; with apt, also its configuration and data.
///
/// A file is shown by its package's name and version and by its SHA-256, and is installed from a copy with that digest.
/// It may upgrade or downgrade its package, but removes no other. Undo goes back to the earlier version while a
/// repository offers that, or while sysknife keeps the file that it installed it from.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Install {
    /// Exact package names.
    names: Option<Several<PackageName>>,
    /// Absolute paths of local .deb, .rpm or .pkg.tar.zst files. They are installed after `names`.
    files: Option<Several<AbsPath>>,
}

impl Change for Install {
    const NAME: &str = "package.install";
    const EXAMPLE: &str = r#"{"names": ["nginx"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        if self.names.is_none() && self.files.is_none() {
            return Err(Refusal::invalid(
                "nothing is asked for",
                "give `names`, `files` or both",
            ));
        }
        if let Some(asked) = &self.names {
            plan.packages(Packages {
                install: names(plan.host(), asked)?,
                ..Packages::default()
            })?;
        }
        if let Some(files) = &self.files {
            let paths: Vec<_> = files.iter().map(|path| &**path).collect();
            plan.install_files(&paths)?;
        }
        Ok(())
    }

    /// The step looks for each file's version in the package manager's records.
    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        match &self.names {
            Some(asked) => goals::installed(host, &names(host, asked)?),
            None => Ok(Goal::ShownBySteps),
        }
    }
}

/// Apply all available updates, or only those for security.
///
/// Put package.refresh before it, and system.reboot with `if_required` after it. Held packages and changed
/// configuration files stay as they are. With apt it removes nothing, so an update that needs a removal is left to
/// package.install and package.remove. dnf and pacman remove what another package replaces.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Upgrade {
    /// Only what package.updates marks as `security`. pacman cannot tell.
    #[serde(default)]
    security_only: bool,
}

impl Change for Upgrade {
    const NAME: &str = "package.upgrade";
    const EXAMPLE: &str = r#"{"security_only": true}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let scope = if self.security_only {
            package_manager::Upgrade::Security
        } else {
            package_manager::Upgrade::All
        };
        plan.packages(Packages {
            upgrade: Some(scope),
            ..Packages::default()
        })
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        goals::upgraded(host, self.security_only)
    }
}

/// Remove packages and those that need them.
///
/// Removing the SSH server, sudo or what runs the network is reverted unless a person confirms it. polkit is refused,
/// and so is a name that only another installed package provides.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    /// Exact package names.
    names: Several<PackageName>,
    /// Also delete their configuration and data, which undo cannot bring back. dnf cannot do this.
    #[serde(default)]
    purge: bool,
}

impl Change for Remove {
    const NAME: &str = "package.remove";
    const EXAMPLE: &str = r#"{"names": ["nginx"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let host = plan.host();
        let manager = plan.package_manager()?;
        let inventory = manager.inventory(host)?;
        let names = names(host, &self.names)?;
        let mut remove = names.clone();
        remove.retain(|name| plan.has_package(&inventory, name, self.purge));
        let step = Packages {
            remove: remove.clone(),
            purge: self.purge,
            ..Packages::default()
        };
        if let Err(mut refusal) = plan.packages(step) {
            let held = manager.held(host)?;
            if let Some(name) = remove.iter().find(|name| held.contains(*name)) {
                refusal.hint = format!("{name} is held; release it with package.unhold first");
            }
            return Err(refusal);
        }

        for (name, mut providers) in manager.providers(host, &names)? {
            providers.retain(|provider| plan.has_package(&inventory, provider, false));
            if providers.is_empty() {
                continue;
            }
            let still_provided = goals::still_provided(&name, &providers);
            if !remove.contains(&name) {
                return Err(still_provided);
            }
            plan.note(format!("{still_provided}."));
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        goals::removed(host, &names(host, &self.names)?, self.purge)
    }
}

/// Remove packages that were installed only for the sake of others, and that nothing needs any more.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Autoremove {}

impl Change for Autoremove {
    const NAME: &str = "package.autoremove";
    const EXAMPLE: &str = "{}";

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let remove = plan.unneeded_packages()?;
        plan.packages(Packages {
            remove,
            ..Packages::default()
        })
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        goals::nothing_unneeded(host)
    }
}

/// Keep installed packages at their present version, so that upgrades pass them by.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hold {
    /// Exact package names.
    names: Several<PackageName>,
}

impl Change for Hold {
    const NAME: &str = "package.hold";
    const EXAMPLE: &str = r#"{"names": ["postgresql-15"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let host = plan.host();
        let manager = plan.package_manager()?;
        let inventory = manager.inventory(host)?;
        let names = names(host, &self.names)?;
        let is_missing =
            |name: &&String| !plan.is_uncertain() && !plan.has_package(&inventory, name, false);
        if let Some(name) = names.iter().find(is_missing) {
            let hint = match manager.providers(host, &names)?.get(name) {
                Some(providers) => format!("name what provides it: {}", goals::listed(providers)),
                None => "check the name with package.list".into(),
            };
            return Err(Refusal::invalid(format!("{name} is not installed"), hint));
        }
        set_held(plan, &names, true)?;
        if !plan.is_uncertain() {
            // This fails where the manager would ignore a hold.
            manager.holds_in_force(host)?;
        }
        if plan.changes_anything() {
            plan.note("A held package gets no security updates.");
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        goals::held(host, &names(host, &self.names)?)
    }
}

/// Let held packages be upgraded again.
///
/// A pin, an exclusion or a pattern that also holds one is named, and is left as it is.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unhold {
    /// Exact package names.
    names: Several<PackageName>,
}

impl Change for Unhold {
    const NAME: &str = "package.unhold";
    const EXAMPLE: &str = r#"{"names": ["postgresql-15"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let host = plan.host();
        let names = names(host, &self.names)?;
        set_held(plan, &names, false)?;
        if let Some(restraint) = Manager::of(host)?.restraint(host, &names)? {
            plan.note(format!(
                "At present {restraint}, which this step does not change."
            ));
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        goals::released(host, &names(host, &self.names)?)
    }
}

fn set_held(plan: &mut Draft, names: &[String], held: bool) -> Result<()> {
    let manager = plan.package_manager()?;
    for name in names {
        plan.hold_package(manager, name, held)?;
    }
    if plan.changes_anything() {
        plan.rate(Risk::Medium);
        plan.unsettle_packages();
    }
    Ok(())
}

/// Free disk space by deleting the cache of downloaded package files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Clean {}

impl Change for Clean {
    const NAME: &str = "package.clean";
    const EXAMPLE: &str = "{}";

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let cache = plan.package_manager()?.cache(plan.host())?;
        // The folders come from the manager's settings, and find would take anything else for an option.
        if cache.folders.is_empty() || cache.folders.iter().any(|folder| !folder.starts_with('/')) {
            return Err(Refusal::unavailable(
                "the package cache is not at an absolute path",
                "clean it by hand",
            ));
        }
        let mut folders = Vec::new();
        for folder in &cache.folders {
            if plan.inspector().is_folder(folder) {
                folders.push(folder.clone());
            } else if plan.inspector().is_folder(&format!("{folder}/")) {
                // find follows a link to a folder only if its name ends in a slash.
                folders.push(format!("{folder}/"));
            }
        }
        if folders.is_empty() {
            folders = cache.folders;
        }
        let files = Program::Find
            .with(folders)
            .args(["-type", "f", "-name", cache.pattern]);

        // For root, only an immutable file or a read-only file system is not writable.
        let stuck = plan
            .host()
            .query(&files.clone().args(["!", "-writable", "-print", "-quit"]))?
            .stdout;
        if let Some(file) = stuck.lines().next() {
            plan.note(format!(
                "{} is immutable or read-only. If it stays so, this step fails.",
                text::word(file)
            ));
        }
        let clean = cache.clean.unwrap_or_else(|| files.clone().arg("-delete"));
        let fact = Fact::output(
            "the package cache",
            files.args(["-printf", "filled", "-quit"]),
            "empty",
        );
        plan.run(
            Run::new(clean)
                .sets(fact, "empty")
                .irreversible(cache.loses),
        )
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

/// Finish a run of the package manager that was interrupted.
///
/// Until then, other package changes are refused. With dpkg it unpacks and sets up what was left halfway; with pacman
/// it deletes the lock that was left behind.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Repair {
    /// Unfinished packages to remove instead, because their scripts fail or their files can no longer be had.
    remove: Option<Several<PackageName>>,
}

impl Change for Repair {
    const NAME: &str = "package.repair";
    const EXAMPLE: &str = "{}";

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let host = plan.host();
        let manager = Manager::of(host)?;
        let remove = names(host, self.remove.as_deref().unwrap_or_default())?;
        for name in &remove {
            package_manager::refuse_removing(name)?;
        }
        let steps = manager.repair(host, &remove)?;
        let Some(interruption) = manager.interruption(host)? else {
            return Ok(());
        };
        plan.note(format!("{interruption}."));
        if manager == Manager::Apt {
            plan.warn_of(
                Tag::RunsCode,
                "Packages bring scripts that run as root, and may start services.",
            );
        }
        plan.rate(Risk::Medium);
        plan.packages_repaired();
        for step in steps {
            plan.run(step)?;
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        goals::repaired(
            host,
            &names(host, self.remove.as_deref().unwrap_or_default())?,
        )
    }
}

/// As the package manager's records spell them.
fn names(host: &dyn Host, asked: &[PackageName]) -> Result<Vec<String>> {
    for name in asked {
        package_manager::refuse_own(name)?;
    }
    let asked: Vec<_> = asked.iter().map(PackageName::to_string).collect();
    Manager::of(host)?.plain_names(host, &asked)
}
