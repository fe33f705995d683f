//! Whether the host waits for a reboot. Only Debian's family leaves a flag, and Debian not always for a kernel.

use jiff::Timestamp;

use crate::{Host, Program, Result};

/// What only a reboot puts into use everywhere, by Fedora's and Arch's names.
const CORE_PACKAGES: [&str; 20] = [
    "kernel",
    "kernel-core",
    "kernel-rt",
    "kernel-rt-core",
    "kernel-uek",
    "linux",
    "linux-lts",
    "linux-zen",
    "linux-hardened",
    "linux-rt",
    "linux-firmware",
    "microcode_ctl",
    "intel-ucode",
    "amd-ucode",
    "amd-ucode-firmware",
    "glibc",
    "systemd",
    "dbus",
    "dbus-broker",
    "dbus-daemon",
];

pub fn is_pending(host: &dyn Host) -> Result<bool> {
    if host.read("/run/reboot-required", 0, 0).is_ok() {
        return Ok(true);
    }
    let boot = boot_time(host)?;
    let has_new = |folder, is_meant: fn(&str) -> bool| {
        // A container has no /boot.
        let entries = host.list(folder).unwrap_or_default();
        entries
            .iter()
            .any(|entry| is_meant(&entry.name) && entry.changed >= boot)
    };
    // pacman has a folder `name-version-release` for each package.
    let is_core = |folder: &str| {
        let name = folder.rsplitn(3, '-').last();
        name.is_some_and(|name| CORE_PACKAGES.contains(&name))
    };
    if has_new("/boot", |name| name.starts_with("vmlinu"))
        || has_new("/var/lib/pacman/local", is_core)
    {
        return Ok(true);
    }
    if !host.has(Program::Rpm) {
        return Ok(false);
    }
    let query = Program::Rpm.with(["--query", "--queryformat=%{INSTALLTIME}\\n"]);
    // It fails if any of them is not installed, and says so in a line that is no number.
    let times = host.query(&query.args(CORE_PACKAGES))?.stdout;
    let mut times = times.lines().filter_map(|line| line.parse::<i64>().ok());
    Ok(times.any(|installed| installed >= boot.as_second()))
}

fn boot_time(host: &dyn Host) -> Result<Timestamp> {
    // systemd makes the devices in this folder at boot, and never touches them again. That holds in a container too.
    let made_at_boot = host.list("/run/systemd/inaccessible").unwrap_or_default();
    if let Some(entry) = made_at_boot.first() {
        return Ok(entry.changed);
    }
    let counters = host.text("/proc/stat")?;
    let seconds =
        crate::lines::setting(&counters, "btime", ' ').and_then(|value| value.parse().ok());
    Ok(Timestamp::from_second(seconds.unwrap_or(0)).unwrap_or_default())
}
