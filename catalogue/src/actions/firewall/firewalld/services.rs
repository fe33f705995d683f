//! The ports behind the names of firewalld's services.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use super::field;
use crate::actions::prelude::*;
use crate::firewall::filter::{Criteria, Field, criteria};
use crate::firewall::rule::Reach;

pub struct Services {
    program: Program,
    /// What `--info-service` has said, since each call takes a fifth of a second. None for an unknown name.
    known: RefCell<HashMap<String, Option<String>>>,
}

impl Services {
    pub fn asking(program: Program) -> Self {
        Self {
            program,
            known: RefCell::default(),
        }
    }

    /// The traffic of the service `name`, and of those that it includes, which also fits `within`.
    pub fn reach(&self, host: &dyn Host, name: &str, within: &Criteria) -> Result<Reach> {
        const MAX_INCLUDED: usize = 64;
        if self.info(host, name)?.is_none() {
            return Ok(Reach::Undefined);
        }
        let mut traffic = Vec::new();
        let mut seen = HashSet::new();
        let mut waiting = vec![name.to_owned()];
        while let Some(name) = waiting.pop() {
            if !seen.insert(name.clone()) {
                continue;
            }
            if seen.len() > MAX_INCLUDED {
                return Err(Refusal::limit(
                    "a service of firewalld includes too many others",
                    "simplify it by hand",
                ));
            }
            let info = self.info(host, &name)?.unwrap_or_default();
            traffic.extend(own_traffic(&info, within));
            waiting.extend(field(&info, "includes").map(str::to_owned));
        }
        Ok(Reach::Incoming(traffic))
    }

    fn info(&self, host: &dyn Host, name: &str) -> Result<Option<String>> {
        if let Some(info) = self.known.borrow().get(name) {
            return Ok(info.clone());
        }
        const INVALID_SERVICE: i32 = 101;
        let answer = host.query(&self.program.with([format!("--info-service={name}")]))?;
        let info = if answer.code == Some(INVALID_SERVICE) {
            None
        } else {
            Some(answer.text()?)
        };
        self.known.borrow_mut().insert(name.into(), info.clone());
        Ok(info)
    }
}

fn own_traffic(info: &str, within: &Criteria) -> Vec<Criteria> {
    // There is at most one for each version of IP.
    let mut destinations = Vec::new();
    for destination in field(info, "destination").take(2) {
        let mut wanted = within.clone();
        let address = destination
            .split_once(':')
            .map_or("", |(_, address)| address);
        wanted.require_network(Field::Destination, address, false);
        destinations.push(wanted);
    }
    if destinations.is_empty() {
        destinations.push(within.clone());
    }

    let mut traffic = Vec::new();
    for destination in destinations {
        for (name, port_field) in [("ports", Field::Port), ("source-ports", Field::SourcePort)] {
            for ports in field(info, name) {
                let mut wanted = destination.clone();
                require_ports(&mut wanted, port_field, ports);
                traffic.push(wanted);
            }
        }
        for protocol in field(info, "protocols") {
            let mut wanted = destination.clone();
            wanted.require(Field::Protocol, criteria::protocol(protocol));
            traffic.push(wanted);
        }
    }
    traffic
}

/// For `ports` such as `6000-6007/tcp`.
pub fn require_ports(wanted: &mut Criteria, field: Field, ports: &str) {
    let (ports, protocol) = ports.split_once('/').unwrap_or((ports, ""));
    wanted.require(Field::Protocol, criteria::protocol(protocol));
    wanted.require_parsed(field, criteria::ports(ports), false);
}
