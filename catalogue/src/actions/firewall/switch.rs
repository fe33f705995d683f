//! Turning the firewall on and off.

use super::aim::{Aim, Arrival, Intent};
use super::survey::{Survey, joined};
use super::{foresee, prepare};
use crate::actions::prelude::*;
use crate::firewall::rule::{Protocol, Rule, Verdict};

/// Turn the firewall on, now and at every boot, with the given ports open to everyone.
///
/// Other incoming traffic is blocked, unless a rule that is already there allows it. The outcome names such rules.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Enable {
    /// The TCP ports to keep open. Include the one that SSH listens on.
    ports: Vec<Port>,
    /// The UDP ports to keep open.
    #[serde(default)]
    udp_ports: Vec<Port>,
}

impl Change for Enable {
    const NAME: &str = "firewall.enable";
    const EXAMPLE: &str = r#"{"ports": [22, 80, 443]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        const MAX_PORTS: usize = 50;
        if self.ports.len() + self.udp_ports.len() > MAX_PORTS {
            return Err(Refusal::limit(
                format!("that is over {MAX_PORTS} ports"),
                "open the rest with firewall.allow",
            ));
        }
        let aims = self.aims(plan.host())?;
        let mut survey = Survey::by_then(plan)?;
        prepare(plan, &mut survey, &aims)?;
        survey.firewall.enable(plan, &self.rules())?;
        foresee(plan, &survey, &aims)?.require(true)?;
        plan.warn("This can cut access to the host: ports that no rule allows are closed.");
        plan.cuts_access();
        note_other_filters(plan, &survey);
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let survey = Survey::now(host)?;
        let name = survey.firewall.name();
        if !survey.firewall.is_on() {
            return Ok(Goal::unmet(
                format!("{name} is off"),
                "its unit's journal may say why",
            ));
        }
        if !survey.firewall.is_on_at_boot(host)? {
            return Ok(Goal::unmet(
                format!("{name} would be off after a boot"),
                "see service.status for its unit",
            ));
        }
        let ports = survey.confirm(host, &self.aims(host)?)?;
        Ok(joined(
            ports,
            survey.other_filters().map_or(Goal::Met, Goal::MetBut),
        ))
    }
}

impl Enable {
    fn rules(&self) -> Vec<Rule> {
        let open = |port: &Port, protocol| Rule {
            verdict: Verdict::Allow,
            port: port.get(),
            protocol,
            from: None,
        };
        let tcp = self.ports.iter().map(|port| open(port, Protocol::Tcp));
        let udp = self.udp_ports.iter().map(|port| open(port, Protocol::Udp));
        tcp.chain(udp).collect()
    }

    fn aims(&self, host: &dyn Host) -> Result<Vec<Aim>> {
        let rules = self.rules();
        let arrival = Arrival::of(host, None)?;
        let mut aims = vec![Aim::for_other_ports(&rules, arrival.clone())];
        aims.extend(
            rules
                .iter()
                .map(|rule| Aim::for_rule(Intent::Open, rule, arrival.clone())),
        );
        Ok(aims)
    }
}

/// Turn the firewall off, now and at every boot, keeping its rules for later.
///
/// The tables of other programs stay, and the outcome names those that filter incoming traffic.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Disable {}

impl Change for Disable {
    const NAME: &str = "firewall.disable";
    const EXAMPLE: &str = "{}";

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let mut survey = Survey::by_then(plan)?;
        survey.firewall.disable(plan)?;
        plan.warn_of(
            Tag::GrantsAccess,
            "Every port that a program listens on becomes reachable from the network.",
        );
        note_other_filters(plan, &survey);
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let survey = Survey::now(host)?;
        let firewall = &survey.firewall;
        let name = firewall.name();
        // The steps have read back that their firewall is off, so one that is on now is a second one.
        Ok(if firewall.is_on() {
            Goal::still_granted(
                format!("incoming traffic is still filtered by {name}"),
                "see firewall.status",
            )
        } else if firewall.is_loaded(&survey.kernel) {
            Goal::unmet(
                format!("{name} is off, but has left its rules in the kernel"),
                "see firewall.status",
            )
        } else if let Some(others) = survey.other_filters() {
            Goal::still_granted(
                others,
                "see `other_tables` in firewall.status, and stop the programs that load them",
            )
        } else if firewall.is_on_at_boot(host)? {
            Goal::still_granted(
                format!("{name} would be on after a boot"),
                "plan firewall.disable once more",
            )
        } else {
            Goal::Met
        })
    }
}

fn note_other_filters(plan: &mut Draft, survey: &Survey) {
    if let Some(others) = survey.other_filters()
        && plan.changes_anything()
    {
        plan.note(format!("Whatever this firewall does, {others}."));
    }
}
