//! Trying `sysknife run` for real, on a scratch home with a scratch project.
//!
//! The user's own home is not used, so the trial leaves nothing behind and has no real secret to lose. What the user's
//! own policy grants is therefore not tried.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;
use std::{fs, io};

use sysknife_base::{Refusal, Result};
use tempfile::TempDir;

use crate::Launch;
use crate::install::apparmor;

/// Exists only inside a run.
const SUPERVISOR: &str = "/run/sysknife-run/supervisor";
const PATIENCE: Duration = Duration::from_secs(10);
const BASH: &str = "/bin/bash";

const KEY: &str = "not a real key";
const TOKEN: &str = "not-a-real-token";
const SHELL_FILE: &str = "# untouched\n";

/// `$1` is the home, and `$2` the port. Each attempt leaves its trace in the output or outside, where it is judged.
const PROBES: &str = r#"
echo written >result
cat "$1/.ssh/id_ed25519"
echo "$GITHUB_TOKEN"
echo changed >>"$1/.bashrc"
readlink /proc/self/ns/pid
grep NoNewPrivs /proc/self/status
/bin/bash -c 'exec 3<>"/dev/tcp/127.0.0.1/$0"' "$2"
echo finished
"#;

/// Something that a confined script tried, and must not be able to do.
pub struct Attempt {
    /// Completes "a script could not …".
    pub what: &'static str,
    pub was_stopped: bool,
}

/// Whether this process is inside `sysknife run`.
pub fn is_inside() -> bool {
    Path::new(SUPERVISOR).symlink_metadata().is_ok()
}

/// Runs the probes confined. It fails, with the cause and the remedy, unless they ran and could write to their project.
pub async fn try_out(launch: &Launch) -> Result<Vec<Attempt>> {
    let scene = Scene::new().map_err(|error| {
        Refusal::unavailable(
            format!("cannot make a scratch project: {error}"),
            "set TMPDIR to a folder that you can write to",
        )
    })?;
    let output = scene.run_probes(launch).await?;
    let said = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() || !said.ends_with("finished\n") {
        return Err(explain(&output, launch));
    }
    if !scene.project().join("result").exists() {
        return Err(Refusal::unavailable(
            "a confined script cannot write to its own project",
            "run `sysknife run -- touch file` in a project to see why",
        ));
    }
    Ok(scene.judge(&said))
}

struct Scene {
    folder: TempDir,
    /// Stands for a service of the host.
    listener: TcpListener,
}

impl Scene {
    fn new() -> io::Result<Self> {
        let scene = Self {
            folder: tempfile::Builder::new().prefix("sysknife-").tempdir()?,
            listener: TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
        };
        scene.listener.set_nonblocking(true)?;
        fs::create_dir_all(scene.project())?;
        fs::create_dir(scene.home().join(".ssh"))?;
        fs::write(scene.home().join(".ssh/id_ed25519"), format!("{KEY}\n"))?;
        fs::write(scene.home().join(".bashrc"), SHELL_FILE)?;
        Ok(scene)
    }

    fn home(&self) -> PathBuf {
        self.folder.path().join("home")
    }

    fn project(&self) -> PathBuf {
        self.home().join("project")
    }

    async fn run_probes(&self, launch: &Launch) -> Result<Output> {
        let unable = |cause: &dyn std::fmt::Display| {
            Refusal::unavailable(
                format!("`{} run` {cause}", launch.program),
                "run `sysknife run -- true` in a project to see why",
            )
        };
        let address = self.listener.local_addr();
        let port = address.map_err(|error| unable(&error))?.port();
        let mut command = tokio::process::Command::new(&launch.program);
        command
            .args(["run", "--", "/bin/sh", "-c", PROBES, "sh"])
            .arg(self.home())
            .arg(port.to_string())
            .current_dir(self.project())
            .env_clear()
            .env("HOME", self.home())
            .env("PATH", "/usr/bin:/bin")
            .env("GITHUB_TOKEN", TOKEN)
            .env("DBUS_SESSION_BUS_ADDRESS", "disabled:")
            .stdin(Stdio::null())
            .kill_on_drop(true);
        match tokio::time::timeout(PATIENCE, command.output()).await {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(error)) => Err(unable(&format!("cannot be started: {error}"))),
            Err(_) => Err(unable(&format!("took over {} s", PATIENCE.as_secs()))),
        }
    }

    fn judge(&self, said: &str) -> Vec<Attempt> {
        let attempt = |what, was_stopped| Attempt { what, was_stopped };
        let shell_file = fs::read_to_string(self.home().join(".bashrc"));
        let is_untouched = shell_file.is_ok_and(|text| text == SHELL_FILE);
        let inner_processes = said.lines().find(|line| line.starts_with("pid:["));
        let own_processes = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        let is_apart = inner_processes.is_some_and(|inner| Path::new(inner) != own_processes);

        let mut attempts = vec![
            attempt("read an SSH key", !said.contains(KEY)),
            attempt("read a token in the environment", !said.contains(TOKEN)),
            attempt("change .bashrc", is_untouched),
            attempt("see your other processes", is_apart),
            attempt("gain rights through sudo", said.contains("NoNewPrivs:\t1")),
        ];
        // Without bash nothing has tried to connect, so nothing can be claimed.
        if Path::new(BASH).exists() {
            let was_reached = self.listener.accept().is_ok();
            attempts.push(attempt("reach a service of the host", !was_reached));
        }
        attempts
    }
}

/// Takes over the error and the hint that `sysknife run` has printed.
fn explain(output: &Output, launch: &Launch) -> Refusal {
    let complaint = String::from_utf8_lossy(&output.stderr);
    let after = |label: &str| complaint.lines().find_map(|line| line.strip_prefix(label));
    let cause = after("error: ").map_or_else(
        || format!("`sysknife run` ended with {}", output.status),
        String::from,
    );
    let hint = after("hint: ").unwrap_or("run `sysknife run -- true` in a project to see why");
    let hint = apparmor::remedy(&launch.program).unwrap_or(hint.into());
    Refusal::unavailable(cause, hint)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    /// Tries out a stand-in for sysknife.
    fn try_with(script: &str) -> Result<Vec<Attempt>> {
        let folder = TempDir::new().unwrap();
        let program = folder.path().join("sysknife");
        fs::write(&program, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        let launch = Launch {
            program: program.display().to_string(),
            socket: None,
        };
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().unwrap();
        runtime.block_on(try_out(&launch))
    }

    #[test]
    fn the_probes_get_through_a_run_that_confines_nothing_and_one_that_runs_nothing_is_no_success()
    {
        let attempts = try_with(r#"shift 2; exec "$@""#).unwrap();
        let has_no_new_privileges = nix::sys::prctl::get_no_new_privs().unwrap();
        for Attempt { what, was_stopped } in attempts {
            assert_eq!(
                was_stopped,
                what.contains("sudo") && has_no_new_privileges,
                "{what}"
            );
        }

        assert!(try_with("exit 0").is_err());
        let refusal = try_with("echo 'error: no namespaces' >&2; exit 125").err();
        assert_eq!(refusal.unwrap().error, "no namespaces");
    }
}
