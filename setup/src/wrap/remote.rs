//! A server with an address, as a command that starts the proxy. What may be secret goes through the environment,
//! because every user can read a command line.

use serde_json::{Map, Value, json};

use super::entry::{Dialect, Entry, Proxied, proxy_words};
use crate::Launch;

/// In the order in which Gemini CLI prefers them.
const ADDRESSES: [&str; 3] = ["httpUrl", "url", "serverUrl"];
const HEADERS: [&str; 2] = ["headers", "http_headers"];
/// With one of these the client obtains the credentials itself.
const LOGINS: [&str; 8] = [
    "oauth",
    "auth",
    "authProviderType",
    "oauth_resource",
    "scopes",
    "requiresOAuth",
    "headersHelper",
    "apiKey",
];
/// They are about the transport, so some clients refuse them beside a command.
const TRANSPORT: [&str; 7] = [
    "type",
    "transport",
    "transportType",
    "command",
    "args",
    "bearer_token_env_var",
    "env_http_headers",
];

const URL_VARIABLE: &str = "SYSKNIFE_URL";
const HEADER_PREFIX: &str = "SYSKNIFE_HEADER_";
/// The fields that made way, as JSON, with `true` for the address and the headers. An entry that was added after the
/// backup can be undone only from itself, and `env` is the one place where every client allows more.
const UNDO_VARIABLE: &str = "SYSKNIFE_UNDO";

/// Its key and its value.
pub fn address(fields: &Map<String, Value>) -> Option<(&'static str, &str)> {
    ADDRESSES.into_iter().find_map(|key| {
        Some((
            key,
            fields.get(key)?.as_str().filter(|url| !url.is_empty())?,
        ))
    })
}

fn env_key(entry: &Entry) -> &'static str {
    if entry.dialect == Dialect::OpenCode {
        "environment"
    } else {
        "env"
    }
}

pub fn wrap(entry: &mut Entry, launch: &Launch, is_wished: bool) -> Result<(), &'static str> {
    let (address_key, url) = address(&entry.fields).expect("it is remote");
    let has_login = |key: &&str| {
        !matches!(entry.field(key), Value::Null | Value::Bool(false))
            && entry.field(key)["enabled"] != false
    };
    if LOGINS.iter().any(has_login) {
        return Err(
            "it is remote, and its client logs in with settings of its own; remove them, and pass them to `sysknife login`",
        );
    }
    if url.starts_with("ws")
        || ADDRESSES
            .iter()
            .filter(|key| entry.fields.contains_key(**key))
            .count()
            > 1
    {
        return Err("it is remote, and has no single HTTP address");
    }
    if !is_wished {
        return Err(
            "it is remote; `wrap-config --remote` wraps it, and if it needs OAuth you then sign in again",
        );
    }
    let mut words = proxy_words(launch, &entry.name);
    let mut env = Map::new();
    let mut undo = Map::new();
    let may_be_secret = url.contains(['?', '@', '$', '{']);
    if may_be_secret {
        env.insert(URL_VARIABLE.into(), url.into());
    }
    words.extend([
        json!("--url"),
        if may_be_secret {
            json!(format!("${{{URL_VARIABLE}}}"))
        } else {
            json!(url)
        },
    ]);
    undo.insert(address_key.into(), true.into());

    let mut headers = Vec::new();
    if let Some(key) = HEADERS.into_iter().find(|key| !entry.field(key).is_null()) {
        for (at, (name, value)) in entry
            .field(key)
            .as_object()
            .ok_or("its headers are not listed by name")?
            .iter()
            .enumerate()
        {
            let variable = format!("{HEADER_PREFIX}{}", at + 1);
            headers.push(format!("{name}: ${{{variable}}}"));
            env.insert(
                variable,
                value
                    .as_str()
                    .ok_or("one of its headers is not a string")?
                    .into(),
            );
        }
        undo.insert(key.into(), true.into());
    }
    // Codex names variables of its own environment, and hands a server only those in `env_vars`.
    let bearer = entry
        .field("bearer_token_env_var")
        .as_str()
        .map(|variable| ("Authorization: Bearer".into(), variable));
    let named = entry
        .field("env_http_headers")
        .as_object()
        .into_iter()
        .flatten();
    let inherited: Vec<(String, &str)> = bearer
        .into_iter()
        .chain(named.filter_map(|(name, variable)| Some((format!("{name}:"), variable.as_str()?))))
        .collect();
    headers.extend(
        inherited
            .iter()
            .map(|(start, variable)| format!("{start} ${{{variable}}}")),
    );
    words.extend(
        headers
            .into_iter()
            .flat_map(|header| [json!("--header"), json!(header)]),
    );
    let env_vars: Vec<_> = inherited
        .iter()
        .map(|(_, variable)| json!(variable))
        .collect();

    let env_key = env_key(entry);
    let own_env = entry
        .field(env_key)
        .as_object()
        .cloned()
        .unwrap_or_default();
    let making_way = TRANSPORT
        .into_iter()
        .chain(LOGINS)
        .chain(own_env.is_empty().then_some(env_key));
    undo.extend(making_way.filter_map(|key| Some((key.into(), entry.fields.get(key)?.clone()))));
    entry
        .fields
        .retain(|key, _| key == "type" || !undo.contains_key(key));
    if let Some(kind) = entry.fields.get_mut("type") {
        *kind = json!(if entry.dialect == Dialect::OpenCode {
            "local"
        } else {
            "stdio"
        });
    }
    entry.set_words(words);
    if !env_vars.is_empty() {
        entry.fields.insert("env_vars".into(), env_vars.into());
    }
    env.insert(UNDO_VARIABLE.into(), Value::from(undo).to_string().into());
    entry
        .fields
        .insert(env_key.into(), own_env.into_iter().chain(env).collect());
    Ok(())
}

pub fn unwrap(entry: &mut Entry, proxied: &Proxied) -> Result<(), &'static str> {
    const BY_HAND: &str = "its --url or --header was not written by wrap-config; edit it by hand";
    let env_key = env_key(entry);
    let mut env = entry
        .field(env_key)
        .as_object()
        .cloned()
        .unwrap_or_default();
    let undo = env
        .shift_remove(UNDO_VARIABLE)
        .and_then(|saved| serde_json::from_str(saved.as_str()?).ok());
    let mut undo: Map<_, _> = undo.ok_or(BY_HAND)?;
    let values = |option: &'static str| {
        proxied
            .options
            .iter()
            .filter(move |pair| pair.0 == option)
            .map(|pair| pair.1.as_str())
    };

    let url = env
        .shift_remove(URL_VARIABLE)
        .or(values("--url").next().map(Value::from))
        .ok_or(BY_HAND)?;
    let address_key = ADDRESSES
        .into_iter()
        .find(|key| undo.contains_key(*key))
        .ok_or(BY_HAND)?;
    undo.insert(address_key.into(), url);

    let inherited = entry
        .field("env_vars")
        .as_array()
        .cloned()
        .unwrap_or_default();
    let mut headers = Map::new();
    for header in values("--header") {
        let (name, variable) = header
            .strip_suffix('}')
            .and_then(|rest| rest.split_once("${"))
            .ok_or(BY_HAND)?;
        if !inherited.contains(&json!(variable)) {
            let value = env.shift_remove(variable).ok_or(BY_HAND)?;
            headers.insert(name.strip_suffix(": ").ok_or(BY_HAND)?.into(), value);
        }
    }
    match HEADERS.into_iter().find(|key| undo.contains_key(*key)) {
        Some(key) => drop(undo.insert(key.into(), headers.into())),
        None if headers.is_empty() => {}
        None => return Err(BY_HAND),
    }
    entry
        .fields
        .retain(|key, _| !["command", "args", "env_vars", env_key].contains(&key.as_str()));
    entry.fields.extend(
        undo.into_iter()
            .chain((!env.is_empty()).then(|| (env_key.into(), env.into()))),
    );
    Ok(())
}
