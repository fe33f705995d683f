//! What must hold for any input to the parsers and decoders. Each module has a `check` and its `seeds`.
//!
//! Input is only ever text to classify: no check starts a program, opens a socket or writes outside a temporary folder.

pub mod catalogue;
pub mod config;
pub mod content;
pub mod frames;
pub mod hook;
pub mod log;
pub mod relay;
pub mod shell;

use std::path::Path;
use std::{env, fs};

use serde::de::IgnoredAny;
use sysknife_guard::Folders;
use tempfile::TempDir;

/// Made up. It is in two parts so that no scanner takes this file for a leak.
const TOKEN: &str = concat!("gh", "p_", "Z3kW8nRb5TqL2xVc7M", "dH4jYf9GsE6uPa1oKi");
/// A cost that grows with the square of this runs into the time limit.
const STRETCHED_BYTES: usize = 128 << 10;
const STRETCH_ONE_IN: u64 = 512;

/// Checks `data`, and for some inputs also a copy in which one piece is repeated. Short inputs keep the fuzzer fast,
/// but would never show a cost that is more than linear.
pub fn run(check: fn(&[u8]), data: &[u8]) {
    check(data);
    let hash = data.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
    });
    if !data.is_empty() && (hash >> 8).is_multiple_of(STRETCH_ONE_IN) {
        let (before, rest) = data.split_at((hash >> 32) as usize % data.len());
        let piece = &rest[..rest.len().min(1 + (hash >> 24) as usize % 16)];
        check(&[before, &piece.repeat(STRETCHED_BYTES / piece.len()), rest].concat());
    }
}

/// Writes the seeds to the folder that `scripts/fuzz` names.
pub fn sow(seeds: Vec<Vec<u8>>) {
    let Some(folder) = env::var_os("SYSKNIFE_FUZZ_SEEDS") else {
        return;
    };
    for (at, seed) in seeds.iter().enumerate() {
        fs::write(Path::new(&folder).join(at.to_string()), seed)
            .expect("the folder for seeds can be written");
    }
}

/// The seeds in one of the files in `seeds/`.
fn listed(file: &str) -> Vec<Vec<u8>> {
    file.split("====\n").map(Vec::from).collect()
}

/// A user who has nothing yet. The policy is named, so that no file elsewhere can ask for a model or for the daemon.
fn new_user() -> (TempDir, Folders) {
    let home = TempDir::new().unwrap();
    let policy = home.path().join("policy.toml");
    fs::write(&policy, "").unwrap();
    let folders = Folders {
        confined_to: None,
        home: home.path().to_str().unwrap().into(),
        system_policy: home.path().join("none.toml"),
        user_policy: policy.clone(),
        named_policy: Some(policy),
        state: home.path().join("state"),
    };
    (home, folders)
}

/// By the grammar alone: at any depth, with any number, and with half characters.
fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A sample of those that come from the rules' examples, and all of the others.
    fn assert_passes(check: fn(&[u8]), seeds: Vec<Vec<u8>>) {
        assert!(seeds.len() > 1);
        for seed in seeds.iter().step_by(1 + seeds.len() / 40) {
            check(seed);
        }
    }

    #[test]
    fn each_target_passes_its_own_seeds() {
        assert_passes(config::check, config::seeds());
        assert_passes(content::check, content::seeds());
        assert_passes(frames::check, frames::seeds());
        assert_passes(hook::check, hook::seeds());
        assert_passes(log::check, log::seeds());
        assert_passes(relay::check, relay::seeds());
        assert_passes(shell::check, shell::seeds());
    }
}
