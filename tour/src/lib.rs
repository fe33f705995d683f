//! `sysknife try`: the real daemon and MCP server, on a scratch root.
//!
//! Start at [`run`]. `story.rs` is the script of the usual tour, which ends with `confinement.rs`, and `dashboard.rs` that of `--dashboard`.
//! Both drive the real programs, and speak through a [`Narrator`].

mod agent;
mod confinement;
mod dashboard;
mod narrator;
mod scratch;
mod server;
mod story;

use std::io;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use sysknife_base::{Refusal, Result};

pub use self::narrator::Narrator;
use self::scratch::Scratch;

/// What a child of the tour is started for.
///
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

/// Gives the tour, or plays one stage of it. Call it before any thread starts, since it may enter a namespace.
pub fn run(stage: Option<Stage>, has_dashboard: bool, narrator: &dyn Narrator) -> Result<ExitCode> {
    let outcome = match stage {
        None if has_dashboard => in_throwaway_folder("with-dashboard").map(exit_code),
        None => supervise(narrator),
        Some(stage) => play(stage, narrator),
    };
    outcome.map_err(|error| {
        Refusal::unavailable(
            format!("the tour stopped: {error}"),
            "it needs sysknifed beside this program, and a temporary folder (TMPDIR) with a short name",
        )
    })
}

fn play(stage: Stage, narrator: &dyn Narrator) -> io::Result<ExitCode> {
    match stage {
        Stage::InNamespace => match Scratch::in_namespace() {
            Ok(scratch) => story::tell(&scratch, narrator),
            Err(_) => Ok(NO_NAMESPACE.into()),
        },
        Stage::InFolder { folder } => story::tell(&Scratch::in_folder(folder)?, narrator),
        Stage::WithDashboard { folder } => dashboard::show(&Scratch::in_folder(folder)?, narrator),
        Stage::Server => server::serve().map(|()| ExitCode::SUCCESS),
    }
}

fn supervise(narrator: &dyn Narrator) -> io::Result<ExitCode> {
    let mut status = child(&["in-namespace".as_ref()])?;
    if status.code() == Some(NO_NAMESPACE.into()) {
        status = in_throwaway_folder("in-folder")?;
    }
    if status.success() {
        confinement::show(narrator)?;
        story::conclude(narrator);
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
