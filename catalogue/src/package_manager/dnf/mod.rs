//! dnf, in its generations 4 and 5, and rpm.

mod holds;
mod table;
mod tool;

use std::collections::{BTreeMap, BTreeSet, HashSet};

pub use self::holds::PLUGIN_SETTINGS;
pub use self::tool::Tool;
use self::tool::{SETTINGS, main_setting};
use super::rpm::Naming;
use super::{Backend, Cache, Inventory, Lock, Providers, Update, Upgrade, lines, rows};
use crate::step::{Move, Packages, Run};
use crate::{Command, Host, Program, Refusal, Result, own, text};

pub(super) struct Dnf;

/// Left to itself, dnf fetches new lists whenever it thinks them old, and then does what no preview has shown.
const PRESENT_LISTS: [&str; 3] = [
    "--setopt=metadata_expire=-1",
    "--setopt=*.metadata_expire=-1",
    "--setopt=check_config_file_age=False",
];
const NO_SKIPPING: &str = "--setopt=*.skip_if_unavailable=False";

impl Backend for Dnf {
    fn locks(&self) -> &'static [Lock] {
        &[
            Lock::PidFile("/var/lib/dnf/rpmdb_lock.pid"),
            Lock::PidFile("/var/cache/dnf/metadata_lock.pid"),
            Lock::PidFile("/var/cache/dnf/download_lock.pid"),
            Lock::Record("/var/lib/dnf/system-repo.lock"),
            Lock::Record("/run/dnf/rpmtransaction.lock"),
            Lock::Record("/var/lib/rpm/.rpm.lock"),
            Lock::Record("/usr/lib/sysimage/rpm/.rpm.lock"),
        ]
    }

    fn interruption(&self, _: &dyn Host) -> Result<Option<String>> {
        Ok(None)
    }

    fn inventory(&self, host: &dyn Host) -> Result<Inventory> {
        let naming = Naming::of(host)?;
        let tool = Tool::of(host)?;
        let options = Vec::from_iter(["--installed"].into_iter().chain(tool.no_repositories()));
        let reasons = tool.repoquery(host, &options, "%{name} %{arch} %{evr} %{reason}")?;
        // The reason is `weak-dependency` in dnf 4, and `Weak Dependency` in dnf5.
        let automatic = reasons.lines().filter_map(|line| {
            let [name, architecture, version, why] = line.splitn(4, ' ').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let is_automatic = why.to_ascii_lowercase().contains("dependency");
            is_automatic.then(|| naming.name(name, architecture, version))
        });
        Ok(Inventory {
            automatic: automatic.collect(),
            installed: naming.installed(host)?,
            ..Inventory::default()
        })
    }

    fn plain_names(&self, host: &dyn Host, names: &[String]) -> Result<Vec<String>> {
        if !names.iter().any(|name| name.contains('.')) {
            return Ok(names.to_vec());
        }
        let native = host
            .query(&Program::Rpm.with(["--eval=%{_arch}"]))?
            .text()?;
        let own = [native.trim(), "noarch"];
        let plain = |name: &String| match name.rsplit_once('.') {
            Some((stem, architecture)) if own.contains(&architecture) && !stem.is_empty() => {
                stem.to_owned()
            }
            _ => name.clone(),
        };
        Ok(names.iter().map(plain).collect())
    }

    fn providers(&self, host: &dyn Host, names: &[String]) -> Result<Providers> {
        let naming = Naming::of(host)?;
        let query = Program::Rpm.with(["--query", "--queryformat=%{NAME} %{ARCH} %{EVR}\\n"]);
        let mut providers = Providers::new();
        for name in names {
            let mut found = BTreeSet::new();
            // Without the option, rpm also understands a name with a version.
            for option in [Some("--whatprovides"), None] {
                let output = host.query(&query.clone().args(option).arg(name))?;
                if output.succeeded() {
                    found.extend(naming.versions(&output.stdout).into_keys());
                }
            }
            found.remove(name);
            if !found.is_empty() {
                providers.insert(name.clone(), found.into_iter().collect());
            }
        }
        Ok(providers)
    }

    fn held(&self, host: &dyn Host) -> Result<HashSet<String>> {
        Tool::of(host)?.held(host)
    }

    fn holds_in_force(&self, host: &dyn Host) -> Result<HashSet<String>> {
        Tool::of(host)?.holds_in_force(host)
    }

    fn restraint(&self, host: &dyn Host, names: &[String]) -> Result<Option<String>> {
        let tool = Tool::of(host)?;
        let installed = Naming::of(host)?.installed(host)?;
        let excludes = main_setting(host, &["exclude", "excludepkgs"]).unwrap_or_default();
        for name in names {
            let Some(version) = installed.get(name) else {
                continue;
            };
            if tool.is_locked_otherwise(host, name, version)? {
                let list = tool.list_of_holds();
                return Ok(Some(format!("a pattern in {list} locks {name}")));
            }
            let covers = |pattern| holds::covers(pattern, name, version);
            if excludes.split([' ', '\t', ',']).any(covers) {
                return Ok(Some(format!(
                    "`exclude` in {SETTINGS} hides the updates of {name}"
                )));
            }
        }
        // Without lists there is no update that a repository could hide.
        let (Ok(offered), Ok(all)) = (self.updates(host), self.updates_despite_holds(host)) else {
            return Ok(None);
        };
        let has = |updates: &[Update], name: &str| updates.iter().any(|update| update.name == name);
        // In dnf5, a hold hides an update too.
        let held = tool.held(host)?;
        let hidden = names
            .iter()
            .filter(|name| !tool.is_dnf5 || !held.contains(*name))
            .find(|name| has(&all, name) && !has(&offered, name));
        Ok(hidden.map(|name| {
            format!("`exclude` in a file of /etc/yum.repos.d hides an update of {name}")
        }))
    }

    fn available(&self, host: &dyn Host, names: &[String]) -> Result<BTreeMap<String, String>> {
        refuse_files(names)?;
        let options: Vec<_> = ["--latest-limit=1"]
            .into_iter()
            .chain(names.iter().map(String::as_str))
            .collect();
        let listing = Tool::of(host)?.repoquery(host, &options, "%{name} %{arch} %{evr}")?;
        let mut versions = BTreeMap::new();
        for [name, architecture, version] in rows(&listing) {
            versions.insert(name.to_owned(), version.to_owned());
            versions.insert(format!("{name}.{architecture}"), version.to_owned());
        }
        Ok(versions)
    }

    fn updates(&self, host: &dyn Host) -> Result<Vec<Update>> {
        updates(host, &Tool::of(host)?, &[])
    }

    /// In dnf 4, repoquery pays no heed to versionlock in any case.
    fn updates_despite_holds(&self, host: &dyn Host) -> Result<Vec<Update>> {
        let tool = Tool::of(host)?;
        let no_excludes = if tool.is_dnf5 {
            "--setopt=disable_excludes=*"
        } else {
            "--disableexcludes=all"
        };
        updates(host, &tool, &[no_excludes])
    }

    fn missing_list(&self, host: &dyn Host, only: Option<&str>) -> Result<Option<String>> {
        let tool = Tool::of(host)?;
        // Any name will do, to keep the answer short.
        let load = tool
            .with(["repoquery", "--quiet", NO_SKIPPING, own::PACKAGE])
            .option("--repo", only);
        let output = host.query(&tool.question(load))?;
        if output.succeeded() {
            return Ok(None);
        }
        let complaints = [
            "Error: Cache-only enabled but no cache for ",
            "Error: Unknown repo: ",
            "Cache-only enabled but no cache for repository ",
            "No matching repositories for ",
        ];
        let named = output
            .stderr
            .lines()
            .find_map(|line| complaints.iter().find_map(|start| line.strip_prefix(start)))
            .and_then(|rest| rest.split(' ').next());
        match named {
            Some(repository) => Ok(Some(text::word(repository.trim_matches(['\'', '"', '.'])))),
            None => Err(tool.cannot(&output, &[])),
        }
    }

    fn search(&self, host: &dyn Host, word: &str) -> Result<BTreeMap<String, String>> {
        let all = Tool::of(host)?.repoquery(host, &["--latest-limit=1"], "%{name} %{summary}")?;
        let word = word.to_lowercase();
        let found = all
            .lines()
            .filter(|line| line.to_lowercase().contains(&word));
        Ok(found
            .filter_map(|line| line.split_once(' '))
            .map(|(name, text)| (name.into(), text.into()))
            .collect())
    }

    fn owners(&self, host: &dyn Host, path: &str) -> Result<Vec<String>> {
        let output = host.query(&Program::Rpm.with([
            "--query",
            "--queryformat=%{NAME}\\n",
            "--file",
            path,
        ]))?;
        Ok(if output.succeeded() {
            lines(&output.stdout)
        } else {
            Vec::new()
        })
    }

    fn unneeded(&self, host: &dyn Host, _: &Packages) -> Result<Vec<String>> {
        let tool = Tool::of(host)?;
        let moves = tool.simulate(host, tool.with(["autoremove"]).args(tool.no_repositories()))?;
        Ok(moves.into_iter().map(|change| change.name).collect())
    }

    fn simulate_stage(&self, host: &dyn Host, stage: &Packages) -> Result<Vec<Move>> {
        let tool = Tool::of(host)?;
        tool.simulate(host, request(&tool, stage)?)
    }

    fn sizes(&self, host: &dyn Host, moves: &[Move]) -> Result<BTreeMap<String, u64>> {
        let (coming, going): (Vec<_>, Vec<_>) =
            moves.iter().partition(|change| change.to.is_some());
        let mut listing = String::new();
        if !coming.is_empty() {
            let versions: Vec<_> = coming
                .iter()
                .filter_map(|change| Some(exactly(&change.name, change.version()?)))
                .collect();
            let versions: Vec<_> = versions.iter().map(String::as_str).collect();
            listing += &Tool::of(host)?.repoquery(host, &versions, "%{name} %{installsize}")?;
        }
        if !going.is_empty() {
            let sizes = Program::Rpm.with(["--query", "--queryformat=%{NAME} %{LONGSIZE}\\n"]);
            listing += &host
                .query(&sizes.args(going.iter().map(|change| &change.name)))?
                .stdout;
        }
        Ok(rows(&listing)
            .filter_map(|[name, bytes]| Some((name.into(), bytes.parse().ok()?)))
            .collect())
    }

    /// The real run fetches any list that is missing altogether.
    fn preparation(&self, host: &dyn Host) -> Result<Option<Command>> {
        let fetch = Tool::of(host)?.with(["makecache", "--quiet"]);
        Ok(Some(fetch.args(PRESENT_LISTS)))
    }

    fn command(&self, host: &dyn Host, stage: &Packages) -> Result<Command> {
        let request = request(&Tool::of(host)?, stage)?;
        Ok(request.arg("--assumeyes").args(PRESENT_LISTS))
    }

    fn mark_automatic(&self, host: &dyn Host, names: &[String]) -> Result<Command> {
        let tool = Tool::of(host)?;
        let verb = if tool.is_dnf5 { "dependency" } else { "remove" };
        let mark = tool.with(["mark", verb, "--assumeyes"]);
        Ok(mark.args(tool.no_repositories()).args(names))
    }

    fn refresh(&self, host: &dyn Host) -> Result<Command> {
        Ok(Tool::of(host)?.with(["makecache", "--refresh", NO_SKIPPING]))
    }

    fn cache(&self, host: &dyn Host) -> Result<Cache> {
        let tool = Tool::of(host)?;
        let folder = tool.cache_folder(host);
        // The folders that it stands for are all below the part without variables.
        let folder = match folder.split_once('$') {
            Some((fixed, _)) => fixed
                .rsplit_once('/')
                .map_or(fixed, |(above, _)| above)
                .to_owned(),
            None => folder,
        };
        let clean = Some(tool.with(["clean", "packages"]));
        Ok(Cache {
            folders: vec![folder],
            pattern: "*.rpm",
            clean,
            loses: "the downloaded package files are deleted",
        })
    }

    fn repair(&self, _: &dyn Host, _: &[String]) -> Result<Vec<Run>> {
        Err(Refusal::invalid(
            "dnf keeps no unfinished run to resume, and is not blocked by one",
            "repeat the change with package.install or package.upgrade",
        ))
    }
}

fn updates(host: &dyn Host, tool: &Tool, options: &[&str]) -> Result<Vec<Update>> {
    let listing = host
        .query(&Program::Rpm.with(["--query", "--all", "--queryformat=%{NAME} %{EVR}\\n"]))?
        .text()?;
    let installed: BTreeMap<_, _> = rows(&listing)
        .map(|[name, version]| (name, version))
        .collect();
    let urgent = tool.repoquery(
        host,
        &[options, &["--upgrades", "--security"]].concat(),
        "%{name}",
    )?;
    let urgent: HashSet<_> = urgent.lines().collect();
    let newest = tool.repoquery(
        host,
        &[options, &["--upgrades", "--latest-limit=1"]].concat(),
        "%{name} %{evr}",
    )?;
    let updates = rows(&newest).filter_map(|[name, available]| {
        let installed = installed.get(name)?.to_string();
        Some(Update {
            name: name.into(),
            installed,
            available: available.into(),
            security: Some(urgent.contains(name)),
        })
    });
    Ok(updates.collect())
}

fn request(tool: &Tool, stage: &Packages) -> Result<Command> {
    refuse_files(&stage.install)?;
    if stage.purge {
        return Err(Refusal::invalid(
            "dnf cannot purge: it keeps changed configuration files as *.rpmsave",
            "use package.remove without `purge`, and file.delete for what is left",
        ));
    }
    let spec = |name: &String| {
        name.split_once('=')
            .map_or(name.clone(), |(name, version)| exactly(name, version))
    };
    Ok(match stage.upgrade {
        Some(scope) => tool
            .with(["upgrade", &format!("--exclude={}", own::PACKAGE)])
            .args((scope == Upgrade::Security).then_some("--security")),
        None if !stage.adds() => tool
            .with(["remove", "--setopt=clean_requirements_on_remove=False"])
            .args(tool.no_repositories())
            .args(&stage.remove),
        // A way back may have to push out the package that replaced an older one, and adds nothing of its own.
        None if stage.pins_versions() => tool
            .with([
                "install",
                "--allowerasing",
                "--setopt=obsoletes=False",
                "--setopt=install_weak_deps=False",
            ])
            .args(stage.install.iter().map(spec))
            .args(stage.kept_files()),
        None => tool
            .with(["install", "--best"])
            .args(&stage.install)
            .args(stage.kept_files()),
    })
}

/// dnf would take such a name for a file, and install that with no signature.
fn refuse_files(names: &[String]) -> Result<()> {
    let Some(name) = names.iter().find(|name| name.ends_with(".rpm")) else {
        return Ok(());
    };
    Err(Refusal::invalid(
        format!("{name} names a file"),
        "give a package's name, or the file's path in `files`",
    ))
}

/// How dnf is told one version of what [`Naming::name`] has named.
fn exactly(name: &str, version: &str) -> String {
    let (name, architecture) = name
        .strip_suffix(".i686")
        .map_or((name, ""), |name| (name, ".i686"));
    format!(
        "{}-{version}{architecture}",
        name.strip_suffix(&format!("-{version}")).unwrap_or(name)
    )
}
