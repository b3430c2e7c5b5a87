//! Protects the gateway from cross-site requests and DNS rebinding.
//!
//! A browser adds authority to the requests of any page: a loopback connection, a client certificate,
//! or a proxy's cookie. Another site's request has a foreign `Origin` header or, after DNS rebinding,
//! a foreign `Host` header.

use std::net::IpAddr;

use anyhow::ensure;
use http::{HeaderName, Request, Uri, header, uri::Authority};

use super::settings::AuthSettings;
use crate::error::{Error, Result, truncate_for_message};

const SEC_FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

/// Fails unless `request` is addressed to a loopback host, and has no `Origin` or that of the same host.
pub fn validate_local_origin<B>(request: &Request<B>) -> Result<()> {
    let authority = get_authority(request);
    let host = authority.as_ref().map_or("", Authority::host);
    if !is_loopback_host(host) {
        return Err(build_host_error(host));
    }

    match get_header(request, header::ORIGIN) {
        Some(origin) if !has_same_authority(request, origin) => Err(build_origin_error(origin)),
        _ => Ok(()),
    }
}

/// Fails if `request` can change state, and a page has sent it that is neither the gateway's nor in
/// `auth.allowed_origins`. This applies even if a proxy grants the CORS preflight.
pub fn validate_browser_origin<B>(request: &Request<B>, settings: &AuthSettings) -> Result<()> {
    let Some(origin) = get_header(request, header::ORIGIN) else {
        return Ok(());
    };
    let is_listed = |allowed: &String| allowed.eq_ignore_ascii_case(origin);
    if request.method().is_safe() || settings.allowed_origins.iter().any(is_listed) {
        return Ok(());
    }

    // A proxy may rewrite `Host`, so the browser's own comparison takes precedence.
    let is_same_origin = match get_header(request, SEC_FETCH_SITE) {
        Some(site) => site == "same-origin",
        None => has_same_authority(request, origin),
    };
    // After DNS rebinding, a page at a trusted address is same-origin and can set the proxy's user
    // header. Such a page cannot have an HTTPS or loopback origin.
    if settings.trusted_proxy.is_some() && !is_secure_origin(origin) {
        return Err(Error::Denied(format!(
            "with a trusted proxy, a page's origin must be HTTPS, loopback or in auth.allowed_origins, not {:?}",
            truncate_for_message(origin)
        )));
    }
    if !is_same_origin {
        return Err(build_origin_error(origin));
    }
    Ok(())
}

/// Fails unless `origin` has the format of an `Origin` header.
pub fn validate_origin_syntax(origin: &str) -> anyhow::Result<()> {
    let is_valid = origin.split_once("://").is_some_and(|(scheme, authority)| {
        matches!(scheme, "http" | "https")
            && !authority.contains('*')
            && authority.parse::<Authority>().is_ok()
    });
    ensure!(
        is_valid,
        "{origin:?} is not an origin: expected http://HOST[:PORT] or https://HOST[:PORT], with no path or wildcard"
    );
    Ok(())
}

fn is_secure_origin(origin: &str) -> bool {
    origin.parse::<Uri>().is_ok_and(|uri| {
        uri.scheme_str() == Some("https") || uri.host().is_some_and(is_loopback_host)
    })
}

fn has_same_authority<B>(request: &Request<B>, origin: &str) -> bool {
    match (get_authority(request), origin.split_once("://")) {
        (Some(authority), Some((_scheme, origin_authority))) => authority == origin_authority,
        _ => false,
    }
}

/// HTTP/2 has the authority in the URI, and HTTP/1.1 in the `Host` header.
fn get_authority<B>(request: &Request<B>) -> Option<Authority> {
    match request.uri().authority() {
        Some(authority) => Some(authority.clone()),
        None => get_header(request, header::HOST)?.parse().ok(),
    }
}

/// Returns whether `host`, in URL syntax (an IPv6 address has brackets), is a loopback host.
pub fn is_loopback_host(host: &str) -> bool {
    if host.eq_ignore_ascii_case("localhost") {
        return true;
    }
    host.trim_matches(['[', ']'])
        .parse::<IpAddr>()
        .is_ok_and(|address| address.to_canonical().is_loopback())
}

/// Returns the value of the header `name`. A value that is not visible ASCII is returned as empty.
fn get_header<B>(request: &Request<B>, name: HeaderName) -> Option<&str> {
    let value = request.headers().get(name)?;
    Some(value.to_str().unwrap_or_default())
}

fn build_host_error(host: &str) -> Error {
    Error::Denied(format!(
        "without authentication the request's host must be localhost or a loopback address, not {:?}",
        truncate_for_message(host)
    ))
}

fn build_origin_error(origin: &str) -> Error {
    Error::Denied(format!(
        "cross-origin requests are not allowed: the Origin header is {:?}",
        truncate_for_message(origin)
    ))
}
