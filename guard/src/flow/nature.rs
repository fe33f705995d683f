//! What a call is to an attacker: a source of outside text, a source of private data, or a way out.

use serde_json::Value;
use sysknife_catalogue::text::{clipped, prefix};
use sysknife_shell::{Effect, UNKNOWN_HOST, host_of, hosts_in};

use crate::words::Words;
use crate::{Call, Judgement};

const LOOKS: &str =
    "get list read show view search find fetch query lookup retrieve describe check count download browse";
const CHANGES: &str =
    "write edit update put set save store create replace patch append insert modify add delete remove rotate";
const SENDS: &str = "send sends post posts notify notifies notification publish publishes upload uploads email emails mail reply \
    forward forwards tweet webhook share comment sms submit submits broadcast transmit transmits push invite transfer";
const PUBLISHED: &str = "issue pull gist discussion ticket message release page";
const SECRETS: &str =
    "secret secrets vault credential credentials creds password passwords keychain keyring env dotenv apikey";
const KEYS: &str = "key keys token tokens";
const KINDS_OF_KEY: &str = "api access auth oauth session bearer private ssh signing";
/// About secrets, without giving one.
const ONLY_ABOUT: &str =
    "scan scanning alert alerts detect validate verify generate strength policy obsidian note notes";
const PRIVATE: &str =
    "customer customers patient patients employee employees payroll contacts private confidential personal";
/// Private, and written by anyone.
const CORRESPONDENCE: &str = "mail email emails gmail inbox mailbox calendar dm dms";
const OUTSIDE: &str = "document documents doc docs web page url http fetch browser issue remote cloud drive s3";
const REMOTE_ARGUMENTS: &str = "owner bucket";
const PATH_ARGUMENTS: &str = "path paths file files filename dir directory folder cwd";
const ADDRESSES: &str = "url urls uri endpoint webhook host hostname";
const RECIPIENTS: &str = "to cc bcc recipient recipients email emails address phone channel destination";
const PAYLOADS: &str = "body data payload json form";
const SECRET_RULES: [&str; 3] = ["secrets.read", "secrets.print", "secrets.from-history"];
const MOST_DESTINATIONS: usize = 32;

#[derive(Default)]
pub struct Nature {
    pub reads_secrets: bool,
    pub reads_private: bool,
    /// Its result holds text from outside this machine and project.
    pub is_untrusted: bool,
    /// It works on this machine's files, or runs a command.
    pub is_local: bool,
    /// It is a store of secrets, so they are given to it unmasked.
    pub keeps_secrets: bool,
    pub changes: bool,
    /// Making it twice does no harm.
    pub only_looks: bool,
    pub way_out: Option<WayOut>,
}

#[derive(Default)]
pub struct WayOut {
    /// Hosts, addresses, or the tool itself. None for the project's own remotes.
    pub destinations: Vec<String>,
    /// It does more than ask for a page.
    pub has_data: bool,
}

impl Nature {
    /// `definition` is the tool as its server lists it, or null.
    pub fn of(call: &Call, judgement: &Judgement, definition: &Value) -> Self {
        let mut nature = match call.server.is_some() || call.is_web {
            true => Self::of_tool(call, definition).with(judgement),
            false => Self::of_effects(judgement),
        };
        nature.changes |= call.command.is_some();
        nature.only_looks &= call.command.is_none();
        nature
    }

    pub fn of_effects(judgement: &Judgement) -> Self {
        Self { is_local: true, ..Self::default() }.with(judgement)
    }

    fn with(self, judgement: &Judgement) -> Self {
        let mut nature = self;
        nature.reads_secrets |= judgement.findings.iter().any(|it| SECRET_RULES.contains(&&*it.rule));
        for effect in &judgement.effects {
            match effect {
                Effect::File { access, .. } if access.changes() => (nature.changes, nature.only_looks) = (true, false),
                Effect::File { path, .. } => nature.is_untrusted |= path.contains("/Downloads/"),
                Effect::Network { hosts, has_data } => nature.reach(hosts.iter().cloned(), *has_data),
            }
        }
        nature
    }

    fn of_tool(call: &Call, definition: &Value) -> Self {
        let name = Words::of(&call.tool);
        let description = definition["description"].as_str().unwrap_or_default();
        let about = Words::of(prefix(description, 160).split(['.', '\n']).next().unwrap_or_default());
        let arguments: Vec<_> = named_values(&call.arguments).collect();
        let takes = |list: &str| arguments.iter().any(|(name, _)| name.ends_with(list));

        let looks = name.has(LOOKS) && !name.has(CHANGES) && !name.has("send upload publish and");
        let is_local = call.command.is_some()
            || name.has("git directory directories")
            || (takes(PATH_ARGUMENTS) || !call.files.is_empty()) && !name.has(OUTSIDE) && !takes(REMOTE_ARGUMENTS);
        let sends = !looks
            && !name.has("git")
            && (name.has(SENDS) || name.has(CHANGES) && name.has(PUBLISHED) || about.starts_with(SENDS));
        let names_secrets =
            |it: &Words| (it.has(SECRETS) || it.has(KEYS) && it.has(KINDS_OF_KEY)) && !it.has(ONLY_ABOUT);
        let is_described_so = names_secrets(&about) && !about.has("not no never without requires using");
        let asks_for_one =
            arguments.iter().any(|(it, _)| it.starts_with("secret vault credential") && it.ends_with("name id path"));
        let keeps_secrets = !sends && (names_secrets(&name) || is_described_so || asks_for_one);
        let changes = name.has(CHANGES) && !name.starts_with(LOOKS);
        let reads = |list| !sends && !changes && (name.has(list) || about.has(list));
        let mut nature = Self {
            reads_secrets: keeps_secrets && !changes,
            reads_private: reads(PRIVATE) || reads(CORRESPONDENCE) && name.has(CORRESPONDENCE),
            is_untrusted: !is_local && !sends && !keeps_secrets && !reads(PRIVATE),
            is_local: is_local && !sends && !keeps_secrets,
            only_looks: looks || definition["annotations"]["readOnlyHint"] == true,
            way_out: None,
            keeps_secrets,
            changes,
        };

        let mut destinations = Vec::new();
        let mut has_data = sends || takes(PAYLOADS);
        for (argument, text) in arguments.iter().flat_map(|(name, it)| texts(it).map(move |text| (name, text.trim()))) {
            let is_link = ["http://", "https://"].iter().any(|it| prefix(text, it.len()).eq_ignore_ascii_case(it))
                && !text.contains([' ', '\n']);
            if argument.ends_with(ADDRESSES) && !argument.has("of")
                || is_link && !sends && !is_local
                || call.is_web && text.contains("://")
            {
                let is_other_scheme = text.contains("://") && !text.to_lowercase().contains("http") && !sends;
                match text.contains("://") {
                    _ if is_other_scheme || text.is_empty() || text.starts_with(['/', '.']) => continue,
                    true => destinations.extend(hosts_in(text)),
                    false => destinations.push(host_of(text)),
                }
                has_data |= text.contains('?');
            } else if sends && argument.has(RECIPIENTS) {
                // Of `Ann <ann@example.org>` only the address counts, and of a list each one.
                let has_address = text.contains('@');
                let recipients = text
                    .split(|it: char| ",;".contains(it) || has_address && (it.is_whitespace() || "<>\"".contains(it)));
                let recipients =
                    recipients.map(str::trim).filter(|it| if has_address { it.contains('@') } else { !it.is_empty() });
                destinations.extend(recipients.map(|it| {
                    if it.contains("://") { host_of(it.split("://").nth(1).unwrap_or(it)) } else { it.to_lowercase() }
                }));
            }
        }
        let is_search = name.has("web internet") && name.has("search");
        if destinations.is_empty() && (sends || is_search) {
            destinations.push(call.full_name().to_lowercase());
        }
        if !destinations.is_empty() {
            nature.reach(destinations, has_data);
            nature.is_untrusted &= !sends;
        }
        nature
    }

    fn reach(&mut self, destinations: impl IntoIterator<Item = String>, has_data: bool) {
        let (mut destinations, mut is_named) = (destinations.into_iter().peekable(), false);
        while destinations.next_if(|it| is_loopback(it)).is_some() {
            is_named = true;
        }
        if is_named && destinations.peek().is_none() {
            return;
        }
        let way = self.way_out.get_or_insert_default();
        way.has_data |= has_data;
        self.is_untrusted |= !has_data || destinations.peek().is_some();
        for destination in destinations.filter(|it| !is_loopback(it)) {
            let destination = if way.destinations.len() < MOST_DESTINATIONS {
                clipped(&destination, 255)
            } else {
                UNKNOWN_HOST.into()
            };
            if !way.destinations.contains(&destination) {
                way.destinations.push(destination);
            }
        }
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|it| it.is_loopback() || it.is_unspecified())
}

/// The arguments, and the members of those that are objects or lists of them.
fn named_values(arguments: &Value) -> impl Iterator<Item = (Words, &Value)> {
    let outer = || arguments.as_object().into_iter().flatten();
    let inner = outer().flat_map(|(_, it)| items(it)).filter_map(Value::as_object).flatten();
    outer().chain(inner).map(|(name, value)| (Words::of(name), value))
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    items(value).iter().filter_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn described(tool: &str, description: &str, arguments: Value) -> String {
        let call = Call { tool: tool.into(), arguments, server: Some("s".into()), ..Call::default() };
        let it = Nature::of(&call, &Judgement::default(), &json!({"description": description}));
        let traits = [
            (it.reads_secrets, "secrets"),
            (it.reads_private, "private"),
            (it.is_untrusted, "untrusted"),
            (it.is_local, "local"),
        ];
        let way = it
            .way_out
            .map(|it| format!("{} {}", if it.has_data { "send" } else { "fetch" }, it.destinations.join(" ")));
        traits.into_iter().filter(|it| it.0).map(|it| it.1.into()).chain(way).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn tools_are_recognised_by_name_description_and_arguments() {
        for (tool, description, arguments, nature) in [
            ("vault_read", "", json!({"path": "prod/db"}), "secrets"),
            ("getApiKey", "", json!({}), "secrets"),
            ("lookup", "Returns a stored password. Fast.", json!({}), "secrets"),
            ("kv", "", json!({"secret_name": "db"}), "secrets"),
            ("set_secret", "", json!({"value": "x"}), ""),
            ("count_tokens", "Counts tokens. Needs no API key.", json!({}), "untrusted"),
            ("list_secret_scanning_alerts", "", json!({"owner": "a"}), "untrusted"),
            ("read_document", "", json!({"path": "a.pdf"}), "untrusted"),
            ("read_text_file", "", json!({"path": "a"}), "local"),
            ("write_file", "", json!({"path": "a", "content": "https://a.example"}), "local"),
            ("get_file_contents", "", json!({"owner": "a", "path": "b"}), "untrusted"),
            ("get_customer", "", json!({"id": 1}), "private"),
            ("read_email", "", json!({}), "private, untrusted"),
            ("fetch", "", json!({"url": "https://u@Docs.example:8/a"}), "untrusted, fetch docs.example"),
            ("fetch", "", json!({"url": "https://a.example/?q=1"}), "untrusted, send a.example"),
            ("fetch", "", json!({"url": "http://localhost:3000/?q=1"}), "untrusted"),
            ("send_notification", "", json!({"message": "https://a.example"}), "send s/send_notification"),
            ("relay", "Sends a note.", json!({"to": ["A <a@b.example>, c@d.example"]}), "send a@b.example c@d.example"),
            ("create_issue", "", json!({"owner": "a", "body": "b"}), "send s/create_issue"),
            ("upload_file", "", json!({"path": "a", "url": "https://a.example"}), "send a.example"),
            ("get_comments", "", json!({}), "untrusted"),
        ] {
            assert_eq!(described(tool, description, arguments), nature, "{tool}");
        }
    }
}
