"""`list`: the project's environments, or all of those on this machine."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from provisioner.environment.inventory import all_environments
from provisioner.environment.locked import read_environment
from provisioner.environment.orphans import orphans
from provisioner.environment.state import State
from provisioner.environment.status import Status
from provisioner.errors import ProvisionError
from provisioner.project.project import Project
from provisioner.reporting import Reporter
from provisioner.system.cache import is_in_cache
from provisioner.system.disk_use import disk_use
from provisioner.system.prefix import this_platform
from provisioner.system.wsl import SHARE
from provisioner.workflow.workspace import open_project
from provisioner.wsl.forwarding import ask


@dataclass(frozen=True)
class Listed:
    """One of the project's environments, as `list` shows it. The fields are its keys in JSON."""

    name: str
    tensorflow: str  # a current lock's version, else the request's text; an orphan's installed one
    python: str
    sources: dict[str, str]  # by platform
    platforms: list[str]
    lock: str  # current, stale, missing or damaged
    state: str  # a verdict of `Status`, other-platform or orphaned
    prefix: Path


def list_environments(reporter: Reporter) -> list[Listed]:
    """Return the environments that provision.toml names, then installed ones that it doesn't."""
    project = open_project(reporter, wait=False)
    listed = [_listed(project, name) for name in project.requests]
    listed += [_listed_orphan(project, name, state) for name, state in orphans(project).items()]
    return _with_those_in_wsl(listed, project, reporter) if sys.platform == "win32" else listed


def _with_those_in_wsl(listed: list[Listed], project: Project, reporter: Reporter) -> list[Listed]:
    """Return `listed`, with the Linux side's rows for the environments that are kept in WSL2.

    Only that side can judge them. One that it doesn't report counts as not installed.
    """
    in_wsl = {name for name in project.local_names if project.local(name).wsl}
    if not in_wsl:
        return listed

    rows = {each.name: each for each in listed}
    for name in project.requests:
        if name in in_wsl:
            rows[name] = replace(rows[name], state="not-installed", prefix=Path(SHARE))
    for row in _list_in_wsl(reporter):
        if row["name"] in in_wsl:
            rows[row["name"]] = replace(Listed(**row), prefix=Path(row["prefix"]))
    return list(rows.values())


def _list_in_wsl(reporter: Reporter, *options: str) -> list[dict[str, Any]]:
    """Return the JSON rows that `list` gives inside WSL2 with these `options`, such as "--all".

    It is [] outside Windows, without our distribution, or with a warning if that doesn't start.
    """
    answer = ask(["list", *options], reporter)
    return answer["environments"] if answer else []


def _listed(project: Project, name: str) -> Listed:
    """Return the row for an environment that provision.toml names."""
    request = project.requests[name]
    tensorflow = request.tensorflow
    try:
        stored = read_environment(project, name)
        if not stored.lock:
            lock_state = "missing"
        elif stored.is_locked:
            lock_state = "current"
            tensorflow = stored.lock.tensorflow
        else:
            lock_state = "stale"
    except ProvisionError:
        lock_state = "damaged"

    is_for_elsewhere = bool(request.platforms) and this_platform() not in request.platforms
    return Listed(
        name=name,
        tensorflow=tensorflow,
        python=request.python,
        sources=request.sources,
        platforms=list(request.platforms),
        lock=lock_state,
        state="other-platform" if is_for_elsewhere else Status(project, name).verdict,
        prefix=project.prefix(name),
    )


def _listed_orphan(project: Project, name: str, state: State) -> Listed:
    """Return the row for an installed environment that provision.toml doesn't name."""
    return Listed(
        name=name,
        tensorflow=state.tensorflow,
        python=state.python,
        sources={state.platform: state.source} if state.complete else {},
        platforms=[state.platform] if state.complete else [],
        lock="missing",
        state="orphaned",
        prefix=project.prefix(name),
    )


@dataclass(frozen=True)
class Found:
    """An environment of any project, as `list --all` shows it. The fields are its keys in JSON."""

    name: str
    tensorflow: str
    python: str
    project: Path | None  # None: `run` or `convert` made it, in the cache
    prefix: Path
    size_bytes: int
    own_bytes: int  # what it shares with no other environment and not with the cache


def list_all(reporter: Reporter) -> list[Found]:
    """Return each complete environment that the user has made on this machine, WSL2 included.

    They are those in the user's record and in the current project, with those that `run` and
    `convert` keep in the cache.
    """
    found = []
    for prefix, state in all_environments(Project.find()).items():
        size = disk_use(prefix)
        found.append(
            Found(
                name=state.name,
                tensorflow=state.tensorflow,
                python=state.python,
                project=None if is_in_cache(prefix) else Path(state.project),
                prefix=prefix,
                size_bytes=size.total,
                own_bytes=size.own,
            )
        )

    for row in _list_in_wsl(reporter, "--all"):
        project = Path(row["project"]) if row["project"] else None
        found.append(replace(Found(**row), project=project, prefix=Path(row["prefix"])))
    return found
