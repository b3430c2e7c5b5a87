"""An HTTPS proxy between the gateway and the API server, which blocks a chosen request or all watches."""

import contextlib
import http.client
import socket
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple, Self

from http_proxy import Direction
from kubernetes_client import CONNECTION_ERRORS, create_client_context, create_server_context
from kubernetes_control_plane import ControlPlane
from support import HOST, wait_until


class Request(NamedTuple):
    method: str
    path: str
    body: bytes


class Breakpoint:
    """Blocks the first request that satisfies `predicate`, or the response to it."""

    def __init__(self, predicate: Callable[[Request], bool], direction: Direction) -> None:
        self.predicate = predicate
        self.direction = direction
        self.blocked = threading.Event()
        self.unblocked = threading.Event()
        self.delivered = threading.Event()

    def block(self, direction: Direction) -> None:
        if direction == self.direction:
            self.blocked.set()
            self.unblocked.wait()

    def wait_until_blocked(self) -> None:
        wait_until(self.blocked.is_set, f"a {self.direction} that satisfies {self.predicate.__name__}")

    def unblock(self) -> None:
        """Returns once the API server has responded, even if the client has disconnected."""
        self.unblocked.set()
        wait_until(self.delivered.is_set, "the response to the blocked request")


class ApiProxy(ThreadingHTTPServer):
    """`forbidden_requests` lists the requests with status 403, and `expired_watch_paths` the watches with 410."""

    request_queue_size = 128

    def __init__(self, control_plane: ControlPlane) -> None:
        super().__init__((HOST, 0), ProxyHandler)
        server_context = create_server_context(control_plane.credentials_directory)
        self.socket = server_context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"https://{HOST}:{self.server_port}"
        self.forbidden_requests: list[Request] = []
        self.expired_watch_paths: list[str] = []

        self._upstream_port = control_plane.api_port
        self._client_context = create_client_context(control_plane.credentials_directory)
        self._condition = threading.Condition()
        self._breakpoints: list[Breakpoint] = []
        self._watch_sockets: list[socket.socket] = []
        self._is_blocking_watches = False

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def add_breakpoint(self, predicate: Callable[[Request], bool], direction: Direction) -> Breakpoint:
        new_breakpoint = Breakpoint(predicate, direction)
        with self._condition:
            self._breakpoints.append(new_breakpoint)
        return new_breakpoint

    @contextlib.contextmanager
    def block_watches(self) -> Iterator[None]:
        """Ends all watches as their timeout would, and delays the requests that resume them."""
        with self._condition:
            self._is_blocking_watches = True
            for watch_socket in self._watch_sockets:
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(watch_socket, socket.SHUT_RDWR)
        try:
            yield
        finally:
            with self._condition:
                self._is_blocking_watches = False
                self._condition.notify_all()

    def connect_upstream(self) -> http.client.HTTPSConnection:
        connection = http.client.HTTPSConnection(HOST, self._upstream_port, context=self._client_context)
        connection.connect()
        return connection

    def take_breakpoint(self, request: Request) -> Breakpoint | None:
        with self._condition:
            for index, candidate in enumerate(self._breakpoints):
                if candidate.predicate(request):
                    return self._breakpoints.pop(index)
        return None

    def connect_watch(self) -> http.client.HTTPSConnection:
        """Waits until `block_watches` has ended."""
        with self._condition:
            self._condition.wait_for(lambda: not self._is_blocking_watches)
            connection = self.connect_upstream()
            self._watch_sockets.append(connection.sock)
        return connection


class ProxyHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ApiProxy

    def handle(self) -> None:
        with contextlib.suppress(*CONNECTION_ERRORS):  # the tests kill the gateway and the API server
            super().handle()

    def do_GET(self) -> None:
        request = Request(self.command, self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))))
        if "watch=true" in request.path:
            self._forward_watch()
        else:
            self._forward_request(request)

    do_POST = do_PATCH = do_DELETE = do_GET

    def _forward_request(self, request: Request) -> None:
        request_breakpoint = self.server.take_breakpoint(request)
        if request_breakpoint:
            request_breakpoint.block("request")

        with contextlib.closing(self.server.connect_upstream()) as connection:
            connection.request(request.method, request.path, request.body or None, dict(self.headers.items()))
            response = connection.getresponse()
            body = response.read()
        if response.status == 403:
            self.server.forbidden_requests.append(request)
        if request_breakpoint:
            request_breakpoint.delivered.set()
            request_breakpoint.block("response")

        self._send_headers(response, "Content-Length", str(len(body)))
        self.wfile.write(body)

    def _forward_watch(self) -> None:
        with contextlib.closing(self.server.connect_watch()) as connection:
            connection.request("GET", self.path, headers=dict(self.headers.items()))
            response = connection.getresponse()
            if response.status == 403:
                self.server.forbidden_requests.append(Request("GET", self.path, b""))

            self._send_headers(response, "Transfer-Encoding", "chunked")
            with contextlib.suppress(*CONNECTION_ERRORS):  # `block_watches` shuts down the socket
                for event in response:
                    if b'"code":410' in event:
                        self.server.expired_watch_paths.append(self.path.partition("?")[0])
                    self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))
            self.wfile.write(b"0\r\n\r\n")

    def _send_headers(self, response: http.client.HTTPResponse, length_header: str, value: str) -> None:
        self.send_response_only(response.status)
        self.send_header("Content-Type", response.getheader("Content-Type", "text/plain"))
        self.send_header(length_header, value)
        self.end_headers()
