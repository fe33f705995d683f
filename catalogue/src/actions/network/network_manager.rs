//! Interfaces and DNS servers that NetworkManager has the say over.
//!
//! A profile is changed through nmcli, since where it is stored depends on the distribution.

use std::collections::BTreeMap;

use super::is_active;
use super::kernel::{Link, Route};
use super::setting::Setting;
use super::values::Prefix;
use crate::actions::prelude::*;
use crate::text::word;

pub const UNIT: &str = "NetworkManager.service";
const DNS_FILE: &str = "/etc/NetworkManager/conf.d/90-sysknife-dns.conf";
const NONE: &str = "none";

/// The connection profile that is in use on an interface.
pub struct Profile {
    uuid: String,
    /// What the action is to change, as nmcli prints it.
    changes: BTreeMap<String, String>,
}

impl Profile {
    /// None if NetworkManager leaves `link` to others.
    pub fn of(host: &dyn Host, link: &Link) -> Result<Option<Self>> {
        const UNMANAGED: &str = "10 ";
        if !host.has(Program::Nmcli) || !is_active(host, UNIT)? {
            return Ok(None);
        }
        let show = values_of("GENERAL.STATE").args(["device", "show", &link.name]);
        let state = host.query(&show)?.text()?;
        if state.starts_with(UNMANAGED) || state.contains("externally") {
            return Ok(None);
        }
        let list = values_of("UUID,DEVICE").args(["connection", "show", "--active"]);
        let active = host.query(&list)?.text()?;
        let mut pairs = active.lines().filter_map(|line| line.split_once(':'));
        let Some((uuid, _)) = pairs.find(|(_, device)| *device == link.name) else {
            let name = word(&link.name);
            return Err(Refusal::invalid(
                format!("NetworkManager has no connection in use on {name}"),
                "connect it, or give it a profile with program.run of `nmcli connection add`",
            ));
        };
        Ok(Some(Self {
            uuid: uuid.into(),
            changes: BTreeMap::new(),
        }))
    }

    /// Changes the profile, and has NetworkManager take that up if `action` needs it.
    pub fn configure(
        mut self,
        plan: &mut Draft,
        action: &impl Change,
        link: &Link,
        settings: &[Setting],
    ) -> Result<()> {
        let dropped = self.added_by_hand(plan, link)?;
        for setting in settings {
            self.apply(plan, *setting)?;
        }
        self.store(plan, link)?;
        if !action.needs_applying(plan)? {
            return Ok(());
        }
        plan.warn_of(Tag::LocksOut, "This can cut access to the host.");
        // Unlike `connection up`, this keeps the link up.
        let mut reapply =
            Run::new(Program::Nmcli.with(["device", "reapply", &link.name])).of_unit(UNIT);
        if !plan.changes_anything() {
            return plan.run(reapply.irreversible(
                "the interface is set up as its profile says, and not as it is now",
            ));
        }
        if !dropped.is_empty() {
            let loss = format!(
                "NetworkManager drops what was added to {} by hand: {}",
                word(&link.name),
                dropped.join(", ")
            );
            plan.note(format!("No undo brings this back: {loss}."));
            reapply = reapply.leaving(loss);
        }
        plan.cuts_access();
        plan.run(reapply.reloading())
    }

    fn apply(&mut self, plan: &mut Draft, setting: Setting) -> Result<()> {
        match setting {
            Setting::Dhcp(is_on) => self.set("ipv4.method", if is_on { "auto" } else { "manual" }),
            Setting::Address { ipv6, address } => {
                let address = address.map(|address| address.to_string());
                self.set(&property(ipv6, "addresses"), &address.unwrap_or_default());
                // With `auto`, a static address comes on top of what routers announce.
                if ipv6 && !["auto", "dhcp"].contains(&&*self.get(plan, "ipv6.method")?) {
                    self.set("ipv6.method", "manual");
                }
            }
            Setting::Route { to, via } => {
                let ipv6 = to.ip.is_ipv6();
                let is_default = to.length == 0;
                // A profile may have a gateway only beside a static address.
                let is_gateway =
                    is_default && !self.get(plan, &property(ipv6, "addresses"))?.is_empty();
                let via = via.map(|via| via.to_string());
                if is_default {
                    let gateway = via.as_deref().filter(|_| is_gateway);
                    self.set(&property(ipv6, "gateway"), gateway.unwrap_or_default());
                }
                if is_gateway && via.is_some() {
                    self.set(&property(ipv6, "never-default"), "no");
                }
                let key = property(ipv6, "routes");
                let via = via.as_deref().filter(|_| !is_gateway);
                let routes = with_route(&self.get(plan, &key)?, to, via);
                self.set(&key, &routes);
            }
        }
        Ok(())
    }

    /// One command sets all properties, since NetworkManager refuses a profile that is halfway.
    fn store(&self, plan: &mut Draft, link: &Link) -> Result<()> {
        let mut modify = Program::Nmcli.with(["connection", "modify", "uuid", &self.uuid]);
        let mut restore = modify.clone();
        let mut facts = Vec::new();
        for (key, value) in &self.changes {
            let old = self.stored(plan, key)?;
            if old != *value {
                modify = modify.args([key, value]);
                restore = restore.args([key, &old]);
                facts.push((self.fact(key), if value.is_empty() { NONE } else { value }));
            }
        }
        if facts.is_empty() {
            return Ok(());
        }
        let mut step = Run::new(modify).undone_by(restore).of_unit(UNIT);
        for (fact, value) in facts {
            step = step.sets(fact, value);
        }
        plan.note(format!(
            "This changes NetworkManager's profile for {}.",
            word(&link.name)
        ));
        plan.run(step)
    }

    fn set(&mut self, key: &str, value: &str) {
        self.changes.insert(key.into(), value.into());
    }

    fn get(&self, plan: &mut Draft, key: &str) -> Result<String> {
        match self.changes.get(key) {
            Some(value) => Ok(value.clone()),
            None => self.stored(plan, key),
        }
    }

    /// By this action's turn.
    fn stored(&self, plan: &mut Draft, key: &str) -> Result<String> {
        let value = plan.fact(&self.fact(key))?;
        Ok(value.filter(|value| value != NONE).unwrap_or_default())
    }

    fn fact(&self, key: &str) -> Fact {
        let show = values_of(key).args(["connection", "show", "uuid", &self.uuid]);
        Fact::output(key, show, NONE)
    }

    /// The addresses and routes of `link` that its profile lacks.
    fn added_by_hand(&self, plan: &Draft, link: &Link) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for like in [[0u8; 4].into(), [0u8; 16].into()] {
            let routes = Route::all(plan.host(), like)?;
            let routes = routes
                .iter()
                .filter(|route| route.is_on(link) && route.origin == "boot");
            found.extend(routes.map(Route::to_string));
            let key = property(like.is_ipv6(), "addresses");
            let listed = self.fact(&key).observe(plan.host())?;
            for address in &link.addresses {
                let is_listed = listed
                    .split(", ")
                    .any(|item| Prefix::parse(item) == Some(address.prefix));
                if address.prefix.ip.is_ipv6() == like.is_ipv6()
                    && !address.is_dynamic
                    && !is_listed
                {
                    found.push(format!("the address {}", address.prefix.ip));
                }
            }
        }
        Ok(found)
    }
}

fn values_of(fields: &str) -> Command {
    Program::Nmcli.with(["--escape", "no", "--get-values", fields])
}

fn property(ipv6: bool, name: &str) -> String {
    format!("{}.{name}", if ipv6 { "ipv6" } else { "ipv4" })
}

/// `routes` with `via` as the only way to `to` in the main table. Each reads `subnet [gateway] [metric] [key=value…]`.
fn with_route(routes: &str, to: Prefix, mut via: Option<&str>) -> String {
    let mut kept = Vec::new();
    for route in routes.split(", ").filter(|route| !route.is_empty()) {
        let mut words: Vec<_> = route.split(' ').collect();
        let is_in_other_table = words
            .iter()
            .any(|word| word.starts_with("table=") && *word != "table=254");
        if Prefix::parse_subnet(words[0]) != Some(to) || is_in_other_table {
            kept.push(route.to_owned());
        } else if let Some(via) = via.take() {
            words.retain(|word| word.parse::<std::net::IpAddr>().is_err());
            words.insert(1, via);
            kept.push(words.join(" "));
        }
    }
    kept.extend(via.map(|via| format!("{to} {via}")));
    kept.join(", ")
}

/// These servers and domains take the place of those that any connection brings.
pub fn set_dns(
    plan: &mut Draft,
    action: &impl Change,
    servers: &[String],
    search: &[&str],
) -> Result<()> {
    let text = format!(
        "[global-dns]\nsearches={}\n\n[global-dns-domain-*]\nservers={}\n",
        search.join(","),
        servers.join(",")
    );
    plan.write_setting(DNS_FILE, &text)?;
    if !action.needs_applying(plan)? {
        return Ok(());
    }
    plan.note("The DNS servers and domains of each connection, a VPN's too, are no longer used.");
    plan.cuts_access();
    let reload = Program::Nmcli.with(["general", "reload", "conf,dns-rc"]);
    plan.run(Run::new(reload).reloading().of_unit(UNIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_keeps_its_metric_and_its_neighbours() {
        let to = Prefix::parse("10.2.0.0/16").unwrap();
        let others = "10.1.0.0/16 10.0.0.1, 10.2.0.0/16 10.0.0.1 table=7";
        let routes = format!("{others}, 10.2.0.0/16 10.0.0.1 50 mtu=1400, 10.2.0.0/16 10.0.0.3 60");
        assert_eq!(
            with_route(&routes, to, Some("10.0.0.2")),
            format!("{others}, 10.2.0.0/16 10.0.0.2 50 mtu=1400")
        );
        assert_eq!(with_route(&routes, to, None), others);
        assert_eq!(with_route("", to, Some("10.0.0.2")), "10.2.0.0/16 10.0.0.2");
    }
}
