//! The one path that every call and every result takes, whichever program received it.
//!
//! | Module | Step |
//! |---|---|
//! | `admit` | a call, from its scope and score to its row in the journal |
//! | `screen` | what a call's arguments, and the calls before it, add to its judgement |
//! | `enforce` | what a verdict means now: pass, hold, release or deny |
//! | `deliver` | a result or a prompt on its way to the agent |
//! | `tracking` | what calls and results leave in the flow history |
//! | `channel`, `scheduling`, `queue` | what differs between the hook, the proxy and the MCP server |

mod admit;
mod channel;
mod deliver;
mod enforce;
mod provenance;
mod queue;
mod scheduling;
mod screen;
mod stopped;
mod tracking;

pub use self::admit::Admitted;
pub use self::channel::{Channel, Checked, Masking, Origin, RowDetails, Standing};
pub use self::deliver::{Content, Delivered, Masked};
pub use self::queue::JournalQueue;
pub use self::scheduling::Scheduling;
pub use self::stopped::{Rejection, Stopped};
