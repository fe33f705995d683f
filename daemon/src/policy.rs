//! The administrator's rules: who may ask for what, and when one approver is not enough.

use nix::unistd::Group;
use serde::Deserialize;
use sysknife_catalogue::{Refusal, Result, Risk, actions, find, text};

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    two_approvers_above: Option<Risk>,
    rules: Vec<Rule>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    group: String,
    allow: Option<Vec<String>>,
    #[serde(default)]
    deny: Vec<String>,
}

impl Policy {
    /// A misspelt name would make a rule do nothing, unnoticed.
    pub fn validate(&self) -> std::result::Result<(), String> {
        if self.two_approvers_above == Some(Risk::High) {
            return Err(r#"no risk is above "high"; for high-risk plans, set two_approvers_above = "medium""#.into());
        }
        for rule in &self.rules {
            if !Group::from_name(&rule.group).is_ok_and(|group| group.is_some()) {
                return Err(format!("a policy rule names the group {}, which does not exist", text::word(&rule.group)));
            }
            let mut patterns = rule.allow.iter().flatten().chain(&rule.deny);
            if let Some(pattern) =
                patterns.find(|pattern| !actions().iter().any(|action| matches(pattern, action.name)))
            {
                let cause = find(pattern).err().map(|refusal| refusal.error).unwrap_or_default();
                return Err(format!("the policy rule for {} matches nothing: {cause}", rule.group));
            }
        }
        Ok(())
    }

    pub fn needs_two_approvers(&self, risk: Risk) -> bool {
        self.two_approvers_above.is_some_and(|threshold| risk > threshold)
    }

    pub fn permit(&self, action: &str, is_member: impl Fn(&str) -> bool) -> Result<()> {
        let listed = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, action));
        let rules: Vec<_> = self.rules.iter().filter(|rule| is_member(&rule.group)).collect();
        let denying = rules.iter().find(|rule| listed(&rule.deny));
        let allowed = rules.iter().any(|rule| rule.allow.as_deref().is_some_and(listed));
        match denying.or(rules.iter().find(|rule| rule.allow.is_some() && !allowed)) {
            None => Ok(()),
            Some(rule) => Err(Refusal::forbidden(
                format!("this host's policy does not let the group {} use {action}", rule.group),
                "do not look for a way around it; an administrator sets the policy in daemon.toml",
            )),
        }
    }
}

/// A pattern is a name, or the start of one followed by `*`.
fn matches(pattern: &str, action: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == action, |start| action.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(text: &str) -> Policy {
        toml::from_str(text).unwrap()
    }

    #[test]
    fn allowances_add_up_and_a_denial_always_wins() {
        let policy = policy(
            "rules = [{group = 'web', allow = ['service.*'], deny = ['service.stop']}, {group = 'ops', allow = ['*']},
                {group = 'readers', allow = []}]",
        );
        let may = |groups: &[&str], action| policy.permit(action, |group| groups.contains(&group)).is_ok();

        assert!(may(&["web"], "service.start") && !may(&["web"], "file.write"));
        assert!(may(&["web", "ops"], "file.write") && !may(&["web", "ops"], "service.stop"));
        assert!(may(&[], "service.stop") && !may(&["readers"], "system.info"));
    }

    #[test]
    fn two_approvers_are_needed_only_above_the_chosen_risk() {
        let needs = |text| [Risk::Low, Risk::Medium, Risk::High].map(|it| policy(text).needs_two_approvers(it));
        assert_eq!(needs("two_approvers_above = 'medium'"), [false, false, true]);
        assert_eq!(needs(""), [false; 3]);
    }

    #[test]
    fn a_rule_that_could_never_apply_is_an_error() {
        let error = |text| policy(text).validate().unwrap_err();
        assert!(error("rules = [{group = 'root', deny = ['Service.Stop']}]").contains("the nearest is service.stop"));
        assert!(error("rules = [{group = 'no-such-group', deny = ['*']}]").contains("does not exist"));
        assert!(error("two_approvers_above = 'high'").contains("medium"));
    }
}
