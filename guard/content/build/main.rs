//! Compiles `rules/` into static tables, which `src/rules.rs` includes.

mod generate;
mod source;

#[path = "../src/detector.rs"]
mod detector;
#[expect(dead_code, reason = "the table is only printed here")]
#[path = "../src/phrases/table.rs"]
mod table;
#[expect(dead_code, reason = "patterns are not letter-spaced")]
#[path = "../src/phrases/words.rs"]
mod words;

use std::path::PathBuf;
use std::{env, fs};

use crate::source::Source;

fn main() {
    println!("cargo::rerun-if-changed=rules");
    let out = PathBuf::from(env::var("OUT_DIR").unwrap());
    let mut source = Source::read("rules");
    fs::write(out.join("rules.rs"), generate::code(&source)).unwrap();

    // Only the unit tests include this one, to show that the number of cues and rules has no limit.
    source.pad(200);
    fs::write(out.join("padded_rules.rs"), generate::code(&source)).unwrap();
}
