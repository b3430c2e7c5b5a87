"""A `schedgate serve` process, called through its JSON API."""

import contextlib
import http.client
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from support import HOST, Json, Process, allocate_port, wait_until
from yarn import build_hadoop_xml

TERMINAL_STATES = ("SUCCEEDED", "FAILED", "CANCELLED", "LOST")


class RpcError(Exception):
    """A failed RPC. `code` is the Connect protocol's error code, such as `not_found`."""

    def __init__(self, error: Json) -> None:
        super().__init__(error)
        self.code: str = error["code"]


class Gateway(Process):
    """Retains its port, settings and data across restarts."""

    def __init__(
        self,
        directory: Path,
        clusters: Sequence[Json] = (),
        *,
        settings: Mapping[str, Any] = {},
        queues: Mapping[str, object] | None = None,
        options: Sequence[str] = (),
        environment: Mapping[str, str] = {},
        headers: Mapping[str, str] = {},
        binary: Path | None = None,
    ) -> None:
        """`clusters` and `settings` are written to schedgate.toml, and `queues` to capacity-scheduler.xml."""
        self.port = allocate_port()
        self.address = f"{HOST}:{self.port}"
        self.binary = binary or Path(os.environ["SCHEDGATE_BINARY"])
        self._headers = {"Content-Type": "application/json", **headers}
        self._polled_cluster_ids = [
            cluster["id"] for cluster in clusters if cluster.get("urls") or "namespaces" in cluster
        ]

        directory.mkdir(parents=True, exist_ok=True)
        (directory / "schedgate.toml").write_text(tomli_w.dumps({**settings, "clusters": list(clusters)}))
        command: list[str | Path] = [self.binary, "serve", "--config", directory / "schedgate.toml", *options]
        command += ["--listen", self.address]
        if "--database-url" not in options:
            command += ["--data-dir", directory / "data"]
        if queues is not None:
            (directory / "capacity-scheduler.xml").write_text(build_hadoop_xml(queues))
            command += ["--hadoop-conf", directory / "capacity-scheduler.xml"]
        super().__init__(command, directory, environment)

    def start(self) -> None:
        super().start()
        self.wait_until(self._is_ready)

    def _is_ready(self) -> bool:
        with contextlib.suppress(OSError, RpcError):
            self.call("ClusterService/ListClusters")
            return True
        return False

    def call(self, rpc: str, **fields: Any) -> Json:
        """Calls `Service/Method`. The response is proto JSON: names are in camel case, and unset fields are omitted."""
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port, timeout=60)) as connection:
            connection.request("POST", f"/schedgate.v1.{rpc}", json.dumps(fields), self._headers)
            response = connection.getresponse()
            body: Json = json.load(response)

        if response.status != 200:
            raise RpcError(body)
        return body

    def submit_job(self, job: Json, **fields: Any) -> str:
        """Returns the job's id."""
        return str(self.call("JobService/SubmitJob", job=job, **fields)["job"]["id"])

    def get_job(self, job_id: str) -> Json:
        """Returns the job, with the prefix `JOB_STATE_` removed from its state."""
        job = self.call("JobService/GetJob", id=job_id)["job"]
        return {**job, "state": job["state"].removeprefix("JOB_STATE_")}

    def wait_for_state(self, job_id: str, state: str) -> Json:
        """Waits until the job is in `state`. Fails immediately if it reaches a different terminal state."""
        wait_until(
            lambda: self.get_job(job_id)["state"] in (state, *TERMINAL_STATES),
            lambda: f"{state}: {self.get_job(job_id)}",
        )
        job = self.get_job(job_id)
        assert job["state"] == state, job
        return job

    def list_jobs(self, **filters: Any) -> list[Json]:
        """Returns the jobs of all pages."""
        jobs: list[Json] = []
        page_token = ""
        while True:
            page = self.call("JobService/ListJobs", page_size=1000, page_token=page_token, **filters)
            jobs += page.get("jobs", [])
            if not (page_token := page.get("nextPageToken", "")):
                return jobs

    def get_cluster(self, cluster_id: str) -> Json:
        return dict(self.call("ClusterService/GetCluster", id=cluster_id)["cluster"])

    def get_memory_mb(self, cluster_id: str, field: str) -> int:
        """Returns the sum over all partitions of `field`: `capacity`, `charged` or `outsideUse`."""
        partitions = self.get_cluster(cluster_id).get("partitions", [])
        return sum(int(partition.get(field, {}).get("memoryMb", 0)) for partition in partitions)

    def wait_for_clusters(self) -> None:
        """Waits until each cluster that the gateway polls is active and has reported its capacity."""
        for cluster_id in self._polled_cluster_ids:
            self._wait_for_cluster(cluster_id)

    def _wait_for_cluster(self, cluster_id: str) -> None:
        wait_until(
            lambda: (
                self.get_cluster(cluster_id)["state"] == "CLUSTER_STATE_ACTIVE"
                and self.get_memory_mb(cluster_id, "capacity")
            ),
            lambda: f"{self.get_cluster(cluster_id)} to be active",
        )
