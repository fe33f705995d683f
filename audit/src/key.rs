//! The signing key and its public half, both as the PEM that OpenSSL reads.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{
    DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, KeypairBytes,
};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use sha2::{Digest, Sha256};

#[derive(Debug, thiserror::Error)]
#[error("not an Ed25519 key in PEM form, starting with `-----BEGIN {0}-----`")]
pub struct KeyError(&'static str);

#[derive(Clone)]
pub struct SecretKey(SigningKey);

#[derive(Clone, Debug, PartialEq)]
pub struct PublicKey(VerifyingKey);

impl SecretKey {
    pub fn generate() -> std::io::Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(|error| std::io::Error::other(error.to_string()))?;
        Ok(Self(SigningKey::from_bytes(&seed)))
    }

    pub fn from_pem(pem: &str) -> Result<Self, KeyError> {
        SigningKey::from_pkcs8_pem(pem)
            .map(Self)
            .map_err(|_| KeyError("PRIVATE KEY"))
    }

    pub fn to_pem(&self) -> String {
        // With the public half included this would be PKCS#8 v2, which OpenSSL 3.0 cannot read.
        let key = KeypairBytes {
            secret_key: self.0.to_bytes(),
            public_key: None,
        };
        key.to_pkcs8_pem(LineEnding::LF)
            .expect("a 32-byte key encodes")
            .to_string()
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    /// In base64.
    pub(crate) fn sign(&self, message: &[u8]) -> String {
        BASE64.encode(self.0.sign(message).to_bytes())
    }
}

impl PublicKey {
    /// Reads a key that may have been mailed or pasted: indentation, blank lines, CRLF and a BOM are ignored.
    pub fn from_pem(pem: &str) -> Result<Self, KeyError> {
        let lines: Vec<_> = pem
            .trim_start_matches('\u{feff}')
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        VerifyingKey::from_public_key_pem(&lines.join("\n"))
            .map(Self)
            .map_err(|_| KeyError("PUBLIC KEY"))
    }

    pub fn to_pem(&self) -> String {
        self.0
            .to_public_key_pem(LineEnding::LF)
            .expect("a 32-byte key encodes")
    }

    /// The `log` field of a log that starts with this key.
    pub fn log_id(&self) -> String {
        hex::encode(&Sha256::digest(self.0.as_bytes())[..16])
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    pub(crate) fn to_base64(&self) -> String {
        BASE64.encode(self.bytes())
    }

    pub(crate) fn from_base64(text: &str) -> Option<Self> {
        VerifyingKey::try_from(&BASE64.decode(text).ok()?[..])
            .ok()
            .map(Self)
    }

    pub(crate) fn signed(&self, message: &[u8], base64: &[u8]) -> bool {
        let signature = BASE64
            .decode(base64)
            .ok()
            .and_then(|bytes| Signature::from_slice(&bytes).ok());
        signature.is_some_and(|signature| self.0.verify_strict(message, &signature).is_ok())
    }
}
