//! Sizes, in the binary units that disk tools use.

use crate::actions::prelude::*;

pub const MIB: u64 = 1 << 20;

validated!(
    Size,
    "a size in whole MiB, GiB or TiB, such as \"512M\" or \"20G\"",
    |size| parse(size).is_some()
);

impl Size {
    pub fn bytes(&self) -> u64 {
        parse(self).expect("validated")
    }
}

fn parse(size: &str) -> Option<u64> {
    let (number, unit) = size.split_at(size.find(|character: char| !character.is_ascii_digit())?);
    let shift = match unit {
        "M" | "MiB" => 20,
        "G" | "GiB" => 30,
        "T" | "TiB" => 40,
        _ => return None,
    };
    number
        .parse::<u64>()
        .ok()?
        .checked_mul(1 << shift)
        .filter(|bytes| (1..1 << 60).contains(bytes))
}

pub fn shown(bytes: u64) -> String {
    match bytes / MIB {
        mib if mib >= 1024 && mib % 1024 == 0 => format!("{} GiB", mib / 1024),
        mib => format!("{mib} MiB"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_absolute_and_has_a_unit() {
        assert_eq!(
            ["512M", "2GiB", "1T"].map(parse),
            [Some(512 << 20), Some(2 << 30), Some(1 << 40)]
        );
        for size in [
            "",
            "512",
            "0G",
            "+1G",
            "-1G",
            "1.5G",
            "1GB",
            "100%FREE",
            "G",
            "99999999999T",
            "1G\n",
        ] {
            assert_eq!(parse(size), None, "{size:?}");
        }
    }
}
