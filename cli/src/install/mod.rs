//! `sysknife install` and `uninstall`, for a host without a package.

mod files;

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::stat::{Mode, umask};
use nix::unistd::Uid;
use serde_json::json;
use sysknife_base::{Refusal, Result};
use tempfile::NamedTempFile;

use self::files::{CONFIG, PROGRAMS};
use crate::terminal::{BOLD, Output};

const PREFIX: &str = "/usr/local";
const PACKAGE_PREFIX: &str = "/usr";
const UNITS: [&str; 2] = ["sysknifed.socket", "sysknifed.service"];
/// An administrator enables these.
const OPTIONAL_UNITS: [&str; 2] = ["sysknife-ship.timer", "sysknife-forward.service"];

/// Lays out a package's files under `root`, and does nothing else.
pub fn stage(root: &Path, output: Output) -> Result<()> {
    let written = write_all(root, Path::new(PACKAGE_PREFIX), &programs()?)?;
    output.report(&json!({"files": written}), |_| {
        format!("Wrote {} files under {}.", written.len(), root.display())
    });
    Ok(())
}

pub fn install(output: Output) -> Result<()> {
    require_root_and_no_package("install")?;
    let prefix = Path::new(PREFIX);
    let programs = programs()?;
    ["bin", "lib/systemd/system"]
        .into_iter()
        .try_for_each(|folder| require_only_root_writes(&prefix.join(folder)))?;
    let written = write_all(Path::new("/"), prefix, &programs)?;

    let mut notes = vec![format!(
        "Installed in {PREFIX}. Root runs only these copies; run this again to upgrade them."
    )];
    if !prefix.join("bin/sysknife-authorize").exists() {
        notes.push(
            "There is no sysknife-authorize, so only root and other users can approve.".into(),
        );
    }
    if has_systemd() {
        run("systemd-sysusers", &["sysknife.conf"])?;
        run("systemd-tmpfiles", &["--create", "sysknife.conf"])?;
        run("systemctl", &["daemon-reload"])?;
        run("systemctl", &["enable", "--quiet", UNITS[0], UNITS[1]])?;
        run("systemctl", &["start", UNITS[0]])?;
        run("systemctl", &["try-restart", UNITS[1], OPTIONAL_UNITS[1]])?;
    } else {
        ["sysknife", "sysknife-approvers", "sysknife-auditors"]
            .into_iter()
            .try_for_each(|group| run("groupadd", &["--force", "--system", group]))?;
        notes.push(format!(
            "systemd is not running: have {PREFIX}/bin/sysknifed started at boot, as root."
        ));
    }
    let user = std::env::var("SUDO_USER").unwrap_or("USER".into());
    let groups = if has_systemd() {
        "sysknife,systemd-journal"
    } else {
        "sysknife"
    };
    notes.push(format!("{BOLD}next:{BOLD:#} sudo usermod -aG {groups} {user}, log in again, and run `sysknife setup`"));
    output.report(&json!({"files": written}), |_| notes.join("\n"));
    Ok(())
}

pub fn uninstall(output: Output) -> Result<()> {
    require_root_and_no_package("uninstall")?;
    let prefix = Path::new(PREFIX);
    let installed = OPTIONAL_UNITS
        .into_iter()
        .chain(UNITS)
        .filter(|unit| prefix.join("lib/systemd/system").join(unit).exists());
    if has_systemd() && installed.clone().next().is_some() {
        run(
            "systemctl",
            &["disable", "--quiet", "--now"]
                .into_iter()
                .chain(installed)
                .collect::<Vec<_>>(),
        )?;
    }
    let programs = PROGRAMS.map(|name| prefix.join("bin").join(name));
    let mut removed = Vec::new();
    for path in files::under(prefix)
        .into_iter()
        .map(|(path, _)| path)
        .chain(programs)
    {
        match fs::remove_file(&path) {
            Ok(()) => removed.push(path),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(cannot("remove", &path, &error)),
        }
    }
    if has_systemd() {
        run("systemctl", &["daemon-reload"])?;
    }
    output.report(&json!({"files": removed}), |_| match removed.is_empty() {
        true => format!("sysknife is not installed in {PREFIX}."),
        false => "Removed. The log and its key stay in /var/lib/sysknife, and the configuration in /etc/sysknife.\n\
             A client that still has sysknife's hook may now deny every call, and a wrapped server cannot start: \
             each user takes both out with `sysknife setup --remove`, from any copy of the program."
            .into(),
    });
    Ok(())
}

fn require_root_and_no_package(verb: &str) -> Result<()> {
    if !Uid::effective().is_root() {
        return Err(Refusal::forbidden(
            format!("{verb} needs root"),
            format!(r#"sudo "$(command -v sysknife)" {verb}"#),
        ));
    }
    // With both there, uninstall would take the package's polkit policy and stop its daemon.
    match Path::new(PACKAGE_PREFIX).join("bin/sysknifed").exists() {
        true => Err(Refusal::invalid(
            "sysknife is installed as a package",
            "upgrade or remove it with the package manager",
        )),
        false => Ok(()),
    }
}

fn require_only_root_writes(folder: &Path) -> Result<()> {
    let is_open = |path: &&Path| {
        path.metadata()
            .is_ok_and(|metadata| metadata.uid() != 0 || metadata.mode() & 0o022 != 0)
    };
    // The way to the folder, and the place that links on it lead to.
    let real = folder
        .ancestors()
        .find_map(|ancestor| ancestor.canonicalize().ok())
        .unwrap_or_default();
    folder
        .ancestors()
        .chain(real.ancestors())
        .find(is_open)
        .map(Path::display)
        .map_or(Ok(()), |open| {
            Err(Refusal::forbidden(
                format!("users other than root can write to {open}, and could replace the daemon"),
                format!("sudo chown root {open} && sudo chmod go-w {open}"),
            ))
        })
}

/// The programs beside this one, read once so that what is checked is what is installed.
fn programs() -> Result<Vec<(&'static str, Vec<u8>)>> {
    let this = std::env::current_exe()
        .map_err(|error| cannot("find", Path::new("this program"), &error))?;
    let mut found = Vec::new();
    for name in PROGRAMS {
        let path = if name == "sysknife" {
            this.clone()
        } else {
            this.with_file_name(name)
        };
        match fs::read(&path) {
            Ok(bytes) => found.push((name, bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound && name == "sysknife-authorize" => {}
            Err(error) => {
                return Err(Refusal::invalid(
                    format!("cannot read {}: {error}", path.display()),
                    "build all three programs: cargo install --locked --git URL sysknife sysknifed sysknife-authorize",
                ));
            }
        }
    }
    Ok(found)
}

fn write_all(root: &Path, prefix: &Path, programs: &[(&str, Vec<u8>)]) -> Result<Vec<PathBuf>> {
    umask(Mode::from_bits_truncate(0o022));
    let inside = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
    let others = files::under(prefix);
    let config = inside(Path::new(CONFIG.0));
    let programs = programs
        .iter()
        .map(|(name, bytes)| (inside(&prefix.join("bin").join(name)), &bytes[..], 0o755));
    let others = others
        .iter()
        .map(|(path, bytes)| (inside(path), &bytes[..], 0o644));
    let config = config
        .symlink_metadata()
        .is_err()
        .then_some((config, CONFIG.1.as_bytes(), 0o644));
    // Everything is written before anything is replaced, so a full disk leaves the old version whole.
    let prepare = |(path, bytes, mode): (PathBuf, &[u8], u32)| match beside(&path, bytes, mode) {
        Ok(file) => Ok((file, path)),
        Err(error) => Err(cannot("write", &path, &error)),
    };
    let prepared: Vec<_> = programs
        .chain(others)
        .chain(config)
        .map(prepare)
        .collect::<Result<_>>()?;
    let replace = |(file, path): (NamedTempFile, PathBuf)| match file.persist(&path) {
        Ok(_) => Ok(path),
        Err(error) => Err(cannot("replace", &path, &error.error)),
    };
    prepared.into_iter().map(replace).collect()
}

fn beside(path: &Path, bytes: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file()
        .set_permissions(Permissions::from_mode(mode))?;
    file.as_file().sync_all().map(|()| file)
}

fn has_systemd() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

fn run(program: &str, args: &[&str]) -> Result<()> {
    let mut command = Command::new(program);
    // The caller's PATH may lead to folders that an agent can write to.
    let done = command
        .args(args)
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
        .stdin(Stdio::null())
        .output();
    let failed = Refusal::unavailable(
        format!("`{program} {}` failed", args.join(" ")),
        "correct that, and run this again",
    );
    match done {
        Ok(done) if done.status.success() => Ok(()),
        Ok(done) => Err(failed.with_detail(String::from_utf8_lossy(&done.stderr))),
        Err(error) => Err(failed.with_detail(error.to_string())),
    }
}

fn cannot(verb: &str, path: &Path, error: &io::Error) -> Refusal {
    Refusal::unavailable(
        format!("cannot {verb} {}: {error}", path.display()),
        "correct that, and run this again",
    )
}
