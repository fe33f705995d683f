//! Finding an action from a name that is nearly right, or from a few words.

mod ranking;

use self::ranking::{Entry, Match};
use crate::{Action, Refusal, Result, actions, text};

/// In a name that is nearly right, its letters count for about as much as one word.
const SPELLING_WEIGHT: f64 = 6.0;

/// The action with exactly this name, or a refusal that describes the nearest one.
pub fn find(name: &str) -> Result<&'static Action> {
    if let Some(action) = actions().iter().find(|action| action.name == name) {
        return Ok(action);
    }
    let name = text::clipped(name, 80);
    let closeness = |(action, found): (&'static Action, Match)| {
        let spelling = strsim::normalized_levenshtein(action.name, &name);
        (found.score + SPELLING_WEIGHT * spelling, action)
    };
    let matches = actions().iter().zip(ranking::matches(&entries(), &name));
    let mut ranked: Vec<_> = matches.map(closeness).collect();
    ranked.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    let [nearest, second, third] = [0, 1, 2].map(|place| ranked[place].1);
    Err(nearest.explained(Refusal::invalid(
        format!(
            "there is no action {}; the nearest is {}",
            text::word(&name),
            nearest.name
        ),
        format!(
            "or try {} or {}; `actions` lists them all, and none runs a shell command",
            second.name, third.name
        ),
    )))
}

/// The few actions that fit `query`, best first, or none. An empty query gives all, and a domain's name all of its own.
pub fn search(query: &str) -> Vec<&'static Action> {
    let query = text::prefix(query, 200).trim().to_lowercase();
    if query.is_empty() {
        return actions().iter().collect();
    }
    let domain = format!("{}.", query.trim_end_matches(['.', '*']));
    let is_in_domain = |action: &&Action| action.name.starts_with(&domain);
    let mut found: Vec<_> = actions().iter().filter(is_in_domain).collect();
    for index in ranking::best(&entries(), &query) {
        if !is_in_domain(&&actions()[index]) {
            found.push(&actions()[index]);
        }
    }
    found
}

fn entries() -> Vec<Entry<'static>> {
    let entry = |action: &'static Action| Entry {
        name: action.name,
        description: action.description(),
        is_read: action.kind() == crate::Kind::Read,
    };
    actions().iter().map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_name_leads_to_the_one_that_was_meant() {
        for (asked, meant) in [
            ("package.instal", "package.install"),
            ("apt.install", "package.install"),
            ("install_package", "package.install"),
            ("systemctl.restart", "service.restart"),
            ("file.wirte", "file.write"),
            ("File.Remove", "file.delete"),
            ("user.add", "user.create"),
            ("apt.refresh", "package.refresh"),
            ("sytem.info", "system.info"),
        ] {
            let refusal = find(asked).err().unwrap();
            assert_eq!(refusal.extra.nearest.as_deref(), Some(meant), "{asked}");
            assert_eq!(
                refusal.extra.schema.as_ref(),
                Some(find(meant).unwrap().schema())
            );
        }
    }

    fn names(query: &str) -> Vec<&'static str> {
        search(query).iter().map(|action| action.name).collect()
    }

    #[test]
    fn a_query_in_plain_words_gives_a_few_actions_with_the_right_one_first() {
        for (query, meant) in [
            ("restart a service", "service.restart"),
            ("listening ports", "network.ports"),
            ("How do I install htop?", "package.install"),
            ("chmod", "file.permissions"),
            ("turn off the firewall", "firewall.disable"),
            ("add a new employee", "user.create"),
            ("firewal status", "firewall.status"),
            ("is nginx running", "service.status"),
            ("edit crontab", "cron.change"),
            ("run sql", "program.run"),
            ("dmesg", "kernel.log"),
            ("who holds the dpkg lock", "process.open_files"),
            ("trust our company's CA", "authority.trust"),
            ("forward port 80 to 8080", "firewall.forward"),
        ] {
            let found = names(query);
            assert_eq!(found.first(), Some(&meant), "{query}: {found:?}");
            assert!(found.len() <= 5, "{query}: {found:?}");
        }
    }

    #[test]
    fn a_query_about_something_else_gives_nothing() {
        for query in [
            "zebra",
            "make me a coffee",
            "send an email",
            "write a poem",
            "???",
        ] {
            assert_eq!(names(query), [""; 0], "{query}");
        }
    }

    #[test]
    fn the_list_of_words_names_only_actions_and_domains_that_exist() {
        let lines = include_str!("search/words.txt").lines();
        let keys = lines.filter_map(|line| Some(line.split_once(':')?.0));
        for key in keys.filter(|key| key.contains('.') && !key.starts_with(['#', '*'])) {
            let is_named = |action: &Action| match key.strip_suffix('*') {
                Some(domain) => action.name.starts_with(domain),
                None => action.name == key,
            };
            assert!(actions().iter().any(is_named), "{key}");
        }
    }

    #[test]
    fn no_query_lists_everything_and_a_domain_all_of_its_own() {
        assert_eq!(search(" ").len(), actions().len());
        let all = actions().iter().map(|action| action.name);
        let packages: Vec<_> = all.filter(|name| name.starts_with("package.")).collect();
        assert!(names("package").starts_with(&packages));
    }
}
