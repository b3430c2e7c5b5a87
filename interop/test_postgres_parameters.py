"""Connection strings, variables, files and certificates have the same outcome in the gateway as in psql."""

import os
import shlex
import socket
import subprocess

import pytest

from postgres import BIN_DIRECTORY, PASSWORD, Postgres
from support import HOST, run_schedgate

# The three methods of creating a server certificate in PostgreSQL's manual, and a client certificate.
OPENSSL_COMMANDS = """
req -new -x509 -days 365 -nodes -text -out self.crt -keyout self.key -subj /CN=db.example
req -new -nodes -text -out root.csr -keyout root.key -subj /CN=root.example
x509 -req -in root.csr -text -days 3650 -extfile /etc/ssl/openssl.cnf -extensions v3_ca -signkey root.key -out root.crt
req -new -nodes -text -out leaf.csr -keyout leaf.key -subj /CN=db.example
x509 -req -in leaf.csr -text -days 365 -CA root.crt -CAkey root.key -CAcreateserial -out leaf.crt
req -new -nodes -text -out ca.csr -keyout ca.key -subj /CN=intermediate.example
x509 -req -in ca.csr -extfile /etc/ssl/openssl.cnf -extensions v3_ca -CA root.crt -CAkey root.key -out ca.crt
x509 -req -in leaf.csr -text -days 365 -CA ca.crt -CAkey ca.key -CAcreateserial -out chained.crt
req -new -nodes -out client.csr -keyout client.key -subj /CN=gate
x509 -req -in client.csr -CA root.crt -CAkey root.key -out client.crt
ca -config ca.cnf -cert root.crt -keyfile root.key -gencrl -out empty.crl
ca -config ca.cnf -cert root.crt -keyfile root.key -revoke leaf.crt
ca -config ca.cnf -cert root.crt -keyfile root.key -gencrl -out revoked.crl
"""
CA_SETTINGS = "[ca]\ndefault_ca = main\n[main]\ndatabase = index.txt\ndefault_md = sha256\ndefault_crl_days = 1\n"
HBA_RULES = b"""local all all trust
hostssl gate1 all all cert
hostssl gate2 all all reject
host all all all scram-sha-256
"""


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    (directory / "ca.cnf").write_text(CA_SETTINGS)
    (directory / "index.txt").touch()
    for command in OPENSSL_COMMANDS.strip().splitlines():
        subprocess.run(["openssl", *shlex.split(command)], cwd=directory, capture_output=True, check=True)
    return directory


@pytest.fixture
def assert_outcome(tmp_path):
    """Asserts that psql and the gateway both connect or, with `expected_error`, that both fail."""

    def compare_with_psql(connection_string, expected_error=None, **variables):
        environment = {"HOME": str(tmp_path), **variables}
        command = [BIN_DIRECTORY / "psql", "-Xw", "-c", "SELECT", connection_string]
        psql = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, check=False)
        assert (psql.returncode == 0) == (expected_error is None), psql

        # A backup of an empty database fails only after it has connected.
        result = run_schedgate("backup", tmp_path / "backup", "--database-url", connection_string, **environment)
        assert (expected_error or "contains no store") in result.stderr, result
        assert PASSWORD not in result.stderr

    return compare_with_psql


def write_private_file(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o600)


def create_tls_server(certificates, certificate_names, key_name):
    files = {
        "server.crt": b"".join((certificates / name).read_bytes() for name in certificate_names),
        "server.key": (certificates / key_name).read_bytes(),
        "root.crt": (certificates / "root.crt").read_bytes(),
        "pg_hba.conf": HBA_RULES,
    }
    return Postgres({"ssl": "on", "ssl_ca_file": "root.crt"}, files)


def test_connection_strings_variables_and_files(primary, assert_outcome, tmp_path):
    url = primary.create_database()
    location = f"host={HOST} port={primary.port} dbname=gate0 user=gate"

    assert_outcome(f"{location} password = '{PASSWORD}'")
    assert_outcome(f"{url}?keepalives_count=3&gssencmode=disable&sslsni=0&client_encoding=UTF8")
    assert_outcome(f"{url}?target_session_attrs=primary&tcp_user_timeout=9000&fallback_application_name=a")
    assert_outcome(f"host={primary.directory} port={primary.port} dbname=gate0 user=gate sslmode=require")
    variables = {"PGHOST": HOST, "PGPORT": str(primary.port), "PGUSER": "gate", "PGPASSWORD": PASSWORD}
    assert_outcome("postgresql://", PGDATABASE="gate0", **variables)
    assert_outcome("dbname=gate0", "unrecognized configuration parameter", PGOPTIONS="-c missing=1", **variables)
    assert_outcome(f"{url}?ssl=true", "does not support TLS")
    assert_outcome(f"{url}?target_session_attrs=standby", "target_session_attrs")

    with socket.create_server((HOST, 0)) as unresponsive:
        ports = f"{unresponsive.getsockname()[1]},{primary.port}"
        assert_outcome(f"{url}?host={HOST},{HOST}&port={ports}", PGCONNECT_TIMEOUT="2")

    assert_outcome(location, "password missing")
    write_private_file(tmp_path / ".pgpass", f"*:*:other:*:wrong\n{HOST}:{primary.port}:*:gate:{PASSWORD}\n")
    assert_outcome(location)
    assert_outcome(location, "authentication failed", PGPASSWORD="wrong")
    write_private_file(tmp_path / ".pg_service.conf", "\n".join(["[main]", *location.split()]))
    assert_outcome("service=main", PGDATABASE="other")
    (tmp_path / ".pgpass").chmod(0o644)
    assert_outcome(location, "set its mode to 0600")


@pytest.mark.parametrize(
    ("certificate_names", "key_name", "root_name", "other_root_name"),
    [
        (["self.crt"], "self.key", "self.crt", "root.crt"),
        (["leaf.crt"], "leaf.key", "root.crt", "self.crt"),
        (["chained.crt", "ca.crt"], "leaf.key", "root.crt", "self.crt"),
    ],
)
def test_certificates_from_postgres_manual_are_verified(
    certificates, assert_outcome, certificate_names, key_name, root_name, other_root_name
):
    with create_tls_server(certificates, certificate_names, key_name) as server:
        url = server.create_database()
        verified_url = f"{url}?sslmode=verify-full&hostaddr={HOST}&sslrootcert={certificates / root_name}"

        assert_outcome(f"{url}?channel_binding=require")
        assert_outcome(f"{verified_url}&host=db.example&ssl_min_protocol_version=TLSv1.3")
        assert_outcome(f"{verified_url}&host=db.example&ssl_max_protocol_version=TLSv1.2")
        assert_outcome(f"{verified_url}&host=other.example", "not valid for name")
        assert_outcome(f"{url}?sslmode=require&sslrootcert={certificates / other_root_name}", "peer certificate")


def test_revocation_client_certificate_and_plaintext_fallback(certificates, assert_outcome, tmp_path):
    with create_tls_server(certificates, ["leaf.crt"], "leaf.key") as server:
        url, client_certificate_url, plaintext_url = [server.create_database() for _ in range(3)]

        assert_outcome(plaintext_url)
        assert_outcome(f"{plaintext_url}?sslmode=require", "rejects connection")

        def install_default_file(name, source_name):
            write_private_file(tmp_path / ".postgresql" / name, (certificates / source_name).read_text())

        assert_outcome(f"{client_certificate_url}?sslmode=require", "requires a valid client certificate")
        install_default_file("postgresql.crt", "client.crt")
        install_default_file("postgresql.key", "client.key")
        assert_outcome(f"{client_certificate_url}?sslmode=require")

        install_default_file("root.crt", "root.crt")
        install_default_file("root.crl", "revoked.crl")
        assert_outcome(f"{url}?sslmode=verify-ca", "Revoked")
        assert_outcome(f"{url}?sslmode=verify-ca&sslcrl={certificates}/empty.crl")
