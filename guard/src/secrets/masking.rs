//! Replacing a project's secrets in a JSON message.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;
use sysknife_content::MASK;

use super::index::{Index, Source};
use crate::content::literals::{self, Kind, Literal};

/// The members in which MCP and the clients put a file's bytes.
const BINARY: [&str; 3] = ["blob", "data", "base64"];

/// A message without the secrets that it held.
pub struct MaskedJson {
    pub json: String,
    pub sources: BTreeSet<Source>,
}

/// None if `json`, which is valid, holds no secret. Every other byte stays as it is.
pub fn mask_json(index: &Index, json: &str) -> Option<MaskedJson> {
    if index.is_empty() {
        return None;
    }
    let mut masked = String::new();
    let mut sources = BTreeSet::new();
    let mut copied = 0;
    for literal in literals::of(json) {
        if let Some(written) = mask_literal(index, &literal, &mut sources) {
            masked += &json[copied..literal.span.start];
            masked += &written;
            copied = literal.span.end;
        }
    }
    (!sources.is_empty()).then(|| MaskedJson {
        json: masked + &json[copied..],
        sources,
    })
}

/// The JSON to write in its place.
fn mask_literal(
    index: &Index,
    literal: &Literal,
    sources: &mut BTreeSet<Source>,
) -> Option<String> {
    // A client decodes these, so they must stay base64.
    if literal.kind == Kind::String
        && BINARY.contains(&literal.name)
        && let Ok(bytes) = BASE64.decode(&*literal.text)
        && let Some(clean) = mask_text(index, &String::from_utf8_lossy(&bytes), sources)
    {
        return Some(Value::from(BASE64.encode(clean)).to_string());
    }
    let clean = mask_text(index, &literal.text, sources)?;
    Some(match literal.kind {
        Kind::Number => "1".repeat(literal.text.len()),
        Kind::Name | Kind::String => Value::from(clean).to_string(),
    })
}

fn mask_text(index: &Index, text: &str, sources: &mut BTreeSet<Source>) -> Option<String> {
    let mut clean = String::new();
    let mut copied = 0;
    for found in index.find(text) {
        clean += &text[copied..found.span.start.max(copied)];
        clean += &format!("{MASK}secret.{}]", found.source.name);
        copied = found.span.end;
        sources.insert(found.source.clone());
    }
    (copied > 0).then(|| clean + &text[copied..])
}
