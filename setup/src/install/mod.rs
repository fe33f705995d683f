//! `sysknife install` and `uninstall`, for a host without a package.

pub(crate) mod apparmor;
mod files;

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::stat::{Mode, umask};
use nix::unistd::Uid;
use sysknife_base::{Refusal, Result, SELINUX_MODE_FILE};
use tempfile::NamedTempFile;

pub use self::files::Generated;
use self::files::{CONFIG, PROGRAMS};

/// Where [`install`] puts the programs.
pub const PREFIX: &str = "/usr/local";
const PACKAGE_PREFIX: &str = "/usr";
const UNITS: [&str; 2] = ["sysknifed.socket", "sysknifed.service"];
/// An administrator enables these.
const OPTIONAL_UNITS: [&str; 2] = ["sysknife-ship.timer", "sysknife-forward.service"];

/// What [`install`] did and found.
pub struct Installed {
    pub files: Vec<PathBuf>,
    /// Whether there is a `sysknife-authorize`, without which nobody can approve with a password.
    pub has_polkit_helper: bool,
    /// Whether systemd is running, and so starts the daemon.
    pub has_systemd: bool,
}

/// Lays out a package's files under `root`, does nothing else, and returns their paths.
pub fn stage(root: &Path, generated: &[Generated]) -> Result<Vec<PathBuf>> {
    write_all(root, Path::new(PACKAGE_PREFIX), &programs()?, generated)
}

/// Installs or upgrades the programs beside this one, and starts the daemon. It needs root.
pub fn install(generated: &[Generated]) -> Result<Installed> {
    require_root_and_no_package("install")?;
    let prefix = Path::new(PREFIX);
    let programs = programs()?;
    for folder in ["bin", "lib/systemd/system", "lib/sysknife"] {
        require_only_root_writes(&prefix.join(folder))?;
    }
    let files = write_all(Path::new("/"), prefix, &programs, generated)?;
    // With its folder's label, a unit could not be started.
    if Path::new(SELINUX_MODE_FILE).exists() {
        let paths = files.iter().filter_map(|path| path.to_str());
        run(
            "restorecon",
            &Vec::from_iter(["-F"].into_iter().chain(paths)),
        )?;
    }

    let has_systemd = has_systemd();
    if has_systemd {
        run("systemd-sysusers", &["sysknife.conf"])?;
        run("systemd-tmpfiles", &["--create", "sysknife.conf"])?;
        run("systemctl", &["daemon-reload"])?;
        run("systemctl", &["enable", "--quiet", UNITS[0], UNITS[1]])?;
        run("systemctl", &["start", UNITS[0]])?;
        run("systemctl", &["try-restart", UNITS[1], OPTIONAL_UNITS[1]])?;
    } else {
        for group in ["sysknife", "sysknife-approvers", "sysknife-auditors"] {
            run("groupadd", &["--force", "--system", group])?;
        }
    }
    run_apparmor_script(prefix, "add")?;
    Ok(Installed {
        files,
        has_polkit_helper: prefix.join("bin/sysknife-authorize").exists(),
        has_systemd,
    })
}

/// Stops the daemon, and returns the files that it removed. The log, key, configuration and groups stay.
pub fn uninstall(generated: &[Generated]) -> Result<Vec<PathBuf>> {
    require_root_and_no_package("uninstall")?;
    let prefix = Path::new(PREFIX);
    let units: Vec<_> = OPTIONAL_UNITS
        .into_iter()
        .chain(UNITS)
        .filter(|unit| prefix.join("lib/systemd/system").join(unit).exists())
        .collect();
    if has_systemd() && !units.is_empty() {
        let mut arguments = vec!["disable", "--quiet", "--now"];
        arguments.extend(units);
        run("systemctl", &arguments)?;
    }
    if apparmor::script(prefix).exists() {
        run_apparmor_script(prefix, "remove")?;
    }
    let others = files::under(prefix, generated)
        .into_iter()
        .map(|(path, _)| path);
    let programs = PROGRAMS.map(|name| prefix.join("bin").join(name));
    let mut removed = Vec::new();
    for path in others.chain(programs) {
        match fs::remove_file(&path) {
            Ok(()) => removed.push(path),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(cannot("remove", &path, &error)),
        }
    }
    // It stays if someone else has put a file there.
    let _ = fs::remove_dir(prefix.join("lib/sysknife"));
    if has_systemd() {
        run("systemctl", &["daemon-reload"])?;
    }
    Ok(removed)
}

fn run_apparmor_script(prefix: &Path, verb: &str) -> Result<()> {
    run("sh", &[&apparmor::script(prefix).to_string_lossy(), verb])
}

fn require_root_and_no_package(verb: &str) -> Result<()> {
    if !Uid::effective().is_root() {
        return Err(Refusal::forbidden(
            format!("{verb} needs root"),
            format!(r#"sudo "$(command -v sysknife)" {verb}"#),
        ));
    }
    // With both there, uninstall would take the package's polkit policy and stop its daemon.
    if Path::new(PACKAGE_PREFIX).join("bin/sysknifed").exists() {
        return Err(Refusal::invalid(
            "sysknife is installed as a package",
            "upgrade or remove it with the package manager",
        ));
    }
    Ok(())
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
    if let Some(open) = folder.ancestors().chain(real.ancestors()).find(is_open) {
        let open = open.display();
        return Err(Refusal::forbidden(
            format!("users other than root can write to {open}, and could replace the daemon"),
            format!("sudo chown root {open} && sudo chmod go-w {open}"),
        ));
    }
    Ok(())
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

fn write_all(
    root: &Path,
    prefix: &Path,
    programs: &[(&str, Vec<u8>)],
    generated: &[Generated],
) -> Result<Vec<PathBuf>> {
    umask(Mode::from_bits_truncate(0o022));
    let inside = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));

    // Everything is written before anything is replaced, so a full disk leaves the old version whole.
    let mut prepared = Vec::new();
    let mut prepare = |path: PathBuf, bytes: &[u8], mode: u32| -> Result<()> {
        let file = beside(&path, bytes, mode).map_err(|error| cannot("write", &path, &error))?;
        prepared.push((file, path));
        Ok(())
    };
    for (name, bytes) in programs {
        prepare(inside(&prefix.join("bin").join(name)), bytes, 0o755)?;
    }
    for (path, bytes) in files::under(prefix, generated) {
        prepare(inside(&path), &bytes, 0o644)?;
    }
    let config = inside(Path::new(CONFIG.0));
    if config.symlink_metadata().is_err() {
        prepare(config, CONFIG.1.as_bytes(), 0o644)?;
    }

    let mut written = Vec::new();
    for (file, path) in prepared {
        file.persist(&path)
            .map_err(|failure| cannot("replace", &path, &failure.error))?;
        written.push(path);
    }
    Ok(written)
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
