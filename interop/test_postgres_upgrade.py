"""A store of release 0.1.0 is upgraded on a promoted database. SQL statements simulate that release's leader."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from replicas import call_with_retry, get_recovery_time, sort_leader_first
from support import REPOSITORY_ROOT

RELEASED_DUMP = (REPOSITORY_ROOT / "tests/fixtures/stores/0.1.0/postgres.sql").read_text()
SEND_HEARTBEAT = "UPDATE leader SET beat = beat + 1 WHERE epoch = 1"
STEP_DOWN = "UPDATE leader SET epoch = epoch + 1, address = '' WHERE epoch = 1"


@pytest.fixture
def url(primary, standby):
    """The URL of a database with the released store, whose leader has not stepped down."""
    url = standby.add_to_url(primary.create_database())
    primary.run_sql(f"SET ROLE gate; {RELEASED_DUMP}", url)
    standby.wait_for_replay()
    return url


def fail_over(primary, standby):
    primary.stop()
    standby.promote()
    standby.run_sql("CHECKPOINT")


@contextlib.contextmanager
def simulate_leader(server, url):
    stop_event = threading.Event()

    def send_heartbeats():
        while not stop_event.wait(0.5):
            server.run_sql(SEND_HEARTBEAT, url)

    with ThreadPoolExecutor() as executor:
        future = executor.submit(send_heartbeats)
        try:
            yield
        finally:
            stop_event.set()
        future.result()


def count_held_jobs(gateway):
    jobs = call_with_retry(gateway, "JobService/ListJobs")["jobs"]
    return sum(job.get("awaitsConfirmation", False) for job in jobs)


def assert_no_hold(gateways):
    leader = sort_leader_first(gateways)[0]
    assert count_held_jobs(leader) == 0
    assert get_recovery_time(leader) == 0


def assert_hold(gateways):
    leader = sort_leader_first(gateways)[0]
    assert count_held_jobs(leader) > 0
    assert get_recovery_time(leader) > 0


@pytest.mark.parametrize("replica_count", [1, 2])
def test_an_upgrade_while_the_leader_is_alive_holds_no_job(primary, standby, url, start_replicas, replica_count):
    fail_over(primary, standby)
    with simulate_leader(standby, url):
        assert_no_hold(start_replicas(*[url] * replica_count))


def test_an_upgrade_after_the_leader_stepped_down_holds_no_job(primary, standby, url, start_replicas):
    fail_over(primary, standby)
    standby.run_sql(STEP_DOWN, url)
    assert_no_hold(start_replicas(url))


def test_an_upgrade_with_no_write_since_the_promotion_holds_jobs(primary, standby, url, start_replicas):
    fail_over(primary, standby)
    assert_hold(start_replicas(url))


@pytest.mark.parametrize("checkpoint_timeline", ["old", "new"])
def test_a_step_down_before_the_promotion_holds_jobs(primary, standby, url, start_replicas, checkpoint_timeline):
    primary.run_sql(STEP_DOWN, url)
    standby.stop_replication()
    primary.run_sql("UPDATE leader SET epoch = epoch + 1, address = 'lost', commits = commits + 1", url)
    primary.stop()
    standby.promote()
    # Without this, the promotion's own checkpoint is spread over many seconds.
    if checkpoint_timeline == "new":
        standby.run_sql("CHECKPOINT")
    assert_hold(start_replicas(url))


def test_a_step_down_in_a_loaded_dump_holds_jobs(primary, standby, url, start_replicas):
    fail_over(primary, standby)
    standby.run_sql(STEP_DOWN, url)
    dump = standby.run_client("pg_dump", "--inserts", "--clean", url.rpartition("/")[2])
    dump_path = standby.directory / "dump.sql"
    dump_path.write_text(dump)
    standby.run_client("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-d", url.rpartition("/")[2], "-f", str(dump_path))
    assert_hold(start_replicas(url))
