//! A unit's file and drop-ins, read as systemd reads them.

use super::{Input, Inputs, Role};

/// The settings of a unit, in the order in which they apply.
#[derive(Default)]
pub struct UnitFile {
    settings: Vec<(String, String)>,
}

/// An input of a unit, and the account that it then runs as.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    pub input: Input,
    pub user: String,
}

impl Use {
    pub fn by(user: &str, input: Input) -> Self {
        // No account has a longer name, and each input gets a copy of it.
        const MAX_NAME_BYTES: usize = 256;
        let user = input.switched_to.as_deref().unwrap_or(user);
        Self {
            user: crate::text::prefix(user, MAX_NAME_BYTES).into(),
            input,
        }
    }
}

impl UnitFile {
    /// Adds the settings of the unit's next file.
    pub fn read(&mut self, text: &str) {
        let mut statement = String::new();
        for line in text
            .trim_start_matches('\u{feff}')
            .lines()
            .map(str::trim)
            .filter(|line| !line.starts_with(['#', ';']))
        {
            if let Some(start) = line.strip_suffix('\\') {
                statement.extend([start, " "]);
                continue;
            }
            statement.push_str(line);
            if let Some((key, value)) = statement.split_once('=') {
                self.settings.push((key.trim().into(), value.trim().into()));
            }
            statement.clear();
        }
    }

    /// For a setting of which the last one counts.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.all(key).last().copied()
    }

    /// For a setting that adds up. An empty one clears those before it.
    pub fn all(&self, key: &str) -> Vec<&str> {
        let mut values = Vec::new();
        for (_, value) in self.settings.iter().filter(|(name, _)| name == key) {
            if value.is_empty() {
                values.clear()
            } else {
                values.push(value.as_str())
            }
        }
        values
    }

    /// Whether this file, read after `earlier`, takes away what that says of `key`.
    pub fn overrides(&self, earlier: &Self, key: &str) -> bool {
        const LISTS: [&str; 16] = [
            "Exec",
            "Environment",
            "After",
            "Before",
            "Wants",
            "Requires",
            "BindsTo",
            "PartOf",
            "Conflicts",
            "On",
            "Listen",
            "Condition",
            "ReadWritePaths",
            "ReadOnlyPaths",
            "SupplementaryGroups",
            "SystemCallFilter",
        ];
        let mut values = self
            .settings
            .iter()
            .filter(|(name, _)| name == key)
            .map(|(_, value)| value);
        if LISTS.iter().any(|start| key.starts_with(start)) {
            return values.any(String::is_empty) && self.all(key) != earlier.all(key);
        }
        values.next().is_some() && self.get(key) != earlier.get(key)
    }

    pub fn is_oneshot(&self) -> bool {
        self.get("Type") == Some("oneshot")
    }

    /// Whether it counts as active once its programs have ended.
    pub fn remains_after_exit(&self) -> bool {
        self.get("RemainAfterExit")
            .is_some_and(|value| ["yes", "true", "on", "1"].contains(&&*value.to_lowercase()))
    }

    /// The `NAME=value` of each variable in an `Environment=` line.
    pub fn variables(&self) -> Vec<String> {
        self.all("Environment")
            .into_iter()
            .flat_map(words)
            .collect()
    }

    pub fn environment_files(&self) -> Vec<&str> {
        self.all("EnvironmentFile")
            .into_iter()
            .map(|path| path.trim_start_matches('-'))
            .collect()
    }

    /// Every command, and whether it keeps root's rights whatever `User=` says.
    pub fn commands(&self) -> Vec<(Vec<String>, bool)> {
        const KEYS: [&str; 8] = [
            "ExecCondition",
            "ExecStartPre",
            "ExecStart",
            "ExecStartPost",
            "ExecReload",
            "ExecStopPre",
            "ExecStop",
            "ExecStopPost",
        ];
        let mut commands = Vec::new();
        for line in KEYS.into_iter().flat_map(|key| self.all(key)) {
            for command in words(line).split(|word| word == ";") {
                let Some((first, arguments)) = command.split_first() else {
                    continue;
                };
                let program = first.trim_start_matches(['-', '@', ':', '+', '!', '|']);
                let prefixes = &first[..first.len() - program.len()];
                // With `@`, the second word is only the name that the program sees as its own.
                let arguments = arguments
                    .iter()
                    .skip(usize::from(prefixes.contains('@')))
                    .cloned();
                commands.push((
                    [program.to_owned()].into_iter().chain(arguments).collect(),
                    prefixes.contains(['+', '!']),
                ));
            }
        }
        commands
    }

    /// `from_files` are the assignments in its environment files.
    pub fn uses(&self, from_files: &[String]) -> Vec<Use> {
        let user = self
            .get("User")
            .filter(|user| *user != "0")
            .unwrap_or("root");
        let folder = self
            .get("WorkingDirectory")
            .map(|folder| folder.trim_start_matches('-'));
        let folder = folder
            .filter(|folder| folder.starts_with('/'))
            .unwrap_or("/");
        let as_root = |path: &str| Use {
            input: Input::new(path, Role::Code),
            user: "root".into(),
        };

        // systemd itself reads these, and follows any link.
        let mut uses: Vec<_> = self.environment_files().into_iter().map(as_root).collect();
        uses.extend(
            self.get("RootDirectory")
                .into_iter()
                .chain(self.get("RootImage"))
                .map(as_root),
        );
        let commands = self.commands();
        let mut inputs = Inputs::starting_in(folder);
        let loaded = inputs.of_one(folder, |inputs| {
            for variable in self.variables().iter().chain(from_files) {
                inputs.add_variable(variable);
            }
        });
        let has_privileged = commands.iter().any(|(_, is_privileged)| *is_privileged);
        let loader = if has_privileged { "root" } else { user };
        uses.extend(loaded.into_iter().map(|input| Use::by(loader, input)));
        for (words, is_privileged) in commands {
            let runner = if is_privileged { "root" } else { user };
            let run = inputs.of_one(folder, |inputs| inputs.add_command(&words));
            uses.extend(run.into_iter().map(|input| Use::by(runner, input)));
        }
        uses
    }
}

/// The words of a line, without their quotes and escapes.
fn words(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut quote = None;
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (_, '\\') => word.get_or_insert_default().extend(characters.next()),
            (Some(open), _) if character == open => quote = None,
            (None, '"' | '\'') => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            (None, _) if character.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words
        .into_iter()
        .chain(word)
        .map(|word| word.replace("%%", "%").replace("$$", "$"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drop_in_replaces_the_command_and_a_prefix_keeps_roots_rights() {
        let mut unit = UnitFile::default();
        unit.read("[Service]\r\nUser=shop\r\nExecStart=/old\r\nExecStartPre=+/prepare\r\n");
        unit.read("[Service]\nExecStart=\nExecStart=-/bin/sh \\\n# why\n  \"/my job\"\n");
        let uses: Vec<_> = unit
            .uses(&[])
            .into_iter()
            .map(|one| format!("{} {}", one.user, one.input.path))
            .collect();
        assert_eq!(uses, ["root /prepare", "shop /bin/sh", "shop /my job"]);
    }
}
