//! A new entry for a server that is behind the proxy from the start.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use sysknife_base::{Refusal, Result};

use super::entry::{proxy_words, split};
use crate::Launch;

/// A third party's, so a release that nobody here has tried is not fetched.
const SHELL_SERVER: &str = "mcp-shell-server@1.1.14";
/// It runs nothing that is not listed.
const SHELL_PROGRAMS: &str = "cat,echo,find,git,grep,head,ls,mkdir,pwd,tail,touch,wc";
/// What a client has when a desktop starts it.
const SHORT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub enum Tool<'a> {
    Filesystem,
    Git,
    Bash,
    Custom {
        command: &'a str,
        args: Vec<&'a str>,
    },
}

pub struct Snippet {
    pub json: Value,
    /// What would keep it from working.
    pub notes: Vec<String>,
}

impl Snippet {
    /// `folder` is the current one by default.
    pub fn new(launch: &Launch, name: &str, tool: &Tool, folder: Option<&Path>) -> Result<Self> {
        let path = absolute(folder.unwrap_or(Path::new(".")))?;
        let mut env = Map::new();
        let mut notes = Vec::new();
        let words = match tool {
            Tool::Filesystem => [
                "npx",
                "-y",
                "@modelcontextprotocol/server-filesystem",
                &path,
            ]
            .map(String::from)
            .into(),
            Tool::Git => ["uvx", "mcp-server-git", "--repository", &path]
                .map(String::from)
                .into(),
            Tool::Bash => {
                env.insert("ALLOW_COMMANDS".into(), SHELL_PROGRAMS.into());
                ["uvx", "--directory", &path, SHELL_SERVER]
                    .map(String::from)
                    .into()
            }
            Tool::Custom { command, args } => custom(command, args)?,
        };
        if !Path::new(&path).is_dir() {
            notes.push(format!("{path} is not a folder"));
        }
        let is_relative_file =
            |word: &&String| Path::new(word).is_relative() && Path::new(word).is_file();
        if let (Some(file), None) = (words[1..].iter().find(is_relative_file), folder) {
            notes.push(format!("a client may start the server in another folder; write ./{file} to make it absolute"));
        }
        let own_path = std::env::var("PATH").unwrap_or_default();
        match own_path
            .split(':')
            .find(|folder| folder.starts_with('/') && Path::new(folder).join(&words[0]).is_file())
        {
            None if !Path::new(&words[0]).is_file() => {
                notes.push(format!("{} is not installed here", words[0]))
            }
            // An absolute path would not do: nvm's npx looks for its node on PATH.
            Some(found)
                if !words[0].contains('/')
                    && !SHORT_PATH.split(':').any(|folder| folder == found) =>
            {
                env.insert("PATH".into(), format!("{found}:{SHORT_PATH}").into());
            }
            _ => {}
        }
        let mut args = proxy_words(launch, name);
        args.extend(["--".into()].into_iter().chain(words).map(Value::String));
        let mut entry = json!({"command": args.remove(0), "args": args});
        if let (Tool::Custom { .. }, Some(_)) = (tool, folder) {
            entry["cwd"] = path.into();
        }
        if !env.is_empty() {
            entry["env"] = env.into();
        }
        Ok(Self {
            json: json!({"mcpServers": {name: entry}}),
            notes,
        })
    }
}

fn custom(command: &str, args: &[&str]) -> Result<Vec<String>> {
    let unusable = |reason| {
        Refusal::invalid(
            format!("the server cannot be started: {reason}"),
            "give --cmd the program, and --args the rest",
        )
    };
    let words = split(command).map_err(unusable)?;
    let words = words
        .iter()
        .map(String::as_str)
        .chain(args.iter().copied())
        .enumerate();
    let is_path = |at, word: &str| {
        word == "."
            || word.starts_with("./")
            || word.starts_with("../")
            || at == 0 && word.contains('/') && !word.starts_with('$')
    };
    words
        .map(|(at, word)| {
            if is_path(at, word) {
                absolute(Path::new(word))
            } else {
                Ok(word.into())
            }
        })
        .collect()
}

fn absolute(path: &Path) -> Result<String> {
    // A shell leaves the tilde in `--path=~/x`.
    let below_home = path
        .strip_prefix("~")
        .ok()
        .zip(std::env::home_dir())
        .map(|(rest, home)| home.join(rest));
    let whole = std::path::absolute(below_home.as_deref().unwrap_or(path))
        .map(|absolute| absolute.components().collect::<PathBuf>());
    whole
        .ok()
        .and_then(|path| path.into_os_string().into_string().ok())
        .ok_or_else(|| {
            Refusal::invalid(
                format!("{} has no absolute path in UTF-8", path.display()),
                "give another path",
            )
        })
}
