//! Which of a client's other servers are behind the proxy. They are other people's programs, so none is started.

use std::path::Path;

use nix::unistd::{AccessFlags, access};
use sysknife_base::text::{clipped, word};
use sysknife_guard::{Folders, logins};

use super::{Check, Health};
use crate::wrap::{ServerFile, usual_files};
use crate::{CLIENTS, Launch, Person, Scope};

const MAX_LIST_BYTES: usize = 200;

pub fn checks(person: &Person, launch: &Launch) -> Vec<Check> {
    let files = usual_files(&CLIENTS.each_ref(), &[Scope::User, Scope::Project], person);
    let mut checks: Vec<_> = files
        .iter()
        .filter_map(|file| check(file, launch))
        .collect();
    for server in logins::wanted(&Folders::at_home(&person.home, None).state) {
        checks.push(Health::Warn.check(
            "proxy",
            format!("{server} has refused the proxy, and wants a login"),
            format!(
                "sysknife login {}, or add --remove if you no longer use that server",
                word(&server)
            ),
        ));
    }
    checks
}

/// Whether any client's server is behind the proxy.
pub fn are_in_use(person: &Person, launch: &Launch) -> bool {
    let files = usual_files(&CLIENTS.each_ref(), &[Scope::User, Scope::Project], person);
    let mut servers = files
        .iter()
        .flat_map(|file| file.proxies(launch).unwrap_or_default());
    servers.any(|(_, proxy)| proxy.is_some())
}

/// None if the file has no such servers, or cannot be read, which its client's check reports.
fn check(file: &ServerFile, launch: &Launch) -> Option<Check> {
    let servers = file
        .proxies(launch)
        .ok()
        .filter(|servers| !servers.is_empty())?;
    let names = |is_meant: &dyn Fn(Option<&str>) -> bool| {
        let meant = servers
            .iter()
            .filter(|(_, proxy)| is_meant(proxy.as_deref()));
        let names: Vec<_> = meant.map(|(name, _)| name.as_str()).collect();
        (!names.is_empty()).then(|| clipped(&names.join(", "), MAX_LIST_BYTES))
    };
    let is_gone = |program: &str| {
        program.starts_with('/')
            && !(Path::new(program).is_file() && access(program, AccessFlags::X_OK).is_ok())
    };
    let (health, detail) = if let Some(gone) = servers
        .iter()
        .find_map(|(_, program)| program.as_deref().filter(|path| is_gone(path)))
    {
        (
            Health::Fail,
            format!(
                "{gone} is gone, so {} cannot start",
                names(&|program| program.is_some_and(is_gone))?
            ),
        )
    } else {
        let wrapped =
            names(&|program| program.is_some()).map(|names| format!("behind the proxy: {names}"));
        let bare = names(&|program| program.is_none())
            .map(|names| format!("not behind the proxy: {names} (see `sysknife wrap-config`)"));
        (
            Health::Ok,
            wrapped
                .into_iter()
                .chain(bare)
                .collect::<Vec<_>>()
                .join("; "),
        )
    };
    Some(health.check(
        "proxy",
        format!("{}: {detail}", file.path.display()),
        file.wrap_command(),
    ))
}
