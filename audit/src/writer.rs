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
use crate::{Cause, Checkpoint, Damage, PublicKey, SecretKey, Verifier, segments};

/// Why a log cannot be continued.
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

/// How soon a row reaches the disk.
#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// On disk before `append` returns.
    Synced,
    /// Survives the process, and survives a power cut after the next `sync`.
    Written,
}

/// Signs rows and appends them to the last segment of a log.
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
        replay: impl FnMut(Row<E>) -> Result<(), String>,
    ) -> Result<Self, OpenError> {
        let mut writer = Self::empty(folder, key);
        let Some(path) = segments(folder)?.pop() else {
            return Ok(writer);
        };

        let bytes = fs::read(&path)?;
        let last_newline = bytes.iter().rposition(|byte| *byte == b'\n');
        let (whole, torn) = bytes.split_at(last_newline.map_or(0, |position| position + 1));
        let chain = verify_segment(&path, whole, &writer.key.public(), replay)?;
        writer.next_seq = chain.next_seq;
        writer.last_hash = chain.last_hash;
        writer.tree = chain.tree;
        writer.ring = chain.ring;

        let file = OpenOptions::new().read(true).append(true).open(&path)?;
        if !torn.is_empty() {
            let aside = folder.join(format!("{:020}.torn", writer.next_seq));
            create_whole(&aside, torn)?;
            file.set_len(whole.len() as u64)?;
            writer.torn_tail = Some(aside);
        }
        // What was added since it was read is not verified, and must fail the next append.
        let mut segment = Segment::of(path, file)?;
        segment.len = whole.len() as u64;
        writer.segment = Some(segment);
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
        match segment.len_now()? {
            Some(len) if len > segment.len => self.go_on_from(len),
            _ => Ok(false),
        }
    }

    /// Continues after the row that ends at byte `len`. False unless this key signed that row.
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
        self.next_seq = seq + 1;
        self.last_hash = tree::leaf(&last);
        self.tree = None;
        segment.len = len;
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

    /// How many rows the log has had, archived ones included.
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
        let old_ring = std::mem::replace(&mut self.ring, ring);
        let old_key = std::mem::replace(&mut self.key, key);
        if let Err(error) = self.start(time, event, None) {
            self.ring = old_ring;
            self.key = old_key;
            return Err(error);
        }
        Ok(())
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
        let first_segment = segments::path_for(&self.folder, first_kept);
        let has_tree = head(&first_segment, |row| row.tree.is_some())? == Some(true);
        if !has_tree {
            return Err(io::Error::other(format!(
                "the log could not be verified from row {first_kept} on"
            )));
        }
        self.start(time, event, Some(first_kept))?;
        for path in segments::in_folder(&self.folder)? {
            if segments::first_seq(&path).is_some_and(|seq| seq < first_kept) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// A signed checkpoint of every row so far, all of which are then on disk. None until [`Self::recover_tree`].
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
        if let Some(damage) = chain.finish().damage {
            return Err(io::Error::other(damage));
        }
        if chain.last_hash == self.last_hash {
            self.tree = chain.tree;
        }
        Ok(true)
    }

    /// Works the tree out after [`Self::resume`], so that the next segment carries it. Unlike [`Self::recover_tree`],
    /// it verifies nothing and reads only from the latest segment that has a tree. False if that is more than
    /// `max_bytes`, or if rows are missing.
    pub fn rebuild_tree(&mut self, max_bytes: u64) -> io::Result<bool> {
        if self.tree.is_some() {
            return Ok(true);
        }
        let paths = segments::in_folder(&self.folder)?;
        let mut bytes = 0;
        for (start, path) in paths.iter().enumerate().rev() {
            bytes += path.metadata()?.len();
            if bytes > max_bytes {
                break;
            }
            let tree_before =
                |row: Row<IgnoredAny>| Tree::resume(row.seq, &row.tree.unwrap_or_default());
            let Some(mut tree) = head(path, tree_before)?.flatten() else {
                continue;
            };
            for path in &paths[start..] {
                crate::each_line(path, |line| {
                    tree.push(tree::leaf(line));
                    Ok(true)
                })?;
            }
            self.tree = (tree.size() == self.next_seq).then_some(tree);
            break;
        }
        Ok(self.tree.is_some())
    }

    /// Whether another writer has started a segment after this one's last row.
    pub fn has_later_segment(&self) -> bool {
        segments::path_for(&self.folder, self.next_seq).exists()
    }

    /// The key that names the log, and vouches for all later ones.
    pub fn first_key(&self) -> &PublicKey {
        &self.ring.first
    }

    /// The key that signs now.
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
        let tree = match &self.tree {
            Some(tree) if self.next_seq > 0 => Some(tree.peaks()),
            _ => None,
        };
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
        match &self.segment {
            Some(segment) => segment.require_untouched(),
            None => Ok(()),
        }
    }

    /// Brings every row so far to the disk.
    pub fn sync(&self) -> io::Result<()> {
        match &self.segment {
            Some(segment) => segment.file.sync_data(),
            None => Ok(()),
        }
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
        if let Some(tree) = &mut self.tree {
            tree.push(hash);
        }
        line.len() as u64
    }
}

/// Verifies `whole`, the complete lines of the segment at `path`, and that `key` is the one to sign the next row.
fn verify_segment<E: DeserializeOwned>(
    path: &Path,
    whole: &[u8],
    key: &PublicKey,
    mut replay: impl FnMut(Row<E>) -> Result<(), String>,
) -> Result<Verifier, OpenError> {
    let lines = whole.split(|byte| *byte == b'\n');
    let first_row = Row::<IgnoredAny>::of(lines.clone().next().unwrap_or_default());
    let first_key = first_row
        .and_then(|row| PublicKey::from_base64(&row.keys.first()?.by))
        .unwrap_or_else(|| key.clone());
    let mut chain = Verifier::new(&first_key).partial(true);
    for line in lines.map(<[u8]>::trim_ascii_end) {
        if !line.is_empty() && !chain.push(line, &mut replay) {
            break;
        }
    }
    let report = chain.finish();

    let named_seq = match segments::first_seq(path) {
        Some(seq) if !whole.is_empty() => seq,
        _ => return Err(OpenError::Foreign(path.into())),
    };
    let (seq, cause) = if let Some(damage) = report.damage {
        (damage.seq.max(named_seq), damage.cause)
    } else if report.first_seq != named_seq {
        (named_seq, Cause::Missing)
    } else if chain.ring.current != *key {
        (named_seq, Cause::OtherKey)
    } else {
        return Ok(chain);
    };
    Err(OpenError::Damaged {
        segment: path.into(),
        damage: Damage { seq, cause },
    })
}
