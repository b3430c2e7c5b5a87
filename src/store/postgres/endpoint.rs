//! The servers that the parameters `host`, `hostaddr` and `port` list.

use std::{
    fmt, io,
    net::{IpAddr, SocketAddr},
};

use anyhow::{Context, ensure};
use tokio::net::lookup_host;

use super::parameters::Parameters;

const DEFAULT_PORT: u16 = 5432;
/// libpq's default is set when it is compiled. These are the values of the common distribution packages.
const DEFAULT_SOCKET_DIRECTORY: &str = if cfg!(target_os = "linux") {
    "/var/run/postgresql"
} else {
    "/tmp"
};

pub struct Endpoint {
    /// A host name, an IP address, or the directory of a Unix socket.
    pub host: String,
    pub port: u16,
    /// Replaces the lookup of `host`.
    address: Option<IpAddr>,
}

impl Endpoint {
    /// Returns at least one endpoint.
    pub fn parse_list(parameters: &Parameters) -> anyhow::Result<Vec<Self>> {
        let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|keyword| {
            let list = parameters.get_value(keyword);
            list.map_or_default(|list| list.split(',').map(str::trim).collect::<Vec<_>>())
        });
        let count = hosts.len().max(addresses.len()).max(1);
        ensure!(
            hosts.is_empty() || addresses.is_empty() || hosts.len() == addresses.len(),
            "hostaddr must have one address for each host"
        );
        ensure!(
            ports.len() <= 1 || ports.len() == count,
            "port must have one value, or one for each host"
        );

        (0..count)
            .map(|index| {
                Self::new(
                    hosts.get(index).unwrap_or(&""),
                    addresses.get(index).unwrap_or(&""),
                    ports.get(index).or(ports.first()).unwrap_or(&""),
                )
            })
            .collect()
    }

    /// An empty argument is unset. No error quotes an argument, which may contain a password if the URL is malformed.
    fn new(host: &str, address: &str, port: &str) -> anyhow::Result<Self> {
        ensure!(
            !host.starts_with('@'),
            "host: a socket in the abstract namespace is not supported"
        );
        let host = match (host, address) {
            ("", "") => DEFAULT_SOCKET_DIRECTORY,
            ("", _) => address,
            _ if host.starts_with('/') && !address.is_empty() => address,
            _ => host,
        };

        let port = match port {
            "" => Some(DEFAULT_PORT),
            _ => port.parse().ok().filter(|port| *port != 0),
        };
        let address = match address {
            "" => None,
            _ => Some(
                address
                    .parse()
                    .ok()
                    .context("hostaddr must be an IP address")?,
            ),
        };
        Ok(Self {
            host: host.to_owned(),
            port: port.context("port must be an integer from 1 to 65535")?,
            address,
        })
    }

    pub fn is_unix_socket(&self) -> bool {
        self.host.starts_with('/')
    }

    /// Returns the name under which the password file lists this host.
    pub fn get_password_file_host(&self) -> &str {
        if self.host == DEFAULT_SOCKET_DIRECTORY {
            "localhost"
        } else {
            &self.host
        }
    }

    /// Returns the addresses to try. A Unix socket has the single address `None`.
    pub async fn resolve_addresses(&self) -> io::Result<Vec<Option<IpAddr>>> {
        if self.is_unix_socket() || self.address.is_some() {
            return Ok(vec![self.address]);
        }
        let addresses = lookup_host((self.host.as_str(), self.port)).await?;
        Ok(addresses.map(|address| Some(address.ip())).collect())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.parse() {
            Ok(address) => write!(formatter, "{}", SocketAddr::new(address, self.port)),
            Err(_) if self.is_unix_socket() => formatter.write_str(&self.host),
            Err(_) => write!(formatter, "{}:{}", self.host, self.port),
        }
    }
}
