//! grubby, which keeps the parameters in each kernel's boot entry on Fedora and Red Hat's systems.

use super::parameter::{Request, name_of};
use super::words;
use crate::actions::prelude::*;

/// Only root can read the entries.
const ENTRIES: &str = "/boot/loader/entries";

#[derive(Serialize, Deserialize)]
struct Entry {
    kernel: String,
    parameters: Vec<String>,
}

pub fn next_boot(host: &dyn Host) -> Result<Vec<String>> {
    Ok(entries(host, "DEFAULT")?.swap_remove(0).parameters)
}

pub fn change(plan: &mut Draft, request: Request) -> Result<()> {
    plan.depends_on(ENTRIES);
    // The default entry comes first.
    let mut all: Vec<Entry> = match plan.assumed(&forecast()) {
        Some(json) => serde_json::from_str(json).expect("an earlier step wrote it"),
        None => {
            let mut all = entries(plan.host(), "DEFAULT")?;
            all.extend(entries(plan.host(), "ALL")?);
            all
        }
    };
    if all
        .iter()
        .all(|entry| request.unmet_in(&entry.parameters).is_none())
    {
        return Ok(());
    }

    let is_affected = |word: &String| {
        request
            .parameters()
            .iter()
            .any(|it| it.name() == name_of(word))
    };
    let affected = |entry: &Entry| -> Vec<String> {
        entry
            .parameters
            .iter()
            .filter(|word| is_affected(word))
            .cloned()
            .collect()
    };
    let old = affected(&all[0]);
    let mut new = old.clone();
    new.retain(|word| !request.drops(word));
    new.extend(request.lacking_in(&old).iter().map(ToString::to_string));

    // grubby replaces all values of a name, so each command names all that are to stay.
    let mut names: Vec<_> = all.iter().flat_map(affected).chain(new.clone()).collect();
    for word in &mut names {
        word.truncate(word.find('=').unwrap_or(word.len()));
    }
    names.sort();
    names.dedup();
    let update = |kernel: &str, parameters: &[String]| {
        Program::Grubby
            .with([format!("--update-kernel={kernel}")])
            .option("--remove-args", Some(names.join(" ")))
            .option(
                "--args",
                (!parameters.is_empty()).then(|| parameters.join(" ")),
            )
    };
    let mut step = Run::new(update("ALL", &new)).undone_by(update("ALL", &old));
    for entry in all.iter().filter(|entry| affected(entry) != old) {
        step = step.undo_also(Run::new(update(&entry.kernel, &affected(entry))));
    }

    for entry in &mut all {
        entry.parameters.retain(|word| !is_affected(word));
        entry.parameters.extend(new.clone());
    }
    plan.assume(forecast(), json!(all).to_string());
    plan.run(step)
}

/// At least one.
fn entries(host: &dyn Host, kernel: &str) -> Result<Vec<Entry>> {
    let report = host
        .query(&Program::Grubby.with([format!("--info={kernel}")]))?
        .text()?;
    let mut entries: Vec<Entry> = Vec::new();
    for (key, value) in report.lines().filter_map(|line| line.split_once('=')) {
        let unquoted = value
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'));
        let value = unquoted.unwrap_or(value);
        match (key, entries.last_mut()) {
            ("kernel", _) => entries.push(Entry {
                kernel: value.into(),
                parameters: Vec::new(),
            }),
            ("args", Some(entry)) => entry.parameters = words(value),
            _ => {}
        }
    }
    if entries.is_empty() {
        return Err(Program::Grubby
            .unexpected_report("see whether a kernel is installed; only root can list them"));
    }
    Ok(entries)
}

/// It is never observed.
fn forecast() -> Fact {
    Fact::output("the boot entries", Program::Test.with(["grubby"]), "")
}
