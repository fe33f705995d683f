//! apt and dpkg.

use std::collections::{BTreeMap, HashSet};

use super::dpkg::{Record, records, unfinished};
use super::{
    Backend, Cache, EXACT_NAMES, HELD, Inventory, Lock, Manager, NOT_HELD, Providers, Update,
    Upgrade, apt_pins, field, hold_or_release, is_own, lines, literal, opener, unreadable,
};
use crate::step::{Move, Packages, Run};
use crate::{Command, Fact, Host, Program, Refusal, Result, text};

pub(super) struct Apt;

const UNATTENDED: [&str; 3] = [
    "-oDPkg::Lock::Timeout=60",
    "-oDpkg::Use-Pty=0",
    "-oDpkg::Options::=--force-confold",
];

impl Backend for Apt {
    fn locks(&self) -> &'static [Lock] {
        &[
            Lock::Record("/var/lib/dpkg/lock-frontend"),
            Lock::Record("/var/lib/dpkg/lock"),
            Lock::Record("/var/lib/apt/lists/lock"),
            Lock::Record("/var/cache/apt/archives/lock"),
        ]
    }

    fn interruption(&self, host: &dyn Host) -> Result<Option<String>> {
        let journal = host.list("/var/lib/dpkg/updates").unwrap_or_default();
        let has_journal = journal
            .iter()
            .any(|entry| entry.name.bytes().all(|byte| byte.is_ascii_digit()));
        let unfinished: Vec<_> = unfinished(host)?
            .into_iter()
            .map(|record| record.name)
            .collect();
        // A run that is still going looks the same, but for its lock.
        if !has_journal && unfinished.is_empty() || opener(host, "/var/lib/dpkg/lock*")?.is_some() {
            return Ok(None);
        }
        Ok(Some(match &unfinished[..] {
            [] => "dpkg was interrupted".into(),
            [name] => format!("dpkg was interrupted and left {name} unfinished"),
            [name, others @ ..] => format!(
                "dpkg was interrupted and left {name} and {} more unfinished",
                others.len()
            ),
        }))
    }

    fn inventory(&self, host: &dyn Host) -> Result<Inventory> {
        let automatic = lines(&host.query(&Program::AptMark.with(["showauto"]))?.text()?)
            .into_iter()
            .collect();
        let mut inventory = Inventory {
            automatic,
            ..Inventory::default()
        };
        for Record {
            name,
            status,
            version,
            ..
        } in records(host)?
        {
            match &*status {
                "not-installed" => {}
                "config-files" => {
                    inventory.leftovers.insert(name);
                }
                _ => {
                    inventory.installed.insert(name, version);
                }
            }
        }
        Ok(inventory)
    }

    fn plain_names(&self, host: &dyn Host, names: &[String]) -> Result<Vec<String>> {
        if !names.iter().any(|name| name.contains(':')) {
            return Ok(names.to_vec());
        }
        let native = host
            .query(&Program::Dpkg.with(["--print-architecture"]))?
            .text()?;
        let own = [native.trim(), "all", "native", "any"];
        let plain = |name: &String| match name.split_once(':') {
            // apt reads a trailing dash as "remove this".
            Some((stem, architecture)) if own.contains(&architecture) && is_whole_name(stem) => {
                stem.to_owned()
            }
            _ => name.clone(),
        };
        Ok(names.iter().map(plain).collect())
    }

    fn providers(&self, host: &dyn Host, names: &[String]) -> Result<Providers> {
        let asked: HashSet<_> = names.iter().collect();
        let mut providers = Providers::new();
        for record in records(host)?.into_iter().filter(Record::is_present) {
            for alias in record
                .aliases()
                .into_iter()
                .filter(|alias| asked.contains(alias))
            {
                providers
                    .entry(alias)
                    .or_default()
                    .push(record.name.clone());
            }
        }
        Ok(providers)
    }

    fn held(&self, host: &dyn Host) -> Result<HashSet<String>> {
        Ok(
            lines(&host.query(&Program::AptMark.with(["showhold"]))?.text()?)
                .into_iter()
                .collect(),
        )
    }

    fn restraint(&self, host: &dyn Host, names: &[String]) -> Result<Option<String>> {
        let asked: HashSet<_> = names.iter().map(String::as_str).collect();
        let is_foreign_twin = |held: &String| {
            held.split_once(':')
                .is_some_and(|(stem, _)| asked.contains(stem))
        };
        let twins = self.held(host)?.into_iter().filter(is_foreign_twin);
        match twins.filter(|twin| !asked.contains(twin.as_str())).min() {
            Some(twin) => Ok(Some(format!("{} is held", text::word(&twin)))),
            None => apt_pins::restraint(host, names),
        }
    }

    fn available(&self, host: &dyn Host, names: &[String]) -> Result<BTreeMap<String, String>> {
        let report = format!(
            "\n{}",
            host.query(&Program::AptCache.with(["policy", EXACT_NAMES]).args(names))?
                .text()?
        );
        let candidate = |name: &String| {
            let version = field(report.split_once(&format!("\n{name}:\n"))?.1, "Candidate")?;
            (version != "(none)").then(|| (name.clone(), version.to_owned()))
        };
        Ok(names.iter().filter_map(candidate).collect())
    }

    fn updates(&self, host: &dyn Host) -> Result<Vec<Update>> {
        Ok(parse_updates(
            &host
                .query(&Program::AptGet.with(["dist-upgrade", "--simulate"]))?
                .text()?,
        ))
    }

    fn updates_despite_holds(&self, host: &dyn Host) -> Result<Vec<Update>> {
        // The solver that is the default in apt 3.1 keeps held packages back all the same.
        let upgrade = Program::AptGet.with([
            "dist-upgrade",
            "--simulate",
            "--ignore-hold",
            "--solver=internal",
        ]);
        Ok(parse_updates(&host.query(&upgrade)?.text()?))
    }

    fn missing_list(&self, host: &dyn Host, only: Option<&str>) -> Result<Option<String>> {
        let mut targets = Program::AptGet
            .with([
                "indextargets",
                "--no-release-info",
                "--format=$(METAKEY) $(FILENAME) $(SOURCESENTRY)",
            ])
            .arg("Created-By: Packages");
        if let Some(file) = only {
            targets = targets.args(only_source(file));
        }
        let output = host.query(&targets)?;
        if !output.succeeded() {
            return Err(Manager::Apt.cannot(&output, "E: ", &[]));
        }
        let lists: Option<Vec<_>> = output.stdout.lines().map(List::parse).collect();
        let lists = lists.ok_or_else(|| unreadable(Program::AptGet))?;
        let Some(first) = lists.first() else {
            return Ok(only.map(text::word));
        };
        // It is sorted by name.
        let fetched = host.list(first.folder).unwrap_or_default();
        // apt keeps no file for a list that is empty, but then it has the repository's release file.
        let is_fetched = |list: &&List| {
            let next =
                fetched.get(fetched.partition_point(|entry| entry.name.as_str() < list.prefix));
            next.is_some_and(|entry| entry.name.starts_with(list.prefix))
        };
        Ok(lists
            .iter()
            .find(|list| !is_fetched(list))
            .map(|list| text::word(list.source)))
    }

    fn search(&self, host: &dyn Host, word: &str) -> Result<BTreeMap<String, String>> {
        let found = host
            .query(&Program::AptCache.with(["search", &literal(word)]))?
            .text()?;
        let summaries = found.lines().filter_map(|line| line.split_once(" - "));
        Ok(summaries
            .map(|(name, summary)| (name.into(), summary.into()))
            .collect())
    }

    fn owners(&self, host: &dyn Host, path: &str) -> Result<Vec<String>> {
        // dpkg knows a file only by the path that it was packed under, though /bin and /usr/bin are one folder.
        let merged = |path: &str| {
            ["/bin/", "/sbin/", "/lib/", "/lib64/"]
                .iter()
                .any(|top| path.starts_with(top))
        };
        let twin = match path.strip_prefix("/usr") {
            Some(short) => merged(short).then(|| short.to_owned()),
            None => merged(path).then(|| format!("/usr{path}")),
        };
        let escaped = |path: &str| {
            path.replace('\\', r"\\")
                .replace('*', r"\*")
                .replace('?', r"\?")
                .replace('[', r"\[")
        };
        let search = Program::DpkgQuery
            .with(["--search", &escaped(path)])
            .args(twin.as_deref().map(escaped));
        let found = host.query(&search)?.stdout;
        let lists = found
            .lines()
            .filter(|line| !line.contains("diversion "))
            .filter_map(|line| line.split_once(": /"));
        Ok(lists
            .flat_map(|(names, _)| names.split(", "))
            .map(str::to_owned)
            .collect())
    }

    fn unneeded(&self, host: &dyn Host, earlier: &Packages) -> Result<Vec<String>> {
        let moves = simulation(
            host,
            &request(host, earlier, &["--simulate", "--autoremove"], true)?,
        )?;
        Ok(parse_simulation(&moves)
            .into_iter()
            .filter(|change| change.to.is_none())
            .map(|change| change.name)
            .collect())
    }

    fn stages(&self, step: &Packages) -> Vec<Packages> {
        vec![step.clone()]
    }

    fn simulate_stage(&self, host: &dyn Host, stage: &Packages) -> Result<Vec<Move>> {
        Ok(parse_simulation(&simulation(
            host,
            &request(host, stage, &["--simulate"], stage.may_remove())?,
        )?))
    }

    fn sizes(&self, host: &dyn Host, moves: &[Move]) -> Result<BTreeMap<String, u64>> {
        let versions = moves
            .iter()
            .filter_map(|change| Some(format!("{}={}", change.name, change.version()?)));
        let records = host
            .query(&Program::AptCache.with(["show", EXACT_NAMES]).args(versions))?
            .stdout;
        let size = |record| {
            let kibibytes: u64 = field(record, "Installed-Size")?.parse().ok()?;
            Some((
                field(record, "Package")?.into(),
                kibibytes.checked_mul(1024)?,
            ))
        };
        Ok(records.split("\n\n").filter_map(size).collect())
    }

    fn command(&self, host: &dyn Host, stage: &Packages) -> Result<Command> {
        request(host, stage, &UNATTENDED, stage.may_remove())
    }

    fn mark_automatic(&self, _: &dyn Host, names: &[String]) -> Result<Command> {
        Ok(Program::AptMark.with(["auto", EXACT_NAMES]).args(names))
    }

    fn refresh(&self, _: &dyn Host) -> Result<Command> {
        Ok(Program::AptGet.with(["update", "--quiet", "--error-on=any"]))
    }

    fn cache(&self, host: &dyn Host) -> Result<Cache> {
        let clean = Program::AptGet.with(["clean"]);
        // It starts with `Del FOLDER/* FOLDER/partial/*`.
        let report = host.query(&clean.clone().arg("--simulate"))?.text()?;
        let deletion = report
            .lines()
            .find_map(|line| line.strip_prefix("Del ")?.split_once("/* "));
        let (folder, _) = deletion.ok_or_else(|| unreadable(Program::AptGet))?;
        let loses = "the downloaded package files are deleted";
        Ok(Cache {
            folders: vec![folder.into()],
            pattern: "*.deb",
            clean: Some(clean),
            loses,
        })
    }

    fn repair(&self, host: &dyn Host, remove: &[String]) -> Result<Vec<Run>> {
        let unfinished = unfinished(host)?;
        let is_stray = |name: &&String| {
            !unfinished.is_empty() && !unfinished.iter().any(|record| record.name == **name)
        };
        if let Some(name) = remove.iter().find(is_stray) {
            return Err(Refusal::invalid(
                format!("{name} is not unfinished"),
                "use package.remove after the repair",
            ));
        }
        let remove: &[String] = if unfinished.is_empty() { &[] } else { remove };
        let damaged = unfinished
            .into_iter()
            .filter(|record| record.needs_unpacking && !remove.contains(&record.name));
        let complete = Program::AptGet
            .with([
                "install",
                "--fix-broken",
                "--reinstall",
                "--no-remove",
                "--yes",
                "--quiet",
                EXACT_NAMES,
            ])
            .args(UNATTENDED)
            .args(damaged.map(|record| record.name));
        // apt will not start until dpkg has taken in its journal, which it does on any write, even an empty one.
        // `dpkg --configure` cannot come first: it fails if something that is needed was never unpacked.
        let first = match remove {
            [] => Run::new(Program::Dpkg.with(["--set-selections"])),
            names => Run::new(
                Program::Dpkg
                    .with(["--remove", "--force-remove-reinstreq"])
                    .args(names),
            )
            .irreversible("the unfinished packages that are named are removed"),
        };
        Ok(vec![
            first,
            Run::new(complete).irreversible("unfinished packages are set up, and what they still need is installed"),
            Run::new(Program::Dpkg.with(["--force-confold", "--configure", "--pending"]))
                .leaving("what package scripts did stays, such as accounts, files, and services that they started"),
        ])
    }
}

/// The step that sets or lifts the hold on `name`.
pub fn hold_step(name: &str, held: bool) -> Run {
    let mark = |verb| Program::AptMark.with([verb, EXACT_NAMES, name]);
    let list = Program::AptMark.with(["showhold"]);
    let fact = Fact::has_line(name, list, name, HELD, NOT_HELD);
    hold_or_release(held, fact, mark("hold"), mark("unhold"))
}

/// The options that make apt read no list of sources but `file`.
pub fn only_source(file: &str) -> [String; 2] {
    [
        format!("-oDir::Etc::SourceList={file}"),
        "-oDir::Etc::SourceParts=-".into(),
    ]
}

fn is_whole_name(stem: &str) -> bool {
    !stem.is_empty() && !stem.ends_with('-')
}

/// A package list that apt wants.
struct List<'t> {
    folder: &'t str,
    /// What the names of all files from its repository start with.
    prefix: &'t str,
    /// The file and the line that ask for it.
    source: &'t str,
}

impl<'t> List<'t> {
    /// The file's name is the address, with `_` for each `/`. `key` is the part of that below the repository.
    fn parse(line: &'t str) -> Option<Self> {
        let (key, rest) = line.split_once(' ')?;
        let (file, source) = rest.split_once(' ')?;
        let (folder, name) = file.rsplit_once('/')?;
        let (last_separator, _) = name.rmatch_indices('_').nth(key.matches('/').count())?;
        Some(Self {
            folder,
            prefix: &name[..=last_separator],
            source,
        })
    }
}

fn request(
    host: &dyn Host,
    step: &Packages,
    options: &[&str],
    may_remove: bool,
) -> Result<Command> {
    Ok(Program::AptGet
        .with(["install", "--yes", "--quiet", EXACT_NAMES])
        .args(options)
        .args(step.purge.then_some("--purge"))
        .args((step.pins_versions() || !step.files.is_empty()).then_some("--allow-downgrades"))
        .args(step.is_way_back.then_some("--allow-remove-essential"))
        .args((!may_remove).then_some("--no-remove"))
        .args(upgradable(host, step)?)
        .args(&step.install)
        .args(step.kept_files())
        .args(step.remove.iter().map(|name| format!("{name}-"))))
}

/// The packages that `step` upgrades. What is held, or would push another package out, stays as it is.
fn upgradable(host: &dyn Host, step: &Packages) -> Result<Vec<String>> {
    let Some(scope) = step.upgrade else {
        return Ok(Vec::new());
    };
    let all = parse_updates(&simulation(
        host,
        &Program::AptGet.with(["upgrade", "--with-new-pkgs", "--simulate"]),
    )?);
    let removed: HashSet<_> = step.remove.iter().collect();
    let wanted = all
        .into_iter()
        .filter(|update| scope == Upgrade::All || update.security == Some(true));
    Ok(wanted
        .map(|update| update.name)
        .filter(|name| !is_own(name) && !removed.contains(name))
        .collect())
}

fn simulation(host: &dyn Host, command: &Command) -> Result<String> {
    let output = host.query(command)?;
    if output.succeeded() {
        return Ok(output.stdout);
    }
    let quotable = [
        "Unable to",
        "Package ",
        "Version ",
        "Essential ",
        "Held ",
        "Packages need",
        "Unmet ",
        "dpkg was",
    ];
    let detail = output.stdout.lines().skip(3).collect::<Vec<_>>().join("\n");
    Err(Manager::Apt
        .cannot(&output, "E: ", &quotable)
        .with_detail(detail))
}

/// Lines read `Inst name [old] (new origin [arch])`, `Remv name [old]` or `Purg name [old]`.
fn parse_simulation(output: &str) -> Vec<Move> {
    let parse = |line: &str| {
        let mut words = line.split(' ').peekable();
        let installs = match words.next()? {
            "Inst" => true,
            "Remv" | "Purg" => false,
            _ => return None,
        };
        let name = words.next()?.to_owned();
        let from = words
            .next_if(|word| word.starts_with('['))
            .map(|word| word.trim_matches(['[', ']']).to_owned());
        let to = if installs {
            Some(words.next()?.trim_start_matches('(').to_owned())
        } else {
            None
        };
        Some(Move {
            name,
            from,
            to,
            bytes: None,
        })
    };
    let mut moves: Vec<_> = output.lines().filter_map(parse).collect();
    moves.sort_by(|one, other| one.name.cmp(&other.name));
    moves
}

fn parse_updates(simulation: &str) -> Vec<Update> {
    let update = |line: &str| {
        let Move { name, from, to, .. } = parse_simulation(line).pop()?;
        let origins = line
            .split_once('(')?
            .1
            .split_once(' ')?
            .1
            .split(')')
            .next()?;
        Some(Update {
            name,
            installed: from?,
            available: to?,
            security: Some(origins.contains("-security")),
        })
    };
    simulation.lines().filter_map(update).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn installs_upgrades_and_removals_are_told_apart() {
        let moves = parse_simulation(
            "Inst b [1.0] (1.1 Debian:12.8/stable [amd64]) [c:amd64 ]\nConf b (1.1 Debian [amd64])\n\
             Remv c [2:3-1] [d:amd64 ]\nInst a:i386 (0.9 localhost [i386]) []\n",
        );
        let versions: Vec<_> = moves
            .iter()
            .map(|change| (&*change.name, change.from.as_deref(), change.to.as_deref()))
            .collect();
        assert_eq!(
            versions,
            [
                ("a:i386", None, Some("0.9")),
                ("b", Some("1.0"), Some("1.1")),
                ("c", Some("2:3-1"), None)
            ]
        );
    }

    #[test]
    fn the_files_of_one_repository_share_the_start_of_their_names() {
        let line = "main/binary-amd64/Packages /lists/a.org_deb_dists_s_main_binary-amd64_Packages /etc/a b.list:1";
        let list = List::parse(line).unwrap();
        assert_eq!(
            [list.folder, list.prefix, list.source],
            ["/lists", "a.org_deb_dists_s_", "/etc/a b.list:1"]
        );
    }

    #[test]
    fn only_the_origin_makes_a_security_update() {
        let updates = parse_updates(
            "Inst mod-security [1] (2 Debian:12.8/stable [amd64])\nInst new (1 Debian-Security:12/stable-security [all])\n\
             Inst ssl [1] (2 Ubuntu:24.04/noble-updates, Ubuntu:24.04/noble-security [amd64])\n",
        );
        let found: Vec<_> = updates
            .iter()
            .map(|update| (&*update.name, update.security))
            .collect();
        assert_eq!(found, [("mod-security", Some(false)), ("ssl", Some(true))]);
    }
}
