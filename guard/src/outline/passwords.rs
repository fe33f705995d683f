//! Where programs take a password on their command line, and what one looks like.

use sysknife_base::wildcard;

use crate::words::is_in;

/// Programs, and those of their options that take a password although their names do not say so.
const OPTIONS: [(&str, &str); 24] = [
    ("mysql* maria* mongo* sshpass 7z* cqlsh cypher-shell", "-p"),
    ("useradd usermod groupadd groupmod rdesktop hydra", "-p"),
    ("login az oc ncftp* iscsiadm jf jfrog evil-winrm", "-p -w"),
    ("rar unrar", "-p -hp"),
    ("redis* valkey* keydb* http https xh", "-a"),
    ("sqlcmd bcp isql osql tsql zip* unzip", "-P -p"),
    ("ipmitool ipmi-* mosquitto_* mqtt*", "-P -p -k -y"),
    ("ldap* slappasswd dsconf", "-w -s -a"),
    ("curl", "-u -U -E -b -d -H -F --user --proxy-user --cert"),
    ("curl wget", "--data --data-* --json --form --header"),
    ("lftp svn etcdctl", "-u -p --user"),
    ("smb* rpcclient net winexe samba-tool", "-U --user"),
    ("ssh-keygen", "-N -P"),
    ("openssl", "-k -K -hmac -macopt"),
    ("snmp*", "-c -A -X"),
    ("security", "-w -p -P"),
    ("plink pscp psftp putty", "-pw"),
    ("twine influx* clickhouse* rabbitmqadmin", "-p -t"),
    ("sendemail", "-xp"),
    ("swaks", "-ap"),
    ("pkcs11-tool ykman yubico-piv-tool", "-p -P"),
    ("pdftotext pdfinfo pdftoppm", "-upw -opw"),
    ("gh glab", "-b -v --body --value"),
    ("aws az gcloud", "--value --plaintext"),
];
/// A word that has one of these announces a secret.
const NAME_PARTS: [&str; 10] = [
    "pass",
    "secret",
    "token",
    "key",
    "auth",
    "bearer",
    "credential",
    "cookie",
    "_pw",
    "-pw",
];
/// The same, for names that are part of too many other words.
const NAMES: &str = "pw pwd pin otp psk pat jwt creds community";
/// Programs and subcommands whose operands include a password.
const TAKE_OPERANDS: &str = "login signin sign-in logon unlock unseal add_user adduser useradd \
    create-user createuser user alias env:set config:set variables:set setenv setx sqlplus rman \
    expdp impdp oathtool yes identified hotspot cipher encrypt encrypt_string decrypt hash";
/// These follow such a word, and say what is done.
const VERBS: &str = "set get put add create delete remove list show status login logout generic";

/// Whether `program` takes a password after `option`.
pub fn follows(program: &str, option: &str) -> bool {
    options_of(program).any(|known| wildcard::matches(known, option))
}

/// The option at the start of `word`, if `program` takes the rest of the word for a password.
pub fn attached<'a>(program: &str, word: &'a str) -> Option<&'a str> {
    if !word.starts_with('-') || word.starts_with("--") {
        return None;
    }
    // Other letters may come first, as in `curl -su`.
    let letters = word[1..].bytes().take_while(u8::is_ascii_alphabetic);
    let cluster = &word[1..=letters.count()];
    let ends = options_of(program).filter_map(|option| {
        let name = &option[1..];
        Some(1 + cluster.find(name)? + name.len())
    });
    ends.min().map(|end| &word[..end])
}

fn options_of(program: &str) -> impl Iterator<Item = &'static str> {
    OPTIONS
        .into_iter()
        .filter(move |(programs, _)| {
            let mut patterns = programs.split(' ');
            patterns.any(|pattern| wildcard::matches(pattern, program))
        })
        .flat_map(|(_, options)| options.split(' '))
}

pub fn has_options(program: &str) -> bool {
    options_of(program).next().is_some()
}

pub fn names_secret(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    NAME_PARTS.iter().any(|part| word.contains(part)) || is_in(NAMES, word.trim_start_matches('-'))
}

/// Whether any later operand of the command may be a password.
pub fn announces_operand(word: &str) -> bool {
    // What follows `sshpass` is another command, and `pwd` is a program.
    !matches!(word, "sshpass" | "pwd") && (names_secret(word) || is_in(TAKE_OPERANDS, word))
}

pub fn is_verb(word: &str) -> bool {
    is_in(VERBS, word)
}

/// A token, or a password that follows the usual demand for capitals, digits or signs.
pub fn looks_like_one(word: &str) -> bool {
    let has = |text: &str, test: fn(&u8) -> bool| text.as_bytes().iter().any(test);
    let is_long_run =
        |run: &str| run.len() >= 24 || run.len() >= 16 && has(run, u8::is_ascii_digit);
    let mut runs = word.split(|character: char| !character.is_ascii_alphanumeric());
    if runs.any(is_long_run) {
        return true;
    }
    if word.starts_with(['/', '.', '~']) {
        return false;
    }
    let is_mixed = has(word, u8::is_ascii_uppercase) && has(word, u8::is_ascii_digit);
    if word.len() >= 20 && is_mixed {
        return true;
    }
    let has_sign = word.contains(['!', '#', '%']);
    let is_file = word.contains(['/', '.']);
    word.len() >= 6 && !is_file && has(word, u8::is_ascii_lowercase) && (is_mixed || has_sign)
}
