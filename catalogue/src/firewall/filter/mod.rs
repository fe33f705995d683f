//! A model of the kernel's packet filter, which says what becomes of incoming traffic and which rule decides that.
//!
//! Every firewall's rules end up as such tables. They are read from the kernel to see what is in force, and composed
//! from a firewall's own listing to foresee what a change will do.

pub mod criteria;
pub mod iptables;
mod nft;
mod packets;
mod ranges;
mod trace;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

pub use self::criteria::{Chance, Criteria, Family, Field};
pub use self::packets::Packets;
pub use self::ranges::Ranges;
pub use self::trace::{Decision, Scope};
use crate::text::{clipped, visible};
use crate::{Host, Program, Refusal, Result};

#[derive(Clone, Debug, Default)]
pub struct Ruleset {
    pub tables: Vec<Table>,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    /// Family and name, such as `inet filter`.
    pub name: String,
    /// None if it is for both versions of IP.
    pub family: Option<Family>,
    pub hooks: Vec<Hook>,
    pub chains: HashMap<String, Vec<Entry>>,
}

/// A chain that the kernel hands incoming packets to. A packet must pass every one.
#[derive(Clone, Debug)]
pub struct Hook {
    pub chain: String,
    /// False if it comes before routing.
    pub is_input: bool,
    pub accepts_by_default: bool,
    pub policy: Rc<Origin>,
    /// It belongs to the firewall that the actions work on.
    pub is_own: bool,
}

/// A rule in a chain.
#[derive(Clone, Debug)]
pub struct Entry {
    pub criteria: Criteria,
    pub target: Target,
    pub origin: Rc<Origin>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Accept,
    /// Also for rejecting.
    Drop,
    Jump(Rc<str>),
    Goto(Rc<str>),
    Return,
    /// It only counts, logs or marks.
    Continue,
}

/// The rule or default that an entry stands for.
#[derive(Debug, PartialEq)]
pub struct Origin {
    /// As its program lists it.
    pub text: String,
    /// For a sentence, such as "the rule `allow OpenSSH`".
    pub name: String,
    pub is_default: bool,
}

impl Origin {
    /// `place` completes the name, as in "of ufw".
    pub fn rule(text: &str, place: &str) -> Rc<Self> {
        let name = format!(
            "the rule `{}` {}",
            visible(&clipped(text, 200)),
            visible(&clipped(place, 200))
        );
        Rc::new(Self {
            text: text.into(),
            name,
            is_default: false,
        })
    }

    pub fn default_of(owner: &str) -> Rc<Self> {
        let name = format!("the default policy of {}", visible(&clipped(owner, 200)));
        Rc::new(Self {
            text: String::new(),
            name,
            is_default: true,
        })
    }
}

impl Entry {
    pub fn for_everything(target: Target, origin: Rc<Origin>) -> Self {
        Self {
            criteria: Criteria::default(),
            target,
            origin,
        }
    }
}

impl Hook {
    /// For a table that is composed from a firewall's listing.
    pub fn own(chain: &str, accepts_by_default: bool, policy: Rc<Origin>) -> Self {
        Self {
            chain: chain.into(),
            is_input: true,
            accepts_by_default,
            policy,
            is_own: true,
        }
    }

    fn found(table: &str, chain: &str, is_input: bool, accepts_by_default: bool) -> Self {
        let policy = Origin::default_of(&format!("the chain `{} {chain}`", clipped(table, 100)));
        Self {
            chain: chain.into(),
            is_input,
            accepts_by_default,
            policy,
            is_own: false,
        }
    }
}

impl Table {
    pub fn entries(&self, chain: &str) -> &[Entry] {
        self.chains.get(chain).map_or(&[], Vec::as_slice)
    }

    pub fn jumps(&self, from: &str, to: &str) -> bool {
        self.entries(from)
            .iter()
            .any(|entry| matches!(&entry.target, Target::Jump(chain) if **chain == *to))
    }

    /// The rules that drop packets which come through `hooks`, less those in chains that are `skipped`.
    pub fn droppers(&self, hooks: &[&Hook], skipped: impl Fn(&str) -> bool) -> Vec<&Entry> {
        let mut droppers = Vec::new();
        let mut seen = HashSet::new();
        let mut waiting: Vec<&str> = hooks.iter().map(|hook| hook.chain.as_str()).collect();
        while let Some(chain) = waiting.pop() {
            if !seen.insert(chain) {
                continue;
            }
            for entry in self.entries(chain) {
                match &entry.target {
                    Target::Drop if !skipped(chain) => droppers.push(entry),
                    Target::Jump(next) | Target::Goto(next) => waiting.push(next),
                    _ => {}
                }
            }
        }
        droppers
    }
}

impl Ruleset {
    /// What the kernel has now.
    pub fn of_kernel(host: &dyn Host) -> Result<Self> {
        let mut ruleset = Self::default();
        let mut only_iptables_can_read = HashSet::new();
        if host.has(Program::Nft) {
            (ruleset.tables, only_iptables_can_read) = nft::tables(host)?;
        }
        for family in Family::BOTH
            .into_iter()
            .filter(|family| host.has(iptables::program(*family)))
        {
            let name = iptables::table_name(family);
            if iptables::is_legacy(host, family)? {
                ruleset.tables.extend(iptables::table(
                    host,
                    family,
                    &format!("{name} of iptables-legacy"),
                )?);
            } else if !host.has(Program::Nft) {
                ruleset.tables.extend(iptables::table(host, family, name)?);
            } else if only_iptables_can_read.contains(name)
                && let Some(table) = ruleset.tables.iter_mut().find(|table| table.name == name)
                && let Some(clearer) = iptables::table(host, family, name)?
            {
                table.chains.extend(clearer.chains);
            }
        }
        Ok(ruleset)
    }

    /// With `tables` in the place of the hooks that are the firewall's own.
    pub fn with_own(&self, tables: Vec<Table>) -> Self {
        let mut ruleset = self.clone();
        for table in &mut ruleset.tables {
            table.hooks.retain(|hook| !hook.is_own);
        }
        ruleset.tables.extend(tables);
        ruleset
    }
}

/// Keeps the time for a ruleset linear in its size, although sets and jumps can multiply the work.
struct Budget(usize);

impl Budget {
    fn spend(&mut self, cost: usize) -> Result<()> {
        self.0 = self.0.checked_sub(cost).ok_or_else(too_intricate)?;
        Ok(())
    }
}

fn too_intricate() -> Refusal {
    Refusal::limit(
        "the packet filter's rules are too intricate to tell what they let through",
        "an administrator must change this firewall by hand",
    )
}

pub fn not_understood(program: Program) -> Refusal {
    Refusal::unavailable(
        format!(
            "the rules that {} lists are not in a form that is understood",
            program.name()
        ),
        "an administrator must change this firewall by hand",
    )
}
