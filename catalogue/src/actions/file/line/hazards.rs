//! Edits that look plain, but would lose a setting or make the file say something else than is meant.

use std::collections::HashSet;

use super::outline::{Dialect, Form, Outline};
use super::unclear;
use crate::{Refusal, Result};

/// Each line with one of these keys adds to a list, in units and in the files of sshd, nginx, PHP and the resolver.
const LIST_KEYS: [&str; 22] = [
    "acceptenv",
    "address",
    "after",
    "allow",
    "allowgroups",
    "allowusers",
    "deny",
    "dns",
    "environment",
    "environmentfile",
    "execstartpost",
    "execstartpre",
    "extension",
    "hostkey",
    "include",
    "listen",
    "listenaddress",
    "listenstream",
    "nameserver",
    "pool",
    "server",
    "wants",
];

/// `targets` are the statements that set `key`. One value for all of them would wipe out a list.
pub fn refuse_list(outline: &Outline, targets: &[usize], key: &str) -> Result<()> {
    if !LIST_KEYS.contains(&key.to_ascii_lowercase().as_str()) {
        return Ok(());
    }
    let mut values = HashSet::new();
    for &index in targets {
        let text = outline.statements[index].text;
        values.extend(outline.setting(text).map(|setting| &text[setting.value]));
    }
    if values.len() > 1 {
        return Err(Refusal::invalid(
            format!("{key} is set several times, and its values add up"),
            "add one with `line`, or change one with file.replace",
        ));
    }
    Ok(())
}

/// In a shell's `A=1 B=2` or `A=1; export A`, `old_value` has taken in the rest of the line.
pub fn refuse_further_commands(outline: &Outline, old_value: &str, key: &str) -> Result<()> {
    if outline.form != Form::Shell || outline.dialect == Dialect::CronTable {
        return Ok(());
    }
    let unquoted: String = old_value.split(['"', '\'']).step_by(2).collect();
    let sets_another = unquoted.split([' ', '\t']).skip(1).any(|word| {
        word.split_once('=')
            .is_some_and(|(name, _)| !name.is_empty() && !name.starts_with('-'))
    });
    if sets_another || unquoted.contains([';', '&']) && unquoted.contains([' ', '\t']) {
        return Err(unclear(format!("a line does more than set {key}")));
    }
    Ok(())
}

/// TOML rejects a heading for a table that dotted keys or braces have made.
pub fn refuse_second_table(outline: &Outline, section: &str) -> Result<()> {
    let is_in_table = |name: &str| name.split('.').next() == Some(section);
    if outline.dialect == Dialect::Toml
        && outline.settings().any(|setting| is_in_table(setting.name))
    {
        return Err(Refusal::invalid(
            format!("it has the table {section} without a heading"),
            format!("leave out `section` and start `key` with `{section}.`, or use file.replace"),
        ));
    }
    Ok(())
}

/// For a new `key`. As `db.port` it would not be the `port` within `db`.
pub fn refuse_path_as_key(outline: &Outline, key: &str) -> Result<()> {
    let Some((section, name)) = key.rsplit_once('.') else {
        return Ok(());
    };
    let outermost = section.split('.').next();
    let is_opened = outline
        .statements
        .iter()
        .any(|statement| [Some(section), outermost].contains(&statement.opens));
    if outline.nests_by_name() && is_opened {
        return Err(Refusal::invalid(
            format!("{key} starts with the name of a section"),
            format!("give {name} as `key`, and what holds it as `section`"),
        ));
    }
    Ok(())
}
