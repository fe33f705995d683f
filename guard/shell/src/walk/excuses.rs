//! An allowlist entry that ends in `*` covers further arguments, but only for what it would be found to do without them.

use super::{Input, Walk};
use crate::value::Value;
use crate::{Surroundings, allowlist};

/// A rule's id, and the path that it is raised for.
type Objection = (String, Option<String>);

#[derive(Default)]
pub(super) struct Excuses {
    granted: Vec<Objection>,
    /// Some in a walk that only finds out what the start of a command raises.
    raised: Option<Vec<Objection>>,
}

impl Excuses {
    /// Whether the allowlist covers this objection.
    pub fn cover(&mut self, rule: &str, path: Option<&str>) -> bool {
        if let Some(raised) = &mut self.raised {
            raised.push((rule.into(), path.map(String::from)));
        }
        let is_same = |(other_rule, other_path): &Objection| {
            other_rule == rule && other_path.as_deref() == path
        };
        self.granted.iter().any(is_same)
    }
}

impl Walk<'_> {
    /// Runs `run` with the excuses that the allowlist has for `words`.
    pub(super) fn with_excuses(
        &mut self,
        words: &[Value],
        input: Input,
        run: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let Some(covered) = allowlist::covered_start(words, self.around) else {
            return run(self);
        };
        let earlier = self.excuses.granted.len();
        let objections = self.objections_to(&words[..covered], input);
        self.excuses.granted.extend(objections);
        let output = run(self);
        self.excuses.granted.truncate(earlier);
        output
    }

    fn objections_to(&mut self, words: &[Value], input: Input) -> Vec<Objection> {
        let around = Surroundings {
            cwd: &self.folder(),
            allowlist: &[],
            ..*self.around
        };
        let mut trial = Walk::new(self.source, &around);
        trial.fuel = self.fuel;
        trial.depth = self.depth;
        trial.excuses.raised = Some(Vec::new());
        trial.run(words, input);
        self.spend(self.fuel - trial.fuel);
        trial.excuses.raised.unwrap_or_default()
    }
}
