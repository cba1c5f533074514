"""How much disk a folder takes, given that environments and the cache share files."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from provisioner.system.files import is_link, long_path


class DiskUse(NamedTuple):
    total: int  # bytes
    own: int  # those of the files that have no hard link outside it
    is_shared: bool


def disk_use(path: Path) -> DiskUse:
    statuses, names = {}, Counter[int]()
    for status in _statuses(long_path(path)):
        statuses[status.st_ino] = status
        names[status.st_ino] += 1
    own = [status.st_size for inode, status in statuses.items() if status.st_nlink <= names[inode]]
    return DiskUse(sum(s.st_size for s in statuses.values()), sum(own), len(own) < len(statuses))


def _statuses(path: str) -> Iterator[os.stat_result]:
    with suppress(OSError):
        if os.path.isdir(path) and not is_link(path):
            for name in os.listdir(path):
                yield from _statuses(os.path.join(path, name))
        else:
            yield os.lstat(path)  # not a listing's own, which has no link count on Windows
