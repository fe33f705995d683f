//! Unattended upgrades.

use super::prelude::*;

pub const ACTIONS: Registry = &[];
