//! What a review shows of a proposal: the preview, and all that the approval screen is made of.

use sysknife_base::{ActionCall, text};
use sysknife_catalogue::{Audience, Part, Plan};
use sysknife_protocol::{Header, Outlook, StepBrief};

use crate::store::Proposal;

/// The approval screen shortens a summary further, and keeps its end.
const MAX_SUMMARY_BYTES: usize = 2000;

pub(super) struct Page {
    pub header: Header,
    pub steps: Vec<StepBrief>,
    pub preview: String,
}

impl Page {
    /// With every step's own rating, so only for someone who may see all of `proposal`.
    pub fn whole(proposal: Proposal) -> Self {
        let plan = proposal.plan.clone().revealed();
        let mut header = proposal.header.clone();
        let risks = plan.parts.iter().map(|part| part.risk);
        header.risk = risks.max().unwrap_or_default();
        header.risk_is_assumed = false;
        header.steps = plan
            .parts
            .iter()
            .map(|part| text::clipped(&part.summary, MAX_SUMMARY_BYTES))
            .collect();
        if let Some(reason) = &proposal.whole_reason {
            header.reason.clone_from(reason);
        }
        let calls = proposal.origin.calls();
        let parts = plan.parts.iter().enumerate();
        let steps = parts
            .map(|(index, part)| StepBrief {
                commands: part.record.commands.clone(),
                working_folder: calls.get(index).and_then(working_folder),
                ..brief(part)
            })
            .collect();
        Self {
            header,
            steps,
            preview: proposal.whole_preview(),
        }
    }

    /// For the requester of a plan with sealed steps.
    pub fn for_requester(proposal: Proposal) -> Self {
        Self::partial(proposal.header, &proposal.plan, proposal.preview)
    }

    /// For another user, with `plan` as it is sealed for them.
    pub fn for_onlooker(header: Header, plan: &Plan) -> Self {
        let preview = plan.preview(&header.reason, Audience::Onlooker);
        Self::partial(header, plan, preview)
    }

    /// For the confirmation of a change, of which `message` says when it reverts.
    pub fn for_confirmation(proposal: Proposal, message: String) -> Self {
        let Proposal {
            mut header, plan, ..
        } = proposal;
        header.steps = plan
            .parts
            .iter()
            .map(|part| text::clipped(&part.summary, MAX_SUMMARY_BYTES))
            .collect();
        Self::partial(header, &plan, message)
    }

    fn partial(header: Header, plan: &Plan, preview: String) -> Self {
        let public_brief = |part: &Part| {
            if part.sealed {
                StepBrief::default()
            } else {
                brief(part)
            }
        };
        Self {
            header,
            steps: plan.parts.iter().map(public_brief).collect(),
            preview,
        }
    }
}

/// Without the commands, which can hold values that the log masks.
fn brief(part: &Part) -> StepBrief {
    let outlook = if part.problem.is_some() {
        Outlook::Fails
    } else if part.is_idle() {
        Outlook::NothingToDo
    } else {
        Outlook::Runs
    };
    StepBrief {
        risk: Some(part.risk),
        tags: part.tags(),
        outlook,
        ..StepBrief::default()
    }
}

fn working_folder(call: &ActionCall) -> Option<String> {
    Some(call.args.get("working_folder")?.as_str()?.to_owned())
}
