//! `GET /api/sessions`: what each agent did in one conversation.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::events::Params;
use crate::store::{Kind, Store};
use crate::{Dashboard, Shared, blocking};

const DEFAULT_SESSIONS: usize = 200;

#[derive(Deserialize)]
pub struct Wanted {
    id: Option<String>,
    project: Option<String>,
    agent: Option<String>,
    /// Only those that were active within so many seconds.
    seconds: Option<u32>,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub struct Sessions {
    /// The one that started last comes first.
    sessions: Vec<Session>,
    /// How many match, whatever the limit.
    total: usize,
    /// Of all sessions, to choose from.
    projects: BTreeSet<String>,
    agents: BTreeSet<String>,
}

#[derive(Serialize)]
struct Session {
    id: String,
    agent: String,
    project: String,
    started: Timestamp,
    last_active: Timestamp,
    is_confined: bool,
    calls: u64,
    /// Its events that are quarantined or blocked.
    stopped: u64,
    hosts: BTreeSet<String>,
}

#[derive(Clone, Default)]
struct Sums {
    /// In milliseconds.
    span: Option<(i64, i64)>,
    has_prompts: bool,
    calls: u64,
    stopped: u64,
}

pub async fn list(
    State(dashboard): State<Shared>,
    Params(wanted): Params<Wanted>,
) -> Json<Sessions> {
    Json(
        blocking(&dashboard, move |dashboard: &Dashboard| {
            find(&dashboard.store(), &wanted)
        })
        .await,
    )
}

fn find(store: &Store, wanted: &Wanted) -> Sessions {
    let mut sessions = all(store);
    let choices = |of: fn(&Session) -> &String| {
        sessions
            .iter()
            .map(of)
            .filter(|name| !name.is_empty())
            .cloned()
            .collect()
    };
    let projects = choices(|session| &session.project);
    let agents = choices(|session| &session.agent);
    let fits = |wanted: &Option<String>, name: &String| {
        wanted.as_ref().is_none_or(|wanted| wanted == name)
    };
    let now = Timestamp::now().as_second();
    sessions.retain(|session| {
        fits(&wanted.id, &session.id)
            && fits(&wanted.project, &session.project)
            && fits(&wanted.agent, &session.agent)
            && wanted
                .seconds
                .is_none_or(|seconds| now - session.last_active.as_second() <= seconds.into())
    });
    sessions.sort_by_key(|session| std::cmp::Reverse(session.started));
    let total = sessions.len();
    sessions.truncate(wanted.limit.unwrap_or(DEFAULT_SESSIONS));
    Sessions {
        sessions,
        total,
        projects,
        agents,
    }
}

fn all(store: &Store) -> Vec<Session> {
    let mut sums = vec![Sums::default(); store.sessions.all().len()];
    for entry in store.all_entries() {
        let sums = &mut sums[usize::from(entry.session)];
        let time = entry.milliseconds();
        let (first, last) = sums.span.unwrap_or((time, time));
        sums.span = Some((first.min(time), last.max(time)));
        sums.has_prompts |= entry.kind == Kind::Prompt;
        sums.calls += u64::from(entry.kind == Kind::Call);
        sums.stopped += u64::from(entry.verdict.is_some_and(|verdict| verdict.is_stopped()));
    }
    let mut sessions = Vec::new();
    for (session, sums) in store.sessions.all().iter().zip(sums).skip(1) {
        // A proxy that only listed its tools, while its calls went to a conversation, is no session of its own.
        let has_acted = sums.calls > 0 || sums.has_prompts || session.is_confined;
        let Some((first, last)) = sums.span.filter(|_| has_acted) else {
            continue;
        };
        let time = |milliseconds| Timestamp::from_millisecond(milliseconds).unwrap_or_default();
        sessions.push(Session {
            id: session.id.clone(),
            agent: session.agent.clone(),
            project: session.project().into(),
            started: time(first),
            last_active: time(last),
            is_confined: session.is_confined,
            calls: sums.calls,
            stopped: sums.stopped,
            hosts: session.hosts.clone(),
        });
    }
    sessions
}
