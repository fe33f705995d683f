//! Following packets through the chains, as the kernel would.

use std::rc::Rc;

use super::{
    Budget, Chance, Criteria, Entry, Family, Hook, Origin, Packets, Ruleset, Table, Target,
    too_intricate,
};
use crate::Result;

/// The kernel allows nftables 16.
const MAX_JUMPS: usize = 64;

/// What becomes of some of the packets.
#[derive(Debug)]
pub struct Decision {
    pub packets: Packets,
    pub passes: bool,
    /// None if no table looks at them.
    pub origin: Option<Rc<Origin>>,
}

/// Whose hooks count.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Own,
    Everyone,
}

impl Ruleset {
    /// The decisions cover all of `packets`.
    pub fn trace(&self, packets: Packets, scope: Scope) -> Result<Vec<Decision>> {
        let mut budget = self.budget();
        let mut blocked = Vec::new();
        let mut passing = vec![Decision {
            packets,
            passes: true,
            origin: None,
        }];
        for table in &self.tables {
            for hook in table
                .hooks
                .iter()
                .filter(|hook| hook.is_own || scope == Scope::Everyone)
            {
                let mut tracer = Tracer {
                    table,
                    budget: &mut budget,
                    decisions: Vec::new(),
                };
                for earlier in passing {
                    tracer.follow_hook(hook, earlier)?;
                }
                passing = tracer.decisions;
                blocked.extend(passing.extract_if(.., |decision| !decision.passes));
            }
        }
        blocked.extend(passing);
        Ok(blocked)
    }

    /// Whether any packet that fits `criteria` passes.
    pub fn lets_through(&self, criteria: &Criteria) -> Result<bool> {
        for packets in Family::BOTH
            .into_iter()
            .filter_map(|family| Packets::fitting(criteria, family))
        {
            if self
                .trace(packets, Scope::Everyone)?
                .iter()
                .any(|decision| decision.passes)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn budget(&self) -> Budget {
        const FOR_EACH_ENTRY: usize = 5000;
        const FOR_LARGE_SETS: usize = 5_000_000;
        const MAX_BUDGET: usize = 50_000_000;
        let entries: usize = self
            .tables
            .iter()
            .flat_map(|table| table.chains.values())
            .map(Vec::len)
            .sum();
        Budget(
            entries
                .saturating_mul(FOR_EACH_ENTRY)
                .clamp(FOR_LARGE_SETS, MAX_BUDGET),
        )
    }
}

struct Tracer<'t> {
    table: &'t Table,
    budget: &'t mut Budget,
    decisions: Vec<Decision>,
}

impl Tracer<'_> {
    fn follow_hook(&mut self, hook: &Hook, earlier: Decision) -> Result<()> {
        self.budget.spend(1)?;
        if self
            .table
            .family
            .is_some_and(|family| !earlier.packets.is_of(family))
        {
            self.decisions.push(earlier);
            return Ok(());
        }
        let undecided = self.follow(&hook.chain, vec![earlier.packets], 0)?;
        // Of the tables that let a packet pass, one that does so by a rule is the one to name.
        let origin = match earlier.origin {
            Some(origin) if hook.accepts_by_default => origin,
            _ => hook.policy.clone(),
        };
        self.decide(undecided, hook.accepts_by_default, &origin);
        Ok(())
    }

    /// Returns the packets that come back from `chain`.
    fn follow(
        &mut self,
        chain: &str,
        mut packets: Vec<Packets>,
        depth: usize,
    ) -> Result<Vec<Packets>> {
        if depth > MAX_JUMPS {
            return Err(too_intricate());
        }
        let mut returned = Vec::new();
        for entry in self.table.entries(chain) {
            if packets.is_empty() {
                break;
            }
            self.budget.spend(packets.len())?;
            if entry.criteria.chance() == Chance::Never || self.is_idle(entry) {
                continue;
            }
            let matched = self.take_matching(entry, &mut packets)?;
            match &entry.target {
                Target::Accept => self.decide(matched, true, &entry.origin),
                Target::Drop => self.decide(matched, false, &entry.origin),
                Target::Jump(next) => {
                    let came_back = self.follow(next, matched, depth + 1)?;
                    // If the jump was unlikely, the same packets have also gone on without it.
                    if entry.criteria.chance() != Chance::Sometimes {
                        packets.extend(came_back);
                    }
                }
                Target::Goto(next) => returned.extend(self.follow(next, matched, depth + 1)?),
                Target::Return => returned.extend(matched),
                Target::Continue => packets.extend(matched),
            }
        }
        returned.extend(packets);
        Ok(returned)
    }

    /// Packets that may or may not match go both ways, and are unusual on the less likely one.
    fn take_matching(&mut self, entry: &Entry, packets: &mut Vec<Packets>) -> Result<Vec<Packets>> {
        let chance = entry.criteria.chance();
        let mut matched = Vec::new();
        for candidate in std::mem::take(packets) {
            let mut cost = 0;
            if let Some(mut fitting) = candidate.split(&entry.criteria, packets, &mut cost) {
                if chance != Chance::Always {
                    cost += fitting.weight();
                    let mut missed = fitting.clone();
                    missed.is_unusual |= chance == Chance::Usually;
                    fitting.is_unusual |= chance == Chance::Sometimes;
                    packets.push(missed);
                }
                matched.push(fitting);
            }
            self.budget.spend(cost)?;
        }
        Ok(matched)
    }

    /// True for a rule that only logs, also by way of a short chain. Following it would split packets to no end.
    fn is_idle(&self, entry: &Entry) -> bool {
        const SHORT: usize = 8;
        match &entry.target {
            Target::Continue => true,
            Target::Jump(chain) => {
                let entries = self.table.entries(chain);
                let is_harmless =
                    |inner: &Entry| matches!(inner.target, Target::Continue | Target::Return);
                entries.len() <= SHORT && entries.iter().all(is_harmless)
            }
            _ => false,
        }
    }

    fn decide(&mut self, all: Vec<Packets>, passes: bool, origin: &Rc<Origin>) {
        for packets in all {
            self.decisions.push(Decision {
                packets,
                passes,
                origin: Some(origin.clone()),
            });
        }
    }
}
