//! Git's settings, as git itself reads them.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

#[derive(Clone, PartialEq)]
pub struct Setting {
    /// Such as `remote.origin.url`. Its first and last parts are in lower case.
    pub name: String,
    pub value: String,
}

impl Setting {
    pub fn new(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            value: value.into(),
        }
    }

    pub fn section(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }

    pub fn key(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    /// What stands between the two.
    pub fn subsection(&self) -> Option<&str> {
        Some(self.name.split_once('.')?.1.rsplit_once('.')?.0)
    }

    /// `listed` is a name, and then a line break and a value unless it is only switched on.
    fn of(listed: &str) -> Self {
        let (name, value) = listed.split_once('\n').unwrap_or((listed, "true"));
        Self::new(name, value)
    }
}

/// All that apply in `folder`, each with its scope, such as `global`. Empty if git is not installed.
pub fn in_force(folder: &Path) -> Vec<(String, Setting)> {
    let mut git = Command::new("git");
    git.args(["config", "--list", "--null", "--show-scope"])
        .current_dir(folder);
    let listed = git
        .stdin(Stdio::null())
        .output()
        .map(|output| output.stdout)
        .unwrap_or_default();
    let listed = String::from_utf8_lossy(&listed);
    let fields: Vec<_> = listed.split_terminator('\0').collect();
    fields
        .chunks_exact(2)
        .map(|pair| (pair[0].into(), Setting::of(pair[1])))
        .collect()
}

/// The settings in one file's text, without those that it includes. None if git cannot read it.
pub fn parse(text: &[u8]) -> Option<Vec<Setting>> {
    let mut file = tempfile::NamedTempFile::new().ok()?;
    file.write_all(text).ok()?;
    let mut git = Command::new("git");
    git.args(["config", "--list", "--null", "--file"])
        .arg(file.path())
        .current_dir("/");
    let output = git
        .stdin(Stdio::null())
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    Some(
        String::from_utf8_lossy(&output.stdout)
            .split_terminator('\0')
            .map(Setting::of)
            .collect(),
    )
}

pub fn text_of<'a>(settings: impl IntoIterator<Item = &'a Setting>) -> String {
    let quoted = |text: &str| {
        format!(
            "\"{}\"",
            text.replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n")
        )
    };
    let mut text = String::new();
    let mut last_heading = String::new();
    for setting in settings {
        let heading = match setting.subsection() {
            Some(subsection) => format!("[{} {}]\n", setting.section(), quoted(subsection)),
            None => format!("[{}]\n", setting.section()),
        };
        if heading != last_heading {
            text += &heading;
            last_heading = heading;
        }
        let is_plain = setting
            .value
            .chars()
            .all(|character| character.is_alphanumeric() || "+-./:*@_".contains(character));
        let value = if is_plain {
            setting.value.clone()
        } else {
            quoted(&setting.value)
        };
        text += &format!("\t{} = {value}\n", setting.key());
    }
    text
}
