//! The process that makes the sandbox, watches it from outside and compares afterwards.

use std::io::{self, BufReader, PipeReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Instant;
use std::{fs, iter};

use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, umask};
use nix::unistd::setsid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::thread::CapabilitySet;
use sysknife_base::Refusal;

use crate::message::{self, Ending, Launch, Request};
use crate::privileges::{close_inherited_descriptors, enter_namespaces};
use crate::report::{DryRunReport, Limit, relative};
use crate::shadow_view::{self, View};
use crate::{Context, compare, init, sandbox_failed, stage_command};

pub const NAME: &str = "monitor";

const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 10_000_000,
};

pub fn serve() -> io::Result<()> {
    let start = Instant::now();
    close_inherited_descriptors()?;
    // Out of the terminal's reach: Ctrl-Z must not stop the watch while the command goes on.
    setsid()?;
    let request: Request = message::receive(&mut io::stdin().lock())?;

    // The view outlives the answer, so that the caller does not wait while it is taken down.
    let prepared = prepare(&request);
    let answer = match &prepared {
        Ok((view, launch)) => dry_run(&request, view, launch, start),
        Err(error) => Err(no_sandbox(error)),
    };
    message::send(&mut io::stdout(), &answer)
}

fn no_sandbox(cause: impl std::fmt::Display) -> Refusal {
    Refusal::unavailable(
        format!("no sandbox can be made here, so nothing ran: {cause}"),
        "it needs Linux 5.14 or later, overlayfs, and root or user namespaces, which a container or AppArmor may forbid",
    )
}

fn prepare(request: &Request) -> io::Result<(View, Launch)> {
    let in_user_namespace = enter_namespaces(CapabilitySet::SYS_ADMIN | CapabilitySet::SETPCAP)
        .while_doing("making namespaces")?;
    let usual = umask(Mode::S_IWGRP | Mode::S_IWOTH);
    let view = shadow_view::build(request, in_user_namespace)?;
    umask(usual);

    // Without capabilities, root could change nothing in another user's folder, and the table would be empty.
    let folder = fs::metadata(&request.folder)?;
    let owner = (!in_user_namespace && folder.uid() != 0).then(|| (folder.uid(), folder.gid()));
    let command = request.command.clone();
    let cwd = request.cwd.clone();
    Ok((
        view,
        Launch {
            command,
            cwd,
            file_bytes: request.disk_bytes,
            in_user_namespace,
            owner,
        },
    ))
}

fn dry_run(
    request: &Request,
    view: &View,
    launch: &Launch,
    start: Instant,
) -> Result<(DryRunReport, [String; 2]), Refusal> {
    let mut watch = Watch {
        request,
        view,
        deadline: start + request.time_to_run,
        output: Default::default(),
    };
    let killed = 128 + Signal::SIGKILL as i32;
    let (exit_code, left_running, limit) = match watch.run(launch).map_err(sandbox_failed)? {
        Ok(Ending::NotStarted(cause)) => return Err(no_sandbox(cause)),
        Ok(Ending::Exited { code, left_running }) if code == 128 + Signal::SIGXFSZ as i32 => {
            (code, left_running, Some(Limit::Disk))
        }
        Ok(Ending::Exited { code, left_running }) => (
            code,
            left_running,
            watch.limit_reached().map_err(sandbox_failed)?,
        ),
        Ok(Ending::TooManyProcesses) => (killed, 0, Some(Limit::Processes)),
        Err(limit) => (killed, 0, Some(limit)),
    };

    let folder = Path::new(&request.folder);
    let (changes, complete) = compare::changes(view, folder, start + request.time_to_compare);
    let unshadowed = view
        .overlays
        .unshadowed
        .iter()
        .map(|path| relative(path, folder))
        .collect();
    let ran_as = launch.owner.map(|(uid, _)| uid);
    let report = DryRunReport {
        exit_code,
        changes,
        limit,
        complete,
        left_running,
        unshadowed,
        ran_as,
        ..DryRunReport::default()
    };
    Ok((
        report,
        watch
            .output
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
    ))
}

struct Watch<'a> {
    request: &'a Request,
    view: &'a View,
    deadline: Instant,
    output: [Vec<u8>; 2],
}

impl Watch<'_> {
    /// When this returns, no process is left inside.
    fn run(&mut self, launch: &Launch) -> io::Result<Result<Ending, Limit>> {
        let (mut control, theirs) = UnixStream::pair()?;
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = io::pipe()?;
        if let Some((uid, gid)) = launch.owner {
            // Or the command could not open /dev/stdout.
            fchown(&stdout, Some(uid), Some(gid))?;
            fchown(&stderr, Some(uid), Some(gid))?;
        }
        let mut init = stage_command(init::NAME)
            .stdin(OwnedFd::from(theirs))
            .stdout(their_stdout)
            .stderr(their_stderr)
            .spawn()?;

        let mut pipes = [Some(stdout), Some(stderr)];
        let ending = message::send(&mut control, launch)
            .and_then(|()| self.until_the_end(&control, &mut pipes));
        // The kernel ends every process in the namespace before init can be waited for.
        init.kill()?;
        init.wait()?;
        for (stream, pipe) in pipes.iter_mut().enumerate() {
            while pipe.is_some() {
                self.collect(stream, pipe)?;
            }
        }
        ending
    }

    fn until_the_end(
        &mut self,
        control: &UnixStream,
        pipes: &mut [Option<PipeReader>; 2],
    ) -> io::Result<Result<Ending, Limit>> {
        let caller = io::stdin();
        loop {
            let mut watched = vec![
                PollFd::new(&caller, PollFlags::IN),
                PollFd::new(control, PollFlags::IN),
            ];
            watched.extend(
                pipes
                    .iter()
                    .flatten()
                    .map(|pipe| PollFd::new(pipe, PollFlags::IN)),
            );
            rustix::io::retry_on_intr(|| poll(&mut watched, Some(&TICK)))?;
            let ready: Vec<_> = watched
                .iter()
                .map(|pipe| !pipe.revents().is_empty())
                .collect();

            if ready[0] {
                return Err(io::Error::other("the caller has gone"));
            }
            if ready[1] {
                return message::receive(&mut BufReader::new(control)).map(Ok);
            }
            let open = pipes
                .iter_mut()
                .enumerate()
                .filter(|(_, pipe)| pipe.is_some());
            for ((stream, pipe), is_ready) in iter::zip(open, &ready[2..]) {
                if *is_ready {
                    self.collect(stream, pipe)?;
                }
            }
            if let Some(limit) = self.limit_reached()? {
                return Ok(Err(limit));
            }
            if Instant::now() >= self.deadline {
                return Ok(Err(Limit::Time));
            }
        }
    }

    fn collect(&mut self, stream: usize, pipe: &mut Option<PipeReader>) -> io::Result<()> {
        let Some(reader) = pipe else {
            return Ok(());
        };
        let mut buffer = [0; 65_536];
        let count = reader.read(&mut buffer)?;
        let kept = (count as u64).min(self.room_for_output()) as usize;
        self.output[stream].extend(&buffer[..kept]);
        if count == 0 {
            *pipe = None;
        }
        Ok(())
    }

    fn room_for_output(&self) -> u64 {
        self.request.output_bytes
            - self
                .output
                .iter()
                .map(|stream| stream.len() as u64)
                .sum::<u64>()
    }

    fn limit_reached(&self) -> io::Result<Option<Limit>> {
        if self.view.store.is_full()? {
            return Ok(Some(Limit::Disk));
        }
        Ok((self.room_for_output() == 0).then_some(Limit::Output))
    }
}
