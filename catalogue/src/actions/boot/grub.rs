//! GRUB, whose menu is made from shell variables in `/etc/default`.
//!
//! Cloud images set those variables anew in drop-ins, so new parameters go into a drop-in that is read last.

use super::parameter::Request;
use super::words;
use crate::actions::prelude::*;
use crate::lines;

const MENU: &str = "/boot/grub/grub.cfg";
const DEFAULTS: &str = "/etc/default/grub";
const DROP_INS: &str = "/etc/default/grub.d";
const OWN_FILE: &str = "/etc/default/grub.d/zz-sysknife.cfg";
const VARIABLES: [&str; 2] = ["GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT"];

/// The first entry for this system's own kernels. The other kernels get the same parameters.
pub fn next_boot(host: &dyn Host) -> Result<Vec<String>> {
    let menu = host.text(MENU)?;
    let own_kernels = menu
        .lines()
        .skip_while(|line| !line.starts_with("### BEGIN /etc/grub.d/10_linux"));
    let entry = own_kernels
        .map(words)
        .find(|words| words.len() > 1 && ["linux", "linuxefi", "linux16"].contains(&&*words[0]));
    let entry = entry.ok_or_else(|| {
        Refusal::unavailable(
            format!("{MENU} has no entry for this system's kernel"),
            "see whether this host boots with GRUB, and has a kernel installed",
        )
    })?;
    Ok(entry[2..].to_vec())
}

pub fn change(plan: &mut Draft, request: Request) -> Result<()> {
    plan.depends_on(MENU);
    let in_menu = next_boot(plan.host())?;
    let mut paths = vec![DEFAULTS.to_owned()];
    let drop_ins = plan
        .names_in(DROP_INS)
        .into_iter()
        .filter(|name| name.ends_with(".cfg"));
    paths.extend(drop_ins.map(|name| format!("{DROP_INS}/{name}")));

    let mut in_force = Vec::new();
    for path in paths.iter().filter(|path| *path != OWN_FILE) {
        let text = plan.text(path)?;
        let edited = without(&text, &|word| request.drops(word));
        if edited != text {
            plan.write_setting(path, &edited)?;
        }
        // One that the menu lacks is in an assignment that a later one overrides.
        in_force.extend(
            listed(&edited)
                .into_iter()
                .filter(|word| in_menu.contains(word)),
        );
    }

    let old = listed(&plan.text(OWN_FILE)?);
    let mut own = old.clone();
    own.retain(|word| !request.drops(word));
    in_force.extend(own.clone());
    own.extend(
        request
            .lacking_in(&in_force)
            .iter()
            .map(ToString::to_string),
    );
    if own != old {
        // Deleting the emptied file would be rated as any change in /etc is.
        plan.write_setting(OWN_FILE, &own_file(&own))?;
    }

    if plan.changes_anything() || request.unmet_in(&in_menu).is_some() {
        plan.run(Run::new(Program::GrubMkconfig.with(["--output", MENU])).reloading())?;
    }
    Ok(())
}

fn own_file(parameters: &[String]) -> String {
    format!(
        "# Written by sysknife's boot actions, which replace it whole.\n\
         GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX {}\"\n",
        parameters.join(" ")
    )
}

/// An assignment to one of the [`VARIABLES`], as what comes before its value, the value, and what follows.
fn split(statement: &str) -> Option<[&str; 3]> {
    let (name, rest) = statement.split_once('=')?;
    let bare_name = name.trim_start().trim_start_matches("export ").trim_start();
    if !VARIABLES.contains(&bare_name.trim_end_matches('+')) {
        return None;
    }
    let (start, length) = match rest.chars().next()? {
        quote @ ('"' | '\'') => (name.len() + 2, lines::closing_quote(&rest[1..], quote)?),
        _ => (
            name.len() + 1,
            rest.find([' ', '\t', '\r', '\n', ';'])
                .unwrap_or(rest.len()),
        ),
    };
    let end = start + length;
    Some([
        &statement[..start],
        &statement[start..end],
        &statement[end..],
    ])
}

/// Whether the shell leaves `word` as it is. Taking any other away could break the quoting.
fn is_plain(word: &str) -> bool {
    !word.is_empty() && !word.contains(['$', '`', '\\', '"', '\'', '(', ')'])
}

fn listed(text: &str) -> Vec<String> {
    let assignments = lines::statements(text).into_iter().filter_map(split);
    let all = assignments.flat_map(|[_, value, _]| words(value));
    all.filter(|word| is_plain(word)).collect()
}

/// `text` without the parameters that `is_unwanted` picks, each with one blank.
fn without(text: &str, is_unwanted: &dyn Fn(&str) -> bool) -> String {
    let mut edited = String::new();
    for statement in lines::statements(text) {
        let Some([before, value, after]) = split(statement) else {
            edited += statement;
            continue;
        };
        edited += before;
        for piece in value.split_inclusive(char::is_whitespace) {
            let word = piece.trim_end();
            if !is_plain(word) || !is_unwanted(word) {
                edited += piece;
            } else if word == piece && edited.ends_with(' ') {
                edited.pop();
            } else {
                edited += piece[word.len()..].trim_start_matches([' ', '\t']);
            }
        }
        edited += after;
    }
    edited
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removing_a_boot_parameter_keeps_every_other_byte() {
        let text = "#GRUB_CMDLINE_LINUX=\"quiet\"\r\n\
            export GRUB_CMDLINE_LINUX='a  quiet' # quiet\r\n\
            GRUB_CMDLINE_LINUX_DEFAULT=\"quiet $X \\\n  quiet b=\\\"c d\\\"\"\n\
            GRUB_CMDLINE_LINUX=quiet";
        assert_eq!(
            without(text, &|word| word == "quiet"),
            "#GRUB_CMDLINE_LINUX=\"quiet\"\r\n\
            export GRUB_CMDLINE_LINUX='a ' # quiet\r\n\
            GRUB_CMDLINE_LINUX_DEFAULT=\"$X \\\n  b=\\\"c d\\\"\"\n\
            GRUB_CMDLINE_LINUX="
        );
    }
}
