"""A real control plane runs exactly what a job's definition specifies, and the job reports the result or the cause."""

import base64

import pytest
import tomli_w

from jobs import ExecutionLog, build_container_job
from kubernetes_cluster import POD_SECURITY_LABEL
from kubernetes_webhook import emulate_kueue
from support import wait_until

SPECIAL_CHARACTERS = "a \"b\"  'c' $(HOSTNAME) $(SCHEDGATE_JOB_ID) $$ $$$ $$(A) $( `false` \\n %s é☃\n\ttwo\r\n$"


@pytest.fixture
def namespace(kubernetes):
    return kubernetes.create_namespace({POD_SECURITY_LABEL: "restricted"})


@pytest.fixture
def gateway(start_gateway, kubernetes, namespace):
    return start_gateway([kubernetes.build_settings({"root": namespace})])


def wait_for_diagnostics(gateway, job_id, expected_text):
    wait_until(
        lambda: expected_text in gateway.get_job(job_id).get("diagnostics", ""),
        lambda: f"{expected_text!r} in {gateway.get_job(job_id)}",
    )


def wait_for_output(gateway, job_id):
    return base64.b64decode(
        wait_until(lambda: gateway.call("JobService/GetJobOutput", id=job_id).get("output"), f"the output of {job_id}")
    )


def create_pod_quota(kubernetes, namespace, pod_count):
    path = f"/api/v1/namespaces/{namespace}/resourcequotas"
    kubernetes.api.call("POST", path, {"metadata": {"name": "quota"}, "spec": {"hard": {"pods": str(pod_count)}}})
    wait_until(lambda: kubernetes.api.call("GET", f"{path}/quota")["status"].get("used"), "the quota's status")
    return f"{path}/quota"


def test_text_and_instance_indexes_reach_containers_unchanged(gateway, kubernetes, namespace, tmp_path):
    script = f'printf %s "$1" >{tmp_path}/argument; printf %s "$TEXT" >{tmp_path}/variable; echo "$SCHEDGATE_JOB_ID"'
    launch = {"command": ["sh", "-c", script, "sh", SPECIAL_CHARACTERS], "environment": {"TEXT": SPECIAL_CHARACTERS}}
    text_job_id = gateway.submit_job(build_container_job("", container=launch, name='the "café" job'))
    command = f"echo $SCHEDGATE_INSTANCE_INDEX/$SCHEDGATE_INSTANCE_COUNT >>{tmp_path}/instances"
    indexed_job_id = gateway.submit_job(build_container_job(command, 256, instances=3))

    text_job = gateway.wait_for_state(text_job_id, "SUCCEEDED")
    assert (tmp_path / "argument").read_bytes() == (tmp_path / "variable").read_bytes() == SPECIAL_CHARACTERS.encode()
    assert text_job["externalId"] == f"{namespace}/schedgate-{text_job_id}"
    assert wait_for_output(gateway, text_job_id) == f"{text_job_id}\n".encode()

    assert gateway.wait_for_state(indexed_job_id, "SUCCEEDED")["charge"]["memoryMb"] == "768"
    assert sorted((tmp_path / "instances").read_text().split()) == ["0/3", "1/3", "2/3"]
    pods = [pod for pod in kubernetes.list_pods() if indexed_job_id in pod["metadata"]["name"]]
    requests = [pod["spec"]["containers"][0]["resources"]["requests"] for pod in pods]
    assert requests == [{"cpu": "1", "memory": "256Mi"}] * 3


def test_failure_reports_exit_code_and_is_retried_only_by_policy(gateway, tmp_path):
    failing_job_id = gateway.submit_job(build_container_job(f"echo ran >>{tmp_path}/failing; echo failure >&2; exit 3"))
    command = f"echo $SCHEDGATE_ATTEMPT >>{tmp_path}/retried; [ $SCHEDGATE_ATTEMPT = 2 ]"
    retried_job_id = gateway.submit_job(build_container_job(command, retry={"max_attempts": 3}))
    overrunning_job_id = gateway.submit_job(build_container_job("exec sleep 600", max_runtime="1s"))

    failed_job = gateway.wait_for_state(failing_job_id, "FAILED")
    assert (failed_job["exitCode"], failed_job["endReason"]) == (3, "END_REASON_EXITED")
    assert wait_for_output(gateway, failing_job_id) == b"failure\n"
    assert gateway.wait_for_state(retried_job_id, "SUCCEEDED")["attempt"] == 2
    assert gateway.wait_for_state(overrunning_job_id, "FAILED")["endReason"] == "END_REASON_MAX_RUNTIME"
    assert (tmp_path / "failing").read_text() == "ran\n"
    assert (tmp_path / "retried").read_text() == "1\n2\n"


def test_job_that_cannot_start_shows_cause_and_is_rerouted_only_if_it_never_ran(start_gateway, kubernetes, tmp_path):
    # Each of these is a cluster of the gateway, with a namespace of its own.
    namespaces = {name: kubernetes.create_namespace() for name in ("full", "unschedulable", "unpullable", "working")}
    clusters = {name: kubernetes.build_settings({"root": namespaces[name]}, id=name) for name in namespaces}
    create_pod_quota(kubernetes, namespaces["full"], 0)
    # The gateway does not evaluate pod affinity, so only the scheduler detects that no node satisfies it.
    (tmp_path / "pod.yaml").write_text(
        "spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "
        "[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: absent}}}]}}}"
    )
    clusters["unschedulable"]["pod_settings"] = {namespaces["unschedulable"]: {"template": str(tmp_path / "pod.yaml")}}
    gateway = start_gateway(list(clusters.values()))
    weights = {"router": {"full": 3, "working": 2, "unschedulable": 1, "unpullable": 1}}
    gateway.call("PolicyService/SetPolicy", policy={"queue": "root", "type": "priority", "weights": weights})

    log = ExecutionLog(tmp_path)
    failures = [
        ("full", {}, "exceeded quota", "REJECTED_BY_CLUSTER"),
        ("unschedulable", {}, "pod affinity", "REJECTED_BY_CLUSTER"),
        ("unpullable", {"image": "registry.invalid/a"}, "ImagePullBackOff", "START_FAILED"),
    ]
    rerouted_job_id = gateway.submit_job(log.build_container_job())
    job_ids = [
        gateway.submit_job(log.build_container_job(cluster=name, container=launch)) for name, launch, *_ in failures
    ]
    wait_for_diagnostics(gateway, rerouted_job_id, "exceeded quota")
    for job_id, (name, _, expected_cause, _) in zip(job_ids, failures, strict=True):
        wait_for_diagnostics(gateway, job_id, expected_cause)
        clusters[name]["start_timeout"] = "1s"

    # The timeout is short only now, so that it cannot expire before the cluster reports the cause.
    gateway.kill()
    (gateway.directory / "schedgate.toml").write_text(tomli_w.dumps({"clusters": list(clusters.values())}))
    gateway.start()

    for job_id, (_, _, expected_cause, expected_reason) in zip(job_ids, failures, strict=True):
        job = gateway.wait_for_state(job_id, "FAILED")
        assert expected_cause in job["diagnostics"], job
        assert job["endReason"] == f"END_REASON_{expected_reason}", job
    log.assert_each_succeeds_once(gateway, [rerouted_job_id])
    assert gateway.get_job(rerouted_job_id)["cluster"] == "working"


def test_job_shows_quota_rejection_and_runs_once_quota_is_removed(gateway, kubernetes, namespace, tmp_path):
    quota_path = create_pod_quota(kubernetes, namespace, 0)
    log = ExecutionLog(tmp_path)
    job_id = gateway.submit_job(log.build_container_job())
    wait_for_diagnostics(gateway, job_id, "exceeded quota")
    assert gateway.get_job(job_id)["state"] == "SUBMITTED"

    kubernetes.api.call("DELETE", quota_path)
    log.assert_each_succeeds_once(gateway, [job_id])


def test_namespace_that_kueue_manages_is_rejected(start_gateway, kubernetes, namespace, tmp_path):
    with emulate_kueue(kubernetes, namespace):
        gateway = start_gateway([kubernetes.build_settings({"root": namespace})])
        job = gateway.wait_for_state(gateway.submit_job(build_container_job("true")), "FAILED")

    assert "Kueue" in job["message"]
    assert kubernetes.list_jobs() == []


def test_external_pods_are_counted_and_delay_jobs(start_gateway, kubernetes, tmp_path):
    namespace = kubernetes.create_namespace()
    gateway = start_gateway([kubernetes.build_settings({"root.default": namespace})])
    pod_path = kubernetes.create_external_pod(namespace, {"memory": "3Gi"})
    kubernetes.create_external_pod(kubernetes.create_unbound_namespace(), {"memory": "512Mi"})
    wait_until(lambda: gateway.get_memory_mb("k8s", "outsideUse") == 3584, "both pods to be counted")
    queues = {queue["path"]: queue for queue in gateway.call("QueueService/ListQueues")["queues"]}
    assert queues["root.default"]["partitions"][0]["used"]["memoryMb"] == "3072"

    log = ExecutionLog(tmp_path)
    job_id = gateway.submit_job(log.build_container_job(memory_mb=1024))
    log.wait_for_start(small_job_id := gateway.submit_job(log.build_container_job(user="bob")))
    assert gateway.get_job(job_id)["state"] == "QUEUED"

    kubernetes.api.call("DELETE", pod_path)
    log.assert_each_succeeds_once(gateway, [job_id, small_job_id])
    wait_until(lambda: gateway.get_memory_mb("k8s", "outsideUse") == 512, "only the other pod to be counted")
