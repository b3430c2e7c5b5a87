"""Measures Hadoop's Router, then runs `cargo bench` to compare schedgate with those measurements."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from federation import (
    Federation,
    LoadClient,
    build_queue_settings,
    start_federation,
    start_load_client,
    start_resource_managers,
)
from postgres import Postgres
from support import Json, install_packages, wait_until
from yarn import build_hadoop_xml

# Warm-up ends after a round in which the JIT compilers used less than this fraction of Hadoop's CPU time.
MAX_WARM_COMPILER_FRACTION = 0.03
MAX_WARM_UP_ROUNDS = 20
DEFAULT_CONNECTION_COUNT = 16
RELOAD_COUNT = 10


@dataclass(frozen=True)
class Operation:
    name: str
    port_key: str
    warm_up_round_seconds: int
    max_calls: int = 2_000_000


OPERATIONS = [
    # A ResourceManager holds every application in memory, and a full heap would distort the comparison.
    Operation("submit", "clientrm.address", warm_up_round_seconds=10, max_calls=60_000),
    Operation("get_queue", "clientrm.address", warm_up_round_seconds=5),
    Operation("set_policy", "rmadmin.address", warm_up_round_seconds=3),
    Operation("get_policy", "rmadmin.address", warm_up_round_seconds=3),
]


class RouterBenchmark:
    """Measures one operation of the Router."""

    def __init__(self, load_client: LoadClient, federation: Federation, operation: Operation) -> None:
        self._load_client = load_client
        self._federation = federation
        self._operation = operation

    def collect_samples(self) -> list[Json]:
        """Warms up the JVMs, then samples at the connection count that has the highest throughput."""
        self._warm_up()
        # Each count is tried twice, because a full garbage collection can distort one run.
        connection_count = max((4, 16, 64) * 2, key=lambda count: self.collect_sample(count, 1)["items_per_second"])
        return [self.collect_sample(connection_count, duration_seconds=2) for _ in range(5)]

    def collect_sample(self, connection_count: int, duration_seconds: int) -> Json:
        """A submission is complete when its ResourceManager reports it as ACCEPTED."""
        federation = self._federation
        operation = self._operation
        servers = [federation.router, *federation.resource_managers]
        initial_accepted_count = federation.count_accepted_applications()
        initial_cpu_times = [server.read_cpu_time() for server in servers]

        port = federation.router.ports[operation.port_key]
        result = self._load_client.run_load(
            operation.name, port, connection_count, duration_seconds, operation.max_calls
        )
        elapsed_seconds = result["seconds"]
        if operation.name == "submit":
            wait_start_time = time.monotonic()
            expected_count = initial_accepted_count + result["calls"]
            wait_until(lambda: federation.count_accepted_applications() >= expected_count, "every job to be accepted")
            elapsed_seconds += time.monotonic() - wait_start_time

        cpu_times = [
            server.read_cpu_time() - initial for server, initial in zip(servers, initial_cpu_times, strict=True)
        ]
        router_cpu_seconds = cpu_times[0].application
        compiler_seconds = sum(cpu_time.compiler for cpu_time in cpu_times)
        total_seconds = compiler_seconds + sum(cpu_time.application for cpu_time in cpu_times)
        return {
            "items_per_second": result["calls"] / elapsed_seconds,
            "p50_ms": result["p50_ms"],
            "p99_ms": result["p99_ms"],
            "cpu_us": router_cpu_seconds * 1e6 / result["calls"],
            "compiler_fraction": compiler_seconds / max(total_seconds, 0.01),
        }

    def _warm_up(self) -> None:
        round_seconds = self._operation.warm_up_round_seconds
        for _ in range(MAX_WARM_UP_ROUNDS):
            sample = self.collect_sample(DEFAULT_CONNECTION_COUNT, round_seconds)
            if sample["compiler_fraction"] < MAX_WARM_COMPILER_FRACTION:
                return
        sys.exit(
            f"Hadoop was still JIT-compiling after {MAX_WARM_UP_ROUNDS * round_seconds} s of {self._operation.name}"
        )


def measure_router(directory: Path, load_client: LoadClient, *, quick: bool) -> Json:
    with contextlib.ExitStack() as stack:
        federation = start_federation(stack, directory, load_client)
        router = federation.router
        load_client.run_load("set_policy", router.ports["rmadmin.address"], max_calls=100)

        # Without a restart, the Router's cache would omit the new policies for five minutes.
        router.kill()
        startup_seconds = router.start_and_wait()
        idle_rss_mib = router.read_rss_mib()

        samples = {}
        for operation in OPERATIONS:
            print(f"Hadoop: {operation.name}", file=sys.stderr)
            benchmark = RouterBenchmark(load_client, federation, operation)
            if quick:
                samples[operation.name] = [benchmark.collect_sample(DEFAULT_CONNECTION_COUNT, duration_seconds=1)]
            else:
                samples[operation.name] = benchmark.collect_samples()

        return {"startup_ms": startup_seconds * 1000, "idle_rss_mib": idle_rss_mib, "samples": samples}


def measure_reload_ms(directory: Path, load_client: LoadClient, leaves_per_parent: int) -> float:
    """Returns a ResourceManager's minimum time to reload 50 parent queues with their leaves."""
    with contextlib.ExitStack() as stack:
        server, _ = start_resource_managers(stack, directory, load_client, {})
        (server.config_directory / "capacity-scheduler.xml").write_text(
            build_hadoop_xml(build_queue_settings(50, leaves_per_parent))
        )

        results = [load_client.run_load("reload", server.ports["admin.address"]) for _ in range(RELOAD_COUNT)]
        return 1000 * min(float(result["seconds"]) for result in results)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="smoke test: a debug build and short runs")
    quick = parser.parse_args().quick

    bench_command = ["cargo", "bench", "--quiet", "--bench", "gateway"]
    bench_options = []
    if quick:
        bench_command += ["--profile", "dev"]
        bench_options.append("--quick")
    install_packages("strace")
    subprocess.run([*bench_command, "--no-run"], check=True)

    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        load_client = stack.enter_context(start_load_client(directory))

        results = measure_router(directory / "federation", load_client, quick=quick)
        results["reload_ms"] = measure_reload_ms(directory / "reload", load_client, 5 if quick else 100)
        results_file = directory / "hadoop.json"
        results_file.write_text(json.dumps(results))

        resource_managers = start_resource_managers(stack, directory / "standalone", load_client, {})
        postgres = stack.enter_context(Postgres({"shared_buffers": "512MB"}))
        bench_options += ["--hadoop", str(results_file)]
        bench_options += [f"--yarn={server.url}" for server in resource_managers]
        bench_options += [f"--yarn-rpc={server.rpc_address}" for server in resource_managers]
        bench_options += ["--postgres", postgres.create_database()]
        bench_options += ["--storage-postgres", postgres.create_database(), "--slow-disk"]
        bench_options += ["--ui-script", str(Path(__file__).with_name("pages.py").resolve())]
        subprocess.run([*bench_command, "--", *bench_options], check=True)

    if not quick:
        target_directory = Path(os.environ.get("CARGO_TARGET_DIR", "target"))
        os.environ.setdefault("SCHEDGATE_BINARY", str(target_directory.resolve() / "release/schedgate"))
        for script in "hadoop-rpc", "kubernetes", "dispatch-latency":
            subprocess.run([Path(__file__).resolve().with_name(script)], check=True)


if __name__ == "__main__":
    main()
