"""The migration of docs/kubernetes.md: one user limit applies across a real YARN cluster and Kubernetes."""

import tomllib

from jobs import ExecutionLog
from support import run_schedgate
from yarn import build_hadoop_xml


def test_user_limit_spans_yarn_and_kubernetes(start_gateway, east, kubernetes, tmp_path):
    sources = [f"--from=east={east.urls[0]}", f"--from-kubeconfig=k8s={kubernetes.gateway_kubeconfig}"]
    assert run_schedgate("init", tmp_path, *sources, f"--namespace={kubernetes.create_namespace()}").returncode == 0
    assert run_schedgate("check", "--live", working_directory=tmp_path).returncode == 0

    # The fleet has 8,192 MiB, of which a user may use a quarter.
    queue_file = tmp_path / "limit.xml"
    queue_file.write_text(build_hadoop_xml({"yarn.scheduler.capacity.root.default.user-limit-factor": 0.25}))
    clusters = tomllib.loads((tmp_path / "schedgate.toml").read_text())["clusters"]
    gateway = start_gateway(clusters, settings={"hadoop_conf": [str(tmp_path / "hadoop"), str(queue_file)]})
    import_arguments = ["policy", "import", "--type", "weighted-home", tmp_path / "federation-weights.xml"]
    assert run_schedgate(*import_arguments, "--server", gateway.address).returncode == 0

    log = ExecutionLog(tmp_path)
    yarn_job_id = gateway.submit_job(log.build_job(memory_mb=1280))
    container_job_id = gateway.submit_job(log.build_container_job(memory_mb=1280))
    log.wait_for_start(yarn_job_id, container_job_id)
    limit = gateway.call("QueueService/GetUserLimit", queue="root.default", user="alice")
    assert (limit["used"]["memoryMb"], limit["limit"]["memoryMb"]) == ("2560", "2048")

    # Either cluster has capacity for these, and on either alone alice is within her limit.
    blocked_job_ids = [gateway.submit_job(log.build_job()), gateway.submit_job(log.build_container_job())]
    other_job_id = gateway.submit_job(log.build_container_job(user="bob"))
    log.wait_for_start(other_job_id)
    assert [gateway.get_job(job_id)["state"] for job_id in blocked_job_ids] == ["QUEUED", "QUEUED"]

    gateway.call("JobService/CancelJob", id=yarn_job_id)
    log.wait_for_start(*blocked_job_ids)
    log.finish_jobs()
    succeeding_job_ids = [container_job_id, other_job_id, *blocked_job_ids]
    for job_id in succeeding_job_ids:
        gateway.wait_for_state(job_id, "SUCCEEDED")
    assert log.read_job_ids() == sorted([yarn_job_id, *succeeding_job_ids])
    assert gateway.get_memory_mb("east", "charged") == gateway.get_memory_mb("k8s", "charged") == 0
