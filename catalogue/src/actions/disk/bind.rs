//! A folder that also shows in a second place.

use std::path::Path;

use super::attachment::Attachment;
use super::mount::mount;
use super::mounted::Mounted;
use super::place::Place;
use crate::actions::prelude::*;
use crate::path_risk;
use crate::path_risk::Effect;
use crate::text::word;

/// Show a folder in a second place too, with a bind mount, now and at every boot.
///
/// Both paths must be outside the system's folders, and below folders that only root can write to. The mount point must
/// be empty or missing. What is mounted below the source does not show. mount.remove takes it back.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bind {
    /// The folder that holds the files.
    source: Place,
    /// The mount point, which is created if need be.
    path: Place,
    /// Nothing can be changed through the mount point.
    #[serde(default)]
    read_only: bool,
}

impl Change for Bind {
    const NAME: &str = "mount.bind";
    const EXAMPLE: &str = r#"{"source": "/srv/data/uploads", "path": "/var/www/uploads"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        self.vet_source(plan)?;
        // Setting any flag on a bind mount clears the others that its source has.
        let mut inherited = Vec::new();
        if let Some(below) = Mounted::holding(plan.host(), &self.source)? {
            let flags = ["ro", "noexec", "nosymfollow"].into_iter();
            inherited.extend(flags.filter(|flag| below.flags().has(flag)));
            inherited.extend(below.is_remote().then_some("_netdev"));
        }
        let is_in_place = self.is_in_place(plan.host())?;
        self.attachment()
            .plan(plan, is_in_place, &inherited, mount(&self.path))?;
        if plan.changes_anything() {
            plan.shows_also_at(&self.source, &self.path);
            self.weigh(plan)?;
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        self.attachment().goal(host, self.is_in_place(host)?)
    }
}

impl Bind {
    fn attachment(&self) -> Attachment<'_> {
        let mut required = vec!["bind".to_owned()];
        required.extend(self.read_only.then(|| "ro".into()));
        Attachment {
            source: &self.source,
            path: &self.path,
            kind: "none",
            required,
        }
    }

    /// A second way to the system's files, or to sysknife's, would get round every rule about paths.
    fn vet_source(&self, plan: &mut Draft) -> Result<()> {
        let source = &self.source;
        if own::is_within(source, &self.path) || own::is_within(&self.path, source) {
            return Err(Refusal::invalid(
                "`source` and `path` are the same, or one is inside the other",
                "choose a mount point elsewhere",
            ));
        }
        source.refuse_system(plan)?;
        source.require_safe_parents(plan)?;
        let problem = match plan.trusted_folder(source)? {
            Node::Directory { .. } => return Ok(()),
            // A folder that an earlier step may bring. The step fails on anything else, such as a link.
            Node::Absent if plan.is_uncertain() => {
                return plan.edit(source, Edit::Directory(Access::default()));
            }
            Node::Absent => "does not exist",
            Node::Link { .. } => "is a link",
            Node::File { .. } => "is not a folder",
        };
        Err(Refusal::invalid(
            format!("{} {problem}", word(source)),
            "name a folder by its real path, or create it with file.directory in an earlier step",
        ))
    }

    fn weigh(&self, plan: &mut Draft) -> Result<()> {
        let above = Path::new(&*self.source).ancestors().skip(1);
        for folder in above.filter_map(Path::to_str) {
            let standing = plan.inspector().standing(folder);
            let planned = plan.file(folder).ok().flatten();
            let mode = planned.as_ref().and_then(Node::meta).map(|meta| meta.mode);
            if mode
                .or(standing.map(|found| found.mode))
                .is_some_and(|mode| mode & 0o001 == 0)
            {
                plan.warn_of(
                    Tag::GrantsAccess,
                    format!(
                        "{} keeps others out now, and the mount is a way past it.",
                        word(folder)
                    ),
                );
            }
        }
        let is_sensitive = own::is_within(&self.source, "/home")
            || path_risk::of(&self.source, Effect::UnknownContent).risk == Risk::High;
        if is_sensitive && !self.read_only {
            plan.warn(format!(
                "Later changes below {} reach {}, and are rated by the former path alone.",
                word(&self.path),
                word(&self.source)
            ));
        }
        Ok(())
    }

    /// Whether both paths lead to one folder.
    fn is_in_place(&self, host: &dyn Host) -> Result<bool> {
        let stat = Program::Stat.with(["--format=%d:%i", "--", &self.source, &self.path]);
        let identities = host.query(&stat)?.stdout;
        Ok(matches!(identities.lines().collect::<Vec<_>>()[..], [one, other] if one == other))
    }
}
