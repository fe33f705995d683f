//! A throwaway home with a repository `app` in it.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

pub struct Home(TempDir);

impl Default for Home {
    fn default() -> Self {
        let home = Self(TempDir::new().unwrap());
        home.write("app/.git/HEAD", "");
        home
    }
}

impl Home {
    pub fn path(&self, name: &str) -> String {
        self.0
            .path()
            .canonicalize()
            .unwrap()
            .join(name)
            .display()
            .to_string()
    }

    /// Returns its path.
    pub fn write(&self, name: &str, text: &str) -> String {
        fs::create_dir_all(self.0.path().join(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    /// Has `command` work in `app`, out of reach of the files and the desktop of whoever runs the tests.
    pub fn enter(&self, mut command: Command, socket: &str) -> Command {
        command.current_dir(self.path("app")).env_clear().envs([
            ("HOME", self.path("").trim_end_matches('/')),
            ("PATH", "/usr/bin:/bin"),
            ("XDG_RUNTIME_DIR", &self.path("run")),
            ("SYSKNIFE_SOCKET", socket),
            ("DBUS_SESSION_BUS_ADDRESS", "disabled:"),
        ]);
        command
    }
}
