//! Each client's entry, started as that client would start it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use sysknife_base::text;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use super::{Check, Health, PATIENCE};
use crate::document::Document;
use crate::{CLIENTS, Launch, Person, Scope, Target};

const MAX_ANSWER_BYTES: u64 = 1 << 20;

pub async fn checks(person: &Person, launch: &Launch) -> Vec<Check> {
    let mut checks = Vec::new();
    for client in &CLIENTS {
        let mut targets = [Scope::User, Scope::Project]
            .into_iter()
            .flat_map(|scope| client.targets(scope, person, launch));
        let is_installed = client.is_installed(person);
        let mut seen = Vec::new();
        let first = checks.len();
        while let (Some(target), true) = (targets.next(), is_installed) {
            if !seen.contains(&target.path) {
                checks.extend(entry(&target, person).await);
                seen.push(target.path);
            }
        }
        if is_installed && checks.len() == first {
            let detail = format!("{} is installed, but has no sysknife entry", client.title);
            checks.push(Health::Warn.check(
                client.id,
                detail,
                format!("sysknife setup {}", client.id),
            ));
        }
    }
    if checks.is_empty() {
        let fix =
            "install one, then run `sysknife setup`; or name it, as in `sysknife setup cursor`";
        checks.push(Health::Warn.check(
            "clients",
            format!("no MCP client was found for {}", person.name),
            fix,
        ));
    }
    checks
}

/// None if the file has no entry.
async fn entry(target: &Target<'_>, person: &Person) -> Option<Check> {
    let server = target.server.as_ref()?;
    let file = target.path.display();
    let client = server.client;
    let setup = target.setup_command();
    let finding = |health: Health, detail: &str, fix: &str| {
        Some(health.check(client.id, format!("{file}: {detail}"), fix))
    };
    let document = match target.read() {
        Ok(document) => document?,
        Err(refusal) => {
            return Some(Health::Fail.check(client.id, refusal.error, "correct the file"));
        }
    };
    let entry = server.entry(document.value()).as_object()?;
    let words = server.words(document.value());
    let env = entry
        .get("env")
        .or(entry.get("environment"))
        .and_then(Value::as_object)
        .cloned()
        .unwrap_or_default();

    if !server.is_in(document.value()) {
        return finding(
            Health::Fail,
            "the entry named sysknife starts something else",
            &setup,
        );
    }
    if let Some((detail, fix)) = refused_syntax(target, &document) {
        return finding(Health::Fail, &detail, &fix);
    }
    if entry.get("disabled") == Some(&json!(true)) || entry.get("enabled") == Some(&json!(false)) {
        return finding(
            Health::Warn,
            "the entry is switched off",
            &format!("switch it on in {}", client.title),
        );
    }
    let socket = words.iter().skip_while(|word| *word != "--socket").nth(1);
    if let Some(socket) = socket.filter(|socket| {
        Some(*socket) != server.launch.socket.as_ref() && !Path::new(socket).exists()
    }) {
        return finding(
            Health::Fail,
            &format!("there is no socket {socket}"),
            &format!("{setup} --remove && {setup}"),
        );
    }
    let program = Path::new(&words[0]);
    if !program.is_absolute() {
        return finding(
            Health::Warn,
            "the entry depends on PATH, which is short when a desktop starts the client",
            &setup,
        );
    }
    let is_plain = is_known_program(&words[0], server.launch)
        && is_only_mcp(&words[1..])
        && env.keys().all(|name| name == "SYSKNIFE_SOCKET");
    let is_users_own = server.scope == Scope::User && client.user_files != client.project_files;
    if !is_plain && !is_users_own {
        return finding(
            Health::Warn,
            "the entry is not what setup writes, so it was not started",
            &setup,
        );
    }

    let mut command = Command::new(program);
    command
        .args(&words[1..])
        .env_clear()
        .env("HOME", &person.home)
        .env("PATH", "/usr/bin:/bin");
    command.envs(
        env.iter()
            .filter_map(|(name, value)| Some((name, value.as_str()?))),
    );
    let ours = env!("CARGO_PKG_VERSION");
    match tokio::time::timeout(PATIENCE, handshake(command))
        .await
        .unwrap_or(Err("it did not answer".into()))
    {
        Ok((version, tools)) if version == ours => finding(
            Health::Ok,
            &format!("it starts, and lists {tools} tools"),
            "",
        ),
        Ok((version, _)) => finding(
            Health::Warn,
            &format!("it starts sysknife {version}, but this is {ours}"),
            &setup,
        ),
        Err(cause) => finding(
            Health::Fail,
            &format!("{} does not start: {cause}", program.display()),
            &setup,
        ),
    }
}

/// A finding if the file holds something that setup can edit around, but that its client cannot read.
pub fn syntax(target: &Target) -> Option<Check> {
    if target.is_script() {
        return None;
    }
    let (detail, fix) = refused_syntax(target, &target.read().ok()??)?;
    Some(Health::Fail.check(
        target.client.id,
        format!("{}: {detail}", target.path.display()),
        fix,
    ))
}

/// What is wrong, and its fix.
pub fn refused_syntax(target: &Target, document: &Document) -> Option<(String, String)> {
    let (extra, line) = target
        .client
        .refuses
        .iter()
        .find_map(|extra| Some((extra.name(), document.line_with(*extra)?)))?;
    let detail = format!(
        "{} cannot read a file with a {extra}, as on line {line}",
        target.client.title
    );
    Some((detail, format!("save the file without any {extra}")))
}

/// A file in the current folder may have come with a repository, and must not be a way to run things.
pub fn is_known_program(program: &str, launch: &Launch) -> bool {
    let path = Path::new(program);
    program == launch.program
        || !path.exists()
        || path.starts_with("/usr")
            && path
                .canonicalize()
                .is_ok_and(|real| is_roots_sysknife(&real))
}

fn is_roots_sysknife(program: &Path) -> bool {
    program.starts_with("/usr")
        && program.ends_with("sysknife")
        && program.metadata().is_ok_and(|metadata| metadata.uid() == 0)
}

fn is_only_mcp(args: &[String]) -> bool {
    matches!(
        args.iter().map(String::as_str).collect::<Vec<_>>()[..],
        ["mcp"] | ["mcp", "--socket", _]
    )
}

/// The server's version, and how many tools it lists.
async fn handshake(mut command: Command) -> Result<(String, usize), String> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    let mut server = command.spawn().map_err(|error| error.to_string())?;
    let mut input = server.stdin.take().expect("piped");
    let output = server.stdout.take().expect("piped");
    let mut answers = BufReader::new(output.take(MAX_ANSWER_BYTES)).lines();
    let client = json!({"name": "sysknife doctor", "version": env!("CARGO_PKG_VERSION")});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    let opening = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
    let opened = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let listing = json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"});
    let mut exchange = async |lines: String| {
        input.write_all(lines.as_bytes()).await.ok()?;
        serde_json::from_str::<Value>(&answers.next_line().await.ok()??).ok()
    };
    let talk = async {
        let version = exchange(format!("{opening}\n")).await?["result"]["serverInfo"]["version"]
            .as_str()?
            .to_owned();
        Some((
            version,
            exchange(format!("{opened}\n{listing}\n")).await?["result"]["tools"]
                .as_array()?
                .len(),
        ))
    };
    if let Some(found) = talk.await {
        return Ok(found);
    }
    drop(input);
    let mut said = String::new();
    let _ = server
        .stderr
        .take()
        .expect("piped")
        .take(MAX_ANSWER_BYTES)
        .read_to_string(&mut said)
        .await;
    Err(text::clipped(
        said.lines().next().unwrap_or("it does not speak MCP"),
        200,
    ))
}
