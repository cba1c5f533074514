"""The service behind the stand-in for wsl.exe: what each of its commands does.

Each behaviour names the place that it follows in github.com/microsoft/WSL at 3e27a6a50, below
`src/`. Where the source leaves something open, it does what is worst for its caller.
"""

import contextlib
import os
import pty
import shutil
import socket
import socketserver
import struct
import subprocess
import threading
import uuid
from dataclasses import dataclass
from pathlib import Path

from tests.support.wsl_linux import RunningLinux, unpack_root

LXSS = r"SOFTWARE\Microsoft\Windows\CurrentVersion\Lxss"
FAILURE = 0xFFFFFFFF
INSTALLED, INSTALLING = 1, 3  # windows/service/inc/wslservice.idl, LxssDistributionState
# windows/service/exe/DistributionRegistration.h, DefaultEnvironment; linux/init/init.cpp,
# CreateProcessCommon.
USUAL_VARIABLES = {
    "LANG": "en_US.UTF-8",
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "TERM": "xterm-256color",
    "HOME": "/root",
    "USER": "root",
    "SHELL": "/bin/bash",
}


class WslError(Exception):
    """Its argument is the code."""


@dataclass
class Distribution:
    id: str
    name: str
    disk: Path  # only its being there and its size count
    root: Path
    state: int = INSTALLED
    flags: int = 0xF  # with LXSS_DISTRO_FLAGS_VM_MODE
    running: RunningLinux | None = None


class Client:
    """One wsl.exe."""

    def __init__(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection, self._source = connection, connection.makefile("rb")
        self._sending = threading.Lock()
        self.words, self.variables = [], {}
        for kind, data in self.messages():
            if kind == b"G":
                self.consoles = list(map(bool, data))
                break
            text = data.decode("utf-16-le", "surrogatepass")
            if kind == b"A":
                self.words.append(text)
            else:
                name, _, value = text.partition("=")
                self.variables[name.upper()] = value

    def messages(self):
        with contextlib.suppress(OSError, ValueError):
            while len(header := self._source.read(5)) == 5:
                yield header[:1], self._source.read(struct.unpack("<I", header[1:])[0])

    def send(self, kind, data=b""):
        with self._sending, contextlib.suppress(OSError):
            self._connection.sendall(kind + struct.pack("<I", len(data)) + data)

    def print(self, text):
        """windows/common/WslClient.cpp, Main: on standard output, and in UTF-16 by default."""
        encoding = "utf-8" if self.variables.get("WSL_UTF8") == "1" else "utf-16-le"
        self.send(b"O", f"{text}\r\n".encode(encoding))


class Service:
    """`machine` holds the state of Windows, and writes the registry."""

    def __init__(self, machine, roots):
        self.machine, self._roots = machine, roots
        self.distributions: dict[str, Distribution] = {}
        self.calls: list[list[str]] = []
        self.before = lambda words: None  # a test's hook: it may raise WslError, or kill
        self._changing = threading.RLock()
        self._busy: dict[threading.Thread, socket.socket] = {}
        service = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                service._busy[threading.current_thread()] = self.request
                service.serve(Client(self.request))

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        for name in list(self.distributions):
            self.unregister(name)

    def wait_until_idle(self):
        """After a kill. Windows closes a dead program's sockets, and Wine at times doesn't."""
        for thread, connection in list(self._busy.items()):
            thread.join(20)
            if thread.is_alive():
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
                thread.join()

    def serve(self, client):
        self.calls.append(client.words)
        try:
            self.before(client.words)
            status = self._carry_out(client)
        except WslError as error:
            # WslClient.cpp, Main: the message is translated, and only the code isn't.
            client.print(f"Ein Fehler ist aufgetreten.\r\nFehlercode: Wsl/Service/{error}")
            status = FAILURE
        client.send(b"X", struct.pack("<I", status))

    def _carry_out(self, client):
        """WslClient.cpp, WslMain."""
        # windows/service/exe/LxssUserSessionFactory.cpp, CreateInstance.
        if self.machine.is_forbidden:
            raise WslError("ERROR_ACCESS_DISABLED_BY_POLICY")
        match client.words:
            case ["--install", "--no-distribution"]:
                self.machine.turn_on()
            case ["--update"]:
                self.machine.update()
            case ["--install", image, "--name", name, "--location", location, *rest]:
                assert (image, rest) == ("Ubuntu-24.04", ["--version", "2", "--no-launch"])
                self._install(name, self.machine.wine.linux_path(location))
            case ["--unregister", name]:
                self.unregister(name)
            case ["--terminate", name]:
                self.terminate(self._named(name))
            case ["--distribution", name, "--user", "root", "--cd", "/", "--exec", *command]:
                return self._launch(self.started(name), command, client)
            case _:
                raise AssertionError(f"The stand-in doesn't imitate {client.words}")
        return 0

    def _named(self, name):
        if name not in self.distributions:
            raise WslError("WSL_E_DISTRO_NOT_FOUND")
        return self.distributions[name]

    def _install(self, name, location):
        # WslClient.cpp, Install: it turns the feature on unasked, installs nothing, and succeeds.
        if not self.machine.is_on:
            return self.machine.turn_on()
        # windows/common/WslInstall.cpp, InstallModernDistribution.
        if name in self.distributions:
            raise WslError("ERROR_ALREADY_EXISTS")
        self._require_virtualisation()
        return self.register(name, location)

    def register(self, name, location, state=INSTALLED):
        """windows/service/exe/LxssUserSession.cpp, RegisterDistribution."""
        disk, key = location / "ext4.vhdx", f"{{{uuid.uuid4()}}}"
        if disk.exists():
            raise WslError("ERROR_FILE_EXISTS")
        location.mkdir(parents=True, exist_ok=True)
        with disk.open("wb") as file:
            file.truncate(2_000_000)
        new = Distribution(key, name, disk, self._roots / key[1:9], state)
        unpack_root(new.root)
        self.distributions[name] = new
        self.record(new)
        return new

    def record(self, distribution):
        """DistributionRegistration.cpp, Create."""
        values = {
            "DistributionName": distribution.name,
            "BasePath": "\\\\?\\" + self.machine.wine.windows_path(distribution.disk.parent),
            "State": distribution.state,
            "Flags": distribution.flags,
        }
        self.machine.write_registry({rf"HKEY_CURRENT_USER\{LXSS}\{distribution.id}": values})

    def unregister(self, name):
        """LxssUserSession.cpp, _DeleteDistribution: the disk goes too."""
        self.terminate(gone := self._named(name))
        del self.distributions[name]
        self.machine.write_registry({rf"HKEY_CURRENT_USER\{LXSS}\{gone.id}": None})
        gone.disk.unlink(missing_ok=True)
        shutil.rmtree(gone.root)

    def terminate(self, distribution):
        with self._changing:
            running, distribution.running = distribution.running, None
            if running:
                running.stop()

    def _require_virtualisation(self):
        if not self.machine.has_virtualisation:
            raise WslError("CreateVm/HCS/HCS_E_HYPERV_NOT_INSTALLED")

    def started(self, name):
        with self._changing:
            distribution = self._named(name)
            if distribution.state != INSTALLED:  # LxssUserSession.cpp, GetDistributionId
                raise WslError("WSL_E_DISTRO_NOT_FOUND")
            self._require_virtualisation()
            if not distribution.disk.exists():  # windows/service/exe/WslCoreVm.cpp, AttachDisk
                raise WslError("CreateInstance/MountDisk/HCS/ERROR_FILE_NOT_FOUND")
            if not distribution.disk.stat().st_size:  # windows/service/exe/WslCoreInstance.cpp
                raise WslError("CreateInstance/WSL_E_DISK_CORRUPTED")
            if not distribution.running:
                drives, has_network = self.machine.drives, self.machine.shares_network
                distribution.running = RunningLinux(
                    distribution.root, drives, has_network=has_network
                )
            return distribution

    def _launch(self, distribution, command, client):
        """linux/init/init.cpp, InitCreateProcessUtilityVm. It goes on if wsl.exe is killed."""
        running, (master, terminal) = distribution.running, pty.openpty()
        variables = {**USUAL_VARIABLES, "WSL_DISTRO_NAME": distribution.name}
        # linux/init/util.cpp, UtilParseWslEnv: nothing else crosses.
        for entry in filter(None, client.variables.get("WSLENV", "").split(":")):
            name, _, flags = entry.partition("/")
            assert flags == "u"
            variables[name] = client.variables[name.upper()]
        streams = [terminal if is_console else subprocess.PIPE for is_console in client.consoles]
        process = running.start(command, variables, os.ttyname(terminal), streams)
        client.send(b"S")
        sources = [(b"O", process.stdout), (b"E", process.stderr)]
        relays = [
            _thread(_relay_output, file.fileno(), kind, client) for kind, file in sources if file
        ]
        on_terminal = _thread(_relay_output, master, b"O" if client.consoles[1] else b"E", client)
        _thread(_relay_input, client, process.stdin or open(os.dup(master), "wb"))  # noqa: SIM115
        status = process.wait()
        os.close(terminal)
        for relay in (*relays, on_terminal):
            relay.join(5)
        os.close(master)
        if distribution.running is not running:
            raise WslError("RPC_S_CALL_FAILED")
        # WslClient.cpp, LaunchProcess. Death by a signal gives the raw status, which is its number.
        if status in (67, 87):
            raise WslError("WSL_E_USER_NOT_FOUND" if status == 67 else "WSL_E_TTY_LIMIT")
        return abs(status)


def _thread(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _relay_output(source, kind, client):
    with contextlib.suppress(OSError):
        while data := os.read(source, 65536):
            client.send(kind, data)


def _relay_input(client, sink):
    with contextlib.suppress(OSError), sink:
        for _, data in client.messages():
            if not data:
                return
            sink.write(data)
            sink.flush()
