//! The real machine behind the catalogue's traits.

mod acl;
pub mod domain;
mod excerpt;
pub mod files;
mod granted;
mod own;
mod path;
pub mod pinned;
mod planning;
pub mod program;
mod reader;
mod rights;
pub mod tree;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
pub use own::OwnFiles;
pub use planning::Planning;
pub use reader::Reader;
use sysknife_base::{Code, Refusal, Result, text};
use sysknife_catalogue::excerpt::{Excerpt, Selection};
use sysknife_catalogue::tree::{Usage, UsageQuery};
use sysknife_catalogue::{Command, Entry, EntryKind, Host, Output, Owner, Program, Rights, Space};

use crate::caller::Credentials;

const QUERY_TIME: Duration = Duration::from_secs(60);
const MAX_ENTRIES: usize = 200_000;

pub struct Machine<'a> {
    own: &'a OwnFiles,
    caller: Reader<'a>,
    /// None for root's rights.
    user: Option<&'a Credentials>,
    /// Below this folder, and only there, it reads with root's rights by a grant.
    granted: Option<String>,
}

impl<'a> Machine<'a> {
    pub fn new(own: &'a OwnFiles, caller: Reader<'a>, rights: Rights) -> Self {
        Self {
            own,
            caller,
            user: (rights == Rights::Caller).then_some(caller.rights()),
            granted: None,
        }
    }

    pub fn granted(self, folder: Option<String>) -> Self {
        Self {
            granted: folder,
            ..self
        }
    }

    fn with_rights<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        match self.user {
            Some(user) if self.granted.is_none() => rights::as_user(user, work),
            _ => work(),
        }
    }

    /// Opens `path` for reading. Every read of a file or folder goes through here.
    fn open(&self, path: &str, flags: OFlag) -> Result<File> {
        if let Some(folder) = &self.granted {
            return granted::open(self.own, folder, path, flags);
        }
        if self.user.is_some() && self.caller.is_kept_from_the_way_to(path) {
            return Err(Reader::closed(path));
        }
        // Root follows only links that no user could have planted; a user's rights need no such care.
        let (target, links) = match self.user {
            Some(_) => (path.to_owned(), ResolveFlag::RESOLVE_NO_MAGICLINKS),
            None => {
                let resolved =
                    path::resolve(path, true).map_err(|error| file_error(path, &error))?;
                (resolved.trusted()?, ResolveFlag::RESOLVE_NO_SYMLINKS)
            }
        };
        // openat2 refuses these with O_PATH, which cannot block or take a terminal anyway.
        let harmless = if flags.contains(OFlag::O_PATH) {
            OFlag::empty()
        } else {
            OFlag::O_NONBLOCK | OFlag::O_NOCTTY
        };
        let how = OpenHow::new()
            .flags(flags | harmless | OFlag::O_CLOEXEC)
            .resolve(links);
        let file = self.with_rights(|| Ok(File::from(openat2(AT_FDCWD, &*target, how)?)));
        let file = file.map_err(|error| self.caller.error(path, &error))?;
        let opened =
            std::fs::read_link(by_descriptor(&file)).map_err(|error| file_error(path, &error))?;
        self.own.refuse_secret(&opened)?;
        if self.user.is_none() {
            self.own.refuse_to_root(&opened)?;
        } else if self.caller.is_kept_from(&opened) {
            // A link on the way has changed since the first look.
            return Err(Reader::closed(path));
        }
        Ok(file)
    }
}

impl Host for Machine<'_> {
    fn has(&self, program: Program) -> bool {
        program::locate(program.name()).is_some()
    }

    fn query(&self, command: &Command) -> Result<Output> {
        // With netavark, any command of Podman 4.3 takes a lock below /etc, which is read-only in the daemon's sandbox.
        if command.program == Program::Podman && self.user.is_none() && program::is_sandboxed() {
            return program::run_outside_sandbox(command, QUERY_TIME);
        }
        program::run(command, "", self.user, QUERY_TIME, &|_| {})
    }

    fn query_as_root(&self, command: &Command) -> Result<Output> {
        program::run(command, "", None, QUERY_TIME, &|_| {})
    }

    fn read(&self, path: &str, offset: u64, limit: usize) -> Result<Vec<u8>> {
        let mut file = self.open(path, OFlag::O_RDONLY)?;
        // Some files under /proc check rights again as they are read.
        let read = self.with_rights(|| {
            if !file.metadata()?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            if offset > 0 {
                file.seek(SeekFrom::Start(offset))?;
            }
            let mut bytes = Vec::with_capacity(limit.min(4096));
            file.take(limit as u64)
                .read_to_end(&mut bytes)
                .map(|_| bytes)
        });
        read.map_err(|error| self.caller.error(path, &error))
    }

    fn excerpt(&self, path: &str, selection: &Selection) -> Result<Excerpt> {
        let pattern = selection.pattern.map(excerpt::compile).transpose()?;
        let failed = |error| self.caller.error(path, &error);
        let file = self.open(path, OFlag::O_RDONLY)?;
        // Some files under /proc check rights again as they are read.
        let compression = self
            .with_rights(|| excerpt::compression_of(&file))
            .map_err(failed)?;
        let search = excerpt::Search {
            selection,
            pattern,
            masks_secrets: self.is_by_grant(),
        };
        match compression {
            Some(compression) => search.in_compressed(file, compression.program),
            None => self.with_rights(|| search.in_plain(file)).map_err(failed),
        }
    }

    fn is_by_grant(&self) -> bool {
        self.granted.is_some()
    }

    fn list(&self, path: &str) -> Result<Vec<Entry>> {
        let folder = self.open(path, OFlag::O_DIRECTORY)?;
        let list = self.with_rights(|| {
            let mut owners = std::collections::HashMap::new();
            let entries = std::fs::read_dir(by_descriptor(&folder))?
                .take(MAX_ENTRIES + 1)
                .flatten();
            // An entry that has gone since it was listed is left out.
            let described = entries.filter_map(|entry| {
                let found = entry.metadata().ok()?;
                Some(Entry {
                    name: entry.file_name().to_string_lossy().into_owned(),
                    kind: kind(&found),
                    bytes: found.len(),
                    mode: format!("{:04o}", found.mode() & 0o7777),
                    owner: owners
                        .entry(found.uid())
                        .or_insert_with(|| files::user_name(found.uid()))
                        .clone(),
                    modified: jiff::Timestamp::from_second(found.mtime()).unwrap_or_default(),
                    changed: jiff::Timestamp::from_second(found.ctime()).unwrap_or_default(),
                    target: found
                        .is_symlink()
                        .then(|| Some(entry.path().read_link().ok()?.to_string_lossy().into()))
                        .flatten(),
                })
            });
            Ok(described.collect::<Vec<_>>())
        });
        let mut entries = list.map_err(|error| file_error(path, &error))?;
        if entries.len() > MAX_ENTRIES {
            return Err(Refusal::limit(
                format!("{path} has more than {MAX_ENTRIES} entries"),
                "name a smaller folder",
            ));
        }
        entries.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(entries)
    }

    fn acl(&self, path: &str) -> Result<(Owner, Vec<String>)> {
        let file = self.open(path, OFlag::O_PATH)?;
        acl::describe(&file).map_err(|error| file_error(path, &error))
    }

    fn space(&self, mount_point: &str) -> Result<Space> {
        let found = self.with_rights(|| Ok(rustix::fs::statvfs(mount_point)?));
        let found = found.map_err(|error| file_error(mount_point, &error))?;
        Ok(Space {
            total_bytes: found.f_blocks * found.f_frsize,
            used_bytes: found.f_blocks.saturating_sub(found.f_bfree) * found.f_frsize,
            available_bytes: found.f_bavail * found.f_frsize,
            total_inodes: found.f_files,
            free_inodes: found.f_ffree,
        })
    }

    fn usage(&self, path: &str, query: &UsageQuery) -> Result<Usage> {
        let folder = self.open(path, OFlag::O_DIRECTORY)?;
        let mut unnamed = self.own.identities();
        // Only an approved step counts with root's rights and names everything.
        if self.user.is_some() || query.public_names {
            let closed = self.caller.closed_folders();
            unnamed.extend(closed.filter_map(|folder| own::identity(&folder)));
        }
        self.with_rights(|| tree::usage(folder, query, &unnamed))
            .map_err(|error| file_error(path, &error))
    }

    fn connect(
        &self,
        host: &str,
        port: u16,
        timeout: Duration,
    ) -> Result<std::result::Result<(), String>> {
        let attempt = || {
            let start = Instant::now();
            let mut outcome = Err(io::Error::other("the name has no address"));
            let addresses: Vec<_> = (host, port).to_socket_addrs()?.collect();
            for (tried, address) in addresses.iter().enumerate() {
                let share =
                    timeout.saturating_sub(start.elapsed()) / (addresses.len() - tried) as u32;
                outcome = outcome.or_else(|_| {
                    TcpStream::connect_timeout(address, share.max(Duration::from_millis(50)))
                });
            }
            outcome.map(drop)
        };
        let outcome = self
            .with_rights(|| Ok(attempt()))
            .map_err(|error| file_error(host, &error))?;
        Ok(outcome.map_err(|error| error.to_string()))
    }

    fn pause(&self, time: Duration) {
        std::thread::sleep(time);
    }
}

fn by_descriptor(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn kind(found: &std::fs::Metadata) -> EntryKind {
    match found.file_type() {
        kind if kind.is_file() => EntryKind::File,
        kind if kind.is_dir() => EntryKind::Directory,
        kind if kind.is_symlink() => EntryKind::Link,
        _ => EntryKind::Other,
    }
}

pub fn file_error(path: &str, error: &io::Error) -> Refusal {
    let (code, hint) = match error.kind() {
        io::ErrorKind::PermissionDenied => (
            Code::Forbidden,
            "reads use your own rights; as a step of an approved plan, a read uses root's",
        ),
        io::ErrorKind::FileTooLarge => (
            Code::Limit,
            "an administrator must change a file of this size by hand",
        ),
        _ => (Code::Invalid, "check the path with file.list"),
    };
    Refusal::new(code, format!("{}: {error}", text::word(path)), hint)
}
