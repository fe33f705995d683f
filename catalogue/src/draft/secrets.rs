//! Files whose text the requester composes, around values that the approver types.

use super::Draft;
use crate::step::Access;
use crate::text::word;
use crate::{Meta, Node, Quoting, Refusal, Result, own};

impl Draft<'_> {
    /// Has the approver type each of `names`, whose marks are in `content`. Returns `access` with the mode that the
    /// file gets, and refuses if the requester could then read the file.
    pub(crate) fn type_into(
        &mut self,
        path: &str,
        content: &str,
        names: &[&str],
        mut access: Access,
    ) -> Result<Access> {
        if names.is_empty() {
            return Ok(access);
        }
        if own::below_unit_folder(path).is_some() {
            return Err(Refusal::invalid(
                "systemd shows a unit's settings to every user, whatever the mode of its file",
                "put the secret into an environment file, with unit.set_environment",
            ));
        }
        for (index, name) in names.iter().enumerate() {
            if names[..index].contains(name) {
                return Err(Refusal::invalid(
                    format!("the secret {name} is given twice"),
                    "give each name once; its mark may stand in several places",
                ));
            }
            let mark = self.secret(name, Quoting::Plain);
            if !content.contains(&mark) {
                return Err(Refusal::invalid(
                    format!("the text has no place for the secret {name}"),
                    format!("write {mark} where its value is to stand"),
                ));
            }
        }
        // What the request alone shows is refused before a look at the file can seal the step.
        let owner = self.inspector.default_owner().clone();
        self.refuse_readable(path, &access.applied(None, 0o600, &owner))?;
        let existing = self.file(path)?;
        let meta = access.applied(existing.as_ref().and_then(Node::meta), 0o600, &owner);
        self.refuse_readable(path, &meta)?;
        access.mode = Some(meta.mode);
        Ok(access)
    }

    fn refuse_readable(&self, path: &str, meta: &Meta) -> Result<()> {
        let is_open_to_group = meta.mode & 0o070 != 0;
        let is_unprivileged = self.inspector.unprivileged_requester().is_some();
        let reader = if meta.mode & 0o007 != 0 {
            "every user"
        } else if self.is_requester(&meta.owner.user)
            || is_open_to_group && is_unprivileged && self.requester_is_in(&meta.owner.group)
        {
            "the requester"
        } else if is_open_to_group && self.may_have_acl(path, meta) {
            "whoever its ACL names"
        } else {
            return Ok(());
        };
        Err(Refusal::invalid(
            format!(
                "{} would hold a secret, and {reader} could read it ({meta})",
                word(path)
            ),
            "give it the mode \"0600\", and root or the service's account as its owner",
        ))
    }

    /// With an ACL, the group's bits also apply to the users and groups that it names.
    fn may_have_acl(&self, path: &str, meta: &Meta) -> bool {
        let has_acl = |meta: &Meta| {
            meta.attributes
                .keys()
                .any(|name| name.starts_with("system.posix_acl"))
        };
        // A folder that the plan makes inherits from the nearest one that exists.
        let mut folders = std::path::Path::new(path).ancestors().skip(1);
        let nearest = folders.find_map(|folder| {
            let inspection = self
                .inspector
                .inspect(&format!("{}/.", folder.display()))
                .ok()?;
            inspection.found.ok()?.1.meta().cloned()
        });
        has_acl(meta) || nearest.as_ref().is_some_and(has_acl)
    }
}
