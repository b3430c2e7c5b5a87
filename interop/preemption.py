"""A real YARN cluster that preempts containers to restore a queue's guarantee."""

from collections.abc import Mapping
from pathlib import Path

from yarn import YarnCluster, build_scheduler_settings

PREEMPTION_PREFIX = "yarn.resourcemanager.monitor.capacity.preemption."
PREEMPTION_SITE = {
    "yarn.resourcemanager.scheduler.monitor.enable": "true",
    # With Hadoop's defaults, one preemption takes more than 15 seconds.
    PREEMPTION_PREFIX + "monitoring_interval": 500,
    PREEMPTION_PREFIX + "max_wait_before_kill": 1000,
    PREEMPTION_PREFIX + "total_preemption_per_round": 1,
    PREEMPTION_PREFIX + "natural_termination_factor": 1,
}
PREEMPTION_QUEUES: Mapping[str, object] = {
    "root.queues": "etl,adhoc",
    "root.etl.capacity": 75,
    "root.adhoc.capacity": 25,
    "root.adhoc.user-limit-factor": 4,
}


def create_preempting_cluster(directory: Path) -> YarnCluster:
    """Returns the cluster `east` of 4,096 MiB. A user of `adhoc` can use it all; `etl` is guaranteed 3,072 MiB."""
    return YarnCluster(directory, "east", queues=build_scheduler_settings(PREEMPTION_QUEUES), site=PREEMPTION_SITE)
