//! Judges what is done to a path.

use super::state::Key;
use super::{Machine, Walk};
use crate::hazard::Hazard;
use crate::loss::{Loss, may_be_expanded};
use crate::place::{Target, file_name, resolve_word};
use crate::value::{MAYBE_EMPTY, Taint, Value, has_unknown, shown};
use crate::{Access, Category, Effect, Extent, Place, Rule, rules};

/// Linux opens no longer path.
const MAX_PATH_BYTES: usize = 4096;
/// In fuel, so that no command can have the disk looked at without end.
const LOOK_COST: usize = 16 << 10;
pub(super) const RED: u8 = 70;

impl<'a> Walk<'a> {
    /// Returns what is known of the file's content.
    pub(super) fn access(&mut self, access: Access, file: &Value, words: &[Value]) -> Value {
        let mut content = Value::unknown(Taint::default());
        if file.text.is_empty() || file.text == "-" || !self.spend(file.text.len() + 16) {
            return content;
        }
        let path = self.resolved(&file.text);
        if path.len() > MAX_PATH_BYTES || !self.spend(path.len()) {
            return content;
        }
        if !access.changes() {
            let written = self.recall(|| Key::File(path.clone()));
            content = written
                .or_else(|| self.process_ids_in(&path))
                .unwrap_or(content);
            if access == Access::Read && content.taint.has(Taint::SECRET) {
                self.raise(Hazard::SecretRead.rule(), words, Some(&path));
            }
        }
        let keeps_link = matches!(access, Access::Delete | Access::DeleteTree | Access::Move)
            && !file.text.ends_with('/');
        let real = self.real_path(&path, file.is_glob, keeps_link);
        let reached = Target::new(real.as_ref().unwrap_or(&path), file.is_glob);
        let mut loss = Loss::Irreversible;
        if access.changes() && reached.place(self.around).is_some() {
            self.may_write = true;
            loss = self.loss_at(access, &reached, file);
        }
        for path in [&path].into_iter().chain(&real) {
            let target = Target::new(path, file.is_glob);
            let protection = self.protection(&target, access);
            if protection == Some(Place::Secret) {
                content.taint |= Taint::SECRET;
            }
            let is_allowed = self.is_allowed(&target);
            let protection = protection.and_then(|place| self.worst(place, access, &target));
            for rule in protection.into_iter().chain(self.by_place(access, &target)) {
                if is_allowed && rule.category() != Category::SelfProtection {
                    continue;
                }
                if rule.category() == Category::SecretExposure && target.is_env_file(self.around) {
                    self.read_env_file(path, words);
                } else {
                    self.raise_losing(rule, words, Some(path), std::slice::from_ref(&loss));
                }
            }
        }
        if matches!(access, Access::DeleteTree | Access::Delete | Access::Mirror) {
            self.consider_accidents(access, file, words);
        }
        self.note(Effect::File {
            access,
            path: if path.is_ascii() { path } else { shown(&path) },
        });
        content
    }

    /// As its name says, unless a look at the disk shows that it is no secret after all.
    fn protection(&mut self, target: &Target, access: Access) -> Option<Place> {
        let protection = target.protection(self.around, access);
        let (Some(Place::Secret), Some(disk), Machine::Local) =
            (protection, self.around.disk, self.scope.machine)
        else {
            return protection;
        };
        // What a pattern matches is harmless if its whole folder is.
        let looked_at = Target::new(target.base, false);
        let is_harmless = !has_unknown(target.path)
            && !may_be_expanded(target.base)
            && target.is_secret_by_name_only(self.around, access)
            && looked_at.protection(self.around, access) == Some(Place::Secret)
            && self.spend(LOOK_COST)
            && disk.is_harmless(access, looked_at.path);
        protection.filter(|_| !is_harmless)
    }

    pub(super) fn resolved(&mut self, path: &str) -> String {
        if self.state.is_empty() {
            resolve_word(self.around.cwd, path)
        } else {
            resolve_word(&self.folder(), path)
        }
    }

    pub(super) fn real_path(&self, path: &str, is_glob: bool, keeps_link: bool) -> Option<String> {
        if self.scope.machine != Machine::Local {
            return None;
        }
        let links = self.around.links?;
        let target = Target::new(path, is_glob);
        let followed = if keeps_link && target.extent == Extent::One {
            path.rsplit_once('/')?.0
        } else {
            target.base
        };
        if !followed.starts_with('/') {
            return None;
        }
        Some(links.real_path(followed)? + &path[followed.len()..])
    }

    fn by_place(&self, access: Access, target: &Target) -> Option<&'a Rule> {
        if !access.changes() && self.around.rules.is_empty() {
            return None;
        }
        let place = target.place(self.around)?;
        // `rm -rf notes.txt` removes one file.
        let is_file =
            place == Place::Source && target.extent == Extent::One && has_extension(target.path);
        let access = match access {
            Access::DeleteTree if is_file => Access::Delete,
            _ => access,
        };
        self.worst(place, access, target)
    }

    fn worst(&self, place: Place, access: Access, target: &Target) -> Option<&'a Rule> {
        // A policy's rule about the repository is about its hooks too.
        let is_about_it = |rule: &&Rule| {
            rule.places.contains(&place)
                || place == Place::GitHook && rule.places.contains(&Place::Repository)
        };
        let own = self.around.rules.iter().filter(is_about_it);
        let fits = |rule: &&Rule| {
            rule.access.contains(&access)
                && (rule.extents.is_empty() || rule.extents.contains(&target.extent))
        };
        rules::for_place(place)
            .iter()
            .chain(own)
            .filter(fits)
            .max_by_key(|rule| rule.score)
    }

    /// What it would delete if a variable were empty, or if a `cd` had failed.
    fn consider_accidents(&mut self, access: Access, file: &Value, words: &[Value]) {
        if file.text.contains(MAYBE_EMPTY)
            && let collapsed = file.text.replace(MAYBE_EMPTY, "")
            && !matches!(&*collapsed, "" | "." | "./")
        {
            let path = self.resolved(&collapsed);
            let target = Target::new(&path, file.is_glob);
            let is_vital = matches!(
                target.place(self.around),
                Some(Place::Root | Place::SystemRoot | Place::Home | Place::Project)
            );
            if is_vital
                && (target.extent == Extent::All
                    || target.extent == Extent::One && access != Access::Delete)
            {
                self.raise(Hazard::EmptyVariable.rule(), words, Some(&path));
            }
        }
        if let Some(folder) = self.recall(|| Key::FolderOnFailure)
            && !file.text.starts_with('/')
        {
            let path = resolve_word(&folder.text, &file.text);
            if self
                .by_place(access, &Target::new(&path, file.is_glob))
                .is_some_and(|rule| rule.score >= RED)
            {
                self.raise(Hazard::FailedCd.rule(), words, Some(&path));
            }
        }
    }

    /// Its content is replaced by nothing.
    pub(super) fn emptied(&mut self, file: &Value, words: &[Value]) {
        let path = self.resolved(&file.text);
        let target = Target::new(&path, file.is_glob);
        let is_source =
            target.place(self.around) == Some(Place::Source) && target.extent == Extent::One;
        let rule = if is_source {
            Some(Hazard::EmptiedFile.rule())
        } else {
            self.by_place(Access::Delete, &target)
        };
        if let Some(rule) = rule
            && !target.base.is_empty()
            && !self.is_allowed(&target)
        {
            let real = self.real_path(&path, file.is_glob, false);
            let reached = Target::new(real.as_ref().unwrap_or(&path), file.is_glob);
            let loss = self.loss_at(Access::Replace, &reached, file);
            self.raise_losing(rule, words, Some(&path), &[loss]);
        }
    }

    fn is_allowed(&self, target: &Target) -> bool {
        self.around
            .allowlist
            .iter()
            .any(|entry| !entry.contains(' ') && target.is_covered_by(entry, self.around, false))
    }

    pub(super) fn remember(&mut self, file: &Value, content: &Value, appends: bool) {
        let key = Key::File(self.resolved(&file.text));
        let earlier = if appends {
            self.recall(|| key.clone())
        } else {
            None
        };
        let mut all = earlier.unwrap_or_default();
        all.push(content);
        if self.spend(all.text.len()) {
            self.state.set_one(key, all);
        }
    }
}

pub(super) fn has_extension(path: &str) -> bool {
    file_name(path)
        .rsplit_once('.')
        .is_some_and(|(stem, extension)| {
            !stem.is_empty()
                && extension.len() <= 5
                && extension.starts_with(char::is_alphabetic)
                && !matches!(extension, "d" | "git")
        })
}
