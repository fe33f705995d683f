//! Diagnosis with one approval: leave to read some folders for a few minutes.

use super::prelude::*;
use crate::grant;
use crate::path_risk;
use crate::step::GrantStep;
use crate::text::word;

pub const ACTIONS: Registry = &[Action::change::<GrantRead>];

const MAX_FOLDERS: usize = 16;

/// Let the requester read some root-only folders, such as /var/log, for a few minutes with one approval.
///
/// Once the plan has been executed, file.read and file.list work there as ordinary reads. Each is logged, links are not followed,
/// files with credentials stay closed and secrets are masked. It never covers /, /etc, /proc, /dev, homes or sysknife's own files.
/// `cancel` on the transaction ends it early.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GrantRead {
    /// Up to 16 folders.
    paths: Several<AbsPath>,
    /// How long it lasts.
    minutes: Within<1, { grant::MAX_MINUTES }>,
}

impl Change for GrantRead {
    const NAME: &str = grant::ACTION;
    const EXAMPLE: &str = r#"{"paths": ["/var/log"], "minutes": 10}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        if self.paths.len() > MAX_FOLDERS {
            return Err(Refusal::limit(
                format!("a grant has at most {MAX_FOLDERS} folders"),
                "name those that the diagnosis needs",
            ));
        }
        let accounts = plan
            .host()
            .query(&Program::Getent.with(["passwd"]))?
            .text()?;
        // By their spelling first, so that the requester learns the reason even where the step is then sealed.
        for path in self.paths.iter() {
            grant::refuse_closed(path, &accounts)?;
        }
        let mut folders = Vec::new();
        for path in self.paths.iter() {
            let folder = real_folder(plan, path)?;
            grant::refuse_closed(&folder, &accounts)?;
            plan.rate(path_risk::of_reading(&folder));
            folders.push(folder);
        }
        plan.tag(Tag::ReadsPrivateData);
        plan.grant(GrantStep::Give {
            folders,
            minutes: self.minutes.get(),
        });
        Ok(())
    }

    fn goal(&self, _host: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

fn real_folder(plan: &mut Draft, path: &str) -> Result<String> {
    let path = path.trim_end_matches('/');
    plan.depends_on(
        path.rsplit_once('/')
            .map_or("/", |(parent, _)| parent.max("/")),
    );
    let (real, node) = plan.inspector().inspect(path)?.found?;
    let cause = match node {
        Node::Directory { .. } => return Ok(real),
        Node::Absent => "does not exist",
        Node::Link { .. } => "is a link",
        _ => "is not a folder",
    };
    Err(Refusal::invalid(
        format!("{} {cause}", word(path)),
        "name a real folder; for one file, send file.read as a step of a plan",
    ))
}
