"""Tests which operating-system users a gateway without authentication serves. Requires root, to act as other users."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import Process, allocate_port, wait_until

ROOT_UID, GATEWAY_UID, OTHER_UID = 0, 64001, 64002
SETTING = "auth.allow_other_local_users"
LIST_JOBS = "/schedgate.v1.JobService/ListJobs"
JSON_OPTIONS = ["--json", "{}"]
GRPC_HEADER_OPTIONS = ["--http2-prior-knowledge", "--request", "POST", "--header", "Content-Type: application/grpc"]
GRPC_OPTIONS = [*GRPC_HEADER_OPTIONS, "--data-binary", "@-"]
HTTP1_ROUTES = [(LIST_JOBS, JSON_OPTIONS), ("/", []), ("/metrics", [])]
ROUTES = [*HTTP1_ROUTES, (LIST_JOBS, GRPC_OPTIONS)]


def build_command_as(uid, *command):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "--pdeathsig=KILL", *command]


def send_request(uid, url, options=()):
    """Returns `served`, `denied`, or else the response."""
    command = build_command_as(uid, "curl", "--disable", "--silent", "--include", "--noproxy", "*", *options, url)
    output = subprocess.run(command, input=bytes(5), capture_output=True, check=False).stdout
    response = output.decode(errors="replace")
    if SETTING in response and re.search(r"^HTTP/\S+ 403|grpc-status: 7", response):
        return "denied"
    if re.match(r"HTTP/\S+ 200", response) and not re.search(r"grpc-status: [1-9]", response):
        return "served"
    return response


@pytest.fixture(params=["127.0.0.1", "[::1]"])
def start_unprivileged_gateway(request, tmp_path):
    """Starts a gateway as GATEWAY_UID with the given settings, and returns its URL."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        address = f"{request.param}:{allocate_port()}"
        os.chown(directory, GATEWAY_UID, GATEWAY_UID)
        binary = shutil.copy(os.environ["SCHEDGATE_BINARY"], directory)
        settings_file = directory / "schedgate.toml"
        options = ["--config", settings_file, "--listen", address, "--data-dir", directory / "data"]
        gateway = Process(build_command_as(GATEWAY_UID, binary, "serve", *options), tmp_path)

        def start(settings):
            settings_file.write_text(settings)
            gateway.start()
            wait_until(lambda: send_request(ROOT_UID, f"http://{address}/healthz") == "served", gateway.read_log)
            return f"http://{address}"

        yield start
        gateway.kill()


def test_only_own_user_and_root_are_served(start_unprivileged_gateway):
    url = start_unprivileged_gateway("")
    for path, options in ROUTES:
        outcomes = [send_request(uid, url + path, options) for uid in (ROOT_UID, GATEWAY_UID)]
        assert outcomes == ["served", "served"], path

    # The gRPC call has no body, because curl 7.88 discards an HTTP/2 response that arrives before it has sent one.
    for path, options in [*HTTP1_ROUTES, (LIST_JOBS, GRPC_HEADER_OPTIONS)]:
        assert send_request(OTHER_UID, url + path, options) == "denied", path
    assert send_request(OTHER_UID, f"{url}/healthz") == "served"


def test_setting_admits_other_users(start_unprivileged_gateway):
    url = start_unprivileged_gateway(f"{SETTING} = true")
    for path, options in ROUTES:
        assert send_request(OTHER_UID, url + path, options) == "served", path


@pytest.mark.parametrize("is_allowed", [False, True])
def test_hadoop_rpc_has_the_same_restriction(start_unprivileged_gateway, is_allowed):
    port = allocate_port()
    start_unprivileged_gateway(f'{SETTING} = {str(is_allowed).lower()}\nhadoop_rpc.listen = "127.0.0.1:{port}"')
    # The preamble and an empty frame, which the gateway parses only if it serves the client.
    script = rf"exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'hrpc\x09\0\0\0\0\0\0' >&3; cat <&3"

    for uid, is_served in (ROOT_UID, True), (GATEWAY_UID, True), (OTHER_UID, is_allowed):
        response = subprocess.run(build_command_as(uid, "bash", "-c", script), capture_output=True, check=True).stdout
        assert ("a frame ends before" if is_served else SETTING).encode() in response


def test_public_metrics_admits_other_users_only_to_metrics(start_unprivileged_gateway):
    url = start_unprivileged_gateway("telemetry.public_metrics = true")
    assert send_request(OTHER_UID, f"{url}/metrics") == "served"
    assert send_request(OTHER_UID, url + LIST_JOBS, JSON_OPTIONS) == "denied"
