//! What an installation consists of. Packages are built from the same list.

use std::path::{Path, PathBuf};

use clap::CommandFactory;
use clap_complete::Shell;

use crate::arguments::Arguments;

pub const PROGRAMS: [&str; 3] = ["sysknife", "sysknifed", "sysknife-authorize"];
pub const CONFIG: (&str, &str) = (
    "/etc/sysknife/daemon.toml",
    include_str!("../../../packaging/daemon.toml"),
);

/// Every file but the programs and the configuration.
pub fn under(prefix: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let texts = [
        (
            "lib/systemd/system/sysknifed.service",
            include_str!("../../../systemd/sysknifed.service"),
        ),
        (
            "lib/systemd/system/sysknife-ship.service",
            include_str!("../../../systemd/sysknife-ship.service"),
        ),
        (
            "lib/systemd/system/sysknife-ship.timer",
            include_str!("../../../systemd/sysknife-ship.timer"),
        ),
        (
            "lib/systemd/system/sysknife-forward.service",
            include_str!("../../../systemd/sysknife-forward.service"),
        ),
        (
            "lib/systemd/system/sysknifed.socket",
            include_str!("../../../systemd/sysknifed.socket"),
        ),
        (
            "lib/sysusers.d/sysknife.conf",
            include_str!("../../../systemd/sysknife.sysusers"),
        ),
        (
            "lib/tmpfiles.d/sysknife.conf",
            include_str!("../../../systemd/sysknife.tmpfiles"),
        ),
        // polkit reads no other folder.
        (
            "/usr/share/polkit-1/actions/org.sysknife.policy",
            include_str!("../../../packaging/org.sysknife.policy"),
        ),
        (
            "share/man/man8/sysknifed.8",
            include_str!("../../../packaging/sysknifed.8"),
        ),
        (
            "share/man/man8/sysknife-authorize.8",
            ".so man8/sysknifed.8\n",
        ),
    ];
    let start = format!("ExecStart={}/", prefix.join("bin").display());
    let mut files: Vec<_> = texts
        .into_iter()
        .map(|(path, text)| {
            (
                path.to_owned(),
                text.replace("ExecStart=/usr/bin/", &start).into(),
            )
        })
        .collect();
    for (shell, path) in [
        (Shell::Bash, "share/bash-completion/completions/sysknife"),
        (Shell::Zsh, "share/zsh/site-functions/_sysknife"),
        (Shell::Fish, "share/fish/vendor_completions.d/sysknife.fish"),
    ] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Arguments::command(), "sysknife", &mut script);
        files.push((path.into(), script));
    }
    let mut command = Arguments::command().disable_help_subcommand(true);
    command.build();
    manual_pages(&command, &mut files);
    files
        .into_iter()
        .map(|(path, bytes)| (prefix.join(path), bytes))
        .collect()
}

fn manual_pages(command: &clap::Command, files: &mut Vec<(String, Vec<u8>)>) {
    let manual = clap_mangen::Man::new(command.clone());
    let mut page = Vec::new();
    manual.render(&mut page).expect("memory can be written");
    files.push((format!("share/man/man1/{}", manual.get_filename()), page));
    command
        .get_subcommands()
        .filter(|subcommand| !subcommand.is_hide_set())
        .for_each(|subcommand| manual_pages(subcommand, files));
}
