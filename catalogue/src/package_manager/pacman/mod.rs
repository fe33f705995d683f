//! pacman.

mod rivals;

use std::collections::{BTreeMap, HashSet};

use sysknife_base::wildcard::matches_simple;

use super::{
    Backend, Cache, Inventory, Lock, Manager, Providers, Update, Upgrade, field, find_opener,
    lines, literal, opener, rows,
};
use crate::step::{Move, Packages, Run};
use crate::{Command, Fact, Host, Program, Refusal, Result, own, text};

pub(super) struct Pacman;

pub const CONFIGURATION: &str = "/etc/pacman.conf";
const LOCK: &str = "/var/lib/pacman/db.lck";

impl Backend for Pacman {
    fn locks(&self) -> &'static [Lock] {
        &[Lock::Open(LOCK)]
    }

    fn interruption(&self, host: &dyn Host) -> Result<Option<String>> {
        let is_locked = || host.read(LOCK, 0, 0).is_ok();
        // Asked twice, because a run may end in between.
        let is_stale = is_locked() && opener(host, LOCK)?.is_none() && is_locked();
        Ok(is_stale.then(|| "pacman was interrupted and left its database locked".into()))
    }

    fn inventory(&self, host: &dyn Host) -> Result<Inventory> {
        let automatic = lines(&ask(host, ["--query", "--deps", "--quiet"])?)
            .into_iter()
            .collect();
        Ok(Inventory {
            installed: installed(host)?,
            automatic,
            ..Inventory::default()
        })
    }

    /// pacman has one architecture, and no way to name it.
    fn plain_names(&self, _: &dyn Host, names: &[String]) -> Result<Vec<String>> {
        Ok(names.to_vec())
    }

    fn providers(&self, host: &dyn Host, names: &[String]) -> Result<Providers> {
        let asked: HashSet<_> = names.iter().map(String::as_str).collect();
        let mut providers = Providers::new();
        for record in ask(host, ["--query", "--info"])?.split("\n\n") {
            let Some(package) = field(record, "Name") else {
                continue;
            };
            let aliases: HashSet<_> = listed(record, "Provides")
                .chain(listed(record, "Groups"))
                .collect();
            for alias in aliases
                .into_iter()
                .filter(|alias| asked.contains(alias) && *alias != package)
            {
                providers
                    .entry(alias.into())
                    .or_default()
                    .push(package.into());
            }
        }
        Ok(providers)
    }

    fn held(&self, host: &dyn Host) -> Result<HashSet<String>> {
        Ok(setting(host, "IgnorePkg")?.into_iter().collect())
    }

    fn restraint(&self, host: &dyn Host, names: &[String]) -> Result<Option<String>> {
        let own_text = host.text(CONFIGURATION)?;
        let ignored = setting(host, "IgnorePkg")?;
        let ignored_groups: HashSet<_> = setting(host, "IgnoreGroup")?.into_iter().collect();
        let groups = details(host, "--query", names, "Groups")?;
        for name in names {
            let has_own_mark = has_hold(&own_text, name);
            let is_own_mark = |pattern: &str| has_own_mark && pattern == name;
            if ignored
                .iter()
                .any(|pattern| matches_simple(pattern, name) && !is_own_mark(pattern))
            {
                return Ok(Some(format!(
                    "an `IgnorePkg` in {CONFIGURATION}, or in a file that it includes, covers {name}"
                )));
            }
            let mut groups = groups
                .get(name)
                .into_iter()
                .flat_map(|list| list.split_whitespace());
            if groups.any(|group| ignored_groups.contains(group)) {
                return Ok(Some(format!(
                    "`IgnoreGroup` in {CONFIGURATION} covers {name}"
                )));
            }
        }
        Ok(None)
    }

    fn available(&self, host: &dyn Host, names: &[String]) -> Result<BTreeMap<String, String>> {
        details(host, "--sync", names, "Version")
    }

    fn updates(&self, host: &dyn Host) -> Result<Vec<Update>> {
        Ok(parse_updates(&ask(host, ["--query", "--upgrades"])?))
    }

    fn updates_despite_holds(&self, host: &dyn Host) -> Result<Vec<Update>> {
        Ok(parse_updates(
            &ask(host, ["--query", "--upgrades"])?.replace(" [ignored]", ""),
        ))
    }

    fn missing_list(&self, host: &dyn Host, only: Option<&str>) -> Result<Option<String>> {
        let output = host.query(
            &Program::Pacman
                .with(["--sync", "--list", "--quiet"])
                .args(only),
        )?;
        // It warns of every list that is missing, whichever it was asked for, and succeeds all the same.
        let warnings = output
            .stderr
            .lines()
            .filter_map(|line| line.strip_prefix("warning: database file for '"));
        let mut missing = warnings.filter_map(|rest| rest.split('\'').next());
        if let Some(name) = missing.find(|name| only.is_none_or(|only| only == *name)) {
            return Ok(Some(text::word(name)));
        }
        if output.stderr.contains("error: ") {
            return only
                .map(|name| Some(name.to_owned()))
                .ok_or_else(|| Manager::Pacman.cannot(&output, "error: ", &[]));
        }
        Ok(None)
    }

    fn search(&self, host: &dyn Host, word: &str) -> Result<BTreeMap<String, String>> {
        let found = ask(host, ["--sync", "--search", &literal(word)])?.replace("\n    ", "\t");
        let entry = |line: &str| {
            let (heading, summary) = line.split_once('\t')?;
            Some((
                heading.split(['/', ' ']).nth(1)?.to_owned(),
                summary.to_owned(),
            ))
        };
        Ok(found.lines().filter_map(entry).collect())
    }

    fn owners(&self, host: &dyn Host, path: &str) -> Result<Vec<String>> {
        Ok(lines(&ask(host, ["--query", "--quiet", "--owns", path])?))
    }

    fn unneeded(&self, host: &dyn Host, _: &Packages) -> Result<Vec<String>> {
        let orphans = lines(&ask(
            host,
            ["--query", "--deps", "--unrequired", "--quiet"],
        )?);
        if orphans.is_empty() {
            return Ok(orphans);
        }
        let with_their_needs = Program::Pacman
            .with(["--remove", "--recursive"])
            .args(orphans);
        Ok(targets(host, with_their_needs)?.into_keys().collect())
    }

    fn simulate_stage(&self, host: &dyn Host, stage: &Packages) -> Result<Vec<Move>> {
        let installed = installed(host)?;
        let removes = !stage.remove.is_empty();
        let Some(request) = request(host, stage, &installed)? else {
            return Ok(Vec::new());
        };
        let targets = if stage.pins_versions() {
            // Asked to print, pacman would download these. A way back names all that it needs.
            let from_files = stage
                .files
                .iter()
                .map(|package| (&*package.name, &*package.version));
            pinned(stage)
                .chain(from_files)
                .map(|(name, version)| (name.to_owned(), version.to_owned()))
                .collect()
        } else {
            targets(host, request.clone())?
        };
        let pushed_out = if removes || targets.is_empty() {
            Vec::new()
        } else {
            pushed_out(host, stage, &request, &targets)?
        };
        let moves = targets.into_iter().map(|(name, version)| Move {
            from: installed.get(&name).cloned(),
            to: (!removes).then_some(version),
            name,
            bytes: None,
        });
        let removals = pushed_out.into_iter().map(|name| Move {
            from: installed.get(&name).cloned(),
            to: None,
            name,
            bytes: None,
        });
        let moves: Vec<_> = moves
            .chain(removals)
            .filter(|change| change.from != change.to)
            .collect();
        let held = self.held(host)?;
        // pacman would ask whether to go ahead all the same, and answer itself with yes.
        match moves
            .iter()
            .find(|change| change.from.is_some() && held.contains(&change.name))
        {
            Some(change) => Err(Refusal::invalid(
                format!("{} is held", change.name),
                "release it with package.unhold",
            )),
            None => Ok(moves),
        }
    }

    fn sizes(&self, host: &dyn Host, moves: &[Move]) -> Result<BTreeMap<String, u64>> {
        let mut sizes = BTreeMap::new();
        for (database, installs) in [("--sync", true), ("--query", false)] {
            let names: Vec<_> = moves
                .iter()
                .filter(|change| change.to.is_some() == installs)
                .map(|change| change.name.clone())
                .collect();
            let found = details(host, database, &names, "Installed Size")?;
            sizes.extend(
                found
                    .into_iter()
                    .filter_map(|(name, size)| Some((name, parse_size(&size)?))),
            );
        }
        Ok(sizes)
    }

    fn command(&self, host: &dyn Host, stage: &Packages) -> Result<Command> {
        let request = request(host, stage, &installed(host)?)?
            .ok_or_else(|| Refusal::changed("what pacman would do"))?;
        // `--ask=4` answers yes where a conflict needs a removal. The simulation has named each of those.
        Ok(request
            .args(stage.adds().then_some("--ask=4"))
            .args(["--noconfirm", "--noprogressbar"])
            .args(stage.purge.then_some("--nosave")))
    }

    fn mark_automatic(&self, _: &dyn Host, names: &[String]) -> Result<Command> {
        Ok(Program::Pacman.with(["--database", "--asdeps"]).args(names))
    }

    fn refresh(&self, _: &dyn Host) -> Result<Command> {
        Ok(Program::Pacman.with(["--sync", "--refresh", "--noconfirm"]))
    }

    fn cache(&self, host: &dyn Host) -> Result<Cache> {
        Ok(Cache {
            folders: cache_folders(host)?,
            pattern: "*.pkg.tar*",
            // pacman empties its cache only for someone at a terminal.
            clean: None,
            loses: "the downloaded package files are deleted, and with them the way to undo earlier upgrades",
        })
    }

    fn repair(&self, _: &dyn Host, remove: &[String]) -> Result<Vec<Run>> {
        if !remove.is_empty() {
            return Err(Refusal::invalid(
                "only dpkg leaves packages unfinished",
                "leave out `remove`; see package.remove",
            ));
        }
        let unlock = Run::new(Program::Rm.with(["--force", LOCK]))
            .only_if(
                Fact::output("the lock's holder", find_opener(LOCK), "nobody"),
                "nobody",
            )
            .irreversible("the lock is deleted; what pacman was doing must be asked for again");
        Ok(vec![unlock])
    }
}

/// None if there is nothing to ask for.
fn request(
    host: &dyn Host,
    stage: &Packages,
    installed: &BTreeMap<String, String>,
) -> Result<Option<Command>> {
    let (options, targets): (_, Vec<String>) = match stage.upgrade {
        Some(Upgrade::Security) => {
            return Err(Refusal::unavailable(
                "pacman's repositories do not say which updates are for security",
                "use package.upgrade without `security_only`",
            ));
        }
        Some(Upgrade::All) => (
            ["--sync", "--sysupgrade"],
            vec![format!("--ignore={}", own::PACKAGE)],
        ),
        None if stage.pins_versions() || !stage.files.is_empty() => {
            let mut cached = Vec::new();
            for folder in cache_folders(host)? {
                let entries = host.list(&folder).unwrap_or_default();
                cached.extend(
                    entries
                        .iter()
                        .map(|entry| format!("{folder}/{}", entry.name)),
                );
            }
            let files = pinned(stage).map(|(name, version)| locate(host, &cached, name, version));
            let files = files.chain(stage.kept_files().cloned().map(Ok));
            (["--upgrade", "--needed"], files.collect::<Result<_>>()?)
        }
        None if stage.install.is_empty() => {
            let present = stage
                .remove
                .iter()
                .filter(|name| installed.contains_key(*name));
            (["--remove", "--cascade"], present.cloned().collect())
        }
        None => (["--sync", "--needed"], stage.install.clone()),
    };
    Ok((!targets.is_empty()).then(|| Program::Pacman.with(options).args(targets)))
}

/// The installed packages that must go when `request` brings `targets`.
fn pushed_out(
    host: &dyn Host,
    stage: &Packages,
    request: &Command,
    targets: &BTreeMap<String, String>,
) -> Result<Vec<String>> {
    let files: Vec<_> = request
        .args
        .iter()
        .filter(|arg| arg.starts_with('/'))
        .collect();
    let mut records = String::new();
    for (options, subjects) in [
        (&["--query", "--info", "--file"][..], files),
        (&["--sync", "--info"], targets.keys().collect()),
    ] {
        if !subjects.is_empty() {
            records += &host
                .query(&Program::Pacman.with(options).args(subjects))?
                .stdout;
        }
    }
    let mut coming = rivals::packages(&records);
    coming.retain(|package| {
        targets
            .get(package.name)
            .is_some_and(|version| version == package.version)
    });
    let present = ask(host, ["--query", "--info"])?;
    let is_upgrade = stage.upgrade.is_some();
    let rivals = rivals::find(host, &coming, &rivals::packages(&present), is_upgrade)?;
    // pacman would stop at this too, and leave the choice to a person.
    if is_upgrade && let Some(rival) = rivals.iter().find(|rival| !rival.is_replaced) {
        return Err(Refusal::invalid(
            format!(
                "the new {} conflicts with {}",
                rival.pushed_out_by, rival.name
            ),
            format!(
                "remove {} in a plan of its own, or keep {} back with package.hold",
                rival.name, rival.pushed_out_by
            ),
        ));
    }
    Ok(rivals.iter().map(|rival| rival.name.into()).collect())
}

fn pinned(stage: &Packages) -> impl Iterator<Item = (&str, &str)> {
    stage
        .install
        .iter()
        .filter_map(|target| target.split_once('='))
}

/// A repository offers only the newest version, so an older one must still be in the cache.
fn locate(host: &dyn Host, cached: &[String], name: &str, version: &str) -> Result<String> {
    let start = format!("{name}-{version}-");
    let is_it = |rest: &str| {
        rest.contains(".pkg.tar")
            && !rest.contains('-')
            && !rest.ends_with(".sig")
            && !rest.ends_with(".part")
    };
    let holds_it = |path: &&String| {
        path.rsplit('/')
            .next()
            .and_then(|file| file.strip_prefix(&start))
            .is_some_and(is_it)
    };
    if let Some(path) = cached.iter().find(holds_it) {
        return Ok(path.clone());
    }
    let offered = ask(
        host,
        [
            "--sync",
            "--nodeps",
            "--nodeps",
            "--print-format=%v %l",
            name,
        ],
    )?;
    let address = rows(&offered)
        .find_map(|[offered, address]| (offered == version).then(|| address.to_owned()));
    address.ok_or_else(|| {
        Refusal::invalid(
            format!("{name} {version} is neither in pacman's cache nor in a repository"),
            "an administrator must fetch it from an archive; package.install brings the newest version",
        )
    })
}

/// The versions that `request` would install or remove, by name.
fn targets(host: &dyn Host, request: Command) -> Result<BTreeMap<String, String>> {
    let output = host.query(&request.args(["--noconfirm", "--print-format=target %n %v"]))?;
    if !output.succeeded() {
        let quotable = ["target not found", "failed to prepare", "unresolvable"];
        let reasons: Vec<_> = output
            .stdout
            .lines()
            .filter(|line| line.starts_with(":: "))
            .collect();
        return Err(Manager::Pacman
            .cannot(&output, "error: ", &quotable)
            .with_detail(reasons.join("\n")));
    }
    let targets = rows(&output.stdout).filter(|[mark, _, _]| *mark == "target");
    Ok(targets
        .map(|[_, name, version]| (name.into(), version.into()))
        .collect())
}

/// pacman also fails when it merely finds nothing.
fn ask<const N: usize>(host: &dyn Host, args: [&str; N]) -> Result<String> {
    Ok(host.query(&Program::Pacman.with(args))?.stdout)
}

/// The values of one option, from pacman.conf and the files that it includes.
fn setting(host: &dyn Host, option: &str) -> Result<Vec<String>> {
    let report = host.query(&Program::PacmanConf.with([option]))?.text()?;
    Ok(report.lines().map(str::to_owned).collect())
}

fn cache_folders(host: &dyn Host) -> Result<Vec<String>> {
    Ok(setting(host, "CacheDir")?
        .iter()
        .map(|folder| folder.trim_end_matches('/').to_owned())
        .collect())
}

/// The names, without versions, in a field of a package's record.
fn listed<'r>(record: &'r str, label: &str) -> impl Iterator<Item = &'r str> {
    let items = field(record, label)
        .filter(|list| *list != "None")
        .unwrap_or_default()
        .split_whitespace();
    items.filter_map(|item| item.split('=').next())
}

/// Lines read `name old -> new`. Those of held packages have a fifth word, `[ignored]`, and are left out.
fn parse_updates(listing: &str) -> Vec<Update> {
    let updates = rows(listing).map(|[name, installed, _, available]| Update {
        name: name.into(),
        installed: installed.into(),
        available: available.into(),
        security: None,
    });
    updates.collect()
}

fn installed(host: &dyn Host) -> Result<BTreeMap<String, String>> {
    let output = host.query(&Program::Pacman.with(["--query"]))?;
    let listing = if output.stderr.contains("error: ") {
        output.text()?
    } else {
        output.stdout
    };
    Ok(rows(&listing)
        .map(|[name, version]| (name.into(), version.into()))
        .collect())
}

/// One field of each package's record, from the first repository that has it.
fn details(
    host: &dyn Host,
    database: &str,
    names: &[String],
    label: &str,
) -> Result<BTreeMap<String, String>> {
    if names.is_empty() {
        return Ok(BTreeMap::new());
    }
    let records = host
        .query(&Program::Pacman.with([database, "--info"]).args(names))?
        .stdout;
    let detail = |record| Some((field(record, "Name")?.into(), field(record, label)?.into()));
    Ok(records.rsplit("\n\n").filter_map(detail).collect())
}

fn parse_size(size: &str) -> Option<u64> {
    let (number, unit) = size.split_once(' ')?;
    let power = ["B", "KiB", "MiB", "GiB"]
        .iter()
        .position(|known| *known == unit)?;
    Some((number.parse::<f64>().ok()? * 1024_f64.powi(power as i32)) as u64)
}

/// The names on an `IgnorePkg` line. pacman splits them at spaces alone, and knows no comment at the end of a line.
fn ignored(line: &str) -> Option<&str> {
    let (key, names) = line.split_once('=')?;
    (key.trim() == "IgnorePkg").then(|| names.trim())
}

fn has_hold(text: &str, name: &str) -> bool {
    text.lines()
        .filter_map(ignored)
        .any(|names| names.split(' ').any(|word| word == name))
}

/// pacman.conf with `name` in, or out of, `IgnorePkg`.
pub fn with_hold(text: &str, name: &str, held: bool) -> Option<String> {
    if has_hold(text, name) == held {
        return Some(text.to_owned());
    }
    let mut lines: Vec<_> = text.split_inclusive('\n').map(str::to_owned).collect();
    if held {
        let heading = lines.iter_mut().find(|line| line.trim() == "[options]")?;
        *heading = crate::lines::appended(heading, &format!("IgnorePkg = {name}"));
    } else {
        for line in lines.iter_mut().filter(|line| has_hold(line, name)) {
            *line = without_name(line, name);
        }
    }
    Some(lines.concat())
}

/// An `IgnorePkg` line without `name`; nothing if that was the last.
fn without_name(line: &str, name: &str) -> String {
    let names = ignored(line).unwrap_or_default();
    let rest = names
        .split(' ')
        .filter(|word| *word != name)
        .collect::<Vec<_>>()
        .join(" ");
    if rest.trim().is_empty() {
        return String::new();
    }
    let end = line.trim_end().len();
    format!("{}{rest}{}", &line[..end - names.len()], &line[end..])
}

#[cfg(test)]
mod tests {
    use super::with_hold;

    #[test]
    fn a_hold_is_found_among_others_and_every_other_byte_stays() {
        let text = "[options]\r\n#IgnorePkg = c\r\n  IgnorePkg=a b  d \r\n";
        assert_eq!(with_hold(text, "b", true).unwrap(), text);
        assert_eq!(
            with_hold(text, "a", false).unwrap(),
            "[options]\r\n#IgnorePkg = c\r\n  IgnorePkg=b  d \r\n"
        );
        assert_eq!(
            with_hold(&with_hold(text, "c", true).unwrap(), "c", false).unwrap(),
            text
        );
        assert!(
            with_hold(text, "c", true)
                .unwrap()
                .starts_with("[options]\r\nIgnorePkg = c\r\n")
        );
    }
}
