"""Tests a SQLite store on a file system with no free space. Requires root, to mount it."""

import contextlib
import errno
import subprocess

import pytest

from gateway import Gateway, RpcError
from support import wait_until

MIB = 1 << 20
DISK_MIB = 40
JOB = {
    "name": "large",
    "user": "alice",
    "stages": [{"instances": 1, "resourcesText": "memory=1g,vcores=1"}],
    "task": {"command": ["x" * 20_000]},
}
QUEUES = {"yarn.scheduler.capacity.root.queues": "default", "yarn.scheduler.capacity.root.default.capacity": 100}


@pytest.fixture
def gateway(tmp_path):
    data_directory = tmp_path / "data"
    data_directory.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_MIB}m,mode=700", "tmpfs", data_directory], check=True)
    gateway = Gateway(tmp_path, queues=QUEUES)
    try:
        gateway.start()
        yield gateway
    finally:
        gateway.kill()
        subprocess.run(["umount", data_directory], check=True)
        print(gateway.read_log())


def finish_jobs_until_full(gateway, max_batches):
    """Returns whether a write failed."""
    try:
        for _ in range(max_batches):
            response = gateway.call("JobService/SubmitJobs", requests=[{"job": JOB}] * 50)
            assert all("job" in result for result in response["results"]), response["results"][0]
            gateway.call("JobService/CancelJobs", filter={"queue": "root"})
    except RpcError as error:
        if error.code != "unavailable":
            raise
        return True
    return False


def fill_file_system(path):
    with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
        path.write_bytes(bytes(DISK_MIB * MIB))


def has_recovered(gateway):
    if gateway.call("JobService/ListJobs", states=["JOB_STATE_CANCELLED"], pageSize=1).get("jobs"):
        return False
    with contextlib.suppress(RpcError):
        return bool(gateway.submit_job(JOB))
    return False


@pytest.mark.parametrize("filled_by", ["jobs", "another file"])
def test_restart_on_full_disk_deletes_expired_jobs_and_reclaims_their_space(gateway, tmp_path, filled_by):
    if filled_by == "jobs":
        assert finish_jobs_until_full(gateway, 2 * DISK_MIB)
    else:
        assert not finish_jobs_until_full(gateway, 10)
    gateway.kill()
    fill_file_system(tmp_path / "data/filler")

    (tmp_path / "schedgate.toml").write_text('retention = "1ms"')
    gateway.start()

    wait_until(lambda: has_recovered(gateway), "retention to free space for a new job")
    wait_until(lambda: (tmp_path / "data/schedgate.db").stat().st_size < 4 * MIB, "the database file to shrink")
