//! One project's restore points, and taking a new one.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::error::{Error, Result};
use crate::objects::Objects;
use crate::points::{self, Call, Line, Point, Retention, Tree};
use crate::scan::{self, Purpose, Room, Shortage};
use crate::store::{self, Store, is_marked, set_mark};
use crate::tree::Digest;

/// How long a person's command waits for the hooks of busy agents.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(2);
/// For so long, work that has just proved useless is not tried again.
const RESPITE: Duration = Duration::from_secs(600);

/// One project's restore points.
pub struct Project {
    pub(crate) store: Store,
    pub(crate) root: PathBuf,
    pub(crate) folder: PathBuf,
    pub(crate) objects: Objects,
}

/// The project's files as they are now, all copied. While it lives, no other process records this project or prunes it.
pub struct Snapshot<'a> {
    pub(crate) project: &'a Project,
    pub(crate) top: Digest,
    lock: File,
}

impl Project {
    pub(crate) fn new(store: Store, root: PathBuf, folder: PathBuf) -> Self {
        Self {
            objects: Objects::within(&folder),
            store,
            root,
            folder,
        }
    }

    /// The project's folder, with no link in its path.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Oldest first.
    pub fn points(&self) -> Result<Vec<Point>> {
        points::read(&self.folder)
    }

    /// Whether anything has been recorded of this project.
    pub fn is_known(&self) -> bool {
        self.folder.exists()
    }

    /// Copies what has changed since the last time. What is not copied by the `deadline` is marked as not kept.
    pub fn record(&self, deadline: Instant) -> Result<Snapshot<'_>> {
        let too_many = self.folder.join("too-many-files");
        if is_marked(&too_many, RESPITE) {
            return Err(Error::TooManyFiles);
        }
        self.store.prune_daily();
        let mut recorded = self.scan(Purpose::Call(deadline));
        let pruned_in_vain = self.folder.join("pruned-in-vain");
        if let Ok((_, Some(shortage))) = recorded
            && let Some(target_bytes) = self.store.size_that_would_help(shortage)
            && !is_marked(&pruned_in_vain, RESPITE)
        {
            // Pruning needs the lock.
            drop(recorded);
            self.store.prune(target_bytes, Some(&self.folder));
            recorded = self.scan(Purpose::Call(deadline));
            if matches!(recorded, Ok((_, Some(_)))) {
                set_mark(&pruned_in_vain);
            }
        }
        if matches!(recorded, Err(Error::TooManyFiles)) {
            set_mark(&too_many);
        }
        recorded.map(|(snapshot, _)| snapshot)
    }

    /// True at most once in ten minutes, so that a lasting trouble is not reported with each call.
    pub fn may_report_trouble(&self) -> bool {
        let reported = self.folder.join("trouble-reported");
        let may = !is_marked(&reported, RESPITE);
        if may {
            set_mark(&reported);
        }
        may
    }

    /// Also says if there was not room for everything.
    pub(crate) fn scan(&self, purpose: Purpose) -> Result<(Snapshot<'_>, Option<Shortage>)> {
        let lock = self.lock(match purpose {
            Purpose::Call(deadline) => deadline,
            Purpose::Listing | Purpose::Rewind(_) => Instant::now() + PATIENCE,
        })?;
        let measure = || match purpose {
            Purpose::Call(_) | Purpose::Listing => self.store.room_within_limits(),
            // A full store must not keep a person from their files.
            Purpose::Rewind(_) => u64::MAX / 2,
        };
        let room = Room::new(&measure);
        let scanned = scan::run(&self.root, &self.folder, purpose, &room);
        if room.used() > 0 {
            let bytes = store::object_bytes(&self.folder) + room.used();
            store::set_object_bytes(&self.folder, bytes).map_err(Error::in_store(&self.folder))?;
        }
        let snapshot = Snapshot {
            project: self,
            top: scanned?,
            lock,
        };
        Ok((snapshot, room.shortage()))
    }

    fn lock(&self, deadline: Instant) -> Result<File> {
        loop {
            if let Some(lock) = self.try_lock().map_err(Error::in_store(&self.folder))? {
                return Ok(lock);
            }
            if Instant::now() > deadline {
                return Err(Error::Busy);
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn try_lock(&self) -> io::Result<Option<File>> {
        store::make_private_folder(&self.folder)?;
        let Some(lock) = lock_if_free(&self.folder)? else {
            return Ok(None);
        };
        let name = self.folder.join("project");
        if !name.exists() {
            store::replace_file(&name, self.root.as_os_str().as_bytes())?;
        }
        Ok(Some(lock))
    }
}

/// None if another process has the lock, or pruning has just deleted the folder.
pub(crate) fn lock_if_free(project_store: &Path) -> io::Result<Option<File>> {
    let lock = match File::open(project_store) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    match lock.try_lock() {
        Ok(()) => Ok((lock.metadata()?.nlink() > 0).then_some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl Snapshot<'_> {
    /// Makes it the restore point of a call that is about to run, and returns the point's id.
    pub fn save(&self, call: Call, retention: Retention) -> Result<String> {
        let folder = &self.project.folder;
        let id = points::new_id();
        let point = Point {
            id: id.clone(),
            time: Timestamp::now(),
            call,
            retention,
            before: Tree(self.top),
            after: None,
        };
        points::append(folder, &Line::Point(point))?;
        // This point may soon be the only copy, so it must survive a power cut. Syncing all would slow down each call.
        if retention == Retention::Week {
            rustix::fs::syncfs(&self.lock)
                .map_err(|errno| Error::in_store(folder)(errno.into()))?;
        }
        Ok(id)
    }

    /// Notes that the call with this key has ended, so that later changes are not taken for its own.
    pub fn mark_end(&self, key: &str) -> Result<()> {
        let line = Line::Ended {
            key: key.into(),
            after: Tree(self.top),
        };
        points::append(&self.project.folder, &line)
    }
}
