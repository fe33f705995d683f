mod handling;
mod line;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::prelude::*;
use super::user;
use crate::excerpt::Selection;
use crate::tree::Compression;
use crate::{path_risk, text};

pub const ACTIONS: Registry = &[
    Action::read::<ReadFile>,
    Action::read::<List>,
    Action::change::<Write>,
    Action::change::<Replace>,
    Action::change::<line::SetLine>,
    Action::change::<handling::CopyFile>,
    Action::change::<handling::Move>,
    Action::change::<handling::Permissions>,
    Action::change::<Delete>,
    Action::change::<handling::Discard>,
    Action::change::<handling::Truncate>,
    Action::change::<Directory>,
    Action::change::<Link>,
];

validated!(Pattern, logged: Never, "a regular expression on one line of at most 1024 bytes", |text| is_line(text, 1024));

/// Read a file that the caller may read: all of it, its last lines, or the lines that match a pattern.
///
/// Compressed logs such as auth.log.2.gz are decompressed, as is any file that is read with `tail` or `pattern`. With `pattern`,
/// `matches` counts all matching lines. As a step of an approved plan it reads as root; for several reads, see access.grant_read.
/// Content that is not UTF-8 comes as base64, unless it is read by lines. If there is more, `next_offset` says where to go on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    /// An absolute path.
    path: AbsPath,
    /// The byte to start at. Default: 0.
    offset: Option<u64>,
    /// The most bytes to return. Default: 4 MiB.
    length: Option<Within<4, { Body::MAX_BYTES as u32 }>>,
    /// Only this many lines from the end, or with `pattern`, only the last matches.
    tail: Option<Within<1, 1_000_000>>,
    /// Only the lines that match this regular expression. Without a capital letter, it matches any case.
    pattern: Option<Pattern>,
}

impl Read for ReadFile {
    const NAME: &str = "file.read";
    const EXAMPLE: &str = r#"{"path": "/etc/os-release"}"#;
    const REACH: Reach = Reach::Path;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let offset = self.offset.unwrap_or(0);
        let length = self
            .length
            .map_or(Body::MAX_BYTES, |length| length.get() as usize);
        let is_compressed_log = path_risk::is_log(&self.path)
            && Compression::of_name(&self.path).is_some()
            && !self.path.contains(".tar.");
        if self.tail.is_some() || self.pattern.is_some() || is_compressed_log || host.is_by_grant()
        {
            let selection = Selection {
                pattern: self.pattern.as_deref(),
                tail: self.tail.map(|lines| lines.get() as usize),
                offset,
                max_bytes: length,
            };
            let mut answer = json!(host.excerpt(&self.path, &selection)?);
            answer["path"] = json!(self.path);
            return Ok(answer);
        }
        let bytes = host.read(&self.path, offset, length + 1)?;
        let mut taken = &bytes[..bytes.len().min(length)];
        if let Err(error) = str::from_utf8(taken)
            && error.error_len().is_none()
            && bytes.len() > length
        {
            // The cut fell inside a character, which the next piece gets whole.
            taken = &taken[..error.valid_up_to()];
        }
        let mut answer = match str::from_utf8(taken) {
            Ok(content) => json!({"path": self.path, "content": content}),
            Err(_) => {
                json!({"path": self.path, "encoding": "base64", "content": BASE64_STANDARD.encode(taken)})
            }
        };
        if taken.len() < bytes.len() {
            answer["next_offset"] = (offset + taken.len() as u64).into();
        }
        Ok(answer)
    }

    fn plan(&self, plan: &mut Draft) -> Result<Rights> {
        disclose(plan, &self.path, path_risk::of_reading(&self.path))
    }
}

/// List a folder that the caller may read, with sizes, modes and owners.
///
/// As a step of an approved plan it reads as root.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// An absolute path.
    path: AbsPath,
}

impl Read for List {
    const NAME: &str = "file.list";
    const EXAMPLE: &str = r#"{"path": "/etc"}"#;
    const REACH: Reach = Reach::Path;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        Ok(json!({"path": self.path, "entries": host.list(&self.path)?}))
    }

    fn plan(&self, plan: &mut Draft) -> Result<Rights> {
        disclose(plan, &self.path, Risk::Medium)
    }
}

/// Root's rights only where the requester's own are not enough, and never without saying so.
fn disclose(plan: &mut Draft, path: &str, risk: Risk) -> Result<Rights> {
    plan.inspector().permit_reading(path)?;
    if plan.inspector().requester_can_read(path) {
        return Ok(Rights::Caller);
    }
    plan.rate(risk);
    plan.tag(Tag::ReadsPrivateData);
    plan.note(format!(
        "The requester receives what is in {}, and cannot read it otherwise.",
        text::word(path)
    ));
    Ok(Rights::Root)
}

/// Create a file or replace all of its content.
///
/// The change is atomic. An existing file keeps its owner, mode and extended attributes unless they are given. Missing
/// folders above it are created.
///
/// To put in a password or a key that the requester must not know, write a mark such as `«DB_PASSWORD»` in `content`, and
/// name it in `secrets`. The approver types the value, which replaces the mark exactly as typed, with no quoting. The
/// owner and mode must keep the requester from reading the file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Write {
    /// An absolute path.
    path: AbsPath,
    /// The whole text, up to 4 MiB.
    content: Body,
    /// Octal, as a string. Default for a new file: "0644", or "0600" if a password, a token or a private key is seen in it.
    mode: Option<Mode>,
    /// Default for a new file: root.
    owner: Option<AccountOrId>,
    /// Default for a new file: root.
    group: Option<AccountOrId>,
    /// Names of values that the approver types. Each replaces its mark, such as `«DB_PASSWORD»`, in `content`.
    #[serde(default)]
    secrets: Vec<SecretName>,
}

validated!(SecretName, "a name such as \"DB_PASSWORD\"", |name| {
    is_token(name, "_.-", 128)
});

impl Change for Write {
    const NAME: &str = "file.write";
    const EXAMPLE: &str = r#"{"path": "/etc/motd", "content": "Welcome\n", "mode": "0644"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let access = access(plan, &self.mode, &self.owner, &self.group)?;
        let secrets: Vec<_> = self.secrets.iter().map(|name| &**name).collect();
        let access = plan.type_into(&self.path, &self.content, &secrets, access)?;
        plan.edit(
            &self.path,
            Edit::Write {
                content: (*self.content).into(),
                access,
            },
        )
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

/// Replace one passage of a text file.
///
/// The passage must occur exactly once. If the replacement stands there instead, once and outside a comment, nothing
/// changes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replace {
    /// An absolute path.
    path: AbsPath,
    /// The passage as it is now, exactly.
    old: Body,
    /// What takes its place.
    new: Body,
}

impl Change for Replace {
    const NAME: &str = "file.replace";
    const EXAMPLE: &str = r#"{"path": "/etc/nginx/nginx.conf", "old": "worker_connections 768;", "new": "worker_connections 2048;"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        if self.old.is_empty() {
            return Err(Refusal::invalid(
                "`old` is empty",
                "give the passage to replace, or use file.write",
            ));
        }
        plan.edit(
            &self.path,
            Edit::Replace {
                old: self.old.to_string(),
                new: self.new.to_string(),
            },
        )
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

/// Delete a file, a link or an empty folder, keeping a copy for undo.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    /// An absolute path. A link is deleted, not what it points to.
    path: AbsPath,
}

impl Change for Delete {
    const NAME: &str = "file.delete";
    const EXAMPLE: &str = r#"{"path": "/etc/nginx/sites-enabled/default"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.edit(&self.path, Edit::Become(Node::Absent))
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

/// Create a folder and any missing above it, or set the mode and owner of one that exists.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Directory {
    /// An absolute path.
    path: AbsPath,
    /// Octal, as a string. Default for a new folder: "0755".
    mode: Option<Mode>,
    /// Default for a new folder: root.
    owner: Option<AccountOrId>,
    /// Default for a new folder: root.
    group: Option<AccountOrId>,
}

impl Change for Directory {
    const NAME: &str = "file.directory";
    const EXAMPLE: &str = r#"{"path": "/var/www/site", "owner": "www-data"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let access = access(plan, &self.mode, &self.owner, &self.group)?;
        plan.edit(&self.path, Edit::Directory(access))
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

/// Create a symbolic link, or point one elsewhere.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Link {
    /// Where the link is.
    path: AbsPath,
    /// The absolute path that it points to.
    target: AbsPath,
}

impl Change for Link {
    const NAME: &str = "file.link";
    const EXAMPLE: &str =
        r#"{"path": "/etc/nginx/sites-enabled/site", "target": "/etc/nginx/sites-available/site"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.inspector().permit_reading(&self.target)?;
        plan.edit(
            &self.path,
            Edit::Link {
                target: self.target.to_string(),
            },
        )
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

pub(super) fn access(
    plan: &mut Draft,
    mode: &Option<Mode>,
    owner: &Option<AccountOrId>,
    group: &Option<AccountOrId>,
) -> Result<Access> {
    Ok(Access {
        mode: mode.as_ref().map(Mode::bits),
        user: owner
            .as_ref()
            .map(|owner| user::canonical_name(plan, "passwd", owner))
            .transpose()?,
        group: group
            .as_ref()
            .map(|group| user::canonical_name(plan, "group", group))
            .transpose()?,
    })
}
