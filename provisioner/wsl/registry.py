"""What Windows' registry says of WSL. Asking wsl.exe can take a minute where WSL is absent."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from provisioner.system.wsl import DISTRIBUTION

_CURRENT = r"SOFTWARE\Microsoft\Windows\CurrentVersion"
_WSL = rf"{_CURRENT}\Lxss"
_INSTALLING, _UNINSTALLING = 3, 4  # of a distribution's State
_VERSION_2 = 8  # among its Flags
_WINDOWS_11, _WINDOWS_11_22H2 = 22000, 22621


class Registration(NamedTuple):
    """A distribution, as WSL records it."""

    id: str
    disk: Path
    is_half_made: bool
    is_version_2: bool


def program() -> str:
    """wsl.exe itself where WSL is installed, and else Windows' own, which can install it."""
    system = os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32")
    installed = _values("HKLM", rf"{_WSL}\MSI").get("InstallLocation")
    return os.path.join(installed or system, "wsl.exe")


def version() -> str:
    """Empty without WSL, and for the old one that came with Windows."""
    return str(_values("HKLM", rf"{_WSL}\MSI").get("Version", ""))


def windows_build() -> int:
    windows = _values("HKLM", r"SOFTWARE\Microsoft\Windows NT\CurrentVersion")
    return int(windows.get("CurrentBuild", 0))


def is_forbidden() -> bool:
    return _values("HKLM", r"SOFTWARE\Policies\WSL").get("AllowWSL") == 0


def has_service(name: str) -> bool:
    return bool(_values("HKLM", rf"SYSTEM\CurrentControlSet\Services\{name}"))


def is_turned_on() -> bool:
    """By the services that `wsl --install` looks for. It would turn WSL2 on unasked otherwise."""
    needed = ["HNS", "vmcompute"]
    if windows_build() < _WINDOWS_11:
        needed.append("LxssManager")
    elif windows_build() >= _WINDOWS_11_22H2:
        needed.append("vfpext")
    return all(map(has_service, needed))


def is_restart_pending() -> bool:
    """WSL's own note is the user's who turned it on, who may have been another."""
    servicing = _subkeys("HKLM", rf"{_CURRENT}\Component Based Servicing")
    return "RebootPending" in servicing or "InstallStatus" in _subkeys("HKCU", _WSL)


def system_proxy_settings() -> dict[str, Any]:
    """Empty unless Windows' own settings name a proxy."""
    settings = _values("HKCU", rf"{_CURRENT}\Internet Settings")
    return settings if settings.get("ProxyEnable") else {}


def registration() -> Registration | None:
    """That of the distribution with our name, whoever made it."""
    for key in _subkeys("HKCU", _WSL):
        found = _values("HKCU", rf"{_WSL}\{key}")
        if str(found.get("DistributionName", "")).lower() == DISTRIBUTION:
            folder = str(found.get("BasePath", "")).removeprefix("\\\\?\\")
            return Registration(
                key,
                Path(folder, found.get("VhdFileName", "ext4.vhdx")),
                is_half_made=found.get("State") in (_INSTALLING, _UNINSTALLING),
                is_version_2=bool(found.get("Flags", 0) & _VERSION_2),
            )
    return None


def _values(root: str, path: str) -> dict[str, Any]:
    if sys.platform == "win32":
        import winreg

        with suppress(OSError), _opened(root, path) as key:
            rows = (winreg.EnumValue(key, index) for index in range(winreg.QueryInfoKey(key)[1]))
            return {name: value for name, value, _ in rows}
    return {}


def _subkeys(root: str, path: str) -> list[str]:
    if sys.platform == "win32":
        import winreg

        with suppress(OSError), _opened(root, path) as key:
            return [winreg.EnumKey(key, index) for index in range(winreg.QueryInfoKey(key)[0])]
    return []


if sys.platform == "win32":

    def _opened(root: str, path: str) -> Any:
        import winreg

        hive = winreg.HKEY_LOCAL_MACHINE if root == "HKLM" else winreg.HKEY_CURRENT_USER
        return winreg.OpenKey(hive, path)
