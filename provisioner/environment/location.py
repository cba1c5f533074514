"""What is wrong with the folder that an environment is about to be made in."""

import os
import re
import sys
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from provisioner.catalog.releases import version_key
from provisioner.errors import ProvisionError
from provisioner.problems import Fix, Manual, Problem, Retry, Shell
from provisioner.system.cache import cache_dir
from provisioner.system.files import digest_of
from provisioner.system.folders import is_in_onedrive, onedrive_folders
from provisioner.system.quoting import quoted
from provisioner.system.wsl import is_on_a_windows_drive

# conda's binaries reserve this many bytes for the prefix.
_LONGEST_PREFIX = 255
_LONGEST_WINDOWS_PATH = 259  # MAX_PATH counts the closing NUL
# The longest names in the Windows wheels: a header of TensorFlow 2.10, and a module of 1.15.
_LONGEST_FILE = len("\\Lib\\site-packages\\") + 169
_LONGEST_MODULE = len("\\Lib\\site-packages\\") + 102
# Below the cache: a test file of conda's setuptools. uv's own part has no limit.
_LONGEST_CACHED = 166


@dataclass(frozen=True)
class WindowsSetup:
    cache: PureWindowsPath
    temp: PureWindowsPath
    onedrive: tuple[PureWindowsPath, ...] = ()
    long_paths: bool = False

    def too_long(self, folder: PureWindowsPath, below: int) -> bool:
        return not self.long_paths and len(str(folder)) + below > _LONGEST_WINDOWS_PATH

    @property
    def short_folder(self) -> PureWindowsPath:
        """Any user may make it. On the cache's drive, since hard links don't cross drives."""
        drive = self.cache.drive if self.cache.drive.endswith(":") else "C:"
        return PureWindowsPath(drive, "/provision")


def require_usable(prefix: Path, python: str) -> None:
    problem = ""
    if version_key(python) < (3, 10) and (variable := re.search(r"\$[A-Za-z_]\w*", str(prefix))):
        problem = f"pip on Python {python} takes {variable[0]} for a variable"
    elif version_key(python) < (3, 11) and os.name != "nt" and ":" in str(prefix):
        problem = f"Python {python} splits its own path at the ':', and can't start"
    # Japanese user names often hold a wide space, which Python doesn't count as printable.
    elif not all(c.isprintable() or unicodedata.category(c) == "Zs" for c in str(prefix)):
        problem = "its name holds a control character"
    elif len(os.fsencode(prefix)) > _LONGEST_PREFIX:
        problem = f"its path is longer than {_LONGEST_PREFIX} bytes"
    if problem:
        raise ProvisionError(
            "prefix-unusable",
            f"An environment can't work in {prefix}: {problem}.",
            _at_home(prefix, prefix.name[:24])._replace(summary="Put the environment elsewhere"),
            "Or rename the folder.",
        )


def location_problems(prefix: Path, name: str, *, uses_gpu: bool = True) -> list[Problem]:
    problems = []
    if os.pathsep in str(prefix):
        message = f"{prefix} holds a {os.pathsep!r}, so it can't go on PATH and activation won't "
        fix = Fix(f"Choose another folder for {name} with --prefix.")
        problems.append(Problem("path-separator", f"{message}work.", (fix,)))
    if is_on_a_windows_drive(prefix):
        message = f"{prefix} is on a Windows drive. There it is a slow copy of several gigabytes, "
        message += "and files whose names differ only in case collide."
        problems.append(Problem("path-on-windows-drive", message, (_at_home(prefix, name),)))
    if os.name == "nt":
        problems += windows_problems(PureWindowsPath(prefix), name, _setup(), uses_gpu)
    return problems


def case_error(prefix: Path, name: str, failure: Exception) -> ProvisionError:
    """For an install that failed on Linux in a folder that ignores case."""
    return ProvisionError(
        "prefix-unusable",
        f"Installing failed in {prefix}, whose file system isn't a Linux one: it ignores the case "
        f"of names, and may lack links. {failure}",
        _at_home(prefix, name),
    )


def _at_home(prefix: Path, name: str) -> Fix:
    folder = Path.home() / "provision-environments" / f"{name}-{digest_of(prefix, 6)}"
    summary = "To keep the project here and the environment on Linux's own disk"
    return Fix(summary, Retry(("--prefix", str(folder))))


def windows_problems(
    prefix: PureWindowsPath, name: str, setup: WindowsSetup, uses_gpu: bool
) -> list[Problem]:
    # Another project's environment may have the same name.
    digest = digest_of(str(prefix).lower(), 6)
    elsewhere = Retry(("--prefix", str(setup.short_folder / f"{name[:24]}-{digest}")))
    move = Fix("To avoid that, press Ctrl-C and run", elsewhere)
    cache = Shell(("setx", "PROVISION_CACHE_DIR", str(setup.short_folder / "cache")))
    move_cache = Fix("Move the cache, then open a new terminal", cache)
    problems = [
        Problem(code, message, (move_cache if prefix.is_relative_to(setup.cache) else move,))
        for code, message in _prefix_problems(prefix, setup, uses_gpu).items()
    ]
    if uses_gpu and not str(setup.temp).isascii():
        temp = quoted(setup.short_folder / "temp")
        message = (
            f"The folder for temporary files, {setup.temp}, has letters outside ASCII, so NVIDIA's "
            "compiler ptxas can't open the GPU code that TensorFlow writes there."
        )
        steps = Manual((f"mkdir {temp}", f"setx TMP {temp}"))
        problems.append(
            Problem("temp-not-ascii", message, (Fix("Run these, then open a new terminal", steps),))
        )
    if setup.too_long(setup.cache, _LONGEST_CACHED):
        message = (
            f"Paths in the download cache, {setup.cache}, will pass Windows' limit of 260 "
            "characters, which can stop a package from building."
        )
        problems.append(Problem("path-too-long", message, (move_cache,)))
    return problems


def _prefix_problems(
    prefix: PureWindowsPath, setup: WindowsSetup, uses_gpu: bool
) -> dict[str, str]:
    problems = {}
    if setup.too_long(prefix, _LONGEST_FILE):
        harm = "pip and other programs may fail to open or remove them"
        harm = "Python may fail to import it" if setup.too_long(prefix, _LONGEST_MODULE) else harm
        problems["path-too-long"] = (
            f"In {prefix}, TensorFlow's files get paths of up to "
            f"{len(str(prefix)) + _LONGEST_FILE} characters. This Windows allows 260, so {harm}."
        )
    if uses_gpu and not str(prefix).isascii():
        problems["path-not-ascii"] = (
            f"{prefix} has letters outside ASCII. NVIDIA's compiler ptxas can't open files there, "
            "so models that compile GPU code as they run (XLA) may fail."
        )
    if is_in_onedrive(prefix, setup.onedrive):
        problems["path-in-onedrive"] = (
            f"{prefix} is in OneDrive, which would upload gigabytes and lock files as it does."
        )
    return problems


def _setup() -> WindowsSetup:
    # In the order of GetTempPath, which TensorFlow calls; Python's tempfile has another.
    temp = next(filter(None, map(os.environ.get, ("TMP", "TEMP", "USERPROFILE"))), "")
    return WindowsSetup(
        PureWindowsPath(cache_dir()),
        PureWindowsPath(temp),
        tuple(map(PureWindowsPath, onedrive_folders())),
        _long_paths_enabled(),
    )


def _long_paths_enabled() -> bool:
    with suppress(OSError):
        if sys.platform == "win32":
            import winreg

            path = r"SYSTEM\CurrentControlSet\Control\FileSystem"
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
                return bool(winreg.QueryValueEx(key, "LongPathsEnabled")[0] == 1)
    return False
