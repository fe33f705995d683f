//! Which project the command is held to, and what a person has opened besides.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use sysknife_base::text::word;
use sysknife_base::{Refusal, Result};
use sysknife_guard::Guard;
use sysknife_guard::policy::Run;

use crate::network::Destination;

const MAX_PORTS: usize = 200;
/// Through these, a command could reach the kernel or the host's processes.
const NEVER_OPENED: [&str; 3] = ["/proc", "/sys", "/dev"];

pub struct Grants {
    pub home: PathBuf,
    pub project: PathBuf,
    pub cwd: PathBuf,
    /// As they were named. Each exists.
    pub read: Vec<PathBuf>,
    /// The same. The first is the project, unless that is only to be read.
    pub write: Vec<PathBuf>,
    pub hosts: Vec<Destination>,
    /// Of the host's loopback.
    pub ports: Vec<u16>,
    /// Names of variables, which may have wildcards.
    pub environment: Vec<String>,
}

impl Grants {
    /// Those of the `flags` and of the guard's policy.
    pub fn of(flags: &Run, guard: &Guard, cwd: &Path) -> Result<Self> {
        if let Some(grant) = guard.policy.forbidden_grant(flags) {
            return Err(Refusal::forbidden(
                format!("the system's policy does not grant {grant}"),
                "ask an administrator to add it under [run] in /etc/sysknife/policy.toml",
            ));
        }
        let home = PathBuf::from(&guard.folders.home);
        let policy = &guard.policy.run;
        let project = guard.project().map(PathBuf::from);
        let paths = |from_flags: &[String], from_policy: &[String]| -> Result<Vec<PathBuf>> {
            let mut paths = Vec::new();
            for path in from_flags {
                let path = absolute(path, cwd, &home);
                require_openable(&path, &home)?;
                paths.push(path);
            }
            // A policy serves many machines and projects, so not all that it names need exist.
            for path in from_policy {
                let path = absolute(path, project.as_deref().unwrap_or(cwd), &home);
                if path.exists() {
                    require_openable(&path, &home)?;
                    paths.push(path);
                }
            }
            Ok(paths)
        };
        let read = paths(&flags.read, &policy.read)?;
        let mut write = paths(&flags.write, &policy.write)?;
        let project = match project {
            Some(project) => {
                write.insert(0, project.clone());
                project
            }
            None => named_folder(flags, &write, &read, cwd)?,
        };

        let mut hosts = Vec::new();
        let mut ports = [&flags.ports[..], &policy.ports].concat();
        for host in flags.hosts.iter().chain(&policy.hosts) {
            let destination = Destination::granted(host)?;
            ports.extend(destination.loopback_port());
            hosts.push(destination);
        }
        if ports.len() > MAX_PORTS || ports.contains(&0) {
            return Err(Refusal::invalid(
                format!("at most {MAX_PORTS} ports can be granted, each from 1 to 65535"),
                "name only the ports of the services that the command needs",
            ));
        }
        Ok(Self {
            home,
            project: project.canonicalize().unwrap_or(project),
            cwd: cwd.into(),
            read,
            write,
            hosts,
            ports,
            environment: policy.environment.clone(),
        })
    }

    /// Whether the command can change what is at `path`.
    pub fn is_writable(&self, path: &Path) -> bool {
        is_within(path, &self.write)
    }

    pub fn is_readable(&self, path: &Path) -> bool {
        self.is_writable(path) || is_within(path, &self.read)
    }
}

/// By its name or after its links.
fn is_within(path: &Path, folders: &[PathBuf]) -> bool {
    let real = path.canonicalize().unwrap_or_else(|_| path.into());
    folders.iter().any(|folder| {
        path.starts_with(folder)
            || folder
                .canonicalize()
                .is_ok_and(|folder| real.starts_with(folder))
    })
}

/// Outside a project, the first folder that a flag names stands in for one.
fn named_folder(flags: &Run, write: &[PathBuf], read: &[PathBuf], cwd: &Path) -> Result<PathBuf> {
    let mut named = write[..flags.write.len()]
        .iter()
        .chain(&read[..flags.read.len()]);
    named.find(|path| path.is_dir()).cloned().ok_or_else(|| {
        Refusal::invalid(
            format!("{} is your home or a system folder, and opening all of it would confine nothing", shown(cwd)),
            "change to the project's folder, or name the folders to open with --allow-write and --allow-read",
        )
    })
}

fn absolute(path: &str, from: &Path, home: &Path) -> PathBuf {
    let path = match Path::new(path).strip_prefix("~") {
        Ok(rest) => home.join(rest),
        Err(_) => from.join(path),
    };
    sysknife_shell::resolve("/", &path.to_string_lossy()).into()
}

fn require_openable(path: &Path, home: &Path) -> Result<()> {
    let refuse = |cause: &str, hint: &str| {
        Err(Refusal::invalid(
            format!("{} cannot be opened: {cause}", shown(path)),
            hint,
        ))
    };
    let (Ok(real), Ok(found)) = (path.canonicalize(), path.metadata()) else {
        return refuse("it does not exist", "create it first, or correct the path");
    };
    let kind = found.file_type();
    if home
        .canonicalize()
        .unwrap_or_else(|_| home.into())
        .starts_with(&real)
    {
        return refuse(
            "it holds your whole home",
            "name the folders in it that the command needs",
        );
    }
    if NEVER_OPENED.iter().any(|folder| real.starts_with(folder))
        || real == Path::new("/run")
        || kind.is_socket()
        || kind.is_fifo()
    {
        return refuse(
            "it leads to the host's processes or devices",
            "for a service, use its TCP port with --allow-port",
        );
    }
    Ok(())
}

pub fn shown(path: &Path) -> String {
    word(&path.to_string_lossy())
}
