//! Collects what each finding would lose.

use super::program::Invocation;
use super::{Machine, Walk};
use crate::loss::{Files, Loses, Loss, Stake, runs_later};
use crate::place::Target;
use crate::value::{Value, has_unknown};
use crate::{Access, Place, Rule};

const MAX_STAKES: usize = 4096;
/// After one of these, a path may lead elsewhere than it does now.
const REDIRECTING_PROGRAMS: [&str; 7] = [
    "ln", "mount", "bindfs", "sshfs", "chroot", "nsenter", "unshare",
];

#[derive(Default)]
pub(super) struct Stakes {
    all: Vec<Stake>,
    /// What is moved to a place and then deleted there is lost too.
    moved: Vec<Loss>,
    /// The paths in the command may not be the ones that it acts on.
    are_paths_uncertain: bool,
}

impl Stakes {
    pub fn add(&mut self, score: u8, loss: Loss) {
        if self.all.len() < MAX_STAKES {
            self.all.push(Stake { score, loss });
        } else {
            self.are_paths_uncertain = true;
            self.all[0].score = self.all[0].score.max(score);
        }
    }

    pub fn finish(mut self) -> Vec<Stake> {
        let is_deletion = |stake: &&Stake| matches!(stake.loss, Loss::Deleted(_));
        if let Some(score) = self
            .all
            .iter()
            .filter(is_deletion)
            .map(|stake| stake.score)
            .max()
        {
            self.all
                .extend(self.moved.into_iter().map(|loss| Stake { score, loss }));
        }
        if self.are_paths_uncertain {
            for stake in &mut self.all {
                stake.loss = Loss::Irreversible;
            }
        }
        self.all
    }
}

impl Walk<'_> {
    /// Notes what makes the paths of a command uncertain.
    pub(super) fn watch_paths(&mut self, name: &str, words: &[Value]) {
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&&*word.text));
        self.stakes.are_paths_uncertain |= REDIRECTING_PROGRAMS.contains(&name)
            || matches!(name, "find" | "fd" | "chmod" | "chown")
                && has(&["-L", "-H", "-follow", "--follow"]);
    }

    /// What `access` to the path would lose. `word` is the path as it was written.
    pub(super) fn loss_at(&mut self, access: Access, target: &Target, word: &Value) -> Loss {
        // After a link, `..` leads elsewhere than its text says.
        let is_winding = word.text.trim_start_matches(['.', '/']).contains("/..");
        let is_plain = !matches!(
            target.place(self.around),
            None | Some(Place::Manifest | Place::Device)
        ) && match target.protection(self.around, access) {
            None => true,
            Some(Place::Secret) => target.is_env_file(self.around),
            Some(_) => false,
        };
        let files = Files::of(target).filter(|_| is_plain && !is_winding);
        let loss = match (access, files) {
            (Access::Delete | Access::DeleteTree | Access::Mirror | Access::Move, Some(files)) => {
                Loss::Deleted(files)
            }
            (
                Access::Edit | Access::Replace | Access::Put | Access::Permit | Access::PermitTree,
                Some(files),
            ) => Loss::Changed(files),
            _ => Loss::Irreversible,
        };
        if access == Access::Move {
            self.stakes.are_paths_uncertain |= self.stakes.moved.len() == MAX_STAKES;
            self.stakes.moved.truncate(MAX_STAKES - 1);
            self.stakes.moved.push(loss.clone());
        }
        loss
    }

    /// What the command loses under a rule that goes by its words.
    pub(super) fn losses_of(&mut self, rule: &Rule, call: &Invocation) -> Vec<Loss> {
        let described = call
            .programs
            .iter()
            .find_map(|(program, _)| program.loses.get(&rule.id));
        let loss = match described {
            None => None,
            Some(Loses::Files) => return self.changed_files(call),
            Some(Loses::Worktree) => {
                let names_what_runs = call
                    .arguments
                    .operands
                    .iter()
                    .any(|operand| runs_later(&operand.word.text));
                self.repository_folder(call)
                    .filter(|_| !names_what_runs)
                    .map(Loss::Worktree)
            }
            Some(Loses::BranchName) => {
                let is_known = !call.words.iter().any(|word| has_unknown(&word.text));
                is_known.then_some(Loss::BranchName)
            }
            Some(Loses::CurrentBranch) => self.repository_folder(call).map(Loss::CurrentBranch),
            Some(Loses::Processes) => self.ended_processes(call).map(Loss::Processes),
        };
        vec![loss.unwrap_or(Loss::Irreversible)]
    }

    /// Whether a loss under this rule can be judged by looking at this machine.
    pub(super) fn can_be_looked_at(&self, rule: &Rule) -> bool {
        self.is_built_in(rule) && !self.scope.is_guess && self.scope.machine == Machine::Local
    }

    /// Not by its id, which a policy's rule can share.
    pub(super) fn is_built_in(&self, rule: &Rule) -> bool {
        !self.around.rules.iter().any(|own| std::ptr::eq(own, rule))
    }

    fn changed_files(&mut self, call: &Invocation) -> Vec<Loss> {
        let mut losses = Vec::new();
        for (access, file) in self.accessed(call, true) {
            let path = self.resolved(&file.text);
            let real = self.real_path(&path, file.is_glob, false);
            let target = Target::new(real.as_ref().unwrap_or(&path), file.is_glob);
            losses.push(self.loss_at(access, &target, &file));
        }
        if losses.is_empty() {
            losses.push(Loss::Irreversible);
        }
        losses
    }

    /// The folder from which git finds its repository. None if that is not known, or git is pointed elsewhere.
    fn repository_folder(&mut self, call: &Invocation) -> Option<String> {
        let is_pointed = call
            .arguments
            .named("--git-dir|--work-tree|-c")
            .next()
            .is_some()
            || ["GIT_DIR", "GIT_WORK_TREE"]
                .iter()
                .any(|name| self.source.contains(name));
        let mut folder = self.folder();
        for (_, next) in call.arguments.values("-C") {
            folder = crate::place::resolve_word(&folder, next);
        }
        (!is_pointed && !has_unknown(&folder)).then_some(folder)
    }
}
