//! Colours, quoting and printing. Text from elsewhere has its control characters spelled out before it gets here.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use sysknife_base::text::{QUOTE, json_spelled_out, visible};
use sysknife_guard::Level;
use unicode_width::UnicodeWidthChar;

pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
const QUOTED: Style = AnsiColor::Cyan.on_default();

pub fn style_of(level: Level) -> Style {
    match level {
        Level::Green => GOOD,
        Level::Yellow => CAUTION,
        Level::Red => BAD,
    }
}

/// A reader that has gone, as `head` does, is not an error.
pub fn print(text: &str) {
    let _ = writeln!(anstream::stdout(), "{text}");
}

pub fn progress(message: &str) {
    let _ = writeln!(anstream::stderr(), "{}", visible(message));
}

/// JSON in which no character is invisible, so that it is as safe on a terminal as the text form.
pub fn json(value: &impl Serialize) -> String {
    json_spelled_out(serde_json::to_string_pretty(value).expect("answers serialize"))
}

pub fn json_line(value: &impl Serialize) -> String {
    json_spelled_out(serde_json::to_string(value).expect("answers serialize"))
}

/// Someone else's text, behind the mark that says so.
pub fn quoted(text: &str) -> String {
    let lines = text
        .lines()
        .map(|line| format!("{QUOTE}{}", line.strip_prefix(QUOTE).unwrap_or(line)));
    preview(&lines.collect::<Vec<_>>().join("\n"))
}

/// The daemon's preview in colour. Quoted lines are folded here, so that no part of one can start at the margin.
pub fn preview(text: &str) -> String {
    let columns = terminal_size::terminal_size()
        .map_or(usize::MAX, |(width, _)| usize::from(width.0).max(20));
    let styled = |line: &str| {
        let line = visible(line);
        let Some(quote) = line.strip_prefix(QUOTE) else {
            let style = if line.starts_with("   !") {
                CAUTION
            } else if line.starts_with(' ') {
                Style::new()
            } else {
                BOLD
            };
            return format!("{style}{line}{style:#}");
        };
        let style = if quote.starts_with('+') {
            GOOD
        } else if quote.starts_with('-') {
            BAD
        } else {
            QUOTED
        };
        format!(
            "{QUOTE}{style}{}{style:#}",
            fold(quote, columns).join(&format!("{style:#}\n   ┆ {style}"))
        )
    };
    text.split('\n').map(styled).collect::<Vec<_>>().join("\n")
}

fn fold(text: &str, columns: usize) -> Vec<&str> {
    let margin = QUOTE.chars().count();
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut column = margin;
    for (at, character) in text.char_indices() {
        let after = |column: usize| {
            if character == '\t' {
                column / 8 * 8 + 8
            } else {
                column + character.width().unwrap_or(1)
            }
        };
        if after(column) >= columns {
            pieces.push(&text[start..at]);
            start = at;
            column = margin;
        }
        column = after(column);
    }
    pieces.push(&text[start..]);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_and_tabs_cannot_push_a_quote_past_the_edge() {
        assert_eq!(fold("日本語日本語日本語", 20), ["日本語日本語日", "本語"]);
        assert_eq!(fold("a\t\t\tb", 20), ["a\t\t", "\tb"]);
    }

    #[test]
    fn json_spells_out_what_a_terminal_would_act_on() {
        let tricky = "\u{9b}2J\u{202e}\u{e0041}é";
        assert_eq!(json(&tricky), r#""\u009b2J\u202e\udb40\udc41é""#);
        assert_eq!(
            serde_json::from_str::<String>(&json(&tricky)).unwrap(),
            tricky
        );
    }
}
