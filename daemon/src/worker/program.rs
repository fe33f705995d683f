//! Running a program of the requester's choice.

use std::ffi::CString;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt, chown};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use nix::unistd::{Uid, User, getgrouplist};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;
use sysknife_base::text::{clipped, word};
use sysknife_base::{Refusal, Result};
use sysknife_catalogue::Step;
use sysknife_catalogue::step::ProgramStep;

use super::Worker;
use super::step_log::Entry;
use crate::host::program;
use crate::random;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Of each stream, this much of the end is returned.
const MAX_RETURNED_BYTES: usize = 256 << 10;
const MAX_DETAIL_BYTES: usize = 8 << 10;

/// A program that has been started, and has ended or been killed.
struct Ended {
    status: io::Result<ExitStatus>,
    outputs: [String; 2],
}

impl Worker<'_> {
    pub(super) fn apply_program(&mut self, step: &ProgramStep) -> Result<()> {
        let name = word(&step.command[0]);
        let cannot_start = |error: io::Error| {
            Refusal::invalid(
                format!("{name} cannot be started: {error}"),
                "check the program, its mode and its `#!` line, the user and the working folder",
            )
        };
        let user = User::from_name(&step.user).ok().flatten();
        let user = user.ok_or_else(|| {
            cannot_start(io::Error::other(format!(
                "there is no user {}",
                word(&step.user)
            )))
        })?;
        let copies = self.copy_scripts(step, &user).map_err(cannot_start)?;
        let mut command = command_as(&user, &step.with_copies_in(&copies)).map_err(cannot_start)?;
        command.current_dir(&step.working_folder);
        let mut input = step.input.clone().unwrap_or_default();
        for (variable, (secret, value)) in step.secrets.iter().zip(self.secrets.of_part(self.part)?)
        {
            command.env(variable, value);
            input = secret.fill(&input, value);
        }

        let attempt = self.may_leave(
            format!("{name} was started, and may have done part of its work"),
            true,
        )?;
        let acted_before = std::mem::replace(&mut self.acted, true);
        let ended = match run(command, &input, step.timeout_seconds) {
            Ok(ended) => ended,
            Err(error) => {
                self.acted = acted_before;
                self.settle(attempt);
                return Err(cannot_start(error));
            }
        };
        let [stdout, stderr] = ended.outputs.map(|output| {
            self.secrets.mask(&output) + if output.ends_with('\n') { "\n" } else { "" }
        });
        // An undo command is written for a change that was made whole, so after a failure it could do harm.
        if let Some(how) = failure_of(ended.status) {
            let detail = [
                end_of(&stdout, MAX_DETAIL_BYTES),
                end_of(&stderr, MAX_DETAIL_BYTES),
            ]
            .concat();
            return Err(
                Refusal::invalid(format!("{name} {how}"), "its own output says why")
                    .with_detail(detail),
            );
        }
        if let Some(undo) = &step.undo {
            self.remember(Step::Program((**undo).clone()))?;
        }
        self.may_leave(step.leaves(), step.undo.is_none())?;
        self.settle(attempt);
        self.results.push(json!({
            "exit_code": 0,
            "stdout": end_of(&stdout, MAX_RETURNED_BYTES),
            "stderr": end_of(&stderr, MAX_RETURNED_BYTES),
            "truncated": stdout.len().max(stderr.len()) > MAX_RETURNED_BYTES,
        }));
        Ok(())
    }

    /// Writes the scripts to a new folder that `user` can read but not change, and returns it. It is not under /run or /tmp,
    /// where many hosts let nothing be executed.
    fn copy_scripts(&mut self, step: &ProgramStep, user: &User) -> io::Result<String> {
        let folder = self
            .state_folder()
            .join(format!("scripts-{}", random::token(random::SECRET_LENGTH)));
        let name = folder.to_string_lossy().into_owned();
        if step.scripts.is_empty() {
            return Ok(name);
        }
        self.step_log.note(Entry::Scratch(name.clone()));
        let share = |path: &Path| {
            chown(path, None, Some(user.gid.as_raw()))?;
            fs::set_permissions(path, fs::Permissions::from_mode(0o750))
        };
        DirBuilder::new().mode(0o700).create(&folder)?;
        for script in &step.scripts {
            let own_folder = folder.join(script.word.to_string());
            let copy = own_folder.join(script.file_name());
            fs::create_dir(&own_folder)?;
            OpenOptions::new()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&copy)?
                .write_all(&script.content.0)?;
            share(&copy)?;
            share(&own_folder)?;
        }
        share(&folder)?;
        Ok(name)
    }
}

fn command_as(user: &User, words: &[String]) -> io::Result<Command> {
    let mut command = if user.uid == Uid::effective() {
        Command::new(&words[0])
    } else {
        // The standard library cannot give a child supplementary groups.
        let setpriv = program::locate("setpriv")
            .ok_or_else(|| io::Error::other("running it as another user needs setpriv"))?;
        let groups = getgrouplist(&CString::new(&*user.name)?, user.gid)?;
        let groups: Vec<_> = groups.iter().map(ToString::to_string).collect();
        let mut command = Command::new(setpriv);
        command.args([
            format!("--reuid={}", user.uid),
            format!("--regid={}", user.gid),
            format!("--groups={}", groups.join(",")),
        ]);
        command.args(["--inh-caps=-all", "--", &words[0]]);
        command
    };
    command.args(&words[1..]).env_clear().env("HOME", &user.dir);
    command.envs([
        ("PATH", PATH),
        ("LANG", "C.UTF-8"),
        ("USER", &user.name),
        ("LOGNAME", &user.name),
        ("DEBIAN_FRONTEND", "noninteractive"),
    ]);
    command.process_group(0);
    Ok(command)
}

/// Fails only if nothing was started.
fn run(mut command: Command, input: &str, timeout_seconds: u32) -> io::Result<Ended> {
    let in_memory = |name| io::Result::Ok(File::from(memfd_create(name, MemfdFlags::CLOEXEC)?));
    let stdin = in_memory("stdin")?;
    stdin.write_all_at(input.as_bytes(), 0)?;
    let outputs = [in_memory("stdout")?, in_memory("stderr")?];
    command
        .stdin(stdin)
        .stdout(outputs[0].try_clone()?)
        .stderr(outputs[1].try_clone()?);
    let mut child =
        crate::host::domain::spawn(&mut command).map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                io::Error::other("it, its interpreter or the working folder does not exist")
            }
            _ => error,
        })?;
    let watched = program::watch(
        &child,
        &outputs,
        Duration::from_secs(timeout_seconds.into()),
        &|_| {},
    );
    // The child has not been reaped, so the group's number is still its own.
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    let status = child.wait();
    Ok(Ended {
        status: watched.and(status),
        outputs: outputs.map(|output| {
            String::from_utf8_lossy(&program::content(&output).unwrap_or_default()).into_owned()
        }),
    })
}

fn failure_of(status: io::Result<ExitStatus>) -> Option<String> {
    match status {
        Ok(status) if status.success() => None,
        Ok(status) => Some(match status.code() {
            Some(code) => format!("failed with status {code}"),
            None => format!(
                "was killed by signal {}",
                status.signal().unwrap_or_default()
            ),
        }),
        Err(error) => Some(format!(
            "did not finish: {}",
            clipped(&error.to_string(), 200)
        )),
    }
}

fn end_of(text: &str, max_bytes: usize) -> &str {
    (text.len().saturating_sub(max_bytes)..)
        .find_map(|start| text.get(start..))
        .unwrap_or_default()
}
