pub(super) mod generated;
mod goals;
mod reach;
pub(super) mod systemd;

use self::systemd::*;
use super::prelude::*;
use crate::lines::setting;

pub const ACTIONS: Registry = &[
    Action::read::<Status>,
    Action::read::<List>,
    Action::change::<Start>,
    Action::change::<Stop>,
    Action::change::<Restart>,
    Action::change::<Reload>,
    Action::change::<Enable>,
    Action::change::<Disable>,
    Action::change::<Mask>,
    Action::change::<Unmask>,
    Action::change::<ResetFailed>,
    Action::change::<ReloadUnits>,
];

/// Show whether a systemd unit is running and enabled, and how its last run ended.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// Such as `nginx` or `fstrim.timer`.
    unit: UnitName,
}

impl Read for Status {
    const NAME: &str = "service.status";
    const EXAMPLE: &str = r#"{"unit": "ssh"}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let report = host.query(&systemctl("show", &self.unit))?.text()?;
        let text = |key| setting(&report, key, '=').filter(|value| !value.is_empty());
        let number = |key| text(key)?.parse::<u64>().ok();
        Ok(json!({
            "unit": text("Id"),
            "description": text("Description"),
            "load": text("LoadState"),
            "active": text("ActiveState"),
            "detail": text("SubState"),
            "at_boot": text("UnitFileState"),
            "since": text("StateChangeTimestamp"),
            "result": text("Result"),
            "exit_status": number("ExecMainStatus"),
            "main_pid": number("MainPID").filter(|pid| *pid != 0),
            "restarts": number("NRestarts"),
            "memory_bytes": number("MemoryCurrent"),
            "file": text("FragmentPath"),
            "drop_ins": text("DropInPaths").unwrap_or_default().split_whitespace().collect::<Vec<_>>(),
        }))
    }
}

/// List the services that are running or have failed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// List failed units of every type instead.
    #[serde(default)]
    failed: bool,
}

impl Read for List {
    const NAME: &str = "service.list";
    const EXAMPLE: &str = r#"{"failed": true}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let filter = if self.failed {
            "--failed"
        } else {
            "--type=service"
        };
        let table = host
            .query(&Program::Systemctl.with(["list-units", "--plain", "--no-legend", filter]))?
            .text()?;
        let units = table.lines().filter_map(|line| {
            let [unit, _, active, detail, description @ ..] = &line.split_whitespace().collect::<Vec<_>>()[..] else {
                return None;
            };
            Some(json!({"unit": unit, "active": active, "detail": detail, "description": description.join(" ")}))
        });
        Ok(json!({"units": units.collect::<Vec<_>>()}))
    }
}

/// Declares a change whose only argument is a unit. `$plan` gets the unit's real name, and `$goal` systemd's report on it.
macro_rules! unit_change {
    ($(#[$doc:meta])* $type:ident, $name:literal, $plan:expr, $goal:expr) => {
        $(#[$doc])*
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $type {
            /// Such as `nginx` or `fstrim.timer`.
            unit: UnitName,
        }

        impl Change for $type {
            const NAME: &str = $name;
            const EXAMPLE: &str = r#"{"unit": "nginx"}"#;

            fn plan(&self, plan: &mut Draft) -> Result<()> {
                let add_steps: fn(&mut Draft, &str) -> Result<()> = $plan;
                let unit = resolve(plan, &self.unit)?;
                add_steps(plan, &unit)
            }

            fn goal(&self, host: &dyn Host) -> Result<Goal> {
                let goal: fn(&dyn Host, &Unit) -> Result<Goal> = $goal;
                goal(host, &Unit::show(host, &self.unit)?)
            }
        }
    };
}

unit_change!(
    /// Start a systemd unit now.
    ///
    /// It fails unless the unit then stays up, or has run to its end without an error. A one-shot unit is waited for, and
    /// cannot be undone. Starting the network or the firewall is reverted unless a person confirms it. Units that shut the
    /// host down, suspend it or enter rescue mode are refused.
    Start, "service.start",
    |plan, unit| {
        guard_start(plan, unit)?;
        start(plan, "start", unit)
    },
    |_, _| Ok(Goal::ShownBySteps)
);

unit_change!(
    /// Stop a systemd unit now, and those that need it.
    ///
    /// Stopping the SSH server, the network or the firewall is reverted unless a person confirms it.
    Stop, "service.stop",
    |plan, unit| {
        guard_access(plan, unit)?;
        stop(plan, unit)
    },
    goals::stopped
);

unit_change!(
    /// Restart a systemd unit, or start it if it is not running.
    ///
    /// Undo restarts it again once the plan's files have been put back. For the SSH server, the network or the
    /// firewall, that happens unless a person confirms the plan.
    Restart, "service.restart",
    |plan, unit| {
        guard_rereading(plan, unit)?;
        start(plan, "restart", unit)
    },
    |_, _| Ok(Goal::ShownBySteps)
);

unit_change!(
    /// Make a running unit read its configuration again.
    ///
    /// Undo reloads it again once the plan's files have been put back. For the SSH server, the network or the
    /// firewall, that happens unless a person confirms the plan.
    Reload, "service.reload", |plan, unit| {
        if plan.lacks(&activity(unit))? {
            return Err(Refusal::invalid(format!("{unit} is not running"), "use service.start or service.restart"));
        }
        if plan.fact(&property(unit, "CanReload"))?.is_some_and(|can| can == "no") && !plan.is_uncertain() {
            return Err(Refusal::invalid(format!("{unit} cannot reload"), "use service.restart"));
        }
        guard_rereading(plan, unit)?;
        plan.vet_start(unit)?;
        plan.run(Run::new(systemctl("reload", unit)).sets(activity(unit), "active").reloading().of_unit(unit))
    },
    |_, _| Ok(Goal::ShownBySteps)
);

unit_change!(
    /// Make a unit start at boot. This does not start it now.
    ///
    /// A unit that is generated from `/etc/fstab` or a quadlet starts as that file says, and the step only checks this.
    Enable, "service.enable", |plan, unit| {
        refuse_halting(unit)?;
        plan.vet_start(unit)?;
        weigh_instance(plan, unit);
        if generated::is_generated(plan, unit)? {
            plan.note(format!("{unit} is generated, so this only checks that its source has it start at boot."));
            return Ok(());
        }
        set_at_boot(plan, unit, true)
    },
    |_, unit| Ok(generated::starts_at_boot(unit))
);

unit_change!(
    /// Stop a unit from starting at boot. This does not stop it now.
    ///
    /// If another unit, a socket or a timer starts it all the same, the outcome names that. Disabling the SSH server, the network or the firewall is reverted unless a person confirms it.
    Disable, "service.disable", |plan, unit| {
        guard_access(plan, unit)?;
        set_at_boot(plan, unit, false)
    },
    goals::not_started_at_boot
);

unit_change!(
    /// Keep a unit from being started at all, by hand or by another unit. This does not stop it now.
    Mask, "service.mask", |plan, unit| {
        guard_definition(plan, unit)?;
        if let Some(Node::File { .. }) = plan.file(&local_path(unit))? {
            return Err(Refusal::invalid(
                format!("{unit} has its file where the mask would go"),
                "use service.disable or unit.delete",
            ));
        }
        let mask = Run::new(systemctl("mask", unit)).undone_by(systemctl("unmask", unit)).of_unit(unit);
        let is_masked_until_boot = plan.fact(&boot_state(unit))?.is_some_and(|state| state == "masked-runtime");
        plan.run(if is_masked_until_boot { mask.sets(boot_state(unit), MASKED) } else { mask.sets(masking(unit), MASKED) })
    },
    |_, _| Ok(Goal::ShownBySteps)
);

unit_change!(
    /// Let a masked unit be started again.
    Unmask, "service.unmask", |plan, unit| {
        let found = look_up(plan, unit)?;
        if found.is_masked && found.file != local_path(unit) {
            return Err(Refusal::invalid(
                format!("{unit} is masked by {}, not by an administrator's link", found.file),
                "if that file is not a package's, delete it with file.delete, then use service.reload_units",
            ));
        }
        let unmask = Run::new(systemctl("unmask", unit)).sets(masking(unit), NOT_MASKED);
        plan.run(unmask.undone_by(systemctl("mask", unit)).of_unit(unit))
    },
    |_, _| Ok(Goal::ShownBySteps)
);

/// Clear a unit's failed state and its count of restarts, so that it may be started again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResetFailed {
    /// Such as `nginx` or `fstrim.timer`. Its file may be gone.
    unit: UnitName,
}

impl Change for ResetFailed {
    const NAME: &str = "service.reset_failed";
    const EXAMPLE: &str = r#"{"unit": "nginx"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let unit = look_up(plan, &self.unit)?.name;
        let reset = Run::new(systemctl("reset-failed", &unit)).sets(failure(&unit), "not failed");
        plan.run(reset.leaving(format!("{unit} is no longer marked as failed")))
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

/// Make systemd read its unit files again, after one was changed (`daemon-reload`).
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReloadUnits {}

impl Change for ReloadUnits {
    const NAME: &str = "service.reload_units";
    const EXAMPLE: &str = "{}";

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        generated::reload(plan)
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}
