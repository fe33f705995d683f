//! Values as a unit file must spell them.

use crate::actions::prelude::*;

validated!(
    /// The name of a unit that an action writes, without its type.
    Stem,
    "a name of up to 64 letters, digits and `_-`, such as \"backup\", without `.service` or `.timer`",
    |name| is_token(name, "_-", 64)
);

validated!(
    /// A path that needs no quoting anywhere.
    PlainPath,
    "an absolute path of letters, digits and `._+@-`, without `..` or a slash at its end",
    is_plain_path
);

pub fn is_plain_path(path: &str) -> bool {
    path.starts_with('/')
        && is_token(path, "/._+@-", 1024)
        && !path[1..]
            .split('/')
            .any(|part| ["", ".", ".."].contains(&part))
}

validated!(
    Description,
    "one line of at most 200 bytes, without `%` or `\\`",
    |text| { is_line(text, 200) && !text.contains(['%', '\\']) }
);

validated!(
    Directive,
    logged: Name,
    "a line such as \"Restart=always\", with no `%` specifier (write `%%` for a percent sign) and no `\\` at its end",
    |line| {
        let plain = line.replace("%%", "");
        let has_specifier =
            plain.split('%').skip(1).any(|rest| rest.starts_with(|next: char| next.is_ascii_alphanumeric()));
        line.split_once('=').is_some_and(|(key, _)| is_token(key, "", 64))
            && is_line(line, 4096)
            && !has_specifier
            && !line.trim_end().ends_with('\\')
    }
);

/// A line that systemd splits into exactly `words`, expanding nothing.
pub fn command_line<W: AsRef<str>>(words: impl IntoIterator<Item = W>) -> String {
    let spelt = |word: &str| {
        if !word.is_empty()
            && word.chars().all(|character| {
                character.is_ascii_alphanumeric() || "/._+@:=,-".contains(character)
            })
        {
            return word.to_owned();
        }
        format!(
            "\"{}\"",
            word.replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('%', "%%")
                .replace('$', "$$")
        )
    };
    words
        .into_iter()
        .map(|word| spelt(word.as_ref()))
        .collect::<Vec<_>>()
        .join(" ")
}

/// `key=value` as a line, if there is a value.
pub fn line(key: &str, value: Option<impl std::fmt::Display>) -> String {
    value.map_or_else(String::new, |value| format!("{key}={value}\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_word_is_expanded_split_or_taken_for_a_second_command() {
        let line = command_line(["/bin/echo", "a b", "%h", "$HOME", ";", "", "\"", "\\"]);
        assert_eq!(line, r#"/bin/echo "a b" "%%h" "$$HOME" ";" "" "\"" "\\""#);
    }

    #[test]
    fn a_directive_is_one_whole_line() {
        for good in ["CPUQuota=50%", "ExecStart=", "ExecStart=/bin/date +%%F"] {
            assert!(Directive::try_from(good.to_owned()).is_ok(), "{good}");
        }
        for bad in [
            "[Install]",
            "A=1\nB=2",
            "A=%h",
            "A=%%%h",
            "A=1 \\",
            "=1",
            "#A=1",
        ] {
            assert!(Directive::try_from(bad.to_owned()).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_plain_path_has_one_spelling() {
        assert!(is_plain_path("/srv/my-app/.env"));
        assert!(
            ![
                "/",
                "srv",
                "/srv/",
                "/srv/../etc",
                "//srv",
                "/a b",
                "/%h",
                "/a:b"
            ]
            .into_iter()
            .any(is_plain_path)
        );
    }
}
