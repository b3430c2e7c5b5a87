//! Reads the API server's address and the gateway's credentials.
//!
//! The library's errors can quote a kubeconfig, so only the variants that contain no credential are reported.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use kube::{
    Config,
    config::{Kubeconfig, KubeconfigError},
};

/// Reads the current context of the kubeconfig at `path` or, without one, the pod's service account.
pub fn load_config(path: Option<&Path>) -> anyhow::Result<Config> {
    let mut config = match path {
        Some(path) => read_kubeconfig(path)
            .with_context(|| format!("cannot use the kubeconfig {}", path.display()))?,
        None => Config::incluster().map_err(|error| {
            anyhow!(
                "set kubeconfig, unless the gateway runs in a pod with a service account ({error})"
            )
        })?,
    };

    // The library reads a proxy from the environment, and retries requests after a 429, 503 or 504.
    config.proxy_url = None;
    config.default_retry = false;
    Ok(config)
}

fn read_kubeconfig(path: &Path) -> anyhow::Result<Config> {
    let kubeconfig = Kubeconfig::read_from(path).map_err(redact_error)?;
    let config = Config::try_from(kubeconfig).map_err(redact_error)?;

    let url = &config.cluster_url;
    ensure!(
        matches!(url.scheme_str(), Some("http" | "https")),
        "its server is not a URL such as https://k8s.example.com:6443"
    );
    ensure!(
        url.authority()
            .is_some_and(|authority| !authority.as_str().contains('@')),
        "its server URL must not contain a user name or password"
    );
    Ok(config)
}

fn redact_error(error: KubeconfigError) -> anyhow::Error {
    match error {
        KubeconfigError::ReadConfig(cause, _) => cause.into(),
        KubeconfigError::Parse(_) => {
            anyhow!(
                "it is not valid YAML in the kubeconfig format; `kubectl config view` prints the parse error"
            )
        }
        KubeconfigError::ParseCertificates(_) => anyhow!("its certificate authority is not PEM"),
        // These name a context, a file or a syntax error, and quote no credential.
        error => anyhow!("{error}"),
    }
}
