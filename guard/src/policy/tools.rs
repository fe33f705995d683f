//! What a policy says of the arguments of proxied tools.

use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use sysknife_shell::Access;

/// What a tool does with one of its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Role {
    File(Access),
    /// A folder whose names are shown.
    List,
    /// A path of which no content is shown.
    Inspect,
    /// Where a command runs, and where the other paths start.
    Folder,
    Shell,
    Sql,
    Python,
    Javascript,
    /// Nothing that is judged, whatever its name.
    Data,
}

#[derive(Clone, Debug)]
pub struct Described {
    /// `TOOL`, or `SERVER/TOOL`.
    pub tool: String,
    pub argument: String,
    pub role: Role,
}

impl Described {
    /// Other roles only add to what is inferred.
    pub(super) fn is_loosening(&self) -> bool {
        matches!(self.role, Role::Data | Role::Folder)
    }
}

impl Role {
    pub fn is_path(self) -> bool {
        matches!(
            self,
            Self::File(_) | Self::List | Self::Inspect | Self::Folder
        )
    }
}

impl TryFrom<String> for Role {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Ok(match &*name {
            "list" => Self::List,
            "inspect" => Self::Inspect,
            "folder" => Self::Folder,
            "shell" => Self::Shell,
            "sql" => Self::Sql,
            "python" => Self::Python,
            "javascript" => Self::Javascript,
            "data" => Self::Data,
            _ => Self::File(Access::deserialize(StrDeserializer::<Error>::new(&name)).map_err(|error| {
                format!("{error}, `list`, `inspect`, `folder`, `shell`, `sql`, `python`, `javascript`, `data`")
            })?),
        })
    }
}
