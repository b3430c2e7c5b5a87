"""Gateways that share one database, with two lease clusters and two queues."""

import contextlib
import http.client
import re
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gateway import Gateway, RpcError
from support import HOST, Json, Process, wait_until
from yarn import build_scheduler_settings

CLUSTERS = [{"id": name, "capacity": "memory=4g, vcores=4"} for name in ("east", "west")]
QUEUES = build_scheduler_settings(
    {
        "root.queues": "etl,web",
        "root.etl.capacity": 25,
        "root.etl.maximum-capacity": 25,
        "root.web.capacity": 75,
        "root.web.user-limit-factor": 2,
    }
)
# The maximum number of concurrently active jobs from `build_task_job`, by cluster id and by queue path.
MAX_ACTIVE_JOBS = {"east": 4, "west": 4, "root.etl": 2}


def build_task_job(queue: str = "web", **fields: Any) -> Json:
    stage = {"instances": 1, "resources_text": "memory=1g, vcores=1"}
    return {
        "name": "interop test",
        "user": "alice",
        "queue": queue,
        "stages": [stage],
        "task": {"command": ["true"]},
        **fields,
    }


def try_call(gateway: Gateway, rpc: str, **fields: Any) -> Json | None:
    """Returns `None` after a retryable error, and raises any other error."""
    try:
        return gateway.call(rpc, **fields)
    except OSError, http.client.HTTPException:
        return None
    except RpcError as error:
        if error.code not in ("unavailable", "deadline_exceeded"):
            raise
        return None


def call_with_retry(gateway: Gateway, rpc: str, **fields: Any) -> Json:
    def poll_response() -> list[Json]:
        # An empty response is falsy, so it is wrapped in a list.
        response = try_call(gateway, rpc, **fields)
        return [] if response is None else [response]

    return wait_until(poll_response, rpc)[0]


def submit_with_retry(gateway: Gateway, request_id: str, **job_fields: Any) -> str:
    """Submits a job from `build_task_job`, and returns its id."""
    response = call_with_retry(gateway, "JobService/SubmitJob", job=build_task_job(**job_fields), request_id=request_id)
    return str(response["job"]["id"])


def is_leader(gateway: Gateway) -> bool:
    connection = http.client.HTTPConnection(HOST, gateway.port, timeout=60)
    with contextlib.suppress(OSError), contextlib.closing(connection):
        connection.request("GET", "/metrics")
        return b"\nschedgate_leader 1" in connection.getresponse().read()
    return False


def get_recovery_time(gateway: Gateway) -> int:
    with urllib.request.urlopen(f"http://{gateway.address}/metrics") as response:
        return int(re.findall(rb"\nschedgate_store_recovery_timestamp_seconds (\d+)", response.read())[0])


def sort_leader_first(gateways: list[Gateway]) -> list[Gateway]:
    def find_single_leader() -> list[Gateway]:
        leaders = [gateway for gateway in gateways if is_leader(gateway)]
        return leaders if len(leaders) == 1 else []

    leader = wait_until(find_single_leader, "exactly one leader")[0]
    return [leader, *(gateway for gateway in gateways if gateway is not leader)]


@contextlib.contextmanager
def open_replica_factory(directory: Path) -> Iterator[Callable[..., list[Gateway]]]:
    """Yields a function that starts one replica for each database URL, concurrently. Kills all replicas on exit."""
    all_gateways: list[Gateway] = []

    def start_replicas(*urls: str, options: tuple[str, ...] = (), **gateway_options: Any) -> list[Gateway]:
        gateways = [
            Gateway(
                directory / f"replica{index}",
                CLUSTERS,
                options=["--database-url", url, *options],
                **{"queues": QUEUES, **gateway_options},
            )
            for index, url in enumerate(urls, len(all_gateways))
        ]
        all_gateways.extend(gateways)

        for gateway in gateways:
            Process.start(gateway)  # unlike Gateway.start, does not wait for readiness
        for gateway in gateways:
            call_with_retry(gateway, "ClusterService/ListClusters")
        return gateways

    try:
        yield start_replicas
    finally:
        for gateway in all_gateways:
            gateway.kill()
            print(gateway.directory.name, gateway.read_log()[-5000:])  # pytest shows this output only if the test fails
