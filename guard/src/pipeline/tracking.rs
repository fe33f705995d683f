//! What a call and its result leave in the flow history.

use std::collections::HashSet;

use jiff::Timestamp;
use sysknife_base::Result;
use sysknife_base::text::clipped;
use sysknife_content::{Sample, without_colours};

use super::channel::CallContext;
use crate::chain::{Hop, Kind};
use crate::content::{DataKind, Inspection, is_personal};
use crate::flow::{Sensitivity, Target, Trust, downloads, values};
use crate::guard::Guard;
use crate::policy::content::{Mode, Settings};
use crate::words::Words;

const MAX_SECRETS: usize = 256;
/// A fingerprint younger than this is not written again.
const FRESH_SECONDS: i64 = 3600;

impl Guard {
    /// For a call that goes on. Not every client shows its result to a hook.
    pub(super) fn track_call(&self, context: &CallContext) -> Result<()> {
        let traits = &context.traits;
        self.track_downloads(context)?;
        if traits.trust == Trust::Trusted && traits.sensitivity == Sensitivity::Ordinary {
            return Ok(());
        }
        self.track_sources(context, false, &self.settings_for(&context.call))
    }

    /// `digest` is of the suspect content, unless a person has released it.
    pub(super) fn track_result(
        &self,
        context: &CallContext,
        inspection: &Inspection,
        digest: Option<&str>,
    ) -> Result<()> {
        let traits = &context.traits;
        // Sample tokens and addresses are common in a project's own files, and on the web.
        let has_personal = traits.target != Target::Local
            && traits.way_out.is_none()
            && inspection.findings().any(is_personal);
        self.track_sources(context, has_personal, inspection.settings)?;
        self.track_downloads(context)?;
        if let Some(digest) = digest
            && let Some(score) = inspection.alarm()
        {
            let suspect = Hop {
                score,
                source: self.source_of(context),
                digest: Some(digest.into()),
                ..self.hop(Kind::Suspect, context, inspection.settings)
            };
            self.add_hops(vec![suspect])?;
        }
        let is_private = traits.sensitivity == Sensitivity::Secret;
        self.remember_secrets(&secrets_in(inspection, context), is_private)
    }

    pub(super) fn is_released(&self, digest: &str) -> Result<bool> {
        let mut history = self.flow_history();
        let released = &history.current()?.released;
        Ok(released.iter().any(|(other, _)| other == digest))
    }

    /// A person has seen the content and let it pass, so it starts no chain.
    pub(super) fn track_release(&self, digest: &str) -> Result<()> {
        self.flow_history().update(|state| {
            state
                .hops
                .retain(|hop| hop.digest.as_deref() != Some(digest));
            state.released.push((digest.into(), Timestamp::now()));
        })
    }

    pub(super) fn hop(&self, kind: Kind, context: &CallContext, settings: &Settings) -> Hop {
        Hop {
            kind,
            time: Timestamp::now(),
            client: context.origin.client.clone(),
            server: context.call.server.clone(),
            tool: clipped(&context.call.tool, 80),
            score: 0,
            is_monitored: settings.mode == Mode::Monitor,
            digest: None,
            source: None,
            scope: Some(self.scope_of(context)),
        }
    }

    /// What a command writes after reading from outside is from outside too.
    fn track_downloads(&self, context: &CallContext) -> Result<()> {
        let CallContext { call, traits, .. } = context;
        let Some(command) = &call.command else {
            return Ok(());
        };
        let written = &traits.sources.written;
        let mut paths = downloads::of(command, written, &self.cwd);
        if paths.is_empty() || traits.trust == Trust::Trusted && !self.reads_a_download(context)? {
            return Ok(());
        }
        let mut history = self.flow_history();
        let state = history.current()?;
        paths.retain(|path| !state.is_download(path));
        if paths.is_empty() {
            return Ok(());
        }
        let now = Timestamp::now();
        history.update(|state| {
            state
                .downloads
                .extend(paths.into_iter().map(|path| (path, now)))
        })
    }

    fn track_sources(
        &self,
        context: &CallContext,
        has_personal: bool,
        settings: &Settings,
    ) -> Result<()> {
        let mut hops = Vec::new();
        if context.traits.trust == Trust::Untrusted {
            hops.push(self.hop(Kind::Untrusted, context, settings));
        }
        if has_personal {
            hops.push(self.hop(Kind::Masked, context, settings));
        }
        if context.traits.sensitivity != Sensitivity::Ordinary {
            hops.push(self.hop(Kind::Private, context, settings));
        }
        self.add_hops(hops)
    }

    fn add_hops(&self, mut hops: Vec<Hop>) -> Result<()> {
        if hops.is_empty() {
            return Ok(());
        }
        let mut history = self.flow_history();
        let state = history.current()?;
        hops.retain(|hop| !state.has_fresh(hop, self.policy.content.window_seconds()));
        if hops.is_empty() {
            return Ok(());
        }
        history.update(|state| {
            for hop in hops {
                state.add(hop);
            }
        })
    }

    pub(super) fn remember_secrets(&self, secrets: &[String], is_private: bool) -> Result<()> {
        if secrets.is_empty() {
            return Ok(());
        }
        let mut history = self.flow_history();
        let key = history.key()?;
        let now = Timestamp::now().as_second();
        let fresh = history.current()?.fingerprints.iter().filter(|known| {
            known.is_private() >= is_private && now - known.time().as_second() < FRESH_SECONDS
        });
        let mut seen: HashSet<_> = fresh.map(|known| known.digest()).collect();
        let new: Vec<_> = secrets
            .iter()
            .flat_map(|secret| key.fingerprints(secret, is_private))
            .filter(|fingerprint| seen.insert(fingerprint.digest()))
            .collect();
        if new.is_empty() {
            return Ok(());
        }
        history.update(|state| {
            let digests: HashSet<_> = new.iter().map(|fingerprint| fingerprint.digest()).collect();
            state
                .fingerprints
                .retain(|old| !digests.contains(&old.digest()) || old.is_private() && !is_private);
            state.fingerprints.extend(new);
        })
    }
}

/// The secrets in a result, which no later call may take elsewhere.
fn secrets_in(inspection: &Inspection, context: &CallContext) -> Vec<String> {
    let reads_secrets = context.traits.sensitivity == Sensitivity::Secret;
    // A password such as `development` would stop every call that has the word.
    let is_telling = |text: &str| {
        reads_secrets || text.len() >= 20 || text.bytes().any(|byte| byte.is_ascii_digit())
    };
    let mut secrets = Vec::new();
    for (finding, text) in inspection.findings_in_texts() {
        let is_secret = matches!(
            finding.data_kind(),
            Some(DataKind::Secret | DataKind::UrlPassword)
        );
        if !is_secret || secrets.len() == MAX_SECRETS {
            continue;
        }
        // The agent needs the password of a local database for its next command, and nobody else can use it.
        let is_local = !reads_secrets && Sample::of(finding, text) == Some(Sample::LocalPassword);
        let secret = without_colours(&text[finding.span[0]..finding.span[1]]);
        if !is_local && is_telling(&secret) {
            secrets.push(secret.into_owned());
        }
    }
    // A list gives the names of secrets, which the next call needs.
    if reads_secrets && !Words::of(&context.call.tool).has("list") && !is_error(inspection.source) {
        let json = without_colours(inspection.source);
        secrets.extend(values::in_json(&json, &context.call.all_text()));
    }
    secrets
}

fn is_error(json: &str) -> bool {
    let whole: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
    whole["isError"] == true || whole["code"].is_i64() && whole["message"].is_string()
}
