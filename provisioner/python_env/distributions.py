"""The Python distributions in a site-packages folder, read without starting its Python."""

import base64
import csv
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from provisioner.catalog.names import canonical
from provisioner.system.files import long_path, long_path_in, remove_file, remove_tree, sha256_of


class Distribution(NamedTuple):
    name: str
    version: str
    info: Path  # its .dist-info or .egg-info


def installed_in(site_packages: Path) -> dict[str, Distribution]:
    found = {}
    if site_packages.is_dir():
        for entry in sorted(os.listdir(site_packages)):
            stem, _, kind = entry.rpartition(".")
            if kind in ("dist-info", "egg-info"):
                name, _, version = stem.partition("-")
                name = canonical(name)
                found[name] = Distribution(name, version.partition("-")[0], site_packages / entry)
    return found


def record_rows(distribution: Distribution) -> list[list[str]]:
    """Rows of a path relative to site-packages, its hash and its size."""
    info = distribution.info
    if (info / "RECORD").is_file():
        return [row for row in csv.reader((info / "RECORD").read_text("utf-8").splitlines()) if row]
    if (info / "installed-files.txt").is_file():  # pip's `setup.py install`
        lines = (info / "installed-files.txt").read_text("utf-8").splitlines()
        return [[f"{info.name}/{line}", "", ""] for line in lines]
    return []


def record_digest(file: str | Path) -> str:
    """As a RECORD spells it."""
    return "sha256=" + base64.urlsafe_b64encode(sha256_of(file)).decode().rstrip("=")


def recorded_files(distribution: Distribution) -> list[Path]:
    folder = distribution.info.parent
    return [Path(os.path.normpath(folder / row[0])) for row in record_rows(distribution)]


def record_text(distribution: Distribution) -> str:
    """For searching: each path follows a line break."""
    record = distribution.info / "RECORD"
    return "\n" + (record.read_text("utf-8", "replace") if record.is_file() else "")


def anchors_of(distribution: Distribution, *, libraries: bool) -> list[str]:
    """A few files whose loss shows that it is broken: its top modules, and perhaps its binaries."""
    # Each pattern starts with plain text, which is found many times faster than a line's start.
    modules = re.findall(r"\n(\w++(?:/__init__)?\.py),", text := record_text(distribution))
    endings = re.finditer(r"\.(?:so(?:\.\d+)*|pyd|dll|dylib),", text) if libraries else ()
    binaries = (text[text.rfind("\n", 0, end.start()) + 1 : end.end() - 1] for end in endings)
    return [*modules, *(name for name in binaries if re.fullmatch(r"\w[^,]*", name))]


def is_intact(distribution: Distribution, since: float) -> bool:
    """Every file has its recorded size and, if it was touched after `since`, its hash."""
    folder = str(distribution.info.parent)
    try:
        for name, digest, size in record_rows(distribution):
            if not size or name.endswith(".pyc") or "-nspkg.pth" in name:
                continue
            path = long_path_in(folder, name)
            status = os.stat(path)
            if status.st_size != int(size) and not is_shared(distribution, name):
                return False
            is_touched = status.st_mtime > since and status.st_size == int(size)
            if is_touched and digest[:7] == "sha256=" and record_digest(path) != digest.rstrip("="):
                return False
    except (OSError, ValueError):
        return False
    return True


def is_as_unpacked(distribution: Distribution) -> bool:
    """For one just linked from the cache, where an edit in any environment may have reached it."""
    with suppress(OSError):
        return is_intact(distribution, (distribution.info / "METADATA").stat().st_mtime)
    return False


def is_shared(distribution: Distribution, name: str) -> bool:
    """Wheels may each bring a package's `__init__.py`, and disagree about it."""
    others = {*installed_in(distribution.info.parent).values()} - {distribution}
    return name.endswith("__init__.py") and any(f"\n{name}," in record_text(o) for o in others)


def uninstall(distributions: list[Distribution], prefix: Path, staying: list[Distribution]) -> None:
    """Remove their files from `prefix`, except those that a distribution in `staying` has too.

    Not left to uv, which needs the environment's Python to work and removes shared files.
    """
    if not distributions:
        return
    shared = {row[0] for other in staying for row in record_rows(other)}
    root = os.path.realpath(prefix) + os.sep
    for distribution in distributions:
        site_packages = os.path.realpath(distribution.info.parent)
        files: dict[str, list[str]] = {}
        for name in {row[0] for row in record_rows(distribution)} - shared:
            folder, file = os.path.split(os.path.normpath(os.path.join(site_packages, name)))
            files.setdefault(folder, []).append(file)
        for folder in sorted(files, key=len, reverse=True):
            if (os.path.realpath(folder) + os.sep).startswith(root):
                _remove_files(
                    Path(long_path(folder)), files[folder], Path(long_path(site_packages))
                )
        if distribution.info.is_dir():
            remove_tree(distribution.info)
        else:
            distribution.info.unlink(missing_ok=True)


def _remove_files(folder: Path, names: list[str], site_packages: Path) -> None:
    modules = {name.removesuffix(".py") for name in names}
    bytecode = [p for p in folder.glob("__pycache__/*") if p.name.partition(".")[0] in modules]
    for path in (*bytecode, *(folder / name for name in names)):
        if not path.is_dir():
            remove_file(path)
    with suppress(OSError):
        (folder / "__pycache__").rmdir()
    # An empty folder would still import, as a namespace package.
    with suppress(OSError):
        while site_packages in folder.parents:
            folder.rmdir()
            folder = folder.parent
