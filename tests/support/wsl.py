"""A Windows under Wine that has a stand-in for WSL2, in any of the states that a user's may be in.

    with Wine() as wine, WslMachine(wine) as machine:
        wine.provision("create", "--tf", "2.21", "--wsl", env=machine.variables)

It can't show the virtual machine, the real driver's way to the GPU, the file system of /mnt/c,
Linux programs that start Windows ones, or the time that any of those takes.
"""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

from tests.support import standins
from tests.support.work import cached, work_folder
from tests.support.wsl_service import LXSS, Service

MACHINE = "HKEY_LOCAL_MACHINE"
# windows/common/wslutil.cpp, IsVirtualMachinePlatformInstalled.
SERVICES = ("HNS", "vmcompute", "vfpext")
CURRENT = "2.6.1.0"


class WslMachine:
    """It starts with WSL2 on, and with no distribution."""

    def __init__(self, wine):
        self.wine = wine
        # windows/common/filesystem.cpp, EnumerateFixedDrives.
        self.drives = {"z": Path("/"), "c": wine.drive_c}
        self.shares_network = True
        self._turn = FileLock(work_folder() / "wsl-machine.lock")  # they share Wine's registry

    def __enter__(self):
        self._turn.acquire()
        self.folder = self.wine.folder("José 田中") / "wsl"
        self._roots = Path(tempfile.mkdtemp(prefix="wsl-roots-", dir=work_folder()))
        self.service = Service(self, self._roots)
        self.variables = {
            "STANDIN_WSL_PORT": str(self.service.port),
            "PROVISION_WSL_DIR": self.folder,
        }
        shutil.copy(_client(), self.wine.drive_c / "windows/system32")
        self.write_registry({rf"HKEY_CURRENT_USER\{LXSS}": None})
        self.become()
        return self

    def __exit__(self, *_):
        self.service.close()
        shutil.rmtree(self._roots)
        shutil.rmtree(self.folder.parents[1])
        self._turn.release()

    def become(
        self,
        *,
        version=CURRENT,
        is_on=True,
        restart_pending=False,
        has_virtualisation=True,
        is_forbidden=False,
        build=26100,
    ):
        """`version` is None without WSL, and "" for the one that came with Windows."""
        self.version, self.is_on = version, is_on
        self.has_virtualisation, self.is_forbidden = has_virtualisation, is_forbidden
        services = rf"{MACHINE}\SYSTEM\CurrentControlSet\Services"
        location = self.wine.windows_path(_client().parent) + "\\"
        self.write_registry(
            {
                rf"{MACHINE}\SOFTWARE\Microsoft\Windows NT\CurrentVersion": {
                    "CurrentBuild": str(build)
                },
                # msipackage/package.wix.in
                rf"{MACHINE}\{LXSS}\MSI": {"Version": version, "InstallLocation": location}
                if version
                else None,
                rf"{services}\LxssManager": {"Start": 4} if version == "" else None,
                **{rf"{services}\{name}": {"Start": 4} if is_on else None for name in SERVICES},
                # windows/common/WslInstall.cpp, InstallOptionalComponents.
                rf"HKEY_CURRENT_USER\{LXSS}\InstallStatus": {} if restart_pending else None,
                # windows/inc/wslpolicies.h
                rf"{MACHINE}\SOFTWARE\Policies\WSL": {"AllowWSL": 0} if is_forbidden else None,
            }
        )

    def turn_on(self):
        """WslClient.cpp, InstallPrerequisites: the services come only with the restart."""
        self.become(is_on=self.is_on, restart_pending=not self.is_on)

    def update(self):
        self.become(is_on=self.is_on)

    def write_registry(self, keys):
        """None deletes a key."""
        lines = ["Windows Registry Editor Version 5.00"]
        for key, values in keys.items():
            lines.append(f"[-{key}]" if values is None else f"[{key}]")
            for name, value in (values or {}).items():
                is_number = isinstance(value, int)
                text = (
                    f"dword:{value:08x}" if is_number else '"' + value.replace("\\", "\\\\") + '"'
                )
                lines.append(f'"{name}"={text}')
        with tempfile.NamedTemporaryFile(dir=self.wine.drive_c, suffix=".reg") as file:
            file.write("\r\n".join([*lines, ""]).encode("utf-16"))
            file.flush()
            self.wine.run(["reg", "import", Path(file.name)], check=True)

    @property
    def ours(self):
        return self.service.distributions["provision"]

    @property
    def program(self):
        return _client()


def _client():
    source = standins.SOURCES / "wsl.c"

    def build(folder):
        libraries = ["-lws2_32", "-lshell32"]
        subprocess.run(
            [standins.MINGW, "-s", "-o", folder / "wsl.exe", source, *libraries], check=True
        )

    return cached("wsl-client", source.read_bytes(), build) / "wsl.exe"


def windows_jupyter_runs(folder, kernel, cells):
    """What each cell prints or raises. The cell INTERRUPT sleeps until it is interrupted."""
    script = Path(__file__).parent / "scripts/drive_kernel.py"
    result = folder.run([folder.wine.python, script, kernel, *cells], check=True, timeout=600)
    return json.loads(result.stdout.splitlines()[-1])
