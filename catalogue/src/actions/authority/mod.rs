//! The certificate authorities that the host trusts.

mod store;
mod x509;

use self::store::{Store, certificates_at};
use self::x509::Certificate;
use super::prelude::*;
use crate::lines;
use crate::text::word;

pub const ACTIONS: Registry = &[
    Action::read::<List>,
    Action::change::<Trust>,
    Action::change::<Distrust>,
];

/// Which of the certificates in [`DEBIAN_SHIPPED`] are trusted. A `!` starts the line of one that is not.
const DEBIAN_LIST: &str = "/etc/ca-certificates.conf";
const DEBIAN_SHIPPED: &str = "/usr/share/ca-certificates";
/// More would not be read by the approver.
const MAX_CERTIFICATES: usize = 8;

validated!(
    Name,
    "a name of up to 64 letters, digits and `._-`, such as \"example-root\"",
    |name| { is_token(name, "._-", 64) && !name.starts_with('.') }
);

validated!(
    Fingerprint,
    "a SHA-256 fingerprint: 64 hexadecimal digits, with or without colons",
    |text| {
        let digits = text.replace(':', "");
        digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
    }
);

impl Fingerprint {
    fn digits(&self) -> String {
        self.replace(':', "").to_ascii_uppercase()
    }

    fn is_of(&self, certificate: &Certificate) -> bool {
        certificate.fingerprint().replace(':', "") == self.digits()
    }
}

/// List the certificate authorities (CAs) that the host trusts, with their fingerprints.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// Also those that came with the distribution whose subject contains this. Default: only those that an
    /// administrator has added.
    containing: Option<Line>,
}

impl Read for List {
    const NAME: &str = "authority.list";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let store = Store::of(host)?;
        let mut local = Vec::new();
        for path in store.local_files(host)? {
            let certificates = certificates_at(host, &path);
            local.extend(
                certificates
                    .iter()
                    .map(|certificate| (certificate.fingerprint(), path.clone())),
            );
        }
        let trusted = store.trusted(host)?;
        let mut listed = Vec::new();
        for certificate in &trusted {
            let fingerprint = certificate.fingerprint();
            let file = local
                .iter()
                .find(|(known, _)| *known == fingerprint)
                .map(|(_, path)| path);
            let is_asked = |part: &Line| {
                certificate
                    .subject
                    .to_lowercase()
                    .contains(&part.to_lowercase())
            };
            if file.is_some() || self.containing.as_ref().is_some_and(is_asked) {
                listed.push(json!({
                    "subject": certificate.subject,
                    "valid_from": certificate.not_before.to_string(),
                    "valid_until": certificate.not_after.to_string(),
                    "fingerprint": fingerprint,
                    "file": file,
                }));
            }
        }
        Ok(json!({"trusted": trusted.len(), "authorities": listed}))
    }
}

/// Trust a certificate authority (CA), such as a company's root certificate, in the host's TLS trust store.
///
/// Give `path` or `certificate`. The approver sees its subject, its dates and its SHA-256 fingerprint. Running programs
/// take it up when they are restarted. Browsers, containers and some language runtimes keep stores of their own.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trust {
    /// Names its file in the store, NAME.crt. Further certificates become NAME-2.crt and so on.
    name: Name,
    /// A file with up to 8 certificates in PEM, or with one in DER.
    path: Option<AbsPath>,
    /// The same as text, from `-----BEGIN CERTIFICATE-----` on.
    certificate: Option<Body>,
}

impl Trust {
    fn certificates(&self, plan: &mut Draft) -> Result<Vec<Certificate>> {
        let found = match (&self.path, &self.certificate) {
            (None, Some(text)) => Certificate::all_in(text.as_bytes()),
            (Some(path), None) => {
                let Some(Node::File { content, .. }) = plan.file(path)? else {
                    return Err(Refusal::invalid(
                        format!("{} is not a file", word(path)),
                        "check the path with file.list, and name a link's target",
                    ));
                };
                plan.copies_from(path);
                Certificate::all_in(&content.0)
            }
            _ => {
                return Err(Refusal::invalid(
                    "the arguments do not say what to trust",
                    "give either `path` or `certificate`",
                ));
            }
        };
        match found.into_iter().collect::<Option<Vec<_>>>() {
            Some(all) if all.len() > MAX_CERTIFICATES => Err(Refusal::limit(
                format!("there are more than {MAX_CERTIFICATES} certificates"),
                "give only the authority's own root certificate",
            )),
            Some(all) if !all.is_empty() => Ok(all),
            _ => Err(Refusal::invalid(
                "there is no certificate in it, or one that is damaged",
                "give the authority's X.509 certificate, in PEM or DER; not its key, and not a PKCS #7 or #12 file",
            )),
        }
    }

    fn anchor(&self, store: &Store, index: usize) -> String {
        let name = self.name.trim_end_matches(".crt");
        match index {
            0 => format!("{}/{name}.crt", store.anchors),
            _ => format!("{}/{name}-{}.crt", store.anchors, index + 1),
        }
    }
}

impl Change for Trust {
    const NAME: &str = "authority.trust";
    const EXAMPLE: &str = r#"{"name": "example-root", "path": "/home/alice/example-root.pem"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let store = Store::of(plan.host())?;
        plan.require(store.update.program)?;
        let certificates = self.certificates(plan)?;
        for (index, certificate) in certificates.iter().enumerate() {
            require_authority(certificate)?;
            let path = self.anchor(&store, index);
            let present = plan.file(&path)?.unwrap_or(Node::Absent);
            let held = Certificate::all_in(present.content());
            match &held[..] {
                [Some(same)] if same.fingerprint() == certificate.fingerprint() => {}
                _ if present == Node::Absent => write_certificate(plan, &path, certificate)?,
                _ => {
                    return Err(Refusal::invalid(
                        format!("{path} already holds something else"),
                        "choose another name, or use authority.distrust in an earlier step",
                    ));
                }
            }
        }
        if !self.needs_applying(plan)? {
            return Ok(());
        }
        for certificate in &certificates {
            describe(plan, "Trust", certificate);
        }
        plan.warn_of(
            Tag::GrantsAccess,
            "Whoever has its key can pose as any server to this host.",
        );
        plan.run(Run::new(store.update).reloading())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let store = Store::of(host)?;
        let trusted = store.trusted(host).unwrap_or_default();
        for path in (0..MAX_CERTIFICATES).map(|index| self.anchor(&store, index)) {
            let Some(certificate) = certificates_at(host, &path).pop() else {
                break;
            };
            let is_bundled = trusted
                .iter()
                .any(|known| known.fingerprint() == certificate.fingerprint());
            let verify =
                Program::Openssl.with(["verify", "-no_check_time", "-partial_chain", &path]);
            if !is_bundled || host.has(Program::Openssl) && !host.query(&verify)?.succeeded() {
                return Ok(Goal::unmet(
                    format!("the host does not trust {path}"),
                    "it may be on the host's blocklist, or have a key that OpenSSL finds too weak",
                ));
            }
        }
        Ok(Goal::Met)
    }
}

/// Stop trusting a certificate authority (CA), whether an administrator added it or it came with the distribution.
///
/// Running programs go on trusting it until they are restarted.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Distrust {
    /// Its SHA-256 fingerprint, as authority.list gives it.
    fingerprint: Fingerprint,
}

impl Distrust {
    fn is_in(&self, host: &dyn Host, path: &str) -> bool {
        certificates_at(host, path)
            .iter()
            .any(|certificate| self.fingerprint.is_of(certificate))
    }

    fn delete_local_files(&self, plan: &mut Draft, store: &Store) -> Result<()> {
        let host = plan.host();
        for path in store
            .local_files(host)?
            .iter()
            .filter(|path| self.is_in(host, path))
        {
            plan.depends_on(path);
            let mut others = certificates_at(host, path);
            others.retain(|certificate| !self.fingerprint.is_of(certificate));
            if others.is_empty() {
                plan.edit_setting(path, Edit::Become(Node::Absent))?;
            } else {
                let content: String = others.iter().map(Certificate::pem).collect();
                plan.write_setting(path, &content)?;
            }
        }
        Ok(())
    }

    fn deselect_on_debian(&self, plan: &mut Draft) -> Result<()> {
        let host = plan.host();
        let list = plan.text(DEBIAN_LIST)?;
        let edited = list.lines().map(|line| {
            let is_selected = !line.is_empty() && !line.starts_with(['#', '!']);
            if is_selected && self.is_in(host, &format!("{DEBIAN_SHIPPED}/{line}")) {
                format!("!{line}")
            } else {
                line.to_owned()
            }
        });
        let edited = lines::joined(edited, &list);
        if edited == list {
            return Ok(());
        }
        plan.write_setting(DEBIAN_LIST, &edited)
    }
}

impl Change for Distrust {
    const NAME: &str = "authority.distrust";
    const EXAMPLE: &str =
        r#"{"fingerprint": "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let store = Store::of(plan.host())?;
        plan.require(store.update.program)?;
        let trusted = store.trusted(plan.host())?;
        let certificate = trusted
            .iter()
            .find(|certificate| self.fingerprint.is_of(certificate));
        self.delete_local_files(plan, &store)?;
        match (store.blocklist, certificate) {
            (None, _) => self.deselect_on_debian(plan)?,
            (Some(folder), Some(certificate)) if !plan.changes_anything() => {
                write_certificate(
                    plan,
                    &format!("{folder}/{}.crt", self.fingerprint.digits()),
                    certificate,
                )?;
            }
            _ => {}
        }
        if !self.needs_applying(plan)? {
            return Ok(());
        }
        if let Some(certificate) = certificate {
            describe(plan, "Distrust", certificate);
        }
        plan.warn(
            "This host can then no longer reach the servers that have their certificates from it.",
        );
        plan.run(Run::new(store.update).reloading())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        const FOLDER: &str = "/etc/ssl/certs";
        // OpenSSL also looks a certificate up in this folder, under a name such as `5ad8a5d6.0`.
        let is_looked_up = |name: &str| {
            name.split_once('.')
                .is_some_and(|(hash, number)| hash.len() == 8 && number.parse::<u8>().is_ok())
        };
        let entries = host.list(FOLDER).unwrap_or_default();
        let mut paths = vec![Store::of(host)?.bundle.to_owned()];
        paths.extend(
            entries
                .iter()
                .filter(|entry| is_looked_up(&entry.name))
                .map(|entry| format!("{FOLDER}/{}", entry.name)),
        );
        Ok(match paths.iter().find(|path| self.is_in(host, path)) {
            Some(path) => Goal::unmet(
                format!("the authority is still trusted, through {path}"),
                format!("look for a copy of it in {FOLDER}, and delete that in an earlier step"),
            ),
            None => Goal::Met,
        })
    }
}

fn require_authority(certificate: &Certificate) -> Result<()> {
    let subject = word(&certificate.subject);
    if !certificate.is_authority && certificate.subject != certificate.issuer {
        return Err(Refusal::invalid(
            format!("the certificate of {subject} is not an authority's"),
            format!(
                "give only that of its issuer, {}",
                word(&certificate.issuer)
            ),
        ));
    }
    let today = jiff::tz::Offset::UTC
        .to_datetime(jiff::Timestamp::now())
        .date();
    if certificate.not_after < today {
        return Err(Refusal::invalid(
            format!(
                "the certificate of {subject} expired on {}",
                certificate.not_after
            ),
            "ask the authority for its current one",
        ));
    }
    Ok(())
}

/// Only the certificate itself is written, whatever else its source held.
fn write_certificate(plan: &mut Draft, path: &str, certificate: &Certificate) -> Result<()> {
    let content = certificate.pem().as_str().into();
    let access = Access {
        mode: Some(0o644),
        ..Access::default()
    };
    plan.edit_setting(path, Edit::Write { content, access })
}

fn describe(plan: &mut Draft, verb: &str, certificate: &Certificate) {
    let Certificate {
        not_before,
        not_after,
        ..
    } = certificate;
    plan.note(format!(
        "{verb} {}, valid from {not_before} to {not_after}",
        word(&certificate.subject)
    ));
    plan.note(format!("SHA-256 {}", certificate.fingerprint()));
}
