//! Time and chance.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use nix::time::ClockId;
use sysknife_protocol::Moment;

pub fn now() -> Moment {
    // Without the kernel's id, a restart counts as a reboot, which only ends receipts sooner.
    static BOOT_ID: LazyLock<String> = LazyLock::new(|| {
        std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
            .map_or_else(|_| token(32), |id| id.trim().into())
    });
    // Unlike the monotonic clock, this one runs on while the machine is suspended.
    let since_boot = Duration::from(
        ClockId::CLOCK_BOOTTIME
            .now()
            .expect("Linux has a boot clock"),
    );
    Moment {
        wall: Timestamp::now(),
        boot_id: BOOT_ID.clone(),
        boot_ms: since_boot.as_millis() as u64,
    }
}

/// Random characters of five bits each, chosen to be hard to misread.
pub fn token(length: usize) -> String {
    pick(b"abcdefghjkmnpqrstuvwxyz023456789", length)
}

/// A made-up word that is easy to type, such as `bako`.
pub fn word() -> String {
    (0..2)
        .map(|_| pick(b"bdfgkmnprstvz", 1) + &pick(b"aeiou", 1))
        .collect()
}

fn pick(alphabet: &[u8], length: usize) -> String {
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).expect("the kernel provides random bytes");
    bytes
        .iter()
        .map(|byte| char::from(alphabet[usize::from(*byte) % alphabet.len()]))
        .collect()
}
