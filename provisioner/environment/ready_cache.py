"""A record that an environment was found ready, which holds until anything behind that changes.

Loading what reads provision.toml takes most of an idle `run` or `sync`, and the record spares them
that. `Status` alone judges an environment, and says which files its judgement rests on.
"""

import json
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from provisioner import __version__
from provisioner.project.root import MANIFEST_NAME, OWN_DIR_NAME, find_root

FORMAT_VERSION = 2
_FILE = f"{OWN_DIR_NAME}/.ready"
_IN_WSL = f"{OWN_DIR_NAME}/.in-wsl"
# They decide where an environment is, and what it holds.
_VARIABLES = ("PROVISION_ENVS_DIR", "HOME", "USERPROFILE", "PROVISION_NO_CUDA")


class Inputs(NamedTuple):
    texts: list[str]  # files whose contents count
    folders: list[str]  # whose lists of names count
    files: list[str]  # of which it counts only that they are still the same ones


class ReadyEnvironment(NamedTuple):
    name: str
    prefix: Path
    site_packages: Path
    needs_no_sync: bool


def cached_ready(typed_name: str) -> ReadyEnvironment | None:
    root = find_root()
    with suppress(OSError, ValueError, KeyError, TypeError):
        entry = _entries(root)[_key(typed_name)]
        if entry["fingerprint"] == fingerprint(Inputs(*entry["inputs"])):
            name, prefix, site_packages, needs_no_sync = entry["environment"]
            return ReadyEnvironment(name, Path(prefix), Path(site_packages), needs_no_sync)
    return None


def record_ready(
    root: Path, typed_name: str, ready: ReadyEnvironment, inputs: Inputs, as_judged: int
) -> None:
    """`as_judged` is the fingerprint from before the judgement."""
    from provisioner.system.files import is_link, write_atomic

    entry = {"environment": ready, "inputs": inputs, "fingerprint": as_judged}
    with suppress(OSError):  # it is only for speed, and the project may be read-only
        record = {"stamp": _stamp(root), "entries": _entries(root) | {_key(typed_name): entry}}
        if (root / OWN_DIR_NAME / ".gitignore").exists() and not is_link(root / OWN_DIR_NAME):
            write_atomic(root / _FILE, json.dumps(record, default=str))


def is_known_to_be_in_wsl(root: Path, typed_name: str) -> bool:
    """On Windows it spares a command that is only forwarded the same reading."""
    with suppress(OSError):
        return (root / _IN_WSL).read_bytes() == wsl_note(root, typed_name)
    return False


def wsl_note(root: Path, typed_name: str) -> bytes:
    """It changes with all that decides which environment is meant, and where that is."""
    texts = [str(root / MANIFEST_NAME), str(root / OWN_DIR_NAME / "local.toml")]
    return ascii([_key(typed_name), fingerprint(Inputs(texts, [], []))]).encode()


def record_in_wsl(root: Path, note: bytes) -> None:
    """`note` is from before the project was read."""
    from provisioner.system.files import is_link, write_atomic

    with suppress(OSError):
        if not is_link(root / OWN_DIR_NAME):
            write_atomic(root / _IN_WSL, note)


def forget(root: Path) -> None:
    from provisioner.system.files import is_link

    with suppress(OSError):
        if not is_link(root / OWN_DIR_NAME):
            (root / _FILE).unlink()


def fingerprint(inputs: Inputs) -> int:
    seen: list[object] = [os.environ.get(name) for name in _VARIABLES]
    for paths, look in zip(inputs, (_contents, _listing, _identity), strict=True):
        for path in paths:
            try:
                seen.append(look(path))
            except OSError as error:
                seen.append(error.errno)
    return zlib.crc32(ascii(seen).encode())


def _contents(path: str) -> object:
    return _identity(path), zlib.crc32(Path(path).read_bytes())


def _listing(path: str) -> object:
    return os.stat(path).st_ino, sorted(os.listdir(path))


def _identity(path: str) -> object:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _key(typed_name: str) -> str:
    """All that chooses among a project's environments."""
    return typed_name or f"${os.environ.get('PROVISION_ENV', '')}"


def _entries(root: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        record = json.loads((root / _FILE).read_bytes()) if (root / _FILE).is_file() else {}
        if record["stamp"] == _stamp(root):
            return dict(record["entries"])
    return {}


def _stamp(root: Path) -> list[object]:
    """A repository can hold such a file too, but can't know what the file system will record."""
    manifest, user = (root / MANIFEST_NAME).stat(), getattr(os, "getuid", int)()
    return [FORMAT_VERSION, __version__, str(root), user, manifest.st_ino, manifest.st_ctime_ns]
