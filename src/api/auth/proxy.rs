//! Reads the caller's identity from the headers of an authenticating proxy, as in a service mesh.

use std::net::IpAddr;

use anyhow::{Context, ensure};
use http::{HeaderMap, HeaderName};
use ipnet::IpNet;

use super::settings::ProxySettings;
use crate::{
    error::{Error, Result},
    gateway::Identity,
};

pub struct TrustedProxy {
    networks: Vec<IpNet>,
    user_header: HeaderName,
    groups_header: Option<HeaderName>,
}

impl TrustedProxy {
    pub fn new(settings: &ProxySettings) -> anyhow::Result<Self> {
        ensure!(
            !settings.addresses.is_empty(),
            "addresses must list the proxy, as in [\"127.0.0.1\"]"
        );

        let mut networks = Vec::new();
        for address in &settings.addresses {
            networks.push(parse_network(address)?);
        }
        let groups_header = settings.groups_header.as_deref();

        Ok(Self {
            networks,
            user_header: parse_header_name(&settings.user_header)?,
            groups_header: groups_header.map(parse_header_name).transpose()?,
        })
    }

    /// Returns the identity in `headers`, or `None` if they have no user header. Fails if they have
    /// one and `peer_ip` is not an address of the proxy.
    pub fn extract_identity(
        &self,
        peer_ip: IpAddr,
        headers: &HeaderMap,
    ) -> Result<Option<Identity>> {
        let Some(user) = get_single_header(headers, &self.user_header)? else {
            return Ok(None);
        };

        let peer_ip = peer_ip.to_canonical();
        if !self
            .networks
            .iter()
            .any(|network| network.contains(&peer_ip))
        {
            return Err(Error::Unauthenticated(format!(
                "the header {} is accepted only from the trusted proxy",
                self.user_header
            )));
        }

        Ok(Some(Identity {
            user: user.into(),
            groups: self.extract_groups(headers)?,
            ..Identity::default()
        }))
    }

    fn extract_groups(&self, headers: &HeaderMap) -> Result<Vec<String>> {
        let Some(header_name) = &self.groups_header else {
            return Ok(Vec::new());
        };

        let group_list = get_single_header(headers, header_name)?.unwrap_or_default();
        Ok(group_list
            .split(',')
            .map(str::trim)
            .filter(|group| !group.is_empty())
            .map(String::from)
            .collect())
    }
}

pub fn parse_network(text: &str) -> anyhow::Result<IpNet> {
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .with_context(|| format!("{text:?} is neither an IP address nor a CIDR range"))
}

fn parse_header_name(name: &str) -> anyhow::Result<HeaderName> {
    name.parse()
        .with_context(|| format!("{name:?} is not a valid header name"))
}

/// Returns the value of the header `name`, and fails if it has several. If the proxy appends to the
/// header instead of replacing it, one of the values originates from the unauthenticated client.
fn get_single_header<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>> {
    let mut values = headers.get_all(name).into_iter();
    let Some(first_value) = values.next() else {
        return Ok(None);
    };

    match str::from_utf8(first_value.as_bytes()) {
        Ok(value) if values.next().is_none() => Ok(Some(value)),
        _ => Err(Error::Unauthenticated(format!(
            "the header {name} must have exactly one value, in UTF-8"
        ))),
    }
}
