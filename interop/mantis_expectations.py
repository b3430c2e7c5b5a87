"""The Mantis driver's expected behaviour for each recorded response. Entry point: `EXPECTATIONS`."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from gateway import Gateway
from mantis_master import ROUTE_PATTERNS, ReplayMaster, find_route
from support import Json, wait_until

CLUSTER_ID = "streams"
TIMEOUT_SECONDS = 30


@dataclass
class Replay:
    """The replay of `recording`. Both masters are in the cluster's `urls`, and `master` is the first."""

    recording: Json
    recordings: dict[str, Json]
    master: ReplayMaster
    second_master: ReplayMaster
    gateway: Gateway

    def submit_job(self, **fields: object) -> str:
        """Submits a job of 1 MiB, so that a larger quota usage originates from a response."""
        stage = {"numberOfInstances": 1, "machineDefinition": {"cpuCores": 1, "memoryMB": 1}}
        job = {"name": "Sine", "user": "alice", "jobSla": {"durationType": "Perpetual"}}
        text = json.dumps({**job, "schedulingInfo": {"stages": {"1": stage}}, **fields})
        return str(self.gateway.call("JobService/SubmitJob", mantis_json=text)["job"]["id"])

    def submit_job_as(self, view: Json) -> str:
        """Submits a job that receives the Mantis id of `view`, and waits until the master has accepted it."""
        accepted = self.recordings["submit-201"]
        metadata = {**accepted["body"]["jobMetadata"], "jobId": view["jobMetadata"]["jobId"]}
        self.master.responses["submit"] = {**accepted, "body": {**accepted["body"], "jobMetadata": metadata}}
        job_id = self.submit_job()
        self.gateway.wait_for_state(job_id, "SUBMITTED")
        return job_id

    def wait_for_requests(self, route: str, count: int) -> None:
        """Waits until `master` has received `count` requests on `route` in total."""
        wait_until(lambda: self.master.count_requests(route) >= count, f"{count} of {route}", TIMEOUT_SECONDS)

    def wait_for_polls(self) -> None:
        self.wait_for_requests("list_ids", self.master.count_requests("list_ids") + 5)

    def wait_for_memory(self, field: str, expected_mb: int) -> None:
        wait_until(
            lambda: self.gateway.get_memory_mb(CLUSTER_ID, field) == expected_mb,
            lambda: f"{field} of {expected_mb} MiB: {self.gateway.get_cluster(CLUSTER_ID)}",
            TIMEOUT_SECONDS,
        )


def build_idle_responses(recordings: dict[str, Json]) -> dict[str, Json]:
    """Returns the responses of a master that has no jobs, and accepts a submission."""
    return {
        "master_info": recordings["master-info"],
        "list_ids": {**recordings["list-ids-only"], "body": []},
        "list": recordings["list-empty"],
        "search": recordings["list-empty"],
        "read": recordings["job-404"],
        "read_job_cluster": recordings["cluster-get"],
        "submit": recordings["submit-201"],
        "kill": recordings["kill-202"],
    }


def expect_accepted(replay: Replay, *, route: str, memory_mb: int) -> None:
    replay.master.responses[route] = replay.recording
    job = replay.gateway.wait_for_state(replay.submit_job(), "SUBMITTED")

    assert job["externalId"] == replay.master.responses["submit"]["body"]["jobMetadata"]["jobId"], job
    assert replay.master.count_requests(route) > 0
    replay.wait_for_memory("charged", memory_mb)


def expect_rejected(replay: Replay, *, diagnostics: str) -> None:
    replay.master.responses["submit"] = replay.recording
    job = replay.gateway.wait_for_state(replay.submit_job(), "FAILED")

    assert diagnostics in job["diagnostics"], job
    assert replay.master.count_requests("submit") == 1


def expect_found_without_resubmission(replay: Replay) -> None:
    replay.master.responses["submit"] = replay.recording
    job_id = replay.submit_job()
    replay.wait_for_requests("submit", 1)
    replay.wait_for_polls()
    assert replay.gateway.get_job(job_id)["state"] == "ASSIGNED"

    read = replay.recordings["job-accepted"]
    metadata = {**read["body"]["jobMetadata"], "labels": [{"name": "schedgate.job", "value": f"schedgate-{job_id}"}]}
    replay.master.responses["read"] = {**read, "body": {**read["body"], "jobMetadata": metadata}}
    replay.master.responses["list_ids"] = {**replay.recordings["list-ids-only"], "body": [metadata["jobId"]]}

    replay.gateway.wait_for_state(job_id, "SUBMITTED")
    assert replay.master.count_requests("submit") == 1


def expect_resubmitted(replay: Replay) -> None:
    replay.master.responses["submit"] = replay.second_master.responses["submit"] = replay.recording
    started_at = time.monotonic()
    job_id = replay.submit_job()
    replay.wait_for_requests("submit", 2)
    assert time.monotonic() - started_at >= int(replay.recording["headers"].get("Retry-After", 0))

    replay.master.responses["submit"] = replay.recordings["submit-201"]
    replay.gateway.wait_for_state(job_id, "SUBMITTED")


def expect_redirect_to_leader(replay: Replay) -> None:
    """The recorded `Location` is replaced, so that it can only name a server of this test."""
    redirect = {**replay.recording, "headers": {**replay.recording["headers"], "Location": replay.second_master.url}}
    replay.master.responses.update(dict.fromkeys(ROUTE_PATTERNS, redirect))

    job = replay.gateway.wait_for_state(replay.submit_job(), "SUBMITTED")

    assert job["link"].startswith(replay.second_master.url), job
    assert replay.second_master.count_requests("submit") == 1


def expect_state(replay: Replay, *, state: str, message: str, memory_mb: int = 0, route: str = "read") -> None:
    body = replay.recording["body"]
    job_id = replay.submit_job_as(body if route == "read" else body["list"][0])
    replay.master.responses[route] = replay.recording
    replay.wait_for_polls()

    job = replay.gateway.wait_for_state(job_id, state)
    assert message in job["message"], job
    replay.wait_for_memory("charged", memory_mb)


def expect_no_change(replay: Replay, *, route: str) -> None:
    """The response does not change the job's state, and does not prevent a later result."""
    completed = replay.recordings["job-completed"]
    job_id = replay.submit_job_as(completed["body"])
    replay.master.responses[route] = replay.recording
    replay.wait_for_requests(route, replay.master.count_requests(route) + 3)
    assert replay.gateway.get_job(job_id)["state"] == "SUBMITTED"

    replay.master.responses["read"] = completed
    replay.gateway.wait_for_state(job_id, "SUCCEEDED")


def expect_cancelled(replay: Replay, *, diagnostics: str = "") -> None:
    """The job retains its quota after any response to the kill, until its view has a terminal state."""
    killed = replay.recordings["job-killed"]
    job_id = replay.submit_job_as(killed["body"])
    replay.master.responses["kill"] = replay.recording
    replay.gateway.call("JobService/CancelJob", id=job_id)
    replay.wait_for_requests("kill", 1)
    replay.wait_for_polls()

    job = replay.gateway.get_job(job_id)
    assert (job["state"], job.get("diagnostics", "").rpartition(": ")[2]) == ("SUBMITTED", diagnostics), job

    replay.master.responses["read"] = killed
    replay.gateway.wait_for_state(job_id, "CANCELLED")


def expect_external_usage(replay: Replay, *, memory_mb: int) -> None:
    views = replay.recording["body"]["list"]
    mantis_ids = [view["jobMetadata"]["jobId"] for view in views]
    replay.master.responses["list"] = replay.recording
    replay.master.responses["list_ids"] = {**replay.recordings["list-ids-only"], "body": mantis_ids}
    replay.wait_for_memory("outsideUse", memory_mb)

    replay.master.responses.update(build_idle_responses(replay.recordings))
    replay.wait_for_memory("outsideUse", 0)


def expect_omitted_jobs_counted(replay: Replay) -> None:
    """Three jobs of 1,024 MiB are in the list of ids, and absent from the full list."""
    ids = replay.recordings["list-ids-only"]
    read = replay.recordings["job-accepted"]
    for mantis_id in ids["body"]:
        metadata = {**read["body"]["jobMetadata"], "jobId": mantis_id}
        replay.master.responses[f"/api/v1/jobs/{mantis_id}"] = {
            **read,
            "body": {**read["body"], "jobMetadata": metadata},
        }
    replay.master.responses.update(list=replay.recordings["list-empty-though-jobs-live"], list_ids=ids)

    replay.wait_for_memory("outsideUse", 3072)


def expect_inherited_resources(replay: Replay, *, memory_mb: int, version: float | None = None) -> None:
    """A job cluster has the same body in the responses to its creation and to a read."""
    replay.master.responses["read_job_cluster"] = {**replay.recording, "status": 200}
    job = replay.gateway.wait_for_state(replay.submit_job(schedulingInfo=None, version=version), "SUBMITTED")

    assert int(job["charge"]["memoryMb"]) == memory_mb, job


def expect_unknown_job_cluster(replay: Replay) -> None:
    replay.master.responses["read_job_cluster"] = replay.recording
    job = replay.gateway.wait_for_state(replay.submit_job(schedulingInfo=None), "FAILED")

    assert "the job cluster does not exist" in job["diagnostics"], job
    assert replay.master.count_requests("submit") == 0


def expect_never_requested(replay: Replay) -> None:
    """Every replay fails on a request that matches no route, so the driver cannot receive this response."""
    request = replay.recording["request"]
    assert find_route(request["method"], request["path"]) is None, request


_expect_killed = partial(expect_state, state="FAILED", message="killed at the Mantis master")

EXPECTATIONS: dict[str, Callable[[Replay], None]] = {
    "archived-workers-killed": expect_never_requested,
    "cluster-create": partial(expect_inherited_resources, memory_mb=1024),
    "cluster-create-409": expect_never_requested,
    "cluster-create-no-artifact": expect_never_requested,
    "cluster-create-no-resource-cluster": expect_never_requested,
    "cluster-disable": expect_never_requested,
    "cluster-get": partial(expect_inherited_resources, memory_mb=1024),
    "cluster-get-404": expect_unknown_job_cluster,
    "cluster-get-autoscaled": partial(expect_inherited_resources, memory_mb=3 * 1024 + 4096),
    "cluster-get-autoscaled-after-submit": partial(expect_inherited_resources, memory_mb=3 * 1024 + 4096),
    "cluster-get-two-versions": partial(expect_inherited_resources, memory_mb=1024, version=1.0),
    "job-404": partial(expect_no_change, route="read"),
    "job-404-no-cluster": partial(expect_no_change, route="read"),
    "job-accepted": partial(expect_state, state="SUBMITTED", message="not started yet", memory_mb=1024),
    "job-completed": partial(expect_state, state="SUCCEEDED", message="completed the job"),
    "job-failed": partial(expect_state, state="FAILED", message="the job failed"),
    "job-killed": _expect_killed,
    "job-killed-after-failover": partial(expect_state, state="LOST", message="finished or been killed"),
    "job-killed-before-start": _expect_killed,
    "job-launched": partial(expect_state, state="RUNNING", message="started every worker", memory_mb=1024),
    "job-malformed-id": partial(expect_no_change, route="read"),
    "job-of-disabled-cluster": _expect_killed,
    "job-resized": partial(expect_state, state="RUNNING", message="started every worker", memory_mb=3072),
    "job-runtime-limit": partial(expect_state, state="FAILED", message="runtimeLimitSecs of 2"),
    "kill-202": expect_cancelled,
    "kill-400-no-user": partial(expect_cancelled, diagnostics="Missing required parameter 'user'"),
    "kill-404-finished": expect_cancelled,
    "kill-no-cluster": expect_cancelled,
    "leader-loading-503": expect_resubmitted,
    "list-by-label-finished": partial(_expect_killed, route="search"),
    "list-compact": expect_never_requested,
    "list-empty": partial(expect_no_change, route="search"),
    "list-empty-though-jobs-live": expect_omitted_jobs_counted,
    "list-ids-only": expect_omitted_jobs_counted,
    "list-live": partial(expect_external_usage, memory_mb=1024),
    "list-page-1": partial(expect_external_usage, memory_mb=2048),
    "list-page-2": partial(expect_external_usage, memory_mb=2048),
    "list-page-3": partial(expect_external_usage, memory_mb=1024),
    "list-uri-too-long": partial(expect_no_change, route="search"),
    "master-configs": expect_never_requested,
    "master-info": partial(expect_accepted, route="master_info", memory_mb=1024),
    "pool-overview": expect_never_requested,
    "pools": expect_never_requested,
    "scale-stage": expect_never_requested,
    "standby-302-get": expect_redirect_to_leader,
    "standby-302-post": expect_redirect_to_leader,
    "standby-master-info": expect_redirect_to_leader,
    "standby-no-leader": expect_resubmitted,
    "submit-201": partial(expect_accepted, route="submit", memory_mb=1024),
    "submit-201-autoscaled": partial(expect_accepted, route="submit", memory_mb=1024 + 4096),
    "submit-400-disabled": partial(expect_rejected, diagnostics="in disabled State"),
    "submit-400-error-null": partial(expect_rejected, diagnostics="states no cause"),
    "submit-400-limit": partial(expect_rejected, diagnostics="max CPU per worker 8"),
    "submit-400-parse": partial(expect_rejected, diagnostics="Cannot deserialize"),
    "submit-404": partial(expect_rejected, diagnostics="doesn't exist"),
    "submit-429": expect_resubmitted,
    "submit-500-duplicate-attribute": partial(expect_rejected, diagnostics="Duplicate key jdk"),
    "submit-500-invalid": partial(expect_rejected, diagnostics="must be >0"),
    "submit-500-submission-failed": partial(expect_rejected, diagnostics="submission failed"),
    "submit-500-timeout-but-started": expect_found_without_resubmission,
    "submit-same-tag": partial(expect_accepted, route="submit", memory_mb=1024),
}
