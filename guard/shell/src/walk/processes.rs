//! Which processes a command would end, as far as its words tell.

use super::Walk;
use super::program::Invocation;
use crate::loss::Processes;
use crate::place::file_name;
use crate::value::{Taint, Value, has_unknown};

const MAX_SOURCES: usize = 16;

impl Walk<'_> {
    /// None if that is not known.
    pub(super) fn ended_processes(&self, call: &Invocation) -> Option<Vec<Processes>> {
        if file_name(&call.words[0].text) != "kill" {
            return chosen_by(call);
        }
        // After the signal, a negative number stands for a whole group.
        if call.arguments.flags.len() > 1 {
            return None;
        }
        let mut ended = Vec::new();
        for operand in &call.arguments.operands {
            let word = operand.word;
            let is_listed = word.taint.has(Taint::PROCESS_IDS) && word.text.chars().count() == 1;
            match word.text.parse() {
                Ok(id @ 1..) => ended.push(Processes::Id(id)),
                _ if is_listed => ended.extend_from_slice(&self.process_sources),
                _ => return None,
            }
        }
        (!ended.is_empty()).then_some(ended)
    }

    /// The output of a program that prints the ids of processes.
    pub(super) fn process_ids(&mut self, call: &Invocation) -> Value {
        self.listing_of(chosen_by(call).unwrap_or_default())
    }

    /// The content of a file, if its name says that it holds the ids of processes.
    pub(super) fn process_ids_in(&mut self, path: &str) -> Option<Value> {
        let is_named_so = file_name(path)
            .split(['.', '-', '_'])
            .any(|part| matches!(part, "pid" | "pidfile" | "pids"));
        (is_named_so && !has_unknown(path))
            .then(|| self.listing_of(vec![Processes::InFile(path.into())]))
    }

    fn listing_of(&mut self, sources: Vec<Processes>) -> Value {
        if sources.is_empty() || self.process_sources.len() + sources.len() > MAX_SOURCES {
            return Value::unknown(Taint::default());
        }
        self.process_sources.extend(sources);
        Value::unknown(Taint::PROCESS_IDS)
    }
}

/// For a program that finds processes by name or by port.
fn chosen_by(call: &Invocation) -> Option<Vec<Processes>> {
    let arguments: Vec<_> = call.words[1..].iter().map(|word| &*word.text).collect();
    if arguments.iter().any(|argument| has_unknown(argument)) {
        return None;
    }
    let operands = || {
        call.arguments
            .operands
            .iter()
            .map(|operand| &*operand.word.text)
    };
    let program = file_name(&call.words[0].text);
    let chosen: Vec<_> = match program.split('@').next()? {
        "pkill" | "pgrep" => vec![Processes::Matching(selecting(&arguments)?)],
        "killall" | "pidof"
            if arguments
                .iter()
                .all(|argument| is_plain_for_killall(argument)) =>
        {
            operands()
                // The kernel keeps 15 bytes of a name.
                .map(|name| sysknife_base::text::prefix(name, 15))
                .map(|name| Processes::Matching(vec!["-x".into(), "--".into(), name.into()]))
                .collect()
        }
        "fuser" => {
            ports(operands().map(|operand| operand.strip_suffix("/tcp").unwrap_or_default()))?
        }
        "kill-port" => ports(operands().flat_map(|operand| operand.split(',')))?,
        "lsof" => {
            let only_narrows = call
                .arguments
                .flags
                .iter()
                .all(|flag| "t i n P s".contains(flag.name));
            if !only_narrows || operands().next().is_some() {
                return None;
            }
            let addresses = call
                .arguments
                .values("-i")
                .map(|(_, address)| address.rsplit(':').next());
            ports(addresses.flatten().flat_map(|list| list.split(',')))?
        }
        _ => return None,
    };
    (!chosen.is_empty()).then_some(chosen)
}

fn ports<'a>(numbers: impl Iterator<Item = &'a str>) -> Option<Vec<Processes>> {
    numbers
        .map(|number| number.parse().ok().map(Processes::OnPort))
        .collect()
}

/// The arguments of `pkill` as `pgrep` takes them. None if one of them is not understood.
fn selecting(arguments: &[&str]) -> Option<Vec<String>> {
    let mut selecting = Vec::new();
    for argument in arguments.iter().filter(|argument| !is_signal(argument)) {
        let is_understood = match argument.strip_prefix('-') {
            None | Some("-" | "-full" | "-exact" | "-newest" | "-oldest") => true,
            Some(letters) => letters.chars().all(|letter| "finox".contains(letter)),
        };
        if !is_understood {
            return None;
        }
        selecting.push(argument.to_string());
    }
    Some(selecting)
}

fn is_plain_for_killall(argument: &str) -> bool {
    !argument.starts_with('-') && !argument.contains('/') || is_signal(argument) || argument == "-q"
}

fn is_signal(argument: &str) -> bool {
    argument.strip_prefix('-').is_some_and(|signal| {
        let name = signal.trim_start_matches("SIG");
        signal.parse::<u8>().is_ok() || ["TERM", "KILL", "INT", "HUP", "QUIT"].contains(&name)
    })
}
