//! The policy's `[rewind]`: whether restore points are taken, and how many are kept.

use std::time::Duration;

use serde::Deserialize;
use sysknife_rewind::Limits;

/// The table as one file has it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Section {
    enabled: Option<bool>,
    #[serde(alias = "maxSizeMib")]
    max_size_mib: Option<u32>,
    #[serde(alias = "maxAgeDays")]
    max_age_days: Option<u32>,
}

/// Keeping less is looser, since the limits apply to the points of all projects.
#[derive(Clone, Copy)]
pub struct Rewind {
    pub enabled: bool,
    max_size_mib: u32,
    max_age_days: u32,
}

impl Default for Rewind {
    fn default() -> Self {
        Self {
            enabled: true,
            max_size_mib: 2048,
            max_age_days: 14,
        }
    }
}

impl Section {
    pub(super) fn check(&self) -> Result<(), String> {
        if self.max_size_mib == Some(0) || self.max_age_days == Some(0) {
            return Err("the limits under [rewind] are at least 1; `enabled = false` switches restore points off".into());
        }
        Ok(())
    }
}

impl Rewind {
    pub fn limits(self) -> Limits {
        Limits {
            max_bytes: u64::from(self.max_size_mib) << 20,
            max_age: Duration::from_secs(u64::from(self.max_age_days) * 24 * 3600),
        }
    }

    pub(super) fn overlay(&mut self, section: Section) {
        self.enabled = section.enabled.unwrap_or(self.enabled);
        self.max_size_mib = section.max_size_mib.unwrap_or(self.max_size_mib);
        self.max_age_days = section.max_age_days.unwrap_or(self.max_age_days);
    }

    pub(super) fn loosenings(self, floor: Self) -> Vec<String> {
        let mut settings = Vec::new();
        if floor.enabled && !self.enabled {
            settings.push("rewind.enabled = false".into());
        }
        if self.max_size_mib < floor.max_size_mib {
            settings.push(format!("rewind.max_size_mib = {}", self.max_size_mib));
        }
        if self.max_age_days < floor.max_age_days {
            settings.push(format!("rewind.max_age_days = {}", self.max_age_days));
        }
        settings
    }

    pub(super) fn hold_to(&mut self, floor: Self) {
        self.enabled |= floor.enabled;
        self.max_size_mib = self.max_size_mib.max(floor.max_size_mib);
        self.max_age_days = self.max_age_days.max(floor.max_age_days);
    }
}
