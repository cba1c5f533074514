"""Plan -> lock: conda first, then PyPI, until they agree on what they share."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from provisioner.catalog.companions import COMPILED_IN_CONDA
from provisioner.catalog.names import canonical
from provisioner.catalog.pins import pins_for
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
from provisioner.locking.pypi_side import NEWER_GLIBC, Clash, PypiResolver
from provisioner.locking.pypi_versions import NoWheel
from provisioner.planning.conflicts import named_requirements
from provisioner.planning.plan import BOOTSTRAP, Plan, Target
from provisioner.problems import Problem
from provisioner.project.requirements import CondaSpec, as_local_line

COMPILER_NEEDED = "compiler-needed"
_MOST_ROUNDS = 4
_BROUGHT_BY_PYTHON = (*BOOTSTRAP, "packaging")


class _Solved(NamedTuple):
    packages: list[Package]
    uncompiled: list[str]
    warnings: list[Problem]


def make_lock(
    plan: Plan, root: Path, previous: Lock | None, options: LockOptions
) -> tuple[Lock, list[Problem]]:
    locked, warnings = {}, list[Problem]()
    for name, target in plan.targets.items():
        old = previous.platforms.get(name) if previous else None
        is_edited = old and any(package.has_changed(root) for package in old.packages)
        unchanged = (
            old and old.request_digest == request_digest(plan.request, name) and not is_edited
        )
        same_release = previous and previous.tensorflow == plan.tensorflow
        if old and unchanged and same_release and not (options.upgrade or options.upgrade_packages):
            locked[name] = old
        else:
            solver = _PlatformLocker(plan, target, root, previous, options)
            locked[name] = solver.lock()
            warnings += solver.warnings
    # conda-lock takes a bare name or a URL, but no path relative to the project.
    channels = [canonical_url(c, root) if c.startswith(".") else c for c in channel_names(plan)]
    return Lock(plan.tensorflow, channels, locked), warnings


class _PlatformLocker:
    def __init__(
        self, plan: Plan, target: Target, root: Path, previous: Lock | None, options: LockOptions
    ) -> None:
        self.plan, self.target, self.root, self.options = plan, target, root, options
        self.warnings: list[Problem] = []
        # Another release starts afresh, from its own verified pins.
        if options.upgrade or (previous and minor_of(previous.tensorflow) != plan.release.minor):
            previous = None
        self.old = previous.platforms.get(target.platform) if previous else None
        verified = pins_for(plan.release.minor, target.platform)
        if plan.request.as_of:  # which dates PyPI's packages alone
            verified = replace(verified, pip={})
        # A platform that is being added follows the others where it has no verified pin.
        others = previous.platforms.values() if previous else ()
        own = self.old.packages if self.old else []
        pip = {p.name: _pip_line(p) for lock in others for p in lock.of("pip").values()}
        pip |= {name: f"{name}=={version}" for name, version in verified.pip.items()}
        pip |= {p.name: _pip_line(p) for p in own if p.manager == "pip"}
        conda = verified.conda | {
            p.name: f"{p.version} {p.build}" for p in own if p.manager == "conda"
        }
        released = set(map(canonical, options.upgrade_packages))
        self.pip_pins = {n: line for n, line in pip.items() if n not in released and line}
        self.conda_pins = {n: pin for n, pin in conda.items() if canonical(n) not in released}
        tools = self.old.compiler if self.old else []
        self.compiler_pins = [p for p in tools if canonical(p.name) not in released]
        # A branch stays at its locked commit for as long as it is asked for in the same words.
        self.commits = {p.requested: p for p in own if p.requested and p.name not in released}
        self.glibc = ""
        if platforms()[target.platform].has_glibc:
            self.glibc = self.old.glibc if self.old else plan.release.glibc
        self.from_conda: dict[str, CondaSpec] = {}  # PyPI's packages that have no wheel
        self.built: set[str] = set()  # those of them that conda lacks too
        self.conda = CondaSolver(plan, target, root, self.conda_pins, options.offline)

    def _reread_folders(self) -> None:
        """uv keeps what a folder needs, and misses a change to a file that its setup.py reads."""
        held = self.old.packages if self.old else []
        same = {p.folder for p in held if p.metadata and not p.has_changed(self.root)}
        python = Interpreter(self.target.platform, self.plan.request.python, self.glibc)
        if not self.options.offline:
            for each in self.plan.request.requirements:
                if each.folder and each.folder not in same and (self.root / each.folder).is_dir():
                    line = as_local_line(
                        (self.root / each.folder).resolve().as_uri(), each.editable
                    )
                    uv_resolving.reread(line, python)

    def lock(self) -> PlatformLock:
        self._reread_folders()
        glibc, request, platform = self.glibc, self.plan.request, self.target.platform
        may_raise = glibc not in ("", NEWER_GLIBC) and request.adds_packages
        try:
            solved = self._solve(glibc)
        except ProvisionError as error:
            is_certain = isinstance(error, Clash) and not error.turns_on_files
            if is_certain or not may_raise or error.code not in ("unsolvable", "build-failed"):
                raise
            glibc, may_raise = NEWER_GLIBC, False
            solved = self._solve(glibc)
        if solved.uncompiled and may_raise:
            with suppress(ProvisionError):
                if len((newer := self._solve(NEWER_GLIBC)).uncompiled) < len(solved.uncompiled):
                    glibc, solved = NEWER_GLIBC, newer
        packages, uncompiled, self.warnings = solved
        if moved := self.from_conda.keys() - (self.old.of("conda") if self.old else {}).keys():
            message = f"PyPI has no wheel of {', '.join(sorted(moved))} for Python {request.python}"
            message += f" on {self.target.platform}, so it comes from conda."
            self.warnings.append(Problem("taken-from-conda", message))
        if uncompiled:
            message = f"There is no wheel of {', '.join(uncompiled)} for Python {request.python}"
            message += f" on {self.target.platform}, so installing needs a compiler."
            self.warnings.append(Problem(COMPILER_NEEDED, message))
        digest, build = request_digest(request, platform), request.builds.get(platform, "")
        packages = list(map(self._as_locked_before, packages))
        # What the environment has too is taken at its version, and so is fetched once.
        kept = [*(p for p in packages if p.manager == "conda"), *self.compiler_pins]
        compiler = solve_compiler(
            self.plan, self.target, self.root, kept, offline=self.options.offline
        )
        return PlatformLock(platform, digest, self.target.source, glibc, packages, build, compiler)

    def _solve(self, glibc: str) -> _Solved:
        while True:
            try:
                return self._solve_both_sides(glibc)
            except NoWheel as lacking:
                if not self._take_from_conda(lacking.name, glibc):
                    self.built.add(lacking.name)

    def _take_from_conda(self, name: str, glibc: str) -> bool:
        request, conda_name = self.plan.request, COMPILED_IN_CONDA[name]
        versions = named_requirements(request, self.target.platform).get(name, "")
        may_move = versions and name in self.options.movable
        for text in [f"{conda_name} {versions}".strip(), *([conda_name] if may_move else [])]:
            specs = (*request.conda_requirements, *self.from_conda.values(), CondaSpec(text))
            plan = replace(self.plan, request=replace(request, conda_requirements=specs))
            with tolerating("unsolvable", "package-unavailable"):
                conda = CondaSolver(
                    plan, self.target, self.root, self.conda_pins, self.options.offline
                )
                conda.solve(glibc, [])
                self.conda, self.from_conda[name] = conda, specs[-1]
                return True
        return False

    def _solve_both_sides(self, glibc: str) -> _Solved:
        """No distribution may come from both: conda's must be one that the PyPI side accepts."""
        agreed: dict[str, str] = {}
        conda = self.conda.solve(glibc, [])
        for _ in range(_MOST_ROUNDS):
            python = next(package.version for package in conda if package.name == "python")
            offered = python_distributions(conda)
            resolver = PypiResolver(
                self.plan, self.target, self.root, python, glibc, self.commits, self.options.offline
            )
            resolver.leave_out(self.from_conda, built=self.built)
            from_conda = {name: f"{name}=={package.version}" for name, package in offered.items()}
            pip = resolver.resolve(self.pip_pins | from_conda)
            disputed = [p for p in pip if p.name in offered and not _same(p, offered[p.name])]
            # The build tools came unasked, so PyPI's may simply take their place.
            for package in [p for p in disputed if self._is_incidental(p.name)]:
                conda.remove(offered.pop(package.name))
                disputed.remove(package)
            if not disputed:
                pip = [package for package in pip if package.name not in offered]
                compiled = {*resolver.needs_compiler, *self.built}
                uncompiled = [package.name for package in pip if package.name in compiled]
                return _Solved(conda + pip, uncompiled, resolver.warnings)
            conda = self._conda_agreeing(glibc, agreed, disputed, offered)
        raise self._disagreement(disputed[0], offered[disputed[0].name])

    def _is_incidental(self, name: str) -> bool:
        asked = {spec.name for spec in self.plan.request.conda_requirements}
        return name in _BROUGHT_BY_PYTHON and name not in asked and name != "pip"

    def _conda_agreeing(
        self,
        glibc: str,
        agreed: dict[str, str],
        disputed: list[Package],
        offered: dict[str, Package],
    ) -> list[Package]:
        """Ask conda for PyPI's versions, or else for ones near them, which PyPI then judges."""
        for bound in ("=={}", "<={}", ">={}"):
            attempt = {offered[p.name].name: bound.format(p.version) for p in disputed}
            if all(agreed.get(name) == spec for name, spec in attempt.items()):
                continue
            with suppress(ProvisionError):
                solved = self.conda.solve(
                    glibc, [f"{n} {s}" for n, s in (agreed | attempt).items()]
                )
                agreed |= attempt
                return solved
        raise self._disagreement(disputed[0], offered[disputed[0].name])

    def _disagreement(self, needed: Package, offered: Package) -> ProvisionError:
        asked = ", ".join(self.plan.request.conda_requirements) or "pip"
        return ProvisionError(
            "unsolvable",
            f"The conda packages ({asked}) bring {offered.name} {offered.version}, but TensorFlow "
            f"{self.plan.tensorflow} and the other requirements call for {needed.version}.",
            "Take those packages from PyPI instead of conda, or loosen their versions.",
        )

    def _as_locked_before(self, package: Package) -> Package:
        """The same file keeps its entry, whichever mirror was asked this time."""
        old = self.old.of(package.manager).get(package.name) if self.old else None
        if old and package.manager == "pip" and not package.direct and old.sha256 == package.sha256:
            return replace(old, dependencies=package.dependencies)
        return package


def _same(pip: Package, conda: Package) -> bool:
    with suppress(ValueError):
        return not pip.direct and SpecifierSet(f"=={conda.version}").contains(pip.version, True)
    return False


def _pip_line(package: Package) -> str:
    return "" if package.direct else f"{package.name}=={package.version}"
