//! Packing and unpacking.

use super::{
    Draft, caveat, largest, missing, mounts_left, refuse_settings, require_kind, sample, taken,
    tally, tally_of,
};
use crate::Tag;
use crate::own::is_within;
use crate::path_risk::Effect;
use crate::step::Access;
use crate::step::tree::{TreeStep, Work};
use crate::text::{size, word};
use crate::tree::{Archive, Compression, Item, Tree, first_difference, members};
use crate::{EntryKind, Program, Refusal, Result, Risk};

impl Draft<'_> {
    /// Packs the folder `path` into the new tar file `archive`.
    pub fn pack(&mut self, path: &str, archive: &str) -> Result<()> {
        self.require(Program::Tar)?;
        if let Some(compression) = Compression::of_name(archive) {
            self.require(compression.program)?;
        }
        let target = self.survey(archive, false)?;
        let archive = &target.path;
        let is_freed = self.is_touched(&target.path);
        refuse_settings(archive)?;
        if target.top().is_none() {
            self.make_parents(archive)?;
        }
        let tree = self.survey(path, true)?;
        require_kind(
            &tree,
            EntryKind::Directory,
            "name the folder itself, or use file.copy",
        )?;
        if is_within(archive, &tree.path) {
            return Err(Refusal::invalid(
                "the archive would lie in the folder that it holds",
                "put it elsewhere",
            ));
        }
        let step = TreeStep::new(
            &tree.path,
            Work::Pack {
                archive: archive.clone(),
            },
        );
        let may_differ = self.may_differ(&tree.path);
        match (tree.top(), target.top()) {
            (None, _) if !may_differ => return Err(missing(&tree.path)),
            (_, Some(_)) if !is_freed && target.origin != Some(tree.contents().to_string()) => {
                return Err(taken(archive));
            }
            (_, Some(_)) if !is_freed && !may_differ => return self.add_idle(step),
            _ => {}
        }
        let from = word(&tree.path);
        let to = word(archive);
        let mut lines = vec![format!(
            "Pack {from} into {to}, which only root can read: {}",
            tally(&tree.items)
        )];
        lines.extend(largest(&tree, &tree.items));
        lines.extend(mounts_left(&tree));
        lines.extend(caveat(may_differ));
        if may_differ
            || tree.items.iter().any(Item::is_private)
            || !self.inspector.requester_can_read(&tree.path)
        {
            self.rate(Risk::Medium);
            self.note(
                "The archive may hold what not everyone may read. Whoever is later given it can read all of that.",
            );
        }
        self.weigh(Effect::Lines(&[]), [archive.clone()]);
        self.leave_unknown(archive.clone());
        self.add_tree(step, lines)
    }

    /// Unpacks `archive` into the new folder `path`. `owner.mode` is not used.
    pub fn unpack(
        &mut self,
        archive: &str,
        path: &str,
        owner: Access,
        strip: bool,
        outside_links: bool,
    ) -> Result<()> {
        self.require(Program::Tar)?;
        let target = self.survey(path, false)?;
        let path = &target.path;
        let is_freed = self.is_touched(&target.path);
        refuse_settings(path)?;
        let source = self.survey(archive, false)?;
        if self.is_touched(&source.path) {
            return Err(Refusal::invalid(
                format!(
                    "{} depends on an earlier step in a way that cannot be previewed",
                    word(&source.path)
                ),
                "unpack it in a second plan",
            ));
        }
        if target.top().is_none() || is_freed {
            self.make_parents(path)?;
            self.leave_unknown(path.clone());
            self.uncertain = true;
        }
        let seen = self.inspector.archive(&source.path)?;
        self.part.sealed |= !seen.public;
        let archive = seen.found?;
        let members = members(&archive.listing, strip, outside_links)?;
        let default = self.inspector.default_owner().clone();
        let user = owner.user.unwrap_or(default.user);
        let group = owner.group.unwrap_or(default.group);

        let count = tally_of(members.iter().map(|member| (member.kind, member.bytes)));
        let from = word(&archive.path);
        let to = word(path);
        let mut lines = vec![format!(
            "Unpack {from} into the new folder {to}, owned by {user}:{group}: {count}"
        )];
        let files: Vec<_> = members
            .iter()
            .filter(|member| member.kind != EntryKind::Directory)
            .collect();
        lines.extend(sample(
            files
                .iter()
                .map(|file| format!("{} ({})", word(&file.name), size(file.bytes))),
        ));
        let links: Vec<_> = members
            .iter()
            .filter_map(|member| Some((&member.name, member.leads_to.as_ref()?)))
            .collect();
        lines.extend(sample(links.iter().map(|(name, target)| {
            format!("{} leads to {}", word(name), word(target))
        })));

        let Archive {
            path: archive,
            digest,
            ..
        } = archive;
        let work = Work::Unpack {
            archive,
            digest,
            strip_top_folder: strip,
            outside_links,
            user,
            group,
        };
        let step = TreeStep::new(path, work);
        if target.top().is_some() && !is_freed {
            if target.origin != Some(step.work.origin()) {
                return Err(taken(path));
            }
            if let Some(member) = first_difference(&members, &self.survey(path, true)?) {
                return Err(Refusal::invalid(
                    format!(
                        "{to} was unpacked from this archive, but {} in it has changed since",
                        word(&member.name)
                    ),
                    "unpack into another folder, or move this one away in an earlier step",
                ));
            }
            return self.add_idle(step);
        }
        self.rate(Risk::Medium);
        self.note("The content of the files is not shown; it can include programs.");
        if !links.is_empty() {
            self.warn_of(Tag::GrantsAccess, "Links lead out of the folder, so whatever serves or runs it can reach other files.");
        }
        if !seen.public {
            self.warn_of(
                Tag::ReadsPrivateData,
                "The requester cannot read the archive, and may be able to read what is unpacked.",
            );
        }
        self.weigh_new(
            members
                .iter()
                .map(|member| format!("{path}/{}", member.name)),
        )?;
        self.add_tree(step, lines)
    }

    pub(super) fn replay_drop_archive(
        &mut self,
        step: &TreeStep,
        found: &Tree,
        source: &str,
        of: u64,
    ) -> Result<()> {
        if !self.is_touched(&found.path) {
            if found.top().is_none() {
                return self.add_idle(step.clone());
            }
            if found.top().map(|top| top.bytes) != step.pin
                || found
                    .origin
                    .as_ref()
                    .is_some_and(|origin| *origin != of.to_string())
            {
                return Err(Refusal::changed(word(&found.path))
                    .with_detail("It is not the archive that was made."));
            }
        }
        self.leave_absent(found.path.clone());
        let archive = word(&found.path);
        let source = word(source);
        let line = format!(
            "Delete {archive} if {source} still holds the same; otherwise it may be the only copy, and stays"
        );
        self.add_tree(step.clone(), vec![line])
    }
}
