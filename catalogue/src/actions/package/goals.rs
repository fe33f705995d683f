//! Asking the package manager whether what a package action is for is so.

use crate::actions::prelude::*;
use crate::actions::spelling;
use crate::package_manager::{Inventory, Manager, Providers};
use crate::step::Packages;
use crate::text;

const MAX_NAMED: usize = 8;

pub fn lists_fetched(host: &dyn Host) -> Result<Goal> {
    let manager = Manager::of(host)?;
    Ok(match manager.missing_list(host, None)? {
        Some(repository) => Goal::unmet(
            format!("{manager} has no package list for {repository}"),
            "see repository.list; a hook or a setting of the manager may keep it from storing the list",
        ),
        None => Goal::Met,
    })
}

/// That they are at the newest version is shown by the step, which has the manager say what is left to do.
pub fn installed(host: &dyn Host, names: &[String]) -> Result<Goal> {
    let manager = Manager::of(host)?;
    let inventory = manager.inventory(host)?;
    let absent: Vec<_> = names
        .iter()
        .filter(|name| !inventory.has(name, false))
        .cloned()
        .collect();
    let providers = if absent.is_empty() {
        Providers::new()
    } else {
        manager.providers(host, &absent)?
    };
    let mut remarks = Vec::new();
    // The others refuse to pass a held package by when it is asked for by name.
    if manager == Manager::Dnf {
        let held = manager.held(host)?;
        let locked = names.iter().filter(|name| held.contains(*name));
        remarks.extend(locked.map(|name| format!("{name} is held at its version")));
    }
    let automatic: Vec<_> = names
        .iter()
        .filter(|name| inventory.automatic.contains(*name))
        .collect();
    if !automatic.is_empty() {
        let unneeded = manager.unneeded(host, &Packages::default())?;
        for name in automatic.into_iter().filter(|name| unneeded.contains(name)) {
            remarks.push(format!("{name} counts as a dependency that nothing needs, so package.autoremove would remove it"));
        }
    }
    for name in &absent {
        let Some(providers) = providers.get(name) else {
            return Ok(Goal::unmet(
                format!("{name} is not installed, and no installed package provides it"),
                "check the name with package.status",
            ));
        };
        remarks.push(format!("{name} is provided by {}", listed(providers)));
    }
    Ok(if remarks.is_empty() {
        Goal::Met
    } else {
        Goal::MetBut(listed(&remarks))
    })
}

/// The step has confirmed each update that it made. What is left is the manager's own choice, and must be said.
pub fn upgraded(host: &dyn Host, security_only: bool) -> Result<Goal> {
    let manager = Manager::of(host)?;
    // Its resolver may find no way with the held packages, which is no reason to take the other updates back.
    let Ok(mut updates) = manager.updates_despite_holds(host) else {
        return Ok(Goal::MetBut(format!(
            "{manager} cannot say which updates it has passed by"
        )));
    };
    updates.retain(|update| !security_only || update.security == Some(true));
    if updates.is_empty() {
        return Ok(Goal::Met);
    }
    let held = manager.held(host)?;
    let mut names = Vec::new();
    for update in updates {
        let cause = if held.contains(&update.name) {
            "held"
        } else {
            "kept back"
        };
        names.push(format!("{} ({cause})", update.name));
    }
    Ok(Goal::MetBut(format!(
        "updates remain for {}",
        listed(&names)
    )))
}

pub fn removed(host: &dyn Host, names: &[String], purge: bool) -> Result<Goal> {
    let manager = Manager::of(host)?;
    let inventory = manager.inventory(host)?;
    if let Some(name) = names.iter().find(|name| inventory.has(name, purge)) {
        return Ok(Goal::unmet(
            format!("{manager} still has {name} in its records"),
            "an earlier step may have installed it; remove it in a plan of its own",
        ));
    }
    if let Some((name, providers)) = manager.providers(host, names)?.first_key_value() {
        return Ok(Goal::StillGranted(still_provided(name, providers)));
    }
    Ok(met_unless_misspelt(host, manager, &inventory, names))
}

pub fn still_provided(name: &str, providers: &[String]) -> Refusal {
    Refusal::invalid(
        format!("{name} is still provided by {}", listed(providers)),
        "name the package that provides it, if that is to go",
    )
}

/// An upgrade earlier in the plan may leave more than the preview could name. Those stay, since nobody approved that.
pub fn nothing_unneeded(host: &dyn Host) -> Result<Goal> {
    let unneeded = Manager::of(host)?.unneeded(host, &Packages::default())?;
    if unneeded.is_empty() {
        return Ok(Goal::Met);
    }
    Ok(Goal::MetBut(format!(
        "another package.autoremove would now also remove {}",
        listed(&unneeded)
    )))
}

pub fn held(host: &dyn Host, names: &[String]) -> Result<Goal> {
    let manager = Manager::of(host)?;
    let held = manager.holds_in_force(host)?;
    Ok(match names.iter().find(|name| !held.contains(*name)) {
        Some(name) => Goal::unmet(
            format!("{manager} does not hold {name}"),
            "see package.list with `held`",
        ),
        None => Goal::Met,
    })
}

/// That the marks are gone is shown by the steps.
pub fn released(host: &dyn Host, names: &[String]) -> Result<Goal> {
    let manager = Manager::of(host)?;
    if let Some(restraint) = manager.restraint(host, names)? {
        return Ok(Goal::still_granted(
            restraint,
            "release that too: a file is changed with file.replace",
        ));
    }
    Ok(met_unless_misspelt(
        host,
        manager,
        &manager.inventory(host)?,
        names,
    ))
}

pub fn repaired(host: &dyn Host, given_up: &[String]) -> Result<Goal> {
    let manager = Manager::of(host)?;
    if let Some(interruption) = manager.interruption(host)? {
        return Ok(Goal::unmet(
            interruption,
            "give up a package that cannot be finished, with `remove`",
        ));
    }
    let inventory = manager.inventory(host)?;
    Ok(
        match given_up.iter().find(|name| inventory.has(name, false)) {
            Some(name) => Goal::unmet(
                format!("{name} is installed, and is not unfinished"),
                "use package.remove",
            ),
            None => Goal::Met,
        },
    )
}

/// A name that nobody knows is no error: a package that came from a file is unknown once it has been removed.
fn met_unless_misspelt(
    host: &dyn Host,
    manager: Manager,
    inventory: &Inventory,
    names: &[String],
) -> Goal {
    let mut unknown: Vec<_> = names
        .iter()
        .filter(|name| !inventory.has(name, true))
        .cloned()
        .collect();
    if unknown.is_empty() {
        return Goal::Met;
    }
    // Lists that cannot be read offer nothing.
    let available = manager.available(host, &unknown).unwrap_or_default();
    unknown.retain(|name| !available.contains_key(name));
    let Some(first) = unknown.first() else {
        return Goal::Met;
    };
    let mut remark = format!(
        "no installed or listed package is named {}",
        listed(&unknown)
    );
    if let Some(similar) = spelling::nearest(first, inventory.installed.keys().map(String::as_str))
    {
        remark += &format!(", but {} is installed", text::word(similar));
    }
    Goal::MetBut(remark)
}

pub fn listed(names: &[String]) -> String {
    let named = text::visible(&names[..names.len().min(MAX_NAMED)].join(", "));
    match names.len().saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
