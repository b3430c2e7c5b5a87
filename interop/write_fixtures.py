"""Writes this version's store fixtures, which later versions must open: `interop/run write_fixtures.py`.

Run it once for each version, and never for a released one. `SCHEDGATE_FIXTURE_NAME` replaces the version as the
directory's name, for a store format that has no release yet. The tests of the store's migrations read its output.
"""

import contextlib
import gzip
import json
import os
import shutil
import sqlite3
import subprocess
import tomllib
from collections.abc import Iterator
from pathlib import Path

from gateway import Gateway
from postgres import Postgres
from replicas import CLUSTERS, QUEUES, build_task_job
from support import REPOSITORY_ROOT, Json

VERSION = tomllib.loads((REPOSITORY_ROOT / "Cargo.toml").read_text())["package"]["version"]
OUTPUT_DIRECTORY = REPOSITORY_ROOT / "tests/fixtures/stores" / os.environ.get("SCHEDGATE_FIXTURE_NAME", VERSION)
# No record may expire, regardless of when the store is opened.
SETTINGS = dict.fromkeys(["retention", "lease", "lost_after", "claim", "heartbeat_interval"], "90y")
type Call = tuple[str, Json]


def populate_store(gateway: Gateway) -> list[Call]:
    """Creates jobs in every state, and every record type. Returns idempotent calls that read all of them."""
    calls: list[Call] = []

    def submit_named_job(name: str, queue: str = "web") -> str:
        launch = {"command": ["echo", "zoë"], "environment": {"KEY": "value"}}
        request: Json = {
            "job": build_task_job(queue, name=name, cluster="east", labels={"run": name}, task=launch),
            "request_id": name,
        }
        job_id = gateway.submit_job(**request)
        calls.append(("JobService/SubmitJob", request))
        calls.extend([("JobService/GetJob", {"id": job_id}), ("JobService/ListJobs", {"labels": {"run": name}})])
        return job_id

    for state in ["SUCCEEDED", "FAILED", "LOST", "RUNNING", "SUBMITTED"]:
        job_id = submit_named_job(state)
        request = {"cluster": "east", "request_id": state}
        lease = gateway.call("LeaseService/LeaseJobs", **request)["leases"][0]
        report = {"job_id": job_id, "token": lease["token"]}
        if state == "LOST":
            gateway.call("JobService/UpdateJob", id=job_id, declare_lost=True)
        elif state == "SUBMITTED":
            calls.append(("LeaseService/LeaseJobs", request))
        else:
            gateway.call("LeaseService/ReportJobs", reports=[{**report, "state": f"JOB_STATE_{state}"}])

    submit_named_job("ASSIGNED")
    gateway.call("QueueService/PauseQueue", path="etl", reason="audit")
    gateway.call("JobService/UpdateJob", id=submit_named_job("QUEUED", "etl"), priority=3)
    gateway.call("JobService/CancelJob", id=submit_named_job("CANCELLED", "etl"), reason="not needed")
    gateway.call(
        "ClusterService/ReportCluster", cluster={"id": "north", "partitions": [{"capacity": {"memory_mb": 2048}}]}
    )
    gateway.call("ClusterService/CordonCluster", id="north", reason="repairs")

    weighted_policy: Json = {"type": "weighted-home", "weights": {"router": {"east": 0.75, "west": 0.25}}}
    for queue, policy in [
        ("root.web", {"type": "hash"}),
        ("root.web", weighted_policy),
        ("gone", {"type": "Own", "params": "AP8="}),
    ]:
        gateway.call("PolicyService/SetPolicy", policy={"queue": queue, **policy}, allow_unroutable=True)
    gateway.call("PolicyService/DeletePolicy", queue="gone")

    calls += [("PolicyService/ListPolicyRevisions", {"queue": queue}) for queue in ["root.web", "gone"]]
    calls += [("PolicyService/GetPolicy", {"queue": "root.web"}), ("JobService/ListJobs", {})]
    return [*calls, ("QueueService/ListQueues", {}), ("ClusterService/ListClusters", {})]


def record_responses(gateway: Gateway, calls: list[Call], name: str) -> None:
    def strip_unstable_fields(response: Json) -> Json:
        """A later version may reword a job's message, and a restore changes a list's cursor. Events are stable."""
        if "jobId" in response:
            return response

        # The usage of an unfinished job grows with time.
        unstable_keys = ["message", "cursor"] if "endTime" in response else ["message", "cursor", "usage"]
        return {key: value for key, value in response.items() if key not in unstable_keys}

    lines = []
    for rpc, request in calls:
        response_json = json.dumps(gateway.call(rpc, **request))
        response = json.loads(response_json, object_hook=strip_unstable_fields)
        lines.append(json.dumps([rpc, request, response], separators=(",", ":")))
    (OUTPUT_DIRECTORY / f"{name}.jsonl").write_text("\n".join([*lines, ""]))


@contextlib.contextmanager
def run_gateway(directory: Path, *options: str) -> Iterator[Gateway]:
    gateway = Gateway(directory, CLUSTERS, settings=SETTINGS, queues=QUEUES, options=options)
    try:
        gateway.start()
        yield gateway
    finally:
        gateway.kill()


def test_write_store_fixtures(tmp_path: Path) -> None:
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with run_gateway(tmp_path / "sqlite") as gateway:
        calls = populate_store(gateway)
        record_responses(gateway, calls, "sqlite")
    shutil.copy(tmp_path / "sqlite/schedgate.toml", OUTPUT_DIRECTORY)
    with contextlib.closing(sqlite3.connect(tmp_path / "sqlite/data/schedgate.db")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    (OUTPUT_DIRECTORY / "sqlite.db.gz").write_bytes(gzip.compress((tmp_path / "sqlite/data/schedgate.db").read_bytes()))

    for command, store_name in [("backup", "sqlite"), ("restore", "restored")]:
        arguments = [command, str(OUTPUT_DIRECTORY / "backup"), "--data-dir", str(tmp_path / store_name / "data")]
        subprocess.run([os.environ["SCHEDGATE_BINARY"], *arguments], check=True)
    with run_gateway(tmp_path / "restored") as gateway:
        record_responses(gateway, calls, "backup")

    with Postgres() as postgres:
        url = postgres.create_database()
        with run_gateway(tmp_path / "postgres", "--database-url", url) as gateway:
            record_responses(gateway, populate_store(gateway), "postgres")
        # A gateway that opens the dump must not follow the killed leader, or detect a database failover.
        postgres.run_sql("UPDATE leader SET address = '', timeline = ''", url)
        dump = postgres.run_client("pg_dump", "--inserts", "--no-owner", url.rpartition("/")[2])

    # Without comments, psql commands and session settings, any client can run the dump in any schema.
    lines = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\", "SET ", "SELECT "))]
    (OUTPUT_DIRECTORY / "postgres.sql").write_text("\n".join([*lines, ""]).replace(" public.", " "))
