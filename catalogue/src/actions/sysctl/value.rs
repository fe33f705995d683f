//! How the kernel spells a value that it has been given.

use std::net::Ipv6Addr;

use super::key::Parameter;

pub fn is_numbers(value: &str) -> bool {
    value.split(' ').all(|word| number(word).is_some())
}

/// What `parameter` reads as once `value` has been written over `old`. Both are single-spaced.
pub fn as_read_back(parameter: &Parameter, value: &str, old: &str) -> String {
    let respelled = match parameter.last_name() {
        _ if parameter.is_port_list() => port_list(value),
        "tcp_fastopen_key" => fast_open_keys(value),
        "stable_secret" => full_address(value),
        "hostname" | "domainname" => None,
        _ if is_numbers(old) => numbers(value, old),
        _ => None,
    };
    respelled.unwrap_or_else(|| value.to_owned())
}

/// Written as in C, so that `010` is 8.
fn number(word: &str) -> Option<i128> {
    let digits = word.strip_prefix('-').unwrap_or(word);
    let size = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16),
        None if digits.starts_with('0') => u64::from_str_radix(digits, 8),
        None => digits.parse(),
    };
    let size = i128::from(size.ok()?);
    Some(if word.starts_with('-') { -size } else { size })
}

/// Of several numbers, those that are not given stay.
fn numbers(value: &str, old: &str) -> Option<String> {
    let mut words = Vec::new();
    for word in value.split(' ') {
        words.push(number(word)?.to_string());
    }
    words.extend(old.split(' ').skip(words.len()).map(str::to_owned));
    Some(words.join(" "))
}

/// Sorted, with neighbours joined into ranges.
fn port_list(value: &str) -> Option<String> {
    let mut ranges = Vec::new();
    for item in value.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        ranges.push((number(first.trim())?, number(last.trim())?));
    }
    ranges.sort_unstable();
    let mut joined: Vec<(i128, i128)> = Vec::new();
    for (first, last) in ranges {
        match joined.last_mut() {
            Some((_, end)) if first <= *end + 1 => *end = last.max(*end),
            _ => joined.push((first, last)),
        }
    }
    let spelled = |(first, last)| {
        if first == last {
            format!("{first}")
        } else {
            format!("{first}-{last}")
        }
    };
    Some(
        joined
            .into_iter()
            .map(spelled)
            .collect::<Vec<_>>()
            .join(","),
    )
}

/// One or two keys of four hexadecimal words each.
fn fast_open_keys(value: &str) -> Option<String> {
    let word = |word: &str| {
        u32::from_str_radix(word.trim(), 16)
            .ok()
            .map(|word| format!("{word:08x}"))
    };
    let key = |key: &str| {
        Some(
            key.split('-')
                .map(word)
                .collect::<Option<Vec<_>>>()?
                .join("-"),
        )
    };
    Some(
        value
            .split(',')
            .map(key)
            .collect::<Option<Vec<_>>>()?
            .join(","),
    )
}

fn full_address(value: &str) -> Option<String> {
    let address: Ipv6Addr = value.parse().ok()?;
    Some(
        address
            .segments()
            .map(|segment| format!("{segment:04x}"))
            .join(":"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_respelled_as_the_kernel_does() {
        for (key, value, old, read_back) in [
            ("vm.swappiness", "0x10", "60", "16"),
            ("kernel.printk", "010 -1", "4 4 1 7", "8 -1 1 7"),
            ("kernel.core_pattern", "010", "core", "010"),
            ("net.ipv4.ip_local_reserved_ports", "9,5-7,4,6", "", "4-7,9"),
            ("net.ipv4.ip_local_reserved_ports", "", "80", ""),
            (
                "net.ipv4.tcp_fastopen_key",
                "A-b-c-0D",
                "",
                "0000000a-0000000b-0000000c-0000000d",
            ),
            (
                "net.ipv6.conf.lo.stable_secret",
                "A::1",
                "",
                "000a:0000:0000:0000:0000:0000:0000:0001",
            ),
        ] {
            assert_eq!(as_read_back(&Parameter::of(key), value, old), read_back);
        }
    }
}
