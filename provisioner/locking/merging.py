"""A lock in which git has left a conflict, as the pins for the next one to start from."""

from contextlib import suppress
from dataclasses import replace

from provisioner.catalog.releases import version_key
from provisioner.errors import ProvisionError
from provisioner.locking.lockfile import parse_lock
from provisioner.locking.model import Lock, PlatformLock
from provisioner.project.conflicts import sides_of


def merged_lock(text: str, file_name: str) -> Lock | None:
    """Stale on every platform. None if neither side can be read."""
    ours, _, theirs = sides_of(text)
    sides = []
    for side in (ours, theirs):
        with suppress(ProvisionError):
            sides.append(parse_lock(side, file_name))
    if not sides:
        return None
    older, newer = (pick(sides, key=lambda s: version_key(s.tensorflow)) for pick in (min, max))
    if older is newer:
        older = sides[-1]
    platforms = {
        name: _merged(locked, older.platforms.get(name, locked))
        for name, locked in (older.platforms | newer.platforms).items()
    }
    return replace(newer, platforms=platforms)


def _merged(one: PlatformLock, other: PlatformLock) -> PlatformLock:
    """A pin stays unless the sides differ on it. Python's always does: a lock can't lack it."""
    packages = {(p.manager, p.name): p for p in (*other.packages, *one.packages)}
    disputed = {
        (p.manager, p.name)
        for p in (*other.packages, *one.packages)
        if p.version != packages[p.manager, p.name].version and p.name != "python"
    }
    kept = [package for key, package in packages.items() if key not in disputed]
    glibc = max(one.glibc, other.glibc, key=version_key)
    return replace(one, request_digest="", glibc=glibc, packages=kept)
