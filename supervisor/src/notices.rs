//! What the person is told of refusals. A line in the middle of a client's screen would garble it, so with a terminal
//! they wait until the command has ended.

use std::io::Write;
use std::sync::Mutex;

use sysknife_base::text::visible;

const MAX_NOTICES: usize = 100;

pub struct Notices {
    all: Mutex<Vec<String>>,
    are_postponed: bool,
}

impl Notices {
    pub fn new(are_postponed: bool) -> Self {
        Self {
            all: Mutex::default(),
            are_postponed,
        }
    }

    /// The same notice is given once.
    pub fn add(&self, notice: String) {
        let mut all = self.all.lock().expect("a panic ends the process");
        if all.len() < MAX_NOTICES && !all.contains(&notice) {
            if !self.are_postponed {
                print(&notice);
            }
            all.push(notice);
        }
    }

    pub fn print_postponed(&self) {
        if self.are_postponed {
            for notice in self.all.lock().expect("a panic ends the process").iter() {
                print(notice);
            }
        }
    }
}

pub fn print(notice: &str) {
    let _ = writeln!(std::io::stderr(), "sysknife: {}", visible(notice));
}
