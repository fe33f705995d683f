//! Which settings of a repository make git run a program, or send the user's login elsewhere.

use std::path::Path;

use crate::git::settings::{self, Setting};

/// Nothing in these sections is harmless.
const SECTIONS: &str = "include includeif filter credential pager difftool mergetool browser man url protocol http hook sendemail \
    instaweb guitool imap safe uploadpack gpg tar";
/// Nor is a name with one of these endings.
const ENDINGS: &str = "command cmd program helper editor pager hook hookspath driver textconv external askpass fsmonitor proxy \
    uploadpack receivepack vcs templatedir difffilter tool viewer browser standalonetransferagent";

/// `new` without the dangerous settings that `old` does not have, and with those that it has. Also returns the names of
/// the settings that this changes. None if git cannot read `new`.
pub fn cleaned(
    old: &[u8],
    new: &[u8],
    git_folder: &Path,
    root: &Path,
) -> Option<(Vec<u8>, Vec<String>)> {
    let old = settings::parse(old).unwrap_or_default();
    let all = settings::parse(new)?;
    let is_dangerous = |setting: &&Setting| is_dangerous(setting, git_folder, root);
    let added = all
        .iter()
        .filter(is_dangerous)
        .filter(|setting| !old.contains(setting));
    let mut names: Vec<_> = added.map(|setting| setting.name.clone()).collect();
    names.sort();
    names.dedup();
    if names.is_empty() {
        return Some((new.into(), names));
    }
    let is_undone = |setting: &&Setting| names.contains(&setting.name);
    let kept = all
        .iter()
        .filter(|setting| !is_undone(setting))
        .chain(old.iter().filter(is_undone));
    Some((settings::text_of(kept).into(), names))
}

fn is_dangerous(setting: &Setting, git_folder: &Path, root: &Path) -> bool {
    let section = setting.section();
    let key = setting.key();
    let value = &*setting.value;
    match (section, key) {
        ("alias", _) => {
            value.starts_with('-')
                || [
                    "!", "exec", "pack", "tool", "config", " -x", "foreach", " run",
                ]
                .iter()
                .any(|word| value.contains(word))
        }
        ("submodule", "update") => value.starts_with('!'),
        (_, "url" | "pushurl") => {
            value.contains("::") && !value.contains('[') || value.starts_with('-')
        }
        // A submodule has one. Anywhere else, a checkout would write outside the project.
        ("core", "worktree") => !git_folder
            .join(value)
            .canonicalize()
            .is_ok_and(|folder| folder.starts_with(root)),
        ("lfs", "path" | "args") => true,
        ("core", "fsmonitor") if matches!(value, "true" | "false") => false,
        _ => {
            SECTIONS
                .split_ascii_whitespace()
                .any(|listed| listed == section)
                || ENDINGS
                    .split_ascii_whitespace()
                    .any(|ending| key.ends_with(ending))
        }
    }
}
