//! Each client's hook, run as that client would run it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};
use sysknife_base::text;
use sysknife_guard::policy::Holds;
use sysknife_guard::{Folders, Guard, absolute, conversations};
use sysknife_hook::DEADLINE;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::clients::{is_known_program, refused_syntax};
use super::{Check, Health, PATIENCE, codex};
use crate::hook::script::{self, Script};
use crate::{CLIENTS, Client, Goal, Launch, Part, Person, Scope, Target};

/// No policy lets this through. It is only scored.
const FORBIDDEN: &str = "sysknife approve";

const WORKS: &str = "it denies a forbidden command and passes a harmless one";

pub async fn checks(person: &Person, launch: &Launch) -> Vec<Check> {
    let mut checks = Vec::new();
    for client in CLIENTS.iter().filter(|client| client.is_installed(person)) {
        let name = format!("{} hook", client.id);
        if client.is_unguardable {
            let detail = format!(
                "{} has no hooks, so its own shell and file tools are not guarded",
                client.title
            );
            checks.push(Health::Warn.check(&name, detail, "leave its own prompts switched on"));
        }
        let mut targets: Vec<_> = [Scope::User, Scope::Project]
            .into_iter()
            .flat_map(|scope| client.targets(scope, person, launch))
            .filter_map(|target| target.only(Part::Hook))
            .collect();
        let mut seen = HashSet::new();
        targets.retain(|target| seen.insert(target.path.clone()));
        let mut own = Vec::new();
        let mut found_in = Vec::new();
        for target in targets {
            let found = match target.script {
                Some((script, _)) => examine_script(&target, script, launch, person).await,
                None => examine(&target, person).await,
            };
            if let Some((health, detail, fix)) = found {
                own.push(health.check(&name, format!("{}: {detail}", target.path.display()), fix));
                found_in.push(target.path);
            }
        }
        if let Some(lack) = lack(client, &found_in, person).or_else(|| upgrade(client, person)) {
            // A file that works says nothing of the client as a whole.
            own.retain(|check| check.status != Health::Ok);
            own.push(Health::Warn.check(&name, lack.0, lack.1));
        }
        checks.extend(own);
    }
    checks
}

/// What is missing among the files through which `client` calls the hook, and the fix.
fn lack(client: &Client, found_in: &[PathBuf], person: &Person) -> Option<(String, String)> {
    let missing = client.hooks.iter().find(|file| {
        let paths = [Scope::User, Scope::Project].map(|scope| person.expand(file.path(scope)));
        !paths.iter().any(|path| found_in.contains(path))
    })?;
    let detail = if found_in.is_empty() {
        format!(
            "{} has no sysknife hook, so its own shell and file tools are not guarded",
            client.title
        )
    } else {
        let path = person.expand(missing.path(Scope::User));
        format!(
            "{} has no sysknife hook, so {} is guarded only in part",
            path.display(),
            client.title
        )
    };
    Some((detail, format!("sysknife setup {}", client.id)))
}

/// A new version may read other files or send other events, and only its first conversation shows that it does not.
fn upgrade(client: &Client, person: &Person) -> Option<(String, String)> {
    let last_begun = conversations::last_begun(&Folders::at_home(&person.home, None), client.id)?;
    (client.last_installed()? > last_begun).then(|| {
        (
            format!(
                "{} was upgraded, and no new conversation has called the hook since",
                client.title
            ),
            format!(
                "run `sysknife setup {}`, begin a conversation, and run `sysknife doctor` again",
                client.id
            ),
        )
    })
}

/// None if the file is not ours.
async fn examine_script(
    target: &Target<'_>,
    script: &Script,
    launch: &Launch,
    person: &Person,
) -> Option<(Health, String, String)> {
    if !target.is_set_up() {
        return None;
    }
    let (health, detail) = if !matches!(target.plan(Goal::Add), Ok(None)) {
        (
            Health::Warn,
            "the hook is out of date or switched off".into(),
        )
    } else if let Err(cause) = exercise(&script::command(launch), script.sample, person).await {
        (Health::Fail, cause)
    } else {
        (Health::Ok, WORKS.into())
    };
    Some((health, detail, target.setup_command()))
}

/// Whether there are hooks or proxies, and nothing that needs the daemon: no server entry and no strong holds.
pub fn stand_alone(person: &Person, launch: &Launch) -> bool {
    let has = |part| {
        let scoped = CLIENTS
            .iter()
            .flat_map(|client| [Scope::User, Scope::Project].map(|scope| (client, scope)));
        let mut targets = scoped
            .flat_map(|(client, scope)| client.targets(scope, person, launch))
            .flat_map(|target| target.only(part));
        targets.any(|target| target.is_set_up())
    };
    (has(Part::Hook) || super::proxies::are_in_use(person, launch))
        && !has(Part::Server)
        && !has_strong_holds(person)
}

/// None if the file has no hook of ours.
async fn examine(target: &Target<'_>, person: &Person) -> Option<(Health, String, String)> {
    let hook = target.hook.as_ref()?;
    let client = target.client;
    let setup = target.setup_command();
    let finding =
        |health, detail: &str, fix: &str| Some((health, detail.to_owned(), fix.to_owned()));
    let document = match target.read() {
        Ok(document) => document.filter(|document| hook.is_in(document.value()))?,
        Err(refusal) => return finding(Health::Fail, &refusal.error, "correct the file"),
    };
    if let Some((detail, fix)) = refused_syntax(target, &document) {
        return finding(Health::Fail, &detail, &fix);
    }
    if let Some(switch) = switched_off(document.value()) {
        return finding(
            Health::Fail,
            &format!("the hook is switched off by `{switch}`"),
            "take that setting out",
        );
    }
    let mut tried = Vec::new();
    let mut handlers = Vec::new();
    let mut missing = Vec::new();
    for (event, tools) in hook.format.events {
        let Some((handler, words)) = hook.handler(document.value(), event) else {
            missing.push(*event);
            continue;
        };
        if !hook.covers(document.value(), event, tools) {
            missing.push(*event);
        }
        handlers.push((*event, &handler[hook.format.command_key]));
        if let Some((key, units)) = hook.format.timeout
            && handler[key]
                .as_u64()
                .is_some_and(|timeout| timeout <= DEADLINE.as_secs() * units)
        {
            let fix = format!("take `{key}` out, then run `{setup}`");
            return finding(
                Health::Warn,
                "its time-out is so short that a slow call could pass unjudged",
                &fix,
            );
        }
        if !Path::new(&words[0]).is_absolute() {
            return finding(
                Health::Warn,
                "the hook depends on PATH, which is short when a desktop starts the client",
                &setup,
            );
        }
        if target.scope == Scope::Project && !is_known_program(&words[0], hook.launch) {
            return finding(
                Health::Warn,
                "the hook is not what setup writes, so it was not run",
                &setup,
            );
        }
        if !tried.contains(&words)
            && let Err(cause) = exercise(&words, hook.format.sample, person).await
        {
            return finding(Health::Fail, &cause, &setup);
        }
        tried.push(words);
    }
    if !missing.is_empty() {
        let detail = format!(
            "the hook is missing or out of date for {}; run setup again",
            missing.join(", ")
        );
        return finding(Health::Warn, &detail, &setup);
    }
    const REVIEW: &str = "start Codex, enter /hooks, and trust each of sysknife's";
    let untrusted = if client.id == "codex" {
        codex::untrusted(&target.path, &handlers, person).await
    } else {
        Some(Vec::new())
    };
    match untrusted {
        Some(events) if events.is_empty() => finding(Health::Ok, WORKS, ""),
        Some(events) => {
            let detail = format!(
                "Codex skips the hook for {}, in silence, until you have trusted it",
                events.join(", ")
            );
            finding(Health::Warn, &detail, REVIEW)
        }
        None => finding(
            Health::Warn,
            "the hook works, but Codex did not say whether it trusts it",
            REVIEW,
        ),
    }
}

fn switched_off(document: &Value) -> Option<&'static str> {
    let is_listed = |list: &Value| {
        list.as_array()
            .is_some_and(|names| names.contains(&json!("sysknife")))
    };
    let switches = [
        ("disableAllHooks", document["disableAllHooks"] == true),
        (
            "hooksConfig",
            document["hooksConfig"]["enabled"] == false
                || is_listed(&document["hooksConfig"]["disabled"]),
        ),
        ("enabled", document["sysknife"]["enabled"] == false),
    ];
    switches
        .into_iter()
        .find_map(|(name, is_set)| is_set.then_some(name))
}

async fn exercise(words: &[String], sample: &str, person: &Person) -> Result<(), String> {
    // These are no agent's calls, and stay out of the user's journal.
    let state = tempfile::tempdir().map_err(|error| format!("it cannot be tried: {error}"))?;
    let denies = async |command: &str| {
        let mut hook = Command::new(&words[0]);
        hook.args(&words[1..])
            .env_clear()
            .env("HOME", &person.home)
            .env("XDG_STATE_HOME", state.path());
        hook.envs(std::env::var_os("XDG_CONFIG_HOME").map(|folder| ("XDG_CONFIG_HOME", folder)));
        hook.stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let mut hook = hook
            .spawn()
            .map_err(|error| format!("{} does not start: {error}", words[0]))?;
        let _ = hook
            .stdin
            .take()
            .expect("piped")
            .write_all(sample.replace("COMMAND", command).as_bytes())
            .await;
        let answer = tokio::time::timeout(PATIENCE, hook.wait_with_output())
            .await
            .ok()
            .and_then(Result::ok);
        let answer = answer.ok_or("it did not answer")?;
        let [stdout, stderr] =
            [&answer.stdout, &answer.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        match answer.status.code() {
            Some(0) => {
                let denials = [r#":"deny""#, r#":"block""#, r#""cancel":true"#];
                let is_json = serde_json::from_str::<Value>(&stdout).is_ok();
                Ok(is_json && denials.iter().any(|denial| stdout.contains(denial)))
            }
            Some(2) if stderr.contains(command) => Ok(true),
            _ => Err(format!(
                "it fails: {}",
                text::clipped(stderr.lines().next().unwrap_or("without a word"), 300)
            )),
        }
    };
    match (denies(FORBIDDEN).await?, denies("uname").await?) {
        (false, _) => Err("it lets a forbidden command through".into()),
        (_, true) => Err("it denies a harmless command".into()),
        _ => Ok(()),
    }
}

fn has_strong_holds(person: &Person) -> bool {
    let Ok(cwd) = absolute(None) else {
        return false;
    };
    Guard::load(Folders::at_home(&person.home, None), &cwd)
        .is_ok_and(|guard| guard.policy.holds == Holds::Strong)
}
