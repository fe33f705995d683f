//! A file that a plan knows by its digest, because it is too large to hold or is not text.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Meta;
use crate::text::size;

/// A file as it was at planning. The worker uses a copy of its own, and only if that has this digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pinned {
    /// Free of links and `..`.
    pub path: String,
    pub sha256: String,
    pub bytes: u64,
    pub file_type: FileType,
    pub meta: Meta,
}

impl Pinned {
    /// Planning reads the whole file, and nobody has approved that yet.
    pub const MAX_BYTES: u64 = 8 << 30;

    /// Whether the two have the same content, owner and mode, or are both missing.
    pub fn alike(one: Option<&Self>, other: Option<&Self>) -> bool {
        let (Some(one), Some(other)) = (one, other) else {
            return one.is_none() && other.is_none();
        };
        one.sha256 == other.sha256
            && one.meta.mode == other.meta.mode
            && one.meta.owner == other.meta.owner
    }
}

impl fmt::Display for Pinned {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let size = size(self.bytes);
        write!(
            formatter,
            "{}, {size}, SHA-256 {}",
            self.file_type, self.sha256
        )
    }
}

/// What a file's first bytes say that it is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileType {
    Elf,
    Script,
    Deb,
    Rpm,
    PostgresDump,
    Sqlite,
    Tar,
    Zip,
    Compressed,
    Image,
    Pdf,
    Text,
    Data,
}

impl FileType {
    /// How much of a file [`Self::of`] needs.
    pub const START_BYTES: usize = 4096;

    pub fn of(start: &[u8]) -> Self {
        const SIGNATURES: [(&[u8], FileType); 14] = [
            (b"\x7fELF", FileType::Elf),
            (b"#!", FileType::Script),
            (b"!<arch>\ndebian-binary", FileType::Deb),
            (b"\xed\xab\xee\xdb", FileType::Rpm),
            (b"PGDMP", FileType::PostgresDump),
            (b"SQLite format 3\0", FileType::Sqlite),
            (b"PK\x03\x04", FileType::Zip),
            (b"\x1f\x8b", FileType::Compressed),
            (b"\xfd7zXZ\0", FileType::Compressed),
            (b"\x28\xb5\x2f\xfd", FileType::Compressed),
            (b"BZh", FileType::Compressed),
            (b"\x89PNG", FileType::Image),
            (b"\xff\xd8\xff", FileType::Image),
            (b"%PDF-", FileType::Pdf),
        ];
        for (signature, file_type) in SIGNATURES {
            if start.starts_with(signature) {
                return file_type;
            }
        }
        if start.get(257..262) == Some(b"ustar") {
            Self::Tar
        } else if start.contains(&0) {
            Self::Data
        } else {
            Self::Text
        }
    }
}

impl fmt::Display for FileType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Elf => "an ELF program or library",
            Self::Script => "a script",
            Self::Deb => "a Debian package",
            Self::Rpm => "an RPM package",
            Self::PostgresDump => "a PostgreSQL dump",
            Self::Sqlite => "an SQLite database",
            Self::Tar => "a tar archive",
            Self::Zip => "a ZIP or JAR archive",
            Self::Compressed => "compressed data",
            Self::Image => "an image",
            Self::Pdf => "a PDF document",
            Self::Text => "text",
            Self::Data => "binary data",
        })
    }
}
