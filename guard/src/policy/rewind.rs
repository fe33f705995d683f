//! The policy's `[rewind]`: whether restore points are taken, and how many are kept.

use std::time::Duration;

use serde::Deserialize;
use sysknife_rewind::Limits;

/// The table as one file has it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Section {
    enabled: Option<bool>,
    #[serde(alias = "maxMegabytes")]
    max_megabytes: Option<u32>,
    #[serde(alias = "maxDays")]
    max_days: Option<u32>,
}

/// Keeping less is looser, since the limits apply to the points of all projects.
#[derive(Clone, Copy)]
pub struct Rewind {
    pub enabled: bool,
    max_megabytes: u32,
    max_days: u32,
}

impl Default for Rewind {
    fn default() -> Self {
        Self {
            enabled: true,
            max_megabytes: 2000,
            max_days: 14,
        }
    }
}

impl Section {
    pub(super) fn check(&self) -> Result<(), String> {
        if self.max_megabytes == Some(0) || self.max_days == Some(0) {
            return Err("the limits under [rewind] are at least 1; `enabled = false` switches restore points off".into());
        }
        Ok(())
    }
}

impl Rewind {
    pub fn limits(self) -> Limits {
        Limits {
            max_bytes: u64::from(self.max_megabytes) * 1_000_000,
            max_age: Duration::from_secs(u64::from(self.max_days) * 24 * 3600),
        }
    }

    pub(super) fn overlay(&mut self, section: Section) {
        self.enabled = section.enabled.unwrap_or(self.enabled);
        self.max_megabytes = section.max_megabytes.unwrap_or(self.max_megabytes);
        self.max_days = section.max_days.unwrap_or(self.max_days);
    }

    pub(super) fn loosenings(self, floor: Self) -> Vec<String> {
        let mut settings = Vec::new();
        if floor.enabled && !self.enabled {
            settings.push("rewind.enabled = false".into());
        }
        if self.max_megabytes < floor.max_megabytes {
            settings.push(format!("rewind.max_megabytes = {}", self.max_megabytes));
        }
        if self.max_days < floor.max_days {
            settings.push(format!("rewind.max_days = {}", self.max_days));
        }
        settings
    }

    pub(super) fn hold_to(&mut self, floor: Self) {
        self.enabled |= floor.enabled;
        self.max_megabytes = self.max_megabytes.max(floor.max_megabytes);
        self.max_days = self.max_days.max(floor.max_days);
    }
}
