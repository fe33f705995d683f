//! One program, run once.

use serde::{Deserialize, Serialize};

use super::account_order::{Departure, Places};
use crate::AsPlanned;
use crate::firewall::ufw::UfwPlace;
use crate::{Command, Fact, Pinned};

/// Runs one command, and says what that brings about and how it is undone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub command: Command,
    /// What the command brings about. It is skipped if all of that is so already, unless `always`.
    pub changes: Vec<Transition>,
    pub always: bool,
    pub undo: Undo,
    /// Run it once more after the rest of the plan has been reversed, if `changes` held before the plan began. This is
    /// how a service that was reloaded gets its old configuration back.
    pub again_after_undo: bool,
    /// The unit whose journal explains a failure.
    pub unit: Option<String>,
    /// What running it destroys for good.
    pub loses: Option<String>,
    /// It may create files, units and users that no preview can list.
    pub opaque: bool,
    /// Its standard input, which the preview shows.
    pub input: Option<String>,
    /// A file that is its standard input instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_file: Option<Box<InputFile>>,
    /// It runs only if this fact has this value when its turn comes.
    pub only_if: Option<(Fact, String)>,
    /// It changes nothing, and is there to fail the plan.
    pub is_check: bool,
    #[serde(default)]
    pub extra: Box<AsPlanned<Extra>>,
}

/// What few steps need, and plans of format 1 lack.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Extra {
    /// A check that fails its plan only for faults that it did not find before the plan began.
    pub only_new_faults: bool,
    /// What stays of a step that has no undo, though nobody would want that back.
    pub leaves: Option<String>,
    /// Steps that follow the undo's command, to put back what that alone does not.
    pub after_undo: Vec<Run>,
    /// For a step that deletes a ufw rule, and for its undo: where the rule stood.
    pub ufw_place: Option<UfwPlace>,
    /// What it takes out of the account files. The worker first notes where that stands.
    pub departure: Option<Departure>,
    /// Those notes. The last step of the undo has them and no `departure`, and puts the records back there.
    pub account_places: Vec<Places>,
    /// The standard input of the undo's command.
    pub undo_input: Option<String>,
    /// The input replaces the text in `undo_input`, so the preview shows only the difference.
    pub replaces_text: bool,
    /// The worker runs this first and keeps what it prints, as the standard input of the undo's command.
    pub backup: Option<Command>,
    /// The file in which the worker has kept that.
    pub kept: Option<Pinned>,
}

/// A file that a program reads as its standard input, from the worker's own copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InputFile {
    Pinned(Box<Pinned>),
    /// The dump that an earlier step of the same run makes at this path.
    Dumped(String),
}

/// The change of one fact that a [`Run`] brings about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transition {
    pub fact: Fact,
    /// None if it depends on an earlier step.
    pub before: Option<String>,
    pub after: String,
}

/// How a [`Run`] is taken back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Undo {
    Run {
        command: Command,
        loses: Option<String>,
    },
    /// Nothing is left behind that anyone would want back.
    Needless,
    /// `loses` says why.
    Impossible,
}

impl Run {
    /// A command that needs no undoing.
    pub fn new(command: Command) -> Self {
        Self {
            command,
            changes: Vec::new(),
            always: false,
            undo: Undo::Needless,
            again_after_undo: false,
            unit: None,
            loses: None,
            opaque: false,
            input: None,
            input_file: None,
            only_if: None,
            is_check: false,
            extra: Box::default(),
        }
    }

    /// A command that changes nothing, and fails the plan if it fails.
    pub fn check(command: Command) -> Self {
        Self {
            is_check: true,
            ..Self::new(command)
        }
    }

    pub fn check_for_new_faults(command: Command) -> Self {
        let mut step = Self::check(command);
        step.extra.only_new_faults = true;
        step
    }

    pub fn with_input(self, input: impl Into<String>) -> Self {
        Self {
            input: Some(input.into()),
            ..self
        }
    }

    /// What the preview quotes of the input: all of it, or how it differs from the text that it replaces.
    pub(crate) fn shown_input(&self) -> String {
        let input = self.input.as_deref().unwrap_or_default();
        match &self.extra.undo_input {
            Some(old) if self.extra.replaces_text => crate::lines::difference(old, input),
            _ => input.to_owned(),
        }
    }

    pub fn only_if(self, fact: Fact, value: impl Into<String>) -> Self {
        Self {
            only_if: Some((fact, value.into())),
            ..self
        }
    }

    /// Declares that `fact` has the value `after` once the command has run.
    pub fn sets(mut self, fact: Fact, after: impl Into<String>) -> Self {
        self.changes.push(Transition {
            fact,
            before: None,
            after: after.into(),
        });
        self
    }

    pub fn undone_by(self, command: Command) -> Self {
        Self {
            undo: Undo::Run {
                command,
                loses: None,
            },
            ..self
        }
    }

    /// Gives the undo's command its standard input.
    pub fn undone_with(mut self, input: impl Into<String>) -> Self {
        self.extra.undo_input = Some(input.into());
        self
    }

    /// Declares that `restore` undoes it, when given what `backup` has printed just before.
    pub fn backed_up(mut self, backup: Command, restore: Command) -> Self {
        self.extra.backup = Some(backup);
        self.undone_by(restore)
    }

    /// As `undone_by`, where undoing destroys something.
    pub fn undone_losing(self, command: Command, loses: impl Into<String>) -> Self {
        Self {
            undo: Undo::Run {
                command,
                loses: Some(loses.into()),
            },
            ..self
        }
    }

    pub fn losing(self, loses: impl Into<String>) -> Self {
        Self {
            loses: Some(loses.into()),
            ..self
        }
    }

    /// Declares that there is no undo, and what is lost.
    pub fn irreversible(self, loses: impl Into<String>) -> Self {
        Self {
            undo: Undo::Impossible,
            ..self.losing(loses)
        }
    }

    /// Says what stays of a step that has no undo, for the list of what a plan has left behind.
    pub fn leaving(mut self, what: impl Into<String>) -> Self {
        self.extra.leaves = Some(what.into());
        self
    }

    /// Adds a step to the undo, after its command and any that were added before.
    pub fn undo_also(mut self, step: Self) -> Self {
        self.extra.after_undo.push(step);
        self
    }

    /// Has the undo give the records of `departure` their old places in the account files.
    pub fn keeping_order_of(mut self, departure: Departure) -> Self {
        self.extra.departure = Some(departure);
        self
    }

    /// The places in the account files that this step of an undo restores, once its command has run.
    pub fn places_to_restore(&self) -> &[Places] {
        match self.extra.departure {
            Some(_) => &[],
            None => &self.extra.account_places,
        }
    }

    /// For a command that makes a program take up its files again: it always runs, and again after an undo.
    pub fn reloading(self) -> Self {
        Self {
            always: true,
            again_after_undo: true,
            ..self
        }
    }

    pub fn of_unit(self, unit: &str) -> Self {
        Self {
            unit: Some(unit.into()),
            ..self
        }
    }

    pub fn has_effect(&self) -> bool {
        let pending = self
            .changes
            .iter()
            .any(|change| change.before.as_ref() != Some(&change.after));
        !self.is_check && (self.always || self.changes.is_empty() || pending)
    }

    /// If it adds a ufw rule again: the place, from which the numbers in its command are worked out when it runs.
    pub fn ufw_place(&self) -> Option<&UfwPlace> {
        self.extra
            .ufw_place
            .as_ref()
            .filter(|place| place.is_for(&self.command))
    }

    /// What no undo takes back. An interruption is over by itself.
    pub fn leaves(&self) -> Option<String> {
        let loss_lasts = self.undo == Undo::Impossible || !self.again_after_undo;
        if loss_lasts && self.loses.is_some() {
            return self.loses.clone();
        }
        self.extra.leaves.clone()
    }

    /// Whether these observations of its facts are what the command aims at.
    pub fn is_met_by(&self, observed: &[String]) -> bool {
        self.changes.iter().map(|change| &change.after).eq(observed)
    }

    /// The steps that lead from the observations `after` back to `before`, in their order.
    pub fn way_back(&self, before: &[String], after: &[String]) -> Vec<Self> {
        let Some(first) = self.reversed(before.to_vec(), after.to_vec()) else {
            return Vec::new();
        };
        let mut steps = vec![first];
        steps.extend_from_slice(&self.extra.after_undo);
        if let Some(last) = steps.last_mut() {
            last.extra.account_places = self.extra.account_places.clone();
        }
        steps
    }

    fn reversed(&self, before: Vec<String>, after: Vec<String>) -> Option<Self> {
        let Undo::Run { command, loses } = self.undo.clone() else {
            return None;
        };
        if !self.changes.is_empty() && (before == after || self.is_met_by(&before)) {
            return None;
        }
        let changes = self.changes.iter().zip(before).zip(after);
        let kept = self.extra.kept.clone();
        let redo = match kept {
            // Doing it again would take another backup.
            Some(_) => Undo::Impossible,
            None => Undo::Run {
                command: self.command.clone(),
                loses: self.loses.clone(),
            },
        };
        Some(Self {
            changes: changes
                .map(|((change, before), after)| Transition {
                    fact: change.fact.clone(),
                    before: Some(after),
                    after: before,
                })
                .collect(),
            undo: redo,
            loses,
            unit: self.unit.clone(),
            opaque: self.opaque,
            input: self.extra.undo_input.clone(),
            input_file: kept.map(|file| Box::new(InputFile::Pinned(Box::new(file)))),
            extra: Box::new(AsPlanned(Extra {
                ufw_place: self.extra.ufw_place.clone(),
                undo_input: self.extra.undo_input.as_ref().and(self.input.clone()),
                replaces_text: self.extra.replaces_text,
                ..Extra::default()
            })),
            ..Self::new(command)
        })
    }

    /// It runs in whatever state it finds the host.
    pub fn unconditional(mut self) -> Self {
        for change in &mut self.changes {
            change.before = None;
        }
        Self {
            always: true,
            ..self
        }
    }

    /// The step for `again_after_undo`. It expects nothing: the service may well have died of what is being undone.
    pub fn repeated(&self) -> Self {
        let changes = self
            .changes
            .iter()
            .map(|change| Transition {
                before: None,
                ..change.clone()
            })
            .collect();
        Self {
            changes,
            undo: Undo::Needless,
            ..self.clone()
        }
    }
}
