//! What a call and its result leave in the trail.

use std::collections::HashSet;

use jiff::Timestamp;
use sysknife_base::Result;

use super::{Hop, Kind, all_text, hop, values};
use crate::content::{Detector, Inspection, Source, is_personal};
use crate::policy::content::Settings;
use crate::words::Words;
use crate::{Door, Guard, Verdict};

const SECRETS: [&str; 3] = [
    "personal.token",
    "personal.url-password",
    "personal.private-key",
];
const MAX_SECRETS: usize = 256;

impl Guard {
    /// For a call that goes on. Not every client shows its result to a hook.
    pub fn note_call(&self, source: &Source, door: &Door) -> Result<()> {
        if !source.nature.is_untrusted
            && !source.nature.reads_private
            && !source.nature.reads_secrets
        {
            return Ok(());
        }
        let settings = self
            .policy
            .content
            .settings(source.call.server.as_deref(), &source.call.tool);
        self.note_sources(source, false, door, &settings)
    }

    /// `digest` is of the suspect content, unless a person has released it.
    pub(crate) fn note_result(
        &self,
        source: &Source,
        inspection: &Inspection,
        digest: Option<&str>,
        door: &Door,
    ) -> Result<()> {
        let Source { call, nature, .. } = source;
        // Sample tokens and addresses are common in a project's own files, and on the web.
        let has_personal =
            !nature.is_local && nature.way_out.is_none() && inspection.findings().any(is_personal);
        self.note_sources(source, has_personal, door, inspection.settings)?;
        let steers = inspection.findings().any(|finding| {
            !is_personal(finding)
                && !matches!(finding.detector, Detector::Toxicity | Detector::Schema)
                && inspection.settings.verdict(finding.score) > Verdict::Allow
        });
        if let Some(digest) = digest.filter(|_| steers) {
            let suspect = Hop {
                score: inspection.score(),
                digest: Some(digest.into()),
                ..hop(Kind::Suspect, call, door, inspection.settings)
            };
            self.note(vec![suspect])?;
        }

        // A password such as `development` would stop every call that has the word.
        let is_telling = |text: &str| {
            nature.reads_secrets
                || text.len() >= 20
                || text.contains(|character: char| character.is_ascii_digit())
        };
        let detected = inspection
            .spans()
            .filter(|(finding, text)| SECRETS.contains(&&*finding.rule) && is_telling(text));
        let mut secrets: Vec<String> = detected
            .take(MAX_SECRETS)
            .map(|(_, text)| text.into())
            .collect();
        // A list gives the names of secrets, which the next call needs.
        let gives_values = nature.reads_secrets
            && !Words::of(&call.tool).has("list")
            && !is_error(inspection.source);
        secrets.extend(
            gives_values
                .then(|| values::in_json(inspection.source, &all_text(call)))
                .into_iter()
                .flatten(),
        );
        self.remember(&secrets, nature.reads_secrets)
    }

    pub(crate) fn is_released(&self, digest: &str) -> Result<bool> {
        Ok(self
            .trail()
            .current()?
            .released
            .iter()
            .any(|(released, _)| released == digest))
    }

    /// A person has seen the content and let it pass, so it starts no chain.
    pub(crate) fn note_release(&self, digest: &str) -> Result<()> {
        self.trail().update(|state| {
            state
                .hops
                .retain(|hop| hop.digest.as_deref() != Some(digest));
            state.released.push((digest.into(), Timestamp::now()));
        })
    }

    fn note_sources(
        &self,
        Source { call, nature, .. }: &Source,
        has_personal: bool,
        door: &Door,
        settings: &Settings,
    ) -> Result<()> {
        let kinds = [
            (nature.is_untrusted, Kind::Untrusted),
            (has_personal, Kind::Masked),
            (nature.reads_secrets || nature.reads_private, Kind::Private),
        ];
        self.note(
            kinds
                .into_iter()
                .filter(|pair| pair.0)
                .map(|(_, kind)| hop(kind, call, door, settings))
                .collect(),
        )
    }

    fn note(&self, mut hops: Vec<Hop>) -> Result<()> {
        let mut trail = self.trail();
        if !hops.is_empty() {
            let state = trail.current()?;
            hops.retain(|hop| !state.has_fresh(hop, self.policy.content.window_seconds()));
        }
        if hops.is_empty() {
            Ok(())
        } else {
            trail.update(|state| hops.into_iter().for_each(|hop| state.add(hop)))
        }
    }

    fn remember(&self, secrets: &[String], is_private: bool) -> Result<()> {
        if secrets.is_empty() {
            return Ok(());
        }
        let mut trail = self.trail();
        let key = trail.key()?;
        let now = Timestamp::now().as_second();
        let known = trail.current()?.fingerprints.iter().filter(|print| {
            print.is_private() >= is_private && now - print.time().as_second() < 3600
        });
        let mut seen: HashSet<_> = known.map(|print| print.digest()).collect();
        let new: Vec<_> = secrets
            .iter()
            .flat_map(|secret| key.fingerprints(secret, is_private))
            .filter(|print| seen.insert(print.digest()))
            .collect();
        if new.is_empty() {
            return Ok(());
        }
        trail.update(|state| {
            let digests: HashSet<_> = new.iter().map(|print| print.digest()).collect();
            state.fingerprints.retain(|print| {
                !digests.contains(&print.digest()) || print.is_private() && !is_private
            });
            state.fingerprints.extend(new);
        })
    }
}

fn is_error(json: &str) -> bool {
    let whole: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
    whole["isError"] == true || whole["code"].is_i64() && whole["message"].is_string()
}
