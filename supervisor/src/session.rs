//! One confined command, from its grants to its exit code.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sysknife_base::{Refusal, Result};
use sysknife_guard::policy::Run;
use sysknife_guard::{Folders, Guard, absolute, private};
use sysknife_sandbox::confine::{Event, Launch, Plan, REDIRECT_PORT, Sandbox};

use crate::clients::Client;
use crate::git::Repository;
use crate::grants::{Grants, shown};
use crate::helper::{self, Helper};
use crate::layer::Layer;
use crate::network::known::{self, Known, Role};
use crate::network::{self, GIT_PORT, Gate, PROXY_PORT, Servers, without_login};
use crate::notices::{self, Notices};
use crate::service::Service;
use crate::terminal::{Job, streams_on_a_terminal};
use crate::upkeep::{Upkeep, git_settings_of};
use crate::view::{self, Wishes};
use crate::watch::{Survey, Watch};
use crate::{SOCKET, environment, inside};

/// The exit code if the command could not be confined, and so has not run.
pub const CANNOT_CONFINE: u8 = 125;
const UPKEEP_INTERVAL: Duration = Duration::from_millis(200);

/// What to confine, and what the person has granted on the command line.
pub struct Options {
    pub command: Vec<OsString>,
    pub grants: Run,
    pub folders: Folders,
    /// The daemon's socket, which need not exist.
    pub daemon: PathBuf,
}

/// What is settled before the sandbox is built.
struct Session {
    command: Vec<OsString>,
    client: Option<&'static Client>,
    grants: Arc<Grants>,
    repository: Arc<Repository>,
    gate: Arc<Gate>,
    notices: Arc<Notices>,
}

/// Returns the command's exit code. After an error, nothing has run.
pub fn run(options: Options) -> Result<u8> {
    let (grants, guard) = grants_and_guard(&options)?;
    let mut sandbox = Sandbox::begin().map_err(cannot_confine)?;
    let recording = start_recording(&options, &grants).map_err(cannot_confine)?;
    let state = &guard.folders.state;
    let layer =
        Layer::take(state, &grants.project).map_err(|error| private::unusable(state, error))?;
    let session = Session::new(options, grants, guard, &layer);

    let (job, upkeep) = session.serve(&mut sandbox, layer)?;
    let recorded = recording.wait_with_output().map_err(cannot_confine)?.stdout;
    let recorded: Result<Option<String>> =
        serde_json::from_slice(&recorded).map_err(|error| cannot_confine(error.into()))?;
    if let Some(notice) = recorded? {
        session.notices.add(notice);
    }
    let launch = Launch {
        command: session.command.clone(),
        environment: environment::of_command(&session.grants, session.client, &session.gate.daemon),
        cwd: session.grants.cwd.clone().into(),
        is_terminal: streams_on_a_terminal(),
    };
    sandbox.launch(&launch).map_err(cannot_confine)?;
    Ok(session.attend(sandbox, job, upkeep))
}

/// Starts to take a restore point, since a script that no hook sees can destroy work too.
fn start_recording(options: &Options, grants: &Grants) -> io::Result<Child> {
    let helper = Helper {
        project: grants.project.clone(),
        sandbox: sysknife_guard::Folders::serve_sandbox(None).into(),
        policy: options.folders.named_policy.clone(),
        daemon: options.daemon.clone(),
        role: helper::Role::Record {
            client: name_of(Client::started_by(&options.command)),
            program: options.command[0].to_string_lossy().into(),
        },
    };
    helper
        .command()
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
}

/// For the journal.
fn name_of(client: Option<&Client>) -> String {
    client.map_or("run", |client| client.name).into()
}

fn grants_and_guard(options: &Options) -> Result<(Grants, Guard)> {
    if inside::is_inside() {
        return Err(Refusal::invalid(
            "this is confined already",
            "run the command by itself; only a person outside can grant more",
        ));
    }
    // Through a descriptor of a folder, every file of the host could be reached.
    let is_folder = |number| Path::new(&format!("/proc/self/fd/{number}")).is_dir();
    if (0..3).any(is_folder) {
        return Err(Refusal::invalid(
            "a standard stream is a folder",
            "redirect it from a file",
        ));
    }
    let cwd = absolute(None)?;
    let guard = Guard::load(options.folders.clone(), &cwd)?;
    let grants = Grants::of(&options.grants, &guard, cwd.as_ref())?;
    environment::leave_writable_folders_off_path(&grants).map_err(cannot_confine)?;
    for setting in &guard.policy.ignored {
        notices::print(setting);
    }
    Ok((grants, guard))
}

impl Session {
    fn new(options: Options, grants: Grants, guard: Guard, layer: &Layer) -> Self {
        let client = Client::started_by(&options.command);
        let repository = Repository::of(&grants.project, &grants.home, &layer.project_folder);
        let notices = Arc::new(Notices::new(streams_on_a_terminal()[..2] == [true, true]));
        if repository.remotes.iter().any(|remote| {
            remote.starts_with("http")
                && remote.matches(':').count() > without_login(remote).matches(':').count()
        }) {
            notices.add("a remote's URL has a password, which the command can read in .git/config. Keep it in a credential helper".into());
        }

        let mut known = known::all(&grants.home, client, &repository, |path| {
            grants.is_writable(path)
        });
        known.extend(grants.hosts.iter().map(|destination| Known {
            destination: destination.clone(),
            role: Role::Granted,
            is_configured: false,
        }));
        let mut ports = grants.ports.clone();
        ports.extend(
            known
                .iter()
                .filter_map(|known| known.destination.loopback_port()),
        );
        ports.sort_unstable();
        ports.dedup();
        let gate = Gate {
            guard: guard.confined_to(&grants.project.to_string_lossy()),
            client: name_of(client),
            daemon: std::path::absolute(&options.daemon)
                .unwrap_or(options.daemon)
                .into(),
            known,
            ports,
            notices: Arc::clone(&notices),
            questions: Mutex::default(),
        };
        Self {
            command: options.command,
            client,
            grants: grants.into(),
            repository: repository.into(),
            gate: gate.into(),
            notices,
        }
    }

    /// Builds the sandbox, and starts to serve its sockets.
    fn serve(&self, sandbox: &mut Sandbox, layer: Layer) -> Result<(Job, Upkeep)> {
        let writable = self
            .grants
            .write
            .iter()
            .chain(&self.repository.outer_folders);
        let roots: Vec<_> = writable
            .filter_map(|path| path.canonicalize().ok())
            .filter(|path| path.is_dir())
            .collect();
        let survey = Survey::of(&roots);
        let wishes = Wishes {
            grants: &self.grants,
            folders: &self.gate.guard.folders,
            layer: &layer,
            client: self.client,
            program: Path::new(&self.command[0]),
            repository: &self.repository,
            survey: &survey,
            daemon: &self.gate.daemon,
        };
        let (layout, logins) =
            view::of(&wishes).map_err(|error| private::unusable(&layer.project_folder, error))?;
        let plan = Plan {
            layout,
            ports: [&[PROXY_PORT, GIT_PORT], &self.gate.ports[..]].concat(),
            socket: SOCKET.into(),
            wants_terminal: streams_on_a_terminal().contains(&true),
        };
        let watch = Watch::start(roots, &survey, self.repository.hooks_folder());
        let sockets = sandbox.build(&plan).map_err(cannot_confine)?;

        // Each connection takes six descriptors. The command has its own limit already.
        if let Ok((_, highest)) = getrlimit(Resource::RLIMIT_NOFILE) {
            let _ = setrlimit(Resource::RLIMIT_NOFILE, highest, highest);
        }
        if sockets.redirected.is_none() {
            self.notices.add("this kernel has no nftables, so only programs that obey HTTPS_PROXY can reach the network".into());
        }
        network::serve(
            sockets.names,
            sockets.redirected,
            sockets.ports,
            &self.gate,
            &self.repository,
        );
        let service = Service {
            grants: Arc::clone(&self.grants),
            gate: Arc::clone(&self.gate),
            repository: Arc::clone(&self.repository),
            sandbox_pid: sandbox.pid(),
        };
        service.serve(sockets.service);
        let upkeep = Upkeep {
            watch,
            logins,
            servers: Servers::new(
                sandbox.pid(),
                sandbox.control(),
                [&plan.ports[..], &[REDIRECT_PORT]].concat(),
            ),
            git_settings: git_settings_of(&self.repository),
            repository: Arc::clone(&self.repository),
            notices: Arc::clone(&self.notices),
            folders: self.gate.guard.folders.clone(),
            layer,
            reports: 0,
        };
        let job = Job::start(sandbox.control(), sockets.terminal).map_err(cannot_confine)?;
        Ok((job, upkeep))
    }

    /// Until the command has ended.
    fn attend(&self, mut sandbox: Sandbox, job: Job, mut upkeep: Upkeep) -> u8 {
        let (sender, events) = mpsc::channel();
        thread::spawn(move || {
            while let Ok(event) = sandbox.next_event() {
                let _ = sender.send(event);
            }
        });
        let (code, remark) = loop {
            match events.recv_timeout(UPKEEP_INTERVAL) {
                Err(RecvTimeoutError::Timeout) | Ok(Event::Ready) => upkeep.while_running(),
                Ok(Event::Stopped) => {
                    // The user is about to get their shell back.
                    upkeep.at_the_end();
                    job.stop_with_command();
                }
                Ok(Event::Exited(code @ 1..128)) => break (code, Some(self.advice())),
                Ok(Event::Exited(code)) => break (code, None),
                Ok(Event::NotStarted { code, cause }) => {
                    break (
                        code,
                        Some(format!(
                            "{} cannot be started: {cause}. {}",
                            shown(self.command[0].as_ref()),
                            self.advice()
                        )),
                    );
                }
                Ok(Event::Failed(cause)) => {
                    break (CANNOT_CONFINE, Some(format!("the sandbox failed: {cause}")));
                }
                Err(RecvTimeoutError::Disconnected) => {
                    break (CANNOT_CONFINE, Some("the sandbox was killed".into()));
                }
            }
        };
        upkeep.at_the_end();
        job.finish();
        self.notices.print_postponed();
        if let Some(remark) = remark {
            notices::print(&remark);
        }
        code
    }

    /// The kernel refuses a file without telling the supervisor, so this can only be said in general.
    fn advice(&self) -> String {
        format!(
            "the command was confined to {}. If it lacked a file elsewhere, grant that with --allow-read or --allow-write",
            shown(&self.grants.project)
        )
    }
}

fn cannot_confine(error: io::Error) -> Refusal {
    let is_switched = |file: &str, value: &str| {
        std::fs::read_to_string(file).is_ok_and(|text| text.trim() == value)
    };
    let hint = if is_switched(
        "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
        "1",
    ) {
        "AppArmor allows user namespaces only to programs with a profile. Install sysknife's package or run `sudo sysknife install`, \
         and start the installed program"
    } else if is_switched("/proc/sys/user/max_user_namespaces", "0")
        || is_switched("/proc/sys/kernel/unprivileged_userns_clone", "0")
    {
        "user namespaces are switched off on this machine; ask its administrator"
    } else {
        "it needs Linux 5.14 or later, overlayfs and user namespaces. A container must be allowed to make namespaces and mounts"
    };
    Refusal::unavailable(
        format!("the command cannot be confined, so nothing ran: {error}"),
        hint,
    )
}
