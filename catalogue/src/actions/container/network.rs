//! Podman's networks.

use std::collections::BTreeMap;

use super::values::NetworkName;
use crate::actions::prelude::*;
use crate::actions::service::systemd::local_path;
use crate::text::{decode, word};

const PRESENT: &str = "present";
const ABSENT: &str = "absent";

/// Create a Podman network, on which containers reach each other by name.
///
/// container.run joins it with `network`. Names are served by the package `aardvark-dns`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Create {
    /// Such as `shop`.
    name: NetworkName,
    /// Such as `10.89.5.0/24`. Default: one that Podman finds free.
    subnet: Option<Network>,
    /// Its containers reach nothing beyond this host.
    #[serde(default)]
    internal: bool,
}

impl Change for Create {
    const NAME: &str = "container.create_network";
    const EXAMPLE: &str = r#"{"name": "shop"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        if self
            .subnet
            .as_ref()
            .is_some_and(|subnet| !subnet.canonical().contains('/'))
        {
            return Err(Refusal::invalid(
                "`subnet` is a single address",
                "give its prefix length too, as in 10.89.5.0/24",
            ));
        }
        let create = Program::Podman
            .with(["network", "create"])
            .option("--subnet", self.subnet.as_ref().map(Network::canonical))
            .args(self.internal.then_some("--internal"))
            .arg(&self.name);
        plan.rate(Risk::Medium);
        if self.subnet.is_some() && plan.fact(&existence(&self.name))?.as_deref() != Some(PRESENT) {
            plan.note(
                "While a container is on it, this host reaches no other machine in that subnet.",
            );
        }
        plan.run(
            Run::new(create)
                .sets(existence(&self.name), PRESENT)
                .undone_by(removing(&self.name)),
        )
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let name = &self.name;
        let Some(found) = Definition::of(host, name)? else {
            return Ok(Goal::unmet(
                format!("Podman has no network {name}"),
                "see container.list",
            ));
        };
        let has_subnet = self.subnet.as_ref().is_none_or(|wanted| {
            found
                .subnets
                .iter()
                .any(|range| range.subnet == wanted.canonical())
        });
        Ok(if !has_subnet || found.internal != self.internal {
            Goal::unmet(
                format!("there is already a network {name}, with other settings"),
                "choose another name, or put container.remove_network before this step",
            )
        } else if found.dns_enabled {
            Goal::Met
        } else {
            Goal::MetBut(format!(
                "containers on {name} reach each other only by address"
            ))
        })
    }
}

/// Delete a Podman network that no container uses.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    /// As container.list shows it.
    name: NetworkName,
}

impl Change for Remove {
    const NAME: &str = "container.remove_network";
    const EXAMPLE: &str = r#"{"name": "shop"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let name = &*self.name;
        if name == "podman" {
            return Err(Refusal::invalid(
                "podman is the default network, which cannot be deleted",
                "see container.list for the others",
            ));
        }
        self.refuse_in_use(plan)?;
        let found = Definition::of(plan.host(), name)?.unwrap_or_default();
        let mut step = Run::new(removing(name))
            .sets(existence(name), ABSENT)
            .undone_by(found.creating(name));
        if !found.labels.is_empty() {
            step = step.losing("undo does not give the network its labels back");
        }
        plan.rate(Risk::Medium);
        plan.run(step)
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

impl Remove {
    /// Podman refuses while a container exists, but a service that is stopped has none, and would not start again.
    fn refuse_in_use(&self, plan: &mut Draft) -> Result<()> {
        let option = format!("--network={}", self.name);
        let mut units = plan.names_in("/etc/systemd/system");
        units.retain(|name| name.starts_with("container-") && name.ends_with(".service"));
        for unit in units {
            let file = plan.file(&local_path(&unit))?.unwrap_or(Node::Absent);
            if decode(file.content())
                .split_whitespace()
                .any(|word| word == option)
            {
                return Err(Refusal::invalid(
                    format!("{} runs its container on {}", word(&unit), self.name),
                    "put container.remove, or container.run with another network, before this step",
                ));
            }
        }
        Ok(())
    }
}

/// Refuses unless the network is there by then.
pub fn require(plan: &mut Draft, name: &str) -> Result<()> {
    if plan.lacks(&existence(name))? {
        return Err(Refusal::invalid(
            format!("Podman has no network {name}"),
            "put container.create_network before this step",
        ));
    }
    Ok(())
}

/// As `podman network inspect` reports it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Definition {
    driver: Option<String>,
    network_interface: Option<String>,
    subnets: Vec<Subnet>,
    internal: bool,
    dns_enabled: bool,
    network_dns_servers: Vec<String>,
    labels: BTreeMap<String, String>,
    options: BTreeMap<String, String>,
    ipam_options: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Subnet {
    subnet: String,
    gateway: Option<String>,
    lease_range: Option<LeaseRange>,
}

#[derive(Deserialize)]
struct LeaseRange {
    start_ip: String,
    end_ip: String,
}

impl Definition {
    fn of(host: &dyn Host, name: &str) -> Result<Option<Self>> {
        if existence(name).observe(host)? == ABSENT {
            return Ok(None);
        }
        let report = host.query(&Program::Podman.with(["network", "inspect", name]))?;
        let [found]: [Self; 1] = serde_json::from_str(&report.text()?)
            .map_err(|_| Program::Podman.unexpected_report("upgrade the package `podman`"))?;
        Ok(Some(found))
    }

    /// The command that makes it again.
    fn creating(&self, name: &str) -> Command {
        let is_bridge = self
            .driver
            .as_deref()
            .is_none_or(|driver| driver == "bridge");
        let parent = self.network_interface.as_ref().filter(|_| !is_bridge);
        let mut create = Program::Podman
            .with(["network", "create"])
            .option("--driver", self.driver.as_ref())
            .option("--ipam-driver", self.ipam_options.get("driver"))
            .option("--opt=parent", parent)
            .args(self.internal.then_some("--internal"))
            .args((self.driver.is_some() && !self.dns_enabled).then_some("--disable-dns"));
        for Subnet {
            subnet,
            gateway,
            lease_range,
        } in &self.subnets
        {
            let range = lease_range.as_ref().map(LeaseRange::spelled);
            create = create
                .option("--subnet", Some(subnet))
                .option("--gateway", gateway.as_ref())
                .option("--ip-range", range);
        }
        create
            .args(
                self.network_dns_servers
                    .iter()
                    .map(|server| format!("--dns={server}")),
            )
            .args(
                self.options
                    .iter()
                    .map(|(key, value)| format!("--opt={key}={value}")),
            )
            .arg(name)
    }
}

impl LeaseRange {
    /// As a subnet where it is one, since Podman 4.3 takes nothing else. It leaves a subnet's first address out.
    fn spelled(&self) -> String {
        let bits = |address: &str| address.parse().map(std::net::Ipv4Addr::to_bits);
        if let (Ok(start), Ok(end)) = (bits(&self.start_ip), bits(&self.end_ip)) {
            let host_bits = start.wrapping_sub(1) ^ end;
            if host_bits & host_bits.wrapping_add(1) == 0 && end & host_bits == host_bits {
                return format!("{}/{}", self.start_ip, host_bits.leading_zeros());
            }
        }
        format!("{}-{}", self.start_ip, self.end_ip)
    }
}

/// `podman network exists` would also take the name for the start of an id.
fn existence(name: &str) -> Fact {
    let list = Program::Podman.with(["network", "ls", "--format={{.Name}}"]);
    Fact::has_line(format!("the network {name}"), list, name, PRESENT, ABSENT)
}

fn removing(name: &str) -> Command {
    Program::Podman.with(["network", "rm", name])
}
