//! Which work a hop belongs to, so that an alarm weighs on that work and not on everything that the user does.

use std::path::Path;

use serde::{Deserialize, Serialize};
use sysknife_base::text::clipped;

use crate::pipeline::Origin;
use crate::words::Words;

/// A client has one name in its hooks and another towards its MCP servers, such as `claude-code`. Each entry is a
/// word of either, with the hook's name. Cursor calls itself `cursor-vscode`, so the order matters.
const CLIENT_WORDS: [(&str, &str); 9] = [
    ("cursor", "cursor"),
    ("windsurf", "windsurf"),
    ("antigravity", "antigravity"),
    ("claude", "claude"),
    ("codex", "codex"),
    ("gemini", "gemini"),
    ("vscode", "vscode"),
    ("studio", "vscode"),
    ("copilot", "copilot"),
];
const MAX_SESSION_BYTES: usize = 200;

/// The work that one call is part of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// The client's id of the conversation. Only a hook is told it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    pub route: Route,
}

/// How a call has come to the guard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// Through a hook of this client.
    Hook(String),
    /// Through a proxy of this client.
    Proxy(String),
    /// Through `sysknife mcp` or `sysknife plan`, which do not know their client.
    Verbs,
}

impl Scope {
    pub(crate) fn of_call(project: Option<&str>, origin: &Origin, is_for_the_daemon: bool) -> Self {
        let client = client_family(&origin.client);
        let route = match origin.run {
            _ if is_for_the_daemon => Route::Verbs,
            Some(_) => Route::Proxy(client),
            None => Route::Hook(client),
        };
        let session = origin.session.as_deref();
        Self {
            project: project.map(String::from),
            session: session.map(|id| clipped(id, MAX_SESSION_BYTES)),
            route,
        }
    }

    pub(crate) fn of_plan(project: Option<&str>) -> Self {
        Self {
            project: project.map(String::from),
            session: None,
            route: Route::Verbs,
        }
    }

    /// Whether what was read here may steer the agent that makes the `later` call.
    pub(crate) fn weighs_on(&self, later: &Self) -> bool {
        let is_same_conversation = self.session.is_some() && self.session == later.session;
        is_same_conversation || self.shares_project(later) || self.may_share_conversation(later)
    }

    /// Work outside any project counts as one project.
    fn shares_project(&self, other: &Self) -> bool {
        match (&self.project, &other.project) {
            (Some(one), Some(other)) => {
                Path::new(one).starts_with(other) || Path::new(other).starts_with(one)
            }
            (one, other) => one == other,
        }
    }

    /// A server is not told which conversation calls it, and may have been started in any folder.
    fn may_share_conversation(&self, later: &Self) -> bool {
        match (&self.route, &later.route) {
            (Route::Hook(one) | Route::Proxy(one), Route::Proxy(other)) => one == other,
            (Route::Proxy(one), Route::Hook(other)) => one == other && self.project.is_none(),
            (Route::Hook(_), Route::Hook(_)) => false,
            (Route::Verbs, Route::Hook(_)) => self.project.is_none(),
            (Route::Hook(_), Route::Verbs) => later.project.is_none(),
            (Route::Verbs | Route::Proxy(_), Route::Verbs) | (Route::Verbs, Route::Proxy(_)) => {
                self.project.is_none() || later.project.is_none()
            }
        }
    }
}

fn client_family(name: &str) -> String {
    let words = Words::of(name);
    match CLIENT_WORDS.iter().find(|(word, _)| words.has(word)) {
        Some((_, family)) => (*family).into(),
        None => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hook(client: &str, project: &str, session: &str) -> Scope {
        let mut origin = Origin::new(client, Path::new("/none"));
        origin.session = Some(session.into());
        Scope::of_call(Some(project), &origin, false)
    }

    fn proxy(client: &str, project: Option<&str>) -> Scope {
        let mut origin = Origin::new(client, Path::new("/none"));
        origin.run = Some("run".into());
        Scope::of_call(project, &origin, false)
    }

    #[test]
    fn an_alarm_in_a_hook_reaches_its_project_its_conversation_and_its_clients_proxies() {
        let alarm = hook("claude", "/srv/shop", "one");
        assert!(alarm.weighs_on(&hook("codex", "/srv/shop/api", "two")));
        assert!(alarm.weighs_on(&hook("claude", "/srv/blog", "one")));
        assert!(alarm.weighs_on(&proxy("claude-code", Some("/srv/blog"))));
        assert!(alarm.weighs_on(&Scope::of_plan(None)));

        assert!(!alarm.weighs_on(&hook("claude", "/srv/shopping", "two")));
        assert!(!alarm.weighs_on(&proxy("cursor-vscode", Some("/srv/blog"))));
        assert!(!alarm.weighs_on(&Scope::of_plan(Some("/srv/blog"))));
    }

    #[test]
    fn an_alarm_in_a_proxy_without_a_project_reaches_every_hook_of_its_client() {
        let elsewhere = hook("cursor", "/srv/blog", "one");
        assert!(proxy("cursor-vscode", None).weighs_on(&elsewhere));
        assert!(!proxy("cursor-vscode", Some("/srv/shop")).weighs_on(&elsewhere));
        assert!(!proxy("Visual Studio Code", None).weighs_on(&elsewhere));
    }
}
