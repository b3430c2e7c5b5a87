"""Measures the gateway's Hadoop RPC port and Hadoop's Router with Hadoop's Java client, and prints a table."""

import argparse
import contextlib
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil
from federation import (
    HadoopServer,
    LoadClient,
    build_queue_settings,
    start_federation,
    start_load_client,
    start_resource_managers,
)
from formatting import format_rates, format_target
from gateway import Gateway
from hadoop_rpc_polling import poll_applications
from support import HOST, Json, allocate_port, wait_until
from yarn import build_scheduler_settings

CONNECTION_COUNTS = (4, 16, 64)
REPORT_CONNECTION_COUNT = 16
LEAF_QUEUE_COUNT = 10
MIN_SUBMISSION_RATIO = 2
MIN_REPORT_CPU_RATIO = 10


@dataclass(frozen=True)
class RunConfig:
    run_count: int
    warm_up_rounds: int
    burst_size: int
    report_count: int
    polling_client_count: int
    latency_call_count: int


FULL_CONFIG = RunConfig(
    run_count=5,
    warm_up_rounds=3,
    burst_size=3000,
    report_count=15_000,
    polling_client_count=10_000,
    latency_call_count=1000,
)
QUICK_CONFIG = RunConfig(
    run_count=1, warm_up_rounds=1, burst_size=20, report_count=500, polling_client_count=200, latency_call_count=20
)


@dataclass(frozen=True)
class Endpoint:
    """The Router or a gateway, with the ResourceManagers that it routes to."""

    port: int
    resource_managers: list[HadoopServer]
    read_cpu_seconds: Callable[[], float]

    def count_accepted_applications(self) -> int:
        return sum(server.count_accepted_applications() for server in self.resource_managers)


@dataclass(frozen=True)
class Results:
    submission_rates: list[float]
    report_cpu_us: float


@dataclass(frozen=True)
class Latencies:
    """The results of `LoadClient.run_load` for submissions, without and with polling clients."""

    idle_runs: list[Json]
    polled_runs: list[Json]
    poll_rates: list[float]


class Benchmark:
    def __init__(self, directory: Path, load_client: LoadClient, config: RunConfig) -> None:
        self._directory = directory
        self._load_client = load_client
        self._config = config

    def measure_router(self) -> Results:
        with contextlib.ExitStack() as stack:
            federation = start_federation(stack, self._directory / "federation", self._load_client)
            router = federation.router
            endpoint = Endpoint(
                router.ports["clientrm.address"],
                federation.resource_managers,
                lambda: router.read_cpu_time().application,
            )
            report_cpu_us = self._measure_report_cpu_us(endpoint)
            return Results(self._measure_submission_rates(endpoint), report_cpu_us)

    def measure_gateway(self) -> tuple[Results, Latencies]:
        with contextlib.ExitStack() as stack:
            servers = start_resource_managers(stack, self._directory / "standalone", self._load_client, {})

            # The first job of each queue reaches `max-parallel-apps`, so all later jobs are pending.
            limits = build_scheduler_settings({"max-parallel-apps": 1})
            with self._start_gateway("limited", servers, limits) as (gateway, endpoint):
                self._submit_applications(endpoint, 1, LEAF_QUEUE_COUNT)
                report_cpu_us = self._measure_report_cpu_us(endpoint)
                latencies = self._measure_latencies(gateway, endpoint)
                accepted_count = endpoint.count_accepted_applications()
                assert accepted_count <= LEAF_QUEUE_COUNT, f"{accepted_count} jobs were not pending"

            with self._start_gateway("unlimited", servers, {}) as (_, endpoint):
                return Results(self._measure_submission_rates(endpoint), report_cpu_us), latencies

    @contextlib.contextmanager
    def _start_gateway(
        self, name: str, servers: list[HadoopServer], limits: Mapping[str, object]
    ) -> Iterator[tuple[Gateway, Endpoint]]:
        port = allocate_port()
        clusters = [
            {"id": f"c{index}", "kind": "yarn", "urls": [server.url], "rpc_addresses": [server.rpc_address]}
            for index, server in enumerate(servers)
        ]
        queues = {**build_queue_settings(2, 5), "yarn.scheduler.minimum-allocation-mb": 128, **limits}
        settings = {"hadoop_rpc": {"listen": f"{HOST}:{port}"}}
        gateway = Gateway(self._directory / name, clusters, settings=settings, queues=queues)
        try:
            gateway.start()
            gateway.wait_for_clusters()
            process = psutil.Process(gateway.pid)
            yield gateway, Endpoint(port, servers, lambda: process.cpu_times().user + process.cpu_times().system)
        finally:
            gateway.kill()

    def _submit_applications(self, endpoint: Endpoint, connection_count: int, application_count: int) -> Json:
        return self._load_client.run_load("create_and_submit", endpoint.port, connection_count, 600, application_count)

    def _measure_burst_rate(self, endpoint: Endpoint, connection_count: int) -> float:
        """Returns the submissions per second, until the ResourceManagers report all of them as ACCEPTED."""
        burst_size = self._config.burst_size
        expected_count = endpoint.count_accepted_applications() + burst_size
        submission_seconds = float(self._submit_applications(endpoint, connection_count, burst_size)["seconds"])

        wait_start_time = time.monotonic()
        wait_until(lambda: endpoint.count_accepted_applications() >= expected_count, "every job to be accepted")
        rate = burst_size / (submission_seconds + time.monotonic() - wait_start_time)
        print(f"{connection_count} connections: {rate:.0f} submissions per second", file=sys.stderr)
        return rate

    def _measure_submission_rates(self, endpoint: Endpoint) -> list[float]:
        """Warms up the JVMs, then samples at the connection count that was fastest in the last warm-up round."""
        for _ in range(self._config.warm_up_rounds):
            rates = {count: self._measure_burst_rate(endpoint, count) for count in CONNECTION_COUNTS}
        connection_count = max(rates, key=rates.__getitem__)
        return [self._measure_burst_rate(endpoint, connection_count) for _ in range(self._config.run_count)]

    def _measure_report_cpu_us(self, endpoint: Endpoint) -> float:
        """Returns the median CPU time of the endpoint's own process for one `getApplicationReport`."""
        config = self._config
        samples = []
        for _ in range(config.warm_up_rounds + config.run_count):
            initial_seconds = endpoint.read_cpu_seconds()
            self._load_client.run_load("get_report", endpoint.port, REPORT_CONNECTION_COUNT, 600, config.report_count)
            samples.append((endpoint.read_cpu_seconds() - initial_seconds) * 1e6 / config.report_count)
            print(f"{samples[-1]:.1f} µs of CPU for a report", file=sys.stderr)
        return statistics.median(samples[config.warm_up_rounds :])

    def _measure_latencies(self, gateway: Gateway, endpoint: Endpoint) -> Latencies:
        """Submits on one connection, alternately without and with a polling client for each of many pending jobs."""
        config = self._config
        self._submit_applications(endpoint, max(CONNECTION_COUNTS), config.polling_client_count)
        jobs = gateway.list_jobs(states=["JOB_STATE_QUEUED"])[: config.polling_client_count]
        assert len(jobs) == config.polling_client_count, f"only {len(jobs)} jobs are pending"
        applications = [(job["user"], job["definition"]["hadoopRpc"]["applicationId"]) for job in jobs]

        latencies = Latencies([], [], [])
        for _ in range(config.run_count):
            latencies.idle_runs.append(self._submit_applications(endpoint, 1, config.latency_call_count))
            with poll_applications(endpoint.port, applications, latencies.poll_rates):
                latencies.polled_runs.append(self._submit_applications(endpoint, 1, config.latency_call_count))
            time.sleep(1)  # the gateway closes the connections
        return latencies


def format_ratio(ratio: float, min_ratio: int) -> str:
    return f"{ratio:.2f} | {format_target(str(min_ratio), is_met=ratio >= min_ratio)}"


def print_comparison(gateway: Results, router: Results) -> None:
    """Compares the gateway's median rate with the Router's maximum, as the first table of `benches/run` does."""
    rate_ratio = statistics.median(gateway.submission_rates) / max(router.submission_rates)
    print("\n## Hadoop RPC\n\n| Operation | schedgate | Router | Times better | Target |\n|---|---|---|---|---|")
    print(
        f"| Submitted until ACCEPTED, per second | {format_rates(gateway.submission_rates)} "
        f"| {format_rates(router.submission_rates)} | {format_ratio(rate_ratio, MIN_SUBMISSION_RATIO)} |"
    )
    print(
        f"| `getApplicationReport` of a pending job, CPU µs | {gateway.report_cpu_us:.1f} | {router.report_cpu_us:.1f} "
        f"| {format_ratio(router.report_cpu_us / gateway.report_cpu_us, MIN_REPORT_CPU_RATIO)} |"
    )


def print_latencies(latencies: Latencies, client_count: int) -> None:
    print("\n| Polling clients | Polls per second | Submission p50 ms | Submission p99 ms |\n|---|---|---|---|")
    for count, poll_rate, runs in [
        (0, 0.0, latencies.idle_runs),
        (client_count, statistics.median(latencies.poll_rates), latencies.polled_runs),
    ]:
        p50_ms, p99_ms = (statistics.median(run[key] for run in runs) for key in ("p50_ms", "p99_ms"))
        print(f"| {count:,} | {poll_rate:.0f} | {p50_ms:.2f} | {p99_ms:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/hadoop-rpc", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="smoke test: one run, with few calls and clients")
    config = QUICK_CONFIG if parser.parse_args().quick else FULL_CONFIG
    _, max_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files, max_open_files))

    with tempfile.TemporaryDirectory() as directory, start_load_client(Path(directory)) as load_client:
        benchmark = Benchmark(Path(directory), load_client, config)
        print("Router", file=sys.stderr)
        router_results = benchmark.measure_router()
        print("schedgate", file=sys.stderr)
        gateway_results, latencies = benchmark.measure_gateway()

    print_comparison(gateway_results, router_results)
    print_latencies(latencies, config.polling_client_count)


if __name__ == "__main__":
    main()
