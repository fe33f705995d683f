//! The keys that may log in as a user.

mod entry;
mod sources;

use std::path::Path;

use self::entry::Entry;
use self::sources::{DEFAULT_FILES, Login, Sources};
use super::prelude::*;
use super::{sshd, user};
use crate::lines;
use crate::text::word;

pub const ACTIONS: Registry = &[
    Action::read::<List>,
    Action::change::<Add>,
    Action::change::<Remove>,
    Action::change::<Clear>,
];

validated!(PublicKey, logged: Unquoted, "an SSH public key: `ssh-ed25519 AAAA… comment`, with or without options before it", |key| {
    is_line(key.trim(), 16 << 10) && Entry::parse(key).is_some()
});

impl PublicKey {
    fn entry(&self) -> Entry<'_> {
        Entry::parse(self).expect("validated")
    }

    fn is_on(&self, line: &str) -> bool {
        Entry::parse(line).is_some_and(|entry| entry.blob == self.entry().blob)
    }
}

/// List the SSH keys that can log in as a user, from the files that sshd names for them.
///
/// It needs the right to read those files. As a step of a plan it reads as root, once approved.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// The login name.
    user: Account,
}

impl Read for List {
    const NAME: &str = "ssh_key.list";
    const EXAMPLE: &str = r#"{"user": "deploy"}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let sources = sources_now(host, &self.user)?;
        let mut keys = Vec::new();
        for path in &sources.files {
            for Entry {
                options,
                kind,
                blob,
                comment,
            } in sources::content(host, path)?
                .lines()
                .filter_map(Entry::parse)
            {
                keys.push(
                    json!({"key": format!("{kind} {blob}"), "comment": comment, "options": options, "file": path}),
                );
            }
        }
        Ok(json!({
            "keys": keys,
            "files": sources.files,
            "keys_from_a_command": sources.command.is_some(),
            "trusts_certificates": sources.authorities.is_some(),
        }))
    }

    fn plan(&self, plan: &mut Draft) -> Result<Rights> {
        sources(plan, &self.user).map(|_| Rights::Root)
    }
}

/// Let an SSH key log in as a user.
///
/// It goes into the first file that sshd names for that user. A key that is there with other options is refused.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Add {
    /// The login name.
    user: Account,
    /// The line from the `.pub` file. Options such as `restrict` may come before it.
    key: PublicKey,
}

impl Change for Add {
    const NAME: &str = "ssh_key.add";
    const EXAMPLE: &str = r#"{"user": "deploy", "key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g laptop"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let sources = sources(plan, &self.user)?;
        let Some(path) = sources.files.first() else {
            return Err(Refusal::invalid(
                format!("sshd reads no file of keys for {}", self.user),
                "its AuthorizedKeysFile is `none`; see sshd.settings for where keys come from",
            ));
        };
        for file in &sources.files {
            let file = sshd::followed(plan, file)?;
            if let Some(present) = plan
                .text(&file)?
                .lines()
                .filter(|line| self.key.is_on(line))
                .find_map(Entry::parse)
            {
                return self.require_same_options(&present, &file);
            }
        }
        if self.key.entry().options.contains("cert-authority") {
            plan.warn_of(
                Tag::GrantsAccess,
                format!(
                    "This grants access: every key that this authority signs can log in as {}.",
                    self.user
                ),
            );
        }
        self.append(plan, path, &sources.user.home)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let user = &self.user;
        let sources = sources_now(host, user)?;
        let Some(file) = sources.find(host, |entry| entry.blob == self.key.entry().blob)? else {
            return Ok(Goal::unmet(
                format!("the key is in none of the files that sshd reads for {user}"),
                "see ssh_key.list",
            ));
        };
        if let Some(path) = sources.open_to_others(host, file)? {
            return Ok(Goal::unmet(
                format!(
                    "sshd ignores {}, because others own or can write to {}",
                    word(file),
                    word(&path)
                ),
                "correct that with file.permissions in an earlier step",
            ));
        }
        Ok(match sources.barred_by {
            Some(setting) => {
                Goal::MetBut(format!("sshd accepts no keys for {user}, since {setting}"))
            }
            None => Goal::Met,
        })
    }
}

impl Add {
    fn require_same_options(&self, present: &Entry, file: &str) -> Result<()> {
        if present.options == self.key.entry().options {
            return Ok(());
        }
        Err(Refusal::invalid(
            format!(
                "the key is in {} already, with {}",
                word(file),
                present.option_names()
            ),
            "to change its options, put ssh_key.remove before this step",
        ))
    }

    fn append(&self, plan: &mut Draft, path: &str, home: &str) -> Result<()> {
        let path = sshd::followed(plan, path)?;
        // Outside the home, the administrator keeps the keys out of the user's hands. sshd still reads them as the user.
        let is_in_home = own::is_within(&path, home);
        let group = plan.fact(&user::primary_group(&self.user))?;
        let private = |mode| Access {
            mode: Some(mode),
            user: Some(self.user.to_string()),
            group: group.clone(),
        };
        let folder = Path::new(&path)
            .parent()
            .and_then(Path::to_str)
            .unwrap_or("/");
        let keys = plan.text(&path)?;
        if is_in_home && !matches!(plan.file(folder)?, Some(Node::Directory { .. })) {
            plan.edit(folder, Edit::Directory(private(0o700)))?;
        }
        let access = match plan.file(&path)? {
            Some(Node::Absent) if is_in_home => private(0o600),
            Some(Node::Absent) => Access {
                mode: Some(0o644),
                ..Access::default()
            },
            _ => Access::default(),
        };
        plan.write(&path, &lines::appended(&keys, self.key.trim()), access)?;
        if !path.contains("/.ssh/") {
            plan.warn_of(
                Tag::GrantsAccess,
                format!("This grants access: the key can log in as {}.", self.user),
            );
        }
        Ok(())
    }
}

/// Stop an SSH key from logging in as a user.
///
/// It goes from every file that sshd names for that user. If it is in none, and sshd has another source of keys, the
/// step is refused.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    /// The login name.
    user: Account,
    /// The public key; its comment and its options need not match.
    key: PublicKey,
}

impl Change for Remove {
    const NAME: &str = "ssh_key.remove";
    const EXAMPLE: &str = Add::EXAMPLE;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let sources = sources(plan, &self.user)?;
        for path in all_files(plan, &sources)? {
            let path = sshd::followed(plan, &path)?;
            let keys = plan.text(&path)?;
            let kept: String = keys
                .split_inclusive('\n')
                .filter(|line| !self.key.is_on(line))
                .collect();
            if kept != keys {
                plan.write(&path, &kept, Access::default())?;
            }
        }
        plan.foresee(other_sources(&sources))?;
        user::shuts_out(plan, &self.user)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let sources = sources_now(host, &self.user)?;
        Ok(
            match sources.find(host, |entry| entry.blob == self.key.entry().blob)? {
                Some(file) => Goal::unmet(
                    format!("the key is still in {}", word(file)),
                    "another program may write that file",
                ),
                None => any_other_way_in(host, &sources)?,
            },
        )
    }
}

/// Remove all the SSH keys that can log in as a user.
///
/// It deletes the files that sshd names for that user. If there is none, and sshd has another source of keys, the step
/// is refused: use user.lock.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Clear {
    /// The login name.
    user: Account,
}

impl Change for Clear {
    const NAME: &str = "ssh_key.clear";
    const EXAMPLE: &str = List::EXAMPLE;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let sources = sources(plan, &self.user)?;
        for path in all_files(plan, &sources)? {
            if !matches!(
                plan.file(&path)?,
                Some(Node::File { .. } | Node::Link { .. })
            ) {
                continue;
            }
            let Login { name, home, uid } = &sources.user;
            let is_personal = own::is_within(&path, home)
                || path.contains(name)
                || uid.is_some_and(|uid| path.contains(&uid.to_string()));
            if !is_personal {
                return Err(Refusal::invalid(
                    format!(
                        "sshd reads keys for {name} from {}, which is other users' too",
                        word(&path)
                    ),
                    "remove single keys with ssh_key.remove, or use user.lock",
                ));
            }
            plan.edit(&path, Edit::Become(Node::Absent))?;
        }
        plan.foresee(other_sources(&sources))?;
        user::shuts_out(plan, &self.user)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let sources = sources_now(host, &self.user)?;
        Ok(match sources.find(host, |_| true)? {
            Some(file) => Goal::unmet(
                format!("{} still has keys", word(file)),
                "another program may write that file",
            ),
            None => other_sources(&sources),
        })
    }
}

fn sources_now(host: &dyn Host, name: &str) -> Result<Sources> {
    Sources::of(host, Login::of(host, name)?)
}

fn sources(plan: &mut Draft, name: &str) -> Result<Sources> {
    user::refuse_own(plan, name)?;
    user::require(plan, name)?;
    let home = plan.fact(&user::home_of(name))?.ok_or_else(|| {
        Refusal::invalid(
            format!("the home of {name} is not known until an earlier step has run"),
            "use a second plan",
        )
    })?;
    Sources::of(
        plan.host(),
        Login {
            name: name.into(),
            home,
            uid: plan.inspector().user_id(name),
        },
    )
}

/// Also those that count only for logins from some addresses.
fn all_files(plan: &mut Draft, sources: &Sources) -> Result<Vec<String>> {
    let mut files = sources.files.clone();
    if plan.host().has(Program::Sshd) {
        for pattern in sshd::conditional_key_files(plan)?
            .iter()
            .filter(|pattern| *pattern != "none")
        {
            files.push(sources.user.file(pattern)?);
        }
    }
    Ok(files)
}

/// The goal of a removal once the files are in order.
/// A key that is in no file can still log in with a certificate.
fn any_other_way_in(host: &dyn Host, sources: &Sources) -> Result<Goal> {
    let is_authority = |entry: &Entry| entry.options.to_lowercase().contains("cert-authority");
    let Some(file) = sources.find(host, is_authority)? else {
        return Ok(other_sources(sources));
    };
    Ok(Goal::still_granted(
        format!(
            "sshd also accepts certificates for {} by a cert-authority line in {}",
            sources.user.name,
            word(file)
        ),
        "remove that line's key too, or shut the account with user.lock",
    ))
}

fn other_sources(sources: &Sources) -> Goal {
    let name = &sources.user.name;
    let cause = match (&sources.command, &sources.authorities) {
        (Some(command), _) => format!(
            "sshd also asks {} for keys of {name} (AuthorizedKeysCommand)",
            word(command)
        ),
        (_, Some(file)) => {
            format!(
                "sshd also accepts certificates for {name} by the keys in {} (TrustedUserCAKeys)",
                word(file)
            )
        }
        (None, None) => return Goal::Met,
    };
    Goal::still_granted(
        cause,
        "withdraw the key there, or shut the account with user.lock",
    )
}

/// Whether `path` is one of the usual files of keys.
pub(super) fn holds_keys(path: &str) -> bool {
    DEFAULT_FILES.iter().any(|file| path.ends_with(file))
}
