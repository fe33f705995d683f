//! Sets of small numbers. The build script makes each kind of set as wide as the rules need.

use std::ops::{BitAnd, BitOr, BitOrAssign};

/// Holds numbers below `64 * WORDS`. It is copied and compared like an integer, and never allocates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BitSet<const WORDS: usize>(pub [u64; WORDS]);

impl<const WORDS: usize> BitSet<WORDS> {
    pub const EMPTY: Self = Self([0; WORDS]);

    pub fn insert(&mut self, number: usize) {
        self.0[number / 64] |= 1 << (number % 64);
    }

    pub fn contains(&self, number: usize) -> bool {
        self.0[number / 64] & (1 << (number % 64)) != 0
    }

    pub fn is_empty(self) -> bool {
        self.0.iter().fold(0, |all, word| all | word) == 0
    }

    pub fn intersects(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    pub fn is_subset(self, other: Self) -> bool {
        self.without(other).is_empty()
    }

    pub fn without(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & !other.0[at]))
    }

    /// The numbers in the set, from the smallest.
    pub fn iter(self) -> impl Iterator<Item = usize> {
        let mut at = 0;
        let mut word = self.0[0];
        std::iter::from_fn(move || {
            while word == 0 {
                at += 1;
                word = *self.0.get(at)?;
            }
            let bit = word.trailing_zeros() as usize;
            word &= word - 1;
            Some(64 * at + bit)
        })
    }
}

impl<const WORDS: usize> Default for BitSet<WORDS> {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl<const WORDS: usize> BitAnd for BitSet<WORDS> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & other.0[at]))
    }
}

impl<const WORDS: usize> BitOr for BitSet<WORDS> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] | other.0[at]))
    }
}

impl<const WORDS: usize> BitOrAssign for BitSet<WORDS> {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_lists_its_numbers_across_empty_words() {
        let numbers = [0, 63, 64, 192, 319];
        let mut set = BitSet::<5>::EMPTY;
        for number in numbers {
            set.insert(number);
        }
        assert_eq!(set.iter().collect::<Vec<_>>(), numbers);
        assert!(set.contains(192) && !set.contains(128));
        assert_eq!(set.without(set).iter().next(), None);
    }
}
