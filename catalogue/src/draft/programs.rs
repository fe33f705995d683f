//! What was approved is what runs: no unit or cron job may run a program that the requester can change afterwards.
//!
//! This goes by the path that is written, so no action can forget it.

use super::Draft;
use crate::Tag;
use crate::checker::{self, cron};
use crate::execution::unit_file::{UnitFile, Use};
use crate::execution::{self, Input, Role};
use crate::own::{below_unit_folder, is_within};
use crate::step::tree::Work;
use crate::systemd::Unit;
use crate::text::{decode, word};
use crate::{EntryKind, Node, Refusal, Result, Step};

impl Draft<'_> {
    /// The settings of `unit` once the steps so far have run.
    pub(crate) fn unit_file(&self, unit: &str) -> UnitFile {
        let mut file = UnitFile::default();
        for path in self.files_of(unit) {
            file.read(&self.text_by_then(&path));
        }
        file
    }

    /// A unit's own file, then its drop-ins in the order in which they apply.
    fn files_of(&self, unit: &str) -> Vec<String> {
        // A template has no report of its own.
        let report = Unit::show(self.host(), unit).ok();
        let local = format!("/etc/systemd/system/{unit}");
        let mut own_file = report
            .as_ref()
            .map(|report| report.get("FragmentPath").to_owned());
        let mut drop_ins: Vec<_> = report
            .iter()
            .flat_map(|report| report.names("DropInPaths"))
            .collect();
        if self.inspector.standing(&local).is_some() {
            own_file = own_file.filter(|path| !path.is_empty()).or(Some(local));
        }
        for path in self
            .files
            .keys()
            .filter(|path| checker::unit_of(path) == Some(unit))
        {
            match below_unit_folder(path) == Some(unit) {
                true => own_file = Some(path.clone()),
                false => drop_ins.push(path.clone()),
            }
        }
        drop_ins.sort_by_key(|path| path.rsplit('/').next().map(str::to_owned));
        drop_ins.dedup();
        own_file
            .into_iter()
            .filter(|path| !path.is_empty())
            .chain(drop_ins)
            .collect()
    }

    /// The files that `is_wanted` picks among those to which the steps so far give another text, with that text.
    pub(crate) fn rewritten(&self, is_wanted: fn(&str) -> bool) -> Vec<(String, String)> {
        let paths = self.files.keys().filter(|path| is_wanted(path));
        let mut files: Vec<_> = paths
            .map(|path| (path.clone(), self.text_by_then(path)))
            .collect();
        files.retain(|(path, text)| *text != self.host().text(path).unwrap_or_default());
        files.sort();
        files
    }

    /// Nothing of it is shown but paths, which `systemctl show` tells anyone.
    fn text_by_then(&self, path: &str) -> String {
        match self.files.get(path) {
            Some(Some(Node::Link { target, .. })) => self.host().text(target).unwrap_or_default(),
            Some(Some(node)) => decode(node.content()),
            Some(None) => self.unforeseen.get(path).cloned().unwrap_or_default(),
            None => self.host().text(path).unwrap_or_default(),
        }
    }

    /// What the unit or cron job that the file at `path` belongs to runs, once the steps so far have.
    pub(super) fn uses_through(&self, path: &str) -> Vec<Use> {
        if let Some(unit) = checker::unit_of(path) {
            return self.uses_of(unit);
        }
        if let Some(unit) = reader_of_environment(path) {
            return self.uses_of(&unit);
        }
        if path == "/etc/logrotate.conf" || path.starts_with("/etc/logrotate.d/") {
            let inputs = execution::of_logrotate(&self.text_by_then(path));
            return inputs
                .into_iter()
                .map(|input| Use::by("root", input))
                .collect();
        }
        if !cron::runs(path) && below_unit_folder(path).is_none() {
            return Vec::new();
        }
        let is_written = self
            .files
            .get(path)
            .is_some_and(|node| *node != Some(Node::Absent));
        let mut uses = Vec::new();
        if is_written {
            uses.push(by_root(path));
        }
        uses.extend(cron::uses(path, &self.text_by_then(path)));
        uses
    }

    fn uses_of(&self, unit: &str) -> Vec<Use> {
        let unit_file = self.unit_file(unit);
        let mut variables = Vec::new();
        for path in unit_file.environment_files() {
            variables.extend(self.text_by_then(path).lines().map(str::to_owned));
        }
        let files = self
            .files_of(unit)
            .into_iter()
            .filter(|path| self.files.get(path) != Some(&Some(Node::Absent)));
        files
            .map(|path| by_root(&path))
            .chain(unit_file.uses(&variables))
            .collect()
    }

    /// Refuses what the requester can change of `uses`, now and after each later step.
    pub(crate) fn require_fixed(&mut self, uses: impl IntoIterator<Item = Use>) -> Result<()> {
        let uses: Vec<_> = uses.into_iter().collect();
        refuse_too_many(&uses)?;
        for one in uses {
            if self.is_requester(&one.user) {
                self.warn_of_way_out(&one);
            } else if !self.programs.contains(&one) {
                self.refuse_if_controlled(&one)?;
                self.programs.insert(one);
            }
        }
        Ok(())
    }

    /// Running the requester's own program as the requester gives them nothing new, unless they are confined.
    fn warn_of_way_out(&mut self, one: &Use) {
        if self.inspector.requester_is_confined()
            && self.controlled_by_requester(&one.input).is_some()
        {
            self.ways_out.push(format!(
                "The confined requester may be able to change {}, which this runs outside confinement, with all of {}'s rights.",
                word(&one.input.path),
                one.user
            ));
        }
    }

    /// For a step that starts `unit`, now or later. Whoever made it so that a deployer can change a service's code meant
    /// that for the service's own account, but hardly for root's.
    pub(crate) fn vet_start(&mut self, unit: &str) -> Result<()> {
        if self.inspector.unprivileged_requester().is_none() {
            return Ok(());
        }
        let mut uses = self.uses_of(unit);
        if let Some((name, "timer" | "socket" | "path")) = unit.rsplit_once('.') {
            let file = self.unit_file(unit);
            let started = file
                .get("Unit")
                .or(file.get("Service"))
                .map_or(format!("{name}.service"), str::to_owned);
            uses.extend(self.uses_of(&started));
        }
        refuse_too_many(&uses)?;
        let (by_root, by_others): (Vec<_>, Vec<_>) =
            uses.into_iter().partition(|one| one.user == "root");
        for one in by_others {
            if self.is_requester(&one.user) {
                self.warn_of_way_out(&one);
            } else if self.controlled_by_requester(&one.input).is_some() {
                let path = word(&one.input.path);
                self.warn_of(
                    Tag::RunsCode,
                    format!(
                        "The requester can change {path}, which this runs as {}.",
                        one.user
                    ),
                );
            }
        }
        self.require_fixed(by_root)
    }

    /// For the end of an action, which may have handed over what an earlier action or an earlier plan runs.
    pub(crate) fn vet_programs_again(&self) -> Result<()> {
        if !self.part.steps.iter().any(|step| step.has_effect()) {
            return Ok(());
        }
        for one in &self.programs {
            self.refuse_if_controlled(one)?;
        }
        let handed_over = self.handed_over();
        if handed_over.is_empty() {
            return Ok(());
        }
        for one in self.run_by_root_already() {
            // What the requester could change anyway is no reason to refuse this plan.
            let is_handed_over =
                self.controlled_by_requester(&one.input)
                    .is_some_and(|controlled| {
                        handed_over.iter().any(|path| is_within(&controlled, path))
                    });
            if is_handed_over {
                self.refuse_if_controlled(&one)?;
            }
        }
        Ok(())
    }

    /// The paths whose owner or mode this action changes, and which the requester can change afterwards.
    fn handed_over(&self) -> Vec<&str> {
        let access = |node: Option<&Node>| {
            let meta = node?.meta()?;
            Some((meta.owner.clone(), meta.mode))
        };
        let mut paths = Vec::new();
        for step in self.part.steps.iter().filter(|step| step.has_effect()) {
            match step {
                Step::File(step) => {
                    let old = access(step.before.as_ref());
                    let new = access(self.files.get(&step.path).and_then(Option::as_ref));
                    if old.is_some()
                        && new.is_some()
                        && old != new
                        && self.requester_can_change(&step.path)
                    {
                        paths.push(&*step.path);
                    }
                }
                Step::Tree(step) if step.work.changes_access() => paths.push(&*step.path),
                // The folder itself may stay closed while its files are opened.
                Step::Tree(step)
                    if matches!(step.work, Work::Permit { .. } | Work::ChangeAcls { .. }) =>
                {
                    paths.push(&*step.path)
                }
                _ => {}
            }
        }
        paths
    }

    /// What the administrator's own units and cron tables run as root. A refusal names a program, so only files that
    /// anyone can read are looked at.
    fn run_by_root_already(&self) -> Vec<Use> {
        let mut definitions = vec!["/etc/crontab".to_owned()];
        for folder in ["/etc/systemd/system", "/etc/cron.d"] {
            definitions.extend(
                self.names_in(folder)
                    .iter()
                    .map(|name| format!("{folder}/{name}")),
            );
        }
        definitions.retain(|path| {
            self.inspector
                .standing(path)
                .is_some_and(|found| found.kind == EntryKind::File && found.mode & 0o004 != 0)
        });
        let mut uses: Vec<_> = definitions
            .iter()
            .flat_map(|path| self.uses_through(path))
            .collect();
        uses.retain(|one| one.user == "root");
        uses
    }

    fn refuse_if_controlled(&self, one: &Use) -> Result<()> {
        let Some(controlled) = self.controlled_by_requester(&one.input) else {
            return Ok(());
        };
        let path = one.input.path.trim_end_matches("/.");
        let through = if controlled == path {
            String::new()
        } else {
            format!(", through {}", word(&controlled))
        };
        Err(Refusal::invalid(
            format!(
                "{} would be run or loaded as {}, and the requester can change it after the approval{through}",
                word(path),
                one.user
            ),
            "put it where only root can change it, such as /usr/local/bin or /opt, with file.copy, file.write or \
             archive.extract in an earlier step; or have it run as the requester",
        ))
    }
}

/// Each folder of each path is looked up, and a deep working folder makes a long path of every short word.
fn refuse_too_many(uses: &[Use]) -> Result<()> {
    const MAX_TOTAL_PATH_BYTES: usize = 1 << 20;
    if uses.iter().map(|one| one.input.path.len()).sum::<usize>() <= MAX_TOTAL_PATH_BYTES {
        return Ok(());
    }
    Err(Refusal::limit(
        format!(
            "the commands name over {} MiB of paths, too many to check who can change them",
            MAX_TOTAL_PATH_BYTES >> 20
        ),
        "move them into a script that only root can change",
    ))
}

/// The service whose environment file `path` is by convention.
fn reader_of_environment(path: &str) -> Option<String> {
    match path.rsplit_once('/')? {
        ("/etc/unit-environment", name) => name.strip_suffix(".env").map(str::to_owned),
        ("/etc/default" | "/etc/sysconfig", name) => Some(format!("{name}.service")),
        _ => None,
    }
}

fn by_root(path: &str) -> Use {
    Use {
        input: Input::new(path, Role::Code),
        user: "root".into(),
    }
}
