//! Boot parameters.

use super::prelude::*;

pub const ACTIONS: Registry = &[];
