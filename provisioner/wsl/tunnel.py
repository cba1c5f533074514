"""Connections from the distribution to a proxy or a mirror on Windows' localhost.

They travel through the standard streams of a second wsl.exe, which no firewall stands in.
Run as a program, this is the Linux end: it prints its ports, and serves until its input ends.
"""

import itertools
import json
import os
import queue
import socket
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO

_HEADER = struct.Struct("!BII")  # the kind of message, the connection's number, and the length
# The kinds of message: a new connection; a chunk, or with no length the end of that direction;
# and word that a chunk has been delivered.
_OPEN, _DATA, _TAKEN = range(3)
_CHUNK = 1 << 16
_CHUNKS_UNDER_WAY = 64  # for each connection, so that a slow reader holds up no other


class Tunnel:
    """One end of the tunnel, which carries many numbered connections over one pair of streams."""

    def __init__(self, source: IO[bytes], sink: IO[bytes]) -> None:
        """Read the other end's messages from `source`, and write ours to `sink`."""
        self._source = source
        self._sink = sink
        self._sending = threading.Lock()
        self._numbers = itertools.count()
        # For each connection: the chunks to deliver here, and how many more we may send.
        self._arrived: dict[int, queue.SimpleQueue[bytes]] = {}
        self._allowance: dict[int, threading.Semaphore] = {}

    def accept_from(self, listener: socket.socket, target: int) -> None:
        """For ever, carry each connection to `listener` to the other end's target of that index."""
        while True:
            connection, _ = listener.accept()
            number = next(self._numbers)
            self._expect(number)
            self._send(_OPEN, number, bytes([target]))
            _in_a_thread(self._carry, number, connection)

    def receive(self, targets: list[tuple[str, int]]) -> None:
        """Act on the other end's messages until it has gone.

        `targets` holds each (host, port) that it may have us connect to, by its index.
        """
        while True:
            header = self._source.read(_HEADER.size)
            if len(header) < _HEADER.size:
                return
            kind, number, length = _HEADER.unpack(header)
            data = self._source.read(length)
            with suppress(KeyError):  # that connection has just been closed
                if kind == _OPEN:
                    self._expect(number)
                    _in_a_thread(self._connect, number, targets[data[0]])
                elif kind == _DATA:
                    self._arrived[number].put(data)
                else:
                    self._allowance[number].release()

    def _expect(self, number: int) -> None:
        """Set up the queue of arriving chunks, and the limit on sent ones, for a new connection."""
        self._arrived[number] = queue.SimpleQueue()
        self._allowance[number] = threading.Semaphore(_CHUNKS_UNDER_WAY)

    def _connect(self, number: int, target: tuple[str, int]) -> None:
        """Connect to the (host, port) `target`, and carry that as connection `number`."""
        try:
            connection = socket.create_connection(target)
        except OSError:
            connection = socket.socket()  # which fails at once, so the client sees it closed
        self._carry(number, connection)

    def _carry(self, number: int, connection: socket.socket) -> None:
        """Carry a local socket as the tunnel's connection `number`, until both directions end."""
        with connection:
            delivering = _in_a_thread(self._deliver, number, connection)
            with suppress(OSError):
                while data := connection.recv(_CHUNK):
                    self._allowance[number].acquire()
                    self._send(_DATA, number, data)
            self._send(_DATA, number, b"")
            delivering.join()
        del self._arrived[number], self._allowance[number]

    def _deliver(self, number: int, connection: socket.socket) -> None:
        """Write the chunks that arrive for connection `number` to its socket, and confirm each."""
        while data := self._arrived[number].get():
            with suppress(OSError):
                connection.sendall(data)
            self._send(_TAKEN, number, b"")
        with suppress(OSError):
            connection.shutdown(socket.SHUT_WR)

    def _send(self, kind: int, number: int, data: bytes) -> None:
        """Send the other end one message of this `kind` about connection `number`."""
        with self._sending, suppress(OSError, ValueError):  # the other end has gone
            self._sink.write(_HEADER.pack(kind, number, len(data)) + data)
            self._sink.flush()


def _in_a_thread(work: Callable[..., object], *arguments: object) -> threading.Thread:
    """Start `work(*arguments)` in a daemon thread, and return the thread."""
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def join(source: IO[bytes], sink: IO[bytes], targets: list[tuple[str, int]]) -> list[int]:
    """Become the Windows end of a tunnel, whose Linux end writes to `source` and reads `sink`.

    Returns the port in Linux for each (host, port) of `targets`, or [] if that end didn't start.
    """
    try:
        ports = list(json.loads(source.readline()))
    except ValueError:
        return []
    _in_a_thread(Tunnel(source, sink).receive, targets)
    return ports


def _be_the_linux_end(count: int) -> None:
    """Listen on `count` free ports, print them, and carry connections until our input ends."""
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    by_target = list(enumerate(listeners))
    for target, port in enumerate(ports):
        with suppress(OSError):  # IPv6 may be turned off
            by_target.append((target, socket.create_server(("::1", port), family=socket.AF_INET6)))
    print(json.dumps(ports), flush=True)

    tunnel = Tunnel(sys.stdin.buffer, sys.stdout.buffer)
    for target, listener in by_target:
        _in_a_thread(tunnel.accept_from, listener, target)
    tunnel.receive([])
    os._exit(0)  # the threads may hold the streams' locks


if __name__ == "__main__":
    _be_the_linux_end(int(sys.argv[1]))
