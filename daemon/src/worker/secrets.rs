//! Putting what the approver typed into the steps that wait for it, and keeping it out of everything else.

use std::collections::HashSet;

use sysknife_base::{Refusal, Result, text};
use sysknife_catalogue::privacy::{HIDDEN, Mask};
use sysknife_catalogue::step::{Edit, FileStep};
use sysknife_catalogue::{Bytes, Plan, Secret, Step};

pub struct Secrets {
    /// Each with the index of its part. The value is None if it has been lost.
    typed: Vec<(usize, Secret, Option<String>)>,
    /// The lines of the files that the requester cannot read, which a checker may quote.
    sealed_lines: HashSet<String>,
}

impl Secrets {
    pub fn new(plan: &Plan, values: Vec<String>) -> Self {
        let mut values = values.into_iter();
        let wanted = plan
            .parts
            .iter()
            .enumerate()
            .flat_map(|(index, part)| part.secrets.iter().map(move |secret| (index, secret)));
        let typed = wanted
            .map(|(index, secret)| (index, secret.clone(), values.next()))
            .collect();

        let mut sealed_lines = HashSet::new();
        for step in plan
            .parts
            .iter()
            .filter(|part| part.sealed)
            .flat_map(|part| &part.steps)
        {
            if let Step::File(FileStep {
                before: Some(before),
                ..
            }) = step
            {
                let content = String::from_utf8_lossy(before.content());
                sealed_lines.extend(
                    content
                        .lines()
                        .map(|line| line.trim().to_owned())
                        .filter(|line| line.len() > 3),
                );
            }
        }
        Self {
            typed,
            sealed_lines,
        }
    }

    /// What was typed for the part at `part`, in the order in which it was asked for.
    pub fn of_part(&self, part: usize) -> Result<Vec<(&Secret, &str)>> {
        let mut values = Vec::new();
        for (_, secret, value) in self.typed.iter().filter(|(index, ..)| *index == part) {
            let lost = || {
                Refusal::unavailable(
                    format!("{} is no longer at hand", secret.mark),
                    "plan it again",
                )
            };
            values.push((secret, value.as_deref().ok_or_else(lost)?));
        }
        Ok(values)
    }

    pub fn fill(&self, part: usize, step: &Step) -> Result<Step> {
        let mut step = step.clone();
        for (secret, value) in self.of_part(part)? {
            match &mut step {
                Step::Run(run) => {
                    run.input = run.input.as_ref().map(|input| secret.fill(input, value))
                }
                Step::File(file) => {
                    if let Edit::Write { content, .. } = &mut file.edit {
                        *content = Bytes(
                            text::encode(&secret.fill(&text::decode(&content.0), value)).into(),
                        );
                    }
                }
                _ => {}
            }
        }
        Ok(step)
    }

    /// A failing program may well print its input, its environment or its configuration.
    pub fn mask(&self, output: &str) -> String {
        let mut masked = output.to_owned();
        for (_, secret, value) in &self.typed {
            let Some(value) = value else { continue };
            masked = masked
                .replace(&secret.fill(&secret.mark, value), &secret.mark)
                .replace(value, &secret.mark);
        }
        let lines = masked.lines().map(|line| {
            if self.sealed_lines.contains(line.trim()) {
                HIDDEN
            } else {
                line
            }
        });
        Mask::default().apply_to_output(&lines.collect::<Vec<_>>().join("\n"))
    }
}
