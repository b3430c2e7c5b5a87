"""Starts a gateway that has one cluster and one queue, and otherwise default settings."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gateway import Gateway
from support import Json
from yarn import build_scheduler_settings

QUEUE = "root.default"


@contextlib.contextmanager
def start_gateway(cluster_settings: Json) -> Iterator[Gateway]:
    """Yields a gateway with an empty store, whose cluster is active. One user may use all of `QUEUE`."""
    queues = {"root.queues": "default", f"{QUEUE}.capacity": 100, "maximum-applications": 10**8}
    with tempfile.TemporaryDirectory() as directory:
        gateway = Gateway(Path(directory), [cluster_settings], queues=build_scheduler_settings(queues))
        try:
            gateway.start()
            gateway.wait_for_clusters()
            yield gateway
        finally:
            gateway.kill()
