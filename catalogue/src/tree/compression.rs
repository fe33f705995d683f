//! The compressions of tar archives. tar runs a program for each, which a host may lack.

use crate::Program;

#[derive(Clone, Copy)]
pub struct Compression {
    pub program: Program,
    ending: &'static str,
    magic: &'static [u8],
}

const ALL: [Compression; 4] = [
    Compression {
        program: Program::Gzip,
        ending: "gz",
        magic: b"\x1f\x8b",
    },
    Compression {
        program: Program::Bzip2,
        ending: ".bz2",
        magic: b"BZh",
    },
    Compression {
        program: Program::Xz,
        ending: ".xz",
        magic: b"\xfd7zXZ\0",
    },
    Compression {
        program: Program::Zstd,
        ending: ".zst",
        magic: b"\x28\xb5\x2f\xfd",
    },
];

impl Compression {
    pub fn of_name(archive: &str) -> Option<Self> {
        ALL.into_iter()
            .find(|compression| archive.ends_with(compression.ending))
    }

    /// A plain archive starts with a file's name, which may look like any magic number.
    pub fn of_content(first_block: &[u8; 512]) -> Option<Self> {
        let is_plain = first_block[257..].starts_with(b"ustar");
        if is_plain {
            return None;
        }
        ALL.into_iter()
            .find(|compression| first_block.starts_with(compression.magic))
    }

    pub fn tar_option(self) -> String {
        format!("--{}", self.program.name())
    }
}
