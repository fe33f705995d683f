//! Sets of packets, each the first of a connection from elsewhere to this host.

use std::mem;

use super::criteria::{self, Criteria, Family, Field};
use super::ranges::Ranges;

/// Every packet whose fields all have one of these values.
#[derive(Clone, Debug)]
pub struct Packets {
    values: [Ranges; 7],
    /// Only some of them came this way, such as those that passed a limit.
    pub is_unusual: bool,
}

impl Packets {
    /// Those of one version of IP that fit `criteria`. Loopback and multicast are left out, as every firewall has rules
    /// of its own for them.
    pub fn fitting(criteria: &Criteria, family: Family) -> Option<Self> {
        let (everything, left_out) = match family {
            Family::V4 => (u32::MAX.into(), ["0.0.0.0", "127.0.0.0/8", "224.0.0.0/3"]),
            Family::V6 => (u128::MAX, ["::", "::1", "ff00::/8"]),
        };
        let mut addresses = Ranges::between(0, everything);
        for (_, special) in left_out.into_iter().filter_map(criteria::network) {
            addresses.remove(&special);
        }
        let ports = Ranges::between(1, u16::MAX.into());

        let mut packets = Self {
            values: Default::default(),
            is_unusual: false,
        };
        packets.set(Field::Family, family.ranges());
        packets.set(Field::Protocol, Ranges::between(0, u8::MAX.into()));
        packets.set(Field::Port, ports.clone());
        packets.set(Field::Interface, criteria::interface("lo")?.complement());
        packets.set(Field::Destination, addresses.clone());
        packets.set(Field::SourcePort, ports);
        packets.set(Field::Source, addresses);
        packets.split(criteria, &mut Vec::new(), &mut 0)
    }

    pub fn values(&self, field: Field) -> &Ranges {
        &self.values[field as usize]
    }

    fn set(&mut self, field: Field, values: Ranges) {
        self.values[field as usize] = values;
    }

    pub fn is_of(&self, family: Family) -> bool {
        *self.values(Field::Family) == family.ranges()
    }

    /// What a copy costs.
    pub fn weight(&self) -> usize {
        self.values.iter().map(Ranges::len).sum()
    }

    /// Roughly how many of them come through any one of their interfaces.
    pub fn count(&self) -> f64 {
        let fields = [
            Field::Protocol,
            Field::Port,
            Field::Destination,
            Field::SourcePort,
            Field::Source,
        ];
        fields
            .into_iter()
            .map(|field| self.values(field).size())
            .product()
    }

    /// Returns those that fit the fields of `criteria`, and puts the others into `rest`. Adds the work to `cost`.
    pub fn split(
        mut self,
        criteria: &Criteria,
        rest: &mut Vec<Self>,
        cost: &mut usize,
    ) -> Option<Self> {
        for (field, wanted) in criteria.fields() {
            *cost += wanted.len().min(self.values(*field).len());
            if !wanted.overlaps(self.values(*field)) {
                rest.push(self);
                return None;
            }
        }
        for (field, wanted) in criteria.fields() {
            // Taken out, so that a long list of addresses is not copied for each rule that removes one.
            let mut outside = mem::take(&mut self.values[*field as usize]);
            let inside = outside.intersection(wanted);
            outside.remove(&inside);
            *cost += inside.len();
            if !outside.is_empty() {
                *cost += self.weight();
                let mut others = self.clone();
                others.set(*field, outside);
                rest.push(others);
            }
            if inside.is_empty() {
                return None;
            }
            self.set(*field, inside);
        }
        Some(self)
    }
}
