"""Measures the rate at which the gateway and a plain client create and start the same Jobs on a real API server."""

import contextlib
import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor

from kubernetes_client import create_client_context
from kubernetes_cluster import KubernetesCluster
from kubernetes_gateway import submit_jobs
from single_cluster_gateway import QUEUE, start_gateway
from support import HOST, Json, wait_until

CONNECTION_COUNT = 32
JOB_MEMORY_MB = 128
POLL_INTERVAL_SECONDS = 0.025
TIMEOUT_SECONDS = 300


class JobsConnection:
    """One persistent connection to the Jobs of a namespace, with the gateway's identity."""

    def __init__(self, cluster: KubernetesCluster, namespace: str) -> None:
        context = create_client_context(cluster.control_plane.credentials_directory)
        self._connection = http.client.HTTPSConnection(HOST, cluster.control_plane.api_port, context=context)
        self._authorization = f"Bearer {cluster.gateway_token}"
        self._path = get_jobs_path(namespace)

    def close(self) -> None:
        self._connection.close()

    def create_and_start_job(self, name: str, manifest: Json) -> None:
        manifest = {**manifest, "metadata": {**manifest["metadata"], "name": name}}
        status_code, job = self._send_request("POST", "?fieldValidation=Strict", manifest)
        assert status_code == 201, job

        patch = [
            {"op": "test", "path": "/metadata/uid", "value": job["metadata"]["uid"]},
            {"op": "test", "path": "/metadata/generation", "value": 1},
            {"op": "replace", "path": "/spec/suspend", "value": False},
        ]
        status_code, job = self._send_request("PATCH", f"/{name}", patch)
        assert status_code == 200, job

    def wait_for_start(self, name: str) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            status_code, job = self._send_request("GET", f"/{name}")
            if status_code == 200 and not job["spec"]["suspend"]:
                return
            assert time.monotonic() < deadline, f"{name} did not start within {TIMEOUT_SECONDS} s: {job}"
            time.sleep(POLL_INTERVAL_SECONDS)

    def _send_request(self, method: str, path_suffix: str, body: object = None) -> tuple[int, Json]:
        content_type = "application/json-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": self._authorization, "Content-Type": content_type}
        self._connection.request(method, self._path + path_suffix, json.dumps(body).encode() if body else None, headers)
        response = self._connection.getresponse()
        return response.status, json.load(response)


def get_jobs_path(namespace: str) -> str:
    return f"/apis/batch/v1/namespaces/{namespace}/jobs"


def measure_gateway_rate(cluster: KubernetesCluster, namespace: str, job_count: int) -> float:
    """Returns Jobs per second, from the first submission to the last start. `namespace` must have no Jobs."""
    # No pod is created while the controller manager is stopped, so the default limit would block dispatch.
    settings = cluster.build_settings({QUEUE: namespace}, max_jobs_without_pods=2 * job_count)

    with start_gateway(settings) as gateway, contextlib.closing(JobsConnection(cluster, namespace)) as connection:
        start_time = time.monotonic()
        job_ids = submit_jobs(gateway, job_count, JOB_MEMORY_MB)
        # A watch would add load. Jobs are dispatched in order, so only the last ones are polled.
        for job_id in reversed(job_ids[-CONNECTION_COUNT:]):
            connection.wait_for_start(f"schedgate-{job_id}")
        end_time = time.monotonic()

        if count_started_jobs(cluster, namespace) < job_count:
            wait_until(lambda: count_started_jobs(cluster, namespace) == job_count, "every Job to start")
            end_time = time.monotonic()
    return job_count / (end_time - start_time)


def count_started_jobs(cluster: KubernetesCluster, namespace: str) -> int:
    return sum(not job["spec"]["suspend"] for job in cluster.api.list_items(get_jobs_path(namespace)))


def measure_client_rate(cluster: KubernetesCluster, namespace: str, job_count: int, manifest: Json) -> float:
    """Returns the Jobs per second of a client that only creates and patches, on `CONNECTION_COUNT` connections."""
    connections = [JobsConnection(cluster, namespace) for _ in range(CONNECTION_COUNT)]

    def start_jobs(connection_index: int) -> None:
        with contextlib.closing(connections[connection_index]) as connection:
            for job_index in range(connection_index, job_count, CONNECTION_COUNT):
                connection.create_and_start_job(f"plain-{job_index}", manifest)

    start_time = time.monotonic()
    with ThreadPoolExecutor(CONNECTION_COUNT) as executor:
        list(executor.map(start_jobs, range(CONNECTION_COUNT)))
    return job_count / (time.monotonic() - start_time)


def read_manifest(cluster: KubernetesCluster, namespace: str) -> Json:
    """Returns a Job that the gateway created in `namespace`, suspended and without the server's identifiers."""
    job = cluster.api.list_items(f"{get_jobs_path(namespace)}?limit=1")[0]
    metadata = {key: job["metadata"][key] for key in ("labels", "annotations")}
    spec = {**job["spec"], "suspend": True}
    del spec["selector"]
    spec["template"]["metadata"]["labels"] = metadata["labels"]
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
