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
from provisioner.fix.change import Change, packages_added_by
from provisioner.fix.disturbance import new_files
from provisioner.fix.program import Program
from provisioner.fix.run import Run, may_have_imported_tensorflow
from provisioner.fix.scratch.environment_copy import (
    EnvironmentCopy,
    to_download,
    without_cuda,
    without_tensorflow,
)
from provisioner.fix.scratch.project_copy import ProjectCopy
from provisioner.fix.search import Verdict
from provisioner.locking.locker import COMPILER_NEEDED
from provisioner.locking.model import LockOptions
from provisioner.problems import Edit, Fix, Problem, cpu_build_on
from provisioner.reporting import Quiet, Reporter, size_text
from provisioner.system.files import remove_tree
from provisioner.system.host import Host
from provisioner.system.prefix import this_platform
from provisioner.workflow.relock import lock_edit

TOO_LARGE = "fix-too-large"
_LARGE_PROJECT = 5_000_000_000  # bytes; the user is asked before so much is copied
_MOST_BROUGHT_BY_A_VERSION = 500_000_000  # bytes
# The codes of errors that say nothing about a change, and would make every other trial fail too.
_STOPS_ALL_TRIALS = (
    "network", "offline", "certificate", "login-page", "not-authorised", "disk-full",
    "cache-unwritable", "cache-foreign", "settings-invalid",
)  # fmt: skip
_VERDICT_TEXTS = {
    Verdict.PASSES: "it gets past the error",
    Verdict.FURTHER: "it gets past the error, and fails later",
    Verdict.CHANGED: "it fails in another way",
    Verdict.SAME: "it fails in the same way",
    Verdict.UNUSABLE: "it fails earlier, with another error",
}


class Unusable(ProvisionError):
    """The change can't be tried."""

    def __init__(self, reason: str, error: ProvisionError | None = None) -> None:
        """`reason` is a clause such as "it can't be installed", and `error` what refused it."""
        super().__init__("fix-stuck", f"A trial failed: {reason}.")
        self.reason = reason
        self.error = error


class NoMoreTrials(Exception):
    """No further trial can be run."""

    def __init__(self, problem: Problem | None = None) -> None:
        """`problem` says why no trial can run. None means that --tries is used up."""
        super().__init__()
        self.problem = problem


@dataclass
class TrialRecord:
    """One trial, as `fix` reports it."""

    error: str  # the first line of the failure that it was to cure
    change: str
    verdict: Verdict
    kept: bool = False  # whether the change was saved


class Limits(NamedTuple):
    """How many trials there may be, and what they may change."""

    most_trials: int
    allows: Callable[[LockedEnvironment], bool] = lambda _: True  # whether a lock may be tried
    # Then the release, the mode and Python stay, and the program reads none of the project's files.
    is_only_for_packages: bool = False


class Trials:
    """Locks changes, installs them in a scratch environment, and runs the program there.

    Every change is one to `origin`, the environment as `fix` found it.
    """

    def __init__(
        self,
        origin: LockedEnvironment,
        program: Program,
        host: Host,
        scratch: Path,
        reporter: Reporter,
        limits: Limits,
    ) -> None:
        """Get ready to try changes to `origin` in the folder `scratch`. Nothing is copied yet."""
        self.origin = origin
        self._program = program
        self._host = host
        self._limits = limits
        self._reporter = reporter
        self._quiet = Quiet(reporter)

        has_local_packages = any(package.local for package in origin.here.packages)
        imports_from_project = bool(origin.request.importable) or has_local_packages
        is_empty = limits.is_only_for_packages and not imports_from_project
        # The command may name a script of ours, which lies in the program's scratch folder.
        self._project = ProjectCopy(
            origin.project.root, scratch, is_empty=is_empty, kept=[program.scratch]
        )
        self._environment = EnvironmentCopy(origin.prefix, scratch, self._quiet)

        # By the `repr` of an edit, its lock or why it has none.
        self._locks: dict[str, LockedEnvironment | Unusable] = {repr(Edit()): origin}
        self._reinstalled: tuple[str, ...] = ()  # the damaged packages that the last trial replaced
        self.tries: list[TrialRecord] = []
        self.whole_runs: dict[str, Run] = {}  # by fingerprint, those that weren't stopped
        self.warnings: dict[str, list[Problem]] = {}  # by a lock's text, those of locking it

    @property
    def prefix(self) -> Path:
        """The folder of the scratch environment."""
        return self._environment.prefix

    @property
    def has_more(self) -> bool:
        """Whether the limit on the number of trials allows another.

        Every entry in `tries` counts, even a change that was refused and so never ran.
        """
        return len(self.tries) < self._limits.most_trials

    def lock(self, change: Change) -> LockedEnvironment:
        """Return the original environment locked with the change, or raise `Unusable`.

        Each edit is solved only once. An error that would stop every trial, such as a lost network,
        is raised as it is.
        """
        key = repr(change.edit)
        if key not in self._locks:
            self._locks[key] = self._solve(change.edit)
        found = self._locks[key]
        if isinstance(found, Unusable):
            raise found
        return found

    def _solve(self, edit: Edit) -> LockedEnvironment | Unusable:
        """Return the original environment locked with the edit, or why that can't be tried."""
        if edit.set and self._limits.is_only_for_packages:
            return Unusable("it changes more than packages")

        added = packages_added_by(edit)
        movable: frozenset[str] = frozenset()
        if "tensorflow" in edit.set or "python" in edit.set:
            # What was asked for beside the old release or Python may have to give way.
            movable = frozenset(self.origin.request.package_names - added)
        options = LockOptions(is_a_trial=True, movable=movable)
        quiet = Quiet(self._reporter)  # a new one, to collect the warnings of this lock alone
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
        """Return a key that is equal for changes that give the same environment.

        `locked` is the lock with the change. Of `change` itself only its reinstalls count.
        """
        files = sorted(package.identity for package in locked.here.files)
        return repr((files, locked.request.compat, locked.request.importable, change.reinstalls))

    def run(
        self, change: Change, label: str, target: Failure, before: Run, *, on_the_cpu: bool = False
    ) -> Run:
        """Install the change in the scratch copies, run the program, and return what it showed.

        It is meant to cure `target`, a failure of the run `before`. `label` is what the user is
        told is being tried. Raises `Unusable` or `NoMoreTrials` if there is no run to judge. To
        spare a download, the trial may go without NVIDIA's libraries, or without TensorFlow if
        `target` came before its import. `on_the_cpu` always leaves the libraries out.
        """
        self._require_room_for_a_trial()
        self._reporter.say(f"Trial {self._program.runs}: trying {label}")
        locked = self._lock_for_a_trial(change, on_the_cpu=on_the_cpu)

        # Another TensorFlow is a large download, which a failure before its import can do without.
        downloads = to_download(new_files(self.origin, locked))
        downloads_tensorflow = any(package.name in DISTRIBUTIONS for package in downloads)
        if downloads_tensorflow and not may_have_imported_tensorflow(target):
            run = self._install_and_run(without_tensorflow(locked), change, target, before)
            if not any(missing_module(each).startswith("tensorflow") for each in run.failures):
                return run
        return self._install_and_run(locked, change, target, before)

    def _install_and_run(
        self, locked: LockedEnvironment, change: Change, target: Failure, before: Run
    ) -> Run:
        """Install `locked`, the lock for `change`, and return the program's trial run in it.

        Raises `Unusable` unless it gets as far as `target`, a failure of the run `before`, in time.
        """
        installed = self._install(locked, change)
        try:
            run = self._program.run_trial(installed, self._project, target, before, self._quiet)
        except ProvisionError as error:  # its command or its kernel can't be had there
            raise _as_unusable(error) from error
        if not run:
            raise Unusable("it takes too long to get there")
        return run

    def report_try(
        self, target: Failure, change: Change, verdict: Verdict, reason: str = ""
    ) -> None:
        """Add a change's verdict on the failure `target` to `tries`, and tell the user.

        `reason` says why the change couldn't be run, if it couldn't.
        """
        self.tries.append(TrialRecord(target.headline, str(change) or "no change", verdict))
        result = f"{change}: {reason}" if reason else _VERDICT_TEXTS[verdict]
        self._reporter.say(f"  {result}")

    def snapshot(self, change: Change) -> Path:
        """Return the folder of an environment with the change, which later trials leave alone."""
        self._install(self._lock_for_a_trial(change), change)
        return self._environment.snapshot()

    def lacks_the_gpu(self, change: Change) -> bool:
        """Whether the change's trial runs on the CPU, where the program itself has a GPU."""
        has_gpu = bool(self._host.gpus) and self.origin.here.source != "none"
        return has_gpu and self._lock_for_a_trial(change).here.source == "none"

    @property
    def copy_question(self) -> str:
        """What to ask before the first trial copies a large project, or "" for a small one."""
        if self._bytes_to_copy < _LARGE_PROJECT:
            return ""
        size = size_text(self._bytes_to_copy)
        return f"Trials run in a copy of {self.origin.project.root}, which is {size}. Make it?"

    @cached_property
    def _bytes_to_copy(self) -> int:
        """The size of the project's copy, measured once."""
        return self._project.size()

    def close(self) -> None:
        """Remove the scratch copies of the environment and the project."""
        self._environment.discard()
        remove_tree(self._project.home)

    def _require_room_for_a_trial(self) -> None:
        """Raise `NoMoreTrials` if the tries are used up, the input is lost or the disk is short.

        The project's first copy may take at most half of the free space.
        """
        if not self.has_more:
            raise NoMoreTrials
        if why_lost := self._program.input.lost:
            message = f"The program's input couldn't be kept for another run: {why_lost}."
            fix = Fix("Save the input in a file, and give that to the command with `<`.")
            raise NoMoreTrials(Problem("fix-no-room", message, (fix,), "error"))

        size = 0 if self._project.path.exists() else self._bytes_to_copy
        if size > shutil.disk_usage(self._project.home.parent).free / 2:
            message = (
                "Trials run in a copy of the project's folder, and the disk has no "
                f"room for its {size_text(size)}."
            )
            fix = Fix("Move the data out of the folder and link to it, or set PROVISION_CACHE_DIR.")
            raise NoMoreTrials(Problem("fix-no-room", message, (fix,), "error"))

    def _lock_for_a_trial(self, change: Change, *, on_the_cpu: bool = False) -> LockedEnvironment:
        """Return the lock to install for a trial of the change, which fetches none of CUDA.

        If NVIDIA's libraries would have to be downloaded, or with `on_the_cpu`, they are left out.
        Where TensorFlow doesn't import without them, the lock has the CPU's build instead.
        """
        locked = self.lock(change)
        downloads = to_download(new_files(self.origin, locked))
        if not (on_the_cpu or any(is_nvidias(package.name) for package in downloads)):
            return locked
        if locked.imports_without_cuda:
            return without_cuda(locked)
        return self.lock(change.then(Change(cpu_build_on(this_platform()))))

    def refuse_if_heavy(
        self, locked: LockedEnvironment, change: Change, current: LockedEnvironment
    ) -> None:
        """Raise `Unusable` if a change would bring large new packages, or need a compiler.

        The change leads from `current` to `locked`. Another version of a package may bring PyTorch,
        or have no wheel. TensorFlow and NVIDIA's libraries don't count as large, and an explained
        change may need a compiler.
        """
        files = new_files(current, locked)
        added = [package for package in files if package.name not in current.here.versions]
        tensorflow_and_cuda = DISTRIBUTIONS | {package.name for package in locked.spare_packages}
        size = sum(package.size for package in added if package.name not in tensorflow_and_cuda)
        if size > _MOST_BROUGHT_BY_A_VERSION:
            reason = f"it would bring {size_text(size)} of other packages"
            fix = Fix("To take it all the same", change.edit)
            error = ProvisionError(TOO_LARGE, f"{change} wasn't tried: {reason}.", fix)
            raise Unusable(f"{reason}, so it isn't tried", error)

        has_sources = any(package.needs_building for package in files)
        warnings = self.warnings.get(locked.lock_text, [])
        needs_compiler = any(warning.code == COMPILER_NEEDED for warning in warnings)
        if has_sources and needs_compiler and not change.is_explained:
            raise Unusable("it would have to be compiled, so it isn't tried")

    def _install(self, locked: LockedEnvironment, change: Change) -> LockedEnvironment:
        """Install `locked` in the scratch copies and return it as it is there, or raise `Unusable`.

        It is a reinstall if `change` names other damaged packages than the last one did.
        """
        reinstall = change.reinstalls != self._reinstalled
        self._reinstalled = change.reinstalls
        try:
            return self._environment.install(locked, self._project, reinstall=reinstall)
        except ProvisionError as error:
            self._reinstalled = ()
            raise _as_unusable(error) from error


def _as_unusable(error: ProvisionError) -> Unusable:
    """Return the error as the refusal of one change, or raise it if no trial could get past it."""
    if error.code in _STOPS_ALL_TRIALS:
        raise error
    return Unusable("it can't be installed", error)
