//! A plan: the steps of several actions, approved as one.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::actions::reversal;
use crate::{Call, Draft, Inspector, Kind, Node, Refusal, Result, Secret, Step, find};

pub const MAX_CALLS: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Risk {
    #[default]
    Low,
    Medium,
    High,
}

impl fmt::Display for Risk {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(["low", "medium", "high"][*self as usize])
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub parts: Vec<Part>,
}

/// What one action comes to on this host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// Made from the request alone, so it may be shown to anyone.
    pub summary: String,
    pub steps: Vec<Step>,
    pub risk: Risk,
    pub warnings: Vec<String>,
    /// It was planned from something that the requester cannot read, so only the approver sees the rest.
    pub sealed: bool,
    /// Why a sealed part cannot run. Refusing it outright would tell the requester about the content.
    pub problem: Option<Refusal>,
    /// It can cut access to the host, so the plan is reverted unless a person confirms it.
    pub cuts_access: bool,
    pub secrets: Vec<Secret>,
}

impl Part {
    /// Sealed parts are all rated alike, because even a rating would say something about the content.
    pub fn public_risk(&self) -> Risk {
        if self.sealed { Risk::High } else { self.risk }
    }
}

/// One step of the way back, as the worker recorded it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reversal {
    /// The index of the part that it reverses.
    pub part: usize,
    pub step: Step,
}

impl Plan {
    pub fn of_calls(calls: &[Call], host: &dyn Inspector) -> Result<Self> {
        let actions = validate(calls)?;
        let mut draft = Draft::new(host);
        let parts = calls.iter().zip(actions).enumerate().map(|(index, (call, action))| {
            let part = Part { summary: action.summarize(&call.args), ..Part::default() };
            let is_last = index + 1 == calls.len();
            build(&mut draft, part, |draft| action.plan(&call.args, draft).map(|()| draft.add_checks(|_| is_last)))
                .map_err(|refusal| refusal.within(format!("step {} ({})", index + 1, action.name)))
        });
        Ok(Self { parts: parts.collect::<Result<_>>()? })
    }

    /// A read that needs approval only because the administrator says so: it keeps its usual rights.
    pub fn of_read(call: &Call) -> Result<Self> {
        let action = find(&call.action)?;
        action.expect_read(&call.args)?;
        let step = Step::Read(crate::step::ReadStep { call: call.clone(), rights: action.rights, is_check: false });
        Ok(Self { parts: vec![Part { summary: action.summarize(&call.args), steps: vec![step], ..Part::default() }] })
    }

    /// The plan that takes `reversals`, in their order, after this one has run. Each part is judged by its own
    /// steps, and never more lightly than the one that it reverses.
    pub fn undoing(&self, reversals: &[Reversal], host: &dyn Inspector) -> Result<Self> {
        let mut draft = Draft::new(host);
        let parts = reversals.chunk_by(|one, next| one.part == next.part).map(|group| {
            let Part { summary, risk, sealed, cuts_access, secrets, .. } = &self.parts[group[0].part];
            let repeats = matches!(&group[0].step, Step::Run(run) if run.again_after_undo);
            let summary = format!("{} {summary}", if repeats { "repeat" } else { "undo" });
            let (sealed, cuts_access) = (*sealed || !secrets.is_empty(), *cuts_access);
            let part = Part { summary: summary.clone(), risk: *risk, sealed, cuts_access, ..Part::default() };
            let replay = |draft: &mut Draft, step| draft.replay(step).and_then(|()| reversal::weigh(draft, step));
            build(&mut draft, part, |draft| group.iter().try_for_each(|it| replay(draft, &it.step)))
                .map_err(|refusal| refusal.within(format!("cannot {summary}")))
        });
        let lasting = self.parts.iter().enumerate().filter(|(index, part)| {
            !part.sealed
                && !reversals.iter().any(|it| it.part == *index)
                && part.steps.iter().any(Step::is_irreversible)
        });
        let lasting = lasting.map(|(_, part)| {
            let warnings = vec!["This could not be undone, and stays as it is.".into()];
            Ok(Part { summary: format!("keep {}", part.summary), warnings, ..Part::default() })
        });
        Ok(Self { parts: parts.chain(lasting).collect::<Result<_>>()? })
    }

    pub fn risk(&self) -> Risk {
        self.parts.iter().map(Part::public_risk).max().unwrap_or_default()
    }

    pub fn cuts_access(&self) -> bool {
        self.parts.iter().any(|part| part.cuts_access)
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.parts.iter().flat_map(|part| &part.secrets)
    }

    pub fn is_sealed(&self) -> bool {
        self.parts.iter().any(|part| part.sealed)
    }

    /// With the edits tried that planning left untried. It is for the approver and the worker: the requester must not be
    /// able to time it.
    pub fn revealed(mut self) -> Self {
        for part in &mut self.parts {
            for step in &mut part.steps {
                if let Step::File(step) = step
                    && std::mem::take(&mut step.untried)
                    && let Some(Err(problem)) = step.before.as_ref().map(|before| step.outcome(before))
                {
                    part.problem = Some(problem);
                }
            }
        }
        self
    }

    /// The files and folders that either the sealed parts change, or the others.
    pub fn paths(&self, sealed: bool) -> Vec<String> {
        let steps = self.parts.iter().filter(|part| part.sealed == sealed).flat_map(|part| &part.steps);
        steps.filter_map(Step::path).collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect()
    }

    /// Seals what a third party could not have seen: the requester's rights are not theirs.
    pub fn seal_for_onlooker(&mut self, onlooker: &dyn Inspector, requester_is_root: bool) {
        let is_hidden = |step: &Step| match step {
            Step::File(step) => {
                step.before.iter().chain(&step.after()).any(Node::is_private)
                    || !onlooker.requester_can_read(&step.path)
            }
            Step::Run(_) => requester_is_root,
            Step::Packages(_) | Step::Read(_) => false,
            Step::Tree(_) => true,
        };
        self.parts.iter_mut().for_each(|part| part.sealed |= part.steps.iter().any(is_hidden));
    }

    /// Whether the requester may be told that there is nothing to do. Checks alone are still worth running.
    pub fn is_unchanged(&self) -> bool {
        let only_checks = self.parts.iter().all(|part| matches!(part.steps[..], [Step::Read(_)]));
        !self.is_sealed() && !only_checks && !self.steps().any(Step::has_effect)
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.parts.iter().flat_map(|part| &part.steps)
    }

    /// What differs in `fresh`, the same request planned again.
    pub fn drift(&self, fresh: &Self) -> Option<String> {
        let Some((old, new)) = self.parts.iter().zip(&fresh.parts).find(|(old, new)| old != new) else {
            return (self != fresh).then(|| "the host".into());
        };
        let step = old.steps.iter().zip(&new.steps).find(|(old, new)| old != new).filter(|_| !old.sealed);
        Some(step.map_or_else(|| format!("what `{}` works on", old.summary), |(step, _)| step.subject()))
    }
}

/// Checks names and arguments, which needs no host.
pub(crate) fn validate(calls: &[Call]) -> Result<Vec<&'static crate::Action>> {
    if !(1..=MAX_CALLS).contains(&calls.len()) {
        return Err(Refusal::limit(
            format!("a plan has 1 to {MAX_CALLS} steps, and this one has {}", calls.len()),
            "give `steps` as a list of {action, args}, and split very long work into several plans",
        ));
    }
    let check = |call: &Call| find(&call.action).and_then(|action| action.validate(&call.args).map(|()| action));
    let checked = calls.iter().zip(1..).map(|(call, n)| check(call).map_err(|it| it.within(format!("step {n}"))));
    checked.collect()
}

fn build(draft: &mut Draft, part: Part, plan: impl FnOnce(&mut Draft) -> Result<()>) -> Result<Part> {
    draft.begin(part);
    let planned = plan(draft);
    let part = draft.end();
    match planned {
        Ok(()) => Ok(part),
        Err(problem) if part.sealed => Ok(Part { steps: Vec::new(), problem: Some(problem), ..part }),
        Err(refusal) => Err(refusal),
    }
}

impl Call {
    /// Refuses what no host could run; `kind` is the tool that the call came through.
    pub fn check_offline(calls: &[Self], kind: Kind) -> Result<()> {
        match (kind, calls) {
            (Kind::Read, [call]) => find(&call.action)?.expect_read(&call.args),
            _ => validate(calls).map(drop),
        }
    }
}
