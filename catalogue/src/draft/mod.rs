//! A plan in the making: the host as it will be after the steps so far.

mod checks;
mod control;
mod files;
mod folders;
mod local_packages;
mod packages;
mod program_step;
mod programs;
mod secrets;
mod tree;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem;

use self::checks::Due;
pub use self::tree::copy_gone;
use crate::execution::unit_file::Use;
use crate::package_manager::{Manager, missing_program, package_name};
use crate::path_risk::Weight;
use crate::step::tree::TreeStep;
use crate::step::{GrantStep, InputFile, ReadStep, Run};
use crate::{
    Fact, Goal, Host, Inspector, Node, Part, Program, Quoting, Refusal, Result, Risk, Secret, Step,
    Tag, text,
};

/// The plan so far, and a forecast of the host after it. An action asks it what will be there
/// by its turn, and adds its steps to it.
pub struct Draft<'h> {
    inspector: &'h dyn Inspector,
    part: Part,
    /// What earlier steps leave at a path; None if they leave something that cannot be known.
    files: HashMap<String, Option<Node>>,
    /// The text that an earlier step writes to a path whose mode and owner cannot be known.
    unforeseen: HashMap<String, String>,
    tree_steps: Vec<TreeStep>,
    /// What the plan has units and jobs run, and the requester so must not be able to change.
    programs: BTreeSet<Use>,
    /// Warnings of what this action runs outside confinement. They are kept apart, since an action may drop those that
    /// its files give rise to.
    ways_out: Vec<String>,
    /// The groups that earlier steps add the requester to.
    joined_groups: Vec<String>,
    /// How many reads and checks there have been.
    reads: usize,
    facts: HashMap<Fact, String>,
    packages: packages::SoFar,
    /// An earlier step may create files, units and users, so what is missing now may be there by then.
    uncertain: bool,
    /// An earlier action is sealed. Whatever is planned on top of it could give it away, so all later ones are too.
    sealed: bool,
    /// An earlier action changes the host, which so cannot say yet whether a later one's goal will hold.
    has_changed: bool,
    due: Vec<Due>,
    kept_bytes: usize,
    kept_lines: usize,
}

impl<'h> Draft<'h> {
    pub(crate) fn new(inspector: &'h dyn Inspector) -> Self {
        Self {
            inspector,
            part: Part::default(),
            files: HashMap::new(),
            unforeseen: HashMap::new(),
            tree_steps: Vec::new(),
            programs: BTreeSet::new(),
            ways_out: Vec::new(),
            joined_groups: Vec::new(),
            reads: 0,
            facts: HashMap::new(),
            packages: packages::SoFar::default(),
            uncertain: false,
            sealed: false,
            has_changed: false,
            due: Vec::new(),
            kept_bytes: 0,
            kept_lines: 0,
        }
    }

    pub(crate) fn begin(&mut self, part: Part) {
        self.part = Part {
            sealed: part.sealed || self.sealed,
            ..part
        };
    }

    pub(crate) fn end(&mut self) -> Part {
        for warning in mem::take(&mut self.ways_out) {
            self.warn_of(Tag::GrantsAccess, warning);
        }
        self.part.cuts_access &= self.changes_anything();
        self.sealed = self.part.sealed;
        self.has_changed |= self.changes_anything();
        // A file can give rise to a note for each of its lines, too many to compare each with all the earlier ones.
        let mut said = HashSet::new();
        self.part
            .warnings
            .retain(|warning| said.insert(warning.clone()));
        mem::take(&mut self.part)
    }

    /// The host as it is now, seen as root. What is learnt here reaches the requester: see [`Self::depends_on`].
    pub fn host(&self) -> &'h dyn Host {
        self.inspector.as_root()
    }

    pub fn inspector(&self) -> &'h dyn Inspector {
        self.inspector
    }

    /// Whether an earlier step may create files, units and users that are missing now.
    pub fn is_uncertain(&self) -> bool {
        self.uncertain
    }

    pub(crate) fn reads_so_far(&self) -> usize {
        self.reads
    }

    /// Raises this action's risk to at least `risk`.
    pub fn rate(&mut self, risk: Risk) {
        self.part.risk = self.part.risk.max(risk);
    }

    /// Rates the action high, and tells the approver why.
    pub fn warn(&mut self, warning: impl Into<String>) {
        self.rate(Risk::High);
        self.note(warning);
    }

    /// Says what kind of harm the action could do, without changing its rating.
    pub fn tag(&mut self, tag: Tag) {
        self.part.record.tags.insert(tag);
    }

    /// As [`Self::warn`], for a harm that has a tag.
    pub fn warn_of(&mut self, tag: Tag, warning: impl Into<String>) {
        self.tag(tag);
        self.warn(warning);
    }

    pub(crate) fn add_weight(&mut self, weight: Weight) {
        self.rate(weight.risk);
        self.part.record.tags.extend(weight.tag);
        self.part.warnings.extend(weight.warning.map(String::from));
    }

    /// Tells the approver something that the steps do not show.
    pub fn note(&mut self, note: impl Into<String>) {
        self.part.warnings.push(note.into());
    }

    /// Tells the approver and, once the action has run, the outcome. It is logged, so it quotes no file's content.
    pub fn caveat(&mut self, clause: String) {
        self.note(format!("Note that {clause}."));
        self.part.record.caveats.push(clause);
    }

    /// Declares that the action can cut access to the host: the plan is then reverted unless a person confirms it.
    pub fn cuts_access(&mut self) {
        self.part.cuts_access = true;
    }

    /// Text that stands for a value which the approver types, in this action's file content and standard input.
    pub fn secret(&mut self, label: &str, quoting: Quoting) -> String {
        let mark = format!("«{label}»");
        self.part.secrets.push(Secret {
            mark: mark.clone(),
            quoting,
        });
        mark
    }

    /// Whether the steps that this action has added so far do anything, as when deciding whether to reload.
    pub fn changes_anything(&self) -> bool {
        self.part.steps.iter().any(Step::has_effect)
    }

    /// Whether no step so far does anything, so that the host is now as it will be at this action's turn.
    pub fn is_idle(&self) -> bool {
        !self.has_changed && !self.changes_anything()
    }

    /// Lets an action that finds nothing to do say so only if its goal is seen to hold. In a sealed part that is left
    /// to the worker, since the time that it takes would tell the requester that there was nothing to do.
    pub(crate) fn confirm_if_idle(
        &mut self,
        goal: impl FnOnce(&dyn Host) -> Result<Goal>,
    ) -> Result<()> {
        if self.is_idle()
            && !self.part.sealed
            && let Some(remark) = goal(self.host())?.require(false)?
        {
            self.part.record.remark = Some(remark);
        }
        Ok(())
    }

    /// For the end of a removal, with the goal as it will then stand: tells the approver what still grants the same, or
    /// refuses if the action removes nothing.
    pub fn foresee(&mut self, goal: Goal) -> Result<()> {
        if let Some(remark) = goal.require(self.changes_anything())? {
            self.warn(format!("Even so, {remark}."));
        }
        Ok(())
    }

    /// Keeps `passage`, which repeats a private argument in this action's preview, out of the log.
    pub fn keep_private(&mut self, passage: &str) {
        self.part.record.private.push(text::visible(passage));
    }

    /// Names the file that this action takes its content from, for the message if that changes.
    pub fn copies_from(&mut self, path: &str) {
        self.part.record.source = Some(path.into());
    }

    /// Declares that the action shows what is in `path`, which the requester may not be allowed to know.
    pub fn depends_on(&mut self, path: &str) {
        self.part.sealed |= !self.inspector.requester_can_read(path);
    }

    /// As [`Self::depends_on`], for what a program tells only root.
    pub fn depends_on_private_state(&mut self) {
        self.part.sealed |= self.inspector.unprivileged_requester().is_some()
            || self.inspector.requester_is_confined();
    }

    /// Declares that checking the goal asks DNS about a name of the requester's choice. For a confined requester that
    /// would be a way out, so the part is sealed, and the goal is checked only after the approval.
    pub fn goal_asks_the_network(&mut self) {
        self.part.sealed |= self.inspector.requester_is_confined();
    }

    /// Refuses unless the host has `program`, or an earlier step may install it.
    pub fn require(&self, program: Program) -> Result<()> {
        if self.uncertain || self.host().has(program) {
            Ok(())
        } else {
            Err(missing_program(Manager::of(self.host()).ok(), program))
        }
    }

    /// The hint for a host that lacks what Debian has in `package`.
    pub fn hint_to_install(&self, package: &'static str) -> String {
        let package = package_name(Manager::of(self.host()).ok(), package);
        format!("install the package `{package}` in an earlier step")
    }

    /// The value of `fact` when this step's turn comes; None if only an earlier step will tell.
    pub fn fact(&mut self, fact: &Fact) -> Result<Option<String>> {
        if let Some(forecast) = self.facts.get(fact) {
            return Ok(Some(forecast.clone()));
        }
        let value = fact.observe(self.host())?;
        Ok((!self.uncertain || value != fact.absent()).then_some(value))
    }

    /// Whether `fact` is certain to be missing or off by then.
    pub fn lacks(&mut self, fact: &Fact) -> Result<bool> {
        Ok(self.fact(fact)?.is_some_and(|value| value == fact.absent()))
    }

    /// Tells later steps of an effect that is not worth showing.
    pub fn assume(&mut self, fact: Fact, value: impl Into<String>) {
        self.facts.insert(fact, value.into());
    }

    /// What an earlier step has said of `fact`, without asking the host.
    pub fn assumed(&self, fact: &Fact) -> Option<&str> {
        self.facts.get(fact).map(String::as_str)
    }

    /// Adds `step` after any checks that are due before it, and forecasts the facts that it sets.
    pub fn run(&mut self, mut step: Run) -> Result<()> {
        self.require(step.command.program)?;
        for due in self.due.extract_if(.., |due| due.precedes(&step)) {
            self.part.steps.push(Step::Run(due.check_before(&step)));
        }
        for change in &mut step.changes {
            change.before = self.fact(&change.fact)?;
            self.assume(change.fact.clone(), &change.after);
        }
        self.uncertain |= step.opaque && step.has_effect();
        self.part.steps.push(Step::Run(step));
        Ok(())
    }

    /// Adds the checks that are still outstanding.
    pub(crate) fn add_due_checks(&mut self) {
        for due in self.due.drain(..) {
            let check = Run::check_for_new_faults(due.command);
            self.part.steps.push(Step::Run(check));
        }
    }

    pub(crate) fn grant(&mut self, step: GrantStep) {
        self.part.steps.push(Step::Grant(step));
    }

    pub(crate) fn read(&mut self, step: ReadStep) {
        self.reads += 1;
        self.add_due_checks();
        self.part.steps.push(Step::Read(step));
    }

    /// Adds a step that the worker recorded as the way back, if the host is still as the worker left it.
    pub(crate) fn replay(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::File(step) => self.replay_file(step),
            Step::Packages(step) => self.replay_packages(step),
            Step::Tree(step) => self.replay_tree(step),
            Step::Run(step) => {
                for change in &step.changes {
                    if let (Some(left), Some(found)) = (&change.before, self.fact(&change.fact)?)
                        && ![left, &change.after].contains(&&found)
                    {
                        return Err(Refusal::changed(&change.fact.label)
                            .with_detail(format!("{left} → {found}")));
                    }
                }
                if let Some(InputFile::Pinned(kept)) = step.input_file.as_deref() {
                    if !self.inspector.has_kept(&kept.path) {
                        return Err(copy_gone(&Step::Run(step.clone()).subject()));
                    }
                    self.note("It reads the copy that was kept for undo.");
                }
                if !step.places_to_restore().is_empty() {
                    self.note("The name gets its old places in the lists of accounts and members.");
                }
                if step.loses.is_some() && !step.again_after_undo {
                    self.rate(Risk::High);
                }
                self.part.cuts_access |= reversal_cuts_access(step);
                self.run(step.clone())
            }
            Step::Program(step) => self.add_program(step.clone()),
            Step::Grant(step) => {
                self.grant(step.clone());
                Ok(())
            }
            Step::Read(_) => Ok(()),
        }
    }
}

/// Opening a port, stopping a firewall or starting sshd is safe, but taking that back is not.
fn reversal_cuts_access(step: &Run) -> bool {
    let firewalls = [Program::Ufw, Program::Nft, Program::FirewallCmd];
    let guards = |unit: &String| {
        ["ssh", "firewalld", "ufw", "nftables"]
            .iter()
            .any(|name| unit.starts_with(name))
    };
    firewalls.contains(&step.command.program)
        || !step.again_after_undo && step.unit.as_ref().is_some_and(guards)
}
