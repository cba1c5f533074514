"""The versions that pickles and joblib's files record. They are searched, and never unpickled."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

SUFFIXES = (".pkl", ".pickle", ".joblib", ".sav", ".save", ".p", ".pkl.gz", ".pkl.z")
_MOST_BYTES = 16_000_000  # of each file, once it is decompressed
_OPENERS: dict[bytes, Callable[[Path], BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
# Between the key and its value stand the opcodes that remember the one and announce the other.
_SCIKIT_LEARN = re.compile(rb"_sklearn_version.{1,16}?(\d\.\d{1,2})\.\d", re.DOTALL)


class Recorded(NamedTuple):
    requirement: str
    writer: str  # in words


def recorded_in(path: Path) -> list[Recorded]:
    content, found = _start_of(path), []
    if version := _SCIKIT_LEARN.search(content):
        series = version[1].decode()
        found.append(Recorded(f"scikit-learn=={series}.*", f"scikit-learn {series}"))
    if b"numpy._core." in content:  # which 1.26.1 was taught to read
        found.append(Recorded("numpy>=1.26.1", "NumPy 2"))
    return found


def _start_of(path: Path) -> bytes:
    """Empty for a file that can't be read: the program will say so better."""
    with suppress(OSError, EOFError, zlib.error, lzma.LZMAError), path.open("rb") as file:
        content = file.read(_MOST_BYTES)
        for magic, opener in _OPENERS.items():
            if content.startswith(magic):
                with opener(path) as inner:
                    return inner.read(_MOST_BYTES)
        is_zlib = content.startswith(b"\x78")  # joblib's default
        return zlib.decompressobj().decompress(content, _MOST_BYTES) if is_zlib else content
    return b""
