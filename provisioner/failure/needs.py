"""What a program lacks that is no package: a display, data, a login or a part of its clone."""

import os
import re
from contextlib import suppress
from pathlib import Path

from provisioner.failure.causes import problem_at
from provisioner.failure.failure import Failure
from provisioner.failure.rules.rulebook import load_rules
from provisioner.failure.symptoms import missing_module
from provisioner.problems import Command, Fix, Manual, Problem, Shell
from provisioner.system.files import read_text

_POINTER = b"version https://git-lfs"
_LARGEST_POINTER = 300  # bytes
_MOST_NAMES = 500


def outside_need(failure: Failure) -> Problem | None:
    """By the error's words alone. rules/data/needs.toml has them."""
    text = "\n".join([*(each.message[:3000] for each in failure.chain), failure.text[-3000:]])
    text = re.sub(r"\x1b\[\d*m", "", text)
    for row in load_rules("needs")["needs"]:
        if found := re.search(row["pattern"], text):
            name = next(filter(None, found.groups()), "")
            fixes = [_fix(each, name) for each in row["fixes"]]
            return problem_at(failure, row["cause"], row["message"].format(name=name), *fixes)
    return None


def missing_part_of_clone(failure: Failure, root: Path, strings: list[str]) -> Problem | None:
    """A submodule or a Git LFS file. `strings` are those of the code that failed."""
    git, top = ("git", "-C", str(root)), missing_module(failure).partition(".")[0]
    for folder in _empty_submodules(root):
        is_imported = bool(top) and _plain(top) in map(_plain, folder.parts)
        if is_imported or f"{folder.as_posix()}/" in failure.message[:2000].replace("\\", "/"):
            fix = Fix("Fetch it", Shell((*git, "submodule", "update", "--init", "--recursive")))
            message = f"{folder.as_posix()} is a submodule, which the clone doesn't have yet."
            return problem_at(failure, "clone-incomplete", message, fix)
    quoted = re.findall(r"""['"]([^'"\n]{1,300})['"]|(\S{1,300})""", failure.message[:2000])
    arguments = failure.part.split() if strings else []
    for name in [*(a or b for a, b in quoted), *strings, *arguments][:_MOST_NAMES]:
        if _is_a_pointer(name):
            fix = Fix("With Git LFS installed, fetch it", Shell((*git, "lfs", "pull")))
            message = f"{name} only points to its content, which is kept in Git LFS."
            return problem_at(failure, "clone-incomplete", message, fix)
    return None


def _fix(row: dict[str, str], name: str) -> Fix:
    words = tuple(row.get("run", "").format(name=name).split())
    return Fix(row["summary"], Command("run", words) if words else Manual())


def _empty_submodules(root: Path) -> list[Path]:
    listed = read_text(root / ".gitmodules") if (root / ".gitmodules").is_file() else ""
    folders = map(Path, re.findall(r"^\s*path\s*=\s*(.*\S)", listed, re.M))
    return [folder for folder in folders if not any((root / folder).glob("*"))]


def _plain(name: str) -> str:
    return re.sub(r"[-_.]", "", name.lower())


def _is_a_pointer(name: str) -> bool:
    with suppress(OSError, ValueError):
        if os.path.isfile(name) and os.path.getsize(name) < _LARGEST_POINTER:
            return Path(name).read_bytes().startswith(_POINTER)
    return False
