//! Random ids, salts and words, from the kernel's generator.

/// 160 bits, for a token that must not be guessed.
pub const SECRET_LENGTH: usize = 32;

/// Random characters of five bits each, chosen to be hard to misread.
pub fn token(length: usize) -> String {
    pick(b"abcdefghjkmnpqrstuvwxyz023456789", length)
}

/// A made-up word that is easy to type, such as `bako`.
pub fn word() -> String {
    (0..2)
        .map(|_| pick(b"bdfgkmnprstvz", 1) + &pick(b"aeiou", 1))
        .collect()
}

fn pick(alphabet: &[u8], length: usize) -> String {
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).expect("the kernel provides random bytes");
    bytes
        .iter()
        .map(|byte| char::from(alphabet[usize::from(*byte) % alphabet.len()]))
        .collect()
}
