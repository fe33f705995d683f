//! Recognising passwords, tokens and private keys in configuration.

use std::ops::Range;

/// A setting whose name ends in one of these holds a secret. Names are compared in lower case and without `_-.`.
const SECRET_NAMES: [&str; 17] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "apikey",
    "secretkey",
    "accesskey",
    "privatekey",
    "presharedkey",
    "encryptionkey",
    "secretkeybase",
    "requirepass",
    "masterauth",
    "rootpw",
    "bindpw",
    "bearer",
];
/// These count only as a name's whole last word: `DB_PASS`, but not `bypass`.
const SECRET_WORDS: [&str; 4] = ["pass", "pwd", "pw", "psk"];
const NO_SECRET_NAMES: [&str; 5] = [
    "nopasswd",
    "gpasswd",
    "chpasswd",
    "proxypass",
    "fastcgipass",
];
const NO_SECRET_VALUES: [&str; 14] = [
    "yes", "no", "true", "false", "on", "off", "none", "null", "nil", "0", "1", "files", "compat",
    "all",
];
/// How well-known issuers start their tokens.
const TOKEN_STARTS: [&str; 14] = [
    "AKIA",
    "AIza",
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "sk-",
    "sk_live_",
    "xoxb-",
    "xoxp-",
    "hvs.",
    "eyJ",
    "AGE-SECRET-KEY-",
];
const MIN_TOKEN_LENGTH: usize = 20;
/// No value is looked at further, which keeps the time linear in a text that is one long line.
const MAX_VALUE_LENGTH: usize = 4096;

/// Whether a file at `path` with this `content` should be kept from other users.
pub fn holds_secret(path: &str, content: &str) -> bool {
    let is_for_passwords = [".pgpass", ".netrc"]
        .iter()
        .any(|name| path.ends_with(name));
    is_for_passwords || !find(content).is_empty()
}

/// Where the secrets in `text` are.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let mut spans = private_keys(text);
    for url in urls(text) {
        spans.extend(login(text, &url).filter(|login| text[login.clone()].contains(':')));
    }
    for word in words(text) {
        let written = &text[word.clone()];
        let is_token = written.len() >= MIN_TOKEN_LENGTH
            && TOKEN_STARTS.iter().any(|start| written.starts_with(start))
            && written.contains(|character: char| character.is_ascii_digit());
        if is_token {
            spans.push(word);
        } else if names_a_secret(written) {
            spans.extend(value_after(text, &word));
        }
    }
    spans
}

/// The parts of URLs that can be secret whatever they look like: the login, and all that follows the host.
pub(super) fn in_urls(text: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    for url in urls(text).filter(|url| !text[url.clone()].starts_with('/')) {
        spans.extend(login(text, &url));
        let after_host = text[url.clone()]
            .find(['/', '?', '#'])
            .map(|at| url.start + at + 1);
        spans.extend(
            after_host
                .filter(|start| *start < url.end)
                .map(|start| start..url.end),
        );
    }
    spans
}

/// What follows each `://`.
fn urls(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    text.match_indices("://").filter_map(move |(at, _)| {
        let start = at + "://".len();
        if start < end {
            return None;
        }
        let ends_url = |character: char| character.is_whitespace() || "\"`<>".contains(character);
        end = text[start..]
            .find(ends_url)
            .map_or(text.len(), |length| start + length);
        Some(start..end)
    })
}

fn login(text: &str, url: &Range<usize>) -> Option<Range<usize>> {
    let authority = text[url.clone()].split('/').next()?;
    Some(url.start..url.start + authority.rfind('@')?)
}

fn private_keys(text: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut from = 0;
    while let Some(start) = text[from..].find("-----BEGIN ").map(|at| from + at) {
        from = text[start..]
            .find("-----END ")
            .map_or(text.len(), |length| start + length);
        if text[start..from]
            .lines()
            .next()
            .is_some_and(|heading| heading.contains("PRIVATE KEY"))
        {
            spans.push(start..from);
        }
    }
    spans
}

fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    let pieces = text
        .as_bytes()
        .split(|byte| !byte.is_ascii_alphanumeric() && !b"_-.".contains(byte));
    let spans = pieces.map(move |piece| {
        let span = start..start + piece.len();
        start = span.end + 1;
        span
    });
    spans.filter(|span| !span.is_empty())
}

fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let joined = name.replace(['_', '-', '.'], "");
    let last_word = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
    let fits = SECRET_NAMES.iter().any(|ending| joined.ends_with(ending))
        || SECRET_WORDS.contains(&last_word);
    fits && !NO_SECRET_NAMES.contains(&&*joined)
}

/// The literal value that the setting or option `name` is given, if it is given one.
fn value_after(text: &str, name: &Range<usize>) -> Option<Range<usize>> {
    let before = &text[..name.start];
    // `/etc/passwd: …` names a file, and `</password>` ends a value.
    if before.ends_with('/') {
        return None;
    }
    let line = crate::text::prefix(&text[name.end..], MAX_VALUE_LENGTH)
        .lines()
        .next()?;
    let after_name = line.strip_prefix(['"', '\'']).unwrap_or(line);
    let spaced = after_name.trim_start();
    let is_in_quotes = after_name.len() < line.len();
    let signs: &[&str] = if is_in_quotes {
        &["=>", "=", ":", ","]
    } else {
        &["=>", "=", ":", ">"]
    };
    let signed = signs.iter().find_map(|sign| spaced.strip_prefix(sign));
    if signed.is_none() && (spaced.len() == after_name.len() || is_in_quotes) {
        return None;
    }
    let rest = signed.unwrap_or(spaced).trim_start();

    let quote = rest.chars().next().filter(|first| "\"'".contains(*first));
    let inside = &rest[quote.map_or(0, char::len_utf8)..];
    let value = match quote {
        Some(quote) => inside.split(quote).next()?,
        None => inside.split([' ', '\t', '<', '"']).next()?,
    };
    let is_last = inside[value.len()..]
        .trim_matches([' ', '\t', '"', '\'', ';', ','])
        .is_empty();
    let is_plausible = match (signed, quote) {
        // Without a sign, prose would fit too. So it must be an option, a header or a line of its own.
        (None, _) => {
            text[name.start..].starts_with("--")
                || before.ends_with(": ")
                || is_last && starts_line(before)
        }
        (Some(_), Some(_)) => true,
        // `password = form["password"]` is code, and `the password: see the vault` prose.
        (Some(_), None) => {
            !is_expression(value, before)
                && (!spaced.starts_with(':') || is_last || starts_line(before))
        }
    };
    let stands_for_another = value.is_empty() || value.starts_with(['$', '/', '{', '%', '*', '«']);
    if !is_plausible
        || stands_for_another
        || NO_SECRET_VALUES.contains(&&*value.trim_end_matches(';').to_lowercase())
    {
        return None;
    }
    let start = name.end + line.len() - inside.len();
    Some(start..start + value.len())
}

/// Whether the unquoted `value` is a program's code. `before` is what precedes the name that it is given to.
fn is_expression(value: &str, before: &str) -> bool {
    let is_declared = ["const ", "let ", "var "]
        .iter()
        .any(|keyword| before.ends_with(keyword));
    let is_field = value.contains('.') && names_a_secret(value.trim_end_matches([';', ',']));
    value.contains(['(', '[']) || is_declared || is_field
}

fn starts_line(before: &str) -> bool {
    let before = before.trim_end_matches([' ', '\t']);
    before.is_empty() || before.ends_with('\n')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<&str> {
        find(text).into_iter().map(|span| &text[span]).collect()
    }

    #[test]
    fn a_secret_is_found_in_the_forms_that_configuration_has() {
        for text in [
            "DB_PASSWORD=s3cret\n",
            "export SMTP_PASS='s3cret'\r\n",
            "db:\n  password: s3cret # ours\n",
            r#"{"apiKey": "s3cret", "port": 80}"#,
            "define('DB_PASSWORD', 's3cret');",
            "<password>s3cret</password>",
            "requirepass s3cret\n",
            "PrivateKey = s3cret",
            "ExecStart=/usr/bin/backup --token s3cret /srv",
            "Authorization: Bearer s3cret",
        ] {
            assert_eq!(found(text), ["s3cret"], "{text}");
        }
        assert_eq!(
            found("url = postgres://shop:s3cret@db/shop"),
            ["shop:s3cret"]
        );
        assert!(holds_secret(
            "/a",
            "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\n-----END OPENSSH PRIVATE KEY-----\n"
        ));
    }

    #[test]
    fn a_mention_of_a_secret_is_none() {
        for text in [
            "PasswordAuthentication no\nserver_tokens off;\nproxy_pass http://app:8080;\n",
            "password required pam_unix.so\npasswd: files systemd\n",
            "bob ALL=(ALL) NOPASSWD: /usr/bin/id",
            "password = ${DB_PASSWORD}\ntoken: {{ token }}\nsecret = \"\"\npassword_file = /etc/app/pw",
            "password = request.form[\"password\"]\ndef check(password, user):",
            "const token = read;\nthis.token = response.access_token;",
            "Run: gpasswd --add bob web",
            "<label>Password: <input type=\"password\" name=\"password\"></label>",
            "Ask the desk for the password: they know it.\nNever share your password with anyone",
            "git clone ssh://git@example.org/shop\n/etc/passwd: denied",
            "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
        ] {
            assert_eq!(found(text), [""; 0], "{text}");
        }
    }
}
