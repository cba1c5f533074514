"""Reading users' files whatever saved them, and writing ours whole or not at all."""

import errno
import hashlib
import os
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from provisioner.errors import ProvisionError
from provisioner.system.folders import trash_dir
from provisioner.system.wsl import is_on_a_windows_drive

MAX_TEXT_BYTES = 10_000_000
_JUNCTION = 0xA0000003  # its reparse tag
PATIENCE = 30  # seconds, which a virus scanner may take over one of NVIDIA's libraries
# Access denied, sharing violation, lock violation, and a folder whose files are being deleted.
_HELD_ON_WINDOWS = (5, 32, 33, 145)
# A short file fits many encodings, so only Unicode's and Windows' commonest may compete.
_ENCODINGS = "utf_8 utf_16 utf_16_le utf_16_be utf_32 cp1252 cp1251 gb18030 cp932 latin_1"


class Decoded(NamedTuple):
    text: str
    encoding: str  # writes the text back as it was, a byte order mark included


def decode(data: bytes) -> Decoded:
    if data.isascii() and b"\0" not in data:  # nothing to decode, and the import slows `run`
        return Decoded(data.decode(), "utf_8")
    from charset_normalizer import from_bytes

    fitting = from_bytes(data, cp_isolation=_ENCODINGS.split(), threshold=float("inf"))
    # It ranks by how much a text resembles prose, which a line like `# ±1` in UTF-8 doesn't.
    found = min(fitting, key=lambda fit: fit.encoding != "utf_8" or "\0" in str(fit)[:2])
    has_signature = found.encoding == "utf_8" and found.bom
    return Decoded(str(found), "utf_8_sig" if has_signature else found.encoding)


def read_text(path: Path) -> str:
    """A user's text file, in any encoding that Windows tools write, with `\\n` line ends."""
    with path.open("rb") as file:
        data = file.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        raise ProvisionError(
            "file-too-large",
            f"{path} is over 10 MB, far more than any list of packages.",
            "Check that it is the file you meant.",
        )
    return decode(data).text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """A draft that takes the place of `path`, which may be a hard link, once it is whole.

    If `durable`, that holds after a power cut too.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.touch()  # fails before any long work if we may not write there
        yield draft
        if durable:
            flush(draft)
        move(draft, path)
        if durable:
            flush(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def write_atomic(
    path: Path, content: str | bytes, *, executable: bool = False, durable: bool = False
) -> None:
    data = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
    with replacing(path, durable=durable) as draft:
        draft.write_bytes(data)
        if executable:
            draft.chmod(0o755)


def flush(*paths: Path) -> None:
    """Wait until each file's contents, or each folder's names, are on the disk."""
    for path in paths:
        if os.name == "nt" and path.is_dir():  # it opens none, and records their names in order
            continue
        try:
            handle = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        except PermissionError:  # such as a file that was made read-only
            continue
        try:
            os.fsync(handle)
            if sys.platform == "darwin":  # where fsync leaves it in the drive's own memory
                import fcntl

                fcntl.fcntl(handle, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno in (errno.EIO, errno.ENOSPC, errno.EDQUOT):  # others: it can't flush
                raise
        finally:
            os.close(handle)


def sha256_of(path: str | Path) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def digest_of(key: str | bytes | Path, length: int) -> str:
    """For a name that stands for `key`."""
    return hashlib.sha256(os.fsencode(key)).hexdigest()[:length]


def is_held(error: OSError) -> bool:
    """Whether another program has the file open. A Windows share says so to other systems too."""
    if error.errno == errno.EACCES and is_on_a_windows_drive(str(error.filename)):
        return True  # which is all that WSL2 makes of it
    return getattr(error, "winerror", 0) in _HELD_ON_WINDOWS or error.errno == errno.ETXTBSY


def _patiently(
    act: Callable[[], object], way_round: Callable[[], bool] = bool, patience: float = PATIENCE
) -> None:
    """While a file is held, try `way_round`, and else wait for whoever holds it."""
    deadline, pause = time.monotonic() + patience, 0.05
    while True:
        try:
            act()
            return
        except OSError as error:
            if not is_held(error) or time.monotonic() >= deadline:
                raise
        if not way_round():
            time.sleep(pause := min(2 * pause, 1))


def _to_trash(path: str | Path) -> bool:
    """Windows deletes no name of a DLL that any program has loaded, but it does rename one."""
    with suppress(OSError):
        trash_dir().mkdir(parents=True, exist_ok=True)
        os.rename(path, trash_dir() / os.urandom(8).hex())
        return True
    return False


def empty_trash() -> int:
    """Returns how many files are still in use."""
    for path in trash_dir().glob("*"):
        with suppress(OSError):
            _unlink(path)
    with suppress(OSError):
        trash_dir().rmdir()
    return len([*trash_dir().glob("*")])


def move(source: str | Path, target: str | Path, patience: float = PATIENCE) -> None:
    """`os.replace`, allowing for scanners and loaded DLLs."""

    def clear_the_way() -> bool:
        # Only a package's file: for a moment there is neither the old one nor the new.
        return os.path.isfile(target) and os.stat(target).st_nlink > 1 and _to_trash(target)

    _patiently(lambda: os.replace(source, target), clear_the_way, patience)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """A hard link where the file system has them; unlike a symlink it needs no privilege."""
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError:
        shutil.copy2(source, target)


def long_path(path: str | Path) -> str:
    """`path` in the form that lifts Windows' limit of 260 characters."""
    absolute = os.path.abspath(path)
    if os.name != "nt" or absolute.startswith("\\\\?\\"):
        return absolute
    return "\\\\?\\UNC" + absolute[1:] if absolute.startswith("\\\\") else "\\\\?\\" + absolute


def long_path_in(folder: str, name: str) -> str:
    """The same for each of thousands of files, where normalising takes longer than `stat`."""
    return long_path(f"{folder}/{name}") if os.name == "nt" else f"{folder}/{name}"


def remove_tree(path: Path, patience: float = PATIENCE) -> None:
    """Delete a folder of ours, read-only files included, if it exists."""

    def try_harder(remove: Callable[[str], object], name: str, _: object) -> None:
        if not os.path.lexists(name):
            return
        if os.name != "nt":
            os.chmod(os.path.dirname(name), stat.S_IRWXU)
        elif remove is os.rmdir:
            os.chmod(name, stat.S_IRWXU)
        if remove is os.unlink:
            remove_file(name, patience)
        elif remove is os.rmdir:
            _patiently(lambda: os.rmdir(name), patience=patience)
        else:
            raise OSError(f"can't remove {name}")

    if is_link(path):
        remove_file(path, patience)
    elif os.path.lexists(path):
        shutil.rmtree(long_path(path), onerror=try_harder)


def remove_file_or_tree(path: Path) -> None:
    (remove_tree if path.is_dir() else remove_file)(path)


def remove_file(path: str | Path, patience: float = PATIENCE) -> None:
    """Delete a file or a link, if it exists. One that is in use goes to the trash, for later."""
    _patiently(lambda: _unlink(path), lambda: _to_trash(path), patience)


def _unlink(path: str | Path) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        if os.name == "nt" and not is_link(path):
            os.chmod(path, stat.S_IWRITE)
        os.unlink(path)


def is_link(path: str | Path) -> bool:
    """A symbolic link, or a junction on Windows. OneDrive's placeholders are neither."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == _JUNCTION


def require_no_link(path: Path) -> None:
    """A link in a clone could lead anywhere."""
    if is_link(path):
        raise ProvisionError(
            "link-refused",
            f"{path} is a link to {os.path.realpath(path)}, and provision writes through no link.",
            "Remove the link, or put a copy of what it leads to in its place.",
        )


def set_aside(path: Path) -> Path:
    """Free a name of ours that something else has taken, and say where that went."""
    aside = path.with_name(f".{path.name.lstrip('.')}.set-aside-{os.urandom(3).hex()}")
    move(path, aside)
    return aside
