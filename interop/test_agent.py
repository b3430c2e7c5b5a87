"""The parts of `schedgate agent` that need root: accounts and cgroups. Each test creates those that it uses."""

import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psutil
import pytest

from support import Process, install_packages, run_schedgate, wait_until

CAPACITY = "memory=4g,vcores=4"
# The init process of a User-mode Linux guest. `tail` retains its whole input, which has no line break.
GUEST_SCRIPT = """#!/bin/sh
export PATH=/usr/sbin:/usr/bin:/sbin:/bin XDG_DATA_HOME=/run
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t cgroup2 cgroup /sys/fs/cgroup; mount -t tmpfs run /run
ip link set lo up
cd /sys/fs/cgroup; echo +memory >cgroup.subtree_control; mkdir delegated; cd /run

echo 'auth.allow_other_local_users = true' >schedgate.toml
{binary} serve 2>/dev/null &
sh -c 'echo 0 >/sys/fs/cgroup/delegated/cgroup.procs && exec {binary} agent local' &
for size in 8M 200M; do
  {binary} submit --wait -o json -r memory=64m,vcores=1 -- sh -c "head -c $size /dev/zero | tail >/dev/null; true"
done | cat
echo o >/proc/sysrq-trigger; sleep 60
"""


@pytest.fixture
def gateway(start_gateway):
    return start_gateway()


@pytest.fixture
def account():
    """A regular account with a home directory and one supplementary group, `NAME-extra`."""
    name = f"sg-{uuid.uuid4().hex[:8]}"
    with tempfile.TemporaryDirectory() as home_directory:
        subprocess.run(["groupadd", f"{name}-extra"], check=True)
        subprocess.run(["useradd", "-MU", "--home", home_directory, "--groups", f"{name}-extra", name], check=True)
        shutil.chown(home_directory, name)
        yield pwd.getpwnam(name)
        subprocess.run(["userdel", "--force", name], check=True)
        subprocess.run(["groupdel", f"{name}-extra"], check=True)


@pytest.fixture
def cgroup():
    mount = next(mount for mount in psutil.disk_partitions(all=True) if mount.fstype == "cgroup2")
    directory = Path(tempfile.mkdtemp(prefix="schedgate-test-", dir=mount.mountpoint))
    yield directory
    (directory / "cgroup.kill").write_text("1")
    wait_until(lambda: "populated 0" in (directory / "cgroup.events").read_text(), "the cgroup to be empty")
    for path, _, _ in directory.walk(top_down=False):
        path.rmdir()


@pytest.fixture
def start_agent(gateway, tmp_path):
    agents = []

    def start(*options, prefix=(), **environment):
        options = ["--server", gateway.address, "--capacity", CAPACITY, "--state-dir", tmp_path, *options]
        agent = Process(
            [*prefix, os.environ["SCHEDGATE_BINARY"], "agent", "local", *options], tmp_path / "agent", environment
        )
        agents.append(agent)
        agent.start()
        agent.wait_until(lambda: "cluster local is" in agent.read_log())
        return agent

    yield start
    for agent in agents:
        agent.kill()


def run_script(gateway, user, script, *options):
    """Returns the job and the lines of its output."""
    options = ["--server", gateway.address, "--user", user, "--resources", "memory=64m,vcores=1", *options]
    job_id, *lines = run_schedgate("submit", "--wait", *options, "--", "sh", "-c", script).stdout.splitlines()
    return gateway.get_job(job_id), lines


def test_root_agent_runs_job_as_its_user(gateway, start_agent, account):
    start_agent(SCHEDGATE_TOKEN="agent-secret")
    name = account.pw_name
    script = "id -un; id -run; id -Gn; pwd; echo $HOME >/dev/stderr; cat /dev/stdin; env | grep -c agent-secret"

    _, lines = run_script(gateway, name, script)

    assert lines == [name, name, f"{name} {name}-extra", account.pw_dir, account.pw_dir, "0"]


def test_root_agent_with_credential_rejects_root_and_maps_listed_user(gateway, start_agent, account):
    start_agent("--allow-user", f"airflow={account.pw_name}", SCHEDGATE_TOKEN="agent-secret")

    job, lines = run_script(gateway, "root", "id -un")
    assert (job["endReason"], lines) == ("END_REASON_REJECTED_BY_CLUSTER", [])
    assert run_script(gateway, "airflow", "id -un")[1] == [account.pw_name]


@pytest.mark.parametrize(("options", "is_accepted"), [([], False), (["--all-users"], True)])
def test_unprivileged_agent_runs_jobs_of_others_only_with_flag(start_gateway, account, tmp_path, options, is_accepted):
    gateway = start_gateway(settings={"auth": {"allow_other_local_users": True}})
    binary = shutil.copy(os.environ["SCHEDGATE_BINARY"], account.pw_dir)
    command = [
        "setpriv",
        f"--reuid={account.pw_uid}",
        f"--regid={account.pw_gid}",
        "--clear-groups",
        "--pdeathsig=KILL",
    ]
    command += [binary, "agent", "local", "--server", gateway.address, "--state-dir", account.pw_dir, *options]
    agent = Process(command, tmp_path / "agent", {"SCHEDGATE_TOKEN": "agent-secret"})
    agent.start()
    try:
        # The job's parent is its supervisor, whose parent is the agent.
        script = "id -un; read -r _ _ _ pid _ </proc/$PPID/stat; cat /proc/$pid/environ 2>/dev/null || echo denied"
        assert run_script(gateway, account.pw_name, script)[1] == [account.pw_name, "denied"]
        assert run_script(gateway, "bob", "id -un")[1] == ([account.pw_name] if is_accepted else [])
    finally:
        agent.kill()


def test_delegated_cgroup_contains_each_instance(gateway, start_agent, cgroup, tmp_path):
    """Once the supervisor is killed, only the cgroup tracks the process that is outside the process group."""
    agent = start_agent(prefix=["sh", "-c", f'echo 0 >{cgroup}/cgroup.procs && exec "$@"', "sh"])
    has_memory_controller = "memory" in (cgroup / "cgroup.controllers").read_text().split()
    assert ("memory limits are not enforced" in agent.read_log()) != has_memory_controller

    script = "setsid sleep 1000 & echo $PPID $! >pids.tmp; mv pids.tmp pids; wait"
    stages = [{"instances": 1, "resources_text": "memory=64m, vcores=1"}]
    task = {"command": ["sh", "-c", script]}
    job_id = gateway.submit_job({"name": "test", "user": "root", "stages": stages, "task": task})
    pid_file = tmp_path / "agent/pids"
    wait_until(pid_file.exists, "the job to start")
    supervisor_pid, escaped_pid = pid_file.read_text().split()
    job_cgroup = cgroup / f"job-{job_id}-1-0"
    assert escaped_pid in (job_cgroup / "cgroup.procs").read_text().split()

    os.kill(int(supervisor_pid), signal.SIGKILL)

    gateway.wait_for_state(job_id, "FAILED")
    assert not job_cgroup.exists()


def test_instance_above_its_memory_request_is_killed(tmp_path):
    """Runs under its own kernel, because the host's memory controller may be bound to cgroup v1."""
    install_packages("user-mode-linux", "iproute2")
    init = tmp_path / "init"
    init.write_text(GUEST_SCRIPT.format(binary=os.environ["SCHEDGATE_BINARY"]))
    init.chmod(0o755)

    options = ["mem=512M", "rootfstype=hostfs", "ro", "quiet", "con=null", "con0=null,fd:1", f"uml_dir={tmp_path}"]
    guest = Process(["setsid", "linux.uml", *options, f"init={init}"], tmp_path / "guest")
    guest.start()
    try:
        wait_until(lambda: not guest.is_running, guest.read_log)
    finally:
        guest.kill()

    log = guest.read_log()
    assert "not enforced" not in log
    assert re.findall(r'"state": "JOB_STATE_(\w+)"', log) == ["SUCCEEDED", "FAILED"], log
    assert re.findall(r'"endReason": "END_REASON_(\w+)"', log) == ["EXITED", "OUT_OF_MEMORY"], log
