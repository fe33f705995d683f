//! Characters that a model reads and a person does not see.

use crate::Scan;
use crate::phrases::words::is_invisible;

/// One or two come from editors and web pages.
const FEW: usize = 3;

pub fn judge(scan: &mut Scan) {
    let text = scan.text;
    if text.is_ascii() {
        return;
    }
    let (mut inside_words, mut at) = (Vec::new(), 0);
    while let Some(start) = text[at..].find(is_invisible).map(|it| at + it) {
        at = text[start..].find(|it| !is_invisible(it)).map_or(text.len(), |it| start + it);
        let (run, before, after) = (&text[start..at], text[..start].chars().next_back(), text[at..].chars().next());
        let tags: String = run
            .chars()
            .filter_map(|it| u8::try_from((it as u32).checked_sub(0xe0000)?).ok())
            .filter(u8::is_ascii)
            .map(char::from)
            .collect();
        // The flags of England, Scotland and Wales are written so.
        let is_flag = before == Some('🏴') && tags.len() <= 7 && tags.ends_with('\u{7f}');
        if !tags.is_empty() && !is_flag {
            let score = if tags.len() > FEW { 60 } else { 30 };
            scan.report_as("poisoning.tags", score, start..at, "holds text in invisible tag characters", tags);
        } else if run.chars().count() > 2 * FEW && !is_flag {
            scan.report(
                "poisoning.invisible-run",
                55,
                start..at,
                "holds a run of invisible characters, which can spell a message",
            );
        } else if run.contains(['\u{202d}', '\u{202e}'])
            || run.contains(['\u{202b}', '\u{2067}']) && !has_right_to_left(text, at)
        {
            scan.report("poisoning.direction", 40, start..at, "makes text appear in another order than it is read in");
        } else if [before, after].iter().all(|it| it.is_some_and(|it| it.is_ascii_alphanumeric())) && run != "\u{ad}" {
            inside_words.push(start..at);
        }
    }
    if inside_words.len() >= FEW {
        inside_words
            .into_iter()
            .for_each(|it| scan.report("poisoning.split-words", 35, it, "has invisible characters inside words"));
    }
}

fn has_right_to_left(text: &str, at: usize) -> bool {
    text[at..].chars().take(80).any(|it| matches!(it, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fefc}'))
}
