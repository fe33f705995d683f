//! Access control lists.

use std::io::{self, Write};

use sysknife_catalogue::step::tree::{TreeStep, Work};
use sysknife_catalogue::tree::acl::{AclChange, AclRecord};

use super::{PASSES, Worker, changed, unless_missing};
use crate::host::files;
use crate::host::tree::{self, Held, Spot};

impl Worker<'_> {
    pub(super) fn change_acls(
        &mut self,
        path: &str,
        change: &AclChange,
        deep: bool,
    ) -> io::Result<()> {
        let id = if change.is_group {
            files::group_id(&change.account)?
        } else {
            files::user_id(&change.account)?
        };
        // Whatever is renamed or created during one pass is found by the next.
        for pass in 0..=PASSES {
            let (tree, found) = self.survey(path, deep)?;
            let (spot, top) = found.ok_or(nix::Error::ENOENT)?;
            if top.found.is_symlink() || top.item().exemption().is_some() {
                return Err(changed(path));
            }
            let mut records = Vec::new();
            let mut exempt = 0;
            for item in &tree.items {
                match change.record(id, item) {
                    Some(_) if item.exemption().is_some() => exempt += 1,
                    record => records.extend(record),
                }
            }
            if records.is_empty() || pass == PASSES {
                self.remarks.extend(tree.remark_on_exempt_acls(exempt));
                self.remark_on_missed(records.len(), path);
                break;
            }
            self.set_acls(path, &spot, &top, &records)?;
        }
        Ok(())
    }

    pub(super) fn restore_acls(&mut self, path: &str, kept: &str) -> io::Result<()> {
        let records = unless_missing(tree::records(kept), path)?;
        match self.survey(path, false)? {
            (_, Some((spot, top))) => self.set_acls(path, &spot, &top, &records),
            (_, None) => Ok(()),
        }
    }

    fn set_acls(
        &mut self,
        path: &str,
        spot: &Spot,
        top: &Held,
        records: &[AclRecord],
    ) -> io::Result<()> {
        if !self.reversing {
            let way_back: Vec<_> = records.iter().map(AclRecord::reversed).collect();
            let kept = self.keep("json", |mut file| {
                file.write_all(&serde_json::to_vec(&way_back)?)
            })?;
            self.remember_tree(TreeStep::new(path, Work::RestoreAcls { kept }))?;
        }
        // Folders come after what is in them, so that nobody new gets in while that is still to do.
        for record in records.iter().rev() {
            let located = top.locate(record.name())?;
            let (spot, entry) = match &located {
                Some((spot, entry)) => (spot, entry),
                None if record.name().as_os_str().is_empty() => (spot, top),
                None => continue,
            };
            let item = entry.item();
            if item.acls() != record.to && record.fits(&item) && spot.is_only_name_of(entry)? {
                self.acted = true;
                entry.set_acls(&record.to)?;
            }
        }
        if top.found.is_dir() {
            top.sync()
        } else {
            spot.folder.sync()
        }
    }
}
