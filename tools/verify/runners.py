"""For each `runner` of sets.toml, a function that lists a set's cases. Other tools run them."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from tests.support.work import REPOSITORY
from tools import notebooks
from tools.conversions import formats_for, try_conversion
from tools.models import try_model
from tools.projects.add_ons import add_on_cases
from tools.projects.command import Cases, Result
from tools.projects.fixing import program_cases
from tools.projects.repositories import Repository, create_for_card, repositories, try_repository
from tools.projects.strangers import gist_cases, try_clone
from tools.projects.verdicts import Verdict
from tools.public_files import PublicFile, public_files

_PYTEST = (sys.executable, "-m", "pytest", "-q", "-m", "", "-p", "no:cacheprovider")
_TESTS_FAILED = 1  # pytest's status. Any higher one means that they didn't run


class Inputs(NamedTuple):
    """What a runner is given."""

    listed: list[str]  # the set's `inputs` in sets.toml
    clones: Path  # the folder that public repositories are cloned into
    cleanup: ExitStack  # closed after the set's last case


class NotMeasured(Exception):
    """A case or a set has no result, for a reason that says nothing about the product."""


def _programs(inputs: Inputs) -> Cases:
    (file,) = inputs.listed
    return program_cases(REPOSITORY / file)


def _add_ons(inputs: Inputs) -> Cases:
    (file,) = inputs.listed
    return add_on_cases(REPOSITORY / file)


def _repositories(try_one: Callable[[Repository, Path], Result], inputs: Inputs) -> Cases:
    """Return a case for each listed repository, which calls `try_one` with it and the clones."""
    chosen = repositories(inputs.listed)
    return {each.name: partial(try_one, each, inputs.clones) for each in chosen}


def _gists(inputs: Inputs) -> Cases:
    return gist_cases(inputs.clones)


def _models(inputs: Inputs) -> Cases:
    """Return a case for each public model of the listed group."""
    (group,) = inputs.listed

    def load(model: PublicFile) -> Result:
        return try_model(model.fetch(inputs.clones))

    return {model.name: partial(load, model) for model in public_files(group)}


def _conversions(inputs: Inputs) -> Cases:
    """Return a case, named "MODEL to FORMAT", for each public model and each of its formats."""
    (group,) = inputs.listed

    def convert(model: PublicFile, to: str) -> Result:
        return try_conversion(model.fetch(inputs.clones), to)

    return {
        f"{model.name} to {to}": partial(convert, model, to)
        for model in public_files(group)
        for to in formats_for(model.path)
    }


def _made_up_notebooks(inputs: Inputs) -> Cases:
    """Write the made-up notebooks into a temporary folder, and return a case for each."""
    folder = Path(inputs.cleanup.enter_context(tempfile.TemporaryDirectory()))
    notebooks.write_made_up(folder)
    judge = _notebook_judge(inputs.cleanup)
    return {
        source.relative_to(folder).as_posix(): partial(judge, source)
        for source in notebooks.notebooks_below(folder)
    }


def _notebooks(inputs: Inputs) -> Cases:
    """Return a case for each public notebook of the listed group."""
    (group,) = inputs.listed
    judge = _notebook_judge(inputs.cleanup)

    def compare(notebook: PublicFile) -> Result:
        return judge(notebook.fetch(inputs.clones))

    return {notebook.name: partial(compare, notebook) for notebook in public_files(group)}


def _notebook_judge(cleanup: ExitStack) -> Callable[[Path], Result]:
    """Return a function that compares a notebook's two runs.

    Its calls share two environments, which the first call makes and `cleanup` deletes.
    """

    @cache
    def comparison() -> notebooks.Comparison:
        return cleanup.enter_context(notebooks.temporary_comparison())

    def judge(source: Path) -> Result:
        return comparison().judge(source)

    return judge


def _tests(inputs: Inputs) -> Cases:
    """Return a case for each test under the listed pytest ids, named without its file."""
    command = [*_PYTEST, "--collect-only", *inputs.listed]
    collected = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    if collected.returncode:
        raise NotMeasured(f"pytest can't list the tests:\n{collected.stdout}{collected.stderr}")
    tests = [line for line in collected.stdout.splitlines() if "::" in line]
    return {test.partition("::")[2]: partial(try_test, test) for test in tests}


def try_test(test: str) -> Result:
    """Run the test with this pytest id, and return whether it passed.

    Raises NotMeasured if it didn't run. That includes a skipped one, for which pytest succeeds.
    """
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.xml")
        command = [*_PYTEST, f"--junitxml={report}", test]
        done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
        log = done.stdout + done.stderr
        has_ended = 0 <= done.returncode <= _TESTS_FAILED
        if not has_ended or ElementTree.parse(report).find(".//skipped") is not None:
            raise NotMeasured(f"The test didn't run:\n{log}")
    return {"verdict": Verdict.FAILS if done.returncode else Verdict.PASSES, "log": log}


RUNNERS: dict[str, Callable[[Inputs], Cases]] = {
    "programs": _programs,
    "add-ons": _add_ons,
    "repositories": partial(_repositories, try_repository),
    "cards": partial(_repositories, partial(try_repository, create=create_for_card)),
    "clones": partial(_repositories, try_clone),
    "gists": _gists,
    "models": _models,
    "conversions": _conversions,
    "made-up-notebooks": _made_up_notebooks,
    "notebooks": _notebooks,
    "pytest": _tests,
}
# The others take the network and all rights away from what they run, which only root can do.
WITHOUT_ROOT = ("programs", "add-ons", "pytest")
