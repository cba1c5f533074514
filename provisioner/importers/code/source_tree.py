"""Finding a project's own code among its data, its virtual environments and other people's code."""

import os
from collections import deque
from dataclasses import dataclass, field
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
    files: list[Path] = field(default_factory=list)  # the shallowest first
    modules: dict[str, set[Path]] = field(default_factory=dict)  # the folders that hold each
    maybe_models: list[Path] = field(default_factory=list)  # by their names
    pickles: list[Path] = field(default_factory=list)  # likewise
    detection_apis: list[Path] = field(default_factory=list)  # copies of it, which aren't read
    cuda: list[Path] = field(default_factory=list)
    scripts: list[Path] = field(default_factory=list)  # those that may build it
    is_whole: bool = True

    def add(self, file: Path, root: Path) -> None:
        self.files.append(file)
        if file.suffix.lower() == ".py":
            self.modules.setdefault(file.stem, set()).add(file.parent)
        folder = file.parent
        while folder != root and folder.parent not in self.modules.setdefault(folder.name, set()):
            self.modules[folder.name].add(folder.parent)
            folder = folder.parent


def is_detection_api(folder: Path) -> bool:
    return folder.name == DETECTION_API and os.path.isfile(folder / "protos" / "pipeline.proto")


def script_language(name: str) -> str:
    """That of a build script with this file name, or ""."""
    name = name.lower()
    if name == "cmakelists.txt" or name.endswith(".cmake"):
        return "cmake"
    if name.startswith(("makefile", "gnumakefile")) or name.endswith(".mk"):
        return "make"
    return _LANGUAGES.get(name.rpartition(".")[2], "")


def find_sources(root: Path, *, depth: int = 100) -> SourceTree:
    """Links aren't followed: they may lead out of the project, or in a circle."""
    tree, pending, seen = SourceTree(), deque([(root, 0)]), 0
    while pending and seen < MAX_FOLDER_ENTRIES:
        folder, level = pending.popleft()
        try:
            with os.scandir(folder) as listing:
                entries = [e for e, _ in zip(listing, range(MAX_FOLDER_ENTRIES), strict=False)]
        except OSError:
            continue
        seen += len(entries)
        if level and any(entry.name in _ENVIRONMENT_MARKS for entry in entries):
            continue
        copies = [*filter(is_detection_api, (folder, folder / "research" / DETECTION_API))]
        if level and copies:
            tree.detection_apis += copies
            continue
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.name.startswith(".") or entry.name in _NOT_SOURCE:
                continue
            if entry.name.endswith(CUDA_SUFFIXES) and entry.is_file():
                tree.cuda.append(folder / entry.name)
            if script_language(entry.name) and entry.is_file(follow_symlinks=False):
                tree.scripts.append(folder / entry.name)
            is_source = entry.name.lower().endswith(SOURCE_SUFFIXES)
            if is_source and entry.is_file(follow_symlinks=False):
                tree.add(folder / entry.name, root)
            elif entry.is_dir(follow_symlinks=False) and level < depth:
                pending.append((folder / entry.name, level + 1))
            elif entry.name.lower().endswith(pickles.SUFFIXES) and entry.is_file():
                tree.pickles.append(folder / entry.name)
            # A download cache keeps a model as a link, and reading one tells only its kind.
            elif entry.name.lower().endswith(model.SUFFIXES + model.TEXT_SUFFIXES):
                tree.maybe_models.append(folder / entry.name)
    tree.is_whole = not pending
    return tree
