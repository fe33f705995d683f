//! Whether `sysknife run` holds, and which clients are outside it.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sysknife_base::Refusal;
use sysknife_protocol::process::Process;

use super::{Check, Health};
use crate::alias::{ShellFile, Start, shell_files};
use crate::boundary::{self, Attempt};
use crate::{CLIENTS, Client, Launch, Person};

const BOUNDARY: &str = "confinement";
const OUTSIDE: &str = "unconfined";

/// For a doctor that is confined itself, and so cannot see most of what it would check.
pub fn inside() -> Check {
    let place = if boundary::is_inside() {
        "this is inside `sysknife run`"
    } else {
        "the daemon says that this is inside `sysknife run` or a container"
    };
    let detail =
        format!("{place}; approve requests, and run the other checks, at a terminal outside");
    Health::Ok.check(BOUNDARY, detail, "")
}

pub async fn checks(person: &Person, launch: &Launch) -> Vec<Check> {
    let files = shell_files(person, launch);
    let attempts = match boundary::try_out(launch).await {
        Ok(attempts) => attempts,
        Err(refusal) => return vec![impossible(refusal, &files)],
    };
    let mut checks = vec![verdict(&attempts)];
    let mut applications = Vec::new();
    for client in CLIENTS.iter().filter(|client| client.is_installed(person)) {
        match client.terminal_program {
            Some(program) => {
                checks.extend(starts_outside(client, program, &files));
                checks.extend(runs_outside(client, program, person));
            }
            None => applications.push(client.title),
        }
    }
    checks.extend(unread_at_login(&files, person));
    if !applications.is_empty() {
        checks.push(Health::Warn.check(
            OUTSIDE,
            format!(
                "setup has no alias for these, so they start outside `sysknife run`: {}",
                applications.join(", ")
            ),
            "a script that such a client runs has all your rights; for untrusted work, use a terminal client under \
             `sysknife run`",
        ));
    }
    checks
}

fn impossible(refusal: Refusal, files: &[ShellFile]) -> Check {
    let detail = format!("nothing can be confined here: {}", refusal.error);
    let programs = crate::terminal_programs(&CLIENTS);
    if files.iter().any(|file| file.has_alias(&programs)) {
        return Health::Fail.check(
            BOUNDARY,
            format!("{detail}; so the clients that have an alias do not start"),
            format!(
                "{}; or take the aliases out with `sysknife setup --remove --only-alias`",
                refusal.hint
            ),
        );
    }
    Health::Warn.check(BOUNDARY, detail, refusal.hint)
}

fn verdict(attempts: &[Attempt]) -> Check {
    let list = |was_stopped: bool| {
        let chosen = attempts
            .iter()
            .filter(|attempt| attempt.was_stopped == was_stopped);
        let names: Vec<_> = chosen.map(|attempt| attempt.what).collect();
        names.join(", ")
    };
    if attempts.iter().all(|attempt| attempt.was_stopped) {
        let detail = format!(
            "a script under `sysknife run` wrote to its project, and could not do any of these: {}",
            list(true)
        );
        return Health::Ok.check(BOUNDARY, detail, "");
    }
    Health::Fail.check(
        BOUNDARY,
        format!("a script under `sysknife run` could {}", list(false)),
        "see whether [run] in /etc/sysknife/policy.toml grants that; if not, do not rely on confinement here, and \
         report it as a vulnerability",
    )
}

fn starts_outside(client: &Client, program: &str, files: &[ShellFile]) -> Vec<Check> {
    let title = client.title;
    let setup = format!("run `sysknife setup {} --only-alias`", client.id);
    if files.is_empty() {
        return vec![Health::Warn.check(
            OUTSIDE,
            format!("{title} starts outside `sysknife run`, and no file of bash, zsh or fish was found for an alias"),
            format!("start it with `sysknife run -- {program}`"),
        )];
    }
    let mut checks = Vec::new();
    for file in files {
        let shell = file.shell.name;
        match file.start_of(program) {
            Start::Confined => {}
            Start::Plain => checks.push(Health::Warn.check(
                OUTSIDE,
                format!("{title} starts outside `sysknife run` in {shell}"),
                &setup,
            )),
            Start::ThroughAnotherCopy => checks.push(Health::Warn.check(
                BOUNDARY,
                format!("in {shell}, the alias for {title} names another copy of sysknife"),
                &setup,
            )),
            Start::OwnDefinition(path) => checks.push(own_definition(program, &path)),
        }
    }
    checks
}

/// For an alias or a function of the user's own, which setup leaves alone.
pub fn own_definition(program: &str, file: &Path) -> Check {
    Health::Warn.check(
        OUTSIDE,
        format!(
            "{} has your own definition of `{program}`, which is not known to use `sysknife run`",
            file.display()
        ),
        "put `sysknife run --` before the client's program there",
    )
}

/// Bash reads .bashrc at a login, as over SSH, only if the profile says so.
fn unread_at_login(files: &[ShellFile], person: &Person) -> Option<Check> {
    let programs = crate::terminal_programs(&CLIENTS);
    files
        .iter()
        .find(|file| file.shell.name == "bash" && file.has_alias(&programs))?;
    let profiles = [".bash_profile", ".bash_login", ".profile"].map(|name| person.home.join(name));
    let profile = profiles.iter().find(|profile| profile.exists());
    let profile = profile.unwrap_or(&profiles[0]);
    let text = fs::read(profile).unwrap_or_default();
    if String::from_utf8_lossy(&text).contains("bashrc") {
        return None;
    }
    Some(Health::Warn.check(
        OUTSIDE,
        "bash does not seem to read ~/.bashrc at a login, so clients start outside `sysknife run` there",
        format!("add the line `. ~/.bashrc` to {}", profile.display()),
    ))
}

fn runs_outside(client: &Client, program: &str, person: &Person) -> Option<Check> {
    let pids: Vec<_> = Process::all()
        .filter(|process| is_unconfined_client(process.pid, program, person))
        .map(|process| process.pid.to_string())
        .collect();
    if pids.is_empty() {
        return None;
    }
    Some(Health::Warn.check(
        OUTSIDE,
        format!(
            "{} is running outside `sysknife run`, as pid {}",
            client.title,
            pids.join(", ")
        ),
        format!(
            "end it, and start it again in a new terminal, or with `sysknife run -- {program}`"
        ),
    ))
}

fn is_unconfined_client(pid: u32, program: &str, person: &Person) -> bool {
    const INTERPRETERS: [&str; 5] = ["node", "bun", "deno", "sh", "bash"];
    let folder = Path::new("/proc").join(pid.to_string());
    let arguments = fs::read(folder.join("cmdline")).unwrap_or_default();
    let arguments = String::from_utf8_lossy(&arguments);
    let mut words = arguments
        .split('\0')
        .filter(|word| !word.starts_with('-'))
        .map(|word| word.rsplit('/').next().unwrap_or_default().trim_end());
    let name = words.find(|word| !INTERPRETERS.contains(word));
    if name != Some(program) {
        return false;
    }
    let home = [b"HOME=", person.home.as_os_str().as_bytes()].concat();
    let environment = fs::read(folder.join("environ")).unwrap_or_default();
    let is_this_users = environment
        .split(|byte| *byte == 0)
        .any(|entry| entry == home);
    let own_namespace = fs::read_link("/proc/self/ns/pid").ok();
    is_this_users && fs::read_link(folder.join("ns/pid")).ok() == own_namespace
}
