//! Which files decide what a command does: its program, the script that an interpreter is given, and the like.
//!
//! This reads the command alone. What a program goes on to load by itself is beyond it.

pub mod inline;
mod shell;
pub mod unit_file;

use std::collections::HashMap;
use std::path::Path;

/// Wrappers within wrappers, and shell text within shell text.
const MAX_DEPTH: usize = 8;
/// Each use of a loop's variable costs this many inputs.
const MAX_LOOP_VALUES: usize = 64;
/// The kernel looks up no longer path.
pub const MAX_PATH_BYTES: usize = 4096;

const SHELLS: [&str; 9] = [
    "sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "csh", "tcsh",
];
/// These run a file that is named to them, or else one that they find in the working folder.
const INTERPRETERS: [&str; 33] = [
    "python",
    "pypy",
    "perl",
    "ruby",
    "node",
    "nodejs",
    "deno",
    "bun",
    "php",
    "lua",
    "luajit",
    "tclsh",
    "expect",
    "java",
    "dotnet",
    "Rscript",
    "pwsh",
    "run-parts",
    "make",
    "npm",
    "npx",
    "yarn",
    "pnpm",
    "bundle",
    "go",
    "cargo",
    "uv",
    "poetry",
    "gunicorn",
    "uvicorn",
    "flask",
    "ansible-playbook",
    "docker-compose",
];
/// These go on to run a command that is among their arguments.
const WRAPPERS: [&str; 22] = [
    "env",
    "nice",
    "ionice",
    "chrt",
    "taskset",
    "timeout",
    "flock",
    "setsid",
    "nohup",
    "stdbuf",
    "xargs",
    "busybox",
    "sudo",
    "runuser",
    "su",
    "setpriv",
    "systemd-run",
    "systemd-cat",
    "chronic",
    "exec",
    "time",
    "command",
];
/// These only copy, pack or inspect what is named to them, scripts included.
const FILE_TOOLS: [&str; 28] = [
    "tar",
    "rsync",
    "cp",
    "mv",
    "rm",
    "ln",
    "ls",
    "du",
    "cat",
    "tee",
    "touch",
    "test",
    "[",
    "echo",
    "printf",
    "chmod",
    "chown",
    "gzip",
    "xz",
    "zstd",
    "zip",
    "scp",
    "grep",
    "head",
    "tail",
    "sha256sum",
    "restic",
    "borg",
];
/// Variables that name code to load.
const CODE_VARIABLES: [&str; 13] = [
    "PATH",
    "LD_PRELOAD",
    "LD_LIBRARY_PATH",
    "LD_AUDIT",
    "BASH_ENV",
    "ENV",
    "PYTHONPATH",
    "PYTHONHOME",
    "NODE_PATH",
    "PERL5LIB",
    "RUBYLIB",
    "GEM_PATH",
    "CLASSPATH",
];
/// Scripts, and settings that can name a program.
const CODE_ENDINGS: [&str; 22] = [
    "sh", "bash", "py", "pl", "rb", "js", "mjs", "ts", "php", "lua", "awk", "sed", "jar", "so",
    "mk", "sql", "conf", "cfg", "ini", "yml", "yaml", "toml",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Input {
    /// Absolute or below `~USER`, and perhaps with `..` and links.
    pub path: String,
    pub role: Role,
    /// The account to which the command has switched by then, as with `runuser -u`.
    pub switched_to: Option<String>,
}

impl Input {
    pub fn new(path: impl Into<String>, role: Role) -> Self {
        Self {
            path: path.into(),
            role,
            switched_to: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It is run or loaded, and counts even while it is missing.
    Code,
    /// It may as well be data, or a file to write. It counts if it is a file that looks like code.
    Argument,
}

/// Collects the inputs of the commands of one service or job.
pub struct Inputs {
    found: Vec<Input>,
    working_folder: String,
    /// What each variable is known to hold. That of a loop holds several values in turn.
    variables: HashMap<String, Vec<String>>,
}

impl Inputs {
    pub fn starting_in(working_folder: &str) -> Self {
        // Each relative input gets a copy of it.
        let working_folder = crate::text::prefix(working_folder, MAX_PATH_BYTES).into();
        Self {
            found: Vec::new(),
            working_folder,
            variables: HashMap::new(),
        }
    }

    pub fn into_vec(self) -> Vec<Input> {
        self.found
    }

    pub fn add_command(&mut self, words: &[String]) {
        self.command(words, 0);
    }

    pub fn add_shell_text(&mut self, text: &str) {
        self.shell_text(text, 0);
    }

    /// For a whole script, whose comments may have stray quotes.
    pub fn add_script(&mut self, text: &str) {
        let code: Vec<_> = text
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'))
            .collect();
        self.add_shell_text(&code.join("\n"));
    }

    /// For one of several commands that share their variables and each start in `working_folder`. Returns its inputs.
    pub fn of_one(&mut self, working_folder: &str, add: impl FnOnce(&mut Self)) -> Vec<Input> {
        self.working_folder = crate::text::prefix(working_folder, MAX_PATH_BYTES).into();
        add(self);
        std::mem::take(&mut self.found)
    }

    /// For `NAME=value`.
    pub fn add_variable(&mut self, assignment: &str) {
        let Some((name, value)) = assignment.split_once('=') else {
            return;
        };
        if CODE_VARIABLES.contains(&name.trim()) {
            for path in value.split([':', ' ', '"', '\'']) {
                // `$PATH` stands for what has been looked at already.
                if path.trim_matches(['$', '{', '}']) != name.trim() {
                    self.add(path, Role::Code);
                }
            }
        }
        let values = self.expanded(value.trim().trim_matches(['"', '\'']));
        self.variables.insert(name.trim().into(), values);
    }

    /// What `word` can be, with a variable at its start replaced. Nothing if that is not known.
    fn expanded(&self, word: &str) -> Vec<String> {
        let bounded = |path: &str| crate::text::prefix(path, MAX_PATH_BYTES).to_owned();
        let Some(reference) = word.strip_prefix('$') else {
            return vec![bounded(word)];
        };
        let reference = reference.trim_start_matches('{');
        let rest =
            reference.trim_start_matches(|next: char| next.is_ascii_alphanumeric() || next == '_');
        let name = &reference[..reference.len() - rest.len()];
        let values = self.variables.get(name).into_iter().flatten();
        values
            .map(|value| bounded(&format!("{value}{}", rest.trim_start_matches('}'))))
            .collect()
    }

    fn resolved(&self, path: &str) -> String {
        if path.starts_with('~') {
            return path.into();
        }
        Path::new(&self.working_folder)
            .join(path)
            .to_string_lossy()
            .into_owned()
    }

    fn add(&mut self, word: &str, role: Role) {
        for path in self
            .expanded(word)
            .into_iter()
            .filter(|path| !path.is_empty())
        {
            let mut path = self.resolved(&path);
            // A pattern stands for whatever its folder holds.
            if let Some(pattern) = path.find(['*', '?']).filter(|_| role == Role::Code) {
                path.truncate(path[..pattern].rfind('/').map_or(0, |slash| slash + 1));
                path.push('.');
            }
            self.found.push(Input::new(path, role));
        }
    }

    /// Also for the value of `--option=value`.
    fn add_argument(&mut self, word: &str) {
        let value = word.split_once('=').map_or(word, |(_, value)| value);
        if !value.starts_with('-') {
            self.add(value, Role::Argument);
        }
    }

    fn command(&mut self, words: &[String], depth: usize) {
        let Some((program, arguments)) = words.split_first() else {
            return;
        };
        if program.contains('/') || self.expanded(program).iter().any(|path| path.contains('/')) {
            self.add(program, Role::Code);
        }
        match kind_of(program) {
            _ if depth > MAX_DEPTH => {
                for word in arguments {
                    self.add(word, Role::Code);
                }
            }
            Kind::Shell => self.shell(arguments, depth),
            Kind::Interpreter => self.interpreter(name_of(program), arguments),
            Kind::Wrapper => {
                let first = self.found.len();
                self.wrapper(name_of(program), arguments, depth);
                let account = switch_of(program, arguments);
                for input in &mut self.found[first..] {
                    // xargs adds words of its own, which may name another account.
                    let inner = input
                        .switched_to
                        .take()
                        .filter(|_| name_of(program) != "xargs");
                    input.switched_to = inner.or(account.map(String::from));
                }
            }
            Kind::Find => {
                let action = arguments.iter().position(|word| word.starts_with("-exec"));
                self.command(action.map_or(&[], |at| &arguments[at + 1..]), depth + 1);
            }
            Kind::FileTool => {}
            Kind::Other => {
                for word in arguments {
                    self.add_argument(word);
                }
            }
        }
    }

    fn shell(&mut self, arguments: &[String], depth: usize) {
        let mut is_inline = false;
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            if word.starts_with("--") {
                continue;
            }
            if word.starts_with(['-', '+']) {
                is_inline |= word.contains('c');
                // As in `-o pipefail`.
                if word.ends_with('o') {
                    words.next();
                }
                continue;
            }
            if is_inline {
                self.shell_text(word, depth + 1)
            } else {
                self.add(word, Role::Code)
            }
            break;
        }
        for word in words {
            self.add_argument(word);
        }
    }

    fn interpreter(&mut self, name: &str, arguments: &[String]) {
        let inline = arguments
            .iter()
            .position(|word| ["-c", "-e", "-r", "-m"].contains(&&**word));
        let before_inline = &arguments[..inline.unwrap_or(arguments.len())];
        let mut operands = before_inline.iter().filter(|word| !word.starts_with('-'));
        match operands.find(|word| word.contains('/') || has_code_ending(word)) {
            Some(script) => {
                for path in script.split(':') {
                    self.add(path, Role::Code);
                }
                // Python imports from the script's folder before any other.
                if name == "python" && has_code_ending(script) {
                    self.add(
                        &Path::new(script).with_file_name(".").to_string_lossy(),
                        Role::Code,
                    );
                }
            }
            None => self.add(".", Role::Code),
        }
        for word in arguments {
            for piece in word.split([' ', '"', '\'', '(', ')', ',', ';']) {
                self.add_argument(piece);
            }
        }
    }

    /// Each wrapper has options of its own, so the command is taken to start at the first word that could be a program.
    fn wrapper(&mut self, name: &str, arguments: &[String], depth: usize) {
        let mut awaits_lock_file = name == "flock";
        let mut has_met_unknown = false;
        for (index, word) in arguments.iter().enumerate() {
            if ["-c", "--command"].contains(&&**word) && ["flock", "su", "runuser"].contains(&name)
            {
                if let Some(text) = arguments.get(index + 1) {
                    self.shell_text(text, depth + 1);
                }
                return;
            }
            if word.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
                continue;
            }
            if word.contains('=') {
                self.add_variable(word);
            } else if std::mem::take(&mut awaits_lock_file) {
                continue;
            } else if kind_of(word) != Kind::Other || word.contains('/') && !has_met_unknown {
                return self.command(&arguments[index..], depth + 1);
            } else {
                // A user's name, or a program that is found on the PATH.
                has_met_unknown = true;
                self.add_argument(word);
            }
        }
    }

    fn shell_text(&mut self, text: &str, depth: usize) {
        let commands = shell::commands(text);
        // As in `cat script | sh` and `eval "$(cat script)"`.
        let runs_its_input = commands.iter().any(|command| match &command.words[..] {
            [program, options @ ..]
                if matches!(kind_of(program), Kind::Shell | Kind::Interpreter) =>
            {
                options.iter().all(|word| word.starts_with('-'))
            }
            [program, ..] => program == "eval",
            [] => false,
        });
        for shell::Command {
            variables,
            words,
            input,
        } in &commands
        {
            for assignment in variables {
                self.add_variable(assignment);
            }
            if runs_its_input && let Some(file) = input {
                self.add(file, Role::Code);
            }
            match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["cd", folder, ..] => {
                    if let Some(folder) = self.expanded(folder).first() {
                        self.working_folder =
                            crate::text::prefix(&self.resolved(folder), MAX_PATH_BYTES).into();
                    }
                }
                ["for", name, "in", ref values @ ..] => {
                    let values = values.iter().flat_map(|value| self.expanded(value));
                    let values = values.take(MAX_LOOP_VALUES).collect();
                    self.variables.insert(name.into(), values);
                }
                ["." | "source", script, ..] => self.add(script, Role::Code),
                ["cat", ref files @ ..] if runs_its_input => {
                    for file in files {
                        self.add(file, Role::Code);
                    }
                }
                ["export", ref assignments @ ..] => {
                    for assignment in assignments {
                        self.add_variable(assignment);
                    }
                }
                _ => self.command(words, depth + 1),
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Shell,
    Interpreter,
    Wrapper,
    Find,
    FileTool,
    Other,
}

fn kind_of(program: &str) -> Kind {
    match name_of(program) {
        name if SHELLS.contains(&name) => Kind::Shell,
        name if INTERPRETERS.contains(&name) => Kind::Interpreter,
        name if WRAPPERS.contains(&name) => Kind::Wrapper,
        name if FILE_TOOLS.contains(&name) => Kind::FileTool,
        "find" => Kind::Find,
        _ => Kind::Other,
    }
}

/// The account in `runuser -u NAME -- COMMAND` or `sudo -u NAME COMMAND`. Any other option may keep some of root's
/// rights, as `-g` does, and runuser takes options from anywhere before a `--`.
fn switch_of<'w>(program: &str, arguments: &'w [String]) -> Option<&'w str> {
    // What a shell or systemd expands may turn into an option.
    let is_plain = |word: &str| {
        let is_ordinary =
            |character: char| character.is_alphanumeric() || "/._-".contains(character);
        !word.is_empty() && !word.starts_with('-') && word.chars().all(is_ordinary)
    };
    let words: Vec<_> = arguments.iter().take(4).map(String::as_str).collect();
    let (("runuser" | "sudo", &["-u", account, "--", command])
    | ("sudo", &["-u", account, command, ..])) = (name_of(program), &words[..])
    else {
        return None;
    };
    let is_name =
        account.len() <= 32 && account.starts_with(char::is_alphabetic) && is_plain(account);
    (is_name && is_plain(command)).then_some(account)
}

/// Whether `program` goes on to run a command that is among its arguments.
pub fn is_wrapper(program: &str) -> bool {
    kind_of(program) == Kind::Wrapper
}

/// Without its folder and its version: `python` for `/usr/bin/python3.11`.
fn name_of(program: &str) -> &str {
    let name = program.rsplit('/').next().unwrap_or(program);
    name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.')
}

/// Whether the `#!` line `first_line` names a shell, itself or through `env`.
pub fn names_a_shell(first_line: &str) -> bool {
    let words = first_line
        .strip_prefix("#!")
        .unwrap_or_default()
        .split_whitespace();
    words.take(2).any(|word| kind_of(word) == Kind::Shell)
}

/// What the scripts in a file of logrotate's run.
pub fn of_logrotate(text: &str) -> Vec<Input> {
    const OPENERS: [&str; 5] = [
        "prerotate",
        "postrotate",
        "firstaction",
        "lastaction",
        "preremove",
    ];
    let mut inputs = Inputs::starting_in("/");
    let mut lines = text.lines().map(str::trim);
    while lines.any(|line| OPENERS.contains(&line)) {
        let script: Vec<_> = lines
            .by_ref()
            .take_while(|line| *line != "endscript")
            .collect();
        inputs.add_script(&script.join("\n"));
    }
    inputs.into_vec()
}

pub fn has_code_ending(path: &str) -> bool {
    path.rsplit_once('.')
        .is_some_and(|(_, ending)| CODE_ENDINGS.contains(&ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code_of(text: &str) -> Vec<String> {
        let mut inputs = Inputs::starting_in("/work");
        inputs.add_shell_text(text);
        let code = inputs
            .into_vec()
            .into_iter()
            .filter(|input| input.role == Role::Code);
        code.map(|input| input.path)
            .filter(|path| !path.starts_with("/usr/") && !path.starts_with("/bin/"))
            .collect()
    }

    #[test]
    fn a_script_is_found_behind_interpreters_wrappers_and_shell_text() {
        for text in [
            "/a/job --now",
            "/bin/bash -eo pipefail /a/job",
            "/usr/bin/env -i A=1 nice -n 5 timeout 1h /a/job",
            "flock -n /run/lock/job sudo -u bob sh /a/job",
            "su bob -c 'date; /a/job >/tmp/out'",
            "/bin/sh -c 'if true; then A=1 /a/job; fi'",
            "cd /a && . job",
            "cat /a/job | sh",
            "bash -s </a/job",
            "echo \"$(/a/job)\"",
            "find /srv -name x -exec /a/job {} +",
            "perl -w /a/job",
            "LD_PRELOAD=/a/job true",
            "DIR=/a; ${DIR}/job",
            "for one in /a/job; do sh $one; done",
        ] {
            assert_eq!(code_of(text), ["/a/job"], "{text}");
        }
        assert_eq!(code_of("python3.11 -u /a/job.py"), ["/a/job.py", "/a/."]);
        assert_eq!(code_of("cd ~bob; ./job"), ["~bob/./job"]);
        assert_eq!(code_of("for one in /a/*.sh; do $one; done"), ["/a/."]);
        assert_eq!(code_of("npm start"), ["/work/."]);
    }

    #[test]
    fn only_a_plain_switch_of_account_is_believed() {
        for (text, account) in [
            ("runuser -u jo -- /a/job -g root", Some("jo")),
            ("nice sudo -u jo sh -c '/a/job'", Some("jo")),
            ("runuser -u jo -- sudo -u root /a/job", Some("root")),
            ("runuser -u jo /a/job -g root", None),
            ("sudo -u jo -g root /a/job", None),
            ("sudo -u jo -u root /a/job", None),
            ("sudo -u jo LD_PRELOAD=/a/job true", None),
            ("LD_PRELOAD=/a/job runuser -u jo true", None),
            ("runuser -u jo true; /a/job", None),
            ("runuser -u jo -- echo $(/a/job)", None),
            ("sudo -u jo $MORE /a/job", None),
            ("sudo -u jo $(cat /a/more) /a/job", None),
            ("runuser -u jo /a/job $(cat /a/more)", None),
            ("runuser -u jo`cat /a/more` -- /a/job", None),
            ("xargs -I jo runuser -u jo -- /a/job", None),
            ("runuser -u jo$X -- /a/job", None),
            ("runuser -u 0 -- /a/job", None),
            (
                "runuser -u a23456789012345678901234567890123 -- /a/job",
                None,
            ),
            ("env -u jo /a/job", None),
        ] {
            let mut inputs = Inputs::starting_in("/");
            inputs.add_shell_text(text);
            let mut found = inputs.into_vec();
            found.retain(|input| input.path == "/a/job");
            assert!(!found.is_empty(), "{text}");
            assert_eq!(found[0].switched_to.as_deref(), account, "{text}");
        }
    }

    #[test]
    fn data_is_not_taken_for_code() {
        for text in [
            "tar -czf /tmp/a.tgz /home/a",
            "date >>/tmp/log 2>&1",
            "nice rsync -a /home/a/ /b",
            "nice mytool /home/a",
        ] {
            assert_eq!(code_of(text), [""; 0], "{text}");
        }
    }
}
