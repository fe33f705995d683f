//! `/etc/fstab`, edited by whole lines so that all others keep their bytes.

use std::path::Path;

use crate::actions::prelude::*;
use crate::actions::service::generated;
use crate::{lines, text};

pub const PATH: &str = "/etc/fstab";

pub struct Fstab(String);

pub struct Entry<'f> {
    source: String,
    pub target: String,
    kind: &'f str,
    pub options: &'f str,
}

impl<'f> Entry<'f> {
    pub fn parse(line: &'f str) -> Option<Self> {
        let mut fields = line.split_ascii_whitespace();
        let source = fields.next().filter(|first| !first.starts_with('#'))?;
        Some(Self {
            source: unescaped(source),
            target: unescaped(fields.next()?),
            kind: fields.next()?,
            options: fields.next().unwrap_or("defaults"),
        })
    }

    /// Whether its source is one of `names`, which are paths and tags such as `UUID=…`.
    pub fn is_from(&self, names: &[String]) -> bool {
        let source = match self
            .source
            .strip_prefix("/dev/disk/by-")
            .and_then(|link| link.split_once('/'))
        {
            Some((tag, value)) if tag != "id" && tag != "path" => {
                format!("{}={value}", tag.to_uppercase())
            }
            _ => self.source.replace(['"', '\''], ""),
        };
        let is_uuid = source.contains("UUID=");
        let is_it = |name: &String| {
            Path::new(name) == Path::new(&self.source)
                || *name == source
                || is_uuid && name.eq_ignore_ascii_case(&source)
        };
        names.iter().any(is_it)
    }

    /// Its source, with a tag such as `UUID=…` as the link that udev makes for it.
    pub fn device_path(&self) -> String {
        match self.source.split_once('=') {
            Some((tag, value)) if !tag.starts_with('/') => {
                format!(
                    "/dev/disk/by-{}/{}",
                    tag.to_lowercase(),
                    value.trim_matches('"')
                )
            }
            _ => self.source.clone(),
        }
    }

    pub fn has_option(&self, option: &str) -> bool {
        self.options.split(',').any(|own| own == option)
    }

    pub fn is_at(&self, path: &str) -> bool {
        !self.is_swap() && Path::new(&self.target) == Path::new(path)
    }

    /// An automount point is set up at boot, whatever `noauto` says.
    pub fn applies_at_boot(&self) -> bool {
        let mut options = self.options.split(',');
        let is_automatic = options
            .clone()
            .rfind(|option| ["auto", "noauto"].contains(option))
            != Some("noauto");
        is_automatic || options.any(|option| option == "x-systemd.automount")
    }

    pub fn is_swap(&self) -> bool {
        self.kind == "swap"
    }
}

impl Fstab {
    pub fn load(plan: &mut Draft) -> Result<Self> {
        plan.text(PATH).map(Self)
    }

    /// As it is now.
    pub fn read(host: &dyn Host) -> Self {
        Self(text::decode(
            &host.read(PATH, 0, Node::MAX_BYTES).unwrap_or_default(),
        ))
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.0.lines().filter_map(Entry::parse)
    }

    pub fn with(&self, line: &str) -> Self {
        Self(lines::appended(&self.0, line))
    }

    pub fn without(&self, unwanted: impl Fn(&Entry) -> bool) -> Self {
        Self(
            self.0
                .split_inclusive('\n')
                .filter(|line| !Entry::parse(line).is_some_and(|entry| unwanted(&entry)))
                .collect(),
        )
    }

    /// Writes it, and has systemd make its mount and swap units anew.
    pub fn save(&self, plan: &mut Draft) -> Result<()> {
        plan.write_setting(PATH, &self.0)?;
        generated::reload(plan)
    }
}

/// A path as a field of fstab.
pub fn escaped(path: &str) -> String {
    path.replace('\\', r"\134")
        .replace(' ', r"\040")
        .replace('\t', r"\011")
}

/// A backslash and three octal digits stand for a byte, here and in the kernel's own tables.
pub fn unescaped(field: &str) -> String {
    let escaped = text::encode(field);
    let mut rest = &escaped[..];
    let mut bytes = Vec::new();
    loop {
        rest = match rest {
            [
                b'\\',
                high @ b'0'..=b'3',
                middle @ b'0'..=b'7',
                low @ b'0'..=b'7',
                after @ ..,
            ] => {
                bytes.push((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'));
                after
            }
            [byte, after @ ..] => {
                bytes.push(*byte);
                after
            }
            [] => return text::decode(&bytes),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEPT: &str = "# /dev/sdb1 /data ext4\r\n\r\n  UUID=\"AB-12\"\t/data/  ext4 defaults 0 2\r\n/swap none swap sw";

    #[test]
    fn other_lines_keep_their_bytes() {
        let fstab = Fstab(KEPT.into());
        assert_eq!(fstab.with("a /b xfs").0, format!("{KEPT}\r\na /b xfs\r\n"));
        assert_eq!(
            fstab.without(|entry| entry.is_at("/data")).0,
            "# /dev/sdb1 /data ext4\r\n\r\n/swap none swap sw"
        );
    }

    #[test]
    fn a_path_is_known_however_it_is_escaped() {
        let line = format!(r"a {} tmpfs", escaped("/srv/a b\\040"));
        assert!(Entry::parse(&line).unwrap().is_at("/srv/a b\\040"));
        assert!(
            Entry::parse(r"a /srv/B\303\274ro\9 tmpfs")
                .unwrap()
                .is_at(r"/srv/Büro\9")
        );
    }

    #[test]
    fn a_device_is_known_however_it_is_spelled() {
        for source in [
            "UUID=ab-12",
            "UUID=\"AB-12\"",
            "/dev/disk/by-uuid/ab-12",
            "/dev/sdb1",
        ] {
            let line = format!("{source} /data ext4");
            let entry = Entry::parse(&line).unwrap();
            assert!(
                entry.is_from(&["UUID=ab-12".into(), "/dev/sdb1".into()]),
                "{source}"
            );
            assert!(
                !entry.is_from(&["UUID=ab-123".into(), "/dev/sdb".into()]),
                "{source}"
            );
        }
    }
}
