//! The HTTP client for a remote server. It honours `HTTPS_PROXY`, `HTTP_PROXY`, `NO_PROXY` and `SSL_CERT_FILE`.

use std::error::Error;
use std::time::Duration;

use reqwest::{Client, Url, redirect};
use sysknife_base::{Refusal, Result};
use sysknife_guard::token::is_loopback;

const CONNECT_TIME: Duration = Duration::from_secs(30);

/// It follows no redirect, since only the caller knows where the credentials may go.
pub fn client(server: &Url) -> Result<Client> {
    choose_cryptography();
    let mut builder = Client::builder()
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIME)
        .tcp_keepalive(Duration::from_secs(60));
    if is_plain_loopback(server) {
        // A web proxy would read the traffic, and then reach its own loopback.
        builder = builder.no_proxy();
    }
    builder.build().map_err(|error| {
        Refusal::unavailable(
            format!("no certificate can be checked: {}", root_cause(&error)),
            "install ca-certificates, or set SSL_CERT_FILE",
        )
    })
}

/// For each HTTP client of this process, rmcp's too.
pub fn choose_cryptography() {
    #[expect(
        deprecated,
        reason = "it has no post-quantum key exchange, but aws-lc takes minutes to build"
    )]
    let provider = rustls::crypto::ring::default_provider();
    // It fails only if one has been chosen already.
    let _ = provider.install_default();
}

pub fn is_plain_loopback(address: &Url) -> bool {
    address.scheme() == "http" && address.host_str().is_some_and(is_loopback)
}

/// The outer errors repeat the address, which may hold a token.
pub fn root_cause(error: &dyn Error) -> String {
    match error.source() {
        Some(cause) => root_cause(cause),
        None => error.to_string(),
    }
}
