//! A plan as text for a person.
//!
//! Lines that start with [`QUOTE`] hold the agent's words or a file's content. All other lines are the daemon's.

use std::time::Duration;

use similar::TextDiff;

use crate::privacy::{HIDDEN, Mask};
use crate::step::program::Shown;
use crate::step::{Edit, FileStep, ReadStep, Run, Undo};
use crate::text::{QUOTE, decode, visible, word};
use crate::{Node, Part, Rights, Secret, Step};

/// Who reads a preview, which decides how much of it is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Requester,
    /// Sees sealed parts too.
    Approver,
    /// Another user, who has yet to prove anything. Of a sealed part they do not even see the values.
    Onlooker,
    /// A page that is left open, shared and exported. It gets no value that the log does not.
    Dashboard,
}

/// The plan of `parts`, with as much as `audience` may see.
pub(crate) fn render(parts: &[Part], reason: &str, audience: Audience) -> String {
    let mut page = Page::new(match audience {
        Audience::Dashboard => Quotes::Masked,
        Audience::Requester | Audience::Approver | Audience::Onlooker => Quotes::Whole,
    });
    page.lines
        .push("Reason, in the requester's own words and not checked:".into());
    page.quote(reason);
    for (part, number) in parts.iter().zip(1..) {
        let is_withheld = part.sealed && audience != Audience::Approver;
        let hides_values =
            audience == Audience::Dashboard || audience == Audience::Onlooker && is_withheld;
        let summary = if hides_values {
            part.logged_summary()
        } else {
            part.summary.clone()
        };
        let rating = if is_withheld {
            "[rating sealed]".into()
        } else {
            rating(part)
        };
        page.lines
            .push(format!("\n{number}. {}  {rating}", visible(&summary)));
        if is_withheld {
            page.say(
                "Only the approver sees this effect: it, or an earlier one, involves a file that \
                 not everyone may read.",
            );
        } else if audience == Audience::Dashboard {
            let has_private_values = summary != part.summary;
            let quotes = if has_private_values {
                Quotes::None
            } else {
                Quotes::Masked
            };
            page.lines.extend(masked(part, quotes));
        } else {
            page.part(part);
        }
    }
    page.lines.join("\n")
}

/// Such as `[high risk] [runs code]`.
fn rating(part: &Part) -> String {
    let mut rating = format!("[{} risk]", part.risk);
    for tag in part.tags() {
        rating += &format!(" [{tag}]");
    }
    rating
}

/// The lines of the approver's preview, without any file's content or private value.
pub(crate) fn outline(parts: &[Part]) -> Vec<String> {
    let mut lines = Vec::new();
    for part in parts {
        lines.push(visible(&part.logged_summary()));
        // What a sealed step would run can give away a value that only root may read.
        if part.sealed {
            continue;
        }
        for line in masked(part, Quotes::None) {
            lines.push(line.trim_start().to_owned());
        }
    }
    lines
}

fn masked(part: &Part, quotes: Quotes) -> Vec<String> {
    let mut page = Page::new(quotes);
    page.part(part);
    for line in page
        .lines
        .iter_mut()
        .filter(|line| !line.starts_with(QUOTE))
    {
        for passage in &part.record.private {
            *line = line.replace(passage, HIDDEN);
        }
        *line = Mask::default().apply(line);
    }
    page.lines
}

/// How `path` differs between two states.
pub(crate) fn difference(path: &str, before: &Node, after: &Node) -> String {
    let mut page = Page::new(Quotes::Whole);
    page.say(format!("{} was {before}, and is {after}", word(path)));
    page.diff(path, before, after);
    page.lines.join("\n")
}

/// How much of a file's content a page shows.
#[derive(Clone, Copy, PartialEq)]
enum Quotes {
    Whole,
    /// Without what looks like a secret.
    Masked,
    None,
}

struct Page {
    lines: Vec<String>,
    quotes: Quotes,
}

impl Page {
    fn new(quotes: Quotes) -> Self {
        Self {
            lines: Vec::new(),
            quotes,
        }
    }

    fn say(&mut self, line: impl AsRef<str>) {
        self.lines.push(format!("   {}", visible(line.as_ref())));
    }

    fn quote(&mut self, text: &str) {
        let text = match self.quotes {
            Quotes::Whole => text,
            Quotes::Masked => &Mask::default().apply_to_output(text),
            Quotes::None => return,
        };
        self.lines.extend(
            text.split_terminator('\n')
                .map(|line| format!("{QUOTE}{}", visible(line))),
        );
    }

    fn part(&mut self, part: &Part) {
        if let Some(problem) = &part.problem {
            self.say(format!(
                "! This step will fail, and so nothing will run: {problem}"
            ));
            self.quote(problem.extra.detail.as_deref().unwrap_or_default());
            return;
        }
        let start = self.lines.len();
        for step in &part.steps {
            self.step(step);
        }
        if self.lines.len() == start && part.warnings.is_empty() {
            self.say("Already so; nothing to do.");
        }
        for Secret { mark, .. } in &part.secrets {
            self.say(format!(
                "The approver types {mark}; the requester never sees it."
            ));
        }
        if part.cuts_access {
            self.say(
                "! This can cut access to the host, so the plan reverts by itself unless a person \
                 confirms it in time.",
            );
        }
        for warning in &part.warnings {
            self.say(format!("! {warning}"));
        }
        if let Some(remark) = &part.record.remark {
            self.say(format!("! Note that {remark}."));
        }
        for sentence in &part.record.remains {
            self.say(format!("! Not taken back: {sentence}."));
        }
    }

    fn step(&mut self, step: &Step) {
        match step {
            Step::Read(step) => self.read(step),
            Step::Run(step) => self.run(step),
            _ if !step.has_effect() => {}
            Step::File(step) => {
                self.file(step);
                self.file_precautions(step);
            }
            Step::Packages(step) => self.say_all(step.describe()),
            Step::Tree(step) => self.say_all(step.describe()),
            Step::Grant(step) => self.say_all(step.describe()),
            Step::Program(step) => {
                for line in step.describe() {
                    match line {
                        Shown::Statement(line) => self.say(line),
                        Shown::Quote(text) => self.quote(&text),
                    }
                }
            }
        }
    }

    fn say_all(&mut self, lines: Vec<String>) {
        for line in lines {
            self.say(line);
        }
    }

    fn file_precautions(&mut self, step: &FileStep) {
        if step.holds_secret {
            self.say(
                "It holds a secret, so only its owner may read it. `mode` and `owner` can say \
                 otherwise.",
            );
        }
        if let Some(command) = step.checker("") {
            let program = command.program.name();
            self.say(format!("Check the new content first, with {program}"));
        }
    }

    fn file(&mut self, step: &FileStep) {
        let path = word(&step.path);
        let (Some(before), Some(after)) = (&step.before, step.after()) else {
            return self.unforeseeable_file(step);
        };
        self.say(match (before, &after) {
            (Node::Absent, _) => format!("Create {path}: {after}"),
            (_, Node::Absent) => format!("Delete {path}: {before}"),
            (Node::File { meta, .. }, Node::File { meta: kept, .. }) if meta == kept => {
                format!("Change {path} ({meta})")
            }
            _ => format!("Change {path}: {before} → {after}"),
        });
        self.diff(&step.path, before, &after);
    }

    fn unforeseeable_file(&mut self, step: &FileStep) {
        let path = word(&step.path);
        match (&step.edit, step.outcome(&Node::Absent)) {
            (Edit::Replace { old, new }, _) => {
                self.say(format!("In {path}, which is not known until an earlier step has run, replace this passage:"));
                for (sign, text) in [('-', old), ('+', new)] {
                    for line in text.split_terminator('\n') {
                        self.quote(&format!("{sign}{line}"));
                    }
                }
            }
            (Edit::Directory(_), Ok(node)) => self.say(format!(
                "Create {path}, unless an earlier step does: {node}"
            )),
            (_, Ok(Node::Absent) | Err(_)) => {
                self.say(format!("Delete {path}, if an earlier step creates it"))
            }
            (_, Ok(node)) => {
                self.say(format!("Create {path}: {node}"));
                self.say("If an earlier step puts a system file there, it is replaced, and keeps any owner or mode not given.");
                self.diff(&step.path, &Node::Absent, &node);
            }
        }
    }

    fn diff(&mut self, path: &str, before: &Node, after: &Node) {
        let old = before.content();
        let new = after.content();
        if old == new || self.quotes == Quotes::None {
            return;
        }
        let name = |node: &Node| {
            if *node == Node::Absent {
                "/dev/null"
            } else {
                path
            }
        };
        // Masked before they are cut into lines, since a private key has many.
        let is_masked = self.quotes == Quotes::Masked;
        let as_text = |bytes| match decode(bytes) {
            text if is_masked => Mask::default().apply_to_output(&text),
            text => text,
        };
        // Old binary content is only noise; new content is always shown, whatever it is.
        let is_binary = |bytes: &[u8]| bytes.contains(&0);
        if is_binary(old) {
            self.say("Its present content is binary and is not shown.");
        }
        let old = as_text(if is_binary(old) { &[] } else { old });
        let new = as_text(new);
        // Split at "\n" alone: a lone "\r" is content that must be shown, not a line end.
        let old: Vec<_> = old.split_inclusive('\n').collect();
        let new: Vec<_> = new.split_inclusive('\n').collect();
        // Past the time limit the diff is still correct, only longer than it need be.
        let diff = TextDiff::configure()
            .timeout(Duration::from_millis(250))
            .diff_slices(&old, &new);
        self.quote(&format!("--- {}\n+++ {}", name(before), name(after)));
        for hunk in diff.unified_diff().iter_hunks() {
            self.quote(&hunk.header().to_string());
            for change in hunk.iter_changes() {
                self.quote(&format!("{}{}", change.tag(), change.value()));
                if !change.value().ends_with('\n') {
                    self.quote("\\ No newline at end of file");
                }
            }
        }
    }

    fn run(&mut self, step: &Run) {
        if step.is_check {
            self.say(format!("Check with: {}", step.command));
        } else if step.has_effect() {
            let command = &step.command;
            self.say(match &step.only_if {
                Some((fact, value)) => format!("Run if {} is then {value}: {command}", fact.label),
                None => format!("Run: {command}"),
            });
            self.quote(&step.shown_input());
            if step.ufw_place().is_some() {
                self.say("It is run for IPv4 and IPv6 apart, with the numbers that then give the rule its old place.");
            }
        }
        for change in &step.changes {
            let label = &change.fact.label;
            let after = &change.after;
            self.say(match &change.before {
                None => format!("{label}: not known until an earlier step has run → {after}"),
                Some(_) if !step.has_effect() => format!("{label}: already {after}"),
                Some(before) => format!("{label}: {before} → {after}"),
            });
        }
        if step.has_effect()
            && let Some(loses) = &step.loses
        {
            let verdict = if step.undo == Undo::Impossible {
                "Cannot be undone"
            } else {
                "Cannot be fully undone"
            };
            self.say(format!("! {verdict}: {loses}"));
        }
    }

    fn read(&mut self, step: &ReadStep) {
        self.say(match (step.is_check, step.rights) {
            (true, _) => "Check this, and roll the plan back if it fails.",
            (false, Rights::Caller) => {
                "Read this with the requester's own rights, and hand over the result."
            }
            (false, Rights::Root) => "Read this as root, and hand over the result.",
        });
    }
}
