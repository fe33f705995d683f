//! The time, on the two clocks that a receipt is held to.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use nix::time::ClockId;
use sysknife_protocol::Moment;

use crate::random;

pub fn now() -> Moment {
    // Without the kernel's id, a restart counts as a reboot, which only ends receipts sooner.
    static BOOT_ID: LazyLock<String> =
        LazyLock::new(
            || match std::fs::read_to_string("/proc/sys/kernel/random/boot_id") {
                Ok(id) => id.trim().into(),
                Err(_) => random::token(random::SECRET_LENGTH),
            },
        );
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
