//! SQL as commands for the program `.sql`, whose words are the statement's, without its strings and comments.

/// A client's escape to the shell becomes `sh -c`.
pub fn statements(code: &str) -> impl Iterator<Item = Vec<String>> {
    let mut rest = code;
    std::iter::from_fn(move || (!rest.is_empty()).then(|| statement(&mut rest)))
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
        if let Some(line) = ["\\!", ".shell ", ".system ", "system "]
            .iter()
            .find_map(|escape| rest.strip_prefix(escape).filter(|_| is_first))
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
                let is_end = |(at, it): &(usize, char)| {
                    *at > 0
                        && (it.is_whitespace()
                            || "(),\"`;'$/".contains(*it)
                            || rest[*at..].starts_with("--"))
                };
                let word;
                (word, *rest) = rest.split_at(
                    rest.char_indices()
                        .find(is_end)
                        .map_or(rest.len(), |(at, _)| at),
                );
                if !(is_first && word.eq_ignore_ascii_case("begin")) {
                    words.push(word.into());
                }
            }
        }
    }
}
