//! What the documentation refers to.

use std::collections::HashSet;
use std::path::Path;

use sysknife_vm_tests::manual::{ROOT, pages};

use crate::prelude::*;

/// What follows `#[test]` as a function, or starts a row of a table that a macro makes tests of.
fn gather(folder: &Path, tests: &mut HashSet<String>) {
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let name = path.file_name().unwrap().to_string_lossy();
        if path.is_dir() && !name.starts_with('.') && !["target", "node_modules"].contains(&&*name)
        {
            gather(&path, tests);
        } else if name.ends_with(".rs") {
            let source = fs::read_to_string(&path).unwrap();
            let functions = source
                .split("#[test]")
                .skip(1)
                .filter_map(|test| test.split_once("fn ")?.1.split_once('('));
            let tables = ["\nlimits! {", "\ntables! {"]
                .map(|opening| source.split_once(opening)?.1.split_once("\n}"));
            let rows = tables
                .iter()
                .flatten()
                .flat_map(|table| table.0.lines())
                .filter_map(|line| line.trim().split_once(':'));
            tests.extend(functions.chain(rows).map(|split| split.0.to_owned()));
        }
    }
}

#[test]
fn each_pitfall_and_limit_names_tests_that_exist_or_says_that_it_has_none() {
    let mut tests = HashSet::new();
    gather(Path::new(ROOT), &mut tests);
    for page in ["docs/pitfalls.md", "docs/limits.md"] {
        let text = fs::read_to_string(format!("{ROOT}/{page}")).unwrap();
        let rows: Vec<_> = text
            .lines()
            .filter(|line| line.starts_with("| ") && !line.ends_with("| Test |"))
            .collect();
        assert!(!rows.is_empty(), "{page} has no table");
        for row in rows {
            let cell = row.trim_end_matches(" |").rsplit(" | ").next().unwrap();
            let named: Vec<_> = cell.split('`').skip(1).step_by(2).collect();
            assert!(
                !named.is_empty() || cell.starts_with("none"),
                "{page} has no test for: {row}"
            );
            for name in named.iter() {
                assert!(
                    tests.contains(*name),
                    "{page} names {name}, which is no test"
                );
            }
        }
    }
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches('#')
            .trim()
            .chars()
            .filter(|character| character.is_alphanumeric() || " -_".contains(*character));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for page in pages() {
        let path = Path::new(ROOT).join(&page);
        let text = fs::read_to_string(&path).unwrap();
        let prose: String = text.split('`').step_by(2).collect();
        for link in prose
            .split("](")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once(')')?.0))
            .filter(|target| !target.contains(':'))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            let has_heading = |text: String| {
                text.lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            let is_there = target.exists()
                && (heading.is_empty() || fs::read_to_string(target).is_ok_and(has_heading));
            assert!(is_there, "{page} links to {link}");
        }
    }
}
