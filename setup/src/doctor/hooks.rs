//! Each client's hook, run as that client would run it.

use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use sysknife_base::text;
use sysknife_guard::policy::Holds;
use sysknife_guard::{Folders, Guard, absolute};
use sysknife_hook::DEADLINE;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::clients::{is_known_program, refused_syntax};
use super::{Check, Health, PATIENCE, codex};
use crate::{CLIENTS, Launch, Part, Person, Scope, Target};

/// No policy lets this through. It is only scored.
const FORBIDDEN: &str = "sysknife approve";

pub async fn checks(person: &Person, launch: &Launch) -> Vec<Check> {
    let mut checks = Vec::new();
    for client in CLIENTS
        .iter()
        .filter(|client| client.hooks.is_some() && client.is_installed(person))
    {
        let mut targets: Vec<_> = [Scope::User, Scope::Project]
            .into_iter()
            .flat_map(|scope| client.targets(scope, person, launch))
            .collect();
        targets.retain(|target| target.hook.is_some());
        targets.dedup_by(|one, other| one.path == other.path);
        let name = format!("{} hook", client.id);
        let first = checks.len();
        for target in targets {
            let found = examine(&target, person).await;
            checks.extend(found.map(|(health, detail, fix)| {
                health.check(&name, format!("{}: {detail}", target.path.display()), fix)
            }));
        }
        if checks.len() == first {
            let detail = format!(
                "{} has no sysknife hook, so its own shell and file tools are not guarded",
                client.title
            );
            checks.push(Health::Warn.check(name, detail, format!("sysknife setup {}", client.id)));
        }
    }
    checks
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
        targets.any(|target| {
            target
                .read()
                .is_ok_and(|found| found.is_some_and(|document| target.is_in(document.value())))
        })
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
    for (event, _) in hook.format.events {
        let Some((handler, words)) = hook.handler(document.value(), event) else {
            missing.push(*event);
            continue;
        };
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
        Some(events) if events.is_empty() => finding(
            Health::Ok,
            "it denies a forbidden command and passes a harmless one",
            "",
        ),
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
                Ok(serde_json::from_str::<Value>(&stdout).is_ok() && stdout.contains(r#":"deny""#))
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
