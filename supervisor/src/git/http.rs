//! Fetching and pushing over HTTP. Git inside talks to the supervisor, which adds the user's login and passes it on.

use std::io::{self, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncRead, AsyncWrite};

use super::Repository;
use crate::network::{Address, Gate, without_login};

/// What follows a repository's address in git's protocol, with whether it is part of a push.
const ENDPOINTS: [(Method, &str, bool); 4] = [
    (Method::GET, "info/refs?service=git-upload-pack", false),
    (Method::GET, "info/refs?service=git-receive-pack", true),
    (Method::POST, "git-upload-pack", false),
    (Method::POST, "git-receive-pack", true),
];
/// No other header passes in either direction, so no cookie and no echo of the login does.
const PASSED_HEADERS: [&str; 7] = [
    "accept",
    "content-type",
    "content-encoding",
    "content-length",
    "git-protocol",
    "user-agent",
    "location",
];

type Answer = Response<Either<Incoming, Full<Bytes>>>;

/// Serves one connection from git inside.
pub fn serve(connection: TcpStream, repository: &Repository, gate: &Gate) -> io::Result<()> {
    connection.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let connection = TokioIo::new(tokio::net::TcpStream::from_std(connection)?);
        let service = hyper::service::service_fn(async |request| {
            let answered = answer(request, repository, gate).await;
            Ok::<_, io::Error>(answered.unwrap_or_else(|error| refusal(&error.to_string())))
        });
        let served =
            hyper::server::conn::http1::Builder::new().serve_connection(connection, service);
        served.await.map_err(io::Error::other)
    })
}

async fn answer(
    request: Request<Incoming>,
    repository: &Repository,
    gate: &Gate,
) -> io::Result<Answer> {
    let target = request
        .uri()
        .path_and_query()
        .map_or("", |target| target.as_str());
    let (number, rest) = target
        .trim_start_matches('/')
        .split_once('/')
        .unwrap_or_default();
    let remote = number
        .parse()
        .ok()
        .and_then(|number: usize| repository.remotes.get(number));
    let Some((remote, address)) =
        remote.and_then(|remote| Some((remote, Address::of_http(remote)?)))
    else {
        return Ok(refusal("this is no remote of the project"));
    };
    let public = without_login(remote);
    let endpoint = ENDPOINTS.iter().find(|(method, path, _)| {
        method == request.method() && *path == rest.trim_start_matches('/')
    });
    let Some((_, endpoint, is_push)) = endpoint else {
        // Git also sends the addresses here that only start like the remote's. They get no login.
        let mut elsewhere = refusal("");
        *elsewhere.status_mut() = StatusCode::TEMPORARY_REDIRECT;
        elsewhere
            .headers_mut()
            .insert(header::LOCATION, value(&format!("{public}{rest}"))?);
        return Ok(elsewhere);
    };
    gate.admit_transfer(&address.host, *is_push)
        .map_err(io::Error::other)?;

    let (scheme, place) = public.split_once("://").unwrap_or_default();
    let (authority, path) = place.split_at(place.find('/').unwrap_or(place.len()));
    let (parts, body) = request.into_parts();
    let mut onward = Request::new(body);
    *onward.method_mut() = parts.method;
    *onward.uri_mut() = format!("{}/{endpoint}", path.trim_end_matches('/'))
        .parse()
        .map_err(io::Error::other)?;
    *onward.headers_mut() = passed(&parts.headers);
    onward.headers_mut().insert(header::HOST, value(authority)?);
    add_login(onward.headers_mut(), remote, repository)?;

    let server = gate.dial_configured(&address)?;
    server.set_nonblocking(true)?;
    let server = tokio::net::TcpStream::from_std(server)?;
    let mut response = if scheme == "https" {
        let name = ServerName::try_from(address.host).map_err(io::Error::other)?;
        exchange(tls(repository)?.connect(name, server).await?, onward).await?
    } else {
        exchange(server, onward).await?
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        return Ok(refusal(&format!(
            "{public} did not accept the login that git has stored outside. Run `git fetch` there once, with a credential helper"
        )));
    }
    *response.headers_mut() = passed(response.headers());
    Ok(response.map(Either::Left))
}

async fn exchange(
    server: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Incoming>,
) -> io::Result<Response<Incoming>> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(server))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(connection);
    sender.send_request(request).await.map_err(io::Error::other)
}

fn add_login(headers: &mut HeaderMap, remote: &str, repository: &Repository) -> io::Result<()> {
    for setting in repository
        .all()
        .filter(|setting| setting.section() == "http" && setting.key() == "extraheader")
    {
        if let Some((name, text)) = setting.value.split_once(':')
            && setting.subsection().is_none_or(|start| {
                without_login(remote).starts_with(&format!("{}/", start.trim_end_matches('/')))
            })
        {
            headers.append(
                HeaderName::try_from(name.trim()).map_err(io::Error::other)?,
                value(text.trim())?,
            );
        }
    }
    if !headers.contains_key(header::AUTHORIZATION)
        && let Some(login) = stored_login(remote, repository)
    {
        headers.insert(
            header::AUTHORIZATION,
            value(&format!("Basic {}", BASE64_STANDARD.encode(login)))?,
        );
    }
    Ok(())
}

/// `user:password`, from the user's credential helper. The project's settings count as they were at the start.
fn stored_login(remote: &str, repository: &Repository) -> Option<String> {
    let mut git = Command::new("git");
    for (scope, setting) in &repository.settings {
        if scope == "local" && setting.section() == "credential" {
            git.arg("-c")
                .arg(format!("{}={}", setting.name, setting.value));
        }
    }
    git.args(["-c", "credential.interactive=false", "credential", "fill"])
        .current_dir("/");
    git.env("GIT_TERMINAL_PROMPT", "0")
        .env("GIT_ASKPASS", "")
        .env("SSH_ASKPASS", "");
    let mut child = git
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let _ = writeln!(child.stdin.take()?, "url={remote}");
    let answer = String::from_utf8(child.wait_with_output().ok()?.stdout).ok()?;
    let field = |name: &str| answer.lines().find_map(|line| line.strip_prefix(name));
    Some(format!("{}:{}", field("username=")?, field("password=")?))
}

/// It trusts the system's authorities, and those that git is told to.
fn tls(repository: &Repository) -> io::Result<tokio_rustls::TlsConnector> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let named = repository
        .all()
        .filter(|setting| setting.key() == "sslcainfo");
    let files = named
        .map(|setting| repository.path_of(&setting.value))
        .chain(std::env::var_os("GIT_SSL_CAINFO").map(Into::into));
    for file in files {
        roots.add_parsable_certificates(
            CertificateDer::pem_file_iter(file)
                .into_iter()
                .flatten()
                .flatten(),
        );
    }
    #[expect(
        deprecated,
        reason = "it has no post-quantum key exchange, but aws-lc takes minutes to build"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let settings = rustls::ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions();
    Ok(Arc::new(
        settings
            .map_err(io::Error::other)?
            .with_root_certificates(roots)
            .with_no_client_auth(),
    )
    .into())
}

fn passed(headers: &HeaderMap) -> HeaderMap {
    let passed = headers
        .iter()
        .filter(|(name, _)| PASSED_HEADERS.contains(&name.as_str()));
    passed
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

fn value(text: &str) -> io::Result<HeaderValue> {
    HeaderValue::try_from(text).map_err(io::Error::other)
}

/// Git shows a plain text to its user.
fn refusal(text: &str) -> Answer {
    let mut answer = Response::new(Either::Right(format!("sysknife: {text}\n").into()));
    *answer.status_mut() = StatusCode::FORBIDDEN;
    answer
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    answer
}
