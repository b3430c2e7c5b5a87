"""An HTTP proxy between the gateway and a ResourceManager, which blocks a dispatch at a chosen step."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal, Self
from urllib.parse import urlsplit

from support import HOST, wait_until

type Direction = Literal["request", "response"]


class HttpFaultProxy(ThreadingHTTPServer):
    """Forwards all requests, until the submission that `block_next_submission` selects."""

    def __init__(self, upstream_url: str) -> None:
        super().__init__((HOST, 0), ProxyHandler)
        self.upstream_address = urlsplit(upstream_url).netloc
        self.url = f"http://{HOST}:{self.server_port}"
        self.direction_to_block: Direction | None = None
        self.submission_blocked = threading.Event()
        self.submission_unblocked = threading.Event()
        self.submission_delivered = threading.Event()
        self.is_dropping_traffic = False

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.submission_unblocked.set()
        self.shutdown()
        self.server_close()

    def block_next_submission(self, direction: Direction) -> None:
        """Blocks the next submission's request or response, then drops all other requests until `resume_traffic`."""
        self.direction_to_block = direction

    def wait_until_blocked(self) -> None:
        wait_until(self.submission_blocked.is_set, "a submission")

    def resume_traffic(self) -> None:
        self.is_dropping_traffic = False

    def unblock_submission(self) -> None:
        """Forwards the blocked request, even if its client has disconnected."""
        self.submission_unblocked.set()
        wait_until(self.submission_delivered.is_set, "the response to the blocked submission")


class ProxyHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: HttpFaultProxy

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # the tests kill the gateway
            super().handle()

    def do_GET(self) -> None:
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if proxy.is_dropping_traffic:
            self.close_connection = True
            return

        blocked_direction = None
        if b"am-container-spec" in body:
            blocked_direction = proxy.direction_to_block
            proxy.direction_to_block = None
            proxy.is_dropping_traffic = blocked_direction is not None
        if blocked_direction == "request":
            proxy.submission_blocked.set()
            proxy.submission_unblocked.wait()

        with contextlib.closing(http.client.HTTPConnection(proxy.upstream_address, timeout=60)) as connection:
            connection.request(self.command, self.path, body or None, dict(self.headers.items()))
            response = connection.getresponse()
            response_body = response.read()
        if blocked_direction:
            proxy.submission_blocked.set()
            proxy.submission_delivered.set()
            proxy.submission_unblocked.wait()

        self.send_response_only(response.status)
        self.send_header("Content-Length", str(len(response_body)))
        self.end_headers()
        self.wfile.write(response_body)

    do_POST = do_PUT = do_GET
