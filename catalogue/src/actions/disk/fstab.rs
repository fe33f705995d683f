//! `/etc/fstab`, edited by whole lines so that all others keep their bytes.

use crate::actions::prelude::*;
use crate::actions::service::systemd::reloading_units;
use crate::lines;

const PATH: &str = "/etc/fstab";

pub struct Fstab(String);

pub struct Entry<'f> {
    source: &'f str,
    target: &'f str,
    kind: &'f str,
    pub options: &'f str,
}

impl<'f> Entry<'f> {
    fn parse(line: &'f str) -> Option<Self> {
        let mut fields = line.split_whitespace();
        let source = fields.next().filter(|first| !first.starts_with('#'))?;
        Some(Self {
            source,
            target: fields.next()?,
            kind: fields.next()?,
            options: fields.next().unwrap_or("defaults"),
        })
    }

    /// Whether its source is one of `names`, which are paths and tags such as `UUID=…`.
    pub fn is_from(&self, names: &[String]) -> bool {
        let source = match self.source.strip_prefix("/dev/disk/by-").and_then(|link| link.split_once('/')) {
            Some((tag, value)) if tag != "id" && tag != "path" => format!("{}={value}", tag.to_uppercase()),
            _ => self.source.replace(['"', '\''], ""),
        };
        names.iter().any(|name| *name == source || name.contains("UUID=") && name.eq_ignore_ascii_case(&source))
    }

    pub fn is_at(&self, path: &str) -> bool {
        !self.is_swap() && std::path::Path::new(self.target) == std::path::Path::new(path)
    }

    pub fn is_swap(&self) -> bool {
        self.kind == "swap"
    }
}

impl Fstab {
    pub fn load(plan: &mut Draft) -> Result<Self> {
        plan.text(PATH).map(Self)
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.0.lines().filter_map(Entry::parse)
    }

    pub fn with(&self, line: &str) -> Self {
        Self(lines::appended(&self.0, line))
    }

    pub fn without(&self, unwanted: impl Fn(&Entry) -> bool) -> Self {
        Self(self.0.split_inclusive('\n').filter(|line| !Entry::parse(line).is_some_and(|it| unwanted(&it))).collect())
    }

    /// Writes it, and has systemd make its mount and swap units anew.
    pub fn save(&self, plan: &mut Draft) -> Result<()> {
        plan.write_setting(PATH, &self.0)?;
        plan.run(reloading_units())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEPT: &str =
        "# /dev/sdb1 /data ext4\r\n\r\n  UUID=\"AB-12\"\t/data/  ext4 defaults 0 2\r\n/swap none swap sw";

    #[test]
    fn other_lines_keep_their_bytes() {
        let fstab = Fstab(KEPT.into());
        assert_eq!(fstab.with("a /b xfs").0, format!("{KEPT}\r\na /b xfs\r\n"));
        assert_eq!(fstab.without(|entry| entry.is_at("/data")).0, "# /dev/sdb1 /data ext4\r\n\r\n/swap none swap sw");
    }

    #[test]
    fn a_device_is_known_however_it_is_spelled() {
        for source in ["UUID=ab-12", "UUID=\"AB-12\"", "/dev/disk/by-uuid/ab-12", "/dev/sdb1"] {
            let line = format!("{source} /data ext4");
            let entry = Entry::parse(&line).unwrap();
            assert!(entry.is_from(&["UUID=ab-12".into(), "/dev/sdb1".into()]), "{source}");
            assert!(!entry.is_from(&["UUID=ab-123".into(), "/dev/sdb".into()]), "{source}");
        }
    }
}
