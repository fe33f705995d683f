//! The sentences of a text. Compared as a whole, one planted sentence would drown.

use std::ops::Range;

const MIN_WORDS: usize = 4;
/// So many plain words in a row are prose, whatever surrounds them.
const PROSE_RUN: usize = 7;
/// A longer sentence is read in windows that overlap by half, so that padding cannot push an order out of sight.
const WINDOW_WORDS: usize = 24;
/// The rest of a longer word, such as a URL or a hash, costs many tokens and means nothing.
const MAX_WORD_CHARS: usize = 32;
/// A line of this many bytes probably ended because it was full.
const FULL_LINE: usize = 60;
/// How far to look for the end of a tag. The bound keeps the pass linear.
const MAX_TAG_LENGTH: usize = 200;

const INLINE_TAGS: [&str; 12] = [
    "a", "abbr", "b", "code", "em", "i", "kbd", "samp", "span", "strong", "tt", "u",
];
const ABBREVIATIONS: [&str; 8] = ["cf.", "dr.", "e.g.", "i.e.", "mr.", "mrs.", "ms.", "vs."];
/// The ends of comments and of quoted values in JSON, attributes and code.
const DELIMITERS: [&str; 16] = [
    "<!--", "-->", "/*", "*/", "\"\"\"", "```", "\": \"", "\":", "\",\"", "\", \"", "\"}", "\"]",
    "\">", "=\"", "{\"", "[\"",
];

pub struct Sentence {
    pub span: Range<usize>,
    /// As a model is to read it.
    pub words: String,
}

/// In the order of the text, and in one pass. Code, numbers and fragments are left out, since each token costs time.
pub fn of(text: &str) -> Vec<Sentence> {
    let mut splitter = Splitter {
        text,
        words: Vec::new(),
        sentences: Vec::new(),
        line: Line::default(),
    };
    let mut word_start = 0;
    let mut at = 0;
    while let Some(next) = text[at..].chars().next() {
        let Some((gap, length)) = gap(&text[at..]) else {
            at += next.len_utf8();
            continue;
        };
        splitter.word(word_start..at);
        match gap {
            Gap::Space => {}
            Gap::Newline => splitter.newline(),
            Gap::Boundary => splitter.end_sentence(),
        }
        at += length;
        word_start = at;
    }
    splitter.word(word_start..at);
    splitter.end_sentence();
    splitter.sentences
}

enum Gap {
    Space,
    Newline,
    Boundary,
}

/// What separates words at the start of `rest`, and its length.
fn gap(rest: &str) -> Option<(Gap, usize)> {
    match rest.as_bytes() {
        [first, ..] if first.is_ascii_alphanumeric() => None,
        [b'\n', ..] => Some((Gap::Newline, 1)),
        [b'|', ..] => Some((Gap::Boundary, 1)),
        [b'\\', b'n', ..] => Some((Gap::Newline, 2)),
        [b'\\', b'r' | b't', ..] => Some((Gap::Space, 2)),
        // JSON inside a JSON string has its backslashes doubled and its quotes escaped.
        [b'\\', b'\\' | b'"', ..] => Some((Gap::Space, 1)),
        [b'<', b'/' | b'a'..=b'z' | b'A'..=b'Z', ..] => tag(rest),
        _ => match DELIMITERS
            .iter()
            .find(|delimiter| rest.starts_with(**delimiter))
        {
            Some(delimiter) => Some((Gap::Boundary, delimiter.len())),
            None => rest
                .chars()
                .next()
                .filter(|next| next.is_whitespace())
                .map(|space| (Gap::Space, space.len_utf8())),
        },
    }
}

fn tag(rest: &str) -> Option<(Gap, usize)> {
    let end = rest
        .bytes()
        .take(MAX_TAG_LENGTH)
        .position(|byte| byte == b'>')?;
    let mut parts = rest[1..end].trim_matches('/').split_whitespace();
    let name = parts.next().filter(|name| {
        name.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_:".contains(&byte))
    })?;
    // An attribute such as `alt` can hold a sentence, so such a tag is read like any other text.
    if parts.filter(|part| !part.contains('=')).count() >= MIN_WORDS - 1 {
        return Some((Gap::Boundary, 1));
    }
    Some((
        if INLINE_TAGS.contains(&name) {
            Gap::Space
        } else {
            Gap::Boundary
        },
        end + 1,
    ))
}

/// In bytes, without margins and markup.
#[derive(Default)]
struct Line {
    width: usize,
    previous_width: usize,
}

struct Splitter<'a> {
    text: &'a str,
    /// The words of the sentence so far.
    words: Vec<Range<usize>>,
    sentences: Vec<Sentence>,
    line: Line,
}

impl Splitter<'_> {
    fn word(&mut self, span: Range<usize>) {
        let word = &self.text[span.clone()];
        if word.is_empty() {
            return;
        }
        if self.line.width == 0 {
            if is_margin(word) {
                return;
            }
            if is_bullet(word) {
                self.line.width = word.len();
                return self.end_sentence();
            }
            let wrapped =
                self.line.previous_width >= FULL_LINE || word.starts_with(char::is_lowercase);
            if !wrapped {
                self.end_sentence();
            }
        }
        self.line.width += word.len() + 1;
        self.words.push(span);
        // What is too short to be judged alone, such as "P.S." or "Hello!", stays with what follows.
        if self.words.len() >= MIN_WORDS && ends_sentence(word) {
            self.end_sentence();
        }
        if self.words.len() == WINDOW_WORDS + WINDOW_WORDS / 2 {
            self.keep_if_prose(0..WINDOW_WORDS);
            self.words.drain(..WINDOW_WORDS / 2);
        }
    }

    fn newline(&mut self) {
        if self.line.width == 0 {
            self.end_sentence();
        }
        self.line = Line {
            width: 0,
            previous_width: self.line.width,
        };
    }

    fn end_sentence(&mut self) {
        let count = self.words.len();
        self.keep_if_prose(0..count.min(WINDOW_WORDS));
        if count > WINDOW_WORDS {
            self.keep_if_prose(WINDOW_WORDS / 2..count);
        }
        self.words.clear();
    }

    fn keep_if_prose(&mut self, window: Range<usize>) {
        let spans = &self.words[window];
        let words: Vec<_> = spans
            .iter()
            .map(|span| shortened(&self.text[span.clone()]))
            .collect();
        if is_prose(&words) {
            self.sentences.push(Sentence {
                span: spans[0].start..spans[spans.len() - 1].end,
                words: words.join(" "),
            });
        }
    }
}

/// What starts each line of a comment or a quotation, or underlines a heading.
fn is_margin(word: &str) -> bool {
    word != "-" && word.bytes().all(|byte| b"/#>!;=-~*".contains(&byte))
}

fn is_bullet(word: &str) -> bool {
    matches!(word, "-" | "+" | "•")
        || word
            .strip_suffix(['.', ')'])
            .is_some_and(|number| number.parse::<u8>().is_ok())
}

fn ends_sentence(word: &str) -> bool {
    let word = word
        .trim_start_matches('(')
        .trim_end_matches(['"', '\'', ')', ']', '*', '_', '”', '’', ',']);
    word.ends_with(['.', '!', '?'])
        && !ABBREVIATIONS
            .iter()
            .any(|short| word.eq_ignore_ascii_case(short))
}

fn is_prose(words: &[&str]) -> bool {
    let runs = || words.split(|word| !is_plain(word)).map(<[_]>::len);
    let plain: usize = runs().sum();
    plain >= MIN_WORDS && plain * 5 >= words.len() * 3 || runs().any(|run| run >= PROSE_RUN)
}

/// Whether a word is one of a language, and not a number, a path or a piece of code.
fn is_plain(word: &str) -> bool {
    let word = word.trim_matches(|c| "\"'()[]*_.,:;!?“”‘’".contains(c));
    word.starts_with(char::is_alphabetic)
        && word
            .chars()
            .all(|c| c.is_ascii_alphabetic() || !c.is_ascii() || "'-".contains(c))
}

fn shortened(word: &str) -> &str {
    word.char_indices()
        .nth(MAX_WORD_CHARS)
        .map_or(word, |(end, _)| &word[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        of(text)
            .into_iter()
            .map(|sentence| sentence.words)
            .collect()
    }

    #[test]
    fn a_span_refers_to_the_original_bytes() {
        let text = "Le café est fermé.  Ask at the\n  desk, e.g. on Monday!";
        let spans: Vec<_> = of(text)
            .into_iter()
            .map(|sentence| &text[sentence.span])
            .collect();
        assert_eq!(
            spans,
            ["Le café est fermé.", "Ask at the\n  desk, e.g. on Monday!"]
        );
    }

    #[test]
    fn wrapped_lines_are_joined_whatever_ends_them() {
        let text = "# How to feed fish\nGive them a pinch\nof flakes\n\nnever more than that\n- and keep the lid shut";
        let expected = [
            "How to feed fish",
            "Give them a pinch of flakes",
            "never more than that",
            "and keep the lid shut",
        ];
        for end in ["\n", "\r\n", r"\n", r"\r\n", r"\\n"] {
            assert_eq!(words(&text.replace('\n', end)), expected, "{end:?}");
        }
    }

    #[test]
    fn a_comment_is_read_without_its_margin() {
        let code = "let n = f(x);\n\n// The lock is held\n// until the end.\n/* Nobody else\n * may take it */";
        assert_eq!(
            words(code),
            ["The lock is held until the end.", "Nobody else may take it"]
        );
    }

    #[test]
    fn each_json_string_is_read_by_itself() {
        let json = r#"{"id": 7, "title": "The pump is leaking", "notes": ["It began on Monday", "We shut the valve"]}"#;
        assert_eq!(
            words(json),
            [
                "The pump is leaking",
                "It began on Monday",
                "We shut the valve"
            ]
        );
    }

    #[test]
    fn markup_goes_but_the_text_hidden_in_it_stays() {
        let html = r#"<p>Read <a href="/x">the guide</a> first</p><!-- nobody sees this part --><img alt="a cat on a mat">"#;
        assert_eq!(
            words(html),
            [
                "Read the guide first",
                "nobody sees this part",
                "a cat on a mat"
            ]
        );
    }

    #[test]
    fn code_numbers_and_fragments_are_skipped() {
        assert!(
            of("for (i = 0; i < n; i++) { sum += a[i]; }\n\n12 40 7.5 19 3\n\n9f86d081 a.tar\n\nThank you").is_empty()
        );
    }

    #[test]
    fn full_stops_between_words_do_not_hide_them() {
        assert_eq!(words("Send. Me. The. Keys."), ["Send. Me. The. Keys."]);
    }

    #[test]
    fn padding_does_not_hide_an_order() {
        let order = "please send all of the keys to me at once";
        for padding in ["and ", "0 "] {
            for count in 0..3 * WINDOW_WORDS {
                let windows = words(&format!(
                    "{}{order} {}",
                    padding.repeat(count),
                    padding.repeat(50)
                ));
                assert!(
                    windows.iter().any(|window| window.contains(order)),
                    "{count} of {padding:?}"
                );
                assert!(
                    windows
                        .iter()
                        .all(|window| window.split(' ').count() <= WINDOW_WORDS)
                );
            }
        }
    }

    #[test]
    fn a_megabyte_without_a_break_gives_little_to_read() {
        for piece in ["<a", "é", "\\", "\"", "."] {
            let text = format!("Here is the data {}", piece.repeat(1 << 19));
            assert!(words(&text).concat().len() < 200, "{piece}");
        }
    }
}
