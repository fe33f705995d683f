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
/// sees into all. Files are matched by the name under which they were opened, so not through another hard link.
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
}

impl Hold {
    fn new(name: &str, role: &'static str) -> Self {
        Self {
            path: name.strip_suffix(DELETED).unwrap_or(name).into(),
            role,
            deleted: name.ends_with(DELETED),
            descriptor: None,
            lock: None,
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
            let mut holds = holds_of(host, pid, &place.real).unwrap_or_else(|refusal| {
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
}

impl Place {
    fn find(host: &dyn Host, path: &str) -> Result<Self> {
        let mut place = Self {
            real: path.into(),
            locks: Vec::new(),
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
        let inode = answer(Program::Stat.with(["--format=%i", "--", &place.real]))?;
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

    fn lock_of(&self, pid: u32) -> Option<Hold> {
        let mut locks = self.locks.iter().filter_map(|line| parse_lock(line));
        let (kind, _) = locks.find(|(_, holder)| *holder == pid.to_string())?;
        Some(Hold {
            lock: Some(kind),
            ..Hold::new(&self.real, "open file")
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

/// What the process holds at or below the real path `place`.
fn holds_of(host: &dyn Host, pid: u32, place: &str) -> Result<Vec<Hold>> {
    let is_wanted = |hold: &Hold| hold.is_of_a_file() && own::is_within(&hold.path, place);
    let mut holds = Vec::new();
    for entry in host.list(&format!("/proc/{pid}/fd"))? {
        let mut hold = Hold::new(&entry.target.unwrap_or_default(), "open file");
        if is_wanted(&hold) {
            let details = host.text(&format!("/proc/{pid}/fdinfo/{}", entry.name));
            let details = details.unwrap_or_default();
            hold.lock = setting(&details, "lock", ':').and_then(|line| Some(parse_lock(line)?.0));
            hold.descriptor = entry.name.parse().ok();
            holds.push(hold);
        }
    }

    let mut others = Vec::new();
    for entry in host.list(&format!("/proc/{pid}"))? {
        let role = match (entry.kind, &*entry.name) {
            (EntryKind::Link, "cwd") => "working folder",
            (EntryKind::Link, "exe") => "program",
            (EntryKind::Link, "root") if entry.target.as_deref() != Some("/") => "root folder",
            _ => continue,
        };
        others.extend(entry.target.map(|name| Hold::new(&name, role)));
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
        let hold = Hold::new(name, "mapped file");
        if !named.contains(&hold.path) {
            others.push(hold);
        }
    }
    holds.extend(others.into_iter().filter(is_wanted));
    Ok(holds)
}

fn report(host: &dyn Host, process: &Process, hold: &Hold) -> Result<serde_json::Value> {
    let mut holder = json!(hold);
    holder["pid"] = json!(process.pid);
    holder["user"] = json!(process.user);
    holder["name"] = json!(process.name);
    holder["command"] = json!(process.command);
    holder["unit"] = json!(process.unit);
    if let (true, Some(descriptor)) = (hold.deleted, hold.descriptor) {
        let link = format!("/proc/{}/fd/{descriptor}", process.pid);
        let size = host.query(&Program::Stat.with(["--dereference", "--format=%s", &link]))?;
        holder["bytes"] = json!(size.stdout.trim().parse::<u64>().ok());
    }
    Ok(holder)
}
