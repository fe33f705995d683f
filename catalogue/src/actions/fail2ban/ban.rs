//! Banning single addresses, and lifting their bans.

use std::net::IpAddr;
use std::time::Duration;

use super::{JailName, action_property, actions, client, running_jails};
use crate::actions::firewall;
use crate::actions::network::{Address, Prefix};
use crate::actions::prelude::*;
use crate::text::{clipped, word};

const BANNED: &str = "banned";
const NOT_BANNED: &str = "not banned";
/// How the names of fail2ban's tables and chains begin.
const CHAINS: &str = "f2b-";

/// Ban an address now, for as long as the jail's bans last.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ban {
    /// A running jail, such as `sshd`.
    jail: JailName,
    /// One IPv4 or IPv6 address. For a subnet, or for good, use firewall.deny.
    address: Address,
}

impl Change for Ban {
    const NAME: &str = "fail2ban.ban";
    const EXAMPLE: &str = r#"{"jail": "sshd", "address": "192.0.2.7"}"#;
    const SETTLES_WITHIN: Duration = Duration::from_secs(5);

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let address = canonical(&self.address);
        require_running(plan, &self.jail)?;
        // fail2ban does nothing for an address that it believes to be banned, even if its rules have been flushed.
        if plan.assumed(&state(&self.jail, address)).is_none()
            && state(&self.jail, address).observe(plan.host())? == BANNED
            && self.needs_applying(plan)?
        {
            plan.run(turning(&self.jail, address, NOT_BANNED))?;
        }
        plan.run(turning(&self.jail, address, BANNED))?;
        weigh_ban(plan, true);
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let address = canonical(&self.address);
        let jail = word(&self.jail);
        if state(&self.jail, address).observe(host)? != BANNED {
            return Ok(Goal::unmet(
                format!("the jail {jail} has not banned {address}"),
                "see fail2ban.status",
            ));
        }
        if !bans_in_own_chains(host, &self.jail)? {
            return Ok(Goal::MetBut(format!(
                "the jail {jail} does not ban by a rule that can be seen in the kernel"
            )));
        }
        Ok(Goal::met_if(
            firewall::rule_against(host, address, CHAINS)?.is_some(),
            format!(
                "the jail {jail} lists {address} as banned, but no rule in the kernel blocks it"
            ),
            "its `banaction` fails, as when it needs iptables and the host has none; /var/log/fail2ban.log says why",
        ))
    }
}

/// Lift a jail's ban on an address.
///
/// Undo bans it again, for the jail's full time.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unban {
    /// The jail that fail2ban.status shows it in.
    jail: JailName,
    /// One IPv4 or IPv6 address.
    address: Address,
}

impl Change for Unban {
    const NAME: &str = "fail2ban.unban";
    const EXAMPLE: &str = Ban::EXAMPLE;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let address = canonical(&self.address);
        require_running(plan, &self.jail)?;
        plan.run(turning(&self.jail, address, NOT_BANNED))?;
        weigh_ban(plan, false);
        if plan.changes_anything()
            && plan.host().has(Program::Fail2banClient)
            && let Some(cause) = self.other_ban(plan.host())?
        {
            plan.note(format!("Unless another step lifts that too, {cause}."));
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let address = canonical(&self.address);
        if state(&self.jail, address).observe(host)? == BANNED {
            let cause = format!("the jail {} still bans {address}", word(&self.jail));
            return Ok(Goal::unmet(
                cause,
                "it may have failed again; add it to `never_ban` of fail2ban.jail",
            ));
        }
        if let Some(cause) = self.other_ban(host)? {
            return Ok(Goal::still_granted(
                cause,
                "lift that ban as well; fail2ban.status lists all of them",
            ));
        }
        Ok(match firewall::rule_against(host, address, CHAINS)? {
            Some(rule) => Goal::still_granted(
                format!("no jail bans {address}, but {rule} still blocks it"),
                "restart fail2ban with service.restart, so that it makes its rules afresh",
            ),
            None => Goal::Met,
        })
    }
}

impl Unban {
    /// A sentence on the other jails, and the bans of whole subnets, that keep the address out.
    fn other_ban(&self, host: &dyn Host) -> Result<Option<String>> {
        const MAX_JAILS: usize = 200;
        let address = canonical(&self.address);
        let itself = address.to_string();
        let mut bans = Vec::new();
        for jail in running_jails(host)?
            .unwrap_or_default()
            .iter()
            .take(MAX_JAILS)
        {
            let banned = host.query(&client(["get", jail, "banip"]))?.text()?;
            let covers =
                |ban: &&str| Prefix::parse(ban).is_some_and(|subnet| subnet.contains(address));
            let other = banned
                .split_whitespace()
                .filter(covers)
                .find(|ban| *jail != *self.jail || *ban != itself);
            bans.extend(
                other.map(|ban| format!("the jail {} still bans {ban}", word(&clipped(jail, 128)))),
            );
        }
        Ok((!bans.is_empty()).then(|| bans.join(", and ")))
    }
}

/// As fail2ban prints it.
fn canonical(address: &Address) -> IpAddr {
    address.ip().to_canonical()
}

fn require_running(plan: &mut Draft, jail: &JailName) -> Result<()> {
    plan.require(Program::Fail2banClient)?;
    if plan.lacks(&jail.running())? {
        return Err(Refusal::invalid(
            format!("the jail {jail} is not running"),
            "see fail2ban.status, or turn it on with fail2ban.jail in an earlier step",
        ));
    }
    Ok(())
}

fn state(jail: &str, address: IpAddr) -> Fact {
    let label = format!("{address} in the jail {jail}");
    Fact::has_word(
        label,
        client(["get", jail, "banip"]),
        &address.to_string(),
        BANNED,
        NOT_BANNED,
    )
}

fn turning(jail: &str, address: IpAddr, wanted: &str) -> Run {
    let ban = client(["set", jail, "banip", &address.to_string()]);
    let unban = client(["set", jail, "unbanip", &address.to_string()]);
    let step = if wanted == BANNED {
        Run::new(ban).undone_by(unban)
    } else {
        Run::new(unban).undone_by(ban)
    };
    step.sets(state(jail, address), wanted)
}

/// Whether the jail uses fail2ban's plain actions for nftables or iptables. Others use ipsets, routes or other programs.
fn bans_in_own_chains(host: &dyn Host, jail: &str) -> Result<bool> {
    for action in actions(host, jail)? {
        let command = action_property(host, jail, &action, "actionban")?.unwrap_or_default();
        if command.contains(" f2b-table ") || command.contains(" -I f2b-") {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn weigh_ban(plan: &mut Draft, banned: bool) {
    if plan.changes_anything() && banned {
        plan.warn_of(
            Tag::LocksOut,
            "If an administrator connects from this address, this cuts their access.",
        );
        plan.cuts_access();
    } else if plan.changes_anything() {
        plan.rate(Risk::Medium);
        plan.tag(Tag::GrantsAccess);
        plan.note("This grants access: whoever is at this address can try to log in again.");
    }
}
