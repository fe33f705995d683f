//! The installed packages that others would push out. Asked to print its plan, pacman names only what it would add.

use std::cmp::Ordering;

use crate::package_manager::{field, unreadable};
use crate::{Host, Program, Result};

/// What a package's record says of others.
pub struct Package<'r> {
    pub name: &'r str,
    pub version: &'r str,
    provides: Vec<&'r str>,
    conflicts: Vec<&'r str>,
    replaces: Vec<&'r str>,
}

/// An installed package that cannot stay.
pub struct Rival<'r> {
    pub name: &'r str,
    pub pushed_out_by: &'r str,
    /// Otherwise the two only conflict.
    pub is_replaced: bool,
}

/// From what `pacman --info` prints.
pub fn packages(records: &str) -> Vec<Package<'_>> {
    let package = |record| {
        let list = |label| {
            let items = field(record, label).filter(|list| *list != "None");
            items.unwrap_or_default().split_whitespace().collect()
        };
        Some(Package {
            name: field(record, "Name")?,
            version: field(record, "Version")?,
            provides: list("Provides"),
            conflicts: list("Conflicts With"),
            replaces: list("Replaces"),
        })
    };
    records.split("\n\n").filter_map(package).collect()
}

/// Only an upgrade of the whole system heeds `Replaces`.
pub fn find<'r>(
    host: &dyn Host,
    coming: &[Package<'r>],
    installed: &[Package<'r>],
    is_upgrade: bool,
) -> Result<Vec<Rival<'r>>> {
    let mut rivals = Vec::new();
    for old in installed {
        if coming.iter().any(|new| new.name == old.name) {
            continue;
        }
        for new in coming {
            let is_replaced = is_upgrade && fits(host, &new.replaces, &[old.itself()])?;
            if is_replaced || new.conflicts_with(host, old)? || old.conflicts_with(host, new)? {
                rivals.push(Rival {
                    name: old.name,
                    pushed_out_by: new.name,
                    is_replaced,
                });
            }
        }
    }
    // One that is replaced by a package may merely conflict with another.
    rivals.sort_by_key(|rival| (rival.name, !rival.is_replaced));
    rivals.dedup_by_key(|rival| rival.name);
    Ok(rivals)
}

/// A name with a version, if it has one.
type Identity<'r> = (&'r str, Option<&'r str>);

impl<'r> Package<'r> {
    fn itself(&self) -> Identity<'r> {
        (self.name, Some(self.version))
    }

    fn conflicts_with(&self, host: &dyn Host, other: &Self) -> Result<bool> {
        if self.conflicts.is_empty() {
            return Ok(false);
        }
        let provided = other
            .provides
            .iter()
            .map(|item| match item.split_once('=') {
                Some((name, version)) => (name, Some(version)),
                None => (*item, None),
            });
        fits(
            host,
            &self.conflicts,
            &Vec::from_iter(provided.chain([other.itself()])),
        )
    }
}

/// Whether one of `items`, such as `vim` or `vim<9`, fits one of `identities`.
fn fits(host: &dyn Host, items: &[&str], identities: &[Identity]) -> Result<bool> {
    for item in items {
        let (name, condition) = item.split_at(item.find(['<', '=', '>']).unwrap_or(item.len()));
        for (_, version) in identities.iter().filter(|(other, _)| *other == name) {
            if meets(host, *version, condition)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// `condition` is empty, or such as `>=2.0`.
fn meets(host: &dyn Host, version: Option<&str>, condition: &str) -> Result<bool> {
    let Some(version) = version.filter(|_| !condition.is_empty()) else {
        return Ok(condition.is_empty());
    };
    let limit = condition.trim_start_matches(['<', '=', '>']);
    let answer = host
        .query(&Program::Vercmp.with([version, limit]))?
        .text()?;
    let order: i32 = answer
        .trim()
        .parse()
        .map_err(|_| unreadable(Program::Vercmp))?;
    Ok(condition.contains(match order.cmp(&0) {
        Ordering::Less => '<',
        Ordering::Equal => '=',
        Ordering::Greater => '>',
    }))
}
