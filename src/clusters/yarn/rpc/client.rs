//! Sends submissions and forwarded calls to the ResourceManager that the last poll found active.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::timeout};
use url::Url;

use super::{
    addresses::{
        SCHEDULER_ADDRESS_VARIABLE, WEBAPP_ADDRESS_VARIABLE, build_address_variables,
        to_web_address,
    },
    connection::Connector,
    error::CallError,
    pool::UserPool,
    request::{SubmitRequest, encode_environment},
};
use crate::{
    clusters::{
        runtime::{CallForwarder, DriverError, DriverResult, ErrorKind, ForwardError},
        settings::ClusterSettings,
        yarn::user::check_hadoop_user,
    },
    hadoop::YARN_EXCEPTION,
};

/// Below a ResourceManager's 50 handler threads, so that some remain for submissions.
const MAX_FORWARDS_IN_FLIGHT: usize = 32;
const MAX_WAITING_FORWARDS: usize = 1024;
const UNREACHABLE_MESSAGE: &str = "the ResourceManager is unreachable";

/// One ResourceManager, between two restarts or failovers.
pub struct ActiveManager {
    cluster_timestamp: i64,
    /// A request that sets the variables with the cluster's addresses.
    environment_request: Vec<u8>,
    dispatch_pool: UserPool,
    /// Forwarded calls have their own connections, so that they cannot delay a submission.
    forward_pool: UserPool,
    /// A forwarded call has had a connection error since the last poll.
    has_failed_forward: AtomicBool,
}

pub struct RpcClient {
    connector: Arc<Connector>,
    rpc_addresses: Vec<String>,
    /// One for each of `rpc_addresses`.
    scheduler_addresses: Vec<String>,
    web_addresses: Vec<String>,
    timeout: Duration,
    /// While it is `None`, every call fails immediately.
    active_manager: Mutex<Option<Arc<ActiveManager>>>,
    /// A permit for each forwarded call that is waiting or in flight.
    admitted_forwards: Semaphore,
    forwards_in_flight: Semaphore,
}

impl RpcClient {
    /// Returns `None` if the cluster has no `rpc_addresses`. `base_urls` are its parsed `urls`.
    pub fn from_settings(
        settings: &ClusterSettings,
        base_urls: &[Url],
    ) -> anyhow::Result<Option<Self>> {
        let web_addresses: Vec<_> = base_urls.iter().map(to_web_address).collect();
        settings.yarn.validate_addresses(&web_addresses)?;
        if !settings.yarn.uses_rpc() {
            return Ok(None);
        }

        Ok(Some(Self {
            connector: Arc::new(Connector::new(settings)?),
            rpc_addresses: settings.yarn.rpc_addresses.clone(),
            scheduler_addresses: settings.yarn.list_scheduler_addresses(),
            web_addresses,
            timeout: settings.request_timeout,
            active_manager: Mutex::new(None),
            admitted_forwards: Semaphore::new(MAX_FORWARDS_IN_FLIGHT + MAX_WAITING_FORWARDS),
            forwards_in_flight: Semaphore::new(MAX_FORWARDS_IN_FLIGHT),
        }))
    }

    /// Finds the RPC address of the ResourceManager that reported `cluster_timestamp` at `base_url`.
    /// Tries all addresses concurrently, so that an unresponsive one delays no other.
    pub async fn find_manager(
        &self,
        base_url: &Url,
        cluster_timestamp: i64,
    ) -> DriverResult<ActiveManager> {
        let mut attempts = FuturesUnordered::new();
        for (index, address) in self.rpc_addresses.iter().enumerate() {
            let attempt = self
                .connector
                .open_connection(address, None, cluster_timestamp);
            attempts.push(async move { attempt.await.map(|_| index) });
        }

        let mut failure_messages = Vec::new();
        while let Some(result) = attempts.next().await {
            let error = match result {
                Ok(index) => return Ok(self.build_manager(index, base_url, cluster_timestamp)),
                Err(CallError::Connection(error)) => error,
                Err(CallError::Exception(exception)) => {
                    exception.to_driver_error(ErrorKind::NotSent)
                }
            };
            failure_messages.push(error.to_string());
        }

        failure_messages.sort();
        let message = format!(
            "rpc_addresses has no usable yarn.resourcemanager.address of the active ResourceManager: {}",
            failure_messages.join("; ")
        );
        Err(DriverError::new(ErrorKind::NotSent, message))
    }

    fn build_manager(&self, index: usize, base_url: &Url, cluster_timestamp: i64) -> ActiveManager {
        let active_web_address = to_web_address(base_url);
        let mut web_addresses = self.web_addresses.iter();
        let web_index = web_addresses.position(|address| *address == active_web_address);

        let mut variables =
            build_address_variables(SCHEDULER_ADDRESS_VARIABLE, &self.scheduler_addresses, index);
        variables.extend(build_address_variables(
            WEBAPP_ADDRESS_VARIABLE,
            &self.web_addresses,
            web_index.unwrap_or_default(),
        ));

        let address = &self.rpc_addresses[index];
        let create_pool = || UserPool::new(self.connector.clone(), address, cluster_timestamp);
        ActiveManager {
            cluster_timestamp,
            environment_request: encode_environment(variables),
            dispatch_pool: create_pool(),
            forward_pool: create_pool(),
            has_failed_forward: AtomicBool::new(false),
        }
    }

    pub fn activate(&self, manager: ActiveManager) {
        *self.active_manager.lock() = Some(Arc::new(manager));
    }

    pub fn deactivate(&self) {
        *self.active_manager.lock() = None;
    }

    pub fn is_active(&self) -> bool {
        self.active_manager.lock().is_some()
    }

    /// Records that a poll has reached the ResourceManager with `cluster_timestamp`. Deactivates the
    /// client if it uses another one.
    pub fn record_poll(&self, cluster_timestamp: i64) {
        let mut active_manager = self.active_manager.lock();
        active_manager.take_if(|manager| manager.cluster_timestamp != cluster_timestamp);
        let Some(manager) = &*active_manager else {
            return;
        };

        if manager.has_failed_forward.swap(false, Ordering::Relaxed) {
            manager.forward_pool.close_all_connections();
        }
        manager.forward_pool.close_idle_connections();
        manager.dispatch_pool.close_idle_connections();
    }

    /// Sends one submission as `user`. A connection error deactivates the client.
    ///
    /// On success its application id is in use, but possibly not yet persisted. The kind of an
    /// error states whether this request can have had an effect.
    pub async fn submit_application(&self, request: SubmitRequest, user: &str) -> DriverResult<()> {
        if let Err(error) = check_hadoop_user(user) {
            return Err(DriverError::new(ErrorKind::Rejected, error.to_string()));
        }
        let Some(manager) = self.active_manager.lock().clone() else {
            return Err(DriverError::new(ErrorKind::NotSent, UNREACHABLE_MESSAGE));
        };

        let message = request.into_message(&manager.environment_request);
        let call = manager
            .dispatch_pool
            .call_method(user, "submitApplication", &message);
        match call.await {
            Ok(_) => Ok(()),
            Err(CallError::Exception(exception)) => exception.to_submission_result(),
            Err(CallError::Connection(error)) => {
                let mut active_manager = self.active_manager.lock();
                active_manager.take_if(|active| Arc::ptr_eq(active, &manager));
                Err(error)
            }
        }
    }

    fn get_responsive_manager(&self) -> Result<Arc<ActiveManager>, ForwardError> {
        let manager = self.active_manager.lock().clone();
        manager
            .filter(|manager| !manager.has_failed_forward.load(Ordering::Relaxed))
            .ok_or_else(|| ForwardError::Unavailable(UNREACHABLE_MESSAGE.to_owned()))
    }
}

#[async_trait]
impl CallForwarder for RpcClient {
    async fn forward_call(
        &self,
        user: &str,
        method: &str,
        request: &[u8],
    ) -> Result<Bytes, ForwardError> {
        // This failure is permanent, and a client would retry `Unavailable` without printing it.
        check_hadoop_user(user).map_err(|error| ForwardError::Exception {
            class_name: YARN_EXCEPTION.to_owned(),
            message: error.to_string(),
        })?;
        self.get_responsive_manager()?;

        let build_overload_error = || {
            ForwardError::Unavailable("too many calls are waiting for the ResourceManager".into())
        };
        let Ok(_admission_permit) = self.admitted_forwards.try_acquire() else {
            return Err(build_overload_error());
        };
        let Ok(_call_permit) = timeout(self.timeout, self.forwards_in_flight.acquire()).await
        else {
            return Err(build_overload_error());
        };

        let manager = self.get_responsive_manager()?;
        let call = manager.forward_pool.call_method(user, method, request);
        let result = call.await;
        if matches!(result, Err(CallError::Connection(_))) {
            manager.has_failed_forward.store(true, Ordering::Relaxed);
        }
        Ok(result?)
    }
}
