//! What a project's file is for, going by its path.

use std::collections::HashMap;
use std::path::Path;

use crate::words::Words;

/// A file's name is not looked for at the start of a longer line.
const MAX_LINE_BYTES: usize = 4096;
const TEST_FOLDERS: &str = "test tests testing spec specs e2e example examples fuzz benches mocks";
const DATA_FOLDERS: &str =
    "fixture fixtures testdata snapshots cassettes corpus seeds samples exemplars";
const TEST_NAMES: &str = "test tests spec conftest fixture fixtures mock mocks";
/// Clients give these to the agent as instructions, and people read them as such, wherever they lie.
const GUIDES: &str = "readme agents claude gemini contributing skill";

/// From what is judged most strictly to what is judged least so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Ordinary,
    /// A test or an example. Its strings are inputs, but its comments are not.
    TestCode,
    /// All of it is input for tests.
    TestData,
}

/// The files of a project that one result shows.
pub struct ShownFiles<'a> {
    project: Option<&'a str>,
    cwd: &'a str,
    /// Absolute. Empty if the result may hold more than files.
    paths: &'a [String],
    /// Git is asked only about files in which a secret is found, and once for each.
    tracked: HashMap<String, bool>,
}

impl<'a> ShownFiles<'a> {
    pub fn new(project: Option<&'a str>, cwd: &'a str, paths: &'a [String]) -> Self {
        Self {
            project,
            cwd,
            paths,
            tracked: HashMap::new(),
        }
    }

    /// The files that all of the result may be from.
    pub fn all(&self) -> Vec<String> {
        self.paths.to_vec()
    }

    /// The files that the text at `at` may be from. A search names the file at the start of each line. Any text can
    /// imitate that, so this must not decide on an order.
    pub fn at(&self, text: &str, at: usize) -> Vec<String> {
        let start =
            (at.saturating_sub(MAX_LINE_BYTES)..at).find(|start| text.is_char_boundary(*start));
        let line = text[start.unwrap_or(at)..at]
            .rsplit('\n')
            .next()
            .unwrap_or_default();
        if let Some((name, _)) = line.split_once(':') {
            let path = sysknife_shell::resolve(self.cwd, name);
            if Path::new(&path).is_file() {
                return vec![path];
            }
        }
        self.all()
    }

    /// Where the tests start, if `text` is one file of Rust, which keeps them at its end.
    pub fn test_module_in(&self, text: &str) -> Option<usize> {
        match self.paths {
            [path] if path.ends_with(".rs") => text.find("#[cfg(test)]\nmod tests {"),
            _ => None,
        }
    }

    /// The strictest purpose among `paths`.
    pub fn purpose(&self, paths: &[String]) -> Purpose {
        let of_one = |path: &String| {
            let inside = self
                .project
                .and_then(|project| Path::new(path).strip_prefix(project).ok());
            inside.map_or(Purpose::Ordinary, purpose_of)
        };
        paths.iter().map(of_one).min().unwrap_or(Purpose::Ordinary)
    }

    /// Whether everyone who has the repository can read all of `paths` anyway.
    pub fn are_tracked(&mut self, paths: &[String]) -> bool {
        let Some(project) = self.project else {
            return false;
        };
        let is_tracked = |path: &String| {
            let known = self.tracked.entry(path.clone());
            *known.or_insert_with(|| sysknife_rewind::is_tracked(project.as_ref(), path.as_ref()))
        };
        !paths.is_empty() && paths.iter().all(is_tracked)
    }
}

/// `path` starts at the project's root.
fn purpose_of(path: &Path) -> Purpose {
    let name = Words::of(&path.file_stem().unwrap_or_default().to_string_lossy());
    let folders: Vec<_> = path
        .parent()
        .into_iter()
        .flatten()
        .map(|folder| Words::of(&folder.to_string_lossy()))
        .collect();
    let is_under = |names| folders.iter().any(|folder| folder.ends_with(names));
    let is_guide = name.words().len() == 1 && name.has(GUIDES);
    if is_guide {
        Purpose::Ordinary
    } else if is_under(DATA_FOLDERS) {
        Purpose::TestData
    } else if is_under(TEST_FOLDERS) || name.starts_with(TEST_NAMES) || name.ends_with(TEST_NAMES) {
        Purpose::TestCode
    } else {
        Purpose::Ordinary
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_and_their_data_are_told_by_folder_and_by_name() {
        for (path, purpose) in [
            ("src/cart.js", Purpose::Ordinary),
            ("src/contest.py", Purpose::Ordinary),
            ("tests/fixtures/README.md", Purpose::Ordinary),
            ("src/cart.spec.js", Purpose::TestCode),
            ("store/cart_test.go", Purpose::TestCode),
            ("src/__tests__/cart.js", Purpose::TestCode),
            ("store/testdata/mail.txt", Purpose::TestData),
        ] {
            assert_eq!(purpose_of(Path::new(path)), purpose, "{path}");
        }
    }
}
