//! A program on a pseudo-terminal, and someone typing at it.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{Winsize, openpty};

use crate::PATIENCE;

pub struct Terminal {
    program: Child,
    keyboard: File,
    output: Receiver<Vec<u8>>,
    shown: Vec<u8>,
    /// How much of `shown` earlier waits have consumed.
    read: usize,
}

impl Terminal {
    pub fn run(command: Command) -> Self {
        Self::sized(command, 200, 50)
    }

    pub fn sized(mut command: Command, columns: u16, rows: u16) -> Self {
        let pty = openpty(
            &Winsize {
                ws_row: rows,
                ws_col: columns,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
            None,
        )
        .unwrap();
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        command
            .stdin(pty.slave.try_clone().unwrap())
            .stdout(pty.slave.try_clone().unwrap())
            .stderr(pty.slave);
        let program = command.env("NO_COLOR", "1").spawn().unwrap();
        let keyboard = File::from(pty.master);
        let mut screen = keyboard.try_clone().unwrap();
        let (sender, output) = mpsc::channel();
        std::thread::spawn(move || {
            let mut chunk = [0; 1 << 14];
            while let Ok(count @ 1..) = screen.read(&mut chunk) {
                let _ = sender.send(chunk[..count].to_vec());
            }
        });
        Self {
            program,
            keyboard,
            output,
            shown: Vec::new(),
            read: 0,
        }
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.shown).replace("\r\n", "\n")
    }

    /// Returns what was shown between the last wait and `text`.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        let mut from = self.read;
        loop {
            if let Some(at) = self.shown[from..]
                .windows(text.len())
                .position(|window| window == text.as_bytes())
            {
                let before =
                    String::from_utf8_lossy(&self.shown[self.read..from + at]).into_owned();
                self.read = from + at + text.len();
                return before;
            }
            // A preview can be megabytes long.
            from = from.max(self.shown.len().saturating_sub(text.len()));
            match self.output.recv_timeout(PATIENCE) {
                Ok(chunk) => self.shown.extend(chunk),
                Err(_) => panic!("{text:?} did not appear in:\n{}", self.screen()),
            }
        }
    }

    pub fn type_line(&mut self, line: &str) -> &mut Self {
        writeln!(self.keyboard, "{line}").unwrap();
        self
    }

    /// Replies as a terminal emulator does when it is asked what it is.
    #[track_caller]
    pub fn identify_as_an_emulator(&mut self) -> &mut Self {
        self.wait_for("\x1b[c");
        write!(self.keyboard, "\x1b[?1;2c").unwrap();
        self
    }

    /// The last `rows` lines, which are all that a terminal of that height still shows.
    pub fn in_view(&self, rows: usize) -> String {
        let screen = self.screen();
        let lines: Vec<_> = screen.lines().collect();
        lines[lines.len().saturating_sub(rows)..].join("\n")
    }

    /// Waits for the prompt, and returns the word that it asks for.
    #[track_caller]
    pub fn word(&mut self) -> String {
        self.wait_for("\nType ");
        let word = self.wait_for(" to ");
        self.wait_for(": ");
        word
    }

    #[track_caller]
    pub fn type_the_word(&mut self) -> &mut Self {
        let word = self.word();
        self.type_line(&word)
    }

    #[track_caller]
    pub fn type_secret(&mut self, secret: &str) {
        for prompt in ["Enter «", "Enter it again"] {
            self.wait_for(prompt);
            self.wait_for(": ");
            self.type_line(secret);
        }
    }

    #[track_caller]
    pub fn type_password(&mut self, password: &str) -> &mut Self {
        self.wait_for("Password: ");
        // polkit prints its prompt, and only then turns echo off and discards what has been typed.
        std::thread::sleep(Duration::from_millis(300));
        self.type_line(password)
    }

    /// Waits for the program to end, for as long as it keeps printing; true if it succeeded.
    #[track_caller]
    pub fn finish(&mut self) -> bool {
        let mut last_output = Instant::now();
        // Another test's child may have inherited the terminal, so its closing is not the only sign of the end.
        loop {
            let ended = self.program.try_wait().unwrap().is_some();
            match self.output.recv_timeout(Duration::from_millis(200)) {
                Ok(chunk) => {
                    self.shown.extend(chunk);
                    last_output = Instant::now();
                }
                Err(RecvTimeoutError::Timeout) if !ended => {
                    assert!(
                        last_output.elapsed() < PATIENCE,
                        "stuck at:\n{}",
                        self.screen()
                    )
                }
                Err(_) => return self.program.wait().unwrap().success(),
            }
        }
    }

    /// Returns the screen.
    #[track_caller]
    pub fn succeeds(&mut self) -> String {
        assert!(self.finish(), "{}", self.screen());
        self.screen()
    }

    /// Returns the screen.
    #[track_caller]
    pub fn fails(&mut self) -> String {
        assert!(!self.finish(), "{}", self.screen());
        self.screen()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.program.kill().and_then(|()| self.program.wait());
    }
}
