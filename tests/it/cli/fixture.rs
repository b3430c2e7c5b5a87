//! The gateway that the command tests share, and functions that run commands against it.

use schedgate::pb::{self, JobState, lease_jobs_request::Target};
use tokio::net::TcpSocket;

use super::process::{CommandOutput, RunningCommand, add_arguments};
use crate::harness::{GatewayDirectory, TEST_TIMEOUT, TestGateway, build_lease_cluster_settings};

/// Configures the lease clusters `east` and `west`, of 8 GiB each, and the queues `root.etl` and `root.default`, of
/// 50% each. Each cluster's environment has its id in `CLUSTER_NAME`.
pub fn create_directory(extra_settings: &str) -> GatewayDirectory {
    let mut settings = format!("{extra_settings}\n");
    for cluster_id in ["east", "west"] {
        settings += &build_lease_cluster_settings(cluster_id, "memory=8g, vcores=8");
        settings += &format!("environment = {{ CLUSTER_NAME = {cluster_id:?} }}\n");
    }

    GatewayDirectory::new(&settings).with_queues(&[
        ("root.queues", "etl,default"),
        ("root.etl.capacity", "50"),
        ("root.default.capacity", "50"),
    ])
}

/// Runs `schedgate` with `arguments` until it exits.
pub fn run_cli(gateway: &TestGateway, arguments: &str) -> CommandOutput {
    CommandOutput::from_command(&mut add_arguments(gateway.build_cli_command(), arguments))
}

/// Starts `schedgate` with `arguments` in the background.
pub fn start_cli(gateway: &TestGateway, arguments: &str) -> RunningCommand {
    RunningCommand::start(add_arguments(gateway.build_cli_command(), arguments))
}

/// Returns a socket and its address, which refuses connections until the socket is dropped.
pub fn bind_refusing_socket() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();

    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

/// Acts as the agent of `east`: leases its only job, and reports `state` with `message`.
pub async fn finish_east_job(gateway: &TestGateway, state: JobState, message: &str) {
    let mut client = gateway.lease_client();
    let request = pb::LeaseJobsRequest {
        target: Some(Target::Cluster("east".into())),
        request_id: format!("{state:?}"),
        wait: Some((TEST_TIMEOUT / 2).try_into().unwrap()),
        ..Default::default()
    };
    let mut response = client.lease_jobs(request).await.unwrap().into_inner();
    let lease = response.leases.remove(0);

    let reports = vec![pb::JobReport {
        job_id: lease.job.unwrap().id,
        token: lease.token,
        state: state.into(),
        message: message.into(),
        ..Default::default()
    }];
    client
        .report_jobs(pb::ReportJobsRequest { reports })
        .await
        .unwrap();
}
