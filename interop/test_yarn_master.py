"""On a real YARN cluster with `master_binary`, a shell command runs under the gateway's ApplicationMaster."""

import base64
import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest

from jobs import ExecutionLog, build_yarn_job
from support import wait_until
from yarn import YarnCluster

EXPIRY_SECONDS = 10


def build_master_settings(cluster, master_binary=None):
    return cluster.build_settings(
        master_binary=master_binary or os.environ["SCHEDGATE_BINARY"], scheduler_addresses=cluster.scheduler_addresses
    )


def get_app(cluster, job):
    return cluster.call_rest("GET", f"/apps/{job['externalId']}")["app"]


def read_output(gateway, job_id):
    return base64.b64decode(gateway.call("JobService/GetJobOutput", id=job_id).get("output", ""))


def start_blocked_job(gateway, cluster, executions):
    """Returns a job that has no max_runtime, once its command has started and YARN reports it as RUNNING."""
    definition = executions.build_job(max_runtime=None)
    definition["yarn"]["command"] += "; echo finished"
    job_id = gateway.submit_job(definition)
    executions.wait_for_start(job_id)
    job = gateway.wait_for_state(job_id, "RUNNING")
    wait_until(lambda: get_app(cluster, job)["state"] == "RUNNING", "YARN to report RUNNING")
    return job


def test_job_and_yarn_report_result_and_only_job_has_output(start_gateway, east):
    gateway = start_gateway([build_master_settings(east)])
    cases = [
        ("echo secret", "SUCCEEDED", 0, b"secret\n"),
        (r"echo secret >&2; printf '\377'; exit 3", "FAILED", 3, b"secret\n\xff"),
        ("seq 100000; exit 1", "FAILED", 1, "".join(f"{n}\n" for n in range(1, 100_001)).encode()[-16384:]),
    ]
    job_ids = [gateway.submit_job(build_yarn_job(command)) for command, *_ in cases]

    for job_id, (command, expected_state, expected_exit_code, expected_output) in zip(job_ids, cases, strict=True):
        job = gateway.wait_for_state(job_id, expected_state)
        assert job["exitCode"] == expected_exit_code, command
        assert read_output(gateway, job_id) == expected_output, command
        app = get_app(east, job)
        assert (app["state"], app["finalStatus"]) == ("FINISHED", expected_state), command
        assert "secret" not in app["diagnostics"]


def test_cancellation_kills_every_process(start_gateway, east, tmp_path):
    gateway = start_gateway([build_master_settings(east)])
    pid_file = tmp_path / "pids"
    command = f"trap '' TERM; setsid sleep 600 & echo $$ $! >{pid_file}; wait"
    job_id = gateway.submit_job(build_yarn_job(command))
    pids = wait_until(lambda: pid_file.exists() and pid_file.read_text().split(), "the command to start")

    gateway.call("JobService/CancelJob", id=job_id)

    assert get_app(east, gateway.wait_for_state(job_id, "CANCELLED"))["state"] == "KILLED"
    wait_until(lambda: not any(Path("/proc", pid).exists() for pid in pids), f"the processes {pids} to exit")


def test_missing_binary_is_a_start_failure(start_gateway, east, tmp_path):
    gateway = start_gateway([build_master_settings(east, str(tmp_path / "missing"))])

    job = gateway.wait_for_state(gateway.submit_job(build_yarn_job("true")), "FAILED")

    assert job["endReason"] == "END_REASON_START_FAILED", job
    assert "missing: No such file or directory" in job["diagnostics"]


@pytest.fixture
def localized_binary():
    """A value of `master_binary`. YARN localizes a public file only if it is world-readable."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        Path(directory).chmod(0o755)
        path = Path(shutil.copy(os.environ["SCHEDGATE_BINARY"], directory))
        path.chmod(0o644)
        yield {"url": path.as_uri(), "size": path.stat().st_size, "timestamp": path.stat().st_mtime_ns // 10**6}


@pytest.mark.on_demand  # a loaded NodeManager can need more than EXPIRY_SECONDS to launch a container
def test_localized_master_outlives_expiry_interval_on_stock_cluster(start_gateway, tmp_path, localized_binary):
    # A stock NodeManager limits virtual memory.
    site = {
        "yarn.am.liveness-monitor.expiry-interval-ms": EXPIRY_SECONDS * 1000,
        "yarn.nodemanager.resource-monitor.interval-ms": 500,
        "hadoop.rpc.protection": "privacy",
    }
    with YarnCluster(tmp_path / "stock", "stock", stock=True, site=site) as cluster:
        gateway = start_gateway([build_master_settings(cluster, localized_binary)])
        # The download counts against the expiry interval, so a job whose result is ignored populates the node's cache.
        warm_up_job_id = gateway.submit_job(build_yarn_job("true"))
        wait_until(lambda: "endTime" in gateway.get_job(warm_up_job_id), "the first job to finish")
        executions = ExecutionLog(tmp_path)
        job = start_blocked_job(gateway, cluster, executions)

        # YARN checks for expiry three times in each interval.
        time.sleep(1.5 * EXPIRY_SECONDS)

        executions.assert_each_succeeds_once(gateway, [job["id"]])
        assert get_app(cluster, job)["finalStatus"] == "SUCCEEDED"


def test_command_runs_once_across_resource_manager_restart(start_gateway, east, tmp_path):
    gateway = start_gateway([build_master_settings(east)])
    executions = ExecutionLog(tmp_path)
    job = start_blocked_job(gateway, east, executions)

    east.resource_managers[0].kill()
    east.start()

    wait_until(lambda: get_app(east, job)["state"] == "RUNNING", "the master to register again")
    executions.assert_each_succeeds_once(gateway, [job["id"]])
    assert get_app(east, job)["finalStatus"] == "SUCCEEDED"
    assert read_output(gateway, job["id"]) == b"finished\n"
