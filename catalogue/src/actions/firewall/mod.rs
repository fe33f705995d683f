//! One set of actions for ufw, firewalld and plain nftables. Rules are addressed by what they say, never by their
//! position.

mod aim;
mod backend;
mod firewalld;
mod forward;
mod nftables;
mod remove;
mod survey;
mod switch;
mod ufw;

use std::net::IpAddr;

use self::aim::{Aim, Arrival, Intent};
use self::survey::Survey;
use super::prelude::*;
use crate::firewall::filter::{Family, Ruleset, Scope};
use crate::firewall::rule::{Protocol, Rule, Verdict};

pub const ACTIONS: Registry = &[
    Action::read::<Status>,
    Action::change::<Allow>,
    Action::change::<Deny>,
    Action::change::<remove::Remove>,
    Action::change::<forward::Add>,
    Action::change::<forward::Remove>,
    Action::change::<switch::Enable>,
    Action::change::<switch::Disable>,
];

/// Show which firewall is in use (ufw, firewalld or nftables), whether it is on, its defaults, rules and forwards.
///
/// The firewall actions work on the one that is on, or else on the first of these that is installed. An entry of
/// `rules` can be passed to firewall.remove as it is. `other_tables` names whatever else drops incoming packets.
/// `active` is true if anything does, and `backend_active` if that firewall is on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {}

impl Read for Status {
    const NAME: &str = "firewall.status";
    const RIGHTS: Rights = Rights::Root;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let survey = Survey::now(host)?;
        let firewall = &survey.firewall;
        let is_in_force = firewall.is_on() && firewall.is_loaded(&survey.kernel);
        let other_tables = survey.other_tables();

        let mut status = firewall.status(host)?;
        status["active"] = json!(is_in_force || !other_tables.is_empty());
        status["backend_active"] = json!(is_in_force);
        status["forwards"] = json!(firewall.forwards(host)?);
        status["other_tables"] = json!(other_tables);
        Ok(status)
    }
}

/// Declares a change that adds a rule for incoming traffic.
macro_rules! new_rule {
    ($(#[$doc:meta])* $type:ident, $verdict:expr) => {
        $(#[$doc])*
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $type {
            /// The port on this host.
            port: Port,
            /// Default: tcp.
            protocol: Option<Protocol>,
            /// An address or a subnet. Default: anywhere.
            from: Option<Network>,
        }

        impl $type {
            fn rule(&self) -> Result<Rule> {
                rule_of($verdict, self.port, self.protocol, self.from.as_ref())
            }
        }
    };
}

new_rule!(
    /// Open a port in the firewall, to everyone or to one subnet, now and at every boot.
    ///
    /// It takes the place of a rule that denies exactly the same traffic, and is refused if another would still block
    /// it. Other rules stay: to narrow a port that is open to everyone, also take that rule away with firewall.remove.
    Allow,
    Verdict::Allow
);

impl Change for Allow {
    const NAME: &str = "firewall.allow";
    const EXAMPLE: &str = r#"{"port": 5432, "from": "10.0.0.0/8"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        add(plan, self.rule()?, Intent::Open)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        Survey::now(host)?.confirm(host, &[aim_of(host, &self.rule()?, Intent::Open)?])
    }
}

new_rule!(
    /// Block a port in the firewall, ahead of the rules that allow it, now and at every boot.
    ///
    /// It takes the place of a rule that allows exactly the same traffic.
    Deny,
    Verdict::Deny
);

impl Change for Deny {
    const NAME: &str = "firewall.deny";
    const EXAMPLE: &str = r#"{"port": 23}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        add(plan, self.rule()?, Intent::Block)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        Survey::now(host)?.confirm(host, &[aim_of(host, &self.rule()?, Intent::Block)?])
    }
}

fn rule_of(
    verdict: Verdict,
    port: Port,
    protocol: Option<Protocol>,
    from: Option<&Network>,
) -> Result<Rule> {
    let from = from.map(Network::canonical);
    if from.as_ref().is_some_and(|from| from.ends_with("/0")) {
        return Err(Refusal::invalid(
            "`from` covers every address",
            "leave it out",
        ));
    }
    Ok(Rule {
        verdict,
        port: port.get(),
        protocol: protocol.unwrap_or(Protocol::Tcp),
        from,
    })
}

fn aim_of(host: &dyn Host, rule: &Rule, intent: Intent) -> Result<Aim> {
    Ok(Aim::for_rule(
        intent,
        rule,
        Arrival::of(host, rule.from.as_deref())?,
    ))
}

fn add(plan: &mut Draft, rule: Rule, intent: Intent) -> Result<()> {
    let aims = [aim_of(plan.host(), &rule, intent)?];
    let mut survey = Survey::by_then(plan)?;
    prepare(plan, &mut survey, &aims)?;
    survey.firewall.add(plan, &[rule])?;
    foresee(plan, &survey, &aims)?.require(true)?;
    weigh(plan, &survey, intent)
}

/// Brings `survey` to this step's turn, and the kernel back in line with the listed rules if it has to be.
fn prepare(plan: &mut Draft, survey: &mut Survey, aims: &[Aim]) -> Result<()> {
    const RELOADED: &str = "the firewall is reloaded";
    plan.rate(Risk::Medium);
    let has_drifted = survey.has_drifted(plan.host(), aims)?;
    survey.firewall.catch_up(plan)?;
    if has_drifted
        && backend::passed_on::<bool>(plan, RELOADED).is_none()
        && survey.firewall.state(plan)? == Some(true)
    {
        survey.firewall.reload(plan, &survey.kernel)?;
        backend::pass_on(plan, RELOADED, &true);
        plan.warn("The kernel does not have the firewall's rules as they are listed. Loading them can close ports.");
    }
    Ok(())
}

/// What the goal will be, once the steps so far have run.
fn foresee(plan: &Draft, survey: &Survey, aims: &[Aim]) -> Result<Goal> {
    // A step that installs or removes packages can take other programs' tables away.
    let others = if plan.is_uncertain() {
        Scope::Own
    } else {
        Scope::Everyone
    };
    survey.judge_listed(plan.host(), aims, others)
}

fn weigh(plan: &mut Draft, survey: &Survey, intent: Intent) -> Result<()> {
    let state = survey.firewall.state(plan)?;
    if intent.closes() && state != Some(false) {
        plan.warn_of(Tag::LocksOut, "This can cut access to the host.");
        plan.cuts_access();
    }
    if !intent.closes() {
        plan.tag(Tag::GrantsAccess);
    }
    match state {
        Some(true) => {}
        Some(false) => {
            plan.note("The firewall is off, so its rules have no effect until firewall.enable.")
        }
        None => plan.note(
            "The firewall is off now; its rules have no effect unless another step turns it on.",
        ),
    }
    Ok(())
}

/// Names a rule in the kernel that drops packets for coming from `address`, in a table or chain whose name has `mark`.
pub(super) fn rule_against(host: &dyn Host, address: IpAddr, mark: &str) -> Result<Option<String>> {
    for table in Ruleset::of_kernel(host)?.tables {
        let hooks: Vec<_> = table.hooks.iter().collect();
        let droppers = table.droppers(&hooks, |chain| {
            !table.name.contains(mark) && !chain.contains(mark)
        });
        let is_for_version = table
            .family
            .is_none_or(|family| family == Family::of(address));
        if let Some(entry) = droppers
            .iter()
            .find(|entry| is_for_version && entry.criteria.singles_out(address))
        {
            return Ok(Some(entry.origin.name.clone()));
        }
    }
    Ok(None)
}
