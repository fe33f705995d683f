//! PowerShell's common commands, word for word as their counterparts in bash, for which the rules are written.

const WORDS: [(&str, &str); 17] = [
    ("remove-item ri del erase rd", "rm"),
    ("get-content gc", "cat"),
    ("select-string sls", "grep"),
    ("copy-item cpi", "cp"),
    ("move-item rename-item", "mv"),
    ("set-content out-file", "tee"),
    ("add-content", "tee -a"),
    ("clear-content", "truncate -s 0"),
    ("invoke-webrequest invoke-restmethod iwr irm", "curl"),
    ("invoke-expression iex", "sh"),
    ("set-location", "cd"),
    ("stop-computer restart-computer", "shutdown"),
    ("-recurse", "-r"),
    ("-force", "-f"),
    ("-body", "--data"),
    ("-infile", "--upload-file"),
    ("-path -literalpath -filepath -destination -uri", ""),
];

pub fn as_bash(script: &str) -> String {
    let ends_word = |character: char| character.is_whitespace() || ";|&(){}".contains(character);
    let mut translated = String::new();
    for piece in script.split_inclusive(ends_word) {
        let word = piece.trim_end_matches(ends_word);
        let is_meant = |names: &str| names.split(' ').any(|name| name.eq_ignore_ascii_case(word));
        let counterpart = WORDS.iter().find(|(names, _)| is_meant(names));
        translated += counterpart.map_or(word, |(_, counterpart)| counterpart);
        translated += &piece[word.len()..];
    }
    translated
}
