//! Facts about units and steps on them, for every action that works through systemd.

use std::collections::BTreeSet;

use super::generated;
pub use super::reach::*;
use crate::actions::prelude::*;
use crate::execution::unit_file::UnitFile;
use crate::lines::setting;
pub use crate::systemd::Unit;

pub const MASKED: &str = "masked";
pub const NOT_MASKED: &str = "not masked";

pub fn systemctl(verb: &str, unit: &str) -> Command {
    Program::Systemctl.with([verb, "--", unit])
}

/// Where an administrator's own file for `unit` goes.
pub fn local_path(unit: &str) -> String {
    format!("/etc/systemd/system/{unit}")
}

pub fn activity(unit: &str) -> Fact {
    Fact::succeeds(unit, systemctl("is-active", unit), "active", "inactive")
}

pub fn failure(unit: &str) -> Fact {
    Fact::succeeds(unit, systemctl("is-failed", unit), "failed", "not failed")
}

pub fn masking(unit: &str) -> Fact {
    Fact::has_line(unit, showing(unit, "LoadState"), MASKED, MASKED, NOT_MASKED)
}

pub fn property(unit: &str, name: &str) -> Fact {
    Fact::output(unit, showing(unit, name), "not installed")
}

pub fn boot_state(unit: &str) -> Fact {
    Fact::output(
        format!("{unit} at boot"),
        showing(unit, "UnitFileState"),
        "not installed",
    )
}

/// Read from the disk each time, whereas systemd remembers [`boot_state`] until its next reload.
fn links_at_boot(unit: &str) -> Fact {
    Fact::has_line(
        format!("{unit} at boot"),
        systemctl("is-enabled", unit),
        "enabled",
        "enabled",
        "disabled",
    )
}

fn showing(unit: &str, property: &str) -> Command {
    Program::Systemctl.with(["show", "--value", "--property", property, "--", unit])
}

pub fn activating(verb: &str, unit: &str) -> Run {
    Run::new(systemctl(verb, unit))
        .sets(activity(unit), "active")
        .undone_by(systemctl("stop", unit))
        .of_unit(unit)
}

pub fn stopping(unit: &str) -> Run {
    Run::new(systemctl("stop", unit))
        .sets(activity(unit), "inactive")
        .undone_by(systemctl("start", unit))
        .of_unit(unit)
}

/// Adds the step that starts or restarts `unit`, with all that the approver should know of it.
pub fn start(plan: &mut Draft, verb: &str, unit: &str) -> Result<()> {
    plan.vet_start(unit)?;
    weigh_instance(plan, unit);
    let file = plan.unit_file(unit);
    let lasting = format!("what {unit} does stays, also once it has ended or is stopped");
    if file.is_oneshot() && !file.remains_after_exit() {
        return plan.run(
            Run::new(systemctl(verb, unit))
                .irreversible(lasting)
                .of_unit(unit),
        );
    }
    let mut step = activating(verb, unit);
    let was_down = plan
        .fact(&activity(unit))?
        .is_none_or(|state| state != "active");
    let is_a_job =
        file.is_oneshot() && file.all("ExecStop").is_empty() || file.get("Restart") == Some("no");
    let mut leaves = Vec::from_iter(is_a_job.then(|| lasting.clone()));
    if verb == "restart" {
        step = step
            .reloading()
            .losing("whatever the service is doing is interrupted");
    }
    if verb == "restart" || was_down {
        let others = pulled_in(plan, unit, &file)?.join(", ");
        if !others.is_empty() {
            plan.note(format!(
                "This also starts {others}, which undo does not stop."
            ));
            leaves.push(format!(
                "{others}, which it pulled in, may still be running"
            ));
        }
        if is_a_job {
            plan.note(format!("Cannot be fully undone: {lasting}."));
        }
    }
    if was_down && !file.is_oneshot() {
        plan.assume(started_by_plan(unit), plan.reads_so_far().to_string());
    }
    plan.run(if leaves.is_empty() {
        step
    } else {
        step.leaving(leaves.join("; "))
    })
}

/// The services that are down, and that `unit` asks for.
fn pulled_in(plan: &mut Draft, unit: &str, file: &UnitFile) -> Result<Vec<String>> {
    let report = Unit::show(plan.host(), unit)?;
    let mut names = BTreeSet::new();
    for key in ["Wants", "Requires", "BindsTo"] {
        names.extend(report.names(key));
        names.extend(
            file.all(key)
                .iter()
                .flat_map(|list| list.split_whitespace())
                .map(str::to_owned),
        );
    }
    let mut down = Vec::new();
    for name in names
        .into_iter()
        .filter(|name| name.ends_with(".service") && !name.contains('%'))
    {
        if plan
            .fact(&activity(&name))?
            .is_none_or(|state| state != "active")
            && look_up(plan, &name)?.exists
        {
            plan.vet_start(&name)?;
            down.push(name);
        }
    }
    Ok(down)
}

/// Its value is the number of checks that came before the start.
fn started_by_plan(unit: &str) -> Fact {
    Fact::succeeds(
        format!("the start of {unit}"),
        systemctl("is-active", unit),
        "",
        "",
    )
}

/// Adds the steps that stop `unit`. What systemd would take down with it gets a step of its own, so that the preview
/// shows it and an undo starts it again.
pub fn stop(plan: &mut Draft, unit: &str) -> Result<()> {
    if let Some(checks_before) = plan.assumed(&started_by_plan(unit)).map(str::to_owned)
        && (checks_before == plan.reads_so_far().to_string()
            || plan.unit_file(unit).get("Restart") == Some("no"))
    {
        return Err(Refusal::invalid(
            format!(
                "an earlier step starts {unit}, and this one would stop it before it has done its work"
            ),
            "stop or delete it in a second plan; service.start waits only for a unit of Type=oneshot, such as a timer's",
        ));
    }
    for dependent in with_dependents(plan.host(), unit)? {
        if dependent != unit
            && plan
                .fact(&activity(&dependent))?
                .is_some_and(|state| state == "active")
        {
            plan.run(stopping(&dependent))?;
        }
    }
    // A service that keeps crashing is seldom active, and not stopped either.
    let report = Unit::show(plan.host(), unit)?;
    let is_in_between =
        !report.is_active() && !report.is_stopped() && plan.assumed(&activity(unit)).is_none();
    if is_in_between {
        let step = Run::new(systemctl("stop", unit)).undone_by(Program::Systemctl.with([
            "--no-block",
            "start",
            "--",
            unit,
        ]));
        plan.note(format!("{unit} is {}.", report.get("ActiveState")));
        return plan.run(step.of_unit(unit));
    }
    // Such a unit has no process to end: its commands are its work.
    let file = plan.unit_file(unit);
    if file.is_oneshot() && !file.all("ExecStop").is_empty() {
        let what = format!("{unit} ran its stop command, and what that did stays");
        return plan.run(stopping(unit).leaving(what));
    }
    plan.run(stopping(unit))
}

pub fn reloading_units() -> Run {
    Run::new(Program::Systemctl.with(["daemon-reload"])).reloading()
}

pub fn reload_if_changed(plan: &mut Draft) -> Result<()> {
    if plan.changes_anything() {
        plan.run(reloading_units())
    } else {
        Ok(())
    }
}

/// As [`reload_if_changed`], also if `unit`'s files are right and systemd has yet to read them.
pub fn reload_if_stale(plan: &mut Draft, unit: &str) -> Result<()> {
    if plan.changes_anything() || Unit::show(plan.host(), unit)?.get("NeedDaemonReload") == "yes" {
        plan.run(reloading_units())?;
    }
    Ok(())
}

/// Adds the steps that make `unit` start at boot, or not.
pub fn set_at_boot(plan: &mut Draft, unit: &str, enabled: bool) -> Result<()> {
    let (verb, opposite) = if enabled {
        ("enable", "disable")
    } else {
        ("disable", "enable")
    };
    let Some(target) = link_target(plan, unit)? else {
        // What is enabled until the next boot is not enabled at it.
        if !enabled
            && plan
                .fact(&boot_state(unit))?
                .is_some_and(|state| state == "enabled-runtime")
        {
            return Ok(());
        }
        let step = at_boot(plan, unit, verb, opposite)?;
        return plan.run(step.of_unit(unit));
    };
    // `systemctl disable` would delete the unit's own link too, and with it the unit.
    let own_link = local_path(unit);
    let unlink = Program::Find
        .with([
            "/etc/systemd/system",
            "-type",
            "l",
            "(",
            "-lname",
            &glob_literal(&target),
            "-o",
            "-name",
            &glob_literal(unit),
            ")",
        ])
        .args(["!", "-path", &glob_literal(&own_link), "-delete"]);
    let enable = systemctl("enable", unit);
    let step = if enabled {
        Run::new(enable).undone_by(unlink)
    } else {
        Run::new(unlink).undone_by(enable)
    };
    plan.run(
        step.sets(links_at_boot(unit), format!("{verb}d"))
            .of_unit(unit),
    )?;
    reload_if_changed(plan)
}

/// Where the file of a unit is that was brought in with `systemctl link`.
fn link_target(plan: &mut Draft, unit: &str) -> Result<Option<String>> {
    Ok(match plan.file(&local_path(unit))? {
        Some(Node::Link { target, .. }) if target != "/dev/null" && target.starts_with('/') => {
            Some(target)
        }
        _ => None,
    })
}

fn glob_literal(text: &str) -> String {
    ["\\", "*", "?", "["]
        .iter()
        .fold(text.to_owned(), |text, special| {
            text.replace(special, &format!("\\{special}"))
        })
}

pub fn at_boot(plan: &mut Draft, unit: &str, verb: &str, opposite: &str) -> Result<Run> {
    let remembered = boot_state(unit).observe(plan.host())?;
    let on_disk = links_at_boot(unit).observe(plan.host())?;
    let was_changed_by_hand =
        ["enabled", "disabled"].contains(&remembered.as_str()) && remembered != on_disk;
    let fact = if was_changed_by_hand {
        links_at_boot(unit)
    } else {
        boot_state(unit)
    };
    let step = Run::new(systemctl(verb, unit))
        .sets(fact, format!("{verb}d"))
        .undone_by(systemctl(opposite, unit));
    match plan.fact(&boot_state(unit))?.as_deref() {
        None | Some("enabled" | "disabled" | "enabled-runtime") => Ok(step),
        // An earlier step unmasks it.
        Some(MASKED) if plan.lacks(&masking(unit))? => Ok(step),
        Some(MASKED) => Err(Refusal::invalid(
            format!("{unit} is masked"),
            "use service.unmask in an earlier step",
        )),
        Some(other) => Err(Refusal::invalid(
            format!("{unit} is {other}, so it cannot be {verb}d"),
            "if a timer or socket starts it, name that unit instead; service.mask keeps any unit from starting",
        )),
    }
}

/// Has `unit` run from now on and after every boot, restarting it if its files have `changed`.
pub fn keep_running(plan: &mut Draft, unit: &str, changed: bool) -> Result<()> {
    plan.vet_start(unit)?;
    weigh_instance(plan, unit);
    let enable = at_boot(plan, unit, "enable", "disable")?;
    plan.run(enable)?;
    plan.run(if changed {
        activating("restart", unit).reloading()
    } else {
        activating("start", unit)
    })
}

/// A unit as systemd knows it now.
pub struct Found {
    /// It may differ from the name asked for: `sshd` is an alias of `ssh.service`.
    pub name: String,
    /// Empty if it has none.
    pub file: String,
    pub exists: bool,
    pub is_masked: bool,
}

pub fn look_up(plan: &Draft, unit: &str) -> Result<Found> {
    let refuse_own = |name: &str| {
        if own::is_unit(name) {
            Err(Refusal::protected(name))
        } else {
            Ok(())
        }
    };
    refuse_own(unit)?;
    let query =
        Program::Systemctl.with(["show", "--property=Id,LoadState,FragmentPath", "--", unit]);
    let report = plan.host().query(&query)?.text()?;
    let value = |key| setting(&report, key, '=');
    let name = value("Id").unwrap_or(unit).to_owned();
    refuse_own(&name)?;
    Ok(Found {
        name,
        file: value("FragmentPath").unwrap_or_default().into(),
        exists: value("LoadState") != Some("not-found"),
        is_masked: value("LoadState") == Some(MASKED),
    })
}

/// The real name of a unit that must exist by then. Rates a change to it.
pub fn resolve(plan: &mut Draft, unit: &str) -> Result<String> {
    let Found { name, exists, .. } = look_up(plan, unit)?;
    if !exists && !plan.is_uncertain() && !generated::is_foreseen(plan, &name) {
        return Err(Refusal::invalid(
            format!("there is no unit {name}"),
            "find its name with service.list, or install its package in an earlier step",
        ));
    }
    generated::reload_if_due(plan)?;
    plan.rate(Risk::Medium);
    if name.starts_with("debug-shell")
        || ["rescue", "emergency"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
    {
        plan.warn_of(
            Tag::GrantsAccess,
            "This unit opens a root shell on the console.",
        );
    } else if is_vital(&name) {
        plan.warn("This unit can shut the host down, expose it or cut access to it.");
    }
    Ok(name)
}

/// Whether the host's safety, or access to it, can hang on `unit`. A target or a socket can stand for anything.
fn is_vital(unit: &str) -> bool {
    const VITAL: [&str; 9] = [
        "ssh",
        "dbus",
        "polkit",
        "systemd-",
        "NetworkManager",
        "networking",
        "ufw",
        "firewalld",
        "nftables",
    ];
    const ORDINARY: [&str; 5] = [
        "systemd-journald.service",
        "systemd-oomd.service",
        "systemd-resolved.service",
        "systemd-timesyncd.service",
        "systemd-tmpfiles-clean.timer",
    ];
    const SYSTEM_MOUNTS: [&str; 10] = [
        "-", "boot", "dev", "efi", "etc", "proc", "run", "sys", "usr", "var",
    ];
    match unit.rsplit_once('.') {
        Some((_, "service" | "timer" | "path")) => {
            VITAL.iter().any(|prefix| unit.starts_with(prefix)) && !ORDINARY.contains(&unit)
        }
        Some((path, "mount" | "automount")) => {
            let top = path
                .split('-')
                .next()
                .filter(|top| !top.is_empty())
                .unwrap_or("-");
            SYSTEM_MOUNTS.contains(&top) && !path.starts_with("var-www")
        }
        Some((_, "swap")) => false,
        _ => true,
    }
}

/// The goal of a unit that is to be running.
pub fn is_running(host: &dyn Host, unit: &str) -> Result<Goal> {
    let report = Unit::show(host, unit)?;
    let state = report.get("ActiveState");
    Ok(Goal::met_if(
        report.is_active(),
        format!("{unit} is {state}"),
        "look at it with service.status and journal.search",
    ))
}

/// For a step that starts `unit`. A template takes the instance's name as an argument, which for `podman-kube@` is the path of a file to run.
pub fn weigh_instance(plan: &mut Draft, unit: &str) {
    if unit.contains('@') {
        plan.warn_of(
            Tag::RunsCode,
            "The name after `@` is an argument to this unit, and can make new code run as root.",
        );
    }
}
