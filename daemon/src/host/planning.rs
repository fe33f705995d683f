//! The host as a plan sees it: with root's eyes, while keeping track of what the requester could not have seen.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::{Gid, Uid};
use rustix::fs::{Access, AtFlags, CWD, accessat};
use rustix::io::Errno;
use sysknife_base::{Refusal, Result, text};
use sysknife_catalogue::tree::acl::AclRecord;
use sysknife_catalogue::tree::{Archive, Record, Seen, Tree};
use sysknife_catalogue::{
    Command, Host, Inspection, Inspector, Node, Owner, Pinned, Rights, Standing, own,
};

use super::path::{reach, resolve};
use super::{Machine, OwnFiles, Reader, file_error, files, kind, pinned, rights, tree};
use crate::caller::Credentials;
use crate::config::Config;

pub struct Planning<'a> {
    root: Machine<'a>,
    own: &'a OwnFiles,
    /// What the requester can change goes by this.
    requester: &'a Credentials,
    /// What they can see goes by this.
    reader: Reader<'a>,
    config: &'a Config,
    default_owner: Owner,
}

impl<'a> Planning<'a> {
    pub fn new(own: &'a OwnFiles, reader: Reader<'a>, config: &'a Config) -> Self {
        let default_owner = Owner {
            user: files::user_name(Uid::effective().as_raw()),
            group: files::group_name(Gid::effective().as_raw()),
        };
        Self {
            root: Machine::new(own, reader, Rights::Root),
            own,
            requester: reader.user,
            reader,
            config,
            default_owner,
        }
    }

    /// None if the requester may not. Where reads need approval, they may see no file at all.
    fn as_requester<T>(&self, work: impl FnOnce() -> io::Result<T>) -> Option<io::Result<T>> {
        let result = rights::as_user(self.reader.rights(), work);
        let is_denied =
            matches!(&result, Err(error) if error.kind() == ErrorKind::PermissionDenied);
        if is_denied || self.config.approval.reads {
            return None;
        }
        Some(result)
    }

    /// Runs `look` with the requester's rights, or else with root's. Also returns whether the requester's sufficed.
    fn as_requester_or_root<T>(&self, look: impl Fn() -> io::Result<T>) -> (io::Result<T>, bool) {
        match self.as_requester(&look) {
            Some(seen) => (seen, true),
            None => (look(), false),
        }
    }

    /// Refuses a path that is one of the daemon's own files, or a link to one.
    fn refuse_own(&self, path: &str) -> Result<()> {
        for follow_last in [false, true] {
            if let Ok(resolved) = resolve(path, follow_last) {
                self.own.refuse_inside(&resolved.path)?;
            }
        }
        Ok(())
    }

    /// As `refuse_own`, but only as far as the requester can follow `path`. Returns where it leads, if they can tell.
    fn refuse_own_in_sight(&self, path: &str) -> Result<Option<String>> {
        // Its spelling gives nothing away, even below a folder that they cannot enter.
        if own::is_installed_path(path) && !path.contains("/..") {
            return Err(Refusal::protected(text::word(path)));
        }
        if self.reader.require_rights().is_err() {
            return Ok(None);
        }
        let ends = rights::as_user(self.reader.rights(), || {
            Ok([false, true].map(|last| reach(path, last)))
        });
        let ends = ends.map_err(|error| file_error(path, &error))?;
        if self.reader.is_kept_from_the_way_to(path) {
            return Ok(None);
        }
        for (real, _) in &ends {
            self.own.refuse_inside(real)?;
        }
        Ok(ends
            .iter()
            .all(|(_, is_closed)| !is_closed)
            .then(|| ends[0].0.clone()))
    }
}

impl Inspector for Planning<'_> {
    fn as_root(&self) -> &dyn Host {
        &self.root
    }

    fn inspect(&self, path: &str) -> Result<Inspection> {
        let in_sight = self.refuse_own_in_sight(path)?.is_some();
        if let Err(refusal) = self.refuse_own(path) {
            return Ok(Inspection {
                found: Err(refusal),
                public: false,
            });
        }
        let look = || {
            let resolved = resolve(path, false)?;
            // Merely reading some of these has an effect.
            if ["/proc", "/sys"]
                .iter()
                .any(|folder| own::is_within(&resolved.path, folder))
            {
                return Err(io::Error::other(
                    "it belongs to the kernel, whose parameters sysctl.set changes",
                ));
            }
            Ok((files::load(&resolved.path)?, resolved))
        };
        // What counts as public is what the requester's own rights have just fetched, so no race can blur the two.
        let (seen, public) = self.as_requester_or_root(look);
        let is_closed =
            matches!(&seen, Ok((_, resolved)) if self.reader.is_kept_from(&resolved.path));
        let found = seen
            .map_err(|error| file_error(path, &error))
            .and_then(|(node, resolved)| {
                self.own.refuse_inside(&resolved.path)?;
                if matches!(node, Node::Directory { .. } | Node::Link { .. }) {
                    self.own.refuse_above(&resolved.path)?;
                }
                Ok((resolved.trusted()?, node))
            });
        Ok(Inspection {
            found,
            public: public && in_sight && !is_closed,
        })
    }

    fn survey(&self, path: &str, deep: bool) -> Result<Seen<Tree>> {
        let in_sight = self.refuse_own_in_sight(path)?;
        if let Some(real) = &in_sight {
            self.own.refuse_above(real)?;
        }
        if let Err(refusal) = self.refuse_own(path) {
            return Ok(Seen {
                found: Err(refusal),
                public: false,
            });
        }
        let ours = self.own.identities();
        let look = || {
            let real = resolve(path, false)?.trusted().map_err(io::Error::other)?;
            Ok(tree::survey(&real, deep, &ours)?.0)
        };
        let (seen, public) = self.as_requester_or_root(look);
        let is_closed = seen.as_ref().is_ok_and(|found| {
            self.reader.is_kept_from(&found.path)
                || deep && self.reader.is_kept_from_part_of(&found.path)
        });
        let found = seen
            .map_err(|error| tree::error(path, error))
            .and_then(|mut found| {
                self.own
                    .refuse_inside(&found.path)
                    .and_then(|()| self.own.refuse_above(&found.path))?;
                // Only root can read it.
                found.origin = tree::Spot::open(&found.path)
                    .ok()
                    .and_then(|spot| spot.hold().ok()??.origin());
                Ok(found)
            });
        Ok(Seen {
            found,
            public: public && in_sight.is_some() && !is_closed,
        })
    }

    fn archive(&self, path: &str) -> Result<Seen<Archive>> {
        self.refuse_own(path)?;
        let open = || tree::archive::open(path);
        let (opened, public) = self.as_requester_or_root(open);
        let found = opened.and_then(|file| tree::archive::examine(path, file));
        Ok(Seen {
            found: found.map_err(|error| tree::error(path, error)),
            public: public && !self.reader.is_kept_from(path),
        })
    }

    fn pin(&self, path: &str, reader: Option<&Command>) -> Result<Seen<(Pinned, String)>> {
        self.refuse_own(path)?;
        let (opened, public) = self.as_requester_or_root(|| pinned::open(path));
        let found = opened.and_then(|file| {
            let pinned = pinned::pin(path, &file)?;
            let report = match reader {
                Some(reader) => tree::archive::read_unapproved(reader.clone(), file)?,
                None => String::new(),
            };
            Ok((pinned, report))
        });
        Ok(Seen {
            found: found.map_err(|error| tree::error(path, error)),
            public: public && !self.reader.is_kept_from(path),
        })
    }

    fn has_kept(&self, kept: &str) -> bool {
        Path::new(kept).is_file()
    }

    fn kept_records(&self, kept: &str) -> Result<Vec<Record>> {
        tree::records(kept).map_err(|error| crate::store::unusable(kept.as_ref(), &error))
    }

    fn kept_acls(&self, kept: &str) -> Result<Vec<AclRecord>> {
        tree::records(kept).map_err(|error| crate::store::unusable(kept.as_ref(), &error))
    }

    fn user_id(&self, name: &str) -> Option<u32> {
        files::user_id(name).ok()
    }

    fn group_id(&self, name: &str) -> Option<u32> {
        files::group_id(name).ok()
    }

    fn owner(&self, uid: u32, gid: u32) -> Owner {
        files::owner(uid, gid)
    }

    fn permit_reading(&self, path: &str) -> Result<()> {
        let refuse_secret = |()| {
            resolve(path, true).map_or(Ok(()), |resolved| {
                self.own.refuse_secret(resolved.path.as_ref())
            })
        };
        // The requester may not be allowed to know where it leads.
        self.refuse_own(path)
            .and_then(refuse_secret)
            .map_err(|_| Refusal::protected(text::word(path)))
    }

    fn permit_creating(&self, path: &str) -> Result<()> {
        self.own.refuse_above(path)
    }

    fn requester_can_read(&self, path: &str) -> bool {
        let may_read = || Ok(accessat(CWD, path, Access::READ_OK, AtFlags::EACCESS)?);
        !self.reader.is_kept_from_the_way_to(path) && self.as_requester(may_read).is_some()
    }

    fn requester_is_confined(&self) -> bool {
        self.reader.is_confined
    }

    fn unprivileged_requester(&self) -> Option<u32> {
        rights::differ(self.requester).then_some(self.requester.uid)
    }

    fn requester_is_in(&self, group: &str) -> bool {
        let Ok(Some(record)) = nix::unistd::Group::from_name(group) else {
            return self
                .group_id(group)
                .is_some_and(|gid| self.requester.groups.contains(&gid));
        };
        // A membership that is newer than the requester's login counts from their next one.
        let name = self.owner(self.requester.uid, record.gid.as_raw()).user;
        self.requester.groups.contains(&record.gid.as_raw()) || record.mem.contains(&name)
    }

    fn standing(&self, path: &str) -> Option<Standing> {
        let found = Path::new(path).symlink_metadata().ok()?;
        let may_write = || match accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS) {
            // The daemon's own sandbox makes /etc and the homes read-only. The kernel says so only if the rights suffice.
            Ok(()) | Err(Errno::ROFS) => Ok(true),
            Err(_) => Ok(false),
        };
        // An ACL that lets anyone else write shows in the group's bits.
        let is_shared = found.mode() & 0o022 != 0 && !found.is_symlink();
        Some(Standing {
            kind: kind(&found),
            mode: found.mode() & 0o7777,
            target: std::fs::read_link(path)
                .ok()
                .map(|target| target.to_string_lossy().into_owned()),
            writing_group: (is_shared && found.mode() & 0o020 != 0)
                .then(|| self.owner(found.uid(), found.gid()).group),
            is_own: found.uid() == self.requester.uid,
            is_writable: is_shared && rights::as_user(self.requester, may_write).unwrap_or(true),
        })
    }

    fn is_folder(&self, path: &str) -> bool {
        Path::new(path)
            .symlink_metadata()
            .is_ok_and(|found| found.is_dir())
    }

    fn default_owner(&self) -> &Owner {
        &self.default_owner
    }

    fn is_own_account(&self, name: &str) -> bool {
        let Config {
            socket_group,
            approval,
            audit,
            ..
        } = self.config;
        own::ACCOUNTS.contains(&name)
            || [
                &**socket_group,
                &approval.approver_group,
                &audit.reader_group,
            ]
            .contains(&name)
            || self.config.policy.names_group(name)
    }
}
