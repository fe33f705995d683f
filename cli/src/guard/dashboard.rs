//! `sysknife dashboard`.

use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitCode;

use clap::Args;
use sysknife_base::Result;
use sysknife_protocol::Client;

use super::NamedPolicy;
use crate::terminal;

#[derive(Args)]
pub struct Options {
    /// A port of loopback, or ADDRESS:PORT. Default: 7475, or a free port
    #[arg(long, value_name = "ADDR", value_parser = super::proxy::address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    policy: NamedPolicy,
}

pub fn run(options: &Options, socket: &Path) -> Result<ExitCode> {
    let guard = options.policy.guard(None)?;
    if options
        .listen
        .is_some_and(|address| !address.ip().is_loopback())
    {
        terminal::progress(
            "warning: this address is not loopback, and nothing here encrypts; an SSH tunnel is safer",
        );
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(4)
        .enable_all()
        .build()
        .expect("a runtime");
    runtime
        .block_on(sysknife_dashboard::serve(
            options.listen,
            guard,
            Client::new(socket),
        ))
        .map(|()| ExitCode::SUCCESS)
}
