//! The calls that read nodes, labels, attributes and resource types. Each merges the responses of all clusters.

use bytes::Bytes;
use indexmap::IndexMap;
use prost::Message;

use super::responses::encode_response;
use crate::{
    api::hadoop_rpc::{RpcCall, RpcResult},
    gateway::{
        Gateway,
        operations::{self, Operation},
    },
    hadoop::pb,
};

/// The resource types that a client requires, with their units.
const MANDATORY_RESOURCE_TYPES: [(&str, &str); 2] = [("memory-mb", "Mi"), ("vcores", "")];

/// Serves a call whose response is a list.
pub async fn merge_lists(gateway: &Gateway, call: &RpcCall) -> RpcResult<Bytes> {
    let responses = query_clusters::<pb::RawList>(gateway, call).await?;
    let items = responses.into_iter().flat_map(|response| response.items);
    encode_response(&pb::RawList {
        items: remove_duplicates(items, Bytes::clone),
    })
}

/// Serves a call whose response maps each key to a list. A client would retain only the last entry of a key.
pub async fn merge_maps(gateway: &Gateway, call: &RpcCall) -> RpcResult<Bytes> {
    let mut values_by_key = IndexMap::<_, Vec<_>>::new();
    for response in query_clusters::<pb::RawMap>(gateway, call).await? {
        for entry in response.entries {
            values_by_key
                .entry(entry.key)
                .or_default()
                .extend(entry.values);
        }
    }

    let entries = values_by_key
        .into_iter()
        .map(|(key, values)| pb::RawMapEntry { key, values });
    encode_response(&pb::RawMap {
        entries: entries.collect(),
    })
}

pub async fn get_node_labels(gateway: &Gateway, call: &RpcCall) -> RpcResult<Bytes> {
    let responses = query_clusters::<pb::GetClusterNodeLabelsResponse>(gateway, call).await?;
    let labels = responses
        .into_iter()
        .flat_map(|response| response.node_labels);
    encode_response(&pb::GetClusterNodeLabelsResponse {
        node_labels: remove_duplicates(labels, |label| label.name.clone()),
    })
}

pub async fn get_resource_types(gateway: &Gateway, call: &RpcCall) -> RpcResult<Bytes> {
    let mandatory_types = MANDATORY_RESOURCE_TYPES.map(|(name, units)| pb::ResourceTypeInfo {
        name: name.to_owned(),
        units: Some(units.to_owned()),
        r#type: Some(pb::ResourceType::Countable.into()),
    });
    let responses = query_clusters::<pb::GetResourceTypeInfoResponse>(gateway, call).await?;
    let cluster_types = responses
        .into_iter()
        .flat_map(|response| response.resource_types);

    let resource_types = mandatory_types.into_iter().chain(cluster_types);
    encode_response(&pb::GetResourceTypeInfoResponse {
        resource_types: remove_duplicates(resource_types, |info| info.name.clone()),
    })
}

pub async fn get_metrics(gateway: &Gateway, call: &RpcCall) -> RpcResult<Bytes> {
    let responses = query_clusters::<pb::GetClusterMetricsResponse>(gateway, call).await?;
    let sum_counts = |get_count: fn(&pb::ClusterMetrics) -> i32| {
        let metrics = responses.iter().flat_map(|response| &response.metrics);
        Some(metrics.map(get_count).fold(0, i32::saturating_add))
    };

    encode_response(&pb::GetClusterMetricsResponse {
        metrics: Some(pb::ClusterMetrics {
            total: sum_counts(pb::ClusterMetrics::total),
            decommissioned: sum_counts(pb::ClusterMetrics::decommissioned),
            active: sum_counts(pb::ClusterMetrics::active),
            lost: sum_counts(pb::ClusterMetrics::lost),
            unhealthy: sum_counts(pb::ClusterMetrics::unhealthy),
            rebooted: sum_counts(pb::ClusterMetrics::rebooted),
            decommissioning: sum_counts(pb::ClusterMetrics::decommissioning),
            shutdown: sum_counts(pb::ClusterMetrics::shutdown),
        }),
    })
}

async fn query_clusters<M: Message + Default>(
    gateway: &Gateway,
    call: &RpcCall,
) -> RpcResult<Vec<M>> {
    let admitted_call = call.admit_operation(Operation::ListClusters)?;
    let context = admitted_call.context();
    Ok(operations::query_clusters(gateway, context, call.method(), call.request()).await?)
}

/// Retains the first item of each key.
fn remove_duplicates<T, K: std::hash::Hash + Eq>(
    items: impl Iterator<Item = T>,
    get_key: impl Fn(&T) -> K,
) -> Vec<T> {
    let mut keys = foldhash::HashSet::default();
    items.filter(|item| keys.insert(get_key(item))).collect()
}
