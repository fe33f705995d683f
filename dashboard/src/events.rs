//! `GET /api/events`, and the search that the export and the live stream share.

use axum::Json;
use axum::extract::{FromRequestParts, Query, State};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sysknife_base::Refusal;

use crate::event::Event;
use crate::sieve::Sieve;
use crate::store::{Cursor, Filter, Order};
use crate::{Dashboard, Failure, Shared, blocking};

const DEFAULT_PAGE_EVENTS: usize = 200;
const MAX_PAGE_EVENTS: usize = 10_000;
/// Entries that are taken from the index under one lock.
const BATCH_ENTRIES: usize = 4096;

/// A query, refused in the API's own form.
pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let refusal = |error: String| {
            Refusal::invalid(error, "docs/dashboard.md lists the parameters").into()
        };
        Query::try_from_uri(&parts.uri)
            .map(|Query(params)| Self(params))
            .map_err(|rejection| refusal(rejection.body_text()))
    }
}

#[derive(Deserialize)]
pub struct Paging {
    pub before: Option<Cursor>,
    pub limit: Option<usize>,
}

#[derive(Serialize)]
pub struct Page {
    events: Vec<Event>,
    /// For `before`, if there may be older ones.
    next: Option<Cursor>,
    /// For `/ws?after=`.
    cursor: Cursor,
    /// For `/ws?revision=`.
    revision: u32,
    /// Of all pages. It is not known for a search.
    total: Option<usize>,
}

pub async fn list(
    State(dashboard): State<Shared>,
    Params(filter): Params<Filter>,
    Params(paging): Params<Paging>,
) -> Json<Page> {
    let limit = paging
        .limit
        .unwrap_or(DEFAULT_PAGE_EVENTS)
        .clamp(1, MAX_PAGE_EVENTS);
    let page = move |dashboard: &Dashboard| {
        let store = dashboard.store();
        let cursor = store.end();
        let is_loading = store.is_loading;
        let revision = store.revision;
        let total = words_of(&filter).is_empty().then(|| store.count(&filter));
        drop(store);
        let (events, next) = dashboard.search(
            &filter,
            paging.before.unwrap_or(cursor),
            Order::NewestFirst,
            limit,
        );
        Page {
            next: (events.len() == limit || is_loading).then_some(next),
            events,
            cursor,
            revision,
            total,
        }
    };
    Json(blocking(&dashboard, page).await)
}

impl Dashboard {
    /// Also returns where to go on. With fewer than `limit`, there are no more.
    pub fn search(
        &self,
        filter: &Filter,
        mut cursor: Cursor,
        order: Order,
        limit: usize,
    ) -> (Vec<Event>, Cursor) {
        let words = words_of(filter);
        let mut sieve = Sieve::new(&words, &self.store(), &self.reasons);
        let mut events = Vec::new();
        loop {
            let most = if words.is_empty() {
                BATCH_ENTRIES.min(limit - events.len())
            } else {
                BATCH_ENTRIES
            };
            let mut stretch = self.store().find(filter, cursor, order, most);
            let is_last = stretch.len() < most;
            cursor = stretch.last().map_or(cursor, |found| found.cursor);
            sieve.sift(&mut stretch);
            for found in stretch {
                let event = Event::of(&found, self);
                events.extend(event.filter(|event| words.iter().all(|word| event.mentions(word))));
                if events.len() == limit {
                    return (events, found.cursor);
                }
            }
            if is_last {
                return (events, cursor);
            }
        }
    }
}

fn words_of(filter: &Filter) -> Vec<String> {
    let query = filter.q.as_deref().unwrap_or_default();
    query.split_whitespace().map(str::to_lowercase).collect()
}
