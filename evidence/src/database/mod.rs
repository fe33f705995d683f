//! One PostgreSQL database for many hosts' logs.

mod fleet;
mod patience;
mod ship;

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use sysknife_base::{Refusal, Result};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

pub use self::fleet::{Condition, Fleet, HostReport, Inquiry};
pub use self::ship::Shipped;

pub const SCHEMA: &str = include_str!("schema.sql");
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Database(Client);

impl Database {
    /// `url` is libpq's. The server's certificate and name are always checked, unless it is on this machine and the URL
    /// says `sslmode=disable`.
    pub async fn connect(url: &str) -> Result<Self> {
        let (config, authority) = configured(url).map_err(|cause| {
            Refusal::invalid(
                format!("the database's URL cannot be used: {cause}"),
                "write it as postgresql://ROLE:PASSWORD@HOST/NAME?sslrootcert=FILE",
            )
        })?;
        let tls = MakeRustlsConnect::new(tls(authority.as_deref(), config.get_ssl_mode())?);
        let connected = tokio::time::timeout(PATIENCE, config.connect(tls)).await;
        let (client, connection) = connected
            .map_err(|_| failure(&std::io::Error::other("it does not answer")))?
            .map_err(|error| failure(&error))?;
        tokio::spawn(connection);
        Ok(Self(client))
    }
}

/// Also returns the file of `sslrootcert`.
fn configured(url: &str) -> std::result::Result<(Config, Option<String>), String> {
    let (base, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
    let own = |name: &str| {
        query
            .split('&')
            .find_map(|pair| pair.strip_prefix(name))
            .map(|value| {
                percent_encoding::percent_decode_str(value)
                    .decode_utf8_lossy()
                    .into_owned()
            })
    };
    let others: Vec<_> = query
        .split('&')
        .filter(|pair| !pair.starts_with("sslrootcert=") && !pair.starts_with("sslmode="))
        .collect();
    let mut config: Config = Some(format!("{base}?{}", others.join("&")))
        .filter(|url| url.starts_with("postgres"))
        .ok_or("it does not start with postgresql://")?
        .parse()
        .map_err(|error| causes(&error))?;
    let is_local = |host: &Host| !matches!(host, Host::Tcp(name) if name != "localhost" && !name.parse().is_ok_and(|address: IpAddr| address.is_loopback()));
    let is_socket = config
        .get_hosts()
        .iter()
        .all(|host| matches!(host, Host::Unix(_)));
    let is_plain = own("sslmode=").as_deref() == Some("disable");
    if is_plain
        && !(config.get_hosts().iter().all(is_local)
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback))
    {
        return Err("sslmode=disable is only for a database on this machine".into());
    }
    config.ssl_mode(
        if is_plain || is_socket && config.get_hostaddrs().is_empty() {
            SslMode::Disable
        } else {
            SslMode::Require
        },
    );
    config
        .application_name("sysknife")
        .tcp_user_timeout(3 * PATIENCE)
        .keepalives_idle(PATIENCE);
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    Ok((config, own("sslrootcert=").filter(|path| path != "system")))
}

fn tls(authority: Option<&str>, mode: SslMode) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    let certificates = match authority {
        None if mode == SslMode::Disable => Vec::new(),
        None => rustls_native_certs::load_native_certs().certs,
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|error| {
                Refusal::invalid(
                    format!("cannot read {file}: {error}"),
                    "sslrootcert names the PEM certificate of the database's authority",
                )
            })?,
    };
    roots.add_parsable_certificates(certificates);
    #[expect(
        deprecated,
        reason = "it has no post-quantum key exchange, but aws-lc takes minutes to build"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let builder =
        ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
    Ok(builder
        .expect("ring has them")
        .with_root_certificates(roots)
        .with_no_client_auth())
}

fn causes(error: &dyn Error) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

fn failure(error: &dyn Error) -> Refusal {
    Refusal::unavailable(
        format!("the database cannot be used: {}", causes(error)),
        "check that it is up, has the tables of `sysknife audit schema`, and knows this role; nothing is lost meanwhile",
    )
}
