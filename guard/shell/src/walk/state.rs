//! What a shell remembers between commands.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::value::{UNKNOWN, Value};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Variable(String),
    Function(String),
    Alias(String),
    /// What this command has written there.
    File(String),
    Folder,
    /// Where the shell was before a `cd` whose success is still being tested.
    FolderLeft,
    /// Where the shell still is if a `cd` failed unnoticed.
    FolderOnFailure,
    /// One of `set`.
    Option(char),
    /// The shell has a connection open.
    Socket,
    /// The command has stashed all changes in this folder.
    Stashed(String),
}

pub type Alternatives = Rc<[Value]>;

const MAX_MERGED: usize = 8;

#[derive(Default)]
pub struct State {
    known: BTreeMap<Key, Alternatives>,
    /// What each change replaced. Copying the map for each subshell would be quadratic.
    replaced: Vec<(Key, Option<Alternatives>)>,
}

impl State {
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    pub fn get(&self, key: &Key) -> Option<Alternatives> {
        self.known.get(key).cloned()
    }

    pub fn set(&mut self, key: Key, values: Option<Alternatives>) {
        let old = match values {
            Some(values) => self.known.insert(key.clone(), values),
            None => self.known.remove(&key),
        };
        self.replaced.push((key, old));
    }

    pub fn set_one(&mut self, key: Key, value: Value) {
        self.set(key, Some(Rc::new([value])));
    }

    pub fn mark(&self) -> usize {
        self.replaced.len()
    }

    /// A subshell has ended. Only its files stay.
    pub fn undo(&mut self, mark: usize) {
        for (key, old) in self
            .replaced
            .drain(mark..)
            .rev()
            .filter(|(key, _)| !matches!(key, Key::File(_)))
        {
            match old {
                Some(old) => self.known.insert(key, old),
                None => self.known.remove(&key),
            };
        }
    }

    /// What ran since `mark` may not have, so its variables may have their old values too.
    pub fn keep_old_values(&mut self, mark: usize) {
        for (key, old) in &self.replaced[mark..] {
            let (Key::Variable(_), Some(old), Some(new)) = (key, old, self.known.get_mut(key))
            else {
                continue;
            };
            if new.len() > MAX_MERGED {
                continue;
            }
            let mut all = new.to_vec();
            for value in old.iter().take(MAX_MERGED + 1) {
                merge(&mut all, value);
            }
            *new = all.into();
        }
    }
}

/// Past the limit, one unknown value stands for the rest.
pub fn merge(values: &mut Vec<Value>, value: &Value) {
    if let Some(rest) = values.get_mut(MAX_MERGED) {
        rest.taint |= value.taint;
    } else if values.len() == MAX_MERGED {
        values.push(Value {
            taint: value.taint,
            ..Value::of(UNKNOWN)
        });
    } else if !values
        .iter()
        .any(|known| known.text == value.text && known.taint == value.taint)
    {
        values.push(value.clone());
    }
}

/// A simple command is judged once for each combination of the values that its variables may have.
#[derive(Default)]
pub struct Round {
    pub number: usize,
    pub total: usize,
    combinations: usize,
    chosen: Vec<(Alternatives, usize)>,
    /// Applied after the last round, so that every round starts alike.
    pub assigned: Vec<(Key, Value)>,
}

const MAX_COMBINATIONS: usize = 32;

impl Round {
    pub fn choose(&mut self, values: &Alternatives) -> Value {
        if let [only] = &values[..] {
            return only.clone();
        }
        if let Some((_, at)) = self
            .chosen
            .iter()
            .find(|(known, _)| Rc::ptr_eq(known, values))
        {
            return values[*at].clone();
        }
        let before = self.combinations.max(1);
        // Past the limit each value is still tried, but not with every other.
        let is_crossed = before * values.len() <= MAX_COMBINATIONS;
        let at = if is_crossed {
            self.combinations = before * values.len();
            self.number / before % values.len()
        } else {
            self.combinations = before;
            self.number % values.len()
        };
        self.total = self.total.max(self.combinations).max(values.len());
        if self.chosen.len() < MAX_COMBINATIONS {
            self.chosen.push((Rc::clone(values), at));
        }
        values[at].clone()
    }

    pub fn advance(&mut self) -> bool {
        self.number += 1;
        self.combinations = 0;
        self.chosen.clear();
        self.number < self.total
    }
}
