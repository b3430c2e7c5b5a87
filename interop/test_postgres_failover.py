"""A real streaming standby is promoted: no job runs twice, and a verified promotion puts no job on hold."""

import signal

import pytest

from replicas import call_with_retry, get_recovery_time, sort_leader_first, submit_with_retry
from support import run_schedgate, wait_until


def submit_job(gateway, request_id):
    return submit_with_retry(gateway, request_id, cluster="east")


def lease_jobs(gateway, request_id):
    response = call_with_retry(gateway, "LeaseService/LeaseJobs", cluster="east", request_id=request_id, max_jobs=4)
    return {lease["job"]["id"]: lease["token"] for lease in response.get("leases", [])}


def set_policy(gateway):
    response = call_with_retry(gateway, "PolicyService/SetPolicy", policy={"queue": "etl", "type": "uniform"})
    return int(response["policy"]["revision"])


def is_held(gateway, job_id):
    return call_with_retry(gateway, "JobService/GetJob", id=job_id)["job"].get("awaitsConfirmation", False)


def get_counters(server, url):
    """Returns the last epoch, event cursor and policy revision."""
    sql = "SELECT epoch, (SELECT max(cursor) FROM event_index), (SELECT max(revision) FROM policies) FROM leader"
    return [int(value) for value in server.run_sql(sql, url).split("|")]


def wait_for_primary_status(server, url):
    """Waits for three heartbeats, during which the leader checks for other replicas and for a synchronous standby."""
    heartbeat_count = int(server.run_sql("SELECT beat FROM leader", url))
    wait_until(lambda: int(server.run_sql("SELECT beat FROM leader", url)) >= heartbeat_count + 3, "three heartbeats")


@pytest.mark.parametrize("surviving_roles", ["both", "leader", "follower", "none"])
def test_a_job_that_ran_after_the_last_replicated_commit_is_held(primary, standby, start_replicas, surviving_roles):
    url = standby.add_to_url(primary.create_database())
    gateways = sort_leader_first(start_replicas(url, url))
    leader, follower = gateways
    finished_id = submit_job(leader, "finished")
    standby.stop_replication()
    report = {"job_id": finished_id, "token": lease_jobs(leader, "first")[finished_id], "state": "JOB_STATE_SUCCEEDED"}
    call_with_retry(follower, "LeaseService/ReportJobs", reports=[report])
    assert follower.get_job(finished_id)["state"] == "SUCCEEDED"
    lost_revision = set_policy(follower)
    lost_epoch, lost_cursor, _ = get_counters(primary, url)

    killed = {"both": [], "leader": [follower], "follower": [leader], "none": gateways}[surviving_roles]
    for gateway in killed:
        gateway.kill()
    primary.stop(signal.SIGQUIT)
    standby.promote()
    if surviving_roles == "none":
        gateways = start_replicas(url, url)
    else:
        gateways = [gateway for gateway in gateways if gateway.is_running]

    new_id = submit_job(gateways[-1], "new")
    assert list(lease_jobs(gateways[0], "second")) == [new_id]
    assert new_id > finished_id
    assert set_policy(gateways[0]) > lost_revision
    assert int(standby.run_sql("SELECT expired_through FROM leader", url)) > lost_cursor
    assert get_counters(standby, url)[0] > lost_epoch
    for gateway in gateways:
        assert is_held(gateway, finished_id)
        wait_until(lambda gateway=gateway: get_recovery_time(gateway), "the recovery metric")
    errors = [line for gateway in gateways for line in gateway.read_log().splitlines() if "lost commits" in line]
    assert len(errors) == 1, errors
    assert "ERROR" in errors[0]
    assert "held_jobs=1" in errors[0]

    # A restart retains the metric, and does not hold jobs again.
    recovery_time = get_recovery_time(gateways[0])
    pending_id = submit_job(gateways[0], "pending")
    for gateway in gateways:
        gateway.kill()
    (restarted,) = start_replicas(url)
    assert list(lease_jobs(restarted, "third")) == [pending_id]
    assert get_recovery_time(restarted) == recovery_time
    result = run_schedgate("confirm-not-run", "--queue", "root", SCHEDGATE_SERVER=restarted.address)
    assert result.stdout.split() == [finished_id], result
    assert list(lease_jobs(restarted, "fourth")) == [finished_id]


def test_a_job_that_ran_after_a_lost_takeover_is_held(primary, standby, start_replicas):
    url = standby.add_to_url(primary.create_database())
    leader, follower = sort_leader_first(start_replicas(url, url))
    job_id = submit_job(leader, "first")
    wait_for_primary_status(primary, url)

    # The standby receives the leader's last commit, but not the takeover.
    leader.send_signal(signal.SIGSTOP)
    standby.stop_replication()
    assert list(lease_jobs(follower, "first")) == [job_id]
    follower.kill()
    primary.stop(signal.SIGQUIT)
    standby.promote()
    leader.send_signal(signal.SIGCONT)

    assert lease_jobs(leader, "second") == {}
    assert is_held(leader, job_id)


@pytest.mark.parametrize(("replica_count", "synchronous_standby_names"), [(1, ""), (2, "*")])
def test_a_promotion_that_the_leader_verifies_holds_no_job(
    primary, standby, start_replicas, replica_count, synchronous_standby_names
):
    primary.run_sql(f"ALTER SYSTEM SET synchronous_standby_names = '{synchronous_standby_names}'")
    primary.run_sql("SELECT pg_reload_conf()")
    url = standby.add_to_url(primary.create_database())
    gateways = sort_leader_first(start_replicas(*[url] * replica_count))
    first_id = submit_job(gateways[0], "first")
    wait_for_primary_status(primary, url)
    # A clean shutdown sends all WAL to the standby.
    primary.stop()
    standby.promote()
    second_id = submit_job(gateways[-1], "second")

    # The new timeline is recorded, so a process that starts after the promotion also accepts it.
    for gateway in gateways:
        gateway.kill()
    (restarted,) = start_replicas(url)
    assert sorted(lease_jobs(restarted, "first")) == [first_id, second_id]
    assert get_recovery_time(restarted) == 0


def test_a_crash_of_the_database_and_of_every_gateway_holds_no_job(primary, start_replicas):
    (gateway,) = start_replicas(primary.create_database())
    job_id = submit_job(gateway, "first")
    gateway.kill()
    primary.stop(signal.SIGQUIT)
    primary.start()
    gateway.start()
    assert list(lease_jobs(gateway, "first")) == [job_id]
    assert get_recovery_time(gateway) == 0
