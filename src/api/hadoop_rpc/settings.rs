//! The `[hadoop_rpc]` table of the settings.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use serde::Deserialize;

use crate::hadoop::sasl::Protection;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HadoopRpcSettings {
    /// Unset disables Hadoop RPC.
    pub listen: Option<SocketAddr>,
    /// The addresses or CIDR ranges from which a client may use any user name without a credential.
    pub trusted_networks: Vec<String>,
    pub kerberos: Option<KerberosSettings>,
    /// One address may have at most as many connections as remain available.
    pub connections: usize,
    /// Memory for requests and responses, with the same per-address limit as `connections`.
    pub message_memory_mb: usize,
    /// The timeout from the start of a connection until its user is authenticated.
    #[serde(with = "humantime_serde")]
    pub handshake_time: Duration,
    /// The timeout of a connection that neither completes a request nor reads a response.
    #[serde(with = "humantime_serde")]
    pub idle_time: Duration,
}

impl Default for HadoopRpcSettings {
    fn default() -> Self {
        Self {
            listen: None,
            trusted_networks: Vec::new(),
            kerberos: None,
            connections: 30_000,
            message_memory_mb: 256,
            handshake_time: Duration::from_secs(10),
            idle_time: Duration::from_mins(2),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KerberosSettings {
    /// `SERVICE/HOST@REALM`. Its key is in the keytab that `KRB5_KTNAME` names.
    pub principal: String,
    /// The levels that a client may select.
    #[serde(default = "get_default_protection")]
    pub protection: Vec<Protection>,
    /// The rules of `hadoop.security.auth_to_local`.
    #[serde(default = "get_default_rules")]
    pub auth_to_local: Vec<String>,
    /// Keyed by the proxy user.
    #[serde(default)]
    pub proxy_users: BTreeMap<String, ProxyUserSettings>,
}

fn get_default_protection() -> Vec<Protection> {
    Protection::ALL.into()
}

fn get_default_rules() -> Vec<String> {
    vec!["DEFAULT".into()]
}

/// The properties `hadoop.proxyuser.NAME.*`. In each list, `*` matches every value.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProxyUserSettings {
    /// The addresses or CIDR ranges that the proxy user may connect from.
    pub hosts: Vec<String>,
    pub users: Vec<String>,
    /// Groups in the `[groups]` table, whose members are allowed in addition to `users`.
    pub groups: Vec<String>,
}
