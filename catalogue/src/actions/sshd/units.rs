//! The units that run sshd: `ssh` on Debian, `sshd` elsewhere, and on some hosts a socket that listens in its place.

use std::collections::BTreeSet;

use crate::actions::prelude::*;
use crate::actions::service::systemd::activity;
use crate::lines::setting;
use crate::systemd::Unit;

pub fn service(host: &dyn Host) -> Result<&'static str> {
    for unit in ["ssh.service", "sshd.service"] {
        let report = host
            .query(&Program::Systemctl.with(["show", "--property=Id,LoadState", "--", unit]))?
            .stdout;
        if setting(&report, "Id", '=') == Some(unit)
            && setting(&report, "LoadState", '=') != Some("not-found")
        {
            return Ok(unit);
        }
    }
    // An earlier step is to install it.
    Ok(if host.has(Program::AptGet) {
        "ssh.service"
    } else {
        "sshd.service"
    })
}

pub fn ports_of<'a>(addresses: impl IntoIterator<Item = &'a str>) -> Vec<u32> {
    let ports = addresses
        .into_iter()
        .filter_map(|address| address.split(' ').next()?.rsplit_once(':')?.1.parse().ok());
    ports.collect::<BTreeSet<_>>().into_iter().collect()
}

/// While one is active, it decides the ports, and sshd's Port lines do not.
pub struct Socket {
    pub unit: &'static str,
    /// Such as `[::]:22`.
    pub addresses: Vec<String>,
    /// Each connection gets an sshd of its own, which reads the files afresh.
    per_connection: bool,
}

impl Socket {
    pub fn listening(host: &dyn Host) -> Result<Option<Self>> {
        for unit in ["ssh.socket", "sshd.socket"] {
            let show = Program::Systemctl.with([
                "show",
                "--property=ActiveState,Accept,Listen",
                "--",
                unit,
            ]);
            let report = host.query(&show)?.stdout;
            if setting(&report, "ActiveState", '=') == Some("active") {
                let addresses = report
                    .lines()
                    .filter_map(|line| line.strip_prefix("Listen=")?.strip_suffix(" (Stream)"));
                let per_connection = setting(&report, "Accept", '=') == Some("yes");
                return Ok(Some(Self {
                    unit,
                    addresses: addresses.map(str::to_owned).collect(),
                    per_connection,
                }));
            }
        }
        Ok(None)
    }

    pub fn ports(&self) -> Vec<u32> {
        ports_of(self.addresses.iter().map(String::as_str))
    }

    /// Its ports once the earlier steps have run.
    pub fn planned_ports(&self, plan: &mut Draft) -> Result<Vec<u32>> {
        let written = ports_of(plan.text(&self.drop_in())?.lines());
        Ok(if written.is_empty() {
            self.ports()
        } else {
            written
        })
    }

    /// It sorts after the one that Ubuntu generates from sshd's files.
    fn drop_in(&self) -> String {
        format!("/etc/systemd/system/{}.d/zz-sysknife-ports.conf", self.unit)
    }

    fn move_to(&self, plan: &mut Draft, ports: &[u32], service: &str) -> Result<()> {
        // The same addresses, so that a server on a private one does not become public.
        let mut streams = BTreeSet::new();
        for address in &self.addresses {
            match address
                .rsplit_once(':')
                .filter(|(_, port)| port.parse::<u16>().is_ok())
            {
                Some((host, _)) => {
                    streams.extend(ports.iter().map(|port| format!("{host}:{port}")))
                }
                None => streams.extend([address.clone()]),
            }
        }
        let streams: String = streams
            .iter()
            .map(|stream| format!("ListenStream={stream}\n"))
            .collect();
        plan.write_setting(
            &self.drop_in(),
            &format!("[Socket]\nListenStream=\n{streams}"),
        )?;
        // A socket does not start while its service runs. All of these are repeated after an undo, unconditionally,
        // because a stop without its start would lock everyone out.
        let units = if self.per_connection {
            vec![self.unit]
        } else {
            vec![self.unit, service]
        };
        let commands = [
            Program::Systemctl.with(["daemon-reload"]),
            forget_starts(&units),
            systemctl("stop", &units),
        ];
        for command in commands {
            plan.run(Run::new(command).reloading())?;
        }
        for unit in units.iter() {
            plan.run(
                Run::new(systemctl("start", &[unit]))
                    .reloading()
                    .of_unit(unit),
            )?;
        }
        Ok(())
    }
}

/// Adds the steps that make the running server follow the files that this action has changed, and listen on `ports`.
/// With `is_stale`, the files are right already and the server has yet to read them.
pub fn take_up(plan: &mut Draft, ports: Option<&[u32]>, is_stale: bool) -> Result<()> {
    let service = service(plan.host())?;
    let socket = Socket::listening(plan.host())?;
    if let Some((socket, ports)) = socket.as_ref().zip(ports)
        && !plan.lacks(&activity(socket.unit))?
        && (socket.planned_ports(plan)? != ports || is_stale && socket.ports() != ports)
    {
        return socket.move_to(plan, ports, service);
    }
    if !plan.changes_anything() && !is_stale {
        return Ok(());
    }
    // Not a reload, which reports success before sshd has tried its ports, and cannot revive it after an undo.
    let restart = Run::new(systemctl("restart", &[service]))
        .sets(activity(service), "active")
        .reloading();
    match plan.fact(&activity(service))?.as_deref() {
        Some("active") => {
            plan.run(Run::new(forget_starts(&[service])).reloading())?;
            plan.run(restart.of_unit(service))
        }
        Some(_) if socket.is_some() => Ok(()),
        Some(_) => {
            plan.note(format!(
                "{service} is not running, so this takes effect when it is started."
            ));
            Ok(())
        }
        None => plan.run(Run::new(systemctl("try-restart", &[service])).of_unit(service)),
    }
}

/// Whether the running server goes by older files than those at `paths`, or is not on `ports`.
pub fn predates_its_files(
    host: &dyn Host,
    paths: Vec<&str>,
    ports: Option<&[u32]>,
) -> Result<bool> {
    if listens(host, ports)?.is_unmet() {
        return Ok(true);
    }
    let report = Unit::show(host, service(host)?)?;
    if !report.is_active() {
        return Ok(false);
    }
    // sshd writes the first each time that it has read its files, at a reload too. systemd makes the second at a start.
    let read_at = [
        "/run/sshd.pid".to_owned(),
        format!("/run/systemd/units/invocation:{}", report.get("Id")),
    ];
    for reference in &read_at {
        if host
            .query(&Program::Stat.with(["--", reference]))?
            .succeeded()
        {
            let newer = Program::Find
                .with(&paths)
                .args(["-maxdepth", "0", "-newercm", reference]);
            return Ok(!host.query(&newer)?.stdout.is_empty());
        }
    }
    Ok(false)
}

/// Whether a running server, or the socket that stands for it, is on each of `ports`.
pub fn listens(host: &dyn Host, ports: Option<&[u32]>) -> Result<Goal> {
    let service = service(host)?;
    let found = match (Socket::listening(host)?, Unit::show(host, service)?) {
        (Some(socket), _) => socket.ports(),
        (None, report) if !report.is_active() => {
            return Ok(Goal::MetBut(format!(
                "{service} is not running, and takes this up when it is started"
            )));
        }
        (None, _) if !host.has(Program::Ss) => return Ok(Goal::Met),
        (None, report) => {
            let sockets = host.query(&Program::Ss.with([
                "--no-header",
                "--listening",
                "--tcp",
                "--numeric",
                "--processes",
            ]))?;
            let owner = format!("pid={},", report.get("MainPID"));
            let own = sockets.stdout.lines().filter(|line| line.contains(&owner));
            ports_of(own.filter_map(|line| line.split_whitespace().nth(3)))
        }
    };
    let cause = format!("sshd listens on the ports {found:?}");
    Ok(Goal::met_if(
        ports.is_none_or(|ports| ports == found),
        cause,
        "another program may have the port; see network.ports",
    ))
}

/// systemd refuses a sixth start in ten seconds, which could be the one that brings access back. As patterns, the names
/// need not be loaded.
fn forget_starts(units: &[&str]) -> Command {
    Program::Systemctl
        .with(["reset-failed", "--"])
        .args(units.iter().map(|unit| format!("{unit}*")))
}

fn systemctl(verb: &str, units: &[&str]) -> Command {
    Program::Systemctl.with([verb, "--"]).args(units)
}
