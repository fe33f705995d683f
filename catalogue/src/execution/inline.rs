//! Recognising a command that carries its own code, such as `sh -c TEXT`, or `python3` with a program as its input.
//!
//! Any program may be a wrapper, as `podman exec` and `nsenter` are, so an interpreter is looked for at every word. No list of
//! interpreters is complete. This keeps commands easy to read, and the approval is what guards root.

use super::{SHELLS, name_of};

/// How a program is given code.
struct Interpreter {
    names: &'static [&'static str],
    /// Short options whose value is code.
    code_letters: &'static str,
    /// Other short options that take a value.
    valued_letters: &'static str,
    /// Long options and subcommands whose value is code, in lower case.
    code_words: &'static [&'static str],
    first_operand: Operand,
}

#[derive(Clone, Copy, PartialEq)]
enum Operand {
    /// A script, which gets the remaining words and the input.
    Script,
    /// The code itself, unless `-f` has named a script.
    Code,
    /// Anything else. Options may follow, and the input is code.
    Other,
}

const fn interpreter(
    names: &'static [&'static str],
    code_letters: &'static str,
    valued_letters: &'static str,
    code_words: &'static [&'static str],
    first_operand: Operand,
) -> Interpreter {
    Interpreter {
        names,
        code_letters,
        valued_letters,
        code_words,
        first_operand,
    }
}

const OTHER_SHELLS: [&str; 9] = [
    "rbash", "mksh", "lksh", "yash", "posh", "hush", "nu", "elvish", "xonsh",
];
const INTERPRETERS: [Interpreter; 20] = [
    interpreter(
        &SHELLS,
        "c",
        "oO",
        &["--command", "--init-command"],
        Operand::Script,
    ),
    interpreter(&OTHER_SHELLS, "c", "oO", &["--commands"], Operand::Script),
    interpreter(
        &["python", "pypy", "ipython", "micropython"],
        "c",
        "mWX",
        &[],
        Operand::Script,
    ),
    interpreter(&["perl"], "eE", "IMmixF", &[], Operand::Script),
    interpreter(&["ruby", "jruby"], "e", "IrCEF", &[], Operand::Script),
    interpreter(
        &["node", "nodejs", "bun", "deno", "tsx", "ts-node", "qjs"],
        "ep",
        "r",
        &["--eval", "--print", "eval"],
        Operand::Script,
    ),
    interpreter(
        &["php"],
        "rBRE",
        "cdz",
        &[
            "--run",
            "--process-begin",
            "--process-code",
            "--process-end",
        ],
        Operand::Script,
    ),
    interpreter(
        &[
            "lua", "luajit", "groovy", "scala", "elixir", "racket", "Rscript", "R",
        ],
        "e",
        "l",
        &["--eval"],
        Operand::Script,
    ),
    interpreter(
        &["julia"],
        "eE",
        "",
        &["--eval", "--print"],
        Operand::Script,
    ),
    interpreter(
        &["tclsh", "wish", "expect", "guile", "irb", "jshell"],
        "c",
        "",
        &[],
        Operand::Script,
    ),
    interpreter(
        &["pwsh"],
        "",
        "",
        &["-c", "-command", "-e", "-ec", "-encodedcommand", "-cwa"],
        Operand::Script,
    ),
    interpreter(
        &["awk", "gawk", "mawk", "nawk"],
        "e",
        "fFv",
        &["--source"],
        Operand::Code,
    ),
    interpreter(&["sed"], "e", "fil", &["--expression"], Operand::Code),
    interpreter(&["watch", "parallel"], "", "nj", &[], Operand::Code),
    interpreter(
        &["su", "sg", "script", "newgrp"],
        "c",
        "sgG",
        &["--command", "--session-command"],
        Operand::Other,
    ),
    interpreter(
        &["vi", "vim", "nvim", "view", "ex", "ed"],
        "c",
        "u",
        &["--cmd"],
        Operand::Other,
    ),
    interpreter(
        &["gdb", "erl", "emacs", "sbcl"],
        "",
        "",
        &["-ex", "-iex", "--eval-command", "-eval", "--eval"],
        Operand::Other,
    ),
    interpreter(
        &["make", "gmake"],
        "E",
        "CfIjlW",
        &["--eval"],
        Operand::Other,
    ),
    interpreter(&["at", "batch", "xargs"], "", "", &[], Operand::Other),
    interpreter(&["npx"], "c", "p", &["--call"], Operand::Script),
];
/// With no command of its own, each of these starts a shell, which reads the input.
const SHELL_STARTERS: [&str; 7] = [
    "chroot",
    "nsenter",
    "unshare",
    "runuser",
    "machinectl",
    "ssh",
    "systemd-nspawn",
];
const STANDARD_INPUT: [&str; 4] = ["-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"];
/// Python's modules that run their arguments or their input.
const EVALUATING_MODULES: [&str; 4] = ["timeit", "code", "pdb", "asyncio"];
/// Variables whose value is, or can hold, code.
const CODE_VARIABLES: [&str; 6] = [
    "BASH_ENV=",
    "BASH_FUNC_",
    "PERL5OPT=",
    "PERL5DB=",
    "NODE_OPTIONS=",
    "RUBYOPT=",
];
/// Within an argument or the input, these hand text to a shell.
const SHELL_ESCAPES: [&str; 5] = [
    "--checkpoint-action=exec",
    "--to-command",
    "data:text/javascript",
    "\\!",
    ".shell ",
];

/// What in `command` and its `input` is inline code, in words for an error.
pub fn find(command: &[String], input: &str) -> Option<String> {
    let words: Vec<_> = command.iter().map(String::as_str).collect();
    if let Some(found) = in_words(&words, !input.trim().is_empty()) {
        return Some(found);
    }
    for text in words.iter().copied().chain(input.lines()) {
        let is_escape = |escape: &&&str| {
            text.trim_start().starts_with(**escape)
                || !escape.starts_with(['.', '\\']) && text.contains(**escape)
        };
        if let Some(escape) = SHELL_ESCAPES.iter().find(is_escape) {
            return Some(format!("`{}`", escape.trim_end()));
        }
    }
    // A whole command within one word, as in `--property=ExecStart=sh -c …`.
    words
        .iter()
        .filter(|word| word.contains(' '))
        .find_map(|word| {
            let pieces: Vec<_> = word
                .split([' ', '\t', '=', '!', '"', '\''])
                .filter(|piece| !piece.is_empty())
                .collect();
            (0..pieces.len()).find_map(|at| {
                let interpreter = interpreter_named(pieces[at])
                    .filter(|found| found.first_operand == Operand::Script)?;
                interpreter.inline_code(pieces[at], &pieces[at + 1..], false)
            })
        })
}

fn in_words(words: &[&str], has_input: bool) -> Option<String> {
    for (at, word) in words.iter().enumerate() {
        let name = name_of(word);
        let rest = &words[at + 1..];
        // Such a short name is more often an ordinary word, unless it stands where a program does.
        let is_program = at == 0
            || word.contains('/')
            || words[..at].iter().any(|earlier| super::is_wrapper(earlier));
        if let Some(interpreter) = interpreter_named(word)
            && (is_program || interpreter.first_operand == Operand::Script || name.ends_with("awk"))
            && let Some(found) = interpreter.inline_code(name, rest, has_input)
        {
            return Some(found);
        }
        if let Some(option) = option_for_a_shell(name, rest).filter(|_| is_program) {
            return Some(format!("`{name} {option}`"));
        }
        if has_input && is_program && SHELL_STARTERS.contains(&name) && !names_a_command(name, rest)
        {
            return Some(format!("the input of {name}, which a shell would read"));
        }
        if let Some(variable) = CODE_VARIABLES
            .iter()
            .find(|variable| word.starts_with(**variable))
        {
            return Some(format!("the variable {}", variable.trim_end_matches('=')));
        }
    }
    None
}

fn interpreter_named(word: &str) -> Option<&'static Interpreter> {
    let name = name_of(word);
    // Debian has `vim.basic`, and builds such as `python3.11-dbg` and `bash-static`.
    let stem = name_of(name.split(['-', '.']).next().unwrap_or(name));
    let is_variant = [".basic", ".tiny", ".gtk", "-dbg", "-static", "-cgi"]
        .iter()
        .any(|ending| name.ends_with(ending));
    INTERPRETERS.iter().find(|interpreter| {
        interpreter
            .names
            .contains(&if is_variant { stem } else { name })
    })
}

/// The option by which a wrapper hands a string to a shell, or splits one itself.
fn option_for_a_shell<'w>(name: &str, arguments: &[&'w str]) -> Option<&'w str> {
    let (letters, long): (&str, &[&str]) = match name {
        "flock" | "runuser" => ("c", &["--command", "--session-command"]),
        "env" => ("S", &["--split-string"]),
        "sudo" | "doas" => ("si", &["--shell", "--login"]),
        "systemd-run" => ("S", &["--shell"]),
        "sg" => return arguments.get(1).map(|_| "GROUP COMMAND"),
        _ => return None,
    };
    let mut operands = 0;
    let mut follows_option = false;
    for word in arguments.iter().take_while(|word| **word != "--") {
        let is_short = word.starts_with('-') && !word.starts_with("--");
        let flags = word.split(['u', 'g']).next().unwrap_or(word);
        if is_short && flags.contains(|letter| letters.contains(letter))
            || long.iter().any(|option| word.starts_with(option))
        {
            return Some(word.split([' ', '=']).next().unwrap_or(word));
        }
        operands += usize::from(!word.starts_with('-') && !word.contains('=') && !follows_option);
        follows_option = ["-u", "-g", "-w", "-C", "-p", "--user"].contains(word);
        // The wrapped command has begun. flock and runuser name a file or a user before it.
        let is_named_first = name == "flock" || name == "runuser" && !arguments.contains(&"-u");
        if operands > usize::from(is_named_first) {
            break;
        }
    }
    None
}

fn names_a_command(starter: &str, arguments: &[&str]) -> bool {
    let is_place_first =
        !matches!(starter, "unshare" | "nsenter" | "systemd-nspawn") && !arguments.contains(&"-u");
    let is_operand =
        |word: &&&str| !word.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    let values =
        usize::from(starter == "runuser" && !is_place_first) + usize::from(starter == "machinectl");
    arguments.iter().filter(is_operand).count() > usize::from(is_place_first) + values
}

impl Interpreter {
    fn inline_code(&self, name: &str, arguments: &[&str], has_input: bool) -> Option<String> {
        let is_shell = SHELLS.contains(&name) || OTHER_SHELLS.contains(&name);
        let mut has_script = false;
        let mut reads_input = false;
        let mut words = arguments.iter().copied();
        while let Some(word) = words.next() {
            let option = word.split('=').next().unwrap_or(word).to_ascii_lowercase();
            if self.code_words.contains(&&*option) {
                return Some(format!("`{name} {option}`"));
            }
            if STANDARD_INPUT.contains(&word) {
                reads_input = true;
            } else if word.starts_with("--") {
                has_script |= option == "--file";
                // Whether a long option takes a value is not known, so a later option may still be the interpreter's.
                if !word.contains('=')
                    && words
                        .clone()
                        .nth(1)
                        .is_some_and(|after| after.starts_with('-'))
                    && !words
                        .clone()
                        .next()
                        .is_some_and(|next| next.starts_with('-') || super::has_code_ending(next))
                {
                    words.next();
                }
            } else if let Some(letters) = word
                .strip_prefix('-')
                .or(word.strip_prefix('+').filter(|_| is_shell))
            {
                let flags = letters
                    .split(|letter| self.valued_letters.contains(letter))
                    .next()
                    .unwrap_or_default();
                if let Some(letter) = flags
                    .chars()
                    .find(|letter| self.code_letters.contains(*letter))
                {
                    return Some(format!("`{name} -{letter}`"));
                }
                reads_input |= flags.contains('i') || is_shell && flags.contains('s');
                let mut rest = letters[flags.len()..].chars();
                let Some(letter) = rest.next() else { continue };
                let is_always_attached = name == "perl" || name == "sed" && letter == 'i';
                let value = match rest.as_str() {
                    "" if !is_always_attached => words.next().unwrap_or_default(),
                    attached => attached,
                };
                let is_module_name = value.chars().all(|character| {
                    character.is_ascii_alphanumeric() || "_:=,.-".contains(character)
                });
                match letter {
                    'M' | 'm' if !is_module_name || EVALUATING_MODULES.contains(&value) => {
                        return Some(format!("`{name} -{letter}`"));
                    }
                    'm' if name != "perl" => {
                        return (has_input && reads_input).then(|| format!("the input of {name}"));
                    }
                    'f' if STANDARD_INPUT.contains(&value) => reads_input = true,
                    'f' => has_script = true,
                    _ => {}
                }
            } else {
                match self.first_operand {
                    Operand::Code if !has_script && !reads_input => {
                        return Some(format!("the argument of {name}"));
                    }
                    Operand::Script => {
                        has_script = true;
                        break;
                    }
                    Operand::Code | Operand::Other => {}
                }
            }
        }
        (has_input && (reads_input || !has_script)).then(|| format!("the input of {name}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `~` stands for a blank within a word.
    fn has_inline_code(command: &str, input: &str) -> bool {
        let words: Vec<_> = command
            .split(' ')
            .map(|word| word.replace('~', " "))
            .collect();
        find(&words, input).is_some()
    }

    #[test]
    fn code_in_an_argument_is_found_behind_any_wrapper() {
        for command in [
            "/bin/sh -c id",
            "/bin/bash -euo pipefail -xc id",
            "/bin/bash --rcfile /a -c id",
            "/bin/bash --norc +x -c id",
            "/usr/bin/python3.11 -W ignore -Icprint(1)",
            "/usr/bin/python3 -m timeit f()",
            "/usr/bin/perl -lane print",
            "/usr/bin/perl -Mstrict;system(1) /a.pl",
            "/usr/bin/ruby -r json -e 1",
            "/usr/bin/node --eval=1",
            "/usr/bin/deno eval 1",
            "/usr/bin/php -d a=1 -r 1",
            "/usr/bin/pwsh -Command id",
            "/usr/bin/awk -F : BEGIN{}",
            "/usr/bin/sed -n 1e~id /etc/hosts",
            "/usr/bin/vim.tiny -es /a -c !id",
            "/usr/bin/env A=1 nice -n 5 timeout 9 sh -c id",
            "/usr/bin/env -S sh~-c~id",
            "/usr/bin/env BASH_ENV=$(id) /a.sh",
            "/bin/busybox sh -c id",
            "/usr/bin/podman exec web sh -c id",
            "/usr/bin/nsenter -t 1 -m bash -c id",
            "/usr/bin/find / -exec sh -c id ;",
            "/usr/bin/su - bob -c id",
            "/usr/sbin/runuser bob -c id",
            "/usr/bin/flock /run/lock/a -c id",
            "/usr/bin/sudo -u bob -i id",
            "/usr/bin/sg adm id",
            "/usr/bin/watch id",
            "/usr/bin/systemd-run --property=ExecStartPre=/bin/sh~-c~id true",
            "/usr/bin/tar -tf /a --checkpoint-action=exec=id",
            "/usr/bin/psql -c \\!~id",
        ] {
            assert!(has_inline_code(command, ""), "{command}");
        }
    }

    #[test]
    fn input_is_code_for_an_interpreter_that_has_no_script() {
        for command in [
            "/bin/sh",
            "/bin/bash -s one two",
            "/bin/bash /dev/stdin one",
            "/usr/bin/python3 -",
            "/usr/bin/python3 -i /a.py",
            "/usr/bin/env perl",
            "/usr/bin/awk -f - /a",
            "/usr/bin/make -f -",
            "/usr/bin/podman exec -i web sh",
            "/usr/bin/su - bob",
            "/usr/sbin/chroot /srv/jail",
            "/usr/bin/nsenter -t 1 -m",
            "/usr/bin/xargs env",
            "/usr/bin/at now",
        ] {
            assert!(has_inline_code(command, "id\n"), "{command}");
        }
    }

    #[test]
    fn scripts_their_options_and_their_data_are_not_inline_code() {
        for command in [
            "/bin/sh /opt/install.sh -c /etc/a.conf",
            "/bin/bash -eo pipefail /opt/job -e",
            "/usr/bin/python3 manage.py migrate -c 1",
            "/usr/bin/python3 -m alembic -c alembic.ini upgrade head",
            "/usr/bin/php artisan migrate --force",
            "/usr/bin/awk -f /opt/report.awk /var/log/a",
            "/usr/bin/psql -d shop -c select~1",
            "/usr/bin/podman exec web nginx -c /a -t",
            "/usr/sbin/runuser -u bob -- psql -c select~1",
            "/usr/bin/sudo -u postgres psql -s",
            "/usr/bin/flock /run/lock/a grep -c a /b",
            "/usr/sbin/chroot /srv/jail /bin/import",
            "/usr/bin/logger the~watch~is~at~sed~now",
            "/usr/bin/mytool watch view",
        ] {
            assert!(!has_inline_code(command, "data\n"), "{command}");
        }
        assert!(!has_inline_code("/usr/bin/python3 --version", ""));
    }
}
