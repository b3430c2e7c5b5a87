"""Runs a sequence of jobs on a cluster that fits only one, and finishes each at a random phase of the poll loop."""

import itertools
import os
import random
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gateway import Gateway
from support import Json

# The gateway's default `poll_interval`.
POLL_INTERVAL_SECONDS = 1


class Measurement(NamedTuple):
    cluster: str
    interval: str
    """The two events whose times are subtracted."""
    bound: str
    latencies_ms: list[float]


class FinishFifo:
    """A FIFO on which jobs block. Closing it unblocks every job that has opened it."""

    def __init__(self, directory: Path) -> None:
        path = directory / "finish"
        os.mkfifo(path)
        self._descriptor = os.open(path, os.O_RDWR)
        self.wait_command = f"read -r line <{shlex.quote(str(path))}"

    def finish_job(self) -> None:
        """Makes one execution of the shell command `wait_command` return."""
        os.write(self._descriptor, b"\n")

    def close(self) -> None:
        os.close(self._descriptor)


def generate_finish_delays(sample_count: int, seed: int) -> list[float]:
    """Returns delays in seconds, stratified over one poll interval so that a small sample has a stable median."""
    generator = random.Random(seed)
    delays = [POLL_INTERVAL_SECONDS * (index + generator.random()) / sample_count for index in range(sample_count)]
    generator.shuffle(delays)
    return delays


def run_jobs(gateway: Gateway, job: Json, finish_job: Callable[[], None], finish_delays: Sequence[float]) -> list[str]:
    """Runs `len(finish_delays) + 1` copies of `job`, and returns their ids in the order of execution.

    `finish_job` finishes the running job. Each delay starts when the gateway reports that job as running.
    """
    job_ids = [gateway.submit_job(job) for _ in range(len(finish_delays) + 1)]

    for (job_id, next_job_id), delay in zip(itertools.pairwise(job_ids), finish_delays, strict=True):
        gateway.wait_for_state(job_id, "RUNNING")
        time.sleep(delay)
        next_job = gateway.get_job(next_job_id)
        assert next_job["state"] == "QUEUED", f"the cluster must fit only one job, but the next is {next_job}"
        finish_job()

    gateway.wait_for_state(job_ids[-1], "RUNNING")
    finish_job()
    for job_id in job_ids:
        gateway.wait_for_state(job_id, "SUCCEEDED")
    return job_ids


def compute_latencies_ms(
    job_ids: Sequence[str], finish_times: Mapping[str, float], dispatch_times: Mapping[str, float]
) -> list[float]:
    """Returns the time from each job's finish to the next one's dispatch. Both mappings are in seconds, by job id."""
    return [
        1000 * (dispatch_times[next_job_id] - finish_times[job_id])
        for job_id, next_job_id in itertools.pairwise(job_ids)
    ]
