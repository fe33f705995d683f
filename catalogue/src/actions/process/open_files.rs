//! Which processes hold a file, as `/proc` tells it.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::{Process, describe};
use crate::actions::prelude::*;
use crate::lines::setting;
use crate::{Code, EntryKind};

/// What the kernel appends to the name of a file that has no name any more.
const DELETED: &str = " (deleted)";

/// Find the processes that hold a file, a lock, a mount or a deleted file open, as `lsof` and `fuser` do.
///
/// A read sees into the caller's own processes, and names whoever has locked `path`. As a step of an approved plan it
/// sees into all. A file is found under any of its hard links, and what is in a folder by the name under which it was opened.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OpenFiles {
    /// A file, or a folder or a mount point with all that is below it. Default: any.
    path: Option<AbsPath>,
    /// Only files that were deleted, and still take up space.
    #[serde(default)]
    deleted: bool,
    /// Only files on which the process holds a lock.
    #[serde(default)]
    locked: bool,
    /// Only this process.
    pid: Option<Within<1, 4_194_304>>,
    /// Default: 50.
    limit: Option<Within<1, 1000>>,
}

/// One way in which a process keeps a file in use.
#[derive(Serialize)]
struct Hold {
    path: String,
    #[serde(rename = "as")]
    role: &'static str,
    deleted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    descriptor: Option<u32>,
    /// `read` or `write`.
    #[serde(skip_serializing_if = "Option::is_none")]
    lock: Option<String>,
    /// A path that leads to the file itself, even if that name is gone.
    #[serde(skip)]
    handle: String,
}

impl Hold {
    fn new(name: &str, role: &'static str, handle: &str) -> Self {
        Self {
            path: name.strip_suffix(DELETED).unwrap_or(name).into(),
            role,
            deleted: name.ends_with(DELETED),
            descriptor: None,
            lock: None,
            handle: handle.into(),
        }
    }

    /// Sockets, pipes and shared memory have names too, but are on no disk.
    fn is_of_a_file(&self) -> bool {
        let memory = ["/memfd:", "/SYSV", "/dev/zero", "/[aio]"];
        self.path.starts_with('/') && !memory.iter().any(|start| self.path.starts_with(start))
    }
}

impl Read for OpenFiles {
    const NAME: &str = "process.open_files";
    const EXAMPLE: &str = r#"{"path": "/var/log", "deleted": true}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let place = Place::find(host, self.path.as_deref().unwrap_or("/"))?;
        let limit = self.limit.map_or(50, Within::get) as usize;
        let mut holders = Vec::new();
        let mut total = 0;
        let mut closed = 0;
        let mut entries = host.list("/proc")?;
        entries.sort_by_key(|entry| entry.name.parse::<u32>().ok());
        for entry in entries {
            let Ok(pid) = entry.name.parse::<u32>() else {
                continue;
            };
            if self.pid.is_some_and(|wanted| wanted.get() != pid) {
                continue;
            }
            let mut holds = holds_of(host, pid, &place).unwrap_or_else(|refusal| {
                // Any other refusal means that the process has ended.
                closed += usize::from(refusal.code == Code::Forbidden);
                Vec::from_iter(place.lock_of(pid))
            });
            holds.retain(|hold| {
                (hold.deleted || !self.deleted) && (hold.lock.is_some() || !self.locked)
            });
            if holds.is_empty() {
                continue;
            }
            let Some(process) = describe(host, entry) else {
                continue;
            };
            total += holds.len();
            for hold in holds.iter().take(limit - holders.len()) {
                holders.push(report(host, &process, hold)?);
            }
        }

        let mut answer = json!({"total": total, "holders": holders});
        if closed > 0 {
            answer["note"] = json!(format!(
                "{closed} processes could not be looked into. As a step of a plan, this has root's rights."
            ));
        }
        Ok(answer)
    }

    fn plan(&self, plan: &mut Draft) -> Result<Rights> {
        plan.rate(Risk::Medium);
        plan.tag(Tag::ReadsPrivateData);
        plan.note("The requester learns the names of files that other users' processes hold.");
        Ok(Rights::Root)
    }
}

/// What is asked about.
struct Place {
    /// Without links, as the kernel names it.
    real: String,
    /// The lines of `/proc/locks` for it. Everyone may read those, so they show locks of closed processes too.
    locks: Vec<String>,
    /// `DEVICE:INODE`, if it is a file with several names.
    shared_inode: Option<String>,
}

impl Place {
    fn find(host: &dyn Host, path: &str) -> Result<Self> {
        let mut place = Self {
            real: path.into(),
            locks: Vec::new(),
            shared_inode: None,
        };
        // A program would also look into folders that are closed to a confined caller.
        let folder = Path::new(path).parent().and_then(Path::to_str);
        if folder.is_none_or(|folder| host.acl(folder).is_err_and(|why| why.code != Code::Invalid))
        {
            return Ok(place);
        }
        let answer = |command: Command| Ok(host.query(&command)?.stdout.trim().to_owned());
        let real: String = answer(Program::Realpath.with(["--canonicalize-missing", "--", path]))?;
        if !real.is_empty() {
            place.real = real;
        }

        // On overlays and Btrfs, stat reports another device than the one that locks are listed under.
        let device = Program::Findmnt.with(["--noheadings", "--output=MAJ:MIN", "--target", path]);
        let device = answer(device)?;
        let found = answer(Program::Stat.with(["--format=%d %i %h %A", "--", &place.real]))?;
        let [own_device, inode, names, mode] = found.split(' ').collect::<Vec<_>>()[..] else {
            return Ok(place);
        };
        if names != "1" && !mode.starts_with('d') {
            place.shared_inode = Some(format!("{own_device}:{inode}"));
        }
        let numbers = device
            .split_whitespace()
            .last()
            .unwrap_or_default()
            .split(':');
        if let [major, minor] = numbers.flat_map(str::parse).collect::<Vec<u32>>()[..] {
            let identity = format!(" {major:02x}:{minor:02x}:{inode} ");
            let all = host.text("/proc/locks").unwrap_or_default();
            let own = all.lines().filter(|line| line.contains(&identity));
            place.locks = own.map(str::to_owned).collect();
        }
        Ok(place)
    }

    /// Those of `holds` that are at or below it, or are of the same file under another name.
    fn select(&self, host: &dyn Host, mut holds: Vec<Hold>) -> Result<Vec<Hold>> {
        const HANDLES_IN_A_COMMAND: usize = 256;
        holds.retain(Hold::is_of_a_file);
        let mut same = HashSet::new();
        if let Some(inode) = &self.shared_inode {
            for some in holds.chunks(HANDLES_IN_A_COMMAND) {
                let stat = Program::Stat.with(["--dereference", "--format=%d:%i %n", "--"]);
                let found = host.query(&stat.args(some.iter().map(|hold| &hold.handle)))?;
                for (its_inode, handle) in
                    found.stdout.lines().filter_map(|line| line.split_once(' '))
                {
                    if its_inode == inode {
                        same.insert(handle.to_owned());
                    }
                }
            }
        }
        holds.retain(|hold| own::is_within(&hold.path, &self.real) || same.contains(&hold.handle));
        Ok(holds)
    }

    fn lock_of(&self, pid: u32) -> Option<Hold> {
        let mut locks = self.locks.iter().filter_map(|line| parse_lock(line));
        let (kind, _) = locks.find(|(_, holder)| *holder == pid.to_string())?;
        Some(Hold {
            lock: Some(kind),
            ..Hold::new(&self.real, "open file", &self.real)
        })
    }
}

/// The kind and the pid in a line such as `1: FLOCK ADVISORY WRITE 81 08:01:12 0 EOF`. None for one who waits.
fn parse_lock(line: &str) -> Option<(String, &str)> {
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, class, _, kind, pid, ..] if class != "->" => Some((kind.to_lowercase(), pid)),
        _ => None,
    }
}

fn holds_of(host: &dyn Host, pid: u32, place: &Place) -> Result<Vec<Hold>> {
    let mut open = Vec::new();
    for entry in host.list(&format!("/proc/{pid}/fd"))? {
        let handle = format!("/proc/{pid}/fd/{}", entry.name);
        open.push(Hold {
            descriptor: entry.name.parse().ok(),
            ..Hold::new(&entry.target.unwrap_or_default(), "open file", &handle)
        });
    }
    let mut holds = place.select(host, open)?;
    for hold in &mut holds {
        let details = host.text(&hold.handle.replace("/fd/", "/fdinfo/"));
        let details = details.unwrap_or_default();
        hold.lock = setting(&details, "lock", ':').and_then(|line| Some(parse_lock(line)?.0));
    }

    let mut others = Vec::new();
    for entry in host.list(&format!("/proc/{pid}"))? {
        let role = match (entry.kind, &*entry.name) {
            (EntryKind::Link, "cwd") => "working folder",
            (EntryKind::Link, "exe") => "program",
            (EntryKind::Link, "root") if entry.target.as_deref() != Some("/") => "root folder",
            _ => continue,
        };
        let handle = format!("/proc/{pid}/{}", entry.name);
        others.extend(entry.target.map(|name| Hold::new(&name, role, &handle)));
    }
    let maps = host.text(&format!("/proc/{pid}/maps")).unwrap_or_default();
    // The fields before the name hold no slash.
    let mapped = maps
        .lines()
        .filter_map(|line| Some(&line[line.find('/')?..]));
    let named: HashSet<_> = holds
        .iter()
        .chain(&others)
        .map(|hold| hold.path.clone())
        .collect();
    for name in mapped.collect::<BTreeSet<_>>() {
        let hold = Hold::new(name, "mapped file", name);
        if !named.contains(&hold.path) {
            others.push(hold);
        }
    }
    holds.extend(place.select(host, others)?);
    Ok(holds)
}

fn report(host: &dyn Host, process: &Process, hold: &Hold) -> Result<serde_json::Value> {
    let mut holder = json!(hold);
    holder["pid"] = json!(process.pid);
    holder["user"] = json!(process.user);
    holder["name"] = json!(process.name);
    holder["command"] = json!(process.command);
    holder["unit"] = json!(process.unit);
    if hold.deleted && hold.descriptor.is_some() {
        let size =
            host.query(&Program::Stat.with(["--dereference", "--format=%s", &hold.handle]))?;
        holder["bytes"] = json!(size.stdout.trim().parse::<u64>().ok());
    }
    Ok(holder)
}
