"""Records when an API server reports that a Job or a pod has reached a state."""

import contextlib
import json
import threading
import time
from collections.abc import Callable

from kubernetes_client import CONNECTION_ERRORS, ApiClient
from support import Json, wait_until

JOB_ID_LABEL = "schedgate.io/job-id"


class WatchRecorder:
    """Watches the collection at `path` until the API server exits, since timestamps in objects have whole seconds."""

    def __init__(self, client: ApiClient, path: str) -> None:
        self._events: list[tuple[float, Json]] = []
        watch_path = f"{path}?watch=true&resourceVersion=0"
        threading.Thread(target=self._record_events, args=(client, watch_path), daemon=True).start()

    def wait_for_times(self, job_ids: list[str], predicate: Callable[[Json], bool]) -> dict[str, float]:
        """Returns the monotonic time of the first event that satisfies `predicate`, for each of `job_ids`."""

        def find_times() -> dict[str, float] | None:
            times: dict[str, float] = {}
            for receive_time, item in self._events.copy():
                if predicate(item):
                    times.setdefault(item["metadata"]["labels"][JOB_ID_LABEL], receive_time)
            return times if times.keys() >= set(job_ids) else None

        return wait_until(find_times, f"an event with {predicate.__name__} for each of {job_ids}", timeout=10)

    def _record_events(self, client: ApiClient, path: str) -> None:
        with contextlib.suppress(*CONNECTION_ERRORS), client.open_response("GET", path) as response:
            for line in response:
                self._events.append((time.monotonic(), json.loads(line)["object"]))


def is_pod_succeeded(pod: Json) -> bool:
    return bool(pod["status"]["phase"] == "Succeeded")


def is_job_started(job: Json) -> bool:
    return not job["spec"]["suspend"]


def is_job_complete(job: Json) -> bool:
    return any(condition["type"] == "Complete" for condition in job["status"].get("conditions", []))
