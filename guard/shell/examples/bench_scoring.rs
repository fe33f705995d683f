//! The time to score a command, beside the time to only parse it. Takes files of JSON Lines with a `command`;
//! without any, it uses the rules' own examples.

use std::hint::black_box;
use std::time::Instant;
use std::{env, fs};

use sysknife_shell::{Surroundings, assess, built_in, is_valid};

fn main() {
    let mut commands = Vec::new();
    for file in env::args().skip(1) {
        let command = |line| {
            serde_json::from_str::<serde_json::Value>(line).unwrap()["command"]
                .as_str()
                .unwrap()
                .to_owned()
        };
        commands.extend(fs::read_to_string(file).unwrap().lines().map(command));
    }
    if commands.is_empty() {
        let rules = built_in()
            .into_iter()
            .filter(|rule| rule.id != "guard.limit");
        commands.extend(rules.flat_map(|rule| [rule.matches, rule.spares].concat()));
    }
    let project = "/home/dev/project";
    let around = Surroundings {
        cwd: project,
        home: "/home/dev",
        project: Some(project),
        ..Surroundings::default()
    };
    let score = |command: &str| assess(command, &around).score;

    println!("{} commands", commands.len());
    println!(
        "parse a command: {:.2} µs",
        microseconds(&commands, 200, is_valid)
    );
    println!(
        "score a command: {:.2} µs",
        microseconds(&commands, 200, score)
    );
    for lines in [4_500, 45_000] {
        let script = ["grep -rn word src | head\n".repeat(lines)];
        println!(
            "score {} kB of commands: {:.1} ms",
            script[0].len() / 1000,
            microseconds(&script, 5, score) / 1e3
        );
    }
    println!(
        "refuse 100,000 levels of nesting: {:.1} ms",
        microseconds(&["$(".repeat(100_000)], 5, score) / 1e3
    );
}

/// The mean over `commands`, in the median pass.
fn microseconds<T>(commands: &[String], passes: usize, work: impl Fn(&str) -> T) -> f64 {
    let pass = |_| {
        let start = Instant::now();
        for command in commands {
            black_box(work(black_box(command)));
        }
        start.elapsed()
    };
    let mut times: Vec<_> = (0..passes).map(pass).collect();
    times.sort();
    times[passes / 2].as_secs_f64() * 1e6 / commands.len() as f64
}
