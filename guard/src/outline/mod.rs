//! A command as a log may keep it: without its data, and without what looks like a secret.

mod passwords;

const MASK: &str = "…";
const MAX_WORDS: usize = 60;

/// What the words so far say about the next one, within one simple command.
#[derive(Default)]
struct Context<'a> {
    /// The words that name a program with an option for a password. It may follow `sudo` or `docker exec`.
    programs: Vec<&'a str>,
    expected: Expected,
    rest: Rest,
}

/// The next word.
#[derive(Clone, Copy, Default, PartialEq)]
enum Expected {
    #[default]
    Anything,
    /// A user's name, to which a password may be joined.
    Account,
    /// A password, unless it is an option: `--token-stdin` takes no value.
    PasswordOrOption,
    /// A password, even if it starts with a dash.
    Password,
}

/// The remaining words of a command.
#[derive(Clone, Copy, Default, PartialEq)]
enum Rest {
    #[default]
    Ordinary,
    /// Any operand may be a password, as after `vault login`.
    HasPassword,
    /// All of it is data, as after `echo`.
    Printed,
}

/// Only the first line is kept, since the others may be a here-document.
pub fn of(command: &str) -> String {
    let command = command.trim();
    let (line, rest) = command.split_once('\n').unwrap_or((command, ""));
    let mut kept = Vec::new();
    let mut context = Context::default();
    for word in words(line).take(MAX_WORDS) {
        if word.starts_with(['|', '&', ';', '>']) {
            context = Context::default();
        }
        kept.push(context.outline(word));
        if word.ends_with(';') {
            context = Context::default();
        } else {
            context.advance(word);
        }
    }
    if !rest.is_empty() || kept.len() == MAX_WORDS {
        kept.push(MASK.into());
    }
    kept.dedup_by(|next, before| next == MASK && before == MASK);
    kept.join(" ")
}

impl<'a> Context<'a> {
    fn outline(&self, word: &str) -> String {
        let is_option = word.starts_with('-');
        let is_expected = match self.expected {
            Expected::Anything => false,
            Expected::PasswordOrOption => !is_option,
            Expected::Account => word.contains([':', '%', ',']),
            Expected::Password => !word.starts_with("--"),
        };
        let is_hidden = match self.rest {
            Rest::Ordinary => false,
            Rest::HasPassword => !is_option && !passwords::is_verb(word),
            Rest::Printed => true,
        };
        if is_expected || is_hidden {
            return MASK.into();
        }
        match self.password_option(word) {
            Some(option) if option == word => word.into(),
            Some(option) => format!("{option}{MASK}"),
            None if self.rest == Rest::HasPassword && is_short_option_with_value(word) => {
                format!("{}{MASK}", &word[..2])
            }
            None => masked(word),
        }
    }

    fn advance(&mut self, word: &'a str) {
        let is_plain = !word.contains(['=', '"', '\'']);
        let is_option = word.starts_with('-') && is_plain;
        let takes_password =
            self.password_option(word) == Some(word) || is_option && word.ends_with("password");
        self.expected = if word == "<<<" || takes_password {
            Expected::Password
        } else if is_option && passwords::names_secret(word) {
            Expected::PasswordOrOption
        } else if matches!(word, "-u" | "-U" | "--user" | "--username") {
            Expected::Account
        } else {
            Expected::Anything
        };
        if word.starts_with('-') || self.rest == Rest::Printed {
            return;
        }
        let name = word.rsplit(['/', '(', '`', ';', '|', '&']).next();
        let name = name.unwrap_or(word);
        if passwords::has_options(name) {
            self.programs.push(name);
        }
        // `src/auth.rs` is a file, but `db.password` and `//registry/:_authToken` are settings.
        let last_part = name.rsplit('.').next().unwrap_or(name);
        if matches!(name, "echo" | "printf") {
            self.rest = Rest::Printed;
        } else if is_plain && passwords::announces_operand(last_part) {
            self.rest = Rest::HasPassword;
        }
    }

    /// The start of `word` that is an option for a password.
    fn password_option<'w>(&self, word: &'w str) -> Option<&'w str> {
        let mut programs = self.programs.iter();
        if programs.any(|program| passwords::follows(program, word)) && !word.contains('=') {
            return Some(word);
        }
        let mut programs = self.programs.iter();
        programs.find_map(|program| passwords::attached(program, word))
    }
}

fn is_short_option_with_value(word: &str) -> bool {
    matches!(word.as_bytes(), [b'-', letter, _, ..] if letter.is_ascii_alphabetic())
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
        None => without_credentials(word),
    }
}

/// For a word with no quotes, no URL and no `=`.
fn without_credentials(word: &str) -> String {
    if let Some((account, host)) = word.rsplit_once('@')
        && account.contains([':', '/', '%'])
        && !account.starts_with(['@', '.', '/'])
    {
        return format!("{MASK}@{host}");
    }
    if let Some((name, value)) = word.split_once(':')
        && !value.is_empty()
        && (is_option_for_account(name) || passwords::names_secret(name))
    {
        return format!("{name}:{MASK}");
    }
    if !passwords::looks_like_one(word) {
        word.into()
    } else if is_short_option_with_value(word) {
        format!("{}{MASK}", &word[..2])
    } else {
        MASK.into()
    }
}

/// As in `-uadmin:PASSWORD`, or FreeRDP's `/p:PASSWORD`.
fn is_option_for_account(name: &str) -> bool {
    name.starts_with("-u") || matches!(name, "/p" | "-p" | "/gp")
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

    #[test]
    fn a_password_goes_wherever_a_program_takes_it() {
        for command in [
            "curl -sSuann:PW https://example.org",
            "curl -su ann:PW example.org",
            "curl --proxy-user ann:PW example.org",
            "sudo /usr/bin/ldapmodify -x -wPW",
            "ldapwhoami -D cn=ann -w PW",
            "vault login -no-print PW",
            "vault operator unseal PW",
            "cargo login PW",
            "gh secret set DEPLOY -b PW",
            "gh variable set DEPLOY --body PW",
            "docker login -u ann -pPW registry.example",
            "docker exec db mysql -uroot -pPW",
            "htpasswd -bc users ann PW",
            "rabbitmqctl add_user ann PW",
            "dotnet user-secrets set Db PW",
            "aws configure set aws_secret_access_key PW",
            "aws ssm put-parameter --name db --value PW",
            "npm config set //registry.example/:_authToken PW",
            "git config --global sendemail.smtppass PW",
            "nmcli device wifi connect home password PW",
            "wpa_passphrase home PW",
            "smbclient //files/share -U ann%PW",
            "sqlplus ann/PW@orders",
            "migrate ann:PW@tcp/orders",
            "xfreerdp /u:ann /p:PW",
            "snmpwalk -v2c -c PW router",
            "ssh-keygen -t ed25519 -N PW",
            "openssl enc -aes-256-cbc -k PW",
            "keytool -list -storepass PW",
            "redis-cli AUTH ann PW",
            "mc alias set store https://s3.example ann PW",
            "unrar x -pPW a.rar",
            "yes PW | passwd ann",
            "tool --pin PW",
            "tool --password -PW",
        ] {
            let kept = of(&command.replace("PW", "gooseberry"));
            assert!(!kept.contains("berry"), "{command}: {kept}");
        }
    }

    #[test]
    fn a_word_that_looks_like_a_password_goes_from_any_command() {
        assert_eq!(of("tool -x Winter24 go"), "tool -x … go");
        assert_eq!(of("tool -xWinter24 winter!go"), "tool -x… …");
    }

    #[test]
    fn ordinary_commands_stay_whole() {
        for command in [
            "mkdir -p src/v2 && cp -a Makefile src/auth.rs docs",
            "git diff HEAD~1 -- README.md",
            "docker run -p 8080:80 node:22",
            "npm install @types/node@22 left-pad@1",
            "ssh -p 2222 ann@web1 uptime",
            "curl -fsSL example.org",
        ] {
            assert_eq!(of(command), command);
        }
    }
}
