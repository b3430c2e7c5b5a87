"""On real YARN, the accounted usage of jobs and of external applications matches the ResourceManager's."""

import csv

import pytest

from jobs import build_yarn_job
from support import run_schedgate, wait_until

# The cluster is shared with other tests, which use other names.
JOB_USER = "usage-job"
EXTERNAL_USER = "usage-external"


def sum_user_usage(east, user):
    apps = east.list_apps(f"user={user}")
    return (len(apps), sum(app["memorySeconds"] for app in apps), sum(app["vcoreSeconds"] for app in apps))


def export_totals(gateway):
    """Returns the job count, MiB-seconds and vcore-seconds by user and by the value of `external`."""
    result = run_schedgate("usage", "--since", "7d", "--by", "user", "-o", "csv", "--server", gateway.address)
    assert result.returncode == 0, result.stderr
    return {
        (row["user"], row["external"]): (
            int(row["job_count"]),
            float(row["memory_mb_seconds"]),
            float(row["vcore_seconds"]),
        )
        for row in csv.DictReader(result.stdout.splitlines())
        if row["user"] in (JOB_USER, EXTERNAL_USER)
    }


def test_totals_match_resource_manager_across_restart(start_gateway, east, tmp_path):
    gateway = start_gateway([east.build_settings()], settings={"queue_modes": {"root": "observe"}})
    finish_marker = tmp_path / "finish"
    long_command = f"sleep 2; until [ -e {finish_marker} ]; do sleep 0.2; done"
    retried_job = build_yarn_job("sleep 1; false", user=JOB_USER, retry={"max_attempts": 2})

    short_id = gateway.submit_job(build_yarn_job("true", user=JOB_USER))
    retried_id = gateway.submit_job(retried_job)
    east.submit_external_app("true", EXTERNAL_USER, 128)
    gateway.wait_for_state(short_id, "SUCCEEDED")
    gateway.wait_for_state(retried_id, "FAILED")

    long_id = gateway.submit_job(build_yarn_job(long_command, user=JOB_USER))
    east.submit_external_app(long_command, EXTERNAL_USER, 128)
    wait_until(
        lambda: [totals[0] for totals in export_totals(gateway).values()] == [2, 3],
        lambda: f"the running applications to be included in {export_totals(gateway)}",
    )

    # Both finish while the gateway is down.
    gateway.kill()
    finish_marker.touch()
    wait_until(lambda: not east.list_apps("states=ACCEPTED,RUNNING"), "the applications to finish")
    gateway.start()
    jobs = [gateway.wait_for_state(long_id, "SUCCEEDED"), gateway.get_job(short_id), gateway.get_job(retried_id)]

    # The retried job has two applications.
    app_count, memory_seconds, vcore_seconds = sum_user_usage(east, JOB_USER)
    expected = {
        (JOB_USER, "false"): pytest.approx((app_count - 1, memory_seconds, vcore_seconds), rel=0.02),
        (EXTERNAL_USER, "true"): pytest.approx(sum_user_usage(east, EXTERNAL_USER), rel=0.02),
    }
    wait_until(lambda: export_totals(gateway) == expected, lambda: f"{export_totals(gateway)} to equal {expected}")
    print(export_totals(gateway), expected)
    assert sum(job.get("usage", {}).get("memoryMbSeconds", 0) for job in jobs) == pytest.approx(
        memory_seconds, rel=0.02
    )

    observations = gateway.call("JobService/ReportObservations")["observations"]
    assert {entry["user"] for entry in observations if entry.get("external")} >= {EXTERNAL_USER}
