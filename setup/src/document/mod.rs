//! A configuration file as plain values, and the smallest edit of its text that gives other values.

mod json;
mod toml;
mod yaml;

use std::path::Path;

use serde_json::{Map, Value, json};

const BOM: &str = "\u{feff}";

type Fields = Map<String, Value>;

#[derive(Clone, Copy)]
enum Format {
    Json,
    Toml,
    Yaml,
}

/// What people leave in a JSON file, and some clients refuse.
#[derive(Clone, Copy, PartialEq)]
pub enum Extra {
    ByteOrderMark,
    Comment,
    TrailingComma,
}

impl Extra {
    pub fn name(self) -> &'static str {
        match self {
            Self::ByteOrderMark => "byte order mark",
            Self::Comment => "comment",
            Self::TrailingComma => "trailing comma",
        }
    }
}

pub struct Document {
    format: Format,
    /// Without the two below.
    text: String,
    has_bom: bool,
    has_crlf: bool,
    value: Value,
}

impl Document {
    /// An error names the line at fault.
    pub fn parse(path: &Path, saved: &str) -> Result<Self, String> {
        let text = saved.strip_prefix(BOM).unwrap_or(saved);
        let format = match path.extension().and_then(|extension| extension.to_str()) {
            Some("json" | "jsonc") => Format::Json,
            Some("toml") => Format::Toml,
            Some("yaml" | "yml") => Format::Yaml,
            _ => Format::by_first_line(text),
        };
        let has_crlf =
            text.contains('\n') && text.matches('\n').count() == text.matches("\r\n").count();
        let text = if has_crlf {
            text.replace("\r\n", "\n")
        } else {
            text.into()
        };
        Ok(Self {
            format,
            value: format.read(&text)?,
            text,
            has_bom: saved.starts_with(BOM),
            has_crlf,
        })
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn is_yaml(&self) -> bool {
        matches!(self.format, Format::Yaml)
    }

    /// The first line that has `extra`.
    pub fn line_with(&self, extra: Extra) -> Option<usize> {
        match extra {
            _ if !matches!(self.format, Format::Json) => None,
            Extra::ByteOrderMark => self.has_bom.then_some(1),
            Extra::Comment | Extra::TrailingComma => json::line_with(&self.text, extra),
        }
    }

    /// The text with `wanted` as its values, and its comments, order and line ends as they were.
    pub fn rewritten(&self, wanted: &Value) -> Result<String, String> {
        let text = match (self.value.as_object(), wanted.as_object(), self.format) {
            _ if *wanted == self.value => self.text.clone(),
            (Some(old), Some(new), Format::Json) => json::rewrite(&self.text, old, new)?,
            (Some(old), Some(new), Format::Toml) => toml::rewrite(&self.text, old, new)?,
            (Some(old), Some(new), Format::Yaml) => yaml::rewrite(&self.text, old, new),
            _ => String::new(),
        };
        // Whatever an editor above has overlooked, nothing is saved that means something else.
        if self.format.read(&text).ok().as_ref() != Some(wanted) {
            let cause = matches!(self.format, Format::Json)
                .then(|| json::any_repeated_key(&self.text))
                .flatten();
            return Err(
                cause.unwrap_or("it is written in a way that cannot be edited in place".into())
            );
        }
        let text = if self.has_crlf {
            text.replace('\n', "\r\n")
        } else {
            text
        };
        Ok(if self.has_bom {
            format!("{BOM}{text}")
        } else {
            text
        })
    }
}

/// Where two lists start to differ, how many of `old` go from there, and what takes their place.
fn difference<'v>(old: &[Value], new: &'v [Value]) -> (usize, usize, &'v [Value]) {
    let same_start = old
        .iter()
        .zip(new)
        .take_while(|(old, new)| old == new)
        .count();
    let old = &old[same_start..];
    let new = &new[same_start..];
    let same_end = old
        .iter()
        .rev()
        .zip(new.iter().rev())
        .take_while(|(old, new)| old == new)
        .count();
    (
        same_start,
        old.len() - same_end,
        &new[..new.len() - same_end],
    )
}

impl Format {
    fn by_first_line(text: &str) -> Self {
        let line = text
            .lines()
            .map(str::trim)
            .find(|line| !line.is_empty() && !line.starts_with('#'))
            .unwrap_or("{");
        match line.chars().find(|character| "{/[=:".contains(*character)) {
            Some('[' | '=') => Self::Toml,
            _ if line.starts_with(['{', '/']) => Self::Json,
            _ => Self::Yaml,
        }
    }

    fn read(self, text: &str) -> Result<Value, String> {
        let value = match self {
            Self::Json => json::read(text)?,
            Self::Toml => ::toml::from_str(text).map_err(|error| error.to_string())?,
            Self::Yaml => serde_saphyr::from_str(text).map_err(|error| error.to_string())?,
        };
        match value {
            Value::Null => Ok(json!({})),
            Value::Object(_) => Ok(value),
            _ => Err(
                "line 1: it holds a list or a single value, where settings by name belong".into(),
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(name: &str, text: &str, change: impl Fn(&mut Value)) -> String {
        let document = Document::parse(Path::new(name), text).unwrap();
        let mut wanted = document.value().clone();
        change(&mut wanted);
        document.rewritten(&wanted).unwrap()
    }

    fn add(value: &mut Value) {
        value["servers"]["new"] = json!({"command": "/opt/my \"apps\": #1/x", "args": ["a"]});
    }

    fn remove(value: &mut Value) {
        value["servers"]
            .as_object_mut()
            .unwrap()
            .shift_remove("new");
    }

    #[test]
    fn an_entry_that_is_added_and_removed_leaves_the_same_bytes() {
        for (name, text) in [
            (
                "a.json",
                "// top\n{\n\t\"z\": 1.0, // why\n\t\"servers\": {\n\t\t/* mine */\n\t\t\"b\": {},\n\t},\n}\n",
            ),
            (
                "a.json",
                "{\n  \"servers\": {\n    \"b\": [1,2] // kept\n  },\n  \"n\": 12345678901234567890123\n}",
            ),
            (
                "a.json",
                "{\n  \"cut\": \"\\ud83d\\udc00\\uDC00 \\\\ud83d\",\n  \"servers\": {\n    \"b\": 1\n  }\n}",
            ),
            (
                "a.toml",
                "# top\nz = 1979-05-27 # why\n\n[servers.b]\nx = '''\na\n'''\n\n# next\n[other]\n# end\n",
            ),
            ("a.toml", "servers.b.x = 1\n"),
            (
                "a.yaml",
                "# top\nz: &z 1\nservers: # why\n    b:\n        args:\n        - x\n\n# next\nother: *z\n",
            ),
        ] {
            for text in [
                text.to_owned(),
                format!("{BOM}{}", text.replace('\n', "\r\n")),
            ] {
                let added = edited(name, &text, add);
                assert_eq!(added.contains('\r'), text.contains('\r'), "{added}");
                assert_eq!(edited(name, &added, remove), text, "{added}");
            }
        }
    }

    #[test]
    fn files_with_no_settings_yet_and_inline_tables_take_an_entry() {
        let texts = ["", "\n\n", "// note", "{}", r#"{"servers":null}"#]
            .map(|text| ("a.json", text))
            .into_iter();
        let texts =
            texts.chain(["", "# note", "servers = { b = { x = 1 } }"].map(|text| ("a.toml", text)));
        let yaml = [
            "",
            "# note",
            "---\nservers:\n#  note: 1\nz: 1",
            "servers: {} # note",
            "\"servers\": {b: 1}\n",
        ];
        for (name, text) in texts.chain(yaml.map(|text| ("a.yaml", text))) {
            assert_eq!(
                edited(name, text, add).contains("note"),
                text.contains("note"),
                "{text}"
            );
        }
    }

    #[test]
    fn a_comment_above_a_removed_entry_stays() {
        for (name, text) in [
            (
                "a.json",
                "{\"servers\": {\n// mine\n\"new\": {},\n\"b\": 1}}",
            ),
            ("a.toml", "[servers.b]\n# mine\n[servers.new]\nx = 1\n[z]\n"),
            ("a.toml", "[servers.b]\n# mine\n[servers.new]\nx = 1\n"),
            ("a.yaml", "servers:\n  b: 1\n  # mine\n  new:\n    x: 1\n"),
        ] {
            assert!(edited(name, text, remove).contains(" mine"), "{text}");
        }
    }

    #[test]
    fn a_fault_is_named_by_its_line() {
        for (name, text) in [
            ("a.json", "{\n\"a\": 1\n\"b\": 2}"),
            ("a.json", "{\n'a': 1}"),
            ("a.json", "{\"a\": {},\n\"a\": {}}"),
            ("a.toml", "a = 1\nb = \n"),
            ("a.yaml", "a: 1\nb: c: d\n"),
        ] {
            let error = Document::parse(Path::new(name), text).err().unwrap();
            assert!(error.contains("line 2"), "{text}: {error}");
        }
    }
}
