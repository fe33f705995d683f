//! The rules in ufw's files. It keeps one list for each version of IP, so a rule for both has two halves.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::spec::Spec;
use crate::firewall::filter::{Entry, Family, Origin, not_understood};
use crate::{Host, Program, Result};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stored {
    ipv4: Vec<Half>,
    ipv6: Vec<Half>,
}

/// A rule within one list.
#[derive(Clone, Serialize, Deserialize)]
pub struct Half {
    pub spec: Spec,
    /// With the ports filled in. There are several if its profile has several protocols.
    pub tuples: Vec<Spec>,
}

impl Half {
    pub fn plain(spec: &Spec) -> Self {
        Self {
            spec: spec.clone(),
            tuples: vec![spec.clone()],
        }
    }
}

pub fn file(family: Family) -> &'static str {
    match family {
        Family::V4 => "/etc/ufw/user.rules",
        Family::V6 => "/etc/ufw/user6.rules",
    }
}

pub fn read_list(host: &dyn Host, family: Family) -> Result<Vec<Half>> {
    let mut list: Vec<Half> = Vec::new();
    let mut last_identity = String::new();
    for line in host.text(file(family))?.lines() {
        let Some(tuple) = line.strip_prefix("### tuple ###") else {
            continue;
        };
        let spec = Spec::of_tuple(tuple).ok_or_else(|| not_understood(Program::Ufw))?;
        let identity = spec.identity();
        match list.last_mut() {
            Some(half) if identity == last_identity && !spec.profiles().is_empty() => {
                half.tuples.push(spec)
            }
            _ => list.push(Half::plain(&spec)),
        }
        last_identity = identity;
    }
    Ok(list)
}

impl Stored {
    pub fn read(host: &dyn Host, families: &[Family]) -> Result<Self> {
        let mut stored = Self::default();
        for family in families {
            *stored.list_mut(*family) = read_list(host, *family)?;
        }
        Ok(stored)
    }

    pub fn list(&self, family: Family) -> &[Half] {
        match family {
            Family::V4 => &self.ipv4,
            Family::V6 => &self.ipv6,
        }
    }

    pub fn list_mut(&mut self, family: Family) -> &mut Vec<Half> {
        match family {
            Family::V4 => &mut self.ipv4,
            Family::V6 => &mut self.ipv6,
        }
    }

    /// Each rule once, in the order of `ufw show added`.
    pub fn specs(&self) -> Vec<&Spec> {
        let mut seen = HashSet::new();
        let all = self.ipv4.iter().chain(&self.ipv6).map(|half| &half.spec);
        all.filter(|spec| seen.insert(spec.text())).collect()
    }

    /// What ufw makes of one list for incoming packets.
    pub fn entries(&self, family: Family) -> Vec<Entry> {
        let mut entries = Vec::new();
        for half in self
            .list(family)
            .iter()
            .filter(|half| half.spec.is_incoming())
        {
            let origin = Origin::rule(&half.spec.text(), "of ufw");
            for tuple in &half.tuples {
                entries.push(Entry {
                    criteria: tuple.criteria(),
                    target: tuple.verdict().target(),
                    origin: origin.clone(),
                });
            }
        }
        entries
    }
}
