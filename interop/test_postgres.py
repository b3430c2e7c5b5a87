"""The gateway on real PostgreSQL: the Rust test suites, replicas, outages, lost commits and TLS."""

import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from cryptography.hazmat.primitives import serialization

from certificates import create_ca, generate_key, issue_certificate
from gateway import RpcError
from postgres import PASSWORD, PgBouncer, Postgres
from postgres_proxy import FaultProxy
from replicas import QUEUES, build_task_job, call_with_retry, sort_leader_first, submit_with_retry, try_call
from support import HOST, REPOSITORY_ROOT, run_schedgate, wait_until
from yarn import build_hadoop_xml


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


def list_job_ids(gateway):
    return [job["id"] for job in call_with_retry(gateway, "JobService/ListJobs").get("jobs", [])]


def set_default_policy(gateway, policy_type):
    return call_with_retry(gateway, "PolicyService/SetPolicy", policy={"queue": "*", "type": policy_type})["policy"]


def assert_failed(result, expected_error):
    assert result.returncode == 1, result
    assert expected_error in result.stderr, result


def assert_outcome(result, expected_error):
    """Asserts success if `expected_error` is `None`."""
    if expected_error is None:
        assert result.returncode == 0, result
    else:
        assert_failed(result, expected_error)


@pytest.mark.cargo
def test_rust_suites_pass_on_postgres(postgres):
    # The Unix socket requires no password. Password hashing is slow in a debug build.
    url = postgres.create_database().replace(HOST, quote(str(postgres.directory), safe=""))
    command = ["cargo", "test", "--quiet", "--lib", "--test", "it", "--", "store::", "rpc::", "::recovery::"]
    # These two tests inspect SQLite's files.
    command += ["--skip", "full_disk_rejects_writes", "--skip", "sigterm_closes_watches"]
    subprocess.run(command, cwd=REPOSITORY_ROOT, env={**os.environ, "SCHEDGATE_TEST_POSTGRES": url}, check=True)
    assert int(postgres.run_sql("SELECT count(*) FROM pg_tables WHERE tablename = 'jobs'", url)) > 10


def test_concurrently_started_replicas_migrate_once_and_load_queues(postgres, start_replicas):
    url = postgres.create_database()
    for gateway in start_replicas(*[url] * 4):
        assert gateway.call("QueueService/GetQueue", path="etl")["queue"]["path"] == "root.etl"
        assert "WARN" not in gateway.read_log()
        assert PASSWORD not in gateway.read_log()
    assert postgres.run_sql("SELECT count(*) - max(version) FROM format", url) == "0"


def test_follower_forwards_caller_identity_and_reads_its_own_writes(postgres, start_replicas):
    auth = {"trusted_proxy": {"addresses": [HOST]}, "administrators": ["ana"]}
    gateway_options = {
        "settings": {"auth": auth, "telemetry": {"public_metrics": True}},
        "headers": {"x-forwarded-user": "ana"},
    }
    _, follower = sort_leader_first(start_replicas(*[postgres.create_database()] * 2, **gateway_options))

    for policy_type in ["hash", "uniform"] * 10:
        stored_policy = set_default_policy(follower, policy_type)
        assert follower.call("PolicyService/GetPolicy", queue="*")["policy"] == stored_policy
        assert stored_policy["author"] == "ana"

    job_id = follower.submit_job(build_task_job(user=""))
    assert follower.get_job(job_id)["user"] == "ana"
    with pytest.raises(RpcError, match="permission_denied"):
        follower.submit_job(build_task_job(user="bo"))


def test_reload_reads_only_leader_files(postgres, start_replicas):
    leader, follower = sort_leader_first(start_replicas(*[postgres.create_database()] * 2))

    def get_max_applications(gateway):
        return int(gateway.call("QueueService/GetQueue", path="etl")["queue"]["maxApplications"])

    initial_limit = get_max_applications(follower)
    for gateway, max_applications in [(leader, 7), (follower, 9)]:
        edited_queues = {**QUEUES, "yarn.scheduler.capacity.root.etl.maximum-applications": max_applications}
        (gateway.directory / "capacity-scheduler.xml").write_text(build_hadoop_xml(edited_queues))

    follower.send_signal(signal.SIGHUP)
    follower.wait_until(lambda: "only the leader reloads the queues" in follower.read_log())
    assert get_max_applications(follower) == initial_limit

    call_with_retry(follower, "QueueService/ReloadQueues")
    assert get_max_applications(follower) == 7

    follower.kill()
    follower.start()
    assert get_max_applications(follower) == 7
    assert "this replica's files differ" in follower.read_log()


def test_boost_through_follower_expires_after_failover(postgres, start_replicas):
    leader, follower = sort_leader_first(start_replicas(*[postgres.create_database()] * 2))

    def get_etl_limits():
        queue = call_with_retry(follower, "QueueService/GetQueue", path="etl")["queue"]
        return int(queue["maxApplications"]), queue["userLimitFactor"]

    def boost_etl(name, value, ttl):
        call_with_retry(follower, "QueueService/UpdateQueues", properties={f"root.etl.{name}": value}, ttl=ttl)

    initial_limit, _ = get_etl_limits()
    boost_etl("user-limit-factor", "3", "3600s")
    assert get_etl_limits() == (initial_limit, 3)
    boost_etl("maximum-applications", "7", "3s")
    leader.kill()

    follower.wait_until(lambda: get_etl_limits() == (initial_limit, 3))
    history = call_with_retry(follower, "QueueService/ListQueueRevisions")
    assert history["revisions"][0]["comment"] == "expiry of revision 3"
    assert [boost["revision"] for boost in history["boosts"]] == ["2"]

    call_with_retry(follower, "QueueService/RollbackQueues", revision=1)
    assert get_etl_limits() == (initial_limit, 1)


def test_replicas_with_same_advertised_address_log_warning(postgres, start_replicas):
    with socket.create_server((HOST, 0)) as listener:
        options = ("--advertise", f"{HOST}:{listener.getsockname()[1]}")
        gateways = start_replicas(*[postgres.create_database()] * 2, options=options)

        def is_warning_logged():
            return any("set a distinct --advertise on each" in gateway.read_log() for gateway in gateways)

        def try_submit_to_each():
            responses = [try_call(gateway, "JobService/SubmitJob", job=build_task_job()) for gateway in gateways]
            return any(responses)

        wait_until(is_warning_logged, "the warning")
        wait_until(try_submit_to_each, "a write to succeed")


def test_follower_reloads_state_after_journal_truncation(postgres, start_replicas):
    url = postgres.create_database()
    leader, follower = sort_leader_first(start_replicas(url, url))
    follower.send_signal(signal.SIGSTOP)
    stored_policy = set_default_policy(leader, "hash")
    postgres.run_sql("DELETE FROM journal", url)
    follower.send_signal(signal.SIGCONT)

    submit_with_retry(follower, "first")
    assert follower.call("PolicyService/GetPolicy", queue="*")["policy"] == stored_policy


@pytest.mark.parametrize("outage", ["stopped", "suspended"])
def test_reads_succeed_and_writes_fail_during_database_outage(postgres, start_replicas, outage):
    gateways = sort_leader_first(start_replicas(*[postgres.create_database()] * 2))
    job_id = submit_with_retry(gateways[1], "first", cluster="east")
    lease = call_with_retry(gateways[1], "LeaseService/LeaseJobs", cluster="east", request_id="lease")["leases"][0]
    policy = set_default_policy(gateways[1], "uniform")

    def assert_reads_succeed_and_writes_fail():
        for gateway in gateways:
            with pytest.raises(RpcError) as error_info:
                gateway.submit_job(build_task_job(), request_id="second")
            assert error_info.value.code == "unavailable"
            assert "RetryInfo" in str(error_info.value)
            assert gateway.call("JobService/ValidateJob", job=build_task_job())["valid"]
            assert gateway.call("PolicyService/GetPolicy", queue="*")["policy"] == policy
            assert gateway.call("QueueService/GetUserLimit", queue="web", user="alice")["used"]["memoryMb"] == "1024"

    if outage == "suspended":
        with postgres.suspend_processes():
            assert_reads_succeed_and_writes_fail()
    else:
        postgres.stop()
        try:
            assert_reads_succeed_and_writes_fail()
        finally:
            postgres.start()

    report = {"job_id": job_id, "token": lease["token"], "state": "JOB_STATE_RUNNING"}
    for gateway in gateways:
        results = call_with_retry(gateway, "LeaseService/ReportJobs", reports=[report])["results"]
        assert results[0]["state"] == "JOB_STATE_RUNNING"
        assert list_job_ids(gateway) == [job_id]
        assert PASSWORD not in gateway.read_log()


def test_commit_with_dropped_response_is_recovered_from_store(postgres, start_replicas):
    with FaultProxy(postgres.port) as proxy:
        (gateway,) = start_replicas(proxy.rewrite_url(postgres.create_database()))
        request = {"job": build_task_job(name="marked job", cluster="east"), "request_id": "once"}
        proxy.drop_commit("response", "marked job")
        assert try_call(gateway, "JobService/SubmitJob", **request) is None
        assert proxy.fault_injected.is_set()

        stored_job_ids = list_job_ids(gateway)
        retried_job = call_with_retry(gateway, "JobService/SubmitJob", **request)["job"]
        assert stored_job_ids == [retried_job["id"]]
        assert list_job_ids(gateway) == stored_job_ids
        assert gateway.get_memory_mb("east", "charged") == 1024


def test_leader_suspended_during_commit_is_replaced(postgres, start_replicas):
    url = postgres.create_database()
    with FaultProxy(postgres.port) as proxy, ThreadPoolExecutor() as executor:
        (leader,) = start_replicas(proxy.rewrite_url(url))
        (follower,) = start_replicas(url)
        request = {"job": build_task_job(name="marked job"), "request_id": "once"}
        proxy.drop_commit("request", "marked job")
        blocked_call = executor.submit(try_call, leader, "JobService/SubmitJob", **request)
        wait_until(proxy.fault_injected.is_set, "the commit")

        leader.send_signal(signal.SIGSTOP)
        try:
            job_id = call_with_retry(follower, "JobService/SubmitJob", **request)["job"]["id"]
        finally:
            leader.send_signal(signal.SIGCONT)
        assert blocked_call.result() is None
        assert call_with_retry(leader, "JobService/SubmitJob", **request)["job"]["id"] == job_id
        assert list_job_ids(leader) == [job_id]


def test_commits_are_synchronous_despite_database_default(postgres, start_replicas):
    url = postgres.create_database()
    postgres.run_sql(f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = off")
    (gateway,) = start_replicas(url)
    postgres.run_sql("ALTER TABLE leader ADD CHECK (current_setting('synchronous_commit') = 'on') NOT VALID", url)
    assert list_job_ids(gateway) == []
    job_id = gateway.submit_job(build_task_job())
    assert list_job_ids(gateway) == [job_id]


def test_startup_error_names_database_misconfiguration(postgres):
    url = postgres.create_database()
    for invalid_url, expected_error in [
        (url.replace(PASSWORD, f"not-{PASSWORD}"), "password authentication failed"),
        (f"{url}-missing", "does not exist"),
        (f"{url}?sslmode=require", "does not support TLS"),
        (postgres.create_database("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0"), "encoding is LATIN1"),
    ]:
        result = run_schedgate("serve", "--listen", f"{HOST}:0", "--database-url", invalid_url)
        assert_failed(result, expected_error)
        assert PASSWORD not in result.stderr


@pytest.mark.parametrize("pool_mode", ["transaction", "statement"])
@pytest.mark.parametrize("round_robin", ["0", "1"])
def test_pooler_in_transaction_or_statement_mode_is_rejected(postgres, pool_mode, round_robin):
    with PgBouncer(postgres, {"pool_mode": pool_mode, "server_round_robin": round_robin}) as pooler:
        url = pooler.rewrite_url(postgres.create_database())

        def assert_startup_fails():
            result = run_schedgate("serve", "--listen", f"{HOST}:0", "--database-url", url)
            assert_failed(result, "pooler in transaction or statement mode")

        assert_startup_fails()
        # After three queries that wait at a barrier, the pool has three idle server connections.
        barrier = """DO $$ BEGIN PERFORM pg_advisory_lock_shared(1);
            WHILE (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 1 AND classid = 0
                   AND database = (SELECT oid FROM pg_database WHERE datname = current_database())) < 3
            LOOP PERFORM pg_sleep(0.01); END LOOP; END $$"""
        with ThreadPoolExecutor(3) as executor:
            futures = [executor.submit(postgres.run_client, "psql", "-X", "-d", url, "-c", barrier) for _ in range(3)]
            for future in futures:
                future.result()
        assert_startup_fails()


def test_pooler_in_session_mode_is_accepted(postgres, start_replicas):
    with PgBouncer(postgres, {"pool_mode": "session"}) as pooler:
        leader, follower = sort_leader_first(start_replicas(*[pooler.rewrite_url(postgres.create_database())] * 2))
        job_id = submit_with_retry(follower, "first")
        assert list_job_ids(leader) == [job_id]


def test_unresponsive_host_is_skipped_after_timeout(postgres, start_replicas):
    with socket.create_server((HOST, 0)) as listener:
        url = postgres.create_database().replace("@", f"@{HOST}:{listener.getsockname()[1]},")
        (gateway,) = start_replicas(url)
        job_id = submit_with_retry(gateway, "first")
        assert list_job_ids(gateway) == [job_id]


def test_startup_fails_if_security_variable_cannot_be_satisfied(postgres):
    url = postgres.create_database()
    for variable, value, expected_error in [
        ("PGSSLMODE", "verify-full", "does not support TLS"),
        ("PGREQUIRESSL", "1", "does not support TLS"),
        ("PGCHANNELBINDING", "require", "channel binding"),
        ("PGSSLMODE", "verify", "PGSSLMODE"),
        ("PGGSSENCMODE", "require", "PGGSSENCMODE"),
        ("PGSERVICE", "production", "PGSERVICE"),
    ]:
        result = run_schedgate("serve", "--listen", f"{HOST}:0", "--database-url", url, **{variable: value})
        assert_failed(result, expected_error)


def test_tls_verification_follows_sslmode(start_replicas, tmp_path):
    key = generate_key()
    pem = serialization.Encoding.PEM
    ca = create_ca(tmp_path / "trusted.pem")
    create_ca(tmp_path / "untrusted.pem")
    files = {
        "server.crt": issue_certificate("postgres", key, ca).public_bytes(pem),
        "server.key": key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        "ca.crt": (tmp_path / "trusted.pem").read_bytes(),
        "pg_hba.conf": b"local all all trust\nhostssl gate1 all all cert\nhostssl all all all scram-sha-256\n",
    }
    (tmp_path / "server.pem").write_bytes(files["server.crt"])
    (tmp_path / "gate.pem").write_bytes(issue_certificate("gate", key, ca).public_bytes(pem))
    (tmp_path / "gate.key").write_bytes(files["server.key"])

    def run_backup(database_url, **environment):
        arguments = ["backup", tmp_path / "backup", "--database-url", database_url]
        return run_schedgate(*arguments, HOME=str(tmp_path), **environment)

    with Postgres({"ssl": "on", "ssl_ca_file": "ca.crt"}, files) as server:
        url = server.create_database()
        certificate_url = server.create_database().replace(f":{PASSWORD}", "")
        start_replicas(url, f"{certificate_url}?sslcert={tmp_path}/gate.pem&sslkey={tmp_path}/gate.key")

        # The certificate is valid for the IP address, but not for the host name localhost.
        mismatched_host_url = f"{url.replace(HOST, 'localhost')}?hostaddr={HOST}"
        trusted_option = f"sslrootcert={tmp_path}/trusted.pem"
        untrusted_option = f"sslrootcert={tmp_path}/untrusted.pem"
        for target_url, expected_error in [
            (url.replace(f":{PASSWORD}", ""), None),
            (f"{url}?sslmode=require&channel_binding=require", None),
            (f"{url}?sslmode=verify-full&{trusted_option}", None),
            (f"{url}?sslmode=verify-full&sslrootcert={tmp_path}/server.pem", None),
            (f"{mismatched_host_url}&sslmode=verify-ca&{trusted_option}", None),
            (f"{mismatched_host_url}&sslmode=verify-full&{trusted_option}", "not valid for name"),
            (f"{url}?sslmode=verify-ca&{untrusted_option}", "UnknownIssuer"),
            (f"{url}?sslmode=require&{untrusted_option}", "UnknownIssuer"),
            (f"{url}?sslrootcert=system", "UnknownIssuer"),
            (f"{url}?sslmode=disable", "no pg_hba.conf entry"),
            (certificate_url, "requires a valid client certificate"),
        ]:
            assert_outcome(run_backup(target_url, PGPASSWORD=PASSWORD), expected_error)

        trusted_environment = {"PGSSLROOTCERT": f"{tmp_path}/trusted.pem"}
        untrusted_environment = {"PGSSLROOTCERT": f"{tmp_path}/untrusted.pem"}
        for target_url, environment, expected_error in [
            (url, {"PGSSLMODE": "verify-full"}, "UnknownIssuer"),
            (url, {"PGSSLMODE": "verify-full", **trusted_environment}, None),
            (url, untrusted_environment, "UnknownIssuer"),
            (f"{url}?{trusted_option}", untrusted_environment, None),
            (mismatched_host_url, {"PGSSLMODE": "verify-full", **trusted_environment}, "not valid for name"),
            (f"{mismatched_host_url}&sslmode=verify-ca", {"PGSSLMODE": "verify-full", **trusted_environment}, None),
            (certificate_url, {"PGSSLCERT": f"{tmp_path}/gate.pem", "PGSSLKEY": f"{tmp_path}/gate.key"}, None),
        ]:
            assert_outcome(run_backup(target_url, **environment), expected_error)

        (tmp_path / ".postgresql").mkdir()
        (tmp_path / ".postgresql/root.crl").touch()
        assert_failed(run_backup(url, **trusted_environment), "root.crl")
