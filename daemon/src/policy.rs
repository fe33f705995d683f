//! The administrator's rules: who may ask for what, and when one approver is not enough.

use nix::unistd::Group;
use serde::Deserialize;
use sysknife_base::{Refusal, Result, Risk, text};
use sysknife_catalogue::{actions, find};

/// It can do what any other action does, so a rule that keeps a user from one would otherwise mean nothing.
const BY_NAME_ONLY: &str = "program.run";

#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    two_approvers_above: Option<Risk>,
    /// Whether anyone may use the actions that take a command line.
    command_lines: bool,
    rules: Vec<Rule>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            two_approvers_above: None,
            command_lines: true,
            rules: Vec::new(),
        }
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    group: String,
    allow: Option<Vec<String>>,
    #[serde(default)]
    deny: Vec<String>,
    /// The group's number when the daemon started.
    #[serde(skip)]
    gid: Option<u32>,
}

/// How a caller stands to a rule's group.
#[derive(Clone, Copy, PartialEq)]
enum Membership {
    Member,
    Outsider,
    /// The group cannot be looked up, or is no longer the one that the rule was written for.
    Unknown,
}

impl Rule {
    fn membership(&self, gids: &[u32]) -> Membership {
        match gid_of(&self.group) {
            Some(gid) if Some(gid) != self.gid => Membership::Unknown,
            Some(gid) if gids.contains(&gid) => Membership::Member,
            Some(_) => Membership::Outsider,
            None => Membership::Unknown,
        }
    }

    fn allows(&self, action: &str) -> bool {
        let mut patterns = self.allow.iter().flatten();
        if action == BY_NAME_ONLY {
            return patterns
                .any(|pattern| pattern.starts_with("program.") && matches(pattern, action));
        }
        patterns.any(|pattern| matches(pattern, action))
    }

    fn denies(&self, action: &str) -> bool {
        self.deny.iter().any(|pattern| matches(pattern, action))
    }

    fn refusal(&self, action: &str, membership: Membership) -> Refusal {
        let group = &self.group;
        if membership == Membership::Member {
            return Refusal::forbidden(
                format!("this host's policy does not let the group {group} use {action}"),
                "do not look for a way around it; an administrator sets the policy in daemon.toml",
            );
        }
        Refusal::forbidden(
            format!(
                "this host's policy keeps {action} from the group {group}, which is gone, has a new number or cannot \
                 be looked up, so the rule binds everyone"
            ),
            "an administrator must bring the group back, or correct daemon.toml and restart sysknifed",
        )
    }
}

fn gid_of(group: &str) -> Option<u32> {
    Some(Group::from_name(group).ok()??.gid.as_raw())
}

impl Policy {
    /// Looks the groups up and checks the patterns: a misspelt name would make a rule do nothing, unnoticed.
    pub fn prepare(&mut self) -> std::result::Result<(), String> {
        if self.two_approvers_above == Some(Risk::High) {
            return Err(r#"no risk is above "high"; for high-risk plans, set two_approvers_above = "medium""#.into());
        }
        for rule in &mut self.rules {
            rule.gid = gid_of(&rule.group);
            if rule.gid.is_none() {
                return Err(format!(
                    "a policy rule names the group {}, which does not exist",
                    text::word(&rule.group)
                ));
            }
            let mut patterns = rule.allow.iter().flatten().chain(&rule.deny);
            if let Some(pattern) = patterns
                .find(|pattern| !actions().iter().any(|action| matches(pattern, action.name)))
            {
                let cause = find(pattern)
                    .err()
                    .map(|refusal| refusal.error)
                    .unwrap_or_default();
                return Err(format!(
                    "the policy rule for {} matches nothing: {cause}",
                    rule.group
                ));
            }
        }
        Ok(())
    }

    pub fn needs_two_approvers(&self, risk: Risk) -> bool {
        self.two_approvers_above
            .is_some_and(|threshold| risk > threshold)
    }

    pub fn names_group(&self, name: &str) -> bool {
        self.rules.iter().any(|rule| rule.group == name)
    }

    /// `gids` are the caller's groups.
    pub fn permit(&self, action: &str, gids: &[u32]) -> Result<()> {
        if !self.command_lines && find(action)?.takes_command_line() {
            return Err(Refusal::forbidden(
                format!(
                    "{action} takes a command line, and this host's policy has switched such actions off"
                ),
                "do not look for a way around it; an administrator sets the policy in daemon.toml",
            ));
        }
        self.decide(action, |rule| rule.membership(gids))
    }

    /// A rule whose members are unknown restricts everyone, and entitles nobody.
    fn decide(&self, action: &str, membership_of: impl Fn(&Rule) -> Membership) -> Result<()> {
        let rules: Vec<_> = self
            .rules
            .iter()
            .map(|rule| (rule, membership_of(rule)))
            .collect();
        let is_entitled = rules
            .iter()
            .any(|(rule, membership)| *membership == Membership::Member && rule.allows(action));
        let is_limited =
            |rule: &Rule| (rule.allow.is_some() || action == BY_NAME_ONLY) && !is_entitled;
        for (rule, membership) in rules {
            let forbids = match membership {
                Membership::Outsider => false,
                Membership::Member => rule.denies(action) || is_limited(rule),
                Membership::Unknown => {
                    rule.denies(action) || is_limited(rule) && !rule.allows(action)
                }
            };
            if forbids {
                return Err(rule.refusal(action, membership));
            }
        }
        Ok(())
    }
}

/// A pattern is a name, or the start of one followed by `*`.
fn matches(pattern: &str, action: &str) -> bool {
    pattern
        .strip_suffix('*')
        .map_or(pattern == action, |start| action.starts_with(start))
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
        let may = |groups: &[&str], action| {
            let membership = |rule: &Rule| match groups.contains(&&*rule.group) {
                true => Membership::Member,
                false => Membership::Outsider,
            };
            policy.decide(action, membership).is_ok()
        };

        assert!(may(&["web"], "service.start") && !may(&["web"], "file.write"));
        assert!(may(&["web", "ops"], "file.write") && !may(&["web", "ops"], "service.stop"));
        assert!(may(&[], "service.stop") && !may(&["readers"], "system.info"));
    }

    #[test]
    fn a_group_that_cannot_be_looked_up_restricts_everyone_and_entitles_nobody() {
        let policy = policy(
            "rules = [{group = 'gone', allow = ['service.*', 'file.*'], deny = ['service.stop']},
                {group = 'web', allow = ['service.*']}]",
        );
        let may = |web, action| {
            policy
                .decide(action, |rule| {
                    if rule.group == "web" {
                        web
                    } else {
                        Membership::Unknown
                    }
                })
                .is_ok()
        };

        assert!(
            may(Membership::Outsider, "file.write") && may(Membership::Member, "service.start")
        );
        assert!(
            !may(Membership::Outsider, "service.stop") && !may(Membership::Outsider, "user.create")
        );
        assert!(!may(Membership::Member, "file.write"));
    }

    #[test]
    fn under_any_rule_only_its_own_name_allows_a_program_of_ones_choice() {
        let may = |rule: &str, membership| {
            policy(&format!("rules = [{{group = 'a', {rule}}}]"))
                .decide("program.run", |_| membership)
                .is_ok()
        };

        assert!(
            !may("deny = ['service.stop']", Membership::Member)
                && !may("allow = ['*', 'p*']", Membership::Member)
        );
        assert!(!may("deny = ['service.stop']", Membership::Unknown));
        assert!(
            may("allow = ['program.run']", Membership::Member)
                && may("deny = ['*']", Membership::Outsider)
        );
    }

    #[test]
    fn one_line_switches_off_every_action_that_takes_a_command_line() {
        let policy = policy("command_lines = false");
        let names = actions().iter().map(|action| action.name);
        let mut refused: Vec<_> = names
            .filter(|name| policy.permit(name, &[]).is_err())
            .collect();
        refused.sort_unstable();
        assert_eq!(
            refused,
            [
                "container.run",
                "cron.add",
                "cron.change",
                "program.run",
                "timer.create",
                "unit.create",
                "unit.override",
            ]
        );
    }

    #[test]
    fn two_approvers_are_needed_only_above_the_chosen_risk() {
        let needs = |text| {
            [Risk::Low, Risk::Medium, Risk::High].map(|risk| policy(text).needs_two_approvers(risk))
        };
        assert_eq!(
            needs("two_approvers_above = 'medium'"),
            [false, false, true]
        );
        assert_eq!(needs(""), [false; 3]);
    }

    #[test]
    fn a_rule_that_could_never_apply_is_an_error() {
        let error = |text| policy(text).prepare().unwrap_err();
        assert!(
            error("rules = [{group = 'root', deny = ['Service.Stop']}]")
                .contains("the nearest is service.stop")
        );
        assert!(
            error("rules = [{group = 'no-such-group', deny = ['*']}]").contains("does not exist")
        );
        assert!(error("two_approvers_above = 'high'").contains("medium"));
    }
}
