//! A value in a plan that is left out when two plans are compared.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

/// What was so at planning, and may differ by execution without making the plan stale, such as a
/// size or the time. Any two of these are equal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AsPlanned<T>(pub T);

impl<T> PartialEq for AsPlanned<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Deref for AsPlanned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for AsPlanned<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
