//! Connects the watches on nodes and pods to their indexes, and exposes them to the driver.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{
    job_pod::JobPod,
    node_index::NodeIndex,
    node_object::NodeObject,
    pod_index::PodIndex,
    pod_object::PodObject,
    report::build_report,
    settings::InventorySettings,
    watch::{Watch, WatchHandler},
};
use crate::{
    clusters::{kubernetes::client::ApiClient, runtime::DriverResult},
    job::JobId,
    scheduler::ClusterReport,
};

pub struct Inventory {
    node_watch: Watch,
    pod_watch: Watch,
    nodes: Mutex<NodeIndex>,
    pods: Mutex<PodIndex>,
}

impl Inventory {
    pub fn new(client: Arc<ApiClient>, settings: InventorySettings) -> Self {
        let request_timeout = settings.request_timeout;
        let create_watch =
            |path: &str| Watch::new(client.clone(), path.to_owned(), None, request_timeout);
        Self {
            node_watch: create_watch("/api/v1/nodes"),
            pod_watch: create_watch("/api/v1/pods"),
            pods: Mutex::new(PodIndex::new(&settings)),
            nodes: Mutex::new(NodeIndex::new(Arc::new(settings))),
        }
    }

    /// Keeps the inventory current. It never returns.
    pub async fn run_watches(&self) {
        tokio::join!(
            self.node_watch.run(&self.nodes),
            self.pod_watch.run(&self.pods)
        );
    }

    /// Like [`Self::check_synchronized`], but first waits for the lists that are in progress.
    pub async fn wait_until_synchronized(&self) -> DriverResult<()> {
        self.node_watch.wait_until_synchronized().await?;
        self.pod_watch.wait_until_synchronized().await
    }

    /// Fails if the inventory may be stale. The absence of a pod then proves nothing.
    pub fn check_synchronized(&self) -> DriverResult<()> {
        self.node_watch.check_synchronized()?;
        self.pod_watch.check_synchronized()
    }

    /// Fails if the inventory may be stale. Live pods are external usage unless `is_job_usage` returns
    /// true, as for an active job's. It runs under a lock, so it must not call the inventory.
    pub fn build_report(
        &self,
        is_job_usage: impl Fn(&JobPod) -> bool,
    ) -> DriverResult<ClusterReport> {
        self.check_synchronized()?;
        Ok(build_report(
            &self.nodes.lock(),
            &self.pods.lock(),
            is_job_usage,
        ))
    }

    /// Returns the pods of all attempts of the job, including finished and deleted ones.
    pub fn list_job_pods(&self, job_id: JobId) -> Vec<Arc<JobPod>> {
        self.pods.lock().job_pods().list_pods(job_id)
    }

    /// Returns the jobs that have a pod that is not deleted, in ascending order.
    pub fn list_job_ids(&self) -> Vec<JobId> {
        let pods = self.pods.lock();
        let mut job_ids: Vec<_> = pods
            .job_pods()
            .iter_existing_pods()
            .map(|pod| pod.job_id)
            .collect();
        job_ids.dedup();
        job_ids
    }

    /// Discards the deleted pods of the jobs that are not active.
    pub fn prune_deleted_pods(&self, is_active: impl Fn(JobId) -> bool) {
        self.pods.lock().prune_deleted_pods(is_active);
    }
}

impl WatchHandler for Mutex<NodeIndex> {
    type Object = NodeObject;

    fn begin_list(&self) {
        self.lock().begin_list();
    }

    fn finish_list(&self) {
        self.lock().finish_list();
    }

    fn apply_object(&self, node: NodeObject) {
        self.lock().apply_node(&node);
    }

    fn delete_object(&self, node: NodeObject) {
        self.lock().delete_node(&node);
    }
}

impl WatchHandler for Mutex<PodIndex> {
    type Object = PodObject;

    fn begin_list(&self) {
        self.lock().begin_list();
    }

    fn finish_list(&self) {
        self.lock().finish_list();
    }

    fn apply_object(&self, pod: PodObject) {
        self.lock().apply_pod(&pod);
    }

    fn delete_object(&self, pod: PodObject) {
        self.lock().delete_pod(&pod);
    }
}
