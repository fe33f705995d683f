//! The primitive steps that every action is made of. They are all that the worker can do.

pub mod account_order;
mod file;
mod grant;
mod packages;
pub mod program;
mod run;
pub mod tree;
pub mod unit_start;

pub use file::{Access, Edit, FileStep};
pub use grant::GrantStep;
pub use packages::{LocalPackage, Manager, Move, Packages, Upgrade};
pub use program::ProgramStep;
pub use run::{InputFile, Run, Transition, Undo};
use serde::{Deserialize, Serialize};

use crate::text::word;
use crate::{ActionCall, Rights};

/// One thing that the worker does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    File(FileStep),
    Run(Run),
    Packages(Packages),
    Tree(tree::TreeStep),
    Read(ReadStep),
    Program(ProgramStep),
    Grant(GrantStep),
}

/// A read whose result is returned after approval, or a check that fails its plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadStep {
    pub call: ActionCall,
    pub rights: Rights,
    pub is_check: bool,
}

impl Step {
    /// False only if the step is known to find nothing to do.
    pub fn has_effect(&self) -> bool {
        match self {
            Self::File(step) => step.has_effect(),
            Self::Run(step) => step.has_effect(),
            Self::Packages(step) => step.has_effect(),
            Self::Tree(step) => step.has_effect(),
            Self::Read(step) => !step.is_check,
            Self::Program(_) | Self::Grant(_) => true,
        }
    }

    pub fn is_irreversible(&self) -> bool {
        self.has_effect()
            && match self {
                Self::Run(step) => step.undo == Undo::Impossible,
                Self::Tree(step) => step.is_irreversible(),
                Self::Program(step) => step.undo.is_none(),
                Self::File(_) | Self::Packages(_) | Self::Read(_) | Self::Grant(_) => false,
            }
    }

    /// The file or folder that it changes.
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::File(step) => Some(&step.path),
            Self::Tree(step) => Some(&step.path),
            Self::Run(_)
            | Self::Packages(_)
            | Self::Read(_)
            | Self::Program(_)
            | Self::Grant(_) => None,
        }
    }

    /// What of it remains, or may remain, once it has begun and all that can be reversed has been.
    pub fn leaves(&self) -> Option<String> {
        match self {
            Self::Run(step) => step.leaves(),
            Self::Packages(step) => Some(step.leaves(&step.moves)),
            Self::Tree(step) if step.is_irreversible() => {
                let path = word(&step.path);
                Some(format!("no copy is kept of what was deleted of {path}"))
            }
            Self::Program(step) => Some(step.leaves()),
            Self::Tree(_) | Self::File(_) | Self::Read(_) | Self::Grant(_) => None,
        }
    }

    /// What the step is about, for a message that says that it has changed.
    pub fn subject(&self) -> String {
        match self {
            Self::File(step) => step.path.clone(),
            Self::Run(step) if step.input_file.is_some() && step.changes.is_empty() => {
                format!("the file that {} reads", step.command.program.name())
            }
            Self::Run(step) => match step.changes.first() {
                Some(change) => change.fact.label.clone(),
                None => format!("what {} works on", step.command.program.name()),
            },
            Self::Packages(step) if !step.files.is_empty() => {
                "a package file or the set of packages".into()
            }
            Self::Packages(_) => "the set of packages".into(),
            Self::Tree(step) => step.subject(),
            Self::Read(step) => step.call.action.clone(),
            Self::Program(step) => format!("a script of {}", word(&step.command[0])),
            Self::Grant(_) => "a folder of the grant".into(),
        }
    }
}
