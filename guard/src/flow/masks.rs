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
            .take_while(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(byte));
        text.get(start..=start + MASK.len() + rule.count())
            .filter(|mask| mask.ends_with(']') && mask.contains('.'))
    };
    let mut masks: Vec<_> = text.match_indices(MASK).filter_map(mask).collect();
    masks.first()?;
    masks.sort_unstable();
    masks.dedup();
    let changed = effects.iter().filter_map(|effect| match effect {
        Effect::File { access, path } if access.changes() => Some(content(path)),
        _ => None,
    });
    let files: Vec<_> = changed.take(MAX_FILES).collect();
    masks
        .into_iter()
        .find(|mask| files.is_empty() || !files.iter().all(|file| file.contains(mask)))
}

/// Empty if it cannot be read.
fn content(path: &str) -> String {
    let file = File::options()
        .read(true)
        .custom_flags(nix::libc::O_NONBLOCK)
        .open(path);
    let mut text = String::new();
    let _ = file.and_then(|file| file.take(MAX_FILE_BYTES).read_to_string(&mut text));
    text
}

/// Whether `value` is a mask that kept the shape of what it stood for.
pub fn is_filler(value: &str) -> bool {
    let filled = || {
        value
            .chars()
            .filter(|character| character.is_alphanumeric())
    };
    value.len() < 256 && filled().all(|character| "xX1".contains(character)) && filled().count() > 8
}
