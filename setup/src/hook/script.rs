//! A hook that is a whole file of sysknife's, for a client that runs scripts or plug-ins from a folder.

use crate::Launch;

/// Each such file has this near its start. One without it is the user's own.
const MARK: &str = "Written by `sysknife setup`";

pub struct Script {
    pub user_file: &'static str,
    pub project_file: &'static str,
    /// The file's text, given the hook's command.
    pub text: fn(&[String]) -> String,
    pub is_executable: bool,
    /// A call of the client's shell tool, as JSON with the string `COMMAND`.
    pub sample: &'static str,
}

impl Script {
    pub fn text_for(&self, launch: &Launch) -> String {
        (self.text)(&command(launch))
    }
}

pub fn is_ours(text: &str) -> bool {
    text.lines().take(2).any(|line| line.contains(MARK))
}

pub fn command(launch: &Launch) -> Vec<String> {
    let mut words = vec![launch.program.clone(), "hook".into()];
    if let Some(socket) = &launch.socket {
        words.extend(["--socket".into(), socket.clone()]);
    }
    words
}

pub fn for_cline(command: &[String]) -> String {
    let command = shlex::try_join(command.iter().map(String::as_str));
    format!(
        "#!/bin/sh\n\
         # {MARK}, which replaces any change.\n\
         # Cline ignores the exit code, so a failure has to be an answer too.\n\
         {} || echo '{{\"cancel\": true, \"errorMessage\": \"sysknife could not judge this. Run `sysknife doctor`.\"}}'\n",
        command.expect("a path has no zero byte")
    )
}

pub fn for_opencode(command: &[String]) -> String {
    let list = serde_json::Value::from(command).to_string();
    include_str!("opencode.js").replace("[/* the hook's command */]", &list)
}
