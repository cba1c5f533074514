"""Giving each run of a program the same standard input."""

import os
import stat
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_STDIN, _CHUNK = 0, 1 << 16


class Replay:
    """A file is wound back, and what a pipe or a socket has given is kept in `folder`."""

    def __init__(self, folder: Path, *, is_wanted: bool = True) -> None:
        self._mode, self._start = 0, 0
        with suppress(OSError):
            self._mode = os.fstat(_STDIN).st_mode if is_wanted else 0
            self._start = os.lseek(_STDIN, 0, os.SEEK_CUR) if stat.S_ISREG(self._mode) else 0
        self._kept = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._reading, self._keeping = threading.Lock(), threading.Lock()
        self.lost = ""  # why some of the input couldn't be kept, so that no other run can have it

    def close(self) -> None:
        with self._keeping:
            self._kept.close()

    @contextmanager
    def stdin(self, *, may_ask: bool) -> Iterator[int | None]:
        """A terminal is left alone, and given only to a run that `may_ask` the user."""
        if stat.S_ISREG(self._mode):
            os.lseek(_STDIN, self._start, os.SEEK_SET)
        if not (stat.S_ISFIFO(self._mode) or stat.S_ISSOCK(self._mode)):
            yield None if may_ask or stat.S_ISREG(self._mode) else subprocess.DEVNULL
            return
        outlet, inlet = os.pipe()
        threading.Thread(target=self._feed, args=(inlet,), daemon=True).start()
        try:
            yield outlet
        finally:
            os.close(outlet)

    def _feed(self, inlet: int) -> None:
        position = 0
        with suppress(OSError, ValueError), open(inlet, "wb") as pipe:
            while chunk := self._known(position) or self._fetched(position):
                pipe.write(chunk)
                pipe.flush()
                position += len(chunk)

    def _known(self, position: int) -> bytes:
        with self._keeping:
            self._kept.seek(position)
            return self._kept.read(_CHUNK)

    def _fetched(self, position: int) -> bytes:
        with self._reading:  # an earlier run's thread may still be waiting for the pipe
            if known := self._known(position):
                return known
            more = os.read(_STDIN, _CHUNK)
            with self._keeping:
                self._keep(more)
            return more

    def _keep(self, more: bytes) -> None:
        try:
            self._kept.seek(0, os.SEEK_END)
            while more and not self.lost:
                more = more[self._kept.write(more) :]
        except OSError as error:
            self.lost = error.strerror or "it couldn't be written"
