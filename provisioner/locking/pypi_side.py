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
from provisioner.errors import ProvisionError
from provisioner.locking.local_sources import LocalSources
from provisioner.locking.model import Package
from provisioner.locking.pylock import is_compiled, package_from, remember_files, upload_times
from provisioner.locking.pypi_conflicts import Clash, explain_conflict
from provisioner.locking.pypi_versions import VersionChooser
from provisioner.locking.staleness import floors_for
from provisioner.planning.plan import Plan, Target
from provisioner.problems import Command, Fix, Problem
from provisioner.project.project import Project
from provisioner.project.requirements import Requirement, as_local_line

# The glibc to try if a package that the user adds has no files for an older system.
NEWER_GLIBC = "2.28"
_GIT_URL = re.compile(r"git\+\S+")
_SUBDIRECTORY = re.compile(r"(?:^|&)subdirectory=([^&]*)")  # among the options in a URL's fragment
_OLDEST_PYTHON = "3.6"
# Their C code is optional.
_BUILD_WITHOUT_COMPILER = {"tornado", "wrapt"}


class PypiResolver:
    """Resolves one target's PyPI packages with uv.

    After `resolve`, `needs_compiler` names those that hold C code and have no wheel, and
    `warnings` holds what the user should know.
    """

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
        """Prepare to resolve for a full version of `python` and a `glibc`, "" where there is none.

        `root` is the project's folder. `commits` maps a git requirement to its locked entry,
        whose commit is kept.
        """
        self.plan = plan
        self.target = target
        self.root = root
        self.python = python
        self.commits = commits or {}
        self.offline = offline
        self.interpreter = Interpreter(target.platform, python, glibc)

        version = target.build.version or plan.tensorflow
        self.tensorflow = Requirement(f"{target.distribution}=={version}")
        self.ours = [self.tensorflow, *target.stack_requirements]  # as against the user's

        self.needs_compiler: list[str] = []
        self.warnings: list[Problem] = []
        self._came_out: dict[str, datetime.date] = {}  # the day of each chosen version, if known
        self.leave_out(())

    def leave_out(
        self,
        from_conda: Collection[str],
        *,
        built: Collection[str] = (),
        never_built: Collection[str] = (),
    ) -> None:
        """Set which packages conda supplies instead, and which may be taken only as wheels.

        Those in `never_built` need a wheel. So do the compiled ones that conda may have, except
        those in `built`, which conda was asked for in vain. With a date, so do those that the
        catalog never builds. Each call replaces the one before.
        """
        self._from_conda = set(from_conda)
        self._wheels_only = {*never_built, *companions.COMPILED_IN_CONDA} - set(built)
        if self.plan.request.as_of:
            self._wheels_only |= companions.NEVER_BUILT

    def resolve(self, preferences: dict[str, str], oldest: Collection[str] = ()) -> list[Package]:
        """Return the packages that meet the target and the request. Raise `Clash` if none do.

        `preferences` maps a name to the requirement line that is kept if it can be. The packages in
        `oldest` get their oldest version that fits. `NoWheel` asks the caller to try conda. An
        older version is taken where that saves compiling, and a later one where the chosen one was
        long stale at the request's date. A failure of the network is raised as uv's.
        """
        chooser = VersionChooser(self._problem(), self.plan.release.minor, self._index_has_dates)
        packages = self._packages(chooser, preferences, oldest)
        if floors := self._floors(packages, preferences, oldest):
            chooser.advise(floors)
            packages = self._packages(chooser, preferences, oldest)
        newer_than_date = chooser.newer

        # uv takes the newest version even where that means compiling and an older has a wheel.
        tried: set[str] = set()
        while True:
            untried = [name for name in self._compiled_sources(packages) if name not in tried]
            if not untried:
                break
            for name in untried:
                tried.add(name)
                chooser.wheels_only.add(name)
                try:
                    packages = self._packages(chooser, preferences, oldest)
                    newer_than_date = chooser.newer
                except Clash:
                    chooser.wheels_only.remove(name)
                    self.needs_compiler.append(name)

        self.warnings += self._local_sources.warnings
        self._warn_about_date(newer_than_date, is_dated=bool(chooser.problem.as_of))
        return packages

    def _floors(
        self, packages: list[Package], preferences: dict[str, str], oldest: Collection[str]
    ) -> list[str]:
        """Return `name>=version` for each requirement that got a version long stale at the date.

        A version that is pinned, is locked already (in `preferences`) or was meant to be the
        `oldest` stays.
        """
        request = self.plan.request
        if not request.as_of or self.offline:
            return []

        chosen = {}
        for package in packages:
            name = package.name
            is_locked = preferences.get(name) == f"{name}=={package.version}"
            if name in self._came_out and not (is_locked or package.direct or name in oldest):
                chosen[name] = (package.version, self._came_out[name])
        unpinned = (each for each in request.requirements if not each.is_exact)
        return floors_for(unpinned, chosen, request.as_of)

    def _warn_about_date(self, newer: dict[str, str], *, is_dated: bool) -> None:
        """Add to `warnings` where the request's date wasn't kept to.

        `newer` has the versions, by name, that had to be newer than the date. `is_dated` is False
        if the index gives no dates, so that none could be applied.
        """
        as_of = self.plan.request.as_of
        if as_of and not is_dated:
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
        """Have `chooser` pick the versions once, and return each with its file and dependencies.

        The other arguments are those of `resolve`. Raise `Clash` if the requirements can't be met.
        Where TensorFlow's distribution has another name, it takes the place of `tensorflow`.
        """
        try:
            needed_by = chooser.choose(preferences.values(), oldest)
        except UvFailure as failure:
            if failure.code == "build-failed":
                raise Clash(failure, failure) from failure
            if failure.code == "unsolvable":
                error = explain_conflict(failure, chooser, self.plan, self.target)
                raise Clash(error, failure) from failure
            raise

        packages = self._files(list(needed_by))
        parents_of = {_pinned_name(pin, packages): parents for pin, parents in needed_by.items()}
        # A dependency on `tensorflow` held others to our version; the chosen distribution meets it.
        if self.target.distribution != "tensorflow":
            parents_of[self.target.distribution] += parents_of.pop("tensorflow", [])

        resolved = []
        for name, package in packages.items():
            if name in parents_of:
                needs = {child: "*" for child, parents in parents_of.items() if name in parents}
                requested = self._git_requirement(package)
                resolved.append(replace(package, dependencies=needs, requested=requested))
        return resolved

    def _problem(self) -> Resolution:
        """Return all that uv is to be told: our requirements, the user's, the caps and dates."""
        request = self.plan.request
        own_index = self._from_own_index
        ours = [
            f"{each.name} @ {own_index[each.name].url}" if each.name in own_index else each
            for each in self.ours
        ]
        theirs = [self._line(r) for r in request.requirements if r.name not in self._from_conda]
        # As constraints, they say where a package comes from without asking for it.
        places = map(self._line, self._local_sources.places)

        dates = {
            name: max(str(earliest), request.as_of)
            for name, earliest in companions.EARLIEST_DATES.items()
        }
        # Exact pins have no date, nor do ours: NVIDIA's wheels are younger than many releases.
        dates |= {requirement.name: NO_DATE for requirement in self.ours}
        dates |= dict.fromkeys(sorted(request.pinned_exactly), NO_DATE)
        dates["tensorflow"] = NO_DATE

        other_tensorflows = DISTRIBUTIONS - {self.target.distribution, "tensorflow"}
        return Resolution(
            ours + theirs,
            self.interpreter,
            constraints=[
                *map(str, self.target.caps),
                f"tensorflow=={self.plan.tensorflow}",
                *places,
            ],
            overrides=request.overrides,
            excluded={*other_tensorflows, *self._from_conda, *self.target.build.without},
            wheels_only=self._wheels_only,
            as_of=request.as_of,
            dates=dates,
            offline=self.offline,
        )

    @cached_property
    def _local_sources(self) -> LocalSources:
        """The places that the user's local packages give their dependencies."""
        return LocalSources(self.plan.request, self.root, self.target.platform, self.python)

    def _index_has_dates(self) -> bool:
        """Whether the user's index tells when files were uploaded, judging by TensorFlow's."""
        # A build with an index of its own isn't on the user's.
        pin = f"tensorflow=={self.plan.tensorflow}" if self.target.build.index else self.tensorflow
        entries = uv_resolving.pylock_entries([pin], self.interpreter, offline=self.offline)
        return any("upload-time" in wheel for entry in entries for wheel in entry.get("wheels", []))

    @cached_property
    def _from_own_index(self) -> dict[str, Package]:
        """TensorFlow's distribution by its name, if its build has an index of its own, or else {}.

        Nothing else comes from that index, so the package is locked by its address.
        """
        build = self.target.build
        if not build.index:
            return {}
        index = os.environ.get(f"PROVISION_{build.name.upper()}_INDEX") or build.index
        entries = uv_resolving.pylock_entries(
            [self.tensorflow], self.interpreter, index=index, offline=self.offline
        )
        return {e["name"]: replace(package_from(e, self.root), direct=True) for e in entries}

    def _git_requirement(self, package: Package) -> str:
        """Return the user's requirement that a package from git came from, or "" for any other."""
        asked = [*self.plan.request.requirements, *self._local_sources.places]
        return next((each for each in asked if _asks_for_repository_of(each, package)), "")

    def _line(self, requirement: Requirement) -> str:
        """Return a requirement as uv should get it: git at its locked commit, a folder as a URL.

        Raise if its folder doesn't exist.
        """
        locked = self.commits.get(requirement)
        # A stored lock may give a commit to a requirement whose address only starts the same.
        if locked and _asks_for_repository_of(requirement, locked):
            return _GIT_URL.sub(lambda _: locked.url, requirement, count=1) + requirement.extras
        if requirement.git_url:
            return requirement.git_url + requirement.extras  # uv sees extras only at the end
        if not requirement.folder:
            return requirement

        path = self.root / requirement.folder
        if not path.exists():
            raise self._missing_folder_error(requirement)
        return as_local_line(path.resolve().as_uri() + requirement.extras, requirement.editable)

    def _missing_folder_error(self, requirement: Requirement) -> ProvisionError:
        """Return the error for a requirement on a folder that isn't there."""
        fixes = [Fix("Correct its path.")]
        stored = Project(self.root).requests.values()
        if any(requirement in request.requirements for request in stored):
            fixes.append(Fix("Leave it out", Command("remove", (requirement.folder,))))
        message = f"The requirement {requirement!r} doesn't exist in {self.root}."
        return ProvisionError("requirement-invalid", message, *fixes)

    def _files(self, pins: list[str]) -> dict[str, Package]:
        """Return the package for each of uv's pins, by name, and note the day it came out."""
        usual = [pin for pin in pins if name_of(pin) not in self._from_own_index]
        entries = uv_resolving.entries_just_resolved(usual, self.interpreter, offline=self.offline)
        remember_files(entries)
        for entry in entries:
            if times := upload_times(entry):
                self._came_out[entry["name"]] = min(times).date()
        return {e["name"]: package_from(e, self.root) for e in entries} | self._from_own_index

    def _compiled_sources(self, packages: list[Package]) -> list[str]:
        """Return the names of those with no wheel here, whose wheels elsewhere hold C code."""
        sources = [p for p in packages if not (p.direct or p.is_wheel)]
        pins = [f"{p.name}=={p.version}" for p in sources if p.name not in _BUILD_WITHOUT_COMPILER]
        entries_for = partial(uv_resolving.entries_just_resolved, offline=self.offline)
        entries = entries_for(pins, Interpreter("", self.python))  # "" is every platform

        # uv lists no wheel for a Python older than the one that it is given.
        if self.plan.request.adds_packages:
            without_wheels = [entry for entry in entries if not entry.get("wheels")]
            for entry in without_wheels:
                with suppress(UvFailure):
                    pin = f"{entry['name']}=={entry['version']}"
                    entries += entries_for([pin], Interpreter("", _OLDEST_PYTHON))
        return [entry["name"] for entry in entries if is_compiled(entry)]


def _asks_for_repository_of(requirement: Requirement, package: Package) -> bool:
    """Whether a package is from git, and this requirement is the one that asks for it.

    `NAME @ git+URL` is told by its name, and a bare address by its repository and subdirectory.
    """
    git = package.git
    if not git or "git+" not in requirement:
        return False
    if requirement.parsed:
        return requirement.name == package.name

    address, _, fragment = requirement.git_url.partition("#")
    found = _SUBDIRECTORY.search(fragment)
    subdirectory = found[1] if found else ""
    repository = f"git+{git.repository}"
    is_same_repository = address == repository or address.startswith(f"{repository}@")
    return is_same_repository and subdirectory == git.subdirectory


def _pinned_name(pin: str, packages: dict[str, Package]) -> str:
    """Return the name of the package, among `packages`, that a line of uv's output is for.

    uv writes a folder's line without its name. That is the package whose folder matches the most
    of the line's end.
    """
    name = name_of(pin)
    if name in packages and not pin.startswith(("-e", "file:")):
        return name

    location = unquote(pin.removeprefix("-e ")).rstrip("/")
    folders = {name: p.folder.lstrip("./") for name, p in packages.items() if p.folder}
    matching = [name for name, folder in folders.items() if location.endswith(folder)]
    return max(matching, key=lambda name: len(folders[name]))
