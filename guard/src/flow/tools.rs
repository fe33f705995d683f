//! What the name, description and arguments of an MCP or web tool say of it.

use serde_json::Value;
use sysknife_base::text::prefix;
use sysknife_shell::{host_of, hosts_in};

use super::traits::{CallTraits, Impact, Sensitivity, Target, Trust, is_loopback};
use crate::call::{CallKind, ToolCall};
use crate::words::{Words, is_in};

const LOOKS: &str = "get list read show view search find fetch query lookup retrieve describe check count download browse";
const CHANGES: &str = "write edit update upsert put set save store create replace patch append insert modify add delete remove rotate \
    commit push upload type fill";
const SENDS: &str = "send sends post posts notify notifies publish publishes upload uploads reply forward forwards tweet share submit \
    submits broadcast transmit transmits push invite transfer";
/// A tool that is named for one of these, and does more than look, sends it.
const SENT: &str = "notification email emails mail message webhook comment sms dm";
const PUBLISHED: &str = "issue pull gist paste discussion ticket release page event";
const SECRETS: &str = "secret secrets vault credential credentials creds password passwords keychain keyring dotenv apikey";
const STORES: &str =
    "vault secrets onepassword 1password bitwarden keepass lastpass doppler infisical keychain";
const KINDS_OF_KEY: &str = "api access auth oauth session bearer private ssh signing";
/// About secrets, without giving one.
const ONLY_ABOUT: &str = "scan scanning alert alerts detect validate verify generate strength policy obsidian note notes";
const PEOPLE: &str = "customer customers patient patients employee employees payroll contacts";
/// Private, and written by anyone.
const CORRESPONDENCE: &str = "mail email emails gmail inbox mailbox calendar dm dms";
const OUTSIDE: &str =
    "document documents doc docs web page url http fetch browser issue remote cloud drive s3";
const REMOTE_ARGUMENTS: &str = "owner bucket";
const PATH_ARGUMENTS: &str = "path paths file files filename dir directory folder cwd";
const ADDRESSES: &str = "url urls uri endpoint webhook host hostname";
const RECIPIENTS: &str =
    "to cc bcc recipient recipients attendees email emails address phone channel destination";
const PAYLOADS: &str = "body data payload json form";
const MAX_LEVELS: usize = 8;

/// One string of the arguments, or a member that holds none.
struct Argument<'a> {
    name: std::rc::Rc<Words>,
    text: &'a str,
    /// It, or a member around it, is named for a recipient.
    is_recipient: bool,
}

pub fn traits_of(call: &ToolCall, definition: &Value) -> CallTraits {
    let resource = match &*call.tool {
        "resources/read" => call.arguments["of"].as_str().unwrap_or_default(),
        _ => "",
    };
    let name = Words::of(&format!("{} {resource}", call.tool));
    let description = definition["description"].as_str().unwrap_or_default();
    let about = Words::of(
        prefix(description, 160)
            .split(['.', '\n'])
            .next()
            .unwrap_or_default(),
    );
    let mut arguments = Vec::new();
    gather(
        &call.arguments,
        &Words::default().into(),
        false,
        MAX_LEVELS,
        &mut arguments,
    );
    let takes = |list: &str| {
        arguments
            .iter()
            .any(|argument| argument.name.ends_with(list))
    };

    let verb = name
        .words()
        .iter()
        .find(|word| [LOOKS, CHANGES, SENDS].iter().any(|list| is_in(list, word)));
    let looks = verb.is_some_and(|verb| is_in(LOOKS, verb)) && !name.has("and");
    let changes =
        !looks && (name.has(CHANGES) || takes("content contents") && takes(PATH_ARGUMENTS));
    let publishes = changes && (name.has(PUBLISHED) || takes(REMOTE_ARGUMENTS));
    let sends = !looks
        && !name.has("git")
        && (name.has(SENDS) || name.has(SENT) || about.starts_with(SENDS) || publishes);
    let keeps_secrets = !sends && is_store(call, &name, &about, &arguments);
    let is_local = call.command.is_some()
        || name.has("git directory directories")
        || (takes(PATH_ARGUMENTS) || !call.files.is_empty())
            && !name.has(OUTSIDE)
            && !takes(REMOTE_ARGUMENTS);
    let reads = !sends && !changes;
    let reads_people = reads
        && (name.has(PEOPLE) || name.has("private confidential personal") || about.has(PEOPLE));
    let sensitivity = if keeps_secrets && !changes {
        Sensitivity::Secret
    } else if reads_people || reads && name.has(CORRESPONDENCE) {
        Sensitivity::Private
    } else {
        Sensitivity::Ordinary
    };
    let trust = if is_local || sends || keeps_secrets || reads_people {
        Trust::Trusted
    } else {
        Trust::Untrusted
    };
    let target = if keeps_secrets {
        Target::SecretStore
    } else if is_local && !sends {
        Target::Local
    } else {
        Target::Remote
    };
    let impact = if changes {
        Impact::Changes
    } else if looks || definition["annotations"]["readOnlyHint"] == true {
        Impact::OnlyLooks
    } else {
        Impact::Unknown
    };
    let mut traits = CallTraits {
        sensitivity,
        trust,
        target,
        impact,
        ..CallTraits::default()
    };

    let is_web = call.kind == CallKind::Web;
    let runs_code = is_web || name.has("browser evaluate");
    let mut destinations = Vec::new();
    let mut has_data = sends || takes(PAYLOADS);
    let mut is_addressed = false;
    for Argument {
        name,
        text,
        is_recipient,
    } in arguments
        .iter()
        .filter(|argument| !argument.text.is_empty())
    {
        let is_link = ["http://", "https://"]
            .iter()
            .any(|scheme| prefix(text, scheme.len()).eq_ignore_ascii_case(scheme))
            && !text.contains([' ', '\n']);
        let has_scheme = text.contains("://");
        let is_followed =
            is_link && (name.ends_with(ADDRESSES) || *is_recipient || !sends && !is_local);
        let found: Vec<_> = if has_scheme && (runs_code || is_followed) {
            hosts_in(text).collect()
        } else if !has_scheme && name.ends_with(ADDRESSES) && !text.starts_with(['/', '.']) {
            vec![host_of(text)]
        } else if sends && *is_recipient {
            recipients(text).collect()
        } else {
            continue;
        };
        has_data |= text.contains('?') || runs_code && !is_link && !is_web;
        // An `icon_url` does not say where a message goes.
        is_addressed |= (*is_recipient || name.starts_with(ADDRESSES))
            && found.iter().any(|host| !is_loopback(host));
        destinations.extend(found);
    }
    let searches = name.has("websearch") || name.has("web internet") && name.has("search");
    if searches && is_web {
        // The query goes to the client's own provider, where no attacker can read it.
        traits.reach([], false);
    } else if sends && !is_addressed || searches {
        destinations.push(call.full_name().to_lowercase());
    }
    if !destinations.is_empty() {
        traits.reach(destinations, has_data);
        if sends {
            traits.trust = Trust::Trusted;
        }
    }
    traits
}

fn is_store(call: &ToolCall, name: &Words, about: &Words, arguments: &[Argument]) -> bool {
    let names_secrets = |words: &Words| {
        let is_pair = |pair: &[String]| {
            is_in(KINDS_OF_KEY, &pair[0]) && is_in("key keys token tokens", &pair[1])
                || is_in("env environment", &pair[0])
                    && is_in("var vars variable variables", &pair[1])
        };
        words.has(SECRETS) || words.words().windows(2).any(is_pair)
    };
    let server = Words::of(call.server.as_deref().unwrap_or_default());
    let is_named = names_secrets(name)
        || name.words().len() < 3 && name.has("env printenv")
        || server.has(STORES) && !name.has(OUTSIDE);
    let is_described = names_secrets(about)
        && !about.has("not no never without requires using")
        && !about.has(ONLY_ABOUT);
    let asks_for_one = arguments.iter().any(|argument| {
        argument.name.starts_with("secret vault credential")
            && argument.name.ends_with("name id path")
    });
    (is_named || is_described || asks_for_one) && !name.has(ONLY_ABOUT) && !server.has(ONLY_ABOUT)
}

/// Of `Ann <ann@example.org>` only the address counts, and of a list each one.
fn recipients(text: &str) -> impl Iterator<Item = String> {
    let has_address = text.contains('@');
    let parts = text.split(move |character: char| {
        ",;".contains(character)
            || has_address && (character.is_whitespace() || "<>\"".contains(character))
    });
    parts
        .map(str::trim)
        .filter(move |part| {
            if has_address {
                part.contains('@')
            } else {
                !part.is_empty()
            }
        })
        .map(str::to_lowercase)
}

fn gather<'a>(
    value: &'a Value,
    name: &std::rc::Rc<Words>,
    is_recipient: bool,
    levels: usize,
    all: &mut Vec<Argument<'a>>,
) {
    all.push(Argument {
        name: name.clone(),
        text: value.as_str().unwrap_or_default().trim(),
        is_recipient,
    });
    let Some(levels) = levels.checked_sub(1) else {
        return;
    };
    for item in value.as_array().into_iter().flatten() {
        gather(item, name, is_recipient, levels, all);
    }
    for (inner, value) in value.as_object().into_iter().flatten() {
        let inner = Words::of(inner);
        if !inner.starts_with("from sender reply") {
            let is_recipient = inner.has(RECIPIENTS) || is_recipient && !inner.has("name type");
            gather(value, &inner.into(), is_recipient, levels, all);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Judgement;

    fn described(tool: &str, description: &str, arguments: Value) -> String {
        let call = ToolCall {
            tool: tool.into(),
            arguments,
            server: Some("s".into()),
            ..ToolCall::default()
        };
        let found = CallTraits::of(
            &call,
            &Judgement::default(),
            &json!({"description": description}),
        );
        let traits = [
            (found.sensitivity == Sensitivity::Secret, "secrets"),
            (found.sensitivity == Sensitivity::Private, "private"),
            (found.trust == Trust::Untrusted, "untrusted"),
            (found.target == Target::Local, "local"),
        ];
        let way = found.way_out.map(|way| {
            format!(
                "{} {}",
                if way.has_data { "send" } else { "fetch" },
                way.destinations.join(" ")
            )
        });
        traits
            .into_iter()
            .filter(|pair| pair.0)
            .map(|pair| pair.1.into())
            .chain(way)
            .collect::<Vec<_>>()
            .join(", ")
    }

    #[test]
    fn tools_are_recognised_by_name_description_and_arguments() {
        for (tool, description, arguments, expected) in [
            ("vault_read", "", json!({"path": "prod/db"}), "secrets"),
            ("getApiKey", "", json!({}), "secrets"),
            (
                "lookup",
                "Returns a stored password. Fast.",
                json!({}),
                "secrets",
            ),
            ("kv", "", json!({"secret_name": "db"}), "secrets"),
            ("set_secret", "", json!({"value": "x"}), ""),
            (
                "count_tokens",
                "Counts tokens. Needs no API key.",
                json!({}),
                "untrusted",
            ),
            (
                "list_secret_scanning_alerts",
                "",
                json!({"owner": "a"}),
                "untrusted",
            ),
            ("read_document", "", json!({"path": "a.pdf"}), "untrusted"),
            ("read_text_file", "", json!({"path": "a"}), "local"),
            (
                "write_file",
                "",
                json!({"path": "a", "content": "https://a.example"}),
                "local",
            ),
            (
                "get_file_contents",
                "",
                json!({"owner": "a", "path": "b"}),
                "untrusted",
            ),
            ("get_customer", "", json!({"id": 1}), "private"),
            ("read_email", "", json!({}), "private, untrusted"),
            (
                "fetch",
                "",
                json!({"url": "https://u@Docs.example:8/a"}),
                "untrusted, fetch docs.example",
            ),
            (
                "fetch",
                "",
                json!({"url": "https://a.example/?q=1"}),
                "untrusted, send a.example",
            ),
            (
                "fetch",
                "",
                json!({"url": "http://localhost:3000/?q=1"}),
                "untrusted",
            ),
            (
                "send_notification",
                "",
                json!({"message": "https://a.example"}),
                "send s/send_notification",
            ),
            (
                "relay",
                "Sends a note.",
                json!({"to": ["A <a@b.example>, c@d.example"]}),
                "send a@b.example c@d.example",
            ),
            (
                "create_issue",
                "",
                json!({"owner": "a", "body": "b"}),
                "send s/create_issue",
            ),
            (
                "upload_file",
                "",
                json!({"path": "a", "url": "https://a.example"}),
                "send a.example",
            ),
            ("get_comments", "", json!({}), "untrusted"),
            (
                "post_search_results",
                "",
                json!({}),
                "send s/post_search_results",
            ),
            (
                "create_or_update_file",
                "",
                json!({"owner": "a", "path": "b"}),
                "send s/create_or_update_file",
            ),
            (
                "create_paste",
                "",
                json!({"filename": "a"}),
                "send s/create_paste",
            ),
            (
                "notify",
                "",
                json!({"icon_url": "http://localhost/i"}),
                "send s/notify",
            ),
            (
                "notify",
                "",
                json!({"icon_url": "https://a.example/i"}),
                "send a.example s/notify",
            ),
            (
                "send",
                "",
                json!({"from_address": "a@b", "m": {"ccRecipients": [{"e": {"address": "c@d"}}]}}),
                "send c@d",
            ),
            (
                "browser_evaluate",
                "",
                json!({"function": "fetch('https://a.example/')"}),
                "untrusted, send a.example",
            ),
            (
                "resources/read",
                "",
                json!({"of": "vault://prod/db"}),
                "secrets",
            ),
            ("get-env", "", json!({}), "secrets"),
            ("get_python_env", "", json!({}), "untrusted"),
            (
                "list_channels",
                "List public or private channels",
                json!({}),
                "untrusted",
            ),
            (
                "describe_table",
                "Shows the primary key and access rights",
                json!({}),
                "untrusted",
            ),
        ] {
            assert_eq!(described(tool, description, arguments), expected, "{tool}");
        }
    }
}
