//! A request for one action of the catalogue.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// An action's arguments, by name.
pub type Args = Map<String, Value>;

// A doc comment here would become a description in the MCP tools' schemas.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ActionCall {
    /// Such as `package.install`.
    pub action: String,
    /// As the action's schema says.
    #[serde(default)]
    pub args: Args,
}
