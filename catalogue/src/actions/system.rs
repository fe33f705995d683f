use std::collections::HashSet;

use super::prelude::*;
use crate::Space;
use crate::lines::setting;
use crate::reboot;

pub const ACTIONS: Registry = &[
    Action::read::<Info>,
    Action::read::<Disks>,
    Action::change::<Reboot>,
];

/// Show the host's name, distribution, kernel, uptime, load and memory.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Info {}

impl Read for Info {
    const NAME: &str = "system.info";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let line = |path| host.text(path).map(|text| text.trim().to_owned());
        let numbers = |path| {
            Ok(line(path)?
                .split(' ')
                .map_while(|word| word.parse().ok())
                .collect::<Vec<f64>>())
        };
        let release = host.text("/etc/os-release").unwrap_or_default();
        let release =
            |key| setting(&release, key, '=').map(|value| value.trim_matches(['"', '\'']));
        let memory = host.text("/proc/meminfo")?;
        let memory = |key| {
            setting(&memory, key, ':')?
                .strip_suffix(" kB")?
                .parse::<u64>()
                .ok()?
                .checked_mul(1024)
        };
        let processors = host
            .text("/proc/stat")?
            .lines()
            .skip(1)
            .take_while(|line| line.starts_with("cpu"))
            .count();
        Ok(json!({
            "hostname": line("/proc/sys/kernel/hostname")?,
            "os": release("PRETTY_NAME"),
            "os_id": release("ID"),
            "os_version": release("VERSION_ID"),
            "kernel": line("/proc/sys/kernel/osrelease")?,
            "architecture": std::env::consts::ARCH,
            "processors": processors,
            "uptime_seconds": numbers("/proc/uptime")?.first().map(|seconds| *seconds as u64),
            "load": numbers("/proc/loadavg")?,
            "memory_bytes": memory("MemTotal"),
            "memory_available_bytes": memory("MemAvailable"),
            "swap_bytes": memory("SwapTotal"),
            "swap_free_bytes": memory("SwapFree"),
            "reboot_required": reboot::is_pending(host)?,
        }))
    }
}

/// Show size, free space and free inodes of each mounted disk.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Disks {}

#[derive(Serialize)]
struct Disk {
    mount_point: String,
    device: String,
    file_system: String,
    used_percent: u64,
    #[serde(flatten)]
    space: Space,
}

impl Read for Disks {
    const NAME: &str = "system.disks";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let mut seen = HashSet::new();
        let disk = |line: &str| {
            // Fields: id, parent, device number, root, mount point, options…, then " - " type and source.
            let (mount, source) = line.split_once(" - ")?;
            let (mount, source): (Vec<_>, Vec<_>) =
                (mount.split(' ').collect(), source.split(' ').collect());
            // Asking an automount point for its size would mount it.
            let file_system = source
                .first()
                .filter(|kind| **kind != "autofs")?
                .to_string();
            let mount_point = mount.get(4)?.replace("\\040", " ");
            let space = host
                .space(&mount_point)
                .ok()
                .filter(|space| space.total_bytes > 0)?;
            let used_percent = used_percent(&space);
            let disk = Disk {
                mount_point,
                device: source.get(1)?.to_string(),
                file_system,
                used_percent,
                space,
            };
            seen.insert(mount.get(2)?.to_string()).then_some(disk)
        };
        Ok(
            json!({"disks": host.text("/proc/self/mountinfo")?.lines().filter_map(disk).collect::<Vec<_>>()}),
        )
    }
}

/// Rounded up, as `df` does. A FUSE server can report any size, so the arithmetic is wider than the numbers.
fn used_percent(space: &Space) -> u64 {
    let used = u128::from(space.used_bytes);
    let usable = used + u128::from(space.available_bytes);
    (used * 100).div_ceil(usable.max(1)) as u64
}

/// Reboot the host shortly after the plan has ended.
///
/// It sets the timer `scheduled-reboot.timer`; until that fires, service.stop can call the reboot off.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reboot {
    /// Only if, when this step's turn comes, a package has asked for it, or a kernel has been installed since boot. With
    /// dnf and pacman, so do the C library, systemd, D-Bus and firmware.
    #[serde(default)]
    if_required: bool,
    /// How long to wait at least; 10 by default.
    delay_seconds: Option<Within<5, 86400>>,
}

impl Change for Reboot {
    const NAME: &str = "system.reboot";
    const EXAMPLE: &str = r#"{"if_required": true}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let schedule = Program::SystemdRun
            .with([
                "--quiet",
                "--collect",
                "--unit=scheduled-reboot",
                "--timer-property=AccuracySec=1s",
            ])
            .arg(format!(
                "--on-active={}s",
                self.delay_seconds.map_or(10, Within::get)
            ))
            // Later steps, or a later plan, may still be running when the time is up.
            .arg("--property=ExecStartPre=-pidwait --uid=0 --full ^[^[:space:]]*sysknifed.--worker")
            .args(["--property=TimeoutStartSec=infinity", "systemctl", "reboot"]);
        let timer = Program::Systemctl.with(["is-active", "--quiet", "scheduled-reboot.timer"]);
        let mut step = Run::new(schedule)
            .sets(
                Fact::succeeds("the reboot", timer, "scheduled", "not scheduled"),
                "scheduled",
            )
            .irreversible("every program and login on this host is ended");
        if self.if_required {
            let need = Fact::pending_reboot();
            if plan.lacks(&need)? {
                return Ok(());
            }
            step = step.only_if(need, "required");
        }
        plan.warn_of(Tag::LocksOut, "The host is away until it has booted, and only a console helps if it does not come back.");
        plan.run(step)
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}
