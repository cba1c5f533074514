"""Compares `provision run` with `jupyter nbconvert --execute`: python -m tools.notebooks [FOLDER]

It runs tests/data/notebooks.toml, and every notebook below FOLDER, which you should have read. They
run with no network and no rights, so this needs Linux and root.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.notebooks import notebook
from tests.support.repositories import write_files
from tests.support.work import REPOSITORY
from tools.projects import sandbox
from tools.projects.command import Result
from tools.projects.verdicts import Verdict

MADE_UP = REPOSITORY / "tests/data/notebooks.toml"
_RELEASE = ("--tf", "2.15", "--source", "none")
_PACKAGES = ("matplotlib<3.8", "pandas<2", "scipy", "vega-datasets")
_JUPYTER = ("nbconvert", "ipykernel")
_LONGEST_RUN = 600  # seconds


class Aftermath(NamedTuple):
    """What one run of a notebook left."""

    status: int
    files: dict[str, str]  # the sha256 of each file in its folder, by its relative path

    def files_unlike(self, other: "Aftermath") -> set[str]:
        """Return the paths of the files that differ between two runs, or that only one left."""
        paths = {*self.files, *other.files}
        return {path for path in paths if self.files.get(path) != other.files.get(path)}


class Comparison:
    """Two projects with the same packages, of which only one has Jupyter's."""

    def __init__(self, home: Path) -> None:
        """Create both in `home`, an empty folder that belongs to the user with no rights."""
        self._home = home
        self._provision = [sandbox.python_for_anyone(home / "tool"), "-m", "provisioner"]
        self._variables = os.environ | {"HOME": str(home), "PROVISION_CACHE_DIR": f"{home}/cache"}
        self._create("ours", _PACKAGES)
        self._create("theirs", (*_PACKAGES, *_JUPYTER))

    def _create(self, name: str, packages: tuple[str, ...]) -> None:
        """Create the project called `name`, and run a notebook in it while there is a network.

        That first run installs what `provision run` needs for notebooks.
        """
        project = self._home / name
        notebook(project / "empty.ipynb")
        sandbox.give_to_nobody(project)

        create = ["create", *_RELEASE, *(f"--with={package}" for package in packages)]
        for arguments in (create, ["run", "empty.ipynb"]):
            command = [*sandbox.WITHOUT_RIGHTS, *self._provision, *arguments]
            subprocess.run(command, cwd=project, env=self._variables, check=True)

    def judge(self, source: Path) -> Result:
        """Run the notebook at `source` both ways, and return whether they left the same behind."""
        ours = self._by_provision(source)
        theirs = self._by_jupyter(source)

        differing = ours.files_unlike(theirs)
        varying: set[str] = set()
        if differing:
            # Some files hold the time, or random numbers. It is enough that we write those too.
            varying = self._by_jupyter(source).files_unlike(theirs) & set(ours.files)
        unexplained = differing - varying

        said = f"status {ours.status} and {theirs.status}, {len(ours.files) - 1} other files"
        if varying:
            said += f"; in Jupyter too, each run changes {sorted(varying)}"
        if unexplained:
            said += f"; these differ: {sorted(unexplained)}"
        is_alike = ours.status == theirs.status and not unexplained
        return {"verdict": Verdict.PASSES if is_alike else Verdict.FAILS, "said": said}

    def _by_provision(self, source: Path) -> Aftermath:
        return self._run(source, "ours", [source.name])

    def _by_jupyter(self, source: Path) -> Aftermath:
        sockets = ("--KernelManager.transport=ipc", f"--KernelManager.ip={self._home}/k")
        execute = ("--execute", "--to=notebook", "--stdout", *sockets, source.name)
        return self._run(source, "theirs", ["jupyter", "nbconvert", *execute])

    def _run(self, source: Path, project: str, command: list[str]) -> Aftermath:
        """Give `command` to `provision run` in a copy of the folder of the notebook `source`.

        `project` names the one of the two in which the copy lies.
        """
        copy = self._home / project / "work"
        shutil.copytree(source.parent, copy, ignore=shutil.ignore_patterns(".git"))
        sandbox.give_to_nobody(copy)

        isolation = [*sandbox.IN_NAMESPACES, *sandbox.WITHOUT_RIGHTS, *sandbox.UNDER_A_SHELL]
        words = [*isolation, "timeout", str(_LONGEST_RUN), *self._provision, "run", *command]
        ended = subprocess.run(words, cwd=copy, env=self._variables, input=b"", capture_output=True)

        digests = {
            path.relative_to(copy).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
            for path in copy.rglob("*")
            if path.is_file() and "__pycache__" not in path.parts
        }
        shutil.rmtree(copy)
        return Aftermath(ended.returncode, digests)


@contextmanager
def temporary_comparison() -> Iterator[Comparison]:
    """Yield a `Comparison` in a folder that is deleted afterwards. Making it takes minutes."""
    with tempfile.TemporaryDirectory() as home:
        sandbox.give_to_nobody(home)
        yield Comparison(Path(home))


def write_made_up(folder: Path) -> None:
    """Write each of the made-up notebooks, with its files, into a folder of its own in `folder`."""
    for name, row in tomllib.loads(MADE_UP.read_text("utf-8")).items():
        write_files(folder / name, row.get("files", {}))
        notebook(folder / name / f"{name}.ipynb", *row["cells"])


def notebooks_below(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.ipynb"))


def main(folders: list[str]) -> int:
    """Compare the made-up notebooks and those below `folders`. Return 1 if any differs, else 0."""
    with tempfile.TemporaryDirectory() as made_up, temporary_comparison() as comparison:
        write_made_up(Path(made_up))
        sources = [path for folder in (made_up, *folders) for path in notebooks_below(Path(folder))]

        alike = 0
        for source in sources:
            result = comparison.judge(source)
            if result["verdict"] is Verdict.PASSES:
                alike += 1
                print(f"same    {source.stem}: {result['said']}", flush=True)
            else:
                print(f"DIFFERS {source.stem}: {result['said']}", flush=True)

    print(f"{alike} of {len(sources)} are the same")
    return 0 if alike == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
