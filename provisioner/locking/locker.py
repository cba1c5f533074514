"""Plan -> lock: conda first, then PyPI, until they agree on what they share."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from provisioner.catalog.companions import COMPILED_IN_CONDA
from provisioner.catalog.platforms import platforms
from provisioner.catalog.releases import minor_of
from provisioner.engines import uv_resolving
from provisioner.engines.channels import canonical_url
from provisioner.engines.uv import Interpreter
from provisioner.errors import ProvisionError, tolerating
from provisioner.locking.compiler import solve_compiler
from provisioner.locking.conda_side import CondaSolver, channel_names
from provisioner.locking.model import (
    Lock,
    LockOptions,
    Package,
    PlatformLock,
    python_distributions,
    request_digest,
)
from provisioner.locking.pypi_conflicts import Clash
from provisioner.locking.pypi_side import NEWER_GLIBC, PypiResolver
from provisioner.locking.pypi_versions import NoWheel
from provisioner.locking.starting_pins import starting_pins
from provisioner.planning.conflicts import named_requirements
from provisioner.planning.plan import BOOTSTRAP, Plan, Target
from provisioner.problems import Problem
from provisioner.project.requirements import CondaSpec, as_local_line

COMPILER_NEEDED = "compiler-needed"
# How many times conda and PyPI are each solved before their disagreement is an error.
_MOST_ROUNDS = 4
# The distributions that conda brings to every environment, unasked.
_BROUGHT_BY_PYTHON = (*BOOTSTRAP, "packaging")


class _Solved(NamedTuple):
    """One platform's packages, from conda and PyPI together."""

    packages: list[Package]
    needs_compiler: list[str]  # the names of those that hold C code and have no wheel
    warnings: list[Problem]


def make_lock(
    plan: Plan, root: Path, previous: Lock | None, options: LockOptions
) -> tuple[Lock, list[Problem]]:
    """Return the lock for a plan, and the warnings from solving it. `root` is the project's folder.

    A platform that is still current in `previous` is kept as it is, with no warnings, unless
    `options` upgrade something. The others are solved, starting from its pins if it is of the same
    release. A platform that the plan lacks is dropped.
    """
    locked = {}
    warnings: list[Problem] = []
    for platform, target in plan.targets.items():
        if previous and _can_stay(previous, platform, plan, root, options):
            locked[platform] = previous.platforms[platform]
        else:
            locker = _PlatformLocker(plan, target, root, previous, options)
            locked[platform] = locker.lock()
            warnings += locker.warnings

    # conda-lock takes a bare name or a URL, but no path relative to the project.
    channels = [canonical_url(c, root) if c.startswith(".") else c for c in channel_names(plan)]
    return Lock(plan.tensorflow, channels, locked), warnings


def _can_stay(previous: Lock, platform: str, plan: Plan, root: Path, options: LockOptions) -> bool:
    """Whether the previous lock's part for a platform serves the plan with no new solve."""
    old = previous.platforms.get(platform)
    if not old or any(package.has_changed(root) for package in old.packages):
        return False
    if options.upgrade or options.upgrade_packages:
        return False
    is_same_request = old.request_digest == request_digest(plan.request, platform)
    return is_same_request and previous.tensorflow == plan.tensorflow


class _PlatformLocker:
    """Solves one platform of a plan. After `lock`, `warnings` holds what the user should know."""

    def __init__(
        self, plan: Plan, target: Target, root: Path, previous: Lock | None, options: LockOptions
    ) -> None:
        """Work out the pins to start from, and read the conda channels."""
        self.plan = plan
        self.target = target
        self.root = root
        self.options = options
        self.warnings: list[Problem] = []

        # Another release starts afresh, from its own verified pins.
        if options.upgrade or (previous and minor_of(previous.tensorflow) != plan.release.minor):
            previous = None
        self.old = previous.platforms.get(target.platform) if previous else None
        self.pins = starting_pins(plan, target.platform, previous, options.upgrade_packages)

        self.glibc = ""  # the one to try first
        if platforms()[target.platform].has_glibc:
            self.glibc = self.old.glibc if self.old else plan.release.glibc

        self.from_conda: dict[str, CondaSpec] = {}  # PyPI's packages that have no wheel
        self.from_source: set[str] = set()  # those with no wheel that conda lacks too
        self.conda = CondaSolver(plan, target, root, self.pins.conda, options.offline)

    def lock(self) -> PlatformLock:
        """Solve the platform's packages and its compiler's, and return them as a lock."""
        self._reread_folders()
        glibc, solved = self._solve_for_oldest_glibc()
        self.warnings = [*solved.warnings, *self._wheel_warnings(solved.needs_compiler)]
        packages = [self._as_locked_before(package) for package in solved.packages]

        # What the environment has too is taken at its version, and so is fetched once.
        kept = [*(p for p in packages if p.manager == "conda"), *self.pins.compiler]
        compiler = solve_compiler(
            self.plan, self.target, self.root, kept, offline=self.options.offline
        )

        request, platform = self.plan.request, self.target.platform
        digest = request_digest(request, platform)
        build = request.builds.get(platform, "")
        return PlatformLock(platform, digest, self.target.source, glibc, packages, build, compiler)

    def _reread_folders(self) -> None:
        """Have uv read again what each required folder needs, unless it is as it was locked.

        uv caches what a folder needs, and misses a change to a file that its setup.py reads.
        """
        if self.options.offline:
            return
        locked = self.old.packages if self.old else []
        unchanged = {p.folder for p in locked if p.metadata and not p.has_changed(self.root)}
        python = Interpreter(self.target.platform, self.plan.request.python, self.glibc)

        # The lock also has the folders that other folders' sources lead to.
        is_editable = {p.folder: p.editable for p in locked}
        is_editable |= {each.folder: each.editable for each in self.plan.request.requirements}
        for path, editable in is_editable.items():
            if not path or path in unchanged:
                continue
            folder = self.root / path
            if folder.is_dir():
                line = as_local_line(folder.resolve().as_uri(), editable)
                uv_resolving.refresh_metadata(line, python)

    def _solve_for_oldest_glibc(self) -> tuple[str, _Solved]:
        """Return the glibc that was solved for, and the solution.

        It starts from the old lock's, or else the release's, and that is "" off Linux. A newer one
        is taken only if the user's packages can't be solved without it, or if fewer of them then
        need a compiler.
        """
        may_take_newer = self.glibc not in ("", NEWER_GLIBC) and self.plan.request.adds_packages
        try:
            solved = self._solve(self.glibc)
        except ProvisionError as error:
            if may_take_newer and _newer_glibc_may_cure(error):
                return NEWER_GLIBC, self._solve(NEWER_GLIBC)
            raise

        if solved.needs_compiler and may_take_newer:
            with suppress(ProvisionError):
                newer = self._solve(NEWER_GLIBC)
                if len(newer.needs_compiler) < len(solved.needs_compiler):
                    return NEWER_GLIBC, newer
        return self.glibc, solved

    def _wheel_warnings(self, needs_compiler: list[str]) -> list[Problem]:
        """Return warnings of packages with no wheel: newly taken from conda, or to be compiled."""
        where = f"for Python {self.plan.request.python} on {self.target.platform}"
        had_from_conda = self.old.of("conda") if self.old else {}
        moved = sorted(name for name in self.from_conda if name not in had_from_conda)

        warnings = []
        if moved:
            message = f"PyPI has no wheel of {', '.join(moved)} {where}, so it comes from conda."
            warnings.append(Problem("taken-from-conda", message))
        if needs_compiler:
            names = ", ".join(needs_compiler)
            message = f"There is no wheel of {names} {where}, so installing needs a compiler."
            warnings.append(Problem(COMPILER_NEEDED, message))
        return warnings

    def _solve(self, glibc: str) -> _Solved:
        """Solve both sides, as often as it takes to place the packages that lack a wheel.

        One that the catalog lists as compiled comes from conda, or else from source. What is
        decided here holds for later calls too, with any glibc.
        """
        while True:
            try:
                return self._solve_both_sides(glibc)
            except NoWheel as lacking:
                if not self._take_from_conda(lacking.name, glibc):
                    self.from_source.add(lacking.name)

    def _take_from_conda(self, name: str, glibc: str) -> bool:
        """Move the PyPI package `name` to the conda side if conda can supply it. Return whether.

        It keeps the versions that the request asks for, unless conda lacks those and its pin may
        move. The bounds that other packages set on it aren't passed on.
        """
        request = self.plan.request
        conda_name = COMPILED_IN_CONDA[name]
        versions = named_requirements(request, self.target.platform).get(name, "")
        attempts = [f"{conda_name} {versions}".strip()]
        if versions and name in self.options.movable:
            attempts.append(conda_name)

        for spec in map(CondaSpec, attempts):
            specs = (*request.conda_requirements, *self.from_conda.values(), spec)
            plan = replace(self.plan, request=replace(request, conda_requirements=specs))
            with tolerating("unsolvable", "package-unavailable"):
                solver = CondaSolver(
                    plan, self.target, self.root, self.pins.conda, self.options.offline
                )
                solver.solve(glibc, [])
                self.conda = solver
                self.from_conda[name] = spec
                return True
        return False

    def _solve_both_sides(self, glibc: str) -> _Solved:
        """Solve conda and PyPI in turn, until they agree on each distribution that both have.

        No distribution may come from both, so conda's must be a version that the PyPI side accepts.
        """
        agreed: dict[str, str] = {}
        conda = self.conda.solve(glibc, [])
        for _ in range(_MOST_ROUNDS):
            offered = python_distributions(conda)
            resolver = self._resolver_beside(conda, glibc)
            as_in_conda = {name: f"{name}=={package.version}" for name, package in offered.items()}
            pip = resolver.resolve(self.pins.pip | as_in_conda)

            differing = [p for p in pip if p.name in offered and not _is_same(p, offered[p.name])]
            disputed = []
            for package in differing:
                if self._is_incidental(package.name):
                    conda.remove(offered.pop(package.name))  # PyPI's takes its place
                else:
                    disputed.append(package)

            if not disputed:
                pip = [package for package in pip if package.name not in offered]
                compiled = {*resolver.needs_compiler, *self.from_source}
                needs_compiler = [package.name for package in pip if package.name in compiled]
                return _Solved(conda + pip, needs_compiler, resolver.warnings)
            conda = self._conda_agreeing(glibc, agreed, disputed, offered)
        raise self._disagreement(disputed[0], offered[disputed[0].name])

    def _resolver_beside(self, conda: list[Package], glibc: str) -> PypiResolver:
        """Return a PyPI resolver for the Python among these conda packages."""
        python = next(package.version for package in conda if package.name == "python")
        commits, offline = self.pins.commits, self.options.offline
        resolver = PypiResolver(self.plan, self.target, self.root, python, glibc, commits, offline)
        resolver.leave_out(self.from_conda, built=self.from_source)
        return resolver

    def _is_incidental(self, name: str) -> bool:
        """Whether conda brought this build tool unasked, so that PyPI's may take its place."""
        asked = {spec.name for spec in self.plan.request.conda_requirements}
        return name in _BROUGHT_BY_PYTHON and name not in asked and name != "pip"

    def _conda_agreeing(
        self,
        glibc: str,
        agreed: dict[str, str],
        disputed: list[Package],
        offered: dict[str, Package],
    ) -> list[Package]:
        """Solve conda again for the versions in `disputed`, or else for older or newer ones.

        `disputed` are PyPI's packages, and `offered` has conda's by their names on PyPI. `agreed`
        holds the earlier rounds' bounds by conda's name, and gains those that work. The next round
        shows whether the PyPI side accepts the result.
        """
        for operator in ("==", "<=", ">="):
            attempt = {offered[p.name].name: operator + p.version for p in disputed}
            if all(agreed.get(name) == bound for name, bound in attempt.items()):
                continue  # an earlier round has tried just this
            constraints = [f"{name} {bound}" for name, bound in (agreed | attempt).items()]
            with suppress(ProvisionError):
                solved = self.conda.solve(glibc, constraints)
                agreed.update(attempt)
                return solved
        raise self._disagreement(disputed[0], offered[disputed[0].name])

    def _disagreement(self, needed: Package, offered: Package) -> ProvisionError:
        """Return the error for a distribution that PyPI needs and conda has in another version."""
        asked = ", ".join(self.plan.request.conda_requirements) or "pip"
        return ProvisionError(
            "unsolvable",
            f"The conda packages ({asked}) bring {offered.name} {offered.version}, but TensorFlow "
            f"{self.plan.tensorflow} and the other requirements call for {needed.version}.",
            "Take those packages from PyPI instead of conda, or loosen their versions.",
        )

    def _as_locked_before(self, package: Package) -> Package:
        """Return the old lock's entry if it is for the same file on PyPI, or else `package`.

        So a file keeps its URL, whichever mirror was asked this time. Its dependencies are renewed.
        """
        if not self.old or package.manager != "pip" or package.direct:
            return package
        old = self.old.of("pip").get(package.name)
        if old and old.sha256 == package.sha256:
            return replace(old, dependencies=package.dependencies)
        return package


def _newer_glibc_may_cure(error: ProvisionError) -> bool:
    """Whether solving may have failed only for want of files that run on an old system."""
    if isinstance(error, Clash) and not error.may_depend_on_platform:
        return False
    return error.code in ("unsolvable", "build-failed")


def _is_same(pip: Package, conda: Package) -> bool:
    """Whether conda's package is the version that the PyPI side chose, and so can stand for it."""
    if pip.direct:
        return False
    try:
        return SpecifierSet(f"=={conda.version}").contains(pip.version, prereleases=True)
    except ValueError:  # conda allows versions that PEP 440 doesn't
        return False
