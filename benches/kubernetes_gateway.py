"""Submits the jobs of the Kubernetes benchmark, and reads the gateway's memory usage."""

import itertools
import re
from pathlib import Path
from typing import NamedTuple

from gateway import Gateway
from jobs import build_container_job

BATCH_SIZE = 100


class MemoryUsage(NamedTuple):
    rss_mib: float
    peak_rss_mib: float


def submit_jobs(gateway: Gateway, job_count: int, memory_mb: int) -> list[str]:
    """Returns the ids of the jobs, in the order of submission."""
    requests = [{"job": build_container_job("sleep 60", memory_mb)}] * job_count
    job_ids = []
    for batch in itertools.batched(requests, BATCH_SIZE, strict=False):
        for result in gateway.call("JobService/SubmitJobs", requests=batch)["results"]:
            assert "job" in result, result
            job_ids.append(result["job"]["id"])
    return job_ids


def read_memory_usage(gateway: Gateway) -> MemoryUsage:
    status = Path(f"/proc/{gateway.pid}/status").read_text()
    kibibytes_by_field = dict(re.findall(r"^(\w+):\s+(\d+) kB$", status, re.MULTILINE))
    return MemoryUsage(int(kibibytes_by_field["VmRSS"]) / 1024, int(kibibytes_by_field["VmHWM"]) / 1024)
