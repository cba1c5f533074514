"""`upgrade`: an environment moves to another release, and keeps its requirements."""

import os
from dataclasses import replace

from provisioner.catalog.compat import KERAS2, V1, has_keras_3, own_keras2
from provisioner.catalog.releases import Release, version_key
from provisioner.commands import kernel
from provisioner.commands.create import summary
from provisioner.environment import provenance
from provisioner.environment.locked import LockedEnvironment, read_environment
from provisioner.environment.orphans import orphan_warnings, orphans
from provisioner.environment.state import read_state
from provisioner.errors import ProvisionError, tolerating
from provisioner.importers.code.source_tree import find_sources
from provisioner.importers.formats.models.finding import read_models
from provisioner.importers.infer.model_converting import converting
from provisioner.importers.infer.model_needs import needs_of
from provisioner.locking.lockfile import render_lock
from provisioner.locking.model import LockOptions
from provisioner.planning.plan import Plan, plans_by_python
from provisioner.planning.release_choice import known_release
from provisioner.problems import Command, Edit, Fix, Problem
from provisioner.project.project import Local, Project
from provisioner.project.request import Request, default_name
from provisioner.project.saving import rename
from provisioner.reporting import Reporter
from provisioner.system.files import move
from provisioner.system.host import Host
from provisioner.workflow.apply import apply, save
from provisioner.workflow.from_project import warn_about_build_scripts
from provisioner.workflow.newer_releases import look_up, passed_over
from provisioner.workflow.relock import lock_plans, plan_edit
from provisioner.workflow.result import EnvironmentResult
from provisioner.workflow.workspace import exclusive

_MOST_MODELS = 3


def upgrade(
    name: str, typed: Request, local: Local, host: Host, reporter: Reporter, *, installing: bool
) -> EnvironmentResult:
    """It changes under its old name first, so that a failure leaves all as it was."""
    with exclusive(reporter) as project:
        stored = read_environment(project, name := project.pick(name), local)
        look_up("" if stored.lock else stored.request.tensorflow)
        reporter.warn(*passed_over(typed) if typed.tensorflow else ())
        old = known_release(stored.tensorflow or stored.request.tensorflow)
        plan = plan_edit(stored, typed.as_edit(), host)
        new_name = default_name(plan.release.minor) if name == default_name(old.minor) else name
        _require_free(project, name, new_name)
        reporter.warn(*plan.warnings, *_code_warnings(old, plan))
        reporter.warn(*_model_warnings(stored, old, plan))
        reporter.say(summary(new_name, plan))
        if typed.compiler:
            warn_about_build_scripts(project.root, reporter)
        locked = lock_plans(stored, plans_by_python(plan, host), LockOptions(), reporter)
        installing &= host.platform in plan.targets
        if installing:
            result = apply(locked, reporter, check=True, importing=True)
        else:
            result = save(locked, reporter)
        return result if new_name == name else _renamed(result, locked, new_name, reporter)


def with_usual_name(locked: LockedEnvironment, old_minor: str, reporter: Reporter) -> str:
    """Renames an environment that is called after a release that it has left, if it can."""
    name, new = locked.name, default_name(locked.release.minor)
    if name == default_name(old_minor) != new:
        with exclusive(reporter) as project, tolerating("name-taken"):
            _require_free(project, name, new)
            result = EnvironmentResult(project, name, locked.tensorflow, "", locked.prefix)
            return _renamed(result, locked, new, reporter).name
    return name


def _code_warnings(old: Release, plan: Plan) -> list[Problem]:
    """Where the move crosses one of the two breaks that most code doesn't survive."""
    new = plan.release.minor
    if version_key(old.minor)[0] < version_key(new)[0]:
        compat, change = V1, f"TensorFlow {new} runs little code that was written for 1.x."
    elif own_keras2(old.minor) and not own_keras2(new):
        compat, change = KERAS2, f"TensorFlow {new} has Keras 3, which lacks much of Keras 2."
    else:
        return []
    fix = Fix("If yours fails, this runs it unchanged", Edit({"compat": compat}))
    return [] if plan.request.compat else [Problem("code-may-break", change, (fix,))]


def _model_warnings(stored: LockedEnvironment, old: Release, plan: Plan) -> list[Problem]:
    """For the project's models of Keras 1 and 2, where the move is from that to Keras 3."""
    had_keras_3 = has_keras_3(old.minor, stored.request.compat)
    if had_keras_3 or not has_keras_3(plan.release.minor, plan.request.compat):
        return []
    problems = []
    for model in read_models(find_sources(stored.project.root).maybe_models).models:
        if model.format.startswith("keras") and (fixes := converting(needs_of(model))):
            message = f"Keras 3 may not load {model.path.name}, or may give other numbers with it."
            problems.append(Problem("model-may-break", message, fixes))
    return problems[:_MOST_MODELS]


def _require_free(project: Project, old: str, new: str) -> None:
    places = [project.lock_path(new)]
    # An upgrade that git undid leaves its folder, which can serve again.
    if new not in orphans(project) or project.local(old).prefix or project.local(new).prefix:
        places.append(project.prefix(new))
    if old != new and (new in project.requests or any(map(os.path.lexists, places))):
        message = f"{old} would become {new}, and this project has one of that name."
        if new in project.requests:
            fix = Fix("Remove that first", Command("delete", ("--forget",), new))
        else:
            fix = Fix(f"Move {next(filter(os.path.lexists, places))} away first.")
        raise ProvisionError("name-taken", message, fix)


def _renamed(
    result: EnvironmentResult, locked: LockedEnvironment, name: str, reporter: Reporter
) -> EnvironmentResult:
    assert locked.lock
    rename(Project(locked.project.root), locked.name, name, render_lock(locked.lock, name))
    project = Project(locked.project.root)
    if os.path.lexists(project.prefix(name)):  # the same folder, or an earlier upgrade's
        reporter.warn(*orphan_warnings(project))
    elif read_state(locked.prefix):
        move(locked.prefix, project.prefix(name))  # with the user's own files and packages
        provenance.forget(str(locked.prefix))
    reporter.say(f"{locked.name} is now {name}, and its lock {project.lock_path(name).name}")
    if result.prefix:  # its scripts hold the old name and path
        apply(read_environment(project, name), reporter)
    kernel.rename(project, locked.name, name)
    return replace(
        result, project=project, name=name, prefix=result.prefix and project.prefix(name)
    )
