//! Where each distribution keeps the certificate authorities that it trusts.

use super::x509::Certificate;
use crate::actions::prelude::*;
use crate::package_manager::Manager;

pub struct Store {
    /// The folder of the administrator's own certificates.
    pub anchors: &'static str,
    /// All that is trusted, as `update` writes it for OpenSSL and GnuTLS.
    pub bundle: &'static str,
    /// The folder of certificates to distrust. Debian marks them in its list instead.
    pub blocklist: Option<&'static str>,
    pub update: Command,
}

impl Store {
    pub fn of(host: &dyn Host) -> Result<Self> {
        Ok(match Manager::of(host)? {
            Manager::Apt => Self {
                anchors: "/usr/local/share/ca-certificates",
                bundle: "/etc/ssl/certs/ca-certificates.crt",
                blocklist: None,
                // Otherwise the links to a certificate that is gone would stay.
                update: Program::UpdateCaCertificates.with(["--fresh"]),
            },
            Manager::Dnf => Self {
                anchors: "/etc/pki/ca-trust/source/anchors",
                bundle: "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                // Releases up to RHEL 8 have only the older name.
                blocklist: [
                    "/etc/pki/ca-trust/source/blocklist",
                    "/etc/pki/ca-trust/source/blacklist",
                ]
                .into_iter()
                .find(|folder| host.list(folder).is_ok())
                .or(Some("/etc/pki/ca-trust/source/blocklist")),
                update: Program::UpdateCaTrust.with(["extract"]),
            },
            Manager::Pacman => Self {
                anchors: "/etc/ca-certificates/trust-source/anchors",
                bundle: "/etc/ca-certificates/extracted/tls-ca-bundle.pem",
                blocklist: Some("/etc/ca-certificates/trust-source/blocklist"),
                update: Program::UpdateCaTrust.with(["extract"]),
            },
        })
    }

    pub fn trusted(&self, host: &dyn Host) -> Result<Vec<Certificate>> {
        let bundle = host.read(self.bundle, 0, Node::MAX_BYTES)?;
        Ok(Certificate::all_in(&bundle).into_iter().flatten().collect())
    }

    /// The paths of the files in `anchors` and in its folders.
    pub fn local_files(&self, host: &dyn Host) -> Result<Vec<String>> {
        let find = Program::Find.with([self.anchors, "-xtype", "f", "-print0"]);
        let mut paths: Vec<_> = host
            .query(&find)?
            .stdout
            .split_terminator('\0')
            .map(str::to_owned)
            .collect();
        paths.sort();
        Ok(paths)
    }
}

/// A file that cannot be read has none.
pub fn certificates_at(host: &dyn Host, path: &str) -> Vec<Certificate> {
    let file = host.read(path, 0, Node::MAX_BYTES).unwrap_or_default();
    Certificate::all_in(&file).into_iter().flatten().collect()
}
