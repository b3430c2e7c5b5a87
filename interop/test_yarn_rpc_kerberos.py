"""Hadoop's `yarn` command authenticates to the gateway, with a real KDC and without a ResourceManager."""

import pytest

from hadoop_clients import HadoopClients
from kerberos import REALM, Kdc
from support import HOST, allocate_port
from yarn import build_hadoop_xml, build_scheduler_settings

pytestmark = pytest.mark.cargo

PRINCIPAL = f"schedgate/localhost@{REALM}"
# The list of these queues needs several wrapped tokens of 64 KiB.
QUEUE_NAMES = [f"{'q' * 200}{index}" for index in range(400)]
QUEUES = build_scheduler_settings(
    {"root.queues": ",".join(QUEUE_NAMES), **{f"root.{name}.capacity": "1w" for name in QUEUE_NAMES}}
)
# One token in Hadoop's file format: the alias, identifier, password, kind and service, each with its length.
TOKEN_FILE = b"HDTS\0\x01" + b"\x01x" * 5 + b"\0"


@pytest.fixture(scope="module")
def kdc(tmp_path_factory):
    with Kdc(tmp_path_factory.mktemp("kerberos") / "kdc") as server:
        server.add_principal(PRINCIPAL, "schedgate")
        yield server


@pytest.fixture(scope="module")
def alice_login(kdc):
    return kdc.log_in("alice")


@pytest.fixture
def rpc_address():
    return f"{HOST}:{allocate_port()}"


@pytest.fixture
def start_rpc_gateway(start_gateway, installed_binary, kdc, rpc_address):
    """Accepts the settings of `[hadoop_rpc]`. The principal is added to `kerberos`, if that is given."""

    def start(queues=None, **settings):
        if "kerberos" in settings:
            settings["kerberos"]["principal"] = PRINCIPAL
        environment = {
            "KRB5_CONFIG": f"{kdc.directory}/krb5.conf",
            "KRB5_KTNAME": f"{kdc.directory}/schedgate",
            "KRB5RCACHEDIR": str(kdc.directory),
        }
        return start_gateway(
            settings={"hadoop_rpc": {"listen": rpc_address, **settings}, "groups": {"bob": ["analysts"]}},
            queues=queues,
            environment=environment,
            binary=installed_binary,
        )

    return start


@pytest.fixture
def start_yarn_command(tmp_path_factory, client_jars, kdc, rpc_address):
    """Starts `yarn ARGUMENTS`. It uses Kerberos if `environment` has a ticket cache."""
    client_hosts = []

    def start(environment, arguments=("application", "-list"), protection="privacy"):
        yarn_site = {
            "yarn.resourcemanager.address": rpc_address,
            "yarn.resourcemanager.principal": PRINCIPAL,
            "yarn.resourcemanager.connect.max-wait.ms": 1,
            "yarn.resourcemanager.connect.retry-interval.ms": 1,
        }
        core_site = {
            "hadoop.security.authentication": "kerberos" if "KRB5CCNAME" in environment else "simple",
            "hadoop.rpc.protection": protection,
            "ipc.client.connect.max.retries.on.sasl": 0,
        }
        environment = {**environment, "JDK_JAVA_OPTIONS": kdc.jvm_option}
        directory = tmp_path_factory.mktemp("client")
        client_hosts.append(HadoopClients(directory, client_jars, build_hadoop_xml(yarn_site), core_site, environment))
        return client_hosts[-1].start_yarn_command(*arguments)

    yield start

    for client_host in client_hosts:
        client_host.kill_processes()


def assert_rejected(process, expected_message):
    assert process.wait_for_exit() != 0, process.read_log()
    assert expected_message in process.read_log()


def test_each_protection_level_transfers_a_large_response(start_rpc_gateway, start_yarn_command, alice_login):
    start_rpc_gateway(QUEUES, kerberos={})
    processes = [
        start_yarn_command(alice_login, ["queue", "-list", "all"], protection)
        for protection in ("authentication", "integrity", "privacy")
    ]

    for process in processes:
        output = process.wait_for_success()
        assert [name for name in QUEUE_NAMES if name not in output] == []


def test_proxy_user_is_mapped_and_impersonates_only_allowed_users(
    start_rpc_gateway, start_yarn_command, kdc, alice_login
):
    gateway = start_rpc_gateway(
        kerberos={
            "auth_to_local": [f"RULE:[1:$1@$0](hiveserver@{REALM})s/.*/hive/"],
            "proxy_users": {"hive": {"hosts": [HOST], "groups": ["analysts"]}},
        }
    )
    hive_login = kdc.log_in("hiveserver")
    large_request = ["application", "-list", "-appTypes", "t" * 100_000]
    allowed = start_yarn_command({**hive_login, "HADOOP_PROXY_USER": "bob"}, large_request)
    denied = start_yarn_command({**hive_login, "HADOOP_PROXY_USER": "carol"})
    unmapped = start_yarn_command(alice_login)

    assert "Total number of applications" in allowed.wait_for_success()
    assert 'proxy_user="hive" user="bob"' in gateway.read_log()
    assert_rejected(denied, 'does not allow "hive" to impersonate "carol"')
    assert_rejected(unmapped, f'the principal "alice@{REALM}" matches no auth_to_local rule')


def test_simple_and_weaker_protection_are_rejected(start_rpc_gateway, start_yarn_command, alice_login):
    start_rpc_gateway(kerberos={"protection": ["privacy"]})
    simple = start_yarn_command({"HADOOP_USER_NAME": "alice"})
    unencrypted = start_yarn_command(alice_login, protection="integrity")

    assert_rejected(simple, "SIMPLE authentication is not accepted from 127.0.0.1")
    assert_rejected(unencrypted, "No common protection layer")


@pytest.mark.parametrize("settings", [{}, {"kerberos": {}, "trusted_networks": [HOST]}], ids=["simple", "both"])
def test_client_with_a_token_falls_back_to_simple(start_rpc_gateway, start_yarn_command, tmp_path, settings):
    start_rpc_gateway(**settings)
    (tmp_path / "tokens").write_bytes(TOKEN_FILE)
    process = start_yarn_command({"HADOOP_USER_NAME": "alice", "HADOOP_TOKEN_FILE_LOCATION": str(tmp_path / "tokens")})

    assert "Total number of applications" in process.wait_for_success()
