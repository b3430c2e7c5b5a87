"""A TCP proxy for PostgreSQL that drops one commit or its response."""

import contextlib
import socket
import socketserver
import threading
from typing import Literal, NamedTuple, Self

from support import HOST

type Direction = Literal["request", "response"]

BUFFER_SIZE = 1 << 20


class Fault(NamedTuple):
    marker: bytes
    direction: Direction


class FaultProxy(socketserver.ThreadingTCPServer):
    """Forwards all traffic, except for the commit that `drop_commit` selects."""

    daemon_threads = True

    def __init__(self, upstream_port: int) -> None:
        super().__init__((HOST, 0), ProxyHandler)
        self.upstream_port = upstream_port
        self.pending_fault: Fault | None = None
        self.fault_injected = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def rewrite_url(self, direct_url: str) -> str:
        return direct_url.replace(f":{self.upstream_port}/", f":{self.server_address[1]}/")

    def drop_commit(self, direction: Direction, marker: str) -> None:
        """Injects a fault into the next commit that contains `marker`.

        With "request", the commit never reaches the server, and its session remains open. With "response", the server
        commits, and the connection is closed before the client receives the response.
        """
        self.pending_fault = Fault(marker.encode(), direction)


class ProxyHandler(socketserver.BaseRequestHandler):
    server: FaultProxy
    dropped_direction: Direction | None = None

    def handle(self) -> None:
        proxy = self.server
        with contextlib.suppress(OSError), socket.create_connection((HOST, proxy.upstream_port)) as upstream:
            threading.Thread(target=self._forward_responses, args=[upstream], daemon=True).start()

            while data := self.request.recv(BUFFER_SIZE):
                fault = proxy.pending_fault
                if fault and fault.marker in data:
                    proxy.pending_fault = None
                    self.dropped_direction = fault.direction

                if self.dropped_direction == "request":
                    proxy.fault_injected.set()
                else:
                    upstream.sendall(data)
            upstream.shutdown(socket.SHUT_RDWR)

    def _forward_responses(self, upstream: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := upstream.recv(BUFFER_SIZE):
                if self.dropped_direction is None:
                    self.request.sendall(data)
                elif b"COMMIT" in data:
                    break

            if self.dropped_direction == "response":
                self.server.fault_injected.set()
            self.request.shutdown(socket.SHUT_RDWR)
