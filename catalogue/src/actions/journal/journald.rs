//! What the running journald has taken up, and what it keeps.

use serde_json::Value;

use crate::actions::drop_ins;
use crate::actions::prelude::*;
use crate::systemd::Unit;

pub const JOURNALD: &str = "systemd-journald.service";
pub const DROP_INS: &str = "systemd/journald.conf.d";
const ON_DISK: &str = "/var/log/journal";
const IN_MEMORY: &str = "/run/log/journal";
/// The entry in which journald states the size and the limit of a journal that it opens.
const USAGE_MESSAGE: &str = "MESSAGE_ID=ec387f577b844b8fa948f33cad9a75e6";

/// Where this machine's journal files may be.
pub fn folders(host: &dyn Host) -> Result<[String; 2]> {
    let machine = host.text("/etc/machine-id")?;
    Ok([ON_DISK, IN_MEMORY].map(|top| format!("{top}/{}", machine.trim())))
}

/// The space taken by the files in `folder` that are no longer written; with `older_than_days`, by the older ones.
pub fn archived_bytes(host: &dyn Host, folder: &str, older_than_days: Option<u32>) -> Result<u64> {
    const BLOCK_BYTES: u64 = 512;
    // A few minutes more, for the time since the deletion.
    let age = older_than_days.map(|days| ["-mmin".into(), format!("+{}", days * 24 * 60 + 5)]);
    let search = Program::Find
        .with([&format!("{folder}/"), "-maxdepth", "1", "-type", "f"])
        .args([
            "(",
            "-name",
            "*@*-*-*.journal",
            "-o",
            "-name",
            "*@*-*.journal~",
            ")",
        ])
        .args(age.into_iter().flatten())
        .args(["-printf", "%b\\n"]);
    let mut bytes = 0_u64;
    // It fails, and prints nothing, where there is no such folder.
    for line in host.query(&search)?.stdout.lines() {
        let blocks: u64 = line.parse().map_err(|_| unexpected(Program::Find))?;
        bytes = bytes.saturating_add(blocks.saturating_mul(BLOCK_BYTES));
    }
    Ok(bytes)
}

/// Whether the running journald has a file open on disk.
pub fn is_on_disk(host: &dyn Host) -> Result<bool> {
    let descriptors = format!("/proc/{}/fd", main_process(host)?);
    // By exclusion, since the folder on disk may be a link to anywhere.
    let search = Program::Find.with([
        &descriptors,
        "-lname",
        "*.journal",
        "!",
        "-lname",
        &format!("{IN_MEMORY}/*"),
    ]);
    Ok(!host.query(&search)?.stdout.is_empty())
}

/// The limit on disk, in bytes, as the running journald last stated it; None if the journal has no such entry.
pub fn reported_limit(host: &dyn Host) -> Result<Option<u64>> {
    let search = Program::Journalctl
        .with([
            "--quiet",
            "--boot",
            "--output=json",
            "--output-fields=JOURNAL_PATH,MAX_USE",
            "--lines=4",
        ])
        .args([
            "_TRANSPORT=driver",
            USAGE_MESSAGE,
            &format!("_PID={}", main_process(host)?),
        ]);
    for line in host.query(&search)?.stdout.lines().rev() {
        let entry: Value =
            serde_json::from_str(line).map_err(|_| unexpected(Program::Journalctl))?;
        if entry["JOURNAL_PATH"]
            .as_str()
            .is_some_and(|path| path.starts_with(ON_DISK))
        {
            let bytes = entry["MAX_USE"]
                .as_str()
                .and_then(|bytes| bytes.parse().ok());
            return bytes
                .map(Some)
                .ok_or_else(|| unexpected(Program::Journalctl));
        }
    }
    Ok(None)
}

/// Whether a drop-in has been written or deleted since journald started, which is the only time that it reads them.
pub fn has_newer_settings(host: &dyn Host) -> Result<bool> {
    // systemd makes this link as it starts the service.
    let start = format!("/run/systemd/units/invocation:{JOURNALD}");
    let mut folders = drop_ins::folders(DROP_INS)
        .map(|folder| format!("{folder}/"))
        .to_vec();
    folders.retain(|folder| host.list(folder).is_ok());
    if folders.is_empty() {
        return Ok(false);
    }
    // A time in the future says only that the clock has been set back.
    let search = Program::Find.with(folders).args([
        "-maxdepth",
        "1",
        "-cnewer",
        &start,
        "!",
        "-newerct",
        "now",
    ]);
    Ok(!host.query(&search)?.text()?.is_empty())
}

fn main_process(host: &dyn Host) -> Result<u32> {
    Unit::show(host, JOURNALD)?
        .get("MainPID")
        .parse()
        .map_err(|_| unexpected(Program::Systemctl))
}

fn unexpected(program: Program) -> Refusal {
    program.unexpected_report("see journal.usage")
}
