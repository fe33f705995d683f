//! Certificate authorities.

use super::prelude::*;

pub const ACTIONS: Registry = &[];
