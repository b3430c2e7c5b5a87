"""Loopback HTTP servers for the browser tests: an authenticating proxy, and a site that is not the gateway's."""

import contextlib
import http.client
import threading
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from support import HOST

BLANK_PAGE = "<!doctype html><title>Other site</title><body></body>"


class LoopbackServer(ThreadingHTTPServer):
    def __init__(self, handler: type[BaseHTTPRequestHandler]) -> None:
        super().__init__((HOST, 0), handler)
        self.origin = f"http://{HOST}:{self.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class BlankPageHandler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(BLANK_PAGE.encode())


class CookieProxy(LoopbackServer):
    """Sets the user header from the cookie `user`. It rewrites `Host`, and is misconfigured to grant CORS to all."""

    # Chromium opens its connections concurrently.
    request_queue_size = 64

    def __init__(self, upstream_address: str) -> None:
        super().__init__(CookieProxyHandler)
        self.upstream_address = upstream_address


class CookieProxyHandler(BaseHTTPRequestHandler):
    server: CookieProxy

    def do_OPTIONS(self) -> None:
        self._send_headers(204, [("Access-Control-Allow-Headers", "content-type")])

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        headers["host"] = self.server.upstream_address
        headers["x-forwarded-user"] = SimpleCookie(headers["cookie"])["user"].value

        with contextlib.closing(http.client.HTTPConnection(self.server.upstream_address, timeout=60)) as connection:
            connection.request(self.command, self.path, body or None, headers)
            response = connection.getresponse()
            response_headers = [header for header in response.getheaders() if header[0] != "transfer-encoding"]
            self._send_headers(response.status, response_headers)
            self.wfile.write(response.read())

    do_POST = do_GET

    def _send_headers(self, status: int, headers: list[tuple[str, str]]) -> None:
        self.send_response_only(status)
        self.send_header("Access-Control-Allow-Origin", self.headers.get("Origin", "*"))
        self.send_header("Access-Control-Allow-Credentials", "true")
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
