//! Taking what is outside the task out of a listing or a search. What cannot be understood is taken out too.

use std::path::Path;

use serde_json::{Value, json};
use sysknife_guard::real_path;
use sysknife_shell::resolve;

use super::Task;
use crate::paths::below;

/// What the reference filesystem server says when a search finds nothing.
const NOTHING: &str = "No matches found";

#[derive(Default)]
pub struct Listing {
    /// Empty for the list of the server's own folders.
    pub folders: Vec<String>,
}

#[derive(PartialEq)]
enum Visibility {
    Shown,
    Hidden,
    /// No file has that name.
    NoFile,
}

/// One listed folder.
struct View<'a> {
    task: &'a Task,
    folder: &'a str,
    shows_all: bool,
}

impl Task {
    /// None if nothing has to go.
    pub fn filtered(&self, listing: &Listing, result: &Value) -> Option<Value> {
        let view = |folder| {
            let real = real_path(folder).unwrap_or_default();
            // A task that names nothing inside a folder that it lets be listed means all of its names.
            let shows_all = below(&self.real_root, &real).is_some_and(|inside| {
                self.everything.cover_all_in(inside) || !self.everything.reach_into(inside)
            });
            View {
                task: self,
                folder,
                shows_all,
            }
        };
        let views: Vec<_> = listing.folders.iter().map(|folder| view(folder)).collect();
        let shows_all = !views.is_empty() && views.iter().all(|view| view.shows_all);
        let filter = |text: &str| match &views[..] {
            [] => format!("Allowed directories:\n{}", self.root),
            [view] => view.text(text),
            _ if shows_all => text.into(),
            _ => "Under this task, list one folder at a time.".into(),
        };
        let mut filtered = result.clone();
        if result["isError"] == true && !shows_all {
            let text = "The server could not list this. Its message is withheld, since it may name what is outside the task.";
            filtered["content"] = json!([{"type": "text", "text": text}]);
            filtered.as_object_mut()?.remove("structuredContent");
            return Some(filtered);
        }
        if let Some(content) = filtered.get_mut("content").and_then(Value::as_array_mut) {
            content.retain(|block| shows_all || block["type"] == "text");
            for text in content.iter_mut().filter_map(|block| block.get_mut("text")) {
                each_text(text, &filter);
            }
        }
        match filtered.get_mut("structuredContent") {
            Some(Value::Object(members)) if members.values().all(is_text) => {
                for member in members.values_mut() {
                    each_text(member, &filter);
                }
            }
            Some(_) if !shows_all => drop(filtered.as_object_mut()?.remove("structuredContent")),
            _ => {}
        }
        (filtered != *result).then_some(filtered)
    }
}

fn is_text(value: &Value) -> bool {
    value.is_string()
        || value
            .as_array()
            .is_some_and(|items| items.iter().all(Value::is_string))
}

fn each_text(value: &mut Value, filter: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = filter(text),
        Value::Array(items) => {
            for item in items.iter_mut() {
                each_text(item, filter);
            }
            items.retain(|item| item != "" && item != NOTHING);
        }
        _ => {}
    }
}

impl View<'_> {
    fn text(&self, text: &str) -> String {
        if let Ok(Value::Array(mut entries)) = serde_json::from_str(text) {
            let is_changed = self.prune(&mut entries, self.folder);
            if !is_changed {
                return text.into();
            }
            return serde_json::to_string_pretty(&entries).expect("JSON serializes");
        }
        let visibilities: Vec<_> = text.lines().map(|line| (line, self.line(line))).collect();
        let is_whole = visibilities.iter().all(|(line, visibility)| {
            *visibility == Visibility::Shown
                || *visibility == Visibility::NoFile && (self.shows_all || is_summary(line))
        });
        if is_whole {
            return text.into();
        }
        // Totals would count what is hidden.
        let kept: Vec<_> = visibilities
            .into_iter()
            .filter(|(_, visibility)| *visibility == Visibility::Shown)
            .map(|(line, _)| line)
            .collect();
        if kept.is_empty() && text.starts_with('/') {
            NOTHING.into()
        } else {
            kept.join("\n")
        }
    }

    fn line(&self, line: &str) -> Visibility {
        let name = ["[DIR] ", "[FILE] "]
            .iter()
            .find_map(|label| line.strip_prefix(label))
            .unwrap_or(line);
        let without_size = match name.rsplitn(3, ' ').nth(2) {
            Some(before_size) if name.ends_with('B') => before_size.trim_end(),
            _ => name.trim_end(),
        };
        let mut visibilities = [name, without_size]
            .into_iter()
            .filter(|name| !name.is_empty())
            .map(|name| self.visibility(&resolve(self.folder, name)));
        visibilities
            .find(|visibility| *visibility != Visibility::NoFile)
            .unwrap_or(Visibility::NoFile)
    }

    /// A tree of `{name, children}`, or a list of names. Returns whether it changed.
    fn prune(&self, entries: &mut Vec<Value>, folder: &str) -> bool {
        let before = entries.len();
        let mut is_changed = false;
        entries.retain_mut(|entry| {
            let Some(name) = entry
                .as_str()
                .or(entry["path"].as_str())
                .or(entry["name"].as_str())
            else {
                return self.shows_all;
            };
            let path = resolve(folder, name);
            for children in entry
                .as_object_mut()
                .into_iter()
                .flat_map(|members| members.values_mut())
                .filter_map(Value::as_array_mut)
            {
                is_changed |= self.prune(children, &path);
            }
            let visibility = self.visibility(&path);
            visibility == Visibility::Shown || visibility == Visibility::NoFile && self.shows_all
        });
        is_changed || entries.len() < before
    }

    fn visibility(&self, path: &str) -> Visibility {
        if Path::new(path).symlink_metadata().is_err() {
            return Visibility::NoFile;
        }
        let Some(real) = real_path(path) else {
            return Visibility::Hidden;
        };
        let everything = &self.task.everything;
        let is_in_folder =
            || real_path(self.folder).is_some_and(|folder| below(&folder, &real).is_some());
        let is_shown = below(&self.task.real_root, &real).is_some_and(|inside| {
            everything.cover(inside)
                || everything.reach_into(inside) && Path::new(&real).is_dir()
                || self.shows_all && is_in_folder()
        });
        if is_shown {
            Visibility::Shown
        } else {
            Visibility::Hidden
        }
    }
}

fn is_summary(line: &str) -> bool {
    let words = || {
        line.split([' ', ','])
            .filter(|word| !word.is_empty() && word.parse::<f64>().is_err())
    };
    line == NOTHING
        || words().all(|word| {
            [
                "Total:",
                "files",
                "directories",
                "Combined",
                "size:",
                "B",
                "KB",
                "MB",
                "GB",
                "TB",
            ]
            .contains(&word)
        })
}
