//! The built-in rules that no pattern or place leads to. The parser or the flow of data raises them.

use crate::rules::{self, Rule};

#[derive(Clone, Copy)]
pub enum Hazard {
    DecodedRun,
    DownloadRun,
    EmptiedFile,
    EmptyVariable,
    FailedCd,
    TooComplex,
    ShellConnected,
    ShellSocket,
    ResetAfterStash,
    SecretCopied,
    SecretPrinted,
    SecretRead,
    SecretSent,
    InjectedCode,
    OpaqueCode,
    SyntaxError,
    ForkBomb,
}

impl Hazard {
    pub fn rule(self) -> &'static Rule {
        rules::by_id(match self {
            Self::DecodedRun => "download.decoded",
            Self::DownloadRun => "download.run",
            Self::EmptiedFile => "files.empty",
            Self::EmptyVariable => "files.empty-variable",
            Self::FailedCd => "files.failed-cd",
            Self::TooComplex => "guard.limit",
            Self::ShellConnected => "remote-shell.connect",
            Self::ShellSocket => "remote-shell.socket",
            Self::ResetAfterStash => "git.reset-after-stash",
            Self::SecretCopied => "secrets.copy",
            Self::SecretPrinted => "secrets.print",
            Self::SecretRead => "secrets.read",
            Self::SecretSent => "secrets.send",
            Self::InjectedCode => "shell.inject",
            Self::OpaqueCode => "shell.opaque",
            Self::SyntaxError => "shell.syntax",
            Self::ForkBomb => "system.fork-bomb",
        })
    }
}
