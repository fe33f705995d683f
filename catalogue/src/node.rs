//! What a path holds, in enough detail to put it back.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::AsPlanned;
use crate::text;

/// What is at one path, with a file's whole content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Node {
    Absent,
    File {
        content: Bytes,
        meta: Meta,
    },
    Directory {
        meta: Meta,
    },
    Link {
        target: String,
        owner: Owner,
        #[serde(default)]
        inode: AsPlanned<Inode>,
    },
}

/// All that is kept of a file or a folder besides its content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Meta {
    pub mode: u32,
    pub owner: Owner,
    /// Extended attributes, among them ACLs and security labels.
    pub attributes: BTreeMap<String, Bytes>,
    #[serde(default)]
    pub inode: AsPlanned<Inode>,
}

impl Meta {
    pub fn new(mode: u32, owner: Owner) -> Self {
        Self {
            mode,
            owner,
            attributes: BTreeMap::new(),
            inode: AsPlanned::default(),
        }
    }
}

/// What an undo puts back, though a difference in it makes no plan stale.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Inode {
    /// Seconds and nanoseconds since 1970.
    pub modified: Option<(i64, i64)>,
    /// As `chattr` sets them.
    pub flags: u32,
    /// The file has other hard links.
    #[serde(default)]
    pub is_shared: bool,
}

impl Inode {
    pub const IMMUTABLE: u32 = 0x10;
    pub const APPEND_ONLY: u32 = 0x20;

    /// The flag that keeps even root from replacing or deleting it.
    pub fn lock(&self) -> Option<&'static str> {
        if self.flags & Self::IMMUTABLE != 0 {
            Some("immutable (chattr +i)")
        } else if self.flags & Self::APPEND_ONLY != 0 {
            Some("append-only (chattr +a)")
        } else {
            None
        }
    }
}

/// By name, so that a plan can give a file to a user whom it has yet to create. An id without a name is its digits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub user: String,
    pub group: String,
}

impl Node {
    /// The largest file that can be replaced or deleted, because a copy is kept for undo.
    pub const MAX_BYTES: usize = 16 << 20;

    /// A link that is yet to be made.
    pub fn link(target: impl Into<String>, owner: Owner) -> Self {
        Self::Link {
            target: target.into(),
            owner,
            inode: AsPlanned::default(),
        }
    }

    /// Equal but for extended attributes, which the kernel adds to new files and a forecast cannot know.
    pub fn resembles(&self, other: &Self) -> bool {
        let alike = |one: &Meta, other: &Meta| (one.mode, &one.owner) == (other.mode, &other.owner);
        match (self, other) {
            (
                Self::File { content, meta },
                Self::File {
                    content: other,
                    meta: its,
                },
            ) => content == other && alike(meta, its),
            (Self::Directory { meta }, Self::Directory { meta: its }) => alike(meta, its),
            _ => self == other,
        }
    }

    /// A file that not everyone may read.
    pub fn is_private(&self) -> bool {
        matches!(self, Self::File { meta, .. } if meta.mode & 0o004 == 0)
    }

    pub fn content(&self) -> &[u8] {
        match self {
            Self::File { content, .. } => &content.0,
            _ => &[],
        }
    }

    pub fn meta(&self) -> Option<&Meta> {
        match self {
            Self::File { meta, .. } | Self::Directory { meta } => Some(meta),
            Self::Absent | Self::Link { .. } => None,
        }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Absent => write!(formatter, "nothing"),
            Self::File { content, meta } => {
                write!(
                    formatter,
                    "a file of {} ({meta})",
                    text::size(content.0.len() as u64)
                )
            }
            Self::Directory { meta } => write!(formatter, "a folder ({meta})"),
            Self::Link { target, .. } => write!(formatter, "a link to {}", text::word(target)),
        }
    }
}

impl fmt::Display for Meta {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{}:{} {:04o}",
            self.owner.user, self.owner.group, self.mode
        )
    }
}

/// Bytes that are cheap to clone and are stored as base64.
#[derive(Clone, Debug, PartialEq)]
pub struct Bytes(pub Arc<[u8]>);

impl From<&str> for Bytes {
    fn from(text: &str) -> Self {
        Self(text.as_bytes().into())
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD
            .decode(String::deserialize(deserializer)?)
            .map_err(de::Error::custom)?;
        Ok(Self(bytes.into()))
    }
}

/// The type of something in a folder.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    File,
    Directory,
    Link,
    Other,
}
