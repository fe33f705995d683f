//! The words before a value, which say what it is.

/// The end of the line before a value, in lower case and with a space for each mark.
pub struct Label {
    bytes: [u8; Self::MAX_LENGTH + 2],
}

impl Label {
    pub const MAX_LENGTH: usize = 56;

    pub fn before(text: &str, at: usize) -> Self {
        let mut bytes = [b' '; Self::MAX_LENGTH + 2];
        let recent = &text.as_bytes()[at.saturating_sub(Self::MAX_LENGTH)..at];
        let line = &recent[memchr::memrchr(b'\n', recent).unwrap_or(0)..];
        bytes[1 + Self::MAX_LENGTH - line.len()..=Self::MAX_LENGTH].copy_from_slice(line);
        Self {
            bytes: bytes.map(|byte| {
                if byte.is_ascii_alphanumeric() {
                    byte.to_ascii_lowercase()
                } else {
                    b' '
                }
            }),
        }
    }

    /// Whether one of `terms` is in its last `reach` bytes.
    pub fn has(&self, reach: usize, terms: &[Term]) -> bool {
        let near = &self.bytes[Self::MAX_LENGTH - reach..];
        // Most labels lack a letter of most terms, which spares the search.
        let absent = !letters_of(near);
        let is_near = |word: &[u8]| {
            near.windows(word.len())
                .any(|window| window[0] == word[0] && window == word)
        };
        terms
            .iter()
            .any(|Term(word, letters)| letters & absent == 0 && is_near(word))
    }

    pub fn has_word(&self) -> bool {
        self.bytes
            .windows(3)
            .rev()
            .any(|window| window.iter().all(u8::is_ascii_lowercase))
    }
}

/// What a label may say, with the set of its letters.
#[derive(Clone, Copy)]
pub struct Term(&'static [u8], u32);

pub const fn terms<const N: usize>(words: [&'static str; N]) -> [Term; N] {
    let mut terms = [Term(b"", 0); N];
    let mut at = 0;
    while at < N {
        terms[at] = Term(words[at].as_bytes(), letters_of(words[at].as_bytes()));
        at += 1;
    }
    terms
}

const fn letters_of(mut bytes: &[u8]) -> u32 {
    let mut letters = 0;
    while let [first, rest @ ..] = bytes {
        letters |= 1 << (*first % 32);
        bytes = rest;
    }
    letters
}
