"""Telling that a package in a folder or a file of the user's has changed."""

import hashlib
import json
import os
import stat
import tomllib
from collections import Counter, deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from provisioner.system.files import sha256_of

_BUILD_FILES = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements*.txt",
    "requirements/*.txt",
)
_BUILD_TOOLS = ("poetry", "setuptools", "hatch", "flit", "pdm")
_DIGEST_LENGTH = 16
_SOURCE_SUFFIXES = (
    ".py",
    ".pyx",
    ".pxd",
    ".pxi",
    ".c",
    ".cc",
    ".cpp",
    ".cu",
    ".h",
    ".hpp",
    ".rs",
    ".in",
)
_BUILD_OUTPUT = ("build", "dist")  # at the top, unless they are packages
_LARGEST_READ = 1_000_000  # bytes; a larger file is judged by its size and date
_DATA_SET_ENTRIES = 2_000  # so many in one folder, with no source among them, are a data set
_MOST_OUTSIDE = 20_000  # entries below one top folder and in no package; more is a data set


def build_files(folder: Path) -> list[Path]:
    """Return the files in a package's folder that can say what it needs, such as setup.py."""
    return sorted(
        file for pattern in _BUILD_FILES for file in folder.glob(pattern) if file.is_file()
    )


def metadata_digest(folder: Path) -> str:
    """Return a digest of what the build files in a package's folder say.

    It is part of the lock's format, and is the same in a checkout with Windows' line ends.
    """
    settings = {
        file.relative_to(folder).as_posix(): _build_settings_in(file)
        for file in build_files(folder)
    }
    text = json.dumps(settings, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]


def _build_settings_in(file: Path) -> object:
    """Return what a build file says of the build: those tables of a TOML file, or else its text."""
    text = file.read_text("utf-8", "replace")
    if file.suffix == ".toml":  # which also holds the settings of linters and the like
        with suppress(ValueError, AttributeError, RecursionError):
            tables = tomllib.loads(text)
            tools = [tables.get("tool", {}).get(name) for name in _BUILD_TOOLS]
            # Only where there are any, so that the digests in other packages' locks still hold.
            if sources := tables.get("tool", {}).get("uv", {}).get("sources"):
                tools.append(sources)
            return [tables.get("project"), tables.get("build-system"), *tools]
    return text


def installed_names(recorded: Iterable[str]) -> list[str]:
    """Return the names of a build's top folders, and of its data files that no package holds.

    `recorded` are the paths of the files that the build installed, relative to site-packages.
    """
    paths = [PurePosixPath(each) for each in recorded if ".dist-info/" not in each]
    top_folders = {path.parts[0] for path in paths if len(path.parts) > 1} - {"..", "__pycache__"}

    packages = {path.parent for path in paths if path.name == "__init__.py"}
    outside_packages = (path.name for path in paths if packages.isdisjoint(path.parents))
    data_files = {name for name in outside_packages if not name.endswith(_SOURCE_SUFFIXES)}
    return sorted(top_folders | data_files)


def watched(path: Path, names: Collection[str], *, editable: bool) -> tuple[list[str], list[str]]:
    """Return the files whose change calls for a new build, and the folders where more may appear.

    `path` is a local package's folder or archive, and `names` are the `installed_names` of its last
    build. An editable package is built again only when its build files change.
    """
    if not path.is_dir():
        return [str(path)], []
    files = list(map(str, build_files(path)))
    if editable:
        return files, [str(path), str(path / "requirements")]
    sources, folders = _walk_sources(path, frozenset(names))
    return files + sources, folders


def _walk_sources(root: Path, names: frozenset[str]) -> tuple[list[str], list[str]]:
    """Return the files below `root` that can go into its build, and the folders that were searched.

    Within Python's packages every file counts. Outside them programs write their results, so only
    source files count, and those among `names`, which the last build installed. Hidden folders and
    environments are skipped. Outside packages, so are data sets and a build's output.
    """
    files: list[str] = []
    folders: list[str] = []
    visited: set[tuple[str, bool]] = set()  # since links may lead in a circle
    entries_outside_packages: Counter[str] = Counter()  # by the top folder that holds them

    # Each is a folder, the top folder that it is in ("" for the root) and whether a package has it.
    pending = deque([(str(root), "", False)])
    while pending:
        folder, top, is_in_package = pending.popleft()
        if top and not is_in_package:
            is_in_package = os.path.basename(folder) in names or _has(folder, "__init__.py")
        is_outside_packages = bool(top) and not is_in_package
        if is_outside_packages and (
            _is_generated(folder, top) or entries_outside_packages[top] > _MOST_OUTSIDE
        ):
            continue

        visit = (os.path.realpath(folder), is_in_package)
        if visit in visited or (top and _is_environment(folder)):
            continue
        visited.add(visit)
        if is_outside_packages and _is_data_set(folder):
            continue

        folders.append(folder)
        entries = _entries(folder)
        if not is_in_package:
            entries_outside_packages[top] += len(entries)
        for entry in entries:
            name = entry.name
            if not entry.is_dir():
                if is_in_package or name in names or name.endswith(_SOURCE_SUFFIXES):
                    files.append(entry.path)
            elif not name.startswith(".") and not name.endswith((".egg-info", "__pycache__")):
                pending.append((entry.path, top or name, is_in_package))
    return files, folders


def _has(folder: str, name: str) -> bool:
    return os.path.exists(os.path.join(folder, name))


def _is_generated(folder: str, top: str) -> bool:
    """Whether a folder, in the top folder named `top`, holds a build's output or npm's packages."""
    return top in _BUILD_OUTPUT or os.path.basename(folder) == "node_modules"


def _is_environment(folder: str) -> bool:
    """Whether a folder is a virtual environment or a conda one."""
    return _has(folder, "pyvenv.cfg") or _has(folder, "conda-meta")


def _is_data_set(folder: str) -> bool:
    """Whether a folder has thousands of entries, with no source file among the first of them."""
    with suppress(OSError), os.scandir(folder) as listing:
        first = [entry.name for entry in islice(listing, _DATA_SET_ENTRIES)]
        return len(first) == _DATA_SET_ENTRIES and not any(
            name.endswith(_SOURCE_SUFFIXES) for name in first
        )
    return False


def _entries(folder: str) -> list["os.DirEntry[str]"]:
    """Return a folder's entries sorted by name, or none if it can't be read."""
    with suppress(OSError), os.scandir(folder) as listing:
        return sorted(listing, key=lambda entry: entry.name)
    return []


def build_stamp(path: Path, names: Collection[str], *, editable: bool) -> str:
    """Return a digest that changes once a local package must be built again on this machine.

    It is "" if nothing is at `path`. `names` are the `installed_names` of the last build.
    """
    if not path.exists():
        return ""
    if editable:
        return metadata_digest(path)

    files, _folders = watched(path, names, editable=False)
    marks = []
    for file in files:
        with suppress(OSError):
            status = os.stat(file)
            # Contents are better, since a checkout or an image gives the same file another date.
            is_small = stat.S_ISREG(status.st_mode) and status.st_size < _LARGEST_READ
            mark = sha256_of(file) if is_small else (status.st_size, status.st_mtime_ns)
            marks.append((file.removeprefix(str(path)), mark))
    return hashlib.sha256(ascii(marks).encode()).hexdigest()[:_DIGEST_LENGTH]
