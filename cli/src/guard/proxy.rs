//! `sysknife proxy`.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use sysknife_base::Result;
use sysknife_proxy::Server;
use sysknife_supervisor::helper::HEADER_VARIABLE;
use sysknife_supervisor::inside::ProxyRequest;

use super::NamedPolicy;

#[derive(Args)]
pub struct Options {
    /// The server's name in the journal, and for its pinned tools. Default: from its command or address
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// Allow only what this JSON or TOML file lists
    #[arg(long, value_name = "FILE")]
    task: Option<PathBuf>,
    /// An HTTP server, in place of a command
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// For --url, such as 'Authorization: Bearer ${TOKEN}'; a ${NAME} is taken from the environment
    #[arg(
        long,
        value_name = "NAME: VALUE",
        requires = "url",
        conflicts_with = "command"
    )]
    header: Vec<String>,
    /// Serve HTTP on this port of loopback, or on ADDRESS:PORT, and print the address with its token
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Fail a request after this long without an answer or progress; 0 never does
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    timeout: u32,
    #[command(flatten)]
    policy: NamedPolicy,
    /// The server's program and its arguments
    #[arg(last = true, required_unless_present = "url")]
    command: Vec<OsString>,
}

impl Options {
    /// Inside `sysknife run`, where the proxy itself runs outside and has none of this process's variables.
    pub fn for_supervisor(&self) -> ProxyRequest {
        let mut headers = self.header.clone();
        let mut variables = Vec::new();
        for (name, value) in std::env::vars_os() {
            let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else {
                continue;
            };
            let quoted = format!("${{{name}}}");
            if headers.iter().any(|header| header.contains(&quoted)) {
                let renamed = format!("{HEADER_VARIABLE}{name}");
                for header in &mut headers {
                    *header = header.replace(&quoted, &format!("${{{renamed}}}"));
                }
                variables.push((renamed, value.into()));
            } else if name == sysknife_proxy::TOKEN_VARIABLE {
                variables.push((name.into(), value.into()));
            }
        }
        ProxyRequest {
            name: self.name.clone(),
            task: self.task.clone(),
            url: self.url.clone(),
            headers,
            variables,
            listen: self.listen,
            timeout_seconds: self.timeout,
            command: self.command.clone(),
            cwd: std::env::current_dir().unwrap_or_default(),
        }
    }
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text
        .strip_prefix("localhost")
        .unwrap_or(text)
        .trim_start_matches(':')
        .parse::<u16>();
    port.map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or(text.parse())
        .map_err(|_| "write a port, or an IP address and a port, such as 127.0.0.1:8900")
}

pub fn run(options: Options, socket: &Path) -> Result<ExitCode> {
    let options = sysknife_proxy::Options {
        server: match options.url {
            Some(url) => Server::Remote {
                url,
                headers: options.header,
            },
            None => Server::Program(options.command),
        },
        stand_in: None,
        name: options.name,
        task: options.task,
        listen: options.listen,
        timeout: (options.timeout > 0).then(|| Duration::from_secs(options.timeout.into())),
        folders: options.policy.folders()?,
        socket: socket.into(),
        announce: sysknife_client::notify,
    };
    sysknife_proxy::run(&options).map(ExitCode::from)
}
