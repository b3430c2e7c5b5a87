"""Runs a test in a network namespace that has only loopback, because ApplicationMasters bind wildcard addresses."""

import fcntl
import functools
import multiprocessing
import os
import socket
import struct
from collections.abc import Callable
from pathlib import Path

SIOCSIFFLAGS = 0x8914
IFF_UP = 0x1
IFREQ_FORMAT = "16sH22x"  # `struct ifreq`: the interface's name and flags


def enter_network_namespace() -> None:
    """Moves this process, which must have one thread, to a new namespace whose host name is `localhost`."""
    user_id, group_id = os.geteuid(), os.getegid()
    if user_id != 0:
        os.unshare(os.CLONE_NEWUSER)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user_id} {user_id} 1")
        Path("/proc/self/gid_map").write_text(f"{group_id} {group_id} 1")

    os.unshare(os.CLONE_NEWNET | os.CLONE_NEWUTS)
    socket.sethostname("localhost")
    with socket.socket() as control_socket:
        fcntl.ioctl(control_socket, SIOCSIFFLAGS, struct.pack(IFREQ_FORMAT, b"lo", IFF_UP))


def run_in_network_namespace(test: Callable[..., None]) -> Callable[..., None]:
    """Decorates a test so that its body runs in a child process, in a new namespace.

    Fixtures are set up outside the namespace. They must do every download, and the body must start every server.
    """

    def run_test(**fixtures: object) -> None:
        enter_network_namespace()
        test(**fixtures)

    @functools.wraps(test)
    def run_child(**fixtures: object) -> None:
        child = multiprocessing.get_context("fork").Process(target=run_test, kwargs=fixtures, daemon=True)
        child.start()
        child.join()
        assert child.exitcode == 0, "the test failed in its network namespace; the traceback is in its stderr"

    return run_child
