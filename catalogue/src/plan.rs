//! A plan: the steps of several actions, approved as one.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::actions::reversal;
use crate::{
    Action, ActionCall, Audience, Draft, Inspector, Kind, Node, Part, Refusal, Result, Risk,
    Secret, Step, find, preview,
};

pub const MAX_CALLS: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub parts: Vec<Part>,
}

/// Something that a step leaves, or may leave, even after all that can be reversed has been.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remnant {
    /// The index of the step's part.
    pub part: usize,
    pub what: String,
    /// It is the step's very effect, and not a possible side effect of one that was reversed.
    pub is_irreversible: bool,
}

/// One step of the way back, as the worker recorded it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reversal {
    /// The index of the part that it reverses.
    pub part: usize,
    pub step: Step,
}

impl Plan {
    pub fn of_calls(calls: &[ActionCall], host: &dyn Inspector) -> Result<Self> {
        let actions = validate(calls)?;
        let mut draft = Draft::new(host);
        let parts = calls
            .iter()
            .zip(actions)
            .enumerate()
            .map(|(index, (call, action))| {
                let is_last = index + 1 == calls.len();
                let plan = |draft: &mut Draft| {
                    action.plan(&call.args, draft)?;
                    draft.vet_programs_again()?;
                    draft.add_checks(|_| is_last);
                    draft.confirm_if_idle(|host| action.goal(&call.args, host))
                };
                build(&mut draft, empty_part(action, call), plan).map_err(|refusal| {
                    refusal.within(format!("step {} ({})", index + 1, action.name))
                })
            });
        Ok(Self {
            parts: parts.collect::<Result<_>>()?,
        })
    }

    /// A read that needs approval only because the administrator says so: it keeps its usual rights.
    pub fn of_read(call: &ActionCall) -> Result<Self> {
        let action = find(&call.action)?;
        action.expect_read(&call.args)?;
        let step = Step::Read(crate::step::ReadStep {
            call: call.clone(),
            rights: action.rights,
            is_check: false,
        });
        Ok(Self {
            parts: vec![Part {
                steps: vec![step],
                ..empty_part(action, call)
            }],
        })
    }

    /// The plan that takes `reversals`, in their order, after this one has run and left `remnants`. Each part is judged
    /// by its own steps, and never more lightly than the one that it reverses.
    pub fn undoing(
        &self,
        reversals: &[Reversal],
        remnants: &[Remnant],
        host: &dyn Inspector,
    ) -> Result<Self> {
        let mut draft = Draft::new(host);
        let mut parts = Vec::new();
        for group in reversals.chunk_by(|one, next| one.part == next.part) {
            let original = &self.parts[group[0].part];
            let repeats = matches!(&group[0].step, Step::Run(run) if run.again_after_undo);
            let part = Part {
                risk: original.risk,
                sealed: original.sealed || !original.secrets.is_empty(),
                cuts_access: original.cuts_access,
                ..original.prefixed(if repeats { "repeat" } else { "undo" })
            };
            let place = format!("cannot {}", part.logged_summary());
            let replay = |draft: &mut Draft, step| {
                draft
                    .replay(step)
                    .and_then(|()| reversal::weigh(draft, step))
            };
            let built = build(&mut draft, part, |draft| {
                group.iter().try_for_each(|one| replay(draft, &one.step))
            });
            parts.push((
                group[0].part,
                built.map_err(|refusal| refusal.within(place))?,
            ));
        }
        for remnant in remnants {
            let original = &self.parts[remnant.part];
            let place = parts
                .iter()
                .position(|(index, _)| *index == remnant.part)
                .unwrap_or_else(|| {
                    let warnings = vec!["This could not be undone, and stays as it is.".into()];
                    parts.push((
                        remnant.part,
                        Part {
                            warnings,
                            ..original.prefixed("keep")
                        },
                    ));
                    parts.len() - 1
                });
            parts[place]
                .1
                .record
                .0
                .remains
                .push(original.sentence(&remnant.what));
        }
        Ok(Self {
            parts: parts.into_iter().map(|(_, part)| part).collect(),
        })
    }

    /// What the steps leave if all of them run, for a run of format 1, which recorded no remnants.
    pub fn foreseen_remnants(&self) -> Vec<Remnant> {
        let mut remnants = Vec::new();
        for (index, part) in self.parts.iter().enumerate() {
            for step in part.steps.iter().filter(|step| step.has_effect()) {
                let is_irreversible = step.is_irreversible();
                remnants.extend(step.leaves().map(|what| Remnant {
                    part: index,
                    what,
                    is_irreversible,
                }));
            }
        }
        remnants
    }

    /// The plan as text for a person, headed by the requester's `reason`.
    pub fn preview(&self, reason: &str, audience: Audience) -> String {
        preview::render(&self.parts, reason, audience)
    }

    /// The approver's preview without any file's content or private value, for the log.
    pub fn outline(&self) -> Vec<String> {
        preview::outline(&self.parts)
    }

    /// For an undo: what remains of the plan that it undoes.
    pub fn remains(&self) -> Vec<String> {
        self.parts
            .iter()
            .flat_map(|part| part.record.0.remains.clone())
            .collect()
    }

    /// What the outcome must say, though there was nothing to do.
    pub fn remarks(&self) -> Vec<String> {
        self.parts
            .iter()
            .filter_map(|part| part.record.0.remark.clone())
            .collect()
    }

    pub fn risk(&self) -> Risk {
        self.parts
            .iter()
            .map(Part::public_risk)
            .max()
            .unwrap_or_default()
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
                    && let Some(Err(problem)) =
                        step.before.as_ref().map(|before| step.outcome(before))
                {
                    part.problem = Some(problem);
                }
            }
        }
        self
    }

    /// The files and folders that either the sealed parts change, or the others.
    pub fn paths(&self, sealed: bool) -> Vec<String> {
        let steps = self
            .parts
            .iter()
            .filter(|part| part.sealed == sealed)
            .flat_map(|part| &part.steps);
        steps
            .filter_map(Step::path)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    /// Seals what a third party could not have seen: the requester's rights are not theirs.
    pub fn seal_for_onlooker(&mut self, onlooker: &dyn Inspector, requester_is_root: bool) {
        let is_hidden = |step: &Step| match step {
            Step::File(step) => {
                step.before
                    .iter()
                    .chain(&step.after())
                    .any(Node::is_private)
                    || !onlooker.requester_can_read(&step.path)
            }
            Step::Run(_) => requester_is_root,
            Step::Packages(_) | Step::Read(_) => false,
            Step::Tree(_) => true,
        };
        self.parts
            .iter_mut()
            .for_each(|part| part.sealed |= part.steps.iter().any(is_hidden));
    }

    /// Whether the requester may be told that there is nothing to do. Checks alone are still worth running.
    pub fn is_unchanged(&self) -> bool {
        let only_checks = self
            .parts
            .iter()
            .all(|part| matches!(part.steps[..], [Step::Read(_)]));
        !self.is_sealed() && !only_checks && !self.steps().any(Step::has_effect)
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.parts.iter().flat_map(|part| &part.steps)
    }

    /// What differs in `fresh`, the same request planned again.
    pub fn drift(&self, fresh: &Self) -> Option<String> {
        let Some((old, new)) = self
            .parts
            .iter()
            .zip(&fresh.parts)
            .find(|(old, new)| old != new)
        else {
            return (self != fresh).then(|| "the host".into());
        };
        let differing = old
            .steps
            .iter()
            .zip(&new.steps)
            .find(|(old, new)| old != new)
            .filter(|_| !old.sealed);
        Some(match differing {
            // The same request gives other content only if that comes from another file.
            Some((Step::File(old_step), Step::File(new_step)))
                if old_step.before == new_step.before =>
            {
                new.record
                    .0
                    .source
                    .clone()
                    .unwrap_or_else(|| old_step.path.clone())
            }
            Some((step, _)) => step.subject(),
            None => format!("what `{}` works on", old.logged_summary()),
        })
    }
}

/// Checks names and arguments, which needs no host.
pub(crate) fn validate(calls: &[ActionCall]) -> Result<Vec<&'static Action>> {
    if !(1..=MAX_CALLS).contains(&calls.len()) {
        return Err(Refusal::limit(
            format!(
                "a plan has 1 to {MAX_CALLS} steps, and this one has {}",
                calls.len()
            ),
            "give `steps` as a list of {action, args}, and split very long work into several plans",
        ));
    }
    let check = |call: &ActionCall| {
        find(&call.action).and_then(|action| action.validate(&call.args).map(|()| action))
    };
    let checked = calls
        .iter()
        .zip(1..)
        .map(|(call, n)| check(call).map_err(|refusal| refusal.within(format!("step {n}"))));
    checked.collect()
}

fn empty_part(action: &Action, call: &ActionCall) -> Part {
    Part::new(
        action.summarize(&call.args),
        action.summarize_for_log(&call.args),
    )
}

fn build(
    draft: &mut Draft,
    part: Part,
    plan: impl FnOnce(&mut Draft) -> Result<()>,
) -> Result<Part> {
    draft.begin(part);
    let planned = plan(draft);
    let part = draft.end();
    match planned {
        Ok(()) => Ok(part),
        Err(problem) if part.sealed => Ok(Part {
            steps: Vec::new(),
            problem: Some(problem),
            ..part
        }),
        Err(refusal) => Err(refusal),
    }
}

/// Refuses what no host could run; `kind` is the tool that the call came through.
pub fn check_offline(calls: &[ActionCall], kind: Kind) -> Result<()> {
    match (kind, calls) {
        (Kind::Read, [call]) => find(&call.action)?.expect_read(&call.args),
        _ => validate(calls).map(drop),
    }
}
