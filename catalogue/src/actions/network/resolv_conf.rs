//! /etc/resolv.conf, as the C library reads it.
//!
//! A keyword counts only at the very start of a line. A carriage return is part of the last word, and so spoils it:
//! whatever is written here therefore ends with a plain line feed.

use std::net::IpAddr;

pub const FILE: &str = "/etc/resolv.conf";
const GAPS: [char; 2] = [' ', '\t'];

/// A line with a keyword, cut so that its values can be replaced.
struct Line<'t> {
    /// The keyword and the gap after it.
    head: &'t str,
    values: &'t str,
    /// A comment, and the line end.
    tail: &'t str,
}

impl<'t> Line<'t> {
    fn of(line: &'t str, keyword: &str) -> Option<Self> {
        let rest = line
            .strip_prefix(keyword)?
            .strip_prefix(GAPS)?
            .trim_start_matches(GAPS);
        let before_comment = rest
            .split([' ', '\t', '\n'])
            .take_while(|word| !word.starts_with(['#', ';']));
        let length = before_comment
            .map(|word| word.len() + 1)
            .sum::<usize>()
            .saturating_sub(1);
        let values = rest[..length].trim_end_matches([' ', '\t', '\n']);
        Some(Self {
            head: &line[..line.len() - rest.len()],
            values,
            tail: &rest[values.len()..],
        })
    }

    fn words(&self) -> impl Iterator<Item = &'t str> + use<'t> {
        self.values.split(GAPS).filter(|word| !word.is_empty())
    }

    fn with(&self, values: &str) -> String {
        let gap = if self.tail.starts_with(['#', ';']) {
            " "
        } else {
            ""
        };
        format!("{}{values}{gap}{}", self.head, self.tail)
    }
}

/// Those that the C library can use.
pub fn servers(text: &str) -> Vec<&str> {
    let named = text
        .split_inclusive('\n')
        .filter_map(|line| Line::of(line, "nameserver")?.words().next());
    named
        .filter(|server| {
            server
                .split('%')
                .next()
                .is_some_and(|address| address.parse::<IpAddr>().is_ok())
        })
        .collect()
}

/// The last line with `search` or `domain` wins.
pub fn search(text: &str) -> Vec<&str> {
    let last = text.split_inclusive('\n').rev().find_map(domains);
    last.iter()
        .flat_map(Line::words)
        .filter(|domain| *domain != ".")
        .collect()
}

fn domains(line: &str) -> Option<Line<'_>> {
    Line::of(line, "search").or_else(|| Line::of(line, "domain"))
}

fn is_same(listed: &str, server: &str) -> bool {
    listed
        .parse::<IpAddr>()
        .is_ok_and(|address| address.to_string() == server)
}

pub fn has(text: &str, wanted_servers: &[String], wanted_search: Option<&[&str]>) -> bool {
    let listed = servers(text);
    listed.len() == wanted_servers.len()
        && listed
            .iter()
            .zip(wanted_servers)
            .all(|(listed, wanted)| is_same(listed, wanted))
        && wanted_search.is_none_or(|wanted| search(text) == wanted)
}

pub fn edited(text: &str, servers: &[String], wanted_search: Option<&[&str]>) -> String {
    let mut lines: Vec<_> = text.split_inclusive('\n').map(str::to_owned).collect();
    if !has(text, servers, None) {
        set_servers(&mut lines, servers);
    }
    if let Some(wanted) = wanted_search.filter(|wanted| search(text) != *wanted) {
        set_search(&mut lines, wanted);
    }
    lines.concat()
}

/// A server that stays keeps its line, and so its comment.
fn set_servers(lines: &mut Vec<String>, mut wanted: &[String]) {
    let value = |line: &str| Some(Line::of(line, "nameserver")?.words().next()?.to_owned());
    let last_line_of = |server: &String| {
        lines
            .iter()
            .rposition(|line| value(line).is_some_and(|old| is_same(&old, server)))
    };
    let mut last_lines = &wanted.iter().map(last_line_of).collect::<Vec<_>>()[..];
    let mut end = lines.len();
    for (number, line) in lines.iter_mut().enumerate() {
        let Some(old) = Line::of(line, "nameserver") else {
            continue;
        };
        end = number + 1;
        match wanted.first() {
            Some(server) if old.words().next().is_some_and(|old| is_same(old, server)) => {}
            Some(server) if last_lines[0].is_none_or(|own| own < number) => {
                *line = old.with(server)
            }
            _ => {
                line.clear();
                continue;
            }
        }
        wanted = &wanted[1..];
        last_lines = &last_lines[1..];
    }
    insert(
        lines,
        end,
        wanted
            .iter()
            .map(|server| format!("nameserver {server}\n"))
            .collect(),
    );
}

fn set_search(lines: &mut Vec<String>, wanted: &[&str]) {
    let mut missing = (!wanted.is_empty()).then(|| wanted.join(" "));
    for line in lines.iter_mut().filter(|line| domains(line).is_some()) {
        *line = Line::of(line, "search")
            .and_then(|old| Some(old.with(&missing.take()?)))
            .unwrap_or_default();
    }
    insert(
        lines,
        lines.len(),
        missing
            .iter()
            .map(|domains| format!("search {domains}\n"))
            .collect(),
    );
}

fn insert(lines: &mut Vec<String>, place: usize, new: Vec<String>) {
    let before = lines[..place].iter_mut().rfind(|line| !line.is_empty());
    if let Some(line) = before.filter(|line| !new.is_empty() && !line.ends_with('\n')) {
        line.push('\n');
    }
    lines.splice(place..place, new);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_and_domains_are_replaced_where_they_stand() {
        let wanted = ["10.0.0.2".to_owned(), "10.0.0.3".to_owned()];
        for (old, new) in [
            (
                "",
                "nameserver 10.0.0.2\nnameserver 10.0.0.3\nsearch a.test\n",
            ),
            (
                "search\tb.test ; ours\r\nnameserver 10.0.0.1 # old\nnameserver\t10.0.0.2 # new\r\ndomain c\noptions x",
                "search\ta.test ; ours\r\nnameserver\t10.0.0.2 # new\r\nnameserver 10.0.0.3\noptions x",
            ),
            (
                "# ü\r\nnameserver 10.0.0.2\r\n nameserver 10.0.0.3\r\nsearch a.test\r\n",
                "# ü\r\nnameserver 10.0.0.2\nnameserver 10.0.0.3\n nameserver 10.0.0.3\r\nsearch a.test\n",
            ),
        ] {
            assert_eq!(edited(old, &wanted, Some(&["a.test"])), new);
            assert!(has(new, &wanted, Some(&["a.test"])));
        }
    }
}
