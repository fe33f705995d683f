//! dnf's and pacman's repositories: each is a `[section]` of a file, and all share one ring of trusted keys.

use super::{Add, Key, Repository, files, files_in, truth, words};
use crate::actions::prelude::*;
use crate::package_manager::dnf::Tool;
use crate::package_manager::{Manager, rpm};
use crate::{lines, text};

pub const DNF_FOLDER: &str = "/etc/yum.repos.d";
pub const PACMAN_FILE: &str = "/etc/pacman.conf";
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Where a copy of each repository's key is kept, so that it can be found and withdrawn again.
fn key_folder(manager: Manager) -> &'static str {
    if manager == Manager::Dnf {
        "/etc/pki/rpm-gpg/repositories"
    } else {
        "/etc/pacman.d/keys"
    }
}

/// Returns the command that fetches the list.
pub fn add(
    plan: &mut Draft,
    manager: Manager,
    Add { name, url, .. }: &Add,
    key: &Key,
) -> Result<Command> {
    let [fingerprint] = &key.fingerprints[..] else {
        return Err(Refusal::invalid(
            "`key` holds several keys",
            "give only the one that signs the packages",
        ));
    };
    let key_file = format!("{}/{name}.asc", key_folder(manager));
    if Key::parse(&plan.text(&key_file)?).is_ok_and(|old| old.fingerprints != key.fingerprints) {
        withdraw(plan, manager, &key_file)?;
    }
    if rpm_has_a_namesake(plan, manager, fingerprint)? {
        return Err(Refusal::invalid(
            "rpm has another key whose fingerprint ends in the same eight digits, and cannot tell them apart",
            "check the fingerprint with the vendor: this hardly happens by chance",
        ));
    }
    let Ring {
        fact,
        import,
        erase,
        sign,
    } = Ring::of(plan.host(), manager, fingerprint, &key_file)?;
    let is_new = plan.fact(&fact)?.is_none_or(|value| value == fact.absent());
    // A key that someone else gave pacman keeps the trust that it has, and gets no copy by which it could be withdrawn.
    if is_new || manager == Manager::Dnf || !copies(plan, manager, key)?.is_empty() {
        plan.write_setting(&key_file, &key.text)?;
    }
    plan.run(
        Run::new(import)
            .sets(fact, "in the key ring")
            .undone_by(erase),
    )?;
    if let Some(sign) = sign
        && is_new
    {
        plan.run(Run::new(sign))?;
    }

    let file = place_for(plan, manager, name)?;
    let section = match manager {
        Manager::Dnf => {
            format!(
                "[{name}]\nname={name}\nbaseurl={url}\nenabled=1\ngpgcheck=1\ngpgkey=file://{key_file}\n"
            )
        }
        _ => {
            format!("[{name}]\nSigLevel = Required DatabaseOptional TrustedOnly\nServer = {url}\n")
        }
    };
    let text = with_section(&plan.text(&file)?, name, &section);
    plan.write_setting(&file, &text)?;
    if plan.changes_anything() {
        plan.note(format!(
            "{manager} trusts this key for all repositories, not only for this one."
        ));
    }
    Ok(manager
        .refresh(plan.host())?
        .option("--repo", (manager == Manager::Dnf).then_some(name)))
}

/// The file to define `name` in. Of two definitions, the manager would use one and ignore the other.
fn place_for(plan: &mut Draft, manager: Manager, name: &str) -> Result<String> {
    let hint = "put repository.remove before this step, or choose another name";
    match &homes(plan, manager, name)?[..] {
        [file] => Ok(file.clone()),
        [first, second, ..] => Err(Refusal::invalid(
            format!(
                "both {} and {} define the repository {name}",
                text::word(first),
                text::word(second)
            ),
            hint,
        )),
        [] if plan.is_uncertain()
            || !is_defined(plan.host(), manager, name)?
            || has_file(plan.host(), manager, name) =>
        {
            Ok(if manager == Manager::Dnf {
                format!("{DNF_FOLDER}/{name}.repo")
            } else {
                PACMAN_FILE.into()
            })
        }
        [] => Err(Refusal::invalid(
            format!(
                "{manager} already has a repository {name}, from a file outside the usual place"
            ),
            "take it out of that file with file.replace, or choose another name",
        )),
    }
}

/// Whether the manager knows the repository `name`, from whatever file.
pub fn is_defined(host: &dyn Host, manager: Manager, name: &str) -> Result<bool> {
    let listing = match manager {
        Manager::Dnf => {
            let tool = Tool::of(host)?;
            tool.question(tool.with(["repolist", "--all", "--quiet"]))
        }
        _ => Program::PacmanConf.with(["--repo-list"]),
    };
    let output = host.query(&listing)?;
    if !output.succeeded() {
        // Its complaint could quote a private file.
        return Err(Refusal::unavailable(
            format!("{manager} cannot list its repositories"),
            "see repository.list",
        ));
    }
    let rows = output
        .stdout
        .lines()
        .filter(|line| !line.starts_with("repo id "));
    Ok(rows
        .filter_map(|row| row.split(' ').next())
        .any(|listed| listed == name))
}

/// Whether one of the usual files defines `name` at present.
fn has_file(host: &dyn Host, manager: Manager, name: &str) -> bool {
    files(host, manager)
        .iter()
        .any(|file| host.text(file).is_ok_and(|text| has_section(&text, name)))
}

pub fn remove(plan: &mut Draft, manager: Manager, name: &str) -> Result<()> {
    if name
        == if manager == Manager::Dnf {
            "main"
        } else {
            "options"
        }
    {
        return Err(Refusal::invalid(
            format!("[{name}] holds {manager}'s own settings"),
            "see repository.list",
        ));
    }
    let homes = homes(plan, manager, name)?;
    if homes.is_empty() {
        return Ok(());
    }
    for file in homes {
        match with_section(&plan.text(&file)?, name, "") {
            rest if rest.trim().is_empty() => plan.delete_if_present(&file)?,
            rest => plan.write_setting(&file, &rest)?,
        }
    }
    let key_file = format!("{}/{name}.asc", key_folder(manager));
    withdraw(plan, manager, &key_file)?;
    plan.delete_if_present(&key_file)
}

/// The files that define the repository `name` by then.
fn homes(plan: &mut Draft, manager: Manager, name: &str) -> Result<Vec<String>> {
    let mut candidates = files(plan.host(), manager);
    // An earlier step may write it.
    let usual = format!("{DNF_FOLDER}/{name}.repo");
    if manager == Manager::Dnf && !candidates.contains(&usual) {
        candidates.push(usual);
    }
    let mut homes = Vec::new();
    for file in candidates {
        let node = plan.file(&file)?.unwrap_or(Node::Absent);
        if has_section(&String::from_utf8_lossy(node.content()), name) {
            homes.push(file);
        }
    }
    Ok(homes)
}

fn has_section(text: &str, name: &str) -> bool {
    text.lines().any(|line| heading(line) == Some(name))
}

/// Stops trusting the key in `key_file`, unless another repository was given it too.
fn withdraw(plan: &mut Draft, manager: Manager, key_file: &str) -> Result<()> {
    let Ok(key) = Key::parse(&plan.text(key_file)?) else {
        return Ok(());
    };
    if copies(plan, manager, &key)?
        .iter()
        .any(|file| file != key_file)
    {
        return Ok(());
    }
    let Ring {
        fact,
        import,
        erase,
        sign,
    } = Ring::of(plan.host(), manager, &key.fingerprints[0], key_file)?;
    if plan.lacks(&fact)? || rpm_has_a_namesake(plan, manager, &key.fingerprints[0])? {
        return Ok(());
    }
    // The way back takes two commands, and runs backwards: this step is there to carry the second.
    if let Some(sign) = sign {
        plan.run(
            Run::new(Program::PacmanKey.with(["--finger", &key.fingerprints[0]])).undone_by(sign),
        )?;
    }
    plan.run(Run::new(erase).sets(fact, "unknown").undone_by(import))
}

/// The files by which repositories were given `key`.
fn copies(plan: &mut Draft, manager: Manager, key: &Key) -> Result<Vec<String>> {
    let mut copies = Vec::new();
    for file in files_in(plan.host(), key_folder(manager), &[".asc"]) {
        if Key::parse(&plan.text(&file)?).is_ok_and(|copy| copy.fingerprints == key.fingerprints) {
            copies.push(file);
        }
    }
    Ok(copies)
}

/// Before rpm 6, a key is known only by the end of its fingerprint.
fn rpm_name(fingerprint: &str) -> String {
    format!("gpg-pubkey-{}", fingerprint[32..].to_lowercase())
}

fn rpm_has_a_namesake(plan: &Draft, manager: Manager, fingerprint: &str) -> Result<bool> {
    if manager != Manager::Dnf || rpm::names_keys_by_fingerprint(plan.host())? {
        return Ok(false);
    }
    let query = Program::Rpm.with([
        "--query",
        "--queryformat=%{DESCRIPTION}",
        &rpm_name(fingerprint),
    ]);
    let installed = plan.host().query(&query)?.stdout;
    let mut keys = installed
        .split_inclusive("END PGP PUBLIC KEY BLOCK-----")
        .filter_map(|block| Key::parse(block).ok());
    Ok(keys.any(|key| key.fingerprints.iter().all(|other| other != fingerprint)))
}

/// How one key gets into the manager's key ring, and out again.
struct Ring {
    fact: Fact,
    import: Command,
    erase: Command,
    /// pacman trusts a key only once the host has signed it.
    sign: Option<Command>,
}

impl Ring {
    fn of(host: &dyn Host, manager: Manager, fingerprint: &str, file: &str) -> Result<Self> {
        let fact = |command| {
            Fact::succeeds(
                format!("the key {fingerprint}"),
                command,
                "in the key ring",
                "unknown",
            )
        };
        if manager == Manager::Dnf {
            let (query, erase) = if rpm::names_keys_by_fingerprint(host)? {
                let name = fingerprint.to_lowercase();
                let query = Program::Rpmkeys.with(["--list", &name]);
                (query, Program::Rpmkeys.with(["--delete", &name]))
            } else {
                let name = rpm_name(fingerprint);
                let query = Program::Rpm.with(["--query", &name]);
                (query, Program::Rpm.with(["--erase", "--allmatches", &name]))
            };
            return Ok(Self {
                fact: fact(query),
                import: Program::Rpmkeys.with(["--import", file]),
                erase,
                sign: None,
            });
        }
        // pacman-key would want to write, and planning may not.
        let read_only = [
            "--homedir=/etc/pacman.d/gnupg",
            "--lock-never",
            "--trust-model=always",
            "--batch",
        ];
        Ok(Self {
            fact: fact(
                Program::Gpg
                    .with(read_only)
                    .args(["--list-keys", fingerprint]),
            ),
            import: Program::PacmanKey.with(["--add", file]),
            erase: Program::PacmanKey.with(["--delete", fingerprint]),
            sign: Some(Program::PacmanKey.with(["--lsign-key", fingerprint])),
        })
    }
}

pub fn parse_dnf(host: &dyn Host, file: &str, text: &str) -> Vec<Repository> {
    let defaults = host.text("/etc/dnf/dnf.conf").unwrap_or_default();
    // dnf5 has a second name for the setting.
    let checks = |section: &[&str]| {
        let last = |key| values(section, key).last().and_then(|value| truth(value));
        last("pkg_gpgcheck").or(last("gpgcheck"))
    };
    let checks_by_default = checks(&defaults.lines().collect::<Vec<_>>());
    let lines: Vec<_> = text.lines().collect();
    let repository = |section: &[&str]| {
        let setting = |key| values(section, key).last().and_then(|value| truth(value));
        Some(Repository {
            name: heading(section[0])?.into(),
            file: file.into(),
            addresses: ["baseurl", "metalink", "mirrorlist"]
                .iter()
                .flat_map(|key| values(section, key))
                .collect(),
            suites: Vec::new(),
            components: Vec::new(),
            enabled: setting("enabled") != Some(false),
            checks_signatures: checks(section).or(checks_by_default) == Some(true),
            key_file: None,
        })
    };
    lines
        .chunk_by(|_, next| heading(next).is_none())
        .filter_map(repository)
        .collect()
}

/// pacman-conf follows `Include` lines and spells out each `SigLevel`.
pub fn ask_pacman(host: &dyn Host) -> Result<Vec<Repository>> {
    let text = host.query(&Program::PacmanConf.with::<&str>([]))?.text()?;
    let lines: Vec<_> = text.lines().collect();
    let checks = |section: &[&str]| {
        let levels = values(section, "SigLevel");
        (!levels.is_empty()).then(|| levels.iter().any(|level| level == "PackageRequired"))
    };
    let mut sections = lines.chunk_by(|_, next| heading(next).is_none());
    let checks_by_default = sections.next().and_then(checks);
    let repository = |section: &[&str]| {
        Some(Repository {
            name: heading(section[0])?.into(),
            file: PACMAN_FILE.into(),
            addresses: values(section, "Server"),
            suites: Vec::new(),
            components: Vec::new(),
            enabled: true,
            checks_signatures: checks(section).or(checks_by_default) == Some(true),
            key_file: None,
        })
    };
    Ok(sections.filter_map(repository).collect())
}

fn heading(line: &str) -> Option<&str> {
    Some(
        line.trim_start_matches(BYTE_ORDER_MARK)
            .trim()
            .strip_prefix('[')?
            .split_once(']')?
            .0,
    )
}

fn values(section: &[&str], key: &str) -> Vec<String> {
    let settings = section.iter().filter_map(|line| line.split_once('='));
    settings
        .filter(|(name, _)| name.trim() == key)
        .flat_map(|(_, value)| words(value))
        .collect()
}

/// `text` with `section` in place of the section `name`, or else at its end. A second section of that name is dropped.
fn with_section(text: &str, name: &str, section: &str) -> String {
    let ending = lines::ending(text);
    if !has_section(text, name) {
        let spaced = if text.is_empty() {
            String::new()
        } else {
            lines::appended(text, "")
        };
        return spaced + &section.replace('\n', ending);
    }
    let body = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let mut kept = vec![&text[..text.len() - body.len()]];
    let lines: Vec<_> = body.split_inclusive('\n').collect();
    let new_section = section.replace('\n', ending);
    let mut is_placed = section.is_empty();
    for old in lines.chunk_by(|_, next| heading(next).is_none()) {
        if heading(old[0]) != Some(name) {
            kept.extend(old);
            continue;
        }
        // Comments after its last setting are about what follows.
        let end = old
            .iter()
            .rposition(|line| is_setting(line))
            .map_or(old.len(), |last| last + 1);
        let settings = old
            .iter()
            .filter(|line| is_setting(line))
            .map(|line| line.trim());
        if is_placed {
            kept.pop_if(|before| before.trim().is_empty());
        } else if settings.eq(section.lines()) {
            kept.extend(&old[..end]);
        } else {
            kept.push(&new_section);
        }
        is_placed = true;
        kept.extend(&old[end..]);
    }
    kept.concat()
}

fn is_setting(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';'])
}

#[cfg(test)]
mod tests {
    use super::with_section;

    #[test]
    fn a_section_is_added_replaced_and_removed_without_its_neighbours() {
        let text = "[a]\r\nx=1\r\n\r\n# about b\r\n#[c]\r\n [b]\r\ny=2\r\n";
        assert_eq!(
            with_section(text, "a", "[a]\n"),
            "[a]\r\n\r\n# about b\r\n#[c]\r\n [b]\r\ny=2\r\n"
        );
        let added = with_section(text, "c", "[c]\nz=3\n");
        assert_eq!(added, format!("{text}\r\n[c]\r\nz=3\r\n"));
        assert_eq!(with_section(&added, "c", "[c]\nz=3\n"), added);
        assert_eq!(with_section(&added, "c", ""), text);
    }

    #[test]
    fn a_section_that_is_right_keeps_its_comments_and_a_second_one_goes() {
        let text = "\u{feff}[a]\n# why\nx=1\n[b]\n";
        assert_eq!(
            with_section(&format!("{text}\n[a]\nx=2"), "a", "[a]\nx=1\n"),
            text
        );
        assert_eq!(
            with_section(&format!("{text}[a]\n"), "a", ""),
            "\u{feff}[b]\n"
        );
    }
}
