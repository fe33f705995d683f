//! Whether the requester could change a file after the approval, going by the host as the plan will leave it.

use std::path::{Path, PathBuf};

use super::Draft;
use crate::checker::cron;
use crate::execution::{Input, Inputs, MAX_PATH_BYTES, Role, has_code_ending, names_a_shell};
use crate::own::is_within;
use crate::step::tree::Work;
use crate::text::decode;
use crate::{EntryKind, Node, Owner, Program, Standing};

const MAX_LINKS: usize = 40;
const STICKY: u32 = 0o1000;

/// Where a path leads, and the first thing on the way that the requester can change.
struct Walk {
    real: String,
    found: Option<Standing>,
    controlled: Option<String>,
}

impl Draft<'_> {
    /// The file or folder through which the requester can change what `input` makes a program do.
    pub(crate) fn controlled_by_requester(&self, input: &Input) -> Option<String> {
        self.inspector.unprivileged_requester()?;
        // The requester wrote such a script, which may do no more than hand over to one of theirs.
        let mut called = Inputs::starting_in("/");
        let real = self.walk(&input.path).real;
        if let Some(Some(node @ Node::File { .. })) = self.files.get(&real) {
            let text = decode(node.content());
            let first_line = text.lines().next().unwrap_or_default();
            if names_a_shell(first_line)
                || real.ends_with(".sh")
                || cron::runs(&real) && !cron::is_table(&real)
            {
                called.add_script(&text);
            }
        }
        let called = called.into_vec();
        std::iter::once(input)
            .chain(&called)
            .find_map(|input| self.controlled_directly(input))
    }

    /// Notes that an earlier step makes the requester a member of `group`.
    pub(crate) fn requester_joins(&mut self, group: &str) {
        self.joined_groups.push(group.into());
    }

    pub(super) fn requester_is_in(&self, group: &str) -> bool {
        self.joined_groups.iter().any(|joined| joined == group)
            || self.inspector.requester_is_in(group)
    }

    /// `path` with the home folder in place of `~USER`.
    fn without_tilde(&self, path: &str) -> String {
        let Some((user, rest)) = path.strip_prefix('~').and_then(|rest| rest.split_once('/'))
        else {
            return path.into();
        };
        let user = if user.is_empty() { "root" } else { user };
        let record = self
            .host()
            .query(&Program::Getent.with(["passwd", "--", user]));
        let record = record.map(|output| output.stdout).unwrap_or_default();
        format!(
            "{}/{rest}",
            record.split(':').nth(5).unwrap_or("/nonexistent")
        )
    }

    pub(super) fn controlled_directly(&self, input: &Input) -> Option<String> {
        let walk = self.walk(&input.path);
        let first_line = self.first_line(&walk);
        if input.role == Role::Argument {
            let file = walk
                .found
                .as_ref()
                .filter(|found| found.kind == EntryKind::File)?;
            let is_code = file.mode & 0o111 != 0
                || first_line.starts_with("#!")
                || has_code_ending(&input.path);
            return if is_code { walk.controlled } else { None };
        }
        if walk.controlled.is_some() {
            return walk.controlled;
        }
        // A program that is started in `/` is not started for what is there.
        if walk
            .found
            .is_some_and(|found| found.kind == EntryKind::Directory)
            && walk.real != "/"
        {
            let names = self.names_in(&walk.real).into_iter();
            let mut entries =
                names.map(|name| Input::new(format!("{}/{name}", walk.real), Role::Argument));
            return entries.find_map(|entry| self.controlled_directly(&entry));
        }
        let interpreter = first_line.strip_prefix("#!")?.split_whitespace().next()?;
        self.walk(interpreter).controlled
    }

    /// Whether the requester can change or replace what is at `path`, or add to it.
    pub(crate) fn requester_can_change(&self, path: &str) -> bool {
        self.inspector.unprivileged_requester().is_some() && self.walk(path).controlled.is_some()
    }

    /// Where `path` leads, and what is there.
    pub(crate) fn destination(&self, path: &str) -> (String, Option<EntryKind>) {
        let walk = self.walk(path);
        (walk.real, walk.found.map(|found| found.kind))
    }

    fn walk(&self, path: &str) -> Walk {
        let names = |path: &str| {
            Path::new(path)
                .iter()
                .rev()
                .map(PathBuf::from)
                .collect::<Vec<_>>()
        };
        let mut ahead = names(&self.without_tilde(path));
        let mut real = PathBuf::from("/");
        let mut controlled = None;
        let mut links = 0;
        while let Some(name) = ahead.pop() {
            if name == Path::new("..") {
                real.pop();
                continue;
            }
            // Nothing can be found down here, and copying the path for each further name would take quadratic time.
            if real.as_os_str().len() > MAX_PATH_BYTES {
                real.push(name);
                continue;
            }
            let folder = real.to_string_lossy().into_owned();
            real.push(name);
            let entry = self.standing(&real.to_string_lossy());
            if self
                .standing(&folder)
                .is_some_and(|folder| can_replace(&folder, entry.as_ref()))
            {
                controlled.get_or_insert(folder);
            }
            if links < MAX_LINKS
                && let Some(target) = entry.and_then(|entry| entry.target)
            {
                links += 1;
                real.pop();
                ahead.extend(names(&target));
            }
        }
        let real = real
            .components()
            .collect::<PathBuf>()
            .to_string_lossy()
            .into_owned();
        let found = self.standing(&real);
        // Writing to a device such as /dev/null changes nothing that is read from it.
        let is_open = |found: &Standing| {
            found.kind != EntryKind::Other && (found.is_own || found.is_writable)
        };
        if found.as_ref().is_some_and(is_open) {
            controlled.get_or_insert(real.clone());
        }
        Walk {
            real,
            found,
            controlled,
        }
    }

    /// As [`crate::Inspector::standing`], once the steps so far have run.
    fn standing(&self, path: &str) -> Option<Standing> {
        let mut path = path.to_owned();
        let mut standing = None;
        let mut later_permits = Vec::new();
        for step in self.tree_steps.iter().rev() {
            let is_inside = is_within(&path, &step.path);
            match &step.work {
                Work::Rename { to } if is_within(&path, to) && !self.is_written(&path) => {
                    path = path.replacen(to, &step.path, 1);
                }
                Work::Unpack { user, group, .. } if is_inside && !self.is_written(&path) => {
                    let kind = if path == step.path {
                        EntryKind::Directory
                    } else {
                        EntryKind::File
                    };
                    standing = Some(self.standing_of(
                        kind,
                        &Owner {
                            user: user.clone(),
                            group: group.clone(),
                        },
                        0o755,
                    ));
                    break;
                }
                Work::Replace(replacement) if path == step.path && !self.is_written(&path) => {
                    let meta = &replacement.new.as_ref()?.meta;
                    standing = Some(self.standing_of(EntryKind::File, &meta.owner, meta.mode));
                    break;
                }
                Work::Permit { deep, .. } | Work::ChangeAcls { deep, .. }
                    if path == step.path || *deep && is_inside =>
                {
                    later_permits.push(&step.work)
                }
                _ => {}
            }
        }
        let mut standing = standing.or_else(|| self.standing_by_files(&path))?;
        // Taking a right away does not count: the requester may have changed the file by then, or may hold it open.
        standing.is_own |= later_permits
            .iter()
            .any(|permit| self.opens_to_requester(permit, &standing));
        Some(standing)
    }

    fn standing_by_files(&self, path: &str) -> Option<Standing> {
        match self.files.get(path) {
            Some(Some(Node::File { meta, .. })) => {
                Some(self.standing_of(EntryKind::File, &meta.owner, meta.mode))
            }
            Some(Some(Node::Directory { meta })) => {
                Some(self.standing_of(EntryKind::Directory, &meta.owner, meta.mode))
            }
            Some(Some(Node::Link { target, owner, .. })) => Some(Standing {
                target: Some(target.clone()),
                ..self.standing_of(EntryKind::Link, owner, 0)
            }),
            _ => {
                let mut standing = self.inspector.standing(path)?;
                let group = standing.writing_group.as_deref();
                standing.is_writable |= group.is_some_and(|group| self.requester_is_in(group));
                Some(standing)
            }
        }
    }

    fn opens_to_requester(&self, permit: &Work, entry: &Standing) -> bool {
        if let Work::ChangeAcls { change, .. } = permit {
            return self.lets_requester_write(change);
        }
        let Work::Permit {
            user,
            group,
            file_mode,
            folder_mode,
            ..
        } = permit
        else {
            return false;
        };
        let new_mode = if entry.kind == EntryKind::Directory {
            folder_mode
        } else {
            file_mode
        };
        let is_in_group = match group {
            Some(group) => self.requester_is_in(group),
            // Its present group is not known here, and may be one of the requester's.
            None => new_mode.is_some(),
        };
        let mode = new_mode.unwrap_or(entry.mode);
        user.as_deref().is_some_and(|user| self.is_requester(user))
            || new_mode.is_some_and(|mode| mode & 0o002 != 0)
            || is_in_group && mode & 0o020 != 0
    }

    fn is_written(&self, path: &str) -> bool {
        matches!(self.files.get(path), Some(Some(node)) if *node != Node::Absent)
    }

    fn standing_of(&self, kind: EntryKind, owner: &Owner, mode: u32) -> Standing {
        let is_writable =
            mode & 0o002 != 0 || mode & 0o020 != 0 && self.requester_is_in(&owner.group);
        Standing {
            kind,
            mode,
            target: None,
            is_own: self.is_requester(&owner.user),
            is_writable,
            writing_group: None,
        }
    }

    pub(crate) fn is_requester(&self, user: &str) -> bool {
        self.inspector
            .user_id(user)
            .is_some_and(|uid| Some(uid) == self.inspector.unprivileged_requester())
    }

    fn first_line(&self, walk: &Walk) -> String {
        let start = match (self.files.get(&walk.real), &walk.found) {
            (Some(Some(node @ Node::File { .. })), _) => {
                node.content().iter().take(256).copied().collect()
            }
            (
                _,
                Some(Standing {
                    kind: EntryKind::File,
                    ..
                }),
            ) if !walk.real.starts_with("/proc") => {
                self.host().read(&walk.real, 0, 256).unwrap_or_default()
            }
            _ => Vec::new(),
        };
        String::from_utf8_lossy(&start)
            .lines()
            .next()
            .unwrap_or_default()
            .to_owned()
    }
}

/// In a sticky folder such as /tmp, only an entry's owner can replace it, though anyone can take a free name.
fn can_replace(folder: &Standing, entry: Option<&Standing>) -> bool {
    let is_guarded = folder.mode & STICKY != 0 && entry.is_some_and(|entry| !entry.is_own);
    folder.kind == EntryKind::Directory && (folder.is_own || folder.is_writable && !is_guarded)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn standing(kind: EntryKind, mode: u32, is_own: bool) -> Standing {
        Standing {
            kind,
            mode,
            target: None,
            is_own,
            is_writable: mode & 0o002 != 0,
            writing_group: None,
        }
    }

    #[test]
    fn an_entry_can_be_replaced_in_an_open_folder_unless_the_sticky_bit_guards_it() {
        let folder = |mode, is_own| standing(EntryKind::Directory, mode, is_own);
        let roots = standing(EntryKind::File, 0o755, false);
        let own = standing(EntryKind::File, 0o755, true);

        assert!(!can_replace(&folder(0o755, false), Some(&roots)));
        assert!(!can_replace(&folder(0o755, false), None));
        assert!(can_replace(&folder(0o777, false), Some(&roots)));
        assert!(can_replace(&folder(0o1555, true), Some(&roots)));
        assert!(!can_replace(&folder(0o1777, false), Some(&roots)));
        assert!(can_replace(&folder(0o1777, false), Some(&own)));
        assert!(can_replace(&folder(0o1777, false), None));
        assert!(!can_replace(&own, None));
    }
}
