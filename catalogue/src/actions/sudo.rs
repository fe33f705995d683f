//! Who may use sudo.

use super::prelude::*;
use super::sudoers::{
    self, FOLDER, Include, MAIN, Rule, files, is_spelling_of, meaning, quoted, statements, subjects,
};
use super::{sshd, user};
use crate::lines::single_spaced;
use crate::package_manager::{Manager, missing_program};

pub const ACTIONS: Registry = &[
    Action::read::<List>,
    Action::change::<Grant>,
    Action::change::<Revoke>,
];

/// List the users and groups that have a rule in /etc/sudoers or in a file that it includes.
///
/// Commands are left out, since their arguments can hold secrets. To see them, put file.read in a plan.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Read for List {
    const NAME: &str = "sudo.list";
    const RIGHTS: Rights = Rights::Root;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        if !host.has(Program::Sudo) {
            return Err(missing_program(Manager::of(host).ok(), Program::Sudo));
        }
        let mut rules = Vec::new();
        let mut aliases = Vec::new();
        for file in files(host)? {
            for statement in statements(&host.text(&file).unwrap_or_default())
                .into_iter()
                .map(meaning)
            {
                aliases.extend(statement.strip_prefix("User_Alias ").map(str::to_owned));
                rules.extend(Rule::parse(&statement).map(|rule| {
                    json!({
                        "who": rule.who,
                        "all_commands": rule.allows_all(),
                        "without_password": rule.grants.replace(" :", ":").contains("NOPASSWD:"),
                        "file": file,
                    })
                }));
            }
        }
        Ok(json!({"rules": rules, "user_aliases": aliases}))
    }
}

validated!(
    Allowed,
    logged: Program,
    "a program's absolute path and any arguments, in letters, digits and `/._-+@=:,`, with no wildcards",
    |command| {
        let program = command.split(' ').next().unwrap_or_default();
        // sudo reads a path that ends in a slash as every program in that folder.
        program.starts_with('/') && !program.ends_with('/') && is_token(command, "/._-+@=:, ", 1024)
    }
);

impl Allowed {
    fn escaped(&self) -> String {
        let words = single_spaced(self);
        words
            .replace(',', "\\,")
            .replace(':', "\\:")
            .replace('=', "\\=")
    }
}

/// Let a user or a group use sudo, for all commands or for a list.
///
/// It takes the place of an earlier sudo.grant to the same user or group. sudo asks for the user's own password, which a
/// new account lacks until user.set_password.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// The login name. Give this or `group`.
    user: Option<Account>,
    /// The group whose members it is for.
    group: Option<Account>,
    /// Such as `/usr/bin/systemctl restart nginx`; a bare path allows any arguments. Default: all commands.
    commands: Option<Several<Allowed>>,
    /// The account that the commands run as. Default: any, including root.
    run_as: Option<Account>,
    /// Do not ask for the user's password.
    #[serde(default)]
    without_password: bool,
}

impl Change for Grant {
    const NAME: &str = "sudo.grant";
    const EXAMPLE: &str = r#"{"user": "deploy", "commands": ["/usr/bin/systemctl restart nginx"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let who = Who::of(plan, &self.user, &self.group)?;
        match who {
            Who::User(name) => user::require(plan, name)?,
            Who::Group(name) => {
                user::canonical_name(plan, "group", name)?;
            }
        }
        if let Some(name) = &self.run_as {
            user::refuse_own(plan, name)?;
            user::require(plan, name)?;
        }
        plan.require(Program::Sudo)?;
        let includes_folder = |line: &str| matches!(sudoers::include(line, MAIN), Some(Include::Folder(folder)) if folder == FOLDER);
        if plan.file(MAIN)?.is_some() && !plan.text(MAIN)?.lines().any(includes_folder) {
            return Err(Refusal::invalid(
                format!("{MAIN} does not include {FOLDER}, so a rule there would have no effect"),
                format!("add the line `@includedir {FOLDER}` to it in an earlier step"),
            ));
        }
        let run_as = self.run_as.as_deref().map_or("ALL:ALL".into(), quoted);
        let tag = if self.without_password {
            "NOPASSWD: "
        } else {
            ""
        };
        let commands = self
            .commands
            .as_ref()
            .map(|list| list.iter().map(Allowed::escaped).collect::<Vec<_>>());
        let commands = commands.map_or("ALL".into(), |list| list.join(", "));
        let rule = format!("{} ALL=({run_as}) {tag}{commands}\n", quoted(&who.name()));
        let access = Access {
            mode: Some(0o440),
            user: Some("root".into()),
            group: Some("root".into()),
        };
        plan.write(&who.file(), &rule, access)?;
        if plan.changes_anything() {
            let target = self.run_as.as_deref().unwrap_or("root");
            plan.warn_of(
                Tag::GrantsAccess,
                match self.commands {
                    None => format!(
                        "This grants {target}: {} can run anything as {target}.",
                        who.name()
                    ),
                    Some(_) => format!(
                        "This grants {target} if any of these can start a program or write a file."
                    ),
                },
            );
            for twin in who.twins(plan.host())? {
                plan.warn_of(
                    Tag::GrantsAccess,
                    format!("sudo ignores letter case, so the rule is for {twin} as well."),
                );
            }
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let member = match (&self.user, &self.group) {
            (Some(name), _) => Some(name.to_string()),
            (_, group) => members(host, group.as_deref().unwrap_or_default())?
                .into_iter()
                .next(),
        };
        // sudo answers only about a user.
        let Some(member) = member else {
            return Ok(Goal::ShownBySteps);
        };
        let ask = Program::Sudo
            .with(["--list", &format!("--other-user={member}")])
            .option("--user", self.run_as.as_ref());
        let commands = self.commands.as_deref().map_or(vec!["/bin/sh"], |all| {
            all.iter().map(|one| &**one).collect()
        });
        for command in commands {
            let program = command.split(' ').next().unwrap_or_default();
            // sudo says no to a program that is yet to be installed.
            let is_there = host
                .query(&Program::Test.with(["-x", program]))?
                .succeeded();
            if is_there
                && !host
                    .query(&ask.clone().arg("--").args(command.split_whitespace()))?
                    .succeeded()
            {
                return Ok(Goal::unmet(
                    format!("sudo does not let {member} run {program}"),
                    "a later rule denies it, or sudo takes its rules from elsewhere; see sudo.list",
                ));
            }
        }
        let report = host
            .query(&Program::Sudo.with(["--list", &format!("--other-user={member}")]))?
            .stdout;
        // Of the rules that fit, the last one counts.
        let last = report
            .lines()
            .rfind(|rule| rule.trim_start().starts_with('('))
            .unwrap_or_default();
        if self.without_password && last.ends_with(" ALL") && !last.contains("NOPASSWD") {
            return Ok(Goal::MetBut(format!(
                "a later rule makes sudo ask {member} for a password all the same"
            )));
        }
        Ok(Goal::Met)
    }
}

/// Remove the sudo rules of a user or a group, whoever wrote them.
///
/// A rule that is shared with others stays, as does what a user has through a group. The preview names each, and if
/// there is nothing else to remove, the step is refused.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Revoke {
    /// The login name. Give this or `group`.
    user: Option<Account>,
    /// The group whose rules to remove.
    group: Option<Account>,
}

impl Change for Revoke {
    const NAME: &str = "sudo.revoke";
    const EXAMPLE: &str = r#"{"user": "deploy"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let who = Who::of(plan, &self.user, &self.group)?;
        let name = who.name();
        if name == "root" {
            return Err(Refusal::invalid(
                "root needs no rule to do anything",
                "name another user or a group",
            ));
        }
        plan.depends_on(MAIN);
        plan.depends_on(FOLDER);
        let mut paths = files(plan.host())?;
        if !paths.contains(&who.file()) {
            paths.push(who.file());
        }
        let id = match who {
            Who::User(name) => plan.inspector().user_id(name).map(|uid| format!("#{uid}")),
            Who::Group(name) => plan
                .inspector()
                .group_id(name)
                .map(|gid| format!("%#{gid}")),
        };
        let is_them =
            |subject: &str| is_spelling_of(subject, &name) || Some(subject) == id.as_deref();
        let mut others = Vec::new();
        for path in paths {
            let path = sshd::followed(plan, &path)?;
            let text = plan.text(&path)?;
            let mut kept = String::new();
            for statement in statements(&text) {
                let meaning = meaning(statement);
                if !Rule::parse(&meaning)
                    .is_some_and(|rule| rule.who.iter().all(|subject| is_them(subject)))
                {
                    kept += statement;
                    others.extend(still_applying(plan, &who, &is_them, &meaning, &path)?);
                }
            }
            // sudo fails if a file that is included by name is missing.
            if kept != text && kept.trim().is_empty() && own::is_within(&path, FOLDER) {
                plan.edit(&path, Edit::Become(Node::Absent))?;
            } else if kept != text {
                plan.write(&path, &kept, Access::default())?;
            }
        }
        for other in others {
            plan.foresee(other)?;
        }
        match who {
            Who::User(name) => user::shuts_out(plan, name)?,
            Who::Group(_) => plan.cuts_access(),
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let name = match &self.user {
            Some(name) if host.has(Program::Sudo) => name,
            _ => return Ok(Goal::ShownBySteps),
        };
        let report = host
            .query(&Program::Sudo.with(["--list", &format!("--other-user={name}")]))?
            .stdout;
        if !report.contains("may run the following") {
            return Ok(Goal::Met);
        }
        Ok(Goal::still_granted(
            format!(
                "sudo still lets {name} run commands, through a group, an alias, a shared rule or a directory"
            ),
            "sudo.list shows the rules, and user.leave_group ends a membership",
        ))
    }
}

/// What a statement that stays still gives to `who`.
fn still_applying(
    plan: &mut Draft,
    who: &Who,
    is_them: &dyn Fn(&str) -> bool,
    statement: &str,
    path: &str,
) -> Result<Vec<Goal>> {
    let name = who.name();
    let listed = subjects(statement);
    let mut grants = Vec::new();
    if listed
        .iter()
        .any(|subject| is_them(subject) || *subject == "ALL")
    {
        let cause = format!("{name} keeps what a shared rule or alias in {path} gives");
        grants.push(Goal::still_granted(
            cause,
            "edit that file with file.replace",
        ));
    }
    let Who::User(name) = who else {
        return Ok(grants);
    };
    for group in listed
        .iter()
        .filter_map(|subject| subject.strip_prefix('%'))
    {
        let group = match group.strip_prefix('#') {
            Some(gid) if gid.parse::<u32>().is_ok() => user::canonical_name(plan, "group", gid)?,
            _ => group.replace("\\ ", " "),
        };
        if plan
            .fact(&user::membership(name, &group))?
            .is_some_and(|is_member| is_member == "yes")
        {
            let cause = format!("{name} keeps sudo through the group {group}");
            grants.push(Goal::still_granted(
                cause,
                "user.leave_group ends that, as an earlier step or by itself",
            ));
        }
    }
    Ok(grants)
}

/// Those that the group's record lists.
fn members(host: &dyn Host, group: &str) -> Result<Vec<String>> {
    let record = host.query(&Program::Getent.with(["group", group]))?.stdout;
    Ok(record
        .trim_end()
        .split(':')
        .nth(3)
        .unwrap_or_default()
        .split_terminator(',')
        .map(str::to_owned)
        .collect())
}

enum Who<'a> {
    User(&'a str),
    Group(&'a str),
}

impl<'a> Who<'a> {
    /// The other users or groups whose names differ from its own only by letter case.
    fn twins(&self, host: &dyn Host) -> Result<Vec<String>> {
        let (database, name) = match self {
            Self::User(name) => ("passwd", name),
            Self::Group(name) => ("group", name),
        };
        let records = host.query(&Program::Getent.with([database]))?.stdout;
        let names = records
            .lines()
            .filter_map(|record| record.split(':').next());
        Ok(names
            .filter(|other| other != name && other.eq_ignore_ascii_case(name))
            .map(String::from)
            .collect())
    }

    fn of(plan: &Draft, user: &'a Option<Account>, group: &'a Option<Account>) -> Result<Self> {
        match (user, group) {
            (Some(name), None) => user::refuse_own(plan, name).map(|()| Self::User(name)),
            (None, Some(name)) => user::group::refuse_own(plan, name).map(|()| Self::Group(name)),
            _ => Err(Refusal::invalid(
                "a sudo rule is for one user or one group",
                "give either `user` or `group`",
            )),
        }
    }

    /// As sudoers has it.
    fn name(&self) -> String {
        match self {
            Self::User(name) => name.to_string(),
            Self::Group(name) => format!("%{name}"),
        }
    }

    fn file(&self) -> String {
        let (kind, name) = match self {
            Self::User(name) => ("user", name),
            Self::Group(name) => ("group", name),
        };
        // sudo skips a file whose name has a dot.
        format!(
            "{FOLDER}/sysknife-{kind}-{}",
            name.replace('.', "+").replace([' ', '\\'], "=")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_cannot_widen_its_rule() {
        for command in [
            "ALL",
            "ls",
            "/bin/",
            "/bin/ls *",
            "/bin/ls\nx ALL=ALL",
            "/bin/ls \\",
            "/bin/ls #",
            "/bin/ls ^.$",
        ] {
            assert!(
                Allowed::try_from(command.to_owned()).is_err(),
                "{command:?}"
            );
        }
        assert_eq!(
            Allowed::try_from("/bin/ls  a, ALL".to_owned())
                .unwrap()
                .escaped(),
            "/bin/ls a\\, ALL"
        );
    }
}
