//! Taking a rule away, named by its traffic or by its text.

use super::aim::{Aim, Arrival, Intent};
use super::survey::Survey;
use super::{Allow, aim_of, foresee, prepare, rule_of, weigh};
use crate::actions::prelude::*;
use crate::firewall::rule::{Protocol, Reach, Rule, Verdict};

validated!(
    RuleText,
    "a rule's `text` from firewall.status",
    |text| !text.is_empty() && is_line(text, 1024)
);

/// Remove a firewall rule, named by what it says.
///
/// Give `port`, or the `text` of an entry in firewall.status, or that entry whole. If no rule matches, and another or a
/// default still decides the same about that traffic, it is refused and names them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    /// The port on this host.
    port: Option<Port>,
    /// Default: tcp.
    protocol: Option<Protocol>,
    /// An address or a subnet. Default: anywhere.
    from: Option<Network>,
    /// Default: allow.
    verdict: Option<Verdict>,
    /// Such as `allow OpenSSH`, `allow 80,443/tcp` or `service ssh`.
    text: Option<RuleText>,
}

enum Unwanted<'r> {
    Rule(Rule),
    Listed(&'r str),
}

/// What the removal is for.
enum Purpose {
    Traffic(Aim),
    /// The rule's traffic cannot be followed, so this is all that can be said.
    Untraced(Intent, Goal),
}

impl Change for Remove {
    const NAME: &str = "firewall.remove";
    const EXAMPLE: &str = Allow::EXAMPLE;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let unwanted = self.unwanted()?;
        let mut survey = Survey::by_then(plan)?;
        let purpose = self.purpose(plan.host(), &survey)?;
        prepare(plan, &mut survey, &[])?;
        let has_matched = match unwanted {
            Unwanted::Rule(rule) => survey.firewall.remove(plan, &rule)?,
            Unwanted::Listed(text) => survey.firewall.remove_listed(plan, text)?,
        };
        let (intent, goal) = match purpose {
            Purpose::Traffic(aim) => (aim.intent, foresee(plan, &survey, &[aim])?),
            Purpose::Untraced(intent, goal) => (intent, goal),
        };
        if matches!(goal, Goal::StillGranted(_)) {
            let remark = goal
                .require(has_matched)
                .map_err(|refusal| refusal.within("there is no such rule"))?;
            plan.note(format!("Note that {}.", remark.unwrap_or_default()));
        }
        weigh(plan, &survey, intent)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let survey = Survey::now(host)?;
        match self.purpose(host, &survey)? {
            Purpose::Traffic(aim) => survey.confirm(host, &[aim]),
            Purpose::Untraced(_, goal) => Ok(goal),
        }
    }
}

impl Remove {
    fn unwanted(&self) -> Result<Unwanted<'_>> {
        match (&self.text, self.port) {
            (Some(text), _) => Ok(Unwanted::Listed(text)),
            (None, Some(port)) => {
                let verdict = self.verdict.unwrap_or(Verdict::Allow);
                rule_of(verdict, port, self.protocol, self.from.as_ref()).map(Unwanted::Rule)
            }
            (None, None) => Err(Refusal::invalid(
                "no rule is named",
                "give `port`, or a `text` from firewall.status",
            )),
        }
    }

    fn purpose(&self, host: &dyn Host, survey: &Survey) -> Result<Purpose> {
        let text = match self.unwanted()? {
            Unwanted::Rule(rule) => {
                return aim_of(host, &rule, Intent::of_removing(rule.verdict))
                    .map(Purpose::Traffic);
            }
            Unwanted::Listed(text) => text,
        };
        let firewall = &survey.firewall;
        let Some(meaning) = firewall.meaning(host, text)? else {
            return Err(Refusal::invalid(
                format!(
                    "`text` is not a rule that can be taken out of {}",
                    firewall.name()
                ),
                "copy it from `rules` in firewall.status; a hand-written rule is overridden with firewall.deny or \
                 firewall.allow, or edited in nftables.conf with file.replace",
            ));
        };
        if !self.agrees_with(meaning.verdict, firewall.as_rule(text)) {
            return Err(Refusal::invalid(
                "`text` and the other arguments name different rules",
                "give `text` alone",
            ));
        }
        let intent = Intent::of_removing(meaning.verdict);
        Ok(match meaning.reach {
            Reach::Incoming(traffic) => Purpose::Traffic(Aim::for_listed_rule(
                intent,
                traffic,
                Arrival::of(host, None)?,
            )),
            Reach::Elsewhere => {
                let cause = "sysknife follows only packets to this host's own ports, so another rule or a default may still decide the same about that traffic";
                Purpose::Untraced(
                    intent,
                    Goal::still_granted(cause, "compare `text` with the rules in firewall.status"),
                )
            }
            Reach::Undefined => {
                let cause = "the profile or service that it names is not defined, so its ports could not be looked at";
                Purpose::Untraced(
                    intent,
                    Goal::still_granted(cause, "copy `text` from firewall.status"),
                )
            }
        })
    }

    fn agrees_with(&self, verdict: Verdict, rule: Option<Rule>) -> bool {
        let rule = rule.as_ref();
        let from = self.from.as_ref().map(Network::canonical);
        self.verdict.is_none_or(|given| given == verdict)
            && self
                .port
                .is_none_or(|port| rule.is_some_and(|rule| rule.port == port.get()))
            && self
                .protocol
                .is_none_or(|protocol| rule.is_some_and(|rule| rule.protocol == protocol))
            && (from.is_none() || rule.is_some_and(|rule| rule.from == from))
    }
}
