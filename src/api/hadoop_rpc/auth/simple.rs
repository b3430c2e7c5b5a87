//! Decides from which addresses a client may use SIMPLE authentication, which does not verify its user name.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, ensure};
use ipnet::IpNet;
use tokio::net::TcpStream;

use crate::api::{
    auth::{Authenticator, parse_network},
    hadoop_rpc::HadoopRpcSettings,
};

const MIN_IPV4_PREFIX_LENGTH: u8 = 8;
const MIN_IPV6_PREFIX_LENGTH: u8 = 32;

pub struct SimpleAuth {
    trusted_networks: Vec<IpNet>,
    has_kerberos: bool,
}

impl SimpleAuth {
    /// Rejects settings that trust too many addresses, or that no client of `listen_address` satisfies.
    pub fn new(settings: &HadoopRpcSettings, listen_address: SocketAddr) -> anyhow::Result<Self> {
        let trusted_networks = settings
            .trusted_networks
            .iter()
            .map(|text| parse_trusted_network(text))
            .collect::<anyhow::Result<Vec<_>>>()
            .context("hadoop_rpc.trusted_networks")?;

        let has_kerberos = settings.kerberos.is_some();
        let is_loopback = listen_address.ip().to_canonical().is_loopback();
        ensure!(
            is_loopback || has_kerberos || !trusted_networks.is_empty(),
            "hadoop_rpc.listen: cannot listen on {listen_address} without authentication: set \
             hadoop_rpc.kerberos, or list in hadoop_rpc.trusted_networks the hosts that may act as any user"
        );
        Ok(Self {
            trusted_networks,
            has_kerberos,
        })
    }

    /// Returns the denial message unless the client of `stream`, at `address`, may use SIMPLE.
    pub fn check_client(
        &self,
        stream: &TcpStream,
        address: IpAddr,
        authenticator: &Authenticator,
    ) -> Result<(), String> {
        let address = address.to_canonical();
        let mut networks = self.trusted_networks.iter();
        if networks.any(|network| network.contains(&address)) {
            return Ok(());
        }
        if address.is_loopback() && !self.has_kerberos {
            return authenticator.check_socket_owner(stream);
        }

        let alternative = if self.has_kerberos {
            ": use Kerberos"
        } else {
            ""
        };
        Err(format!(
            "SIMPLE authentication is not accepted from {address}, which is not in hadoop_rpc.trusted_networks{alternative}"
        ))
    }
}

fn parse_trusted_network(text: &str) -> anyhow::Result<IpNet> {
    let network = parse_network(text)?;
    let min_prefix_length = match network.network() {
        IpAddr::V6(address) if !address.is_unique_local() => MIN_IPV6_PREFIX_LENGTH,
        _ => MIN_IPV4_PREFIX_LENGTH,
    };
    ensure!(
        network.prefix_len() >= min_prefix_length,
        "{text:?} is too large: each of its hosts could act as any user, so the prefix length must be at least {min_prefix_length}"
    );
    Ok(network)
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    const KERBEROS: &str = "kerberos.principal = 'gateway/host@A'";
    const NETWORKS: &str = "trusted_networks = ['10.1.0.0/16', 'fd00::/8']";

    fn create_auth(settings: &str, listen_address: &str) -> anyhow::Result<SimpleAuth> {
        let settings = toml::from_str(settings).unwrap();
        SimpleAuth::new(&settings, listen_address.parse().unwrap())
    }

    #[test]
    fn public_address_needs_kerberos_or_trusted_networks() {
        for (settings, address, expected) in [
            ("", "127.0.0.1:0", true),
            ("", "0.0.0.0:0", false),
            ("", "[::]:0", false),
            (KERBEROS, "0.0.0.0:0", true),
            (NETWORKS, "0.0.0.0:0", true),
        ] {
            let is_accepted = create_auth(settings, address).is_ok();
            assert_eq!(is_accepted, expected, "{settings} {address}");
        }
    }

    #[tokio::test]
    async fn client_needs_loopback_or_a_trusted_network() {
        let authenticator = Authenticator::new(&Default::default(), Default::default()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let _client = TcpStream::connect(listener.local_addr().unwrap())
            .await
            .unwrap();
        let (stream, _) = listener.accept().await.unwrap();

        for (settings, address, expected) in [
            (NETWORKS, "127.0.0.1", true),
            (NETWORKS, "10.1.2.3", true),
            (NETWORKS, "::ffff:10.1.2.3", true),
            (NETWORKS, "fd00::1", true),
            (NETWORKS, "10.2.0.1", false),
            (KERBEROS, "127.0.0.1", false),
        ] {
            let auth = create_auth(settings, "127.0.0.1:0").unwrap();
            let result = auth.check_client(&stream, address.parse().unwrap(), &authenticator);
            assert_eq!(result.is_ok(), expected, "{settings} {address}: {result:?}");
        }
    }
}
