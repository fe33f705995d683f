//! The PostgreSQL server on this host, through its own client programs.

mod database;
mod dump;
mod privileges;
mod reads;
mod role;
mod server;

use super::prelude::*;

pub const ACTIONS: Registry = &[
    Action::read::<reads::Roles>,
    Action::read::<reads::Databases>,
    Action::read::<reads::CountRows>,
    Action::change::<role::Create>,
    Action::change::<role::SetPassword>,
    Action::change::<role::DropRole>,
    Action::change::<database::Create>,
    Action::change::<database::DropDatabase>,
    Action::change::<privileges::Grant>,
    Action::change::<privileges::Revoke>,
    Action::change::<dump::Dump>,
    Action::change::<dump::Restore>,
];
