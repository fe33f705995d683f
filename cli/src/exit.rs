//! The exit codes besides success and failure.

use std::process::ExitCode;

/// `execute` has not finished, a command is yellow, `approve` needs a second person, or `audit verify` could not tell.
pub const UNDECIDED: u8 = 2;
/// clap's own code for this is 2, which has the meaning above.
pub const USAGE: u8 = 3;

pub fn failure_if(has_failed: bool) -> ExitCode {
    if has_failed {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    }
}
