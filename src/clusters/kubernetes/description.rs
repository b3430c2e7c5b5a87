//! Reads a cluster once, with no gateway, for `check --live`. Entry point: [`describe_cluster`].

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::try_join_all;

use super::{
    client::{ApiClient, ApiError},
    cluster::build_inventory_settings,
    inventory::Inventory,
    kueue::is_managed_by_kueue,
    manifest::ManifestBuilder,
    permissions::{Action, Permission, Scope, iter_permissions},
};
use crate::{
    clusters::{registry::create_driver, runtime::DriverResult, settings::ClusterSettings},
    resources::Resources,
};

pub struct ClusterDescription {
    /// By partition. It is empty if the gateway may not read the nodes and pods.
    pub capacity: BTreeMap<String, Resources>,
    /// The denied actions whose scope is the whole cluster.
    pub denied_actions: Vec<DeniedAction>,
    pub namespaces: Vec<NamespaceDescription>,
}

pub struct DeniedAction {
    pub action: Action,
    pub permission: &'static Permission,
}

pub struct NamespaceDescription {
    pub name: String,
    pub denied_actions: Vec<DeniedAction>,
    pub state: NamespaceState,
}

/// The result of a dry run that creates a Job.
pub enum NamespaceState {
    Usable,
    ManagedByKueue,
    Missing,
    /// The gateway has no permission in the namespace, so it cannot determine whether that exists.
    Inaccessible,
    /// Has the API server's reason.
    RejectsJobs(String),
}

/// Fails if `settings` are invalid, or if the API server is unreachable or rejects the credentials.
pub async fn describe_cluster(settings: &ClusterSettings) -> anyhow::Result<ClusterDescription> {
    // The driver's constructor validates the settings as `serve` does.
    create_driver(settings)?;
    let client = Arc::new(ApiClient::new(settings));
    let denied_actions = list_denied_actions(&client, None).await?;

    let names = settings.kubernetes.list_namespaces().into_iter();
    let namespaces = try_join_all(names.map(|name| describe_namespace(&client, name))).await?;

    let capacity = if denied_actions.is_empty() {
        read_capacity(client, settings).await?
    } else {
        BTreeMap::new()
    };
    Ok(ClusterDescription {
        capacity,
        denied_actions,
        namespaces,
    })
}

async fn read_capacity(
    client: Arc<ApiClient>,
    settings: &ClusterSettings,
) -> anyhow::Result<BTreeMap<String, Resources>> {
    let inventory_settings = build_inventory_settings(settings, &ManifestBuilder::load(settings)?);
    let inventory = Inventory::new(client, inventory_settings);

    tokio::select! {
        () = inventory.run_watches() => {}
        result = inventory.wait_until_synchronized() => result?,
    }
    Ok(inventory.build_report(|_| false)?.capacity)
}

/// Reviews the permissions that the driver uses in `namespace`, or else in the whole cluster.
async fn list_denied_actions(
    client: &ApiClient,
    namespace: Option<&str>,
) -> DriverResult<Vec<DeniedAction>> {
    let scope = namespace.map_or(Scope::Cluster, |_| Scope::Namespace);

    let mut denied_actions = Vec::new();
    for permission in iter_permissions(scope) {
        for action in permission.iter_actions(namespace) {
            if !action.is_allowed(client).await? {
                denied_actions.push(DeniedAction { action, permission });
            }
        }
    }
    Ok(denied_actions)
}

async fn describe_namespace(client: &ApiClient, name: &str) -> DriverResult<NamespaceDescription> {
    let denied_actions = list_denied_actions(client, Some(name)).await?;
    let action_count: usize = iter_permissions(Scope::Namespace)
        .map(|permission| permission.verbs.len())
        .sum();

    let state = if denied_actions.len() == action_count {
        NamespaceState::Inaccessible
    } else {
        to_namespace_state(is_managed_by_kueue(client, name).await)?
    };
    Ok(NamespaceDescription {
        name: name.to_owned(),
        denied_actions,
        state,
    })
}

fn to_namespace_state(kueue_result: Result<bool, ApiError>) -> DriverResult<NamespaceState> {
    match kueue_result {
        Ok(true) => Ok(NamespaceState::ManagedByKueue),
        Ok(false) => Ok(NamespaceState::Usable),
        Err(failure) if failure.is_object_missing => Ok(NamespaceState::Missing),
        Err(failure) if failure.status_code.is_some() => {
            let reason = failure.error.with_public_cause().to_string();
            Ok(NamespaceState::RejectsJobs(reason))
        }
        Err(failure) => Err(failure.error),
    }
}
