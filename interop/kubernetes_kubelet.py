"""A stub kubelet for all nodes of a test cluster. Usage: kubernetes_kubelet.py CREDENTIALS_DIRECTORY API_PORT PORT

It runs `command` and `args` of each bound pod's first container once, as a local process without isolation, and serves
its log on PORT. It ignores other containers, volumes, probes, limits, `restartPolicy` and the image, except that an
image under `registry.invalid/` remains in ImagePullBackOff. After a restart it reports its earlier pods as failed.
"""

import contextlib
import json
import math
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from kubernetes_client import CONNECTION_ERRORS, ApiClient, ApiError, create_server_context
from kubernetes_container import Container, format_current_time
from support import HOST, Json

UNPULLABLE_IMAGE_PREFIX = "registry.invalid/"
HEARTBEAT_INTERVAL_SECONDS = 5
RETRY_INTERVAL_SECONDS = 0.2


def send_update(client: ApiClient, method: str, path: str, body: Json) -> None:
    """Retries until the API server accepts or rejects the request. It rejects an update of a deleted object."""
    while True:
        try:
            client.call(method, path, body)
            return
        except (ApiError, *CONNECTION_ERRORS) as error:
            print(error, flush=True)
            if isinstance(error, ApiError) and error.status_code in (400, 404, 409, 422):
                return
        time.sleep(RETRY_INTERVAL_SECONDS)


def get_pod_directory(namespace: str, name: str) -> Path:
    return Path("pods", namespace, name).resolve()


class PodWorker:
    """Runs one pod, from its binding until it reaches a terminal phase."""

    def __init__(self, client: ApiClient, pod: Json) -> None:
        metadata = pod["metadata"]
        self._client = client
        self._pod = pod
        self._container_spec = pod["spec"]["containers"][0]
        self._uid = metadata["uid"]
        self._path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        self._directory = get_pod_directory(metadata["namespace"], metadata["name"])
        self._start_time = pod["status"].get("startTime") or format_current_time()
        self._kill_deadline = math.inf
        self._deletion_requested = threading.Event()

    def request_deletion(self, grace_period_seconds: int) -> None:
        self._kill_deadline = min(self._kill_deadline, time.monotonic() + grace_period_seconds)
        self._deletion_requested.set()

    def complete_deletion(self) -> None:
        send_update(self._client, "DELETE", self._path, {"gracePeriodSeconds": 0, "preconditions": {"uid": self._uid}})

    def run_pod(self) -> None:
        state = self._run_container()
        self._report_status("Failed" if state["exitCode"] else "Succeeded", {"terminated": state})

    def _run_container(self) -> Json:
        """Returns the container's `terminated` state."""
        image = self._container_spec["image"]
        if image.startswith(UNPULLABLE_IMAGE_PREFIX):
            waiting_state = {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}"'}
            self._report_status("Pending", {"waiting": waiting_state})
            self._deletion_requested.wait()

        start_marker = self._directory / self._uid
        if self._deletion_requested.is_set() or start_marker.exists():
            return {"exitCode": 137, "reason": "ContainerStatusUnknown"}
        self._directory.mkdir(parents=True, exist_ok=True)
        start_marker.touch()

        try:
            container = Container(self._pod, self._directory)
        except (OSError, ValueError) as error:
            return {"exitCode": 128, "reason": "StartError", "message": str(error), "finishedAt": format_current_time()}
        self._report_status("Running", {"running": {"startedAt": container.start_time}})

        while container.is_running and not self._deletion_requested.wait(0.05):
            pass
        container.terminate()
        while container.is_running and time.monotonic() < self._kill_deadline:
            time.sleep(0.05)
        return container.kill()

    def _report_status(self, phase: str, state: Json) -> None:
        is_running = "running" in state
        container_status = {
            "name": self._container_spec["name"],
            "image": self._container_spec["image"],
            "imageID": "",
            "state": state,
            "ready": is_running,
            "started": is_running,
            "restartCount": 0,
        }
        conditions = [
            {"type": name, "status": str(is_running), "lastTransitionTime": format_current_time()}
            for name in ("Ready", "ContainersReady")
        ]
        status = {
            "phase": phase,
            "startTime": self._start_time,
            "conditions": conditions,
            "containerStatuses": [container_status],
        }
        # The UID makes the patch fail for another pod of the same name.
        send_update(self._client, "PATCH", f"{self._path}/status", {"metadata": {"uid": self._uid}, "status": status})


class PodWatcher:
    """Starts a `PodWorker` for each pod that is bound to a node."""

    def __init__(self, client: ApiClient) -> None:
        self._client = client
        self._workers: dict[str, PodWorker] = {}

    def watch_pods(self) -> None:
        """Returns when the watch ends."""
        path = "/api/v1/pods?fieldSelector=spec.nodeName%21%3D"
        pod_list = self._client.call("GET", path)
        for uid in self._workers.keys() - {pod["metadata"]["uid"] for pod in pod_list["items"]}:
            self._remove_pod(uid)
        for pod in pod_list["items"]:
            self._update_pod(pod)

        path += f"&watch=true&timeoutSeconds=30&resourceVersion={pod_list['metadata']['resourceVersion']}"
        with self._client.open_response("GET", path) as response:
            for event in map(json.loads, response):
                match event["type"]:
                    case "ADDED" | "MODIFIED":
                        self._update_pod(event["object"])
                    case "DELETED":
                        self._remove_pod(event["object"]["metadata"]["uid"])
                    case _:
                        return

    def _update_pod(self, pod: Json) -> None:
        uid = pod["metadata"]["uid"]
        is_new = uid not in self._workers
        if is_new:
            self._workers[uid] = PodWorker(self._client, pod)
        worker = self._workers[uid]

        grace_period_seconds = pod["metadata"].get("deletionGracePeriodSeconds")
        if grace_period_seconds is not None:
            worker.request_deletion(grace_period_seconds)
        if pod["status"]["phase"] in ("Succeeded", "Failed"):
            if grace_period_seconds:
                worker.complete_deletion()
        elif is_new:
            threading.Thread(target=worker.run_pod, daemon=True).start()

    def _remove_pod(self, uid: str) -> None:
        if worker := self._workers.pop(uid, None):
            worker.request_deletion(0)


class LogHandler(BaseHTTPRequestHandler):
    """Serves /containerLogs/NAMESPACE/POD/CONTAINER, to which the API server forwards `pods/log`."""

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        _, _, namespace, name, _ = url.path.split("/")
        log_file = get_pod_directory(namespace, name) / "log"
        if not log_file.exists():
            self.send_error(400, "the container is waiting to start")
            return

        lines = log_file.read_bytes().splitlines(keepends=True)
        first_index = max(0, len(lines) - int(query.get("tailLines", len(lines))))
        body = b"".join(lines[first_index:])[: int(query.get("limitBytes", sys.maxsize))]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def serve_logs(credentials_directory: Path, port: int) -> None:
    server = ThreadingHTTPServer((HOST, port), LogHandler)
    server.socket = create_server_context(credentials_directory).wrap_socket(server.socket, server_side=True)
    server.serve_forever()


def send_heartbeats(client: ApiClient) -> None:
    while True:
        condition = {"type": "Ready", "status": "True", "reason": "KubeletReady", "message": None}
        patch = {"status": {"conditions": [{**condition, "lastHeartbeatTime": format_current_time()}]}}
        with contextlib.suppress(ApiError, *CONNECTION_ERRORS):
            for node in client.list_items("/api/v1/nodes"):
                send_update(client, "PATCH", f"/api/v1/nodes/{node['metadata']['name']}/status", patch)
        time.sleep(HEARTBEAT_INTERVAL_SECONDS)


def run_kubelet(credentials_directory: Path, api_port: int, port: int) -> None:
    client = ApiClient(credentials_directory, api_port)
    threading.Thread(target=serve_logs, args=[credentials_directory, port], daemon=True).start()
    threading.Thread(target=send_heartbeats, args=[client], daemon=True).start()

    watcher = PodWatcher(client)
    while True:
        with contextlib.suppress(ApiError, json.JSONDecodeError, *CONNECTION_ERRORS):
            watcher.watch_pods()
        time.sleep(RETRY_INTERVAL_SECONDS)


if __name__ == "__main__":
    run_kubelet(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
