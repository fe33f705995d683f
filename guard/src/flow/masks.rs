//! A mask that is written back would replace the text that it stood for.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;

use sysknife_content::MASK;
use sysknife_shell::Effect;

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_FILES: usize = 16;

/// The first mask in `text` that the files do not really hold, as a page about sysknife would.
pub fn foreign<'a>(text: &'a str, effects: &[Effect]) -> Option<&'a str> {
    let mask = |(start, _): (usize, &str)| {
        let rule = text[start + MASK.len()..]
            .bytes()
            .take(100)
            .take_while(|it| it.is_ascii_alphanumeric() || b".-_".contains(it));
        text.get(start..=start + MASK.len() + rule.count())
            .filter(|it| it.ends_with(']') && it.contains('.'))
    };
    let mut masks: Vec<_> = text.match_indices(MASK).filter_map(mask).collect();
    masks.first()?;
    masks.sort_unstable();
    masks.dedup();
    let changed = effects.iter().filter_map(|it| match it {
        Effect::File { access, path } if access.changes() => Some(content(path)),
        _ => None,
    });
    let files: Vec<_> = changed.take(MAX_FILES).collect();
    masks
        .into_iter()
        .find(|mask| files.is_empty() || !files.iter().all(|it| it.contains(mask)))
}

/// Empty if it cannot be read.
fn content(path: &str) -> String {
    let file = File::options()
        .read(true)
        .custom_flags(nix::libc::O_NONBLOCK)
        .open(path);
    let mut text = String::new();
    let _ = file.and_then(|it| it.take(MAX_FILE_BYTES).read_to_string(&mut text));
    text
}

/// Whether `value` is a mask that kept the shape of what it stood for.
pub fn is_filler(value: &str) -> bool {
    let filled = || value.chars().filter(|it| it.is_alphanumeric());
    value.len() < 256 && filled().all(|it| "xX1".contains(it)) && filled().count() > 8
}
