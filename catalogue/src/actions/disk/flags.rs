//! The mount options that the kernel keeps for each mount, whatever its file system.

use std::fmt;

/// Each with the option that takes it back, in the order in which the kernel lists them.
const FLAGS: [(&str, &str); 7] = [
    ("ro", "rw"),
    ("nosuid", "suid"),
    ("nodev", "dev"),
    ("noexec", "exec"),
    ("noatime", "atime"),
    ("nodiratime", "diratime"),
    ("nosymfollow", "symfollow"),
];

/// Those of [`FLAGS`] that are set, in that order.
#[derive(Debug, PartialEq)]
pub struct Flags(Vec<&'static str>);

impl Flags {
    /// From options as fstab or the kernel lists them. A later one overrides an earlier one.
    pub fn of(options: &str) -> Self {
        let spelled_out = options.split(',').flat_map(|option| match option {
            "user" | "users" => vec!["nosuid", "nodev", "noexec"],
            "owner" | "group" => vec!["nosuid", "nodev"],
            "strictatime" => vec!["atime"],
            other => vec![other],
        });
        let options: Vec<_> = spelled_out.collect();
        let is_set = |(flag, opposite): &(&str, &str)| {
            options
                .iter()
                .rfind(|option| [flag, opposite].contains(option))
                == Some(flag)
        };
        Self(
            FLAGS
                .into_iter()
                .filter(is_set)
                .map(|(flag, _)| flag)
                .collect(),
        )
    }

    pub fn has(&self, flag: &str) -> bool {
        self.0.contains(&flag)
    }

    /// One of these that `other` lacks.
    pub fn missing_from(&self, other: &Self) -> Option<&'static str> {
        self.0.iter().copied().find(|flag| !other.has(flag))
    }

    /// As options that also take back any other flag, when they follow those of fstab.
    pub fn overriding(&self) -> String {
        FLAGS
            .map(|(flag, opposite)| if self.has(flag) { flag } else { opposite })
            .join(",")
    }
}

/// As the kernel lists them.
impl fmt::Display for Flags {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut words = self.0.clone();
        if !self.has("ro") {
            words.insert(0, "rw");
        }
        if !self.has("noatime") {
            words.insert(
                words.len() - usize::from(self.has("nosymfollow")),
                "relatime",
            );
        }
        formatter.write_str(&words.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::Flags;

    #[test]
    fn options_come_out_as_the_kernel_lists_them() {
        for (options, listed) in [
            ("defaults,nofail", "rw,relatime"),
            ("noatime,users,exec,ro", "ro,nosuid,nodev,noatime"),
            ("ro,nosymfollow,rw", "rw,relatime,nosymfollow"),
        ] {
            assert_eq!(Flags::of(options).to_string(), listed);
            assert_eq!(Flags::of(listed), Flags::of(options));
        }
    }
}
