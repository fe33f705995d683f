//! Adding a program of the requester's choice, so that what runs is what the approver saw.

use std::path::Path;

use super::Draft;
use crate::execution::unit_file::Use;
use crate::execution::{Input, Inputs, Role, has_code_ending, names_a_shell};
use crate::own::is_within;
use crate::step::ProgramStep;
use crate::step::program::{Script, shell_quoted};
use crate::text::{decode, word};
use crate::{EntryKind, Node, Quoting, Refusal, Result, Step, Tag};

/// A person must be able to read it.
const MAX_SCRIPT_BYTES: usize = 1 << 20;
/// Stands for the folder of the copies, which only root can change either.
const COPIES: &str = "/usr/lib/copies-of-scripts";
/// Root can change every file, so for root a script counts as the requester's own by where it is.
const PERSONAL_FOLDERS: [&str; 5] = ["/home", "/root", "/tmp", "/var/tmp", "/dev/shm"];

impl Draft<'_> {
    /// Gives `step` a copy of each script among its words that the requester can change.
    pub(crate) fn copy_scripts(&mut self, step: &mut ProgramStep) -> Result<()> {
        let inputs = inputs_of(&step.command, &step.working_folder);
        for (index, whole) in step.command.clone().iter().enumerate() {
            let start = match whole.split_once('=') {
                Some((option, _)) if index > 0 && !option.contains('/') => option.len() + 1,
                _ => 0,
            };
            let (option, name) = whole.split_at(start);
            let path = Path::new(&step.working_folder)
                .join(name)
                .to_string_lossy()
                .into_owned();
            let (_, kind) = self.destination(&path);
            if kind != Some(EntryKind::File) {
                continue;
            }
            if inputs
                .iter()
                .any(|input| input.path == path && self.is_requesters_script(input))
            {
                let script = self.script(index, option, &path)?;
                step.scripts.push(script);
            } else if self.requester_can_change(&path) && self.inspector.requester_can_read(&path) {
                self.note(format!(
                    "The requester can still change {}, which is not shown.",
                    word(&path)
                ));
            }
        }
        Ok(())
    }

    /// Refuses if `step` or its undo would still run something that the requester can change.
    pub(crate) fn add_program(&mut self, step: ProgramStep) -> Result<()> {
        for one in [Some(&step), step.undo.as_deref()].into_iter().flatten() {
            self.vet_program(one)?;
            if one.command.len() > 1 {
                self.keep_private(&shell_quoted(&one.command));
            }
            self.part.record.commands.push(one.command.clone());
        }
        for name in &step.secrets {
            self.secret(name, Quoting::Plain);
        }
        if step.working_folder != "/" && self.requester_can_change(&step.working_folder) {
            self.note(format!(
                "The requester can still change what is in {}.",
                word(&step.working_folder)
            ));
        }
        self.warn_of(
            Tag::RunsCode,
            format!(
                "sysknife cannot foresee what this does, with all of {}'s rights.",
                word(&step.user)
            ),
        );
        self.add_due_checks();
        self.uncertain = true;
        self.part.steps.push(Step::Program(step));
        Ok(())
    }

    fn vet_program(&mut self, step: &ProgramStep) -> Result<()> {
        let mut inputs = inputs_of(&step.with_copies_in(COPIES), &step.working_folder);
        for script in &step.scripts {
            let text = decode(&script.content.0);
            let first_line = text.lines().next().unwrap_or_default();
            let mut called = Inputs::starting_in(&step.working_folder);
            if let Some(interpreter) = first_line.strip_prefix("#!") {
                let words = interpreter.split_whitespace().map(str::to_owned);
                called.add_command(&Vec::from_iter(words.chain([format!("{COPIES}/script")])));
            }
            if names_a_shell(first_line)
                || !first_line.starts_with("#!") && !has_code_ending(&script.path)
                || script.path.ends_with(".sh")
            {
                called.add_script(&text);
            }
            inputs.extend(called.into_vec());
        }
        self.require_fixed(inputs.into_iter().map(|input| Use::by(&step.user, input)))
    }

    fn is_requesters_script(&self, input: &Input) -> bool {
        if self.inspector.unprivileged_requester().is_some() {
            return self.controlled_directly(input).is_some();
        }
        let (real, _) = self.destination(&input.path);
        let start = self.host().read(&real, 0, 256).unwrap_or_default();
        let is_code =
            input.role == Role::Code || start.starts_with(b"#!") || has_code_ending(&real);
        is_code
            && !start.contains(&0)
            && PERSONAL_FOLDERS
                .iter()
                .any(|folder| is_within(&real, folder))
    }

    fn script(&mut self, index: usize, option: &str, path: &str) -> Result<Script> {
        let refusal = |cause: &str| {
            Refusal::invalid(
                format!(
                    "the requester can change {}, and it cannot be shown instead: {cause}",
                    word(path)
                ),
                "put it where only root can change it, such as /usr/local/bin or /opt, with file.copy in an earlier step",
            )
        };
        match self.file(path)? {
            Some(Node::File { content, .. }) if content.0.contains(&0) => {
                Err(refusal("it is not text"))
            }
            Some(Node::File { content, .. }) if content.0.len() > MAX_SCRIPT_BYTES => {
                Err(refusal("it is over 1 MiB"))
            }
            Some(Node::File { content, .. }) => Ok(Script {
                word: index,
                option: option.into(),
                path: path.into(),
                content,
            }),
            Some(Node::Link { .. }) => Err(refusal("it is a link")),
            _ => Err(refusal("its content depends on an earlier step")),
        }
    }
}

fn inputs_of(command: &[String], working_folder: &str) -> Vec<Input> {
    let mut inputs = Inputs::starting_in(working_folder);
    inputs.add_command(command);
    inputs.into_vec()
}
