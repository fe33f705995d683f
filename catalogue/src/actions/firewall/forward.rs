//! Port forwarding, to another port of this host or to another machine.

use std::net::{IpAddr, Ipv4Addr};

use super::survey::Survey;
use crate::actions::network;
use crate::actions::prelude::*;
use crate::firewall::filter::{Family, iptables};
use crate::firewall::forward::{Forward, Inlet, Transport};

const ROUTING: &str = "net.ipv4.ip_forward";
const ROUTING_FILE: &str = "/etc/sysctl.d/99-sysknife-port-forwarding.conf";
const SSH_PORT: u32 = 22;

validated!(Target, "another machine's IPv4 address", |address| {
    address
        .parse::<Ipv4Addr>()
        .is_ok_and(|ip| !ip.is_unspecified() && !ip.is_multicast() && !ip.is_broadcast())
});

/// Forward a port to another port of this host or to another machine (NAT, redirect), now and at every boot.
///
/// It replaces an earlier forward of that port. What is forwarded passes the firewall whatever its other rules say, so
/// use `from` to narrow it. Connections that the host makes to itself are not forwarded. Another machine sees them as
/// coming from this host.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Add {
    /// The port on this host that clients connect to.
    port: Port,
    /// Default: tcp.
    #[serde(default)]
    protocol: Transport,
    /// Default: the same port.
    to_port: Option<Port>,
    /// Another machine's IPv4 address. Default: this host.
    to_address: Option<Target>,
    /// Only for clients at this address or in this subnet. Default: anywhere.
    from: Option<Network>,
}

impl Change for Add {
    const NAME: &str = "firewall.forward";
    const EXAMPLE: &str = r#"{"port": 80, "to_port": 8080}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let forward = self.forward()?;
        if let Some(address) = forward.to_address {
            refuse_own_address(plan.host(), address)?;
        }
        let was_idle = plan.is_idle();
        // firewalld turns routing on by itself, after which no undo would know that it was off.
        if forward.to_address.is_some() {
            turn_routing_on(plan)?;
        }
        let old = set(plan, forward.inlet, Some(&forward))?;
        if old.is_empty() && was_idle && is_rewritten(plan.host(), forward.inlet)? {
            return Err(forwarded_elsewhere(forward.inlet));
        }
        if plan.changes_anything() {
            weigh(plan, &forward)?;
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let forward = self.forward()?;
        let survey = Survey::now(host)?;
        let firewall = &survey.firewall;
        if !firewall.forwards(host)?.contains(&forward)
            || !firewall.is_forwarding(host, &forward)?
        {
            return Ok(Goal::unmet(
                format!("{} does not forward {forward}", firewall.name()),
                "see firewall.status; firewall.enable loads rules again that were flushed",
            ));
        }
        if forward.to_address.is_some() {
            let routes = routing().observe(host)? == "1";
            return Ok(Goal::met_if(
                routes,
                format!("{ROUTING} is off"),
                "see sysctl.get",
            ));
        }
        // A redirected packet goes to the address of the interface that it came in on.
        let target = Inlet {
            port: forward.to_port,
            ..forward.inlet
        };
        let sockets = listeners(host, target)?;
        let mut addresses = sockets
            .lines()
            .filter_map(|line| line.split_whitespace().nth(3));
        if addresses.all(|address| address.starts_with("127.") || address.starts_with("[::1]")) {
            return Ok(Goal::MetBut(format!(
                "nothing listens on {target} yet, or only on the loopback address, which a forward cannot reach"
            )));
        }
        Ok(Goal::Met)
    }
}

impl Add {
    fn forward(&self) -> Result<Forward> {
        let forward = Forward {
            inlet: Inlet {
                port: self.port.get(),
                protocol: self.protocol,
            },
            to_port: self.to_port.unwrap_or(self.port).get(),
            to_address: self
                .to_address
                .as_ref()
                .map(|address| address.parse().expect("validated")),
            from: self.from.as_ref().map(Network::canonical),
        };
        let from = forward.from.as_deref().unwrap_or_default();
        let (cause, hint) = if forward.to_address.is_none() && forward.to_port == forward.inlet.port
        {
            (
                "the port would be forwarded to itself",
                "give `to_port`, `to_address` or both",
            )
        } else if from.ends_with("/0") {
            ("`from` covers every address", "leave it out")
        } else if forward.to_address.is_some() && from.contains(':') {
            (
                "IPv6 clients cannot be forwarded to an IPv4 address",
                "give an IPv4 `from`",
            )
        } else {
            return Ok(forward);
        };
        Err(Refusal::invalid(cause, hint))
    }
}

/// Stop forwarding a port.
///
/// Connections that are open may go on. The kernel's routing between interfaces stays on, since containers or a VPN may
/// need it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    /// The port on this host that clients connect to.
    port: Port,
    /// Default: tcp.
    #[serde(default)]
    protocol: Transport,
}

impl Change for Remove {
    const NAME: &str = "firewall.remove_forward";
    const EXAMPLE: &str = r#"{"port": 80}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        for old in set(plan, self.inlet(), None)? {
            plan.note(format!("This ends the forward of {old}."));
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let inlet = self.inlet();
        let stored = Survey::now(host)?.firewall.forwards(host)?;
        Ok(if stored.iter().any(|forward| forward.inlet == inlet) {
            Goal::unmet(
                format!("{inlet} would be forwarded after a boot"),
                "see firewall.status",
            )
        } else if is_rewritten(host, inlet)? {
            Goal::StillGranted(forwarded_elsewhere(inlet))
        } else {
            Goal::Met
        })
    }
}

impl Remove {
    fn inlet(&self) -> Inlet {
        Inlet {
            port: self.port.get(),
            protocol: self.protocol,
        }
    }
}

/// Returns the forwards that `inlet` had.
fn set(plan: &mut Draft, inlet: Inlet, wanted: Option<&Forward>) -> Result<Vec<Forward>> {
    let mut survey = Survey::by_then(plan)?;
    survey.firewall.catch_up(plan)?;
    let old = survey.firewall.set_forward(plan, inlet, wanted)?;
    plan.rate(Risk::Medium);

    // Logins may have come in by the old forward, or by the port itself.
    let mut ports = vec![inlet.port];
    ports.extend(old.iter().map(|forward| forward.to_port));
    for port in ports
        .into_iter()
        .filter(|_| inlet.protocol == Transport::Tcp)
    {
        let sockets = listeners(plan.host(), Inlet { port, ..inlet })?;
        // systemd holds the socket where sshd is started on demand.
        if port == SSH_PORT
            || ["\"sshd", "\"systemd\""]
                .iter()
                .any(|name| sockets.contains(name))
        {
            plan.cuts_access();
        }
    }
    Ok(old)
}

fn weigh(plan: &mut Draft, forward: &Forward) -> Result<()> {
    let Forward { inlet, to_port, .. } = forward;
    let clients = forward.from.as_deref().unwrap_or("anywhere");
    plan.tag(Tag::GrantsAccess);
    match forward.to_address {
        Some(address) => plan.warn(format!(
            "Clients from {clients} then reach port {to_port} of {address}, as if they were this host."
        )),
        None => plan.note(format!(
            "Clients from {clients} then reach port {to_port}, whatever the firewall's other rules say."
        )),
    }
    if !listeners(plan.host(), *inlet)?.is_empty() {
        plan.note(format!(
            "They no longer reach the program that listens on {inlet}."
        ));
    }
    Ok(())
}

/// A line for each socket, with its program.
fn listeners(host: &dyn Host, Inlet { port, protocol }: Inlet) -> Result<String> {
    let list = Program::Ss
        .with(["--no-header", "--listening", "--numeric", "--processes"])
        .args([format!("--{protocol}"), format!("sport = :{port}")]);
    host.query(&list)?.text()
}

fn refuse_own_address(host: &dyn Host, address: Ipv4Addr) -> Result<()> {
    if address.is_loopback() || network::route_to(host, IpAddr::V4(address))?["type"] == "local" {
        return Err(Refusal::invalid(
            format!("{address} is this host's own address"),
            "leave `to_address` out",
        ));
    }
    Ok(())
}

fn routing() -> Fact {
    Fact::output(ROUTING, Program::Sysctl.with(["--values", ROUTING]), "0")
}

fn turn_routing_on(plan: &mut Draft) -> Result<()> {
    let set = |value| Program::Sysctl.with(["--write".into(), format!("{ROUTING}={value}")]);
    if plan.fact(&routing())?.as_deref() != Some("1") {
        plan.note("The host then routes between its networks, as far as the firewall lets it.");
    }
    plan.write_setting(ROUTING_FILE, &format!("{ROUTING} = 1\n"))?;
    plan.run(Run::new(set(1)).sets(routing(), "1").undone_by(set(0)))
}

/// Whether any rule in the kernel names `inlet` and sends its packets elsewhere.
pub fn is_rewritten(host: &dyn Host, inlet: Inlet) -> Result<bool> {
    let mut listings = vec![Program::Nft.with(["--stateless", "--terse", "list", "ruleset"])];
    listings.extend(
        Family::BOTH.map(|family| iptables::program(family).with(["--wait", "-t", "nat", "-S"])),
    );
    let protocol = inlet.protocol.to_string();
    let port = inlet.port.to_string();
    for listing in listings.iter().filter(|listing| host.has(listing.program)) {
        for rule in host.query(listing)?.stdout.to_lowercase().lines() {
            let words: Vec<_> = rule
                .split_whitespace()
                .map(|word| word.trim_start_matches('-'))
                .collect();
            let rewrites = words.windows(2).any(|pair| {
                pair[0] != "status"
                    && pair[0] != "ctstate"
                    && ["dnat", "redirect"].contains(&pair[1])
            });
            if rewrites
                && words.contains(&&*protocol)
                && words.windows(2).any(|pair| pair == ["dport", &port])
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn forwarded_elsewhere(inlet: Inlet) -> Refusal {
    Refusal::invalid(
        format!("{inlet} is forwarded by a rule that was written by hand, or by another program"),
        "take that rule out of its file and reload the firewall; a container's port goes with container.run",
    )
}
