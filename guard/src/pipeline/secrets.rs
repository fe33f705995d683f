//! The project's own secrets in the pipeline: masked in results, kept from leaving, and named in place of their file.

use std::collections::BTreeSet;
use std::path::Path;

use sysknife_base::Result;
use sysknife_base::text::{clipped, word};
use sysknife_shell::{Access, Effect};

use super::channel::{CallContext, Masking};
use super::deliver::{Content, ScreenedResult};
use crate::content::{Direction, Tier};
use crate::flow::Target;
use crate::journal::{Disposition, Inspected, Note, Report};
use crate::policy::content::Mode;
use crate::rules::PROJECT_SECRET;
use crate::secrets::{Source, mask_json, summary};
use crate::{Guard, Judgement, Verdict};

const MAX_NAMED: usize = 10;
const MAX_SUMMARIES: usize = 4;

/// The project's secrets in one result.
struct FoundSecrets {
    /// The result without them. None if the policy only monitors.
    masked: Option<String>,
    sources: BTreeSet<Source>,
    score: u8,
}

impl Guard {
    /// Masks the project's secrets in what goes on to the agent, or else warns that they were shown.
    pub(super) fn screen_secrets(
        &self,
        context: &CallContext,
        content: Content,
        masking: Masking,
        screened: &mut ScreenedResult,
    ) -> Result<()> {
        if content.direction == Direction::Prompt || !screened.decision.goes_on() {
            return Ok(());
        }
        let json = screened.masked.as_deref().unwrap_or(content.text);
        let Some(found) = self.find_secrets(context, json)? else {
            return Ok(());
        };
        found.note_in(&mut screened.row);
        self.track_secrets(&found, masking)?;
        if found.masked.is_none() {
            return Ok(());
        }
        if masking != Masking::TooLate {
            screened.masked = found.masked;
            return Ok(());
        }
        let names = listed(&found.sources);
        let warning = format!(
            "{}\nThis output holds the value of {names}, which sysknife could not mask. \
             Do not repeat or use it, and tell the user that it was shown.",
            screened.decision.message
        );
        screened.decision.message = warning.trim_start().into();
        screened.decision.disposition = Disposition::Warned;
        screened.row.outcome = Disposition::Warned;
        screened.notice = Some(format!(
            "sysknife: the agent was shown the value of {names}, because this client does not let a hook \
             replace this output. Calls that would send it elsewhere are blocked. Consider changing it."
        ));
        Ok(())
    }

    /// [`Self::mask_findings`], and then the project's secrets.
    pub(super) fn mask_with_secrets(
        &self,
        context: &CallContext,
        content: Content,
    ) -> (Option<String>, Result<Option<Inspected>>) {
        let (masked, row) = self.mask_findings(context, content);
        let json = masked.as_deref().unwrap_or(content.text);
        let found = match self.find_secrets(context, json) {
            Ok(Some(found)) => found,
            Ok(None) => return (masked, row),
            Err(refusal) => return (masked, Err(refusal)),
        };
        let row = row.map(|row| {
            let mut row = row.unwrap_or_else(|| plain_row(context, content));
            found.note_in(&mut row);
            Some(row)
        });
        (found.masked.or(masked), row)
    }

    fn find_secrets(&self, context: &CallContext, json: &str) -> Result<Option<FoundSecrets>> {
        let settings = self.settings_for(&context.call);
        let score = settings.score(PROJECT_SECRET.id, PROJECT_SECRET.score);
        if score == 0 {
            return Ok(None);
        }
        let Some(masked) = mask_json(&*self.project_secrets()?, json) else {
            return Ok(None);
        };
        let is_enforced = settings.mode != Mode::Monitor;
        Ok(Some(FoundSecrets {
            masked: is_enforced.then_some(masked.json),
            sources: masked.sources,
            score,
        }))
    }

    /// The flow history guards them in other projects too, and in more disguises.
    fn track_secrets(&self, found: &FoundSecrets, masking: Masking) -> Result<()> {
        let is_shown = masking == Masking::TooLate || found.masked.is_none();
        let sources = found.sources.iter();
        let mut values: Vec<_> = sources.flat_map(|source| self.values_of(source)).collect();
        // It ignores case and punctuation, so a short phrase could stop calls that only resemble it.
        values.retain(|value| is_shown || value.len() >= 20 || value.contains(char::is_numeric));
        self.remember_secrets(&values, true)
    }

    /// Whether the call would take one of the project's secrets off the machine, however the agent came by it.
    pub(super) fn sends_project_secret(&self, context: &CallContext, text: &str) -> Result<bool> {
        if context.traits.way_out.is_none() && context.traits.target != Target::Remote {
            return Ok(false);
        }
        let secrets = self.project_secrets()?;
        Ok(!secrets.is_empty() && !secrets.find(text).is_empty())
    }

    /// For a blocked call: the names in the project's `.env` files that it would have read, each file on new lines.
    pub(super) fn names_in_place_of_read(&self, judgement: &Judgement) -> String {
        let objections = judgement.objections();
        // After suspect content, or in a call that does worse, even the names could help an attacker.
        let only_reads = objections
            .iter()
            .all(|finding| matches!(&*finding.rule, "secrets.read" | "secrets.change"));
        if !only_reads {
            return String::new();
        }
        let mut paths = BTreeSet::new();
        for effect in &judgement.effects {
            if let Effect::File { access, path } = effect
                && *access == Access::Read
                && Path::new(path).starts_with(self.secrets_root())
            {
                paths.extend(summary::files_matching(Path::new(path)));
            }
        }
        paths.retain(|path| self.is_secret(path));
        // Through a link, a confined command could learn the names in another project's file.
        if let Some(project) = &self.folders.confined_to {
            paths.retain(|path| {
                path.canonicalize()
                    .is_ok_and(|real| real.starts_with(project))
            });
        }
        let summaries = paths.iter().filter_map(|path| summary::of(path));
        let lines = summaries.take(MAX_SUMMARIES);
        lines.map(|summary| format!("\n{summary}")).collect()
    }
}

impl FoundSecrets {
    fn note_in(&self, row: &mut Inspected) {
        row.report.findings.push(Note {
            rule: PROJECT_SECRET.id.into(),
            score: self.score,
            why: format!("holds the value of {}", listed(&self.sources)),
            count: self.sources.len() as u32,
            tier: Tier::Patterns,
        });
        row.score = row.score.max(self.score);
        if self.masked.is_some() {
            row.verdict = row.verdict.max(Verdict::Sanitize);
        } else {
            row.report.would = row.report.would.max(Some(Verdict::Sanitize));
        }
    }
}

/// The row of content in which the detectors have found nothing.
fn plain_row(context: &CallContext, content: Content) -> Inspected {
    let CallContext { call, origin, .. } = context;
    Inspected {
        client: origin.client.clone(),
        session: origin.session_for_rows(),
        server: call.server.clone(),
        run: origin.run.clone(),
        project: None,
        sandbox: crate::Folders::sandbox(),
        call: None,
        tool: clipped(&call.tool, 200),
        direction: content.direction,
        bytes: content.text.len(),
        score: 0,
        verdict: Verdict::Allow,
        outcome: Disposition::Passed,
        txn: None,
        report: Report::default(),
    }
}

fn listed(sources: &BTreeSet<Source>) -> String {
    let named = sources.iter().take(MAX_NAMED);
    let mut names: Vec<_> = named
        .map(|source| format!("{} ({})", source.name, word(&source.file)))
        .collect();
    if sources.len() > MAX_NAMED {
        names.push(format!("and {} more", sources.len() - MAX_NAMED));
    }
    names.join(", ")
}
