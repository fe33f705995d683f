//! Who configures an interface, and making a change to its files take effect.

use std::net::IpAddr;

use serde_json::Value;

use super::kernel::{Link, Route};
use super::network_manager::{self, Profile};
use super::setting::Setting;
use super::{is_active, netplan, networkd};
use crate::actions::prelude::*;
use crate::text::word;

const UNIT: &str = "systemd-networkd.service";

/// Writes `settings` into the files of `link`, and has networkd or NetworkManager take them up if `action` needs that.
pub fn configure(
    plan: &mut Draft,
    action: &impl Change,
    link: &Link,
    settings: &[Setting],
) -> Result<()> {
    let host = plan.host();
    let interface = link.name.as_str();
    if let Some(master) = link.master.as_deref().map(word) {
        return Err(Refusal::invalid(
            format!("{} is part of {master}", word(interface)),
            format!("configure {master}"),
        ));
    }
    if let Some(profile) = Profile::of(host, link)? {
        return profile.configure(plan, action, link, settings);
    }
    let status = status(host, link)?;
    let file = status["NetworkFile"].as_str();
    let only_removes = matches!(settings, [Setting::Route { via: None, .. }]);
    if link.lacks_carrier && !only_removes && plan.is_idle() && networkd::needs_carrier(host, file)
    {
        return Err(Refusal::invalid(
            format!(
                "{} has no carrier, and networkd sets it up only once it has one",
                word(interface)
            ),
            "connect it first, or prepare its files with file.replace",
        ));
    }

    let id = file.and_then(|file| {
        file.strip_prefix("/run/systemd/network/10-netplan-")?
            .strip_suffix(".network")
    });
    let uses_netplan = id.is_some() || file.is_none() && !netplan::files(host).is_empty();
    if uses_netplan {
        if let Some(file) = file {
            networkd::refuse_contrary_drop_ins(plan, file, settings)?;
        }
        netplan::edit(plan, interface, id, settings)?;
    } else {
        networkd::edit(plan, interface, file, settings)?;
    }
    if !action.needs_applying(plan)? {
        return Ok(());
    }
    let has_new_files = plan.changes_anything();
    let dropped = added_by_hand(host, link, &status)?;
    plan.warn_of(Tag::LocksOut, "This can cut access to the host.");
    if uses_netplan {
        // `netplan apply` would disturb every interface; this touches only those whose settings change.
        plan.run(Run::new(Program::Netplan.with(["generate"])).reloading())?;
    }
    let mut reload = Run::new(Program::Networkctl.with(["reload"]))
        .reloading()
        .of_unit(UNIT);
    if !dropped.is_empty() {
        let loss = format!(
            "networkd drops what was added to {} by hand: {}",
            word(interface),
            dropped.join(", ")
        );
        plan.note(format!("No undo brings this back: {loss}."));
        reload = reload.leaving(loss);
    }
    plan.run(reload)?;
    if has_new_files {
        plan.cuts_access();
        return Ok(());
    }
    // A reload passes over an interface whose files are as they were.
    let reconfigure =
        Run::new(Program::Networkctl.with(["reconfigure", "--", interface])).of_unit(UNIT);
    plan.run(
        reconfigure.irreversible("the interface is set up as its files say, and not as it is now"),
    )
}

/// What networkd says of `link`. Refuses one that it has no say over.
fn status(host: &dyn Host, link: &Link) -> Result<Value> {
    let interface = word(&link.name);
    let not_ours = Refusal::unavailable(
        format!("{interface} is configured neither by systemd-networkd nor by NetworkManager"),
        "if ifupdown does it, edit its files with file.replace, and restart it with service.restart",
    );
    if !is_active(host, UNIT)? {
        return Err(not_ours);
    }
    // By its index, since a name would be taken for a pattern.
    let status = host
        .query(
            &Program::Networkctl
                .with(["--json=short", "status"])
                .arg(link.index),
        )?
        .text()?;
    let status: Value = serde_json::from_str(&status).map_err(|_| {
        Refusal::unavailable(
            "this host's `networkctl` does not print JSON",
            "it needs systemd 249",
        )
    })?;
    // An interface that nobody uses yet may be taken over.
    if !status["NetworkFile"].is_string()
        && (!link.addresses.is_empty() || is_active(host, network_manager::UNIT)?)
    {
        return Err(not_ours);
    }
    Ok(status)
}

/// The addresses and routes of `link` that no file has, and that so do not outlast its being set up again.
fn added_by_hand(host: &dyn Host, link: &Link, status: &Value) -> Result<Vec<String>> {
    const MAX_NAMED: usize = 20;
    let mut found = Vec::new();
    for address in status["Addresses"].as_array().into_iter().flatten() {
        let is_permanent = address["FlagsString"]
            .as_str()
            .is_some_and(|flags| flags.contains("permanent"));
        if address["ConfigSource"] == "foreign"
            && address["ScopeString"] == "global"
            && is_permanent
        {
            found.extend(ip_of(&address["Address"]).map(|ip| format!("the address {ip}")));
        }
    }
    for like in [IpAddr::from([0u8; 4]), IpAddr::from([0u8; 16])] {
        let routes = Route::all(host, like)?;
        found.extend(
            routes
                .iter()
                .filter(|route| route.is_on(link) && route.origin == "boot")
                .map(Route::to_string),
        );
    }
    // networkd lists them in no fixed order, and a plan must come out the same each time.
    found.sort();
    found.truncate(MAX_NAMED);
    Ok(found)
}

/// networkctl prints an address as a list of bytes.
fn ip_of(bytes: &Value) -> Option<IpAddr> {
    let ipv4 = <[u8; 4]>::deserialize(bytes).map(IpAddr::from);
    ipv4.or_else(|_| <[u8; 16]>::deserialize(bytes).map(IpAddr::from))
        .ok()
}
