//! A value in a plan that is left out when two plans are compared.

use serde::{Deserialize, Serialize};

/// What was so at planning, and may differ by execution without making the plan stale: a size, the time, or something
/// that an earlier release did not store.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AsPlanned<T>(pub T);

impl<T> PartialEq for AsPlanned<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
