//! Where a command reaches over the network, and whether it takes anything there.

use super::program::Invocation;
use crate::Effect;
use crate::program::Reach;
use crate::value::{has_unknown, shown};

/// Stands for a host that the command's words do not give away.
pub const UNKNOWN_HOST: &str = "…";
const MAX_HOSTS: usize = 16;
/// With none of [`DATA_OPTIONS`], these only ask for something.
const FETCHERS: &str =
    "curl wget aria2c fetch lynx w3m links dig nslookup host ping whois .get .urlopen .urlretrieve";
const DATA_OPTIONS: [&str; 6] = ["data", "form", "upload", "json", "post", "body"];
/// These send the traffic elsewhere than the address says.
const DETOURS: &str =
    "x K J proxy preproxy socks4 socks5 socks5-hostname resolve connect-to config input-file";

/// The host of each `scheme://` in `text`.
pub fn hosts_in(text: &str) -> impl Iterator<Item = String> {
    text.match_indices("://")
        .take(MAX_HOSTS + 1)
        .filter(|(at, _)| !text[..*at].ends_with("file"))
        .map(|(at, _)| host_of(&text[at + 3..]))
}

/// `address` starts with `[user@]host[:port]`.
pub fn host_of(address: &str) -> String {
    let authority = address
        .split(['/', '?', '#', ' ', '\n', '"', '\'', ')'])
        .next()
        .unwrap_or_default();
    let host = authority.rsplit('@').next().unwrap_or_default();
    let without_port = match host.strip_prefix('[') {
        Some(ipv6) => ipv6.split(']').next(),
        None => host.split(':').next(),
    };
    let host = without_port.unwrap_or_default();
    // Parsers disagree on which side of a backslash the host is.
    let is_plain = !host.is_empty()
        && host.len() < 256
        && !authority.contains('\\')
        && !has_unknown(authority);
    if is_plain {
        host.trim_end_matches('.').to_lowercase()
    } else {
        UNKNOWN_HOST.into()
    }
}

pub(super) fn unknown() -> Effect {
    Effect::Network {
        hosts: vec![UNKNOWN_HOST.into()],
        has_data: true,
    }
}

/// For a program that takes its destination from its words.
pub(super) fn named(call: &Invocation, has_input: bool) -> Effect {
    let program = call.words[0].text.rsplit('/').next().unwrap_or_default();
    let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let mut hosts: Vec<_> = call
        .words
        .iter()
        .flat_map(|word| hosts_in(&word.text))
        .collect();
    let mut operands = call
        .arguments
        .operands
        .iter()
        .map(|operand| &*operand.word.text)
        .filter(|operand| !operand.contains("://"));
    let is_remote_path = |operand: &&str| {
        operand
            .split('/')
            .next()
            .is_some_and(|first| first.contains(':'))
    };
    let is_address = |operand: &&str| {
        has_unknown(operand)
            || operand.starts_with("localhost")
            || !operand.starts_with(['.', '/']) && operand.contains('.')
    };
    match program {
        "ssh" | "autossh" | "mosh" | "rsh" => hosts.extend(operands.next().map(host_of)),
        "mail" | "mailx" | "mutt" | "sendmail" => hosts.extend(operands.map(shown)),
        "gh" | "aws" | "gsutil" | "gcloud" | "rclone" => {}
        _ if call.reaches(Reach::RemotePaths) => {
            hosts.extend(operands.filter(is_remote_path).map(host_of))
        }
        _ => hosts.extend(operands.filter(is_address).map(host_of)),
    }
    let flags = || call.arguments.flags.iter().map(|flag| flag.name);
    if hosts.is_empty() {
        hosts.push(program.into());
    }
    if flags().any(|flag| is_in(DETOURS, flag)) {
        hosts.push(UNKNOWN_HOST.into());
    }
    let has_data = has_input
        || !is_in(FETCHERS, program)
        || flags().any(|flag| {
            is_in("d F T", flag) || DATA_OPTIONS.iter().any(|start| flag.starts_with(start))
        })
        || call
            .words
            .iter()
            .any(|word| has_unknown(&word.text) || word.text.contains('?'));
    Effect::Network {
        hosts: limited(hosts),
        has_data,
    }
}

/// For a program that talks to the project's own remotes and registries, unless its words name another.
pub(super) fn configured(call: &Invocation, has_data: bool) -> Effect {
    let mut hosts = Vec::new();
    for word in call.words {
        // A link in a message is not where the message goes.
        if word.text.contains([' ', '\n']) {
            continue;
        }
        if let Some((login, _)) = word.text.split_once(':')
            && login.contains('@')
            && login.contains('.')
            && !login.contains('/')
        {
            hosts.push(host_of(login));
        }
        hosts.extend(hosts_in(&word.text));
    }
    Effect::Network {
        hosts: limited(hosts),
        has_data,
    }
}

fn limited(mut hosts: Vec<String>) -> Vec<String> {
    if hosts.len() > MAX_HOSTS {
        hosts.truncate(MAX_HOSTS);
        hosts.push(UNKNOWN_HOST.into());
    }
    hosts
}
