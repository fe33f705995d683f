//! What the guard and the model server (`sysknife-models`) share, so that neither links the other.
//!
//! Start at [`Request`] and [`Reply`], which travel over the user's [`socket()`] as one line of JSON
//! each. [`settings`] is the `[models]` section of a policy, and [`programs`] is how `sysknife` and
//! `sysknife-models` start each other.

pub mod programs;
pub mod settings;
mod socket;
mod wire;

pub use self::socket::{check_folder, socket};
pub use self::wire::{Found, MAX_LINE_BYTES, Reply, Request, Sign, Unheard, Wanted};
