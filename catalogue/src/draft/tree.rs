//! Tree steps: what they would work on, and what they leave for later steps.

mod acl;
mod archive;
mod permissions;
mod pinned;
mod removal;

use std::path::Path;

use super::Draft;
use crate::AsPlanned;
use crate::own::is_within;
use crate::path_risk::Effect;
use crate::step::tree::{TreeStep, Work};
use crate::step::{Access, Edit};
use crate::text::{size, word};
use crate::tree::{Item, Tree};
use crate::{EntryKind, Node, Refusal, Result, Risk, Step, checker, own, path_risk};

/// How many paths a preview names.
const MAX_NAMED_PATHS: usize = 10;

impl Draft<'_> {
    /// What is at `path` now, whatever its size, and with `deep` all that is below it.
    pub fn survey(&mut self, path: &str, deep: bool) -> Result<Tree> {
        let seen = self.inspector.survey(path, deep)?;
        self.part.sealed |= !seen.public;
        seen.found
    }

    /// Gives a file or a folder of any size a new name on the same file system.
    pub fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        let tree = self.survey(from, true)?;
        let target = self.survey(to, false)?;
        let from = &tree.path;
        let to = &target.path;
        let step = TreeStep::new(from, Work::Rename { to: to.clone() });
        refuse_settings(from)?;
        refuse_settings(to)?;
        if is_within(to, from) {
            return Err(Refusal::invalid(
                format!("{} is in {}", word(to), word(from)),
                "choose a place outside it",
            ));
        }
        let source_open = self.may_differ(from);
        let target_open = self.is_touched(to);
        match (tree.top(), target.top()) {
            (None, Some(_)) if !source_open => return self.add_idle(step),
            (None, _) if !source_open => return Err(missing(from)),
            (_, Some(_)) if !target_open => return Err(taken(to)),
            _ => refuse_mounts(&tree)?,
        }
        tree.refuse_locked(tree.top())?;
        self.make_parents(to)?;
        self.rate(Risk::Medium);
        let moved = Tree::empty(to, tree.surveyed);
        self.weigh_new(
            tree.items
                .iter()
                .map(|item| moved.path_of(&item.name))
                .chain([to.clone()]),
        )?;
        self.weigh(
            Effect::Removal,
            tree.items.iter().map(|item| tree.path_of(&item.name)),
        );
        self.leave_nothing(&tree);
        self.leave_unknown(to.clone());
        self.uncertain = true;
        let mut lines = vec![format!(
            "Move {} to {}: {}",
            word(from),
            word(to),
            tally(&tree.items)
        )];
        lines.extend(caveat(source_open));
        self.add_tree(
            TreeStep {
                pin: Some(tree.names()),
                ..step
            },
            lines,
        )
    }

    /// Puts `node`, which is being moved, at the real path `to`.
    pub(crate) fn place(&mut self, to: &str, node: Node) -> Result<()> {
        self.make_parents(to)?;
        let edit = match node {
            // A setting is written afresh, to be checked and labelled as its new folder demands.
            Node::File { content, meta } if is_setting(to) => {
                let user = Some(meta.owner.user);
                let group = Some(meta.owner.group);
                Edit::Write {
                    content,
                    access: Access {
                        mode: Some(meta.mode),
                        user,
                        group,
                    },
                }
            }
            node => Edit::Become(node),
        };
        self.edit(to, edit)
    }

    pub(super) fn replay_tree(&mut self, step: &TreeStep) -> Result<()> {
        let top = self.survey(&step.path, false)?;
        if top.path != step.path {
            return Err(Refusal::changed(format!(
                "a folder above {}",
                word(&step.path)
            )));
        }
        match &step.work {
            Work::Restore { kept } => self.replay_restore(step, kept),
            Work::RestoreAcls { kept } => self.replay_acls(step, kept),
            Work::Withdraw { contents, made } => self.replay_withdraw(step, *contents, *made),
            Work::Undelete { kept, contents } => self.replay_undelete(step, kept, *contents),
            Work::DropArchive { source, contents } => {
                self.replay_drop_archive(step, &top, source, *contents)
            }
            Work::Rename { to } => self.rename(&step.path, to),
            Work::Replace(replacement) => self.replay_replacement(&top, replacement),
            _ => Err(Refusal::invalid(
                "the record of the way back is damaged",
                "plan what is needed now",
            )),
        }
    }

    /// Whether an earlier step is known to change something in the tree at `path`, or to replace a folder above it.
    fn is_touched(&self, path: &str) -> bool {
        self.files.iter().any(|(other, forecast)| {
            is_within(other, path)
                || is_within(path, other) && matches!(forecast, None | Some(Node::Absent))
        })
    }

    /// Whether the tree at `path` may, by this step's turn, be other than it is now.
    fn may_differ(&self, path: &str) -> bool {
        self.uncertain || self.is_touched(path)
    }

    /// Tells later steps that what is at the real path `path` cannot be known.
    pub(crate) fn leave_unknown(&mut self, path: String) {
        self.files.insert(path, None);
    }

    /// Tells later steps that who can change the files of `source` can then change those of `place`.
    pub(crate) fn shows_also_at(&mut self, source: &str, place: &str) {
        let as_if_moved = Work::Rename { to: place.into() };
        self.tree_steps.push(TreeStep::new(source, as_if_moved));
    }

    fn leave_absent(&mut self, path: String) {
        self.files.insert(path, Some(Node::Absent));
    }

    fn leave_nothing(&mut self, tree: &Tree) {
        for item in &tree.items {
            self.leave_absent(tree.path_of(&item.name));
        }
        self.leave_absent(tree.path.clone());
    }

    /// Rates the action by the worst of the paths that it changes.
    fn weigh(&mut self, effect: Effect, paths: impl IntoIterator<Item = String>) {
        for path in paths {
            self.add_weight(path_risk::of(&path, effect));
            // sshd does not start with host keys that are missing or that others can read.
            if checker::guards_access(&path)
                || is_within(&path, "/etc/ssh")
                || checker::holds_keys(&path)
            {
                self.cuts_access();
            }
        }
    }

    /// As `weigh`, for paths that no survey has vetted because they do not exist yet.
    fn weigh_new(&mut self, paths: impl IntoIterator<Item = String>) -> Result<()> {
        for path in paths {
            if own::is_installed_path(&path) {
                return Err(Refusal::protected(word(&path)));
            }
            self.weigh(Effect::UnknownContent, [path]);
        }
        Ok(())
    }

    fn make_parents(&mut self, path: &str) -> Result<()> {
        let parent = Path::new(path)
            .parent()
            .and_then(Path::to_str)
            .unwrap_or("/");
        if self.inspector.is_folder(parent) || self.files.contains_key(parent) {
            return Ok(());
        }
        self.edit(parent, Edit::Directory(Access::default()))
    }

    fn require_kept(&self, kept: &str, path: &str) -> Result<()> {
        if self.inspector.has_kept(kept) {
            Ok(())
        } else {
            Err(copy_gone(path))
        }
    }

    fn add_idle(&mut self, step: TreeStep) -> Result<()> {
        self.add_tree(
            TreeStep {
                pending: false,
                ..step
            },
            Vec::new(),
        )
    }

    fn add_tree(&mut self, step: TreeStep, lines: Vec<String>) -> Result<()> {
        if step.pending && step.is_irreversible() {
            self.rate(if path_risk::is_disposable(&step.path) {
                Risk::Medium
            } else {
                Risk::High
            });
        }
        if step.pending {
            self.tree_steps.push(step.clone());
        }
        self.part.steps.push(Step::Tree(TreeStep {
            shown: AsPlanned(lines),
            ..step
        }));
        Ok(())
    }
}

/// The refusal of an undo whose copy of `path` has been deleted.
pub fn copy_gone(path: &str) -> Refusal {
    Refusal::unavailable(
        format!(
            "the copy of {} is gone, because copies for undo are kept only up to an age and a size",
            word(path)
        ),
        "restore it from a backup, or plan what is needed now",
    )
}

fn is_setting(path: &str) -> bool {
    [
        "/etc",
        "/run/systemd",
        "/usr/lib/systemd",
        "/usr/local/lib/systemd",
    ]
    .iter()
    .any(|top| is_within(path, top))
}

/// Tree steps show no content and run no checker, so they may not put settings in place or empty them.
fn refuse_settings(path: &str) -> Result<()> {
    if !is_setting(path) {
        return Ok(());
    }
    Err(Refusal::invalid(
        format!(
            "{} is among the system's settings, where a change is shown and checked file by file",
            word(path)
        ),
        "use file.write, file.copy or file.delete on each file",
    ))
}

fn refuse_mounts(tree: &Tree) -> Result<()> {
    let mount = match tree.mounts.first() {
        _ if tree.is_mount_point => tree.path.clone(),
        Some(below) => tree.path_of(below),
        None => return Ok(()),
    };
    Err(Refusal::invalid(
        format!("{} is a mount point", word(&mount)),
        "unmount it in an earlier plan, or empty it with tree.prune",
    ))
}

/// Refuses what is there and is not of this kind.
fn require_kind(tree: &Tree, kind: EntryKind, hint: &str) -> Result<()> {
    let name = |kind| match kind {
        EntryKind::File => "a file",
        EntryKind::Directory => "a folder",
        EntryKind::Link => "a link",
        EntryKind::Other => "a device, a socket or a pipe",
    };
    if let Some(top) = tree.top()
        && top.kind != kind
    {
        let path = word(&tree.path);
        let cause = format!("{path} is {}, not {}", name(top.kind), name(kind));
        return Err(Refusal::invalid(cause, hint));
    }
    Ok(())
}

fn missing(path: &str) -> Refusal {
    Refusal::invalid(
        format!("{} does not exist", word(path)),
        "check the path with file.list",
    )
}

fn taken(path: &str) -> Refusal {
    Refusal::invalid(
        format!("{} already exists", word(path)),
        "choose another path, or delete it in an earlier step",
    )
}

/// Such as `2 folders, 14 files, 1.2 MB`.
fn tally<'i>(items: impl IntoIterator<Item = &'i Item>) -> String {
    tally_of(items.into_iter().map(|item| (item.kind, item.bytes)))
}

fn tally_of(entries: impl Iterator<Item = (EntryKind, u64)>) -> String {
    let mut counts = [0; 4];
    let mut bytes = 0u64;
    for (kind, more) in entries {
        counts[kind as usize] += 1;
        bytes = bytes.saturating_add(more);
    }
    let kinds = [
        (EntryKind::Directory, "folder"),
        (EntryKind::File, "file"),
        (EntryKind::Link, "link"),
        (EntryKind::Other, "special file"),
    ];
    let counted = kinds
        .into_iter()
        .filter_map(|(kind, noun)| match counts[kind as usize] {
            0 => None,
            1 => Some(format!("1 {noun}")),
            count => Some(format!("{count} {noun}s")),
        });
    counted.chain([size(bytes)]).collect::<Vec<_>>().join(", ")
}

/// The first few of `lines`, indented, and how many more there are.
fn sample(lines: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let more = lines.len().saturating_sub(MAX_NAMED_PATHS);
    let mut shown: Vec<_> = lines
        .take(MAX_NAMED_PATHS)
        .map(|line| format!("  {line}"))
        .collect();
    if more > 0 {
        shown.push(format!("  and {more} more"));
    }
    shown
}

/// The largest of the entries that are not folders.
fn largest<'i>(tree: &Tree, items: impl IntoIterator<Item = &'i Item>) -> Vec<String> {
    let mut files: Vec<_> = items
        .into_iter()
        .filter(|item| item.kind != EntryKind::Directory)
        .collect();
    files.sort_by_key(|item| std::cmp::Reverse(item.bytes));
    sample(
        files
            .iter()
            .map(|item| format!("{} ({})", word(&tree.path_of(&item.name)), size(item.bytes))),
    )
}

fn mounts_left(tree: &Tree) -> Vec<String> {
    sample(
        tree.mounts
            .iter()
            .map(|mount| format!("Left out, as a mount point: {}", word(&tree.path_of(mount)))),
    )
}

fn caveat(may_differ: bool) -> Option<String> {
    may_differ.then(|| {
        "That is what is there now; the step also covers what earlier steps put there.".into()
    })
}
