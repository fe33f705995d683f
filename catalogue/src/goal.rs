//! What a change is for, as the host's own programs confirm it.
//!
//! Each step reads back what it has set, but that is not always the point of the action: a key can be gone from one file
//! and still log in through another. So an action also asks the real program about its goal. It does so before a plan is
//! called `unchanged`, and again after its steps have run, before the plan can be called `succeeded`.

use crate::{Refusal, Result};

/// Whether the host shows what an action is for.
pub enum Goal {
    /// The action aims at exactly what its steps read back, as when it writes a file.
    ShownBySteps,
    Met,
    /// Met, with something that the outcome must not leave unsaid.
    MetBut(String),
    /// What a removal names is gone, but something else grants the same. If the action removed anything, the outcome
    /// says so. If it matched nothing it is refused, since `unchanged` would be taken for an all-clear.
    StillGranted(Refusal),
    /// Names what stands in the way. It is logged, so it quotes no file's content.
    Unmet(Refusal),
}

impl Goal {
    pub fn unmet(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Unmet(Refusal::invalid(cause, hint))
    }

    /// Met if `holds`; otherwise unmet, for this `cause`.
    pub fn met_if(holds: bool, cause: impl Into<String>, hint: impl Into<String>) -> Self {
        if holds {
            Self::Met
        } else {
            Self::unmet(cause, hint)
        }
    }

    pub fn still_granted(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::StillGranted(Refusal::invalid(cause, hint))
    }

    pub fn is_unmet(&self) -> bool {
        matches!(self, Self::Unmet(_))
    }

    /// Refuses unless it is met, by an action that `has_acted` or found nothing to do. Returns the remark, if any.
    pub fn require(self, has_acted: bool) -> Result<Option<String>> {
        match self {
            Self::ShownBySteps | Self::Met => Ok(None),
            Self::MetBut(remark) => Ok(Some(remark)),
            Self::StillGranted(refusal) if has_acted => Ok(Some(refusal.error)),
            Self::StillGranted(refusal) | Self::Unmet(refusal) => Err(refusal),
        }
    }
}
