//! Just enough of the shell's syntax to tell, in a line of a job, which words are commands.

/// These come before a command without being one.
const KEYWORDS: [&str; 10] = [
    "if", "then", "elif", "else", "while", "until", "do", "!", "{", "}",
];

#[derive(Default)]
pub struct Command {
    /// The assignments before it.
    pub variables: Vec<String>,
    pub words: Vec<String>,
    /// The file after `<`.
    pub input: Option<String>,
}

#[derive(Default)]
struct Reader {
    commands: Vec<Command>,
    command: Command,
    word: String,
    /// The `<` or `>` that the word at hand follows.
    redirection: Option<char>,
}

pub fn commands(text: &str) -> Vec<Command> {
    let mut reader = Reader::default();
    let mut quote = None;
    // For each open `(` or backquote: what closes it, and the quote that goes on afterwards.
    let mut nesting: Vec<(char, Option<char>)> = Vec::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if character == open => quote = None,
            (Some('\''), _) => reader.word.push(character),
            (_, '\\') => reader.word.extend(characters.next()),
            (None, _)
                if nesting
                    .last()
                    .is_some_and(|(closing, _)| *closing == character) =>
            {
                quote = nesting.pop().and_then(|(_, outer)| outer);
                reader.end_command();
            }
            (_, '$') if characters.next_if_eq(&'(').is_some() => {
                nesting.push((')', quote.take()));
                reader.end_command();
            }
            (_, '`') | (None, '(') => {
                nesting.push((if character == '`' { '`' } else { ')' }, quote.take()));
                reader.end_command();
            }
            (Some(_), _) => reader.word.push(character),
            (None, '"' | '\'') => quote = Some(character),
            (None, '<' | '>') => {
                reader.end_word();
                reader.redirection = Some(character);
                characters.next_if_eq(&'&');
            }
            (None, ';' | '&' | '|' | ')' | '\n') => reader.end_command(),
            (None, _) if character.is_whitespace() => reader.end_word(),
            (None, _) => reader.word.push(character),
        }
    }
    reader.end_command();
    reader.commands
}

impl Reader {
    fn end_word(&mut self) {
        if self.word.is_empty() {
            return;
        }
        let word = std::mem::take(&mut self.word);
        let is_first = self.command.words.is_empty();
        match self.redirection.take() {
            Some('<') => self.command.input = Some(word),
            Some(_) => {}
            None if is_first && KEYWORDS.contains(&&*word) => {}
            None if is_first
                && word
                    .split('/')
                    .next()
                    .is_some_and(|start| start.contains('=')) =>
            {
                self.command.variables.push(word);
            }
            None => self.command.words.push(word),
        }
    }

    fn end_command(&mut self) {
        self.end_word();
        self.redirection = None;
        self.commands.push(std::mem::take(&mut self.command));
    }
}
