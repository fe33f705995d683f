//! `sysknife run`.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::Args;
use sysknife_guard::policy::Run;
use sysknife_supervisor::CANNOT_CONFINE;

use super::NamedPolicy;
use crate::output::Output;

#[derive(Args)]
pub struct Options {
    /// Let it connect to this host, such as docs.rs, *.example.org or 10.0.0.5:5432
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    /// Let it read this file or folder
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<String>,
    /// Let it change this file or folder
    #[arg(long, value_name = "PATH")]
    allow_write: Vec<String>,
    /// Let it connect to the service on this port of this machine's loopback
    #[arg(long, value_name = "PORT")]
    allow_port: Vec<u16>,
    #[command(flatten)]
    policy: NamedPolicy,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(options: Options, socket: &Path) -> ExitCode {
    let confined = options.policy.folders().and_then(|folders| {
        sysknife_supervisor::run(sysknife_supervisor::Options {
            command: options.command,
            grants: Run {
                hosts: options.allow_host,
                read: options.allow_read,
                write: options.allow_write,
                ports: options.allow_port,
                environment: Vec::new(),
            },
            folders,
            daemon: socket.into(),
        })
    });
    // Standard output is the command's.
    let code = confined.inspect_err(|refusal| Output { json: false }.refusal(refusal));
    code.unwrap_or(CANNOT_CONFINE).into()
}
