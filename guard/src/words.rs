//! The name of a tool, as words.

#[derive(Default)]
pub struct Words(Vec<String>);

impl Words {
    /// `readFile`, `read_file` and `read-file` are the same words.
    pub fn of(name: &str) -> Self {
        let mut spaced = String::new();
        let mut follows_lower = false;
        for character in name.chars().take(256) {
            spaced.extend((follows_lower && character.is_uppercase()).then_some(' '));
            spaced.push(if character.is_alphanumeric() {
                character
            } else {
                ' '
            });
            follows_lower = character.is_lowercase();
        }
        Self(
            spaced
                .to_uppercase()
                .to_lowercase()
                .split_whitespace()
                .map(String::from)
                .collect(),
        )
    }

    pub fn words(&self) -> &[String] {
        &self.0
    }

    /// `list` is words with spaces between them, here and below.
    pub fn has(&self, list: &str) -> bool {
        self.0.iter().any(|word| is_in(list, word))
    }

    pub fn starts_with(&self, list: &str) -> bool {
        self.0.first().is_some_and(|word| is_in(list, word))
    }

    pub fn ends_with(&self, list: &str) -> bool {
        self.0.last().is_some_and(|word| is_in(list, word))
    }
}

pub fn is_in(list: &str, word: &str) -> bool {
    list.contains(word) && list.split(' ').any(|listed| listed == word)
}

/// Go's decoder takes `Path`, `PATH` and `pathſ` for `path` and `paths`.
pub fn folded(name: &str) -> String {
    if name.is_ascii() {
        name.to_ascii_lowercase()
    } else {
        name.to_uppercase().to_lowercase()
    }
}
