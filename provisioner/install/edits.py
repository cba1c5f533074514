"""What the user changed or left in an environment, which a change would erase or strand."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from provisioner.environment.state import State
from provisioner.install.contents import users_files
from provisioner.install.sharing import is_bytecode
from provisioner.problems import Fix, Problem
from provisioner.python_env.distributions import Distribution, is_shared, record_digest, record_rows
from provisioner.reporting import plural, some_of
from provisioner.system.files import long_path_in, sha256_of

FOLDER = "edited"  # in an environment, where the copies of edited files go
_LARGEST_TEXT = 2_000_000  # bytes
_SAMPLE_SIZE = 1024  # bytes that are read to tell text from binary


def digests_of(prefix: Path, files: Iterable[Path]) -> dict[str, str]:
    """Return the sha256 of each of `files` that is a text file inside `prefix`.

    The keys are their paths from `prefix`, as in `State.written`.
    """
    inside = (path for path in files if path.is_relative_to(prefix) and _is_text(path))
    return {path.relative_to(prefix).as_posix(): sha256_of(path).hex() for path in inside}


def edited_own_files(prefix: Path, state: State) -> list[Path]:
    """Return the text files that we wrote into the environment at `prefix`, and that were edited.

    `state` is what its marker says.
    """
    if not state.written:
        # This serves markers without a `written` key, from before provision recorded these files'
        # digests. They have only sizes, so an edit is noticed only if it changed the size.
        damaged = (prefix / name for name in state.damaged_files(prefix))
        return [path for path in damaged if _is_text(path)]
    now = digests_of(prefix, (prefix / name for name in state.written))
    return [prefix / name for name, digest in now.items() if digest != state.written[name]]


def edited_in_wheels(distributions: list[Distribution]) -> Iterator[Path]:
    """Yield the files of these installed distributions that were edited since the install.

    Only a file that is newer than its RECORD is hashed. Bytecode, which Python writes anew, doesn't
    count, and nor does an `__init__.py` that another distribution brings too.
    """
    for distribution in distributions:
        folder = distribution.info.parent
        record = distribution.info / "RECORD"
        installed_at = record.stat().st_mtime if record.is_file() else float("inf")
        for row in record_rows(distribution):
            if len(row) < 2:
                continue
            name, digest = row[:2]
            # Scripts lie outside the folder, and we rewrite them ourselves.
            if not digest.startswith("sha256=") or name.startswith(".."):
                continue
            if is_bytecode(name) or not _is_newer(str(folder), name, installed_at):
                continue
            if record_digest(folder / name) != digest and not is_shared(distribution, name):
                yield folder / name


def edited_in_conda(prefix: Path, packages: set[str]) -> Iterator[Path]:
    """Yield the files of the named conda packages in `prefix` that were edited since the install.

    Only a file that is newer than its package's record is hashed. A damaged record is passed over.
    """
    for record in prefix.glob("conda-meta/*.json"):
        package = record.stem.rsplit("-", 2)[0]  # of NAME-VERSION-BUILD
        if package not in packages:
            continue
        with suppress(ValueError, KeyError, TypeError):
            installed_at = record.stat().st_mtime
            for entry in json.loads(record.read_bytes())["paths_data"]["paths"]:
                name = entry["_path"]
                is_touched = _keeps_its_hash(entry) and _is_newer(str(prefix), name, installed_at)
                if is_touched and sha256_of(prefix / name).hex() != entry["sha256"]:
                    yield prefix / name


def _keeps_its_hash(entry: dict[str, Any]) -> bool:
    """Whether the file of this entry in a conda record should still have the hash that it gives.

    That isn't so for links, for bytecode, which Python writes anew, or for a file into which the
    installer wrote the prefix.
    """
    is_plain_file = entry.get("path_type") == "hardlink"
    if not is_plain_file or is_bytecode(entry["_path"]):
        return False
    return "sha256" in entry and "prefix_placeholder" not in entry


def next_folder(prefix: Path) -> Path:
    """Return the first `edited/NUMBER` in `prefix` that is free, for copies of edited files."""
    number = 1
    while os.path.lexists(prefix / FOLDER / str(number)):
        number += 1
    return prefix / FOLDER / str(number)


def keep_copies(prefix: Path, edited: Iterable[Path]) -> list[Problem]:
    """Copy the `edited` files, which are about to be replaced, into a new folder in `prefix`.

    Return a warning that says where the copies are, or none if nothing was copied. An empty file
    isn't copied: it was damaged, not edited.
    """
    files = (path for path in dict.fromkeys(edited) if path.is_file() and path.stat().st_size)
    names = [path.relative_to(prefix) for path in files]
    if not names:
        return []

    folder = next_folder(prefix)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(prefix / name, folder / name)

    message = (
        f"Replaced {plural(len(names), 'file')} that had been edited: "
        f"{some_of([name.as_posix() for name in names])}. Your copies are in {folder}."
    )
    fixes = []
    if any(name.stem.lower() == "activate" for name in names):
        lasting = prefix / "etc" / "conda" / "activate.d"
        fixes = [Fix(f"Put your own lines in a script in {lasting}, which activation runs.")]
    return [Problem("edit-set-aside", message, tuple(fixes))]


def stranded_warnings(prefix: Path, old: Path, new: Path) -> list[Problem]:
    """Return a warning if the user has files in the site-packages of a Python that is gone.

    `old` and `new` are the site-packages of the environment at `prefix`, before and after a change.
    """
    if old == new or not old.is_dir():
        return []
    below = f"{old.relative_to(prefix).as_posix()}/"
    names = [name.removeprefix(below) for name in users_files(prefix) if name.startswith(below)]
    if not names:
        return []
    message = f"The new Python doesn't look in {old}, which holds files of yours: {some_of(names)}."
    return [Problem("files-stranded", message, (Fix(f"Move those that you need to {new}."),))]


def _is_newer(folder: str, name: str, than: float) -> bool:
    """Whether the file `name` in `folder` exists, and was modified after the time `than`."""
    with suppress(OSError):
        return os.stat(long_path_in(folder, name)).st_mtime > than
    return False


def _is_text(path: Path) -> bool:
    """Whether `path` is a readable file that looks like text, and is neither empty nor huge."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(_SAMPLE_SIZE)
        return bool(start) and b"\0" not in start and path.stat().st_size <= _LARGEST_TEXT
    return False
