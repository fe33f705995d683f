//! Showing a person the files that an agent has changed, on a page that must not show secrets.

use serde_json::Value;
use sysknife_base::Result;
use sysknife_content::{Options, sanitized, scan};

use crate::Guard;
use crate::secrets::mask_json;

impl Guard {
    /// A file's text without the project's secrets, and without what looks like a credential or personal data.
    /// The policy has no say in this, since it is about what agents may read.
    pub fn without_secrets(&self, text: &str) -> Result<String> {
        let json = Value::from(text).to_string();
        let masked = mask_json(&*self.project_secrets()?, &json);
        let text: String = match masked {
            Some(masked) => serde_json::from_str(&masked.json).expect("masking keeps a string one"),
            None => text.into(),
        };
        let mut findings = scan(&text, &Options::default());
        findings.retain(|finding| finding.data_kind().is_some());
        Ok(sanitized(&text, &findings))
    }
}
