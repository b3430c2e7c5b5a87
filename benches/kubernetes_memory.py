"""Measures the gateway's memory with many pending jobs, and with many watched pods."""

import tempfile
import threading
import time
from pathlib import Path

from kubernetes_cluster import KubernetesCluster
from kubernetes_gateway import MemoryUsage, read_memory_usage, submit_jobs
from kubernetes_pod_server import POD_MEMORY_MB, QUEUE_NAMESPACE, PodServer
from single_cluster_gateway import QUEUE, start_gateway
from support import wait_until

# A measurement includes the polls of this period.
STABILIZATION_SECONDS = 3


def measure_pending_memory(cluster: KubernetesCluster, namespace: str, pending_count: int) -> MemoryUsage:
    """One job uses all memory of `cluster`, which must have one node, so the others are pending."""
    settings = cluster.build_settings({QUEUE: namespace})
    with start_gateway(settings) as gateway:
        submit_jobs(gateway, pending_count + 1, gateway.get_memory_mb(settings["id"], "capacity"))
        time.sleep(STABILIZATION_SECONDS)
        usage = read_memory_usage(gateway)

        counts = gateway.call("JobService/CountJobs")["counts"]
        assert {"state": "JOB_STATE_QUEUED", "count": str(pending_count)} in counts, counts
        return usage


def measure_pod_memory(pod_count: int) -> MemoryUsage:
    """Returns the memory of a gateway that has listed `pod_count` pods, and listed them again after a 410."""
    with tempfile.TemporaryDirectory() as directory, PodServer(pod_count) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {
            "id": "k8s",
            "kind": "kubernetes",
            "kubeconfig": str(server.write_kubeconfig(Path(directory) / "kubeconfig")),
            "namespaces": {QUEUE: QUEUE_NAMESPACE},
        }

        with start_gateway(settings) as gateway:
            server.pod_watch_expiry.set()
            wait_until(lambda: server.completed_pod_list_count >= 2, "the second list of pods")
            time.sleep(STABILIZATION_SECONDS)
            usage = read_memory_usage(gateway)
            external_mb = gateway.get_memory_mb("k8s", "outsideUse")
        server.shutdown()

    assert external_mb == pod_count * POD_MEMORY_MB, f"{pod_count} pods use {external_mb} MiB"
    return usage
