//! Why a restore point cannot be taken or used.

use std::io;
use std::path::{Path, PathBuf};

use sysknife_base::Refusal;

use crate::MAX_ENTRIES;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a restore point cannot be taken or used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {cause}", path.display())]
    Store { path: PathBuf, cause: io::Error },
    #[error("cannot read {}: {cause}", path.display())]
    Project { path: PathBuf, cause: io::Error },
    #[error("the stored copy {} is damaged", .0.display())]
    Damaged(PathBuf),
    #[error("another process is still using this project's restore points")]
    Busy,
    #[error("the project has over {MAX_ENTRIES} files and folders")]
    TooManyFiles,
    #[error("this project has no restore point {0}")]
    NoSuchPoint(String),
    #[error("no recorded call has changed {0}")]
    NothingChanged(String),
    #[error("{} is neither in the restore point nor in the project", .0.display())]
    NoSuchPath(PathBuf),
    #[error("the project has changed since this was shown, so nothing was restored")]
    ChangedMeanwhile,
}

impl Error {
    /// For `map_err`.
    pub(crate) fn in_store(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Store {
            path: path.into(),
            cause,
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let text = error.to_string();
        match error {
            Error::Store { .. } => {
                Self::unavailable(text, "make it writable, and see that its disk has room")
            }
            Error::Project { .. } => Self::unavailable(
                text,
                "check that the folder exists, and that you can read it",
            ),
            Error::Damaged(_) => Self::unavailable(text, "choose another restore point"),
            Error::Busy | Error::ChangedMeanwhile => {
                Self::unavailable(text, "wait until the agent is idle, and try again")
            }
            Error::TooManyFiles => Self::limit(
                text,
                "list its bulk in .gitignore, or start the agent in a smaller folder",
            ),
            Error::NoSuchPoint(_) | Error::NothingChanged(_) | Error::NoSuchPath(_) => {
                Self::invalid(text, "`sysknife rewind --list` shows the restore points")
            }
        }
    }
}
