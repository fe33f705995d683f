//! Finding an action from a name that is nearly right, or from a few words.

use crate::{Action, Refusal, Result, actions, text};

/// What people and models call things, and the catalogue's word for it.
const SYNONYMS: [(&str, &[&str]); 14] = [
    (
        "package",
        &["apt", "dnf", "pacman", "yum", "pkg", "packages", "dpkg"],
    ),
    (
        "service",
        &["systemctl", "systemd", "unit", "daemon", "services"],
    ),
    (
        "firewall",
        &["ufw", "nft", "nftables", "iptables", "firewalld"],
    ),
    ("journal", &["log", "logs", "journalctl"]),
    ("file", &["fs", "files"]),
    ("directory", &["mkdir", "dir", "folder"]),
    ("delete", &["rm", "remove", "unlink", "del"]),
    ("remove", &["uninstall", "purge", "delete"]),
    ("create", &["add", "new", "useradd", "adduser"]),
    ("replace", &["edit", "patch"]),
    ("read", &["cat", "get"]),
    ("refresh", &["update"]),
    ("allow", &["open"]),
    ("list", &["ls", "ps"]),
];

/// The action with exactly this name, or a refusal that describes the nearest one.
pub fn find(name: &str) -> Result<&'static Action> {
    if let Some(action) = actions().iter().find(|action| action.name == name) {
        return Ok(action);
    }
    let name = text::clipped(name, 80);
    let closeness = |action: &Action| {
        relevance(action, &name) + 3.0 * strsim::normalized_levenshtein(action.name, &name)
    };
    let mut ranked: Vec<_> = actions()
        .iter()
        .map(|action| (closeness(action), action))
        .collect();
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

/// The actions that fit `query`, best first; all of them for an empty one.
pub fn search(query: &str) -> Vec<&'static Action> {
    let query = text::prefix(query, 200);
    let scored = actions()
        .iter()
        .map(|action| (relevance(action, query), action));
    let mut found: Vec<_> = scored
        .filter(|(score, _)| *score > 0.0 || words(query).is_empty())
        .collect();
    found.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    found.into_iter().map(|(_, action)| action).collect()
}

fn relevance(action: &Action, query: &str) -> f64 {
    let name = words(action.name);
    let description = words(action.description());
    let means = |asked: &str, word: &str| {
        SYNONYMS
            .iter()
            .any(|(known, others)| *known == word && others.contains(&asked))
    };
    let resembles = |asked: &str, word: &str| {
        asked.len() > 2 && (word.starts_with(asked) || strsim::jaro(asked, word) > 0.9)
    };
    let mut score = 0.0;
    for asked in &words(query) {
        if name.contains(asked) {
            score += 2.0;
        } else if name
            .iter()
            .any(|word| means(asked, word) || resembles(asked, word))
        {
            score += 1.8;
        } else if asked.len() > 3 && description.iter().any(|word| word.starts_with(asked)) {
            score += 0.5;
        }
    }
    score
}

fn words(text: &str) -> Vec<String> {
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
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

    #[test]
    fn a_query_in_plain_words_puts_the_right_action_first() {
        for (query, meant) in [
            ("restart a service", "service.restart"),
            ("listening ports", "network.ports"),
        ] {
            assert_eq!(search(query)[0].name, meant);
        }
        assert!(search("zebra").is_empty());
    }
}
