"""Taking turns at a project that both Windows and WSL2 use, since no file lock crosses over.

Each side's own lock lets one of its commands this far. That one writes a file, and keeps writing
it. It has its turn once no other side's file is there, or none has changed for a while.
"""

import os
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from provisioner.system.files import digest_of
from provisioner.system.wsl import is_on_a_windows_drive

PREFIX = ".turn-"
_WRITE_EVERY = 0.5  # seconds
_SILENCE_OF_THE_DEAD = 15


def side_in(folder: Path) -> str:
    """Which system this is, for a folder that two may share. "" for any other folder."""
    if sys.platform == "win32":
        return "windows"
    if is_on_a_windows_drive(folder):
        return "wsl-" + digest_of(os.environ.get("WSL_DISTRO_NAME", ""), 6)
    return ""


@contextmanager
def our_turn(folder: Path, side: str, on_waiting: Callable[[], None]) -> Iterator[None]:
    """`on_waiting` is called once if another side has its turn, and may raise."""
    ours = folder / f"{PREFIX}{side}"
    while not _claimed(ours):
        on_waiting()
        on_waiting = lambda: None  # noqa: E731
        _wait_for_others(ours)
    is_over = threading.Event()
    writing = threading.Thread(target=_keep_writing, args=(ours, is_over), daemon=True)
    writing.start()
    try:
        yield
    finally:
        is_over.set()
        writing.join()
        _remove(ours)


def _claimed(ours: Path) -> bool:
    """Ours is written first, so of two that come at once, at least one sees the other."""
    _remove(ours)  # it may be a link
    ours.touch()
    if _others(ours):
        _remove(ours)
        return False
    return True


def _others(ours: Path) -> dict[Path, int]:
    """Each with its size."""
    sizes = {}
    for path in ours.parent.glob(f"{PREFIX}*"):
        with suppress(FileNotFoundError):
            sizes[path] = path.lstat().st_size
    return {path: size for path, size in sizes.items() if path != ours}


def _wait_for_others(ours: Path) -> None:
    """Looks are counted and not seconds, since the two sides' clocks drift apart in sleep."""
    seen, quiet_looks = _others(ours), 0
    while seen and quiet_looks < _SILENCE_OF_THE_DEAD / _WRITE_EVERY:
        time.sleep(_WRITE_EVERY)
        now = _others(ours)
        seen, quiet_looks = now, quiet_looks + 1 if now == seen else 0
    for dead in seen:
        dead.unlink(missing_ok=True)
    time.sleep(random.uniform(0, _WRITE_EVERY))  # or two that met would meet again


def _keep_writing(ours: Path, is_over: threading.Event) -> None:
    while not is_over.wait(_WRITE_EVERY):
        with suppress(OSError), ours.open("ab") as file:
            file.write(b".")


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
