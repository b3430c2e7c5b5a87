//! Selects the user's own credentials for the API server that the gateway selected.
//!
//! Spark sends the credentials of its context to the server that `--master` specifies. So when the gateway replaces the
//! server, the context must change too, or one cluster would receive the token of another.

use std::{env, path::PathBuf};

use anyhow::{anyhow, bail, ensure};
use kube::config::{Kubeconfig, NamedContext};
use url::Url;

use crate::cli::{
    placement::Placement,
    spark::{
        config::SparkConfig,
        properties::{KUBERNETES_MASTER_PREFIX, MASTER},
    },
};

pub const CONTEXT: &str = "spark.kubernetes.context";

const KUBECONFIG_VARIABLE: &str = "KUBECONFIG";
const CREDENTIAL_KEY_PREFIX: &str = "spark.kubernetes.authenticate.";
const CREDENTIAL_KEY_SUFFIXES: [&str; 5] = [
    ".oauthToken",
    ".oauthTokenFile",
    ".clientKeyFile",
    ".clientCertFile",
    ".caCertFile",
];

/// Returns the context of the user's kubeconfig for `server_url`. Returns `None` if the command's own master is that
/// server, and its credentials should remain unchanged.
pub fn select_context(
    config: &SparkConfig,
    placement: &Placement,
    server_url: &str,
) -> anyhow::Result<Option<String>> {
    let cluster = &placement.cluster;
    let requested_context = config.get_property(CONTEXT);
    let master = config.get_property(MASTER);
    let is_requested_server = is_same_server(
        master.trim_start_matches(KUBERNETES_MASTER_PREFIX),
        server_url,
    );

    if let Some(key) = config.properties.keys().find(|key| is_credential_key(key)) {
        ensure!(
            is_requested_server,
            "{key} is for the server in --master, but the job was assigned to {cluster}, at {server_url}: replace it \
             with a kubeconfig context for each cluster"
        );
        return Ok(None);
    }
    if is_requested_server && !requested_context.is_empty() {
        return Ok(None);
    }

    let kubeconfig = read_kubeconfig(&list_kubeconfig_paths(config, placement))?;
    let contexts = list_server_contexts(&kubeconfig, server_url);
    let current_context = kubeconfig.current_context.as_deref().unwrap_or_default();
    for name in [requested_context, current_context] {
        if contexts.iter().any(|context| context.name == name) {
            return Ok(Some(name.to_owned()));
        }
    }

    match contexts.as_slice() {
        [] if is_requested_server => Ok(None),
        [] => bail!(
            "the job was assigned to {cluster}, but your kubeconfig has no context for its server, {server_url}: add \
             one, or set {KUBECONFIG_VARIABLE}"
        ),
        [first, others @ ..]
            if others
                .iter()
                .all(|other| get_user(other) == get_user(first)) =>
        {
            Ok(Some(first.name.clone()))
        }
        _ => {
            let names: Vec<_> = contexts.iter().map(|context| &context.name).collect();
            bail!(
                "your kubeconfig has several users for {cluster}: set {CONTEXT} to one of {names:?}"
            )
        }
    }
}

fn is_credential_key(key: &str) -> bool {
    key.starts_with(CREDENTIAL_KEY_PREFIX)
        && CREDENTIAL_KEY_SUFFIXES
            .iter()
            .any(|suffix| key.ends_with(suffix))
}

fn get_user(context: &NamedContext) -> Option<&str> {
    context.context.as_ref()?.user.as_deref()
}

/// Returns the files that Spark will read. `spark-env.sh` overrides the cluster's `environment`, which overrides the
/// environment of this process.
fn list_kubeconfig_paths(config: &SparkConfig, placement: &Placement) -> Vec<PathBuf> {
    let inherited_value = env::var(KUBECONFIG_VARIABLE).ok();
    let script_value = config.conf_directory.variables().get(KUBECONFIG_VARIABLE);
    let value = script_value
        .filter(|value| Some(*value) != inherited_value.as_ref())
        .or(placement.environment.get(KUBECONFIG_VARIABLE))
        .or(script_value);

    match value.filter(|value| !value.is_empty()) {
        Some(value) => env::split_paths(value).collect(),
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    }
}

/// Merges the files that exist, as `kubectl` does.
fn read_kubeconfig(paths: &[PathBuf]) -> anyhow::Result<Kubeconfig> {
    let mut merged = Kubeconfig::default();
    for path in paths.iter().filter(|path| path.is_file()) {
        // The parser's error quotes lines of the file, which may contain a token.
        merged = Kubeconfig::read_from(path)
            .and_then(|kubeconfig| merged.merge(kubeconfig))
            .map_err(|_| {
                anyhow!(
                    "{} is not a readable kubeconfig: check it with `kubectl config view`",
                    path.display()
                )
            })?;
    }
    Ok(merged)
}

fn list_server_contexts<'a>(kubeconfig: &'a Kubeconfig, server_url: &str) -> Vec<&'a NamedContext> {
    let find_server = |context: &NamedContext| {
        let cluster_name = &context.context.as_ref()?.cluster;
        let mut clusters = kubeconfig.clusters.iter();
        let cluster = clusters.find(|cluster| cluster.name == *cluster_name)?;
        cluster.cluster.as_ref()?.server.as_deref()
    };

    let contexts = kubeconfig.contexts.iter();
    contexts
        .filter(|context| find_server(context).is_some_and(|url| is_same_server(url, server_url)))
        .collect()
}

fn is_same_server(left: &str, right: &str) -> bool {
    parse_server_url(left).is_some_and(|url| Some(url) == parse_server_url(right))
}

/// As in Spark, the default scheme is HTTPS.
fn parse_server_url(text: &str) -> Option<Url> {
    let text = text.trim_end_matches('/');
    if text.contains("://") {
        Url::parse(text).ok()
    } else {
        Url::parse(&format!("https://{text}")).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn server_urls_are_compared_after_normalization() {
        for (url, expected) in [
            ("https://east.example:443/", true),
            ("EAST.example", true),
            ("east.example:443", true),
            ("http://east.example", false),
            ("https://east.example:6443", false),
            ("https://east.example/k8s/clusters/west", false),
            ("", false),
        ] {
            assert_eq!(
                is_same_server(url, "https://east.example"),
                expected,
                "{url}"
            );
        }
    }
}
