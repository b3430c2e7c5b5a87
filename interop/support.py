"""Utilities for all interoperability tests: port allocation, polling, child processes and system packages."""

import contextlib
import fcntl
import functools
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

type Json = dict[str, Any]

HOST = "127.0.0.1"
INTEROP_DIRECTORY = Path(__file__).resolve().parent
REPOSITORY_ROOT = INTEROP_DIRECTORY.parent
_allocated_ports: set[int] = set()


def get_cache_directory() -> Path:
    return Path(os.environ["SCHEDGATE_INTEROP_CACHE"])


@contextlib.contextmanager
def acquire_install_lock(tool: str) -> Iterator[None]:
    """Prevents concurrent test runs from using the package manager `tool` at the same time."""
    with (get_cache_directory() / f"{tool}.lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield


@functools.cache
def open_port_lock_file() -> int:
    """Returns the descriptor of a file in which each test process locks the byte of each port that it has allocated."""
    return os.open(get_cache_directory() / "ports.lock", os.O_WRONLY | os.O_CREAT)


def allocate_port() -> int:
    """Returns an unused port below the kernel's ephemeral range, so that no socket binds it while a server restarts."""
    while True:
        port = random.randrange(10_000, 32_000)
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind((HOST, port))
            fcntl.lockf(open_port_lock_file(), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            if port not in _allocated_ports:
                _allocated_ports.add(port)
                return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def wait_until[T](poll: Callable[[], T | None], description: str | Callable[[], str], timeout: float = 120) -> T:
    """Returns the first truthy result of `poll`. `timeout`, in seconds, is long because only a failure reaches it."""
    deadline = time.monotonic() + timeout
    while not (value := poll()):
        if time.monotonic() >= deadline:
            text = description if isinstance(description, str) else description()
            raise AssertionError(f"timed out after {timeout} s waiting for {text}")
        time.sleep(0.1)
    return value


def run_schedgate(
    *arguments: str | Path, working_directory: Path | None = None, **environment: str
) -> subprocess.CompletedProcess[str]:
    command = [os.environ["SCHEDGATE_BINARY"], *arguments]
    return subprocess.run(
        command,
        cwd=working_directory,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        check=False,
        timeout=120,
    )


def install_packages(*packages: str) -> None:
    """Installs the Debian `packages`, unless all are installed already."""
    query = subprocess.run(["dpkg-query", "-Wf", "${db:Status-Status}\n", *packages], capture_output=True, check=False)
    if query.stdout.split() == [b"installed"] * len(packages):
        return

    sudo = [] if os.geteuid() == 0 else ["sudo"]
    apt_get = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    with acquire_install_lock("apt"):
        subprocess.run([*apt_get, "update"], check=True)
        subprocess.run([*apt_get, "install", "--no-install-recommends", *packages], check=True)


def install_python_package(requirement: str) -> Path:
    """Returns a directory that has the PyPI package `NAME==VERSION`, without its dependencies."""
    packages = get_cache_directory() / requirement.replace("==", "-")
    if not packages.is_dir():
        with tempfile.TemporaryDirectory(dir=get_cache_directory()) as temporary_directory:
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
            subprocess.run([*pip, "--target", f"{temporary_directory}/packages", requirement], check=True)
            if not packages.is_dir():  # a concurrent test run may have created it
                Path(temporary_directory, "packages").rename(packages)
    return packages


class Process:
    """A restartable child process that logs to `directory`/log, and is killed when the test process exits."""

    def __init__(self, command: Sequence[str | Path], directory: Path, environment: Mapping[str, str] = {}) -> None:
        self.command = command
        self.directory = directory
        self.environment = environment
        self._process: subprocess.Popen[bytes] | None = None
        self._log_offset = 0

    def start(self) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        with open(self.directory / "log", "ab") as log_file:
            self._log_offset = log_file.tell()
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *self.command],
                cwd=self.directory,
                env={**os.environ, **self.environment},
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
            )

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    def read_log(self) -> str:
        """Returns the output since the last `start`."""
        return (self.directory / "log").read_bytes()[self._log_offset :].decode(errors="replace")

    def wait_until(self, is_ready: Callable[[], object]) -> None:
        """Polls `is_ready`, and fails immediately if the process exits."""

        def format_log_tail() -> str:
            lines = [line[:400] for line in self.read_log().splitlines() if not line.startswith("\t")]
            return "\n".join([f"{self.directory} to be ready:", *lines[-20:]])

        wait_until(lambda: not self.is_running or is_ready(), format_log_tail, timeout=180)
        assert self.is_running, f"the process exited during the wait for {format_log_tail()}"

    def send_signal(self, signal_number: signal.Signals) -> None:
        assert self._process is not None
        self._process.send_signal(signal_number)

    def kill(self) -> None:
        """Sends SIGKILL to the process and all its descendants."""
        if self._process is None or not self.is_running:
            return

        descendants = psutil.Process(self._process.pid).children(recursive=True)
        self._process.kill()
        self._process.wait()
        for descendant in descendants:
            with contextlib.suppress(psutil.NoSuchProcess):
                descendant.kill()
