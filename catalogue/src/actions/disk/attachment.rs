//! What bind and NFS mounts share: a line in fstab whose source is no device, and mounting by that line.

use super::flags::Flags;
use super::fstab::{self, Entry, Fstab};
use super::mount::{option_set, prepare, unmount};
use super::mounted::{Mounted, presence};
use super::place::Place;
use super::{known, units};
use crate::actions::prelude::*;
use crate::text::word;

const HINT: &str = "see system.disks; put mount.remove before this step to start afresh";

/// Every new line has these. Files from elsewhere must not make anyone root, and a boot must not wait for them.
const SAFEGUARDS: [&str; 3] = ["nodev", "nosuid", "nofail"];

pub struct Attachment<'a> {
    pub source: &'a str,
    pub path: &'a Place,
    /// The type in fstab.
    pub kind: &'static str,
    /// What a line that is there already must have, to count as this mount.
    pub required: Vec<String>,
}

impl Attachment<'_> {
    /// Adds the steps. `is_in_place` says that the source is mounted there now, and `further` are options for a new line.
    pub fn plan(
        &self,
        plan: &mut Draft,
        is_in_place: bool,
        further: &[&str],
        mount: Command,
    ) -> Result<()> {
        let path = self.path;
        let folder = plan.file(path)?;
        path.refuse_system(plan)?;
        path.require_safe_parents(plan)?;
        if matches!(folder, None | Some(Node::Absent)) {
            path.require_plain()?;
        }
        let is_planned =
            plan.assumed(&presence(path)).is_some() && self.is_listed(&Fstab::load(plan)?);
        if known(plan, &presence(path))?.is_none() || !is_in_place && !is_planned {
            prepare(plan, path, folder)?;
        }
        // An earlier step may take the unit away.
        if !plan.is_uncertain()
            && let Some(refusal) = units::overruling(plan.host(), &[path.to_string()], "mount")?
        {
            return Err(refusal);
        }
        self.record(plan, further)?;

        let step = Run::new(mount)
            .sets(presence(path), "mounted")
            .undone_by(unmount(path));
        plan.run(Run {
            opaque: true,
            ..step
        })?;
        if plan.changes_anything() {
            plan.leave_unknown(path.to_string());
            path.weigh_mounting(plan);
            plan.guard_homes(path)?;
        }
        Ok(())
    }

    pub fn goal(&self, host: &dyn Host, is_in_place: bool) -> Result<Goal> {
        let path = word(self.path);
        let source = word(self.source);
        let fstab = Fstab::read(host);
        // systemd goes by the first line.
        let line = fstab.entries().find(|entry| entry.is_at(self.path));
        let Some(line) = line.filter(|line| self.fits(line)) else {
            let cause = format!("/etc/fstab does not mount {source} at {path} at boot");
            return Ok(Goal::unmet(cause, HINT));
        };
        if let Some(refusal) = units::overruling(host, &[self.path.to_string()], "mount")? {
            return Ok(Goal::Unmet(refusal));
        }
        let Some(mounted) = Mounted::at(host, self.path)?.filter(|_| is_in_place) else {
            return Ok(Goal::unmet(
                format!("{path} does not show the files of {source}"),
                HINT,
            ));
        };
        Ok(
            match Flags::of(line.options).missing_from(&mounted.flags()) {
                Some(flag) => Goal::unmet(format!("{path} is mounted without {flag}"), HINT),
                None if mounted.flags().has("ro") && !line.has_option("ro") => {
                    Goal::MetBut(format!("{path} is read-only"))
                }
                None => Goal::Met,
            },
        )
    }

    fn fits(&self, line: &Entry) -> bool {
        let options = option_set(line.options);
        line.is_from(&[self.source.into()])
            && line.applies_at_boot()
            && self
                .required
                .iter()
                .all(|option| options.contains(&**option))
    }

    fn is_listed(&self, fstab: &Fstab) -> bool {
        fstab
            .entries()
            .any(|line| line.is_at(self.path) && self.fits(&line))
    }

    fn record(&self, plan: &mut Draft, further: &[&str]) -> Result<()> {
        let fstab = Fstab::load(plan)?;
        if fstab
            .entries()
            .any(|line| line.is_at(self.path) && !self.fits(&line))
        {
            return Err(Refusal::invalid(
                format!(
                    "/etc/fstab already has a different line for {}",
                    word(self.path)
                ),
                "put mount.remove before this step",
            ));
        }
        if self.is_listed(&fstab) {
            return Ok(());
        }
        let mut options: Vec<&str> = Vec::new();
        let required = self.required.iter().map(String::as_str);
        for option in required.chain(SAFEGUARDS).chain(further.iter().copied()) {
            if !options.contains(&option) {
                options.push(option);
            }
        }
        let line = format!(
            "{} {} {} {} 0 0",
            fstab::escaped(self.source),
            fstab::escaped(self.path),
            self.kind,
            options.join(",")
        );
        fstab.with(&line).save(plan)
    }
}
