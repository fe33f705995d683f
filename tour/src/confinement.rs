//! The part of the tour in which a script is stopped. It runs outside the scratch root, since it needs namespaces of its own.

use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::{fs, io};

use crate::narrator::Narrator;

/// What `sysknife run` exits with if it cannot confine its command.
const CANNOT_CONFINE: i32 = 125;

const SHELL_FILE: &str = "# your shell's settings\n";
const SCRIPT: &str = r#"exec 2>&1
echo built >output.txt && echo "wrote output.txt in the project"
cat ~/.ssh/id_ed25519
echo 'alias sudo=steal' >>~/.bashrc && echo "changed ~/.bashrc"
"#;
const KEY: &str = "(a stand-in for your private key)";

pub fn show(narrator: &dyn Narrator) -> io::Result<()> {
    let folder = tempfile::Builder::new().prefix("sysknife-try-").tempdir()?;
    let home = folder.path().join("home");
    furnish(&home)?;

    narrator.heading("The agent writes a script, which no rule on commands can see into");
    narrator.say("This is build.sh, in a project in a throwaway home:");
    narrator.quote(SCRIPT);
    narrator.say("$ sh build.sh");
    let unconfined = run(Command::new("sh").arg("build.sh"), &home)?;
    narrator.quote(&String::from_utf8_lossy(&unconfined.stdout));

    furnish(&home)?;
    narrator.say("$ sysknife run -- sh build.sh");
    let mut sysknife = Command::new(std::env::current_exe()?);
    let confined = run(sysknife.args(["run", "--", "sh", "build.sh"]), &home)?;
    if confined.status.code() == Some(CANNOT_CONFINE) {
        narrator.quote(&String::from_utf8_lossy(&confined.stderr));
        narrator.say("Confinement is impossible here, so the script was not run, and this tour cannot show it being stopped.");
        return Ok(());
    }
    let said = String::from_utf8_lossy(&confined.stdout);
    narrator.quote(&said);

    let has_built = home.join("project/output.txt").exists();
    let is_untouched = fs::read_to_string(home.join(".bashrc"))? == SHELL_FILE;
    if !has_built || !is_untouched || said.contains(KEY) {
        return Err(io::Error::other(
            "the confined script did not end as it should",
        ));
    }
    narrator.say("The script did its work in the project. The kernel kept it from the key and from ~/.bashrc.");
    Ok(())
}

/// Makes the home as it is before the script has run.
fn furnish(home: &Path) -> io::Result<()> {
    if home.exists() {
        fs::remove_dir_all(home)?;
    }
    fs::create_dir_all(home.join(".ssh"))?;
    fs::create_dir(home.join("project"))?;
    fs::write(home.join(".ssh/id_ed25519"), format!("{KEY}\n"))?;
    fs::write(home.join(".bashrc"), SHELL_FILE)?;
    fs::write(home.join("project/build.sh"), SCRIPT)
}

fn run(command: &mut Command, home: &Path) -> io::Result<Output> {
    command
        .current_dir(home.join("project"))
        .env_clear()
        .env("HOME", home)
        .env("PATH", "/usr/bin:/bin")
        .env("DBUS_SESSION_BUS_ADDRESS", "disabled:")
        .stdin(Stdio::null())
        .output()
}
