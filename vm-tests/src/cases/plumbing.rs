//! Cases for ACLs, mounts, forwarding, boot parameters and upgrades.

use super::*;

pub fn tables() -> Vec<Table> {
    Vec::new()
}
