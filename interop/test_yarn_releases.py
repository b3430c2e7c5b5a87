"""The gateway works on each supported Hadoop release and scheduler, with stock settings."""

import json

import pytest

from jobs import build_yarn_job
from support import run_schedgate, wait_until
from yarn import SERVER_PACKAGE, YarnCluster

QUEUES = {
    f"yarn.scheduler.capacity.{name}": value
    for name, value in {
        "root.queues": "default,data",
        "root.default.capacity": 50,
        "root.data.capacity": 50,
        "root.data.queues": "etl",
        "root.data.etl.capacity": 100,
        "root.data.etl.default-application-priority": 5,
    }.items()
}
# Hadoop's defaults disable node labels and priorities, which the test covers.
SITE_SETTINGS = {
    "capacity": {"yarn.node-labels.enabled": "true", "yarn.cluster.max-application-priority": 10},
    "fair": {"yarn.resourcemanager.scheduler.class": SERVER_PACKAGE + "resourcemanager.scheduler.fair.FairScheduler"},
    "fifo": {"yarn.resourcemanager.scheduler.class": SERVER_PACKAGE + "resourcemanager.scheduler.fifo.FifoScheduler"},
}


def assert_init_and_check_succeed(yarn, directory):
    directory.mkdir()
    run_schedgate("init", "--from", yarn.urls[0], working_directory=directory).check_returncode()
    assert "root.data.etl.capacity" in (directory / "hadoop/capacity-scheduler.xml").read_text()

    result = run_schedgate("check", "--live", "-o", "json", working_directory=directory)
    result.check_returncode()
    report = json.loads(result.stdout)
    reasons = {diagnostic["reason"] for diagnostic in report.get("findings", [])}
    assert not [reason for reason in reasons if reason.startswith(("QUEUE_", "CLUSTER_NOT_READ"))], report


def assert_jobs_finish_and_are_cancelled(gateway, yarn, expected_priority):
    job = gateway.wait_for_state(gateway.submit_job(build_yarn_job("true", 1024, queue="etl")), "SUCCEEDED")
    if expected_priority is not None:
        assert yarn.call_rest("GET", f"/apps/{job['externalId']}")["app"]["priority"] == expected_priority

    job = gateway.wait_for_state(gateway.submit_job(build_yarn_job("sleep 600", 1024)), "RUNNING")
    gateway.call("JobService/CancelJob", id=job["id"])
    gateway.wait_for_state(job["id"], "CANCELLED")
    assert yarn.call_rest("GET", f"/apps/{job['externalId']}")["app"]["state"] == "KILLED"


def assert_submitter_receives_a_valid_queue(gateway, yarn):
    """`run` passes the lease's queue to spark-submit."""
    stage = {"instances": 1, "resources_text": "memory=1g, vcores=1"}
    job_id = gateway.submit_job({"name": "spark", "user": "alice", "queue": "etl", "stages": [stage], "submitter": {}})
    gateway.wait_for_state(job_id, "ASSIGNED")
    [lease] = gateway.call("LeaseService/LeaseJobs", job_id=job_id, request_id=job_id)["leases"]

    app_id = yarn.submit_external_app("sleep 600", "alice", 1024, [lease["tag"]], lease["clusterQueue"])

    job = gateway.wait_for_state(job_id, "RUNNING")
    assert job["externalId"] == app_id
    assert "was placed" not in job.get("message", "")
    yarn.kill_all_apps()


def assert_external_usage_has_its_queue(gateway, yarn, cluster_queue):
    yarn.submit_external_app("sleep 600", "bob", 1024, queue=cluster_queue)

    def get_usage_mb():
        usage = gateway.call("QueueService/GetUserLimit", user="bob", queue="root.data.etl").get("used", {})
        return int(usage.get("memoryMb", 0))

    assert wait_until(get_usage_mb, f"the usage in {cluster_queue}") == 1024


def assert_label_has_capacity_and_usage(gateway, yarn):
    """Labels the only node, on which an unlabelled container runs."""
    yarn.call_rest("POST", "/add-node-labels", {"nodeLabelInfo": [{"name": "CORE", "exclusivity": "false"}]})
    [node] = yarn.call_rest("GET", "/nodes")["nodes"]["node"]
    yarn.call_rest("POST", f"/nodes/{node['id']}/replace-labels?labels=CORE")

    def list_partitions():
        return [
            (
                partition.get("partition", ""),
                int(partition["capacity"].get("memoryMb", 0)),
                int(partition["outsideUse"].get("memoryMb", 0)),
                partition.get("nonExclusive", False),
            )
            for partition in gateway.get_cluster(yarn.name)["partitions"]
        ]

    expected = [("", 0, 0, False), ("CORE", 8192, 1024, True)]
    wait_until(lambda: list_partitions() == expected, lambda: f"{list_partitions()} to be {expected}")


@pytest.mark.parametrize(
    ("version", "scheduler", "external_queue"),
    [
        ("2.10.2", "capacity", "etl"),
        ("3.1.1", "capacity", "etl"),
        ("3.3.6", "capacity", "etl"),
        ("3.4.2", "capacity", "etl"),
        ("3.5.0", "capacity", "root.data.etl"),
        ("2.10.2", "fair", "root.data.etl"),
        ("3.4.2", "fair", "data.etl"),
        ("3.3.6", "fifo", "root.data.etl"),
    ],
)
def test_gateway_works_on_stock_cluster(start_gateway, tmp_path, version, scheduler, external_queue):
    options = {"queues": QUEUES, "site": SITE_SETTINGS[scheduler], "memory_mb": 8192, "version": version}
    with YarnCluster(tmp_path / "yarn", "stock", stock=True, **options) as yarn:
        gateway = start_gateway([yarn.build_settings()], queues=QUEUES)
        assert gateway.get_memory_mb(yarn.name, "capacity") == 8192
        if scheduler == "capacity":
            assert_init_and_check_succeed(yarn, tmp_path / "init")

        assert_jobs_finish_and_are_cancelled(gateway, yarn, expected_priority=5 if scheduler == "capacity" else None)
        assert_submitter_receives_a_valid_queue(gateway, yarn)
        assert_external_usage_has_its_queue(gateway, yarn, external_queue)

        if scheduler == "capacity":
            assert_label_has_capacity_and_usage(gateway, yarn)
        elif scheduler == "fair":
            root = yarn.call_rest("GET", "/scheduler")["scheduler"]["schedulerInfo"]["rootQueue"]
            assert {queue["queueName"] for queue in root["childQueues"]["queue"]} == {"root.default", "root.data"}
