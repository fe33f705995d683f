//! Giving a deleted rule its old place again.
//!
//! ufw inserts by number, and cannot be trusted to find the place in one list from that in the other. Numbers also
//! shift as rules come and go. So each half is remembered by its neighbours, and inserted by itself.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::spec::Spec;
use super::stored::{self, Half, Stored};
use crate::firewall::filter::Family;
use crate::{Command, Host, Refusal, Result};

/// On each side. It bounds the size of a plan.
const NEIGHBOURS: usize = 50;

/// Where a rule stood in ufw's lists.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UfwPlace {
    halves: Vec<HalfPlace>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct HalfPlace {
    family: Family,
    spec: Spec,
    /// The nearest first.
    followers: Vec<String>,
    predecessors: Vec<String>,
}

impl UfwPlace {
    pub(crate) fn of(stored: &Stored, spec: &Spec) -> Self {
        let identity = spec.identity();
        let mut halves = Vec::new();
        for family in Family::BOTH {
            let list = stored.list(family);
            let identities: Vec<_> = list.iter().map(|half| half.spec.identity()).collect();
            if let Some(index) = identities.iter().position(|other| *other == identity) {
                halves.push(HalfPlace {
                    family,
                    spec: list[index].spec.clone(),
                    followers: identities[index + 1..]
                        .iter()
                        .take(NEIGHBOURS)
                        .cloned()
                        .collect(),
                    predecessors: identities[..index]
                        .iter()
                        .rev()
                        .take(NEIGHBOURS)
                        .cloned()
                        .collect(),
                });
            }
        }
        Self { halves }
    }

    /// Whether `command` is the one that adds the rule, rather than the one that deletes it.
    pub fn is_for(&self, command: &Command) -> bool {
        self.halves
            .iter()
            .all(|half| half.spec.deleting(None) != *command)
    }

    /// Has `run` run the commands that put the rule back among the rules that are there now.
    pub fn restore(&self, host: &dyn Host, run: &dyn Fn(&Command) -> Result<()>) -> Result<()> {
        for half in &self.halves {
            half.restore(host, run)?;
        }
        Ok(())
    }
}

impl HalfPlace {
    fn restore(&self, host: &dyn Host, run: &dyn Fn(&Command) -> Result<()>) -> Result<()> {
        let list = stored::read_list(host, self.family)?;
        let index = self.index_in(&list);
        if index == list.len() {
            run(&self.spec.adding(&[], Some(self.family)))?;
        } else {
            self.insert(host, &list, index, run)?;
        }
        let found = stored::read_list(host, self.family)?;
        if found
            .get(index)
            .is_none_or(|half| half.spec.identity() != self.spec.identity())
        {
            return Err(Refusal::invalid(
                "ufw did not put the rule back at its old place",
                "check the order with `ufw status numbered`",
            ));
        }
        Ok(())
    }

    /// Before the nearest follower that is left. With none, it still comes before the rules that were appended since.
    fn index_in(&self, list: &[Half]) -> usize {
        let indices: HashMap<_, _> = list
            .iter()
            .enumerate()
            .map(|(index, half)| (half.spec.identity(), index))
            .collect();
        let nearest = |neighbours: &[String]| {
            neighbours
                .iter()
                .find_map(|identity| indices.get(identity).copied())
        };
        match (nearest(&self.followers), nearest(&self.predecessors)) {
            (Some(follower), _) => follower,
            (None, Some(predecessor)) => predecessor + 1,
            (None, None) => 0,
        }
    }

    /// ufw counts tuples to find the place, yet refuses a number above its count of rules. Behind profiles with several
    /// tuples, the list is therefore lengthened for a moment.
    fn insert(
        &self,
        host: &dyn Host,
        list: &[Half],
        index: usize,
        run: &dyn Fn(&Command) -> Result<()>,
    ) -> Result<()> {
        let position = 1 + list[..index]
            .iter()
            .map(|half| half.tuples.len())
            .sum::<usize>();
        let fillers: Vec<_> = (list.len()..position)
            .filter_map(|number| self.filler(number))
            .collect();
        let offset = match self.family {
            Family::V4 => 0,
            Family::V6 => stored::read_list(host, Family::V4)?.len(),
        };
        let insertion = self.spec.adding(
            &["insert".into(), (offset + position).to_string()],
            Some(self.family),
        );

        let lengthen_and_insert = || {
            for filler in &fillers {
                run(&filler.adding(&[], None))?;
            }
            run(&insertion)
        };
        // The fillers go again even if that fails.
        let inserted = lengthen_and_insert();
        for filler in &fillers {
            run(&filler.deleting(None))?;
        }
        inserted
    }

    /// It matches nothing, since no packet comes from a multicast address.
    fn filler(&self, number: usize) -> Option<Spec> {
        let nobody = match self.family {
            Family::V4 => "224.0.0.0",
            Family::V6 => "ff00::",
        };
        Spec::of_text(&format!(
            "deny from {nobody} to any port {number} proto tcp comment 'sysknife, for a moment'"
        ))
    }
}
