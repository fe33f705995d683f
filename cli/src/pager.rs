//! Reading a long preview a page at a time. It starts only when a person asks for it.
//!
//! It is no `less`, because an approver may be root or have no pager installed, and because `approve --watch` must be
//! able to end it.

use sysknife_base::Result;

use crate::output::Output;
use crate::prompt;
use crate::terminal::{BOLD, Size};

/// Shows `rows`, which fit the terminal's width, until the last page or until the person has seen enough.
pub async fn page(rows: &[String], size: Size, output: Output) -> Result<()> {
    let pages: Vec<_> = rows.chunks(size.rows.max(3) - 1).collect();
    let mut index = 0;
    while let Some(page) = pages.get(index) {
        output.prompt(&(page.join("\n") + "\n"));
        let question = format!(
            "{BOLD}Page {} of {}.{BOLD:#} Enter goes on, b back, a number to that page, q to the end: ",
            index + 1,
            pages.len()
        );
        let typed = prompt::answer(&question, output).await?;
        index = match typed.trim().to_lowercase().as_str() {
            "" => index + 1,
            "b" => index.saturating_sub(1),
            other => match other.parse::<usize>() {
                Ok(number) => number.clamp(1, pages.len()) - 1,
                Err(_) => break,
            },
        };
    }
    Ok(())
}
