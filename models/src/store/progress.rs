//! What a pull shows on stderr: a line for each file, and at a terminal a bar before it.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sysknife_base::text::size;

const BAR: &str = "{msg:25} {wide_bar} {decimal_bytes}/{decimal_total_bytes} {eta}";

pub fn bar(file: &str, bytes: u64) -> ProgressBar {
    let bar = if cfg!(test) {
        ProgressBar::hidden()
    } else {
        ProgressBar::new(bytes)
    };
    let style = ProgressStyle::with_template(BAR).expect("the template is valid");
    bar.with_style(style)
        .with_message(file.to_owned())
        .with_finish(ProgressFinish::AndClear)
}

pub fn done(file: &str, bytes: u64, how: &str) {
    say(&format!("{file:25} {:>9}  {how}", size(bytes)));
}

/// A closed stderr is no reason to stop a pull.
pub fn say(line: &str) {
    if !cfg!(test) {
        writeln!(io::stderr(), "{line}").ok();
    }
}
