//! Which distribution a container is made to look like. `vm-tests/shapes` has the recipes.

use std::process::Command;
use std::sync::OnceLock;

use super::HERE;
use crate::Finished;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Debian,
    Ubuntu,
    Fedora,
}

impl Shape {
    /// That of the hosts whose tests ask for none.
    pub fn usual() -> Self {
        match std::env::var("SYSKNIFE_TEST_SHAPE").as_deref() {
            Err(_) => Self::Debian,
            Ok("ubuntu") => Self::Ubuntu,
            Ok("fedora") => Self::Fedora,
            Ok(other) => panic!("there is no shape {other}"),
        }
    }

    /// The group whose members may use sudo.
    pub fn administrators(self) -> &'static str {
        if self == Self::Fedora {
            "wheel"
        } else {
            "sudo"
        }
    }

    pub fn ssh_unit(self) -> &'static str {
        if self == Self::Fedora { "sshd" } else { "ssh" }
    }

    /// Its root file system, which is built if it is not cached.
    pub(super) fn root(self) -> &'static str {
        static ROOTS: [OnceLock<String>; 3] = [const { OnceLock::new() }; 3];
        let (script, shape) = match self {
            Self::Debian => ("build-host", None),
            Self::Ubuntu => ("build-shape", Some("ubuntu")),
            Self::Fedora => ("build-shape", Some("fedora")),
        };
        let build =
            || Finished::of(Command::new(format!("{HERE}/{script}")).args(shape)).succeeded();
        ROOTS[self as usize].get_or_init(build).trim()
    }
}
