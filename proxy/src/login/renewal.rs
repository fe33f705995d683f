//! What the proxy does when a server refuses its token: it takes a newer one, refreshes it, or has the person sign in.

use std::cell::Cell;
use std::rc::Rc;

use hyper::header::WWW_AUTHENTICATE;
use hyper::{Response, StatusCode};
use rmcp::transport::auth::WWWAuthenticateParams;
use sysknife_base::Result;
use sysknife_guard::Folders;
use sysknife_guard::private::unusable;
use tokio::task::{spawn_blocking, spawn_local};

use super::{Account, open_browser};
use crate::tell;
use crate::wire::headers;

/// Keeps one proxy signed in.
pub struct Renewal {
    account: Account,
    turn: tokio::sync::Mutex<()>,
    /// False once a sign-in has been offered and not completed, so that a person who declines is not asked again.
    may_ask: Cell<bool>,
}

/// A server's refusal of a request, which it has therefore not carried out.
struct Challenge {
    header: String,
    /// The token is valid, and a refresh would bring the same scopes.
    wants_more_scopes: bool,
    refused_token: Option<String>,
}

impl Renewal {
    /// None for an address to which no token may be sent.
    pub fn of(address: &str, folders: &Folders) -> Option<Rc<Self>> {
        Some(Rc::new(Self {
            account: Account::of(address, &folders.state).ok()?,
            turn: tokio::sync::Mutex::default(),
            // The browser runs outside `sysknife run`, so a link that a confined agent brings about would be a way out.
            may_ask: Cell::new(folders.confined_to.is_none()),
        }))
    }

    pub fn token(&self) -> Option<String> {
        self.account.token()
    }

    pub fn command(&self) -> String {
        self.account.command()
    }

    /// The token with which to repeat a request, if `response` refuses `sent` and another can be had.
    pub async fn after<B>(
        self: &Rc<Self>,
        response: &Response<B>,
        sent: Option<String>,
    ) -> Option<String> {
        let header =
            headers::get(response.headers(), WWW_AUTHENTICATE.as_str()).unwrap_or_default();
        let wants_more_scopes = response.status() == StatusCode::FORBIDDEN
            && WWWAuthenticateParams::parse(header, &self.account.server).is_insufficient_scope();
        if response.status() != StatusCode::UNAUTHORIZED && !wants_more_scopes {
            return None;
        }
        let challenge = Challenge {
            header: header.into(),
            wants_more_scopes,
            refused_token: sent,
        };
        // It goes on if the request is cancelled: a refresh token may work only once, and its successor must be saved.
        let renewal = spawn_local(Rc::clone(self).renew(challenge));
        match renewal.await.ok()? {
            Ok(token) => token,
            Err(refusal) => {
                tell(&format!("{}; {}", refusal.error, refusal.hint));
                None
            }
        }
    }

    async fn renew(self: Rc<Self>, challenge: Challenge) -> Result<Option<String>> {
        let _turn = self.turn.lock().await;
        let files = self.account.files.clone();
        let locked = spawn_blocking(move || files.lock()).await;
        let cannot_write = |error| unusable(&self.account.files.path, error);
        let _lock = locked.expect("it does not panic").map_err(cannot_write)?;

        let token = self.token();
        if token.is_some() && token != challenge.refused_token {
            return Ok(token);
        }
        if !challenge.wants_more_scopes
            && let Some(stored) = self.account.stored()
        {
            match self.account.refresh(stored).await {
                Ok(()) => return Ok(self.token()),
                Err(refusal) => tell(&refusal.error),
            }
        }
        self.account.files.mark_as_wanted().map_err(cannot_write)?;
        if !self.may_ask.replace(false) {
            return Ok(None);
        }
        self.ask_the_person(&challenge).await
    }

    /// Without a browser the request is not kept waiting, but the link still works.
    async fn ask_the_person(self: &Rc<Self>, challenge: &Challenge) -> Result<Option<String>> {
        let mut registration = super::Registration::default();
        if let Some(stored) = self.account.stored() {
            registration = stored.registration;
            registration
                .scopes
                .extend(stored.credentials.granted_scopes);
        }
        let sign_in = self
            .account
            .begin(registration, Some(&challenge.header))
            .await?;
        tell(&format!("to sign in, open {}", sign_in.link));
        let is_open = open_browser(sign_in.link.as_str());
        let this = Rc::clone(self);
        let finish = async move {
            this.account.finish(sign_in).await?;
            this.may_ask.set(true);
            Ok(this.token())
        };
        if is_open {
            return finish.await;
        }
        spawn_local(finish);
        Ok(None)
    }
}
