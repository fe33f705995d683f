//! Who may use sudo.

use super::prelude::*;
use super::user;
use crate::EntryKind;

pub const ACTIONS: Registry = &[Action::read::<List>, Action::change::<Grant>, Action::change::<Revoke>];

const MAIN: &str = "/etc/sudoers";
const FOLDER: &str = "/etc/sudoers.d";

/// List the users and groups that have a rule in /etc/sudoers or /etc/sudoers.d.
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
            return Err(Program::Sudo.missing());
        }
        let (mut rules, mut aliases) = (Vec::new(), Vec::new());
        for file in files(host) {
            for statement in statements(&host.text(&file)?).into_iter().map(meaning) {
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
        let words = self.split_whitespace().collect::<Vec<_>>().join(" ");
        words.replace(',', "\\,").replace(':', "\\:").replace('=', "\\=")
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
            Who::Group(name) => drop(user::canonical_name(plan, "group", name)?),
        }
        if let Some(name) = &self.run_as {
            user::refuse_own(plan, name)?;
            user::require(plan, name)?;
        }
        plan.require(Program::Sudo)?;
        if plan.file(MAIN)?.is_some() && !plan.text(MAIN)?.lines().any(includes_folder) {
            return Err(Refusal::invalid(
                format!("{MAIN} does not include {FOLDER}, so a rule there would have no effect"),
                format!("add the line `@includedir {FOLDER}` to it in an earlier step"),
            ));
        }
        let run_as = self.run_as.as_deref().map_or("ALL:ALL".into(), quoted);
        let tag = if self.without_password { "NOPASSWD: " } else { "" };
        let commands = self.commands.as_ref().map(|list| list.iter().map(Allowed::escaped).collect::<Vec<_>>());
        let commands = commands.map_or("ALL".into(), |list| list.join(", "));
        let rule = format!("{} ALL=({run_as}) {tag}{commands}\n", quoted(&who.name()));
        let access = Access { mode: Some(0o440), user: Some("root".into()), group: Some("root".into()) };
        plan.write(&who.file(), &rule, access)?;
        if plan.changes_anything() {
            let target = self.run_as.as_deref().unwrap_or("root");
            plan.warn(match self.commands {
                None => format!("This grants {target}: {} can run anything as {target}.", who.name()),
                Some(_) => format!("This grants {target} if any of these can start a program or write a file."),
            });
            for twin in who.twins(plan.host())? {
                plan.warn(format!("sudo ignores letter case, so the rule is for {twin} as well."));
            }
        }
        Ok(())
    }
}

/// Remove the sudo rules of a user or a group, whoever wrote them.
///
/// A rule that is shared with others stays, as does what a user has through a group; the preview names each.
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
            return Err(Refusal::invalid("root needs no rule to do anything", "name another user or a group"));
        }
        plan.depends_on(MAIN);
        plan.depends_on(FOLDER);
        let mut paths = files(plan.host());
        if !paths.contains(&who.file()) {
            paths.push(who.file());
        }
        for path in paths {
            let text = plan.text(&path)?;
            let mut kept = String::new();
            for statement in statements(&text) {
                let meaning = meaning(statement);
                if Rule::parse(&meaning).is_none_or(|rule| rule.who != [&name]) {
                    kept += statement;
                    warn_if_it_applies(plan, &who, &meaning, &path)?;
                }
            }
            if kept != text && kept.trim().is_empty() && path != MAIN {
                plan.edit(&path, Edit::Become(Node::Absent))?;
            } else if kept != text {
                plan.write(&path, &kept, Access::default())?;
            }
        }
        match who {
            Who::User(name) => user::shuts_out(plan, name)?,
            Who::Group(_) => plan.cuts_access(),
        }
        Ok(())
    }
}

fn warn_if_it_applies(plan: &mut Draft, who: &Who, statement: &str, path: &str) -> Result<()> {
    let name = who.name();
    let listed = subjects(statement);
    if listed.iter().any(|it| it.eq_ignore_ascii_case(&name) || *it == "ALL") {
        plan.warn(format!("{name} keeps what a shared rule or alias in {path} gives; edit that file to end it."));
    }
    let Who::User(name) = who else { return Ok(()) };
    for group in listed.iter().filter_map(|it| it.strip_prefix('%')) {
        if plan.fact(&user::membership(name, group))?.is_some_and(|it| it == "yes") {
            plan.warn(format!("{name} keeps sudo through the group {group}; user.leave_group ends that."));
        }
    }
    Ok(())
}

/// The users and groups that a rule or an alias lists.
fn subjects(statement: &str) -> Vec<&str> {
    match (Rule::parse(statement), statement.strip_prefix("User_Alias ")) {
        (Some(rule), _) => rule.who,
        (None, Some(aliases)) => aliases.split([' ', ',', '=', ':']).map(unquoted).collect(),
        (None, None) => Vec::new(),
    }
}

pub(super) fn names_user(plan: &Draft, name: &str) -> Result<bool> {
    names(plan.host(), "passwd", "", name, plan.inspector().user_id(name))
}

pub(super) fn names_group(plan: &Draft, name: &str) -> Result<bool> {
    names(plan.host(), "group", "%", name, plan.inspector().group_id(name))
}

/// Whether a rule or an alias lists `name`, by name or number. sudo.list tells anyone as much, so nothing is sealed.
fn names(host: &dyn Host, database: &str, sign: &str, name: &str, id: Option<u32>) -> Result<bool> {
    // What root cannot read, sudo cannot either.
    for text in files(host).iter().filter_map(|file| host.text(file).ok()) {
        for statement in statements(&text).into_iter().map(meaning) {
            for subject in subjects(&statement).into_iter().filter_map(|it| it.strip_prefix(sign)) {
                let matches = match (subject.strip_prefix('#').and_then(|it| it.parse::<u32>().ok()), id) {
                    (Some(number), Some(id)) => number == id,
                    // One that is yet to be created may get any number that is free.
                    (Some(number), None) => !host.query(&Program::Getent.with([database]).arg(number))?.succeeded(),
                    // As sudo does by default.
                    (None, _) => subject.eq_ignore_ascii_case(name),
                };
                if matches {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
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
        let names = records.lines().filter_map(|it| it.split(':').next());
        Ok(names.filter(|it| it != name && it.eq_ignore_ascii_case(name)).map(String::from).collect())
    }

    fn of(plan: &Draft, user: &'a Option<Account>, group: &'a Option<Account>) -> Result<Self> {
        match (user, group) {
            (Some(name), None) => user::refuse_own(plan, name).map(|()| Self::User(name)),
            (None, Some(name)) => user::group::refuse_own(plan, name).map(|()| Self::Group(name)),
            _ => Err(Refusal::invalid("a sudo rule is for one user or one group", "give either `user` or `group`")),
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
        format!("{FOLDER}/sysknife-{kind}-{}", name.replace('.', "+"))
    }
}

/// Bare, a name that starts with a capital could be an alias, or a keyword such as `ALL` or `Defaults`.
fn quoted(name: &str) -> String {
    if name.starts_with(|first: char| first.is_ascii_uppercase()) { format!("\"{name}\"") } else { name.into() }
}

fn unquoted(name: &str) -> &str {
    name.trim().trim_matches('"')
}

fn includes_folder(line: &str) -> bool {
    let words: Vec<_> = line.split_whitespace().collect();
    matches!(words[..], ["@includedir" | "#includedir", folder, ..] if unquoted(folder).trim_end_matches('/') == FOLDER)
}

/// In the order in which sudo reads them.
fn files(host: &dyn Host) -> Vec<String> {
    let entries = host.list(FOLDER).unwrap_or_default().into_iter();
    let read =
        entries.filter(|it| it.kind != EntryKind::Directory && !it.name.contains('.') && !it.name.ends_with('~'));
    [MAIN.to_owned()].into_iter().chain(read.map(|entry| format!("{FOLDER}/{}", entry.name))).collect()
}

/// All of `text`, cut after each line that a backslash does not continue.
fn statements(text: &str) -> Vec<&str> {
    let (mut found, mut start, mut end) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        end += line.len();
        if !without_comment(line).trim_end().ends_with('\\') || end == text.len() {
            found.push(&text[start..end]);
            start = end;
        }
    }
    found
}

/// `#1000` is a uid, not a comment.
fn without_comment(line: &str) -> &str {
    let starts_comment =
        |at: &usize| !line[..*at].ends_with('\\') && !line[at + 1..].starts_with(|next: char| next.is_ascii_digit());
    &line[..line.match_indices('#').map(|(at, _)| at).find(starts_comment).unwrap_or(line.len())]
}

/// A statement on one line, without comments and with single spaces.
fn meaning(statement: &str) -> String {
    let lines = statement.lines().map(|line| without_comment(line).trim_end().trim_end_matches('\\'));
    lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

struct Rule<'a> {
    who: Vec<&'a str>,
    /// What follows `host =`.
    grants: &'a str,
}

impl<'a> Rule<'a> {
    fn parse(statement: &'a str) -> Option<Self> {
        const OTHERS: [&str; 6] = ["Defaults", "User_Alias", "Runas_Alias", "Host_Alias", "Cmnd_Alias", "Cmd_Alias"];
        if OTHERS.contains(&statement.split([' ', ':', '@', '>', '!']).next()?) || statement.starts_with('@') {
            return None;
        }
        let (head, grants) = statement.split_once('=')?;
        // The list of users ends at the first blank that is neither next to a comma nor part of a name.
        let ends_list = |at: &usize| {
            let (before, after) = (&head[..*at], &head[at + 1..]);
            !before.ends_with([',', '\\']) && !after.starts_with(',') && before.matches('"').count() % 2 == 0
        };
        let end = head.match_indices(' ').map(|(at, _)| at).find(ends_list)?;
        Some(Self { who: head[..end].split(',').map(unquoted).collect(), grants })
    }

    fn allows_all(&self) -> bool {
        // What stands in brackets is who the commands run as.
        let outside = self.grants.split('(').map(|part| part.split_once(')').map_or(part, |(_, after)| after));
        outside.flat_map(|part| part.split([',', ':'])).any(|command| command.trim() == "ALL")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_are_found_however_they_are_laid_out() {
        let text = "# dave ALL=ALL \\\nDefaults:dave env_keep=X\r\n\n dave\tALL = (ALL:ALL) \\\r\n /bin/ls # ALL\r\n\
                    erin , \"%a b\",#7 ALL=(root) NOPASSWD:ALL\n@includedir /etc/sudoers.d";
        assert_eq!(statements(text).concat(), text);
        let meanings: Vec<_> = statements(text).into_iter().map(meaning).collect();
        let rules: Vec<_> =
            meanings.iter().filter_map(|it| Rule::parse(it)).map(|it| (it.allows_all(), it.who)).collect();
        assert_eq!(rules, [(false, vec!["dave"]), (true, vec!["erin", "%a b", "#7"])]);
    }

    #[test]
    fn a_command_cannot_widen_its_rule() {
        for command in
            ["ALL", "ls", "/bin/", "/bin/ls *", "/bin/ls\nx ALL=ALL", "/bin/ls \\", "/bin/ls #", "/bin/ls ^.$"]
        {
            assert!(Allowed::try_from(command.to_owned()).is_err(), "{command:?}");
        }
        assert_eq!(Allowed::try_from("/bin/ls  a, ALL".to_owned()).unwrap().escaped(), "/bin/ls a\\, ALL");
    }
}
