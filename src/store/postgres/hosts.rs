//! Finds the primary among the hosts. Each address of each host has its own timeout, which includes the login.

use std::{
    net::IpAddr,
    path::PathBuf,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_postgres::{Client, Config, config::SslMode, error::SqlState};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    endpoint::Endpoint, parameters::Parameters, password_file::find_password,
    pooler::require_session_mode,
};
use crate::{
    error::{Error, Result},
    store::connection::build_store_error,
};

pub struct HostList {
    hosts: Vec<Host>,
    /// Has no host.
    driver_config: Config,
    /// Read for each connection, so that a new password requires no restart. `None` if a password is set.
    password_file: Option<PathBuf>,
    connect_timeout: Duration,
    /// The host that last accepted a connection is tried first, so an unresponsive one delays only one connection.
    preferred_index: AtomicUsize,
}

struct Host {
    endpoint: Endpoint,
    /// The address that last accepted a connection.
    preferred_address: Mutex<Option<IpAddr>>,
    is_pool_mode_verified: AtomicBool,
}

impl HostList {
    pub fn new(
        parameters: &Parameters,
        driver_config: Config,
        connect_timeout: Duration,
    ) -> anyhow::Result<Self> {
        let hosts = Endpoint::parse_list(parameters)?
            .into_iter()
            .map(|endpoint| Host {
                endpoint,
                preferred_address: Mutex::default(),
                is_pool_mode_verified: AtomicBool::new(false),
            });
        let password_file = parameters
            .get_path("passfile", ".pgpass")
            .filter(|_| driver_config.get_password().is_none());

        Ok(Self {
            hosts: hosts.collect(),
            driver_config,
            password_file,
            connect_timeout,
            preferred_index: AtomicUsize::new(0),
        })
    }

    /// Returns the hosts and the database name, without credentials.
    pub fn format_location(&self) -> String {
        let endpoints: Vec<_> = self
            .hosts
            .iter()
            .map(|host| host.endpoint.to_string())
            .collect();
        let database_name = self.driver_config.get_dbname().unwrap_or_default();
        format!("postgres://{}/{database_name}", endpoints.join(","))
    }

    /// Connects to the first host that accepts writes. The connection's task is spawned on the current runtime.
    pub async fn connect_primary(&self, tls: &MakeRustlsConnect) -> Result<Client> {
        let first_index = self.preferred_index.load(Relaxed);
        let mut failures = Vec::new();
        for index in (first_index..self.hosts.len()).chain(0..first_index) {
            let host = &self.hosts[index];
            match self.connect_host(host, tls).await {
                Ok(client) => {
                    self.preferred_index.store(index, Relaxed);
                    return Ok(client);
                }
                Err(Error::Unavailable(cause)) if self.hosts.len() > 1 => {
                    failures.push(format!("{cause} (host {})", index + 1));
                }
                Err(error) => return Err(error),
            }
        }
        Err(Error::Unavailable(failures.join("; ")))
    }

    async fn connect_host(&self, host: &Host, tls: &MakeRustlsConnect) -> Result<Client> {
        let resolve_addresses = async {
            let result = host.endpoint.resolve_addresses().await;
            result.map_err(build_store_error)
        };
        let mut addresses = self.run_with_timeout(resolve_addresses).await?;
        let preferred_address = *host.preferred_address.lock();
        addresses.sort_by_key(|address| *address != preferred_address);

        let mut config = self.build_host_config(&host.endpoint);
        let password_file_warning = self.set_password_from_file(&mut config, &host.endpoint);
        let mut failures = Vec::new();
        for address in addresses {
            let mut address_config = config.clone();
            if let Some(address) = address {
                address_config.hostaddr(address);
            }

            match self.connect_address(host, &address_config, tls).await {
                Ok(client) => {
                    *host.preferred_address.lock() = address;
                    return Ok(client);
                }
                Err(Error::Unavailable(cause)) => failures.push(cause),
                Err(error) => return Err(error),
            }
        }
        failures.dedup();
        failures.extend(password_file_warning);
        Err(Error::Unavailable(failures.join("; ")))
    }

    fn build_host_config(&self, endpoint: &Endpoint) -> Config {
        let mut config = self.driver_config.clone();
        config.host(&endpoint.host).port(endpoint.port);
        if endpoint.is_unix_socket() {
            // PostgreSQL has no TLS on a Unix socket, where libpq ignores `sslmode` too.
            config.ssl_mode(SslMode::Disable);
        }
        config
    }

    /// Returns a warning if the file is ignored. That is not an error, since the server may need no password.
    fn set_password_from_file(&self, config: &mut Config, endpoint: &Endpoint) -> Option<String> {
        let path = self.password_file.as_ref()?;
        let key = [
            endpoint.get_password_file_host(),
            &endpoint.port.to_string(),
            self.driver_config.get_dbname()?,
            self.driver_config.get_user()?,
        ];

        match find_password(path, key) {
            Ok(password) => {
                config.password(password?);
                None
            }
            Err(error) => Some(format!("the passfile is ignored: {error:#}")),
        }
    }

    async fn connect_address(
        &self,
        host: &Host,
        config: &Config,
        tls: &MakeRustlsConnect,
    ) -> Result<Client> {
        let client = self.run_with_timeout(open_client(config, tls)).await?;
        if !host.is_pool_mode_verified.load(Relaxed) {
            let second_client = self.run_with_timeout(open_client(config, tls)).await?;
            self.run_with_timeout(require_session_mode([&client, &second_client]))
                .await?;
            host.is_pool_mode_verified.store(true, Relaxed);
        }
        Ok(client)
    }

    async fn run_with_timeout<T>(&self, operation: impl Future<Output = Result<T>>) -> Result<T> {
        timeout(self.connect_timeout, operation)
            .await
            .map_err(|_| {
                build_store_error(format!(
                    "no response within connect_timeout ({:?})",
                    self.connect_timeout
                ))
            })?
    }
}

/// If TLS is optional and `pg_hba.conf` rejects the connection, retries without TLS. Unlike libpq, it does not do so
/// after a failed handshake, because an untrusted certificate would then cause a downgrade to plaintext.
async fn open_client(config: &Config, tls: &MakeRustlsConnect) -> Result<Client> {
    let (client, connection) = match config.connect(tls.clone()).await {
        Err(error)
            if config.get_ssl_mode() == SslMode::Prefer
                && error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION) =>
        {
            let mut plaintext_config = config.clone();
            plaintext_config.ssl_mode(SslMode::Disable);
            let result = plaintext_config.connect(tls.clone()).await;
            result.map_err(|_| error)?
        }
        result => result?,
    };
    tokio::spawn(connection);
    Ok(client)
}
