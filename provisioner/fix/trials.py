"""Locking a change and running the program with it, where the user's own things see none of it."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from provisioner.catalog.builds import DISTRIBUTIONS
from provisioner.catalog.components import is_nvidias
from provisioner.environment.locked import LockedEnvironment
from provisioner.errors import ProvisionError
from provisioner.failure.failure import Failure
from provisioner.failure.symptoms import missing_module
from provisioner.fix.change import Change
from provisioner.fix.disturbance import new_files
from provisioner.fix.program import Program
from provisioner.fix.run import Run
from provisioner.fix.scratch.environment_copy import (
    EnvironmentCopy,
    to_download,
    without_cuda,
    without_tensorflow,
)
from provisioner.fix.scratch.project_copy import ProjectCopy
from provisioner.fix.search import Verdict
from provisioner.install.wheels import is_wheel
from provisioner.locking.locker import COMPILER_NEEDED
from provisioner.locking.model import LockOptions
from provisioner.problems import Edit, Fix, Problem, cpu_build_on
from provisioner.project.request import Request
from provisioner.reporting import Quiet, Reporter, size_text
from provisioner.system.files import remove_tree
from provisioner.system.host import Host
from provisioner.system.prefix import this_platform
from provisioner.workflow.relock import lock_edit

_LARGE_PROJECT = 5_000_000_000  # bytes
TOO_LARGE = "fix-too-large"
_MOST_BROUGHT_BY_A_VERSION = 500_000_000  # bytes
# These say nothing about a change, and would make every other trial fail too.
_STOPS_ALL = (
    "network", "offline", "certificate", "login-page", "not-authorised", "disk-full",
    "cache-unwritable", "cache-foreign", "settings-invalid",
)  # fmt: skip
_SAID = {
    Verdict.PASSES: "it gets past the error",
    Verdict.FURTHER: "it gets past the error, and fails later",
    Verdict.CHANGED: "it fails in another way",
    Verdict.SAME: "it fails in the same way",
    Verdict.UNUSABLE: "it fails earlier, with another error",
}


class Unusable(ProvisionError):
    """The change can't be tried. `error` is what refused it."""

    def __init__(self, reason: str, error: ProvisionError | None = None) -> None:
        super().__init__("fix-stuck", f"A trial failed: {reason}.")
        self.reason, self.error = reason, error


class NoMoreTrials(Exception):
    """`problem` says why. None means that --tries is used up."""

    def __init__(self, problem: Problem | None = None) -> None:
        super().__init__()
        self.problem = problem


@dataclass
class Try:
    error: str
    change: str
    verdict: Verdict
    kept: bool = False


class Limits(NamedTuple):
    most: int  # trials
    allows: Callable[[LockedEnvironment], bool] = lambda _: True
    # Then the release, the mode and Python stay, and the program reads none of the project's files.
    is_only_for_packages: bool = False


class Trials:
    """Every change is one to `origin`, the environment as `fix` found it."""

    def __init__(
        self,
        origin: LockedEnvironment,
        program: Program,
        host: Host,
        scratch: Path,
        reporter: Reporter,
        limits: Limits,
    ) -> None:
        self.origin, self._program, self._host, self._limits = origin, program, host, limits
        self._reporter, self._quiet = reporter, Quiet(reporter)
        has_folders = origin.request.importable or any(p.local for p in origin.here.packages)
        is_empty = limits.is_only_for_packages and not has_folders
        self._project = ProjectCopy(origin.project.root, scratch, is_empty=is_empty)
        self._environment = EnvironmentCopy(origin.prefix, scratch, self._quiet)
        self._locks: dict[str, LockedEnvironment | Unusable] = {repr(Edit()): origin}
        self._reinstalled: tuple[str, ...] = ()
        self.tries: list[Try] = []
        self.whole_runs: dict[str, Run] = {}  # by fingerprint, those that weren't stopped
        self.warnings: dict[str, list[Problem]] = {}  # by a lock's text, those of locking it

    @property
    def prefix(self) -> Path:
        return self._environment.prefix

    @property
    def has_more(self) -> bool:
        return len(self.tries) < self._limits.most

    def lock(self, change: Change) -> LockedEnvironment:
        key = repr(change.edit)
        if key not in self._locks:
            self._locks[key] = self._locked(change.edit)
        if isinstance(found := self._locks[key], Unusable):
            raise found
        return found

    def _locked(self, edit: Edit) -> LockedEnvironment | Unusable:
        if edit.set and self._limits.is_only_for_packages:
            return Unusable("it changes more than packages")
        # What was asked for beside the old release or Python may have to give way.
        added = Request("").updated(Edit(add=edit.add)).package_names
        is_a_move = not edit.set.keys().isdisjoint(["tensorflow", "python"])
        movable = frozenset(self.origin.request.package_names - added if is_a_move else ())
        quiet, options = Quiet(self._reporter), LockOptions(is_a_trial=True, movable=movable)
        try:
            locked = lock_edit(self.origin, edit, self._host, quiet, options)
        except ProvisionError as error:
            return _as_unusable(error)
        if not self._limits.allows(locked):
            return Unusable("it moves what was asked for")
        self.warnings[locked.lock_text] = quiet.warnings
        return locked

    @staticmethod
    def fingerprint(locked: LockedEnvironment, change: Change) -> str:
        """The same for changes that give the same environment."""
        files = sorted(package.identity for package in locked.here.files)
        return repr((files, locked.request.compat, locked.request.importable, change.reinstalls))

    def run(
        self, change: Change, label: str, target: Failure, before: Run, *, on_the_cpu: bool = False
    ) -> Run:
        self._require_means()
        self._reporter.say(f"Trial {self._program.runs}: trying {label}")
        locked = self._for_a_trial(change, on_the_cpu)
        is_lean = bool(target.loaded) and "tensorflow" not in target.loaded
        is_lean &= any(p.name in DISTRIBUTIONS for p in to_download(new_files(self.origin, locked)))
        for each in [without_tensorflow(locked), locked] if is_lean else [locked]:
            installed = self._install(each, change)
            try:
                run = self._program.trial(installed, self._project, target, before, self._quiet)
            except ProvisionError as error:  # its command or its kernel can't be had there
                raise _as_unusable(error) from error
            if not run:
                raise Unusable("it takes too long to get there")
            if not any(missing_module(each).startswith("tensorflow") for each in run.failures):
                break
        assert run
        return run

    def note(self, target: Failure, change: Change, verdict: Verdict, reason: str = "") -> None:
        self.tries.append(Try(target.headline, str(change) or "no change", verdict))
        self._reporter.say(f"  {f'{change}: {reason}' if reason else _SAID[verdict]}")

    def frozen(self, change: Change) -> Path:
        """An environment with that change, to look into while other trials go on."""
        self._install(self._for_a_trial(change, False), change)
        return self._environment.frozen()

    def lacks_the_gpu(self, change: Change) -> bool:
        """Whether its trial runs on the CPU, where the program itself has a GPU."""
        had_it = bool(self._host.gpus) and self.origin.here.source != "none"
        return had_it and self._for_a_trial(change, False).here.source == "none"

    @property
    def question(self) -> str:
        """What must be answered before the first trial, or ""."""
        if self._bytes_to_copy < _LARGE_PROJECT:
            return ""
        size = size_text(self._bytes_to_copy)
        return f"Trials run in a copy of {self.origin.project.root}, which is {size}. Make it?"

    @cached_property
    def _bytes_to_copy(self) -> int:
        return self._project.size()

    def close(self) -> None:
        self._environment.discard()
        remove_tree(self._project.home)

    def _require_means(self) -> None:
        if not self.has_more:
            raise NoMoreTrials
        if lost := self._program.input.lost:
            message = f"The program's input couldn't be kept for another run: {lost}."
            fix = Fix("Save the input in a file, and give that to the command with `<`.")
            raise NoMoreTrials(Problem("fix-no-room", message, (fix,), "error"))
        size = 0 if self._project.path.exists() else self._bytes_to_copy
        if size > shutil.disk_usage(self._project.home.parent).free / 2:
            message = "Trials run in a copy of the project's folder, and the disk has no "
            message += f"room for its {size_text(size)}."
            fix = Fix("Move the data out of the folder and link to it, or set PROVISION_CACHE_DIR.")
            raise NoMoreTrials(Problem("fix-no-room", message, (fix,), "error"))

    def _for_a_trial(self, change: Change, on_the_cpu: bool) -> LockedEnvironment:
        """No trial fetches NVIDIA's libraries."""
        locked = self.lock(change)
        nvidias = [p for p in to_download(new_files(self.origin, locked)) if is_nvidias(p.name)]
        if on_the_cpu or nvidias:
            if locked.imports_without_cuda:
                locked = without_cuda(locked)
            else:
                cpu = Change(cpu_build_on(this_platform()))
                locked = self.lock(change.then(cpu))
        return locked

    def refuse_if_heavy(
        self, locked: LockedEnvironment, change: Change, stage: LockedEnvironment
    ) -> None:
        """Another version may bring PyTorch, or have no wheel."""
        added = [p for p in new_files(stage, locked) if p.name not in stage.here.versions]
        usual = DISTRIBUTIONS | {package.name for package in locked.spare_packages}
        size = sum(package.size for package in added if package.name not in usual)
        if size > _MOST_BROUGHT_BY_A_VERSION:
            reason = f"it would bring {size_text(size)} of other packages"
            fix = Fix("To take it all the same", change.edit)
            error = ProvisionError(TOO_LARGE, f"{change} wasn't tried: {reason}.", fix)
            raise Unusable(f"{reason}, so it isn't tried", error)
        compiled = (w for w in self.warnings.get(locked.lock_text, []) if w.code == COMPILER_NEEDED)
        sources = [p for p in new_files(stage, locked) if p.manager == "pip" and not is_wheel(p)]
        if sources and any(compiled) and not change.is_explained:
            raise Unusable("it would have to be compiled, so it isn't tried")

    def _install(self, locked: LockedEnvironment, change: Change) -> LockedEnvironment:
        reinstall, self._reinstalled = change.reinstalls != self._reinstalled, change.reinstalls
        try:
            return self._environment.install(locked, self._project, reinstall=reinstall)
        except ProvisionError as error:
            self._reinstalled = ()
            raise _as_unusable(error) from error


def _as_unusable(error: ProvisionError) -> Unusable:
    if error.code in _STOPS_ALL:
        raise error
    return Unusable("it can't be installed", error)
