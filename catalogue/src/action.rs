//! What an action is. Its schema, help and reference entry all come from its type and doc comments.

use std::sync::OnceLock;
use std::time::Duration;

use crate::schema::ArgumentSchema;
use crate::{ActionCall, Args};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::privacy::{HIDDEN, Logged};
use crate::step::ReadStep;
use crate::value::MAX_ITEMS;
use crate::{Draft, Goal, Host, Refusal, Result, Rights, schema, text};

/// An action that changes the host, and so runs only as a step of an approved plan. The type
/// holds its arguments.
pub trait Change: DeserializeOwned + JsonSchema {
    /// Its domain and its verb, such as `file.write`.
    const NAME: &str;
    /// Arguments, as JSON.
    const EXAMPLE: &str;

    /// How long the host may take to show the goal, once the steps have run.
    const SETTLES_WITHIN: Duration = Duration::ZERO;

    /// Adds the steps that bring the change about, or refuses.
    fn plan(&self, plan: &mut Draft) -> Result<()>;

    /// Asks the real programs, as root, whether what the action is for is so now.
    fn goal(&self, host: &dyn Host) -> Result<Goal>;

    /// Whether a program must be made to take up its files: because this action changes them, or
    /// because they are right already and the program still does not show the goal.
    fn needs_applying(&self, plan: &Draft) -> Result<bool> {
        Ok(plan.changes_anything() || self.goal(plan.host())?.is_unmet())
    }
}

/// An action that only reports. The type holds its arguments.
pub trait Read: DeserializeOwned + JsonSchema {
    /// Its domain and its verb, such as `file.write`.
    const NAME: &str;
    const EXAMPLE: &str = "{}";
    /// Root only for a fixed summary that no argument can steer.
    const RIGHTS: Rights = Rights::Caller;
    /// As a step, a check exists to fail its plan rather than to return something.
    const IS_CHECK: bool = false;
    const REACH: Reach = Reach::Host;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize>;

    /// The rights that it has as a step of an approved plan.
    fn plan(&self, _plan: &mut Draft) -> Result<Rights> {
        Ok(Self::RIGHTS)
    }

    /// Runs it as a step. A refusal fails the plan.
    fn run_as_step(&self, host: &dyn Host) -> Result<impl Serialize> {
        self.read(host)
    }
}

/// What a read touches, which decides whether a confined caller gets it without an approval.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Files and programs of the host, which answer a confined caller as they would nobody.
    Host,
    /// As `Host`, but only what its argument `path` names, which a grant can open.
    Path,
    /// It sends the caller's words over the host's own network, past all that confines them.
    Network,
    /// The journal. The account nobody can read none of it, and an empty answer would mislead.
    Journal,
}

/// Whether an action is a [`Read`] or a [`Change`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Read,
    Change,
}

/// The two ways to run a read.
#[derive(Clone, Copy)]
struct Readers {
    alone: fn(&Args, &dyn Host) -> Result<Value>,
    as_step: fn(&Args, &dyn Host) -> Result<Value>,
}

/// An entry of the catalogue: a [`Read`] or a [`Change`], which takes its arguments as JSON.
pub struct Action {
    pub name: &'static str,
    pub rights: Rights,
    pub settles_within: Duration,
    reach: Reach,
    example: &'static str,
    schema: OnceLock<ArgumentSchema>,
    make_schema: fn() -> ArgumentSchema,
    validate: fn(&Args) -> Result<()>,
    plan: fn(&Args, &mut Draft) -> Result<()>,
    goal: fn(&Args, &dyn Host) -> Result<Goal>,
    /// None for a change.
    read: Option<Readers>,
}

impl Action {
    pub(crate) fn change<A: Change>() -> Self {
        Self {
            goal: |args, host| parse::<A>(args)?.goal(host),
            settles_within: A::SETTLES_WITHIN,
            ..Self::of::<A>(A::NAME, A::EXAMPLE, |args, draft| {
                parse::<A>(args)?.plan(draft)
            })
        }
    }

    pub(crate) fn read<A: Read>() -> Self {
        let plan = |args: &Args, draft: &mut Draft| {
            let rights = parse::<A>(args)?.plan(draft)?;
            let call = ActionCall {
                action: A::NAME.into(),
                args: args.clone(),
            };
            draft.read(ReadStep {
                call,
                rights,
                is_check: A::IS_CHECK,
            });
            Ok(())
        };
        let read = Readers {
            alone: |args, host| parse::<A>(args)?.read(host).map(to_json),
            as_step: |args, host| parse::<A>(args)?.run_as_step(host).map(to_json),
        };
        Self {
            rights: A::RIGHTS,
            reach: A::REACH,
            read: Some(read),
            ..Self::of::<A>(A::NAME, A::EXAMPLE, plan)
        }
    }

    fn of<A: DeserializeOwned + JsonSchema>(
        name: &'static str,
        example: &'static str,
        plan: fn(&Args, &mut Draft) -> Result<()>,
    ) -> Self {
        Self {
            name,
            rights: Rights::Root,
            settles_within: Duration::ZERO,
            reach: Reach::Host,
            example,
            schema: OnceLock::new(),
            make_schema: schema::with_logging::<A>,
            validate: |args| parse::<A>(args).map(drop),
            plan,
            goal: |_, _| Ok(Goal::ShownBySteps),
            read: None,
        }
    }

    pub fn kind(&self) -> Kind {
        if self.read.is_some() {
            Kind::Read
        } else {
            Kind::Change
        }
    }

    /// The JSON schema of its arguments.
    pub fn schema(&self) -> &Value {
        &self.schema.get_or_init(self.make_schema).published
    }

    /// The doc comment of its type.
    pub fn description(&self) -> &str {
        self.schema()["description"].as_str().unwrap_or_default()
    }

    /// The first paragraph of the description.
    pub fn summary(&self) -> &str {
        self.description().lines().next().unwrap_or_default()
    }

    /// Valid arguments, to show how it is called.
    pub fn example(&self) -> Value {
        serde_json::from_str(self.example).expect("a test parses every example")
    }

    /// Refuses arguments that do not fit the schema. It needs no host.
    pub fn validate(&self, args: &Args) -> Result<()> {
        (self.validate)(args).map_err(|refusal| self.explained(refusal.within(self.name)))
    }

    /// As [`Self::validate`], and also refuses a change.
    pub fn expect_read(&self, args: &Args) -> Result<()> {
        self.readers()?;
        self.validate(args)
    }

    /// Refuses a read that a confined caller may have only as a step of an approved plan.
    pub fn permit_in_confinement(&self) -> Result<()> {
        let what = match self.reach {
            Reach::Host | Reach::Path => return Ok(()),
            Reach::Network => "uses the host's network",
            Reach::Journal => "reads the journal",
        };
        Err(Refusal::forbidden(
            format!("{} {what}, which is closed to a confined caller", self.name),
            "send it as a step of a plan, which a person approves",
        ))
    }

    /// The one file or folder that this read opens, if it is of the kind that a grant covers.
    pub fn grantable_path<'a>(&self, args: &'a Args) -> Option<&'a str> {
        args.get("path")?
            .as_str()
            .filter(|_| self.reach == Reach::Path)
    }

    /// Whether the requester can name a program for it to run, now or later. A unit's `settings` can hold one.
    pub fn takes_command_line(&self) -> bool {
        self.name == "unit.override"
            || schema::properties(self.schema()).any(|(name, _)| name == "command")
    }

    /// Runs a read on its own.
    pub fn run_read(&self, args: &Args, host: &dyn Host) -> Result<Value> {
        (self.readers()?.alone)(args, host)
    }

    /// Runs a read as a step of a plan.
    pub fn run_step(&self, args: &Args, host: &dyn Host) -> Result<Value> {
        (self.readers()?.as_step)(args, host)
    }

    pub(crate) fn plan(&self, args: &Args, draft: &mut Draft) -> Result<()> {
        (self.plan)(args, draft)
    }

    pub fn goal(&self, args: &Args, host: &dyn Host) -> Result<Goal> {
        (self.goal)(args, host)
    }

    fn readers(&self) -> Result<Readers> {
        self.read.ok_or_else(|| {
            self.explained(Refusal::invalid(
                format!("{} changes the host", self.name),
                "send it as a step of `plan`",
            ))
        })
    }

    /// Attaches what the caller needs to get the next call right.
    pub(crate) fn explained(&self, mut refusal: Refusal) -> Refusal {
        refusal.extra.nearest = Some(self.name.into());
        refusal.extra.schema = Some(self.schema().clone());
        refusal.extra.example = Some(self.example());
        refusal
    }

    pub(crate) fn logged(&self, argument: &str) -> Logged {
        let logging = &self.schema.get_or_init(self.make_schema).logging;
        logging.get(argument).copied().unwrap_or_default()
    }

    /// `args` for the log, with `digest` in the place of any file content.
    pub fn redact(&self, args: &Args, digest: &dyn Fn(&str) -> String) -> Args {
        args.iter()
            .map(|(name, value)| (name.clone(), self.logged(name).apply(value, digest)))
            .collect()
    }

    pub(crate) fn summarize_for_log(&self, args: &Args) -> String {
        self.summarize(&self.redact(args, &|_| HIDDEN.into()))
    }

    /// One line, such as `file.write path=/etc/motd`.
    pub(crate) fn summarize(&self, args: &Args) -> String {
        fn shown(value: &Value) -> String {
            match value {
                Value::String(text) => text::word(text),
                Value::Array(items) => items.iter().map(shown).collect::<Vec<_>>().join(","),
                other => text::visible(&other.to_string()),
            }
        }
        let mut line = self.name.to_owned();
        for (name, _) in schema::properties(self.schema()) {
            if let Some(value) = args.get(name)
                && !value.is_null()
                && self.logged(name) != Logged::Body
            {
                line += &format!(" {name}={}", shown(value));
            }
        }
        line
    }
}

fn parse<A: DeserializeOwned + JsonSchema>(args: &Args) -> Result<A> {
    // Planning may run a program for each item.
    if let Some((name, _)) = args.iter().find(|(_, value)| {
        value
            .as_array()
            .is_some_and(|items| items.len() > MAX_ITEMS)
    }) {
        let error = format!(
            "`{}` has more than {MAX_ITEMS} items",
            text::clipped(name, 60)
        );
        return Err(Refusal::invalid(error, "split it over several steps"));
    }
    schema::parse(args).map_err(|error| {
        // The error repeats the value, which may be a password in the wrong place.
        let argument = error
            .split([':', '['])
            .next()
            .filter(|name| args.contains_key(*name));
        let logged = match argument {
            Some(name) => format!("`{name}` is not valid"),
            None => "the arguments do not fit".into(),
        };
        Refusal::invalid(error, "send it again with arguments that fit the schema")
            .logged_as(logged)
    })
}

fn to_json(result: impl Serialize) -> Value {
    serde_json::to_value(result).expect("results have only string keys")
}
