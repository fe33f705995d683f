//! The hook, the proxy, the MCP server and the first restore point, as the supervisor runs them for a confined command.
//! Each is `sysknife` started
//! again, outside the sandbox.

use std::ffi::OsString;
use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, thread};

use serde::{Deserialize, Serialize};
use sysknife_base::{Refusal, Result};
use sysknife_guard::{Folders, Guard};
use sysknife_proxy::Server;
use sysknife_sandbox::confine;

use crate::service::ProxyRequest;

/// The program must answer it with [`run`], before it starts a thread.
pub const COMMAND: &str = "supervisors-helper";
/// Holds the [`Helper`]. Other users can read a process's arguments, which would show a proxy's headers.
const VARIABLE: &str = "SYSKNIFE_HELPER";
/// The confined command chooses a proxy's headers, which can quote variables. So a helper has no others.
const PASSED_VARIABLES: [&str; 10] = [
    "HOME",
    "PATH",
    "TZ",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "LANG",
];

#[derive(Serialize, Deserialize)]
pub(crate) struct Helper {
    pub project: PathBuf,
    /// Ties the rows of one `sysknife run` together.
    pub sandbox: String,
    pub policy: Option<PathBuf>,
    pub daemon: PathBuf,
    pub role: Role,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Role {
    /// Takes the restore point at the start. The memory that a large project needs for that goes with the process.
    Record {
        client: String,
        program: String,
    },
    Hook,
    /// It only starts the next, in a PID namespace of its own.
    Mcp,
    ConfinedMcp,
    Proxy {
        request: Box<ProxyRequest>,
        /// Each connection to this socket starts the server inside.
        servers: PathBuf,
        sandbox_pid: u32,
    },
}

impl Helper {
    pub fn command(&self) -> Command {
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("sysknife")
            .arg(COMMAND)
            .current_dir(&self.project)
            .env_clear();
        command.envs(
            PASSED_VARIABLES
                .iter()
                .filter_map(|name| Some((name, env::var_os(name)?))),
        );
        command.env(
            VARIABLE,
            serde_json::to_string(self).expect("its paths came as text"),
        );
        if let Role::Proxy { request, .. } = &self.role {
            // Not a variable such as LD_PRELOAD, which would be obeyed.
            let is_only_data = |name: &str| {
                name == sysknife_proxy::TOKEN_VARIABLE || name.starts_with(HEADER_VARIABLE)
            };
            command.envs(
                request
                    .variables
                    .iter()
                    .filter(|(name, _)| is_only_data(name))
                    .cloned(),
            );
        }
        // Ctrl-C is for the confined command.
        command.process_group(0);
        command
    }
}

/// The start of the names under which a stub passes the values of its headers.
pub const HEADER_VARIABLE: &str = "SYSKNIFE_HEADER_";

/// With an argument, it stands in for a proxied server, and connects to the real one through that socket.
pub fn run(arguments: &[OsString]) -> Result<ExitCode> {
    if let [servers] = arguments {
        return stand_in_for_server(servers.as_ref())
            .map(|()| ExitCode::SUCCESS)
            .map_err(failed);
    }
    let helper: Helper = serde_json::from_str(&env::var(VARIABLE).unwrap_or_default())
        .map_err(|error| failed(error.into()))?;
    Folders::confine_process_to(&helper.project.to_string_lossy());
    Folders::serve_sandbox(Some(&helper.sandbox));
    match helper.role {
        Role::Record { client, program } => {
            let project = helper.project.to_string_lossy();
            let recorded = Folders::of_this_user(helper.policy.as_deref())
                .and_then(|folders| Guard::load(folders, &project))
                .and_then(|guard| {
                    guard
                        .confined_to(&project)
                        .record_confinement(&client, &program)
                });
            serde_json::to_writer(io::stdout(), &recorded).map_err(|error| failed(error.into()))?;
            Ok(ExitCode::SUCCESS)
        }
        Role::Hook => Ok(sysknife_hook::run(
            helper.policy.as_deref(),
            &helper.daemon,
            sysknife_client::notify_blocking,
        )),
        Role::Mcp => {
            confine::leave_pid_namespace().map_err(failed)?;
            let confined = Helper {
                role: Role::ConfinedMcp,
                ..helper
            };
            let status = confined.command().status().map_err(failed)?;
            Ok(if status.success() {
                ExitCode::SUCCESS
            } else {
                ExitCode::FAILURE
            })
        }
        Role::ConfinedMcp => {
            // As process 1 of its namespace, it gets no other signal.
            nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)
                .map_err(|errno| failed(errno.into()))?;
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .map_err(failed)?;
            let verbs = sysknife_client::Verbs::new(sysknife_protocol::Client::new(helper.daemon));
            let served = runtime.block_on(sysknife_mcp::serve(verbs));
            runtime.shutdown_background();
            served.map(|()| ExitCode::SUCCESS)
        }
        Role::Proxy {
            request,
            servers,
            sandbox_pid,
        } => {
            if request.url.is_some() || request.listen.is_some() {
                confine::join_network(sandbox_pid).map_err(failed)?;
            }
            let server = match request.url {
                Some(url) => Server::Remote {
                    url,
                    headers: request.headers,
                },
                None if request.command.is_empty() => {
                    return Err(failed(io::ErrorKind::InvalidInput.into()));
                }
                None => Server::Program(request.command),
            };
            let options = sysknife_proxy::Options {
                server,
                stand_in: Some(vec![
                    env::current_exe().map_err(failed)?.into(),
                    COMMAND.into(),
                    servers.into(),
                ]),
                name: request.name,
                task: request.task,
                listen: request.listen,
                timeout: (request.timeout_seconds > 0)
                    .then(|| Duration::from_secs(request.timeout_seconds.into())),
                folders: Folders::of_this_user(helper.policy.as_deref())?,
                socket: helper.daemon,
                announce: sysknife_client::notify,
            };
            sysknife_proxy::run(&options).map(ExitCode::from)
        }
    }
}

fn stand_in_for_server(servers: &Path) -> io::Result<()> {
    let mut server = UnixStream::connect(servers)?;
    let mut to_server = server.try_clone()?;
    thread::spawn(move || {
        let _ = crate::terminal::copy(io::stdin(), &mut to_server);
        to_server.shutdown(Shutdown::Write)
    });
    crate::terminal::copy(&mut server, io::stdout())
}

fn failed(error: io::Error) -> Refusal {
    Refusal::unavailable(
        format!("the supervisor's helper cannot run: {error}"),
        "start the confined command again",
    )
}
