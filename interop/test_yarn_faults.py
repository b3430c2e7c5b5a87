"""Injects faults into real YARN clusters: no job is executed twice or lost, and no quota leaks."""

import functools
import signal

import pytest

from http_proxy import HttpFaultProxy
from jobs import ExecutionLog
from support import wait_until
from yarn import SINGLE_QUEUE_SETTINGS, UNFINISHED_STATES, YarnCluster, build_scheduler_settings


@pytest.fixture
def start_gateway(start_gateway):
    """Configures each gateway with the clusters' minimum allocation."""
    return functools.partial(
        start_gateway, queues={**SINGLE_QUEUE_SETTINGS, "yarn.scheduler.minimum-allocation-mb": 128}
    )


@pytest.fixture
def executions(tmp_path):
    return ExecutionLog(tmp_path)


@pytest.fixture
def proxy(east):
    with HttpFaultProxy(east.urls[0]) as proxy:
        yield proxy


def test_suspended_resource_manager_delays_only_its_own_jobs(start_gateway, east, west, executions):
    gateway = start_gateway(
        [east.build_settings(request_timeout="3s"), west.build_settings()], settings={"heartbeat_interval": "2s"}
    )
    running_job_id = gateway.submit_job(executions.build_job(cluster="east"))
    gateway.wait_for_state(running_job_id, "RUNNING")

    east.resource_managers[0].send_signal(signal.SIGSTOP)
    try:
        delayed_job_ids = [gateway.submit_job(executions.build_job()) for _ in range(8)]
        delayed_job_ids += [gateway.submit_job(executions.build_job(cluster="east")) for _ in range(3)]
        west_job_id = gateway.submit_job(executions.build_job(cluster="west"))
        gateway.wait_for_state(west_job_id, "RUNNING")
        wait_until(
            lambda: gateway.get_cluster("east")["state"] == "CLUSTER_STATE_UNREACHABLE", "east to be unreachable"
        )
        assert gateway.get_job(running_job_id)["state"] == "RUNNING"
    finally:
        east.resource_managers[0].send_signal(signal.SIGCONT)
    executions.assert_each_succeeds_once(gateway, [running_job_id, west_job_id, *delayed_job_ids])


def test_jobs_run_once_across_resource_manager_restart(start_gateway, east, west, executions):
    gateway = start_gateway([east.build_settings(), west.build_settings()])
    job_ids = [gateway.submit_job(executions.build_job(cluster="east"))]
    gateway.wait_for_state(job_ids[0], "RUNNING")

    # YARN never starts a container whose launch was in progress when the ResourceManager was killed.
    east.node_manager.send_signal(signal.SIGSTOP)
    batch = [{"job": executions.build_job(cluster="east")} for _ in range(6)]
    job_ids += [result["job"]["id"] for result in gateway.call("JobService/SubmitJobs", requests=batch)["results"]]
    wait_until(lambda: gateway.get_job(job_ids[1]).get("externalId"), "dispatch of the batch to begin")

    east.resource_managers[0].kill()
    east.node_manager.send_signal(signal.SIGCONT)
    job_ids += [gateway.submit_job(executions.build_job()) for _ in range(4)]
    east.start()
    executions.wait_for_start(*job_ids)
    executions.assert_each_succeeds_once(gateway, job_ids)


def test_jobs_run_once_across_resource_manager_failover(start_gateway, west, executions, tmp_path):
    with YarnCluster(tmp_path / "ha", "ha", standby=True) as ha_cluster:
        gateway = start_gateway([ha_cluster.build_settings(urls=ha_cluster.urls[::-1]), west.build_settings()])
        job_ids = [gateway.submit_job(executions.build_job(cluster="ha")) for _ in range(2)]
        executions.wait_for_start(*job_ids)
        ha_cluster.node_manager.send_signal(signal.SIGSTOP)  # so that the failover interrupts no container launch
        job_ids += [gateway.submit_job(executions.build_job(cluster="ha")) for _ in range(2)]

        ha_cluster.resource_managers[0].kill()
        ha_cluster.node_manager.send_signal(signal.SIGCONT)
        job_ids += [gateway.submit_job(executions.build_job(cluster=cluster)) for cluster in ("ha", "west")]
        executions.wait_for_start(*job_ids)
        assert ha_cluster.call_rest("GET", "/info", manager_index=1)["clusterInfo"]["haState"] == "ACTIVE"
        executions.assert_each_succeeds_once(gateway, job_ids)


def test_job_runs_once_if_gateway_is_killed_before_dispatch(start_gateway, east, west, proxy, executions):
    gateway = start_gateway([east.build_settings(urls=[proxy.url]), west.build_settings()])
    proxy.block_next_submission("request")
    job_id = gateway.submit_job(executions.build_job(cluster="east"))
    proxy.wait_until_blocked()
    stored_app_id = gateway.get_job(job_id)["externalId"]

    gateway.kill()
    proxy.resume_traffic()
    gateway.start()
    assert gateway.wait_for_state(job_id, "RUNNING")["externalId"] == stored_app_id
    proxy.unblock_submission()
    executions.assert_each_succeeds_once(gateway, [job_id])
    assert [app["id"] for app in east.list_apps(f"applicationTags=schedgate-{job_id}")] == [stored_app_id]


def test_job_runs_once_if_gateway_is_killed_before_recording_dispatch(start_gateway, east, west, proxy, executions):
    gateway = start_gateway([east.build_settings(urls=[proxy.url]), west.build_settings()])
    proxy.block_next_submission("response")
    job_id = gateway.submit_job(executions.build_job(cluster="east"))
    proxy.wait_until_blocked()
    assert gateway.get_job(job_id)["state"] == "ASSIGNED"

    gateway.kill()
    executions.finish_jobs()
    wait_until(
        lambda: east.list_apps(f"applicationTags=schedgate-{job_id}&states=FAILED"),
        "the job to finish while the gateway is down",
    )
    proxy.resume_traffic()
    gateway.start()
    executions.assert_each_succeeds_once(gateway, [job_id])


def test_job_evicted_from_resource_manager_is_not_dispatched_again(start_gateway, executions, tmp_path):
    site = {"yarn.resourcemanager.max-completed-applications": 3}
    with YarnCluster(tmp_path / "evicting", "evicting", site=site) as yarn, HttpFaultProxy(yarn.urls[0]) as proxy:
        gateway = start_gateway([yarn.build_settings(urls=[proxy.url])])
        proxy.block_next_submission("response")
        job_id = gateway.submit_job(executions.build_job())
        executions.wait_for_start(job_id)

        gateway.kill()
        executions.finish_jobs()
        wait_until(
            lambda: yarn.list_apps(f"applicationTags=schedgate-{job_id}&states=FAILED"),
            "the job to finish while the gateway is down",
        )
        for index in range(3):
            yarn.call_rest(
                "POST", "/apps", {"application-id": f"application_1_{index}", "unmanaged-AM": True, "queue": "no"}
            )
        wait_until(
            lambda: not yarn.list_apps(f"applicationTags=schedgate-{job_id}"),
            "the job to be evicted from the ResourceManager",
        )
        proxy.resume_traffic()
        gateway.start()
        gateway.wait_for_state(job_id, "LOST")
        assert executions.read_job_ids() == [job_id]
        assert gateway.get_memory_mb("evicting", "charged") == 0


def test_submission_that_arrives_after_cancel_is_fenced(start_gateway, east, west, proxy, executions):
    gateway = start_gateway([east.build_settings(urls=[proxy.url], request_timeout="3s"), west.build_settings()])
    proxy.block_next_submission("request")
    job_id = gateway.submit_job(executions.build_job(cluster="east"))
    proxy.wait_until_blocked()
    gateway.call("JobService/CancelJob", id=job_id)
    assert gateway.get_memory_mb("east", "charged") == 128, "the request may still arrive"

    proxy.resume_traffic()
    fencing_app_id = gateway.wait_for_state(job_id, "CANCELLED")["externalId"]
    proxy.unblock_submission()
    assert east.call_rest("GET", f"/apps/{fencing_app_id}")["app"]["applicationType"] == "schedgate-spent"
    executions.assert_each_succeeds_once(gateway, [gateway.submit_job(executions.build_job(cluster="east"))])


def test_cancel_kills_job_whose_dispatch_response_was_dropped(start_gateway, east, west, proxy, executions):
    gateway = start_gateway([east.build_settings(urls=[proxy.url], request_timeout="3s"), west.build_settings()])
    proxy.block_next_submission("response")
    job_id = gateway.submit_job(executions.build_job(cluster="east"))
    executions.wait_for_start(job_id)
    gateway.call("JobService/CancelJob", id=job_id, reason="no longer needed")

    proxy.resume_traffic()
    gateway.wait_for_state(job_id, "CANCELLED")
    [app] = east.list_apps(f"applicationTags=schedgate-{job_id}")
    assert app["state"] == "KILLED"
    assert "no longer needed" in app["diagnostics"]
    assert executions.read_job_ids() == [job_id]
    assert gateway.get_memory_mb("east", "charged") == 0


def test_user_limit_applies_across_clusters(start_gateway, east, west, executions):
    queues = {"root.queues": "default", "root.default.capacity": 100, "root.default.user-limit-factor": 0.2}
    gateway = start_gateway([east.build_settings(), west.build_settings()], queues=build_scheduler_settings(queues))
    limit = int(gateway.call("QueueService/GetUserLimit", queue="root.default", user="alice")["limit"]["memoryMb"])
    admitted_count = limit // 1024 + 1  # as in YARN, the last container may exceed the limit
    assert 2 <= admitted_count < 6
    alice_job_ids = [
        gateway.submit_job(executions.build_job(memory_mb=1024, cluster=("east", "west")[index % 2]))
        for index in range(6)
    ]
    bob_job_id = gateway.submit_job(executions.build_job(user="bob"))

    executions.wait_for_start(*alice_job_ids[:admitted_count], bob_job_id)
    allocated_mb = [
        sum(app["allocatedMB"] for app in yarn.list_apps(f"user=alice&states={UNFINISHED_STATES}"))
        for yarn in (east, west)
    ]
    assert sum(allocated_mb) == admitted_count * 1024
    assert min(allocated_mb) > 0
    assert {gateway.get_job(job_id)["state"] for job_id in alice_job_ids[admitted_count:]} == {"QUEUED"}
    executions.assert_each_succeeds_once(gateway, [*alice_job_ids, bob_job_id])
