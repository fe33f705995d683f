//! SQL as commands for the program `.sql`, whose words are the statement's, without its strings and comments.

/// A client's escape to the shell becomes `sh -c`.
pub fn statements(code: &str) -> impl Iterator<Item = Vec<String>> {
    let mut rest = code;
    std::iter::from_fn(move || (!rest.is_empty()).then(|| statement(&mut rest)))
}

/// The first character always belongs to the word.
fn word_length(text: &str) -> usize {
    for (at, character) in text.char_indices().skip(1) {
        if character.is_whitespace()
            || "(),\"`;'$/".contains(character)
            || text[at..].starts_with("--")
        {
            return at;
        }
    }
    text.len()
}

fn statement(rest: &mut &str) -> Vec<String> {
    let mut words = vec![".sql".to_owned(), "--".to_owned()];
    let skip_past =
        |text: &mut &str, end: &str| *text = text.split_once(end).map_or("", |(_, after)| after);
    loop {
        *rest = rest.trim_start_matches(|character: char| {
            character.is_whitespace() || "(),\"`".contains(character)
        });
        let is_first = words.len() == 2;
        let shell_escapes = ["\\!", ".shell ", ".system ", "system "];
        if is_first
            && let Some(line) = shell_escapes
                .iter()
                .find_map(|escape| rest.strip_prefix(escape))
        {
            let command = line.lines().next().unwrap_or_default();
            *rest = &line[command.len()..];
            return vec!["sh".into(), "-c".into(), command.into()];
        }
        match rest.as_bytes() {
            [] => return words,
            [b'-', b'-', ..] | [b'#', ..] => skip_past(rest, "\n"),
            [b'\\' | b'.', ..] if is_first => skip_past(rest, "\n"),
            [b'/', b'*', ..] => skip_past(rest, "*/"),
            [b';', ..] | [b'$', b'$', ..] => {
                *rest = rest.trim_start_matches([';', '$']);
                return words;
            }
            [b'\'', ..] => {
                *rest = &rest[1..];
                skip_past(rest, "'");
                words.push("'".into());
            }
            _ => {
                let (word, after) = rest.split_at(word_length(rest));
                *rest = after;
                if !(is_first && word.eq_ignore_ascii_case("begin")) {
                    words.push(word.into());
                }
            }
        }
    }
}

/// Whether a script names SQLite's database in memory, and shows no sign of another.
pub fn opens_only_memory(script: &str) -> bool {
    const OTHERS: [&str; 9] = [
        "postgres",
        "psycopg",
        "mysql",
        "mongo",
        "redis",
        "DATABASE_URL",
        ".db'",
        ".db\"",
        ".sqlite",
    ];
    // Django's name for its driver is no file.
    let script = script.replace("backends.sqlite", "");
    script.contains(":memory:") && !OTHERS.iter().any(|sign| script.contains(sign))
}
