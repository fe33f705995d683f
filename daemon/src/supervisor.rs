//! Starting a worker, and recording how it ended, also after the daemon has been restarted.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use nix::unistd::{Pid, Uid, getppid};
use sysknife_protocol::{Event, Phase, State, TxnId};
use tokio::sync::OwnedMutexGuard;

use crate::daemon::Daemon;
use crate::store::Folder;
use crate::transaction_log::{LogError, Spent};
use crate::worker::step_log::RunReport;
use crate::worker::trial::Verdict;
use crate::worker::{self, Job, step_log, trial};

const REVERT_ATTEMPTS: u64 = 60;

#[derive(Clone, Copy, PartialEq)]
enum Task {
    Run,
    /// Only tidies up and takes the recorded way back, so it needs no receipt.
    Revert,
}

/// Runs a worker in the background, and keeps `turn` until its end is on record.
pub fn launch(daemon: Arc<Daemon>, spent: Spent, turn: OwnedMutexGuard<()>) {
    std::thread::spawn(move || {
        supervise(&daemon, spent.txn(), || {
            run_worker(&daemon, spent.txn(), Task::Run)
        });
        drop(turn);
    });
}

/// Picks up the runs that an earlier daemon started. Call it before serving.
pub fn reattach(daemon: &Arc<Daemon>) {
    let has_started = |state| matches!(state, State::Running | State::AwaitingConfirmation);
    let started: Vec<_> = daemon
        .log()
        .current_state()
        .live()
        .filter(|live| has_started(live.state()))
        .map(|live| live.txn.clone())
        .collect();
    let turn = Arc::clone(&daemon.turn)
        .try_lock_owned()
        .expect("nothing has been served yet");
    let daemon = Arc::clone(daemon);
    std::thread::spawn(move || {
        for txn in &started {
            supervise(&daemon, txn, || "the daemon stopped first".into());
        }
        drop(turn);
    });
}

/// `start` returns once its worker has ended, with any complaint about starting it.
fn supervise(daemon: &Daemon, txn: &TxnId, start: impl FnOnce() -> String + Send) {
    let folder = daemon.store.folder(txn);
    let cuts_access = Job::load(&folder).is_ok_and(|job| job.confirm_seconds.is_some());
    let finish = || await_end(daemon, txn, &start(), cuts_access);
    let report = if cuts_access {
        relaying(daemon, txn, finish)
    } else {
        finish()
    };
    record_end(daemon, txn, report);
    daemon.has_run.notify_one();
}

/// Waits for the worker's report. If the worker was stopped halfway, starts another that takes over.
fn await_end(daemon: &Daemon, txn: &TxnId, complaint: &str, cuts_access: bool) -> RunReport {
    let folder = daemon.store.folder(txn);
    if let Some(report) = step_log::await_report(&folder, complaint) {
        return report;
    }
    // Whatever stopped the worker, a change that nobody has confirmed must not stay. No unit starts during a shutdown,
    // so this keeps trying until the daemon is stopped too, and the next one does it.
    // Any other run is only tidied up after, which is tried once.
    let attempts = if cuts_access { REVERT_ATTEMPTS } else { 1 };
    for attempt in 0..attempts {
        std::thread::sleep(Duration::from_secs(attempt.min(5)));
        let complaint = run_worker(daemon, txn, Task::Revert);
        if let Some(report) = step_log::await_report(&folder, &complaint) {
            return report;
        }
    }
    worker::stopped(&folder)
}

/// The transaction stays live, and nothing else starts, until its end is on record.
fn record_end(daemon: &Daemon, txn: &TxnId, report: RunReport) {
    let mut has_complained = false;
    loop {
        let recorded = daemon
            .log()
            .end_leaving(txn, report.state, &report.message, &report.left);
        match recorded {
            Ok(()) => break,
            // The log itself reports a disk that fails, but it takes a broken rule for the caller's mistake.
            Err(LogError::BrokenRule(violation)) if !has_complained => {
                tracing::error!("{txn} cannot end as {}: {violation}", report.state);
                has_complained = true;
            }
            Err(_) => {}
        }
        std::thread::sleep(Duration::from_secs(1));
    }
    tracing::info!("{txn} {}", report.state);
}

/// Runs `finish` on another thread, and meanwhile passes news between the log and the worker.
fn relaying(daemon: &Daemon, txn: &TxnId, finish: impl FnOnce() -> RunReport + Send) -> RunReport {
    let folder = daemon.store.folder(txn);
    relay(daemon, txn, &folder);
    std::thread::scope(|scope| {
        let finishing = scope.spawn(finish);
        while !finishing.is_finished() {
            relay(daemon, txn, &folder);
            std::thread::sleep(Duration::from_millis(50));
        }
        finishing.join().expect("a panic aborts")
    })
}

/// Tells the log that the worker is waiting, and the worker what the log says was decided.
fn relay(daemon: &Daemon, txn: &TxnId, folder: &Folder) {
    let mut log = daemon.log();
    let phase = log.current_state().get(txn).map(|live| live.phase.clone());
    match phase {
        Some(Phase::Running(_)) => {
            if let Some(trial) = trial::of(folder)
                && trial::verdict(folder).is_none()
            {
                // If this cannot be logged, nobody can confirm, and the change reverts.
                let _ = log.record(&Event::Applied {
                    txn: txn.clone(),
                    until: trial.until,
                });
            }
        }
        Some(Phase::Confirmed(_)) => {
            trial::decide(folder, Verdict::Keep);
        }
        Some(Phase::Rejected { .. }) => {
            trial::decide(folder, Verdict::Revert);
        }
        _ => {}
    }
}

/// Runs a worker to its end, and returns what it, or the attempt to start it, complained of.
fn run_worker(daemon: &Daemon, txn: &TxnId, task: Task) -> String {
    // A daemon that systemd did not start may live in another namespace than a unit would.
    let is_system_service = Uid::effective().is_root()
        && getppid() == Pid::from_raw(1)
        && std::env::var_os("INVOCATION_ID").is_some();
    let (flag, unit) = match task {
        Task::Run => ("--worker", "worker"),
        Task::Revert => ("--revert", "revert"),
    };
    let mut command = if is_system_service {
        let mut command = Command::new("/usr/bin/systemd-run");
        // With `oneshot`, systemd-run returns when the worker has ended.
        command.args(["--quiet", "--collect", "--service-type=oneshot"]);
        command.arg(format!("--unit=sysknife-{unit}-{txn}"));
        if task == Task::Revert {
            // After a reboot, the services that it must reload have to be up first.
            command.arg("--property=After=multi-user.target");
        }
        command.arg(format!("--description=sysknife transaction {txn}"));
        command.arg(&daemon.program);
        command
    } else {
        Command::new(&daemon.program)
    };
    command.arg(flag).arg(daemon.store.folder(txn).0);
    // A group of its own, so that Ctrl-C on a daemon in the foreground does not stop it halfway.
    command
        .env_clear()
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .process_group(0);
    match command.output() {
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => error.to_string(),
    }
}
