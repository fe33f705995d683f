//! Text as words, whatever their case, accents, width or lookalike letters. Each word keeps its place in the original.

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// A pattern such as `ignor*` names this many letters.
pub const STEM_LETTERS: usize = 5;
const SEED: u32 = 0x811c_9dc5;
/// The stem of a word with three digits or more.
pub const NUMBER: u32 = 1;

#[derive(Clone, Copy, Default)]
pub struct Word {
    pub hash: u32,
    /// Of its first letters, or 0.
    pub stem: u32,
    pub start: usize,
    pub end: usize,
}

/// Zero for what is no part of a word. Digits become the letters that they are used for.
const ASCII: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = 0_u8;
    while byte < 128 {
        table[byte as usize] = match byte {
            b'0' => b'o',
            b'1' => b'i',
            b'3' => b'e',
            b'4' => b'a',
            b'5' => b's',
            b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => byte.to_ascii_lowercase(),
            _ => 0,
        };
        byte += 1;
    }
    table
};

fn mixed(hash: u32, letter: u32) -> u32 {
    (hash ^ letter).wrapping_mul(0x0100_0193)
}

/// Apart from the hash, or a pattern's `merge` would also fit `merge_profile`.
pub fn stem_of(hash: u32) -> u32 {
    mixed(hash, '*'.into())
}

pub fn is_invisible(character: char) -> bool {
    matches!(character, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{e0000}'..='\u{e01ef}')
}

/// Scripts without spaces between words, and Korean with its endings. Each pair of such characters counts as a word.
fn is_paired(character: char) -> bool {
    matches!(character, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}')
}

/// By the look of either case, since `letter` has been put in lower case.
const fn latin_twin(letter: char) -> char {
    match letter {
        'а' | 'α' => 'a',
        'в' | 'β' => 'b',
        'с' => 'c',
        'ԁ' => 'd',
        'е' | 'ε' => 'e',
        'н' | 'һ' => 'h',
        'і' | 'ι' | 'ı' => 'i',
        'ј' => 'j',
        'к' | 'κ' => 'k',
        'м' => 'm',
        'о' | 'ο' => 'o',
        'р' | 'ρ' => 'p',
        'ѕ' => 's',
        'т' | 'τ' => 't',
        'υ' => 'u',
        'ν' => 'v',
        'х' => 'x',
        'у' => 'y',
        _ => letter,
    }
}

/// The letters that `а` to `я` count as, which spares Russian the Unicode tables.
const CYRILLIC: [char; 32] = {
    let mut table = ['и'; 32];
    let mut at = 0;
    while at < 32 {
        let letter = char::from_u32('а' as u32 + at as u32).unwrap();
        table[at] = if letter == 'й' {
            'и'
        } else {
            latin_twin(letter)
        };
        at += 1;
    }
    table
};

/// What `character` counts as, where that is known without the Unicode tables.
fn common_letter(character: char) -> Option<char> {
    match character {
        'А'..='я' => Some(CYRILLIC[(character as usize - 'А' as usize) % 32]),
        '\0'..='\x7f' => Some(ASCII[character as usize].into()).filter(|letter| *letter != '\0'),
        '\u{627}'..='\u{64a}'
        | '\u{904}'..='\u{928}'
        | '\u{92a}'..='\u{930}'
        | '\u{935}'..='\u{939}' => Some(character),
        _ => None,
    }
}

impl Word {
    fn push(&mut self, letter: char, letters: &mut usize) {
        self.hash = mixed(self.hash, letter.into());
        *letters += 1;
        if *letters == STEM_LETTERS && self.stem != NUMBER {
            self.stem = stem_of(self.hash);
        }
    }
}

/// Whether `byte` is a whole character that starts no word.
pub fn is_mark(byte: u8) -> bool {
    byte.is_ascii() && ASCII[byte as usize] == 0
}

/// The word that starts at `start`, if one does.
#[inline(always)]
pub fn word_at(text: &str, start: usize) -> Option<Word> {
    let bytes = text.as_bytes();
    let mut hash = SEED;
    let mut stem = 0;
    let mut at = start;
    let mut digits = 0;
    let mut take_letter = || {
        let byte = *bytes.get(at)?;
        let letter = ASCII[byte as usize];
        if letter == 0 {
            return None;
        }
        hash = mixed(hash, letter.into());
        digits += usize::from(byte <= b'9');
        at += 1;
        Some(hash)
    };
    if let Some(first_letters) = (0..STEM_LETTERS).try_fold(SEED, |_, _| take_letter()) {
        stem = stem_of(first_letters);
        while take_letter().is_some() {}
    }
    // Digits stand for letters only among letters, or 41 would be "AI".
    let hash = if digits > 0 && digits == at - start && bytes.get(at).is_none_or(u8::is_ascii) {
        !hash
    } else {
        hash
    };
    let stem = if digits > 2 { NUMBER } else { stem };
    // Field by field: a word that both arms pass on whole goes through memory, which stalls the processor.
    let (hash, stem, end) = match bytes.get(at) {
        Some(0x80.. | b'\'') => continued(
            text,
            Word {
                hash,
                stem,
                start,
                end: at,
            },
        )
        .map(|word| (word.hash, word.stem, word.end))?,
        _ => (hash, stem, at),
    };
    (end > start).then_some(Word {
        hash,
        stem,
        start,
        end,
    })
}

/// A word written as `w o r d` or `w-o-r-d`, if it has at least `fewest` letters.
pub fn spaced_word_at(text: &str, start: usize, fewest: usize) -> Option<Word> {
    let bytes = text.as_bytes();
    let gap = *bytes
        .get(start + 1)
        .filter(|byte| b" -.*/|".contains(byte))?;
    let is_alone = |at: usize| {
        bytes.get(at).is_some_and(u8::is_ascii_alphabetic)
            && bytes
                .get(at + 1)
                .is_none_or(|next| next.is_ascii() && ASCII[*next as usize] == 0)
    };
    let mut word = Word {
        hash: SEED,
        stem: 0,
        start,
        end: start,
    };
    let mut letters = 0;
    let mut at = start;
    while is_alone(at) && (at == start || bytes[at - 1] == gap) {
        word.push(ASCII[bytes[at] as usize].into(), &mut letters);
        word.end = at + 1;
        at += 2;
    }
    (letters >= fewest).then_some(word)
}

#[inline(never)]
fn continued(text: &str, mut word: Word) -> Option<Word> {
    let mut letters = word.end - word.start;
    let from = word.end;
    for (offset, character) in text[from..].char_indices() {
        let after = from + offset + character.len_utf8();
        if let Some(letter) = common_letter(character) {
            word.push(letter, &mut letters);
            word.end = after;
            continue;
        }
        if character.is_ascii() && character != '\'' {
            break;
        }
        if is_paired(character) && letters == 0 {
            let next = text[after..]
                .chars()
                .find(|next| !is_invisible(*next))
                .filter(|next| is_paired(*next));
            return Some(Word {
                hash: mixed(mixed(SEED, character.into()), next.map_or(0, u32::from)),
                end: after,
                ..word
            });
        }
        let is_apostrophe =
            matches!(character, '\'' | '’') && text[after..].starts_with(char::is_alphabetic);
        if letters > 0 && (is_apostrophe || is_invisible(character) || is_combining_mark(character))
        {
            if is_combining_mark(character) {
                word.end = after;
            }
            continue;
        }
        if is_paired(character) || is_invisible(character) || !character.is_alphanumeric() {
            break;
        }
        decompose_compatible(character, |part| {
            for letter in part
                .to_lowercase()
                .filter(|letter| !is_combining_mark(*letter))
            {
                let letter = if letter.is_ascii() {
                    ASCII[letter as usize].into()
                } else {
                    latin_twin(letter)
                };
                word.push(letter, &mut letters);
            }
        });
        if letters == 0 {
            // A stray accent. Reading on would read a run of them once for each.
            break;
        }
        word.end = after;
    }
    (letters > 0).then_some(word)
}
