//! Every write to a log.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::file::{Segment, create_whole, head, last_line};
use crate::keyring::Keyring;
use crate::line::{self, Parts, Row};
use crate::tree::{self, Hash, Tree};
use crate::{Checkpoint, Damage, PublicKey, SecretKey, Verifier, segments};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{segment} is damaged: {damage}")]
    Damaged { segment: PathBuf, damage: Damage },
    #[error(
        "{0} is not a segment of this log: a segment is named after its first row and is never empty"
    )]
    Foreign(PathBuf),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// On disk before `append` returns.
    Synced,
    /// Survives the process, and survives a power cut after the next `sync`.
    Written,
}

pub struct Writer {
    folder: PathBuf,
    key: SecretKey,
    ring: Keyring,
    next_seq: u64,
    last_hash: Hash,
    /// Unknown after [`Self::resume`], and in a segment that was started without one.
    tree: Option<Tree>,
    /// None until a new log has its first row.
    segment: Option<Segment>,
    torn_tail: Option<PathBuf>,
}

impl Writer {
    /// Opens the log in `folder`, verifying its last segment and passing those rows to `replay`.
    pub fn open<E: DeserializeOwned>(
        folder: &Path,
        key: SecretKey,
        mut replay: impl FnMut(Row<E>) -> Result<(), String>,
    ) -> Result<Self, OpenError> {
        let mut writer = Self::empty(folder, key);
        let Some(path) = segments(folder)?.pop() else {
            return Ok(writer);
        };

        let bytes = fs::read(&path)?;
        let (whole, torn) = bytes.split_at(
            bytes
                .iter()
                .rposition(|byte| *byte == b'\n')
                .map_or(0, |end| end + 1),
        );
        let head = Row::<IgnoredAny>::of(
            whole
                .split(|byte| *byte == b'\n')
                .next()
                .unwrap_or_default(),
        );
        let first_key = head
            .and_then(|row| PublicKey::from_base64(&row.keys.first()?.by))
            .unwrap_or(writer.key.public());
        let mut chain = Verifier::new(&first_key).partial(true);
        let _ = whole
            .split(|byte| *byte == b'\n')
            .map(<[u8]>::trim_ascii_end)
            .all(|line| line.is_empty() || chain.push(line, &mut replay));
        let report = chain.finish();
        let named = segments::first_seq(&path).filter(|_| !whole.is_empty());
        let named = named.ok_or_else(|| OpenError::Foreign(path.clone()))?;
        let damage = match report.damage {
            Some(damage) => Some(Damage {
                seq: damage.seq.max(named),
                ..damage
            }),
            None if report.first_seq != named => Some(Damage {
                seq: named,
                cause: "is missing".into(),
            }),
            None => (chain.ring.current != writer.key.public()).then(|| Damage {
                seq: named,
                cause: "is signed with another key".into(),
            }),
        };
        if let Some(damage) = damage {
            return Err(OpenError::Damaged {
                segment: path,
                damage,
            });
        }
        (writer.next_seq, writer.last_hash, writer.tree, writer.ring) =
            (chain.next_seq, chain.last_hash, chain.tree, chain.ring);

        let file = OpenOptions::new().read(true).append(true).open(&path)?;
        if !torn.is_empty() {
            let aside = folder.join(format!("{:020}.torn", chain.next_seq));
            create_whole(&aside, torn)?;
            file.set_len(whole.len() as u64)?;
            writer.torn_tail = Some(aside);
        }
        // What was added since it was read is not verified, and must fail the next append.
        writer.segment.insert(Segment::of(path, file)?).len = whole.len() as u64;
        Ok(writer)
    }

    /// Opens the log by its last row alone, in a time that does not grow with it. That row's signature is checked,
    /// because the next one would vouch for it. It is for a log that has had one key. Anything unusual is left to [`Self::open`].
    pub fn resume(folder: &Path, key: SecretKey) -> Result<Self, OpenError> {
        let Some(path) = segments::in_folder(folder)?.pop() else {
            return Ok(Self::empty(folder, key));
        };
        let file = OpenOptions::new().read(true).append(true).open(&path)?;
        let segment = Segment::of(path, file)?;
        let len = segment.len;
        let mut writer = Self {
            segment: Some(segment),
            ..Self::empty(folder, key)
        };
        if writer.go_on_from(len)? {
            Ok(writer)
        } else {
            Self::open::<IgnoredAny>(folder, writer.key, |_| Ok(()))
        }
    }

    /// Goes on after rows that another writer has added to the same segment, as [`Self::resume`] would. False if
    /// anything else has happened to it.
    pub fn catch_up(&mut self) -> io::Result<bool> {
        let Some(segment) = &self.segment else {
            return Ok(false);
        };
        segment
            .len_now()?
            .filter(|len| *len > segment.len)
            .map_or(Ok(false), |len| self.go_on_from(len))
    }

    fn go_on_from(&mut self, len: u64) -> io::Result<bool> {
        let Some(segment) = &mut self.segment else {
            return Ok(false);
        };
        let last = last_line(&segment.file, len)?;
        let row = Parts::of(&last)
            .map(|parts| parts.row)
            .filter(|row| line::sign(row, &self.key) == last);
        let Some(Row::<IgnoredAny> {
            v: line::FORMAT,
            seq,
            ..
        }) = row.and_then(|row| serde_json::from_slice(row).ok())
        else {
            return Ok(false);
        };
        (self.next_seq, self.last_hash, self.tree, segment.len) =
            (seq + 1, tree::leaf(&last), None, len);
        Ok(true)
    }

    fn empty(folder: &Path, key: SecretKey) -> Self {
        let folder = folder.to_owned();
        let ring = Keyring::new(&key.public());
        let tree = Some(Tree::default());
        Self {
            folder,
            key,
            ring,
            tree,
            next_seq: 0,
            last_hash: line::NO_PREVIOUS,
            segment: None,
            torn_tail: None,
        }
    }

    /// Where `open` put a half-written last row, if it found one.
    pub fn torn_tail(&self) -> Option<&Path> {
        self.torn_tail.as_deref()
    }

    pub fn rows(&self) -> u64 {
        self.next_seq
    }

    /// The size of the current segment; None in a log with no rows.
    pub fn segment_bytes(&self) -> Option<u64> {
        self.segment.as_ref().map(|segment| segment.len)
    }

    /// Appends a row and returns its size. After an error the log is as it was before.
    pub fn append(
        &mut self,
        time: Timestamp,
        event: &impl Serialize,
        durability: Durability,
    ) -> io::Result<u64> {
        self.require_untouched()?;
        let (line, hash) = self.signed(&self.row(&hex::encode(self.last_hash), time, event))?;
        match &mut self.segment {
            Some(segment) => segment.append(&line, durability)?,
            None => return self.start_segment(time, event),
        }
        Ok(self.advance(&line, hash))
    }

    /// Appends a row as the first of a new segment.
    pub fn start_segment(&mut self, time: Timestamp, event: &impl Serialize) -> io::Result<u64> {
        self.start(time, event, None)
    }

    /// Starts a segment whose first row is the first that `key` signs. After an error the old key goes on.
    pub fn rotate(
        &mut self,
        key: SecretKey,
        time: Timestamp,
        event: &impl Serialize,
    ) -> io::Result<()> {
        let ring = self.ring.handed_over(
            &self.key,
            &key.public(),
            self.next_seq,
            hex::encode(self.last_hash),
        );
        let old = (
            std::mem::replace(&mut self.ring, ring),
            std::mem::replace(&mut self.key, key),
        );
        self.start(time, event, None)
            .map(drop)
            .inspect_err(|_| (self.ring, self.key) = old)
    }

    /// The key that the last segment was handed to, if there has been a rotation.
    pub fn rotated_key(folder: &Path) -> io::Result<Option<PublicKey>> {
        let Some(last) = segments::in_folder(folder)?.pop() else {
            return Ok(None);
        };
        Ok(head(&last, |row| PublicKey::from_base64(&row.keys.last()?.key))?.flatten())
    }

    /// Starts a segment that declares the rows before `first_kept` archived, and deletes their segments.
    pub fn archive(
        &mut self,
        first_kept: u64,
        time: Timestamp,
        event: &impl Serialize,
    ) -> io::Result<()> {
        if head(&segments::path_for(&self.folder, first_kept), |row| {
            row.tree.is_some()
        })? != Some(true)
        {
            return Err(io::Error::other(format!(
                "the log could not be verified from row {first_kept} on"
            )));
        }
        self.start(time, event, Some(first_kept))?;
        let old = segments::in_folder(&self.folder)?
            .into_iter()
            .filter(|path| segments::first_seq(path).is_some_and(|seq| seq < first_kept));
        old.into_iter().try_for_each(fs::remove_file)
    }

    /// Of every row so far, all of which are then on disk. None until [`Self::recover_tree`].
    pub fn checkpoint(&self) -> io::Result<Option<String>> {
        self.sync()?;
        Ok(self.tree.as_ref().map(|tree| {
            Checkpoint {
                size: self.next_seq,
                root: tree.root(),
            }
            .signed(&self.ring, &self.key)
        }))
    }

    /// For a log whose segments were written without trees: reads all of it. True if it had to, and the next
    /// segment will spare a later start that work.
    pub fn recover_tree(&mut self) -> io::Result<bool> {
        if self.tree.is_some() {
            return Ok(false);
        }
        let mut chain = Verifier::new(&self.ring.first);
        crate::each_line(&self.folder, |line| {
            Ok(chain.push::<IgnoredAny>(line, &mut |_| Ok(())))
        })?;
        chain
            .finish()
            .damage
            .map_or(Ok(()), |damage| Err(io::Error::other(damage)))?;
        self.tree = chain.tree.filter(|_| chain.last_hash == self.last_hash);
        Ok(true)
    }

    pub fn first_key(&self) -> &PublicKey {
        &self.ring.first
    }

    pub fn current_key(&self) -> &PublicKey {
        &self.ring.current
    }

    fn start(
        &mut self,
        time: Timestamp,
        event: &impl Serialize,
        archived: Option<u64>,
    ) -> io::Result<u64> {
        self.sync()?;
        let tree = self
            .tree
            .as_ref()
            .filter(|_| self.next_seq > 0)
            .map(Tree::peaks);
        let prev = hex::encode(self.last_hash);
        let (line, hash) = self.signed(&Row {
            tree,
            keys: self.ring.handovers.clone(),
            archived,
            ..self.row(&prev, time, event)
        })?;
        let path = segments::path_for(&self.folder, self.next_seq);
        let file = create_whole(&path, &line)?;
        self.segment = Some(Segment::of(path, file)?);
        Ok(self.advance(&line, hash))
    }

    /// Fails if another program has changed the current segment, in which case every append would.
    pub fn require_untouched(&self) -> io::Result<()> {
        self.segment
            .as_ref()
            .map_or(Ok(()), Segment::require_untouched)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.segment
            .as_ref()
            .map_or(Ok(()), |segment| segment.file.sync_data())
    }

    fn row<'a, E>(&'a self, prev: &'a str, time: Timestamp, event: E) -> Row<'a, E> {
        let v = line::FORMAT;
        let log = &*self.ring.log_id;
        let seq = self.next_seq;
        Row {
            v,
            log,
            seq,
            prev,
            time,
            tree: None,
            keys: Vec::new(),
            archived: None,
            event,
        }
    }

    fn signed(&self, row: &impl Serialize) -> io::Result<(Vec<u8>, Hash)> {
        let mut line = line::sign(&serde_json::to_vec(row)?, &self.key);
        if line.len() >= line::MAX_BYTES {
            return Err(io::Error::other(format!(
                "a row is limited to {} MiB",
                line::MAX_BYTES >> 20
            )));
        }
        let hash = tree::leaf(&line);
        line.push(b'\n');
        Ok((line, hash))
    }

    fn advance(&mut self, line: &[u8], hash: Hash) -> u64 {
        self.next_seq += 1;
        self.last_hash = hash;
        self.tree.iter_mut().for_each(|tree| tree.push(hash));
        line.len() as u64
    }
}
