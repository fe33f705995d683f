//! Which firewall this host uses, and how its rules compare with what the kernel has.

use std::rc::Rc;

use super::aim::{Aim, enumerated};
use super::backend::{self, Firewall, ON};
use super::firewalld::Firewalld;
use super::nftables::Nftables;
use super::ufw::Ufw;
use crate::actions::network;
use crate::actions::prelude::*;
use crate::firewall::filter::{Ruleset, Scope};
use crate::text::{clipped, visible};

pub struct Survey {
    pub firewall: Box<dyn Firewall>,
    pub kernel: Ruleset,
}

/// A table that drops incoming packets, and is not the firewall's.
#[derive(Serialize)]
pub struct OtherTable {
    table: String,
    /// The rules and policies that do so; the first hundred.
    blocks_by: Vec<String>,
}

impl Survey {
    pub fn now(host: &dyn Host) -> Result<Self> {
        Self::choose(
            host,
            |switch| Ok(switch.observe(host)? == ON),
            |program| host.has(program),
        )
    }

    /// Of the firewall that is in use when this step's turn comes. Its rules are still those of now.
    pub fn by_then(plan: &mut Draft) -> Result<Self> {
        let host = plan.host();
        let mut installed = vec![Program::Ufw, Program::FirewallCmd, Program::Nft];
        installed.retain(|program| host.has(*program) || network::installs(plan, *program));
        let is_on = |switch: &Fact| Ok(backend::is_on(plan, switch)? == Some(true));
        Self::choose(host, is_on, |program| installed.contains(&program))
    }

    fn choose(
        host: &dyn Host,
        mut is_on: impl FnMut(&Fact) -> Result<bool>,
        has: impl Fn(Program) -> bool,
    ) -> Result<Self> {
        let mut kernel = Ruleset::of_kernel(host)?;
        let nftables = Nftables::of(host, &kernel)?;
        // The first two load their rules into nftables, so that is asked last.
        let firewall: Box<dyn Firewall> = if is_on(&Ufw::switch())? {
            Box::new(Ufw::of(host)?)
        } else if is_on(&Firewalld::switch())? {
            Box::new(Firewalld::of(host)?)
        } else if nftables.is_hand_written() || is_on(&Nftables::switch())? {
            Box::new(nftables)
        } else if has(Program::Ufw) {
            Box::new(Ufw::of(host)?)
        } else if has(Program::FirewallCmd) {
            Box::new(Firewalld::of(host)?)
        } else if has(Program::Nft) {
            Box::new(nftables)
        } else {
            return Err(Refusal::unavailable(
                "this host has no firewall",
                "install ufw, firewalld or nftables with package.install, which may be an earlier step",
            ));
        };
        for table in &mut kernel.tables {
            for index in 0..table.hooks.len() {
                table.hooks[index].is_own =
                    firewall.is_on() && firewall.owns(table, &table.hooks[index]);
            }
        }
        Ok(Self { firewall, kernel })
    }

    pub fn other_tables(&self) -> Vec<OtherTable> {
        const MAX_RULES: usize = 100;
        let mut others = Vec::new();
        for table in &self.kernel.tables {
            let (own, foreign): (Vec<_>, Vec<_>) = table.hooks.iter().partition(|hook| hook.is_own);
            let mut droppers = table.droppers(&foreign, |_| false);
            droppers.extend(table.droppers(&own, |chain| self.firewall.owns_chain(chain)));
            droppers.dedup_by(|one, other| Rc::ptr_eq(&one.origin, &other.origin));
            let closed = foreign.iter().filter(|hook| !hook.accepts_by_default);
            let policies = closed.map(|hook| format!("policy drop in {}", hook.chain));
            let rules = droppers
                .iter()
                .map(|entry| clipped(&entry.origin.text, 1024));
            let blocks_by: Vec<_> = policies.chain(rules).take(MAX_RULES).collect();
            if !blocks_by.is_empty() {
                others.push(OtherTable {
                    table: table.name.clone(),
                    blocks_by,
                });
            }
        }
        others
    }

    /// A sentence that names those tables, if there are any.
    pub fn other_filters(&self) -> Option<String> {
        let name =
            |other: &OtherTable| format!("the table `{}`", visible(&clipped(&other.table, 200)));
        let names: Vec<_> = self.other_tables().iter().map(name).collect();
        if names.is_empty() {
            return None;
        }
        Some(format!(
            "incoming traffic is still filtered by {}",
            enumerated(names)
        ))
    }

    /// What the listed rules do for each of `aims`, once they are in force.
    pub fn judge_listed(&self, host: &dyn Host, aims: &[Aim], others: Scope) -> Result<Goal> {
        let mut worst = Goal::Met;
        for ruleset in self.firewall.rulesets(host, &self.kernel)? {
            worst = worse(worst, judge(aims, &ruleset, others)?);
        }
        Ok(worst)
    }

    fn judge_kernel(&self, aims: &[Aim]) -> Result<Goal> {
        if !self.firewall.is_loaded(&self.kernel) {
            return Ok(Goal::unmet(
                format!(
                    "{} counts as on, but the kernel does not have its rules",
                    self.firewall.name()
                ),
                "another program has flushed them; firewall.enable loads them again",
            ));
        }
        judge(aims, &self.kernel, Scope::Everyone)
    }

    /// Whether the listed rules are not what the kernel has, in a way that matters to `aims`.
    pub fn has_drifted(&self, host: &dyn Host, aims: &[Aim]) -> Result<bool> {
        if !self.firewall.is_on() {
            return Ok(false);
        }
        if !self.firewall.is_loaded(&self.kernel) {
            return Ok(true);
        }
        for aim in aims.chunks(1) {
            let in_kernel = self.judge_kernel(aim)?;
            if matches!(in_kernel, Goal::Unmet(_) | Goal::MetBut(_))
                && severity(&in_kernel)
                    > severity(&self.judge_listed(host, aim, Scope::Everyone)?)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether `aims` are met now. The listing is asked first, since it has the names that people know the rules by.
    pub fn confirm(&self, host: &dyn Host, aims: &[Aim]) -> Result<Goal> {
        let listed = self.judge_listed(host, aims, Scope::Everyone)?;
        if self.firewall.is_on() {
            return Ok(worse(listed, self.judge_kernel(aims)?));
        }
        let name = self.firewall.name();
        let off = if aims.iter().any(|aim| aim.intent.closes())
            && self.firewall.is_on_at_boot(host)?
        {
            Goal::still_granted(
                format!(
                    "{name} is set to be on, but its rules are not in force, so it blocks nothing"
                ),
                "turn it on again with firewall.enable",
            )
        } else {
            Goal::MetBut(format!("{name} is off, so it lets everything through"))
        };
        Ok(joined(listed, off))
    }
}

fn judge(aims: &[Aim], ruleset: &Ruleset, others: Scope) -> Result<Goal> {
    let mut all = Goal::Met;
    for aim in aims {
        all = joined(all, aim.judge(ruleset, others)?);
    }
    Ok(all)
}

fn severity(goal: &Goal) -> u8 {
    match goal {
        Goal::ShownBySteps | Goal::Met => 0,
        Goal::MetBut(_) => 1,
        Goal::StillGranted(_) => 2,
        Goal::Unmet(_) => 3,
    }
}

/// Of two answers to one question.
fn worse(first: Goal, second: Goal) -> Goal {
    if severity(&second) > severity(&first) {
        second
    } else {
        first
    }
}

/// Of the answers to two questions.
pub fn joined(first: Goal, second: Goal) -> Goal {
    const MAX_LENGTH: usize = 4000;
    match (first, second) {
        (Goal::MetBut(one), Goal::MetBut(other)) => {
            Goal::MetBut(format!("{}; {other}", clipped(&one, MAX_LENGTH)))
        }
        (Goal::StillGranted(refusal), Goal::MetBut(remark))
        | (Goal::MetBut(remark), Goal::StillGranted(refusal)) => {
            Goal::still_granted(format!("{}; {remark}", refusal.error), refusal.hint)
        }
        (first, second) => worse(first, second),
    }
}
