//! Grants.

use super::prelude::*;

pub const ACTIONS: Registry = &[];
