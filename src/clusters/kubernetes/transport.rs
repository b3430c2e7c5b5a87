//! A `kube::Client` that loads its credentials on first use, and again after the API server rejects them.
//!
//! Loading may run the kubeconfig's credential plugin, which can block, fail, or print a secret.

use std::{error::Error, path::PathBuf, sync::Arc, time::Duration};

use http::{Request, Response, StatusCode};
use kube::client::{AuthError, Body};
use tokio::sync::Mutex;

use super::kubeconfig::load_config;
use crate::{
    clusters::runtime::{DriverError, DriverResult, ErrorKind},
    tls::install_crypto_provider,
};

/// Must be called inside a runtime. Each error of the client is a [`DriverError`] in a
/// `kube::Error::Service`, or is about a response.
pub fn create_kube_client(kubeconfig: Option<PathBuf>, connect_timeout: Duration) -> kube::Client {
    let transport = Arc::new(Transport {
        kubeconfig,
        connect_timeout,
        client: Arc::default(),
    });
    let service = tower::service_fn(move |request| transport.clone().send_request(request));
    kube::Client::new(service, "default")
}

struct Transport {
    kubeconfig: Option<PathBuf>,
    connect_timeout: Duration,
    client: Arc<Mutex<Option<kube::Client>>>,
}

impl Transport {
    async fn send_request(self: Arc<Self>, request: Request<Body>) -> DriverResult<Response<Body>> {
        let client = self.clone().get_or_load_client().await?;

        let response = client.send(request).await.map_err(to_driver_error)?;
        if response.status() == StatusCode::UNAUTHORIZED {
            *self.client.lock().await = None;
        }
        Ok(response)
    }

    /// The blocking task owns the lock and stores the client. So a request that times out neither
    /// discards the result of a slow credential plugin, nor allows the next request to start another.
    async fn get_or_load_client(self: Arc<Self>) -> DriverResult<kube::Client> {
        let mut cached_client = self.client.clone().lock_owned().await;
        if let Some(client) = &*cached_client {
            return Ok(client.clone());
        }

        let task = tokio::task::spawn_blocking(move || {
            let mut config = load_config(self.kubeconfig.as_deref())
                .map_err(|error| DriverError::new(ErrorKind::NotSent, format!("{error:#}")))?;
            config.connect_timeout = Some(self.connect_timeout);

            install_crypto_provider();
            let client = kube::Client::try_from(config).map_err(to_driver_error)?;
            Ok(cached_client.insert(client).clone())
        });
        task.await
            .map_err(|_| DriverError::new(ErrorKind::NotSent, "cannot load the credentials"))?
    }
}

/// Describes a failure to send a request or to read its response, without any credential.
pub fn to_driver_error(error: kube::Error) -> DriverError {
    if let kube::Error::Service(cause) = &error
        && let Some(driver_error) = cause.downcast_ref::<DriverError>()
    {
        return driver_error.clone();
    }

    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    if let Some(auth_error) = causes.clone().find_map(|cause| cause.downcast_ref()) {
        return DriverError::new(ErrorKind::Unauthorized, describe_auth_error(auth_error));
    }
    match &error {
        kube::Error::Api(status) => {
            let message = format!("the API server returned {}", status.code);
            DriverError::new(ErrorKind::Indeterminate, message).with_diagnostics(&status.message)
        }
        _ => {
            let root_cause = causes.last().map_or_default(ToString::to_string);
            let message = format!("cannot reach the API server: {root_cause}");
            DriverError::new(ErrorKind::Indeterminate, message)
        }
    }
}

fn describe_auth_error(error: &AuthError) -> String {
    match error {
        AuthError::ReadTokenFile(cause, path) => {
            format!("cannot read the token file {}: {cause}", path.display())
        }
        AuthError::AuthExecStart(cause) => {
            format!("cannot start the kubeconfig's credential plugin: {cause}")
        }
        AuthError::AuthExecRun { out, .. } => {
            format!("the kubeconfig's credential plugin failed ({})", out.status)
        }
        _ => "the kubeconfig, or its credential plugin, provides no valid credential".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn cancelled_request_does_not_discard_the_loaded_credentials() {
        let kubeconfig = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": "http://unused.invalid"}}],
            "users": [{"name": "test", "user": {"token": "test"}}],
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        let transport = Arc::new(Transport {
            kubeconfig: Some(file.path().to_owned()),
            connect_timeout: Duration::from_secs(1),
            client: Arc::default(),
        });

        drop(transport.clone().get_or_load_client().now_or_never());

        assert!(transport.client.lock().await.is_some());
    }
}
