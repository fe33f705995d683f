//! The policy's `[journal]`: how much of the user's journal is kept.

use jiff::SignedDuration;
use serde::Deserialize;

/// A smaller journal would hold little but the rows about its own pruning.
const MIN_MEGABYTES: f64 = 0.05;
const MAX_DAYS: f64 = 36_500.0;

/// None stands for no limit.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JournalLimits {
    #[serde(alias = "maxMegabytes")]
    max_megabytes: Option<f64>,
    #[serde(alias = "maxDays")]
    max_days: Option<f64>,
}

impl JournalLimits {
    pub fn max_bytes(self) -> Option<u64> {
        self.max_megabytes.map(|megabytes| (megabytes * 1e6) as u64)
    }

    pub fn max_age(self) -> Option<SignedDuration> {
        self.max_days
            .map(|days| SignedDuration::from_secs_f64(days * 86_400.0))
    }

    pub fn are_set(self) -> bool {
        self.max_megabytes.is_some() || self.max_days.is_some()
    }

    pub(super) fn check(self) -> Result<(), String> {
        if !self.max_megabytes.is_none_or(|size| size >= MIN_MEGABYTES) {
            return Err(format!(
                "journal.max_megabytes is at least {MIN_MEGABYTES}; leave it out for no limit"
            ));
        }
        if !self
            .max_days
            .is_none_or(|days| days > 0.0 && days <= MAX_DAYS)
        {
            return Err(format!(
                "journal.max_days is above 0 and at most {MAX_DAYS}; leave it out for no limit"
            ));
        }
        Ok(())
    }

    pub(super) fn overlay(&mut self, later: Self) {
        self.max_megabytes = later.max_megabytes.or(self.max_megabytes);
        self.max_days = later.max_days.or(self.max_days);
    }

    /// Keeping less evidence loosens a policy.
    pub(super) fn loosenings(self, floor: Self) -> impl Iterator<Item = String> {
        let limits = [
            ("max_megabytes", self.max_megabytes, floor.max_megabytes),
            ("max_days", self.max_days, floor.max_days),
        ];
        limits.into_iter().filter_map(|(key, own, floor)| {
            let limit = own?;
            (longer(own, floor) != own).then(|| format!("journal.{key} = {limit}"))
        })
    }

    pub(super) fn hold_to(&mut self, floor: Self) {
        self.max_megabytes = longer(self.max_megabytes, floor.max_megabytes);
        self.max_days = longer(self.max_days, floor.max_days);
    }
}

fn longer(one: Option<f64>, other: Option<f64>) -> Option<f64> {
    Some(one?.max(other?))
}
