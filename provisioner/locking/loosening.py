"""Pins that conflict: the fewest are loosened, each by the least."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from provisioner.catalog import companions
from provisioner.catalog.platforms import platforms
from provisioner.errors import ProvisionError
from provisioner.locking.pypi_conflicts import Clash
from provisioner.locking.pypi_side import NEWER_GLIBC, PypiResolver
from provisioner.locking.pypi_versions import NoWheel
from provisioner.planning.plan import Plan
from provisioner.project.request import Request
from provisioner.project.requirements import Requirement

MOST_LOOSENED = 30
# By package, the versions in place of its own: "" for any, and None to leave it out.
Changes = Mapping[str, str | None]


class Loosened(NamedTuple):
    """A requirement that had to change for the rest to resolve."""

    old: Requirement
    versions: str | None  # those that it gets instead, such as "==1.2"; None if it was left out
    clash: str  # why, as a clause

    @property
    def new(self) -> Requirement | None:
        """The requirement that takes the old one's place, or None if it was left out."""
        return _with_versions(self.old, self.versions)


class _Trial(NamedTuple):
    """The outcome of resolving with some changes to the requirements."""

    versions: dict[str, list[Version]]  # by package, one for each platform that has it
    blamed: Collection[str] = ()  # the packages that the failure turns on
    clash: str = ""  # why it failed; empty if it succeeded
    is_missing: bool = False  # it failed because the index lacks a package altogether


class Loosener:
    """Searches for the least change that makes a plan's PyPI requirements resolve."""

    def __init__(self, plan: Plan, root: Path, offline: bool) -> None:
        """Prepare to loosen a plan's requirements. `root` is the project's folder."""
        self.plan = plan
        self.root = root
        self.offline = offline
        # Folders and addresses have no versions to change.
        self.asked = {r.name: r for r in plan.request.requirements if r.is_from_index}
        self.from_conda: set[str] = set()  # those with no wheel, which locking would ask conda for

    def fits(self) -> bool:
        """Whether the PyPI requirements resolve as they are, and none of them needs a compiler.

        It is False too if the index can't be reached. conda's side isn't solved.
        """
        return not self._try({}).clash

    def loosen(self, movable: Collection[str], droppable: Collection[str]) -> list[Loosened] | None:
        """Return changes that make the requirements resolve, none of which could be undone alone.

        The packages in `movable` may get another version. Those that are in `droppable` too may be
        left out. The list is empty if the requirements resolve as they are. Return None if no
        changes are found, if they grow past `MOST_LOOSENED`, or if the index can't be reached.
        """
        changes: dict[str, str | None] = {}
        clashes: dict[str, str] = {}  # by package, why it was changed

        # Loosen what each failure blames, until they resolve.
        trial = self._try(changes)
        while trial.clash:
            more = self._next_changes(trial, changes, movable, droppable)
            if not more or len(changes) > MOST_LOOSENED:
                return None
            changes |= more
            clashes |= dict.fromkeys(more, trial.clash)
            trial = self._try(changes)

        # Undo each change that isn't needed. uv mostly names a package before what it needs, so
        # this order tends to let the project's tools keep their versions.
        if len(changes) > 1:
            for name in sorted(changes, key=lambda name: name in droppable):
                fewer = {other: change for other, change in changes.items() if other != name}
                without_it = self._try(fewer)
                if without_it.clash:
                    clashes[name] = without_it.clash
                else:
                    changes, trial = fewer, without_it

        # Pin again what was unpinned, as near as possible to what was asked for.
        for name in list(changes):
            if changes[name] == "" and name in trial.versions:
                changes[name] = f"=={self._nearest(name, trial.versions[name], changes)}"
        return [Loosened(self.asked[name], new, clashes[name]) for name, new in changes.items()]

    def _next_changes(
        self, trial: _Trial, changes: Changes, movable: Collection[str], droppable: Collection[str]
    ) -> dict[str, str | None]:
        """Return what to add to `changes` after a failed trial, or {} if nothing is left to try.

        The `movable` packages that it blames are unpinned (""). If they all are already, the
        `droppable` ones among them are left out (None).
        """
        blamed = [name for name in trial.blamed if name in self.asked and name in movable]
        pinned = [name for name in blamed if name not in changes and self._versions(name)]
        if trial.is_missing:
            # A package that the index lacks is no conflict of versions, and its error says more.
            pinned = [name for name in pinned if name in droppable]
        if pinned:
            return dict.fromkeys(pinned, "")

        left_out = {name for name, versions in changes.items() if versions is None}
        return {name: None for name in blamed if name in droppable and name not in left_out}

    def _versions(self, name: str) -> SpecifierSet:
        """Return the versions that the request asks of a package; an empty set allows any."""
        parsed = self.asked[name].parsed
        return parsed.specifier if parsed else SpecifierSet()

    def _nearest(self, name: str, possible: list[Version], changes: Changes) -> Version:
        """Return the version of a package that fits and lies nearest to those that were asked for.

        `possible` are the newest that fit, one for each platform, under `changes`. If those are too
        old, nothing is nearer. Otherwise it resolves again, for the oldest from the asked ones up.
        """
        bounds = [Version(clause.version.removesuffix(".*")) for clause in self._versions(name)]
        if min(possible) < min(bounds):
            return min(possible)
        trial = self._try({**changes, name: f">={min(bounds)}"}, oldest=name)
        return max(trial.versions.get(name, possible))

    def _try(self, changes: Changes, oldest: str = "") -> _Trial:
        """Resolve the PyPI side of every platform with these changes, and return the outcome.

        The package named `oldest` gets its oldest version that fits. It counts as a failure if one
        of the request's own packages would need a compiler. Any other `ProvisionError`, such as the
        network's, is a failure that blames no package. A package with no wheel that conda may have
        is left out from then on, without asking conda.
        """
        plan = replace(self.plan, request=_applied(self.plan.request, changes))
        python = f"{plan.request.python}.99"  # stands for the last patch
        versions: dict[str, list[Version]] = {}
        for target in plan.targets.values():
            glibc = NEWER_GLIBC if platforms()[target.platform].has_glibc else ""
            resolver = PypiResolver(plan, target, self.root, python, glibc, offline=self.offline)
            resolver.leave_out(self.from_conda, never_built=companions.NEVER_BUILT)
            try:
                packages = resolver.resolve({}, oldest=[oldest] if oldest else [])
            except NoWheel as lacking:
                self.from_conda.add(lacking.name)
                return self._try(changes, oldest)
            except Clash as clash:
                is_missing = clash.code == "package-unavailable"
                return _Trial({}, clash.names, clash.summary, is_missing)
            except ProvisionError as error:
                return _Trial({}, clash=error.message)

            compiled = [name for name in resolver.needs_compiler if name in self.asked]
            if compiled:
                return _Trial({}, compiled, f"it has no wheel for Python {plan.request.python}")
            for package in packages:
                if not package.direct:
                    versions.setdefault(package.name, []).append(Version(package.version))
        return _Trial(versions)


def with_loosened(request: Request, found: list[Loosened]) -> Request:
    """Return the request with the changes that `Loosener.loosen` found.

    If the request installs a folder, each changed requirement becomes an override too.
    """
    return _applied(request, {each.old.name: each.versions for each in found})


def _applied(request: Request, changes: Changes) -> Request:
    """Return the request with other versions for some requirements, and without those at None."""
    lines = (
        _with_versions(each, changes[each.name]) if each.name in changes else each
        for each in request.requirements
    )
    requirements = tuple(dict.fromkeys(line for line in lines if line))

    # An installed folder states its own pins again, and only an override wins over those.
    overrides = list(request.overrides)
    if any(each.folder for each in requirements):
        overrides += [each for each in requirements if each.name in changes]
    return replace(request, requirements=requirements, overrides=tuple(overrides))


def _with_versions(requirement: Requirement, versions: str | None) -> Requirement | None:
    """Return the requirement with other versions, or None, to leave it out, if they are None."""
    return None if versions is None else requirement.with_versions(versions)
