//! The configuration of connections, from a connection string and libpq's environment.

use std::{env, time::Duration};

use anyhow::Context;
use nix::unistd::{User, geteuid};
use tokio_postgres::{
    Client, Config,
    config::{ChannelBinding, SslNegotiation, TargetSessionAttrs},
};

use super::{
    connection_string::parse_connection_string, hosts::HostList, parameters::Parameters,
    tls::TlsConfig,
};
use crate::error::{Error, Result};

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection that is waiting for a migration cannot otherwise detect a network failure.
const DEFAULT_KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);

pub struct ConnectionConfig {
    hosts: HostList,
    tls: TlsConfig,
}

impl ConnectionConfig {
    pub fn from_connection_string(text: &str) -> anyhow::Result<Self> {
        let explicit_values = parse_connection_string(text)?;
        let parameters =
            Parameters::resolve_values(explicit_values, dirs::home_dir(), |variable| {
                env::var_os(variable)
            })?;
        Self::from_parameters(&parameters).map_err(|error| parameters.annotate_error(error))
    }

    fn from_parameters(parameters: &Parameters) -> anyhow::Result<Self> {
        let tls = TlsConfig::new(parameters)?;
        // Reports an unreadable certificate file at startup.
        tls.build_connector()?;

        let mut driver_config = build_driver_config(parameters)?;
        driver_config.ssl_mode(tls.ssl_mode());
        let connect_timeout =
            parse_seconds(parameters, "connect_timeout")?.unwrap_or(DEFAULT_CONNECT_TIMEOUT);
        Ok(Self {
            hosts: HostList::new(parameters, driver_config, connect_timeout)?,
            tls,
        })
    }

    /// See [`HostList::connect_primary`].
    pub async fn connect_primary(&self) -> Result<Client> {
        let connector = self
            .tls
            .build_connector()
            .map_err(|error| Error::Unavailable(format!("{error:#}")))?;
        self.hosts.connect_primary(&connector).await
    }

    /// Returns the hosts and the database name, without credentials.
    pub fn format_location(&self) -> String {
        self.hosts.format_location()
    }
}

/// Builds the part of the driver's configuration that is the same for every host.
fn build_driver_config(parameters: &Parameters) -> anyhow::Result<Config> {
    let user = match parameters.get_value("user") {
        Some(user) => user.to_owned(),
        None => get_process_user()?,
    };
    let application_name = parameters
        .get_value("application_name")
        .or(parameters.get_value("fallback_application_name"))
        .unwrap_or("schedgate");

    let mut config = Config::new();
    config
        .dbname(parameters.get_value("dbname").unwrap_or(&user))
        .user(&user)
        .application_name(application_name)
        // Of several hosts, only the primary is acceptable: a standby may not have replicated a caller's own writes.
        .target_session_attrs(TargetSessionAttrs::ReadWrite)
        .channel_binding(match parameters.get_value("channel_binding") {
            Some("disable") => ChannelBinding::Disable,
            Some("require") => ChannelBinding::Require,
            _ => ChannelBinding::Prefer,
        });
    if let Some(password) = parameters.get_value("password") {
        config.password(password);
    }
    if let Some(options) = parameters.get_value("options") {
        config.options(options);
    }
    if parameters.get_value("sslnegotiation") == Some("direct") {
        config.ssl_negotiation(SslNegotiation::Direct);
    }

    set_socket_options(&mut config, parameters)?;
    Ok(config)
}

fn get_process_user() -> anyhow::Result<String> {
    let user = User::from_uid(geteuid()).ok().flatten();
    Ok(user
        .context("user is required, because the process's user has no name")?
        .name)
}

fn set_socket_options(config: &mut Config, parameters: &Parameters) -> anyhow::Result<()> {
    let parse_interval = |keyword| {
        parse_seconds(parameters, keyword)
            .map(|interval| interval.unwrap_or(DEFAULT_KEEPALIVE_INTERVAL))
    };
    config
        .keepalives(parameters.parse_integer("keepalives")? != Some(0))
        .keepalives_idle(parse_interval("keepalives_idle")?)
        .keepalives_interval(parse_interval("keepalives_interval")?);

    if let Some(count) = parse_positive(parameters, "keepalives_count")? {
        config.keepalives_retries(count);
    }
    if let Some(milliseconds) = parse_positive(parameters, "tcp_user_timeout")? {
        config.tcp_user_timeout(Duration::from_millis(milliseconds.into()));
    }
    Ok(())
}

/// Returns `None` for zero or a negative value, which selects the default.
fn parse_positive(parameters: &Parameters, keyword: &str) -> anyhow::Result<Option<u32>> {
    let value = parameters.parse_integer(keyword)?;
    Ok(value.filter(|value| *value > 0).map(i32::unsigned_abs))
}

fn parse_seconds(parameters: &Parameters, keyword: &str) -> anyhow::Result<Option<Duration>> {
    let seconds = parse_positive(parameters, keyword)?;
    Ok(seconds.map(|seconds| Duration::from_secs(seconds.into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_config(text: &str) -> anyhow::Result<ConnectionConfig> {
        let get_variable = |variable: &str| (variable == "PGPORT").then(|| "6432".into());
        let parameters =
            Parameters::resolve_values(parse_connection_string(text)?, None, get_variable)?;
        ConnectionConfig::from_parameters(&parameters)
    }

    #[test]
    fn hosts_ports_and_database_have_the_defaults_of_libpq() {
        for (text, expected) in [
            ("postgres://ana@a", "a:6432/ana"),
            ("postgres://a:1,[::1]/gate", "a:1,[::1]:5432/gate"),
            ("postgres:///gate?host=a,b", "a:6432,b:6432/gate"),
            ("hostaddr=192.0.2.1 port=1 dbname=gate", "192.0.2.1:1/gate"),
            ("host=/run/db dbname=gate", "/run/db/gate"),
        ] {
            let location = build_config(text).unwrap().format_location();
            assert_eq!(location, format!("postgres://{expected}"), "{text}");
        }
    }

    #[test]
    fn invalid_value_is_rejected_by_name() {
        for (text, expected) in [
            ("host=a,b,c port=1,2", "port"),
            ("host=a port=0", "port"),
            ("host=a,b hostaddr=192.0.2.1", "hostaddr"),
            ("hostaddr=a", "hostaddr"),
            ("host=@abstract", "host"),
            ("host=a connect_timeout=5s", "connect_timeout"),
            (
                "ssl_min_protocol_version=TLSv1.3 ssl_max_protocol_version=tlsv1.2",
                "ssl_min_protocol_version",
            ),
        ] {
            let error = build_config(text).err().unwrap();
            let cause = error.root_cause().to_string();
            assert!(cause.starts_with(expected), "{text}: {cause}");
        }
    }
}
