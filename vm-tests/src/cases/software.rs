//! Cases for databases, local packages, cron, certificate authorities, locales and alternatives.

use super::*;

pub fn tables() -> Vec<Table> {
    Vec::new()
}
