"""The Linux of the stand-in for WSL2: a real Debian with no Python, in namespaces of its own.

File names in comments are those of github.com/microsoft/WSL at 3e27a6a50, below `src/`.
"""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import psutil

from tests.support.standins import build_driver
from tests.support.work import cached

# linux/init/config.cpp: ConfigMountDrvFsVolumes, ConfigApplyWindowsLibPath, and the files that
# ConfigInitializeInstance writes for the network.
_BOOT = """
set -e
root=$1; shift
for drive in "$@"; do
    mkdir -p "$root/mnt/${drive%%=*}"
    mount --rbind "${drive#*=}" "$root/mnt/${drive%%=*}"
done
for part in dev proc sys; do mount --rbind /$part "$root/$part"; done
cp /etc/hosts /etc/resolv.conf "$root/etc/"
echo /usr/lib/wsl/lib > "$root/etc/ld.so.conf.d/ld.wsl.conf"
chroot "$root" ldconfig
[ -n "$HAS_NETWORK" ] || ip link set lo up
echo started
exec cat
"""


def minimal_debian():
    def build(folder):
        options = ["--quiet", "--variant=essential", "--include=libstdc++6"]
        subprocess.run(["mmdebstrap", *options, "bookworm", folder / "root.tar"], check=True)

    return cached("minimal-debian", "bookworm essential", build) / "root.tar"


def unpack_root(root):
    root.mkdir(parents=True)
    command = ["tar", "-xf", minimal_debian(), "--no-same-owner", "--exclude=./dev/*"]
    subprocess.run(command, cwd=root, check=True)
    build_driver(root / "usr/lib/wsl/lib")


class RunningLinux:
    """A distribution that has been started. Without the network it has its own localhost."""

    def __init__(self, root: Path, drives: dict[str, Path], *, has_network: bool):
        self.root, self._sessions = root, set()
        self._namespaces = ["--user", "--mount", *([] if has_network else ["--net"])]
        mounts = [f"{letter}={folder}" for letter, folder in drives.items()]
        self._init = subprocess.Popen(
            [
                "unshare",
                *self._namespaces,
                "--map-root-user",
                "sh",
                "-c",
                _BOOT,
                "-",
                root,
                *mounts,
            ],
            env={**os.environ, "HAS_NETWORK": "1" if has_network else ""},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._init.stdout.readline() == b"started\n"

    def start(self, command, variables, terminal, streams):
        """linux/init/init.cpp, InitCreateProcessUtilityVm: it leads a session with a terminal."""
        enter = [shutil.which("nsenter"), f"--target={self._init.pid}", *self._namespaces]
        enter += ["--preserve-credentials", shutil.which("chroot"), self.root]
        take_terminal = ["/bin/sh", "-c", 'exec 3<>"$0" 3>&-; exec "$@"', terminal]
        stdin, stdout, stderr = streams
        process = subprocess.Popen(
            [*take_terminal, *enter, "/usr/bin/env", "--default-signal", *command],
            env=variables,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        self._sessions.add(process.pid)
        return process

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                is_ours = os.getsid(process.pid) in self._sessions
                if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def stop(self):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._init.communicate()
