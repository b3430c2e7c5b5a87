//! A gateway with authentication, debug logging, tracing and a cluster of each kind.

use crate::{
    access::credentials::TestCredentials,
    fakes::{
        mantis_master::FakeMantisMaster,
        otlp_collector::FakeOtlpCollector,
        resource_manager::{FakeResourceManager, HaState},
    },
    harness::{GatewayDirectory, TestGateway, build_lease_cluster_settings},
    server::client::Client,
};

/// The prefix of every private string.
pub const MARKER: &str = "marker-";

const QUEUES: [(&str, &str); 3] = [
    ("root.queues", "default"),
    ("root.default.capacity", "100"),
    ("root.acl_administer_queue", " "),
];

pub struct Fixture {
    pub gateway: TestGateway,
    pub resource_manager: FakeResourceManager,
    pub mantis_master: FakeMantisMaster,
    pub collector: FakeOtlpCollector,
    /// The service that submits every job on behalf of `alice`.
    pub portal: Client,
    /// The agent of the lease cluster `agents`.
    pub agent: Client,
    pub owner: Client,
    pub administrator: Client,
    pub other_user: Client,
    pub other_service: Client,
    _credentials: TestCredentials,
}

impl Fixture {
    pub async fn start() -> Self {
        let resource_manager = FakeResourceManager::start(&[HaState::Active]).await;
        let mantis_master = FakeMantisMaster::start().await;
        let collector = FakeOtlpCollector::start().await;

        let credentials = TestCredentials::new();
        let portal_token = credentials.run_command(&["issue", "portal", "--service"]);
        let agent_token = credentials.run_command(&["issue", "agent", "--agent-of", "agents"]);
        let owner_token = credentials.run_command(&["issue", "alice"]);
        let administrator_token = credentials.run_command(&["issue", "root", "--administrator"]);
        let other_user_token = credentials.run_command(&["issue", "bob"]);
        let other_service_token = credentials.run_command(&["issue", "other-service", "--service"]);

        let settings = [
            build_telemetry_settings(&collector),
            credentials.settings.clone(),
            build_cluster_settings(&resource_manager, &mantis_master),
        ];
        let directory = GatewayDirectory::new(&settings.concat()).with_queues(&QUEUES);
        let gateway = directory.start().await;

        let client = credentials.connect_to(&gateway);
        let create_client = |token: &str| client.clone().with_token(token);
        Self {
            gateway,
            resource_manager,
            mantis_master,
            collector,
            portal: create_client(&portal_token),
            agent: create_client(&agent_token),
            owner: create_client(&owner_token),
            administrator: create_client(&administrator_token),
            other_user: create_client(&other_user_token),
            other_service: create_client(&other_service_token),
            _credentials: credentials,
        }
    }
}

fn build_telemetry_settings(collector: &FakeOtlpCollector) -> String {
    format!(
        "telemetry.log_format = 'json'\ntelemetry.log_level = 'debug'\n\
         telemetry.otlp_endpoint = {:?}\ntelemetry.trace_ratio = 1.0\n",
        collector.url
    )
}

fn build_cluster_settings(
    resource_manager: &FakeResourceManager,
    mantis_master: &FakeMantisMaster,
) -> String {
    format!(
        "{}\
         [[clusters]]\nid = 'yarn'\nkind = 'yarn'\nurls = {:?}\npoll_interval = '40ms'\n\
         [[clusters]]\nid = 'mantis'\nkind = 'mantis'\nurls = [{:?}]\npoll_interval = '40ms'\n\
         capacity = 'memory=64g, vcores=64'\n",
        build_lease_cluster_settings("agents", "memory=64g, vcores=64"),
        resource_manager.urls,
        mantis_master.url,
    )
}
