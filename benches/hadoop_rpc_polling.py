"""Many Hadoop RPC connections that each poll one application, from one thread.

Hadoop's own client needs two threads for each connection, which would compete for CPU with the server under test.
"""

import contextlib
import socket
import struct
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from hadoop_frames import encode_call, encode_handshake, encode_message
from support import HOST

POLL_INTERVAL_SECONDS = 1
BATCHES_PER_INTERVAL = 200
# The gateway divides its connection limit among source addresses.
SOURCE_HOSTS = [f"127.0.1.{number}" for number in range(1, 101)]


class PollingClient:
    """A connection that always has one `getApplicationReport` call outstanding."""

    # In the response header: call id 0, and the status SUCCESS.
    SUCCESS_FIELDS = encode_message({1: 0, 2: 0})

    def __init__(self, connection: socket.socket, user: str, application_id: str) -> None:
        self._connection = connection
        _, cluster_timestamp, sequence_number = application_id.split("_")
        request = encode_message({1: encode_message({1: int(sequence_number), 2: int(cluster_timestamp)})})
        self._call = encode_call("getApplicationReport", request)
        connection.sendall(encode_handshake(user) + self._call)

    def poll_report(self) -> None:
        """Checks the outstanding call's response, and sends the next call."""
        (length,) = struct.unpack(">I", self._connection.recv(4, socket.MSG_WAITALL))
        response = self._connection.recv(length, socket.MSG_WAITALL)
        assert response[1:].startswith(self.SUCCESS_FIELDS), f"getApplicationReport failed: {response!r}"
        self._connection.sendall(self._call)


def poll_until_stopped(clients: Sequence[PollingClient], stop_event: Event) -> float:
    """Polls with each client once in each interval, evenly spaced. Returns the achieved calls per second."""
    start_time = time.monotonic()
    batch_count = call_count = 0
    while not stop_event.is_set():
        for client in clients[batch_count % BATCHES_PER_INTERVAL :: BATCHES_PER_INTERVAL]:
            client.poll_report()
            call_count += 1
        batch_count += 1
        stop_event.wait(start_time + batch_count * POLL_INTERVAL_SECONDS / BATCHES_PER_INTERVAL - time.monotonic())
    return call_count / (time.monotonic() - start_time)


@contextlib.contextmanager
def poll_applications(port: int, applications: Sequence[tuple[str, str]], rates: list[float]) -> Iterator[None]:
    """Polls each (user, application id) on its own connection. On exit, appends the calls per second to `rates`."""
    with contextlib.ExitStack() as stack:
        clients = []
        for index, (user, application_id) in enumerate(applications):
            source_address = (SOURCE_HOSTS[index % len(SOURCE_HOSTS)], 0)
            connection = stack.enter_context(socket.create_connection((HOST, port), source_address=source_address))
            clients.append(PollingClient(connection, user, application_id))

        stop_event = Event()
        polling = stack.enter_context(ThreadPoolExecutor(1)).submit(poll_until_stopped, clients, stop_event)
        try:
            time.sleep(2 * POLL_INTERVAL_SECONDS)  # until the new connections' initial burst of calls has completed
            yield
        finally:
            stop_event.set()
        rates.append(polling.result())
