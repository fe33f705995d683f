//! The token of a listener on loopback, which a page in a browser and every other user can reach too.

use std::net::IpAddr;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha2::{Digest, Sha256};
use sysknife_base::{Refusal, Result};

const MIN_LENGTH: usize = 16;

pub struct Token(String);

impl Token {
    /// Random, unless the environment has one in `variable`.
    pub fn new(variable: &str) -> Result<Self> {
        let token = std::env::var(variable)
            .unwrap_or_else(|_| random_hex(24))
            .trim()
            .to_owned();
        if token.len() < MIN_LENGTH {
            return Err(Refusal::invalid(
                format!("{variable} is shorter than {MIN_LENGTH} characters"),
                "unset it, and a random token is printed",
            ));
        }
        Ok(Self(token))
    }

    pub fn query(&self) -> String {
        format!("token={}", utf8_percent_encode(&self.0, NON_ALPHANUMERIC))
    }

    pub fn is_in(&self, authorization: Option<&str>, query: Option<&str>) -> bool {
        let bearer = authorization
            .and_then(|header| header.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let in_query = query
            .into_iter()
            .flat_map(|query| query.split('&'))
            .filter_map(|pair| pair.strip_prefix("token="));
        let mut offered = in_query
            .map(|value| percent_decode_str(value).decode_utf8_lossy())
            .chain(bearer.map(|(_, value)| value.trim().into()));
        // Comparing digests takes a time that says nothing about the token.
        offered.any(|token| Sha256::digest(&*token) == Sha256::digest(&self.0))
    }
}

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}

pub fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).expect("the kernel provides random bytes");
    hex::encode(random)
}
