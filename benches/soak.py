"""Runs a mixed workload at a constant rate against one gateway on SQLite, and fails if its resource usage increases.

The first third of the run is the warm-up. Each metric's peak in the last third must be close to its peak in the second.
"""

import argparse
import collections
import contextlib
import itertools
import random
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil
from gateway import Gateway
from support import Json

MIB = 1 << 20
CLUSTER_IDS = ("east", "west")
USER_COUNT = 50
BATCH_SIZE = 10
MAX_RETENTION_SECONDS = 60
SAMPLE_INTERVAL_SECONDS = 1
MAX_GROWTH_FACTOR = 1.1
WATCH_SECONDS = 2


class Metric(NamedTuple):
    name: str
    measure: Callable[[Gateway], float]
    tolerance: float
    """The variation of a steady workload, which is allowed in addition to MAX_GROWTH_FACTOR."""


def measure_file_mib(gateway: Gateway, name: str) -> float:
    return (gateway.directory / "data" / name).stat().st_size / MIB


METRICS = (
    Metric("memory, MiB", lambda gateway: psutil.Process(gateway.pid).memory_info().rss / MIB, 8),
    Metric("open files", lambda gateway: psutil.Process(gateway.pid).num_fds(), 8),
    # The size at which a checkpoint starts adapts to the disk's speed, up to this value.
    Metric("WAL, MiB", lambda gateway: measure_file_mib(gateway, "schedgate.db-wal"), 32),
    Metric("store, MiB", lambda gateway: measure_file_mib(gateway, "schedgate.db"), 2),
)


class Workload:
    """Each public method is one step of one client, and returns the number of items that it processed."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._cluster_ids = itertools.cycle(CLUSTER_IDS)
        self._running_leases: list[Json] = []

    def submit_jobs(self) -> int:
        requests = [{"job": build_job(), "request_id": str(uuid.uuid4())} for _ in range(BATCH_SIZE)]
        results = self._gateway.call("JobService/SubmitJobs", requests=requests)["results"]
        assert all("job" in result for result in results), results
        return len(results)

    def run_jobs(self) -> int:
        """Finishes the jobs that the previous step started, and starts those that one cluster has been assigned."""
        request = {"cluster": next(self._cluster_ids), "request_id": str(uuid.uuid4()), "max_jobs": 1000}
        leases = self._gateway.call("LeaseService/LeaseJobs", **request).get("leases", [])

        final_states = random.choices(["SUCCEEDED", "FAILED"], [9, 1], k=len(self._running_leases))
        reports = [build_report(lease, state) for lease, state in zip(self._running_leases, final_states, strict=True)]
        reports += [build_report(lease, "RUNNING") for lease in leases]
        for batch in itertools.batched(reports, 500, strict=False):
            self._gateway.call("LeaseService/ReportJobs", reports=batch)

        self._running_leases = leases
        return len(final_states)

    def cancel_job(self) -> int:
        self._gateway.call("JobService/CancelJob", id=self._gateway.submit_job(build_job()))
        return 1

    def list_jobs(self) -> int:
        filters: list[Json] = [{}, {"user": choose_user()}, {"states": ["JOB_STATE_FAILED"]}, {"cluster": "east"}]
        return len(self._gateway.call("JobService/ListJobs", page_size=100, **random.choice(filters)).get("jobs", []))

    def watch_jobs(self) -> int:
        """Opens a watch, and disconnects after WATCH_SECONDS."""
        command = self._build_command("watch")
        try:
            result = subprocess.run(command, check=False, capture_output=True, timeout=WATCH_SECONDS)
        except subprocess.TimeoutExpired as timeout:
            return (timeout.stdout or b"").count(b"\n")
        raise RuntimeError(f"the watch ended with status {result.returncode}: {result.stderr!r}")

    def set_policy(self) -> int:
        weights = ",".join(f"{cluster_id}={random.randint(1, 9)}" for cluster_id in CLUSTER_IDS)
        command = self._build_command("policy", "set", "root.default", "--weights", weights)
        result = subprocess.run(command, check=False, capture_output=True)
        assert result.returncode == 0, result.stderr
        return 1

    def _build_command(self, *arguments: str) -> list[str]:
        return [str(self._gateway.binary), "--server", self._gateway.address, *arguments]


def choose_user() -> str:
    return f"user{random.randrange(USER_COUNT)}"


def build_job() -> Json:
    """Returns a job whose name and label no other job has, so that an unbounded cache of either grows."""
    name = uuid.uuid4().hex
    stage = {"instances": 1, "resources": {"memory_mb": random.choice([256, 512, 1024]), "vcores": 1}}
    task = {"command": ["work", name]}
    return {"name": name, "user": choose_user(), "labels": {"run": name}, "stages": [stage], "task": task}


def build_report(lease: Json, state: str) -> Json:
    return {"job_id": lease["job"]["id"], "token": lease["token"], "state": f"JOB_STATE_{state}", "output": "A" * 400}


def repeat_step(step: Callable[[], int], interval_seconds: float, stop_event: threading.Event) -> int:
    """Returns the sum of the results of `step`. If it fails, the whole run stops."""
    item_count = 0
    next_time = time.monotonic()
    try:
        while not stop_event.wait(next_time - time.monotonic()):
            item_count += step()
            next_time = max(next_time + interval_seconds, time.monotonic())
    finally:
        stop_event.set()
    return item_count


def run_workload(gateway: Gateway, duration_seconds: float, jobs_per_second: float) -> dict[Metric, list[float]]:
    """Returns the samples of each metric, and prints the throughput of each client."""
    workload = Workload(gateway)
    samples: dict[Metric, list[float]] = collections.defaultdict(list)

    def sample_metrics() -> int:
        for metric in METRICS:
            samples[metric].append(metric.measure(gateway))
        return 1

    intervals_by_step: dict[Callable[[], int], float] = {
        workload.submit_jobs: BATCH_SIZE / jobs_per_second,
        workload.run_jobs: 0.1,
        workload.cancel_job: 10 / jobs_per_second,
        workload.list_jobs: 0.2,
        workload.watch_jobs: WATCH_SECONDS,
        # Expired policy revisions are deleted only once an hour, so they must remain within the store's tolerance.
        workload.set_policy: 2,
        sample_metrics: SAMPLE_INTERVAL_SECONDS,
    }
    stop_event = threading.Event()
    with ThreadPoolExecutor(len(intervals_by_step)) as executor, contextlib.ExitStack() as cleanup:
        cleanup.callback(stop_event.set)
        futures = {
            step.__name__: executor.submit(repeat_step, step, interval, stop_event)
            for step, interval in intervals_by_step.items()
        }
        stop_event.wait(duration_seconds)

    item_counts = {name: future.result() for name, future in futures.items()}
    print(", ".join(f"{name}: {count}" for name, count in item_counts.items()))
    if not all(item_counts.values()):
        raise SystemExit("a client processed no item")
    # At a lower rate, growth would be within the tolerances.
    if item_counts["run_jobs"] < jobs_per_second * duration_seconds / 2:
        raise SystemExit(f"the rate was below half of --jobs-per-second={jobs_per_second:g}, so there is no result")
    return samples


def check_metric(metric: Metric, samples: Sequence[float]) -> bool:
    """Prints the metric's row of the result table, and returns whether it has stabilized."""
    peaks = [max(samples[len(samples) * index // 3 : len(samples) * (index + 1) // 3]) for index in range(3)]
    limit = peaks[1] * MAX_GROWTH_FACTOR + metric.tolerance
    is_stable = peaks[2] <= limit

    cells = [metric.name, *(f"{value:.1f}" for value in (*peaks, limit)), "stable" if is_stable else "GROWING"]
    print(f"| {' | '.join(cells)} |")
    return is_stable


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--minutes", type=float, default=30, help="the duration, at least 0.5")
    parser.add_argument("--jobs-per-second", type=float, default=200, help="the rate of submissions")
    parser.add_argument("--retention", help="the gateway's retention; by default a sixth of the duration, up to 60s")
    options = parser.parse_args()
    if options.minutes < 0.5 or options.jobs_per_second <= 0:
        parser.error("--minutes must be at least 0.5, and --jobs-per-second must be positive")

    duration_seconds = options.minutes * 60
    retention = options.retention or f"{min(MAX_RETENTION_SECONDS, round(duration_seconds / 6))}s"
    clusters = [{"id": cluster_id, "capacity": "memory=4096g, vcores=4096"} for cluster_id in CLUSTER_IDS]

    with tempfile.TemporaryDirectory(prefix="schedgate-soak-") as directory:
        gateway = Gateway(Path(directory), clusters, settings={"retention": retention})
        try:
            gateway.start()
            samples = run_workload(gateway, duration_seconds, options.jobs_per_second)
        finally:
            gateway.kill()

    print("| Peak of | First third | Second | Last | Limit | Result |\n|---|---|---|---|---|---|")
    results = [check_metric(metric, samples[metric]) for metric in METRICS]
    if not all(results):
        raise SystemExit("the gateway's resource usage has not stabilized")


if __name__ == "__main__":
    main()
