//! Whether a device or a file is in use as swap space.

use std::fmt::Write;

use crate::actions::prelude::*;

pub const IN_USE: &str = "in use";

pub fn is_device(path: &str) -> bool {
    own::is_within(path, "/dev")
}

pub fn activity(path: &str) -> Fact {
    // The kernel's list calls a logical volume by a number.
    let (command, word) = if is_device(path) {
        (
            Program::Lsblk.with([
                "--nodeps",
                "--noheadings",
                "--output=MOUNTPOINT",
                "--",
                path,
            ]),
            "[SWAP]".into(),
        )
    } else {
        (
            Program::Swapon.with(["--show=NAME", "--noheadings", "--raw"]),
            raw(path),
        )
    };
    Fact::has_word(
        format!("{path} as swap"),
        command,
        &word,
        IN_USE,
        "not in use",
    )
}

/// As util-linux prints a path with `--raw`.
fn raw(path: &str) -> String {
    let mut printed = String::new();
    for byte in path.bytes() {
        if byte.is_ascii_graphic() && byte != b'\\' {
            printed.push(byte.into());
        } else {
            write!(printed, r"\x{byte:02x}").expect("writing to a string");
        }
    }
    printed
}
