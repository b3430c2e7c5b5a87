//! The benchmarks of the gateway's YARN interfaces: Hadoop RPC and the REST facade. Entry point: [`measure_yarn_api`].
//!
//! An application needs a YARN cluster in the settings, which would change the other rows, so the gateway is restarted
//! with one. Its addresses are sockets of this program that never respond, so every application remains pending.

use std::{fs, net::TcpListener};

use http::Method;
use prost::Message;
use schedgate::{
    pb::{ListClustersRequest, ListClustersResponse},
    testing::hadoop::{ApplicationId, pb},
};
use tokio::sync::Mutex;

use crate::{
    deployment::Deployment,
    h2_client::H2Client,
    hadoop_client::{HADOOP_RPC_SETTINGS, HadoopClient},
    load::{LoadConfig, allocate_sequence_number},
    operations::remove_cluster,
    server::Store,
    statistics::Measurement,
    suite::{SERIAL_LOAD, SHORT_LOAD, Suite},
    workload::Workload,
};

const QUEUE_ROW: &str = "Hadoop getQueueInfo";
const REPORT_ROW: &str = "Hadoop getApplicationReport";
const REST_READ_ROW: &str = "YARN REST, an application";
const KILL_ROW: &str = "Hadoop submission and YARN REST kill";

const CLUSTER_ID: &str = "yarn";
const APPLICATION_COUNT: usize = 20;

/// Measures each row whose name contains `name_filter`. `store` must be that of `deployment`.
pub async fn measure_yarn_api(
    deployment: Deployment,
    store: Store<'_>,
    config: LoadConfig,
    name_filter: &str,
) -> Vec<Measurement> {
    let names = [QUEUE_ROW, REPORT_ROW, REST_READ_ROW, KILL_ROW];
    if !names.iter().any(|name| name.contains(name_filter)) {
        return Vec::new();
    }

    let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [http_address, rpc_address, scheduler_address] = listeners
        .each_ref()
        .map(|listener| listener.local_addr().unwrap());
    // One user makes every call, so the rate limit is disabled.
    let settings = format!(
        "{HADOOP_RPC_SETTINGS}[limits]\ncalls_per_second = 0\n\
         {}[[clusters]]\nid = '{CLUSTER_ID}'\nkind = 'yarn'\n\
         urls = ['http://{http_address}']\nrpc_addresses = ['{rpc_address}']\n\
         scheduler_addresses = ['{scheduler_address}']\n",
        deployment.workload.build_cluster_settings()
    );
    fs::write(deployment.directory.path().join("schedgate.toml"), settings).unwrap();
    let deployment = deployment.kill_and_restart(store).await;

    let yarn_client = YarnClient::connect(&deployment).await;
    let row_filter = |name: &str| name.contains(name_filter);
    let mut suite = Suite::new(&deployment, config, &row_filter);
    measure_reads(&mut suite, &yarn_client).await;

    let submit_and_kill = async |client: &H2Client, sequence_number: u64| {
        let id = yarn_client.submit_application(sequence_number).await;
        kill_application(client, id).await;
        1
    };
    suite
        .measure_operation(KILL_ROW, SERIAL_LOAD, submit_and_kill)
        .await;
    suite.into_measurements()
}

/// Removes the YARN cluster that an earlier run registered in a retained store, if there is one.
pub async fn remove_stored_yarn_cluster(client: &H2Client) {
    let request = ListClustersRequest {
        page_size: 1000,
        ..Default::default()
    };
    let response: ListClustersResponse = client
        .call_rpc("ClusterService/ListClusters", &request)
        .await;
    if response
        .clusters
        .iter()
        .any(|cluster| cluster.id == CLUSTER_ID)
    {
        remove_cluster(client, CLUSTER_ID).await;
    }
}

async fn measure_reads(suite: &mut Suite<'_>, yarn_client: &YarnClient) {
    let deployment = suite.deployment();
    let mut ids = Vec::new();
    for _ in 0..APPLICATION_COUNT {
        ids.push(
            yarn_client
                .submit_application(allocate_sequence_number())
                .await,
        );
    }
    let select_id = |sequence_number: u64| ids[sequence_number as usize % ids.len()];

    let get_queue_info = async |_: &H2Client, sequence_number: u64| {
        let request = pb::GetQueueInfoRequest {
            queue_name: Some(deployment.workload.select_queue(sequence_number)),
            ..Default::default()
        };
        let response: pb::GetQueueInfoResponse =
            yarn_client.call_rpc("getQueueInfo", &request).await;
        assert!(response.queue_info.is_some(), "{request:?}");
        1
    };
    suite
        .measure_operation(QUEUE_ROW, SERIAL_LOAD, get_queue_info)
        .await;

    let get_report = async |_: &H2Client, sequence_number: u64| {
        let request = pb::GetApplicationReportRequest {
            application_id: Some(select_id(sequence_number).into()),
        };
        let response: pb::GetApplicationReportResponse =
            yarn_client.call_rpc("getApplicationReport", &request).await;
        assert_eq!(
            response.report.unwrap().state(),
            pb::ApplicationState::Accepted
        );
        1
    };
    suite
        .measure_operation(REPORT_ROW, SERIAL_LOAD, get_report)
        .await;

    let get_application = async |client: &H2Client, sequence_number: u64| {
        let path = format!("/ws/v1/cluster/apps/{}", select_id(sequence_number));
        let response = client.call_http(Method::GET, path, String::new()).await;
        assert!(response.contains(r#""state":"ACCEPTED""#), "{response}");
        1
    };
    suite
        .measure_operation(REST_READ_ROW, SHORT_LOAD, get_application)
        .await;

    for id in ids {
        kill_application(deployment.get_client(), id).await;
    }
}

async fn kill_application(client: &H2Client, id: ApplicationId) {
    let path = format!("/ws/v1/cluster/apps/{id}/state");
    let body = r#"{"state":"KILLED"}"#;
    let response = client.call_http(Method::PUT, path, body.into()).await;
    assert_eq!(response, body);
}

/// One Hadoop RPC connection, with one call in flight. It panics on any exception.
struct YarnClient {
    connection: Mutex<HadoopClient>,
    workload: Workload,
}

impl YarnClient {
    async fn connect(deployment: &Deployment) -> Self {
        let address = deployment.server.hadoop_rpc_address().unwrap();
        Self {
            connection: Mutex::new(HadoopClient::connect(address, "user1").await),
            workload: deployment.workload,
        }
    }

    async fn call_rpc<Response: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Response {
        let mut connection = self.connection.lock().await;
        connection.call(method, request).await.unwrap()
    }

    async fn submit_application(&self, sequence_number: u64) -> ApplicationId {
        let response: pb::GetNewApplicationResponse = self.call_rpc("getNewApplication", &()).await;

        let resource = pb::Resource {
            memory_mb: Some(1024),
            virtual_cores: Some(1),
            values: Vec::new(),
        };
        let launch = pb::ContainerLaunchContext {
            command: vec!["true".into()],
            ..Default::default()
        };
        let context = pb::ApplicationSubmissionContext {
            application_id: response.application_id,
            queue: Some(self.workload.select_queue(sequence_number)),
            resource: Some(resource),
            am_container_spec: Some(launch),
            ..Default::default()
        };
        let request = pb::SubmitApplicationRequest {
            context: Some(context),
        };
        self.call_rpc::<()>("submitApplication", &request).await;
        response.application_id.unwrap().into()
    }
}
