//! What `userdel` and `groupdel` take away besides the record that `useradd` and `groupadd` bring back.

use crate::actions::prelude::*;

const GSHADOW: &str = "/etc/gshadow";
const NOT_SET: &str = "not set";

/// The steps that give a user who was made again their password ageing, subordinate ids and rights over groups.
pub fn of_user(plan: &mut Draft, name: &str) -> Result<Vec<Run>> {
    let host = plan.host();
    let mut steps = vec![ageing(host, name)?];
    for (file, option) in [
        ("/etc/subuid", "--add-subuids"),
        ("/etc/subgid", "--add-subgids"),
    ] {
        for line in host.text(file).unwrap_or_default().lines() {
            let [owner, first, count] = line.split(':').collect::<Vec<_>>()[..] else {
                continue;
            };
            let (Ok(first), Ok(count @ 1..)) = (first.parse::<u32>(), count.parse::<u32>()) else {
                continue;
            };
            if owner == name {
                let range = format!("{first}-{}", first.saturating_add(count - 1));
                let has_range = Program::Grep.with([
                    "--quiet",
                    "--fixed-strings",
                    "--line-regexp",
                    "--",
                    line,
                    file,
                ]);
                let fact = Fact::succeeds(
                    format!("the ids {range} in {file}"),
                    has_range,
                    "present",
                    "absent",
                );
                steps.push(
                    Run::new(Program::Usermod.with([option, &range, name])).sets(fact, "present"),
                );
            }
        }
    }
    plan.depends_on(GSHADOW);
    for (group, administrators) in administrators(host)? {
        if administrators
            .split(',')
            .any(|administrator| administrator == name)
        {
            steps.push(appointing(&group, &administrators));
        }
    }
    Ok(steps)
}

/// The steps that give a group which was made again its administrators, and its `members` in /etc/gshadow too.
pub fn of_group(plan: &mut Draft, name: &str, members: &[&str]) -> Result<Vec<Run>> {
    plan.depends_on(GSHADOW);
    let mut steps = Vec::new();
    let record = Program::Getent.with(["gshadow", name]);
    // `groupadd --users` writes them to /etc/group alone.
    if !members.is_empty() && plan.host().query(&record)?.succeeded() {
        let members = members.join(",");
        let fact = Fact::field(
            format!("the members of {name} in {GSHADOW}"),
            record,
            3,
            "none",
        );
        steps.push(
            Run::new(Program::Gpasswd.with(["--members", &members, name])).sets(fact, members),
        );
    }
    for (group, administrators) in administrators(plan.host())? {
        if group == name {
            steps.push(appointing(name, &administrators));
        }
    }
    Ok(steps)
}

fn ageing(host: &dyn Host, name: &str) -> Result<Run> {
    const FIELDS: [(usize, &str, &str); 5] = [
        (2, "--lastday", "the day of the last change"),
        (3, "--mindays", "the least age"),
        (4, "--maxdays", "the greatest age"),
        (5, "--warndays", "the days of warning"),
        (6, "--inactive", "the days of grace"),
    ];
    let mut step = Run::new(Program::Chage.with::<&str>([]));
    for (index, option, meaning) in FIELDS {
        let fact = Fact::field(
            format!("{meaning} of {name}'s password"),
            Program::Getent.with(["shadow", name]),
            index,
            NOT_SET,
        );
        let value = fact.observe(host)?;
        step.command = step
            .command
            .option(option, Some(if value == NOT_SET { "-1" } else { &value }));
        step = step.sets(fact, value);
    }
    step.command = step.command.arg(name);
    Ok(step)
}

/// Each group that has administrators, with them, separated by commas.
fn administrators(host: &dyn Host) -> Result<Vec<(String, String)>> {
    let record = |line: &str| match line.split(':').collect::<Vec<_>>()[..] {
        [group, _, administrators, _] if !administrators.is_empty() => {
            Some((group.into(), administrators.into()))
        }
        _ => None,
    };
    Ok(host
        .query(&Program::Getent.with(["gshadow"]))?
        .stdout
        .lines()
        .filter_map(record)
        .collect())
}

fn appointing(group: &str, administrators: &str) -> Run {
    let fact = Fact::field(
        format!("the administrators of {group}"),
        Program::Getent.with(["gshadow", group]),
        2,
        "none",
    );
    Run::new(Program::Gpasswd.with(["--administrators", administrators, group]))
        .sets(fact, administrators)
}
