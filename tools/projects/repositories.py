"""The repositories of repositories.toml, and whether each runs after `create --from` alone."""

import os
import re
import subprocess
import tempfile
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tools.projects.command import Result, create_from, provision, scratch_project
from tools.projects.sandbox import run_isolated
from tools.projects.verdicts import Verdict

_LIST = Path(__file__).with_name("repositories.toml")
_CPU_SECONDS = 120
_END_OF_OUTPUT = 600  # characters


class Repository(NamedTuple):
    """A public repository. repositories.toml explains the fields from `commit` on."""

    name: str  # OWNER/NAME
    group: str = ""  # the table of repositories.toml that it is in
    commit: str = ""
    program: str = ""
    command: str = ""
    folder: str = ""
    data: str = ""
    own_error: str = ""

    def lacks_data(self, exception: str) -> bool:
        """Whether `exception` is the one with which it is known to stop for lack of its data."""
        return bool(self.data and re.match(self.data, exception))


class CloneError(Exception):
    """A repository can't be had at its recorded commit."""


def repositories(chosen: list[str]) -> list[Repository]:
    """Return the listed repositories whose group or name is in `chosen`, or all if it is empty."""
    listed = []
    for group, rows in tomllib.loads(_LIST.read_text("utf-8")).items():
        for name, row in rows.items():
            fields = {key.replace("-", "_"): value for key, value in row.items()}
            listed.append(Repository(name, group, **fields))
    return [each for each in listed if not chosen or each.group in chosen or each.name in chosen]


def checked_out(repository: Repository, clones: Path) -> Path:
    """Return the repository's clone in the folder `clones`, at its recorded commit.

    It is called OWNER+NAME, and is cloned from GitHub unless it is there. It has its whole history,
    from which `create --from` takes a date. Raises CloneError if git fails, or it has changes.
    """
    clone = clones / repository.name.replace("/", "+")
    if not clone.exists():
        # Under another name until it is whole, so that a clone which was cut short isn't trusted.
        clones.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=clones) as scratch:
            draft = Path(scratch, "clone")
            _git(clones, "clone", f"https://github.com/{repository.name}", str(draft))
            draft.rename(clone)

    if not (clone / ".git").exists():  # or git would act on a repository further up
        raise CloneError(f"{clone} isn't a git clone. Delete it.")
    if _git(clone, "status", "--porcelain"):
        raise CloneError(f"{clone} has changes. Undo them, or delete it.")
    _git(clone, "checkout", "--detach", repository.commit or "HEAD")
    return clone


def _git(folder: Path, *arguments: str) -> str:
    """Run git in `folder` and return its output. Raises CloneError if it fails."""
    done = subprocess.run(
        ["git", *arguments],
        cwd=folder,
        env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},  # GitHub asks for a login if it is gone
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise CloneError(f"git {' '.join(arguments)} failed in {folder}: {done.stderr.strip()}")
    return done.stdout


def create_for_card(source: Path, project: Path) -> Result:
    """Make in `project` what `create --from` offers first for an RTX 4090, and return the JSON."""
    planned = provision(project, "create", "--from", str(source), "--gpu", "RTX 4090", "--dry-run")
    # It is an error if the release's CUDA can't be had either, and otherwise a warning.
    problem = planned.get("error") or planned["warnings"][-1]
    offers = [fix["command"] for fix in problem.get("fixes", []) if fix["command"]]
    if not offers:
        return planned | {"error": problem}
    _, *arguments = offers[0]
    return provision(project, *(word for word in arguments if word != "--dry-run"))


def try_repository(
    repository: Repository, clones: Path, create: Callable[[Path, Path], Result] = create_from
) -> Result:
    """Return whether the repository's short program runs in the environment that `create` makes.

    `clones` is the folder of clones, and `create` is given the clone and an empty project.
    """
    clone = checked_out(repository, clones)
    with scratch_project() as project:
        created = create(clone, project)
        if "error" in created:
            return {"verdict": Verdict.NOT_STARTED} | created
        python = Path(created["prefix"], "bin", "python")
        ending = run_isolated(python, ["-c", repository.program], clone, _CPU_SECONDS)

    has_run = ending.status == 0 or repository.lacks_data(ending.exception)
    return {
        "verdict": Verdict.PASSES if has_run else Verdict.FAILS,
        **{key: created.get(key) for key in ("tensorflow", "python", "compat")},
        "said": [f"{each['code']}: {each['message']}" for each in created.get("warnings", [])],
        "status": ending.status,
        "exception": ending.exception,
        "output": ending.output[-_END_OF_OUTPUT:] if ending.status else "",
    }
