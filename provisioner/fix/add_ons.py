"""Proof that TensorFlow's add-ons work, and the search for another version of one that doesn't."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from provisioner.catalog.companions import first_use_of
from provisioner.catalog.releases import minor_of
from provisioner.environment.locked import LockedEnvironment
from provisioner.errors import ProvisionError
from provisioner.failure.failure import Failure
from provisioner.failure.needs import outside_need
from provisioner.fix.consent import Consent
from provisioner.fix.cure import CureFinder
from provisioner.fix.diagnosis import in_prefix
from provisioner.fix.disturbance import Move, moved_pins, moves
from provisioner.fix.environment import Environment
from provisioner.fix.oracle import Stage
from provisioner.fix.program import Program
from provisioner.fix.progress import is_same
from provisioner.fix.run import Run
from provisioner.fix.scratch.paths import home_of_copy
from provisioner.fix.trials import Limits, Trials
from provisioner.launch.descendants import tidied_if_killed
from provisioner.problems import Details, Edit, Fix, Problem, Retry
from provisioner.reporting import Quiet, Reporter
from provisioner.system.cache import scratch_folder
from provisioner.system.host import Host

CODE = "add-on-fails"
_MOST_TRIALS = 30
_TIME_LIMIT = 600  # seconds; a first import from a network drive takes minutes


class AddOnFails(Exception):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run


@dataclass
class AddOnCheck:
    """`asked` are the packages to check, if they turn out to build on TensorFlow or Keras."""

    asked: Collection[str]
    movable: Collection[str]  # the requirements whose versions the user didn't type
    host: Host
    reporter: Reporter
    scratch: Path

    def __post_init__(self) -> None:
        self._script = self.scratch / "check" / "add_ons.py"
        command = ["python", "-I", str(self._script)]
        self._program = Program(command, self.scratch, self.reporter, None)
        self._lines: list[tuple[str, str]] = []  # the script's, each with its package
        self._searched: list[Failure] = []

    def close(self) -> None:
        self._program.close()

    @property
    def checked(self) -> list[str]:
        return list(dict.fromkeys(package for package, _ in self._lines if package))

    def run(self, locked: LockedEnvironment) -> None:
        """In the environment as it is installed. Raises `AddOnFails`."""
        environment = Environment.of(locked, locked.prefix)
        self._lines = [("", "import tensorflow")] + [
            (package, line)
            for package in sorted(environment.installed.keys() & set(self.asked))
            if _is_an_add_on(package, environment)
            for line in _trying(package, environment)
        ]
        if not self.checked:
            return
        self.reporter.say(f"Importing {', '.join(self.checked)}")
        self._script.parent.mkdir(exist_ok=True)
        self._script.write_text("".join(f"{line}\n" for _, line in self._lines), "utf-8")
        run = self._program.run(locked, _TIME_LIMIT, expects_a_gpu=False)
        failure = next(iter(run.faults), None)
        if failure and self._package_of(failure) and not outside_need(failure):
            raise AddOnFails(run)
        if failure or run.was_stopped:  # for no add-on's fault, but nothing is proven
            why = failure.headline if failure else "it took too long"
            message = f"Whether {', '.join(self.checked)} works here couldn't be checked: {why}"
            self.reporter.warn(Problem("add-on-unchecked", message))
            self._lines = []

    def search(self, locked: LockedEnvironment, run: Run) -> tuple[Stage, Problem | None]:
        """The stage after a cure of the run's first failure, or else why there is none."""
        failure, scratch = run.faults[0], Path(tempfile.mkdtemp(dir=self.scratch))
        package, stage = self._package_of(failure), Stage((), locked, run)
        if not any(is_same(failure, cured) for cured in self._searched):
            self._searched.append(failure)
            self.reporter.say(f"{package} fails with {failure.headline}\nTrying other versions")
            with self._trials(locked, scratch) as trials:
                quiet = Quiet(self.reporter)
                finder = CureFinder(trials, Consent(quiet, False), self.host, scratch, quiet)
                # The environment that it ran in has been taken back.
                moved = in_prefix(failure, str(locked.prefix), str(trials.prefix))
                cure = finder.attempt(stage, moved).cure
            if cure and cure.after:
                self.reporter.say(f"It gets past that with {cure.change}")
                return cure.after, None
        return stage, self._none_works(package, failure, locked)

    @contextmanager
    def _trials(self, locked: LockedEnvironment, scratch: Path) -> Iterator[Trials]:
        def allows(new: LockedEnvironment) -> bool:
            is_same_python = minor_of(new.here.python) == minor_of(locked.here.python)
            moved = {getattr(pin, "name", pin) for pin in moved_pins(locked.request, new)}
            is_hollow = any(
                _is_placeholder(m) for m in moves(locked, new) if m.package in self.asked
            )
            return is_same_python and moved <= set(self.movable) and not is_hollow

        with ExitStack() as stack:
            copy = home_of_copy(locked.project.root, scratch)
            stack.enter_context(tidied_if_killed(self._program.mark, self.scratch, copy))
            limits = Limits(_MOST_TRIALS, allows, is_only_for_packages=True)
            quiet = Quiet(self.reporter)
            trials = Trials(locked, self._program, self.host, scratch, quiet, limits)
            stack.callback(trials.close)
            yield trials

    def _package_of(self, failure: Failure) -> str:
        """A crash has no line, so it counts against the last."""
        lines = (frame.line for frame in failure.frames if Path(frame.file) == self._script)
        return self._lines[next(lines, 0) - 1][0]

    def _none_works(self, package: str, failure: Failure, locked: LockedEnvironment) -> Problem:
        message = (
            f"{package} fails beside TensorFlow {locked.tensorflow} on Python "
            f"{minor_of(locked.here.python)}, and no other version that was tried works: "
            f"{failure.headline}"
        )
        fixes = (
            *_full_build(failure, locked),
            Fix(
                "Lock it all the same, for `fix` to find another release", Retry(("--no-install",))
            ),
            Fix(f"Or leave {package} out", Edit(drop=(package,))),
        )
        return Problem(CODE, message, fixes, details=Details(package=package))


@contextmanager
def add_on_check(
    asked: Collection[str], movable: Collection[str], host: Host, reporter: Reporter
) -> Iterator[AddOnCheck]:
    with (
        scratch_folder() as scratch,
        closing(AddOnCheck(asked, movable, host, reporter, scratch)) as check,
    ):
        yield check


def refusal(problem: Problem) -> ProvisionError:
    return ProvisionError(problem.code, f"{problem.message}\nNothing was changed.", *problem.fixes)


def _is_an_add_on(package: str, environment: Environment) -> bool:
    """The user's own folder or address is left alone: it has no other version to take."""
    return environment.builds_on_tensorflow(package) and environment.has_other_versions(package)


def _full_build(failure: Failure, locked: LockedEnvironment) -> list[Fix]:
    """The build for the CPU alone lacks symbols that, for one, tensorflow-text 2.19 links to."""
    here = locked.here
    has_another = here.source == "none" and here.platform in locked.release.cuda_builds
    if not (has_another and "undefined symbol" in failure.message):
        return []
    summary = "Try TensorFlow's full build, which has more symbols and also runs on the CPU"
    return [Fix(summary, Edit(add={"sources": {here.platform: ""}}))]


def _is_placeholder(move: Move) -> bool:
    """A version 0.0.x usually only reserves the name, and imports because it is nearly empty."""
    return (move.new or "").startswith("0.0.") and not (move.old or "").startswith("0.0.")


def _trying(package: str, environment: Environment) -> list[str]:
    """The statements that show whether it works."""
    module = environment.main_module_of(package)
    return [f"import {module}", *first_use_of(package)] if module else []
