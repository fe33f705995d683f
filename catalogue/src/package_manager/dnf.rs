//! dnf and rpm.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use sysknife_base::wildcard::matches_simple;

use super::rpm::Naming;
use super::{
    Backend, Cache, HELD, Inventory, Lock, Manager, NOT_HELD, Providers, Update, Upgrade,
    hold_or_release, lines, literal, rows,
};
use crate::step::{Move, Packages, Run};
use crate::{Command, Fact, Host, Program, Refusal, Result, own, text};

pub(super) struct Dnf;

/// Left to itself, dnf fetches new lists whenever it thinks them old, and then does what no preview has shown.
const PRESENT_LISTS: [&str; 3] = [
    "--setopt=metadata_expire=-1",
    "--setopt=*.metadata_expire=-1",
    "--setopt=check_config_file_age=False",
];
const NO_REPOSITORIES: &str = "--disablerepo=*";
const NO_SKIPPING: &str = "--setopt=*.skip_if_unavailable=False";
const SETTINGS: &str = "/etc/dnf/dnf.conf";
pub const VERSIONLOCK_SETTINGS: &str = "/etc/dnf/plugins/versionlock.conf";
pub const HOLDS: &str = "/etc/dnf/plugins/versionlock.list";

impl Backend for Dnf {
    fn locks(&self) -> &'static [Lock] {
        &[
            Lock::PidFile("/var/lib/dnf/rpmdb_lock.pid"),
            Lock::PidFile("/var/cache/dnf/metadata_lock.pid"),
            Lock::PidFile("/var/cache/dnf/download_lock.pid"),
            Lock::Record("/var/lib/rpm/.rpm.lock"),
            Lock::Record("/usr/lib/sysimage/rpm/.rpm.lock"),
        ]
    }

    fn interruption(&self, _: &dyn Host) -> Result<Option<String>> {
        Ok(None)
    }

    fn inventory(&self, host: &dyn Host) -> Result<Inventory> {
        let naming = Naming::of(host)?;
        let reasons = query(
            host,
            &["--installed", NO_REPOSITORIES],
            "%{name} %{arch} %{evr} %{reason}",
        )?;
        let automatic =
            rows(&reasons).filter(|[_, _, _, why]| why.to_ascii_lowercase().contains("dependency"));
        let automatic = automatic
            .map(|[name, architecture, version, _]| naming.name(name, architecture, version));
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
        Ok(locked_names(&host.text(HOLDS).unwrap_or_default()))
    }

    fn holds_in_force(&self, host: &dyn Host) -> Result<HashSet<String>> {
        let list = Program::Dnf.with([
            "versionlock",
            "list",
            "--quiet",
            "--cacheonly",
            NO_REPOSITORIES,
        ]);
        let output = host.query(&list)?;
        if !output.succeeded() {
            return Err(Refusal::unavailable(
                "dnf does not run its versionlock plug-in, and so holds nothing",
                "set `enabled = 1` in /etc/dnf/plugins/versionlock.conf, and `plugins=1` in dnf.conf",
            ));
        }
        Ok(locked_names(&output.stdout))
    }

    fn restraint(&self, host: &dyn Host, names: &[String]) -> Result<Option<String>> {
        let installed = Naming::of(host)?.installed(host)?;
        let locks = host.text(HOLDS).unwrap_or_default();
        let excludes = main_setting(host, &["exclude", "excludepkgs"]).unwrap_or_default();
        for name in names {
            let Some(version) = installed.get(name) else {
                continue;
            };
            let spellings = spellings(name, version);
            let covers = |pattern: &str| {
                spellings
                    .iter()
                    .any(|spelling| matches_simple(pattern, spelling))
            };
            let is_own_mark = |lock: &&str| locked_name(lock) == Some(name);
            if locks
                .lines()
                .map(str::trim)
                .filter(|lock| !is_own_mark(lock))
                .any(covers)
            {
                return Ok(Some(format!("a pattern in {HOLDS} locks {name}")));
            }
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
        let hidden = names
            .iter()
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
        let listing = query(host, &options, "%{name} %{arch} %{evr}")?;
        let mut versions = BTreeMap::new();
        for [name, architecture, version] in rows(&listing) {
            versions.insert(name.to_owned(), version.to_owned());
            versions.insert(format!("{name}.{architecture}"), version.to_owned());
        }
        Ok(versions)
    }

    fn updates(&self, host: &dyn Host) -> Result<Vec<Update>> {
        updates(host, &[])
    }

    /// repoquery pays no heed to versionlock in any case.
    fn updates_despite_holds(&self, host: &dyn Host) -> Result<Vec<Update>> {
        updates(host, &["--disableexcludes=all"])
    }

    fn missing_list(&self, host: &dyn Host, only: Option<&str>) -> Result<Option<String>> {
        let load = Program::Dnf
            .with(["repoquery", "--quiet", "--cacheonly", NO_SKIPPING])
            .option("--repo", only);
        // Any name will do, to keep the answer short.
        let output = host.query(&load.arg(own::PACKAGE))?;
        if output.succeeded() {
            return Ok(None);
        }
        let complaints = [
            "Error: Cache-only enabled but no cache for ",
            "Error: Unknown repo: ",
        ];
        let named = output
            .stderr
            .lines()
            .find_map(|line| complaints.iter().find_map(|start| line.strip_prefix(start)));
        match named {
            Some(repository) => Ok(Some(text::word(repository.trim_matches('\'')))),
            None => Err(Manager::Dnf.cannot(&output, "Error: ", &[])),
        }
    }

    fn search(&self, host: &dyn Host, word: &str) -> Result<BTreeMap<String, String>> {
        let all = query(host, &["--latest-limit=1"], "%{name} %{summary}")?;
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
        let moves = simulation(host, Program::Dnf.with(["autoremove", NO_REPOSITORIES]))?;
        Ok(moves.into_iter().map(|change| change.name).collect())
    }

    fn simulate_stage(&self, host: &dyn Host, stage: &Packages) -> Result<Vec<Move>> {
        simulation(host, request(stage)?)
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
            listing += &query(host, &versions, "%{name} %{installsize}")?;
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
    fn preparation(&self) -> Option<Command> {
        Some(
            Program::Dnf
                .with(["makecache", "--quiet"])
                .args(PRESENT_LISTS),
        )
    }

    fn command(&self, _: &dyn Host, stage: &Packages) -> Result<Command> {
        Ok(request(stage)?.arg("--assumeyes").args(PRESENT_LISTS))
    }

    fn mark_automatic(&self, names: &[String]) -> Command {
        Program::Dnf
            .with(["mark", "remove", NO_REPOSITORIES])
            .args(names)
    }

    fn refresh(&self) -> Command {
        Program::Dnf.with(["makecache", "--refresh", NO_SKIPPING])
    }

    fn cache(&self, host: &dyn Host) -> Result<Cache> {
        let folder =
            main_setting(host, &["cachedir", "system_cachedir"]).unwrap_or("/var/cache/dnf".into());
        // The folders that it stands for are all below the part without variables.
        let folder = match folder.split_once('$') {
            Some((fixed, _)) => fixed
                .rsplit_once('/')
                .map_or(fixed, |(above, _)| above)
                .to_owned(),
            None => folder,
        };
        let clean = Some(Program::Dnf.with(["clean", "packages"]));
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

/// The step that sets or lifts the hold on `name`.
pub fn hold_step(host: &dyn Host, name: &str, held: bool) -> Result<Run> {
    let installed =
        host.query(&Program::Rpm.with(["--query", "--queryformat=%{NAME}\\n", name]))?;
    if installed.succeeded()
        && let Some(whole) = installed.stdout.lines().next()
        && whole != name
    {
        return Err(Refusal::invalid(
            format!("dnf holds all architectures and versions of {whole} together"),
            format!("name it as {whole}"),
        ));
    }
    let lock = |verb| Program::Dnf.with(["versionlock", verb, NO_REPOSITORIES, name]);
    let entry = format!("^{}-[0-9]+:", literal(name));
    let listed = Program::Grep.with(["--quiet", "--extended-regexp", &entry, HOLDS]);
    let fact = Fact::succeeds(name, listed, HELD, NOT_HELD);
    Ok(hold_or_release(held, fact, lock("add"), lock("delete")))
}

/// The last value that dnf.conf gives one of `keys`, which mean the same, with its continued lines.
fn main_setting(host: &dyn Host, keys: &[&str]) -> Option<String> {
    let settings = host
        .text(SETTINGS)
        .ok()?
        .replace("\n ", " ")
        .replace("\n\t", " ");
    let main = settings
        .lines()
        .skip_while(|line| line.trim() != "[main]")
        .skip(1);
    let assignments = main
        .take_while(|line| !line.starts_with('['))
        .filter_map(|line| line.split_once('='));
    assignments
        .filter(|(key, _)| keys.contains(&key.trim()))
        .last()
        .map(|(_, value)| value.trim().to_owned())
}

fn locked_names(list: &str) -> HashSet<String> {
    list.lines()
        .filter_map(|line| locked_name(line.trim()))
        .map(str::to_owned)
        .collect()
}

/// `dnf versionlock add` writes `name-epoch:version-release.*`.
fn locked_name(line: &str) -> Option<&str> {
    let (name, _epoch) = line.split_once(':')?.0.rsplit_once('-')?;
    (!line.starts_with(['#', '!'])).then_some(name)
}

/// The ways in which a pattern may spell a package. It may be of any architecture.
fn spellings(name: &str, version: &str) -> Vec<String> {
    let version = text::prefix(version, 200);
    let (epoch, full) = version.split_once(':').unwrap_or(("0", version));
    let short = full.split('-').next().unwrap_or(full);
    let mut spellings = vec![name.to_owned(), format!("{name}-{short}")];
    for exact in [
        format!("{name}-{full}"),
        format!("{name}-{epoch}:{full}"),
        format!("{epoch}:{name}-{full}"),
    ] {
        spellings.extend(
            [".noarch", &format!(".{}", std::env::consts::ARCH), ""]
                .map(|end| format!("{exact}{end}")),
        );
    }
    spellings
}

fn updates(host: &dyn Host, options: &[&str]) -> Result<Vec<Update>> {
    let listing = host
        .query(&Program::Rpm.with(["--query", "--all", "--queryformat=%{NAME} %{EVR}\\n"]))?
        .text()?;
    let installed: BTreeMap<_, _> = rows(&listing)
        .map(|[name, version]| (name, version))
        .collect();
    let urgent = query(
        host,
        &[options, &["--upgrades", "--security"]].concat(),
        "%{name}",
    )?;
    let urgent: HashSet<_> = urgent.lines().collect();
    let newest = query(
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

fn request(stage: &Packages) -> Result<Command> {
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
        Some(scope) => Program::Dnf
            .with(["upgrade", &format!("--exclude={}", own::PACKAGE)])
            .args((scope == Upgrade::Security).then_some("--security")),
        None if !stage.adds() => Program::Dnf
            .with([
                "remove",
                NO_REPOSITORIES,
                "--setopt=clean_requirements_on_remove=False",
            ])
            .args(&stage.remove),
        // A way back may have to push out the package that replaced an older one, and adds nothing of its own.
        None if stage.pins_versions() => Program::Dnf
            .with([
                "install",
                "--allowerasing",
                "--setopt=obsoletes=False",
                "--setopt=install_weak_deps=False",
            ])
            .args(stage.install.iter().map(spec))
            .args(stage.kept_files()),
        None => Program::Dnf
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

fn query(host: &dyn Host, options: &[&str], format: &str) -> Result<String> {
    let command = Program::Dnf.with([
        "repoquery",
        "--quiet",
        "--cacheonly",
        &format!("--queryformat={format}\\n"),
    ]);
    let output = host.query(&command.args(options))?;
    if output.succeeded() {
        Ok(output.stdout)
    } else {
        Err(Manager::Dnf.cannot(&output, "Error: ", &["Cache-only"]))
    }
}

fn simulation(host: &dyn Host, request: Command) -> Result<Vec<Move>> {
    let output = host.query(&request.args(["--assumeno", "--cacheonly"]))?;
    if output.succeeded() {
        return Ok(Vec::new());
    }
    let naming = Naming::of(host)?;
    let moves = parse_table(&output.stdout, &naming, &naming.installed(host)?);
    if output.stderr.contains("Operation aborted") && !moves.is_empty() {
        return Ok(moves);
    }
    let problems = output
        .stderr
        .lines()
        .filter(|line| line.starts_with(" Problem") || line.starts_with("  - "));
    let problems: Vec<_> = problems.filter(|line| !line.contains("://")).collect();
    Err(Manager::Dnf
        .cannot(&output, "Error: ", &["Unable to find"])
        .with_detail(problems.join("\n")))
}

/// Under headings such as `Upgrading:`, rows read `name architecture version repository size`, and may be wrapped.
fn parse_table(output: &str, naming: &Naming, installed: &BTreeMap<String, String>) -> Vec<Move> {
    let mut moves = Vec::new();
    let mut row = Vec::new();
    let mut installs = None;
    let mut add = |name, architecture, version: &str, installs: bool| {
        let name = naming.name(name, architecture, version);
        let from = installed.get(&name).cloned();
        let to = installs.then(|| version.to_owned());
        moves.push(Move {
            name,
            from,
            to,
            bytes: None,
        });
    };
    for line in output
        .lines()
        .take_while(|line| !line.starts_with("Transaction Summary"))
    {
        if !line.starts_with(' ') {
            let lists_packages = line.ends_with(':')
                && !line.contains("Groups")
                && !line.contains("module profiles");
            installs = match line.split([' ', ':']).next().filter(|_| lists_packages) {
                Some("Installing" | "Upgrading" | "Downgrading") => Some(true),
                Some("Removing") => Some(false),
                _ => None,
            };
            row.clear();
            continue;
        }
        row.extend(line.split_whitespace());
        match (installs, &row[..]) {
            (Some(_), ["replacing", package, version]) => {
                let (name, architecture) = package.rsplit_once('.').unwrap_or((package, ""));
                add(name, architecture, version, false);
            }
            (Some(installs), [name, architecture, version, _, _, ..]) => {
                add(name, architecture, version, installs)
            }
            _ => continue,
        }
        row.clear();
    }
    // A package may also be listed as replacing its own older version, and then it stays.
    moves.sort_by(|one, other| (&one.name, &other.to).cmp(&(&other.name, &one.to)));
    moves.dedup_by(|later, first| later.name == first.name);
    moves
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapped_rows_kernels_and_replacements_are_read_and_skipped_packages_are_not() {
        let table = "Dependencies resolved.\n====\n Package Arch Version Repo Size\n====\nInstalling:\n \
            kernel x86_64 6.2-1 base 1 M\n new noarch 1:2-1 base 6.0 k\n     replacing  old.noarch 1-1\nUpgrading:\n \
            long-name\n     noarch 2-1 base 4  \nSkipping packages with conflicts:\n bad noarch 2-1 base 4 k\n\n\
            Transaction Summary\n";
        let naming = Naming {
            side_by_side: ["kernel".to_owned()].into(),
        };
        let installed = [
            ("kernel-6.1-1", "6.1-1"),
            ("old", "1-1"),
            ("long-name", "1-1"),
        ];
        let moves = parse_table(
            table,
            &naming,
            &installed
                .map(|(name, version)| (name.into(), version.into()))
                .into(),
        );
        assert_eq!(
            moves
                .iter()
                .map(|change| (&*change.name, change.from.as_deref(), change.to.as_deref()))
                .collect::<Vec<_>>(),
            [
                ("kernel-6.2-1", None, Some("6.2-1")),
                ("long-name", Some("1-1"), Some("2-1")),
                ("new", None, Some("1:2-1")),
                ("old", Some("1-1"), None),
            ]
        );
    }
}
