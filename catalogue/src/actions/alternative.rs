//! Which of several installed programs answers to a common name, such as `editor` or `java`.

use super::prelude::*;
use crate::execution::unit_file::Use;
use crate::execution::{Input, Role};
use crate::text::word;

pub const ACTIONS: Registry = &[Action::read::<List>, Action::change::<Set>];

validated!(
    Name,
    "the name of an alternative, such as \"editor\"",
    |name| { is_token(name, "+._-", 128) && !name.starts_with('.') }
);

/// List the alternatives of update-alternatives, or the choices for one of them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// Such as `editor`. Without it, all are listed, without their choices.
    name: Option<Name>,
}

impl Read for List {
    const NAME: &str = "alternative.list";
    const EXAMPLE: &str = r#"{"name": "editor"}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        if let Some(name) = &self.name {
            let group = Group::of(host, name)?.ok_or_else(|| unknown(name))?;
            return Ok(json!({"alternatives": [group]}));
        }
        // Debian's program, then Fedora's.
        let mut output = host.query(&Program::UpdateAlternatives.with(["--get-selections"]))?;
        if !output.succeeded() {
            output = host.query(&Program::UpdateAlternatives.with(["--list"]))?;
        }
        let listing = output.text()?;
        let groups = listing.lines().filter_map(|line| {
            let (name, rest) = line.split_once(char::is_whitespace)?;
            let (mode, path) = rest.trim_start().split_once(char::is_whitespace)?;
            Some(json!({"name": name, "automatic": mode == "auto", "path": path.trim()}))
        });
        Ok(json!({"alternatives": groups.collect::<Vec<_>>()}))
    }
}

/// Choose an alternative, such as the default editor or Java, with update-alternatives.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Set {
    /// Such as `editor`.
    name: Name,
    /// One of the choices that alternative.list gives. Without it, the one with the highest priority is used, now and
    /// after later installs.
    path: Option<AbsPath>,
}

impl Change for Set {
    const NAME: &str = "alternative.set";
    const EXAMPLE: &str = r#"{"name": "editor", "path": "/usr/bin/vim.basic"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let name = &*self.name;
        plan.require(Program::UpdateAlternatives)?;
        let group = Group::of(plan.host(), name)?;
        if !plan.is_uncertain() {
            let group = group.as_ref().ok_or_else(|| unknown(name))?;
            self.require_choice(group)?;
        }
        let link = Program::Find.with([
            &format!("/etc/alternatives/{name}"),
            "-maxdepth",
            "0",
            "-printf",
            "%l",
        ]);
        let choice = Fact::output(name, link, "nothing");
        let is_debians = plan.host().has(Program::Dpkg);
        let mode = Fact::has_word(
            "chosen",
            display(name),
            if is_debians { "manual" } else { "manual." },
            BY_HAND,
            BY_PRIORITY,
        );
        let undo = match (plan.fact(&mode)?.as_deref(), plan.fact(&choice)?) {
            (Some(BY_HAND), Some(old)) => choose(name, Some(&old)),
            _ => choose(name, None),
        };
        let mut step = Run::new(choose(name, self.path.as_deref())).undone_by(undo);
        let best = group.and_then(Group::best).filter(|_| !plan.is_uncertain());
        if let Some(path) = self.path.as_deref().or(best.as_deref()) {
            step = step.sets(choice, path);
            // Root runs it too, under the common name.
            let input = Input::new(path, Role::Code);
            plan.require_fixed([Use::by("root", input)])?;
        }
        plan.run(step.sets(
            mode,
            if self.path.is_some() {
                BY_HAND
            } else {
                BY_PRIORITY
            },
        ))?;
        if plan.changes_anything() {
            plan.rate(Risk::Medium);
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let name = &*self.name;
        let group = Group::of(host, name)?.ok_or_else(|| unknown(name))?;
        let is_chosen = match &self.path {
            Some(path) => group.path == **path,
            None => group.automatic,
        };
        if !is_chosen {
            return Ok(Goal::unmet(
                format!("{name} is still {}", word(&group.path)),
                "see alternative.list",
            ));
        }
        let Some(link) = &group.link else {
            return Ok(Goal::Met);
        };
        Ok(Goal::met_if(
            host.query(&Program::Test.with([link, "-ef", &group.path]))?
                .succeeded(),
            format!("{} does not lead to {}", word(link), word(&group.path)),
            "something has replaced that link; delete what is there with file.delete, and install the package again",
        ))
    }
}

impl Set {
    fn require_choice(&self, group: &Group) -> Result<()> {
        let paths: Vec<_> = group.choices.iter().map(|choice| &*choice.path).collect();
        match &self.path {
            Some(path) if !paths.contains(&&**path) => Err(Refusal::invalid(
                format!("{} is not a choice for {}", word(path), self.name),
                format!(
                    "install its package in an earlier step, or choose from: {}",
                    paths.join(", ")
                ),
            )),
            _ => Ok(()),
        }
    }
}

const BY_HAND: &str = "by hand";
const BY_PRIORITY: &str = "by priority";

/// One common name, with what it can stand for.
#[derive(Serialize)]
struct Group {
    name: String,
    automatic: bool,
    path: String,
    /// Such as /usr/bin/editor. Fedora's program does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<String>,
    choices: Vec<Choice>,
}

#[derive(Serialize)]
struct Choice {
    path: String,
    priority: i64,
}

impl Group {
    fn of(host: &dyn Host, name: &str) -> Result<Option<Self>> {
        let output = host.query(&display(name))?;
        Ok(output
            .succeeded()
            .then(|| Self::parse(name, &output.stdout)))
    }

    fn parse(name: &str, report: &str) -> Self {
        let after = |start: &str| {
            report
                .lines()
                .find_map(|line| line.trim_start().strip_prefix(start))
        };
        let heading = report.lines().next().unwrap_or_default();
        let choices = report
            .lines()
            .filter(|line| line.starts_with('/'))
            .filter_map(|line| {
                Some(Choice {
                    path: line.rsplit_once(" - ")?.0.into(),
                    priority: line.rsplit(' ').next()?.parse().ok()?,
                })
            });
        Self {
            name: name.into(),
            automatic: heading.ends_with("auto mode") || heading.ends_with("is auto."),
            path: after("link currently points to ")
                .unwrap_or_default()
                .into(),
            link: after(&format!("link {name} is ")).map(str::to_owned),
            choices: choices.collect(),
        }
    }

    /// The choice with the highest priority, unless several share that.
    fn best(self) -> Option<String> {
        let highest = self.choices.iter().map(|choice| choice.priority).max()?;
        let mut best = self
            .choices
            .into_iter()
            .filter(|choice| choice.priority == highest);
        best.next()
            .filter(|_| best.next().is_none())
            .map(|choice| choice.path)
    }
}

fn display(name: &str) -> Command {
    Program::UpdateAlternatives.with(["--display", name])
}

fn choose(name: &str, path: Option<&str>) -> Command {
    match path {
        Some(path) => Program::UpdateAlternatives.with(["--set", name, path]),
        None => Program::UpdateAlternatives.with(["--auto", name]),
    }
}

fn unknown(name: &str) -> Refusal {
    Refusal::invalid(
        format!("there is no alternative {name}"),
        "see alternative.list, without a name",
    )
}
