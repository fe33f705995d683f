//! What a tar archive holds, and whether all of it stays inside the folder that it is unpacked into.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use jiff::Timestamp;

use super::{Item, MAX_DEPTH, MAX_ENTRIES, MAX_UNPACKED_BYTES, Tree};
use crate::text::{clipped, word};
use crate::{Command, EntryKind, Program, Refusal, Result};

pub struct Archive {
    /// Free of links and `..`.
    pub path: String,
    /// Of its bytes and its listing together.
    pub digest: String,
    /// What [`list_command`] printed.
    pub listing: String,
}

pub struct Member {
    /// Below the new folder, for which it is empty. Odd characters are escaped as in C.
    pub name: String,
    pub kind: EntryKind,
    pub bytes: u64,
    /// It is another name of an earlier file, whose size the listing does not repeat.
    pub is_hard_link: bool,
    /// In UTC, as `2026-01-01 00:00`.
    pub modified: String,
    /// Where a link that may lead out of the folder points.
    pub leads_to: Option<String>,
}

pub fn list_command() -> Command {
    Program::Tar.with([
        "--list",
        "--verbose",
        "--utc",
        "--numeric-owner",
        "--absolute-names",
        "--quoting-style=c",
    ])
}

/// Refuses an archive that tar could be led out of its folder by, rather than trust tar to notice.
pub fn members(listing: &str, strip_top_folder: bool, outside_links: bool) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    let mut layout = Layout::default();
    let mut top = None;
    for line in listing.lines() {
        let (letter, bytes, name, target) =
            parse(line).ok_or_else(|| unsafe_member(line, "cannot be understood"))?;
        let parts =
            parts_of(name).ok_or_else(|| unsafe_member(name, "would land outside the folder"))?;
        let kind = match letter {
            '-' => EntryKind::File,
            'h' if parts_of(target).is_some_and(|parts| layout.is_file(&parts)) => EntryKind::File,
            'h' => {
                return Err(unsafe_member(
                    name,
                    "is a hard link to something other than a file in the archive",
                ));
            }
            'd' => EntryKind::Directory,
            'l' => EntryKind::Link,
            _ => return Err(unsafe_member(name, "is not a file, a folder or a link")),
        };
        if parts.len() > MAX_DEPTH {
            return Err(unsafe_member(
                name,
                &format!("lies more than {MAX_DEPTH} folders deep"),
            ));
        }
        if !layout.add(&parts, kind) {
            return Err(unsafe_member(
                name,
                "would be written through a link, or over another entry",
            ));
        }
        if layout.0.len().max(members.len() + 1) > MAX_ENTRIES {
            return Err(Refusal::limit(
                format!("the archive has more than {MAX_ENTRIES} entries"),
                "split it",
            ));
        }
        let inside = match parts.split_first() {
            None if kind == EntryKind::Directory => continue,
            None => return Err(unsafe_member(name, "would take the place of the folder")),
            Some(_) if !strip_top_folder => &parts[..],
            Some((first, rest))
                if top.get_or_insert(*first) == first
                    && (kind == EntryKind::Directory || !rest.is_empty()) =>
            {
                rest
            }
            Some(_) => {
                return Err(Refusal::invalid(
                    "the archive has no single top folder",
                    "leave out `strip_top_folder`",
                ));
            }
        };
        let leads_out = kind == EntryKind::Link && !stays_inside(target, inside.len() - 1);
        if leads_out && !outside_links {
            let hint = "if that is meant, set `outside_links`".into();
            return Err(Refusal {
                hint,
                ..unsafe_member(name, "is a link that may lead out of the folder")
            });
        }
        members.push(Member {
            name: inside.join("/"),
            kind,
            bytes,
            is_hard_link: letter == 'h',
            modified: line
                .split_whitespace()
                .skip(3)
                .take(2)
                .collect::<Vec<_>>()
                .join(" "),
            leads_to: leads_out.then(|| target.into()),
        });
    }
    if members
        .iter()
        .fold(0, |sum: u64, member| sum.saturating_add(member.bytes))
        > MAX_UNPACKED_BYTES
    {
        return Err(Refusal::limit(
            format!(
                "the archive holds more than {} GiB",
                MAX_UNPACKED_BYTES >> 30
            ),
            "split it",
        ));
    }
    if members.is_empty() {
        return Err(Refusal::invalid(
            "the archive is empty",
            "create an empty folder with file.directory",
        ));
    }
    Ok(members)
}

/// A member that `tree` lacks, or has with another size or time. What else the folder holds does not matter.
pub fn first_difference<'m>(members: &'m [Member], tree: &Tree) -> Option<&'m Member> {
    let items: HashMap<_, _> = tree
        .items
        .iter()
        .map(|item| (item.name.as_path(), item))
        .collect();
    // Of a name that an archive holds twice, tar leaves the last.
    let latest: BTreeMap<_, _> = members
        .iter()
        .map(|member| (&member.name, member))
        .collect();
    // The listing escapes control characters, so such a name is not the one on disk.
    let mut comparable = latest
        .into_values()
        .filter(|member| !member.name.contains('\\'));
    comparable.find(|member| {
        !items
            .get(Path::new(&member.name))
            .is_some_and(|item| member.matches(item))
    })
}

impl Member {
    fn matches(&self, item: &Item) -> bool {
        if self.kind != EntryKind::File || self.is_hard_link {
            return self.kind == item.kind;
        }
        let modified = Timestamp::from_second(item.modified.0)
            .unwrap_or_default()
            .strftime("%Y-%m-%d %H:%M");
        item.kind == self.kind && item.bytes == self.bytes && modified.to_string() == self.modified
    }
}

/// What the entries so far make, with the folders that they only imply. Each has a number, and is found by its folder's
/// number and its own name; the top is 0.
#[derive(Default)]
struct Layout<'l>(HashMap<(usize, &'l str), (usize, EntryKind)>);

impl<'l> Layout<'l> {
    /// False if something of another kind, or a link, is in the way.
    fn add(&mut self, parts: &[&'l str], kind: EntryKind) -> bool {
        let mut folder = 0;
        parts.iter().zip(1..).all(|(name, depth)| {
            let fresh = self.0.len() + 1;
            let needed = if depth == parts.len() {
                kind
            } else {
                EntryKind::Directory
            };
            let (number, known) = *self.0.entry((folder, name)).or_insert((fresh, needed));
            folder = number;
            known == needed && (number == fresh || known != EntryKind::Link)
        })
    }

    fn is_file(&self, parts: &[&'l str]) -> bool {
        let found = parts
            .iter()
            .try_fold((0, EntryKind::Directory), |at, name| {
                self.0.get(&(at.0, *name)).copied()
            });
        matches!(found, Some((_, EntryKind::File)))
    }
}

/// `-rw-r--r-- 0/0 12 2026-01-01 00:00 "name"`, and for a link a second quoted name.
fn parse(line: &str) -> Option<(char, u64, &str, &str)> {
    let (name, rest) = quoted(line)?;
    let bytes = line.split_whitespace().nth(2)?.parse().unwrap_or(0);
    Some((
        line.chars().next()?,
        bytes,
        name,
        quoted(rest).map_or("", |(target, _)| target),
    ))
}

fn quoted(text: &str) -> Option<(&str, &str)> {
    let text = text.split_once('"')?.1;
    let mut escaped = false;
    let end = text.find(|character| {
        let ends = character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        ends
    })?;
    Some((&text[..end], &text[end + 1..]))
}

/// None if the name is absolute or has `..` in it.
fn parts_of(name: &str) -> Option<Vec<&str>> {
    let parts: Vec<_> = name
        .split('/')
        .filter(|part| !["", "."].contains(part))
        .collect();
    (!name.starts_with('/') && !parts.contains(&"..")).then_some(parts)
}

/// `..` counts only at the start: further on it could follow another link, and climb from wherever that leads.
fn stays_inside(target: &str, depth: usize) -> bool {
    let parts: Vec<_> = target
        .split('/')
        .filter(|part| !["", "."].contains(part))
        .collect();
    let climbs = parts.iter().take_while(|part| **part == "..").count();
    !target.starts_with('/') && climbs <= depth && !parts[climbs..].contains(&"..")
}

/// The name is content of the archive, so it stays out of the cause, which is logged.
fn unsafe_member(name: &str, problem: &str) -> Refusal {
    Refusal::invalid(
        format!("an entry of the archive {problem}"),
        "get an archive without that entry",
    )
    .with_detail(word(&clipped(name, 200)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(entries: &[&str], strip: bool) -> Result<Vec<String>> {
        let line = |entry: &&str| {
            format!(
                "{}rwxr-xr-x 0/0 1 2026-01-01 00:00 {}\n",
                &entry[..1],
                &entry[2..]
            )
        };
        let listing: String = entries.iter().map(line).collect();
        Ok(members(&listing, strip, false)?
            .into_iter()
            .map(|member| member.name)
            .collect())
    }

    #[test]
    fn an_ordinary_archive_is_listed() {
        let entries = [
            r#"d "./""#,
            r#"- "./a/x \" -> \\""#,
            r#"l "a/b/l" -> "../c""#,
            r#"h "a/h" link to "a/x \" -> \\""#,
        ];
        assert_eq!(
            names(&entries, true).unwrap(),
            [r#"x \" -> \\"#, "b/l", "h"]
        );
    }

    #[test]
    fn nothing_that_could_leave_the_folder_passes() {
        for entries in [
            &[r#"- "../x""#][..],
            &[r#"- "/x""#],
            &[r#"l "." -> "a""#],
            &[r#"l "a" -> "/etc""#],
            &[r#"l "a/b" -> "../..""#],
            &[r#"l "a" -> ".""#, r#"l "b" -> "a/..""#],
            &[r#"l "a" -> "b""#, r#"- "a/x""#],
            &[r#"- "a/x""#, r#"l "a" -> "b""#],
            &[r#"h "a" link to "/etc/hosts""#],
            &[r#"l "a/l" -> "..""#, r#"h "l" link to "a/l""#],
            &[r#"c "null""#],
        ] {
            assert!(names(entries, false).is_err(), "{entries:?}");
        }
        assert!(names(&[r#"l "a/l" -> "..""#], true).is_err());
        assert!(names(&[r#"- "a/x""#, r#"- "b/x""#], true).is_err());
    }

    #[test]
    fn folders_that_are_only_implied_count_as_entries() {
        let deep = |top| format!(r#"- "{top}/{}x""#, "a/".repeat(MAX_DEPTH - 2));
        let entries: Vec<_> = (0..=MAX_ENTRIES / MAX_DEPTH).map(deep).collect();
        let refusal = names(
            &entries.iter().map(String::as_str).collect::<Vec<_>>(),
            false,
        )
        .unwrap_err();
        assert!(
            refusal.error.contains("more than 200000 entries"),
            "{refusal}"
        );
    }
}
