//! Running processes.

mod open_files;

use std::cmp::Reverse;

use super::prelude::*;
use crate::lines::setting;
use crate::{Entry, text};

pub const ACTIONS: Registry = &[
    Action::read::<List>,
    Action::read::<open_files::OpenFiles>,
    Action::change::<Signal>,
];

/// List the processes that use the most memory or processor time.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// Default: memory.
    sort: Option<Sort>,
    /// Only processes whose name or command line contains this.
    matching: Option<Line>,
    /// Default: 25.
    limit: Option<Within<1, 10_000>>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Sort {
    Memory,
    Cpu,
}

#[derive(Serialize)]
struct Process {
    pid: u32,
    user: String,
    name: String,
    command: String,
    unit: Option<String>,
    memory_bytes: u64,
    cpu_seconds: u64,
}

impl Read for List {
    const NAME: &str = "process.list";
    const EXAMPLE: &str = r#"{"sort": "memory", "limit": 10}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let wanted = self.matching.as_deref().unwrap_or_default();
        let all = host
            .list("/proc")?
            .into_iter()
            .filter_map(|entry| describe(host, entry));
        let mut processes: Vec<_> = all
            .filter(|process| process.name.contains(wanted) || process.command.contains(wanted))
            .collect();
        processes.sort_by_key(|process| {
            Reverse(if self.sort == Some(Sort::Cpu) {
                process.cpu_seconds
            } else {
                process.memory_bytes
            })
        });
        let total = processes.len();
        processes.truncate(self.limit.map_or(25, Within::get) as usize);
        Ok(json!({"total": total, "processes": processes}))
    }
}

validated!(
    Name,
    "a process name as process.list shows it, of at most 15 bytes",
    |name| { !name.is_empty() && is_line(name, 15) }
);

/// Send a signal to the processes of one name.
///
/// The preview lists them, and no process that starts later is signalled. After `term` and `kill`, each must end within ten
/// seconds. To end a service, use service.stop:
/// systemd may start a killed one again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    /// The whole `name` that process.list shows.
    name: Name,
    /// Only this process.
    pid: Option<Within<2, 4_194_304>>,
    /// Only this user's processes.
    user: Option<Account>,
    /// Default: term.
    signal: Option<Kind>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Term,
    Kill,
    Hup,
    Int,
    Quit,
    Usr1,
    Usr2,
}

impl Change for Signal {
    const NAME: &str = "process.signal";
    const EXAMPLE: &str = r#"{"name": "ffmpeg", "pid": 4242, "signal": "term"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        const MAX_PROCESSES: usize = 100;
        let host = plan.host();
        let name = &*self.name;
        // Where /proc hides other users' processes, they seem missing, not forbidden, so a closed file stands in.
        if host.text("/proc/mounts")?.contains("hidepid=") {
            plan.depends_on("/etc/shadow");
        }
        let chosen = self.chosen(host)?;
        if chosen.len() > MAX_PROCESSES {
            return Err(Refusal::limit(
                format!("more than {MAX_PROCESSES} processes have that name"),
                "narrow it with `user` or `pid`, or stop their service",
            ));
        }
        if chosen.is_empty() && !self.is_to_end() {
            return Err(Refusal::invalid(
                format!("no process {} is there to signal", text::word(name)),
                "see process.list",
            ));
        }
        let signal = format!("{:?}", self.signal.unwrap_or(Kind::Term)).to_uppercase();
        let literal = |character: char| {
            r"\.[](){}*+?|^$"
                .contains(character)
                .then_some('\\')
                .into_iter()
                .chain([character])
        };
        let pattern: String = name.chars().flat_map(literal).collect();
        for Process {
            pid,
            user,
            command,
            unit,
            ..
        } in chosen
        {
            let unit = unit.unwrap_or("no unit".into());
            if pid == 1 || own::is_unit(name) || own::is_unit(&unit) || own::rests_on_unit(&unit) {
                return Err(Refusal::protected(format!("process {pid}")));
            }
            if command.contains(' ') {
                plan.keep_private(&command);
            }
            plan.warn(format!("Process {pid} of {user}, in {unit}: {command}"));
            // Given both, pkill signals nothing if the pid has passed to another program.
            let pkill = Program::Pkill.with([
                "--signal",
                &signal,
                "--pidfile",
                "/dev/stdin",
                "--exact",
                "--",
                &pattern,
            ]);
            // A parent that ends may take its children along before their turn.
            let alive = Program::Test.with(["-d".into(), format!("/proc/{pid}")]);
            let mut step = Run::new(pkill)
                .with_input(format!("{pid}\n"))
                .only_if(
                    Fact::succeeds(format!("process {pid}"), alive, "running", "gone"),
                    "running",
                )
                .irreversible("a process that ends loses its unsaved work");
            if self.is_to_end() {
                // One that has ended has no command line, even while its parent has yet to collect it.
                let command_line =
                    Program::Grep.with(["--quiet", "--text", ".", &format!("/proc/{pid}/cmdline")]);
                step = step.sets(
                    Fact::succeeds(format!("process {pid}"), command_line, "running", "ended"),
                    "ended",
                );
            }
            plan.run(step)?;
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let others = self.chosen(host)?;
        Ok(match others.first().filter(|_| self.is_to_end()) {
            None => Goal::ShownBySteps,
            Some(other) => Goal::MetBut(format!(
                "process {} has the same name, and has started since",
                other.pid
            )),
        })
    }
}

impl Signal {
    fn is_to_end(&self) -> bool {
        matches!(self.signal, None | Some(Kind::Term | Kind::Kill))
    }

    fn chosen(&self, host: &dyn Host) -> Result<Vec<Process>> {
        let name = &*self.name;
        let all = host.list("/proc")?.into_iter();
        let by_pid = all.filter(|entry| self.pid.is_none_or(|pid| entry.name == pid.to_string()));
        let mut chosen: Vec<_> = by_pid.filter_map(|entry| describe(host, entry)).collect();
        if let Some(other) = chosen
            .iter()
            .find(|process| self.pid.is_some() && process.name != name)
        {
            return Err(Refusal::invalid(
                format!("process {} is not named {}", other.pid, text::word(name)),
                "look it up again with process.list",
            ));
        }
        // Kernel threads and processes that have ended have no command line.
        chosen.retain(|process| {
            process.name == name
                && !process.command.is_empty()
                && self.user.as_ref().is_none_or(|user| **user == process.user)
        });
        Ok(chosen)
    }
}

/// None for what is not a process, or has just ended.
fn describe(host: &dyn Host, entry: Entry) -> Option<Process> {
    const TICKS_PER_SECOND: u64 = 100;
    let pid: u32 = entry.name.parse().ok()?;
    let file = |name| host.text(&format!("/proc/{pid}/{name}")).ok();
    let status = file("status")?;
    let stat = file("stat")?;
    // User and system time are the 12th and 13th fields after the name, which may itself hold spaces.
    let ticks = stat
        .rsplit_once(") ")?
        .1
        .split(' ')
        .skip(11)
        .take(2)
        .filter_map(|field| field.parse::<u64>().ok());
    let kibibytes = setting(&status, "VmRSS", ':')
        .and_then(|size| size.strip_suffix(" kB")?.parse::<u64>().ok());
    let groups = file("cgroup").unwrap_or_default();
    let unit = groups
        .rsplit(['/', '\n'])
        .find(|name| name.ends_with(".service") || name.ends_with(".scope"));
    Some(Process {
        pid,
        user: entry.owner,
        name: setting(&status, "Name", ':')?.into(),
        command: text::clipped(file("cmdline")?.replace('\0', " ").trim_end(), 300),
        unit: unit.map(str::to_owned),
        memory_bytes: kibibytes.unwrap_or(0).saturating_mul(1024),
        cpu_seconds: ticks.fold(0, u64::saturating_add) / TICKS_PER_SECOND,
    })
}
