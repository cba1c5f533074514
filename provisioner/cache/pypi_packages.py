"""Which PyPI packages are in uv's cache, since when, and whether they are intact there."""

import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from provisioner.cache import large_wheels
from provisioner.engines import uv_installing
from provisioner.locking.model import Package
from provisioner.python_env.distributions import Distribution, installed_in, is_intact
from provisioner.system.cache import cache_dir, cache_part


def _stamp_of(package: Package) -> Path:
    """Return the file whose existence and date record that uv has cached a package, and when.

    We keep that record because uv doesn't say what it has cached.
    """
    return cache_part("wheels") / package.sha256


def is_cached(package: Package) -> bool:
    """Whether we have recorded that this PyPI package is in uv's cache."""
    return bool(package.sha256) and _stamp_of(package).exists()


def record_cached(packages: list[Package]) -> None:
    """Record that uv has these packages, and free the space of our own downloads of them."""
    for package in packages:
        if package.sha256 and not is_cached(package):
            large_wheels.empty(package)
            _stamp_of(package).touch()


def forget(package: Package) -> None:
    """Drop the record that uv has the package, and our own download of it."""
    _stamp_of(package).unlink(missing_ok=True)
    large_wheels.forget(package)


def intact_in_cache(wheels: list[Package]) -> set[str]:
    """Return the names of those `wheels` that are in uv's cache, with no damaged copy there.

    Every copy of a version is checked, since we can't tell which one uv takes.
    """
    if not wheels:
        return set()
    copies = defaultdict(list)
    for folder in uv_installing.unpacked_wheels(cache_dir()):
        with suppress(OSError):
            for each in installed_in(folder).values():
                copies[each.name, each.version].append(each)

    intact = set()
    for package in wheels:
        its_copies = copies[package.name, package.version]
        if its_copies and all(_is_intact_copy(each, package) for each in its_copies):
            intact.add(package.name)
    return intact


def _is_intact_copy(copy: Distribution, package: Package) -> bool:
    """Whether an unpacked `copy` of `package` in uv's cache has a RECORD, and still matches it."""
    return (copy.info / "RECORD").is_file() and is_intact(copy, cached_at(package))


def cached_at(package: Package) -> float:
    """Return the time at which a package came into uv's cache, or now if that isn't recorded.

    A file of it that was modified later may have been edited.
    """
    return _stamp_of(package).stat().st_mtime if is_cached(package) else time.time()
