//! POSIX access control lists, and the changes to them that the preview and the worker both work out.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Item;
use crate::{Bytes, EntryKind};

pub const READ: u16 = 4;
pub const WRITE: u16 = 2;
pub const EXECUTE: u16 = 1;

/// The extended attributes in which the kernel offers the two lists.
pub const ACCESS_ATTRIBUTE: &str = "system.posix_acl_access";
pub const DEFAULT_ATTRIBUTE: &str = "system.posix_acl_default";

/// An attribute starts with this version. Each entry then has a tag, permissions and an id.
const HEADER: [u8; 4] = 2u32.to_le_bytes();
const ENTRY_BYTES: usize = 8;
const NO_ID: u32 = u32::MAX;

/// Whom an entry is for, in the order that the kernel demands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Owner,
    User(u32),
    OwningGroup,
    Group(u32),
    /// The most that any entry but the owner's and the others' grants.
    Mask,
    Others,
}

impl Subject {
    pub fn is_named(self) -> bool {
        matches!(self, Self::User(_) | Self::Group(_))
    }

    fn is_masked(self) -> bool {
        self.is_named() || self == Self::OwningGroup
    }

    fn decode(tag: u16, id: u32) -> Option<Self> {
        match tag {
            0x01 => Some(Self::Owner),
            0x02 => Some(Self::User(id)),
            0x04 => Some(Self::OwningGroup),
            0x08 => Some(Self::Group(id)),
            0x10 => Some(Self::Mask),
            0x20 => Some(Self::Others),
            _ => None,
        }
    }

    fn encode(self) -> (u16, u32) {
        match self {
            Self::Owner => (0x01, NO_ID),
            Self::User(id) => (0x02, id),
            Self::OwningGroup => (0x04, NO_ID),
            Self::Group(id) => (0x08, id),
            Self::Mask => (0x10, NO_ID),
            Self::Others => (0x20, NO_ID),
        }
    }
}

/// One list. A file without an ACL has the three entries that its mode stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(Subject, u16)>", into = "Vec<(Subject, u16)>")]
pub struct Acl(BTreeMap<Subject, u16>);

impl From<Vec<(Subject, u16)>> for Acl {
    fn from(entries: Vec<(Subject, u16)>) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl From<Acl> for Vec<(Subject, u16)> {
    fn from(acl: Acl) -> Self {
        acl.0.into_iter().collect()
    }
}

impl Acl {
    fn of_mode(mode: u32) -> Self {
        let digit = |shift: u32| (mode >> shift & 0o7) as u16;
        Self::from(vec![
            (Subject::Owner, digit(6)),
            (Subject::OwningGroup, digit(3)),
            (Subject::Others, digit(0)),
        ])
    }

    /// From the value of one of the two attributes.
    pub fn decode(attribute: &[u8]) -> Option<Self> {
        let (entries, _) = attribute.strip_prefix(&HEADER)?.as_chunks::<ENTRY_BYTES>();
        let mut acl = BTreeMap::new();
        for &[tag_low, tag_high, bits_low, bits_high, ref id @ ..] in entries {
            let tag = u16::from_le_bytes([tag_low, tag_high]);
            let subject = Subject::decode(tag, u32::from_le_bytes(*id))?;
            acl.insert(subject, u16::from_le_bytes([bits_low, bits_high]));
        }
        Some(Self(acl))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut attribute = HEADER.to_vec();
        for (subject, bits) in &self.0 {
            let (tag, id) = subject.encode();
            attribute.extend(tag.to_le_bytes());
            attribute.extend(bits.to_le_bytes());
            attribute.extend(id.to_le_bytes());
        }
        attribute
    }

    pub fn subjects(&self) -> impl Iterator<Item = Subject> {
        self.0.keys().copied()
    }

    /// What the entry for `subject` grants once the mask is applied. None if there is no such entry.
    pub fn effective(&self, subject: Subject) -> Option<u16> {
        let bits = *self.0.get(&subject)?;
        match self.0.get(&Subject::Mask) {
            Some(mask) if subject.is_masked() => Some(bits & mask),
            _ => Some(bits),
        }
    }

    /// What `subject` can count on: its own entry, or else that of the others.
    pub fn assured(&self, subject: Subject) -> u16 {
        self.effective(subject)
            .or(self.effective(Subject::Others))
            .unwrap_or(0)
    }

    /// With `bits` for `subject`. `setfacl` would widen the mask and so revive whatever that held back of the other
    /// entries. Here they lose those bits, so nobody else gains anything.
    fn granting(&self, subject: Subject, bits: u16) -> Self {
        let old_mask = self
            .effective(Subject::Mask)
            .unwrap_or(self.assured(Subject::OwningGroup));
        let unmasked = bits & !old_mask;
        let mut entries = self.0.clone();
        for (other, its_bits) in &mut entries {
            if other.is_masked() {
                *its_bits &= !unmasked;
            }
        }
        entries.insert(subject, bits);
        entries.insert(Subject::Mask, old_mask | bits);
        Self(entries)
    }

    /// Without the entry for `subject`. The mask only narrows, and goes with the last named entry.
    fn revoking(&self, subject: Subject) -> Self {
        let mut rest = self.clone();
        if rest.0.remove(&subject).is_none() {
            return rest;
        }
        let in_use = rest
            .subjects()
            .filter(|other| other.is_masked())
            .fold(0, |all, other| all | rest.assured(other));
        if rest.subjects().any(Subject::is_named) {
            rest.0.insert(Subject::Mask, in_use);
        } else {
            rest.0.remove(&Subject::Mask);
            rest.0.insert(Subject::OwningGroup, in_use);
        }
        rest
    }

    /// What a folder's first default list starts from: its owner, its group and the others.
    fn base(&self) -> Self {
        let subjects = [Subject::Owner, Subject::OwningGroup, Subject::Others];
        Self(
            subjects
                .map(|subject| (subject, self.assured(subject)))
                .into(),
        )
    }

    /// As `getfacl` prints them. `name` is asked for named users and groups.
    fn entries(&self, name: &dyn Fn(Subject) -> String) -> Vec<String> {
        let mut entries = Vec::new();
        for (&subject, &bits) in &self.0 {
            let mut entry = match subject {
                Subject::Owner => "user:".to_owned(),
                Subject::User(_) => format!("user:{}", name(subject)),
                Subject::OwningGroup => "group:".to_owned(),
                Subject::Group(_) => format!("group:{}", name(subject)),
                Subject::Mask => "mask:".to_owned(),
                Subject::Others => "other:".to_owned(),
            };
            entry += &format!(":{}", Letters(bits));
            if self.assured(subject) != bits {
                entry += &format!(" (effective {})", Letters(self.assured(subject)));
            }
            entries.push(entry);
        }
        entries
    }
}

/// Permissions as in `r-x`.
struct Letters(u16);

impl fmt::Display for Letters {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (bit, letter) in [(READ, "r"), (WRITE, "w"), (EXECUTE, "x")] {
            formatter.write_str(if self.0 & bit != 0 { letter } else { "-" })?;
        }
        Ok(())
    }
}

/// The lists that a file or a folder stores. Most have none.
#[derive(Clone, Debug, Default)]
pub struct StoredAcls {
    pub access: Option<Acl>,
    pub default: Option<Acl>,
}

impl StoredAcls {
    pub fn with_mode(&self, mode: u32) -> Acls {
        Acls {
            access: self.access.clone().unwrap_or_else(|| Acl::of_mode(mode)),
            default: self.default.clone(),
        }
    }
}

/// Who may use a file or a folder, and what new entries of a folder inherit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Acls {
    pub access: Acl,
    pub default: Option<Acl>,
}

impl Acls {
    /// As `getfacl` prints them. `name` is asked for named users and groups.
    pub fn entries(&self, name: &dyn Fn(Subject) -> String) -> Vec<String> {
        let mut entries = self.access.entries(name);
        let defaults = self.default.iter().flat_map(|acl| acl.entries(name));
        entries.extend(defaults.map(|entry| format!("default:{entry}")));
        entries
    }
}

/// What one user or group is to have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AclChange {
    /// By name, since an earlier step may create it.
    pub account: String,
    pub is_group: bool,
    /// None takes its entries away, the default ones too.
    pub grant: Option<AclGrant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AclGrant {
    /// For a file that nobody can execute.
    pub on_data: u16,
    /// For folders and programs.
    pub on_executables: u16,
    /// Folders get a default entry too.
    pub is_inherited: bool,
}

impl AclChange {
    pub fn subject(&self, id: u32) -> Subject {
        if self.is_group {
            Subject::Group(id)
        } else {
            Subject::User(id)
        }
    }

    /// None if `item` is already so. `id` is that of the account.
    pub fn record(&self, id: u32, item: &Item) -> Option<AclRecord> {
        if item.kind == EntryKind::Link {
            return None;
        }
        let subject = self.subject(id);
        let from = item.acls();
        let to = match self.grant {
            Some(grant) => grant.applied(subject, item.kind, &from),
            None => Acls {
                access: from.access.revoking(subject),
                default: from.default.as_ref().map(|acl| acl.revoking(subject)),
            },
        };
        (to != from).then(|| AclRecord {
            name: Bytes(item.name.as_os_str().as_bytes().into()),
            kind: item.kind,
            owner: (item.permissions.uid, item.permissions.gid),
            from,
            to,
        })
    }
}

impl AclGrant {
    fn applied(self, subject: Subject, kind: EntryKind, old: &Acls) -> Acls {
        let is_folder = kind == EntryKind::Directory;
        let base = old.access.base();
        let is_executable = base.0.values().any(|bits| bits & EXECUTE != 0);
        let bits = if is_folder || is_executable {
            self.on_executables
        } else {
            self.on_data
        };
        let mut default = old.default.clone();
        if is_folder && self.is_inherited {
            default = Some(default.unwrap_or(base).granting(subject, bits));
        }
        Acls {
            access: old.access.granting(subject, bits),
            default,
        }
    }
}

/// A change to one entry's lists.
#[derive(Clone, Serialize, Deserialize)]
pub struct AclRecord {
    name: Bytes,
    kind: EntryKind,
    /// The user and the group, whose rights are in the lists too.
    owner: (u32, u32),
    pub from: Acls,
    pub to: Acls,
}

impl AclRecord {
    pub fn name(&self) -> &Path {
        OsStr::from_bytes(&self.name.0).as_ref()
    }

    pub fn reversed(&self) -> Self {
        Self {
            from: self.to.clone(),
            to: self.from.clone(),
            ..self.clone()
        }
    }

    /// Whether `item` is as it was, as it is to be, or halfway, as a crash can leave it.
    pub fn fits(&self, item: &Item) -> bool {
        let found = item.acls();
        let ends = [&self.from, &self.to];
        item.kind == self.kind
            && item.exemption().is_none()
            && (item.permissions.uid, item.permissions.gid) == self.owner
            && ends.iter().any(|end| end.access == found.access)
            && ends.iter().any(|end| end.default == found.default)
    }

    /// The permissions that anyone gains, now or on what is created later.
    pub fn gained(&self) -> u16 {
        let gained = |from: &Acl, to: &Acl| {
            let subjects = from.subjects().chain(to.subjects());
            subjects
                .filter(|subject| *subject != Subject::Mask)
                .fold(0, |all, subject| {
                    all | to.assured(subject) & !from.assured(subject)
                })
        };
        let by_default = self.to.default.as_ref().map_or(0, |to| {
            gained(self.from.default.as_ref().unwrap_or(&self.from.access), to)
        });
        gained(&self.from.access, &self.to.access) | by_default
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(acl: &Acl) -> String {
        acl.entries(&|_| "n".into()).join(" ")
    }

    #[test]
    fn a_wider_mask_gives_nobody_else_more() {
        let mut acl = Acl::of_mode(0o660).granting(Subject::User(1), READ | WRITE);
        acl.0.insert(Subject::Mask, READ);

        let widened = acl.granting(Subject::Group(2), READ | WRITE);
        assert_eq!(
            shown(&widened),
            "user::rw- user:n:r-- group::r-- group:n:rw- mask::rw- other::---"
        );
    }

    #[test]
    fn revoking_the_last_entry_gives_the_plain_mode_back() {
        let plain = Acl::of_mode(0o640);
        let granted = plain.granting(Subject::User(1), READ | WRITE | EXECUTE);
        assert_eq!(Acl::decode(&granted.encode()).as_ref(), Some(&granted));
        assert_eq!(granted.revoking(Subject::User(1)), plain);
    }
}
