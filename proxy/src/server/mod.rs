//! The server behind the proxy.

mod conversation;
mod program;
pub mod reaper;
pub mod remote;
pub mod transport;

use std::ffi::OsString;
use std::path::Path;
use std::rc::Rc;

use hyper::Uri;
use sysknife_base::Result;
use sysknife_guard::Folders;

use self::remote::Remote;
use crate::link::Link;

/// The MCP server to relay to: a program to start, or an HTTP address.
pub enum Server {
    /// With its arguments.
    Program(Vec<OsString>),
    /// Each header is `Name: value`.
    Remote { url: String, headers: Vec<String> },
}

#[derive(Clone)]
pub enum Upstream {
    Program(Rc<[OsString]>),
    Remote(Rc<Remote>),
}

/// These only start the program that is the server.
const LAUNCHERS: [&str; 14] = [
    "npx", "uvx", "uv", "pipx", "bunx", "pnpm", "dlx", "node", "python", "python3", "deno", "bun",
    "env", "run",
];

impl Server {
    /// Its name in messages and the journal, and what its pins are kept under.
    pub(crate) fn names(&self, given: Option<&str>) -> (String, String) {
        match (given, self) {
            (Some(name), _) => (name.into(), name.into()),
            (None, Self::Remote { url, .. }) => {
                let host = url
                    .parse::<Uri>()
                    .ok()
                    .and_then(|uri| uri.host().map(String::from));
                (
                    host.unwrap_or_default(),
                    url.split('?').next().unwrap_or_default().into(),
                )
            }
            (None, Self::Program(words)) => {
                let names: Vec<_> = words
                    .iter()
                    .map(|word| {
                        Path::new(word)
                            .file_name()
                            .unwrap_or_default()
                            .to_string_lossy()
                    })
                    .collect();
                let is_telling = |name: &&std::borrow::Cow<str>| {
                    !LAUNCHERS.contains(&&***name)
                        && !name.contains(['=', ' ', '\n'])
                        && !name.starts_with('-')
                };
                (
                    names
                        .iter()
                        .find(is_telling)
                        .unwrap_or(&names[0])
                        .to_string(),
                    format!("{words:?}"),
                )
            }
        }
    }

    pub(crate) fn prepared(&self, folders: &Folders) -> Result<Upstream> {
        match self {
            Self::Program(words) => {
                program::require(&words[0]).map(|()| Upstream::Program(words[..].into()))
            }
            Self::Remote { url, headers } => {
                Remote::new(url, headers, folders).map(|remote| Upstream::Remote(remote.into()))
            }
        }
    }
}

impl Upstream {
    /// Until the server ends, or `link.to_server` is closed. Returns an exit code.
    pub async fn serve(&self, link: &Rc<Link>) -> u8 {
        match self {
            Self::Program(words) => program::serve(words, link).await,
            Self::Remote(remote) => conversation::serve(remote, link).await,
        }
    }
}
