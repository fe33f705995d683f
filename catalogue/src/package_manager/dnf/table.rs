//! The table in which dnf says what it would do. Neither generation has a form of it for programs that writes nothing.
//!
//! Under headings such as `Upgrading:`, rows read `name architecture version repository size`. dnf 4 may wrap them.

use std::collections::BTreeMap;

use crate::package_manager::rpm::Naming;
use crate::step::Move;

/// What the rows under a heading are.
#[derive(Clone, Copy, PartialEq)]
enum Section {
    Coming,
    Going,
    /// Groups, modules, and packages whose version stays.
    Other,
}

/// None if any of it is not understood.
pub fn parse(
    output: &str,
    naming: &Naming,
    installed: &BTreeMap<String, String>,
) -> Option<Vec<Move>> {
    let is_header =
        |line: &&str| line.trim_start().starts_with("Package ") && line.contains(" Arch");
    let (table, _summary) = output.split_once("Transaction Summary")?;
    let mut lines = table.lines().skip_while(|line| !is_header(line));
    lines.next()?;

    let mut moves = Vec::new();
    let mut row = Vec::new();
    let mut section = None;
    for line in lines.filter(|line| !line.trim().is_empty() && !line.starts_with('=')) {
        if !line.starts_with(' ') {
            if !row.is_empty() {
                return None;
            }
            section = Some(section_under(line)?);
            continue;
        }
        if section? == Section::Other {
            continue;
        }
        row.extend(line.split_whitespace());
        let (name, architecture, version, is_coming) = match row[..] {
            // dnf 4's form, and then dnf5's.
            ["replacing", package, version] => {
                let (name, architecture) = package.rsplit_once('.')?;
                (name, architecture, version, false)
            }
            ["replacing", name, architecture, version, ..] => (name, architecture, version, false),
            [name, architecture, version, _repository, _size, ..] => {
                (name, architecture, version, section? == Section::Coming)
            }
            _ => continue,
        };
        row.clear();
        let version = version.strip_prefix("0:").unwrap_or(version);
        let name = naming.name(name, architecture, version);
        let from = installed.get(&name).cloned();
        let is_as_recorded = is_coming || from.as_deref() == Some(version);
        if !version.contains('-') || !is_as_recorded {
            return None;
        }
        moves.push(Move {
            name,
            from,
            to: is_coming.then(|| version.to_owned()),
            bytes: None,
        });
    }
    // A package may also be listed as replacing its own older version, and then it stays.
    moves.sort_by(|one, other| (&one.name, &other.to).cmp(&(&other.name, &one.to)));
    moves.dedup_by(|later, first| later.name == first.name);
    row.is_empty().then_some(moves)
}

fn section_under(heading: &str) -> Option<Section> {
    let heading = heading.to_ascii_lowercase();
    let is_about = |words: &[&str]| words.iter().any(|word| heading.contains(word));
    if is_about(&["groups", "modules", "module profiles", "module streams"]) {
        return Some(Section::Other);
    }
    match heading.split([' ', ':']).next()? {
        "installing" | "upgrading" | "downgrading" => Some(Section::Coming),
        "removing" => Some(Section::Going),
        // dnf 4 follows `Skipping…` with a line of advice in brackets.
        "skipping" | "(add" | "reinstalling" | "changing" => Some(Section::Other),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DNF4: &str = "Dependencies resolved.\n====\n Package Arch Version Repo Size\n====\nInstalling:\n \
        kernel x86_64 6.2-1 base 1 M\n new noarch 1:2-1 base 6.0 k\n     replacing  old.noarch 1-1\nUpgrading:\n \
        long-name\n     noarch 2-1 base 4  \nSkipping packages with conflicts:\n(add '--best' to force them):\n \
        bad noarch 2-1 base 4 k\n\nTransaction Summary\n";
    const DNF5: &str = "Package Arch Version Repository Size\nUpgrading:\n long-name noarch 0:2-1 base 4.0   B\n   \
        replacing long-name noarch 0:1-1 base 4.0   B\nInstalling:\n kernel x86_64 0:6.2-1 base 1.0 MiB\n \
        new noarch 1:2-1 base 6.0 KiB\n   replacing old noarch 0:1-1 <unknown> 4.0   B\n\nTransaction Summary:\n";

    fn moves_in(table: &str) -> Option<Vec<String>> {
        let naming = Naming {
            side_by_side: ["kernel".to_owned()].into(),
        };
        let installed = [
            ("kernel-6.1-1", "6.1-1"),
            ("old", "1-1"),
            ("long-name", "1-1"),
        ]
        .map(|(name, version)| (name.into(), version.into()));
        let shown = |change: Move| {
            let [from, to] = [change.from, change.to].map(Option::unwrap_or_default);
            format!("{} {from}>{to}", change.name)
        };
        Some(
            parse(table, &naming, &installed.into())?
                .into_iter()
                .map(shown)
                .collect(),
        )
    }

    #[test]
    fn wrapped_rows_kernels_and_replacements_are_read_and_skipped_packages_are_not() {
        for table in [DNF4, DNF5] {
            assert_eq!(
                moves_in(table).unwrap(),
                [
                    "kernel-6.2-1 >6.2-1",
                    "long-name 1-1>2-1",
                    "new >1:2-1",
                    "old 1-1>"
                ]
            );
        }
    }

    #[test]
    fn a_table_of_another_form_is_not_guessed_at() {
        for (old, new) in [
            ("Upgrading:", "Swapping:"),
            ("noarch 0:2-1 base", "0:2-1 noarch base"),
            ("replacing old", "replacing absent"),
            (
                "base 6.0 KiB\n   replacing old noarch 0:1-1 <unknown> 4.0   B",
                "",
            ),
            ("Package Arch", "Paket Arch"),
            ("Transaction Summary", ""),
        ] {
            assert_eq!(moves_in(&DNF5.replace(old, new)), None, "{new}");
        }
    }
}
