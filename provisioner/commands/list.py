"""`list`: the project's environments."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from provisioner.environment.inventory import all_environments
from provisioner.environment.locked import read_environment
from provisioner.environment.orphans import orphans
from provisioner.environment.status import Status
from provisioner.errors import ProvisionError
from provisioner.project.project import Project
from provisioner.reporting import Reporter
from provisioner.system.cache import is_in_cache
from provisioner.system.disk_use import disk_use
from provisioner.system.prefix import this_platform
from provisioner.system.wsl import SHARE
from provisioner.workflow.workspace import opened
from provisioner.wsl.forwarding import ask


@dataclass(frozen=True)
class Listed:
    name: str
    tensorflow: str
    python: str
    sources: dict[str, str]
    platforms: list[str]
    lock: str  # current, stale, missing or damaged
    state: str  # a verdict of `Status`, other-platform or orphaned
    prefix: Path


def list_environments(reporter: Reporter) -> list[Listed]:
    project = opened(reporter, wait=False)
    listed = [_listed(project, name) for name in project.requests] + [
        Listed(
            name,
            state.tensorflow,
            state.python,
            {state.platform: state.source} if state.complete else {},
            [state.platform] if state.complete else [],
            "missing",
            "orphaned",
            project.prefix(name),
        )
        for name, state in orphans(project).items()
    ]
    return _with_those_in_wsl(listed, project, reporter) if sys.platform == "win32" else listed


def _with_those_in_wsl(listed: list[Listed], project: Project, reporter: Reporter) -> list[Listed]:
    """Only the Linux side can judge them."""
    if not (names := {name for name in project.local_names if project.local(name).wsl}):
        return listed
    rows = {each.name: each for each in listed}
    for name in names & project.requests.keys():
        rows[name] = replace(rows[name], state="not-installed", prefix=Path(SHARE))
    for row in _in_wsl(reporter):
        if row["name"] in names:
            rows[row["name"]] = replace(Listed(**row), prefix=Path(row["prefix"]))
    return list(rows.values())


def _in_wsl(reporter: Reporter, *options: str) -> list[dict[str, Any]]:
    answer = ask(["list", *options], reporter)
    return answer["environments"] if answer else []


def _listed(project: Project, name: str) -> Listed:
    request = project.requests[name]
    try:
        lock = (stored := read_environment(project, name)).lock
        lock_state = "missing" if not lock else "current" if stored.is_locked else "stale"
    except ProvisionError:
        lock, lock_state = None, "damaged"
    elsewhere = bool(request.platforms) and this_platform() not in request.platforms
    return Listed(
        name,
        lock.tensorflow if lock and lock_state == "current" else request.tensorflow,
        request.python,
        request.sources,
        list(request.platforms),
        lock_state,
        "other-platform" if elsewhere else Status(project, name).verdict,
        project.prefix(name),
    )


@dataclass(frozen=True)
class Found:
    name: str
    tensorflow: str
    python: str
    project: Path | None  # None: `run` made it, in the cache
    prefix: Path
    size_bytes: int
    own_bytes: int  # what it shares with no other environment and not with the cache


def list_all(reporter: Reporter) -> list[Found]:
    found = [
        Found(
            state.name,
            state.tensorflow,
            state.python,
            None if is_in_cache(prefix) else Path(state.project),
            prefix,
            *disk_use(prefix)[:2],
        )
        for prefix, state in all_environments(Project.find()).items()
    ]
    for row in _in_wsl(reporter, "--all"):
        project = Path(row["project"]) if row["project"] else None
        found.append(replace(Found(**row), project=project, prefix=Path(row["prefix"])))
    return found
