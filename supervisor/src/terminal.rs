//! Relays between the user's terminal and the sandbox's own, and passes signals on.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::{
    OptionalActions, Termios, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr, tcsetwinsize,
};
use signal_hook::consts::{
    SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH,
};
use signal_hook::iterator::Signals;
use sysknife_sandbox::confine::Control;

const PASSED_SIGNALS: [i32; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP];
const PAUSE_IN_BACKGROUND: Duration = Duration::from_millis(100);

/// The user's terminal, joined to the sandbox's.
pub struct Terminal {
    users: File,
    master: File,
    usual: Termios,
    is_raw: Mutex<bool>,
    /// The command reads from it.
    has_input: bool,
}

/// Stands in for the command towards the user's shell.
pub struct Job {
    control: Control,
    terminal: Option<Arc<Terminal>>,
    output: Option<JoinHandle<io::Result<()>>>,
    is_asked_to_stop: Arc<AtomicBool>,
}

/// Which of standard input, output and error are a terminal.
pub fn streams_on_a_terminal() -> [bool; 3] {
    [
        io::stdin().is_terminal(),
        io::stdout().is_terminal(),
        io::stderr().is_terminal(),
    ]
}

impl Job {
    /// `master` is that of the sandbox's terminal, if a stream is on the user's.
    pub fn start(control: Control, master: Option<OwnedFd>) -> io::Result<Self> {
        let terminal = master.map(Terminal::join).transpose()?.map(Arc::new);
        let mut job = Self {
            control,
            terminal,
            output: None,
            is_asked_to_stop: Arc::default(),
        };
        job.pass_signals_on()?;
        if let Some(terminal) = &job.terminal {
            terminal.take_over();
            let showing = Arc::clone(terminal);
            job.output = Some(thread::spawn(move || copy(&showing.master, &showing.users)));
            if terminal.has_input {
                let typing = Arc::clone(terminal);
                thread::spawn(move || typing.pass_keys_on());
            }
        }
        Ok(job)
    }

    /// The command has been stopped, as by Ctrl-Z. This process stops too, and returns when the shell continues it.
    pub fn stop_with_command(&self) {
        // Otherwise something inside has stopped it, and no shell would know that it must continue this process.
        if !self.is_asked_to_stop.swap(false, Ordering::SeqCst) && self.terminal.is_none() {
            return;
        }
        if let Some(terminal) = &self.terminal {
            terminal.give_back();
        }
        let _ = signal_hook::low_level::raise(SIGSTOP);
        if let Some(terminal) = &self.terminal {
            terminal.take_over();
        }
        self.control.signal(SIGCONT);
    }

    /// Shows the rest of the output, and leaves the terminal as it was.
    pub fn finish(mut self) {
        if let Some(output) = self.output.take() {
            let _ = output.join();
        }
    }

    fn pass_signals_on(&self) -> io::Result<()> {
        let mut signals = Signals::new(PASSED_SIGNALS.into_iter().chain([SIGWINCH, SIGCONT]))?;
        let control = self.control.clone();
        let terminal = self.terminal.clone();
        let is_asked_to_stop = Arc::clone(&self.is_asked_to_stop);
        thread::spawn(move || {
            for signal in signals.forever() {
                match (signal, &terminal) {
                    (SIGWINCH | SIGCONT, Some(terminal)) => terminal.take_over(),
                    (SIGWINCH | SIGCONT, None) => {}
                    _ => {
                        is_asked_to_stop.fetch_or(signal == SIGTSTP, Ordering::SeqCst);
                        control.signal(signal);
                    }
                }
            }
        });
        Ok(())
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Some(terminal) = &self.terminal {
            terminal.give_back();
        }
    }
}

impl Terminal {
    fn join(master: OwnedFd) -> io::Result<Self> {
        let [has_input, has_output, has_errors] = streams_on_a_terminal();
        let users = match (has_output, has_errors) {
            (true, _) => io::stdout().as_fd().try_clone_to_owned()?,
            (_, true) => io::stderr().as_fd().try_clone_to_owned()?,
            _ => io::stdin().as_fd().try_clone_to_owned()?,
        };
        let usual = tcgetattr(&users)?;
        tcsetattr(&master, OptionalActions::Now, &usual)?;
        Ok(Self {
            users: users.into(),
            master: master.into(),
            usual,
            is_raw: Mutex::new(false),
            has_input,
        })
    }

    /// A terminal that is not this process's own has no background.
    fn is_in_foreground(&self) -> bool {
        tcgetpgrp(&self.users).map_or(true, |group| group == rustix::process::getpgrp())
    }

    /// Copies the size, and leaves echo, Ctrl-C and the like to the terminal inside.
    fn take_over(&self) {
        if let Ok(size) = tcgetwinsize(&self.users) {
            let _ = tcsetwinsize(&self.master, size);
        }
        let mut is_raw = self.is_raw.lock().expect("a panic ends the process");
        if self.has_input && self.is_in_foreground() {
            let mut raw = self.usual.clone();
            raw.make_raw();
            // Another program in the pipeline writes to the terminal too.
            if !io::stdout().is_terminal() {
                raw.output_modes = self.usual.output_modes;
            }
            *is_raw = tcsetattr(&self.users, OptionalActions::Now, &raw).is_ok();
        }
    }

    fn give_back(&self) {
        let mut is_raw = self.is_raw.lock().expect("a panic ends the process");
        if std::mem::take(&mut *is_raw) {
            let _ = tcsetattr(&self.users, OptionalActions::Drain, &self.usual);
        }
    }

    fn pass_keys_on(&self) -> io::Result<()> {
        let stdin = io::stdin();
        let mut keys = [0; 4096];
        loop {
            rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&stdin, PollFlags::IN)], None))?;
            // Reading in the background would stop this process, though the command may not read at all.
            if !self.is_in_foreground() {
                thread::sleep(PAUSE_IN_BACKGROUND);
                continue;
            }
            match rustix::io::retry_on_intr(|| rustix::io::read(&stdin, &mut keys))? {
                0 => return Ok(()),
                count => (&self.master).write_all(&keys[..count])?,
            }
        }
    }
}

/// Unlike `io::copy`, it holds nothing back.
pub fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => to.write_all(&buffer[..count]).and_then(|()| to.flush())?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
