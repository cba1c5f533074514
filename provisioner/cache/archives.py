"""Unpacking conda archives: safely, and bzip2 on every core while it still downloads.

tarfile's `data` filter would not do: Python before 3.11.4 lacks it, it resolves each file's real
path, and it knows nothing of the paths that a package's metadata declares.
"""

import io
import json
import os
import re
import shutil
import sys
import tarfile
import threading
import zipfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

from provisioner.errors import ProvisionError
from provisioner.system.files import link_or_copy, long_path
from provisioner.system.processes import once, run_child

_CHUNK = 1 << 20
_SMALL_ARCHIVE = 4_000_000  # not worth starting threads for
_MOST_THREADS = 8  # each holds decoded blocks in memory
_TRY_PARALLEL_BZIP2 = """
import sys
sys.path[:] = sys.argv[1:]
import bz2, io, indexed_bzip2
with indexed_bzip2.open(io.BytesIO(bz2.compress(b"text")), parallelization=2) as stream:
    assert stream.read() == b"text"
"""


class GrowingFile(io.RawIOBase):
    """A file that is still being downloaded: reading waits for the bytes."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        self._changed = threading.Condition()
        self._present = self._total = self._position = 0
        self.has_ended = False

    def grew(self, present: int, total: int) -> None:
        with self._changed:
            self._present, self._total = present, total
            self._changed.notify_all()

    def ended(self) -> None:
        with self._changed:
            self.has_ended = True
            self._total = self._total or os.fstat(self._file.fileno()).st_size
            self._changed.notify_all()

    @property
    def size(self) -> int:
        with self._changed:
            self._changed.wait_for(lambda: self._total or self.has_ended)
            return self._total

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self.size)
        with self._changed:
            self._changed.wait_for(lambda: self._present >= end or self.has_ended)
        self._file.seek(self._position)
        count = self._file.readinto(buffer) or 0
        self._position += count
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


def unpack(name: str, archive: GrowingFile, folder: Path, on_progress: Callable[[], None]) -> None:
    if name.endswith(".conda"):
        import zstandard

        with zipfile.ZipFile(archive) as outer:
            for member in (m for m in outer.namelist() if m.endswith(".tar.zst")):
                source, reader = outer.open(member), zstandard.ZstdDecompressor().stream_reader
                with reader(source, _CHUNK, read_across_frames=True) as tar:
                    _untar(name, tar, folder, on_progress)
    elif archive.size < _SMALL_ARCHIVE or not _parallel_bzip2_works():
        import bz2

        with bz2.open(archive) as stream:
            _untar(name, stream, folder, on_progress)
    else:
        import indexed_bzip2

        # It skips the whole stream's CRC; the caller checks the sha256.
        threads = min(os.cpu_count() or 1, _MOST_THREADS)
        with indexed_bzip2.open(archive, parallelization=threads) as stream:
            _untar(name, stream, folder, on_progress)
    for path in _declared_paths(folder):
        _require_inside(name, path)


@once
def _parallel_bzip2_works() -> bool:
    """Tried in a child: it may be absent, and beside an old MSVCP140.dll it crashes when used."""
    command = [sys.executable, "-I", "-S", "-c", _TRY_PARALLEL_BZIP2, *filter(None, sys.path)]
    return run_child(command, timeout=60).status == 0


def _untar(name: str, stream: Any, folder: Path, on_progress: Callable[[], None]) -> None:
    root, links = long_path(folder), []
    spellings: dict[str, set[str]] = {}
    make_folder = cache(partial(os.makedirs, exist_ok=True))
    archive = tarfile.TarFile(fileobj=stream)  # its stream mode would join and slice bytes
    for member in archive:
        if archive.offset < stream.tell():
            raise tarfile.ReadError("the archive's entries overlap")
        _require_inside(name, member.name)
        target = os.path.normpath(os.path.join(root, member.name))
        spellings.setdefault(target.lower(), set()).add(target)
        make_folder(target if member.isdir() else os.path.dirname(target))
        if member.issym() or member.islnk():
            links.append((member, target))  # last, so that nothing is written through one
        elif member.isfile():
            with open(target, "wb") as file:
                _copy(stream, file, member.size, on_progress)
            os.chmod(target, member.mode & 0o755 | 0o644)
            os.utime(target, (member.mtime, member.mtime))  # bytecode is valid for this time
        stream.read(min(archive.offset - stream.tell(), _CHUNK))  # padding; a seek is slow
    real_root = os.path.realpath(root)
    for member, target in links:
        if not _is_same_but_for_case(target, spellings):
            _link(name, member, root, real_root, target)
    for member, target in links:
        _require_real_path_inside(name, member.name, real_root, target)


def _is_same_but_for_case(target: str, spellings: dict[str, set[str]]) -> bool:
    """ncurses has `E/Eterm` and `e/eterm`, and a disk that ignores case can hold only one."""
    return len(spellings[target.lower()]) > 1 and os.path.lexists(target)


def _copy(source: IO[bytes], file: IO[bytes], size: int, on_progress: Callable[[], None]) -> None:
    while size:
        chunk = source.read(min(size, _CHUNK))
        if not chunk:
            raise tarfile.ReadError("the archive ends early")
        file.write(chunk)
        size -= len(chunk)
        on_progress()


def _link(name: str, member: tarfile.TarInfo, root: str, real_root: str, target: str) -> None:
    base = os.path.dirname(target) if member.issym() else root
    source = os.path.normpath(os.path.join(base, member.linkname))
    for path in (source, os.path.dirname(target)):
        _require_real_path_inside(name, member.name, real_root, path)
    if os.path.lexists(target):  # another entry was meant to be written through it
        raise _escape(name, member.name)
    if member.islnk():
        link_or_copy(source, target)
    elif os.name != "nt":
        os.symlink(member.linkname, target)
    elif os.path.isfile(source):  # symlinks need a privilege there
        shutil.copy2(source, target)


def _declared_paths(folder: Path) -> list[str]:
    """Where the package asks the installer to put its files."""
    paths, listing = folder / "info" / "paths.json", folder / "info" / "files"
    if paths.exists():
        declared = [entry["_path"] for entry in json.loads(paths.read_bytes())["paths"]]
    else:
        declared = listing.read_text("utf-8").splitlines() if listing.exists() else []
    if (folder / "info" / "link.json").exists():
        noarch = json.loads((folder / "info" / "link.json").read_bytes()).get("noarch") or {}
        declared += [entry.partition("=")[0].strip() for entry in noarch.get("entry_points", [])]
    return declared


def _require_inside(name: str, path: str) -> None:
    if path.startswith(("/", "\\")) or ":" in path[:2] or ".." in re.split(r"[/\\]", path):
        raise _escape(name, path)


def _require_real_path_inside(name: str, entry: str, real_root: str, path: str) -> None:
    if not (os.path.realpath(path) + os.sep).startswith(real_root + os.sep):
        raise _escape(name, entry)


def _escape(name: str, path: str) -> ProvisionError:
    return ProvisionError(
        "archive-unsafe",
        f"{name} holds a path that leads outside the environment ({path}), and was refused.",
        "Don't use that package, and tell whoever runs its channel.",
    )
