//! What a block device holds now, as the programs that read it directly report.

use crate::actions::prelude::*;
use crate::lines::setting;

/// Such as `UUID=…`, read from the device itself.
pub fn tags(host: &dyn Host, path: &str) -> Result<Vec<String>> {
    let found = host
        .query(&Program::Blkid.with(["--probe", "--output=export", "--", path]))?
        .stdout;
    let tags = [
        ("UUID", "UUID"),
        ("LABEL", "LABEL"),
        ("PART_ENTRY_UUID", "PARTUUID"),
        ("PART_ENTRY_NAME", "PARTLABEL"),
    ];
    // blkid puts a backslash before a space.
    let tag = |(key, tag)| {
        Some(format!(
            "{tag}={}",
            setting(&found, key, '=')?.replace("\\ ", " ")
        ))
    };
    Ok(tags.into_iter().filter_map(tag).collect())
}

/// The type of the first signature that is on the device now.
pub fn holds(host: &dyn Host, path: &str) -> Result<Option<String>> {
    let types = host.query(&signatures(path))?.text()?;
    Ok(types.split_whitespace().next().map(str::to_owned))
}

/// Unlike blkid, wipefs lists every signature, and tells an empty device from one that it cannot read.
pub fn signatures(path: &str) -> Command {
    Program::Wipefs.with(["--no-act", "--noheadings", "--output=TYPE", "--", path])
}

pub fn presence(path: &str) -> Fact {
    Fact::succeeds(path, signatures(path), "present", "missing")
}

pub fn contents(path: &str) -> Fact {
    Fact::output(format!("on {path}"), signatures(path), "nothing")
}

pub fn label(path: &str) -> Fact {
    let command =
        Program::Blkid.with(["--probe", "--output=value", "--match-tag=LABEL", "--", path]);
    Fact::output(format!("label of {path}"), command, "no label")
}
