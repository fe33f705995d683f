//! The host's mounts, and the places that the command never sees.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Bound;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::Context;

/// The command gets an empty folder of its own in place of each.
pub const PRIVATE: [&str; 11] = [
    "/dev",
    "/proc",
    "/run",
    "/sys",
    "/tmp",
    "/var/tmp",
    "/var/lib/sysknife",
    "/var/lib/containerd",
    "/var/lib/containers",
    "/var/lib/docker",
    "/var/lib/kubelet",
];

const KERNEL_FILE_SYSTEMS: [&[u8]; 4] = [b"proc", b"sysfs", b"devtmpfs", b"devpts"];

pub struct Mounts {
    /// Each mount point, and whether what is mounted there is an interface to the kernel.
    points: BTreeMap<PathBuf, bool>,
}

impl Mounts {
    pub fn read() -> io::Result<Self> {
        Ok(Self::parse(
            &fs::read("/proc/self/mountinfo").while_doing("reading /proc/self/mountinfo")?,
        ))
    }

    fn parse(table: &[u8]) -> Self {
        let entry = |line: &[u8]| {
            let mut fields = line.split(|byte| *byte == b' ');
            let point = unescaped(fields.nth(4)?);
            let file_system = fields.skip_while(|field| *field != b"-").nth(1)?;
            Some((point, KERNEL_FILE_SYSTEMS.contains(&file_system)))
        };
        Self {
            points: table
                .split(|byte| *byte == b'\n')
                .filter_map(entry)
                .collect(),
        }
    }

    pub fn below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        let later = self
            .points
            .range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        later
            .map(|(point, _)| point.as_path())
            .take_while(move |point| point.starts_with(folder))
    }

    pub fn is_left_out(&self, folder: &Path) -> bool {
        PRIVATE.iter().any(|place| folder.as_os_str() == *place)
            || self.points.get(folder) == Some(&true)
    }
}

/// The kernel writes a space, a tab, a line end and a backslash as `\` and three octal digits.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |value, digit| value << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mounts_below_a_folder_are_found_whatever_their_names() {
        let mounts = Mounts::parse(
            b"1 0 8:1 / /a rw - ext4 /dev/sda1 rw\n\
              2 1 0:2 / /a/b\\040c\\134 rw shared:1 - proc proc rw\n\
              3 0 0:3 / /a-b rw - tmpfs tmpfs rw\n",
        );
        assert_eq!(
            mounts.below("/a".as_ref()).collect::<Vec<_>>(),
            [Path::new("/a/b c\\")]
        );
        assert!(mounts.is_left_out("/a/b c\\".as_ref()) && !mounts.is_left_out("/a-b".as_ref()));
    }
}
