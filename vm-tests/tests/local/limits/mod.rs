//! The limits of docs/limits.md, each tried from both sides by programs whose memory and processor time are capped.

/// Makes a test of each row. Of a row that is `quick_to_refuse`, the large size is a second test, in `large`.
macro_rules! limits {
    (
        quick { $($quick:ident: $quick_limit:expr,)* }
        quick_to_refuse { $($split:ident: $split_limit:expr,)* }
        slow { $($slow:ident: $slow_limit:expr,)* }
    ) => {
        $(#[test]
        fn $quick() {
            $quick_limit.refuses_one_more().takes_a_large_one();
        })*

        $(#[test]
        fn $split() {
            $split_limit.refuses_one_more().takes_a_small_one();
        })*

        mod large {
            use super::*;

            $(#[test]
            #[ignore = "it takes seconds; scripts/test --full runs it"]
            fn $split() {
                $split_limit.takes_a_large_one();
            })*

            $(#[test]
            #[ignore = "it takes seconds; scripts/test --full runs it"]
            fn $slow() {
                $slow_limit.refuses_one_more().takes_a_large_one();
            })*
        }
    };
}

mod bench;
mod connections;
mod daemon;
mod dashboard;
mod evidence;
mod files;
mod guard;
mod models;
mod proxy;

use std::time::Duration;

use self::bench::{Bench, Cap};
use crate::prelude::*;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const GIB: usize = 1 << 30;
/// After this, what has not happened is taken to be waiting.
const A_WHILE: Duration = Duration::from_secs(2);

/// `Ok` only once the work is seen to be done; otherwise what the program said.
type Tried = Result<(), String>;

struct Limit {
    most: usize,
    /// Part of the refusal.
    message: &'static str,
    attempt: fn(&Bench, usize) -> Tried,
    large: Option<usize>,
    cap: Cap,
}

fn limit(most: usize, message: &'static str, attempt: fn(&Bench, usize) -> Tried) -> Limit {
    Limit {
        most,
        message,
        attempt,
        large: Some(most),
        cap: Cap {
            mib: 128,
            seconds: 5,
        },
    }
}

impl Limit {
    /// The times are several times what an unoptimised build takes, and far less than a quadratic cost would be.
    fn within(self, mib: usize, seconds: u32) -> Self {
        Self {
            cap: Cap { mib, seconds },
            ..self
        }
    }

    /// Where the limit itself would take an unoptimised build too long.
    fn large(self, size: usize) -> Self {
        Self {
            large: Some(size),
            ..self
        }
    }

    /// Where going on would change this machine.
    fn refusal_only(self) -> Self {
        Self {
            large: None,
            ..self
        }
    }

    fn at(&self, size: usize) -> Tried {
        (self.attempt)(&Bench::new(self.cap), size)
    }

    fn refuses_one_more(self) -> Self {
        assert_mentions(
            self.at(self.most + 1)
                .expect_err("the limit is not enforced"),
            self.message,
        );
        self
    }

    fn takes_a_small_one(self) {
        self.at(self.most / 256).unwrap();
    }

    fn takes_a_large_one(self) {
        if let Some(size) = self.large {
            self.at(size).unwrap();
        }
    }
}

/// Exactly `bytes` long: `start`, as many of `item` as fit, blanks, and `end`.
fn filled(bytes: usize, start: &str, item: impl Fn(usize) -> String, end: &str) -> String {
    let mut text = start.to_owned();
    for next in (0..).map(item) {
        if text.len() + next.len() + end.len() > bytes {
            break;
        }
        text += &next;
    }
    padded(bytes, &text, end)
}

fn padded(bytes: usize, start: &str, end: &str) -> String {
    [start, &" ".repeat(bytes - start.len() - end.len()), end].concat()
}

fn prose(bytes: usize) -> String {
    let line = "The ferry leaves at noon, and comes back at six. ";
    padded(bytes, &line.repeat(bytes / line.len()), "")
}

fn expect(holds: bool, otherwise: impl ToString) -> Tried {
    if holds {
        Ok(())
    } else {
        Err(otherwise.to_string().chars().take(2000).collect())
    }
}

/// How many of `count` callers are at a listener at once. `accept` does not wait, and `most` of them are sure to come.
fn callers<T>(count: usize, most: usize, accept: impl Fn() -> std::io::Result<T>) -> Vec<T> {
    let mut callers = Vec::new();
    eventually("those within the limit have called", || {
        callers.extend(std::iter::from_fn(|| accept().ok()));
        callers.len() >= count.min(most)
    });
    std::thread::sleep(A_WHILE);
    callers.extend(std::iter::from_fn(|| accept().ok()));
    callers
}

/// For a limit past which the rest is left out.
fn all_of(size: usize, kept: usize) -> Tried {
    expect(kept == size, format!("only {kept} are kept"))
}
