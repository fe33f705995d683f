//! The space that the journal takes.

use std::time::Duration;

use super::journald::{self, JOURNALD};
use crate::actions::drop_ins;
use crate::actions::prelude::*;
use crate::text::word;
use crate::tree::UsageQuery;

const LIMIT_FILE: &str = "/etc/systemd/journald.conf.d/90-size.conf";
const MIB: u64 = 1 << 20;

/// Show how much space the system journal takes, and the limits that are set for it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Usage {}

impl Read for Usage {
    const NAME: &str = "journal.usage";
    const RIGHTS: Rights = Rights::Root;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let query = UsageQuery {
            depth: 0,
            count: 0,
            public_names: true,
            time: Duration::from_secs(10),
        };
        let bytes = |path| host.usage(path, &query).map_or(0, |usage| usage.bytes);
        let settings = host
            .query(&Program::SystemdAnalyze.with(["cat-config", "systemd/journald.conf"]))?
            .text()?;
        let setting = |key: &str| {
            let mut values = settings.lines().filter_map(|line| line.split_once('='));
            values
                .rfind(|(name, _)| name.trim() == key)
                .map(|(_, value)| value.trim().to_owned())
        };
        Ok(json!({
            "on_disk_bytes": bytes("/var/log/journal"),
            "in_memory_bytes": bytes("/run/log/journal"),
            "max_on_disk": setting("SystemMaxUse"),
            "max_in_memory": setting("RuntimeMaxUse"),
            "max_age": setting("MaxRetentionSec"),
        }))
    }
}

/// Delete old entries of the system journal for good, to free space.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Vacuum {
    /// Delete the oldest journal files until the rest take at most this many MiB.
    keep_megabytes: Option<Within<1, 1_000_000>>,
    /// Delete the journal files that are older than this many days.
    keep_days: Option<Within<1, 36_500>>,
}

impl Change for Vacuum {
    const NAME: &str = "journal.vacuum";
    const EXAMPLE: &str = r#"{"keep_megabytes": 200}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        if self.keep_megabytes.is_none() && self.keep_days.is_none() {
            return Err(Refusal::invalid(
                "no limit is given",
                "give keep_megabytes, keep_days or both",
            ));
        }
        // Only files that are no longer being written can go, hence the rotation.
        let command = Program::Journalctl
            .with(["--rotate"])
            .option(
                "--vacuum-size",
                self.keep_megabytes.map(|size| format!("{size}M")),
            )
            .option(
                "--vacuum-time",
                self.keep_days.map(|days| format!("{days}d")),
            );
        plan.rate(Risk::Medium);
        plan.run(
            Run::new(command)
                .irreversible("the oldest journal entries are deleted, with any evidence in them"),
        )
    }

    /// journalctl succeeds even where it could not delete a file.
    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        for folder in journald::folders(host)? {
            let unmet = |what: &str| {
                let hint = "look at it with file.list; a file may be marked immutable, or the disk be read-only";
                Ok(Goal::unmet(
                    format!("{} still has {what}", word(&folder)),
                    hint,
                ))
            };
            if let Some(megabytes) = self.keep_megabytes
                && journald::archived_bytes(host, &folder, None)? > u64::from(megabytes.get()) * MIB
            {
                return unmet(&format!("more than {megabytes} MiB of old journal files"));
            }
            if let Some(days) = self.keep_days
                && journald::archived_bytes(host, &folder, Some(days.get()))? > 0
            {
                return unmet(&format!("journal files that are more than {days} days old"));
            }
        }
        Ok(Goal::Met)
    }
}

/// Cap the disk space of the system journal from now on.
///
/// Entries beyond the limit are deleted for good. Undo only lifts the limit. A later drop-in that sets
/// another limit is refused, and named.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    /// `SystemMaxUse`, in MiB.
    megabytes: Within<16, 1_000_000>,
    /// Also delete entries older than this many days.
    days: Option<Within<1, 36_500>>,
}

impl Change for Limit {
    const NAME: &str = "journal.limit";
    const EXAMPLE: &str = r#"{"megabytes": 500}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        if let Some((file, key)) = self.overriding_file(plan.host())
            && drop_ins::is_untouched(plan, &file)?
        {
            return Err(overridden(&file, key));
        }
        let lines: String = self
            .settings()
            .iter()
            .map(|(key, value)| format!("{key}={value}\n"))
            .collect();
        plan.write_setting(LIMIT_FILE, &format!("[Journal]\n{lines}"))?;
        if !self.needs_applying(plan)? {
            return Ok(());
        }
        let restart = Run::new(Program::Systemctl.with(["restart", JOURNALD])).reloading();
        plan.rate(Risk::Medium);
        plan.run(
            restart
                .irreversible(
                    "journal entries beyond the limit are deleted, with any evidence in them",
                )
                .of_unit(JOURNALD),
        )
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        const HINT: &str =
            "see journal.usage; the limit cannot be less than twice `SystemMaxFileSize`";
        if let Some((file, key)) = self.overriding_file(host) {
            return Ok(Goal::Unmet(overridden(&file, key)));
        }
        let reported = journald::reported_limit(host)?;
        if reported.is_some_and(|bytes| bytes != u64::from(self.megabytes.get()) * MIB) {
            return Ok(Goal::unmet(
                "the running journald reports another limit",
                HINT,
            ));
        }
        // It never reports the age, and its report of the size may have been deleted since.
        if (reported.is_none() || self.days.is_some()) && journald::has_newer_settings(host)? {
            return Ok(Goal::unmet(
                "journald has not read its settings since they changed",
                HINT,
            ));
        }
        if !journald::is_on_disk(host)? {
            return Ok(Goal::MetBut(
                "the journal is kept in memory, to which the limit on size does not apply".into(),
            ));
        }
        Ok(Goal::Met)
    }
}

impl Limit {
    fn settings(&self) -> Vec<(&'static str, String)> {
        let mut settings = vec![("SystemMaxUse", format!("{}M", self.megabytes))];
        settings.extend(
            self.days
                .map(|days| ("MaxRetentionSec", format!("{days}d"))),
        );
        settings
    }

    /// A file that is read after the action's own and has the last word on a setting, with that setting.
    fn overriding_file(&self, host: &dyn Host) -> Option<(String, &'static str)> {
        let mut later = drop_ins::read(host, journald::DROP_INS);
        later.retain(|file| file.follows(LIMIT_FILE));
        for (key, wanted) in self.settings() {
            let last = later
                .iter()
                .rev()
                .find_map(|file| Some((file, file.values("[Journal]", key).pop()?)));
            if let Some((file, value)) = last
                && value != wanted
            {
                return Some((file.path.clone(), key));
            }
        }
        None
    }
}

fn overridden(file: &str, key: &str) -> Refusal {
    Refusal::invalid(
        format!("{} is read later, and overrides {key}", word(file)),
        "change the limit there, or remove its line in an earlier step",
    )
}
