//! One authenticated connection to a ResourceManager, which carries concurrent calls of one user.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::ensure;
use bytes::Bytes;
use hadoop_native::{
    HadoopError,
    config::Configuration,
    rpc::{self, RpcCallError, RpcConnectionSettings},
    security::{ClientAuth, KerberosCredentials, KerberosServerPrincipal},
};
use http::StatusCode;
use prost::Message;
use tokio::{runtime::Handle, time::timeout};

use super::error::{CallError, RemoteException};
use crate::{
    clusters::{
        http::is_gateway_auth_error, runtime::ErrorKind, settings::ClusterSettings,
        yarn::auth::DEFAULT_GATEWAY_USER,
    },
    hadoop::{CLIENT_PROTOCOL, pb::GetNewApplicationResponse},
};

/// A path that contains no files. Without one, the library reads those in `HADOOP_CONF_DIR`.
const EMPTY_CONF_DIRECTORY: &str = "/dev/null";
const DEFAULT_MANAGER_PRINCIPAL: &str = "yarn/_HOST";

/// Opens connections with the gateway's identity on one cluster.
///
/// The library falls back to Hadoop's environment variables for a user, a credential or a
/// configuration that it is not given, so it is always given all three.
pub struct Connector {
    configuration: Configuration,
    auth: Arc<ClientAuth>,
    gateway_user: String,
    /// `None` under simple authentication.
    manager_principal: Option<KerberosServerPrincipal>,
    timeout: Duration,
}

impl Connector {
    pub fn new(settings: &ClusterSettings) -> anyhow::Result<Self> {
        let yarn = &settings.yarn;
        let mut properties = HashMap::new();
        // `request_timeout` replaces the library's timeouts.
        for key in ["ipc.client.connect.timeout", "ipc.client.rpc-timeout.ms"] {
            properties.insert(key.to_owned(), "0".to_owned());
        }

        let mut manager_principal = None;
        if let Some(principal) = &yarn.kerberos_principal {
            // Hadoop would treat a name without its realm as another user, to be impersonated.
            ensure!(
                principal.contains('@'),
                "with rpc_addresses, kerberos_principal needs its realm, as in {principal}@EXAMPLE.COM"
            );
            properties.insert("hadoop.security.authentication".into(), "kerberos".into());
            let name = yarn.resource_manager_principal.as_deref();
            let name = name.unwrap_or(DEFAULT_MANAGER_PRINCIPAL).to_owned();
            manager_principal = Some(KerberosServerPrincipal::Configured(name));
        }

        let gateway_user = yarn.kerberos_principal.as_deref();
        let gateway_user = gateway_user.or(yarn.proxy_user.as_deref());
        Ok(Self {
            configuration: Configuration::new(Some(EMPTY_CONF_DIRECTORY.into()), Some(properties))?,
            auth: ClientAuth::new(KerberosCredentials {
                principal: yarn.kerberos_principal.clone(),
                ..KerberosCredentials::default()
            }),
            gateway_user: gateway_user.unwrap_or(DEFAULT_GATEWAY_USER).to_owned(),
            manager_principal,
            timeout: settings.request_timeout,
        })
    }

    /// Connects as `user`, or else as the gateway. Fails unless the peer is the ResourceManager
    /// whose REST API reported `cluster_timestamp`, so that no job is sent to a ResourceManager that is not polled.
    pub async fn open_connection(
        &self,
        address: &str,
        user: Option<&str>,
        cluster_timestamp: i64,
    ) -> Result<RpcConnection, CallError> {
        let handshake = self.run_handshake(address, user.unwrap_or(&self.gateway_user));
        let (connection, peer_timestamp) = match timeout(self.timeout, handshake).await {
            Ok(result) => result.map_err(|error| convert_handshake_error(error, address, user))?,
            Err(_) => return Err(build_timeout_error(ErrorKind::NotSent, address)),
        };

        if peer_timestamp != cluster_timestamp {
            let message = format!(
                "{address} is not the active ResourceManager at urls: it belongs to another cluster, \
                 or has just restarted"
            );
            return Err(CallError::new(ErrorKind::NotSent, message));
        }
        Ok(RpcConnection {
            connection,
            address: address.to_owned(),
            timeout: self.timeout,
        })
    }

    /// Also returns the peer's cluster timestamp. The call that reads it reserves nothing. A server
    /// does not acknowledge a connection's user, so that call also verifies the authorization.
    async fn run_handshake(
        &self,
        address: &str,
        user: &str,
    ) -> Result<(rpc::RpcConnection<()>, i64), HadoopError> {
        let settings = RpcConnectionSettings {
            protocol: CLIENT_PROTOCOL,
            token_kind: "",
            token_service: "",
            effective_user: Some(user.to_owned()),
            auth: Some(self.auth.clone()),
            token_service_aliases: &[],
            token: None,
            server_principal: self.manager_principal.clone(),
        };
        let runtime = Handle::current();
        let connection =
            rpc::RpcConnection::connect(address, settings, None, &self.configuration, &runtime)
                .await?;

        let call = connection.call("getNewApplication", &add_length_prefix(&[]));
        let response = call.await.map_err(RpcCallError::into_error)?;
        let response = GetNewApplicationResponse::decode_length_delimited(response)?;
        let application_id = response.application_id.unwrap_or_default();
        Ok((connection, application_id.cluster_timestamp()))
    }
}

/// The caller's request has not been sent. The handshake has no private text, so its cause is public.
fn convert_handshake_error(error: HadoopError, address: &str, user: Option<&str>) -> CallError {
    let exception = match error {
        HadoopError::RPCError(class_name, message)
        | HadoopError::FatalRPCError(class_name, message) => RemoteException {
            class_name,
            message,
        },
        HadoopError::IOError(error) => {
            let message = format!("no RPC connection to {address}: {error}");
            return CallError::new(ErrorKind::NotSent, message);
        }
        error => {
            let message = format!("the RPC handshake with {address} failed: {error}");
            return CallError::new(ErrorKind::NotSent, message);
        }
    };

    let user = user.unwrap_or_default();
    let kind = if !exception.is_security_error() {
        ErrorKind::NotSent
    } else if is_gateway_auth_error(StatusCode::FORBIDDEN, &exception.message, user) {
        ErrorKind::Unauthorized
    } else {
        return CallError::Exception(exception);
    };
    let error = exception.to_driver_error(kind).with_public_cause();
    CallError::Connection(error.with_context(address))
}

pub struct RpcConnection {
    connection: rpc::RpcConnection<()>,
    address: String,
    timeout: Duration,
}

impl RpcConnection {
    pub fn is_alive(&self) -> bool {
        self.connection.is_alive()
    }

    /// `request` and the response are messages without a length prefix.
    pub async fn call_method(&self, method: &str, request: &[u8]) -> Result<Bytes, CallError> {
        let call = self.connection.call(method, &add_length_prefix(request));
        let mut response = match timeout(self.timeout, call).await {
            Ok(result) => result.map_err(|error| self.convert_call_error(error))?,
            Err(_) => return Err(build_timeout_error(ErrorKind::Indeterminate, &self.address)),
        };

        match prost::decode_length_delimiter(&mut response) {
            Ok(length) if length == response.len() => Ok(response),
            _ => {
                let message = format!("the RPC response of {} has a wrong length", self.address);
                Err(CallError::new(ErrorKind::Indeterminate, message))
            }
        }
    }

    fn convert_call_error(&self, error: RpcCallError) -> CallError {
        let address = &self.address;
        let is_replay_safe = false;
        let kind = if error.can_retry_after_disconnect(is_replay_safe) {
            ErrorKind::NotSent
        } else {
            ErrorKind::Indeterminate
        };

        // A fatal exception may concern another call, so its text is dropped.
        let HadoopError::RPCError(class_name, message) = error.into_error() else {
            return CallError::new(kind, format!("the RPC connection to {address} was closed"));
        };
        let exception = RemoteException {
            class_name,
            message,
        };
        if exception.is_standby() {
            return CallError::new(ErrorKind::NotSent, format!("{address} is on standby"));
        }
        CallError::Exception(exception)
    }
}

fn build_timeout_error(kind: ErrorKind, address: &str) -> CallError {
    CallError::new(kind, format!("the RPC call to {address} timed out"))
}

fn add_length_prefix(message: &[u8]) -> Vec<u8> {
    let prefix_length = prost::length_delimiter_len(message.len());
    let mut buffer = Vec::with_capacity(prefix_length + message.len());
    prost::encode_length_delimiter(message.len(), &mut buffer).expect("a Vec grows as needed");
    buffer.extend_from_slice(message);
    buffer
}
