//! The server's part of the settings.

use std::{collections::BTreeMap, net::SocketAddr, num::NonZeroUsize, path::Path, time::Duration};

use anyhow::ensure;
use serde::Deserialize;

use crate::api::{AuthSettings, HadoopRpcSettings, TelemetrySettings, TlsSettings, auth};

const MAX_LIMIT_VALUE: usize = 10_000_000;
const MAX_TIMEOUT: Duration = Duration::from_hours(24);
const SECURITY_HINT: &str = "Run `schedgate credentials init --host NAME` and add the settings that it prints, \
                             or see docs/security.md for OIDC, your own CA or a service mesh.";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    pub tls: TlsSettings,
    pub auth: AuthSettings,
    pub limits: LimitSettings,
    pub telemetry: TelemetrySettings,
    pub hadoop_rpc: HadoopRpcSettings,
    /// Keyed by user.
    pub groups: BTreeMap<String, Vec<String>>,
}

/// The `[limits]` table. Of each of the first four limits, one caller may use at most as much as
/// remains available.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LimitSettings {
    pub connections: usize,
    /// Calls in progress.
    pub calls: usize,
    /// Open watches and waiting `LeaseJobs` calls.
    pub streams: usize,
    /// Memory for requests being served and responses being sent.
    pub message_memory_mb: usize,
    /// The rate and the burst size for each authenticated user. Zero disables the limit.
    pub calls_per_second: u32,
    /// The timeout of a call, unless its deadline is earlier. An open stream has none.
    #[serde(with = "humantime_serde")]
    pub call_time: Duration,
    /// The timeout for calls in progress to finish at shutdown.
    #[serde(with = "humantime_serde")]
    pub drain_time: Duration,
    /// Threads that serve connections. Unset means one for each core.
    pub threads: Option<NonZeroUsize>,
}

impl Default for LimitSettings {
    fn default() -> Self {
        Self {
            connections: 20_000,
            calls: 8192,
            streams: 20_000,
            message_memory_mb: 512,
            calls_per_second: 10_000,
            call_time: Duration::from_secs(120),
            drain_time: Duration::from_secs(10),
            threads: None,
        }
    }
}

impl ServerSettings {
    pub fn is_authentication_configured(&self) -> bool {
        auth::is_authentication_configured(&self.tls, &self.auth)
    }

    /// Resolves relative paths against `base_directory`, the directory of the settings file.
    pub fn resolve_paths(&mut self, base_directory: &Path) {
        let TlsSettings {
            certificate,
            key,
            client_ca,
            client_crl,
            ca,
        } = &mut self.tls;
        let mut paths = vec![
            certificate,
            key,
            client_ca,
            client_crl,
            ca,
            &mut self.auth.tokens,
        ];
        if let Some(jwt) = &mut self.auth.jwt {
            paths.extend([&mut jwt.jwks, &mut jwt.ca, &mut jwt.token_file]);
        }

        for path in paths.into_iter().flatten() {
            *path = base_directory.join(&path);
        }
    }

    /// Rejects invalid limits, and an `address` on which these settings would expose the gateway.
    pub fn validate(&self, address: SocketAddr) -> anyhow::Result<()> {
        validate_limits(&self.limits, &self.hadoop_rpc)?;
        if address.ip().to_canonical().is_loopback() {
            return Ok(());
        }

        ensure!(
            self.is_authentication_configured(),
            "cannot listen on {address} without authentication: any client could run jobs as any user. {SECURITY_HINT}"
        );
        ensure!(
            self.tls.certificate.is_some() || self.auth.trusted_proxy.is_some(),
            "cannot listen on {address} without TLS: tokens would be sent in plaintext. {SECURITY_HINT}"
        );
        Ok(())
    }
}

fn validate_limits(limits: &LimitSettings, hadoop_rpc: &HadoopRpcSettings) -> anyhow::Result<()> {
    for (name, value) in [
        ("limits.connections", limits.connections),
        ("limits.calls", limits.calls),
        ("limits.streams", limits.streams),
        ("limits.message_memory_mb", limits.message_memory_mb),
        ("hadoop_rpc.connections", hadoop_rpc.connections),
        ("hadoop_rpc.message_memory_mb", hadoop_rpc.message_memory_mb),
    ] {
        ensure!(
            (1..=MAX_LIMIT_VALUE).contains(&value),
            "{name} must be from 1 to {MAX_LIMIT_VALUE}, not {value}"
        );
    }

    for (name, timeout) in [
        ("limits.call_time", limits.call_time),
        ("hadoop_rpc.handshake_time", hadoop_rpc.handshake_time),
        ("hadoop_rpc.idle_time", hadoop_rpc.idle_time),
    ] {
        ensure!(
            !timeout.is_zero() && timeout <= MAX_TIMEOUT,
            "{name} must be above 0 and at most 24h, not {}",
            humantime::format_duration(timeout)
        );
    }
    Ok(())
}
