//! Text as words, whatever their case, accents, width or lookalike letters. Each word keeps its place in the original.

use std::ops::Range;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// A pattern such as `ignor*` names this many letters.
pub const STEM_LETTERS: usize = 5;
const SEED: u32 = 0x811c_9dc5;
const PACKED_LETTERS: usize = 16;
/// The bit that puts an ASCII letter in lower case.
const LOWER_CASE: u8 = 0x20;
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
            b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => byte | LOWER_CASE,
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

/// The letters of a word so far. The first are packed into one number, as [`plain_word_at`] finds them in the text.
#[derive(Default)]
struct Letters {
    packed: u128,
    /// A hash of what does not fit: later letters, and the upper bits of those beyond ASCII.
    excess: u32,
    count: usize,
    stem: u32,
}

impl Letters {
    #[inline(always)]
    fn push(&mut self, letter: char) {
        if self.count < PACKED_LETTERS {
            self.packed |= u128::from(letter as u8) << (8 * self.count);
        }
        if self.count >= PACKED_LETTERS || !letter.is_ascii() {
            self.excess = mixed(self.excess, letter.into());
        }
        self.count += 1;
        if self.count == STEM_LETTERS {
            self.stem = stem_of(self.hash());
        }
    }

    fn hash(&self) -> u32 {
        hash_of(self.packed) ^ self.excess
    }

    fn word(&self, start: usize, end: usize) -> Word {
        Word {
            hash: self.hash(),
            stem: self.stem,
            start,
            end,
        }
    }
}

fn hash_of(packed: u128) -> u32 {
    let low = (packed as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let high = ((packed >> 64) as u64).wrapping_mul(0xc2b2_ae3d_27d4_eb4f);
    let sum = low.wrapping_add(high);
    ((sum ^ (sum >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) as u32
}

/// Whether `byte` is a whole character that starts no word.
pub fn is_mark(byte: u8) -> bool {
    byte.is_ascii() && ASCII[byte as usize] == 0
}

/// The word that starts at `start`, if one does.
#[inline(always)]
pub fn word_at(text: &str, start: usize) -> Option<Word> {
    // Field by field: a word that both arms pass on whole goes through memory, which stalls the processor.
    let (hash, stem, end) = match plain_word_at(text.as_bytes(), start) {
        Some(word) => (word.hash, word.stem, word.end),
        None => any_word_at(text, start).map(|word| (word.hash, word.stem, word.end))?,
    };
    Some(Word {
        hash,
        stem,
        start,
        end,
    })
}

/// A short word of ASCII letters, as most are. It is read in one piece, because a loop over its letters would end
/// where the processor does not expect it.
#[inline(always)]
fn plain_word_at(bytes: &[u8], start: usize) -> Option<Word> {
    let block = bytes.get(start..)?.first_chunk::<PACKED_LETTERS>()?;
    let mut others = [0_u8; PACKED_LETTERS];
    for (other, byte) in others.iter_mut().zip(block) {
        let is_letter = (byte | LOWER_CASE).wrapping_sub(b'a') < 26 || *byte == b'_';
        *other = if is_letter { 0 } else { 0xff };
    }
    let others = u128::from_le_bytes(others);
    let length = others.trailing_zeros() as usize / 8;
    let next = *block.get(length)?;
    if length == 0 || !is_mark(next) || next == b'\'' {
        return None;
    }
    let lower_case =
        u128::from_le_bytes(*block) | u128::from_le_bytes([LOWER_CASE; PACKED_LETTERS]);
    let packed = lower_case & others.wrapping_sub(1) & !others;
    let stem = stem_of(hash_of(packed & ((1 << (8 * STEM_LETTERS)) - 1)));
    Some(Word {
        hash: hash_of(packed),
        stem: std::hint::select_unpredictable(length >= STEM_LETTERS, stem, 0),
        start,
        end: start + length,
    })
}

#[inline(never)]
fn any_word_at(text: &str, start: usize) -> Option<Word> {
    let bytes = text.as_bytes();
    let mut letters = Letters::default();
    let mut digits = 0;
    let mut end = start;
    while let Some(&byte) = bytes.get(end)
        && ASCII[byte as usize] != 0
    {
        letters.push(ASCII[byte as usize].into());
        digits += usize::from(byte <= b'9');
        end += 1;
    }
    let mut word = match bytes.get(end) {
        Some(0x80.. | b'\'') => continued(text, letters, start..end)?,
        _ if end > start => letters.word(start, end),
        _ => return None,
    };
    // Digits stand for letters only among letters, or 41 would be "AI".
    if digits == word.end - start {
        word.hash = !word.hash;
    }
    if digits > 2 {
        word.stem = NUMBER;
    }
    Some(word)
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
    let mut letters = Letters::default();
    let mut at = start;
    while is_alone(at) && (at == start || bytes[at - 1] == gap) {
        letters.push(ASCII[bytes[at] as usize].into());
        at += 2;
    }
    (letters.count >= fewest).then(|| letters.word(start, at - 1))
}

/// `word` is where the `letters` so far stand.
fn continued(text: &str, mut letters: Letters, mut word: Range<usize>) -> Option<Word> {
    let from = word.end;
    for (offset, character) in text[from..].char_indices() {
        let after = from + offset + character.len_utf8();
        if let Some(letter) = common_letter(character) {
            letters.push(letter);
            word.end = after;
            continue;
        }
        if character.is_ascii() && character != '\'' {
            break;
        }
        if is_paired(character) && letters.count == 0 {
            let next = text[after..]
                .chars()
                .find(|next| !is_invisible(*next))
                .filter(|next| is_paired(*next));
            return Some(Word {
                hash: mixed(mixed(SEED, character.into()), next.map_or(0, u32::from)),
                stem: 0,
                start: word.start,
                end: after,
            });
        }
        let is_apostrophe =
            matches!(character, '\'' | '’') && text[after..].starts_with(char::is_alphabetic);
        if letters.count > 0
            && (is_apostrophe || is_invisible(character) || is_combining_mark(character))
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
                letters.push(letter);
            }
        });
        if letters.count == 0 {
            // A stray accent. Reading on would read a run of them once for each.
            break;
        }
        word.end = after;
    }
    (letters.count > 0).then(|| letters.word(word.start, word.end))
}
