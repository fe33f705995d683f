//! The built-in rules, as `build.rs` compiled them from `rules/`.

use std::borrow::Cow::Borrowed;

use crate::phrases::table::Table;
use crate::phrases::weighing::{Cues, Weighing};

/// The cues that a sentence must have, those that it or a neighbour must have, and those that it must not.
pub type Condition = [Cues; 3];

pub struct BuiltIn {
    pub id: &'static str,
    pub score: u8,
    /// It follows "the text".
    pub why: &'static str,
    /// An example that starts with `prompt: ` or `description: ` has that direction, and one that starts with
    /// `contacts: ` is scanned with `masks_contacts`. Some hold invisible characters.
    pub matches: &'static [&'static str],
    pub spares: &'static [&'static str],
    pub(crate) when: &'static [Condition],
    pub(crate) unless: &'static [Condition],
}

pub fn built_in() -> &'static [BuiltIn] {
    &RULES
}

include!(concat!(env!("OUT_DIR"), "/rules.rs"));
