"""Finding a project's own code among its data, its virtual environments and other people's code."""

import os
from collections import deque
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from provisioner.importers.formats import pickles
from provisioner.importers.formats.models import model

MAX_FOLDER_ENTRIES = 200_000
SOURCE_SUFFIXES = (".py", ".ipynb")
DETECTION_API = "object_detection"
CUDA_SUFFIXES = (".cu", ".cu.cc", ".cu.cpp")
_LANGUAGES = {"sh": "shell", "bash": "shell", "py": "python"}
_NOT_SOURCE = {"__pycache__", "__MACOSX", "build", "node_modules", "site-packages"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}


@dataclass
class SourceTree:
    """The files of interest in a project's folder, by kind. None of them has been read."""

    files: list[Path] = field(default_factory=list)  # Python and notebooks, the shallowest first
    # For the undotted name of each module or package, the folders from which it could be imported.
    # So under `__init__` are the folders that have an `__init__.py`.
    modules: dict[str, set[Path]] = field(default_factory=dict)
    maybe_models: list[Path] = field(default_factory=list)  # judged by their names
    pickles: list[Path] = field(default_factory=list)  # likewise
    # Copies of TensorFlow's Object Detection API, whose files aren't listed.
    detection_apis: list[Path] = field(default_factory=list)
    cuda: list[Path] = field(default_factory=list)  # CUDA's source files
    protos: list[Path] = field(default_factory=list)  # what protoc makes modules of
    scripts: list[Path] = field(default_factory=list)  # what may build those: see `script_language`
    is_whole: bool = True  # false if the project was too large to go through

    def add(self, file: Path, root: Path) -> None:
        """Add a Python file or a notebook of the project in the folder `root`.

        A `.py` file becomes a known module, and each folder between the file and `root` a package.
        """
        self.files.append(file)
        if file.suffix.lower() == ".py":
            self.modules.setdefault(file.stem, set()).add(file.parent)

        package = file.parent
        while package != root:
            importable_from = self.modules.setdefault(package.name, set())
            if package.parent in importable_from:  # then those above it are known too
                break
            importable_from.add(package.parent)
            package = package.parent


def is_detection_api(folder: Path) -> bool:
    """Whether the folder is the package of TensorFlow's Object Detection API."""
    return folder.name == DETECTION_API and os.path.isfile(folder / "protos" / "pipeline.proto")


def script_language(name: str) -> str:
    """Return "cmake", "make", "shell" or "python" for a build script's file name, or else ""."""
    name = name.lower()
    if name == "cmakelists.txt" or name.endswith(".cmake"):
        return "cmake"
    if name.startswith(("makefile", "gnumakefile")) or name.endswith(".mk"):
        return "make"
    return _LANGUAGES.get(name.rpartition(".")[2], "")


def find_sources(root: Path, *, depth: int = 100) -> SourceTree:
    """List the code, build scripts, models and pickles in `root`, down to `depth` folders below it.

    Environments, hidden files, unreadable folders and those such as `build` are passed over. Of a
    copy of the Object Detection API, only the place is noted. Links to folders aren't followed:
    they may lead out of the project, or in a circle. Nor is a link to a file of Python listed.
    """
    tree = SourceTree()
    pending = deque([(root, 0)])
    entry_count = 0
    while pending and entry_count < MAX_FOLDER_ENTRIES:
        folder, level = pending.popleft()
        try:
            with os.scandir(folder) as scan:
                entries = list(islice(scan, MAX_FOLDER_ENTRIES))
        except OSError:
            continue
        entry_count += len(entries)

        if level > 0:
            if any(entry.name in _ENVIRONMENT_MARKS for entry in entries):
                continue
            if copies := _detection_apis_at(folder):
                tree.detection_apis += copies
                continue

        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.name.startswith(".") or entry.name in _NOT_SOURCE:
                continue
            if entry.is_dir(follow_symlinks=False) and level < depth:
                pending.append((folder / entry.name, level + 1))
            else:
                _add_by_kind(entry, folder, root, tree)
    tree.is_whole = not pending
    return tree


def _detection_apis_at(folder: Path) -> list[Path]:
    """Return the Object Detection API's package if the folder is that, or its repository."""
    candidates = (folder, folder / "research" / DETECTION_API)
    return [candidate for candidate in candidates if is_detection_api(candidate)]


def _add_by_kind(entry: os.DirEntry[str], folder: Path, root: Path, tree: SourceTree) -> None:
    """Add an entry of `folder`, in the project at `root`, to the lists of `tree` that it suits."""
    if entry.name.endswith(CUDA_SUFFIXES) and entry.is_file():
        tree.cuda.append(folder / entry.name)
    if entry.name.endswith(".proto") and entry.is_file():
        tree.protos.append(folder / entry.name)
    if script_language(entry.name) and entry.is_file(follow_symlinks=False):
        tree.scripts.append(folder / entry.name)

    lower_name = entry.name.lower()
    if lower_name.endswith(SOURCE_SUFFIXES) and entry.is_file(follow_symlinks=False):
        tree.add(folder / entry.name, root)
    elif lower_name.endswith(pickles.SUFFIXES) and entry.is_file():
        tree.pickles.append(folder / entry.name)
    elif lower_name.endswith(model.SUFFIXES + model.TEXT_SUFFIXES):
        # Links count here: a download cache keeps a model as one, and reading tells only its kind.
        tree.maybe_models.append(folder / entry.name)
