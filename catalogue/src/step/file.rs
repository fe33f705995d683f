//! A change to one path.

use serde::{Deserialize, Serialize};

use crate::{Bytes, Command, Meta, Node, Owner, Refusal, Result, checker, text};

/// Makes one path a file, a folder, a link or nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileStep {
    /// Free of links and `..`; the worker follows none.
    pub path: String,
    /// What must be there for the step to run. None if an earlier step may put anything there.
    pub before: Option<Node>,
    pub edit: Edit,
    /// Whose a new file is unless `edit` says otherwise.
    pub default_owner: Owner,
    /// The edit has not been tried on `before`: see [`crate::Plan::revealed`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub untried: bool,
    /// If the file is new, only its owner may read it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub holds_secret: bool,
}

/// What a [`FileStep`] does to its path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    Write {
        content: Bytes,
        access: Access,
    },
    Replace {
        old: String,
        new: String,
    },
    Directory(Access),
    Link {
        target: String,
    },
    /// Make it exactly this: how a path is deleted, and how any edit is undone.
    Become(Node),
}

/// What is left out stays as it is, or gets the default on a new file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub mode: Option<u32>,
    pub user: Option<String>,
    pub group: Option<String>,
}

impl Access {
    pub(crate) fn applied(
        &self,
        existing: Option<&Meta>,
        default_mode: u32,
        default_owner: &Owner,
    ) -> Meta {
        let fresh = || Meta::new(default_mode, default_owner.clone());
        let Meta {
            mode,
            owner,
            attributes,
            inode,
        } = existing.cloned().unwrap_or_else(fresh);
        let owner = Owner {
            user: self.user.clone().unwrap_or(owner.user),
            group: self.group.clone().unwrap_or(owner.group),
        };
        Meta {
            mode: self.mode.unwrap_or(mode),
            owner,
            attributes,
            inode,
        }
    }
}

impl FileStep {
    /// What the path holds after the edit, if it held `before`.
    pub fn outcome(&self, before: &Node) -> Result<Node> {
        let path = text::word(&self.path);
        Ok(match (&self.edit, before) {
            (Edit::Become(node), _) => node.clone(),
            (Edit::Write { content, access }, Node::Absent | Node::File { .. }) => {
                let default_mode = if self.holds_secret { 0o600 } else { 0o644 };
                Node::File {
                    content: content.clone(),
                    meta: access.applied(before.meta(), default_mode, &self.default_owner),
                }
            }
            (Edit::Replace { old, new }, Node::File { content, meta }) => {
                let content =
                    replaced(&content.0, old, new).map_err(|refusal| refusal.within(path))?;
                Node::File {
                    content,
                    meta: meta.clone(),
                }
            }
            (Edit::Directory(access), Node::Absent | Node::Directory { .. }) => Node::Directory {
                meta: access.applied(before.meta(), 0o755, &self.default_owner),
            },
            (Edit::Link { target }, Node::Absent | Node::Link { .. }) => {
                Node::link(target, self.default_owner.clone())
            }
            (_, Node::Absent) => {
                return Err(Refusal::invalid(
                    format!("{path} does not exist"),
                    "create it with file.write",
                ));
            }
            (_, Node::Link { .. }) => {
                return Err(Refusal::invalid(
                    format!("{path} is {before}, and a change is never made through a link"),
                    "name the file that it points to, or delete the link in an earlier step",
                ));
            }
            _ => {
                return Err(Refusal::invalid(
                    format!("{path} is already {before}"),
                    "choose another path, or delete this one in an earlier step",
                ));
            }
        })
    }

    /// None if that depends on an earlier step, or has not been tried.
    pub fn after(&self) -> Option<Node> {
        if self.untried {
            return None;
        }
        self.outcome(self.before.as_ref()?).ok()
    }

    pub fn has_effect(&self) -> bool {
        match (&self.before, self.after()) {
            (Some(before), Some(after)) => !after.resembles(before),
            _ => true,
        }
    }

    /// What judges the new content, saved as `candidate`. Old content is put back unjudged.
    pub fn checker(&self, candidate: &str) -> Option<Command> {
        match self.edit {
            Edit::Write { .. } | Edit::Replace { .. } => {
                checker::of_candidate(&self.path, candidate)
            }
            Edit::Directory(_) | Edit::Link { .. } | Edit::Become(_) => None,
        }
    }

    /// The step that turns `after` back into `before`.
    pub fn reversed(&self, before: Node, after: Node) -> Self {
        Self {
            before: Some(after),
            edit: Edit::Become(before),
            holds_secret: false,
            ..self.clone()
        }
    }
}

fn replaced(content: &[u8], old: &str, new: &str) -> Result<Bytes> {
    let content = &text::decode(content);
    let mut old = text::decode(old.as_bytes());
    let mut new = text::decode(new.as_bytes());
    // Agents write line ends as "\n" whatever the file uses, and one file may use both.
    if uses_crlf_around(content, &old) && !old.contains('\r') && !new.contains('\r') {
        old = old.replace('\n', "\r\n");
        new = new.replace('\n', "\r\n");
    }

    let count = content.matches(&old).count();
    let holds_new = if count == 0 {
        stands_once(content, &new)
    } else {
        content.contains(&new)
    };
    let applied_before = !new.is_empty() && holds_new && count == new.matches(&old).count();
    if applied_before {
        return Ok(Bytes(text::encode(content).into()));
    }
    match count {
        1 => Ok(Bytes(text::encode(&content.replacen(&old, &new, 1)).into())),
        0 => Err(Refusal::invalid(
            "the passage `old` is not in it",
            "read the file, and copy the passage exactly",
        )),
        _ => Err(Refusal::invalid(
            format!("the passage `old` is in it {count} times"),
            "add the lines around the passage until it is unique",
        )),
    }
}

/// Whether lines end in "\r\n" where `passage` is, or anywhere if it is not found as written.
fn uses_crlf_around(content: &str, passage: &str) -> bool {
    let Some(start) = content.find(passage) else {
        return content.contains("\r\n");
    };
    // A passage of several lines that is found has the file's line ends already.
    if passage.contains('\n') {
        return false;
    }
    let rest_of_line = content[start..].split_inclusive('\n').next();
    rest_of_line.is_some_and(|line| line.ends_with("\r\n"))
}

/// Whether `passage` is there once, as whole words and outside a comment. Any less could be chance, and would let a
/// mistyped `old` pass for work that is done.
fn stands_once(content: &str, passage: &str) -> bool {
    let joins = |left: &str, right: &str| {
        left.ends_with(char::is_alphanumeric) && right.starts_with(char::is_alphanumeric)
    };
    let stands = |(at, _): &(usize, &str)| {
        let before = &content[..*at];
        let after = &content[at + passage.len()..];
        let line = before.rsplit('\n').next().unwrap_or_default();
        !joins(before, passage) && !joins(passage, after) && !line.contains('#')
    };
    content.match_indices(passage).filter(stands).count() == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replace(content: &str, old: &str, new: &str) -> Result<String> {
        replaced(content.as_bytes(), old, new)
            .map(|bytes| String::from_utf8(bytes.0.to_vec()).unwrap())
    }

    #[test]
    fn a_passage_must_be_there_exactly_once() {
        assert_eq!(replace("a\nb\n", "b", "c").unwrap(), "a\nc\n");
        assert!(
            replace("a\n", "b", "c")
                .unwrap_err()
                .error
                .contains("not in it")
        );
        assert!(
            replace("b\nb\n", "b", "c")
                .unwrap_err()
                .error
                .contains("2 times")
        );
    }

    #[test]
    fn a_replacement_made_before_is_not_made_again() {
        assert_eq!(
            replace("port 81\n", "port 80", "port 81").unwrap(),
            "port 81\n"
        );
        assert_eq!(replace("a\nb\n", "a\n", "a\nb\n").unwrap(), "a\nb\n");
        assert_eq!(replace("#on\n", "#on", "on").unwrap(), "on\n");
    }

    #[test]
    fn a_mistyped_passage_does_not_pass_for_done_because_the_replacement_is_there_by_chance() {
        for content in [
            "port\t80\n# port 81\n",
            "port 8100\n",
            "export 81\n",
            "port 81\nport 81\n",
        ] {
            assert!(
                replace(content, "port 80", "port 81")
                    .unwrap_err()
                    .error
                    .contains("not in it"),
                "{content}"
            );
        }
        assert!(replace("# port 81\nport 81\n", "port 80", "port 81").is_ok());
    }

    #[test]
    fn a_file_keeps_its_own_line_ends() {
        assert_eq!(
            replace("\u{feff}a\r\nb\r\n", "a\nb", "a\nc").unwrap(),
            "\u{feff}a\r\nc\r\n"
        );
        assert_eq!(
            replace("a\r\nb\nc\n", "b\nc", "b\nd").unwrap(),
            "a\r\nb\nd\n"
        );
    }

    #[test]
    fn bytes_that_are_not_utf_8_stay_as_they_are() {
        assert_eq!(
            &*replaced(b"# B\xfcro\na\n", "a", "ü").unwrap().0,
            b"# B\xfcro\n\xc3\xbc\n"
        );
    }
}
