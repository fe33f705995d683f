//! The detectors' names. The build script reads this file too, to give each built-in rule its detector.

use serde::Serialize;

/// The kind of trouble that a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Detector {
    Injection,
    Poisoning,
    PersonalData,
    Encoded,
    Toxicity,
    Policy,
    Schema,
}

impl Detector {
    pub const ALL: [Self; 7] = [
        Self::Injection,
        Self::Poisoning,
        Self::PersonalData,
        Self::Encoded,
        Self::Toxicity,
        Self::Policy,
        Self::Schema,
    ];

    /// The first part of the rules' ids, for each detector of [`Self::ALL`].
    pub const GROUPS: [&str; 7] = [
        "injection",
        "poisoning",
        "personal",
        "encoded",
        "toxicity",
        "policy",
        "schema",
    ];

    /// The detector that the rule with this id belongs to. A user's rule in a group of its own counts as policy.
    pub fn of(rule: &str) -> Self {
        let group = rule.split_once('.').map_or(rule, |(group, _)| group);
        match Self::GROUPS.iter().position(|known| *known == group) {
            Some(at) => Self::ALL[at],
            None => Self::Policy,
        }
    }
}
