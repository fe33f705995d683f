//! Untrusted text, made safe to show.

use std::fmt::Write;

/// Starts each line that is quoted from an agent or a file, so that none can pass for a line of ours.
pub const QUOTE: &str = "   │ ";

/// A byte that is not UTF-8 is carried as this code point plus its value, at the end of the private use area.
const RAW_BYTES: u32 = 0x10_ff00;

/// A file's bytes as text to edit, from which [`encode`] gives back the very same bytes.
pub fn decode(bytes: &[u8]) -> String {
    let carry = |byte: &u8| {
        char::from_u32(RAW_BYTES + u32::from(*byte)).expect("it is in the private use area")
    };
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match raw_byte(character) {
                Some(_) => text.extend(character.to_string().as_bytes().iter().map(carry)),
                None => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().map(carry));
    }
    text
}

pub fn encode(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match raw_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}

fn raw_byte(character: char) -> Option<u8> {
    let value = u32::from(character).checked_sub(RAW_BYTES)?;
    u8::try_from(value).ok().filter(|byte| !byte.is_ascii())
}

/// `text` on one line, with every character that could move the cursor, hide text or reorder it spelled out.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut marks = 0;
    for character in text.chars() {
        marks = if is_mark(character) { marks + 1 } else { 0 };
        if let Some(byte) = raw_byte(character) {
            write!(shown, "<0x{byte:02X}>").expect("writing to a string");
        } else if is_hidden(character) || marks > 3 {
            // A pile of combining marks spills over the neighbouring lines.
            write!(shown, "<U+{:04X}>", u32::from(character)).expect("writing to a string");
        } else {
            shown.push(character);
        }
    }
    shown
}

/// As [`visible`], but line ends stay line ends.
pub fn visible_lines(text: &str) -> String {
    text.split('\n').map(visible).collect::<Vec<_>>().join("\n")
}

/// An argument as one word: in quotes if it would otherwise read as several.
pub fn word(text: &str) -> String {
    let shown = visible(text);
    if shown.is_empty() || shown.contains([' ', '\t', '"']) {
        format!("{shown:?}")
    } else {
        shown
    }
}

/// `text` for a CSV file: on one line, and never a formula. Some spreadsheets split at `;` and at tabs as well.
pub fn cell(text: &str) -> String {
    let mut shown = String::new();
    for part in visible(text).replace('\t', " ").split_inclusive(';') {
        let is_formula = part
            .trim_start_matches([' ', '"'])
            .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        shown.extend([if is_formula { "'" } else { "" }, part]);
    }
    shown
}

/// The same JSON, with each hidden character as an escape, so that it is safe on a terminal.
pub fn json_spelled_out(json: String) -> String {
    if json.is_ascii() && !json.contains('\x7f') {
        return json;
    }
    let mut safe = String::new();
    for character in json.chars() {
        if character == '\n' || !is_hidden(character) {
            safe.push(character);
            continue;
        }
        for unit in character.encode_utf16(&mut [0; 2]) {
            safe += &format!("\\u{unit:04x}");
        }
    }
    safe
}

pub fn is_hidden(character: char) -> bool {
    match character {
        '\t' | ' '..='~' => false,
        // Letters and marks by category, but drawn as nothing.
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' => {
            true
        }
        '\u{2800}'
        | '\u{3164}'
        | '\u{fe00}'..='\u{fe0f}'
        | '\u{ffa0}'
        | '\u{e0100}'..='\u{e01ef}' => true,
        // After a first letter, `escape_debug` escapes exactly the controls, format characters, separators and
        // unassigned code points.
        _ => String::from_iter(['a', character]).escape_debug().count() > 2,
    }
}

fn is_mark(character: char) -> bool {
    !character.is_ascii() && character.escape_debug().len() > 1 && !is_hidden(character)
}

/// At most `limit` bytes from the start of `text`.
pub fn clipped(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}…", prefix(text, limit))
}

/// The longest start of `text` that fits in `limit` bytes.
pub fn prefix(text: &str, limit: usize) -> &str {
    &text[..(0..=limit.min(text.len()))
        .rfind(|end| text.is_char_boundary(*end))
        .unwrap_or(0)]
}

/// Decimal units, as apt prints them.
pub fn size(bytes: u64) -> String {
    match bytes {
        ..1000 => format!("{bytes} B"),
        1000..1_000_000 => format!("{} kB", bytes / 1000),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_can_move_the_cursor_hide_text_or_reorder_it() {
        let tricks = "\x1b\r\n\x08\x7f\u{9b}\u{ad}\u{a0}\u{61c}\u{200b}\u{200f}\u{2028}\u{202e}\u{2066}\u{3164}\u{feff}\u{e0041}";
        for trick in tricks.chars() {
            assert_eq!(
                visible(&format!("a{trick}b")),
                format!("a<U+{:04X}>b", u32::from(trick))
            );
        }
        assert_eq!(
            visible("a\u{301}\u{301}\u{301}\u{301}"),
            "a\u{301}\u{301}\u{301}<U+0301>"
        );
    }

    #[test]
    fn ordinary_writing_is_left_alone() {
        for text in [
            "it's \"fine\" \\ \tok",
            "Grüße",
            "नमस्ते",
            "日本語",
            "مرحبا",
            "🙂",
        ] {
            assert_eq!(visible(text), text);
        }
    }

    #[test]
    fn any_bytes_come_back_from_decoding_as_they_were() {
        for bytes in [
            &b"B\xfcro \xc3\xbc \xc3"[..],
            "\u{10fffc}\u{10ff0a}".as_bytes(),
            b"\xf4\x8f\xbf\xff\xfe\0",
        ] {
            assert_eq!(encode(&decode(bytes)), bytes);
        }
        assert_eq!(visible(&decode(b"B\xfcro \xc3\xbc")), "B<0xFC>ro ü");
    }

    #[test]
    fn no_cell_is_a_formula() {
        for (text, kept) in [
            ("=1+1", "'=1+1"),
            ("\t@a", "' @a"),
            ("a;-2", "a;'-2"),
            ("\r=1", "<U+000D>=1"),
            ("a-b", "a-b"),
        ] {
            assert_eq!(cell(text), kept);
        }
    }

    #[test]
    fn clipping_keeps_characters_whole() {
        assert_eq!(clipped("añb", 2), "a…");
    }
}
