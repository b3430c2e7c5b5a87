"""Hadoop's unmodified clients submit through the gateway's Hadoop RPC port to real clusters with stock settings."""

import re
import signal

import pytest

from hadoop_clients import CLIENT_JVM_OPTIONS, create_cluster
from hadoop_fleet import (
    HadoopFleet,
    assert_blocked_at_user_limit,
    assert_succeeded_once,
    list_application_clusters,
    start_blocker,
    stop_blocker,
)
from kerberos import AUTH_HEADERS, AUTH_SETTINGS, REALM, Kdc, install_kdc
from network_namespace import run_in_network_namespace
from postgres import Postgres, install_postgres
from replicas import call_with_retry, sort_leader_first
from support import HOST, wait_until
from yarn import build_scheduler_settings

# The user limit is half of the fleet's 16 GiB, so the blockers of the two clusters exceed it, but not one alone.
BLOCKER_MEMORY_MB = 5120
QUEUES = {
    **build_scheduler_settings(
        {"root.queues": "default", "root.default.capacity": 100, "root.default.user-limit-factor": 0.5}
    ),
    "yarn.cluster.max-application-priority": 10,
}


@pytest.fixture
def debian_packages():
    install_postgres()
    install_kdc()


def check_yarn_command(clients, gateway, pending_ids, blocker_ids, killed_id):
    """Runs each subcommand while `pending_ids` are pending. Changes the priority of `killed_id`, and then kills it."""
    listing = clients.run_yarn_command("application", "-list")
    states = dict(re.findall(r"^(application_\S+)\t.*\balice\t.*\t *([A-Z]+)\t *UNDEFINED", listing, re.MULTILINE))
    assert states == dict.fromkeys([*pending_ids, *blocker_ids], "ACCEPTED"), listing

    assert "Total Nodes:2" in clients.run_yarn_command("node", "-list")
    queue_status = clients.run_yarn_command("queue", "-status", "default")
    assert "State : RUNNING" in queue_status
    assert "Current Capacity : 62.5" in queue_status

    move = clients.start_yarn_command("application", "-appId", killed_id, "-changeQueue", "other")
    assert move.wait_for_exit() != 0
    assert "org.apache.hadoop.yarn.exceptions.YarnException" in move.read_log()

    clients.run_yarn_command("application", "-appId", killed_id, "-updatePriority", "3")
    job = gateway.find_application_job(killed_id)
    assert (job["queue"], job["priority"]) == ("root.default", 3)

    clients.run_yarn_command("application", "-kill", killed_id)
    assert gateway.find_application_job(killed_id)["state"] == "CANCELLED"


@run_in_network_namespace
def test_clients_are_blocked_at_user_limit_and_run_once_despite_failover_and_suspended_resource_manager(
    client_jars, spark_home, debian_packages, tmp_path
):
    with HadoopFleet(tmp_path) as fleet:
        clusters = east, west = [create_cluster(tmp_path / name, name, client_jars) for name in ("east", "west")]
        fleet.start_clusters(east, west)
        options = ["--database-url", fleet.enter_context(Postgres()).create_database()]
        settings = [cluster.build_rpc_settings(poll_interval="1s") for cluster in clusters]
        replicas = [fleet.start_gateway(name, settings, queues=QUEUES, options=options) for name in ("first", "second")]
        leader, follower = sort_leader_first(replicas)
        # Every client tries the follower first.
        clients = fleet.create_clients([follower, leader], client_jars)
        east_blocker_id, west_blocker_id = [
            start_blocker(cluster, leader, "alice", BLOCKER_MEMORY_MB) for cluster in clusters
        ]

        (tmp_path / "words").write_text("to be or not to be\n")
        (tmp_path / "shell_runs").mkdir()
        mapreduce = clients.start_mapreduce("wordcount", tmp_path / "words", tmp_path / "counts")
        shell = clients.start_distributed_shell(f"mktemp -p {tmp_path}/shell_runs")
        spark = clients.start_spark(spark_home, "cluster", tmp_path / "spark_results")
        killed = clients.start_distributed_shell("true")
        pending_ids = [process.wait_for_application_id() for process in (mapreduce, shell, spark, killed)]
        mapreduce_id, shell_id, spark_id, killed_id = pending_ids
        for application_id in pending_ids:
            assert_blocked_at_user_limit(leader, application_id)
            assert list_application_clusters(clusters, application_id) == []

        check_yarn_command(clients, leader, pending_ids, [east_blocker_id, west_blocker_id], killed_id)
        assert killed.wait_for_exit() != 0

        expected_clusters = {mapreduce_id: "west", shell_id: "east", spark_id: "west"}
        job_ids = {id_: leader.find_application_job(id_)["id"] for id_ in expected_clusters}
        for application_id, cluster_name in expected_clusters.items():
            call_with_retry(leader, "JobService/UpdateJob", id=job_ids[application_id], cluster=cluster_name)

        leader.kill()
        (gateway,) = sort_leader_first([follower])
        gateway.wait_for_clusters()
        status = clients.run_yarn_command("application", "-status", spark_id)
        assert "State : ACCEPTED" in status
        assert re.search(r"Diagnostics : .*limit", status), status
        assert re.search(rf"Tracking-URL : .*{job_ids[spark_id]}", status), status

        # West accepts connections but sends no response, while the limit admits jobs for both clusters.
        west.resource_managers[0].send_signal(signal.SIGSTOP)
        stop_blocker(east, east_blocker_id)
        wait_until(lambda: gateway.get_cluster("west")["state"] != "CLUSTER_STATE_ACTIVE", "west to be unreachable")
        assert mapreduce.is_running, mapreduce.read_log()
        assert spark.is_running, spark.read_log()
        west.resource_managers[0].send_signal(signal.SIGCONT)
        stop_blocker(west, west_blocker_id)

        for process in mapreduce, shell, spark:
            process.wait_for_success()
        for application_id, cluster_name in expected_clusters.items():
            assert assert_succeeded_once(gateway, clusters, application_id) == cluster_name
        assert (tmp_path / "counts/part-r-00000").read_text().split() == ["be", "2", "not", "1", "or", "1", "to", "2"]
        assert len(list((tmp_path / "shell_runs").iterdir())) == 1
        assert (tmp_path / "spark_results").read_text() == "45\n"
        assert list_application_clusters(clusters, killed_id) == []
        assert gateway.get_memory_mb("east", "charged") == gateway.get_memory_mb("west", "charged") == 0


@pytest.mark.cargo
@run_in_network_namespace
def test_mapreduce_runs_as_its_kerberos_user(client_jars, installed_binary, debian_packages, tmp_path):
    security_site = {"hadoop.security.authentication": "kerberos", "hadoop.rpc.protection": "privacy"}
    with HadoopFleet(tmp_path) as fleet:
        kdc = fleet.enter_context(Kdc(tmp_path / "kdc"))
        kdc.add_principal("schedgate/localhost", "schedgate")
        proxy_site = {"hadoop.proxyuser.schedgate.hosts": HOST, "hadoop.proxyuser.schedgate.users": "alice"}
        site = kdc.build_cluster_site() | security_site | proxy_site
        cluster = create_cluster(tmp_path / "secure", "secure", client_jars, site, jvm_options=[kdc.jvm_option])
        fleet.start_clusters(cluster)

        principal = f"schedgate/localhost@{REALM}"
        cluster_settings = cluster.build_rpc_settings(
            urls=[cluster.urls[0].replace(HOST, "localhost")],
            rpc_addresses=[cluster.rpc_addresses[0].replace(HOST, "localhost")],
            kerberos_principal=principal,
        )
        gateway = fleet.start_gateway(
            "gateway",
            [cluster_settings],
            hadoop_rpc={"kerberos": {"principal": principal}},
            settings={"auth": AUTH_SETTINGS},
            headers=AUTH_HEADERS,
            environment={**kdc.build_gateway_environment(), "KRB5_KTNAME": str(kdc.directory / "schedgate")},
            binary=installed_binary,
        )
        clients = fleet.create_clients(
            [gateway],
            client_jars,
            core_site={**security_site, "yarn.resourcemanager.principal": f"yarn/_HOST@{REALM}"},
            environment={**kdc.log_in("alice"), "JAVA_TOOL_OPTIONS": f"{CLIENT_JVM_OPTIONS} {kdc.jvm_option}"},
        )

        # The job has no reducer, because reading map output under Kerberos requires Hadoop's native library.
        mapreduce = clients.start_mapreduce("teragen", "-Dmapreduce.job.maps=1", "10", tmp_path / "rows")
        mapreduce.wait_for_success()
        assert (tmp_path / "rows/part-m-00000").stat().st_size == 10 * 100

        application_id = mapreduce.wait_for_application_id()
        job = gateway.wait_for_state(gateway.find_application_job(application_id)["id"], "SUCCEEDED")
        assert (job["user"], job["definition"]["hadoopRpc"]["kerberosAuthenticated"]) == ("alice", True)
        assert f"Accepted application {application_id} from user: alice," in cluster.resource_managers[0].read_log()
