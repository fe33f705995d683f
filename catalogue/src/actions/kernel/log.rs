//! The kernel's messages. They come from the journal, which also has those of earlier boots; the daemon's sandbox
//! closes the kernel's own buffer.

use crate::actions::journal::{self, Priority};
use crate::actions::prelude::*;

/// Read the kernel's log, as `dmesg` does: out-of-memory kills, disk errors, drivers and dropped packets.
///
/// A caller outside the groups `systemd-journal` and `adm` sees none of it, except as a step of an approved plan.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Log {
    /// A regular expression for the message; all lower case ignores case.
    pattern: Option<Line>,
    /// This level and worse.
    priority: Option<Priority>,
    /// Such as `1 hour ago`, `yesterday` or `2026-03-01 14:00`.
    since: Option<Line>,
    /// 1 is the boot before this one. Default: 0.
    boots_ago: Option<Within<0, 1000>>,
    /// How many of the newest entries. Default: 50.
    limit: Option<Within<1, 10_000>>,
}

impl Read for Log {
    const NAME: &str = "kernel.log";
    const EXAMPLE: &str = r#"{"pattern": "out of memory"}"#;
    const REACH: Reach = Reach::Journal;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let boot = -i64::from(self.boots_ago.map_or(0, Within::get));
        let command = journal::newest(self.limit.map_or(50, Within::get))
            .arg("--dmesg")
            .option("--boot", Some(boot))
            .option("--grep", self.pattern.as_ref())
            .option("--priority", self.priority.map(|level| level as u8))
            .option("--since", self.since.as_ref());
        journal::entries(host, &command)
    }

    fn plan(&self, plan: &mut Draft) -> Result<Rights> {
        plan.require(Program::Journalctl)?;
        plan.rate(Risk::Medium);
        plan.tag(Tag::ReadsPrivateData);
        Ok(Rights::Root)
    }
}
