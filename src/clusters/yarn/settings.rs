//! The keys of a `[[clusters]]` table that are specific to YARN.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use http::uri::Authority;

use super::master::MasterBinary;

/// The port in Hadoop's default `yarn.resourcemanager.scheduler.address`.
const DEFAULT_SCHEDULER_PORT: u16 = 8030;

#[derive(Clone, Debug, PartialEq)]
pub struct YarnSettings {
    /// The service user that submits on behalf of each job's user, with `doAs`.
    pub proxy_user: Option<String>,
    /// The gateway's identity on a cluster that requires Kerberos. It also submits with `doAs`.
    pub kerberos_principal: Option<String>,
    /// A file with `USER:PASSWORD`, for a proxy such as Knox.
    pub basic_auth_file: Option<PathBuf>,
    /// A file with a bearer token, for a proxy such as Knox.
    pub bearer_token_file: Option<PathBuf>,
    /// The `yarn.resourcemanager.address` of each ResourceManager. If there are any, jobs are sent by RPC.
    pub rpc_addresses: Vec<String>,
    /// Read it with [`Self::list_scheduler_addresses`], which applies the default.
    pub scheduler_addresses: Vec<String>,
    /// The cluster's `yarn.resourcemanager.principal`, which an RPC server must prove to have.
    pub resource_manager_principal: Option<String>,
    /// If set, a shell command runs under the gateway's own ApplicationMaster.
    pub master_binary: Option<MasterBinary>,
    /// The timeout after which YARN kills an ApplicationMaster that has not registered. Without
    /// `master_binary` a shell command never registers, so this limits its runtime.
    pub master_expiry: Duration,
}

impl YarnSettings {
    pub const DEFAULT_MASTER_EXPIRY: Duration = Duration::from_mins(15);

    pub fn has_credentials(&self) -> bool {
        !self.list_credential_keys().is_empty()
    }

    pub fn uses_rpc(&self) -> bool {
        !self.rpc_addresses.is_empty()
    }

    /// Returns the addresses at which an ApplicationMaster finds each ResourceManager.
    pub fn list_scheduler_addresses(&self) -> Vec<String> {
        if !self.scheduler_addresses.is_empty() {
            return self.scheduler_addresses.clone();
        }

        let addresses = self.rpc_addresses.iter();
        addresses
            .filter_map(|address| address.rsplit_once(':'))
            .map(|(host, _)| format!("{host}:{DEFAULT_SCHEDULER_PORT}"))
            .collect()
    }

    /// Validates the keys of [`Self::list_rpc_keys`]. `web_addresses` has the `HOST:PORT` of each of `urls`.
    pub fn validate_addresses(&self, web_addresses: &[String]) -> anyhow::Result<()> {
        let mut keys_by_address: Vec<_> = web_addresses
            .iter()
            .map(|address| (address, "urls"))
            .collect();
        for (key, addresses) in [
            ("rpc_addresses", &self.rpc_addresses),
            ("scheduler_addresses", &self.scheduler_addresses),
        ] {
            for address in addresses {
                validate_address(address).context(key)?;
                let mut earlier_entries = keys_by_address.iter();
                if let Some((_, earlier_key)) = earlier_entries.find(|entry| entry.0 == address) {
                    anyhow::bail!(
                        "{key}: {address} is already in {earlier_key}, but each has its own port: by \
                         default 8088 in urls, 8032 in rpc_addresses and 8030 in scheduler_addresses"
                    );
                }
                keys_by_address.push((address, key));
            }
        }

        let (rpc_count, url_count) = (self.rpc_addresses.len(), web_addresses.len());
        let scheduler_count = self.scheduler_addresses.len();
        ensure!(
            rpc_count == 0 || rpc_count >= url_count,
            "urls has {url_count} entries, but rpc_addresses has {rpc_count}: list every ResourceManager"
        );
        ensure!(
            rpc_count == 0 || scheduler_count == 0 || scheduler_count == rpc_count,
            "rpc_addresses has {rpc_count} entries, but scheduler_addresses has {scheduler_count}: \
             list the same ResourceManagers in the same order"
        );
        ensure!(
            self.resource_manager_principal.is_none() || self.kerberos_principal.is_some(),
            "resource_manager_principal has no meaning without kerberos_principal"
        );
        Ok(())
    }

    /// Returns the names of the keys for Hadoop RPC that are set.
    pub fn list_rpc_keys(&self) -> Vec<&'static str> {
        let mut keys = Vec::new();
        if self.uses_rpc() {
            keys.push("rpc_addresses");
        }
        if !self.scheduler_addresses.is_empty() {
            keys.push("scheduler_addresses");
        }
        if self.resource_manager_principal.is_some() {
            keys.push("resource_manager_principal");
        }
        keys
    }

    /// Returns the names of the credential keys that are set.
    pub fn list_credential_keys(&self) -> Vec<&'static str> {
        let mut keys = Vec::new();
        if self.proxy_user.is_some() {
            keys.push("proxy_user");
        }
        if self.kerberos_principal.is_some() {
            keys.push("kerberos_principal");
        }
        if self.basic_auth_file.is_some() {
            keys.push("basic_auth_file");
        }
        if self.bearer_token_file.is_some() {
            keys.push("bearer_token_file");
        }
        keys
    }
}

fn validate_address(address: &str) -> anyhow::Result<()> {
    ensure!(
        !address.contains('@'),
        "an address must not contain a user name or password"
    );
    let is_valid = address.parse::<Authority>().is_ok_and(|authority| {
        !authority.host().is_empty() && authority.port_u16().is_some_and(|port| port > 0)
    });
    ensure!(
        is_valid,
        "{address:?} is not HOST:PORT, such as rm1.example.com:8032"
    );
    Ok(())
}
