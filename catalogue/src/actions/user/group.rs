//! Groups themselves. Who is in one is changed by user.join_group and user.leave_group.

use super::{Passwd, UNKNOWN, name_in, restoration, rights};
use crate::actions::prelude::*;
use crate::step::account_order::Departure;

/// List the groups that people are in or that were made for people, with their members.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// Include system groups that have no members.
    #[serde(default)]
    all: bool,
}

impl Read for List {
    const NAME: &str = "group.list";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let accounts = host.query(&Program::Getent.with(["passwd"]))?.text()?;
        let mut primary = std::collections::HashMap::<_, Vec<_>>::new();
        for account in accounts.lines().filter_map(Passwd::parse) {
            primary.entry(account.gid).or_default().push(account.name);
        }
        let groups = host.query(&Program::Getent.with(["group"]))?.text()?;
        let groups = groups.lines().filter_map(Group::parse);
        let groups = groups.filter(|group| {
            self.all || !group.members.is_empty() || (1000..60_000).contains(&group.gid)
        });
        let groups = groups.map(|Group { name, gid, members }| {
            let members: Vec<_> = members.split_terminator(',').collect();
            // An id means its first group. Repeating the list for later ones would make the answer quadratic.
            let primary_for = primary.remove(&gid).unwrap_or_default();
            json!({"name": name, "gid": gid, "members": members, "primary_for": primary_for})
        });
        Ok(json!({"groups": groups.collect::<Vec<_>>()}))
    }
}

/// Create a group with no members.
///
/// If the group exists, nothing changes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Create {
    /// The group's name.
    name: Account,
    /// Its number, where that must match other hosts. Default: the next free one.
    gid: Option<Within<1, 2_147_483_647>>,
    /// A group for a service: a low number.
    #[serde(default)]
    system: bool,
}

impl Change for Create {
    const NAME: &str = "group.create";
    const EXAMPLE: &str = r#"{"name": "developers"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let name = &*self.name;
        refuse_own(plan, name)?;
        if let Some(gid) = self.gid.map(|gid| gid.to_string()) {
            let holder = plan.fact(&name_in("group", &gid))?;
            if let Some(other) = holder.filter(|holder| holder != UNKNOWN && holder != name) {
                return Err(Refusal::invalid(
                    format!("the group {other} has the number {gid}"),
                    "choose another `gid`",
                ));
            }
            let record = record(plan, name)?;
            if let Some(group) = Group::parse(&record).filter(|group| group.gid.to_string() != gid)
                && !plan.lacks(&existence(name))?
            {
                return Err(Refusal::invalid(
                    format!("the group {name} exists, with the number {}", group.gid),
                    "leave `gid` out, or delete the group in an earlier step",
                ));
            }
        }
        if plan
            .fact(&existence(name))?
            .is_none_or(|state| state == "absent")
        {
            self.name.require_portable()?;
        }
        let groupadd = Program::Groupadd
            .with(self.system.then_some("--system"))
            .option("--gid", self.gid)
            .arg(name);
        plan.run(
            Run::new(groupadd)
                .sets(existence(name), "present")
                .undone_by(Program::Groupdel.with([name])),
        )?;
        plan.assume(name_in("group", name), name);
        Ok(())
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

/// Delete a group, leaving its files with a bare number.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    /// The group's name.
    name: Account,
}

impl Change for Delete {
    const NAME: &str = "group.delete";
    const EXAMPLE: &str = Create::EXAMPLE;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let name = &*self.name;
        refuse_own(plan, name)?;
        let record = record(plan, name)?;
        let Some(group) = Group::parse(&record) else {
            return match plan.fact(&existence(name))?.as_deref() {
                Some("present") => Err(Refusal::invalid(
                    format!("the group {name} is created by an earlier step"),
                    "leave both steps out",
                )),
                _ => Ok(()),
            };
        };
        let accounts = plan
            .host()
            .query(&Program::Getent.with(["passwd"]))?
            .text()?;
        for account in accounts
            .lines()
            .filter_map(Passwd::parse)
            .filter(|account| account.gid == group.gid)
        {
            if !plan.lacks(&super::existence(account.name))? {
                return Err(Refusal::invalid(
                    format!("{name} is the primary group of {}", account.name),
                    "delete that account with user.delete in an earlier step, or keep the group",
                ));
            }
        }
        let mut members = Vec::new();
        for member in group.members.split_terminator(',') {
            // groupadd refuses a member who does not exist.
            if !plan.lacks(&super::existence(member))? {
                members.push(member);
            }
        }
        let groupadd = Program::Groupadd
            .with([format!("--gid={}", group.gid)])
            .option("--users", (!members.is_empty()).then(|| members.join(",")))
            .arg(name);
        plan.rate(Risk::Medium);
        if !members.is_empty() {
            plan.note(format!(
                "Its members lose what it gives them: {}.",
                members.join(", ")
            ));
        }
        rights::weigh_leaving(plan, name)?;
        let mut groupdel = Run::new(Program::Groupdel.with([name]))
            .sets(existence(name), "absent")
            .undone_by(groupadd)
            .keeping_order_of(Departure::Group(name.into()));
        for step in restoration::of_group(plan, name, &members)? {
            groupdel = groupdel.undo_also(step);
        }
        plan.run(groupdel)?;
        plan.assume(name_in("group", name), UNKNOWN);
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let cause = format!("the host still knows the group {}", self.name);
        Ok(Goal::met_if(
            existence(&self.name).observe(host)? == "absent",
            cause,
            "it may come from a directory such as LDAP",
        ))
    }
}

pub(in crate::actions) fn refuse_own(plan: &Draft, name: &str) -> Result<()> {
    if plan.inspector().is_own_account(name) {
        Err(Refusal::protected(format!("the group {name}")))
    } else {
        Ok(())
    }
}

fn existence(name: &str) -> Fact {
    Fact::succeeds(
        format!("the group {name}"),
        Program::Getent.with(["group", name]),
        "present",
        "absent",
    )
}

fn record(plan: &Draft, name: &str) -> Result<String> {
    Ok(plan
        .host()
        .query(&Program::Getent.with(["group", name]))?
        .stdout)
}

struct Group<'a> {
    name: &'a str,
    gid: u32,
    /// Separated by commas.
    members: &'a str,
}

impl<'a> Group<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let [name, _, gid, members] = line
            .trim_end()
            .split(':')
            .collect::<Vec<_>>()
            .try_into()
            .ok()?;
        Some(Self {
            name,
            gid: gid.parse().ok()?,
            members,
        })
    }
}
