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
from provisioner.locking.pypi_side import NEWER_GLIBC, Clash, PypiResolver
from provisioner.locking.pypi_versions import NoWheel
from provisioner.planning.plan import Plan
from provisioner.project.request import Request
from provisioner.project.requirements import Requirement

MOST_LOOSENED = 30
# By package, the versions in place of its own: "" for any, and None to leave it out.
Changes = Mapping[str, str | None]


class Loosened(NamedTuple):
    old: Requirement
    versions: str | None  # None if it was left out
    clash: str

    @property
    def new(self) -> Requirement | None:
        return _with(self.old, self.versions)


class _Trial(NamedTuple):
    versions: dict[str, list[Version]]  # one for each platform that has the package
    blamed: Collection[str] = ()
    clash: str = ""  # empty if it succeeded
    is_missing: bool = False


class Loosener:
    def __init__(self, plan: Plan, root: Path, offline: bool) -> None:
        self.plan, self.root, self.offline = plan, root, offline
        self.asked = {r.name: r for r in plan.request.requirements if r.parsed and not r.parsed.url}
        self.from_conda: set[str] = set()

    def fits(self) -> bool:
        """Whether the requirements resolve as they are."""
        return not self._try({}).clash

    def loosen(self, movable: Collection[str], droppable: Collection[str]) -> list[Loosened] | None:
        """None if changing those requirements doesn't help."""
        changes: dict[str, str | None] = {}
        clashes: dict[str, str] = {}
        while (trial := self._try(changes)).clash:
            blamed = [name for name in trial.blamed if name in self.asked and name in movable]
            pinned = [name for name in blamed if name not in changes and self._versions(name)]
            # A package that the index lacks is no conflict of versions, and its error says more.
            pinned = [name for name in pinned if not trial.is_missing or name in droppable]
            dropped = [n for n in blamed if n in droppable and changes.get(n, "") is not None]
            if not (pinned or dropped) or len(changes) > MOST_LOOSENED:
                return None
            changes |= dict.fromkeys(pinned, "") or dict.fromkeys(dropped)
            clashes |= dict.fromkeys(pinned or dropped, trial.clash)
        # uv names a package before what it needs, so the project's tools keep their versions.
        if len(changes) > 1:
            for name in sorted(changes, key=lambda name: name in droppable):
                fewer = {other: change for other, change in changes.items() if other != name}
                if (again := self._try(fewer)).clash:
                    clashes[name] = again.clash
                else:
                    changes, trial = fewer, again
        for name in [name for name in changes if changes[name] == "" and name in trial.versions]:
            changes[name] = f"=={self._nearest(name, trial.versions[name], changes)}"
        return [Loosened(self.asked[n], c, clashes[n]) for n, c in changes.items()]

    def _versions(self, name: str) -> SpecifierSet:
        parsed = self.asked[name].parsed
        return parsed.specifier if parsed else SpecifierSet()

    def _nearest(self, name: str, possible: list[Version], changes: Changes) -> Version:
        """The version that fits and lies nearest to those that were asked for."""
        bounds = [Version(clause.version.removesuffix(".*")) for clause in self._versions(name)]
        if min(possible) < min(bounds):
            return min(possible)
        trial = self._try({**changes, name: f">={min(bounds)}"}, oldest=name)
        return max(trial.versions.get(name, possible))

    def _try(self, changes: Changes, oldest: str = "") -> _Trial:
        plan = replace(self.plan, request=_applied(self.plan.request, changes))
        versions: dict[str, list[Version]] = {}
        for target in plan.targets.values():
            glibc = NEWER_GLIBC if platforms()[target.platform].has_glibc else ""
            python = f"{plan.request.python}.99"
            resolver = PypiResolver(plan, target, self.root, python, glibc, offline=self.offline)
            resolver.leave_out(self.from_conda, never_built=companions.NEVER_BUILT)
            try:
                packages = resolver.resolve({}, oldest=[oldest] if oldest else [])
            except NoWheel as lacking:
                self.from_conda.add(lacking.name)
                return self._try(changes, oldest)
            except Clash as clash:
                return _Trial({}, clash.names, clash.summary, clash.code == "package-unavailable")
            except ProvisionError as error:
                return _Trial({}, (), error.message)
            if compiled := [name for name in resolver.needs_compiler if name in self.asked]:
                return _Trial({}, compiled, f"it has no wheel for Python {plan.request.python}")
            for package in (package for package in packages if not package.direct):
                versions.setdefault(package.name, []).append(Version(package.version))
        return _Trial(versions)


def changed(request: Request, found: list[Loosened]) -> Request:
    return _applied(request, {each.old.name: each.versions for each in found})


def _applied(request: Request, changes: Changes) -> Request:
    lines = (_with(r, changes[r.name]) if r.name in changes else r for r in request.requirements)
    requirements = tuple(dict.fromkeys(filter(None, lines)))
    # An installed folder states its own pins again, and only an override wins over those.
    repeated = any(each.folder for each in requirements)
    overrides = [each for each in requirements if repeated and each.name in changes]
    return replace(request, requirements=requirements, overrides=(*request.overrides, *overrides))


def _with(requirement: Requirement, versions: str | None) -> Requirement | None:
    return None if versions is None else requirement.with_versions(versions)
