//! A plan: the steps of several actions, approved as one.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::actions::reversal;
use crate::request::validate;
use crate::step::ReadStep;
use crate::{
    Action, ActionCall, Audience, Draft, Inspector, Node, Part, Result, Risk, Secret, Step, find,
    preview,
};

/// What a request comes to on this host: one part for each action, in the order in which they
/// run.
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
    /// Plans `calls` in order, each on the host as the earlier ones will leave it.
    pub fn of_calls(calls: &[ActionCall], host: &dyn Inspector) -> Result<Self> {
        let actions = validate(calls)?;
        let mut draft = Draft::new(host);
        let mut parts = Vec::new();
        for (index, (call, action)) in calls.iter().zip(actions).enumerate() {
            let number = index + 1;
            let part = build(&mut draft, empty_part(action, call), |draft| {
                action.plan(&call.args, draft)?;
                draft.vet_programs_again()?;
                if number == calls.len() {
                    draft.add_due_checks();
                }
                draft.confirm_if_idle(|host| action.goal(&call.args, host))
            });
            let place = format!("step {number} ({})", action.name);
            parts.push(part.map_err(|refusal| refusal.within(place))?);
        }
        Ok(Self { parts })
    }

    /// A read that needs approval only because the administrator says so: it keeps its usual rights.
    pub fn of_read(call: &ActionCall) -> Result<Self> {
        let action = find(&call.action)?;
        action.expect_read(&call.args)?;
        let step = Step::Read(ReadStep {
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
        // Each with the index of the part that it reverses.
        let mut parts = Vec::new();
        for group in reversals.chunk_by(|one, next| one.part == next.part) {
            let index = group[0].part;
            parts.push((index, reversing(&mut draft, &self.parts[index], group)?));
        }
        for remnant in remnants {
            let original = &self.parts[remnant.part];
            let sentence = original.sentence(&remnant.what);
            match parts.iter_mut().find(|(index, _)| *index == remnant.part) {
                Some((_, part)) => part.record.remains.push(sentence),
                None => {
                    let mut kept = original.prefixed("keep");
                    kept.warnings = vec!["This could not be undone, and stays as it is.".into()];
                    kept.record.remains.push(sentence);
                    parts.push((remnant.part, kept));
                }
            }
        }
        let parts = parts.into_iter().map(|(_, part)| part).collect();
        Ok(Self { parts })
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
            .flat_map(|part| part.record.remains.clone())
            .collect()
    }

    /// What the outcome must say, though there was nothing to do.
    pub fn remarks(&self) -> Vec<String> {
        self.parts
            .iter()
            .filter_map(|part| part.record.remark.clone())
            .collect()
    }

    /// The highest risk of any part, as the requester may know it. The approver is shown each part's own.
    pub fn risk(&self) -> Risk {
        self.parts
            .iter()
            .map(Part::public_risk)
            .max()
            .unwrap_or_default()
    }

    /// Whether the plan is reverted unless a person confirms it after it has run.
    pub fn cuts_access(&self) -> bool {
        self.parts.iter().any(|part| part.cuts_access)
    }

    /// The values that the approver must type.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.parts.iter().flat_map(|part| &part.secrets)
    }

    /// Whether any part is for the approver's eyes alone.
    pub fn is_sealed(&self) -> bool {
        self.parts.iter().any(|part| part.sealed)
    }

    /// With the edits tried that planning left untried. It is for the approver and the worker: the requester must not be
    /// able to time it.
    pub fn revealed(mut self) -> Self {
        for part in &mut self.parts {
            for step in &mut part.steps {
                let Step::File(step) = step else {
                    continue;
                };
                if !step.untried {
                    continue;
                }
                step.untried = false;
                if let Some(before) = &step.before
                    && let Err(problem) = step.outcome(before)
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
            Step::Program(step) => {
                let scripts = step
                    .scripts
                    .iter()
                    .chain(step.undo.iter().flat_map(|undo| &undo.scripts));
                requester_is_root
                    || scripts
                        .into_iter()
                        .any(|script| !onlooker.requester_can_read(&script.path))
            }
            Step::Packages(_) | Step::Read(_) | Step::Grant(_) => false,
            Step::Tree(_) => true,
        };
        for part in &mut self.parts {
            part.sealed |= part.steps.iter().any(is_hidden);
        }
    }

    /// Whether the requester may be told that there is nothing to do. Checks alone are still worth running.
    pub fn is_unchanged(&self) -> bool {
        let only_checks = self
            .parts
            .iter()
            .all(|part| matches!(part.steps[..], [Step::Read(_)]));
        !self.is_sealed() && !only_checks && !self.steps().any(Step::has_effect)
    }

    /// The steps of all parts, in order.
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
        let mut pairs = old.steps.iter().zip(&new.steps);
        Some(match pairs.find(|(old, new)| old != new) {
            // The same request gives other content only if that comes from another file.
            Some((Step::File(old_step), Step::File(new_step)))
                if !old.sealed && old_step.before == new_step.before =>
            {
                new.record.source.as_ref().unwrap_or(&old_step.path).clone()
            }
            Some((step, _)) if !old.sealed => step.subject(),
            _ => format!("what `{}` works on", old.logged_summary()),
        })
    }
}

fn empty_part(action: &Action, call: &ActionCall) -> Part {
    Part::new(
        action.summarize(&call.args),
        action.summarize_for_log(&call.args),
    )
}

/// The part of an undo that takes the steps in `group`, all of which reverse `original`.
fn reversing(draft: &mut Draft, original: &Part, group: &[Reversal]) -> Result<Part> {
    let repeats = matches!(&group[0].step, Step::Run(run) if run.again_after_undo);
    let part = Part {
        risk: original.risk,
        sealed: original.sealed || !original.secrets.is_empty(),
        cuts_access: original.cuts_access,
        ..original.prefixed(if repeats { "repeat" } else { "undo" })
    };
    let place = format!("cannot {}", part.logged_summary());
    let built = build(draft, part, |draft| {
        for Reversal { step, .. } in group {
            draft.replay(step)?;
            reversal::weigh(draft, step)?;
        }
        Ok(())
    });
    built.map_err(|refusal| refusal.within(place))
}

/// Has `plan` add the steps of `part`. A sealed part keeps its refusal for the approver, because
/// the requester could learn from it what a file holds.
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
