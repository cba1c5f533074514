"""`provision explain`: reading the log, and finding the environment that it came from."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from provisioner.catalog.programs import programs
from provisioner.doctor.environment import PythonEnvironment, inspect
from provisioner.environment.status import Status
from provisioner.errors import ProvisionError
from provisioner.explain.diagnosis import diagnose_log, with_next_steps
from provisioner.explain.examining import diagnose_with, may_be_from, prefix_named_by
from provisioner.explain.log import Log
from provisioner.explain.models import with_models
from provisioner.failure.causes import OWN_ERROR
from provisioner.failure.findings import HARMLESS
from provisioner.problems import Command, Fix, Problem
from provisioner.project.project import Project
from provisioner.python_env.interpreters import find_python
from provisioner.reporting import Reporter


class Explanation(NamedTuple):
    findings: list[Problem]
    environment: PythonEnvironment | None  # the one that the log came from, if it is known
    is_examined: bool


def explain(file: str, python: str | None, reporter: Reporter) -> Explanation:
    """`-` is standard input."""
    named = None if python is None else inspect(find_python(python))
    log = _read(file, reporter)
    findings, environment = diagnose_log(log), named or _source_of(log)
    is_examined = bool(environment and _can_tell_more(findings, is_named=bool(named)))
    if environment and is_examined:
        hint = "" if named else " --python names another."
        reporter.say(f"Examining {environment.prefix}.{hint}")
        findings = diagnose_with(log, environment)
    findings = with_models(findings, log, environment)
    theirs = ("--from", str(environment.python)) if environment and not environment.status else ()
    findings = with_next_steps(findings, log, is_examined=is_examined, options=theirs)
    return Explanation(findings, environment, is_examined)


def _can_tell_more(findings: list[Problem], *, is_named: bool) -> bool:
    if not findings or (first := findings[0]).code == HARMLESS:
        return is_named
    program = first.details.program
    is_plain = first.code in (OWN_ERROR, "package-missing", "package-unavailable")
    return not (is_plain or (program and programs()[program].fix))


def _source_of(log: Log) -> PythonEnvironment | None:
    """The one that its paths name. If it names none, the active one or the project's."""
    try:
        if log.prefixes:
            prefix = prefix_named_by(log)
            return inspect(find_python(str(prefix))) if prefix else None
        active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
        for place in filter(None, [active, _of_the_project()]):
            if may_be_from(log, environment := inspect(find_python(str(place)))):
                return environment
    except (ProvisionError, OSError):  # the log can still be explained by itself
        pass
    return None


def _of_the_project() -> Path | None:
    project = Project.find()
    status = Status(project, project.pick("")) if project.requests else None
    return (
        status.prefix if status and status.verdict != "foreign" and status.state.complete else None
    )


def _read(file: str, reporter: Reporter) -> Log:
    try:
        if file != "-":
            with open(file, "rb") as stream:
                return Log.read(stream)
        if sys.stdin is None:
            raise OSError(0, "it is closed")
        if sys.stdin.isatty():
            keys = "Ctrl+Z and Enter" if os.name == "nt" else "Ctrl+D"
            reporter.say(f"Paste the error, press Enter, then {keys}.")
        return Log.read(sys.stdin.buffer)
    except OSError as error:
        raise ProvisionError(
            "log-unreadable",
            f"Can't read {'standard input' if file == '-' else file}: {error.strerror or error}.",
            Fix("Paste the error instead", Command("explain")),
            "Name a file that holds the error.",
        ) from error
