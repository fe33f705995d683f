//! Owners and modes.

use std::io::{self, Write};

use sysknife_catalogue::step::tree::{TreeStep, Work};
use sysknife_catalogue::tree::{Grant, Record};

use super::{PASSES, Worker, changed, unless_missing};
use crate::host::files;
use crate::host::tree::{self, Held, Spot};

impl Worker<'_> {
    pub(super) fn permit(&mut self, step: &TreeStep) -> io::Result<()> {
        let Work::Permit {
            user,
            group,
            file_mode,
            folder_mode,
            deep,
        } = &step.work
        else {
            return Ok(());
        };
        let grant = Grant {
            uid: user.as_deref().map(files::user_id).transpose()?,
            gid: group.as_deref().map(files::group_id).transpose()?,
            // A mode that was meant for a folder must not make a file set-id.
            file_mode: file_mode.map(|mode| mode & !0o6000),
            folder_mode: *folder_mode,
        };
        // Whatever is renamed or created during one pass is found by the next.
        for pass in 0..=PASSES {
            let (tree, found) = self.survey(&step.path, *deep)?;
            let (spot, top) = found.ok_or(nix::Error::ENOENT)?;
            if !top.found.is_dir()
                && (*deep || !top.found.is_file() || top.item().exemption().is_some())
            {
                return Err(changed(&step.path));
            }
            let differing = tree
                .items
                .iter()
                .filter_map(|item| Some((item, grant.record(item)?)));
            let (open_to_change, exempt): (Vec<_>, Vec<_>) =
                differing.partition(|(item, _)| item.exemption().is_none());
            let records: Vec<_> = open_to_change
                .into_iter()
                .map(|(_, record)| record)
                .collect();
            if records.is_empty() || pass == PASSES {
                self.remarks.extend(tree.remark_on_exempt(exempt.len()));
                self.remark_on_missed(records.len(), &step.path);
                break;
            }
            self.carry_out_records(&step.path, &spot, &top, &records)?;
        }
        Ok(())
    }

    pub(super) fn restore(&mut self, path: &str, kept: &str) -> io::Result<()> {
        let records = unless_missing(tree::records(kept), path)?;
        let (_, Some((spot, top))) = self.survey(path, false)? else {
            return Ok(());
        };
        self.carry_out_records(path, &spot, &top, &records)
    }

    fn carry_out_records(
        &mut self,
        path: &str,
        spot: &Spot,
        top: &Held,
        records: &[Record],
    ) -> io::Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        if !self.reversing {
            let way_back: Vec<_> = records.iter().map(Record::reversed).collect();
            let kept = self.keep("json", |mut file| {
                file.write_all(&serde_json::to_vec(&way_back)?)
            })?;
            self.remember_tree(TreeStep::new(path, Work::Restore { kept }))?;
        }
        // Folders come after what is in them, so a new owner cannot get in while that is still to do.
        for record in records.iter().rev() {
            let located = top.locate(record.name())?;
            let (spot, entry) = match &located {
                Some((spot, entry)) => (spot, entry),
                None if record.name().as_os_str().is_empty() => (spot, top),
                None => continue,
            };
            let item = entry.item();
            if item.permissions != record.to && record.fits(&item) && spot.is_only_name_of(entry)? {
                self.acted = true;
                entry.set_permissions(record.to)?;
                if entry.permissions_now()? != record.to {
                    return Err(io::Error::other(
                        "its file system does not store the owner or the mode",
                    ));
                }
            }
        }
        if top.found.is_dir() {
            top.sync()
        } else {
            spot.folder.sync()
        }
    }
}
