"""Gateways that serve Hadoop RPC in front of real clusters, and a client machine that is configured for them."""

import contextlib
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gateway import Gateway
from hadoop_clients import HadoopClients
from replicas import call_with_retry
from support import HOST, Json, Process, allocate_port, wait_until
from yarn import YarnCluster


class RpcGateway(Gateway):
    """A gateway with a Hadoop RPC port. `hadoop_rpc` extends that table of its settings."""

    def __init__(
        self,
        directory: Path,
        clusters: Sequence[Json],
        hadoop_rpc: Mapping[str, object] = {},
        settings: Mapping[str, object] = {},
        **options: Any,
    ) -> None:
        self.rpc_address = f"{HOST}:{allocate_port()}"
        settings = {**settings, "hadoop_rpc": {"listen": self.rpc_address, **hadoop_rpc}}
        super().__init__(directory, clusters, settings=settings, **options)

    def find_application_job(self, application_id: str) -> Json:
        """Returns the application's only job."""
        jobs = call_with_retry(self, "JobService/ListJobs").get("jobs", [])
        matches = [job for job in jobs if job["definition"].get("hadoopRpc", {}).get("applicationId") == application_id]
        assert len(matches) == 1, f"the jobs of {application_id}: {matches}"
        return self.get_job(matches[0]["id"])


class HadoopFleet(contextlib.ExitStack):
    """Owns a test's processes. On exit it prints their logs, which pytest shows if the test failed, and kills them."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.directory = directory

    def start_clusters(self, *clusters: YarnCluster) -> None:
        for cluster in clusters:
            self.enter_context(cluster)
            self.callback(print_log_tail, cluster.resource_managers[0])

    def start_gateway(self, name: str, clusters: Sequence[Json], **options: Any) -> RpcGateway:
        """Accepts the options of `RpcGateway`."""
        gateway = RpcGateway(self.directory / name, clusters, **options)
        self.callback(gateway.kill)
        gateway.start()
        self.callback(print_log_tail, gateway)
        gateway.wait_for_clusters()
        return gateway

    def create_clients(self, gateways: Sequence[RpcGateway], jar_directory: Path, **options: Any) -> HadoopClients:
        """Returns clients whose yarn-site.xml is the output of `schedgate yarn-site`."""
        settings_file = gateways[0].directory / "schedgate.toml"
        command: list[str | Path] = [gateways[0].binary, "yarn-site", "--config", settings_file]
        command += [gateway.rpc_address for gateway in gateways]
        yarn_site = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

        clients = HadoopClients(self.directory / "client", jar_directory, yarn_site, **options)
        self.callback(clients.kill_processes)
        return clients


def print_log_tail(process: Process) -> None:
    print(process.directory, process.read_log()[-5000:])


def start_blocker(cluster: YarnCluster, gateway: Gateway, user: str, memory_mb: int) -> str:
    """Uses `memory_mb` of the limit of `user` on `cluster`, bypassing the gateway. Returns the application's id."""
    application_id = cluster.submit_external_app("sleep 3600", user, memory_mb)
    wait_until(lambda: gateway.get_memory_mb(cluster.name, "outsideUse") == memory_mb, f"the usage on {cluster.name}")
    return application_id


def stop_blocker(cluster: YarnCluster, application_id: str) -> None:
    cluster.call_rest("PUT", f"/apps/{application_id}/state", {"state": "KILLED"})


def assert_blocked_at_user_limit(gateway: RpcGateway, application_id: str) -> None:
    job = gateway.find_application_job(application_id)
    assert job["state"] == "QUEUED", job
    decision = call_with_retry(gateway, "JobService/ExplainJob", id=job["id"])["decision"]
    assert decision["reason"] == "WAIT_REASON_USER_LIMIT", decision


def list_application_clusters(clusters: Sequence[YarnCluster], application_id: str) -> list[str]:
    """Returns the names of the clusters that list the application, in any state."""
    return [cluster.name for cluster in clusters if any(app["id"] == application_id for app in cluster.list_apps())]


def assert_succeeded_once(gateway: RpcGateway, clusters: Sequence[YarnCluster], application_id: str) -> str:
    """Asserts that one cluster ran the application as the job's user, in one attempt. Returns that cluster's name."""
    job = gateway.wait_for_state(gateway.find_application_job(application_id)["id"], "SUCCEEDED")
    assert list_application_clusters(clusters, application_id) == [job["cluster"]]

    (cluster,) = [cluster for cluster in clusters if cluster.name == job["cluster"]]
    app = cluster.call_rest("GET", f"/apps/{application_id}")["app"]
    assert (app["user"], app["finalStatus"]) == (job["user"], "SUCCEEDED"), app
    attempts = cluster.call_rest("GET", f"/apps/{application_id}/appattempts")["appAttempts"]["appAttempt"]
    assert len(attempts) == 1, attempts
    return cluster.name
