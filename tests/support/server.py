"""A loopback file server that can ask for a password and misbehave on request."""

import base64
import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

LOGIN_PAGE = b'<!DOCTYPE html><title>Guest Wi-Fi</title><form><input type="password"></form>'


class Server:
    """Serves `root`. `misbehave` queues faults for the files whose names hold some text."""

    def __init__(self, root, login="", tls=None):
        self.root, self.login, self.honours_ranges = root, login, True
        self.announces_ranges = False
        self.requests = []  # (path, first byte) of each GET
        self.not_found = []  # the paths that were asked for in vain
        self.drops_after, self.sent = None, 0  # a connection's most bytes; the bytes of all bodies
        self.is_portal = False  # answers everything with a login page
        self.stalling = threading.Event()
        self._faults, self._closing = {}, threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner, self._http.handle_error = self, lambda *_: None
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def misbehave(self, name, *faults):
        """Each request takes the next of: reset, stall, truncate, corrupt, login or a status."""
        self._faults[name] = list(faults)

    def resume(self):
        """End the connections that stall."""
        self._closing.set()
        self._closing = threading.Event()

    def asked_for(self, name):
        return [start for path, start in self.requests if name in path.rpartition("/")[2]]

    def _next_fault(self, path):
        queues = [queue for name, queue in self._faults.items() if name in path.rpartition("/")[2]]
        return queues[0].pop(0) if queues and queues[0] else None


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        owner, path = self.server.owner, unquote(urlsplit(self.path).path)
        token = base64.b64encode(owner.login.encode()).decode()
        if owner.login and self.headers.get("Authorization") != f"Basic {token}":
            return self._answer(401, {"WWW-Authenticate": "Basic"})
        if owner.is_portal:
            self._answer(200, {"Content-Type": "text/html"}, len(LOGIN_PAGE))
            return self.wfile.write(LOGIN_PAGE if self.command == "GET" else b"")
        file = owner.root / path.lstrip("/")
        file = file / "index.html" if file.is_dir() else file
        if not file.is_file():
            owner.not_found.append(path)
            return self._answer(404)
        data, start, status = file.read_bytes(), 0, 200
        headers = {"Content-Type": "text/html" if file.suffix == ".html" else "application/zip"}
        headers["Cache-Control"] = (
            "no-cache" if file.suffix in (".html", ".json") else "max-age=9999"
        )
        headers |= {"Accept-Ranges": "bytes"} if owner.announces_ranges else {}
        first, is_range, last = self.headers.get("Range", "").removeprefix("bytes=").partition("-")
        if owner.honours_ranges and is_range:
            start, status = int(first) if first else max(len(data) - int(last), 0), 206
            if start >= len(data):
                return self._answer(416)
            size, data = len(data), data[: int(last) + 1] if first and last else data
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{size}"
        if self.command == "HEAD":
            return self._answer(status, headers, len(data))
        # The fault first: a test that has seen this request may queue one for the next.
        fault, body = owner._next_fault(path), data[start:]
        owner.requests.append((path, start))
        if isinstance(fault, int):
            return self._answer(fault, {"Retry-After": "0"})
        if fault == "login":
            status, headers, body = 200, {"Content-Type": "text/html"}, LOGIN_PAGE
        self._answer(status, headers, len(body))
        return self._send(body, fault)

    def _answer(self, status, headers=None, length=0):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": length}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send(self, body, fault):
        half = len(body) // 2
        if fault == "corrupt":
            body = body[:half] + bytes([body[half] ^ 0xFF]) + body[half + 1 :]
        owner = self.server.owner
        body = body[: half if fault in ("reset", "stall", "truncate") else owner.drops_after]
        owner.sent += len(body)
        self.wfile.write(body)
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif fault == "stall":
            owner.stalling.set()
            owner._closing.wait(60)
