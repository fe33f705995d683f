//! `sysknife try`: the real daemon and MCP server, on a scratch root.

mod agent;
mod dashboard;
mod scratch;
mod server;
mod story;

use std::io;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use sysknife_base::{Refusal, Result};

use self::scratch::Scratch;

/// The story runs in a child, because entering a namespace can fail halfway and cannot be taken back.
#[derive(clap::Subcommand)]
pub enum Stage {
    #[command(hide = true)]
    InNamespace,
    #[command(hide = true)]
    InFolder { folder: PathBuf },
    #[command(hide = true)]
    WithDashboard { folder: PathBuf },
    #[command(hide = true)]
    Server,
}

const NO_NAMESPACE: u8 = 77;

pub fn run(stage: Option<Stage>, has_dashboard: bool) -> Result<ExitCode> {
    let outcome = match stage {
        None if has_dashboard => in_throwaway_folder("with-dashboard").map(exit_code),
        None => supervise(),
        Some(Stage::WithDashboard { folder }) => {
            Scratch::in_folder(folder).and_then(|scratch| dashboard::show(&scratch))
        }
        Some(Stage::Server) => server::serve().map(|()| ExitCode::SUCCESS),
        Some(Stage::InNamespace) => {
            Scratch::in_namespace().map_or(Ok(NO_NAMESPACE.into()), |scratch| story::tell(&scratch))
        }
        Some(Stage::InFolder { folder }) => {
            Scratch::in_folder(folder).and_then(|scratch| story::tell(&scratch))
        }
    };
    outcome.map_err(|error| {
        Refusal::unavailable(
            format!("the tour stopped: {error}"),
            "it needs sysknifed beside this program, and a temporary folder (TMPDIR) with a short name",
        )
    })
}

fn supervise() -> io::Result<ExitCode> {
    let mut status = child(&["in-namespace".as_ref()])?;
    if status.code() == Some(NO_NAMESPACE.into()) {
        status = in_throwaway_folder("in-folder")?;
    }
    Ok(exit_code(status))
}

fn in_throwaway_folder(stage: &str) -> io::Result<ExitStatus> {
    let folder = tempfile::Builder::new().prefix("sysknife-try-").tempdir()?;
    child(&[stage.as_ref(), folder.path().as_os_str()])
}

fn exit_code(status: ExitStatus) -> ExitCode {
    if status.success() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn child(stage: &[&std::ffi::OsStr]) -> io::Result<ExitStatus> {
    let mut child = Command::new(std::env::current_exe()?)
        .arg("try")
        .args(stage)
        .spawn()?;
    // Ctrl-C ends the child, and leaves this process to clean up.
    let usual = SigSet::from(Signal::SIGINT).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let status = child.wait();
    if status
        .as_ref()
        .is_ok_and(|status| status.code() == Some(NO_NAMESPACE.into()))
    {
        usual.thread_set_mask()?;
    }
    status
}
