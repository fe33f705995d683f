//! Text that bash expands a second time, whatever quoted it: an array's subscript in a sum or a name, and a prompt.

use super::Walk;
use super::state::Key;
use crate::syntax;
use crate::value::Value;

/// A variable in a sum is itself a sum. A few levels are followed, since `a=a` has no end.
const MAX_REFERENCES: usize = 3;

impl Walk<'_> {
    pub(super) fn as_sum(&mut self, sum: &Value) {
        self.sum_with_references(sum, MAX_REFERENCES);
    }

    fn sum_with_references(&mut self, sum: &Value, levels: usize) {
        if let Some((_, subscript)) = sum.text.split_once('[') {
            self.expand_again(&sum.with(subscript));
        }
        if levels == 0 || self.state.is_empty() || !self.spend(sum.text.len()) {
            return;
        }
        for name in sum
            .text
            .split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
            .filter(|name| !name.is_empty())
        {
            for value in self
                .state
                .get(&Key::Variable(name.into()))
                .as_deref()
                .unwrap_or_default()
            {
                if !self.spend(value.text.len()) {
                    return;
                }
                self.sum_with_references(value, levels - 1);
            }
        }
    }

    pub(super) fn expand_again(&mut self, text: &Value) {
        if !(text.text.contains("$(") || text.text.contains('`')) || !self.spend(text.text.len()) {
            return;
        }
        self.nested(|walk| {
            walk.scope.site = walk.scope.site.or(Some(text.span));
            match syntax::parse_quoted(&text.text, walk.depth) {
                Some(word) => drop(walk.expand_whole(&word, None)),
                None => walk.give_up(),
            }
            Value::default()
        });
    }
}
