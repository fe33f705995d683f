//! Reads headers that were stored before they had a `kind`.
//!
//! They are completed on reading and never rewritten, because an approval covers the stored bytes of its proposal.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};
use sysknife_protocol::{Header, Kind};

/// The only step of every hold in such a header.
const HOLD_STEP: &str = "release a call of the agent's own tools";
/// The reason of every read in such a header.
const READ_REASON: &str = "a read that needs approval on this host";

/// A header in a file of its own.
#[derive(Deserialize)]
pub struct StoredHeader(#[serde(deserialize_with = "header")] pub Header);

/// Deserializes a header, with or without its `kind`.
pub fn header<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Header, D::Error> {
    let mut fields = Map::deserialize(deserializer)?;
    if !fields.contains_key("kind") {
        fields.insert("kind".into(), json!(infer_kind(&fields)));
    }
    serde_json::from_value(Value::Object(fields)).map_err(D::Error::custom)
}

fn infer_kind(fields: &Map<String, Value>) -> Kind {
    if fields.contains_key("undoes") {
        Kind::Undo
    } else if fields.get("steps") == Some(&json!([HOLD_STEP])) {
        Kind::HeldCall
    } else if fields.get("reason") == Some(&json!(READ_REASON)) {
        Kind::Read
    } else {
        Kind::Plan
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Proposal;

    fn stored(changes: Value) -> Value {
        let mut header = json!({
            "risk": "medium",
            "requester": "ann",
            "requester_uid": 1000,
            "reason": "tidy up",
            "steps": ["delete /etc/motd"],
            "proposed_at": "2026-01-01T00:00:00Z",
        });
        for (key, value) in changes.as_object().unwrap() {
            header[key] = value.clone();
        }
        header
    }

    fn kind_of(changes: Value) -> Kind {
        let StoredHeader(header) = serde_json::from_value(stored(changes)).unwrap();
        header.kind
    }

    #[test]
    fn a_header_without_a_kind_is_recognised() {
        let hold = json!({"steps": ["release a call of the agent's own tools"]});
        let read = json!({"reason": "a read that needs approval on this host"});
        assert_eq!(kind_of(json!({})), Kind::Plan);
        assert_eq!(kind_of(json!({"undoes": "k7m2x9"})), Kind::Undo);
        assert_eq!(kind_of(hold), Kind::HeldCall);
        assert_eq!(kind_of(read), Kind::Read);
    }

    #[test]
    fn a_stored_kind_counts_for_more_than_any_sentence() {
        let plan = json!({"kind": "plan", "steps": [HOLD_STEP], "reason": READ_REASON});
        assert_eq!(kind_of(plan), Kind::Plan);
    }

    #[test]
    fn the_header_within_a_proposal_is_recognised_too() {
        let proposal = json!({
            "salt": "",
            "about": stored(json!({"steps": [HOLD_STEP]})),
            "origin": {"hold": "rm -r build"},
            "plan": {"parts": []},
            "preview": "",
        });
        let proposal: Proposal = serde_json::from_value(proposal).unwrap();
        assert_eq!(proposal.header.kind, Kind::HeldCall);
    }
}
