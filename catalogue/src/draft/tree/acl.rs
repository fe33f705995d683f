//! Access control lists.

use std::collections::{BTreeSet, HashMap};

use super::permissions::NEW_ID;
use super::{Draft, caveat, missing, mounts_left, require_kind, sample, tally};
use crate::path_risk::{self, Effect};
use crate::step::tree::{TreeStep, Work};
use crate::text::word;
use crate::tree::acl::{AclChange, AclRecord, Acls, READ, Subject, WRITE};
use crate::tree::{Item, Tree};
use crate::{EntryKind, Refusal, Result, Risk, Tag};

impl Draft<'_> {
    /// Makes `change` to the lists of `path`, and with `deep` to those of all below it.
    pub fn change_acls(&mut self, path: &str, change: AclChange, deep: bool) -> Result<()> {
        let id = self.id_of(&change)?;
        let tree = self.survey(path, deep)?;
        let may_differ = self.may_differ(&tree.path);
        let is_inherited = change.grant.is_some_and(|grant| grant.is_inherited);
        match tree.top() {
            None if !may_differ => return Err(missing(&tree.path)),
            Some(top) if top.kind == EntryKind::Link => {
                return Err(Refusal::invalid(
                    format!("{} is a link, which has no ACL", word(&tree.path)),
                    "name the path that it leads to",
                ));
            }
            Some(_) if is_inherited => {
                require_kind(&tree, EntryKind::Directory, "leave `default` out")?;
            }
            Some(top) => {
                if let Some(why) = top.exemption() {
                    return Err(Refusal::invalid(
                        format!("{} is not changed in place: {why}", word(&tree.path)),
                        "make a separate file with file.copy or file.write",
                    ));
                }
            }
            None => {}
        }

        let differing = tree
            .items
            .iter()
            .filter_map(|item| Some((item, change.record(id, item)?)));
        let (changes, exempt): (Vec<_>, Vec<_>) =
            differing.partition(|(item, _)| item.exemption().is_none());
        tree.refuse_locked(changes.iter().map(|(item, _)| *item))?;

        let place = if deep { "in all of" } else { "on" };
        let mut lines = vec![format!(
            "Change the ACL {place} {}, which changes {}",
            word(&tree.path),
            tally(changes.iter().map(|(item, _)| *item))
        )];
        lines.extend(self.acl_transitions(&tree, &changes, &change.account));
        lines.extend(mounts_left(&tree));
        lines.extend(caveat(may_differ));
        let left = exempt.iter().map(|(item, _)| {
            let why = item.exemption().unwrap_or_default();
            format!("{} ({why})", word(&tree.path_of(&item.name)))
        });
        for line in sample(left) {
            self.note(format!("Left as it is: {}", line.trim_start()));
        }

        let pending = may_differ || !changes.is_empty();
        if pending {
            self.weigh_acls(&tree, &changes)?;
        } else {
            self.part.record.remark = tree.remark_on_exempt_acls(exempt.len());
        }
        if may_differ && change.grant.is_some() {
            self.add_weight(path_risk::of_opening(
                &tree.path,
                "What earlier steps put there may be for root alone, and this opens it too.",
            ));
            self.weigh(Effect::UnknownContent, [tree.path.clone()]);
            self.guard_homes(&tree.path)?;
        }
        let step = TreeStep {
            pending,
            pin: Some(tree.names()),
            ..TreeStep::new(&tree.path, Work::ChangeAcls { change, deep })
        };
        self.add_tree(step, lines)
    }

    pub(super) fn replay_acls(&mut self, step: &TreeStep, kept: &str) -> Result<()> {
        self.require_kept(kept, &step.path)?;
        let records = self.inspector.kept_acls(kept)?;
        let goes_below = |record: &AclRecord| {
            !record.name().as_os_str().is_empty() || record.from.default != record.to.default
        };
        let tree = self.survey(&step.path, records.iter().any(goes_below))?;
        let is_touched = self.is_touched(&tree.path);

        let mut unrecorded: HashMap<_, _> =
            tree.items.iter().map(|item| (&*item.name, item)).collect();
        let mut changes = Vec::new();
        let mut altered = Vec::new();
        for record in &records {
            // What has been deleted since needs no ACL.
            let Some(item) = unrecorded.remove(record.name()) else {
                continue;
            };
            let path = tree.path_of(&item.name);
            // What an earlier step puts back cannot be judged yet.
            if record.fits(item) || self.files.contains_key(&path) {
                changes.push((item, record.clone()));
            } else if item.acls() != record.to {
                altered.push(format!("{} has another ACL, mode or owner", word(&path)));
            }
        }
        if !altered.is_empty() {
            let detail = sample(altered.into_iter()).join("\n");
            return Err(Refusal::changed(word(&tree.path)).with_detail(detail));
        }
        changes.retain(|(item, record)| is_touched || item.acls() != record.to);

        let mut lines = vec![format!(
            "Put back the ACLs in {}, which changes {}",
            word(&tree.path),
            tally(changes.iter().map(|(item, _)| *item))
        )];
        lines.extend(self.acl_transitions(&tree, &changes, ""));
        let heirs = count_heirs(&records, unrecorded.into_values());
        if heirs > 0 {
            self.part.record.remains.push(format!(
                "{heirs} other file(s) in {} have such an entry too, as new ones inherit it; \
                 acl.revoke takes it away",
                word(&tree.path)
            ));
        }
        self.weigh_acls(&tree, &changes)?;
        let pending = is_touched || !changes.is_empty();
        self.add_tree(
            TreeStep {
                pending,
                ..step.clone()
            },
            lines,
        )
    }

    pub(in crate::draft) fn lets_requester_write(&self, change: &AclChange) -> bool {
        let is_for_requester = if change.is_group {
            let gid = self.inspector.group_id(&change.account);
            let name = gid.map(|gid| self.inspector.owner(0, gid).group);
            self.requester_is_in(name.as_ref().unwrap_or(&change.account))
        } else {
            self.is_requester(&change.account)
        };
        is_for_requester && change.grant.is_some_and(|grant| grant.on_data & WRITE != 0)
    }

    fn id_of(&self, change: &AclChange) -> Result<u32> {
        let (id, kind) = if change.is_group {
            (self.inspector.group_id(&change.account), "group")
        } else {
            (self.inspector.user_id(&change.account), "user")
        };
        match id {
            Some(id) => Ok(id),
            None if !self.is_idle() => Ok(NEW_ID),
            None => Err(Refusal::invalid(
                format!("there is no {kind} {}", word(&change.account)),
                "check the name, or create it in an earlier step; a deleted account is named by its number",
            )),
        }
    }

    fn weigh_acls(&mut self, tree: &Tree, changes: &[(&Item, AclRecord)]) -> Result<()> {
        self.rate(Risk::Medium);
        let mut lets_write = false;
        for (item, record) in changes {
            let path = tree.path_of(&item.name);
            let gained = record.gained();
            if gained != 0 {
                self.tag(Tag::GrantsAccess);
            }
            if gained & READ != 0 && item.is_private() {
                let warning = "This lets others read what is private now.";
                self.add_weight(path_risk::of_opening(&path, warning));
                self.weigh(Effect::Permissions, [path.clone()]);
            }
            if gained & WRITE != 0 {
                lets_write = true;
                self.weigh(Effect::UnknownContent, [path.clone()]);
                if item.permissions.uid == 0 {
                    let warning = "This lets others rewrite files of root's.";
                    self.add_weight(path_risk::of_opening(&path, warning));
                }
            }
            self.leave_unknown(path);
        }
        if lets_write {
            // The mask shows as the group's bits, and sshd ignores the keys in a home that a group can write to.
            self.guard_homes(&tree.path)?;
        }
        Ok(())
    }

    /// A line for each kind of change, since most files of a tree get the same one.
    fn acl_transitions(
        &self,
        tree: &Tree,
        changes: &[(&Item, AclRecord)],
        new_account: &str,
    ) -> Vec<String> {
        const MAX_KINDS: usize = 100;
        let mut kinds: Vec<(&AclRecord, usize)> = Vec::new();
        let mut others = 0;
        for (_, record) in changes {
            let alike = kinds
                .iter()
                .position(|(first, _)| first.from == record.from && first.to == record.to);
            match alike {
                Some(index) => kinds[index].1 += 1,
                None if kinds.len() < MAX_KINDS => kinds.push((record, 0)),
                None => others += 1,
            }
        }

        let name = |subject| match subject {
            Subject::User(NEW_ID) | Subject::Group(NEW_ID) => new_account.to_owned(),
            Subject::User(uid) => self.inspector.owner(uid, 0).user,
            Subject::Group(gid) => self.inspector.owner(0, gid).group,
            _ => String::new(),
        };
        let mut lines = sample(kinds.iter().map(|(record, more)| {
            let path = word(&tree.path_of(record.name()));
            let difference = difference(&record.from, &record.to, &name);
            match more {
                0 => format!("{path}: {difference}"),
                _ => format!("{path} and {more} alike: {difference}"),
            }
        }));
        if others > 0 {
            lines.push(format!("  and {others} files with yet other lists"));
        }
        lines
    }
}

/// Such as `-mask::r-- +user:bob:rw- +mask::rw-`.
fn difference(from: &Acls, to: &Acls, name: &dyn Fn(Subject) -> String) -> String {
    let old = from.entries(name);
    let new = to.entries(name);
    let gone = old.iter().filter(|entry| !new.contains(entry));
    let added = new.iter().filter(|entry| !old.contains(entry));
    let mut words: Vec<_> = gone.map(|entry| format!("-{entry}")).collect();
    words.extend(added.map(|entry| format!("+{entry}")));
    words.join(" ")
}

/// How many of `others` name an account whose default entry `records` take away.
fn count_heirs<'i>(records: &[AclRecord], others: impl Iterator<Item = &'i Item>) -> usize {
    let mut withdrawn = BTreeSet::new();
    for AclRecord { from, to, .. } in records {
        let stays = |subject| {
            to.default
                .iter()
                .any(|acl| acl.effective(subject).is_some())
        };
        let named = from.default.iter().flat_map(|acl| acl.subjects());
        withdrawn.extend(named.filter(|subject| subject.is_named() && !stays(*subject)));
    }
    others
        .filter_map(|item| item.stored_acls.access.as_ref())
        .filter(|acl| acl.subjects().any(|subject| withdrawn.contains(&subject)))
        .count()
}
