//! Sets of numbers, which is what ports, addresses and even the names of interfaces are to a packet filter.

use std::collections::BTreeMap;

/// The first and last number of each range. No two ranges touch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ranges(BTreeMap<u128, u128>);

impl Ranges {
    pub fn one(number: u128) -> Self {
        Self::between(number, number)
    }

    pub fn between(first: u128, last: u128) -> Self {
        Self::of([(first, last)])
    }

    pub fn of(ranges: impl IntoIterator<Item = (u128, u128)>) -> Self {
        let mut sorted: Vec<_> = ranges
            .into_iter()
            .filter(|(first, last)| first <= last)
            .collect();
        sorted.sort_unstable();
        let mut merged: Vec<(u128, u128)> = Vec::new();
        for (first, last) in sorted {
            match merged.last_mut() {
                Some((_, end)) if first <= end.saturating_add(1) => *end = last.max(*end),
                _ => merged.push((first, last)),
            }
        }
        Self(merged.into_iter().collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = (u128, u128)> {
        self.0.iter().map(|(first, last)| (*first, *last))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many ranges it has, which is what working on it costs.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Roughly how many numbers it has.
    pub fn size(&self) -> f64 {
        self.iter()
            .map(|(first, last)| (last - first) as f64 + 1.0)
            .sum()
    }

    pub fn complement(&self) -> Self {
        let mut rest = Self::between(0, u128::MAX);
        rest.remove(self);
        rest
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        if self.len() > other.len() {
            return other.overlaps(self);
        }
        self.iter()
            .any(|(first, last)| other.reaching_into(first, last).next().is_some())
    }

    pub fn intersection(&self, other: &Self) -> Self {
        if self.len() > other.len() {
            return other.intersection(self);
        }
        let mut common = BTreeMap::new();
        for (first, last) in self.iter() {
            for (start, end) in other.reaching_into(first, last) {
                common.insert(start.max(first), end.min(last));
            }
        }
        Self(common)
    }

    pub fn remove(&mut self, other: &Self) {
        for (first, last) in other.iter() {
            let touched: Vec<_> = self.reaching_into(first, last).collect();
            for (start, end) in touched {
                self.0.remove(&start);
                if start < first {
                    self.0.insert(start, first - 1);
                }
                if last < end {
                    self.0.insert(last + 1, end);
                }
            }
        }
    }

    fn reaching_into(&self, first: u128, last: u128) -> impl Iterator<Item = (u128, u128)> {
        let from_the_top = self
            .0
            .range(..=last)
            .rev()
            .map(|(start, end)| (*start, *end));
        from_the_top.take_while(move |(_, end)| *end >= first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_merge_split_and_reach_both_ends() {
        let mut ports = Ranges::of([(5, 9), (0, 4), (20, 30), (25, 26), (3, 1)]);
        assert_eq!(ports, Ranges::of([(0, 9), (20, 30)]));
        assert_eq!(ports.complement(), Ranges::of([(10, 19), (31, u128::MAX)]));
        assert_eq!(
            ports.intersection(&Ranges::between(9, 20)),
            Ranges::of([(9, 9), (20, 20)])
        );
        ports.remove(&Ranges::between(2, 25));
        assert_eq!(ports, Ranges::of([(0, 1), (26, 30)]));
        assert!(!ports.overlaps(&Ranges::between(2, 25)));
    }
}
