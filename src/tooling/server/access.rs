//! Access control. A web page can reach loopback too, so `Host` and `Origin` are checked with or without a token.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};

use super::error::{ApiError, ErrorCode, bad_request};
use crate::runtime::wording::quoted;

pub(crate) struct AccessPolicy {
    /// The token's hash. Hashes compare in constant time, and reveal nothing of a token's length.
    token: Option<blake3::Hash>,
    hosts: Vec<String>,
}

impl AccessPolicy {
    /// Fails unless it is safe to listen on `address`. A blank token counts as no token.
    pub fn new(address: SocketAddr, token: &str, hosts: &[String]) -> Result<AccessPolicy, String> {
        let token = Some(token.trim()).filter(|token| !token.is_empty());
        if token.is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err("the token must be one word of printable ASCII".to_owned());
        }
        if token.is_none() && !address.ip().to_canonical().is_loopback() {
            return Err(format!(
                "`{address}` is not loopback, so it needs a token: set `PROMPTPLAN_TOKEN` or use `--token-file`"
            ));
        }
        let name = |host: &String| {
            host_name(host)
                .ok_or_else(|| format!("{} is not a host name like `prompts.internal`", quoted(host)))
        };
        let hosts = hosts.iter().map(name).collect::<Result<_, _>>()?;
        Ok(AccessPolicy { token: token.map(|token| blake3::hash(token.as_bytes())), hosts })
    }

    /// Rejects requests from another site's page: DNS rebinding by `Host`, and cross-origin calls by `Origin`.
    pub(super) fn check_site(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let mut hosts = headers.get_all(HOST).iter().map(HeaderValue::to_str);
        let (Some(Ok(host)), None) = (hosts.next(), hosts.next()) else {
            return Err(bad_request("the request must have one `Host` header"));
        };
        if !host_name(host).is_some_and(|name| bypasses_dns(&name) || self.hosts.contains(&name)) {
            let message = format!("the host {} is not allowed; name it with `--allow-host`", quoted(host));
            return Err(ApiError::new(ErrorCode::Forbidden, message));
        }
        let is_same_origin = |origin: &HeaderValue| {
            let site = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
            site.is_some_and(|(_, site)| site.eq_ignore_ascii_case(host))
        };
        if !headers.get_all(ORIGIN).iter().all(is_same_origin) {
            let message = "a web page of another origin cannot call this server";
            return Err(ApiError::new(ErrorCode::Forbidden, message));
        }
        Ok(())
    }

    pub(super) fn check_token(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let Some(expected) = self.token else { return Ok(()) };
        let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let message = match given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, token)) if blake3::hash(token.trim().as_bytes()) == expected => return Ok(()),
            Some(_) => "the bearer token is wrong",
            None => "the request needs the header `Authorization: Bearer TOKEN`",
        };
        Err(ApiError::new(ErrorCode::Unauthorized, message))
    }
}

/// The name without its port, which a proxy or a container may have changed.
fn host_name(host: &str) -> Option<String> {
    let authority: Authority = host.parse().ok().filter(|_| !host.contains(['@', '*']))?;
    Some(authority.host().trim_end_matches('.').to_ascii_lowercase())
}

/// Whether a name resolves without DNS, and so is safe from DNS rebinding.
fn bypasses_dns(name: &str) -> bool {
    let in_brackets = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    name == "localhost"
        || name.parse::<Ipv4Addr>().is_ok()
        || in_brackets.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setup_error(address: &str, token: &str) -> Option<String> {
        AccessPolicy::new(address.parse().unwrap(), token, &[]).err()
    }

    #[test]
    fn only_loopback_goes_without_a_token() {
        for address in ["127.0.0.1:1", "127.8.8.8:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert_eq!(setup_error(address, ""), None);
        }
        for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "[::ffff:192.0.2.1]:1"] {
            let expected = format!(
                "`{address}` is not loopback, so it needs a token: set `PROMPTPLAN_TOKEN` or use `--token-file`"
            );
            assert_eq!(setup_error(address, ""), Some(expected.clone()));
            assert_eq!(setup_error(address, " \n"), Some(expected));
            assert_eq!(setup_error(address, "secret\n"), None);
        }
    }
}
