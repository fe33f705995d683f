//! The one path that every call and every result takes, whichever program received it.
//!
//! | Module | Step |
//! |---|---|
//! | `admit` | a call, from its scope and score to its row in the journal |
//! | `screen` | what a call's arguments, and the calls before it, add to its judgement |
//! | `recover` | whether a yellow call needs no question, because its losses can be brought back |
//! | `enforce` | what a verdict means now: pass, hold, release or deny |
//! | `lasting` | whether a person may answer a hold with `always` |
//! | `secrets` | the project's own secrets, in results and in calls |
//! | `upkeep` | keeping the journal within its limits |
//! | `deliver` | a result or a prompt on its way to the agent |
//! | `tracking` | what calls and results leave in the flow history |
//! | `channel`, `scheduling`, `queue` | what differs between the hook, the proxy and the MCP server |

mod admit;
mod channel;
mod deliver;
mod enforce;
mod lasting;
mod provenance;
mod queue;
mod recover;
mod scheduling;
mod screen;
mod secrets;
mod stopped;
mod tracking;
mod upkeep;

pub use self::admit::Admitted;
pub use self::channel::{Channel, Checked, Masking, Origin, RowDetails, Site, Standing};
pub use self::deliver::{Content, Delivered, Masked};
pub use self::queue::JournalQueue;
pub use self::scheduling::Scheduling;
pub use self::stopped::{Rejection, Stopped};
