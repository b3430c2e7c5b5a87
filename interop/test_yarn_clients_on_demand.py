"""Tez, Flink and Spark's client mode, through the Hadoop RPC port. Run with `interop/run -m on_demand`."""

import getpass
import signal

import pytest

from hadoop_clients import create_cluster, install_hadoop_clients
from hadoop_fleet import (
    HadoopFleet,
    assert_blocked_at_user_limit,
    assert_succeeded_once,
    list_application_clusters,
    start_blocker,
    stop_blocker,
)
from network_namespace import run_in_network_namespace
from tez_and_flink import build_shuffle_site, install_flink, start_flink, start_tez
from yarn import build_scheduler_settings

pytestmark = pytest.mark.on_demand

USER = getpass.getuser()
BLOCKER_MEMORY_MB = 5120
QUEUES = build_scheduler_settings(
    {"root.queues": "default", "root.default.capacity": 100, "root.default.user-limit-factor": 0.5}
)


@pytest.fixture(scope="module")
def tez_jars():
    return install_hadoop_clients("-Ptez")


@pytest.fixture(scope="module")
def flink_home():
    return install_flink()


def start_blocked_fleet(fleet, jar_directory, site=None):
    """Returns a cluster on which a blocker exceeds the user's limit, the blocker's id, the gateway and its clients."""
    cluster = create_cluster(fleet.directory / "east", "east", jar_directory, site or {})
    fleet.start_clusters(cluster)
    cluster_settings = cluster.build_rpc_settings(poll_interval="1s")
    gateway = fleet.start_gateway("gateway", [cluster_settings], queues=QUEUES, settings={"abandoned_after": "30s"})
    blocker_id = start_blocker(cluster, gateway, USER, BLOCKER_MEMORY_MB)
    return cluster, blocker_id, gateway, fleet.create_clients([gateway], jar_directory, environment={})


def assert_cancelled_as_abandoned(gateway, cluster, application_id):
    job = gateway.wait_for_state(gateway.find_application_job(application_id)["id"], "CANCELLED")
    assert "abandoned_after" in job["message"], job
    assert list_application_clusters([cluster], application_id) == []


@run_in_network_namespace
def test_tez_dag_runs_and_abandoned_session_is_cancelled(tez_jars, tmp_path):
    with HadoopFleet(tmp_path) as fleet:
        cluster, blocker_id, gateway, clients = start_blocked_fleet(fleet, tez_jars, build_shuffle_site(tez_jars))
        (tmp_path / "words").write_text("to be or not to be\n")
        dag = start_tez(clients, "wordcount", tmp_path / "words", tmp_path / "counts")
        dag_id = dag.wait_for_application_id()

        session_options = ["-Dtez.am.mode.session=true", "-Dtez.session.client.timeout.secs=2"]
        session = start_tez(clients, "wordcount", *session_options, tmp_path / "words", tmp_path / "unused")
        session_id = session.wait_for_application_id()
        session.send_signal(signal.SIGKILL)
        assert_cancelled_as_abandoned(gateway, cluster, session_id)

        assert_blocked_at_user_limit(gateway, dag_id)
        stop_blocker(cluster, blocker_id)
        dag.wait_for_success()
        assert_succeeded_once(gateway, [cluster], dag_id)
        (counts_file,) = (tmp_path / "counts").glob("part-*")
        assert counts_file.read_text().split() == ["be", "2", "not", "1", "or", "1", "to", "2"]


@run_in_network_namespace
def test_flink_job_is_blocked_at_user_limit_and_then_runs(client_jars, flink_home, tmp_path):
    with HadoopFleet(tmp_path) as fleet:
        cluster, blocker_id, gateway, clients = start_blocked_fleet(fleet, client_jars)
        flink = start_flink(clients, flink_home, tmp_path / "results")
        application_id = flink.wait_for_application_id()
        assert_blocked_at_user_limit(gateway, application_id)

        stop_blocker(cluster, blocker_id)
        flink.wait_for_success()
        assert_succeeded_once(gateway, [cluster], application_id)
        assert (tmp_path / "results").read_text().split() == ["1", "2", "3"]


@run_in_network_namespace
def test_spark_client_mode_runs_and_killed_client_is_cancelled(client_jars, spark_home, tmp_path):
    with HadoopFleet(tmp_path) as fleet:
        cluster, blocker_id, gateway, clients = start_blocked_fleet(fleet, client_jars)
        pending = clients.start_spark(spark_home, "client", tmp_path / "results")
        pending_id = pending.wait_for_application_id()
        killed = clients.start_spark(spark_home, "client", tmp_path / "results")
        killed_id = killed.wait_for_application_id()
        killed.kill()
        assert_cancelled_as_abandoned(gateway, cluster, killed_id)

        assert_blocked_at_user_limit(gateway, pending_id)
        stop_blocker(cluster, blocker_id)
        pending.wait_for_success()
        assert_succeeded_once(gateway, [cluster], pending_id)
        assert (tmp_path / "results").read_text() == "45\n"
