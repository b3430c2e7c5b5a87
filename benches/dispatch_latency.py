"""Measures the time from a job's finish on its cluster to the next job's dispatch to it, and prints a table."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from dispatch_latency_clusters import measure_kubernetes, measure_lease, measure_mantis, measure_yarn
from dispatch_latency_sampling import Measurement, generate_finish_delays

SAMPLE_COUNT = 10
QUICK_SAMPLE_COUNT = 2
MEASURE_BY_KIND = {
    "lease": measure_lease,
    "yarn": measure_yarn,
    "kubernetes": measure_kubernetes,
    "mantis": measure_mantis,
}


def format_row(measurement: Measurement) -> str:
    cells = [
        measurement.cluster,
        measurement.interval,
        f"{statistics.median(measurement.latencies_ms):.0f}",
        f"{max(measurement.latencies_ms):.0f}",
        measurement.bound,
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/dispatch-latency", description=__doc__)
    parser.add_argument("--quick", action="store_true", help=f"smoke test: {QUICK_SAMPLE_COUNT} samples of each kind")
    parser.add_argument("--kind", action="append", choices=MEASURE_BY_KIND, help="measure only this kind; repeatable")
    parser.add_argument("--seed", type=int, default=1, help="the seed of the delays before the finishes")
    arguments = parser.parse_args()
    finish_delays = generate_finish_delays(QUICK_SAMPLE_COUNT if arguments.quick else SAMPLE_COUNT, arguments.seed)

    rows = []
    for kind in arguments.kind or MEASURE_BY_KIND:
        with tempfile.TemporaryDirectory() as directory:
            for measurement in MEASURE_BY_KIND[kind](Path(directory), finish_delays):
                samples = " ".join(f"{latency_ms:.0f}" for latency_ms in measurement.latencies_ms)
                print(f"{measurement.cluster}, ms: {samples}", file=sys.stderr)
                rows.append(format_row(measurement))

    print("\n## Dispatch latency\n\n| Cluster | Interval | Median ms | Maximum ms | Bounded by |")
    print("|---|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
