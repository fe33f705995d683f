//! Which values are secrets. Masking `3000` or `localhost` wherever it appears would make all output useless.

use percent_encoding::percent_decode_str;

use super::entries::{Entry, Role};
use crate::flow::values::looks_random;
use crate::words::{Words, is_in};

/// A name that has one of these, even within a word as `PGPASSWORD` does, suggests a secret.
const SECRET_PARTS: [&str; 9] = [
    "secret",
    "passw",
    "passphrase",
    "passcode",
    "token",
    "apikey",
    "credential",
    "private",
    "mnemonic",
];
const SECRET_WORDS: &str = "pass pwd pw key keys auth authorization bearer salt pepper seed pin otp \
    totp psk pat jwt hmac signature signing cookie license licence creds dsn webhook";
/// A name that ends in one of these is about a secret at most, as `TOKEN_URL` is.
const SETTING_ENDS: &str = "name names id ids host hosts hostname domain port url urls uri endpoint \
    origin origins path file dir folder directory user username login email address from to region zone \
    bucket env environment mode level type version model image tag sha commit branch driver provider \
    engine adapter connection backend class module algorithm alg issuer audience scope scopes header \
    prefix suffix format locale language timezone tz ttl timeout expiry expires expiration in lifetime \
    age interval length size limit count rounds ms seconds minutes hours days enabled disabled db \
    database schema table queue topic channel project namespace title description options opts flag flags \
    strategy method store arn agent";
/// Such a key finds something, and opens nothing.
const LOOKUP_KEYS: &str = "cache partition sort routing foreign";
const ACCOUNT_ENDS: &str = "user username db database name";
/// Defaults that many projects have as their password, and that are everywhere in ordinary text.
const ORDINARY: &str = "true false yes no on off null none nil undefined enabled disabled required \
    optional default localhost local development develop dev production prod staging test testing \
    debug password passwd pass secret token key admin administrator root user guest example sample \
    postgres postgresql mysql mariadb mongo mongodb redis rabbitmq minioadmin elastic keycloak docker \
    database wordpress homestead laravel django api jwt app db";
const PLACEHOLDERS: &str = "your changeme changeit change replace placeholder todo xxx xxxx";
const MIN_LENGTH: usize = 6;
/// A shorter word is likely to be in ordinary text too.
const MIN_WORD_LENGTH: usize = 8;
/// From here on, a value whose name says nothing is taken for a secret.
const LONG: usize = 16;

/// The value itself if it is a secret, or the secrets within it.
pub fn secrets_in(entry: &Entry) -> Vec<String> {
    let value = entry.value.trim();
    let mut secrets = Vec::new();
    if value.contains("://") {
        add_from_url(value, &mut secrets);
        // Whoever knows a webhook's last part can call it, whatever that looks like.
        if Words::of(&entry.name).has("webhook")
            && let Some(last) = value.split('/').skip(3).last()
            && last.len() >= LONG
        {
            secrets.push(last.into());
        }
    } else {
        add_from_parameters(value, &mut secrets);
        if is_secret(entry, value) {
            secrets.push(value.into());
            add_parts(value, &mut secrets);
        }
    }
    secrets.retain(|secret| !is_ordinary(secret));
    secrets.sort();
    secrets.dedup();
    secrets
}

pub fn suggests_secret(name: &str) -> bool {
    let lower = name.to_lowercase();
    SECRET_PARTS.iter().any(|part| lower.contains(part))
        || lower.ends_with("pass")
        || lower.ends_with("key")
        || Words::of(name).has(SECRET_WORDS)
}

/// A password that equals the name of its user or its database is in every log line.
pub fn names_an_account(name: &str) -> bool {
    Words::of(name).ends_with(ACCOUNT_ENDS) && !suggests_secret(name)
}

fn is_secret(entry: &Entry, value: &str) -> bool {
    let words = Words::of(&entry.name);
    let is_public = words.has("public publishable") && !words.has("secret password private");
    match entry.role {
        Role::Password => true,
        Role::KeyLine => value.len() >= LONG,
        Role::Word => value.len() >= LONG && looks_random(value),
        Role::Named
            if words.starts_with("password pass") && words.ends_with("db database user") =>
        {
            true
        }
        Role::Named if words.ends_with("key") && words.has(LOOKUP_KEYS) => is_token(value),
        // The name of a secret's id or file is no secret, unless the value has a secret's form.
        Role::Named if words.ends_with(SETTING_ENDS) => {
            suggests_secret(&entry.name) && is_token(value) && !is_public
        }
        Role::Named if is_public => false,
        Role::Named if suggests_secret(&entry.name) => true,
        Role::Named => is_token(value) || is_unusual(value),
    }
}

fn is_token(value: &str) -> bool {
    value.len() >= LONG && looks_random(value) && !value.contains([' ', '.', ':'])
}

/// Neither a sentence, a list, a path, a host nor a short word.
fn is_unusual(value: &str) -> bool {
    let has = |test: fn(char) -> bool| value.contains(test);
    let is_mixed = has(char::is_uppercase) && has(char::is_lowercase) && has(char::is_numeric);
    let is_structured = value.contains([' ', ',', ';', '/', '.', ':']);
    let is_long = value.len() >= LONG && has(char::is_alphabetic);
    !is_structured && (is_long || is_mixed && value.len() >= MIN_WORD_LENGTH)
        || value.len() >= 2 * LONG && looks_random(value) && !value.contains(' ')
}

/// A program may print only one line of a value, one of a list, or what follows `Bearer` or `base64:`.
fn add_parts(value: &str, secrets: &mut Vec<String>) {
    for line in value.lines().filter(|line| line.len() >= LONG) {
        secrets.push(line.trim().into());
    }
    for part in value.split([' ', ',', ':', '#', '\n']) {
        if looks_random(part) {
            secrets.push(part.into());
        }
    }
}

/// The password, and tokens in the place of the user, in the path or in the query. The host is no secret.
fn add_from_url(url: &str, secrets: &mut Vec<String>) {
    let (_, mut rest) = url.split_once("://").unwrap_or_default();
    if let Some((account, after)) = rest.rsplit_once('@') {
        rest = after;
        match account.split_once(':') {
            Some((user, password)) if user != password => {
                secrets.push(password.into());
                secrets.push(percent_decode_str(password).decode_utf8_lossy().into());
            }
            None if is_token(account) => secrets.push(account.into()),
            _ => {}
        }
    }
    let after_host = rest.split(['/', '?', '&', '=', ':']).skip(1);
    secrets.extend(after_host.filter(|part| is_token(part)).map(String::from));
    add_from_parameters(rest, secrets);
}

/// As in `Server=db;Password=…` or `?sslmode=require&password=…`.
fn add_from_parameters(text: &str, secrets: &mut Vec<String>) {
    for parameter in text.split([';', '&', '?', ' ']) {
        if let Some((name, value)) = parameter.split_once('=')
            && suggests_secret(name)
            && !Words::of(name).ends_with(SETTING_ENDS)
            && !name.eq_ignore_ascii_case("authSource")
        {
            secrets.push(value.into());
        }
    }
}

fn is_ordinary(value: &str) -> bool {
    let words = Words::of(value);
    let is_common = |word: &String| is_in(ORDINARY, word);
    let is_default = (1..=2).contains(&words.words().len()) && words.words().iter().all(is_common);
    let is_placeholder = words.starts_with(PLACEHOLDERS) && !looks_random(value)
        || value.starts_with('<') && value.ends_with('>');
    let is_short_word =
        value.len() < MIN_WORD_LENGTH && value.chars().skip(1).all(char::is_lowercase);
    let is_filler = value.chars().all(|character| value.starts_with(character));
    value.len() < MIN_LENGTH
        || is_default
        || is_placeholder
        || is_short_word
        || is_filler
        || is_reference(value)
}

/// A variable or a path, which only says where the secret is.
fn is_reference(value: &str) -> bool {
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        let is_in_name = |byte: u8| byte.is_ascii_uppercase() || byte == b'_';
        name.starts_with(['{', '(']) || name.bytes().all(is_in_name)
    });
    let is_path = ["/", "./", "../", "~/"]
        .iter()
        .any(|start| value.starts_with(start));
    is_variable || is_path && !looks_random(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(line: &str) -> Vec<String> {
        let (name, value) = line.split_once('=').unwrap();
        secrets_in(&Entry {
            name: name.into(),
            value: value.into(),
            role: Role::Named,
        })
    }

    #[test]
    fn a_value_is_a_secret_by_its_name_or_by_its_form() {
        for line in [
            "PGPASSWORD=gooseberryjam",
            "MAIL_PASS=tr0ut!",
            "DOOR_PIN=739104",
            "PASSWORD_DB=gooseberryjam",
            "WALLET_MNEMONIC=lamp otter gravel",
            "BILLING=q8Zr2LmX0vTk41Ws",
            "UPSTREAM=otter-gravel-lamp-sixty",
        ] {
            assert_eq!(secrets(line), [line.split_once('=').unwrap().1]);
        }
    }

    #[test]
    fn of_an_address_only_the_credentials_are_secret() {
        assert_eq!(
            secrets("DATABASE_URL=postgres://shop:ot%40ter77@db:5432/shop"),
            ["ot%40ter77", "ot@ter77"]
        );
        assert_eq!(
            secrets("ALERT_URL=https://chat.example/hooks/q8Zr2LmX0vTk41Ws"),
            ["q8Zr2LmX0vTk41Ws"]
        );
        assert_eq!(secrets("SQL=Server=db;Password=otter77"), ["otter77"]);
    }

    #[test]
    fn settings_defaults_and_placeholders_are_no_secrets() {
        for line in [
            "PORT=3000",
            "NODE_ENV=development",
            "DB_HOST=orders.internal.example",
            "APP_NAME=orders-backend-service",
            "AUTH_ENABLED=true",
            "CACHE_KEY=orders-cache",
            "TOKEN_TTL=86400000",
            "JWT_ALGORITHM=HS256",
            "DB_PASSWORD=postgres",
            "SESSION_SECRET=test-secret",
            "API_KEY=your-api-key-here",
            "API_KEY=${OTHER_KEY}",
            "TLS_KEY=./certs/server.key",
            "REDIS_URL=redis://localhost:6379/0",
            "DATABASE_URL=postgres://orders:orders@localhost/orders",
        ] {
            assert_eq!(secrets(line), [""; 0], "{line}");
        }
    }
}
