"""On real YARN, the gateway preserves queue guarantees, and dispatches no job that a limit of YARN's would block."""

from jobs import ExecutionLog, build_yarn_job
from preemption import PREEMPTION_QUEUES, create_preempting_cluster
from support import wait_until
from yarn import UNFINISHED_STATES, YarnCluster, build_scheduler_settings

# With Hadoop's ApplicationMaster share of 0.1, `default` may use 896 MiB for masters, and each user 512 MiB.
LIMITED_QUEUES = {
    "yarn.scheduler.capacity.root.queues": "default,serial",
    "yarn.scheduler.capacity.root.default.capacity": 50,
    "yarn.scheduler.capacity.root.serial.capacity": 50,
}
PARALLEL_LIMIT = {"yarn.scheduler.capacity.root.serial.max-parallel-apps": 2}


def test_guaranteed_job_starts_on_full_cluster(start_gateway, tmp_path):
    with create_preempting_cluster(tmp_path / "east") as east:
        gateway = start_gateway([east.build_settings()], queues=build_scheduler_settings(PREEMPTION_QUEUES))
        log = ExecutionLog(tmp_path)
        log.wait_for_start(*[gateway.submit_job(log.build_job(memory_mb=1024, queue="adhoc")) for _ in range(4)])
        assert east.call_rest("GET", "/metrics")["clusterMetrics"]["availableMB"] == 0

        job_id = gateway.submit_job(build_yarn_job("true", memory_mb=1024, queue="etl", user="bob"))

        gateway.wait_for_state(job_id, "SUCCEEDED")
        log.finish_jobs()


def test_jobs_above_cluster_limits_remain_queued_in_gateway(start_gateway, tmp_path):
    with YarnCluster(tmp_path / "east", "east", queues=LIMITED_QUEUES | PARALLEL_LIMIT, memory_mb=8192) as east:
        minimum_allocation = {"yarn.scheduler.minimum-allocation-mb": 128}
        gateway = start_gateway([east.build_settings()], queues=LIMITED_QUEUES | minimum_allocation)
        log = ExecutionLog(tmp_path)
        job_ids = []

        for queue, user, memory_mb, started_count, expected_reason in [
            ("default", "alice", 256, 2, "CLUSTER_USER_MASTERS"),
            ("default", "bob", 256, 1, "CLUSTER_QUEUE_MASTERS"),
            ("serial", "alice", 128, 2, "CLUSTER_PARALLEL_JOBS"),
        ]:
            job = log.build_job(queue=queue, user=user, memory_mb=memory_mb)
            *started_ids, blocked_id = [gateway.submit_job(job) for _ in range(started_count + 1)]
            log.wait_for_start(*started_ids)
            job_ids += [*started_ids, blocked_id]

            explanation = gateway.call("JobService/ExplainJob", id=blocked_id)
            assert explanation["state"] == "JOB_STATE_QUEUED"
            assert explanation["decision"]["reason"] == f"WAIT_REASON_{expected_reason}"

        assert [app["runningContainers"] for app in east.list_apps(f"states={UNFINISHED_STATES}")] == [1] * 5

        # YARN enforces the same limit: it does not start another such application.
        app_id = east.submit_external_app("true", "bob", 256)
        wait_until(
            lambda: "AM resource limit exceeded" in east.call_rest("GET", f"/apps/{app_id}")["app"]["diagnostics"],
            "YARN to block the application",
        )
        log.assert_each_succeeds_once(gateway, job_ids)
