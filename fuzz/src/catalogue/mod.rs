//! The actions, on a host whose files and programs say anything. The first line is the request: one or more calls, each
//! an action's name and, unless its example will do, its arguments. The rest is the `host`.

mod edits;
#[cfg(test)]
mod findings;
mod host;

use sysknife_base::{ActionCall, Refusal, Result, text};
use sysknife_catalogue::checker::Faults;
use sysknife_catalogue::privacy::Mask;
use sysknife_catalogue::step::unit_start;
use sysknife_catalogue::{Action, Audience, Goal, Host, Kind, Plan, Program, Step, actions};

use self::host::{SECTION, TextHost};
use crate::{TOKEN, listed};

const SEEDS: [&str; 7] = [
    include_str!("../../seeds/catalogue/access.txt"),
    include_str!("../../seeds/catalogue/disks.txt"),
    include_str!("../../seeds/catalogue/files.txt"),
    include_str!("../../seeds/catalogue/firewalls.txt"),
    include_str!("../../seeds/catalogue/network.txt"),
    include_str!("../../seeds/catalogue/packages.txt"),
    include_str!("../../seeds/catalogue/system.txt"),
];
const NEXT_CALL: &str = " && ";
const MAX_CALLS: usize = 3;

/// A seed in the files starts with any number of requests, and gives one input for each. A request such as `disk.*`
/// stands for each action of that domain, so a new action gets its domain's hosts, or else an empty one.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for seed in SEEDS.into_iter().flat_map(listed) {
        let seed = text::decode(&seed);
        let (requests, sections) = seed.split_once(SECTION).expect("a seed describes a host");
        seeds.extend(
            requests
                .lines()
                .flat_map(expanded)
                .map(|request| format!("{request}{SECTION}{sections}")),
        );
    }
    for action in actions() {
        if !seeds
            .iter()
            .any(|seed| seed.split([' ', '\n']).next() == Some(action.name))
        {
            seeds.push(action.name.into());
        }
    }
    seeds.iter().map(|seed| text::encode(seed)).collect()
}

fn expanded(request: &str) -> Vec<&str> {
    match request.strip_suffix('*') {
        Some(domain) => actions()
            .iter()
            .map(|action| action.name)
            .filter(|name| name.starts_with(domain))
            .collect(),
        None => vec![request],
    }
}

pub fn check(data: &[u8]) {
    let input = text::decode(data);
    let (request, sections) = input.split_once(SECTION).unwrap_or((&input, ""));
    let calls: Option<Vec<_>> = request
        .split(NEXT_CALL)
        .take(MAX_CALLS)
        .map(parse_call)
        .collect();
    let Some(calls) = calls else { return };
    let host = TextHost::parse(sections);

    check_checkers(&host.clone());
    check_mask(&calls, &host);
    for call in &calls {
        check_reports(call, &host.clone());
    }
    check_plan(&calls, &host);
}

fn parse_call(call: &str) -> Option<ActionCall> {
    let (name, args) = call.split_once(' ').unwrap_or((call, ""));
    let action = action_named(name)?;
    let args = if args.is_empty() {
        serde_json::from_value(action.example())
    } else {
        serde_json::from_str(args)
    };
    Some(ActionCall {
        action: name.into(),
        args: args.ok()?,
    })
}

/// `find` would spend its time on suggestions for each mutated name.
fn action_named(name: &str) -> Option<&'static Action> {
    actions().iter().find(|action| action.name == name)
}

/// A check is not run as a step, since it would try again for seconds on end.
fn check_reports(call: &ActionCall, host: &TextHost) {
    let action = action_named(&call.action).unwrap();
    if action.kind() == Kind::Read {
        accepted(action.run_read(&call.args, host));
    } else if let Some(Goal::Unmet(refusal) | Goal::StillGranted(refusal)) =
        accepted(action.goal(&call.args, host))
    {
        assert_explains(&refusal);
    }
}

fn check_plan(calls: &[ActionCall], host: &TextHost) {
    let Some(plan) = accepted(Plan::of_calls(calls, &host.clone())) else {
        return;
    };
    // The daemon stores a plan, plans it again, and runs it only if the two are equal.
    let stored: Plan = serde_json::from_slice(&serde_json::to_vec(&plan).unwrap()).unwrap();
    let fresh = Plan::of_calls(calls, &host.clone()).expect("the same host gives the same answer");
    assert_eq!(stored.drift(&fresh), None, "it could never run");

    let plan = plan.revealed();
    let preview = plan.preview("", Audience::Approver);
    let hidden = preview
        .chars()
        .find(|character| *character != '\n' && text::is_hidden(*character));
    assert_eq!(
        hidden, None,
        "the host's text could deceive the approver: {preview}"
    );

    let worker_host = host.clone();
    for step in plan.steps() {
        read_back(step, &worker_host);
    }
    if let [call] = calls {
        edits::check(call, &plan, host);
    }
}

/// What the worker parses around a step.
fn read_back(step: &Step, host: &TextHost) {
    match step {
        Step::Run(run) => {
            if let Some(unit) = unit_start::unit_of(run) {
                accepted(unit_start::observe(host, unit));
            }
            if let Some(place) = &run.extra.ufw_place {
                accepted(place.restore(host, &|_command| Ok(())));
            }
        }
        Step::Packages(packages) => {
            let manager = packages.manager;
            let Some(before) = accepted(manager.inventory(host)) else {
                return;
            };
            if let Some(way_back) = before.way_back(&before.after(&packages.moves), manager) {
                for stage in manager.stages(&way_back) {
                    accepted(manager.command(host, &stage));
                }
            }
        }
        Step::File(_) | Step::Tree(_) | Step::Read(_) | Step::Program(_) | Step::Grant(_) => {}
    }
}

fn check_checkers(host: &TextHost) {
    let fstab = host.text("/etc/fstab").unwrap_or_default();
    for program in [
        Program::Findmnt,
        Program::Logrotate,
        Program::Nginx,
        Program::Sshd,
        Program::Visudo,
    ] {
        let Ok(mut output) = host.query(&program.with(["--check"])) else {
            continue;
        };
        let faults = Faults::of(&output, &fstab);
        // Only findmnt has complaints that are excused: those of an absent disk with `nofail`.
        assert!(
            output.succeeded() == faults.is_empty() || program == Program::Findmnt,
            "{output:?}"
        );
        assert_eq!(faults.adds_to(&Faults::default()), !faults.is_empty());

        output.code = None;
        let is_tolerated = !Faults::of(&output, &fstab).adds_to(&faults);
        assert!(
            !is_tolerated || program == Program::Findmnt,
            "a checker that was killed passed the file"
        );
    }
}

fn check_mask(calls: &[ActionCall], host: &TextHost) {
    let Some((_, content)) = host.files().next() else {
        return;
    };
    let content = String::from_utf8_lossy(content);
    let masked = Mask::of_calls(calls).apply(&format!("{content}\n{TOKEN}"));
    assert!(
        !masked.ends_with(TOKEN),
        "the text before a token hid it from the mask"
    );
}

fn accepted<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(assert_explains).ok()
}

fn assert_explains(refusal: &Refusal) {
    assert!(
        !refusal.error.is_empty() && !refusal.hint.is_empty(),
        "{refusal:?}"
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_seed_is_a_valid_request_that_passes() {
        // scripts/fuzz would cut a longer one short.
        const MAX_BYTES: usize = 4096;
        for seed in seeds() {
            let input = text::decode(&seed);
            let request = input.lines().next().unwrap();
            assert!(seed.len() <= MAX_BYTES, "{request}");
            for call in request.split(NEXT_CALL) {
                let call = parse_call(call).expect(request);
                action_named(&call.action)
                    .unwrap()
                    .validate(&call.args)
                    .expect(request);
            }
            check(&seed);
        }
    }
}
