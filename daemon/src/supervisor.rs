//! Starting a worker, and recording how it ended, also after the daemon has been restarted.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use nix::unistd::{Pid, Uid, getppid};
use sysknife_protocol::{Event, Phase, State, TxnId};
use tokio::sync::OwnedMutexGuard;

use crate::books::Spent;
use crate::daemon::Daemon;
use crate::worker::{self, Job, journal, trial};

const REVERT_ATTEMPTS: u64 = 60;

#[derive(Clone, Copy, PartialEq)]
enum Task {
    Run,
    /// Only tidies up and takes the recorded way back, so it needs no receipt.
    Revert,
}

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
        .books()
        .ledger()
        .live()
        .filter(|live| has_started(live.state()))
        .map(|live| live.txn.clone())
        .collect();
    let turn = Arc::clone(&daemon.turn)
        .try_lock_owned()
        .expect("nothing has been served yet");
    let daemon = Arc::clone(daemon);
    std::thread::spawn(move || {
        started
            .iter()
            .for_each(|txn| supervise(&daemon, txn, || "the daemon stopped first".into()));
        drop(turn);
    });
}

/// `start` returns once its worker has ended, with any complaint about starting it.
fn supervise(daemon: &Daemon, txn: &TxnId, start: impl FnOnce() -> String + Send) {
    let folder = daemon.store.folder(txn);
    let cuts_access = Job::load(&folder).is_ok_and(|job| job.confirm_seconds.is_some());
    let finish = || {
        let mut outcome = journal::await_outcome(&folder, &start());
        // Whatever stopped the worker, a change that nobody has confirmed must not stay.
        // No unit starts during a shutdown, so this keeps trying until the daemon is stopped too, and the next one does it.
        for attempt in 0..REVERT_ATTEMPTS {
            // Any other run is only tidied up after, which is tried once.
            if outcome.is_some() || !cuts_access && attempt > 0 {
                break;
            }
            std::thread::sleep(Duration::from_secs(attempt.min(5)));
            outcome = journal::await_outcome(&folder, &run_worker(daemon, txn, Task::Revert));
        }
        outcome.unwrap_or_else(|| worker::stopped(&folder))
    };
    let outcome = std::thread::scope(|scope| {
        if !cuts_access {
            return finish();
        }
        relay(daemon, txn);
        let finishing = scope.spawn(finish);
        while !finishing.is_finished() {
            relay(daemon, txn);
            std::thread::sleep(Duration::from_millis(50));
        }
        finishing.join().expect("a panic aborts")
    });
    // The transaction stays live, and nothing else starts, until its end is on record.
    while daemon
        .books()
        .end_leaving(txn, outcome.state, &outcome.message, &outcome.left)
        .is_err()
    {
        std::thread::sleep(Duration::from_secs(1));
    }
    daemon.has_run.notify_one();
    tracing::info!("{txn} {}", outcome.state);
}

/// Tells the log that the worker is waiting, and the worker what the log says was decided.
fn relay(daemon: &Daemon, txn: &TxnId) {
    let folder = daemon.store.folder(txn);
    let mut books = daemon.books();
    match books.ledger().get(txn).map(|live| live.phase.clone()) {
        Some(Phase::Running(_)) => {
            if let Some(trial) = trial::of(&folder).filter(|_| trial::verdict(&folder).is_none()) {
                // If this cannot be logged, nobody can confirm, and the change reverts.
                let _ = books.record(&Event::Applied {
                    txn: txn.clone(),
                    until: trial.until,
                });
            }
        }
        Some(Phase::Confirmed(_)) => drop(trial::decide(&folder, true)),
        Some(Phase::Rejected { .. }) => drop(trial::decide(&folder, false)),
        _ => {}
    }
}

fn run_worker(daemon: &Daemon, txn: &TxnId, task: Task) -> String {
    // A daemon that systemd did not start may live in another namespace than a unit would.
    let is_system_service = Uid::effective().is_root()
        && getppid() == Pid::from_raw(1)
        && std::env::var_os("INVOCATION_ID").is_some();
    let (flag, unit) = if task == Task::Run {
        ("--worker", "worker")
    } else {
        ("--revert", "revert")
    };
    let mut command = Command::new(if is_system_service {
        "/usr/bin/systemd-run".as_ref()
    } else {
        &*daemon.program
    });
    if is_system_service {
        // With `oneshot`, systemd-run returns when the worker has ended.
        command
            .args(["--quiet", "--collect", "--service-type=oneshot"])
            .arg(format!("--unit=sysknife-{unit}-{txn}"));
        // After a reboot, the services that it must reload have to be up first.
        command.args((task == Task::Revert).then_some("--property=After=multi-user.target"));
        command
            .arg(format!("--description=sysknife transaction {txn}"))
            .arg(&daemon.program);
    }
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
