//! Where sshd looks for a user's keys.

use std::path::Path;

use super::entry::Entry;
use crate::actions::prelude::*;
use crate::actions::sshd::Report;
use crate::actions::user::Passwd;
use crate::text::word;

/// What sshd reads unless it is told otherwise, and so where keys go before it is installed.
pub const DEFAULT_FILES: [&str; 2] = [".ssh/authorized_keys", ".ssh/authorized_keys2"];

pub struct Sources {
    /// New keys go into the first.
    pub files: Vec<String>,
    /// A program that sshd asks for further keys.
    pub command: Option<String>,
    /// A file of authorities whose certificates sshd accepts.
    pub authorities: Option<String>,
    /// The setting because of which no key logs in.
    pub barred_by: Option<&'static str>,
    has_strict_modes: bool,
    pub user: Login,
}

pub struct Login {
    pub name: String,
    pub home: String,
    /// None for an account that an earlier step creates.
    pub uid: Option<u32>,
}

impl Login {
    pub fn of(host: &dyn Host, name: &str) -> Result<Self> {
        let record = host.query(&Program::Getent.with(["passwd", name]))?.stdout;
        let Some(account) = Passwd::parse(record.trim_end()) else {
            return Err(Refusal::invalid(
                format!("there is no user {name}"),
                "see user.list",
            ));
        };
        Ok(Self {
            name: name.into(),
            home: account.home.into(),
            uid: Some(account.uid),
        })
    }

    /// The file that one word of `AuthorizedKeysFile` stands for.
    pub fn file(&self, pattern: &str) -> Result<String> {
        let mut path = String::new();
        let mut characters = pattern.strip_prefix("~/").unwrap_or(pattern).chars();
        while let Some(character) = characters.next() {
            match (character, self.uid) {
                ('*' | '?', _) => return Err(not_understood(pattern)),
                ('%', uid) => match (characters.next(), uid) {
                    (Some('%'), _) => path.push('%'),
                    (Some('h'), _) => path.push_str(&self.home),
                    (Some('u'), _) => path.push_str(&self.name),
                    (Some('U'), Some(uid)) => path.push_str(&uid.to_string()),
                    _ => return Err(not_understood(pattern)),
                },
                _ => path.push(character),
            }
        }
        Ok(Path::new(&self.home)
            .join(path)
            .to_string_lossy()
            .into_owned())
    }
}

/// Only what is certain: a pattern in `AllowUsers` may well match, and one in `DenyUsers` may not.
fn bar(report: &Report, name: &str) -> Option<&'static str> {
    let listed = |keyword| {
        report
            .all(keyword)
            .into_iter()
            .flat_map(str::split_whitespace)
            .collect::<Vec<_>>()
    };
    let allowed = listed("allowusers");
    let may_match = |pattern: &&str| pattern.contains(['*', '?', '@']) || *pattern == name;
    if report.get("pubkeyauthentication") == Some("no") {
        Some("PubkeyAuthentication is off")
    } else if listed("denyusers").contains(&name) {
        Some("DenyUsers names the account")
    } else if !allowed.is_empty() && !allowed.iter().any(may_match) {
        Some("AllowUsers leaves the account out")
    } else {
        None
    }
}

fn not_understood(pattern: &str) -> Refusal {
    Refusal::invalid(
        format!(
            "sshd reads keys from {}, and which file that is cannot be told now",
            word(pattern)
        ),
        "edit the file with file.set_line or file.replace; for a new account, use a second plan",
    )
}

impl Sources {
    pub fn of(host: &dyn Host, user: Login) -> Result<Self> {
        let report = if host.has(Program::Sshd) {
            Some(Report::for_user(host, &user.name)?)
        } else {
            None
        };
        let get = |keyword| report.as_ref().and_then(|report| report.get(keyword));
        let patterns = match &report {
            Some(_) => get("authorizedkeysfile")
                .unwrap_or_default()
                .split_whitespace()
                .collect(),
            None => DEFAULT_FILES.to_vec(),
        };
        Ok(Self {
            files: patterns
                .into_iter()
                .map(|pattern| user.file(pattern))
                .collect::<Result<_>>()?,
            command: get("authorizedkeyscommand")
                .and_then(|command| command.split(' ').next())
                .map(str::to_owned),
            authorities: get("trustedusercakeys").map(str::to_owned),
            barred_by: report.as_ref().and_then(|report| bar(report, &user.name)),
            has_strict_modes: get("strictmodes") == Some("yes"),
            user,
        })
    }

    /// The first file that has a line for which `fits` holds. It is read as sshd would read it.
    pub fn find(&self, host: &dyn Host, fits: impl Fn(&Entry) -> bool) -> Result<Option<&str>> {
        for file in &self.files {
            if content(host, file)?
                .lines()
                .filter_map(Entry::parse)
                .any(|entry| fits(&entry))
            {
                return Ok(Some(file));
            }
        }
        Ok(None)
    }

    /// The file or folder for whose owner or mode sshd would pass over `file`.
    pub fn open_to_others(&self, host: &dyn Host, file: &str) -> Result<Option<String>> {
        if !self.has_strict_modes {
            return Ok(None);
        }
        for path in Path::new(file).ancestors().filter_map(Path::to_str) {
            let found = host
                .query(&Program::Stat.with(["--dereference", "--format=%u %a", "--", path]))?
                .text()?;
            let (owner, mode) = found.trim().split_once(' ').unwrap_or_default();
            let is_theirs = owner == "0" || owner.parse().ok() == self.user.uid;
            // Debian lets a group write if the user is its only member.
            let mask = if host.has(Program::Dpkg) {
                0o002
            } else {
                0o022
            };
            if !is_theirs || u32::from_str_radix(mode, 8).is_ok_and(|mode| mode & mask != 0) {
                return Ok(Some(path.into()));
            }
            if path == self.user.home {
                break;
            }
        }
        Ok(None)
    }
}

/// Empty if the file is missing. Any other failure to read it is an error, since it may well hold a key.
pub fn content(host: &dyn Host, file: &str) -> Result<String> {
    host.text(file).or_else(|refusal| {
        let is_missing = refusal.code == crate::Code::Invalid
            && !host.query(&Program::Test.with(["-e", file]))?.succeeded();
        if is_missing {
            Ok(String::new())
        } else {
            Err(refusal)
        }
    })
}
