//! Accounts and groups.

pub(super) mod access;
pub(super) mod group;
mod logins;
mod restoration;
pub(super) mod rights;

use super::prelude::*;
use crate::step::account_order::Departure;

pub const ACTIONS: Registry = &[
    Action::read::<List>,
    Action::change::<Create>,
    Action::change::<Delete>,
    Action::change::<JoinGroup>,
    Action::change::<LeaveGroup>,
    Action::change::<access::Lock>,
    Action::change::<access::Unlock>,
    Action::change::<access::SetPassword>,
    Action::change::<access::SetShell>,
    Action::read::<logins::List>,
    Action::change::<logins::End>,
    Action::read::<group::List>,
    Action::change::<group::Create>,
    Action::change::<group::Delete>,
];

/// List the accounts of people, with their groups.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// Include system accounts.
    #[serde(default)]
    all: bool,
}

impl Read for List {
    const NAME: &str = "user.list";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let groups = host.query(&Program::Getent.with(["group"]))?.text()?;
        let mut memberships = std::collections::HashMap::<_, Vec<_>>::new();
        for (group, members) in groups
            .lines()
            .filter_map(|line| line.split(':').next().zip(line.rsplit(':').next()))
        {
            for member in members.split(',') {
                memberships.entry(member).or_default().push(group);
            }
        }
        let accounts = host.query(&Program::Getent.with(["passwd"]))?.text()?;
        let users = accounts
            .lines()
            .filter_map(Passwd::parse)
            .filter(|account| self.all || account.uid == 0 || account.is_person());
        let users = users.map(|Passwd { name, uid, comment, home, shell, .. }| {
            // A name means its first record. Repeating the list for later ones would make the answer quadratic.
            let groups = memberships.remove(name).unwrap_or_default();
            json!({"name": name, "uid": uid, "full_name": comment, "home": home, "shell": shell, "groups": groups})
        });
        Ok(json!({"users": users.collect::<Vec<_>>()}))
    }
}

validated!(
    FullName,
    "a name without `:`, of at most 256 bytes",
    |name| is_line(name, 256) && !name.contains(':')
);

/// Create an account with a home folder, a group of its own and no password.
///
/// If the account exists, nothing changes. Undo deletes the home folder that this created, with all that is in it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Create {
    /// The login name.
    name: Account,
    /// The person's name.
    full_name: Option<FullName>,
    /// Default: /bin/bash, or no login for a system account.
    shell: Option<AbsPath>,
    /// An account for a service: a low uid, and a home under /var/lib.
    #[serde(default)]
    system: bool,
}

impl Change for Create {
    const NAME: &str = "user.create";
    const EXAMPLE: &str = r#"{"name": "deploy"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let name = &*self.name;
        refuse_own(plan, name)?;
        if plan
            .fact(&existence(name))?
            .is_some_and(|state| state == "present")
        {
            return Ok(());
        }
        self.name.require_portable()?;
        let (parent, shell) = if self.system {
            ("/var/lib", "/usr/sbin/nologin")
        } else {
            ("/home", "/bin/bash")
        };
        let home = format!("{parent}/{name}");
        plan.inspector().permit_creating(&home)?;
        if plan.file(&home)?.is_some_and(|node| node != Node::Absent) {
            return Err(Refusal::invalid(
                format!("{home} already exists, and the new account would not own it"),
                "choose another name, or move that folder away first",
            ));
        }
        let shell = self.shell.as_deref().unwrap_or(shell);
        let useradd = Program::Useradd
            .with(["--create-home", "--user-group"])
            .args(self.system.then_some("--system"))
            .option("--home-dir", Some(&home))
            .option("--shell", Some(shell))
            .option("--comment", self.full_name.as_ref())
            .arg(name);
        let userdel = Program::Userdel.with(["--remove", name]);
        let step = Run::new(useradd)
            .sets(existence(name), "present")
            .undone_losing(userdel, format!("{home} is deleted with all that is in it"));
        plan.rate(Risk::Medium);
        rights::weigh_creating(plan, name)?;
        plan.run(Run {
            opaque: true,
            ..step
        })?;
        plan.assume(home_of(name), home);
        plan.assume(primary_group(name), name);
        plan.assume(shell_of(name), shell);
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let name = &self.name;
        let record = host.query(&Program::Getent.with(["passwd", name]))?.stdout;
        let Some(account) = Passwd::parse(record.trim_end()) else {
            return Ok(Goal::unmet(
                format!("the host knows no user {name}"),
                "see /etc/nsswitch.conf",
            ));
        };
        let differs = |wanted: Option<&str>, found| wanted.is_some_and(|wanted| wanted != found);
        if differs(self.shell.as_deref(), account.shell)
            || differs(self.full_name.as_deref(), account.comment)
        {
            return Ok(Goal::MetBut(format!(
                "{name} keeps the shell and the full name that the account had"
            )));
        }
        Ok(Goal::Met)
    }
}

/// Delete an account, keeping its home folder.
///
/// A member of sysknife's groups is refused. Deleting an administrator is reverted unless a person confirms it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    /// The login name.
    name: Account,
}

impl Change for Delete {
    const NAME: &str = "user.delete";
    const EXAMPLE: &str = r#"{"name": "deploy"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let name = &*self.name;
        refuse_own(plan, name)?;
        let record = plan
            .host()
            .query(&Program::Getent.with(["passwd", name]))?
            .exact_stdout();
        let Some(account) = Passwd::parse(record.trim_end()) else {
            return match plan.fact(&existence(name))?.as_deref() {
                Some("present") => Err(Refusal::invalid(
                    format!("{name} is created by an earlier step"),
                    "leave both steps out",
                )),
                _ => Ok(()),
            };
        };
        if account.uid == 0 {
            return Err(Refusal::invalid(
                format!("{name} is root"),
                "a host needs its root account",
            ));
        }
        rights::weigh_deleting(plan, name)?;
        let groups = group_names(plan.host(), name)?;
        let mut groups = groups.iter().map(String::as_str);
        let primary = groups.next().unwrap_or(name);
        let others: Vec<_> = groups.collect();
        // userdel also deletes the user's own group, unless others are in it.
        let members = Fact::field(primary, Program::Getent.with(["group", primary]), 3, "none");
        let group = if primary == name && plan.lacks(&members)? {
            vec![
                "--user-group".into(),
                format!("-KGID_MIN={0}", account.gid),
                format!("-KGID_MAX={0}", account.gid),
            ]
        } else {
            vec![format!("--gid={}", account.gid)]
        };
        let useradd = Program::Useradd
            .with(["--no-create-home"])
            // It would hand out new subordinate ids, where the user's containers need the old ones.
            .args(["-KSUB_UID_COUNT=0", "-KSUB_GID_COUNT=0"])
            .args(self.name.require_portable().is_err().then_some("--badname"))
            .args(group)
            .option("--uid", Some(account.uid))
            .option("--groups", (!others.is_empty()).then(|| others.join(",")))
            .option("--home-dir", Some(account.home))
            .option("--shell", Some(account.shell))
            .option("--comment", Some(account.comment))
            // The keys stay in the home folder, so without this a locked account would come back open.
            .option("--expiredate", access::expiry_day(plan, name)?)
            .arg(name);
        let mut userdel = Run::new(Program::Userdel.with([name]))
            .sets(existence(name), "absent")
            .undone_by(useradd)
            .keeping_order_of(Departure::User(name.into()))
            .losing("undo does not bring back the password");
        for step in restoration::of_user(plan, name)? {
            userdel = userdel.undo_also(step);
        }
        plan.run(userdel)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let cause = format!("the host still knows the user {}", self.name);
        let hint = "it may come from a directory such as LDAP, where it must be deleted; user.lock shuts out a local one";
        Ok(Goal::met_if(
            existence(&self.name).observe(host)? == "absent",
            cause,
            hint,
        ))
    }
}

/// Add a user to a group, from their next login.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JoinGroup {
    /// The login name.
    name: Account,
    /// An existing group.
    group: Account,
}

impl Change for JoinGroup {
    const NAME: &str = "user.join_group";
    const EXAMPLE: &str = r#"{"name": "deploy", "group": "www-data"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        rights::weigh_joining(plan, &self.group)?;
        set_membership(plan, &self.name, &self.group, true)
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

/// Take a user out of a group, from their next login.
///
/// Leaving a group of administrators is reverted unless a person confirms it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LeaveGroup {
    /// The login name.
    name: Account,
    /// An existing group.
    group: Account,
}

impl Change for LeaveGroup {
    const NAME: &str = "user.leave_group";
    const EXAMPLE: &str = r#"{"name": "deploy", "group": "www-data"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        rights::weigh_leaving(plan, &self.group)?;
        let record = plan
            .host()
            .query(&Program::Getent.with(["group", &self.group]))?
            .stdout;
        let members = record.trim_end().rsplit(':').next().unwrap_or_default();
        let is_listed = members.split(',').any(|member| member == &*self.name);
        let is_primary = plan
            .fact(&primary_group(&self.name))?
            .is_some_and(|primary| primary == *self.group);
        if plan.is_idle()
            && !record.is_empty()
            && !is_listed
            && !is_primary
            && !plan.lacks(&existence(&self.name))?
        {
            self.goal(plan.host())?.require(false)?;
        }
        set_membership(plan, &self.name, &self.group, false)
    }

    /// By number, since that is what gives the rights, and two groups can share one.
    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let Self { name, group } = self;
        let gid = Fact::field(&**group, Program::Getent.with(["group", group]), 2, UNKNOWN)
            .observe(host)?;
        if host
            .query(&Program::Id.with(["--groups", name]))?
            .text()?
            .split_whitespace()
            .any(|own| own == gid)
        {
            let cause = format!(
                "{name} still has the number of the group {group}, through another group or a directory"
            );
            return Ok(Goal::unmet(cause, "see group.list"));
        }
        let is_busy = host.has(Program::Pgrep)
            && host
                .query(&Program::Pgrep.with([format!("--uid={name}")]))?
                .succeeded();
        Ok(if is_busy {
            Goal::MetBut(format!(
                "what {name} is running keeps the groups that it started with"
            ))
        } else {
            Goal::Met
        })
    }
}

fn set_membership(plan: &mut Draft, name: &str, group: &str, member: bool) -> Result<()> {
    refuse_own(plan, name)?;
    group::refuse_own(plan, group)?;
    require(plan, name)?;
    canonical_name(plan, "group", group)?;
    if !member
        && plan
            .fact(&primary_group(name))?
            .is_some_and(|primary| primary == group)
    {
        return Err(Refusal::invalid(
            format!("{group} is the primary group of {name}, and an account cannot leave that"),
            "name one of the other groups that user.list shows; to take all access away, use user.lock",
        ));
    }
    if member && plan.is_requester(name) {
        plan.requester_joins(group);
    }
    let (flag, opposite, outcome) = if member {
        ("--add", "--delete", "yes")
    } else {
        ("--delete", "--add", "no")
    };
    let gpasswd = |flag| Program::Gpasswd.with([flag, name, group]);
    plan.rate(Risk::Medium);
    let mut step = Run::new(gpasswd(flag))
        .sets(membership(name, group), outcome)
        .undone_by(gpasswd(opposite));
    if !member {
        step = step.keeping_order_of(Departure::Member {
            name: name.into(),
            group: group.into(),
        });
    }
    plan.run(step)
}

pub(super) fn refuse_own(plan: &Draft, name: &str) -> Result<()> {
    if plan.inspector().is_own_account(name) {
        Err(Refusal::protected(format!("the account {name}")))
    } else {
        Ok(())
    }
}

/// Whether `name` could be the person who asks for this plan or approves it.
pub(super) fn uses_sysknife(plan: &Draft, name: &str) -> Result<bool> {
    Ok(group_names(plan.host(), name)?
        .iter()
        .any(|group| group == "root" || plan.inspector().is_own_account(group)))
}

/// For a step that takes a way in from `name`: if that may be whoever would have to repair it, it must be confirmed.
pub(super) fn shuts_out(plan: &mut Draft, name: &str) -> Result<()> {
    if plan.changes_anything() && uses_sysknife(plan, name)? {
        plan.warn_of(
            Tag::LocksOut,
            format!("{name} can use sysknife, so this may shut out the requester or the approver."),
        );
        plan.cuts_access();
    }
    Ok(())
}

pub(super) fn require(plan: &mut Draft, name: &str) -> Result<()> {
    if plan.lacks(&existence(name))? {
        Err(Refusal::invalid(
            format!("there is no user {name}"),
            "create it with user.create in an earlier step",
        ))
    } else {
        Ok(())
    }
}

/// The name that the host's `database` gives to a name or number, so that `0` and `root` compare equal.
pub(super) fn canonical_name(plan: &mut Draft, database: &str, given: &str) -> Result<String> {
    match plan.fact(&name_in(database, given))? {
        Some(name) if name != UNKNOWN => Ok(name),
        Some(_) if given.parse::<u32>().is_err() => Err(Refusal::invalid(
            format!(
                "there is no {} {given}",
                if database == "group" { "group" } else { "user" }
            ),
            "see user.list, or create it in an earlier step",
        )),
        _ => Ok(given.into()),
    }
}

/// What [`name_in`] gives for a name that the host does not know. No name can contain it.
const UNKNOWN: &str = ":";

fn name_in(database: &str, given: &str) -> Fact {
    Fact::field(given, Program::Getent.with([database, given]), 0, UNKNOWN)
}

fn existence(name: &str) -> Fact {
    Fact::succeeds(
        format!("the account {name}"),
        Program::Getent.with(["passwd", name]),
        "present",
        "absent",
    )
}

pub(super) fn home_of(name: &str) -> Fact {
    Fact::field(
        format!("the home of {name}"),
        Program::Getent.with(["passwd", name]),
        5,
        "none",
    )
}

pub(super) fn primary_group(name: &str) -> Fact {
    Fact::output(
        format!("the group of {name}"),
        Program::Id.with(["--group", "--name", name]),
        "none",
    )
}

pub(super) fn membership(name: &str, group: &str) -> Fact {
    let label = format!("{name} in the group {group}");
    if group.contains(' ') {
        Fact::has_item(label, groups_of(name).arg("--zero"), group, "yes", "no")
    } else {
        Fact::has_word(label, groups_of(name), group, "yes", "no")
    }
}

fn shell_of(name: &str) -> Fact {
    Fact::field(
        format!("the shell of {name}"),
        Program::Getent.with(["passwd", name]),
        6,
        "not set",
    )
}

/// None if there is no such account yet.
fn uid_of(plan: &Draft, name: &str) -> Result<Option<u32>> {
    let record = plan
        .host()
        .query(&Program::Getent.with(["passwd", name]))?
        .stdout;
    Ok(Passwd::parse(record.trim_end()).map(|account| account.uid))
}

fn groups_of(name: &str) -> Command {
    Program::Id.with(["--groups", "--name", name])
}

/// The primary group first. Empty if there is no such user.
pub(super) fn group_names(host: &dyn Host, name: &str) -> Result<Vec<String>> {
    Ok(host
        .query(&groups_of(name).arg("--zero"))?
        .stdout
        .split_terminator('\0')
        .map(str::to_owned)
        .collect())
}

pub(super) struct Passwd<'a> {
    name: &'a str,
    pub uid: u32,
    gid: u32,
    comment: &'a str,
    pub home: &'a str,
    shell: &'a str,
}

impl<'a> Passwd<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let [name, _, uid, gid, comment, home, shell] =
            line.split(':').collect::<Vec<_>>().try_into().ok()?;
        Some(Self {
            name,
            uid: uid.parse().ok()?,
            gid: gid.parse().ok()?,
            comment,
            home,
            shell,
        })
    }

    fn is_person(&self) -> bool {
        (1000..60_000).contains(&self.uid)
    }
}
