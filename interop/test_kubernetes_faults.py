"""On a real control plane, no fault causes a duplicate execution, a lost job or a quota leak."""

import json
import signal

import pytest

from jobs import ExecutionLog
from kubernetes_proxy import ApiProxy
from support import wait_until


@pytest.fixture
def log(tmp_path):
    return ExecutionLog(tmp_path)


@pytest.fixture
def proxy(kubernetes):
    with ApiProxy(kubernetes.control_plane) as proxy:
        yield proxy
    assert proxy.forbidden_requests == []


@pytest.fixture
def start_proxied_gateway(start_gateway, kubernetes, proxy, tmp_path):
    def start(**overrides):
        kubeconfig = tmp_path / "kubeconfig"
        kubernetes.control_plane.write_kubeconfig(kubeconfig, kubernetes.gateway_token, url=proxy.url)
        namespaces = {"root": kubernetes.create_namespace()}
        overrides |= {"kubeconfig": str(kubeconfig), "finished_job_ttl": "0s", "poll_interval": "250ms"}
        return start_gateway([kubernetes.build_settings(namespaces, **overrides)])

    return start


@pytest.fixture
def gateway(start_proxied_gateway):
    return start_proxied_gateway()


def list_patched_paths(request):
    operations = json.loads(request.body) if request.method == "PATCH" else []
    return [operation["path"] for operation in operations if operation["op"] != "test"]


def is_create(request):
    return request.method == "POST" and "dryRun" not in request.path


def is_start(request):
    return list_patched_paths(request) == ["/spec/suspend"]


def is_stop(request):
    return "/spec/activeDeadlineSeconds" in list_patched_paths(request)


def is_cleanup(request):
    return "/spec/ttlSecondsAfterFinished" in list_patched_paths(request)


def get_job_path(gateway, job_id):
    namespace, name = gateway.get_job(job_id)["externalId"].split("/")
    return f"/apis/batch/v1/namespaces/{namespace}/jobs/{name}"


def list_live_pods(kubernetes):
    return [pod for pod in kubernetes.list_pods() if pod["status"]["phase"] in ("Pending", "Running")]


def wait_until_idle(gateway, kubernetes):
    """Waits until the cluster has no Job and no live pod, so that no job can run later, and no usage remains."""
    wait_until(
        lambda: not kubernetes.list_jobs() and not list_live_pods(kubernetes),
        lambda: f"the deletion of {kubernetes.list_jobs() + list_live_pods(kubernetes)}",
    )
    wait_until(
        lambda: gateway.get_memory_mb("k8s", "charged") + gateway.get_memory_mb("k8s", "outsideUse") == 0,
        lambda: f"no usage in {gateway.get_cluster('k8s')}",
    )


def submit_blocked_jobs(gateway, proxy, log, predicates):
    """Submits a job for each direction of each of `predicates`, and blocks it there. Returns the ids and breakpoints."""
    job_ids, breakpoints = [], []
    for predicate in predicates:
        for direction in "request", "response":
            breakpoints.append(proxy.add_breakpoint(predicate, direction))
            job_ids.append(gateway.submit_job(log.build_container_job()))
            breakpoints[-1].wait_until_blocked()
    return job_ids, breakpoints


def unblock_all(breakpoints):
    for blocked_breakpoint in breakpoints:
        blocked_breakpoint.unblock()


@pytest.mark.parametrize("is_delivered_late", [False, True], ids=["delivered-before-restart", "delivered-after-finish"])
def test_gateway_killed_at_each_dispatch_step(gateway, kubernetes, proxy, log, is_delivered_late):
    job_ids, breakpoints = submit_blocked_jobs(gateway, proxy, log, [is_start, is_create])
    gateway.kill()
    if not is_delivered_late:
        unblock_all(breakpoints)
    gateway.start()
    log.assert_each_succeeds_once(gateway, job_ids)
    wait_until_idle(gateway, kubernetes)

    # The finished Jobs are deleted, so the API server accepts a late create.
    unblock_all(breakpoints)
    wait_until_idle(gateway, kubernetes)
    assert log.read_job_ids() == sorted(job_ids)


def test_gateway_killed_while_jobs_finish_and_at_cleanup(gateway, kubernetes, proxy, log):
    job_ids = [gateway.submit_job(log.build_container_job()) for _ in range(2)]
    log.wait_for_start(*job_ids)
    gateway.kill()
    log.finish_jobs()
    wait_until(lambda: not list_live_pods(kubernetes), "the pods to finish")

    breakpoints = [proxy.add_breakpoint(is_cleanup, direction) for direction in ("request", "response")]
    gateway.start()
    for cleanup_breakpoint in breakpoints:
        cleanup_breakpoint.wait_until_blocked()
    gateway.kill()
    gateway.start()

    log.assert_each_succeeds_once(gateway, job_ids)
    wait_until_idle(gateway, kubernetes)


def test_gateway_killed_at_each_stop_step(gateway, kubernetes, proxy, log):
    job_ids = [gateway.submit_job(log.build_container_job()) for _ in range(2)]
    log.wait_for_start(*job_ids)
    for job_id, direction in zip(job_ids, ["request", "response"], strict=True):
        stop_breakpoint = proxy.add_breakpoint(is_stop, direction)
        gateway.call("JobService/CancelJob", id=job_id)
        stop_breakpoint.wait_until_blocked()
    gateway.kill()
    gateway.start()

    for job_id in job_ids:
        gateway.wait_for_state(job_id, "CANCELLED")
    assert list_live_pods(kubernetes) == []
    wait_until_idle(gateway, kubernetes)
    assert log.read_job_ids() == sorted(job_ids)


def test_cancel_races_each_dispatch_step(start_proxied_gateway, kubernetes, proxy, log):
    gateway = start_proxied_gateway(request_timeout="3s")
    job_ids, breakpoints = [], []
    for predicate in is_start, is_create:
        for direction in "request", "response":
            breakpoints.append(proxy.add_breakpoint(predicate, direction))
            job_ids.append(gateway.submit_job(log.build_container_job()))
            breakpoints[-1].wait_until_blocked()
            gateway.call("JobService/CancelJob", id=job_ids[-1])

    for job_id in job_ids:
        gateway.wait_for_state(job_id, "CANCELLED")
    assert list_live_pods(kubernetes) == []
    executed_job_ids = log.read_job_ids()

    unblock_all(breakpoints)
    wait_until_idle(gateway, kubernetes)
    assert log.read_job_ids() == executed_job_ids == sorted(set(executed_job_ids))


def test_job_deleted_or_suspended_by_another_client(gateway, kubernetes, log):
    deleted_id, orphaned_id, suspended_id = job_ids = [gateway.submit_job(log.build_container_job()) for _ in range(3)]
    for job_id in job_ids:
        gateway.wait_for_state(job_id, "RUNNING")
    log.wait_for_start(*job_ids)

    kubernetes.api.call("DELETE", get_job_path(gateway, orphaned_id), {"propagationPolicy": "Orphan"})
    kubernetes.api.call("DELETE", get_job_path(gateway, deleted_id), {"propagationPolicy": "Background"})
    kubernetes.api.call("PATCH", get_job_path(gateway, suspended_id), {"spec": {"suspend": True}})
    for job_id in deleted_id, suspended_id:
        assert gateway.wait_for_state(job_id, "FAILED")["endReason"] == "END_REASON_KILLED_ON_CLUSTER"
    # The orphaned pod still runs, so its job retains its quota.
    assert gateway.get_memory_mb("k8s", "charged") == int(gateway.get_job(orphaned_id)["charge"]["memoryMb"])

    log.finish_jobs()
    gateway.wait_for_state(orphaned_id, "SUCCEEDED")
    wait_until_idle(gateway, kubernetes)
    assert log.read_job_ids() == sorted(job_ids)


def test_job_deleted_while_gateway_is_down_is_lost_and_not_retried(gateway, kubernetes, log):
    job_id = gateway.submit_job(log.build_container_job(retry={"max_attempts": 3}))
    log.wait_for_start(job_id)
    job_path = get_job_path(gateway, job_id)
    gateway.kill()
    kubernetes.api.call("DELETE", job_path, {"propagationPolicy": "Background"})
    wait_until(lambda: not kubernetes.list_pods(), "the deletion of the pod")
    gateway.start()

    gateway.wait_for_state(job_id, "LOST")
    wait_until_idle(gateway, kubernetes)
    assert log.read_job_ids() == [job_id]


def test_jobs_run_once_across_suspended_api_server(start_gateway, kubernetes, log):
    namespaces = {"root": kubernetes.create_namespace()}
    cluster = kubernetes.build_settings(namespaces, request_timeout="2s", finished_job_ttl="0s")
    gateway = start_gateway([cluster], settings={"heartbeat_interval": "1s"})
    api_server = kubernetes.control_plane.api_server
    job_ids = [gateway.submit_job(log.build_container_job())]
    log.wait_for_start(*job_ids)

    job_ids += [gateway.submit_job(log.build_container_job()) for _ in range(2)]
    api_server.send_signal(signal.SIGSTOP)
    try:
        job_ids += [gateway.submit_job(log.build_container_job()) for _ in range(2)]
        wait_until(lambda: gateway.get_cluster("k8s")["state"] == "CLUSTER_STATE_UNREACHABLE", "an unreachable cluster")
        assert gateway.get_memory_mb("k8s", "charged") > 0
        log.finish_jobs()
    finally:
        api_server.send_signal(signal.SIGCONT)

    log.assert_each_succeeds_once(gateway, job_ids)
    wait_until_idle(gateway, kubernetes)


def test_restarted_api_server_expires_watches(start_proxied_gateway, kubernetes, proxy, log):
    gateway = start_proxied_gateway(request_timeout="5m")  # so that the gateway itself receives the 410
    pod_path = kubernetes.create_external_pod(kubernetes.create_unbound_namespace(), {"memory": "512Mi"})
    job_ids = [gateway.submit_job(log.build_container_job())]
    gateway.wait_for_state(job_ids[0], "RUNNING")
    wait_until(lambda: gateway.get_memory_mb("k8s", "outsideUse") == 512, "the external pod to be counted")

    # The restart discards the events of these changes.
    with proxy.block_watches():
        kubernetes.api.call("DELETE", pod_path, {"gracePeriodSeconds": 0})
        log.finish_jobs()
        wait_until(lambda: not list_live_pods(kubernetes), "the job's pod to finish")

        job_ids += [gateway.submit_job(log.build_container_job()) for _ in range(2)]
        kubernetes.control_plane.api_server.kill()
        job_ids += [gateway.submit_job(log.build_container_job()) for _ in range(2)]
        kubernetes.control_plane.start()
        wait_until(lambda: kubernetes.api.is_available("/api/v1/pods?watch=true"), "the API server's watch cache")
        proxy.forbidden_requests.clear()  # an API server denies every request until it has loaded its roles

    wait_until(lambda: "/api/v1/pods" in proxy.expired_watch_paths, "the API server to expire the pod watch")
    log.assert_each_succeeds_once(gateway, job_ids)
    wait_until_idle(gateway, kubernetes)
