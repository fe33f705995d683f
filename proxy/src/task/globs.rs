//! Sets of paths under a task's root. The root itself is the empty path.

use fast_glob::glob_match;

use crate::paths::below;

#[derive(Clone, Default)]
pub struct Globs(Vec<String>);

impl Globs {
    /// `roots` are the spellings of the root that an absolute glob may start with.
    pub fn add(&mut self, written: &str, roots: [&str; 2]) -> Result<(), String> {
        let relative = if written.starts_with('/') {
            roots
                .iter()
                .find_map(|root| below(root, written))
                .ok_or("it is outside the root")?
        } else {
            written
        };
        let names: Vec<_> = relative
            .split('/')
            .filter(|name| !matches!(*name, "" | "."))
            .collect();
        if written.is_empty() || written.trim() != written {
            return Err("it is empty, or has a space at one end".into());
        }
        if written.starts_with('!') {
            return Err("a task lists what is allowed, and has no exceptions".into());
        }
        if written.starts_with("~/") || names.contains(&"..") {
            return Err("it must stay under the root".into());
        }
        for name in &names {
            fast_glob::validate(name).map_err(|error| error.to_string())?;
        }
        let glob = names.join("/");
        self.0.push(match glob.strip_suffix("**/*") {
            Some(folder) => format!("{folder}**"),
            None => glob,
        });
        Ok(())
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn cover(&self, path: &str) -> bool {
        self.0.iter().any(|glob| {
            if path.is_empty() {
                glob.is_empty()
            } else {
                glob_match(glob, path)
            }
        })
    }

    pub fn cover_all_in(&self, folder: &str) -> bool {
        let is_tree = |glob: &String| match glob.strip_suffix("/**") {
            Some(top) => {
                !folder.is_empty() && (glob_match(top, folder) || glob_match(glob, folder))
            }
            None => glob == "**",
        };
        self.0.iter().any(is_tree)
    }

    /// Whether anything in `folder`, at any depth, could be covered.
    pub fn reach_into(&self, folder: &str) -> bool {
        self.0.iter().filter(|glob| !glob.is_empty()).any(|glob| {
            let mut patterns = glob.split('/');
            for name in folder.split('/').filter(|name| !name.is_empty()) {
                match patterns.next() {
                    Some("**") => return true,
                    Some(pattern) if glob_match(pattern, name) => {}
                    _ => return false,
                }
            }
            patterns.next().is_some()
        })
    }

    pub fn shown(&self, root: &str) -> String {
        let absolute = |glob: &String| {
            if glob.is_empty() {
                root.into()
            } else {
                format!("{}/{glob}", root.trim_end_matches('/'))
            }
        };
        self.0.iter().map(absolute).collect::<Vec<_>>().join(", ")
    }
}

/// The glob for just that path.
pub fn escaped(path: &str) -> String {
    if path.is_empty() {
        return ".".into();
    }
    let mut glob = String::new();
    for character in path.chars() {
        if "*?[]{}\\!".contains(character) {
            glob.push('\\');
        }
        glob.push(character);
    }
    glob
}
