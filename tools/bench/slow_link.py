"""A proxy on this machine that counts what all downloads carry, and can slow them."""

import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

_BURST = 0.05  # seconds of an idle link that may be caught up on


class Link:
    def __init__(self, bytes_per_second: float = float("inf")) -> None:
        self._bytes_per_second = bytes_per_second
        self._free_at, self._lock = 0.0, threading.Lock()
        self.carried = 0  # bytes

    def carry(self, size: int) -> None:
        with self._lock:
            self.carried += size
            start = max(self._free_at, time.monotonic() - _BURST)
            self._free_at = end = start + size / self._bytes_per_second
        time.sleep(max(end - time.monotonic(), 0))


@cache
def _address_of(host: str) -> str:
    """A resolver may drop some of the fifty questions that uv's connections would put at once."""
    return socket.gethostbyname(host)


def _forward(source: socket.socket, target: socket.socket, link: Link | None = None) -> None:
    with suppress(OSError):
        while chunk := source.recv(1 << 17):
            if link:
                link.carry(len(chunk))
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)


@contextmanager
def slow_link(link: Link) -> Iterator[dict[str, str]]:
    """The variables that send a program's HTTPS through it."""

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            if not (line := self.rfile.readline()):  # a client may open more than it uses
                return
            host, _, port = line.split()[1].decode().rpartition(":")
            while self.rfile.readline().strip():
                pass
            try:
                server = socket.create_connection((_address_of(host), int(port)))
            except OSError:
                self.wfile.write(b"HTTP/1.1 502 Bad Gateway\r\n\r\n")
                return
            with server:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=_forward, args=(self.request, server), daemon=True).start()
                _forward(server, self.request, link)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{proxy.server_address[1]}"
        yield {"https_proxy": address, "HTTPS_PROXY": address}
        proxy.shutdown()
