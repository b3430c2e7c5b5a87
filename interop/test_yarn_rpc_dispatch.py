"""Dispatch by Hadoop RPC to real ResourceManagers."""

import signal

import pytest

from jobs import ExecutionLog, build_yarn_job
from kerberos import AUTH_HEADERS, AUTH_SETTINGS, REALM, Kdc
from support import HOST, wait_until
from yarn import SINGLE_QUEUE_SETTINGS, YarnCluster, build_hadoop_xml, build_scheduler_settings

SMALL_CONTAINER_QUEUES = {**SINGLE_QUEUE_SETTINGS, "yarn.scheduler.minimum-allocation-mb": 128}


def test_container_receives_gpus_label_priority_and_local_resource(start_gateway, tmp_path):
    site = {"yarn.cluster.max-application-priority": 10, "yarn.nodemanager.resource-type.yarn.io/gpu": 4}
    queues = build_scheduler_settings(
        {
            "root.queues": "default",
            "root.default.capacity": 100,
            "root.accessible-node-labels.fast.capacity": 100,
            "root.default.accessible-node-labels.fast.capacity": 100,
        }
    )
    yarn = YarnCluster(tmp_path / "gpu", "gpu", queues=queues, site=site)
    for daemon in yarn.node_manager, *yarn.resource_managers:
        resource_types = build_hadoop_xml({"yarn.resource-types": "yarn.io/gpu"})
        (daemon.config_directory / "resource-types.xml").write_text(resource_types)

    input_file = tmp_path / "input file"
    input_file.write_text("localized")
    input_stat = input_file.stat()
    resource = {
        "name": "input",
        "url": input_file.as_uri(),
        "size": input_stat.st_size,
        "timestamp": input_stat.st_mtime_ns // 10**6,
    }
    command = f"cp input {tmp_path}/copy.tmp && mv {tmp_path}/copy.tmp {tmp_path}/copy && sleep 600"
    job = build_yarn_job(command, yarn={"local_resources": [resource]}, partition="fast", priority=7)
    job["stages"][0]["resources"]["custom"] = {"yarn.io/gpu": 2}

    with yarn:
        yarn.call_rest("POST", "/add-node-labels", {"nodeLabelInfo": [{"name": "fast"}]})
        [node] = yarn.call_rest("GET", "/nodes")["nodes"]["node"]
        yarn.call_rest("POST", f"/nodes/{node['id']}/replace-labels?labels=fast")
        wait_until(lambda: yarn.call_rest("GET", "/metrics")["clusterMetrics"]["totalMB"] == 0, "the node's label")
        gateway = start_gateway([yarn.build_rpc_settings()], queues=queues)

        job_id = gateway.submit_job(job)
        app_id = gateway.wait_for_state(job_id, "RUNNING")["externalId"]
        wait_until((tmp_path / "copy").exists, "the command to start")

        assert (tmp_path / "copy").read_text() == "localized"
        app = yarn.call_rest("GET", f"/apps/{app_id}")["app"]
        assert (app["amNodeLabelExpression"], app["priority"]) == ("fast", 7)
        [node] = yarn.call_rest("GET", "/nodes")["nodes"]["node"]
        used = node["usedResource"]["resourceInformations"]["resourceInformation"]
        assert {entry["name"]: entry["value"] for entry in used}["yarn.io/gpu"] == 2
        gateway.call("JobService/CancelJob", id=job_id)
        gateway.wait_for_state(job_id, "CANCELLED")


def test_jobs_run_once_across_suspended_and_killed_resource_manager(start_gateway, east, tmp_path):
    executions = ExecutionLog(tmp_path)
    # The long interval prevents a poll from detecting the suspension before a submission is sent.
    cluster = east.build_rpc_settings(request_timeout="3s", poll_interval="1s")
    gateway = start_gateway([cluster], queues=SMALL_CONTAINER_QUEUES)
    manager = east.resource_managers[0]
    job_ids = [gateway.submit_job(executions.build_job())]
    gateway.wait_for_state(job_ids[0], "RUNNING")

    manager.send_signal(signal.SIGSTOP)
    try:
        job_ids += [gateway.submit_job(executions.build_job()) for _ in range(3)]
        wait_until(lambda: gateway.get_cluster("east")["state"] == "CLUSTER_STATE_UNREACHABLE", "a failed poll")
    finally:
        manager.send_signal(signal.SIGCONT)
    executions.wait_for_start(*job_ids)
    for job_id in job_ids:
        gateway.wait_for_state(job_id, "RUNNING")

    # These submissions reach the socket of a process that never reads them.
    manager.send_signal(signal.SIGSTOP)
    try:
        job_ids += [gateway.submit_job(executions.build_job()) for _ in range(3)]
        wait_until(
            lambda: (
                gateway.get_job(job_ids[-1]).get("externalId")
                or gateway.get_cluster("east")["state"] == "CLUSTER_STATE_UNREACHABLE"
            ),
            "the dispatch",
        )
    finally:
        manager.kill()
    east.start()

    executions.wait_for_start(*job_ids)
    executions.assert_each_succeeds_once(gateway, job_ids)


def test_rejection_has_the_resource_managers_cause(start_gateway, east):
    gateway = start_gateway([east.build_rpc_settings(capacity="memory=64g, vcores=64")])

    job = gateway.wait_for_state(gateway.submit_job(build_yarn_job("true", memory_mb=8192)), "FAILED")

    assert "InvalidResourceRequestException" in job["diagnostics"]


def test_wrong_rpc_address_is_reported_and_receives_no_job(start_gateway, east, west):
    for address, expected_cause in [
        (west.rpc_addresses[0], "belongs to another cluster"),
        (west.scheduler_addresses[0], "SIMPLE authentication is not enabled"),
        (west.urls[0].removeprefix("http://"), "no RPC connection"),
    ]:
        gateway = start_gateway([east.build_rpc_settings(rpc_addresses=[address])])
        job_id = gateway.submit_job(build_yarn_job("true"))

        def get_message(gateway=gateway):
            return gateway.get_cluster("east").get("message", "")

        wait_until(lambda cause=expected_cause: cause in get_message(), get_message)
        assert gateway.get_job(job_id)["state"] == "QUEUED"
        gateway.kill()


@pytest.mark.cargo
@pytest.mark.parametrize(
    "protection",
    [
        "integrity",
        pytest.param("authentication", marks=pytest.mark.on_demand),
        pytest.param("privacy", marks=pytest.mark.on_demand),
    ],
)
def test_kerberos_impersonates_only_allowed_users(start_gateway, installed_binary, tmp_path, protection):
    with Kdc(tmp_path / "kdc") as kdc:
        kdc.add_principal("schedgate", "schedgate")
        site = {**kdc.build_cluster_site(), "hadoop.rpc.protection": protection}
        with YarnCluster(tmp_path / "secure", "secure", site=site, jvm_options=[kdc.jvm_option]) as yarn:
            cluster = yarn.build_rpc_settings(
                urls=[yarn.urls[0].replace(HOST, "localhost")], kerberos_principal=f"schedgate@{REALM}"
            )
            gateway = start_gateway(
                [cluster],
                environment={**kdc.build_gateway_environment(), "HADOOP_PROXY_USER": "carol"},
                binary=installed_binary,
                settings={"auth": AUTH_SETTINGS},
                headers=AUTH_HEADERS,
            )

            rejected_job_id = gateway.submit_job(build_yarn_job("true", user="carol"))
            # The padding makes the request longer than one SASL frame.
            job_id = gateway.submit_job(build_yarn_job(f'printf %s "$USER" >{tmp_path}/user #{"x" * 40_000}'))

            gateway.wait_for_state(job_id, "SUCCEEDED")
            assert (tmp_path / "user").read_text() == "alice"
            assert (
                "not allowed to impersonate carol" in gateway.wait_for_state(rejected_job_id, "FAILED")["diagnostics"]
            )
