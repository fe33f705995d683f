//! Applying a package step.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use sysknife_base::{Refusal, Result, text};
use sysknife_catalogue::package_manager::{self, Inventory, Lock, Manager};
use sysknife_catalogue::step::{Move, Packages};
use sysknife_catalogue::{Host, Program, Step};

use super::Worker;
use super::local_packages::require_versions;
use super::step_log::EntryId;

const LOCK_TIME: Duration = Duration::from_secs(600);

/// What the package manager has been set to do so far in one step.
struct Attempt<'i> {
    before: &'i Inventory,
    moves: Vec<Move>,
    /// The way back from all of `moves`. It stands if the worker is killed before it can look at the result.
    way_back: Option<EntryId>,
}

impl Worker<'_> {
    pub(super) fn apply_packages(&mut self, step: &Packages) -> Result<()> {
        let machine = self.host();
        let manager = step.manager;
        let step = &self.with_own_copies(step)?;
        self.await_package_lock(manager)?;
        // A rollback is how a package that failed halfway is taken out again.
        if !self.reversing {
            manager.require_intact(&machine)?;
        }
        if step.adds()
            && let Some(preparation) = manager.preparation(&machine)?
        {
            self.run(&preparation)?;
        }
        let before = manager.inventory(&machine)?;
        let mut attempt = Attempt {
            before: &before,
            moves: Vec::new(),
            way_back: None,
        };
        // A stage that fails may have got halfway, so the way back is recorded before its error is returned.
        let ran = self.apply_stages(step, &mut attempt);
        let after = manager.inventory(&machine)?;
        if let Some(reverse) = self.way_back(&before, &after, manager) {
            self.remember(Step::Packages(reverse))?;
        }
        self.settle(attempt.way_back);
        ran?;
        // An earlier stage's package may have been moved again by a later one.
        let last_moves: BTreeMap<_, _> = attempt.moves.iter().map(|one| (&one.name, one)).collect();
        if let Some(missing) = last_moves
            .values()
            .find(|one| !after.shows(one, step.purge))
        {
            return Err(Refusal::invalid(
                format!(
                    "{manager} reported success, but its records do not show the change to {}",
                    missing.name
                ),
                "look at the package with package.status; a hook or a setting of the manager may hold it back",
            ));
        }
        self.offer_for_undo(step);
        // apt takes a package that is upgraded by name to be wanted for its own sake.
        let mut automatic = if step.upgrade.is_some() {
            before.no_longer_automatic(&after)
        } else {
            Vec::new()
        };
        automatic.extend_from_slice(&step.automatic);
        if automatic.is_empty() {
            Ok(())
        } else {
            self.run(&manager.mark_automatic(&machine, &automatic)?)
        }
    }

    fn apply_stages(&mut self, step: &Packages, attempt: &mut Attempt) -> Result<()> {
        for stage in step.manager.stages(step) {
            self.apply_stage(step, &stage, attempt)?;
        }
        Ok(())
    }

    fn apply_stage(
        &mut self,
        step: &Packages,
        stage: &Packages,
        attempt: &mut Attempt,
    ) -> Result<()> {
        let machine = self.host();
        let manager = step.manager;
        // Whoever held the lock may have changed what would be done. It may now be less than was shown, never more.
        let moves = manager.simulate(&machine, stage)?;
        if !moves.iter().all(|now| step.allows(now)) {
            return Err(Refusal::changed(format!("what {manager} would do")));
        }
        require_versions(stage, &attempt.before.after(&moves))?;
        if moves.is_empty() {
            return Ok(());
        }
        let command = manager.command(&machine, stage)?;
        self.may_leave(stage.leaves(&moves), false)?;
        attempt.moves.extend(moves);
        if let Some(reverse) = self.way_back(
            attempt.before,
            &attempt.before.after(&attempt.moves),
            manager,
        ) {
            let earlier = std::mem::replace(
                &mut attempt.way_back,
                self.remember(Step::Packages(reverse))?,
            );
            self.settle(earlier);
        }
        self.acted = true;
        self.run(&command)
    }

    /// Waits until `program`, if it is a package manager, can take its lock.
    pub(super) fn await_lock_of(&self, program: Program) -> Result<()> {
        match Manager::behind(program) {
            Some(manager) => self.await_package_lock(manager),
            None => Ok(()),
        }
    }

    fn await_package_lock(&self, manager: Manager) -> Result<()> {
        let machine = self.host();
        let start = Instant::now();
        while let Some(holder) = manager
            .locks()
            .iter()
            .find_map(|lock| lock_holder(&machine, *lock))
        {
            if start.elapsed() > LOCK_TIME {
                return Err(Refusal::unavailable(
                    format!(
                        "{holder} has held {manager}'s lock for {} minutes",
                        LOCK_TIME.as_secs() / 60
                    ),
                    "let it finish, then plan this again",
                ));
            }
            self.step_log.show_wait(&format!(
                "waiting for {manager}'s lock, which {holder} holds"
            ));
            std::thread::sleep(Duration::from_millis(250));
        }
        self.step_log.show_wait("");
        Ok(())
    }
}

fn lock_holder(host: &dyn Host, lock: Lock) -> Option<String> {
    let name = |pid: i32| fs::read_to_string(format!("/proc/{pid}/comm")).ok();
    let pid = match lock {
        Lock::Record(path) => record_holder(path)?,
        // The file outlives a process that was killed.
        Lock::PidFile(path) => fs::read_to_string(path)
            .ok()?
            .trim()
            .parse()
            .ok()
            .filter(|pid| name(*pid).is_some())?,
        Lock::Open(path) => fs::metadata(path)
            .ok()
            .and_then(|_| package_manager::opener(host, path).ok()?)?,
    };
    Some(format!(
        "{} (pid {pid})",
        text::visible(name(pid).as_deref().unwrap_or("a program").trim())
    ))
}

fn record_holder(path: &str) -> Option<i32> {
    let mut lock = libc::flock {
        l_type: libc::F_WRLCK as _,
        l_whence: libc::SEEK_SET as _,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    };
    fcntl(File::open(path).ok()?, FcntlArg::F_GETLK(&mut lock)).ok()?;
    (lock.l_type != libc::F_UNLCK as libc::c_short).then_some(lock.l_pid)
}
