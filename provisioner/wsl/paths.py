"""Windows' paths in arguments, variables and addresses, as the distribution spells them."""

import ntpath
import os
import re
import sys
from collections.abc import Callable
from functools import cache

from provisioner.errors import ProvisionError
from provisioner.system.wsl import DISTRIBUTION

_FIXED_DRIVE, _NO_SUCH_DRIVE = 3, 1
_OWN_SHARE = re.compile(rf"[\\/]{{2}}wsl(\.localhost|\$)[\\/]{DISTRIBUTION}(?=[\\/]|$)", re.I)
_NAME = r'[^\\/:<>"|\r\n]+'
_ABSOLUTE = re.compile(rf"(\\\\\?\\)?[A-Za-z]:[\\/]([\\/]|{_NAME})*+|\\\\[\w.$-]{{2,}}\\{_NAME}.*")
_RELATIVE = re.compile(rf"{_NAME}([\\/]+{_NAME})*+[\\/]?")
_PLAIN_NAMES = re.compile(r"[\w.-]+(\\[\w.*-]+)++")
_FILE_URL = re.compile(r"file:/{2,3}([A-Za-z])(?::|%3A)/", re.I)
# An option or a setting with its value, as in `--data=C:\x` or `-e .\lib`.
_LEAD = re.compile(r"[\w.+-]+=|(-e|--editable) +|-[A-Za-z](?=[A-Za-z]:|\.)")


class Unreachable(ProvisionError):
    def __init__(self, path: str) -> None:
        super().__init__(
            "wsl-folder-unreachable",
            f"WSL2 can't reach {path}. It sees only this computer's fixed drives, and no network "
            "folder, removable drive or other distribution.",
            "Copy it to a fixed drive, such as C.",
        )


def linux_path(path: str) -> str:
    """For an absolute path. A drive letter that stands for another folder is followed."""
    path = path.removeprefix("\\\\?\\")
    drive, rest = ntpath.splitdrive(path)
    real = _real_root(drive).rstrip("\\") + rest if drive.endswith(":") else path
    if share := _OWN_SHARE.match(real):
        return real[share.end() :].replace("\\", "/") or "/"
    if real[1:2] != ":" or _drive_type(real[:2]) != _FIXED_DRIVE:
        raise Unreachable(path)
    return f"/mnt/{real[0].lower()}" + re.sub(r"[\\/]+", "/", real[2:])


def linux_word(word: str, exists: Callable[[str], bool] = os.path.exists) -> str:
    """An argument, with its path in Linux's spelling if it is one. Other text stays as it is."""
    lead = "" if exists(word) else _lead_of(word)
    return lead + _as_a_path(word.removeprefix(lead), exists)


def linux_value(text: str) -> str:
    """A variable or a setting. Only absolute paths count, alone or in a list."""
    parts = [part for part in text.split(";") if part]
    if parts and all(map(_is_absolute, parts)):
        return ":".join(map(linux_path, parts))
    return _with_linux_urls(text)


def may_be_a_path(word: str) -> bool:
    """For an argument that `linux_word` left alone, such as `runs\\new`: it may be `a\\n` too."""
    return bool(_PLAIN_NAMES.fullmatch(word.removeprefix(_lead_of(word))))


def _lead_of(word: str) -> str:
    found = _LEAD.match(word)
    return found[0] if found else ""


def _as_a_path(text: str, exists: Callable[[str], bool]) -> str:
    if _is_absolute(text):
        return linux_path(text)
    if "\\" in text and _RELATIVE.fullmatch(text) and _is_surely_relative(text, exists):
        return text.replace("\\", "/")
    return _with_linux_urls(text)


def _is_absolute(text: str) -> bool:
    is_on_no_drive = text[1:2] == ":" and _drive_type(text[:2]) == _NO_SUCH_DRIVE
    return bool(_ABSOLUTE.fullmatch(text)) and not is_on_no_drive


def _is_surely_relative(text: str, exists: Callable[[str], bool]) -> bool:
    """It starts in a folder that is there, or ends like a file's name. A pattern does neither."""
    first = re.split(r"[\\/]", text)[0]
    has_suffix = re.search(r"\\[\w*-][\w.*-]*\.[A-Za-z]\w{0,9}$", text)
    return (
        first in (".", "..") or exists(first) or bool(has_suffix and _PLAIN_NAMES.fullmatch(text))
    )


def _with_linux_urls(text: str) -> str:
    return _FILE_URL.sub(lambda url: "file://" + linux_path(f"{url[1]}:/"), text)


@cache
def _real_root(drive: str) -> str:
    return os.path.realpath(f"{drive}\\") if sys.platform == "win32" else drive


@cache
def _drive_type(drive: str) -> int:
    if sys.platform != "win32":
        return _FIXED_DRIVE
    import ctypes

    return int(ctypes.windll.kernel32.GetDriveTypeW(f"{drive}\\"))
