//! Every action. Each domain's module lists its own, one line each.

use std::sync::LazyLock;

use crate::actions::DOMAINS;
use crate::{Action, Kind};

/// Every action, in the order of the reference page.
pub fn actions() -> &'static [Action] {
    static ACTIONS: LazyLock<Vec<Action>> =
        LazyLock::new(|| DOMAINS.concat().iter().map(|make| make()).collect());
    &ACTIONS
}

/// Whether `name` is that of an action that only reads.
pub fn is_read(name: &str) -> bool {
    let named = actions().iter().find(|action| action.name == name);
    named.is_some_and(|action| action.kind() == Kind::Read)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::schema;

    #[test]
    fn every_action_has_a_unique_name_a_description_and_a_valid_example() {
        let mut names = HashSet::new();
        for action in actions() {
            assert!(
                names.insert(action.name) && action.name.split('.').count() == 2,
                "{}",
                action.name
            );
            assert!(action.summary().ends_with('.'), "{}", action.name);
            action
                .validate(action.example().as_object().unwrap())
                .unwrap();
            for (name, property) in schema::properties(action.schema()) {
                assert!(
                    property["description"].is_string() && property["type"].is_string(),
                    "{} {name}",
                    action.name
                );
            }
        }
    }

    #[test]
    fn every_action_refuses_an_argument_that_it_does_not_have() {
        for action in actions() {
            let mut args = action.example().as_object().unwrap().clone();
            args.insert("sudo".into(), "id".into());
            assert!(
                action
                    .validate(&args)
                    .unwrap_err()
                    .error
                    .contains("no argument `sudo`"),
                "{}",
                action.name
            );
        }
    }

    #[test]
    fn no_list_is_unbounded() {
        let args = serde_json::json!({"allow_users": vec!["root"; 501]});
        let refusal = crate::find("sshd.configure")
            .unwrap()
            .validate(args.as_object().unwrap())
            .unwrap_err();
        assert!(refusal.error.contains("more than 500 items"), "{refusal}");
    }

    #[test]
    fn the_reference_page_is_current() {
        let page = include_str!("../../docs/actions.md");
        assert!(
            page == crate::reference(),
            "run: cargo run -p sysknife -- actions --markdown >docs/actions.md"
        );
    }
}
