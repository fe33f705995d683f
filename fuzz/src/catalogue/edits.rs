//! What must hold for the files that an action edits.

use sysknife_base::{ActionCall, text};
use sysknife_catalogue::step::FileStep;
use sysknife_catalogue::{Plan, Step};

use super::host::TextHost;

/// These say what to do rather than how a file is to be, so doing them twice is not doing them once.
const REPEATABLE: [&str; 1] = ["file.replace"];

pub fn check(call: &ActionCall, plan: &Plan, host: &TextHost) {
    let mut edited = host.clone();
    let mut has_edited = false;
    for step in edits_of(plan) {
        let (Some(before), Some(after)) = (&step.before, step.after()) else {
            return;
        };
        assert_keeps_other_lines(
            call,
            &text::decode(before.content()),
            &text::decode(after.content()),
        );
        edited.put(&step.path, after);
        has_edited = true;
    }
    if !has_edited || REPEATABLE.contains(&call.action.as_str()) {
        return;
    }
    // The programs still answer as before the edit, so a refusal proves nothing.
    let Ok(again) = Plan::of_calls(std::slice::from_ref(call), &edited) else {
        return;
    };
    if let Some(step) = edits_of(&again).next()
        && !edited.is_exhausted()
    {
        let once = step
            .before
            .as_ref()
            .map(|node| text::decode(node.content()));
        let twice = step.after().map(|node| text::decode(node.content()));
        panic!(
            "a second {} changes {} again, from {once:?} to {twice:?}",
            call.action, step.path
        );
    }
}

fn edits_of(plan: &Plan) -> impl Iterator<Item = &FileStep> {
    plan.steps().filter_map(|step| match step {
        Step::File(step) if step.has_effect() => Some(step),
        _ => None,
    })
}

/// Each line that does not mention what the action is about must still be there, byte for byte and in its order.
fn assert_keeps_other_lines(call: &ActionCall, old: &str, new: &str) {
    let argument = |name: &str| call.args.get(name).and_then(|value| value.as_str());
    let subject = match call.action.as_str() {
        "mount.add" | "swap.add" | "ssh_key.add" => None,
        "file.set_line" => argument("key"),
        "dns.set_host" | "dns.remove_host" => {
            argument("name").map(|name| name.trim_end_matches('.'))
        }
        "ssh_key.remove" => Some("AAAA"),
        "package.hold" | "package.unhold" => Some("IgnorePkg"),
        _ => return,
    };
    let subject = subject.map(str::to_ascii_lowercase);
    let mut new_lines = lines_of(new);
    for line in lines_of(old) {
        if !subject
            .as_ref()
            .is_some_and(|subject| line.to_ascii_lowercase().contains(subject))
        {
            // A last line may gain its end.
            let is_it =
                |other: &str| other == line || !line.ends_with('\n') && other.starts_with(line);
            assert!(
                new_lines.any(is_it),
                "{line:?} is lost from {old:?} in {new:?}"
            );
        } else if call.action == "file.set_line" && line.contains(['"', '\'', '\\']) {
            // The old value may go on over any of the following lines.
            return;
        }
    }
}

fn lines_of(file: &str) -> impl Iterator<Item = &str> {
    file.strip_prefix('\u{feff}')
        .unwrap_or(file)
        .split_inclusive('\n')
}
