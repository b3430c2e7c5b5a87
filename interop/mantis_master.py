"""A Mantis master that serves recorded responses.

A recording is a JSON file with `request` (`method`, `path` and an optional `body`), `status`, `headers` and `body`.
"""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from support import HOST, Json

# The requests that the driver may send, as patterns of `METHOD PATH`.
ROUTE_PATTERNS = {
    "master_info": r"GET /api/v1/masterInfo",
    "list_ids": r"GET /api/jobs/list\?jobIdsOnly=true&limit=\d+",
    "list": r"GET /api/v1/jobs",
    "search": r"GET /api/v1/jobs\?activeOnly=false&labels=[^&]+",
    "read": r"GET /api/v1/jobs/[^/?]+",
    "read_job_cluster": r"GET /api/v1/jobClusters/[^/?]+",
    "submit": r"POST /api/v1/jobs",
    "kill": r"DELETE /api/v1/jobs/[^/?]+\?user=[^&]+&reason=[^&]+",
}


def find_route(method: str, path: str) -> str | None:
    return next((name for name, pattern in ROUTE_PATTERNS.items() if re.fullmatch(pattern, f"{method} {path}")), None)


class ReplayMaster(ThreadingHTTPServer):
    """Responds with the recording that `responses` has for a request's path, or else for its route."""

    def __init__(self, responses: dict[str, Json]) -> None:
        super().__init__((HOST, 0), RequestHandler)
        self.url = f"http://{HOST}:{self.server_port}"
        self.responses = responses
        self.requested_routes: list[str] = []
        self.unexpected_requests: list[str] = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()

    def count_requests(self, route: str) -> int:
        return self.requested_routes.count(route)

    def get_response(self, route: str, path: str, request_body: bytes) -> Json:
        """Returns a recording. A subclass may compute it from the request."""
        return self.responses.get(path) or self.responses[route]


class RequestHandler(BaseHTTPRequestHandler):
    server: ReplayMaster

    def send_recording(self) -> None:
        request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = find_route(self.command, self.path)
        if route is None:
            self.server.unexpected_requests.append(f"{self.command} {self.path}")
            self.send_error(404)
            return

        recording = self.server.get_response(route, self.path, request_body)
        self.server.requested_routes.append(route)
        body = recording["body"]
        content = (body if isinstance(body, str) else json.dumps(body)).encode()

        self.send_response(recording["status"])
        for name, value in recording["headers"].items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def handle(self) -> None:
        # The gateway is killed at the end of a replay, possibly during a request.
        with contextlib.suppress(ConnectionError):
            super().handle()

    do_GET = do_POST = do_DELETE = send_recording

    def log_message(self, *_: Any) -> None:
        """Suppresses the access log."""
