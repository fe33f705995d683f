//! Text that bash expands a second time, whatever quoted it: an array's subscript in arithmetic or a name, and a prompt.

use super::Walk;
use super::state::Key;
use crate::syntax;
use crate::value::Value;

/// A variable in an arithmetic expression is itself one. A few levels are followed, since `a=a` has no end.
const MAX_REFERENCES: usize = 3;

impl Walk<'_> {
    pub(super) fn evaluate_arithmetic(&mut self, expression: &Value) {
        self.follow_arithmetic(expression, MAX_REFERENCES);
    }

    fn follow_arithmetic(&mut self, expression: &Value, levels: usize) {
        if let Some((_, subscript)) = expression.text.split_once('[') {
            self.expand_again(&expression.with(subscript));
        }
        if levels == 0 || self.state.is_empty() || !self.spend(expression.text.len()) {
            return;
        }
        for name in expression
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
                self.follow_arithmetic(value, levels - 1);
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
