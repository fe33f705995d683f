//! Reading a `.env` file is red only if its values are shown. Whether they are depends on where the output goes, so such
//! a read waits until the whole command has been followed.

use super::{Scope, Walk};
use crate::hazard::Hazard;
use crate::syntax::{Command, Kind, Redirect};
use crate::value::{Taint, Value, has_unknown};

const MAX_WAITING: usize = 16;
/// These pass lines on as they are, so each still starts with its name.
const LINE_FILTERS: [&str; 7] = ["cat", "grep", "egrep", "sort", "uniq", "head", "tail"];

#[derive(Default)]
pub(super) struct EnvReads {
    /// Nothing is known to hide what these have read.
    waiting: Vec<EnvRead>,
    /// What these have read went into variables.
    loaded: Vec<EnvRead>,
    /// How many programs have printed only the names of their input.
    pub names_printed: usize,
}

struct EnvRead {
    words: Vec<Value>,
    path: String,
    scope: Scope,
}

impl EnvReads {
    /// Stands for the reads so far.
    pub fn mark(&self) -> usize {
        self.waiting.len()
    }

    /// Of the reads since `mark`, only names are shown.
    pub fn hide_since(&mut self, mark: usize) {
        self.waiting.truncate(mark);
    }

    /// The reads since `mark` have gone into variables.
    pub fn load_since(&mut self, mark: usize) {
        let mark = mark.min(self.waiting.len());
        self.loaded.extend(self.waiting.drain(mark..));
    }

    pub fn has_loaded(&self) -> bool {
        !self.loaded.is_empty()
    }
}

/// Whether a stage of a pipeline hands on nothing but whole lines of what it reads.
pub(super) fn only_filters_lines(command: &Command) -> bool {
    let Kind::Simple { words, .. } = &command.kind else {
        return false;
    };
    let writes = |redirect: &Redirect| matches!(redirect, Redirect::Write { target, .. } if target.raw != "/dev/null");
    words
        .first()
        .is_some_and(|first| LINE_FILTERS.contains(&first.raw))
        && !words
            .iter()
            .any(|word| word.raw.starts_with('-') && word.raw.contains('o'))
        && !command.redirects.iter().any(writes)
}

impl Walk<'_> {
    pub(super) fn read_env_file(&mut self, path: &str, words: &[Value]) {
        if self.env_reads.waiting.len() + self.env_reads.loaded.len() >= MAX_WAITING {
            self.raise(Hazard::SecretRead.rule(), words, Some(path));
            return;
        }
        self.env_reads.waiting.push(EnvRead {
            words: words.to_vec(),
            path: path.into(),
            scope: self.scope,
        });
    }

    /// After a `.env` was loaded, any variable may hold one of its values.
    pub(super) fn check_loaded_values_stay(&mut self, words: &[Value], hosts: &[String]) {
        let is_local = |host: &String| matches!(&**host, "localhost" | "127.0.0.1" | "::1");
        if self.env_reads.has_loaded()
            && !hosts.iter().all(is_local)
            && words.iter().any(|word| has_unknown(&word.text))
        {
            self.raise_hazard(Hazard::SecretCopied, words);
        }
    }

    /// `output` is what the whole command prints.
    pub(super) fn raise_shown_env_reads(&mut self, output: &Value) {
        let EnvReads {
            mut waiting,
            loaded,
            ..
        } = std::mem::take(&mut self.env_reads);
        if output.taint.has(Taint::SECRET) {
            waiting.extend(loaded);
        }
        for read in waiting {
            self.scope = read.scope;
            self.raise(Hazard::SecretRead.rule(), &read.words, Some(&read.path));
        }
    }
}
