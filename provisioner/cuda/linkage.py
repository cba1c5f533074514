"""What a shared library needs, and where it looks: pefile and pyelftools."""

import os
import re
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Linkage(NamedTuple):
    needs: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()  # searched before LD_LIBRARY_PATH
    runpath: tuple[str, ...] = ()  # searched after it
    is_whole: bool = False


def linkage_of(path: Path) -> Linkage:
    """Empty for a file that can't be read as a library."""
    try:
        return _read(path, path.stat().st_ino)
    except Exception:  # a damaged file makes either parser fail in any number of ways
        return Linkage()


@cache
def _read(path: Path, _inode: int) -> Linkage:
    """A repair puts another file at the same path."""
    with path.open("rb") as file:
        is_windows = file.read(2) == b"MZ"
    return _of_dll(path) if is_windows else _of_elf(path)


def _of_dll(path: Path) -> Linkage:
    import pefile

    with closing(pefile.PE(str(path), fast_load=True)) as dll:
        imports = pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]
        dll.parse_data_directories([imports], import_dllnames_only=True)
        needs = tuple(entry.dll.decode() for entry in getattr(dll, "DIRECTORY_ENTRY_IMPORT", ()))
        end = max(part.PointerToRawData + part.SizeOfRawData for part in dll.sections)
    return Linkage(needs, is_whole=end <= path.stat().st_size)


def dll_version(path: Path) -> str:
    """Its first two numbers, such as 14.26. Empty if it doesn't say."""
    import pefile

    with suppress(Exception), closing(pefile.PE(str(path), fast_load=True)) as dll:
        dll.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_RESOURCE"]])
        major, minor = divmod(dll.VS_FIXEDFILEINFO[0].FileVersionMS, 1 << 16)
        return f"{major}.{minor}"
    return ""


def _of_elf(path: Path) -> Linkage:
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as file:
        segments = list(ELFFile(file).iter_segments())
        tags = [tag for s in segments if isinstance(s, DynamicSegment) for tag in s.iter_tags()]
    end = max(segment["p_offset"] + segment["p_filesz"] for segment in segments)
    needs, rpath, runpath = (
        [getattr(tag, kind) for tag in tags if hasattr(tag, kind)]
        for kind in ("needed", "rpath", "runpath")
    )

    def folders(entries: list[str]) -> tuple[str, ...]:
        origin = os.path.dirname(os.path.abspath(path))
        parts = (part for entry in entries for part in entry.split(":") if part)
        return tuple(re.sub(r"\$\{?ORIGIN\}?", lambda _: origin, part) for part in parts)

    early = folders([] if runpath else rpath)
    return Linkage(tuple(needs), early, folders(runpath), end <= path.stat().st_size)
