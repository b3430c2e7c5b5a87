"""Measures the dispatch latency of each kind of cluster. Both timestamps are recorded by the cluster."""

import contextlib
import getpass
import shlex
from pathlib import Path

from dispatch_latency_kubernetes import WatchRecorder, is_job_complete, is_job_started, is_pod_succeeded
from dispatch_latency_mantis import FakeMaster
from dispatch_latency_sampling import POLL_INTERVAL_SECONDS, FinishFifo, Measurement, compute_latencies_ms, run_jobs
from jobs import build_container_job, build_yarn_job
from kubernetes_cluster import KubernetesCluster
from kubernetes_dispatch import get_jobs_path
from single_cluster_gateway import QUEUE, start_gateway
from support import Process
from yarn import YarnCluster

# The memory of each job and of each cluster. It is that of the default node of a `KubernetesCluster`.
MEMORY_MB = 4096
CAPACITY = f"memory={MEMORY_MB}m,vcores=16"
STAGE = {"instances": 1, "resources": {"memory_mb": MEMORY_MB, "vcores": 1}}
POLL_BOUND = f"`poll_interval`, {POLL_INTERVAL_SECONDS} s"
# The Job controller processes a pod's event after this delay, in a batch with all events since then.
JOB_CONTROLLER_BATCH_SECONDS = 1


def measure_lease(directory: Path, finish_delays: list[float]) -> list[Measurement]:
    with contextlib.ExitStack() as stack:
        fifo = stack.enter_context(contextlib.closing(FinishFifo(directory)))
        gateway = stack.enter_context(start_gateway({"id": "local", "kind": "lease"}))
        options = ["--server", gateway.address, "--capacity", CAPACITY, "--state-dir", str(directory / "state")]
        agent = Process([gateway.binary, "agent", "local", *options], directory / "agent")
        stack.callback(agent.kill)
        agent.start()
        agent.wait_until(lambda: "cluster local is" in agent.read_log())

        script = f"""LC_ALL=C; start_time=$EPOCHREALTIME
{fifo.wait_command}
echo $start_time $EPOCHREALTIME >{shlex.quote(str(directory))}/$SCHEDGATE_JOB_ID"""
        launch = {"command": ["bash", "-c", script]}
        job = {"name": "latency", "user": getpass.getuser(), "stages": [STAGE], "task": launch}
        job_ids = run_jobs(gateway, job, fifo.finish_job, finish_delays)

    start_times = {}
    finish_times = {}
    for job_id in job_ids:
        start_times[job_id], finish_times[job_id] = map(float, (directory / job_id).read_text().split())

    latencies_ms = compute_latencies_ms(job_ids, finish_times, start_times)
    interval = "A process's last command to the next one's first"
    return [Measurement("Lease, with `schedgate agent`", interval, "No interval: a long poll", latencies_ms)]


def measure_yarn(directory: Path, finish_delays: list[float]) -> list[Measurement]:
    with (
        contextlib.closing(FinishFifo(directory)) as fifo,
        YarnCluster(directory, "yarn", memory_mb=MEMORY_MB) as cluster,
    ):
        settings = cluster.build_settings()
        del settings["poll_interval"]
        with start_gateway(settings) as gateway:
            job_ids = run_jobs(gateway, build_yarn_job(fifo.wait_command, MEMORY_MB), fifo.finish_job, finish_delays)

        start_times = {}
        finish_times = {}
        for job_id in job_ids:
            (app,) = cluster.list_apps(f"applicationTags=schedgate-{job_id}")
            start_times[job_id] = app["startedTime"] / 1000
            finish_times[job_id] = app["finishedTime"] / 1000

    latencies_ms = compute_latencies_ms(job_ids, finish_times, start_times)
    return [Measurement("YARN", "`finishedTime` to the next `startedTime`", POLL_BOUND, latencies_ms)]


def measure_kubernetes(directory: Path, finish_delays: list[float]) -> list[Measurement]:
    # Otherwise a pod's finish could be in the same batch as its start, which shortens the latency.
    finish_delays = [JOB_CONTROLLER_BATCH_SECONDS + delay for delay in finish_delays]

    with contextlib.closing(FinishFifo(directory)) as fifo, KubernetesCluster(directory) as cluster:
        namespace = cluster.create_namespace()
        pod_watch = WatchRecorder(cluster.api, f"/api/v1/namespaces/{namespace}/pods")
        job_watch = WatchRecorder(cluster.api, get_jobs_path(namespace))
        with start_gateway(cluster.build_settings({QUEUE: namespace})) as gateway:
            job = build_container_job(fifo.wait_command, MEMORY_MB)
            job_ids = run_jobs(gateway, job, fifo.finish_job, finish_delays)

        start_times = job_watch.wait_for_times(job_ids, is_job_started)
        pod_finish_times = pod_watch.wait_for_times(job_ids, is_pod_succeeded)
        job_finish_times = job_watch.wait_for_times(job_ids, is_job_complete)

    return [
        Measurement(
            "Kubernetes, from the pod",
            "Pod `Succeeded` to the next Job's start",
            f"The Job controller's batching, {JOB_CONTROLLER_BATCH_SECONDS} s, plus the next row",
            compute_latencies_ms(job_ids, pod_finish_times, start_times),
        ),
        Measurement(
            "Kubernetes, from the Job",
            "Job `Complete` to the next Job's start",
            "No interval: a watch",
            compute_latencies_ms(job_ids, job_finish_times, start_times),
        ),
    ]


def measure_mantis(_directory: Path, finish_delays: list[float]) -> list[Measurement]:
    with (
        FakeMaster() as master,
        start_gateway({"id": "mantis", "kind": "mantis", "urls": [master.url], "capacity": CAPACITY}) as gateway,
    ):
        job = {"name": "Sine", "user": "alice", "stages": [STAGE], "mantis": {}}
        job_ids = run_jobs(gateway, job, master.finish_job, finish_delays)
        mantis_jobs = {job_id: master.get_job(gateway.get_job(job_id)["externalId"]) for job_id in job_ids}

    submit_times = {job_id: job.submit_time for job_id, job in mantis_jobs.items()}
    finish_times = {job_id: job.finish_time for job_id, job in mantis_jobs.items() if job.finish_time is not None}
    latencies_ms = compute_latencies_ms(job_ids, finish_times, submit_times)
    return [Measurement("Mantis, **fake** master", "`Completed` to the next submission", POLL_BOUND, latencies_ms)]
