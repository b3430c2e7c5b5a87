"""Measures the Kubernetes driver's dispatch rate and memory, and prints a table."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from formatting import format_rates, format_target
from kubernetes_cluster import KubernetesCluster
from kubernetes_dispatch import measure_client_rate, measure_gateway_rate, read_manifest
from kubernetes_memory import measure_pending_memory, measure_pod_memory

RUN_COUNT = 4
JOBS_PER_RUN = 2000
PENDING_JOB_COUNT = 10_000
POD_COUNT = 50_000
QUICK_DIVISOR = 20

MIN_RATE_PERCENT = 80
# A tenth of Kueue's memory with as many pending Jobs.
MAX_PENDING_RSS_MIB = 44.3
MAX_POD_RSS_MIB = 50

type Row = tuple[str, str, str]


def compare_rates(cluster: KubernetesCluster, namespaces: list[str], job_count: int) -> list[Row]:
    """Alternates between the gateway and the plain client, each in the next of `namespaces`."""
    cluster.add_node("large", {"cpu": "100000", "memory": "100Ti"})
    gateway_rates = []
    client_rates = []
    for gateway_namespace, client_namespace in zip(namespaces[::2], namespaces[1::2], strict=True):
        gateway_rates.append(measure_gateway_rate(cluster, gateway_namespace, job_count))
        manifest = read_manifest(cluster, gateway_namespace)
        client_rates.append(measure_client_rate(cluster, client_namespace, job_count, manifest))
        print(f"Jobs per second: gateway {gateway_rates[-1]:.0f}, client {client_rates[-1]:.0f}", file=sys.stderr)

    percent = 100 * statistics.median(gateway_rates) / statistics.median(client_rates)
    target = format_target(f"{MIN_RATE_PERCENT}%", is_met=percent >= MIN_RATE_PERCENT)
    return [
        ("Plain client, Jobs created and started per second", format_rates(client_rates), ""),
        ("schedgate, from submission, per second", format_rates(gateway_rates), ""),
        ("schedgate's share of the plain client's rate", f"{percent:.0f}%", target),
    ]


def measure_on_control_plane(run_count: int, job_count: int, pending_count: int) -> list[Row]:
    with tempfile.TemporaryDirectory() as directory, KubernetesCluster(Path(directory)) as cluster:
        # A namespace receives its service account from the controller manager.
        pending_namespace, *rate_namespaces = [cluster.create_namespace() for _ in range(1 + 2 * run_count)]
        control_plane = cluster.control_plane
        for daemon in control_plane.controller_manager, control_plane.scheduler, control_plane.kubelet:
            daemon.kill()

        usage = measure_pending_memory(cluster, pending_namespace, pending_count)
        pending_row = (
            f"RSS with {pending_count:,} pending jobs, MiB",
            f"{usage.rss_mib:.1f} (peak {usage.peak_rss_mib:.1f})",
            format_target(str(MAX_PENDING_RSS_MIB), is_met=usage.rss_mib < MAX_PENDING_RSS_MIB),
        )
        return [*compare_rates(cluster, rate_namespaces, job_count), pending_row]


def measure_added_memory(pod_count: int) -> Row:
    baseline = measure_pod_memory(0)
    usage = measure_pod_memory(pod_count)
    added_peak_mib = usage.peak_rss_mib - baseline.rss_mib
    return (
        f"RSS added by {pod_count:,} pods of a synthetic server, listed twice, MiB",
        f"{usage.rss_mib - baseline.rss_mib:.1f} (peak {added_peak_mib:.1f})",
        format_target(f"{MAX_POD_RSS_MIB} at the peak", is_met=added_peak_mib < MAX_POD_RSS_MIB),
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/kubernetes", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="smoke test: one run, with few jobs and pods")
    run_count, divisor = (1, QUICK_DIVISOR) if parser.parse_args().quick else (RUN_COUNT, 1)

    rows = measure_on_control_plane(run_count, JOBS_PER_RUN // divisor, PENDING_JOB_COUNT // divisor)
    rows.append(measure_added_memory(POD_COUNT // divisor))

    print("\n## Kubernetes\n\n| Measurement | Result | Target |\n|---|---|---|")
    for row in rows:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
