//! Reads a cluster's queues, capacity and settings. Entry point: [`describe_cluster`].

use std::collections::BTreeMap;

use http::{HeaderValue, Method, StatusCode, header};
use serde::Deserialize;

use super::{
    capacity::read_capacity_once,
    client::ResourceManagerClient,
    connection::ActiveConnection,
    rest::{build_request, parse_response},
    scheduler_info::{QueueDetails, SchedulerResponse, infer_counts_vcores},
    scheduler_profile::SchedulerProfile,
    site_addresses::SiteAddresses,
};
use crate::{
    clusters::{
        http::{Request, Response},
        settings::ClusterSettings,
    },
    pb,
    resources::Resources,
};

/// A cluster's properties, as its active ResourceManager reports them. Queues have the cluster's own names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterDescription {
    /// The ResourceManager's site configuration, with its defaults. Empty if it is not readable.
    pub site_properties: BTreeMap<String, String>,
    /// `None` if any of them is missing from `site_properties`.
    pub site_addresses: Option<SiteAddresses>,
    /// The error that prevents dispatch to the configured `rpc_addresses`.
    pub rpc_failure: Option<String>,
    /// By node label.
    pub capacity: BTreeMap<String, Resources>,
    /// In preorder, from `root`. Empty unless the cluster runs the Capacity Scheduler.
    pub queues: Vec<pb::Queue>,
    /// By path, for each of `queues`.
    pub queue_details: BTreeMap<String, QueueDetails>,
    /// The paths of the parent queues that have queue auto-creation enabled.
    pub auto_creating_parents: Vec<String>,
    /// Whether the scheduler's resource calculator counts vcores; `None` if that is unknown.
    pub counts_vcores: Option<bool>,
    /// The content of `capacity-scheduler.xml`. Only a cluster with a mutable configuration store
    /// serves it, and only to an administrator.
    pub configuration: Option<Vec<u8>>,
}

impl ClusterDescription {
    /// Returns `None` if the property is unset, is not readable, or has a value that is not a `T`.
    pub fn parse_property<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.site_properties.get(name)?.trim().parse().ok()
    }

    /// Hadoop ignores the case of a boolean.
    pub fn get_bool_property(&self, name: &str) -> Option<bool> {
        let value: String = self.parse_property(name)?;
        value.to_lowercase().parse().ok()
    }

    pub fn get_minimum_allocation_mb(&self) -> Option<i64> {
        self.parse_property("yarn.scheduler.minimum-allocation-mb")
    }
}

/// The response of `/conf`.
#[derive(Deserialize)]
struct PropertiesResponse {
    properties: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    key: String,
    value: Option<String>,
}

/// Queries the cluster once, with read-only requests.
pub async fn describe_cluster(settings: &ClusterSettings) -> anyhow::Result<ClusterDescription> {
    let client = ResourceManagerClient::new(settings)?;
    let mut connection = client.connect_to_active().await?;

    let request = build_request(Method::GET, &["scheduler"]);
    let response = connection.send_request(request, None).await?;
    let profile: SchedulerProfile = parse_response(response.clone()).await?;
    let queue_list = parse_response::<SchedulerResponse>(response)
        .await?
        .into_queue_list();
    let capacity = read_capacity_once(&mut connection, profile.kind)
        .await?
        .totals;

    let site_properties = read_site_properties(&client, &connection)
        .await
        .unwrap_or_default();
    let web_host = connection.base_url().host_str().unwrap_or_default();

    Ok(ClusterDescription {
        site_addresses: SiteAddresses::from_properties(&site_properties, web_host),
        rpc_failure: find_rpc_failure(&client, &connection).await,
        site_properties,
        configuration: read_scheduler_configuration(&client, &connection).await,
        counts_vcores: infer_counts_vcores(&queue_list, &capacity),
        capacity,
        queues: queue_list.queues,
        queue_details: queue_list.details,
        auto_creating_parents: queue_list.auto_creating_parents,
    })
}

async fn find_rpc_failure(
    client: &ResourceManagerClient,
    active: &ActiveConnection,
) -> Option<String> {
    let search = client
        .rpc()?
        .find_manager(active.base_url(), active.cluster_timestamp());
    search.await.err().map(|error| error.to_string())
}

async fn read_site_properties(
    client: &ResourceManagerClient,
    active: &ActiveConnection,
) -> Option<BTreeMap<String, String>> {
    let request = Request::new(Method::GET, &["conf"]);
    let response = send_optional_request(client, active, request).await?;

    let body: PropertiesResponse = response.parse_json().ok()?;
    let properties = body.properties.into_iter();
    let pairs = properties.filter_map(|property| Some((property.key, property.value?)));
    Some(pairs.collect())
}

async fn read_scheduler_configuration(
    client: &ResourceManagerClient,
    active: &ActiveConnection,
) -> Option<Vec<u8>> {
    let request = build_request(Method::GET, &["scheduler-conf"])
        .with_header(header::ACCEPT, HeaderValue::from_static("application/xml"));
    let response = send_optional_request(client, active, request).await?;
    Some(response.body.into())
}

/// Sends `request` to the ResourceManager of `active`, and returns `None` after any failure. It uses
/// a new connection, because Hadoop closes one after some errors without a `Connection: close` header.
async fn send_optional_request(
    client: &ResourceManagerClient,
    active: &ActiveConnection,
    request: Request,
) -> Option<Response> {
    let mut connection = client.open_connection(active.base_url(), None).await.ok()?;
    let response = connection.send_request(request, None).await.ok()?;
    (response.status == StatusCode::OK).then_some(response)
}
