"""Real ResourceManagers that require HTTPS or Kerberos, and enforce ACLs."""

import re
import time

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from certificates import create_ca, generate_key, issue_certificate
from gateway import Gateway
from jobs import ExecutionLog, build_yarn_job
from kerberos import AUTH_HEADERS, AUTH_SETTINGS, REALM, Kdc
from support import HOST, wait_until
from yarn import YarnCluster, build_hadoop_xml, build_scheduler_settings

TICKET_LIFETIME_SECONDS = 40  # MIT's library renews a ticket at least 30 seconds before it expires
RESTRICTED_QUEUES = build_scheduler_settings(
    {
        "root.queues": "default",
        "root.default.capacity": 100,
        "root.acl_administer_queue": " ",
        "root.acl_submit_applications": "alice,bob,carol",
    }
)
AUTHENTICATION_OPTIONS = {"settings": {"auth": AUTH_SETTINGS}, "headers": AUTH_HEADERS}


def assert_jobs_run_as_their_users(gateway, directory):
    """The cluster allows the gateway to impersonate only alice and bob."""
    executions = ExecutionLog(directory)
    cancelled_job_id = gateway.submit_job(executions.build_job(user="bob"))
    executions.wait_for_start(cancelled_job_id)
    gateway.wait_for_state(cancelled_job_id, "RUNNING")
    gateway.call("JobService/CancelJob", id=cancelled_job_id)
    gateway.wait_for_state(cancelled_job_id, "CANCELLED")

    gateway.wait_for_state(gateway.submit_job(build_yarn_job(f'printf %s "$USER" >{directory}/user')), "SUCCEEDED")
    assert (directory / "user").read_text() == "alice"

    failed_job = gateway.wait_for_state(gateway.submit_job(build_yarn_job("exit 3")), "FAILED")
    assert failed_job["exitCode"] == 3

    rejected_job = gateway.wait_for_state(gateway.submit_job(build_yarn_job("true", user="carol")), "FAILED")
    assert "is not allowed to impersonate carol" in rejected_job["diagnostics"]


def test_usage_is_counted_if_resource_manager_filters_apps_by_user(start_gateway, tmp_path):
    site = {"yarn.acl.enable": "true", "yarn.admin.acl": "nobody", "yarn.webapp.filter-entity-list-by-user": "true"}
    with YarnCluster(tmp_path / "filtered", "filtered", queues=RESTRICTED_QUEUES, site=site) as yarn:
        gateway = start_gateway([yarn.build_settings()])
        yarn.submit_external_app("sleep 600", "bob", 512)
        wait_until(lambda: gateway.get_memory_mb("filtered", "outsideUse") == 512, "the filtered external usage")
        assert yarn.call_rest("GET", "/apps", user="schedgate")["apps"] in (None, {})

        stage = {"instances": 1, "resources": {"memory_mb": 128, "vcores": 1}}
        job_id = gateway.submit_job(
            {"name": "spark", "user": "alice", "stages": [stage], "submitter": {"needs_yarn": True}}
        )
        gateway.wait_for_state(job_id, "ASSIGNED")
        (lease,) = gateway.call("LeaseService/LeaseJobs", job_id=job_id, request_id=job_id)["leases"]
        app_id = yarn.submit_external_app("sleep 600", "alice", 2048, [lease["tag"]])
        wait_until(lambda: yarn.list_apps(f"applicationTags={lease['tag']}"), "the application")
        report = {"job_id": job_id, "token": lease["token"], "state": "JOB_STATE_SUCCEEDED"}
        gateway.call("LeaseService/ReportJobs", reports=[report])

        wait_until(lambda: gateway.get_memory_mb("filtered", "charged") == 2048, lambda: str(gateway.get_job(job_id)))
        wait_until(lambda: gateway.get_memory_mb("filtered", "outsideUse") == 512, "the job to count once")
        wait_until(lambda: "yarn.admin.acl" in gateway.read_log(), "the warning")
        assert gateway.wait_for_state(job_id, "RUNNING")["externalId"] == app_id
        gateway.call("JobService/CancelJob", id=job_id)
        gateway.wait_for_state(job_id, "CANCELLED")
        assert yarn.call_rest("GET", f"/apps/{app_id}")["app"]["state"] == "KILLED"


def test_https_verifies_private_ca_and_impersonates_users(start_gateway, tmp_path):
    key = generate_key()
    certificate = issue_certificate("yarn", key, create_ca(tmp_path / "trusted.pem"))
    create_ca(tmp_path / "untrusted.pem")
    encryption = serialization.BestAvailableEncryption(b"secret")
    (tmp_path / "server.p12").write_bytes(
        pkcs12.serialize_key_and_certificates(b"yarn", key, certificate, None, encryption)
    )
    keystore = {"location": tmp_path / "server.p12", "type": "pkcs12", "password": "secret", "keypassword": "secret"}

    # The gateway is not a YARN administrator, so the ACLs deny it each application's timestamps and usage.
    site = {"yarn.http.policy": "HTTPS_ONLY", "yarn.acl.enable": "true", "yarn.admin.acl": "nobody"}
    yarn = YarnCluster(tmp_path / "secure", "secure", queues=RESTRICTED_QUEUES, site=site)
    for daemon in yarn.node_manager, *yarn.resource_managers:
        settings = {f"ssl.server.keystore.{name}": value for name, value in keystore.items()}
        (daemon.config_directory / "ssl-server.xml").write_text(build_hadoop_xml(settings))

    with yarn:
        wrong_ca_gateway = Gateway(
            tmp_path / "wrong_ca_gateway", [yarn.build_settings(ca_file=str(tmp_path / "untrusted.pem"))]
        )
        wrong_ca_gateway.start()
        try:
            wait_until(
                lambda: "certificate" in wrong_ca_gateway.get_cluster("secure").get("message", ""),
                "the certificate error",
            )
        finally:
            wrong_ca_gateway.kill()

        gateway = start_gateway(
            [yarn.build_settings(ca_file=str(tmp_path / "trusted.pem"), proxy_user="schedgate")],
            **AUTHENTICATION_OPTIONS,
        )
        assert_jobs_run_as_their_users(gateway, tmp_path)
        assert "yarn.admin.acl" in gateway.read_log()


@pytest.fixture
def kdc(tmp_path):
    with Kdc(tmp_path / "kdc") as server:
        server.add_principal("schedgate", "schedgate", f"{TICKET_LIFETIME_SECONDS}s")
        yield server


@pytest.mark.cargo
def test_kerberos_logs_in_from_keytab_impersonates_users_and_renews_tickets(
    start_gateway, kdc, installed_binary, tmp_path
):
    with YarnCluster(
        tmp_path / "secure",
        "secure",
        queues=RESTRICTED_QUEUES,
        site=kdc.build_cluster_site(),
        jvm_options=[kdc.jvm_option],
    ) as yarn:
        with pytest.raises(AssertionError, match="401"):
            yarn.list_apps()
        cluster = yarn.build_settings(
            urls=[yarn.urls[0].replace(HOST, "localhost")], kerberos_principal=f"schedgate@{REALM}"
        )
        environment = kdc.build_gateway_environment()
        gateway = start_gateway([cluster], environment=environment, binary=installed_binary, **AUTHENTICATION_OPTIONS)
        start_time = time.monotonic()
        assert_jobs_run_as_their_users(gateway, tmp_path)

        def read_login_times():
            """Returns the Unix time, in seconds, of each of the gateway's logins."""
            return set(re.findall(r"AS_REQ .* ISSUE: authtime (\d+), .* schedgate@", kdc.read_log()))

        wait_until(lambda: len(read_login_times()) > 1, "a second ticket")
        elapsed_seconds = time.monotonic() - start_time
        assert len(read_login_times()) <= 2 + elapsed_seconds / 5, "the gateway must reuse a ticket across requests"
        gateway.wait_for_state(gateway.submit_job(build_yarn_job("true")), "SUCCEEDED")

        # After this key rotation, the ResourceManager cannot decrypt the gateway's next service ticket.
        kdc.run_tool("/usr/sbin/kadmin.local", "change_password", "-randkey", "HTTP/localhost")
        wait_until(lambda: "the Kerberos ticket was rejected" in gateway.read_log(), "the ticket to be rejected")
