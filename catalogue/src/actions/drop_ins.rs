//! Settings that are spread over the files of several folders, where the file whose name sorts last has the last word.

use std::collections::BTreeMap;

use super::prelude::*;

/// A file in an earlier one hides those of the same name in the later ones.
const ROOTS: [&str; 5] = ["/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"];

pub struct DropIn {
    pub path: String,
    pub text: String,
}

impl DropIn {
    /// Whether it is read after the file at `other`, whether or not that exists.
    pub fn follows(&self, other: &str) -> bool {
        self.path.rsplit('/').next() > other.rsplit('/').next()
    }

    /// Its lines without comments, and with those that end in a backslash joined to the next.
    pub fn statements(&self) -> Vec<String> {
        let mut statements = Vec::new();
        let mut statement = String::new();
        for line in self
            .text
            .lines()
            .map(str::trim)
            .filter(|line| !line.starts_with(['#', ';']))
        {
            match line.strip_suffix('\\') {
                Some(start) => statement.extend([start, " "]),
                None => statements.push(std::mem::take(&mut statement) + line),
            }
        }
        statements.push(statement);
        statements
    }

    /// The values that it gives `key` under the heading `section`, such as `[Time]`.
    pub fn values(&self, section: &str, key: &str) -> Vec<String> {
        let mut values = Vec::new();
        let mut is_in_section = false;
        for statement in self.statements() {
            if statement.starts_with('[') {
                is_in_section = statement == section;
            } else if let Some((name, value)) = statement.split_once('=')
                && is_in_section
                && name.trim() == key
            {
                values.push(value.trim().to_owned());
            }
        }
        values
    }
}

/// Each place of `folder`, such as `sysctl.d`.
pub fn folders(folder: &str) -> [String; 5] {
    ROOTS.map(|root| format!("{root}/{folder}"))
}

/// The files of `folder`, in the order in which they are read.
pub fn read(host: &dyn Host, folder: &str) -> Vec<DropIn> {
    let mut paths = BTreeMap::new();
    for folder in folders(folder) {
        for entry in host.list(&folder).unwrap_or_default() {
            if entry.name.ends_with(".conf") && !entry.name.starts_with('.') {
                let path = format!("{folder}/{}", entry.name);
                paths.entry(entry.name).or_insert(path);
            }
        }
    }
    // A link to /dev/null, which cannot be read as a file, is how one is switched off.
    paths
        .into_values()
        .filter_map(|path| {
            Some(DropIn {
                text: host.text(&path).ok()?,
                path,
            })
        })
        .collect()
}

/// Whether earlier steps leave the file at `path` as it is now. What is then said of it depends on its content.
pub fn is_untouched(plan: &mut Draft, path: &str) -> Result<bool> {
    plan.depends_on(path);
    let forecast = plan.file(path)?;
    let (_, present) = plan.inspector().inspect(path)?.found?;
    Ok(forecast.is_some_and(|forecast| forecast.resembles(&present)))
}
