//! sshd's files, read as sshd reads them.
//!
//! Most keywords take their first value and a few add up, across all included files. So a setting is made by leaving no
//! line that says otherwise, wherever that is.

use std::collections::{BTreeMap, BTreeSet};

use sysknife_base::wildcard::matches_simple;

use super::Report;
use crate::actions::prelude::*;

const MAIN: &str = "/etc/ssh/sshd_config";
/// It sorts first, so it still wins over a file that cloud-init writes later.
const DROP_IN: &str = "/etc/ssh/sshd_config.d/00-sysknife.conf";
/// sshd's own limit.
const MAX_DEPTH: usize = 16;
/// Counted each time that a file is included. An earlier step can write files that include each other without end.
const MAX_READ_BYTES: usize = 4 << 20;
/// What reading a file counts for at least.
const BLOCK_BYTES: usize = 4096;

pub struct Setting {
    pub keyword: &'static str,
    values: Vec<String>,
    adds_up: bool,
}

impl Setting {
    pub fn one(keyword: &'static str, value: &str) -> Self {
        Self {
            keyword,
            values: vec![value.into()],
            adds_up: false,
        }
    }

    pub fn list(keyword: &'static str, values: &[impl ToString]) -> Self {
        Self {
            keyword,
            values: values.iter().map(ToString::to_string).collect(),
            adds_up: true,
        }
    }

    pub fn is_in(&self, report: &Report) -> bool {
        let found = report
            .all(self.keyword)
            .into_iter()
            .map(|value| value.replace("without-password", "prohibit-password"));
        found.collect::<BTreeSet<_>>() == self.values.iter().cloned().collect()
    }

    fn is_set_by(&self, directive: &Directive) -> bool {
        directive.keyword.eq_ignore_ascii_case(self.keyword)
    }

    fn agrees_with(&self, directive: &Directive) -> bool {
        let value = directive.values.join(" ").to_ascii_lowercase();
        !self.adds_up && value.replace("without-password", "prohibit-password") == self.values[0]
    }

    fn lines(&self, end: &str) -> String {
        // Port takes one value a line.
        let lines = self
            .values
            .chunks(if self.keyword == "Port" { 1 } else { 16 });
        let spelt = |values: &[String]| {
            values
                .iter()
                .map(|value| quoted(value))
                .collect::<Vec<_>>()
                .join(" ")
        };
        lines
            .map(|values| format!("{} {}{end}", self.keyword, spelt(values)))
            .collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Global,
    /// Below `Match all`: it applies to everyone, and overrides what is global.
    Everyone,
    /// Below a `Match` that goes by the user or the group alone.
    ByName,
    /// Below a `Match` that goes by the connection too.
    ByAddress,
}

impl Scope {
    fn is_partial(self) -> bool {
        matches!(self, Self::ByName | Self::ByAddress)
    }
}

struct Directive {
    path: String,
    /// Counted from 0.
    line: usize,
    /// In lower case.
    keyword: String,
    values: Vec<String>,
    scope: Scope,
}

impl Directive {
    fn place(&self) -> String {
        format!("line {} of {}", self.line + 1, self.path)
    }
}

struct File {
    text: String,
    /// What each line of `text` becomes.
    lines: Vec<String>,
    /// What goes ahead of its first directive.
    added: String,
}

impl File {
    fn new(text: String) -> Self {
        Self {
            lines: text.split_inclusive('\n').map(str::to_owned).collect(),
            text,
            added: String::new(),
        }
    }

    fn edited(&self) -> String {
        let first = self
            .text
            .split_inclusive('\n')
            .position(|line| split(line).is_some())
            .unwrap_or(0);
        [
            self.lines[..first].concat(),
            self.added.clone(),
            self.lines[first..].concat(),
        ]
        .concat()
    }
}

#[derive(Default)]
pub struct Config {
    files: BTreeMap<String, File>,
    directives: Vec<Directive>,
    /// The file that new lines go into.
    home: String,
    /// An earlier step installs sshd, so its main file cannot be read yet.
    unseen: bool,
    read_bytes: usize,
}

impl Config {
    pub fn load(plan: &mut Draft) -> Result<Self> {
        let mut config = Self {
            unseen: plan.file(MAIN)?.is_none(),
            ..Self::default()
        };
        config.home = followed(plan, if config.unseen { DROP_IN } else { MAIN })?;
        config.read(plan, &config.home.clone(), Scope::Global, 0)?;
        Ok(config)
    }

    fn read(&mut self, plan: &mut Draft, path: &str, outer: Scope, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(Refusal::invalid(
                format!("{path} includes itself"),
                "take that Include line out",
            ));
        }
        let text = plan.text(path)?;
        self.count(text.len())?;
        let mut scope = outer;
        for (line, (keyword, values)) in text
            .lines()
            .enumerate()
            .filter_map(|(n, line)| Some((n, split(line)?)))
        {
            match &*keyword {
                "match" if !outer.is_partial() && values.concat().eq_ignore_ascii_case("all") => {
                    scope = Scope::Everyone
                }
                "match" => {
                    let is_by_name = values
                        .iter()
                        .step_by(2)
                        .all(|test| ["user", "group"].contains(&&*test.to_lowercase()));
                    scope = if is_by_name && outer != Scope::ByAddress {
                        Scope::ByName
                    } else {
                        Scope::ByAddress
                    };
                }
                "include" => {
                    for pattern in &values {
                        self.include(plan, pattern, scope, depth)?;
                    }
                }
                _ => self.directives.push(Directive {
                    path: path.into(),
                    line,
                    keyword,
                    values,
                    scope,
                }),
            }
        }
        self.files.insert(path.into(), File::new(text));
        Ok(())
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        self.read_bytes += bytes.max(BLOCK_BYTES);
        match self.read_bytes {
            ..=MAX_READ_BYTES => Ok(()),
            _ => Err(Refusal::limit(
                "sshd's files include too much, or too often",
                "take out Include lines",
            )),
        }
    }

    fn include(
        &mut self,
        plan: &mut Draft,
        pattern: &str,
        scope: Scope,
        depth: usize,
    ) -> Result<()> {
        self.count(pattern.len())?;
        for path in expand(plan, pattern)? {
            let real = followed(plan, &path)?;
            if path == DROP_IN && scope == Scope::Global {
                self.home.clone_from(&real);
            }
            self.read(plan, &real, scope, depth + 1)?;
        }
        Ok(())
    }

    fn values(&self, keyword: &str) -> impl Iterator<Item = (&Directive, &str)> {
        let directives = self
            .directives
            .iter()
            .filter(move |directive| directive.keyword == keyword);
        directives.filter_map(|directive| Some((directive, &**directive.values.first()?)))
    }

    pub fn ports(&self) -> Vec<u32> {
        let mut ports: BTreeSet<_> = self
            .values("port")
            .filter_map(|(_, port)| port.parse().ok())
            .collect();
        if ports.is_empty() {
            ports.insert(22);
        }
        ports.extend(
            self.values("listenaddress")
                .filter_map(|(_, address)| own_port(address)),
        );
        ports.into_iter().collect()
    }

    pub fn paths(&self) -> Vec<&str> {
        self.files.keys().map(String::as_str).collect()
    }

    pub fn values_by_address(&self, keyword: &str) -> Vec<String> {
        let directives = self
            .directives
            .iter()
            .filter(|one| one.keyword == keyword && one.scope == Scope::ByAddress);
        directives.flat_map(|one| one.values.clone()).collect()
    }

    /// The line from which sshd takes `keyword` for all logins, if that is not in `path` and says otherwise than `value`.
    pub fn rival_of(&self, path: &str, keyword: &str, value: &str) -> Option<String> {
        const ADDING_UP: [&str; 9] = [
            "port",
            "listenaddress",
            "hostkey",
            "allowusers",
            "allowgroups",
            "denyusers",
            "denygroups",
            "acceptenv",
            "subsystem",
        ];
        let (keyword, values) = split(&format!("{keyword} {value}"))?;
        let in_scope = |scope| {
            self.directives
                .iter()
                .find(|one| one.keyword == keyword && one.scope == scope)
        };
        let winner = in_scope(Scope::Everyone).or(in_scope(Scope::Global))?;
        let is_same = winner
            .values
            .concat()
            .eq_ignore_ascii_case(&values.concat());
        let is_read = self.files.contains_key(path);
        if !is_read || is_same || ADDING_UP.contains(&&*keyword) {
            return None;
        }
        Some(winner.place())
    }

    /// Where a ListenAddress names a port, and so ignores Port.
    pub fn address_with_port(&self) -> Option<String> {
        self.values("listenaddress")
            .find(|(_, address)| own_port(address).is_some())
            .map(|(directive, _)| directive.place())
    }

    /// A warning for each `Match` block that treats some logins differently.
    pub fn exceptions(&self, setting: &Setting) -> Vec<String> {
        let others = self
            .directives
            .iter()
            .filter(|directive| directive.scope.is_partial() && setting.is_set_by(directive));
        let others = others.filter(|directive| !setting.agrees_with(directive));
        others
            .map(|directive| {
                format!(
                    "For some logins, a Match block sets {} otherwise: {}.",
                    setting.keyword,
                    directive.place()
                )
            })
            .collect()
    }

    /// Each keyword may be set once.
    pub fn set(&mut self, setting: &Setting) {
        let rivals: Vec<_> = self
            .directives
            .iter()
            .filter(|directive| !directive.scope.is_partial() && setting.is_set_by(directive))
            .collect();
        let holds = if setting.adds_up {
            rivals
                .iter()
                .flat_map(|directive| &directive.values)
                .collect::<BTreeSet<_>>()
                == setting.values.iter().collect()
        } else {
            let overrides = |directive: &&Directive| {
                directive.scope == Scope::Everyone && !setting.agrees_with(directive)
            };
            rivals
                .first()
                .is_some_and(|first| setting.agrees_with(first))
                && !rivals.iter().any(overrides)
        };
        if holds {
            return;
        }
        let end = crate::lines::ending(&self.files[&self.home].text);
        let mut lines = Some(setting.lines(end));
        for rival in rivals {
            let line = &mut self.files.get_mut(&rival.path).expect("it was read").lines[rival.line];
            if rival.path == self.home
                && rival.scope == Scope::Global
                && (lines.is_some() || rival.path == DROP_IN)
            {
                *line = lines.take().unwrap_or_default();
            } else if !setting.agrees_with(rival) && !line.starts_with('#') {
                line.insert(0, '#');
            }
        }
        self.files
            .get_mut(&self.home)
            .expect("it was read")
            .added
            .extend(lines);
    }

    pub fn save(&self, plan: &mut Draft) -> Result<()> {
        if self.unseen {
            let include = r"^\s*Include\s.*sshd_config\.d/\*\.conf";
            plan.run(Run::check(Program::Grep.with([
                "--ignore-case",
                include,
                MAIN,
            ])))?;
        }
        // The new lines first, so that there is no moment with neither them nor the old ones.
        let (home, others): (Vec<_>, Vec<_>) =
            self.files.iter().partition(|(path, _)| **path == self.home);
        for (path, file) in home.into_iter().chain(others) {
            let edited = file.edited();
            if edited != file.text {
                plan.write(path, &edited, Access::default())?;
            }
        }
        Ok(())
    }
}

fn quoted(value: &str) -> String {
    if value.contains([' ', '\'']) {
        format!("\"{value}\"")
    } else {
        value.into()
    }
}

/// The keyword, in lower case and by its present name, and its values.
fn split(line: &str) -> Option<(String, Vec<String>)> {
    let line = Some(line.trim()).filter(|line| !line.is_empty() && !line.starts_with('#'))?;
    let (keyword, rest) = line.split_once([' ', '\t', '=']).unwrap_or((line, ""));
    let keyword = match &*keyword.to_ascii_lowercase() {
        "challengeresponseauthentication" | "skeyauthentication" => {
            "kbdinteractiveauthentication".to_owned()
        }
        other => other.to_owned(),
    };
    let mut quoted = false;
    let words = rest
        .trim_start_matches([' ', '\t', '='])
        .split(|character: char| {
            quoted ^= character == '"';
            !quoted && character.is_ascii_whitespace()
        });
    let words = words
        .filter(|word| !word.is_empty())
        .take_while(|word| !word.starts_with('#'));
    Some((
        keyword,
        words
            .map(|word| word.trim_matches(['"', '\'']).to_owned())
            .collect(),
    ))
}

/// The port in `host:22` or `[::1]:22`; a bare IPv6 address has none.
fn own_port(address: &str) -> Option<u32> {
    let (host, port) = address.rsplit_once(':')?;
    let is_bare_ipv6 = host.contains(':') && !host.ends_with(']');
    if is_bare_ipv6 {
        return None;
    }
    port.parse().ok()
}

/// The files that an Include names, in order. The drop-in counts even before it exists.
fn expand(plan: &mut Draft, pattern: &str) -> Result<Vec<String>> {
    let pattern = if pattern.starts_with('/') {
        pattern.to_owned()
    } else {
        format!("/etc/ssh/{pattern}")
    };
    let (folder, wanted) = pattern.rsplit_once('/').expect("it is absolute");
    if folder.contains(['*', '?']) || pattern.contains('[') {
        return Err(Refusal::invalid(
            "an Include in sshd's files has a pattern other than `*` or `?` in a file's name",
            "edit those files with the file actions, then use service.reload",
        ));
    }
    if !wanted.contains(['*', '?']) {
        return Ok(vec![pattern]);
    }
    plan.depends_on(folder);
    let mut names = plan.names_in(folder);
    names.retain(|name| !plan.inspector().is_folder(&format!("{folder}/{name}")));
    names.extend(
        DROP_IN
            .rsplit_once('/')
            .filter(|(own, _)| *own == folder)
            .map(|(_, name)| name.to_owned()),
    );
    names.retain(|name| {
        (wanted.starts_with('.') || !name.starts_with('.')) && matches_simple(wanted, name)
    });
    Ok(names
        .iter()
        .map(|name| format!("{folder}/{name}"))
        .collect())
}

/// Where `path` leads, since a change is never made through a link.
pub fn followed(plan: &mut Draft, path: &str) -> Result<String> {
    let mut path = std::path::PathBuf::from(path);
    for _ in 0..MAX_DEPTH {
        let Some(Node::Link { target, .. }) = plan.file(&path.to_string_lossy())? else {
            break;
        };
        path.pop();
        path.push(target);
    }
    Ok(path.to_string_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_means_the_same_however_it_is_written() {
        for line in ["Port 22", "\tPORT=22\r", "port = \"22\" # the usual one"] {
            assert_eq!(
                split(line),
                Some(("port".into(), vec!["22".into()])),
                "{line:?}"
            );
        }
        assert_eq!(split(" #Port 22"), None);
    }

    #[test]
    fn only_some_addresses_have_a_port() {
        let ports = ["10.0.0.1:22", "[::1]:22", "10.0.0.1", "fd00::22", "::"].map(own_port);
        assert_eq!(ports, [Some(22), Some(22), None, None, None]);
    }
}
