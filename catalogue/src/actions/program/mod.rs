//! Running a program once, for work that no typed action covers.

mod typed;

use super::prelude::*;
use super::unit::environment::Name;
use super::unit::files::refuse_mention_of_own;
use super::user;
use crate::EntryKind;
use crate::execution::inline;
use crate::step::ProgramStep;
use crate::text::word;

pub const ACTIONS: Registry = &[Action::change::<RunProgram>];

const USUAL_TIMEOUT_SECONDS: u32 = 600;
const OPERATORS: [&str; 9] = ["|", "||", "&&", "&", ">", ">>", "2>", "2>&1", "&>"];
const FOLDERS_OF_PROGRAMS: [&str; 4] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"];
/// These change the network or its filters in ways that no typed action does.
const NETWORK_PROGRAMS: [&str; 10] = [
    "ip",
    "iptables",
    "ip6tables",
    "iptables-restore",
    "nft",
    "nmcli",
    "ufw",
    "firewall-cmd",
    "ifdown",
    "tc",
];

/// Run a command once and return its output, if no other action does the job.
///
/// For a migration, a vendor's install script or a command in a container. No shell reads it, so inline code such as `sh -c` is
/// refused, and so is a command whose change another action makes. A script that the requester can change is shown whole, and
/// runs from a root-owned copy. The step fails unless the program exits with 0, and whatever the program leaves running is
/// stopped. Its output is in `result`, with secrets masked.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunProgram {
    /// The program's absolute path, then each argument. Nothing is expanded.
    command: Several<Line>,
    /// Default: root.
    user: Option<Account>,
    /// Default: /.
    working_folder: Option<AbsPath>,
    /// Its standard input. `«NAME»` stands for the secret of that name.
    input: Option<Body>,
    /// Names of variables, whose values the approver types. The requester never sees them.
    #[serde(default)]
    secrets: Vec<Name>,
    /// After this it is killed, and the step fails. Default: 600.
    timeout_seconds: Option<Within<1, 14400>>,
    /// A command that takes the change back, in the form of `command`. It runs as the same user, on undo or if a later step fails.
    undo: Option<Several<Line>>,
}

impl Change for RunProgram {
    const NAME: &str = "program.run";
    const EXAMPLE: &str = r#"{"command": ["/srv/shop/bin/migrate", "up"], "user": "shop", "undo": ["/srv/shop/bin/migrate", "down"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        self.refuse_twin(plan)?;
        let mut step = self.step(plan, &self.command, self.input.as_deref())?;
        let mut undo = match &self.undo {
            Some(command) => Some(
                self.step(plan, command, None)
                    .map_err(|refusal| refusal.within("undo"))?,
            ),
            None => None,
        };
        if !self.secrets.is_empty() && plan.is_requester(&step.user) {
            return Err(Refusal::invalid(
                "the requester could read the secrets of a program that runs as the requester",
                "run it as another user",
            ));
        }
        // Only now is the host looked at, which can seal the step and so keep a refusal from the requester.
        require_present(plan, &step.command[0], EntryKind::File, "program")?;
        require_present(plan, &step.working_folder, EntryKind::Directory, "folder")?;
        plan.copy_scripts(&mut step)?;
        if let Some(undo) = &mut undo {
            plan.copy_scripts(undo)?;
        }
        if NETWORK_PROGRAMS
            .iter()
            .any(|name| step.command[0].rsplit('/').next() == Some(name))
        {
            plan.tag(Tag::LocksOut);
            // Without an undo there is nothing to revert to.
            if undo.is_some() {
                plan.cuts_access();
            }
        }
        step.undo = undo.map(Box::new);
        plan.add_program(step)
    }

    /// All that can be observed is the exit status.
    fn goal(&self, _host: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

impl RunProgram {
    /// Not for `undo`, where no action can stand in.
    fn refuse_twin(&self, plan: &Draft) -> Result<()> {
        for words in spellings(
            plan,
            &Vec::from_iter(self.command.iter().map(Line::to_string)),
        ) {
            if let Some((program, action)) =
                typed::twin(&words, self.input.as_deref().unwrap_or_default())
            {
                return Err(Refusal::invalid(
                    format!(
                        "the action {action} makes this change, so it is not left to {program}"
                    ),
                    format!(
                        "use {action}, which shows the effect first; `actions {action}` gives its arguments"
                    ),
                ));
            }
        }
        Ok(())
    }

    fn step(&self, plan: &mut Draft, command: &[Line], input: Option<&str>) -> Result<ProgramStep> {
        let command: Vec<_> = command.iter().map(Line::to_string).collect();
        refuse_unfit(plan, &command, input.unwrap_or_default())?;
        let working_folder = self.working_folder.as_deref().unwrap_or("/").to_owned();
        for text in command.iter().chain([&working_folder]) {
            refuse_mention_of_own(plan, text)?;
        }
        let user = match &self.user {
            Some(user) => user.to_string(),
            None => plan.inspector().default_owner().user.clone(),
        };
        user::refuse_own(plan, &user)?;
        let mut secrets: Vec<_> = self.secrets.iter().map(Name::to_string).collect();
        secrets.sort_by_key(|name| self.secrets.iter().position(|first| **first == **name));
        secrets.dedup();
        Ok(ProgramStep {
            command,
            user: user::canonical_name(plan, "passwd", &user)?,
            working_folder,
            input: input.map(str::to_owned),
            secrets,
            timeout_seconds: self
                .timeout_seconds
                .map_or(USUAL_TIMEOUT_SECONDS, Within::get),
            scripts: Vec::new(),
            undo: None,
        })
    }
}

/// The command as it is written, and with its program's real name, since a link to a shell is a shell.
fn spellings(plan: &Draft, command: &[String]) -> Vec<Vec<String>> {
    let mut spellings = vec![command.to_vec()];
    if command[0].starts_with('/') && plan.inspector().requester_can_read(&command[0]) {
        spellings.push([&[plan.destination(&command[0]).0], &command[1..]].concat());
    }
    spellings
}

/// Refuses a shell's text in any form.
fn refuse_unfit(plan: &Draft, command: &[String], input: &str) -> Result<()> {
    let program = &command[0];
    for words in &spellings(plan, command) {
        if let Some(code) = inline::find(words, input) {
            return Err(Refusal::invalid(
                format!("{code} is inline code, which program.run does not take"),
                "use a typed action, or one step for each program; or save the code as a script and name that, which the approver then sees whole",
            ));
        }
    }
    let operator = command
        .iter()
        .find(|item| OPERATORS.contains(&item.as_str()));
    let is_one_line =
        command.len() == 1 && program.contains(' ') && plan.destination(program).1.is_none();
    if operator.is_some() || is_one_line {
        return Err(Refusal::invalid(
            "`command` is not read by a shell, so it is neither split nor has pipes or redirections",
            r#"give one program and each argument as separate items: ["/usr/bin/rsync", "-a", …]; its output is in `result`"#,
        ));
    }
    if !program.starts_with('/') {
        let candidates = FOLDERS_OF_PROGRAMS
            .iter()
            .map(|folder| format!("{folder}/{program}"));
        let found = candidates
            .into_iter()
            .find(|path| !program.contains('/') && plan.destination(path).1.is_some());
        return Err(Refusal::invalid(
            "the first item of `command` is not a program's absolute path",
            format!(
                "write it as in {}",
                found.as_deref().unwrap_or("/usr/bin/rsync")
            ),
        ));
    }
    Ok(())
}

fn require_present(plan: &mut Draft, path: &str, kind: EntryKind, noun: &str) -> Result<()> {
    // Whether it is there is private only if its folder is.
    plan.depends_on(
        path.rsplit_once('/')
            .map_or("/", |(folder, _)| folder.max("/")),
    );
    if plan.is_uncertain() || plan.destination(path).1 == Some(kind) {
        return Ok(());
    }
    Err(Refusal::invalid(
        format!("there is no {noun} {}", word(path)),
        "check the path with file.list",
    ))
}
