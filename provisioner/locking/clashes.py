"""Two wheels of a lock that would install different files at one path."""

import io
import json
import re
import zipfile
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path

from provisioner.catalog.builds import DISTRIBUTIONS
from provisioner.engines.http import read_range
from provisioner.errors import ProvisionError
from provisioner.locking.model import Package, PlatformLock
from provisioner.locking.pylock import files_of
from provisioner.planning.plan import Target
from provisioner.problems import Fix, Problem
from provisioner.reporting import some_of
from provisioner.system.cache import cache_part
from provisioner.system.files import write_atomic
from provisioner.system.processes import run_together
from provisioner.system.urls import local_path

# A zip ends with its list of files. Few lists pass the first size; none is read past the second.
_TAIL_SIZES = (64 * 1024, 4 * 1024 * 1024)
_CONNECTIONS = 12
# The paths at which no program minds whose file stays.
_HARMLESS = re.compile(
    # Metadata, and what careless wheels ship.
    r"[^/]+\.(dist-info|data)/.*|(tests?|docs?|examples?|scripts|benchmarks?)/.*|.*\.pyc"
    # The files that make a namespace package.
    r"|(nvidia|google|backports|mpl_toolkits|zope|jaraco|sphinxcontrib)/(.*/)?__init__\.py"
    # Files at the top that aren't modules, such as LICENSE.
    r"|[^/]*(?<!\.py)(?<!\.so)(?<!\.pyd)"
)


def check_paths(locked: PlatformLock, target: Target, root: Path) -> list[Problem]:
    """Return a warning for each pair of wheels that install different files at one path.

    Raise instead if an added package would overwrite TensorFlow or its libraries. It reads the end
    of each wheel from the index, and silently skips those that it can't read. Harmless paths, such
    as `tests/`, don't count. `root` is the project's folder.
    """
    ours = {target.distribution, *(each.name for each in target.stack_requirements)}
    usual = locked.with_dependencies(ours)
    wheels = [each for each in locked.of("pip").values() if each.is_wheel]
    if all(package.name in usual for package in wheels):
        return []

    warnings = []
    for (first, second), paths in _clashing_paths(_listings(wheels, locked, root), usual).items():
        files = some_of(sorted(paths), 1)
        message = f"{first} and {second} both install {files}, with different contents."
        if first in ours or first in DISTRIBUTIONS:
            fix = f"Leave out {second}, or whatever needs it: this environment has its {first}."
            raise ProvisionError("path-clash", f"{message} Nothing was downloaded.", fix)
        keep_one = Fix("One's files replace the other's, so keep only one.")
        warnings.append(Problem("path-clash", message, (keep_one,)))
    return warnings


def _clashing_paths(
    listings: dict[str, dict[str, int]], usual: set[str]
) -> dict[tuple[str, str], list[str]]:
    """Return, for each pair of packages, the paths at which they have different files.

    `listings` has each package's checksums by path. `usual` names the packages that come with
    TensorFlow: they are first in a pair, and aren't checked against one another.
    """
    owners: dict[str, tuple[str, int]] = {}
    clashes: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name in sorted(listings, key=lambda name: (name not in usual, name)):
        for path, checksum in listings[name].items():
            owner, owners_checksum = owners.setdefault(path, (name, checksum))
            if checksum != owners_checksum and name not in usual and not _HARMLESS.fullmatch(path):
                clashes[owner, name].append(path)
    return clashes


def _listings(wheels: list[Package], locked: PlatformLock, root: Path) -> dict[str, dict[str, int]]:
    """Return, by package, the checksum of each file in its wheel. The lists are cached.

    A wheel whose list can't be read, as from a server that sends no part of a file, is left out. A
    failure of the index or of a download is swallowed, and leaves out those not yet read.
    """
    folder = cache_part("wheels")
    cached = {package.name: folder / f"{package.sha256}.files" for package in wheels}
    unread = [package for package in wheels if not cached[package.name].exists()]

    def cache_listing(package: Package, on_index: dict[str, tuple[str, int]]) -> None:
        """Write one wheel's list to the cache. `on_index` has addresses and sizes, by sha256."""
        if package.sha256 in on_index:
            url, _ = on_index[package.sha256]
        elif package.folder:
            url = (root / package.folder).resolve().as_uri()
        else:
            url = package.url
        listing = _read_listing(url)
        if listing is not None:
            write_atomic(cached[package.name], json.dumps(listing))

    with suppress(ProvisionError, OSError):  # the download will say what is wrong with the server
        on_index = files_of([package for package in unread if not package.direct], locked)
        jobs = [partial(cache_listing, package, on_index) for package in unread]
        run_together(jobs, _CONNECTIONS)
    return {name: json.loads(path.read_bytes()) for name, path in cached.items() if path.exists()}


def _read_listing(url: str) -> dict[str, int] | None:
    """Return the checksum of each file in a wheel, by path, or None if its end doesn't tell."""
    for length in _TAIL_SIZES:
        with suppress(zipfile.BadZipFile, ValueError):  # the list may start before this much
            tail = _tail(url, length)
            if not tail:
                return None
            with zipfile.ZipFile(io.BytesIO(tail)) as archive:
                return {info.filename: info.CRC for info in archive.infolist() if not info.is_dir()}
    return None


def _tail(url: str, length: int) -> bytes | None:
    """Return the last `length` bytes of a file, or None if its server can't send a part."""
    if not url.startswith("file:"):
        return read_range(url, -length, length)
    with open(local_path(url), "rb") as file:
        size = file.seek(0, io.SEEK_END)
        file.seek(max(size - length, 0))
        return file.read()
