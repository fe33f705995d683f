//! The pages of the documentation, and the examples in them.

use std::fs;

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Their paths from the root.
pub fn pages() -> Vec<String> {
    let in_folder = |folder: &'static str| {
        let entries = fs::read_dir(format!("{ROOT}/{folder}")).unwrap();
        entries.map(move |entry| format!("{folder}{}", entry.unwrap().file_name().display()))
    };
    ["", "docs/"]
        .into_iter()
        .flat_map(in_folder)
        .filter(|path| path.ends_with(".md"))
        .collect()
}

/// Each with its page.
pub fn blocks(language: &str) -> Vec<(String, String)> {
    let of_page = |page: String| {
        let text = fs::read_to_string(format!("{ROOT}/{page}")).unwrap();
        let fenced = text
            .split("```")
            .skip(1)
            .step_by(2)
            .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
        fenced
            .map(|block| (page.clone(), block.to_owned()))
            .collect::<Vec<_>>()
    };
    pages()
        .into_iter()
        .filter(|page| page != "CONTRIBUTING.md")
        .flat_map(of_page)
        .collect()
}

pub fn block_with(language: &str, words: &str) -> String {
    blocks(language)
        .into_iter()
        .find(|found| found.1.contains(words))
        .expect(words)
        .1
}
