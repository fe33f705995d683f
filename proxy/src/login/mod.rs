//! Signing in to a remote server with OAuth, as the MCP specification describes. rmcp speaks the protocol.
//!
//! [`Account`] is the login to one server. `browser` takes the person through it, and `renewal` decides what the proxy
//! does when the server refuses a token.

mod browser;
mod renewal;

use std::fs;
use std::net::IpAddr;
use std::path::Path;

use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, CredentialStore, InMemoryCredentialStore, OAuthClientConfig,
    StoredCredentials,
};
use serde::{Deserialize, Serialize};
use sysknife_base::text::{clipped, word};
use sysknife_base::{Refusal, Result};
use sysknife_guard::logins::LoginFiles;
use sysknife_guard::private::unusable;

use self::browser::Callback;
pub use self::browser::open_browser;
pub(crate) use self::renewal::Renewal;
use crate::server::transport;

/// The user's login to one server.
pub struct Account {
    /// Without a password or a query, which the authorization server must not learn.
    server: Url,
    files: LoginFiles,
}

/// How sysknife is known to the authorization server.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Registration {
    /// One that the user has registered by hand. Without it, sysknife registers itself at each sign-in.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// Of the address to which the browser returns. 0 is any free port.
    pub port: u16,
    /// Without any, those that the server asks for.
    pub scopes: Vec<String>,
}

/// What an account's file holds.
#[derive(Serialize, Deserialize)]
struct Stored {
    server: String,
    registration: Registration,
    credentials: StoredCredentials,
}

/// A sign-in that waits for the person.
struct SignIn {
    manager: Manager,
    registration: Registration,
    callback: Callback,
    link: Url,
}

/// rmcp's side of a sign-in or a refresh, and where it leaves the tokens.
struct Manager {
    oauth: AuthorizationManager,
    tokens: InMemoryCredentialStore,
}

impl Account {
    pub fn of(address: &str, state: &Path) -> Result<Self> {
        let mut server = Url::parse(address).map_err(|_| {
            Refusal::invalid("that is no HTTP address", "write it as https://host/mcp")
        })?;
        require_private_channel(&server)?;
        server.set_query(None);
        server.set_fragment(None);
        // These fail only for an address without a host.
        let _ = server.set_username("");
        let _ = server.set_password(None);
        Ok(Self {
            files: LoginFiles::of(state, server.as_str()),
            server,
        })
    }

    pub fn server(&self) -> &str {
        self.server.as_str()
    }

    /// Gives `show` the link that the person must open, and waits for them.
    pub fn sign_in(&self, registration: Registration, show: impl FnOnce(&str)) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .expect("a runtime");
        tokio::task::LocalSet::new().block_on(&runtime, async {
            let sign_in = self.begin(registration, None).await?;
            show(sign_in.link.as_str());
            self.finish(sign_in).await
        })
    }

    /// Deletes the tokens, and returns whether there was a login.
    pub fn forget(&self) -> Result<bool> {
        self.files
            .remove()
            .map_err(|error| unusable(&self.files.path, error))
    }

    /// The command with which a person signs in.
    fn command(&self) -> String {
        format!("sysknife login {}", word(self.server()))
    }

    /// A file that cannot be read counts as no login, and the next sign-in replaces it.
    fn stored(&self) -> Option<Stored> {
        serde_json::from_slice(&fs::read(&self.files.path).ok()?).ok()
    }

    /// It is read for each request, since another proxy may have refreshed it.
    fn token(&self) -> Option<String> {
        let response = serde_json::to_value(self.stored()?.credentials.token_response?).ok()?;
        response["access_token"].as_str().map(str::to_owned)
    }

    /// `challenge` is the `WWW-Authenticate` header with which the server has refused a request.
    async fn begin(
        &self,
        mut registration: Registration,
        challenge: Option<&str>,
    ) -> Result<SignIn> {
        let mut manager = self.manager(challenge).await?;
        let callback = Callback::listen(registration.port).await?;
        let mut scopes = registration.scopes.clone();
        if scopes.is_empty() || challenge.is_some() {
            scopes.extend(manager.oauth.select_scopes(None, &[]));
        }
        scopes.sort();
        scopes.dedup();
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
        if let Some(client_id) = &registration.client_id {
            manager.identify(client_id, &registration, &callback.address)?;
        } else {
            let registered = manager
                .oauth
                .register_client("sysknife", &callback.address, &scopes)
                .await
                .map_err(|error| Refusal {
                    hint: "if the server takes OAuth, register a client with its provider and pass --client-id; if it \
                           takes an API key, give the proxy --header"
                        .into(),
                    ..failed(error)
                })?;
            registration.client_secret = registered.client_secret;
        }
        let link = manager.oauth.get_authorization_url(&scopes).await;
        let link = Url::parse(&link.map_err(failed)?).map_err(|error| failed(error.into()))?;
        // The server chooses this link, and a browser would open a file or start a program for other kinds.
        require_private_channel(&link)?;
        Ok(SignIn {
            manager,
            registration,
            callback,
            link,
        })
    }

    async fn finish(&self, sign_in: SignIn) -> Result<()> {
        let answer = sign_in.callback.answer_to(&sign_in.link).await?;
        let oauth = &sign_in.manager.oauth;
        oauth
            .exchange_code_for_token_with_issuer(
                &answer.code,
                &answer.csrf_token,
                answer.issuer.as_deref(),
            )
            .await
            .map_err(failed)?;
        self.save(&sign_in.manager, sign_in.registration).await
    }

    /// rmcp refuses to send the refresh token to any authorization server but the one that issued it.
    async fn refresh(&self, stored: Stored) -> Result<()> {
        let mut manager = self.manager(None).await?;
        let client_id = &stored.credentials.client_id;
        manager.identify(client_id, &stored.registration, self.server())?;
        manager
            .tokens
            .save(stored.credentials)
            .await
            .map_err(failed)?;
        manager.oauth.refresh_token().await.map_err(failed)?;
        self.save(&manager, stored.registration).await
    }

    async fn save(&self, manager: &Manager, registration: Registration) -> Result<()> {
        let credentials = manager.tokens.load().await.map_err(failed)?;
        let stored = Stored {
            server: self.server().into(),
            registration,
            credentials: credentials.ok_or_else(|| failed(AuthError::AuthorizationRequired))?,
        };
        self.files
            .save(&serde_json::to_vec(&stored).expect("it is plain data"))
            .map_err(|error| unusable(&self.files.path, error))
    }

    /// One that has found the server's authorization server.
    async fn manager(&self, challenge: Option<&str>) -> Result<Manager> {
        transport::choose_cryptography();
        // A server on the internet must not be able to point sysknife's requests at the user's own network.
        let oauth = if is_on_private_network(&self.server).await {
            AuthorizationManager::new_allowing_private_addresses(self.server.clone()).await
        } else {
            AuthorizationManager::new(self.server.clone()).await
        };
        let mut oauth = oauth.map_err(failed)?;
        if transport::is_plain_loopback(&self.server) {
            oauth
                .with_client(transport::client(&self.server)?)
                .map_err(failed)?;
        }
        let found = oauth.resolve_metadata_from_challenge(challenge).await;
        let metadata = found.map_err(failed)?.metadata;
        let token_endpoint = Url::parse(&metadata.token_endpoint);
        require_private_channel(&token_endpoint.map_err(|error| failed(error.into()))?)?;
        oauth.set_metadata(metadata);
        let tokens = InMemoryCredentialStore::new();
        oauth.set_credential_store(tokens.clone());
        Ok(Manager { oauth, tokens })
    }
}

impl Manager {
    fn identify(
        &mut self,
        client_id: &str,
        registration: &Registration,
        returns_to: &str,
    ) -> Result<()> {
        let mut client = OAuthClientConfig::new(client_id, returns_to);
        client.client_secret.clone_from(&registration.client_secret);
        self.oauth.configure_client(client).map_err(failed)
    }
}

fn require_private_channel(address: &Url) -> Result<()> {
    if address.scheme() == "https" || transport::is_plain_loopback(address) {
        return Ok(());
    }
    Err(Refusal::invalid(
        format!(
            "a login would go over `{}`, where others could read it",
            clipped(address.scheme(), 20)
        ),
        "the server and its authorization server must use https, unless they are on this machine",
    ))
}

async fn is_on_private_network(server: &Url) -> bool {
    let host = server.host_str().unwrap_or_default();
    let Ok(mut addresses) = tokio::net::lookup_host(format!("{host}:443")).await else {
        return false;
    };
    addresses.all(|address| match address.ip() {
        IpAddr::V4(ip) => ip.is_private(),
        IpAddr::V6(ip) => ip.is_unique_local(),
    })
}

fn failed(error: AuthError) -> Refusal {
    let mut cause = error.to_string();
    let root = transport::root_cause(&error);
    if !cause.contains(&root) {
        cause += &format!(": {root}");
    }
    Refusal::unavailable(
        format!("signing in failed: {}", clipped(&cause, 500)),
        "check the server's address and HTTPS_PROXY, then try again",
    )
}
