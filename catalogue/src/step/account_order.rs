//! Giving an account's records their old places again.
//!
//! `useradd`, `groupadd` and `gpasswd` can only append. The order matters, since of two names with one number the first
//! is the one that `ls` and `id` show, and since people compare these files with their copies. Other records come and go
//! meanwhile, so each place is remembered by the names before it.

use std::iter::once;

use serde::{Deserialize, Serialize};

const GROUP_FILES: [&str; 2] = ["/etc/group", "/etc/gshadow"];
/// `userdel` also deletes the user's own group.
const USER_FILES: [&str; 6] = [
    "/etc/passwd",
    "/etc/shadow",
    "/etc/subuid",
    "/etc/subgid",
    "/etc/group",
    "/etc/gshadow",
];
/// It bounds the size of a step's record.
const NEIGHBOURS: usize = 50;
/// Stands before the first item of a list. No name can be this.
const START: &str = ":";

/// What a step takes out of the account files.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Departure {
    User(String),
    Group(String),
    Member { name: String, group: String },
}

/// Where a name stood in one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Places {
    pub file: String,
    name: String,
    /// The names of the lines before its own, the nearest first. Empty if it kept its line, or had none.
    line: Vec<String>,
    /// Each group that it left, with the members before it, the nearest first.
    memberships: Vec<(String, Vec<String>)>,
}

impl Departure {
    pub fn files(&self) -> &'static [&'static str] {
        match self {
            Self::User(_) => &USER_FILES,
            Self::Group(_) | Self::Member { .. } => &GROUP_FILES,
        }
    }

    /// For one of its [`Self::files`], before the step has run.
    pub fn places_in(&self, file: &str, content: &[u8]) -> Places {
        let (Self::User(name) | Self::Group(name) | Self::Member { name, .. }) = self;
        let lines = split(content, b'\n');
        let mut memberships = Vec::new();
        for line in &lines {
            let group = name_of(line);
            let leaves = match self {
                Self::User(_) => GROUP_FILES.contains(&file),
                Self::Group(_) => false,
                Self::Member { group: left, .. } => *left == group,
            };
            if leaves && let [_, _, _, members] = split(line, b':')[..] {
                memberships.push((group, names_before(&split(members, b','), name)));
            }
        }
        memberships.retain(|(_, before)| !before.is_empty());
        Places {
            file: file.into(),
            name: name.clone(),
            line: match self {
                Self::User(_) | Self::Group(_) => names_before(&lines, name),
                Self::Member { .. } => Vec::new(),
            },
            memberships,
        }
    }
}

impl Places {
    /// `content` with the name in its old places. It has the same lines, and each group the same members.
    pub fn restored(&self, content: &[u8]) -> Vec<u8> {
        let mut lines = split(content, b'\n');
        put_back(&mut lines, &self.name, &self.line);
        let lines: Vec<_> = lines.iter().map(|line| self.with_members(line)).collect();
        lines.join(&b'\n')
    }

    fn with_members(&self, line: &[u8]) -> Vec<u8> {
        let group = name_of(line);
        let membership = self.memberships.iter().find(|(name, _)| *name == group);
        let (Some((_, before)), &[name, password, third, members]) =
            (membership, &split(line, b':')[..])
        else {
            return line.to_vec();
        };
        let mut members = split(members, b',');
        put_back(&mut members, &self.name, before);
        [name, password, third, &members.join(&b',')].join(&b':')
    }
}

fn split(text: &[u8], separator: u8) -> Vec<&[u8]> {
    text.split(|byte| *byte == separator).collect()
}

/// The first field of a line, or a member whole.
fn name_of(item: &[u8]) -> String {
    String::from_utf8_lossy(split(item, b':')[0]).into_owned()
}

/// The nearest first. Empty if no item has `name`.
fn names_before(items: &[&[u8]], name: &str) -> Vec<String> {
    let Some(index) = items.iter().position(|item| name_of(item) == name) else {
        return Vec::new();
    };
    let names = items[..index].iter().rev().map(|item| name_of(item));
    let names = names.filter(|name| !name.is_empty());
    names.chain(once(START.into())).take(NEIGHBOURS).collect()
}

/// Moves the items with `name` behind the nearest of the names `before` that is left. With none left, they stay.
fn put_back(items: &mut Vec<&[u8]>, name: &str, before: &[String]) {
    let (own, mut others): (Vec<&[u8]>, Vec<&[u8]>) =
        items.iter().partition(|item| name_of(item) == name);
    let names = others.iter().map(|item| name_of(item));
    let names: Vec<_> = once(START.into()).chain(names).collect();
    let behind = |neighbour| names.iter().rposition(|name| name == neighbour);
    if let Some(index) = before.iter().find_map(behind) {
        others.splice(index..index, own);
        *items = others;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn restored(departure: &Departure, file: &str, before: &str, now: &str) -> String {
        let places = departure.places_in(file, before.as_bytes());
        String::from_utf8(places.restored(now.as_bytes())).unwrap()
    }

    #[test]
    fn a_line_returns_behind_the_nearest_that_is_left() {
        let jo = Departure::User("jo".into());
        let before = "a:1\nb:2\n# people\njo:3\nc:4\n";
        for (now, expected) in [
            ("a:1\nb:2\n# people\nc:4\njo:3\n", before),
            ("a:1\nc:4\nnew:5\njo:3\n", "a:1\njo:3\nc:4\nnew:5\n"),
            ("c:4\njo:3\njo:9\n", "jo:3\njo:9\nc:4\n"),
            ("a:1\nc:4\n", "a:1\nc:4\n"),
        ] {
            assert_eq!(restored(&jo, "/etc/subuid", before, now), expected);
        }
    }

    #[test]
    fn a_member_returns_only_within_the_groups_that_it_left() {
        let before = "jo:x:1:\ndev:x:2:a,jo,b\nops:x:3:jo,a\n";
        let now = "dev:x:2:a,b,new,jo\nops:x:3:a,jo\njo:x:1:\n";
        assert_eq!(
            restored(&Departure::User("jo".into()), "/etc/group", before, now),
            "jo:x:1:\ndev:x:2:a,jo,b,new\nops:x:3:jo,a\n"
        );
        let member = Departure::Member {
            name: "jo".into(),
            group: "ops".into(),
        };
        assert_eq!(
            restored(&member, "/etc/group", before, now),
            "dev:x:2:a,b,new,jo\nops:x:3:jo,a\njo:x:1:\n"
        );
    }
}
