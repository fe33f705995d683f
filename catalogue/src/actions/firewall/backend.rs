//! What a firewall must be able to do, and the steps that all of them share.

use serde::de::DeserializeOwned;

use crate::actions::prelude::*;
use crate::firewall::filter::{Hook, Ruleset, Table};
use crate::firewall::forward::{Forward, Inlet};
use crate::firewall::rule::{Meaning, Rule};

pub const ON: &str = "on";
pub const OFF: &str = "off";
pub const PRESENT: &str = "present";
pub const ABSENT: &str = "absent";

/// A value holds the rules as the firewall lists them. Planning a change also makes it to these, so that they are the
/// forecast.
pub trait Firewall: Forwarding {
    fn name(&self) -> &'static str;

    /// As its own program says now.
    fn is_on(&self) -> bool;

    fn is_on_at_boot(&self, host: &dyn Host) -> Result<bool>;

    /// Whether it is on when this step's turn comes; None if it is off now and an earlier step may change that.
    fn state(&self, plan: &mut Draft) -> Result<Option<bool>>;

    fn status(&self, host: &dyn Host) -> Result<serde_json::Value>;

    /// Whether it is by this hook of the kernel's that the firewall sees packets.
    fn owns(&self, table: &Table, hook: &Hook) -> bool;

    /// For a chain that such a hook leads to.
    fn owns_chain(&self, _chain: &str) -> bool {
        true
    }

    /// False if its chains have been flushed, or cut off from the packets.
    fn is_loaded(&self, kernel: &Ruleset) -> bool;

    /// What the kernel would have with the listed rules in force: one ruleset, or two if the stored ones are kept apart.
    fn rulesets(&self, host: &dyn Host, kernel: &Ruleset) -> Result<Vec<Ruleset>>;

    /// For `text` as `status` shows it, if the arguments of an action can say the same.
    fn as_rule(&self, text: &str) -> Option<Rule>;

    /// None if no rule of this firewall could read so.
    fn meaning(&self, host: &dyn Host, text: &str) -> Result<Option<Meaning>>;

    /// Takes in what earlier steps of the plan do to the rules.
    fn catch_up(&mut self, plan: &mut Draft) -> Result<()>;

    /// Each rule takes the place of its opposite.
    fn add(&mut self, plan: &mut Draft, rules: &[Rule]) -> Result<()>;

    /// Returns false if there is certainly no such rule.
    fn remove(&mut self, plan: &mut Draft, rule: &Rule) -> Result<bool>;

    /// As `remove`, for `text` as `status` shows it.
    fn remove_listed(&mut self, plan: &mut Draft, text: &str) -> Result<bool>;

    /// Puts the listed rules into the kernel afresh.
    fn reload(&mut self, plan: &mut Draft, kernel: &Ruleset) -> Result<()>;

    /// Adds `rules`, and turns it on.
    fn enable(&mut self, plan: &mut Draft, rules: &[Rule]) -> Result<()>;

    fn disable(&mut self, plan: &mut Draft) -> Result<()>;
}

/// A firewall's forwarded ports. Forwarded packets pass it whatever its other rules say.
pub trait Forwarding {
    /// Those that it would set up at the next boot.
    fn forwards(&self, host: &dyn Host) -> Result<Vec<Forward>>;

    /// Whether all the rules that `forward` needs are in force.
    fn is_forwarding(&self, host: &dyn Host, forward: &Forward) -> Result<bool>;

    /// Makes `wanted` the only forward of `inlet`, now and at boot. Returns those that it had.
    fn set_forward(
        &mut self,
        plan: &mut Draft,
        inlet: Inlet,
        wanted: Option<&Forward>,
    ) -> Result<Vec<Forward>>;
}

/// Refuses a new forward while ufw or firewalld is off.
pub fn require_on(firewall: &dyn Firewall, plan: &mut Draft) -> Result<()> {
    if firewall.state(plan)? == Some(true) {
        return Ok(());
    }
    Err(Refusal::invalid(
        format!("{} is off, and so forwards nothing", firewall.name()),
        "put firewall.enable before this step",
    ))
}

/// Why a reload cannot be undone.
pub const LOST_BY_RELOADING: &str =
    "what had been changed only in the kernel's copy of the rules is lost";

pub fn is_on(plan: &mut Draft, switch: &Fact) -> Result<Option<bool>> {
    Ok(plan.fact(switch)?.map(|state| state == ON))
}

/// The step that runs `on` or `off` to give `fact` the value `wanted`, and is undone by the other.
pub fn toggle(fact: Fact, wanted: &str, on: Command, off: Command) -> Run {
    if wanted == fact.absent() {
        Run::new(off).sets(fact, wanted).undone_by(on)
    } else {
        Run::new(on).sets(fact, wanted).undone_by(off)
    }
}

pub fn starts_at_boot(unit: &str) -> Fact {
    Fact::succeeds(
        format!("{unit} at boot"),
        Program::Systemctl.with(["is-enabled", unit]),
        ON,
        OFF,
    )
}

pub fn set_at_boot(plan: &mut Draft, unit: &str, wanted: &str) -> Result<()> {
    let enable = Program::Systemctl.with(["enable", unit]);
    let disable = Program::Systemctl.with(["disable", unit]);
    plan.run(toggle(starts_at_boot(unit), wanted, enable, disable))
}

/// Tells the firewall actions of later steps something, under the name `topic`.
pub fn pass_on(plan: &mut Draft, topic: &str, forecast: &impl Serialize) {
    plan.assume(key(topic), json!(forecast).to_string());
}

pub fn passed_on<T: DeserializeOwned>(plan: &Draft, topic: &str) -> Option<T> {
    serde_json::from_str(plan.assumed(&key(topic))?).ok()
}

/// It is never observed.
fn key(topic: &str) -> Fact {
    Fact::output(topic, Program::Test.with([topic]), "")
}
