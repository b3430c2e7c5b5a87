//! A gateway with fake YARN clusters, and builders for its jobs. Entry point: [`YarnFixture::builder`].

use schedgate::pb::{
    self, JobState, job_definition::Launch, lease_jobs_request::Target, yarn_launch::Program,
};
use serde_json::{Value, json};

use crate::{
    fakes::resource_manager::{
        FakeResourceManager, HaState, InjectedFault, KNOX_PATH, Release, Scheduler, YarnState,
    },
    harness::{GatewayDirectory, TestGateway, build_task, calls},
};

pub const TWO_QUEUES: &[(&str, &str)] = &[
    ("root.queues", "default,etl"),
    ("root.default.capacity", "50"),
    ("root.etl.capacity", "50"),
];

/// Builds a job of 1,024 MiB for the user `alice`.
pub fn build_job(launch: Launch) -> pb::JobDefinition {
    pb::JobDefinition {
        launch: Some(launch),
        max_runtime: Some(prost_types::Duration {
            seconds: 600,
            nanos: 0,
        }),
        ..build_task("alice", "memory=1g, vcores=1")
    }
}

pub fn build_program_job(program: Program) -> pb::JobDefinition {
    build_job(Launch::Yarn(pb::YarnLaunch {
        program: Some(program),
        ..Default::default()
    }))
}

/// Builds a job that runs a shell command.
pub fn build_shell_job() -> pb::JobDefinition {
    build_program_job(Program::Command("work".into()))
}

pub fn build_pinned_job(cluster_id: &str) -> pb::JobDefinition {
    pb::JobDefinition {
        cluster: cluster_id.into(),
        ..build_shell_job()
    }
}

pub fn format_app_id(app_number: usize) -> String {
    format!("application_1_{app_number:04}")
}

/// Builds the submission of an application that bypasses the gateway.
pub fn build_direct_submission(app_number: usize, queue: &str, memory_mb: i64, tag: &str) -> Value {
    json!({
        "application-id": format_app_id(app_number),
        "queue": queue,
        "resource": { "memory": memory_mb, "vCores": 1 },
        "application-tags": { "tag": [tag] },
    })
}

/// How the gateway sends jobs.
#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Rest,
    Rpc,
}

/// Defines the tests `NAME::rest` and `NAME::rpc` for each function `NAME(Transport)`.
macro_rules! test_each_transport {
    ($($name:ident),* $(,)?) => {
        $(mod $name {
            #[tokio::test]
            async fn rest() {
                super::$name(super::Transport::Rest).await;
            }

            #[tokio::test]
            async fn rpc() {
                super::$name(super::Transport::Rpc).await;
            }
        })*
    };
}
pub(super) use test_each_transport;

pub struct YarnFixtureBuilder {
    transport: Transport,
    cluster_ids: &'static [&'static str],
    ha_states: &'static [HaState],
    queue_properties: &'static [(&'static str, &'static str)],
    gateway_settings: &'static str,
    cluster_settings: &'static str,
    release: Release,
    scheduler: Scheduler,
    setup: fn(&mut YarnState),
}

impl YarnFixtureBuilder {
    pub fn with_transport(self, transport: Transport) -> Self {
        Self { transport, ..self }
    }

    /// Adds the cluster `west`.
    pub fn with_two_clusters(self) -> Self {
        Self {
            cluster_ids: &["east", "west"],
            ..self
        }
    }

    /// Gives each cluster one ResourceManager for each of `ha_states`.
    pub fn with_ha_states(self, ha_states: &'static [HaState]) -> Self {
        Self { ha_states, ..self }
    }

    /// Sets the Hadoop release and the scheduler of each cluster.
    pub fn with_flavor(self, release: Release, scheduler: Scheduler) -> Self {
        Self {
            release,
            scheduler,
            ..self
        }
    }

    /// Replaces the gateway's queue configuration.
    pub fn with_queues(self, queue_properties: &'static [(&'static str, &'static str)]) -> Self {
        Self {
            queue_properties,
            ..self
        }
    }

    /// Appends TOML to each cluster's settings.
    pub fn with_cluster_settings(self, cluster_settings: &'static str) -> Self {
        Self {
            cluster_settings,
            ..self
        }
    }

    /// Sets the top-level TOML settings.
    pub fn with_gateway_settings(self, gateway_settings: &'static str) -> Self {
        Self {
            gateway_settings,
            ..self
        }
    }

    /// For tests that wait for a request to time out.
    pub fn with_short_timeouts(self) -> Self {
        self.with_gateway_settings("heartbeat_interval = '1s'")
            .with_cluster_settings("request_timeout = '1s'")
    }

    /// Runs `setup` on each cluster before the gateway starts.
    pub fn with_setup(self, setup: fn(&mut YarnState)) -> Self {
        Self { setup, ..self }
    }

    /// Starts the clusters and the gateway, and waits until every cluster is active.
    pub async fn start(self) -> YarnFixture {
        let mut settings = format!("{}\n", self.gateway_settings);
        let mut clusters = Vec::new();
        for &id in self.cluster_ids {
            let resource_manager = FakeResourceManager::start(self.ha_states).await;
            let is_knox = resource_manager.with_state(|state| {
                state.release = self.release;
                state.scheduler = self.scheduler;
                (self.setup)(state);
                state.proxy.is_knox
            });

            let path = if is_knox { KNOX_PATH } else { "" };
            let urls: Vec<_> = resource_manager
                .urls
                .iter()
                .map(|url| format!("{url}{path}"))
                .collect();
            settings += &format!(
                "[[clusters]]\nid = {id:?}\nkind = 'yarn'\nurls = {urls:?}\npoll_interval = '40ms'\n{}\n",
                self.cluster_settings
            );
            if self.transport == Transport::Rpc {
                settings += &format!("rpc_addresses = {:?}\n", resource_manager.rpc_addresses);
            }
            clusters.push(FakeCluster {
                id,
                resource_manager,
            });
        }

        let directory = GatewayDirectory::new(&settings).with_queues(self.queue_properties);
        let gateway = directory.start().await;
        for cluster_id in self.cluster_ids {
            calls::wait_for_cluster_state(&gateway, cluster_id, pb::ClusterState::Active).await;
        }

        YarnFixture { gateway, clusters }
    }
}

struct FakeCluster {
    id: &'static str,
    resource_manager: FakeResourceManager,
}

pub struct YarnFixture {
    pub gateway: TestGateway,
    clusters: Vec<FakeCluster>,
}

impl YarnFixture {
    /// The default is one cluster, `east`, with one ResourceManager and one queue.
    pub fn builder() -> YarnFixtureBuilder {
        YarnFixtureBuilder {
            transport: Transport::Rest,
            cluster_ids: &["east"],
            ha_states: &[HaState::Active],
            queue_properties: &[("root.queues", "default"), ("root.default.capacity", "100")],
            gateway_settings: "",
            cluster_settings: "",
            release: Release::default(),
            scheduler: Scheduler::default(),
            setup: |_| {},
        }
    }

    pub async fn start() -> Self {
        Self::builder().start().await
    }

    pub async fn start_with(transport: Transport) -> Self {
        Self::builder().with_transport(transport).start().await
    }

    pub fn get_cluster(&self, cluster_id: &str) -> &FakeResourceManager {
        let cluster = self
            .clusters
            .iter()
            .find(|cluster| cluster.id == cluster_id);
        &cluster.unwrap().resource_manager
    }

    pub fn east(&self) -> &FakeResourceManager {
        self.get_cluster("east")
    }

    /// Sets the faults of the next submissions to `east`.
    pub fn inject_faults(&self, faults: &[InjectedFault]) {
        self.east()
            .with_state(|state| state.injected_faults = faults.to_vec());
    }

    /// Kills the gateway, applies `update` to `east`, and starts the gateway again.
    pub async fn restart_gateway(&mut self, update: impl FnOnce(&mut YarnState)) {
        self.gateway.kill();
        self.east().with_state(update);
        self.gateway.restart().await;
    }

    /// Like [`Self::restart_gateway`], but the gateway's store is restored from a backup.
    pub async fn restore_gateway(&mut self, update: impl FnOnce(&mut YarnState)) {
        self.gateway.kill();

        let directory = &self.gateway.directory;
        let backup_output = directory.run_store_command("backup", "saved");
        assert!(backup_output.status.success(), "{backup_output:?}");
        directory.delete_store();
        let restore_output = directory.run_store_command("restore", "saved");
        assert!(restore_output.status.success(), "{restore_output:?}");

        self.restart_gateway(update).await;
    }

    /// Returns the job's id.
    pub async fn submit_job(&self, job: pb::JobDefinition) -> String {
        self.gateway.submit_job(job).await.id
    }

    /// Submits a shell command, and waits until it is running.
    pub async fn start_shell_job(&self) -> pb::Job {
        let job_id = self.submit_job(build_shell_job()).await;
        self.wait_for_state(&job_id, JobState::Running).await
    }

    pub async fn get_job_state(&self, job_id: &str) -> JobState {
        self.gateway.get_job(job_id).await.state()
    }

    pub async fn wait_for_state(&self, job_id: &str, expected_state: JobState) -> pb::Job {
        self.gateway.wait_for_state(job_id, expected_state).await
    }

    pub async fn wait_for_job(
        &self,
        job_id: &str,
        predicate: impl Fn(&pb::Job) -> bool,
    ) -> pb::Job {
        calls::wait_for_job(&self.gateway, job_id, predicate).await
    }

    pub async fn wait_until_finished(&self, job_id: &str) -> pb::Job {
        self.wait_for_job(job_id, |job| job.end_time.is_some())
            .await
    }

    /// Returns the messages of the job's events, one on each line.
    pub async fn get_event_messages(&self, job_id: &str) -> String {
        let events = calls::get_job_events(&self.gateway, job_id).await;
        events
            .into_iter()
            .map(|event| event.message + "\n")
            .collect()
    }

    /// Submits a job with `launch`, and leases it. Returns the job's id and its lease.
    pub async fn lease_submitter_job(&self, launch: pb::SubmitterLaunch) -> (String, pb::Lease) {
        let job_id = self.submit_job(build_job(Launch::Submitter(launch))).await;
        self.wait_for_state(&job_id, JobState::Assigned).await;

        let request = pb::LeaseJobsRequest {
            target: Some(Target::JobId(job_id.clone())),
            request_id: job_id.clone(),
            ..Default::default()
        };
        let response = self
            .gateway
            .lease_client()
            .lease_jobs(request)
            .await
            .unwrap();
        (job_id, response.into_inner().leases.remove(0))
    }

    /// Reports the state of a submitter's command, and asserts that the report is accepted.
    pub async fn report_command(&self, lease: &pb::Lease, state: JobState) {
        let result = calls::report_job(&self.gateway, lease, state).await;
        assert_eq!(result.refusal, None);
    }

    /// Returns the memory that the gateway's jobs use on the cluster.
    pub async fn get_quota_usage_mb(&self, cluster_id: &str) -> i64 {
        self.sum_memory_mb(cluster_id, |partition| partition.charged)
            .await
    }

    /// Returns the memory of the applications that bypassed the gateway.
    pub async fn get_external_usage_mb(&self, cluster_id: &str) -> i64 {
        self.sum_memory_mb(cluster_id, |partition| partition.outside_use)
            .await
    }

    async fn sum_memory_mb(
        &self,
        cluster_id: &str,
        select_field: fn(pb::ClusterPartition) -> Option<pb::Resources>,
    ) -> i64 {
        let cluster = calls::get_cluster(&self.gateway, cluster_id).await;
        let amounts = cluster.partitions.into_iter().filter_map(select_field);
        amounts.map(|resources| resources.memory_mb).sum()
    }

    pub async fn get_user_usage_mb(&self, user: &str, queue: &str) -> i64 {
        let request = pb::GetUserLimitRequest {
            user: user.into(),
            queue: queue.into(),
            ..Default::default()
        };
        let response = self.gateway.queue_client().get_user_limit(request).await;
        response.unwrap().into_inner().used.unwrap().memory_mb
    }

    /// Returns the job id of each command that any cluster has launched, sorted.
    pub fn list_launched_job_ids(&self) -> Vec<String> {
        let mut job_ids = Vec::new();
        for cluster in &self.clusters {
            let apps = cluster
                .resource_manager
                .with_state(|state| state.launched_apps.clone());
            for app in apps {
                let mut tags = app.list_tags().into_iter();
                let job_id = tags.find_map(|tag| tag.strip_prefix("schedgate-"));
                job_ids.push(job_id.unwrap().to_owned());
            }
        }

        job_ids.sort();
        job_ids
    }

    /// Makes all commands exit. Asserts that exactly `job_ids` ran, once each, succeeded and freed their quota.
    pub async fn assert_jobs_succeed_once(&self, job_ids: &[String]) {
        for cluster in &self.clusters {
            cluster
                .resource_manager
                .with_state(YarnState::exit_all_commands);
        }

        for job_id in job_ids {
            let job = self.wait_until_finished(job_id).await;
            assert_eq!(job.state(), JobState::Succeeded, "{job:?}");
        }
        assert_eq!(self.list_launched_job_ids(), job_ids);
        for cluster in &self.clusters {
            assert_eq!(self.get_quota_usage_mb(cluster.id).await, 0);
        }
    }
}
