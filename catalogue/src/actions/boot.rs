//! The parameters that the boot loader hands to the kernel.

mod grub;
mod grubby;
mod parameter;

use self::parameter::{Parameter, Request};
use super::prelude::*;

pub const ACTIONS: Registry = &[
    Action::read::<List>,
    Action::change::<Add>,
    Action::change::<Remove>,
];

/// List the kernel's boot parameters: its command line now, and at the next boot.
///
/// Where only root can read the boot loader's settings, `next_boot` needs a step of an approved plan.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Read for List {
    const NAME: &str = "boot.parameters";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let mut answer = json!({"running": running(host)?});
        match Loader::of(host).and_then(|loader| loader.next_boot(host)) {
            Ok(parameters) => answer["next_boot"] = json!(parameters),
            Err(why) => answer["note"] = json!(format!("{why}; {}", why.hint)),
        }
        Ok(answer)
    }

    fn plan(&self, plan: &mut Draft) -> Result<Rights> {
        plan.rate(Risk::Medium);
        plan.tag(Tag::ReadsPrivateData);
        Ok(Rights::Root)
    }
}

/// Add kernel boot parameters, with GRUB or grubby. They take effect at the next reboot.
///
/// Each replaces other values of its name, unless the kernel takes several, as of `console`. Parameters that name a
/// program to run or open a shell, such as `init`, are refused.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Add {
    /// Each as `name` or `name=value`.
    parameters: Several<Parameter>,
}

impl Change for Add {
    const NAME: &str = "boot.add_parameters";
    const EXAMPLE: &str = r#"{"parameters": ["transparent_hugepage=never"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        change(plan, Request::Add(&self.parameters))
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        goal(host, Request::Add(&self.parameters))
    }
}

/// Remove kernel boot parameters, with GRUB or grubby. That takes effect at the next reboot.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    /// `name` removes it whatever its value, and `name=value` only that one.
    parameters: Several<Parameter>,
}

impl Change for Remove {
    const NAME: &str = "boot.remove_parameters";
    const EXAMPLE: &str = r#"{"parameters": ["quiet"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        change(plan, Request::Remove(&self.parameters))
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        goal(host, Request::Remove(&self.parameters))
    }
}

#[derive(Clone, Copy)]
enum Loader {
    Grub,
    Grubby,
}

impl Loader {
    fn of(host: &dyn Host) -> Result<Self> {
        if host.has(Program::Grubby) {
            Ok(Self::Grubby)
        } else if host.has(Program::GrubMkconfig) {
            Ok(Self::Grub)
        } else {
            Err(Refusal::unavailable(
                "this host has neither GRUB nor grubby",
                "a container has no boot loader; for another loader, change its files with file.replace",
            ))
        }
    }

    /// Those of the entry that boots by default.
    fn next_boot(self, host: &dyn Host) -> Result<Vec<String>> {
        match self {
            Self::Grub => grub::next_boot(host),
            Self::Grubby => grubby::next_boot(host),
        }
    }
}

fn change(plan: &mut Draft, request: Request) -> Result<()> {
    request.vet(plan)?;
    match Loader::of(plan.host())? {
        Loader::Grub => grub::change(plan, request)?,
        Loader::Grubby => grubby::change(plan, request)?,
    }
    if plan.changes_anything() {
        request.weigh(plan);
        plan.note("This takes effect at the next reboot, which system.reboot brings about.");
    }
    Ok(())
}

fn goal(host: &dyn Host, request: Request) -> Result<Goal> {
    let next_boot = Loader::of(host)?.next_boot(host)?;
    Ok(if let Some(parameter) = request.unmet_in(&next_boot) {
        Goal::unmet(
            format!(
                "the boot loader's settings still differ in {}",
                parameter.name()
            ),
            "a script, or a line that is more than a plain list, sets it; see boot.parameters, and use file.replace",
        )
    } else if request.unmet_in(&running(host)?).is_some() {
        Goal::MetBut("a reboot is needed for this to take effect".into())
    } else {
        Goal::Met
    })
}

fn running(host: &dyn Host) -> Result<Vec<String>> {
    Ok(words(&host.text("/proc/cmdline")?))
}

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}
