//! Resolves the `listen` and `advertise` settings.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use anyhow::{Context, ensure};
use http::uri::Authority;

use super::schema::Settings;

const DEFAULT_LISTEN_ADDRESS: &str = "127.0.0.1:7733";

pub fn resolve_listen_address(settings: &Settings) -> anyhow::Result<SocketAddr> {
    let text = settings.listen.as_deref().unwrap_or(DEFAULT_LISTEN_ADDRESS);
    // The minimum is an IPv4 address if the name has one.
    let address = text.to_socket_addrs().ok().and_then(Iterator::min);

    address.with_context(|| {
        format!("listen = {text:?} is not a valid address: expected HOST:PORT, such as {DEFAULT_LISTEN_ADDRESS}")
    })
}

/// Returns the `HOST:PORT` at which the other replicas reach this one, which listens on `local_address`.
pub fn resolve_advertised_address(
    settings: &Settings,
    local_address: SocketAddr,
) -> anyhow::Result<String> {
    let text = match &settings.advertise {
        Some(text) => text.clone(),
        None => local_address.to_string(),
    };
    let authority = parse_authority(&text).with_context(|| {
        format!("advertise = {text:?} is not a valid address: expected HOST:PORT, such as gate1.example.com:7733")
    })?;

    let host = authority.host();
    ensure!(
        settings.database_url.is_none() || !is_wildcard_address(host),
        "the other replicas cannot reach this one at {text}: set its host and port with --advertise"
    );

    let port = authority.port_u16().unwrap_or(local_address.port());
    Ok(format!("{host}:{port}"))
}

/// Parses `HOST[:PORT]`. `Authority` alone also accepts a user name, an empty host and an invalid port.
pub fn parse_authority(text: &str) -> Option<Authority> {
    let authority: Authority = text.parse().ok()?;
    let has_invalid_port = authority.port().is_none() && authority.host() != text;

    if text.contains('@') || authority.host().is_empty() || has_invalid_port {
        return None;
    }
    Some(authority)
}

pub(super) fn is_wildcard_address(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    address.is_ok_and(|address| address.is_unspecified())
}
