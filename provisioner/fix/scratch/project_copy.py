"""A copy of the project's folder for trials to run in, put back as it was before each.

Files are copied and not linked, since h5py, TensorFlow and shells write into a file in place.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

from provisioner.fix.scratch.paths import PathSwap, home_of_copy
from provisioner.fix.scratch.project_files import Entry, entry_at, listing
from provisioner.system.files import (
    is_link,
    link_or_copy,
    long_path,
    remove_file,
    remove_file_or_tree,
)

_LEVELS_ABOVE = 2  # how far up `../data` may lead
_LARGEST_TEXT = 1_000_000
_LARGEST_NEIGHBOUR_COPIED = 50_000_000
_TEXT = re.compile(
    r"\.(py|sh|bat|cmd|ps1|json|ya?ml|toml|ini|cfg|conf(ig)?|env|txt|csv|gin|mk)$|^Makefile$"
)
_NEVER_REWRITTEN = re.compile(r"\.git[/\\](objects|lfs)[/\\]")


class ProjectCopy:
    def __init__(self, root: Path, scratch: Path, *, is_empty: bool = False) -> None:
        """`is_empty` leaves the project's files out."""
        self._is_empty = is_empty
        self.root, self.home = root, home_of_copy(root, scratch)
        names = root.parts[1:][-_LEVELS_ABOVE:]
        self._above, self.path = root.parents[: len(names)], self.home.joinpath(*names)
        self.paths = PathSwap(root, self.path, [scratch, self.home])
        self._copied: dict[str, tuple[Entry, Entry | None]] = {}  # the original's, and the copy's

    def size(self) -> int:
        """The bytes that the first copy takes."""
        return sum(
            entry.size for name, entry in self._wanted().items() if not _NEVER_REWRITTEN.match(name)
        )

    def _wanted(self) -> dict[str, Entry]:
        return {} if self._is_empty else listing(self.root)

    @contextmanager
    def as_current_folder(self) -> Iterator[Path]:
        here = self.path / Path.cwd().relative_to(self.root)
        here.mkdir(parents=True, exist_ok=True)
        with chdir(here):
            yield here

    def reset(self) -> None:
        """Makes it equal to the project as that is now."""
        if not self.path.exists():
            self.path.mkdir(parents=True)
            self._link_neighbours()
        wanted, there = self._wanted(), listing(self.path)
        for name, entry in reversed(there.items()):
            if self._copied.get(name) != (wanted.get(name), entry):
                remove_file_or_tree(Path(long_path(self.path / name)))
                self._copied.pop(name, None)
        for name, entry in wanted.items():
            if name not in there or name not in self._copied:
                with suppress(FileNotFoundError, PermissionError):  # gone, or not ours to read
                    self._copy(name, entry)
                    self._copied[name] = entry, entry_at(long_path(self.path / name))

    def _copy(self, name: str, entry: Entry) -> None:
        source, target = long_path(self.root / name), long_path(self.path / name)
        if entry.kind == "folder":
            os.makedirs(target, exist_ok=True)
        elif entry.kind == "environment":
            link(self.root / name, self.path / name)
        elif entry.kind == "link":
            goal = Path(os.path.realpath(self.root / name))
            is_inside = goal.is_relative_to(self.root)
            link(self.path / goal.relative_to(self.root) if is_inside else goal, self.path / name)
        elif _NEVER_REWRITTEN.match(name):
            link_or_copy(source, target)
        else:
            shutil.copy2(source, target)
            is_text = entry.size < _LARGEST_TEXT and _TEXT.search(os.path.basename(name))
            if is_text or name.endswith(".ipynb"):
                self._rewrite_paths(Path(target))

    def _rewrite_paths(self, file: Path) -> None:
        """A program that names the project's folder in full must write into the copy too."""
        text = file.read_bytes().decode(errors="surrogateescape")
        if (new := self.paths.in_a_file(text)) != text:
            mode = file.stat().st_mode
            remove_file(file)
            file.write_bytes(new.encode(errors="surrogateescape"))
            file.chmod(mode)

    def _link_neighbours(self) -> None:
        for folder, copy in zip(self._above, self.path.parents, strict=False):
            with suppress(OSError):
                for name in os.listdir(folder):
                    if not os.path.lexists(copy / name):
                        with suppress(OSError):
                            link(folder / name, copy / name)


def link(goal: Path, path: Path) -> None:
    """Windows allows symbolic links only with a privilege."""
    if is_link(path):
        remove_file(path)
    if sys.platform != "win32":
        path.symlink_to(goal)
    elif goal.is_dir():
        from _winapi import CreateJunction

        CreateJunction(str(goal), str(path))
    elif (
        goal.stat().st_dev == path.parent.stat().st_dev
        or goal.stat().st_size < _LARGEST_NEIGHBOUR_COPIED
    ):
        link_or_copy(goal, path)
