"""`add`, and its reverse, `remove`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from provisioner.catalog.names import canonical
from provisioner.commands.proving import install_proven
from provisioner.environment.locked import LockedEnvironment, read_environment
from provisioner.errors import ProvisionError
from provisioner.locking.model import LockOptions
from provisioner.planning.moving import edited
from provisioner.problems import Fix, Problem, Sync
from provisioner.project.request import Request
from provisioner.project.requirements import Requirement, name_in
from provisioner.reporting import Reporter
from provisioner.system.host import Host
from provisioner.system.prefix import this_platform
from provisioner.workflow.apply import apply, save
from provisioner.workflow.relock import relock
from provisioner.workflow.result import EnvironmentResult
from provisioner.workflow.workspace import exclusive


def add(
    name: str, typed: Request, reporter: Reporter, *, installing: bool, files: Sequence[Path] = ()
) -> EnvironmentResult:
    with exclusive(reporter) as project:
        stored = read_environment(project, project.pick(name))
        for file in reversed(files):
            typed = _with_file(file, typed, stored, reporter)
        request = edited(stored.request, typed.as_edit())
        return _apply(stored, request, reporter, installing, typed.package_names)


def _with_file(
    file: Path, typed: Request, stored: LockedEnvironment, reporter: Reporter
) -> Request:
    """The file is read as `create --from` reads it, but for this environment's TensorFlow."""
    from provisioner.importers.reader import import_project

    held = stored.request
    platforms = held.platforms or (this_platform(),)
    given = replace(held, platforms=platforms, as_of="now", requirements=typed.requirements)
    imported = import_project(
        file,
        stored.project.root,
        platforms=platforms,
        tensorflow=stored.tensorflow if stored.matches_request else held.tensorflow,
        python=held.python,
        typed=replace(given, ignore_caps=held.ignore_caps + typed.ignore_caps),
    )
    for change in imported.changes:
        if change.kind == "tensorflow":
            reporter.say(f"  {change.subject}: left out (the environment keeps its release)")
        else:
            reporter.say(f"  {change.subject}: {change.action} ({change.reason})")
    reporter.warn(*imported.warnings)
    found = imported.request
    listed = ("requirements", "conda_requirements", "channels")
    return Request("", **{name: getattr(found, name) for name in listed}).updated(typed.as_edit())


def remove(
    name: str, packages: list[str], reporter: Reporter, *, installing: bool
) -> EnvironmentResult:
    with exclusive(reporter) as project:
        stored = read_environment(project, project.pick(name))
        pip = {each: _names_of(each, stored) for each in stored.request.requirements}
        conda = {spec: canonical(spec.name) for spec in stored.request.conda_requirements}
        gone = set(map(name_in, packages))
        for package in sorted(gone - set(conda.values()).union(*pip.values())):
            listed = ", ".join([*pip, *conda]) or "none"
            message = f"{package} isn't one of the requirements of {stored.name} ({listed})."
            fix = Fix("Remove all that was installed by hand", Sync(("--exact",), stored.name))
            raise ProvisionError("unknown-package", message, fix)
        request = replace(
            stored.request,
            requirements=tuple(each for each in pip if not pip[each] & gone),
            conda_requirements=tuple(spec for spec in conda if conda[spec] not in gone),
        )
        return _apply(stored, request, reporter, installing)


def _names_of(requirement: Requirement, stored: LockedEnvironment) -> set[str]:
    """A folder or a bare git URL also goes by the name that the lock found for it."""
    return {requirement.name} | {
        package.name
        for package in stored.packages
        if package.requested == requirement or "" != package.folder == requirement.folder
    }


def _apply(
    stored: LockedEnvironment,
    request: Request,
    reporter: Reporter,
    installing: bool,
    added: Collection[str] = (),
) -> EnvironmentResult:
    locked = relock(stored, request, LockOptions(), reporter)
    if installing and this_platform() in locked.request.platforms:
        install, host = partial(apply, reporter=reporter), Host(this_platform())
        return install_proven(locked, install, added, (), host, reporter)
    if installing:
        message = f"{locked.name} isn't for this machine's platform, so only its lock changed."
        reporter.warn(Problem("platform-not-locked", message))
    return save(locked, reporter)
