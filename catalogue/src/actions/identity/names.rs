//! The host's name in /etc/hostname and /etc/hosts.

use std::collections::HashSet;

use crate::lines;

pub fn short(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

/// The text of /etc/hostname with `new` on its first line that is not a comment.
pub fn in_hostname(text: &str, new: &str) -> String {
    let mut lines: Vec<_> = text.split_inclusive('\n').map(str::to_owned).collect();
    let Some(line) = lines
        .iter_mut()
        .find(|line| !line.trim().is_empty() && !line.trim().starts_with('#'))
    else {
        return lines::appended(text, new);
    };
    let start = line.len() - line.trim_start().len();
    line.replace_range(start..line.trim_end().len(), new);
    lines.concat()
}

/// The text of /etc/hosts with `new` wherever the host was listed as `old`, or on a line of its own.
pub fn in_hosts(hosts: &str, old: &str, new: &str) -> String {
    let is_exactly_old = |name: &str| {
        is_form_of(old, name) && (!name.contains('.') || name.eq_ignore_ascii_case(old))
    };
    let mut result = String::new();
    let mut is_listed = false;
    for line in hosts.split_inclusive('\n') {
        let entry = line.split('#').next().unwrap_or_default().trim_ascii_end();
        let names: Vec<_> = entry.split_ascii_whitespace().skip(1).collect();
        let has_new = names.iter().any(|name| name.eq_ignore_ascii_case(new));
        let is_ours = names.iter().any(|name| is_exactly_old(name));
        is_listed |= has_new || is_ours;
        if !is_ours || has_new && old.eq_ignore_ascii_case(new) {
            result.push_str(line);
        } else {
            result.push_str(&renamed(entry, old, new));
            result.push_str(&line[entry.len()..]);
        }
    }
    if is_listed {
        result
    } else {
        lines::appended(
            &result,
            &format!("127.0.1.1\t{}", both_forms(new).join(" ")),
        )
    }
}

/// Whether `name` is `host`, in whatever domain.
fn is_form_of(host: &str, name: &str) -> bool {
    short(name).eq_ignore_ascii_case(short(host)) && short(host) != "localhost"
}

fn both_forms(name: &str) -> Vec<String> {
    let mut forms = vec![name.to_owned(), short(name).to_owned()];
    forms.dedup();
    forms
}

/// An address and its names, with the spacing that they had.
fn renamed(entry: &str, old: &str, new: &str) -> String {
    let (indent, address, mut rest) = next_word(entry);
    let mut result = format!("{indent}{address}");
    let mut seen = HashSet::new();
    while !rest.is_empty() {
        let (gap, name, after) = next_word(rest);
        rest = after;
        let mut names = match name.split_once('.') {
            _ if !is_form_of(old, name) => vec![name.to_owned()],
            // The domain stays unless a new one is given.
            Some((_, domain)) if !new.contains('.') => vec![format!("{new}.{domain}")],
            Some(_) => vec![new.to_owned()],
            None => both_forms(new),
        };
        // The short form follows at the end, unless the line has it somewhere.
        if rest.is_empty()
            && !seen.contains(short(new))
            && !names.iter().any(|name| name == short(new))
        {
            names.push(short(new).to_owned());
        }
        let is_other = !is_form_of(old, name) && !is_form_of(new, name);
        names.retain(|name| seen.insert(name.clone()) || is_other);
        if !names.is_empty() {
            result.extend([gap, &names.join(" ")]);
        }
    }
    result
}

/// The white space at the start of `text`, the word after it, and the rest.
fn next_word(text: &str) -> (&str, &str, &str) {
    let (gap, rest) = text.split_at(text.len() - text.trim_ascii_start().len());
    let (word, rest) = rest.split_at(
        rest.find(|next: char| next.is_ascii_whitespace())
            .unwrap_or(rest.len()),
    );
    (gap, word, rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_old_name_is_replaced_where_it_stands() {
        let hosts = "# old\r\n127.0.0.1 localhost\r\n127.0.1.1\tOld.example.org OLD  # me\r\n10.0.0.9 old.other.org\r\n";
        let expected = "# old\r\n127.0.0.1 localhost\r\n127.0.1.1\tnew.example.org new  # me\r\n10.0.0.9 old.other.org\r\n";
        assert_eq!(in_hosts(hosts, "old", "new"), expected);
        assert_eq!(in_hosts(expected, "new", "new"), expected);
        assert_eq!(
            in_hosts("::1 localhost old\n", "old", "a.b.org"),
            "::1 localhost a.b.org a\n"
        );
    }

    #[test]
    fn spacing_comments_and_other_names_stay() {
        assert_eq!(
            in_hosts(" ::1\ta\ta  old.x\told\tb\n", "old", "new"),
            " ::1\ta\ta  new.x\tnew\tb\n"
        );
        assert_eq!(
            in_hosts("::1 old.x b\n", "old.x", "new.y"),
            "::1 new.y b new\n"
        );
        assert_eq!(
            in_hostname("# why\r\n\n old \r\n# more", "new"),
            "# why\r\n\n new \r\n# more"
        );
    }

    #[test]
    fn a_host_that_was_not_listed_gets_a_line() {
        assert_eq!(
            in_hosts("127.0.0.1 localhost", "localhost", "a.org"),
            "127.0.0.1 localhost\n127.0.1.1\ta.org a\n"
        );
    }
}
