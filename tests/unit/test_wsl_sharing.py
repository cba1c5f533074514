"""What joins the two systems: the tunnel, and taking turns at a project."""

import os
import socket
import ssl
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from provisioner.project import turns
from provisioner.wsl import tunnel
from provisioner.wsl.variables import through_a_tunnel
from tests.support.cli import run
from tests.support.server import Server


@pytest.fixture
def tunnelled():
    """A port that leads to an echo server, and one that leads nowhere."""

    def echo(connection):
        with connection:
            while data := connection.recv(1 << 16):
                connection.sendall(data)

    def serve():
        while True:
            threading.Thread(target=echo, args=[server.accept()[0]], daemon=True).start()

    server, deaf = socket.create_server(("127.0.0.1", 0)), socket.socket()
    deaf.bind(("127.0.0.1", 0))
    threading.Thread(target=serve, daemon=True).start()
    command, pipe = [sys.executable, "-m", tunnel.__name__, "2"], subprocess.PIPE
    linux = subprocess.Popen(command, stdin=pipe, stdout=pipe)
    yield tunnel.join(linux.stdout, linux.stdin, [server.getsockname(), deaf.getsockname()])
    linux.stdin.close()
    assert linux.wait() == 0


def echoed(port, data):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:

        def send():
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)

        threading.Thread(target=send, daemon=True).start()
        return connection.makefile("rb").read()


def test_connections_arrive_whole_beside_one_that_isnt_read(tunnelled):
    with socket.create_connection(("127.0.0.1", tunnelled[0]), timeout=1) as stuck:
        with pytest.raises(TimeoutError):  # so the tunnel doesn't hoard it
            for _ in range(500):
                stuck.sendall(bytes(1 << 20))
        sent = [os.urandom(size) for size in (1, 70_000, 9_000_000)]
        with ThreadPoolExecutor() as pool:
            assert list(pool.map(lambda data: echoed(tunnelled[0], data), sent)) == sent
    assert echoed(tunnelled[1], b"") == b""


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize(
    ("host", "certified"),
    [
        ("localhost", "DNS:localhost"),
        ("127.0.0.1", "IP:127.0.0.1"),
        pytest.param("[::1]", "IP:::1", marks=pytest.mark.skipif(not has_ipv6(), reason="no IPv6")),
    ],
)
def test_an_https_mirror_still_matches_its_certificate(tmp_path, host, certified):
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mirror"
    new += f" -keyout key.pem -out mirror.pem -addext subjectAltName={certified}"
    run(new.split(), cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "mirror.pem", tmp_path / "key.pem")
    trusting = ssl.create_default_context(cafile=tmp_path / "mirror.pem")
    client = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trusting)
    )
    (tmp_path / "page").write_text("served")

    command, pipe = [sys.executable, "-m", tunnel.__name__, "1"], subprocess.PIPE
    with (
        Server(tmp_path, tls=tls) as server,
        subprocess.Popen(command, stdin=pipe, stdout=pipe) as linux,
    ):

        def open_tunnel(targets):
            ((_, port),) = targets  # our server has only IPv4
            return tunnel.join(linux.stdout, linux.stdin, [("127.0.0.1", port)])

        try:
            passed = through_a_tunnel({"index": server.url.replace("127.0.0.1", host)}, open_tunnel)
            assert client.open(f"{passed['index']}/page", timeout=60).read() == b"served"
        finally:
            linux.stdin.close()


def test_two_sides_never_have_their_turn_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(turns, "_WRITE_EVERY", 0.002)
    inside, most = [], []

    def work(side):
        for _ in range(40):
            with turns.our_turn(tmp_path, side, lambda: None):
                inside.append(side)
                time.sleep(0.001)
                most.append(len(inside))
                inside.remove(side)

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, ["windows", "wsl"]))
    assert most == [1] * 80 and not list(tmp_path.iterdir())


def test_a_killed_side_loses_its_turn_and_a_slow_one_keeps_it(tmp_path, monkeypatch):
    monkeypatch.setattr(turns, "_WRITE_EVERY", 0.02)
    monkeypatch.setattr(turns, "_SILENCE_OF_THE_DEAD", 0.6)
    (tmp_path / ".turn-killed").write_text("...")
    order = []

    def wait():
        with turns.our_turn(tmp_path, "wsl", lambda: order.append("waits")):
            order.append("wsl")

    with turns.our_turn(tmp_path, "windows", lambda: None):
        (waiting := threading.Thread(target=wait)).start()
        time.sleep(1.5)
        order.append("windows")
    waiting.join()
    assert order == ["waits", "windows", "wsl"]
