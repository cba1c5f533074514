"""Reading one file of a project, with the reader for its format."""

import re
from collections.abc import Callable
from pathlib import Path

from provisioner.importers.formats import (
    dockerfile,
    environment_yml,
    pipfile,
    project_lock,
    pyproject,
    requirements_txt,
    setup_cfg,
    setup_py,
)
from provisioner.importers.formats.pip_lines import python_entry
from provisioner.importers.listing import Listing
from provisioner.system.files import read_text

Reader = Callable[[Path, Listing], None]
PYTHON_FILES = (".python-version", "runtime.txt")
_BY_SUFFIX: dict[str, Reader] = {
    ".yml": environment_yml.read,
    ".yaml": environment_yml.read,
    ".cfg": setup_cfg.read,
    ".py": setup_py.read,
}


def read_file(path: Path, listing: Listing) -> None:
    """Add what a file says to the listing, whatever its format, and note that it was read."""
    listing.report.files.setdefault(path)
    _reader_for(path)(path, listing)


def read_alone(path: Path) -> Listing:
    """Read a file into a listing of its own, to see what it says without taking it."""
    listing = Listing(path)
    read_file(path, listing)
    return listing


def is_code(path: Path) -> bool:
    """Whether a file is a script or a notebook, and not a setup.py under that or another name."""
    suffix = path.suffix.lower()
    if suffix == ".ipynb":
        return True
    if suffix != ".py" or path.name.lower() == "setup.py":
        return False
    return not re.search(r"\binstall_requires\b", read_text(path))


def _reader_for(path: Path) -> Reader:
    """Return the reader for a file's format, judged by its name or else by its contents.

    A file that nothing marks is taken for a requirements.txt.
    """
    name = path.name.lower()
    if project_lock.recognises(name):
        return project_lock.read
    if name in PYTHON_FILES:
        return _read_python_version
    if dockerfile.recognises(name):
        return dockerfile.read
    if path.suffix.lower() in _BY_SUFFIX:
        return _BY_SUFFIX[path.suffix.lower()]

    text = read_text(path)
    if name == "pipfile" or re.search(r"^\[packages\]", text, re.M):
        return pipfile.read
    if name.endswith(".toml"):
        return pyproject.read
    if re.search(r"^(dependencies|package):", text, re.M | re.I):
        return environment_yml.read
    return requirements_txt.read


def _read_python_version(path: Path, listing: Listing) -> None:
    """Record in the listing the Python that a .python-version or runtime.txt names.

    Only its minor version is kept, and any other text is ignored.
    """
    if version := re.match(r"\s*(?:python-)?([23]\.\d+)", read_text(path), re.I):
        listing.recorded.append(python_entry(version[1], path))
