//! Calls `ApplicationMasterProtocol` on the active ResourceManager, with the container's token.

use std::{collections::HashMap, env, path::Path};

use anyhow::Context;
use hadoop_native::{
    HadoopError,
    config::Configuration,
    rpc::{RpcCallError, RpcConnection, RpcConnectionSettings},
    security::user::Token,
};
use prost::Message;
use tokio::runtime::Handle;

use crate::hadoop::{MASTER_PROTOCOL, pb};

const TOKEN_FILE_VARIABLE: &str = "HADOOP_TOKEN_FILE_LOCATION";
const TOKEN_KIND: &str = "YARN_AM_RM_TOKEN";
const IPC_SETTINGS: [(&str, &str); 2] = [
    ("ipc.client.connect.timeout", "3000"),
    ("ipc.client.rpc-timeout.ms", "10000"),
];
/// Contains no file, so no Hadoop configuration of the node is read. The client then accepts every
/// protection level, and selects the strongest that the ResourceManager offers.
const EMPTY_CONFIG_DIRECTORY: &str = "/dev/null";

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("the ResourceManager has restarted or failed over")]
    NotRegistered,
    #[error("the master is already registered")]
    AlreadyRegistered,
    /// The ResourceManager has finished this application attempt, or never had it.
    #[error("{0}")]
    AttemptEnded(String),
    #[error("{0}")]
    Transient(String),
}

impl CallError {
    fn from_hadoop_error(address: &str, error: &HadoopError) -> Self {
        // An exception's message is followed by its stack trace.
        let description = error.to_string();
        let cause = format!(
            "{address}: {}",
            description.lines().next().unwrap_or_default()
        );

        let (HadoopError::RPCError(class_name, message)
        | HadoopError::FatalRPCError(class_name, message)) = error
        else {
            return Self::Transient(cause);
        };
        match class_name.rsplit(['.', '$']).next() {
            Some("ApplicationMasterNotRegisteredException") => Self::NotRegistered,
            Some("ApplicationAttemptNotFoundException" | "InvalidToken") => {
                Self::AttemptEnded(cause)
            }
            _ if message.contains("is already registered") => Self::AlreadyRegistered,
            _ => Self::Transient(cause),
        }
    }
}

struct OpenConnection {
    address: String,
    rpc: RpcConnection<()>,
}

pub struct SchedulerClient {
    addresses: Vec<String>,
    token: Token,
    config: Configuration,
    connection: Option<OpenConnection>,
}

impl SchedulerClient {
    pub fn new(addresses: Vec<String>) -> anyhow::Result<Self> {
        let settings = IPC_SETTINGS.map(|(key, value)| (key.to_owned(), value.to_owned()));
        let config_directory = EMPTY_CONFIG_DIRECTORY.to_owned();

        Ok(Self {
            addresses,
            token: read_token().with_context(|| format!("cannot read {TOKEN_FILE_VARIABLE}"))?,
            config: Configuration::new(Some(config_directory), Some(HashMap::from(settings)))?,
            connection: None,
        })
    }

    /// Uses `token` for later connections. The ResourceManager issues one when it rotates its key.
    pub fn replace_token(&mut self, token: pb::Token) {
        self.token = Token::new(
            token.identifier.into(),
            token.password.into(),
            token.kind,
            token.service,
        );
    }

    /// Sends `request` once. After a transient error, the next call opens a new connection.
    pub async fn call<Response: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<Response, CallError> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.connect_to_active().await?,
        };
        let connection = self.connection.insert(connection);

        let request_bytes = request.encode_length_delimited_to_vec();
        let result = connection.rpc.call(method, &request_bytes).await;
        let result = result
            .map_err(RpcCallError::into_error)
            .and_then(|bytes| Ok(Response::decode_length_delimited(bytes)?))
            .map_err(|error| CallError::from_hadoop_error(&connection.address, &error));

        if matches!(result, Err(CallError::Transient(_))) {
            self.connection = None;
        }
        result
    }

    /// Tries each address. A standby does not listen on its scheduler port.
    async fn connect_to_active(&self) -> Result<OpenConnection, CallError> {
        let mut causes = Vec::new();
        for address in &self.addresses {
            let settings = RpcConnectionSettings {
                protocol: MASTER_PROTOCOL,
                token_kind: TOKEN_KIND,
                token_service: address,
                effective_user: None,
                auth: None,
                token_service_aliases: &[],
                token: Some(self.token.clone()),
                server_principal: None,
            };
            let runtime = Handle::current();

            match RpcConnection::connect(address, settings, None, &self.config, &runtime).await {
                Ok(rpc) => {
                    let address = address.clone();
                    return Ok(OpenConnection { address, rpc });
                }
                Err(error) => match CallError::from_hadoop_error(address, &error) {
                    CallError::Transient(cause) => causes.push(cause),
                    error => return Err(error),
                },
            }
        }
        Err(CallError::Transient(causes.join("; ")))
    }
}

fn read_token() -> anyhow::Result<Token> {
    let path = env::var(TOKEN_FILE_VARIABLE)?;
    let tokens = Token::read_token_file(Path::new(&path))?;

    let mut tokens = tokens.into_iter();
    tokens
        .find(|token| token.kind() == TOKEN_KIND)
        .with_context(|| format!("{path} has no {TOKEN_KIND}"))
}
