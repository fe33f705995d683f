//! Who may use the listener.

use std::net::SocketAddr;

use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::{Request, StatusCode, Uri};
use sysknife_base::Result;
use sysknife_guard::token::{Token, is_loopback};

use crate::TOKEN_VARIABLE;
use crate::wire::headers;

pub struct Access {
    token: Token,
    is_local: bool,
}

impl Access {
    pub fn new(address: SocketAddr) -> Result<Self> {
        Ok(Self {
            token: Token::new(TOKEN_VARIABLE)?,
            is_local: address.ip().is_loopback(),
        })
    }

    pub fn url(&self, address: SocketAddr) -> String {
        format!("http://{address}/mcp?{}", self.token.query())
    }

    pub fn check<B>(&self, request: &Request<B>) -> Result<(), (StatusCode, &'static str)> {
        let all_local = |name| {
            request
                .headers()
                .get_all(name)
                .iter()
                .all(|value| value.to_str().is_ok_and(names_loopback))
        };
        if !all_local(ORIGIN) || self.is_local && !all_local(HOST) {
            return Err((
                StatusCode::FORBIDDEN,
                "the request names a foreign Origin or Host",
            ));
        }
        let authorization = headers::get(request.headers(), AUTHORIZATION.as_str());
        if !self.token.is_in(authorization, request.uri().query()) {
            return Err((
                StatusCode::UNAUTHORIZED,
                "send the token that the proxy printed, as `Authorization: Bearer` or in the address",
            ));
        }
        Ok(())
    }
}

fn names_loopback(origin_or_host: &str) -> bool {
    origin_or_host
        .parse::<Uri>()
        .is_ok_and(|uri| uri.host().is_some_and(is_loopback))
}
