"""Small questions that stand for the user's program: has the thing that failed changed?"""

import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from provisioner.system.cache import scratch_folder
from provisioner.system.host import RUNTIME_DIR
from provisioner.system.processes import run_child

MODULE_SUFFIXES = (".py", ".so", ".pyd")
_TIME_LIMIT = 180  # seconds
# A dotted name, but none with `__main__` in it, whose import would run a program.
_IMPORTABLE_NAME = re.compile(r"(?!.*\b__main__\b)[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.ASCII)


class Answer(NamedTuple):
    """What a probe found. The fields are the keys that runtime/name_probe.py prints."""

    score: int = 0  # how often it found the name; a version is better if it scores higher
    error: str = ""  # what was raised on the way, as one line without any text in brackets
    modules: Sequence[str] = ()  # for a member or a call, those that define its class or function
    names: Sequence[str] = ()  # what stands where the missing name was looked for
    lacks_the_name: bool = False  # `error` says no more than that
    # Each top-level module that wasn't found on the way, with the file that tried to import it.
    failed_imports: Sequence[tuple[str, str]] = ()

    @property
    def lacks_only_the_name(self) -> bool:
        """Whether nothing went wrong, except perhaps that the name isn't there."""
        return self.lacks_the_name or not self.error


@dataclass(frozen=True)
class NameProbe:
    """A question that runtime/name_probe.py answers, after it has made the imports.

    By its `kind`, it asks whether:
    - import: the imports work;
    - attribute: the dotted name `path` exists;
    - member: the class `holder` has the member `name`;
    - call: the function `path`, or else a method `name`, takes `keyword`;
    - syntax: the file `path` compiles.
    """

    kind: Literal["import", "attribute", "member", "call", "syntax"]
    imports: tuple[tuple[str, str], ...] = ()  # each a module, and the name taken from it or ""
    path: str = ""
    holder: str = ""  # a class's name
    name: str = ""
    keyword: str = ""
    # The top-level modules whose classes count; by default all that are installed.
    tops: tuple[str, ...] = ()

    @property
    def word(self) -> str:
        """The undotted name that the probe looks for, or "" where that isn't one name."""
        match self.kind:
            case "import":
                imported = [name or module for module, name in self.imports if name != "*"]
                sought = imported[0] if len(imported) == 1 else ""
            case "attribute":
                sought = self.path
            case "member":
                sought = self.name
            case "call":
                sought = self.keyword
            case "syntax":
                sought = ""
        return sought.rpartition(".")[2]

    def ask(self, python: Path, first_on_path: Sequence[Path] = ()) -> Answer:
        """Run the probe in that interpreter, and return its answer.

        The folders in `first_on_path` come before the interpreter's own packages. It runs in an
        empty folder, so that none of the user's own modules is imported. A crash, a timeout or a
        module name that isn't safe to import gives an answer with an `error`.
        """
        if not all(_IMPORTABLE_NAME.fullmatch(module) for module, _ in self.imports):
            return Answer(error="not a module")

        question = asdict(self) | {"first_on_path": [str(folder) for folder in first_on_path]}
        folders = [python.parent, python.parent / "Library" / "bin", os.environ.get("PATH", "")]
        variables = os.environ | {"PATH": os.pathsep.join(map(str, folders)), "MPLBACKEND": "Agg"}
        variables.pop("PYTHONHOME", None)
        with scratch_folder() as scratch:
            finished = run_child(
                [python, "-s", RUNTIME_DIR / "name_probe.py"],
                env=variables,
                cwd=scratch,
                stdin=json.dumps(question),
                timeout=_TIME_LIMIT,
            )

        if finished.status != 0 or not finished.stdout:
            return Answer(error=f"it ended with status {finished.status}")
        return Answer(**json.loads(finished.stdout))


def mentions(word: str, files: Iterable[Path]) -> bool:
    """Whether any module among these files has the word in its path or in its content."""
    modules = [file for file in files if file.suffix in MODULE_SUFFIXES]
    if any(word in file.parts or word == file.name.partition(".")[0] for file in modules):
        return True
    pattern = re.compile(re.escape(word).encode() + rb"\b")
    return any(pattern.search(file.read_bytes()) for file in modules if file.is_file())
