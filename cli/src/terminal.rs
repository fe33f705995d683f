//! Colours, quoting and printing. Text from elsewhere has its control characters spelled out before it gets here.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use sysknife_base::text::{QUOTE, json_spelled_out, visible};
use sysknife_guard::Level;

use crate::wrap;

pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
const QUOTED: Style = AnsiColor::Cyan.on_default();
/// Starts each further row of a quoted line.
const QUOTE_GOES_ON: &str = "   ┆ ";
/// Starts each further row of one of the daemon's lines.
const LINE_GOES_ON: &str = "     ";

/// The room that there is for text.
#[derive(Clone, Copy)]
pub struct Size {
    /// One less than the terminal has, since some move to the next row once the last column is filled.
    pub columns: usize,
    pub rows: usize,
}

impl Size {
    /// For a terminal that does not tell its size.
    pub const USUAL: Self = Self::of(100, 30);

    pub const fn of(columns: usize, rows: usize) -> Self {
        Self {
            columns: if columns < 20 { 19 } else { columns - 1 },
            rows,
        }
    }

    pub fn of_terminal() -> Option<Self> {
        let (width, height) = terminal_size::terminal_size()?;
        Some(Self::of(width.0.into(), height.0.into()))
    }
}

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

/// The daemon's preview in colour, wrapped for this terminal.
pub fn preview(text: &str) -> String {
    let columns = Size::of_terminal().map_or(usize::MAX, |size| size.columns);
    let rows = text
        .split('\n')
        .flat_map(|line| preview_rows(line, columns));
    rows.collect::<Vec<_>>().join("\n")
}

/// One line of a preview. It is wrapped here and not by the terminal, so that no part of it can start at the margin.
pub fn preview_rows(line: &str, columns: usize) -> Vec<String> {
    let line = visible(line);
    let Some(quote) = line.strip_prefix(QUOTE) else {
        let style = if line.starts_with("   !") {
            CAUTION
        } else if line.starts_with(' ') {
            Style::new()
        } else {
            BOLD
        };
        // A step's rating and tags stay together.
        if style == BOLD
            && wrap::width(&line) > columns
            && let Some(gap) = line.rfind("  [")
        {
            let mut rows = wrapped(&line[..gap], style, ["", LINE_GOES_ON], columns);
            rows.extend(wrapped(&line[gap + 2..], style, [LINE_GOES_ON; 2], columns));
            return rows;
        }
        return wrapped(&line, style, ["", LINE_GOES_ON], columns);
    };
    let style = if quote.starts_with('+') {
        GOOD
    } else if quote.starts_with('-') {
        BAD
    } else {
        QUOTED
    };
    wrapped(quote, style, [QUOTE, QUOTE_GOES_ON], columns)
}

/// `text` in `style`, behind one margin on its first row and another on the later ones.
pub fn wrapped(text: &str, style: Style, margins: [&str; 2], columns: usize) -> Vec<String> {
    let [first, later] = margins;
    let rows = wrap::rows(text, wrap::width(first), wrap::width(later), columns);
    let margins = std::iter::once(first).chain(std::iter::repeat(later));
    margins
        .zip(rows)
        .map(|(margin, row)| format!("{margin}{style}{row}{style:#}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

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
