"""An HTTP server on loopback that fails as it is told to.

with Server() as server:
    url = server.put("a.tar", data)
    server.fail("a.tar", Status(503), Cut(1000))  # the next two GETs
"""

import hashlib
import re
import socket
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

PAGE = b"<!DOCTYPE html><html><head><title>Quota exceeded</title></head><body>Try tomorrow</body></html>"


@dataclass
class Status:
    code: int
    headers: dict = field(default_factory=dict)
    body: bytes = b""


@dataclass
class Cut:
    """Close the connection after this many bytes of the body. `then` runs first."""

    after: int
    then: Callable[[], object] = lambda: None


@dataclass
class Stall:
    """Send this many bytes of the body, and then nothing until `release` is set."""

    after: int
    reached: threading.Event = field(default_factory=threading.Event)
    release: threading.Event = field(default_factory=threading.Event)


@dataclass
class Crawl:
    """Send the body ten bytes at a time, at a thousand bytes a second."""


@dataclass
class Request:
    method: str
    path: str
    target: str
    headers: dict
    time: float


class Server:
    """Set `ranges`, `etags`, `lengths` or `heads` to False for a server that lacks them. `tls` is an SSLContext."""

    def __init__(self, tls=None, port=0):
        self.files = {}
        self.requests = []
        self.ranges = self.etags = self.lengths = self.heads = True
        self.modified = self.tag = None
        self.delay = 0.0
        self._faults = defaultdict(deque)
        self._stalls = []
        self._connections = set()
        self._http = ThreadingHTTPServer(("127.0.0.1", port), _Handler, bind_and_activate=False)
        self._http.request_queue_size = 128
        self._http.server_bind()
        self._http.server_activate()
        self._http.owner = self
        if tls is not None:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self._thread = threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True)
        self._thread.start()
        self.root = f"{'https' if tls else 'http'}://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()

    def stop(self):
        self._http.shutdown()
        self._http.server_close()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        for stall in self._stalls:
            stall.release.set()

    def url(self, path):
        return f"{self.root}/{path}"

    def put(self, path, data):
        self.files[path] = data
        return self.url(path)

    def fail(self, path, *faults):
        """Each of the next GETs of `path` meets one of these."""
        self._faults[path].extend(faults)
        self._stalls += [fault for fault in faults if isinstance(fault, Stall)]

    def answer(self, path, headers):
        if (data := self.files.get(path)) is None:
            return Status(404)
        sent = {"ETag": self.tag or f'"{hashlib.md5(data).hexdigest()}"'} if self.etags else {}
        if self.modified:
            sent["Last-Modified"] = self.modified
        span = re.fullmatch(r"bytes=(\d*)-(\d*)", headers.get("Range", ""))
        if not (span and self.ranges):
            return Status(200, sent, data)
        start = int(span[1] or max(len(data) - int(span[2]), 0))
        end = min(int(span[2]) + 1, len(data)) if span[1] and span[2] else len(data)
        if start >= len(data):
            return Status(416, {"Content-Range": f"bytes */{len(data)}"})
        return Status(206, sent | {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"}, data[start:end])

    def gets(self, path=None):
        """How many GETs there have been, of one path or of all."""
        return sum(request.method == "GET" and path in (None, request.path) for request in self.requests)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.owner._connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.owner._connections.discard(self.connection)

    def log_message(self, *arguments):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        server, path = self.server.owner, unquote(urlsplit(self.path).path)[1:]
        server.requests.append(Request(self.command, path, self.path, dict(self.headers), time.monotonic()))
        time.sleep(server.delay)
        fault = server._faults[path].popleft() if self.command == "GET" and server._faults[path] else None
        if self.command == "HEAD" and not server.heads:
            fault = Status(403)
        answer = fault if isinstance(fault, Status) else server.answer(path, self.headers)
        self.send_response(answer.code)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        self.send_header(
            *(("Content-Length", len(answer.body)) if server.lengths else ("Transfer-Encoding", "chunked"))
        )
        self.end_headers()
        if self.command == "HEAD":
            return
        body = answer.body
        if not server.lengths:
            body = (b"%x\r\n%s\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n"
        while isinstance(fault, Crawl) and body:
            body = body[self.wfile.write(body[:10]) :]
            time.sleep(0.01)
        self.wfile.write(body[: getattr(fault, "after", None)])
        if isinstance(fault, Cut):
            fault.then()
            self.close_connection = True
        elif isinstance(fault, Stall):
            fault.reached.set()
            fault.release.wait()
            self.wfile.write(body[fault.after :])
