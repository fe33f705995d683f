//! `sysknife install` and `uninstall`, with the manual pages and completions that they write.

use std::path::Path;

use clap_complete::Shell;
use serde_json::json;
use sysknife_base::Result;
use sysknife_setup::install::{self, Generated, Installed, PREFIX};

use crate::output::Output;
use crate::terminal::BOLD;

pub fn stage(root: &Path, definition: clap::Command, output: Output) -> Result<()> {
    let written = install::stage(root, &generated(definition))?;
    output.report(&json!({"files": written}), |_| {
        format!("Wrote {} files under {}.", written.len(), root.display())
    });
    Ok(())
}

pub fn install(definition: clap::Command, output: Output) -> Result<()> {
    let installed = install::install(&generated(definition))?;
    output.report(&json!({"files": installed.files}), |_| describe(&installed));
    Ok(())
}

pub fn uninstall(definition: clap::Command, output: Output) -> Result<()> {
    const REMOVED: &str = "Removed. The log and its key stay in /var/lib/sysknife, and the configuration in /etc/sysknife.\n\
        A client that still has sysknife's hook may now deny every call, and neither a wrapped server nor a client with an alias can start: \
        each user takes them out with `sysknife setup --remove`, from any copy of the program.";
    let removed = install::uninstall(&generated(definition))?;
    let text = if removed.is_empty() {
        format!("sysknife is not installed in {PREFIX}.")
    } else {
        REMOVED.into()
    };
    output.report(&json!({"files": removed}), |_| text);
    Ok(())
}

fn describe(installed: &Installed) -> String {
    let mut lines = vec![format!(
        "Installed in {PREFIX}. Root runs only these copies; run this again to upgrade them."
    )];
    if !installed.has_polkit_helper {
        lines.push(
            "There is no sysknife-authorize, so only root and other users can approve.".into(),
        );
    }
    if !installed.has_systemd {
        lines.push(format!(
            "systemd is not running: have {PREFIX}/bin/sysknifed started at boot, as root."
        ));
    }
    let user = std::env::var("SUDO_USER").unwrap_or("USER".into());
    let groups = if installed.has_systemd {
        "sysknife,systemd-journal"
    } else {
        "sysknife"
    };
    lines.push(format!("{BOLD}next:{BOLD:#} sudo usermod -aG {groups} {user}, log in again, and run `sysknife setup`"));
    lines.join("\n")
}

fn generated(definition: clap::Command) -> Vec<Generated> {
    let mut files = Vec::new();
    for (shell, path) in [
        (Shell::Bash, "share/bash-completion/completions/sysknife"),
        (Shell::Zsh, "share/zsh/site-functions/_sysknife"),
        (Shell::Fish, "share/fish/vendor_completions.d/sysknife.fish"),
    ] {
        let mut bytes = Vec::new();
        clap_complete::generate(shell, &mut definition.clone(), "sysknife", &mut bytes);
        files.push(Generated {
            path: path.into(),
            bytes,
        });
    }
    let mut command = definition.disable_help_subcommand(true);
    command.build();
    add_manual_pages(&command, &mut files);
    files
}

fn add_manual_pages(command: &clap::Command, files: &mut Vec<Generated>) {
    let manual = clap_mangen::Man::new(command.clone());
    let mut bytes = Vec::new();
    manual.render(&mut bytes).expect("memory can be written");
    let path = format!("share/man/man1/{}", manual.get_filename());
    files.push(Generated { path, bytes });
    for subcommand in command.get_subcommands() {
        if !subcommand.is_hide_set() {
            add_manual_pages(subcommand, files);
        }
    }
}
