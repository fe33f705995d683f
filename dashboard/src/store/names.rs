//! Each agent, tool and set of rules, stored once.

use std::collections::HashMap;
use std::hash::Hash;

#[derive(Default)]
pub struct Names {
    pub agents: Table<String>,
    pub tools: Table<Tool>,
    pub rules: Table<Vec<String>>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Tool {
    /// Empty for a client's own.
    pub server: String,
    pub name: String,
}

/// Number 0 is the empty value, and stands for all that came after the table was full.
pub struct Table<T> {
    values: Vec<T>,
    numbers: HashMap<T, u16>,
}

impl<T: Clone + Default + Eq + Hash> Default for Table<T> {
    fn default() -> Self {
        Self {
            values: vec![T::default()],
            numbers: [(T::default(), 0)].into(),
        }
    }
}

impl<T: Clone + Eq + Hash> Table<T> {
    pub fn number(&mut self, value: T) -> u16 {
        let Ok(next) = u16::try_from(self.values.len()) else {
            return self.numbers.get(&value).copied().unwrap_or(0);
        };
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            next
        })
    }

    pub fn get(&self, number: u16) -> &T {
        &self.values[usize::from(number)]
    }

    pub fn all(&self) -> &[T] {
        &self.values
    }
}

impl Tool {
    pub fn full_name(&self) -> String {
        if self.server.is_empty() {
            self.name.clone()
        } else {
            format!("{}/{}", self.server, self.name)
        }
    }
}
