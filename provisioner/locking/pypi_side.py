"""Resolving one platform's PyPI packages."""

import datetime
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from urllib.parse import unquote

from provisioner.catalog import companions
from provisioner.catalog.builds import DISTRIBUTIONS
from provisioner.engines import uv_resolving
from provisioner.engines.uv import Interpreter
from provisioner.engines.uv_failures import UvFailure
from provisioner.engines.uv_resolving import NO_DATE, Resolution, name_of
from provisioner.errors import PackageError, ProvisionError
from provisioner.locking.model import Package
from provisioner.locking.pylock import is_compiled, package_from
from provisioner.locking.pypi_versions import VersionChooser
from provisioner.locking.staleness import floors_for
from provisioner.planning.conflicts import CapCrossed
from provisioner.planning.plan import Plan, Target
from provisioner.problems import Command, Edit, Fix, Manual, Problem, adding
from provisioner.project.project import Project
from provisioner.project.requirements import Requirement, as_local_line

# What the packages that users add are tried with if they have nothing for an older system.
NEWER_GLIBC = "2.28"
_MOST_FACTS = 4
_EXACT = re.compile(r"==[^,*]+")
_OLDEST_PYTHON = "3.6"
_BUILD_WITHOUT_COMPILER = {"tornado", "wrapt"}


class Clash(PackageError):
    """The requirements can't be met together."""

    def __init__(self, error: ProvisionError, failure: UvFailure) -> None:
        super().__init__(error.code, error.message, *error.fixes)
        self.package, self.version = failure.package, failure.version
        self.names = uv_resolving.names_in(failure)
        self.turns_on_files = uv_resolving.turns_on_files(failure)
        unbuilt = [f"{failure.unbuilt} has no wheel, and doesn't build"] if failure.unbuilt else []
        missing = [f"the index has no {failure.missing}"] if failure.missing else []
        facts = unbuilt + missing + uv_resolving.clashes_in(failure)
        self.summary = ", and ".join(facts[:2]) or "it conflicts with the other requirements"


class PypiResolver:
    def __init__(
        self,
        plan: Plan,
        target: Target,
        root: Path,
        python: str,
        glibc: str,
        commits: dict[str, Package] | None = None,
        offline: bool = False,
    ) -> None:
        self.plan, self.target, self.root, self.offline = plan, target, root, offline
        self.python, self.commits = python, commits or {}
        self.interpreter = Interpreter(target.platform, python, glibc)
        version = target.build.version or plan.tensorflow
        self.ours = [Requirement(f"{target.distribution}=={version}"), *target.stack_requirements]
        self.needs_compiler: list[str] = []
        self.warnings: list[Problem] = []
        self._came_out: dict[str, datetime.date] = {}  # each package's version, where known
        self.leave_out(())

    def leave_out(
        self,
        from_conda: Collection[str],
        *,
        built: Collection[str] = (),
        never_built: Collection[str] = (),
    ) -> None:
        """`built` are the packages that conda was asked for in vain."""
        self._from_conda = set(from_conda)
        self._wheels_only = {*never_built, *companions.COMPILED_IN_CONDA} - set(built)
        self._wheels_only |= companions.NEVER_BUILT if self.plan.request.as_of else set()

    def resolve(self, preferences: dict[str, str], oldest: Collection[str] = ()) -> list[Package]:
        """`preferences` maps a name to the requirement line that is kept if it can be."""
        chooser = VersionChooser(self._problem(), self.plan.release.minor, self._index_has_dates)
        packages = self._packages(chooser, preferences, oldest)
        if floors := self._floors(packages, preferences, oldest):
            chooser.advise(floors)
            packages = self._packages(chooser, preferences, oldest)
        newer, tried = chooser.newer, set[str]()
        # uv takes the newest version even where that means compiling and an older has a wheel.
        while untried := [name for name in self._compiled_sources(packages) if name not in tried]:
            for name in untried:
                tried.add(name)
                chooser.wheels_only.add(name)
                try:
                    packages, newer = self._packages(chooser, preferences, oldest), chooser.newer
                except Clash:
                    chooser.wheels_only.remove(name)
                    self.needs_compiler.append(name)
        self._report_date(newer, is_dated=bool(chooser.problem.as_of))
        return packages

    def _floors(
        self, packages: list[Package], preferences: dict[str, str], oldest: Collection[str]
    ) -> list[str]:
        """A version that is locked already stays."""
        request = self.plan.request
        if not request.as_of or self.offline:
            return []
        new = (p for p in packages if preferences.get(p.name) != f"{p.name}=={p.version}")
        dated = (p for p in new if p.name in self._came_out and p.name not in oldest)
        chosen = {p.name: (p.version, self._came_out[p.name]) for p in dated if not p.direct}
        unpinned = (each for each in request.requirements if not _is_pinned(each))
        return floors_for(unpinned, chosen, request.as_of)

    def _report_date(self, newer: dict[str, str], *, is_dated: bool) -> None:
        if (as_of := self.plan.request.as_of) and not is_dated:
            message = f"The package index gives no dates, so versions newer than {as_of} are taken."
            self.warnings.append(Problem("date-ignored", message))
        if newer:
            versions = ", ".join(f"{name} {version}" for name, version in newer.items())
            message = (
                f"Nothing as old as {as_of} fits, so the oldest that does is taken: {versions}."
            )
            self.warnings.append(Problem("newer-than-date", message))

    def _packages(
        self, chooser: VersionChooser, preferences: dict[str, str], oldest: Collection[str]
    ) -> list[Package]:
        try:
            needed_by = chooser.choose(preferences.values(), oldest)
        except UvFailure as failure:
            if failure.code not in ("unsolvable", "build-failed"):
                raise
            error = self._conflict(failure, chooser) if failure.code == "unsolvable" else failure
            raise Clash(error, failure) from failure
        packages = self._files([*needed_by])
        parents_of = {_pinned_name(pin, packages): parents for pin, parents in needed_by.items()}
        # A dependency on `tensorflow` held others to our version; the chosen distribution meets it.
        if self.target.distribution != "tensorflow":
            parents_of[self.target.distribution] += parents_of.pop("tensorflow", [])
        return [
            replace(
                package,
                dependencies={n: "*" for n in parents_of if name in parents_of[n]},
                requested=self._git_requirement(package),
            )
            for name, package in packages.items()
            if name in parents_of
        ]

    def _problem(self) -> Resolution:
        request, own = self.plan.request, self._from_own_index
        ours = [f"{r.name} @ {own[r.name].url}" if r.name in own else r for r in self.ours]
        asked = [*request.requirements, *request.overrides]
        pinned = list(filter(_is_pinned, asked))
        dates = {n: max(str(d), request.as_of) for n, d in companions.EARLIEST_DATES.items()}
        # NVIDIA's wheels are younger than many releases that they serve.
        dates |= {requirement.name: NO_DATE for requirement in (*self.ours, *pinned)}
        others = DISTRIBUTIONS - {self.target.distribution, "tensorflow"}
        theirs = [self._line(r) for r in request.requirements if r.name not in self._from_conda]
        return Resolution(
            ours + theirs,
            self.interpreter,
            constraints=[*map(str, self.target.caps), f"tensorflow=={self.plan.tensorflow}"],
            overrides=request.overrides,
            excluded={*others, *self._from_conda, *self.target.build.without},
            wheels_only=self._wheels_only,
            as_of=request.as_of,
            dates=dates | {"tensorflow": NO_DATE},
            offline=self.offline,
        )

    def _index_has_dates(self) -> bool:
        pins = [f"tensorflow=={self.plan.tensorflow}"] if self.target.build.index else self.ours[:1]
        entries = uv_resolving.pylock_entries(pins, self.interpreter, offline=self.offline)
        return any("upload-time" in wheel for entry in entries for wheel in entry.get("wheels", []))

    @cached_property
    def _from_own_index(self) -> dict[str, Package]:
        """The build's distribution, if it has its own index. Nothing else comes from there."""
        build = self.target.build
        mirror = os.environ.get(f"PROVISION_{build.name.upper()}_INDEX")
        index = build.index and (mirror or build.index)
        entries = uv_resolving.pylock_entries(
            self.ours[:1] if index else [], self.interpreter, index=index, offline=self.offline
        )
        return {e["name"]: replace(package_from(e, self.root), direct=True) for e in entries}

    def _git_requirement(self, package: Package) -> str:
        repository, _, fragment = package.url.partition("#")
        repository = repository.rpartition("@")[0]
        asked = (
            text
            for text in self.plan.request.requirements
            if package.url.startswith("git+") and "git+" in text
            if text.name == package.name or (text.startswith(repository) and fragment in text)
        )
        return next(asked, "")

    def _line(self, requirement: Requirement) -> str:
        if locked := self.commits.get(requirement):
            return re.sub(r"git\+\S+", lambda _: locked.url, requirement, count=1)
        if not requirement.folder:
            return requirement
        path, extras, editable = requirement.folder, requirement.extras, requirement.editable
        if not (self.root / path).exists():
            message = f"The requirement {requirement!r} doesn't exist in {self.root}."
            remove = Fix("Leave it out", Command("remove", (path,)))
            is_stored = any(
                requirement in r.requirements for r in Project(self.root).requests.values()
            )
            removing = [remove] if is_stored else []
            raise ProvisionError("requirement-invalid", message, "Correct its path.", *removing)
        return as_local_line((self.root / path).resolve().as_uri() + extras, editable)

    def _files(self, pins: list[str]) -> dict[str, Package]:
        usual = [pin for pin in pins if name_of(pin) not in self._from_own_index]
        entries = uv_resolving.entries_just_resolved(usual, self.interpreter, offline=self.offline)
        for entry in entries:
            files = [*entry.get("wheels", []), entry.get("sdist", {})]
            if times := [file["upload-time"] for file in files if "upload-time" in file]:
                self._came_out[entry["name"]] = min(times).date()
        return {e["name"]: package_from(e, self.root) for e in entries} | self._from_own_index

    def _compiled_sources(self, packages: list[Package]) -> list[str]:
        """The packages with no wheel here, whose wheels elsewhere show that they hold C code."""
        lines = [
            f"{package.name}=={package.version}"
            for package in packages
            if not (package.direct or package.url.endswith(".whl"))
            and package.name not in _BUILD_WITHOUT_COMPILER
        ]
        ask = partial(uv_resolving.entries_just_resolved, offline=self.offline)
        entries = ask(lines, Interpreter("", self.python))
        # uv lists no wheel for a Python older than the one that it is given.
        wheelless = [entry for entry in entries if not entry.get("wheels")]
        if self.plan.request.adds_packages:
            for entry in wheelless:
                with suppress(UvFailure):
                    line = f"{entry['name']}=={entry['version']}"
                    entries += ask([line], Interpreter("", _OLDEST_PYTHON))
        return [entry["name"] for entry in entries if is_compiled(entry)]

    def _conflict(self, failure: UvFailure, chooser: VersionChooser) -> ProvisionError:
        request = self.plan.request
        named = uv_resolving.names_in(failure)
        blamed = ", ".join(each for each in request.requirements if each.name in named)
        asked = blamed or ", ".join(request.requirements)
        for cap in self.target.caps:
            if failure.mentions(cap.package):
                with suppress(UvFailure):
                    others = [c for c in chooser.problem.constraints if c != str(cap)]
                    chooser.compile(constraints=others)
                    return CapCrossed(cap, self.plan.release, f"what {asked} needs")
        if failure.dependant:
            parent = name_of(failure.dependant)
            return ProvisionError(
                "package-unavailable",
                f"{failure.dependant} needs {failure.missing}, "
                "which the package index doesn't have.",
                Fix(f"Allow another version of {parent}", Manual(then=adding(parent))),
            )
        if missing := failure.missing:
            from_conda = Edit(add={"conda_requirements": (missing,)}, drop=(missing,))
            return ProvisionError(
                "package-unavailable",
                f"The package index has no package named {missing}.",
                Fix("Check its spelling. If it is a conda package", Manual(then=from_conda)),
            )
        together = f" together with {blamed}" if blamed else ""
        facts = uv_resolving.clashes_in(failure)[:_MOST_FACTS] or [failure.conflict[-300:]]
        return ProvisionError(
            "unsolvable",
            f"TensorFlow {self.plan.tensorflow} on Python {request.python} "
            f"({self.target.platform}) can't be installed{together}:\n"
            + "\n".join(f"  {fact}" for fact in facts),
            "Loosen or remove that requirement, or choose another --tf or --python.",
        )


def _is_pinned(requirement: Requirement) -> bool:
    return bool(requirement.parsed and _EXACT.fullmatch(str(requirement.parsed.specifier)))


def _pinned_name(pin: str, packages: dict[str, Package]) -> str:
    """uv writes a folder's line without its name."""
    name = name_of(pin)
    if name in packages and not pin.startswith(("-e", "file:")):
        return name
    location = unquote(pin.removeprefix("-e ")).rstrip("/")
    folders = {n: p.folder.lstrip("./") for n, p in packages.items() if p.folder}
    return max((n for n in folders if location.endswith(folders[n])), key=lambda n: len(folders[n]))
