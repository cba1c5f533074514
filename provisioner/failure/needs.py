"""What a program lacks that no package supplies, such as a display or a part of its clone."""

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

_LFS_POINTER_START = b"version https://git-lfs"
_LARGEST_LFS_POINTER = 300  # bytes
_MOST_NAMES = 500  # that are tried as files
_CHARACTERS_FOR_PATTERNS = 3000  # of each message, and of the end of the traceback
_CHARACTERS_FOR_PATHS = 2000  # of the message
_COLOUR = re.compile(r"\x1b\[\d*m")
_QUOTED_OR_WORD = re.compile(r"""['"]([^'"\n]{1,300})['"]|(\S{1,300})""")


def missing_resource(failure: Failure) -> Problem | None:
    """Return a problem if the error says that a resource is missing; or else None.

    That is a display, data, a login, a permission or disk space, by rules/data/needs.toml.
    """
    text = _what_it_says(failure)
    for row in load_rules("needs")["needs"]:
        if found := re.search(row["pattern"], text):
            name = next((group for group in found.groups() if group), "")
            fixes = [_fix_from_row(each, name) for each in row["fixes"]]
            return problem_at(failure, row["cause"], row["message"].format(name=name), *fixes)
    return None


def _what_it_says(failure: Failure) -> str:
    """Return a failure's messages and the end of its traceback, without the lines of code there.

    A line such as `os.system("wandb login")` shows what the program does, and not what it lacks.
    """
    messages = [each.message[:_CHARACTERS_FOR_PATTERNS] for each in failure.chain]
    code = {frame.code for each in failure.chain for frame in each.frames}
    printed = "\n".join(line for line in failure.text.splitlines() if line.strip() not in code)
    return _COLOUR.sub("", "\n".join([*messages, printed[-_CHARACTERS_FOR_PATTERNS:]]))


def missing_part_of_clone(failure: Failure, root: Path, strings: list[str]) -> Problem | None:
    """Return a problem if the failure is about a submodule or Git LFS file that wasn't fetched.

    `root` is the project's folder, and `strings` are the string literals in the files that failed,
    or are empty unless the error is about a file's format. A relative path among them or in the
    message starts from the current folder, and not from `root`.
    """
    git = ("git", "-C", str(root))
    for folder in _empty_submodules(root):
        if _is_about_folder(failure, folder):
            fix = Fix("Fetch it", Shell((*git, "submodule", "update", "--init", "--recursive")))
            message = f"{folder.as_posix()} is a submodule, which the clone doesn't have yet."
            return problem_at(failure, "clone-incomplete", message, fix)

    for name in _possible_files(failure, strings):
        if _is_lfs_pointer(name):
            fix = Fix("With Git LFS installed, fetch it", Shell((*git, "lfs", "pull")))
            message = f"{name} only points to its content, which is kept in Git LFS."
            return problem_at(failure, "clone-incomplete", message, fix)
    return None


def _is_about_folder(failure: Failure, folder: Path) -> bool:
    """Whether the missing module is named like a part of `folder`, or a path in it is quoted."""
    top = missing_module(failure).partition(".")[0]
    if top and _without_separators(top) in map(_without_separators, folder.parts):
        return True
    message = failure.message[:_CHARACTERS_FOR_PATHS].replace("\\", "/")
    return f"{folder.as_posix()}/" in message


def _possible_files(failure: Failure, strings: list[str]) -> list[str]:
    """Return the texts that may name the file that the program failed on.

    They are the message's words, the failing files' `strings`, and the program's arguments. The
    arguments count only if there are `strings`.
    """
    pairs = _QUOTED_OR_WORD.findall(failure.message[:_CHARACTERS_FOR_PATHS])
    words = [quoted or word for quoted, word in pairs]
    arguments = failure.test_or_process.split() if strings else []
    return [*words, *strings, *arguments][:_MOST_NAMES]


def _fix_from_row(row: dict[str, str], name: str) -> Fix:
    """Return the fix that a table of needs.toml describes, with `name` filled into its command."""
    words = tuple(row.get("run", "").format(name=name).split())
    return Fix(row["summary"], Command("run", words) if words else Manual())


def _empty_submodules(root: Path) -> list[Path]:
    """Return the folders in .gitmodules that are empty or absent, relative to `root`."""
    listed = read_text(root / ".gitmodules") if (root / ".gitmodules").is_file() else ""
    folders = map(Path, re.findall(r"^\s*path\s*=\s*(.*\S)", listed, re.M))
    return [folder for folder in folders if not any((root / folder).glob("*"))]


def _without_separators(name: str) -> str:
    """Return a name in lower case and without `-`, `_` or `.`, to compare modules with folders."""
    return re.sub(r"[-_.]", "", name.lower())


def _is_lfs_pointer(name: str) -> bool:
    """Whether `name` is the path of a file that only points to its content in Git LFS."""
    with suppress(OSError, ValueError):
        if os.path.isfile(name) and os.path.getsize(name) < _LARGEST_LFS_POINTER:
            return Path(name).read_bytes().startswith(_LFS_POINTER_START)
    return False
