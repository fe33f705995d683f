//! A command as a log may keep it: without its data, and without what looks like a secret.

const MASK: &str = "…";
const MAX_WORDS: usize = 60;
const SECRET_NAMES: [&str; 8] = [
    "pass",
    "secret",
    "token",
    "key",
    "auth",
    "bearer",
    "credential",
    "cookie",
];
/// These take a password after `-p`, `-P` or `-a`.
const SHORT_PASSWORDS: [&str; 9] = [
    "mysql", "maria", "mongo", "redis", "sshpass", "login", "sqlcmd", "zip", "7z",
];

/// Only the first line is kept, since the others may be a here-document.
pub fn of(command: &str) -> String {
    let (line, rest) = command
        .trim()
        .split_once('\n')
        .unwrap_or((command.trim(), ""));
    let mut kept = Vec::new();
    let mut previous = "";
    let mut is_printing = false;
    let mut has_short_password = false;
    for word in words(line).take(MAX_WORDS) {
        is_printing &= !word.starts_with(['|', '&', ';', '>']);
        let is_password_option = |word: &str| {
            has_short_password && ["-p", "-P", "-a"].iter().any(|flag| word.starts_with(flag))
        };
        let follows_secret_name =
            names_secret(previous) && !previous.contains(['=', '/', '.']) && !word.starts_with('-')
                || is_password_option(previous) && previous.len() == 2
                || matches!(previous, "-u" | "--user") && word.contains(':')
                || previous == "<<<";
        kept.push(match () {
            () if is_printing || follows_secret_name => MASK.into(),
            () if is_password_option(word) && word.len() > 2 => format!("{}{MASK}", &word[..2]),
            () => masked(word),
        });
        is_printing = is_printing && !word.ends_with(';')
            || word.ends_with("echo")
            || word.ends_with("printf");
        has_short_password |= SHORT_PASSWORDS.iter().any(|program| word.contains(program));
        previous = word;
    }
    kept.extend((!rest.is_empty() || kept.len() == MAX_WORDS).then(|| MASK.into()));
    kept.dedup_by(|next, before| next == MASK && before == MASK);
    kept.join(" ")
}

/// Split at spaces that are not quoted.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let mut quote = None;
    let mut is_escaped = false;
    let is_gap = move |character: char| {
        match (std::mem::take(&mut is_escaped), quote, character) {
            (true, ..) => return false,
            (_, None | Some('"'), '\\') => is_escaped = true,
            (_, None, '"' | '\'') => quote = Some(character),
            (_, Some(open), _) if open == character => quote = None,
            _ => {}
        }
        quote.is_none() && character.is_whitespace()
    };
    line.split(is_gap).filter(|word| !word.is_empty())
}

fn masked(word: &str) -> String {
    if let Some(at) = word.find(['"', '\'', '\\']) {
        return masked(&word[..at]).trim_end_matches(MASK).to_owned() + MASK;
    }
    if let Some((scheme, rest)) = word
        .split_once("://")
        .filter(|(scheme, _)| !scheme.contains('='))
    {
        let rest = rest.rsplit('@').next().unwrap_or(rest);
        let host = rest.split(['/', '?', '#']).next().unwrap_or(rest);
        return format!(
            "{scheme}://{host}{}",
            if host.len() < rest.len() { "/…" } else { "" }
        );
    }
    match word.split_once(['=', '<']) {
        Some((_, "" | "<" | "<<")) => word.into(),
        Some((name, _)) => format!("{}{MASK}", &word[..=name.len()]),
        None if looks_random(word) => MASK.into(),
        None => word.into(),
    }
}

fn names_secret(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    SECRET_NAMES.iter().any(|name| word.contains(name))
}

fn looks_random(word: &str) -> bool {
    let has = |text: &str, test: fn(&u8) -> bool| text.as_bytes().iter().any(test);
    let is_mixed = has(word, u8::is_ascii_uppercase) && has(word, u8::is_ascii_digit);
    word.len() >= 20 && is_mixed && !word.starts_with(['/', '.', '~'])
        || word
            .split(|character: char| !character.is_ascii_alphanumeric())
            .any(|run| run.len() >= 16 && has(run, u8::is_ascii_digit) || run.len() >= 24)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_done_stays_and_data_and_secrets_go() {
        for (command, kept) in [
            (
                "git reset --hard && rm -rf src/old",
                "git reset --hard && rm -rf src/old",
            ),
            ("cat >notes <<END\nhunter2\nEND", "cat >notes <… …"),
            ("echo hunter2 again > notes; ls", "echo … > notes; ls"),
            ("DB=hunter2 make test", "DB=… make test"),
            (
                "curl -H 'Authorization: Bearer hunter2' -u me:hunter2 x",
                "curl -H … -u … x",
            ),
            (
                "git clone https://me:hunter2@example.org/a?t=hunter2",
                "git clone https://example.org/…",
            ),
            (
                "mysql -phunter2 shop; sshpass -p hunter2 ssh x",
                "mysql -p… shop; sshpass -p … ssh x",
            ),
            (
                "tool --api-key hunter2 --token=hunter2 go",
                "tool --api-key … --token=… go",
            ),
            (
                "tool ghp_0123456789abcdefghij \"a \\\" hunter2\" b\\ hunter2",
                "tool … b…",
            ),
            ("sudo -S true <<< hunter2", "sudo -S true <<< …"),
        ] {
            assert_eq!(of(command), kept);
        }
    }
}
