//! Owners and modes.

use std::collections::HashMap;

use super::{Draft, caveat, missing, mounts_left, require_kind, sample, tally};
use crate::Tag;
use crate::path_risk::Effect;
use crate::step::Access;
use crate::step::tree::{TreeStep, Work};
use crate::text::word;
use crate::tree::{Grant, Item, Permissions, Record, Tree};
use crate::{EntryKind, Refusal, Result, Risk, path_risk};

/// Stands for the id of an account that an earlier step creates, and that owns nothing yet.
pub(super) const NEW_ID: u32 = u32::MAX;

impl Draft<'_> {
    /// Sets the owner and mode of `path`, and with `deep` of all below it. `access.mode` is for files.
    pub fn permit(
        &mut self,
        path: &str,
        access: Access,
        folder_mode: Option<u32>,
        deep: bool,
    ) -> Result<()> {
        let Access {
            mode: file_mode,
            user,
            group,
        } = access;
        let tree = self.survey(path, deep)?;
        let may_differ = self.may_differ(&tree.path);
        match tree.top() {
            None if !may_differ => return Err(missing(&tree.path)),
            Some(_) if deep => require_kind(
                &tree,
                EntryKind::Directory,
                "use file.permissions, or name the folder",
            )?,
            Some(top) if top.kind != EntryKind::Directory => {
                require_kind(&tree, EntryKind::File, "name the file or the folder itself")?;
                if let Some(why) = top.exemption() {
                    return Err(Refusal::invalid(
                        format!("{} is not changed in place: {why}", word(&tree.path)),
                        "make a separate file with file.copy or file.write",
                    ));
                }
            }
            _ => {}
        }
        let uid = user
            .as_ref()
            .map(|user| self.inspector.user_id(user).unwrap_or(NEW_ID));
        let gid = group
            .as_ref()
            .map(|group| self.inspector.group_id(group).unwrap_or(NEW_ID));
        let grant = Grant {
            uid,
            gid,
            file_mode,
            folder_mode,
        };
        let differing = tree
            .items
            .iter()
            .filter_map(|item| Some((item, grant.record(item)?)));
        let (changes, exempt): (Vec<_>, Vec<_>) =
            differing.partition(|(item, _)| item.exemption().is_none());
        tree.refuse_locked(changes.iter().map(|(item, _)| *item))?;
        let pending = may_differ || !changes.is_empty() || [uid, gid].contains(&Some(NEW_ID));

        let mut wanted = Vec::new();
        if let Some(user) = &user {
            wanted.push(format!("owner {user}"));
        }
        if let Some(group) = &group {
            wanted.push(format!("group {group}"));
        }
        if deep && let Some(mode) = file_mode {
            wanted.push(format!("file mode {mode:04o}"));
        }
        if let Some(mode) = folder_mode {
            let name = if deep { "folder mode" } else { "mode" };
            wanted.push(format!("{name} {mode:04o}"));
        }
        let wanted = wanted.join(", ");
        let place = if deep { "in all of" } else { "on" };
        let count = tally(changes.iter().map(|(item, _)| *item));
        let mut lines = vec![format!(
            "Set {wanted} {place} {}, which changes {count}",
            word(&tree.path)
        )];
        lines.extend(self.transitions(&tree, &changes));
        lines.extend(mounts_left(&tree));
        lines.extend(caveat(may_differ));
        let left = exempt.iter().map(|(item, _)| {
            format!(
                "{} ({})",
                word(&tree.path_of(&item.name)),
                item.exemption().unwrap_or_default()
            )
        });
        for line in sample(left) {
            self.note(format!("Left as it is: {}", line.trim_start()));
        }

        if pending {
            self.rate(if deep { Risk::Medium } else { Risk::Low });
            self.weigh(Effect::Permissions, [tree.path.clone()]);
            // sshd ignores the keys in a home that others can write to.
            self.guard_homes(&tree.path)?;
            self.weigh_changes(&tree, &changes);
            self.weigh_grant(&tree.path, &grant, may_differ);
        } else {
            self.part.record.remark = tree.remark_on_exempt(exempt.len());
        }
        let step = TreeStep::new(
            &tree.path,
            Work::Permit {
                user,
                group,
                file_mode,
                folder_mode,
                deep,
            },
        );
        self.add_tree(
            TreeStep {
                pending,
                pin: Some(tree.names()),
                ..step
            },
            lines,
        )
    }

    pub(super) fn replay_restore(&mut self, step: &TreeStep, kept: &str) -> Result<()> {
        self.require_kept(kept, &step.path)?;
        let records = self.inspector.kept_records(kept)?;
        let deep = records
            .iter()
            .any(|record| !record.name().as_os_str().is_empty());
        let tree = self.survey(&step.path, deep)?;
        let is_touched = self.is_touched(&tree.path);
        let items: HashMap<_, _> = tree.items.iter().map(|item| (&*item.name, item)).collect();
        // What has been deleted since needs no owner, and what an earlier step puts back cannot be judged yet.
        let found = records
            .iter()
            .filter_map(|record| Some((*items.get(record.name())?, record.clone())));
        let (changes, altered): (Vec<_>, Vec<_>) = found
            .filter(|(item, record)| item.permissions != record.to)
            .partition(|(item, record)| {
                record.fits(item) || self.files.contains_key(&tree.path_of(&item.name))
            });
        if !altered.is_empty() {
            let differences = altered.iter().map(|(item, record)| {
                let left = self.spelled(record.from);
                let now = self.spelled(item.permissions);
                let why = item
                    .exemption()
                    .map(|why| format!("; {why}"))
                    .unwrap_or_default();
                format!(
                    "{} was {left}, and is {now}{why}",
                    word(&tree.path_of(&item.name))
                )
            });
            return Err(
                Refusal::changed(word(&tree.path)).with_detail(sample(differences).join("\n"))
            );
        }
        let count = tally(changes.iter().map(|(item, _)| *item));
        let mut lines = vec![format!(
            "Put back owners and modes in {}, which changes {count}",
            word(&tree.path)
        )];
        lines.extend(self.transitions(&tree, &changes));
        lines.extend(caveat(is_touched));
        self.weigh_changes(&tree, &changes);
        self.add_tree(
            TreeStep {
                pending: is_touched || !changes.is_empty(),
                ..step.clone()
            },
            lines,
        )
    }

    /// Warns of what `grant` opens up, whatever is found below `path` now.
    fn weigh_grant(&mut self, path: &str, grant: &Grant, may_differ: bool) {
        let mode_bits = grant.file_mode.unwrap_or(0) | grant.folder_mode.unwrap_or(0);
        if mode_bits & 0o002 != 0 {
            self.warn_of(Tag::GrantsAccess, path_risk::OPEN_TO_ALL);
        }
        if !may_differ {
            return;
        }
        let changes_hands = [grant.uid, grant.gid]
            .into_iter()
            .flatten()
            .any(|id| id != 0);
        if changes_hands || mode_bits & 0o077 != 0 {
            let warning = "What earlier steps put there may be for root alone, and this can open it to others.";
            self.add_weight(path_risk::of_opening(path, warning));
        }
        self.leave_unknown(path.to_owned());
    }

    fn weigh_changes(&mut self, tree: &Tree, changes: &[(&Item, Record)]) {
        for (item, record) in changes {
            let path = tree.path_of(&item.name);
            self.weigh(Effect::Permissions, [path.clone()]);
            let weights = path_risk::of_handover(
                &path,
                item.kind == EntryKind::Directory,
                record.from,
                record.to,
            );
            for weight in weights {
                self.add_weight(weight);
            }
            self.leave_unknown(path);
        }
    }

    fn transitions(&self, tree: &Tree, changes: &[(&Item, Record)]) -> Vec<String> {
        sample(changes.iter().map(|(item, record)| {
            let from = self.spelled(item.permissions);
            let to = self.spelled(record.to);
            format!("{}: {from} → {to}", word(&tree.path_of(&item.name)))
        }))
    }

    fn spelled(&self, Permissions { uid, gid, mode }: Permissions) -> String {
        let owner = self.inspector.owner(uid, gid);
        let name = |id, name| {
            if id == NEW_ID {
                "(new)".to_owned()
            } else {
                name
            }
        };
        format!(
            "{}:{} {mode:04o}",
            name(uid, owner.user),
            name(gid, owner.group)
        )
    }
}
